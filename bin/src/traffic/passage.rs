//! A frame as it passed, with its credentials masked.

use klamm::wire::{Frame, Value};

use super::names::Names;
use crate::limits;

/// Something that happens on a connection.
#[derive(Clone)]
pub(crate) enum TrafficEvent {
    Frame(Passage),
    Closed { time_us: i64, connection: u64 },
}

/// A frame, with when and where it passed as far as that is known.
#[derive(Clone)]
pub(crate) struct Passage {
    /// Not public, so that none exists that has not been masked.
    pub(super) frame: Frame,
    pub(super) time_us: Option<i64>,
    pub(super) connection: u64,
    pub(super) address: String,
    pub(super) broker: Option<i32>,
    /// A reply that the broker gave, and that the proxy kept from the client.
    pub(super) is_lost: bool,
}

impl Passage {
    /// Masks the frame's credentials.
    pub(crate) fn new(frame: Frame) -> Self {
        let frame = frame.masked(&limits::get());
        Self {
            frame,
            time_us: None,
            connection: 0,
            address: String::new(),
            broker: None,
            is_lost: false,
        }
    }

    /// Sets its time, in microseconds since the Unix epoch.
    pub(crate) fn at(self, time_us: i64) -> Self {
        Self { time_us: Some(time_us), ..self }
    }

    pub(crate) fn on(self, connection: u64, address: &str, broker: Option<i32>) -> Self {
        Self { connection, address: address.to_owned(), broker, ..self }
    }

    pub(crate) fn lost(self, is_lost: bool) -> Self {
        Self { is_lost, ..self }
    }

    /// Its body, or why that cannot be decoded.
    pub(super) fn body(&self) -> Result<Value, String> {
        let may_be_withheld = self.frame.api().is_some() && self.frame.body().is_empty();
        self.frame.decode(&limits::get()).map_err(|error| match may_be_withheld {
            true => {
                format!("{error}; a body that may hold a secret is kept only if it can be decoded")
            }
            false => error.to_string(),
        })
    }

    pub(super) fn broker(&self, names: &Names) -> Option<i32> {
        self.broker.or_else(|| names.broker(&self.address))
    }

    pub(super) fn client(&self) -> &str {
        self.frame.client_id().unwrap_or("a client")
    }

    pub(super) fn api(&self) -> String {
        self.frame.api().map_or(format!("API {}", self.frame.api_key()), |api| api.name().into())
    }

    pub(super) fn micros_since(&self, request: &Self) -> Option<i64> {
        self.time_us?.checked_sub(request.time_us?)
    }

    pub(super) fn direction(&self) -> &'static str {
        if self.frame.is_request() { "request" } else { "response" }
    }
}

pub(crate) fn now_us() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}

//! Frames for people to read. `tap`, `--trace` and `decode` all show them through [`Printer`].

pub(crate) mod bytes;
pub(crate) mod expand;
pub(crate) mod mask;
pub(crate) mod names;
mod printer;
pub(crate) mod recording;
mod summary;
pub(crate) mod trace;
mod tree;
mod view;

use klamm::wire::Frame;
pub(crate) use printer::{Printer, Sink};
pub(crate) use summary::errors;
pub(crate) use view::{Detail, View};

/// The columns that output is laid out for.
pub(crate) const WIDTH: usize = 100;

/// Something that happens on a connection.
pub(crate) enum Event {
    Frame(Passage),
    Closed { time_us: i64, connection: u64 },
}

/// A frame, with when and where it passed as far as that is known.
pub(crate) struct Passage {
    /// Private, so that none exists that has not been masked.
    frame: Frame,
    time_us: Option<i64>,
    connection: u64,
    address: String,
    broker: Option<i32>,
}

impl Passage {
    /// Masks the frame's credentials.
    pub(crate) fn new(frame: Frame) -> Self {
        let frame = mask::frame(frame);
        Self { frame, time_us: None, connection: 0, address: String::new(), broker: None }
    }

    /// Sets its time, in microseconds since the Unix epoch.
    pub(crate) fn at(self, time_us: i64) -> Self {
        Self { time_us: Some(time_us), ..self }
    }

    pub(crate) fn on(self, connection: u64, address: &str, broker: Option<i32>) -> Self {
        Self { connection, address: address.to_owned(), broker, ..self }
    }

    fn direction(&self) -> &'static str {
        if self.frame.is_request() { "request" } else { "response" }
    }
}

pub(crate) fn now_us() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}

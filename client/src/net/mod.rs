//! One connection to one broker: set-up, pipelining and deadlines.

mod absent;
mod connection;
mod dial;
mod handshake;
mod hook;
mod link;
mod pipeline;
mod reader;
#[cfg(feature = "sasl")]
mod sasl;
mod session;
mod socket;
#[cfg(feature = "tls")]
mod tls;

use std::sync::Arc;

pub use dial::BrokerStream;
pub use handshake::DialStep;
pub use hook::{Direction, FrameEvent};

pub(crate) use connection::Connection;
pub(crate) use hook::FrameHook;

use crate::config::ClientConfig;
use crate::error::Result;
use crate::metrics::Meters;
use crate::recycle::Recycler;
#[cfg(not(feature = "sasl"))]
use absent::sasl;
#[cfg(not(feature = "tls"))]
use absent::tls;

/// What all connections of a client have in common.
pub(crate) struct Network {
    pub(crate) config: ClientConfig,
    pub(crate) hook: Option<FrameHook>,
    pub(crate) meters: Arc<Meters>,
    frames: Recycler,
    tls: Option<tls::Connector>,
    sasl: Option<sasl::Authenticator>,
}

impl Network {
    pub(crate) fn new(config: ClientConfig, hook: Option<FrameHook>) -> Result<Self> {
        let tls = config.tls.as_ref().map(tls::Connector::new).transpose()?;
        let sasl = config.sasl.as_ref().map(|sasl| sasl::Authenticator::new(sasl, &config));
        let (meters, frames) = Default::default();
        Ok(Self { tls, sasl: sasl.transpose()?, config, hook, meters, frames })
    }
}

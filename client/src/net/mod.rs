//! One connection to one broker: set-up, pipelining and deadlines.

mod connection;
mod handshake;
mod hook;
mod link;
mod pipeline;
mod reader;

use std::sync::Arc;

pub use hook::{Direction, FrameEvent};

pub(crate) use connection::Connection;
pub(crate) use hook::FrameHook;

use crate::config::ClientConfig;
use crate::metrics::Meters;

/// What all connections of a client have in common.
pub(crate) struct Network {
    pub(crate) config: ClientConfig,
    pub(crate) hook: Option<FrameHook>,
    pub(crate) meters: Arc<Meters>,
}

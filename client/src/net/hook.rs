//! The hook that sees every frame.

use std::sync::Arc;

use bytes::Bytes;

pub(crate) type FrameHook = Arc<dyn Fn(&FrameEvent<'_>) + Send + Sync>;

/// Which way a frame travels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Direction {
    /// From the client to the broker.
    Request,
    /// From the broker to the client.
    Response,
}

/// A frame that the client sends or receives.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FrameEvent<'a> {
    /// The broker's address.
    pub broker: &'a str,
    /// A number for the connection, unique in the process.
    pub connection: u64,
    /// Which way the frame travels.
    pub direction: Direction,
    /// The API of the request, or of the request that is being answered.
    pub api_key: i16,
    /// Its version.
    pub version: i16,
    /// What pairs a reply with its request on this connection.
    pub correlation_id: i32,
    /// The header and the body, without the length in front.
    pub frame: Bytes,
}

//! The hook that sees every frame.

use std::sync::Arc;

use bytes::Bytes;

use crate::error::Result;
use crate::wire::{Frame, Limits};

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
    /// The header and the body, without the length in front. `[hidden]` stands in for
    /// credentials, as in [`Frame::masked`].
    pub frame: Bytes,
}

impl FrameEvent<'_> {
    /// Reads the frame's header, and leaves its body to be decoded.
    pub fn parse(&self) -> Result<Frame> {
        let bytes = self.frame.clone();
        match self.direction {
            Direction::Request => Frame::parse_request(bytes),
            Direction::Response => Frame::parse_response(bytes, self.api_key, self.version),
        }
    }

    /// Of a frame whose header cannot be read, only the first four bytes are shown.
    pub(super) fn masked(self, limits: &Limits) -> Self {
        let Ok(frame) = self.parse() else {
            return Self { frame: self.frame.slice(..self.frame.len().min(4)), ..self };
        };
        let masked = frame.masked(limits);
        // A frame with nothing to hide keeps its body, so a large Fetch is not copied.
        if std::ptr::eq(&**masked.body(), &**frame.body()) {
            return self;
        }
        Self { frame: Bytes::from(masked.encode()).slice(4..), ..self }
    }
}

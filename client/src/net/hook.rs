//! The hook that sees every frame.

use std::sync::Arc;

use bytes::Bytes;

use crate::error::Result;
use crate::wire::call::{Call, Sent};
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
}

pub(super) fn shown_request(call: &Call, head: &[u8], limits: &Limits) -> Bytes {
    let mut frame = head[4..].to_vec();
    call.body.iter().for_each(|piece| frame.extend_from_slice(piece));
    let frame = Bytes::from(frame);
    masked(Frame::parse_request(frame.clone()), &frame, limits)
}

pub(super) fn shown_reply(sent: Sent, frame: &Bytes, limits: &Limits) -> Bytes {
    masked(Frame::parse_response(frame.clone(), sent.api_key, sent.version), frame, limits)
}

/// Of a frame whose header cannot be read, only the first four bytes are shown.
fn masked(parsed: Result<Frame>, bytes: &Bytes, limits: &Limits) -> Bytes {
    let Ok(frame) = parsed else { return bytes.slice(..bytes.len().min(4)) };
    let masked = frame.masked(limits);
    // A frame with nothing to hide keeps its body, so a large Fetch is not copied.
    if std::ptr::eq(&**masked.body(), &**frame.body()) {
        bytes.clone()
    } else {
        Bytes::from(masked.encode()).slice(4..)
    }
}

//! The hook that sees every frame.

use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, SaslAuthenticateRequest, SaslAuthenticateResponse};
use kafka_protocol::protocol::Encodable;

use crate::config::HIDDEN;
use crate::error::Result;
use crate::wire::call::{Call, Sent, decode_checked, reply_body};
use crate::wire::{Frame, Limits, layout};

const SASL_AUTHENTICATE: i16 = ApiKey::SaslAuthenticate as i16;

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
    /// The header and the body, without the length in front. In SaslAuthenticate, `[hidden]` stands
    /// in for the mechanism's bytes.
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

pub(super) fn shown_request(call: &Call, correlation_id: i32, client_id: &str) -> Bytes {
    let head = call.head(correlation_id, client_id);
    let mut frame = head[4..].to_vec();
    if call.api_key == SASL_AUTHENTICATE {
        let masked = SaslAuthenticateRequest::default().with_auth_bytes(HIDDEN.into());
        // In a version that cannot be written, the header alone is shown.
        let _ = masked.encode(&mut frame, call.version);
    } else {
        call.body.iter().for_each(|piece| frame.extend_from_slice(piece));
    }
    frame.into()
}

/// SCRAM's replies are enough to guess the password from.
pub(super) fn shown_reply(sent: Sent, frame: &Bytes, limits: &Limits) -> Bytes {
    if sent.api_key != SASL_AUTHENTICATE {
        return frame.clone();
    }
    let masked = || {
        let flexible = sent.flexible_reply == Some(true);
        let body = reply_body(frame.clone(), sent.correlation_id, flexible).ok()?;
        layout::check_response(sent.api_key, sent.version, &body, limits).ok()?;
        let mut shown = frame[..frame.len() - body.len()].to_vec();
        let mut reply: SaslAuthenticateResponse = decode_checked(body, sent.version).ok()?;
        if !reply.auth_bytes.is_empty() {
            reply.auth_bytes = HIDDEN.into();
        }
        reply.encode(&mut shown, sent.version).ok()?;
        Some(shown.into())
    };
    masked().unwrap_or_else(|| frame.slice(..frame.len().min(4)))
}

//! One connection to one broker: set-up, pipelining and deadlines.

mod channel;
mod connection;
mod dial;
mod handshake;
mod hook;
#[cfg(feature = "oidc")]
mod http;
mod login;
mod network;
mod pipeline;
mod reader;
mod sasl;
mod socket;
#[cfg_attr(not(feature = "tls"), path = "tls/absent.rs")]
mod tls;

pub use dial::BrokerStream;
pub use handshake::DialStep;
pub use hook::{Direction, FrameEvent};

pub(crate) use connection::Connection;
pub(crate) use hook::FrameHook;
#[cfg(feature = "schema-registry")]
pub(crate) use http::HttpClient;
pub(crate) use network::Network;
#[cfg(feature = "schema-registry")]
pub(crate) use sasl::{expiring::Expiring, oidc::tokens as endpoint_tokens};

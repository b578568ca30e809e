//! The settings that all of a client's connections share.

use std::time::Duration;

use super::bounds::{require, require_name};
use super::sasl::{Sasl, TokenSource};
use super::tls::Tls;
use crate::error::Result;
use crate::wire::Limits;

#[derive(Debug, Clone)]
pub(crate) struct ClientConfig {
    pub(crate) bootstrap: String,
    pub(crate) client_id: String,
    pub(crate) connect_timeout: Duration,
    pub(crate) connections_max_idle: Duration,
    pub(crate) tcp_keepalive: bool,
    pub(crate) push_metrics: bool,
    /// With 0, the system chooses.
    pub(crate) socket_send_buffer_bytes: usize,
    pub(crate) socket_receive_buffer_bytes: usize,
    pub(crate) request_timeout: Duration,
    pub(crate) operation_timeout: Duration,
    pub(crate) unknown_topic_timeout: Duration,
    pub(crate) metadata_max_age: Duration,
    pub(crate) metadata_max_idle: Duration,
    pub(crate) backoff: Backoff,
    pub(crate) limits: Limits,
    pub(crate) tls: Option<Tls>,
    pub(crate) sasl: Option<Sasl>,
    pub(crate) token_source: Option<TokenSource>,
}

impl Default for ClientConfig {
    fn default() -> Self {
        Self {
            bootstrap: String::new(),
            client_id: "klamm".into(),
            connect_timeout: Duration::from_secs(8),
            // NATs and load balancers commonly forget a connection after 240 to 350 s.
            connections_max_idle: Duration::from_secs(180),
            tcp_keepalive: true,
            push_metrics: true,
            socket_send_buffer_bytes: 0,
            socket_receive_buffer_bytes: 0,
            request_timeout: Duration::from_secs(30),
            operation_timeout: Duration::from_secs(60),
            unknown_topic_timeout: Duration::from_secs(3),
            metadata_max_age: Duration::from_secs(60),
            metadata_max_idle: Duration::from_secs(300),
            backoff: Backoff::default(),
            limits: Limits::default(),
            tls: None,
            sasl: None,
            token_source: None,
        }
    }
}

impl ClientConfig {
    pub(crate) fn validate(&self) -> Result<()> {
        require_name("client.id", &self.client_id)?;
        self.sasl.iter().try_for_each(Sasl::validate)?;
        require(
            !self.connect_timeout.is_zero(),
            "socket.connection.setup.timeout.ms must be above 0",
        )?;
        require(!self.connections_max_idle.is_zero(), "connections.max.idle.ms must be above 0")?;
        require(!self.request_timeout.is_zero(), "request.timeout.ms must be above 0")?;
        require(!self.operation_timeout.is_zero(), "default.api.timeout.ms must be above 0")
    }
}

/// The wait between attempts. It doubles with each failure, and varies by a fifth so that clients
/// that failed together do not return together.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Backoff {
    pub(crate) first: Duration,
    pub(crate) longest: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { first: Duration::from_millis(50), longest: Duration::from_secs(1) }
    }
}

impl Backoff {
    /// The wait after so many failures in a row, counted from 1.
    pub(crate) fn after(&self, failures: u32) -> Duration {
        let doubled = self.first.saturating_mul(1 << failures.saturating_sub(1).min(20));
        doubled.min(self.longest.max(self.first)).mul_f64(0.8 + 0.4 * fastrand::f64())
    }
}

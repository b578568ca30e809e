//! When a connection must log in again (KIP-368).

use std::time::Duration;

use tokio::time::Instant;

use super::link::Link;
use crate::config::FOREVER;
use crate::error::Result;
use crate::wire::call::Versions;

/// A broker refuses a renewal that starts within a second of the last.
const LEAST_GAP: Duration = Duration::from_millis(1_010);

/// A login that the broker will end. It closes the connection at the first request after that, unless
/// the request is a new login. So an idle connection needs no renewal until it is used.
#[derive(Debug, Clone, Copy)]
pub(super) struct Session {
    /// From then on a request waits for a renewal.
    pub(super) stale_at: Instant,
    pub(super) renewable_at: Instant,
}

impl Session {
    /// Logs in, if the client has SASL. `None` if no end is in sight.
    pub(super) async fn start(link: &mut Link, versions: &Versions) -> Result<Option<Self>> {
        let (network, started) = (link.network.clone(), Instant::now());
        let Some(authenticator) = &network.sasl else { return Ok(None) };
        let lifetime = authenticator.log_in(link, versions).await?;
        Ok(lifetime.map(|lifetime| {
            let lifetime = lifetime.min(FOREVER);
            // The broker looks at its clock when it reads a request, which may be long after it was
            // sent, behind others.
            let margin = network.config.request_timeout.clamp(lifetime / 7, lifetime * 2 / 5);
            Self {
                stale_at: started + (lifetime - margin),
                renewable_at: Instant::now() + LEAST_GAP,
            }
        }))
    }
}

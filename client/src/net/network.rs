//! What all connections of a client have in common.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::hook::FrameHook;
use super::{sasl, tls};
use crate::config::{AnyMechanism, ClientConfig, Sasl};
use crate::error::Result;
use crate::metrics::Meters;
use crate::recycle::Recycler;

pub(crate) struct Network {
    pub(crate) config: ClientConfig,
    pub(crate) meters: Arc<Meters>,
    pub(super) hook: Option<FrameHook>,
    pub(super) frames: Recycler,
    pub(super) tls: Option<tls::Connector>,
    pub(super) sasl: Option<Arc<dyn AnyMechanism>>,
    /// Whether any connection has been set up, which shows that the settings were right.
    pub(super) has_connected: AtomicBool,
    /// Whether a peer has hung up at a version of ApiVersions that it did not know.
    pub(super) greets_in_version_0: AtomicBool,
}

impl Network {
    /// With TLS this blocks, to read and decrypt the key stores.
    pub(crate) fn new(config: ClientConfig, hook: Option<FrameHook>) -> Result<Self> {
        let tls = config.tls.as_ref().map(tls::Connector::new).transpose()?;
        let sasl = config.sasl.as_ref().map(|sasl| sasl::mechanism(sasl, &config)).transpose()?;
        if config.token_source.is_some() && !config.sasl.as_ref().is_some_and(Sasl::is_oauth_bearer)
        {
            tracing::info!(
                "the token source has no effect, as the client does not use OAUTHBEARER"
            );
        }
        let meters = Arc::new(Meters::new(&config.client_id));
        let (frames, has_connected, greets_in_version_0) = Default::default();
        Ok(Self { config, meters, hook, frames, tls, sasl, has_connected, greets_in_version_0 })
    }
}

//! What all handles of a client share.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::metadata::{Metadata, SHORTEST_IDLE};
use super::pool::Pool;
use crate::config::{Address, ClientConfig};
use crate::error::Result;
use crate::metrics::Meters;
use crate::net::Network;
use crate::task::lock;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Coordinator {
    Group(Arc<str>),
    Transaction(Arc<str>),
}

/// What a client knows of its cluster.
pub(crate) struct Cluster {
    network: Arc<Network>,
    bootstrap: Vec<Address>,
    metadata: Mutex<Metadata>,
    /// Wakes the task that refreshes the metadata.
    pub(super) refresh_is_due: Notify,
    pub(super) has_refresher: AtomicBool,
    #[cfg(feature = "metrics-push")]
    pub(super) has_telemetry: AtomicBool,
    /// Wakes those who have an interest.
    pub(super) answers: watch::Sender<()>,
    pub(super) coordinators: Mutex<HashMap<Coordinator, Address>>,
    /// For the quick questions that any broker can answer.
    pub(super) directory: Arc<Pool>,
}

impl Cluster {
    pub(crate) fn new(network: Network) -> Result<Arc<Self>> {
        let network = Arc::new(network);
        Ok(Arc::new(Self {
            bootstrap: Address::parse_list(&network.config.bootstrap)?,
            metadata: Mutex::new(Metadata::new(Instant::now(), &network.config)),
            refresh_is_due: Notify::new(),
            has_refresher: AtomicBool::new(false),
            #[cfg(feature = "metrics-push")]
            has_telemetry: AtomicBool::new(false),
            answers: watch::Sender::new(()),
            coordinators: Mutex::default(),
            directory: Arc::new(Pool::new(network.clone())),
            network,
        }))
    }

    pub(crate) fn config(&self) -> &ClientConfig {
        &self.network.config
    }

    pub(crate) fn metadata_max_idle(&self) -> Duration {
        self.config().metadata_max_idle.max(SHORTEST_IDLE)
    }

    pub(crate) fn network(&self) -> &Arc<Network> {
        &self.network
    }

    pub(crate) fn meters(&self) -> &Arc<Meters> {
        &self.network.meters
    }

    pub(crate) fn metadata(&self) -> MutexGuard<'_, Metadata> {
        lock(&self.metadata)
    }

    /// The known brokers in random order, then the bootstrap addresses, which are all that is left
    /// when every broker has moved (KIP-899). The one to `avoid` comes after the other brokers.
    pub(super) fn candidates(&self, avoid: Option<&Address>) -> Vec<Address> {
        let mut addresses: Vec<_> =
            self.metadata().brokers().map(|(_, address)| address.clone()).collect();
        fastrand::shuffle(&mut addresses);
        addresses.sort_by_key(|address| Some(address) == avoid);
        for address in &self.bootstrap {
            if !addresses.contains(address) {
                addresses.push(address.clone());
            }
        }
        addresses
    }
}

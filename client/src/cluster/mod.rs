//! Which broker to ask: metadata, leaders, coordinators, connections and the retry policy.

mod committed;
mod lane;
mod list_offsets;
mod metadata;
mod pool;
mod producers;
mod refresh;
mod retry;
mod watch;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

pub(crate) use lane::{ANY_VERSION, Coordinator, Lane, Target};
#[cfg(test)]
pub(crate) use metadata::Leadership;
pub(crate) use metadata::{Leader, Metadata, TopicId, TopicMetadata};
pub(crate) use refresh::{Topics, check_topic_name};
pub(crate) use retry::{Pacer, Trouble};
pub(crate) use watch::MetadataWatch;

use crate::config::{Address, ClientConfig};
use crate::error::Result;
use crate::metrics::Meters;
use crate::net::Network;
use crate::task::lock;
use pool::Pool;

/// What a client knows of its cluster. It runs no task: whoever needs fresh metadata asks for it,
/// and everyone benefits.
pub(crate) struct Cluster {
    network: Arc<Network>,
    bootstrap: Vec<Address>,
    metadata: Mutex<Metadata>,
    coordinators: Mutex<HashMap<Coordinator, Address>>,
    /// For the quick questions that any broker can answer.
    directory: Arc<Pool>,
}

impl Cluster {
    pub(crate) fn new(network: Network) -> Result<Arc<Self>> {
        let network = Arc::new(network);
        Ok(Arc::new(Self {
            bootstrap: Address::parse_list(&network.config.bootstrap)?,
            metadata: Mutex::default(),
            coordinators: Mutex::default(),
            directory: Arc::new(Pool::new(network.clone())),
            network,
        }))
    }

    pub(crate) fn config(&self) -> &ClientConfig {
        &self.network.config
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
    /// when every broker has moved (KIP-899).
    fn candidates(&self) -> Vec<Address> {
        let mut addresses: Vec<_> =
            self.metadata().brokers().map(|(_, address)| address.clone()).collect();
        fastrand::shuffle(&mut addresses);
        for address in &self.bootstrap {
            if !addresses.contains(address) {
                addresses.push(address.clone());
            }
        }
        addresses
    }
}

//! Looking at a cluster and changing it.

mod brokers;
mod configs;
mod group_offsets;
mod groups;
mod hanging;
mod offsets;
mod producers;
mod raw;
mod route;
mod topics;
mod transactions;

use std::fmt;
use std::sync::Arc;

pub use brokers::{BrokerDescription, BrokerVersions, ClusterDescription, Feature};
pub use configs::{ConfigEntry, ConfigResource, ConfigSource};
pub use group_offsets::PartitionLag;
pub use groups::{GroupDescription, GroupListing, MemberDescription};
pub use hanging::OpenTransaction;
pub use offsets::Watermarks;
pub use producers::ProducerState;
pub use raw::{RawReply, RawRequest};
pub use route::Recipient;
pub use topics::{NewTopic, PartitionDescription, TopicDescription};
pub use transactions::{TransactionDescription, TransactionListing};

use crate::cluster::{Cluster, Lane};
use crate::error::{Error, Result};
use crate::record::TopicPartition;

/// Looks at a cluster and changes it, from [`Client::admin`](crate::Client::admin).
///
/// Each call is tried for the client's operation timeout. If its future is dropped, a change may
/// still be made.
#[derive(Clone)]
pub struct Admin {
    cluster: Arc<Cluster>,
    lane: Lane,
}

impl Admin {
    pub(crate) fn new(cluster: &Arc<Cluster>) -> Self {
        Self { cluster: cluster.clone(), lane: cluster.lane() }
    }
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin").finish_non_exhaustive()
    }
}

/// The result in a reply to a request about one thing.
fn only<T>(results: impl IntoIterator<Item = T>) -> Result<T> {
    results.into_iter().next().ok_or_else(|| Error::protocol("the reply has no result"))
}

fn partitions_of(topic: &str, numbers: &[i32]) -> impl Iterator<Item = TopicPartition> {
    let topic = Arc::from(topic);
    numbers.iter().map(move |number| TopicPartition::of(&topic, *number))
}

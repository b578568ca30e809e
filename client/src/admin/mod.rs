//! Looking at a cluster and changing it.

mod offsets;
mod producers;
mod raw;
mod topics;

use std::fmt;
use std::sync::Arc;

pub use producers::ProducerState;
pub use raw::{RawReply, RawRequest, Recipient};
pub use topics::{NewTopic, PartitionDescription, TopicDescription};

use crate::cluster::{Cluster, Lane};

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

//! What an assignor works from.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::consumer::group::ownership::PartitionSet;
use crate::record::TopicPartition;

/// What a member told the leader.
#[derive(Debug, Clone, Default)]
pub(super) struct Candidate {
    pub(super) topics: BTreeSet<Arc<str>>,
    pub(super) owned: PartitionSet,
    /// The generation in which it owned them, or -1.
    pub(super) generation: i32,
}

/// A topic's partitions, and the members that want them, of which there is at least one.
pub(super) struct Offer {
    pub(super) partitions: Vec<TopicPartition>,
    pub(super) takers: Vec<usize>,
}

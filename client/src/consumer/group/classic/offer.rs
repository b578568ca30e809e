//! What an assignor works from.

use crate::record::TopicPartition;
pub(super) use crate::wire::consumer_protocol::MemberSubscription as Candidate;

/// A topic's partitions, and the members that want them, of which there is at least one.
pub(super) struct Offer {
    pub(super) partitions: Vec<TopicPartition>,
    pub(super) takers: Vec<usize>,
}

//! What a member asks of its coordinator and what it hears, without the wire's detail.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::cluster::TopicId;
use crate::error::Result;
use crate::record::{GroupIdentity, TopicPartition};
use crate::wire::consumer_protocol::MemberSubscription;

pub(super) type PartitionSet = BTreeSet<TopicPartition>;

/// KIP-848 names a topic by its id.
pub(super) type PartitionIdSet = BTreeSet<(TopicId, i32)>;

/// How many partitions each topic has, where zero means that it is missing.
pub(super) type PartitionCounts = BTreeMap<Arc<str>, usize>;

/// Each has the one [`GroupReply`] of its name. The last is KIP-848's.
pub(in crate::consumer) enum GroupRequest {
    JoinGroup(GroupIdentity, MemberSubscription),
    SyncGroup(GroupIdentity, Generation),
    Heartbeat(GroupIdentity),
    LeaveGroup(GroupIdentity),
    ConsumerGroupHeartbeat(ConsumerHeartbeat),
}

pub(in crate::consumer) enum GroupReply {
    /// A new member's id may come with an error.
    JoinGroup(Option<String>, Result<Generation>),
    SyncGroup(Result<ClassicAssignment>),
    /// With the identity under which it was sent.
    Heartbeat(GroupIdentity, Result<()>),
    LeaveGroup(Result<()>),
    ConsumerGroupHeartbeat(Result<ConsumerHeartbeatReply>),
}

/// What JoinGroup says of the generation that it starts.
#[derive(Default)]
pub(in crate::consumer) struct Generation {
    pub(super) id: i32,
    pub(super) assignor: String,
    /// Only the leader gets them, and only if it is to assign.
    pub(super) members: Vec<JoinedMember>,
    /// A group that has migrated to KIP-848 has none, as the coordinator assigns.
    pub(super) has_leader: bool,
    /// A static member that has just started may get an assignment that was made for its predecessor.
    pub(super) may_inherit: bool,
}

pub(super) struct JoinedMember {
    pub(super) member_id: String,
    pub(super) instance_id: Option<String>,
    pub(super) subscription: Bytes,
}

#[derive(Default)]
pub(in crate::consumer) struct ClassicAssignment {
    pub(super) partitions: PartitionSet,
    /// What the group's assignment rests on, if this member made or inherited it.
    pub(super) partition_counts: PartitionCounts,
    /// Whether it was inherited, and the group's topics have changed since it was made.
    pub(super) is_outdated: bool,
    /// Whether another rebalance is known to follow, which may bring more.
    pub(super) is_partial: bool,
}

/// Every heartbeat says everything, so that none depends on an earlier one having arrived.
#[derive(Clone)]
pub(in crate::consumer) struct ConsumerHeartbeat {
    /// Its generation is the member epoch.
    pub(super) identity: GroupIdentity,
    pub(super) topics: BTreeSet<Arc<str>>,
    pub(super) owned: PartitionIdSet,
    /// Whether to describe the group as well, to learn if the assignment is complete.
    pub(super) asks_if_complete: bool,
}

pub(in crate::consumer) struct ConsumerHeartbeatReply {
    pub(super) epoch: i32,
    pub(super) interval: Duration,
    /// Left out if it has not changed.
    pub(super) assignment: Option<PartitionIdSet>,
    /// Whether it was asked, and found, that the coordinator has nothing more in store for us.
    pub(super) is_complete: bool,
}

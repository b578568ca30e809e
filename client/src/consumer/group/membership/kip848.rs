//! The consumer group protocol of KIP-848.
//!
//! There is one request, the heartbeat, and the coordinator assigns. A reply names the member's
//! partitions. The member revokes what is no longer among them, then stops reporting it as owned, and
//! only then does the coordinator assign it to another. No member waits for the whole group.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use tokio::time::Instant;

use super::member::{Intent, Member};
use super::messages::{
    ConsumerHeartbeat, ConsumerHeartbeatReply, GroupReply, GroupRequest, PartitionIdSet,
    PartitionSet,
};
use super::subscription::MetadataSnapshot;
use crate::cluster::TopicId;
use crate::config::ConsumerConfig;
use crate::error::{Action, Error, ErrorCode, ErrorKind, Result};
use crate::record::{GroupIdentity, TopicPartition};

/// The epochs that a member sends in place of its own.
pub(super) const JOIN: i32 = 0;
const LEAVE: i32 = -1;
const LEAVE_TEMPORARILY: i32 = -2;

#[derive(Default)]
pub(super) struct Kip848 {
    /// The coordinator's latest word.
    assignment: PartitionIdSet,
    /// What heartbeats report as owned: all that we own or may start on at any moment. The
    /// coordinator hands on whatever is left out of this, without waiting.
    reported: PartitionIdSet,
    topic_names: HashMap<TopicId, Arc<str>>,
    /// A heartbeat's reply does not tell an empty assignment from one that is not computed yet, or
    /// that waits for another member to revoke. A consumer that ends must know, so it asks.
    needs_completeness: bool,
    is_complete: bool,
    /// The latest heartbeat since the member last left. With one, the coordinator may know of us.
    last_sent: Option<ConsumerHeartbeat>,
    in_flight: Option<SentHeartbeat>,
    /// Why the latest join failed, if it will be repeated.
    join_failure: Option<Error>,
}

#[derive(PartialEq)]
enum SentHeartbeat {
    Current,
    /// Of an epoch that has since been given up.
    Stale,
    Leave,
}

fn has_epoch(member: &Member) -> bool {
    member.identity.generation > JOIN
}

impl Kip848 {
    pub(super) fn new(config: &ConsumerConfig) -> Self {
        Self { needs_completeness: config.stop_at.is_some(), ..Self::default() }
    }

    pub(super) fn poll_request(
        &mut self,
        member: &mut Member,
        now: Instant,
    ) -> Option<GroupRequest> {
        match member.intent {
            Intent::Stay => self.reconcile(member, now),
            _ => member.partitions.set_target(PartitionSet::new()),
        }
        let is_done = member.intent != Intent::Stay && member.partitions.is_reconciled();
        if (is_done && has_epoch(member)) || member.session_has_ended(now) {
            self.lose_epoch(member, now);
        }
        let epoch = self.next_epoch(member).filter(|_| member.heartbeat_due(now) <= now)?;
        let heartbeat = ConsumerHeartbeat {
            identity: GroupIdentity { generation: epoch, ..member.identity.clone() },
            topics: member.topics.clone(),
            owned: self.reported.clone(),
            asks_if_complete: epoch >= JOIN && self.needs_completeness && !self.is_complete,
        };
        if epoch < JOIN {
            self.in_flight = Some(SentHeartbeat::Leave);
        } else {
            self.in_flight = Some(SentHeartbeat::Current);
            self.last_sent = Some(heartbeat.clone());
        }
        Some(GroupRequest::ConsumerGroupHeartbeat(heartbeat))
    }

    /// The target is the part of the assignment whose topics we know by name.
    fn reconcile(&mut self, member: &mut Member, now: Instant) {
        let named = |(id, index): &_| Some(TopicPartition::of(self.topic_names.get(id)?, *index));
        member.partitions.set_target(self.assignment.iter().filter_map(named).collect());
        if !member.partitions.must_revoke() {
            self.reported.clone_from(&self.assignment);
        }
        // Another member may be waiting for what we revoked.
        let last_sent = self.last_sent.as_ref();
        if last_sent.is_some_and(|sent| sent.owned != self.reported || sent.topics != member.topics)
        {
            member.hasten_heartbeat(now);
        }
    }

    /// The epoch of the next heartbeat, if one can go.
    fn next_epoch(&self, member: &Member) -> Option<i32> {
        if self.in_flight.is_some() {
            None
        } else if has_epoch(member) {
            Some(member.identity.generation)
        } else if !member.partitions.is_reconciled() {
            None
        } else if self.last_sent.is_some() {
            // This also comes before joining again. A coordinator that still has the member would
            // refuse the join until its session ends, as it would a rival's.
            let keeps_place =
                member.identity.instance_id.is_some() && member.intent != Intent::Leave;
            Some(if keeps_place { LEAVE_TEMPORARILY } else { LEAVE })
        } else {
            (member.intent == Intent::Stay && !member.topics.is_empty()).then_some(JOIN)
        }
    }

    pub(super) fn wake_at(&self, member: &Member, now: Instant) -> Option<Instant> {
        self.next_epoch(member).map(|_| member.heartbeat_due(now))
    }

    pub(super) fn handle_reply(
        &mut self,
        member: &mut Member,
        now: Instant,
        sent: Instant,
        reply: GroupReply,
    ) -> Result<()> {
        let GroupReply::ConsumerGroupHeartbeat(reply) = reply else { return Ok(()) };
        match (self.in_flight.take(), reply) {
            (None | Some(SentHeartbeat::Stale), _) => Ok(()),
            (Some(SentHeartbeat::Current), Ok(reply)) => {
                member.set_heartbeat_interval(reply.interval);
                member.renew_session(now, sent);
                self.handle_assignment(member, reply);
                Ok(())
            }
            (Some(SentHeartbeat::Current), Err(error)) => {
                let result = self.handle_error(member, now, error);
                let is_repeated = |error: &Error| error.is_transient() && !has_epoch(member);
                self.join_failure = result.clone().err().filter(is_repeated);
                result
            }
            (Some(SentHeartbeat::Leave), Err(error)) if error.is_transient() => {
                member.back_off(now);
                Err(error)
            }
            // Any other refusal only says that the member is out already.
            (Some(SentHeartbeat::Leave), _) => {
                self.last_sent = None;
                // Leaving between two joins that fail is no sign that the failure is over.
                self.join_failure.take().map_or(Ok(()), Err)
            }
        }
    }

    fn handle_assignment(&mut self, member: &mut Member, reply: ConsumerHeartbeatReply) {
        let assignment = reply.assignment.unwrap_or_else(|| self.assignment.clone());
        let is_unchanged =
            reply.epoch == member.identity.generation && assignment == self.assignment;
        self.is_complete = reply.is_complete || (self.is_complete && is_unchanged);
        member.identity.generation = reply.epoch;
        self.reported.extend(&assignment);
        self.assignment = assignment;
    }

    fn handle_error(&mut self, member: &mut Member, now: Instant, error: Error) -> Result<()> {
        member.back_off(now);
        match error.code() {
            // A predecessor that was killed keeps the instance id until its session ends.
            Some(ErrorCode::UNRELEASED_INSTANCE_ID) => {
                Err(Error::timeout(format!("{error}; waiting for that member's session to end")))
            }
            // A join makes the group unless one of another type has its id, which cannot migrate.
            Some(ErrorCode::GROUP_ID_NOT_FOUND) if !has_epoch(member) => Err(error),
            _ if error.action() == Action::Rejoin => {
                tracing::warn!(%error, "the group has gone on without this member");
                self.lose_epoch(member, now);
                Ok(())
            }
            _ if error.kind() == ErrorKind::Unsupported => Err(error.hint(
                "group.protocol=consumer needs Kafka 4.0 or later with that protocol enabled",
            )),
            _ => Err(error),
        }
    }

    /// The name of a deleted topic is kept until its partitions are revoked.
    pub(super) fn handle_metadata(&mut self, metadata: &MetadataSnapshot) {
        let reported: BTreeSet<_> = self.reported.iter().map(|(id, _)| id).collect();
        self.topic_names.retain(|id, _| reported.contains(id));
        self.topic_names.extend(metadata.existing().map(|topic| (topic.id, topic.name.clone())));
    }

    fn lose_epoch(&mut self, member: &mut Member, now: Instant) {
        self.assignment.clear();
        self.reported.clear();
        self.is_complete = false;
        if self.in_flight == Some(SentHeartbeat::Current) {
            self.in_flight = Some(SentHeartbeat::Stale);
        }
        member.lose_generation();
        member.hasten_heartbeat(now);
    }

    pub(super) fn lacks_metadata(&self) -> bool {
        self.assignment.iter().any(|(id, _)| !self.topic_names.contains_key(id))
    }

    pub(super) fn is_stable(&self, member: &Member) -> bool {
        let has_all = has_epoch(member) && (self.is_complete || !self.needs_completeness);
        member.topics.is_empty() || (has_all && !self.lacks_metadata())
    }

    pub(super) fn has_left(&self) -> bool {
        self.last_sent.is_none()
    }
}

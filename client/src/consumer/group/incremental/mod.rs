//! The consumer group protocol (KIP-848).
//!
//! There is one request, the heartbeat, and the coordinator assigns. A reply names the member's
//! partitions. The member gives up what is no longer among them, then stops claiming it, and only
//! then does the coordinator offer it to another. No member waits for the whole group.

mod requests;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use uuid::Uuid;

pub(super) use requests::has_target_assignment;

use super::member::{Intent, Lanes, Member, Membership};
use super::ownership::PartitionSet;
use super::subscription::Catalog;
use crate::cluster::TopicId;
use crate::config::ConsumerConfig;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::record::{GroupIdentity, TopicPartition};
use crate::task::earliest;

/// The epochs that a member sends in place of its own.
const JOIN: i32 = 0;
const LEAVE: i32 = -1;
const STEP_OUT: i32 = -2;

type Assignment = BTreeSet<(TopicId, i32)>;

/// Every heartbeat says everything, so that none depends on an earlier one having arrived.
#[derive(Clone)]
pub(super) struct Heartbeat {
    identity: GroupIdentity,
    topics: BTreeSet<Arc<str>>,
    claimed: Assignment,
    asks_if_complete: bool,
}

pub(super) struct Answer {
    epoch: i32,
    interval: Duration,
    assignment: Option<Assignment>,
    /// Whether it was asked, and found, that the coordinator has nothing more in store for us.
    is_complete: bool,
}

pub(super) struct Incremental {
    member: Member,
    /// The coordinator's latest word.
    assignment: Assignment,
    /// All that we own or may start on at any moment. The coordinator hands on whatever a heartbeat
    /// leaves out of this, without waiting.
    claimed: Assignment,
    names: HashMap<TopicId, Arc<str>>,
    /// A heartbeat's reply does not tell an empty assignment from one that is not computed yet, or
    /// that waits for another member to let go. A consumer that ends must know, so it asks.
    needs_completeness: bool,
    is_complete: bool,
    /// The latest heartbeat since the member last left. With one, the coordinator may know of us.
    told: Option<Heartbeat>,
    in_flight: Option<InFlight>,
    /// Why the latest join failed, if it will be repeated.
    join_failure: Option<Error>,
}

#[derive(Clone, Copy, PartialEq)]
enum InFlight {
    Heartbeat,
    /// A heartbeat of a membership that has since been given up.
    Stale,
    Leave,
}

impl Incremental {
    fn is_member(&self) -> bool {
        self.member.identity.generation > JOIN
    }

    /// Aims at the part of the assignment whose topics we know by name.
    fn reconcile(&mut self, now: Instant) {
        let named =
            |(id, index): &(TopicId, i32)| Some(TopicPartition::of(self.names.get(id)?, *index));
        self.member.ownership.aim_at(self.assignment.iter().filter_map(named).collect());
        if !self.member.ownership.has_surplus() {
            self.claimed.clone_from(&self.assignment);
        }
        // Another member may be waiting for what we gave up.
        let has_news =
            |told: &Heartbeat| told.claimed != self.claimed || told.topics != self.member.topics;
        if self.told.as_ref().is_some_and(has_news) {
            self.member.hasten_heartbeat(now);
        }
    }

    fn start_over(&mut self, now: Instant) {
        self.assignment.clear();
        self.claimed.clear();
        self.is_complete = false;
        if self.in_flight == Some(InFlight::Heartbeat) {
            self.in_flight = Some(InFlight::Stale);
        }
        self.member.lose_generation();
        self.member.hasten_heartbeat(now);
    }

    /// The epoch of the next heartbeat, if one can go.
    fn next_epoch(&self) -> Option<i32> {
        let Member { identity, intent, topics, ownership, .. } = &self.member;
        if self.in_flight.is_some() {
            None
        } else if self.is_member() {
            Some(identity.generation)
        } else if !ownership.is_settled() {
            None
        } else if self.told.is_some() {
            // This also comes before joining again. A coordinator that still has the member would
            // refuse the join until its session ends, as it would a rival's.
            let keeps_place = identity.instance_id.is_some() && *intent != Intent::Leave;
            Some(if keeps_place { STEP_OUT } else { LEAVE })
        } else {
            (*intent == Intent::Stay && !topics.is_empty()).then_some(JOIN)
        }
    }

    fn heartbeat(&mut self, epoch: i32) -> Heartbeat {
        let heartbeat = Heartbeat {
            identity: GroupIdentity { generation: epoch, ..self.member.identity.clone() },
            topics: self.member.topics.clone(),
            claimed: self.claimed.clone(),
            asks_if_complete: epoch >= JOIN && self.needs_completeness && !self.is_complete,
        };
        if epoch < JOIN {
            self.in_flight = Some(InFlight::Leave);
        } else {
            (self.in_flight, self.told) = (Some(InFlight::Heartbeat), Some(heartbeat.clone()));
        }
        heartbeat
    }

    /// A refusal only says that the member is out already.
    fn handle_leave(&mut self, now: Instant, reply: Result<Answer>) -> Result<()> {
        if let Some(error) = reply.err().filter(Error::is_transient) {
            self.member.back_off(now);
            return Err(error);
        }
        self.told = None;
        // Leaving between two joins that fail is no sign that the failure is over.
        self.join_failure.take().map_or(Ok(()), Err)
    }

    fn handle_answer(&mut self, answer: Answer) {
        let assignment = answer.assignment.unwrap_or_else(|| self.assignment.clone());
        let is_unchanged =
            answer.epoch == self.member.identity.generation && assignment == self.assignment;
        self.is_complete = answer.is_complete || (self.is_complete && is_unchanged);
        self.member.identity.generation = answer.epoch;
        self.claimed.extend(&assignment);
        self.assignment = assignment;
    }

    fn handle_error(&mut self, now: Instant, error: Error) -> Result<()> {
        self.member.back_off(now);
        // A group that has lost its last member may be deleted.
        let is_out = error.is(ErrorCode::FENCED_MEMBER_EPOCH)
            || error.is(ErrorCode::UNKNOWN_MEMBER_ID)
            || (error.is(ErrorCode::GROUP_ID_NOT_FOUND) && self.is_member());
        if is_out {
            tracing::warn!(%error, "the group has gone on without this member");
            self.start_over(now);
            Ok(())
        } else if error.is(ErrorCode::UNRELEASED_INSTANCE_ID) {
            // A predecessor that was killed keeps the instance id until its session ends.
            Err(Error::timeout(format!("{error}; waiting for that member's session to end")))
        } else if error.kind() == ErrorKind::Unsupported {
            Err(error.hint(
                "group.protocol=consumer needs Kafka 4.0 or later with that protocol enabled",
            ))
        } else {
            Err(error)
        }
    }
}

impl Membership for Incremental {
    type Request = Heartbeat;
    type Reply = Result<Answer>;

    fn new(mut member: Member, config: &ConsumerConfig) -> Self {
        member.identity.member_id = Uuid::from_u128(fastrand::u128(..)).to_string();
        Self {
            member,
            assignment: Assignment::new(),
            claimed: Assignment::new(),
            names: HashMap::new(),
            needs_completeness: config.stop_at.is_some(),
            is_complete: false,
            told: None,
            in_flight: None,
            join_failure: None,
        }
    }

    fn member(&mut self) -> &mut Member {
        &mut self.member
    }

    fn poll_request(&mut self, now: Instant) -> Option<Heartbeat> {
        match self.member.intent {
            Intent::Stay => self.reconcile(now),
            Intent::Leave | Intent::StepOut => self.member.ownership.aim_at(PartitionSet::new()),
        }
        let is_done = self.member.intent != Intent::Stay && self.member.ownership.is_settled();
        if (is_done && self.is_member()) || self.member.session_has_ended(now) {
            self.start_over(now);
        }
        let epoch = self.next_epoch().filter(|_| now >= self.member.heartbeat_due(now))?;
        Some(self.heartbeat(epoch))
    }

    fn handle_reply(&mut self, now: Instant, sent: Instant, reply: Result<Answer>) -> Result<()> {
        match (self.in_flight.take(), reply) {
            (None | Some(InFlight::Stale), _) => Ok(()),
            (Some(InFlight::Leave), reply) => self.handle_leave(now, reply),
            (Some(InFlight::Heartbeat), Ok(answer)) => {
                self.member.set_heartbeat_interval(answer.interval);
                self.member.confirm(now, sent);
                self.handle_answer(answer);
                Ok(())
            }
            (Some(InFlight::Heartbeat), Err(error)) => {
                let result = self.handle_error(now, error);
                let is_repeated = |error: &Error| error.is_transient() && !self.is_member();
                self.join_failure = result.clone().err().filter(is_repeated);
                result
            }
        }
    }

    fn handle_catalog(&mut self, catalog: &Catalog) {
        let claimed: BTreeSet<_> = self.claimed.iter().map(|(id, _)| id).collect();
        self.names.retain(|id, _| claimed.contains(id));
        self.names.extend(catalog.existing().map(|topic| (topic.id, topic.name.clone())));
    }

    fn watched_topics(&self) -> Vec<Arc<str>> {
        Vec::new()
    }

    fn lacks_metadata(&self) -> bool {
        self.assignment.iter().any(|(id, _)| !self.names.contains_key(id))
    }

    fn is_stable(&self) -> bool {
        let has_all = self.is_member() && (self.is_complete || !self.needs_completeness);
        self.member.topics.is_empty() || (has_all && !self.lacks_metadata())
    }

    fn has_left(&self) -> bool {
        self.told.is_none()
    }

    fn wake_at(&self, now: Instant) -> Option<Instant> {
        earliest([
            self.next_epoch().map(|_| self.member.heartbeat_due(now)),
            self.member.session_ends(),
        ])
    }

    fn send(
        lanes: Lanes,
        heartbeat: Heartbeat,
    ) -> impl Future<Output = Result<Answer>> + Send + 'static {
        requests::send(lanes, heartbeat)
    }
}

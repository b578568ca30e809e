//! The classic group protocol.
//!
//! Every change makes all members send JoinGroup. When all have, the coordinator starts a new
//! generation and names a leader, which computes the assignment. SyncGroup brings each member its
//! share, and heartbeats keep it until one answers REBALANCE_IN_PROGRESS.
//!
//! An eager member gives up everything before it joins. A cooperative one joins with what it has,
//! gives up only what it is told to, and then joins again so that a second round can hand that on.
//! Heartbeats go on through all of it: the join may be lost, and the partitions with it.

mod assignor;
mod offer;
mod requests;
mod sticky;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use tokio::time::Instant;

use super::member::{Intent, Lanes, Member, Membership};
use super::ownership::PartitionSet;
use super::subscription::Catalog;
use crate::config::{Assignor, ConsumerConfig};
use crate::error::{Error, ErrorCode, Result};
use crate::record::GroupIdentity;
use crate::task::earliest;
use crate::wire::consumer_protocol::MemberSubscription;

pub(super) enum Request {
    Join(GroupIdentity, MemberSubscription),
    Sync(GroupIdentity, Round),
    Heartbeat(GroupIdentity),
    Leave(GroupIdentity),
}

pub(super) enum Reply {
    /// The member id comes with some errors too.
    Join(Option<String>, Result<(i32, Round)>),
    Sync(Result<Share>),
    /// With the identity under which it was sent.
    Heartbeat(GroupIdentity, Result<()>),
    Leave(Result<()>),
}

/// What a join says of the new generation.
#[derive(Default)]
pub(super) struct Round {
    assignor: String,
    /// Only the leader gets them, and only if it is to assign.
    members: Vec<Peer>,
    /// A static member that has just started may get an assignment that was made for its predecessor.
    may_inherit: bool,
    /// A group that has migrated to KIP-848 has none, as the coordinator assigns.
    has_leader: bool,
}

struct Peer {
    member_id: String,
    instance_id: Option<String>,
    subscription: Bytes,
}

#[derive(Default)]
pub(super) struct Share {
    partitions: PartitionSet,
    /// The partition counts that the leader's assignment rests on. Empty for most others.
    basis: BTreeMap<Arc<str>, usize>,
    /// Whether it was inherited, and the group's topics have changed since it was made.
    is_outdated: bool,
    /// Whether a second round is known to follow, which may bring more.
    is_provisional: bool,
}

enum Phase {
    MustJoin,
    /// A first join asks for the member id.
    Joining {
        is_first: bool,
    },
    MustSync(Round),
    Syncing,
    Stable,
}

pub(super) struct Classic {
    member: Member,
    phase: Phase,
    is_cooperative: bool,
    /// What the latest join said.
    joined: MemberSubscription,
    basis: BTreeMap<Arc<str>, usize>,
    is_provisional: bool,
    heartbeat_out: bool,
    leave_out: bool,
}

impl Classic {
    fn sends_heartbeats(&self) -> bool {
        self.member.identity.generation >= 0 && !self.heartbeat_out
    }

    /// A round that is under way runs to its end first.
    fn rejoin(&mut self) {
        if matches!(self.phase, Phase::Stable) {
            self.phase = Phase::MustJoin;
        }
    }

    fn lose_generation(&mut self) {
        self.member.lose_generation();
        if matches!(self.phase, Phase::Stable | Phase::MustSync(_)) {
            self.phase = Phase::MustJoin;
        }
    }

    fn poll_join(&mut self, now: Instant) -> Option<Request> {
        if self.joined.topics != self.member.topics {
            self.rejoin();
        }
        if !matches!(self.phase, Phase::MustJoin) {
            return None;
        }
        let member = &mut self.member;
        if !self.is_cooperative {
            member.ownership.aim_at(PartitionSet::new());
        }
        if !member.ownership.is_settled() || member.backs_off_until(now).is_some() || self.leave_out
        {
            return None;
        }
        self.phase = Phase::Joining { is_first: member.identity.member_id.is_empty() };
        self.joined = MemberSubscription {
            topics: member.topics.clone(),
            owned: member.ownership.owned().clone(),
            generation: member.identity.generation,
        };
        Some(Request::Join(member.identity.clone(), self.joined.clone()))
    }

    /// Even a member that is leaving syncs: until the leader has, the group takes no last commit.
    fn poll_sync(&mut self) -> Option<Request> {
        match std::mem::replace(&mut self.phase, Phase::Syncing) {
            Phase::MustSync(round) => Some(Request::Sync(self.member.identity.clone(), round)),
            other => {
                self.phase = other;
                None
            }
        }
    }

    fn poll_leave(&mut self) -> Option<Request> {
        self.rejoin();
        self.member.ownership.aim_at(PartitionSet::new());
        let identity = self.member.identity.clone();
        if !self.member.ownership.is_settled() || identity.member_id.is_empty() || self.leave_out {
            return None;
        }
        self.member.identity.member_id.clear();
        self.lose_generation();
        self.leave_out = self.member.intent == Intent::Leave;
        self.leave_out.then_some(Request::Leave(identity))
    }

    fn poll_heartbeat(&mut self, now: Instant) -> Option<Request> {
        (self.sends_heartbeats() && now >= self.member.heartbeat_due(now)).then(|| {
            self.heartbeat_out = true;
            Request::Heartbeat(self.member.identity.clone())
        })
    }

    fn handle_join(
        &mut self,
        now: Instant,
        sent: Instant,
        joined: Result<(i32, Round)>,
    ) -> Result<()> {
        let was_first = matches!(self.phase, Phase::Joining { is_first: true });
        self.phase = Phase::MustJoin;
        match joined {
            Ok((generation, round)) => {
                self.member.confirm(now, sent);
                self.member.identity.generation = generation;
                self.phase = Phase::MustSync(round);
                Ok(())
            }
            Err(error) if error.is(ErrorCode::MEMBER_ID_REQUIRED) && was_first => Ok(()),
            Err(error) => self.handle_error(now, error),
        }
    }

    fn handle_sync(&mut self, now: Instant, sent: Instant, share: Result<Share>) -> Result<()> {
        self.phase = Phase::MustJoin;
        let Share { mut partitions, basis, is_outdated, is_provisional } = match share {
            // The member left, or gave up, while the reply was on its way.
            _ if self.member.identity.generation < 0 => return Ok(()),
            Ok(share) => share,
            // The group has migrated since the join, and now goes by another of our assignors.
            Err(error) if error.is(ErrorCode::INCONSISTENT_GROUP_PROTOCOL) => {
                self.member.back_off(now);
                return Ok(());
            }
            Err(error) => return self.handle_error(now, error),
        };
        self.member.confirm(now, sent);
        // A static member that returns gets its old share, even if it now wants other topics.
        let offered = partitions.len();
        partitions.retain(|partition| self.joined.topics.contains(&partition.topic));
        let is_outdated = is_outdated || partitions.len() < offered;
        // The leader holds back what it took away until the next round, even if we have lost it since.
        let keeps_all = self.joined.owned.is_subset(&partitions);
        self.member.ownership.aim_at(partitions);
        (self.basis, self.is_provisional) = (basis, is_provisional);
        if is_outdated {
            self.member.back_off(now);
        } else if keeps_all {
            self.phase = Phase::Stable;
        }
        Ok(())
    }

    fn handle_heartbeat(&mut self, now: Instant, sent: Instant, result: Result<()>) -> Result<()> {
        let is_joining = matches!(self.phase, Phase::Joining { .. });
        match result {
            Ok(()) => self.member.confirm(now, sent),
            Err(error) if error.is(ErrorCode::REBALANCE_IN_PROGRESS) => {
                self.member.confirm(now, sent);
                self.rejoin();
            }
            // It has overtaken the reply that brings the new generation.
            Err(error) if error.is(ErrorCode::ILLEGAL_GENERATION) && is_joining => {
                self.member.put_off_heartbeat(now);
            }
            Err(error) => return self.handle_error(now, error),
        }
        Ok(())
    }

    fn handle_error(&mut self, now: Instant, error: Error) -> Result<()> {
        self.member.back_off(now);
        match error.code() {
            Some(ErrorCode::MEMBER_ID_REQUIRED | ErrorCode::REBALANCE_IN_PROGRESS) => Ok(()),
            Some(code @ (ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::ILLEGAL_GENERATION)) => {
                tracing::warn!(%code, "the group has gone on without this member");
                if code == ErrorCode::UNKNOWN_MEMBER_ID {
                    self.member.identity.member_id.clear();
                }
                self.lose_generation();
                Ok(())
            }
            Some(ErrorCode::INCONSISTENT_GROUP_PROTOCOL) => Err(error.hint(
                "partition.assignment.strategy must name an assignor that all other members offer, \
                 and group.protocol must be theirs unless the broker's group.consumer.migration.policy allows both",
            )),
            Some(ErrorCode::INVALID_SESSION_TIMEOUT) => Err(error.hint(
                "session.timeout.ms must lie between the broker's group.min.session.timeout.ms and group.max.session.timeout.ms",
            )),
            _ => Err(error),
        }
    }
}

impl Membership for Classic {
    type Request = Request;
    type Reply = Reply;

    fn new(member: Member, config: &ConsumerConfig) -> Self {
        Self {
            member,
            phase: Phase::MustJoin,
            // If the group could choose an eager assignor, nothing may be kept through a join.
            is_cooperative: config
                .assignors
                .iter()
                .all(|assignor| *assignor == Assignor::CooperativeSticky),
            joined: MemberSubscription::default(),
            basis: BTreeMap::new(),
            is_provisional: false,
            heartbeat_out: false,
            leave_out: false,
        }
    }

    fn member(&mut self) -> &mut Member {
        &mut self.member
    }

    fn poll_request(&mut self, now: Instant) -> Option<Request> {
        if self.member.session_has_ended(now) {
            self.lose_generation();
        }
        let change = match self.member.intent {
            Intent::Stay => self.poll_join(now),
            Intent::Leave | Intent::StepOut => self.poll_leave(),
        };
        change.or_else(|| self.poll_sync()).or_else(|| self.poll_heartbeat(now))
    }

    fn handle_reply(&mut self, now: Instant, sent: Instant, reply: Reply) -> Result<()> {
        match reply {
            Reply::Join(member_id, joined) => {
                if let Some(member_id) = member_id {
                    self.member.identity.member_id = member_id;
                }
                self.handle_join(now, sent, joined)
            }
            Reply::Sync(share) => self.handle_sync(now, sent, share),
            Reply::Heartbeat(identity, result) => {
                self.heartbeat_out = false;
                let is_current = identity == self.member.identity;
                if is_current { self.handle_heartbeat(now, sent, result) } else { Ok(()) }
            }
            Reply::Leave(result) => {
                self.leave_out = false;
                if let Err(error) = result {
                    tracing::warn!(%error, "the group will wait for this member's session to end");
                }
                Ok(())
            }
        }
    }

    /// Only the leader notices new partitions, as the coordinator does not look into the assignment.
    fn handle_catalog(&mut self, catalog: &Catalog) {
        let has_changed = |(topic, count): (&Arc<str>, &usize)| {
            catalog.partition_count(topic).is_some_and(|now| now != *count)
        };
        if self.basis.iter().any(has_changed) {
            self.rejoin();
        }
    }

    fn watched_topics(&self) -> Vec<Arc<str>> {
        self.basis.keys().cloned().collect()
    }

    fn lacks_metadata(&self) -> bool {
        self.basis.values().any(|count| *count == 0)
    }

    fn is_stable(&self) -> bool {
        matches!(self.phase, Phase::Stable) && !self.is_provisional
    }

    fn has_left(&self) -> bool {
        // A member id that is handed out and never used holds up the group for a whole session.
        let awaits_id = self.member.intent == Intent::Leave
            && matches!(self.phase, Phase::Joining { is_first: true });
        self.member.identity.member_id.is_empty() && !self.leave_out && !awaits_id
    }

    fn wake_at(&self, now: Instant) -> Option<Instant> {
        earliest([
            self.member.backs_off_until(now),
            self.sends_heartbeats().then(|| self.member.heartbeat_due(now)),
            self.member.session_ends(),
        ])
    }

    fn send(lanes: Lanes, request: Request) -> impl Future<Output = Reply> + Send + 'static {
        requests::send(lanes, request)
    }
}

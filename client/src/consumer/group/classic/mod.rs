//! The classic group protocol.
//!
//! Every change makes all members send JoinGroup. When all have, the coordinator starts a new
//! generation and names a leader, which computes the assignment. SyncGroup brings each member its
//! share, and heartbeats keep it until one answers REBALANCE_IN_PROGRESS.
//!
//! An eager member gives up everything before it joins. A cooperative one joins with what it has,
//! gives up only what it is told to, and then joins again so that a second round can hand that on.

mod assignor;
mod codec;
mod requests;
mod sticky;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::member::{Intent, Lanes, Member, Membership};
use super::ownership::PartitionSet;
use super::subscription::Catalog;
use crate::config::{Assignor, ConsumerConfig};
use crate::error::{Error, ErrorCode, Result};
use crate::record::GroupIdentity;
use crate::task::earliest;

pub(super) enum Request {
    Join { identity: GroupIdentity, topics: BTreeSet<Arc<str>>, owned: PartitionSet },
    Sync(GroupIdentity, Round),
    Heartbeat(GroupIdentity),
    Leave(GroupIdentity),
}

pub(super) enum Reply {
    /// The member id comes with some errors too.
    Join(Option<String>, Result<(i32, Round)>),
    Sync(Result<Share>),
    Heartbeat(i32, Result<()>),
    Leave(Result<()>),
}

/// What a join says of the new generation.
pub(super) struct Round {
    assignor: String,
    /// Each member's id, instance id and subscription. Only the leader gets them.
    members: Vec<(String, Option<String>, Bytes)>,
    /// A static leader that returns learns the members, but the assignment stands (KIP-814).
    skip_assignment: bool,
}

pub(super) struct Share {
    partitions: PartitionSet,
    /// The partition counts that the leader's assignment rests on. Empty for the others.
    basis: BTreeMap<Arc<str>, usize>,
}

enum Phase {
    MustJoin,
    Joining,
    MustSync(Round),
    Syncing,
    Stable,
}

pub(super) struct Classic {
    member: Member,
    phase: Phase,
    is_cooperative: bool,
    heartbeat_interval: Duration,
    joined_topics: BTreeSet<Arc<str>>,
    basis: BTreeMap<Arc<str>, usize>,
    heartbeat_out: bool,
    leave_out: bool,
}

impl Classic {
    pub(super) fn new(member: Member, config: &ConsumerConfig) -> Self {
        Self {
            member,
            phase: Phase::MustJoin,
            // If the group could choose an eager assignor, nothing may be kept through a join.
            is_cooperative: config
                .assignors
                .iter()
                .all(|assignor| *assignor == Assignor::CooperativeSticky),
            heartbeat_interval: config.heartbeat_interval(),
            joined_topics: BTreeSet::new(),
            basis: BTreeMap::new(),
            heartbeat_out: false,
            leave_out: false,
        }
    }

    /// While the coordinator holds a join or a sync, it keeps the session alive itself.
    fn is_between_rounds(&self) -> bool {
        matches!(self.phase, Phase::MustJoin | Phase::Stable)
    }

    fn sends_heartbeats(&self) -> bool {
        self.is_between_rounds() && self.member.identity.generation >= 0 && !self.heartbeat_out
    }

    fn rejoin(&mut self) {
        if matches!(self.phase, Phase::Stable | Phase::MustSync(_)) {
            self.phase = Phase::MustJoin;
        }
    }

    fn poll_join(&mut self, now: Instant) -> Option<Request> {
        if self.joined_topics != self.member.topics {
            self.rejoin();
        }
        let member = &mut self.member;
        match std::mem::replace(&mut self.phase, Phase::Syncing) {
            Phase::MustSync(round) => return Some(Request::Sync(member.identity.clone(), round)),
            phase => self.phase = phase,
        }
        if !matches!(self.phase, Phase::MustJoin) {
            return None;
        }
        if !self.is_cooperative {
            member.ownership.aim_at(PartitionSet::new());
        }
        if !member.ownership.is_settled() || !member.pacer.allows(now) || self.leave_out {
            return None;
        }
        (self.phase, self.joined_topics) = (Phase::Joining, member.topics.clone());
        let owned = member.ownership.owned().clone();
        Some(Request::Join {
            identity: member.identity.clone(),
            topics: member.topics.clone(),
            owned,
        })
    }

    fn poll_leave(&mut self) -> Option<Request> {
        self.rejoin();
        let member = &mut self.member;
        member.ownership.aim_at(PartitionSet::new());
        if !member.ownership.is_settled() || member.identity.member_id.is_empty() {
            return None;
        }
        let identity = member.identity.clone();
        (member.identity.member_id, member.identity.generation) = (String::new(), -1);
        self.leave_out = member.intent == Intent::Leave;
        self.leave_out.then_some(Request::Leave(identity))
    }

    fn handle_share(&mut self, now: Instant, mut share: Share) {
        self.member.confirm(now, self.heartbeat_interval);
        // A static member that returns gets its old share, even if it now wants other topics.
        let offered = share.partitions.len();
        share.partitions.retain(|partition| self.joined_topics.contains(&partition.topic));
        let gives_up = !self.member.ownership.owned().is_subset(&share.partitions);
        if share.partitions.len() < offered {
            self.member.pacer.fail(now, self.member.backoff);
        }
        self.phase = if gives_up || share.partitions.len() < offered {
            Phase::MustJoin
        } else {
            Phase::Stable
        };
        self.member.ownership.aim_at(share.partitions);
        self.basis = share.basis;
    }

    fn handle_error(&mut self, now: Instant, error: Error) -> Result<()> {
        match error.code() {
            Some(ErrorCode::MEMBER_ID_REQUIRED) => {}
            Some(ErrorCode::REBALANCE_IN_PROGRESS) => {
                self.member.confirm(now, self.heartbeat_interval);
                self.rejoin();
            }
            Some(code @ (ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::ILLEGAL_GENERATION)) => {
                tracing::warn!(%code, "the group has gone on without this member");
                if code == ErrorCode::UNKNOWN_MEMBER_ID {
                    self.member.identity.member_id.clear();
                }
                self.member.pacer.fail(now, self.member.backoff);
                self.lose_generation();
            }
            _ => {
                self.member.pacer.fail(now, self.member.backoff);
                return Err(error);
            }
        }
        Ok(())
    }

    fn lose_generation(&mut self) {
        self.member.identity.generation = -1;
        self.member.ownership.lose_all();
        self.rejoin();
    }
}

impl Membership for Classic {
    type Request = Request;
    type Reply = Reply;

    fn member(&mut self) -> &mut Member {
        &mut self.member
    }

    fn poll_request(&mut self, now: Instant) -> Option<Request> {
        if self.is_between_rounds() && self.member.session_ends().is_some_and(|end| now >= end) {
            tracing::warn!("no heartbeat got through for a whole session");
            self.lose_generation();
        }
        let request = if self.member.intent == Intent::Stay {
            self.poll_join(now)
        } else {
            self.poll_leave()
        };
        if request.is_none() && self.sends_heartbeats() && now >= self.member.heartbeat_due(now) {
            self.heartbeat_out = true;
            return Some(Request::Heartbeat(self.member.identity.clone()));
        }
        request
    }

    fn handle_reply(&mut self, now: Instant, reply: Reply) -> Result<()> {
        let result = match reply {
            Reply::Join(member_id, joined) => {
                self.phase = Phase::MustJoin;
                self.member.identity.member_id =
                    member_id.unwrap_or_else(|| self.member.identity.member_id.clone());
                joined.map(|(generation, round)| {
                    self.member.confirm(now, self.heartbeat_interval);
                    (self.member.identity.generation, self.phase) =
                        (generation, Phase::MustSync(round));
                })
            }
            Reply::Sync(share) => {
                self.phase = Phase::MustJoin;
                // The member may have left while the reply was on its way.
                let is_current = self.member.identity.generation >= 0;
                share.map(|share| is_current.then(|| self.handle_share(now, share))).map(drop)
            }
            Reply::Heartbeat(generation, result) => {
                self.heartbeat_out = false;
                if generation != self.member.identity.generation || !self.is_between_rounds() {
                    return Ok(());
                }
                result.map(|()| self.member.confirm(now, self.heartbeat_interval))
            }
            Reply::Leave(result) => {
                self.leave_out = false;
                result.unwrap_or_else(|error| tracing::warn!(%error, "the group will wait for this member's session to end"));
                Ok(())
            }
        };
        result.or_else(|error| self.handle_error(now, error))
    }

    /// Only the leader notices new partitions, as the coordinator does not look into the assignment.
    fn handle_catalog(&mut self, catalog: &Catalog) {
        let has_changed = |(topic, count): (&Arc<str>, &usize)| {
            catalog.partition_count(topic).is_some_and(|now| now != *count)
        };
        if matches!(self.phase, Phase::Stable) && self.basis.iter().any(has_changed) {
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
        matches!(self.phase, Phase::Stable)
    }

    fn has_left(&self) -> bool {
        self.member.identity.member_id.is_empty() && !self.leave_out
    }

    fn wake_at(&self, now: Instant) -> Option<Instant> {
        earliest([
            self.member.pacer.wake_at(now),
            self.sends_heartbeats().then(|| self.member.heartbeat_due(now)),
            self.member.session_ends().filter(|_| self.is_between_rounds()),
        ])
    }

    fn send(lanes: Lanes, request: Request) -> impl Future<Output = Reply> + Send + 'static {
        requests::send(lanes, request)
    }
}

//! The classic group protocol.
//!
//! Every change makes all members send JoinGroup. When all have, the coordinator starts a new
//! generation and names a leader, which computes the assignment. SyncGroup brings each member its
//! part, and heartbeats keep it until one answers REBALANCE_IN_PROGRESS.
//!
//! An eager member revokes everything before it joins. A cooperative one (KIP-429) joins with what it
//! owns, revokes only what it is told to, and then joins again so that a second rebalance can hand
//! that on. Heartbeats go on through all of it: the join may be lost, and the partitions with it.

use tokio::time::Instant;

use super::member::{Intent, Member};
use super::messages::{
    ClassicAssignment, Generation, GroupReply, GroupRequest, PartitionCounts, PartitionSet,
};
use super::subscription::MetadataSnapshot;
use crate::config::{Assignor, ConsumerConfig};
use crate::error::{Action, Error, ErrorCode, Result};
use crate::task::earliest;
use crate::wire::consumer_protocol::{MemberSubscription, PreviousAssignment};

#[derive(Default)]
enum ClassicState {
    #[default]
    MustJoin,
    /// A first join asks for the member id.
    Joining {
        is_first: bool,
    },
    MustSync(Generation),
    Syncing,
    Stable,
}

#[derive(Default)]
pub(super) struct Classic {
    state: ClassicState,
    is_cooperative: bool,
    /// What the latest join said.
    joined: MemberSubscription,
    /// These three are from the latest assignment.
    previous: Option<PreviousAssignment>,
    partition_counts: PartitionCounts,
    is_partial: bool,
    heartbeat_in_flight: bool,
    leave_in_flight: bool,
}

impl Classic {
    pub(super) fn new(config: &ConsumerConfig) -> Self {
        // If the group could choose an eager assignor, nothing may be kept through a join.
        let is_cooperative = config.assignors.iter().all(|one| *one == Assignor::CooperativeSticky);
        Self { is_cooperative, ..Self::default() }
    }

    pub(super) fn poll_request(
        &mut self,
        member: &mut Member,
        now: Instant,
    ) -> Option<GroupRequest> {
        if member.session_has_ended(now) {
            self.lose_generation(member);
        }
        let change = match member.intent {
            Intent::Stay => self.poll_join(member, now),
            Intent::Leave | Intent::LeaveTemporarily => self.poll_leave(member),
        };
        change.or_else(|| self.poll_sync(member)).or_else(|| self.poll_heartbeat(member, now))
    }

    fn poll_join(&mut self, member: &mut Member, now: Instant) -> Option<GroupRequest> {
        if self.joined.topics != member.topics {
            self.rejoin();
        }
        if !matches!(self.state, ClassicState::MustJoin) {
            return None;
        }
        if !self.is_cooperative {
            member.partitions.set_target(PartitionSet::new());
        }
        let must_wait = member.backs_off_until(now).is_some() || self.leave_in_flight;
        if must_wait || !member.partitions.is_reconciled() {
            return None;
        }
        self.state = ClassicState::Joining { is_first: member.identity.member_id.is_empty() };
        self.joined = MemberSubscription {
            topics: member.topics.clone(),
            owned: member.partitions.owned().clone(),
            generation: member.identity.generation,
            previous: self.previous.clone(),
        };
        Some(GroupRequest::JoinGroup(member.identity.clone(), self.joined.clone()))
    }

    /// Even a member that is leaving syncs: until the leader has, the group takes no last commit.
    fn poll_sync(&mut self, member: &Member) -> Option<GroupRequest> {
        let ClassicState::MustSync(generation) = &mut self.state else { return None };
        let request = GroupRequest::SyncGroup(member.identity.clone(), std::mem::take(generation));
        self.state = ClassicState::Syncing;
        Some(request)
    }

    fn poll_leave(&mut self, member: &mut Member) -> Option<GroupRequest> {
        self.rejoin();
        member.partitions.set_target(PartitionSet::new());
        let identity = member.identity.clone();
        if !member.partitions.is_reconciled()
            || identity.member_id.is_empty()
            || self.leave_in_flight
        {
            return None;
        }
        member.identity.member_id.clear();
        self.lose_generation(member);
        // A static member keeps its place by saying nothing.
        self.leave_in_flight = member.intent == Intent::Leave;
        self.leave_in_flight.then_some(GroupRequest::LeaveGroup(identity))
    }

    fn poll_heartbeat(&mut self, member: &Member, now: Instant) -> Option<GroupRequest> {
        self.heartbeat_due(member, now).filter(|due| *due <= now)?;
        self.heartbeat_in_flight = true;
        Some(GroupRequest::Heartbeat(member.identity.clone()))
    }

    fn heartbeat_due(&self, member: &Member, now: Instant) -> Option<Instant> {
        (member.identity.generation >= 0 && !self.heartbeat_in_flight)
            .then(|| member.heartbeat_due(now))
    }

    pub(super) fn wake_at(&self, member: &Member, now: Instant) -> Option<Instant> {
        earliest([member.backs_off_until(now), self.heartbeat_due(member, now)])
    }

    pub(super) fn handle_reply(
        &mut self,
        member: &mut Member,
        now: Instant,
        sent: Instant,
        reply: GroupReply,
    ) -> Result<()> {
        let handled = match reply {
            GroupReply::JoinGroup(member_id, generation) => {
                if let Some(member_id) = member_id {
                    member.identity.member_id = member_id;
                }
                self.handle_join(member, now, sent, generation)
            }
            GroupReply::SyncGroup(assignment) => self.handle_sync(member, now, sent, assignment),
            GroupReply::Heartbeat(identity, result) => {
                self.heartbeat_in_flight = false;
                if identity != member.identity {
                    return Ok(());
                }
                self.handle_heartbeat(member, now, sent, result)
            }
            GroupReply::LeaveGroup(result) => {
                self.leave_in_flight = false;
                if let Err(error) = result {
                    tracing::warn!(%error, "the group will wait for this member's session to end");
                }
                Ok(())
            }
            GroupReply::ConsumerGroupHeartbeat(_) => Ok(()),
        };
        handled.or_else(|error| self.handle_error(member, now, error))
    }

    fn handle_join(
        &mut self,
        member: &mut Member,
        now: Instant,
        sent: Instant,
        generation: Result<Generation>,
    ) -> Result<()> {
        let was_first = matches!(self.state, ClassicState::Joining { is_first: true });
        self.state = ClassicState::MustJoin;
        let generation = match generation {
            // The expected answer (KIP-394), so the second join follows with no back-off.
            Err(error) if error.is(ErrorCode::MEMBER_ID_REQUIRED) && was_first => return Ok(()),
            generation => generation?,
        };
        member.renew_session(now, sent);
        member.identity.generation = generation.id;
        self.state = ClassicState::MustSync(generation);
        Ok(())
    }

    fn handle_sync(
        &mut self,
        member: &mut Member,
        now: Instant,
        sent: Instant,
        assignment: Result<ClassicAssignment>,
    ) -> Result<()> {
        self.state = ClassicState::MustJoin;
        let mut assignment = match assignment {
            // The member left, or gave up, while the reply was on its way.
            _ if member.identity.generation < 0 => return Ok(()),
            // The group has migrated since the join, and now goes by another of our assignors.
            Err(error) if error.is(ErrorCode::INCONSISTENT_GROUP_PROTOCOL) => {
                member.back_off(now);
                return Ok(());
            }
            assignment => assignment?,
        };
        member.renew_session(now, sent);
        // A static member gets its predecessor's partitions, even of topics that it does not want.
        let assigned = assignment.partitions.len();
        assignment.partitions.retain(|partition| self.joined.topics.contains(&partition.topic));
        if assignment.is_outdated || assignment.partitions.len() < assigned {
            member.back_off(now);
        } else if self.joined.owned.is_subset(&assignment.partitions) {
            // Otherwise the leader holds some back until we join again, even if we have lost them since.
            self.state = ClassicState::Stable;
        }
        let (partitions, generation) = (assignment.partitions.clone(), member.identity.generation);
        self.previous = Some(PreviousAssignment { partitions, generation });
        member.partitions.set_target(assignment.partitions);
        (self.partition_counts, self.is_partial) =
            (assignment.partition_counts, assignment.is_partial);
        Ok(())
    }

    fn handle_heartbeat(
        &mut self,
        member: &mut Member,
        now: Instant,
        sent: Instant,
        result: Result<()>,
    ) -> Result<()> {
        let is_joining = matches!(self.state, ClassicState::Joining { .. });
        match result {
            Ok(()) => member.renew_session(now, sent),
            Err(error) if error.is(ErrorCode::REBALANCE_IN_PROGRESS) => {
                member.renew_session(now, sent);
                self.rejoin();
            }
            // It has overtaken the reply that brings the new generation.
            Err(error) if error.is(ErrorCode::ILLEGAL_GENERATION) && is_joining => {
                member.put_off_heartbeat(now);
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn handle_error(&mut self, member: &mut Member, now: Instant, error: Error) -> Result<()> {
        member.back_off(now);
        match error.code() {
            Some(code @ (ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::ILLEGAL_GENERATION)) => {
                tracing::warn!(%code, "the group has gone on without this member");
                if code == ErrorCode::UNKNOWN_MEMBER_ID {
                    member.identity.member_id.clear();
                }
                self.lose_generation(member);
                Ok(())
            }
            _ if error.action() == Action::Rejoin => Ok(()),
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

    /// A member must notice new partitions, as the coordinator does not look into the assignment.
    pub(super) fn handle_metadata(&mut self, metadata: &MetadataSnapshot) {
        let mut counts = self.partition_counts.iter();
        if counts
            .any(|(topic, then)| metadata.partition_count(topic).is_some_and(|now| now != *then))
        {
            self.rejoin();
        }
    }

    /// A rebalance that is under way runs to its end first.
    fn rejoin(&mut self) {
        if matches!(self.state, ClassicState::Stable) {
            self.state = ClassicState::MustJoin;
        }
    }

    fn lose_generation(&mut self, member: &mut Member) {
        member.lose_generation();
        if matches!(self.state, ClassicState::Stable | ClassicState::MustSync(_)) {
            self.state = ClassicState::MustJoin;
        }
    }

    pub(super) fn partition_counts(&self) -> &PartitionCounts {
        &self.partition_counts
    }

    pub(super) fn is_stable(&self) -> bool {
        matches!(self.state, ClassicState::Stable) && !self.is_partial
    }

    pub(super) fn has_left(&self, member: &Member) -> bool {
        // A member id that is handed out and never used holds up the group for a whole session.
        let awaits_id = member.intent == Intent::Leave
            && matches!(self.state, ClassicState::Joining { is_first: true });
        member.identity.member_id.is_empty() && !self.leave_in_flight && !awaits_id
    }
}

//! Membership machines against a model of their coordinator, over a network that loses and delays.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::Instant;

use super::kip848::JOIN;
use super::messages::*;
use super::{Intent, Membership, MetadataSnapshot, RebalanceStep, Subscription, assignor};
use crate::cluster::{TopicId, TopicMetadata};
use crate::config::{Assignor, Backoff, ConsumerConfig, GroupProtocol};
use crate::error::{Error, ErrorCode, Result};
use crate::record::GroupIdentity;
use crate::wire::consumer_protocol::MemberSubscription;

const TOPIC_ID: TopicId = 1;
const TOPIC: &str = "t";
const PARTITIONS: usize = 6;
const SESSION: Duration = Duration::from_secs(3);

const MEMBERS: usize = 3;
const STEP: Duration = Duration::from_millis(100);
const FAULTY_STEPS: usize = 300;
const CALM_STEPS: usize = 300;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(8);

/// Pairs a reply with its request.
type Ticket = usize;

trait CoordinatorModel {
    fn handle(&mut self, now: Instant, ticket: Ticket, request: GroupRequest);

    /// Ends sessions that are over, and gives the replies that are ready.
    fn poll(&mut self, now: Instant) -> Vec<(Ticket, GroupReply)>;
}

struct Node {
    machine: Membership,
    rebalance_step_ends: Option<Instant>,
    cut_off_until: Instant,
}

struct Call {
    node: usize,
    sent: Instant,
    on_timeout: GroupReply,
}

struct World<C: CoordinatorModel> {
    random: Rng,
    now: Instant,
    has_faults: bool,
    coordinator: C,
    nodes: Vec<Node>,
    tickets: Ticket,
    calls: BTreeMap<Ticket, Call>,
    requests: Vec<(Instant, Ticket, GroupRequest)>,
    replies: Vec<(Instant, Ticket, GroupReply)>,
    revokes: usize,
    losses: usize,
}

/// No partition ever has two owners, no machine spins, and once the faults end the group settles.
fn check<C: CoordinatorModel>(config: ConsumerConfig, coordinator: impl Fn() -> C) {
    let config = ConsumerConfig { session_timeout: SESSION, ..config };
    let (mut revokes, mut losses) = (0, 0);
    for seed in 0..100 {
        // Back-offs draw on the thread's generator.
        fastrand::seed(seed);
        let mut world = World::new(seed, &config, coordinator());
        for step in 0..FAULTY_STEPS + CALM_STEPS {
            world.has_faults = step < FAULTY_STEPS;
            world.step(seed);
        }
        for Node { machine, .. } in &world.nodes {
            assert!(machine.is_stable(), "seed {seed}: the rebalance does not end");
            assert_eq!(
                machine.member.partitions.owned().len(),
                PARTITIONS / MEMBERS,
                "seed {seed}"
            );
        }
        (revokes, losses) = (revokes + world.revokes, losses + world.losses);
    }
    assert!(revokes > 100 && losses > 100, "{revokes} revokes, {losses} losses");
}

impl<C: CoordinatorModel> World<C> {
    fn new(seed: u64, config: &ConsumerConfig, coordinator: C) -> Self {
        let now = Instant::now();
        let topic = TopicMetadata {
            name: TOPIC.into(),
            id: TOPIC_ID,
            internal: false,
            partitions: Vec::new(),
        };
        let topics = [(topic.name.clone(), Ok(Arc::new(topic)))].into();
        let metadata = MetadataSnapshot(topics);
        let node = |_| {
            let (id, topics) = (fastrand::u128(..), Subscription::Topics(vec![TOPIC.into()]));
            let mut machine =
                Membership::new(now, id, config, Backoff::default(), topics, [].into());
            machine.handle_metadata(&metadata);
            Node { machine, rebalance_step_ends: None, cut_off_until: now }
        };
        Self {
            random: Rng::with_seed(seed),
            now,
            has_faults: true,
            coordinator,
            nodes: (0..MEMBERS).map(node).collect(),
            tickets: 0,
            calls: BTreeMap::new(),
            requests: Vec::new(),
            replies: Vec::new(),
            revokes: 0,
            losses: 0,
        }
    }

    fn step(&mut self, seed: u64) {
        self.now += STEP;
        self.deliver();
        let mut owners = BTreeMap::new();
        for index in 0..MEMBERS {
            self.disturb(index);
            self.run(index);
            let machine = &self.nodes[index].machine;
            assert!(
                machine.wake_at(self.now).is_none_or(|time| time > self.now),
                "seed {seed}: a busy loop"
            );
            for partition in machine.member.partitions.owned() {
                let other = owners.insert(partition.clone(), index);
                assert_eq!(other, None, "seed {seed}: {partition} has two owners");
            }
        }
    }

    fn strikes(&mut self, one_in: u32) -> bool {
        self.has_faults && self.random.u32(..one_in) == 0
    }

    /// Mostly short, and now and then longer than a session.
    fn later(&mut self) -> Instant {
        let steps = if self.strikes(12) { 40 } else { 2 };
        self.now + STEP * self.random.u32(..steps)
    }

    /// When a message of this node arrives, if it does.
    fn arrival(&mut self, node: usize) -> Option<Instant> {
        (self.nodes[node].cut_off_until <= self.now && !self.strikes(40)).then(|| self.later())
    }

    fn disturb(&mut self, index: usize) {
        if self.strikes(200) {
            self.nodes[index].cut_off_until = self.now + STEP * self.random.u32(..60);
        }
        let (leaves, returns) = (self.strikes(100), !self.has_faults || self.strikes(20));
        if leaves || returns {
            self.nodes[index].machine.handle_intent(if leaves {
                Intent::Leave
            } else {
                Intent::Stay
            });
        }
    }

    fn run(&mut self, index: usize) {
        let (now, ends) = (self.now, self.later());
        let node = &mut self.nodes[index];
        if node.rebalance_step_ends.take_if(|ends| *ends <= now).is_some() {
            node.machine.handle_step_done();
        }
        let requests = Vec::from_iter(std::iter::from_fn(|| node.machine.poll_request(now)));
        if let Some(step) = node.machine.poll_step() {
            node.rebalance_step_ends = Some(ends);
            self.revokes += usize::from(matches!(step, RebalanceStep::Revoke(_)));
            self.losses += usize::from(matches!(step, RebalanceStep::Lose(_)));
        }
        for request in requests {
            self.tickets += 1;
            let on_timeout = timed_out(&request);
            self.calls.insert(self.tickets, Call { node: index, sent: now, on_timeout });
            if let Some(time) = self.arrival(index) {
                self.requests.push((time, self.tickets, request));
            }
        }
    }

    fn deliver(&mut self) {
        let now = self.now;
        for (_, ticket, request) in self.requests.extract_if(.., |(time, ..)| *time <= now) {
            self.coordinator.handle(now, ticket, request);
        }
        for (ticket, reply) in self.coordinator.poll(now) {
            let node = self.calls.get(&ticket).map(|call| call.node);
            if let Some(time) = node.and_then(|node| self.arrival(node)) {
                self.replies.push((time, ticket, reply));
            }
        }
        let arrived = self.replies.extract_if(.., |(time, ..)| *time <= now);
        let mut ended: Vec<_> = arrived.map(|(_, ticket, reply)| (ticket, Some(reply))).collect();
        let overdue = self.calls.iter().filter(|(_, call)| call.sent + REQUEST_TIMEOUT <= now);
        ended.extend(overdue.map(|(ticket, _)| (*ticket, None)));
        for (ticket, reply) in ended {
            let Some(Call { node, sent, on_timeout }) = self.calls.remove(&ticket) else {
                continue;
            };
            let result =
                self.nodes[node].machine.handle_reply(now, sent, reply.unwrap_or(on_timeout));
            assert!(result.as_ref().err().is_none_or(Error::is_transient), "{result:?}");
        }
    }
}

fn timed_out(request: &GroupRequest) -> GroupReply {
    let error = Error::timeout("no reply");
    match request {
        GroupRequest::JoinGroup(..) => GroupReply::JoinGroup(None, Err(error)),
        GroupRequest::SyncGroup(..) => GroupReply::SyncGroup(Err(error)),
        GroupRequest::Heartbeat(identity) => GroupReply::Heartbeat(identity.clone(), Err(error)),
        GroupRequest::LeaveGroup(_) => GroupReply::LeaveGroup(Err(error)),
        GroupRequest::ConsumerGroupHeartbeat(_) => GroupReply::ConsumerGroupHeartbeat(Err(error)),
    }
}

#[derive(PartialEq)]
enum GroupState {
    PreparingRebalance,
    CompletingRebalance,
    Stable,
}

struct ClassicSeat {
    heard: Instant,
    subscription: MemberSubscription,
    assignment: PartitionSet,
    /// A join or a sync that is being held, which keeps the session alive.
    held: Option<Ticket>,
}

/// A classic coordinator. It also does the leader's assigning.
struct ClassicModel {
    assignor: Assignor,
    state: GroupState,
    generation: i32,
    /// The first one leads.
    seats: BTreeMap<String, ClassicSeat>,
    replies: Vec<(Ticket, GroupReply)>,
}

fn refusal<T>(code: ErrorCode) -> Result<T> {
    Err(Error::refused(code, None))
}

impl ClassicModel {
    fn new(assignor: Assignor) -> Self {
        Self {
            assignor,
            state: GroupState::Stable,
            generation: 0,
            seats: [].into(),
            replies: Vec::new(),
        }
    }

    fn release(&mut self, now: Instant, reply: impl Fn(&ClassicSeat) -> GroupReply) {
        for seat in self.seats.values_mut() {
            if let Some(ticket) = seat.held.take() {
                seat.heard = now;
                self.replies.push((ticket, reply(seat)));
            }
        }
    }

    fn rebalance(&mut self, now: Instant) {
        if std::mem::replace(&mut self.state, GroupState::PreparingRebalance)
            == GroupState::CompletingRebalance
        {
            self.release(now, |_| GroupReply::SyncGroup(refusal(ErrorCode::REBALANCE_IN_PROGRESS)));
        }
    }

    fn admit(&mut self, now: Instant, identity: &GroupIdentity) -> Result<&mut ClassicSeat> {
        let Some(seat) = self.seats.get_mut(&identity.member_id) else {
            return refusal(ErrorCode::UNKNOWN_MEMBER_ID);
        };
        if identity.generation != self.generation {
            return refusal(ErrorCode::ILLEGAL_GENERATION);
        }
        seat.heard = now;
        if self.state == GroupState::PreparingRebalance {
            refusal(ErrorCode::REBALANCE_IN_PROGRESS)
        } else {
            Ok(seat)
        }
    }

    fn join(
        &mut self,
        now: Instant,
        ticket: Ticket,
        id: String,
        subscription: MemberSubscription,
    ) -> Option<GroupReply> {
        if id.is_empty() {
            let id = format!("{ticket:05}");
            self.seats.insert(
                id.clone(),
                ClassicSeat { heard: now, subscription, assignment: [].into(), held: None },
            );
            self.rebalance(now);
            return Some(GroupReply::JoinGroup(Some(id), refusal(ErrorCode::MEMBER_ID_REQUIRED)));
        }
        if !self.seats.contains_key(&id) {
            return Some(GroupReply::JoinGroup(Some(id), refusal(ErrorCode::UNKNOWN_MEMBER_ID)));
        }
        self.rebalance(now);
        self.seats.insert(
            id,
            ClassicSeat { heard: now, subscription, assignment: [].into(), held: Some(ticket) },
        );
        None
    }

    fn sync(
        &mut self,
        now: Instant,
        ticket: Ticket,
        identity: &GroupIdentity,
    ) -> Option<GroupReply> {
        match self.admit(now, identity) {
            Ok(seat) => seat.held = Some(ticket),
            Err(error) => return Some(GroupReply::SyncGroup(Err(error))),
        }
        if self.state == GroupState::CompletingRebalance
            && self.seats.keys().next() == Some(&identity.member_id)
        {
            let subscriptions: Vec<_> =
                self.seats.values().map(|seat| seat.subscription.clone()).collect();
            let assignments = assignor::assign(
                self.assignor,
                &subscriptions,
                &[(TOPIC.into(), PARTITIONS)].into(),
            );
            self.seats
                .values_mut()
                .zip(assignments)
                .for_each(|(seat, assignment)| seat.assignment = assignment);
            self.state = GroupState::Stable;
        }
        if self.state == GroupState::Stable {
            self.release(now, |seat| {
                GroupReply::SyncGroup(Ok(ClassicAssignment {
                    partitions: seat.assignment.clone(),
                    ..ClassicAssignment::default()
                }))
            });
        }
        None
    }
}

impl CoordinatorModel for ClassicModel {
    fn handle(&mut self, now: Instant, ticket: Ticket, request: GroupRequest) {
        let reply = match request {
            GroupRequest::JoinGroup(identity, subscription) => {
                self.join(now, ticket, identity.member_id, subscription)
            }
            GroupRequest::SyncGroup(identity, _) => self.sync(now, ticket, &identity),
            GroupRequest::Heartbeat(identity) => {
                let result = self.admit(now, &identity).map(drop);
                Some(GroupReply::Heartbeat(identity, result))
            }
            GroupRequest::LeaveGroup(identity) => {
                if self.seats.remove(&identity.member_id).is_some() {
                    self.rebalance(now);
                }
                Some(GroupReply::LeaveGroup(Ok(())))
            }
            GroupRequest::ConsumerGroupHeartbeat(_) => unreachable!(),
        };
        self.replies.extend(reply.map(|reply| (ticket, reply)));
    }

    fn poll(&mut self, now: Instant) -> Vec<(Ticket, GroupReply)> {
        let before = self.seats.len();
        self.seats.retain(|_, seat| seat.held.is_some() || now < seat.heard + SESSION);
        if self.seats.len() < before {
            self.rebalance(now);
        }
        if self.state == GroupState::PreparingRebalance
            && self.seats.values().all(|seat| seat.held.is_some())
        {
            let generation = self.generation + 1;
            (self.state, self.generation) = (GroupState::CompletingRebalance, generation);
            self.release(now, |_| {
                GroupReply::JoinGroup(
                    None,
                    Ok(Generation { id: generation, ..Generation::default() }),
                )
            });
        }
        std::mem::take(&mut self.replies)
    }
}

fn check_classic(assignor: Assignor) {
    let config = ConsumerConfig { assignors: vec![assignor], ..ConsumerConfig::default() };
    check(config, || ClassicModel::new(assignor));
}

#[test]
fn eager_members_never_share_a_partition_and_always_settle() {
    check_classic(Assignor::Range);
}

#[test]
fn cooperative_members_never_share_a_partition_and_always_settle() {
    check_classic(Assignor::CooperativeSticky);
}

struct Kip848Seat {
    heard: Instant,
    epoch: i32,
    previous_epoch: i32,
    assigned: PartitionIdSet,
    /// Taken away, and still reported as owned.
    revoking: PartitionIdSet,
}

/// A KIP-848 coordinator. As Kafka 4.0 does, it fences a join from a member that it still has.
#[derive(Default)]
struct Kip848Model {
    epoch: i32,
    seats: BTreeMap<String, Kip848Seat>,
    replies: Vec<(Ticket, GroupReply)>,
}

impl Kip848Model {
    fn answer(
        &mut self,
        now: Instant,
        heartbeat: ConsumerHeartbeat,
    ) -> Result<ConsumerHeartbeatReply, ErrorCode> {
        let ConsumerHeartbeat {
            identity: GroupIdentity { member_id, generation: epoch, .. },
            owned,
            ..
        } = heartbeat;
        let mut seat = match self.seats.remove(&member_id) {
            Some(seat) => seat,
            None if epoch == JOIN => {
                self.epoch += 1;
                Kip848Seat {
                    heard: now,
                    epoch,
                    previous_epoch: epoch,
                    assigned: [].into(),
                    revoking: [].into(),
                }
            }
            None => return Err(ErrorCode::UNKNOWN_MEMBER_ID),
        };
        let answer = |epoch, assignment| ConsumerHeartbeatReply {
            epoch,
            interval: SESSION / 6,
            assignment,
            is_complete: false,
        };
        if epoch < JOIN {
            self.epoch += 1;
            return Ok(answer(epoch, None));
        }
        assert!(epoch != JOIN || owned.is_empty());
        let missed_a_reply = epoch == seat.previous_epoch && owned.is_subset(&seat.assigned);
        let result = if epoch == seat.epoch || missed_a_reply {
            seat.heard = now;
            self.reconcile(&member_id, &mut seat, &owned);
            Ok(answer(seat.epoch, Some(seat.assigned.clone())))
        } else {
            Err(ErrorCode::FENCED_MEMBER_EPOCH)
        };
        self.seats.insert(member_id, seat);
        result
    }

    /// The seat is out of `seats` meanwhile.
    fn reconcile(&self, member_id: &String, seat: &mut Kip848Seat, owned: &PartitionIdSet) {
        if !seat.revoking.is_disjoint(owned) {
            return;
        }
        let rank = self.seats.keys().filter(|other| *other < member_id).count();
        let dealt = (rank..PARTITIONS).step_by(self.seats.len() + 1);
        let mut target: PartitionIdSet = dealt.map(|index| (TOPIC_ID, index as i32)).collect();
        seat.revoking = &seat.assigned - &target;
        if seat.revoking.is_disjoint(owned) {
            for other in self.seats.values() {
                target = &target - &(&other.assigned | &other.revoking);
            }
            (seat.assigned, seat.revoking) = (target, PartitionIdSet::new());
            if seat.epoch != self.epoch {
                (seat.previous_epoch, seat.epoch) = (seat.epoch, self.epoch);
            }
        } else {
            seat.assigned = &seat.assigned & &target;
        }
    }
}

impl CoordinatorModel for Kip848Model {
    fn handle(&mut self, now: Instant, ticket: Ticket, request: GroupRequest) {
        let GroupRequest::ConsumerGroupHeartbeat(heartbeat) = request else { unreachable!() };
        let reply = self.answer(now, heartbeat).or_else(refusal);
        self.replies.push((ticket, GroupReply::ConsumerGroupHeartbeat(reply)));
    }

    fn poll(&mut self, now: Instant) -> Vec<(Ticket, GroupReply)> {
        let before = self.seats.len();
        self.seats.retain(|_, seat| now < seat.heard + SESSION);
        self.epoch += i32::from(self.seats.len() < before);
        std::mem::take(&mut self.replies)
    }
}

#[test]
fn kip_848_members_never_share_a_partition_and_always_settle() {
    let config = ConsumerConfig { group_protocol: GroupProtocol::Consumer, ..Default::default() };
    check(config, Kip848Model::default);
}

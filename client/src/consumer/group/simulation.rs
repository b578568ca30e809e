//! Membership machines against a model of their coordinator, over a network that loses and delays.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::Instant;

use super::member::{Intent, Member, Membership};
use super::ownership::Handover;
use crate::config::{Backoff, ConsumerConfig};
use crate::error::Error;

pub(super) const TOPIC: &str = "t";
pub(super) const PARTITIONS: usize = 6;
pub(super) const SESSION: Duration = Duration::from_secs(3);

const MEMBERS: usize = 3;
const STEP: Duration = Duration::from_millis(100);
const TROUBLED_STEPS: usize = 300;
const CALM_STEPS: usize = 300;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(8);

/// Pairs a reply with its request.
pub(super) type Ticket = usize;

type Request<C> = <<C as Coordinator>::Machine as Membership>::Request;
type Reply<C> = <<C as Coordinator>::Machine as Membership>::Reply;

pub(super) trait Coordinator {
    type Machine: Membership;

    fn machine(member: Member, config: &ConsumerConfig) -> Self::Machine {
        Self::Machine::new(member, config)
    }

    /// What the sender makes of a request that fails with this error.
    fn failure(request: &Request<Self>, error: Error) -> Reply<Self>;

    fn handle(&mut self, now: Instant, ticket: Ticket, request: Request<Self>);

    /// Ends sessions that are over, and gives the replies that are ready.
    fn poll(&mut self, now: Instant) -> Vec<(Ticket, Reply<Self>)>;
}

struct Node<M> {
    machine: M,
    handover_ends: Option<Instant>,
    cut_off_until: Instant,
}

struct Call<R> {
    node: usize,
    sent: Instant,
    on_timeout: R,
}

struct World<C: Coordinator> {
    random: Rng,
    now: Instant,
    is_troubled: bool,
    coordinator: C,
    nodes: Vec<Node<C::Machine>>,
    tickets: Ticket,
    calls: BTreeMap<Ticket, Call<Reply<C>>>,
    requests: Vec<(Instant, Ticket, Request<C>)>,
    replies: Vec<(Instant, Ticket, Reply<C>)>,
    revokes: usize,
    losses: usize,
}

/// No partition ever has two owners, no machine spins, and once the trouble is over the group settles.
pub(super) fn check<C: Coordinator>(config: ConsumerConfig, coordinator: impl Fn() -> C) {
    let config = ConsumerConfig { session_timeout: SESSION, ..config };
    let (mut revokes, mut losses) = (0, 0);
    for seed in 0..100 {
        // Back-offs draw on the thread's generator.
        fastrand::seed(seed);
        let mut world = World::new(seed, &config, coordinator());
        for step in 0..TROUBLED_STEPS + CALM_STEPS {
            world.is_troubled = step < TROUBLED_STEPS;
            world.step(seed);
        }
        for Node { machine, .. } in &mut world.nodes {
            assert!(machine.is_stable(), "seed {seed}: the rebalance does not end");
            assert_eq!(
                machine.member().ownership.owned().len(),
                PARTITIONS / MEMBERS,
                "seed {seed}"
            );
        }
        (revokes, losses) = (revokes + world.revokes, losses + world.losses);
    }
    assert!(revokes > 100 && losses > 100, "{revokes} revokes, {losses} losses");
}

impl<C: Coordinator> World<C> {
    fn new(seed: u64, config: &ConsumerConfig, coordinator: C) -> Self {
        let now = Instant::now();
        let node = |_| {
            let member = Member::new(now, config, Backoff::default(), [TOPIC.into()].into());
            Node { machine: C::machine(member, config), handover_ends: None, cut_off_until: now }
        };
        Self {
            random: Rng::with_seed(seed),
            now,
            is_troubled: true,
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
            let machine = &mut self.nodes[index].machine;
            assert!(
                machine.wake_at(self.now).is_none_or(|time| time > self.now),
                "seed {seed}: a busy loop"
            );
            for partition in machine.member().ownership.owned() {
                let other = owners.insert(partition.clone(), index);
                assert_eq!(other, None, "seed {seed}: {partition} has two owners");
            }
        }
    }

    fn strikes(&mut self, one_in: u32) -> bool {
        self.is_troubled && self.random.u32(..one_in) == 0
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
        let (leaves, returns) = (self.strikes(100), !self.is_troubled || self.strikes(20));
        let member = self.nodes[index].machine.member();
        if leaves {
            member.intent = Intent::Leave;
        } else if returns {
            member.intent = Intent::Stay;
        }
    }

    fn run(&mut self, index: usize) {
        let (now, ends) = (self.now, self.later());
        let node = &mut self.nodes[index];
        if node.handover_ends.take_if(|ends| *ends <= now).is_some() {
            node.machine.member().ownership.handle_done();
        }
        let requests = Vec::from_iter(std::iter::from_fn(|| node.machine.poll_request(now)));
        if let Some(handover) = node.machine.member().ownership.poll_handover() {
            node.handover_ends = Some(ends);
            self.revokes += usize::from(matches!(handover, Handover::Revoke(_)));
            self.losses += usize::from(matches!(handover, Handover::Lose(_)));
        }
        for request in requests {
            self.tickets += 1;
            let on_timeout = C::failure(&request, Error::timeout("no reply"));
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

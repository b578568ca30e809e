//! Choosing the next Fetch to each broker: its partitions, its size, and how long it may wait.
//!
//! A broker has one main fetch at a time, which is a long poll when its partitions are idle. A broker
//! answers a connection in order, and nothing can recall a request. So a partition that the long poll
//! lacks, as after a seek, is served by short catch-up fetches on another connection until that ends.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use tokio::time::Instant;

use super::session::{FetchSession, PartitionFetch, SessionDelta};
use super::sizing::{FetchSize, FetchSizer};
use crate::config::{Address, ConsumerConfig};
use crate::consumer::partition::{BufferVersion, Need};
use crate::record::TopicPartition;
use crate::task::earliest;

/// A wait that holds no partition up for long.
const SHORT_WAIT: Duration = Duration::from_millis(50);
/// How long a backlog waits while the application has enough to read from other partitions.
const LONGEST_HOLD: Duration = Duration::from_secs(1);

/// An assigned partition that has a broker to read from.
pub(super) struct FetchCandidate<'a> {
    pub(super) name: &'a TopicPartition,
    pub(super) broker: &'a Address,
    pub(super) need: Need,
    /// The end of a delay or a back-off.
    pub(super) held_until: Option<Instant>,
    pub(super) asked: AskedPartition,
    pub(super) avoids_followers: bool,
    /// The broker is known to have records for it, so a reply will come at once.
    pub(super) has_backlog: bool,
    /// How much the application is known to read in a few round trips.
    pub(super) readable_bytes: usize,
    /// What it has to hand out beyond enough. It is negative if it has less.
    pub(super) surplus: isize,
    /// It has nothing to hand out.
    pub(super) is_empty: bool,
    pub(super) last_served: Option<Instant>,
}

/// What a fetch asks of one partition. An answer counts only if this still holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct AskedPartition {
    pub(super) fetch: PartitionFetch,
    pub(super) version: BufferVersion,
    pub(super) of_follower: bool,
}

pub(super) type AskedPartitions = HashMap<TopicPartition, AskedPartition>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum FetchKind {
    Main,
    CatchUp,
}

pub(super) struct PlannedFetch {
    pub(super) broker: Address,
    pub(super) kind: FetchKind,
    pub(super) session: SessionDelta,
    /// Some topic's id is unknown, so all go by name.
    pub(super) by_name: bool,
    pub(super) wait: Duration,
    pub(super) size: FetchSize,
    pub(super) names_rack: bool,
}

#[derive(Default)]
pub(super) struct FetchPlan {
    pub(super) fetches: Vec<PlannedFetch>,
    /// The budget is spent, and some partition has run dry all the same.
    pub(super) needs_room: bool,
    /// When to plan again if nothing happens.
    pub(super) wake_at: Option<Instant>,
}

/// What the partitions of one broker want.
#[derive(Default)]
struct BrokerDemand<'a> {
    wanting: Vec<FetchCandidate<'a>>,
    /// Some partition is left out for having enough, and will soon want more.
    has_full_partition: bool,
    /// When the first partition that is held back will want more.
    grows_at: Option<Instant>,
    /// How many partitions have a backlog and are being read, also those that have enough for now.
    backlogs: usize,
}

impl BrokerDemand<'_> {
    fn has_backlog(&self) -> bool {
        self.wanting.iter().any(|it| it.has_backlog)
    }

    /// How long the broker may wait for records without holding up a partition that is left out.
    fn patience(&self, now: Instant) -> Duration {
        if self.has_full_partition {
            return if self.has_backlog() { SHORT_WAIT } else { Duration::ZERO };
        }
        // The wire has whole milliseconds, and a reply that came early would only be asked for again.
        self.grows_at.map_or(Duration::MAX, |time| time - now + Duration::from_millis(1))
    }
}

#[derive(Default)]
struct BrokerFetches {
    session: FetchSession,
    round_trip: Duration,
    last_sent: Option<Instant>,
    /// With the time until which the broker may keep it for want of records.
    main: Option<(AskedPartitions, Instant)>,
    catch_up: Option<AskedPartitions>,
}

impl BrokerFetches {
    fn in_flight(&mut self) -> impl Iterator<Item = &mut AskedPartitions> {
        self.main.iter_mut().map(|(asked, _)| asked).chain(&mut self.catch_up)
    }

    /// Which fetch goes next and when, unless a reply must come first. It leaves in the demand only
    /// the partitions for that fetch.
    fn next(
        &self,
        now: Instant,
        demand: &mut BrokerDemand<'_>,
        is_ample: bool,
    ) -> Option<(FetchKind, Instant)> {
        let next = match (&self.main, self.last_sent) {
            (Some(_), _) if self.catch_up.is_some() => return None,
            (Some((_, parked_until)), _) if *parked_until <= now + SHORT_WAIT => return None,
            (Some((asked, _)), _) => {
                demand.wanting.retain(|it| asked.get(it.name) != Some(&it.asked));
                (FetchKind::CatchUp, now)
            }
            // This only looks for news of idle partitions while a busy one is being read.
            (None, Some(sent)) if demand.has_full_partition && !demand.has_backlog() => {
                (FetchKind::Main, sent + SHORT_WAIT)
            }
            // More of a backlog would only wait in memory, and leave the processor's cache.
            (None, Some(sent)) if is_ample && demand.wanting.iter().all(|it| it.has_backlog) => {
                (FetchKind::Main, sent + LONGEST_HOLD)
            }
            (None, _) => (FetchKind::Main, now),
        };
        (!demand.wanting.is_empty()).then_some(next)
    }
}

pub(super) struct FetchPlanner {
    max_wait: Duration,
    sizer: FetchSizer,
    /// When the application last had to wait for records.
    pub(super) last_wait: Option<Instant>,
    /// Then one partition's records are of no use to the reader of another.
    pub(super) has_partition_streams: bool,
    brokers: HashMap<Address, BrokerFetches>,
}

impl FetchPlanner {
    pub(super) fn new(config: &ConsumerConfig, in_flight_bytes: usize) -> Self {
        Self {
            max_wait: config.fetch_max_wait,
            sizer: FetchSizer::new(config, in_flight_bytes),
            last_wait: None,
            has_partition_streams: false,
            brokers: HashMap::new(),
        }
    }

    /// See [`FetchSizer::enough`].
    pub(super) fn enough(&self, partitions: usize) -> RangeInclusive<usize> {
        let longest = self.brokers.values().map(|broker| broker.round_trip).max();
        self.sizer.enough(partitions, longest.unwrap_or_default())
    }

    /// `spare` is what is left of the budget, unless that is spent. Each fetch in the plan must be
    /// followed by [`handle_reply`](Self::handle_reply).
    pub(super) fn poll_plan<'a>(
        &mut self,
        now: Instant,
        candidates: impl Iterator<Item = FetchCandidate<'a>>,
        spare: Option<usize>,
    ) -> FetchPlan {
        let (mut plan, mut demands) = (FetchPlan::default(), HashMap::<_, BrokerDemand>::new());
        let mut surplus = 0;
        for candidate in candidates {
            if candidate.need != Need::Nothing && candidate.held_until.is_none() {
                surplus += candidate.surplus;
            }
            let demand = demands.entry(candidate.broker).or_default();
            demand.grows_at = earliest([demand.grows_at, candidate.held_until]);
            plan.wake_at = earliest([plan.wake_at, candidate.held_until]);
            demand.has_full_partition |= candidate.need == Need::RecordsSoon;
            demand.backlogs +=
                usize::from(candidate.has_backlog && candidate.need != Need::Nothing);
            if candidate.need == Need::Records && candidate.held_until.is_none() {
                plan.needs_room |= spare.is_none() && candidate.is_empty;
                demand.wanting.push(candidate);
            }
        }
        self.brokers
            .retain(|address, it| demands.contains_key(address) || it.in_flight().count() > 0);
        let (Some(spare), brokers) = (spare, demands.len()) else { return plan };
        let is_ample = surplus >= 0 && !self.has_partition_streams;
        for (address, mut demand) in demands {
            let broker = self.brokers.entry(address.clone()).or_default();
            let Some((kind, due)) = broker.next(now, &mut demand, is_ample) else { continue };
            if due > now {
                plan.wake_at = earliest([plan.wake_at, Some(due)]);
                continue;
            }
            // Those that have waited longest go first, as a full reply has nothing for the last ones.
            demand.wanting.sort_by_key(|it| it.last_served);
            let fetches = demand.wanting.iter().map(|it| (it.name.clone(), it.asked.fetch));
            let asked = demand.wanting.iter().map(|it| (it.name.clone(), it.asked)).collect();
            let mut wait = demand.patience(now).min(self.max_wait);
            // A fetch that may be parked must not hold spare memory meanwhile.
            let comes_at_once = kind == FetchKind::Main && demand.has_backlog();
            let backlogs = if comes_at_once { demand.backlogs } else { 0 };
            let readable = demand.wanting.iter().filter(|it| it.has_backlog);
            let readable = readable.map(|it| it.readable_bytes).min().unwrap_or(0);
            // An application that is slower than the network would only hold a large reply for long.
            let keeps_up = self.last_wait.is_some_and(|time| now < time + 4 * broker.round_trip);
            let room = (brokers, if keeps_up { spare } else { 0 });
            let session = match kind {
                FetchKind::Main => {
                    let parked_until = if demand.has_backlog() { now } else { now + wait };
                    (broker.main, broker.last_sent) = (Some((asked, parked_until)), Some(now));
                    broker.session.poll_delta(fetches.collect())
                }
                FetchKind::CatchUp => {
                    (broker.catch_up, wait) = (Some(asked), SHORT_WAIT);
                    SessionDelta::without_session(fetches.collect())
                }
            };
            plan.fetches.push(PlannedFetch {
                broker: address.clone(),
                kind,
                session,
                by_name: demand.wanting.iter().any(|it| it.asked.fetch.topic_id == 0),
                wait,
                size: self.sizer.size(room, broker.round_trip, (backlogs, readable)),
                names_rack: !demand.wanting.iter().any(|it| it.avoids_followers),
            });
        }
        plan
    }

    /// Ends a fetch, and gives what it asked. One that failed has no session id.
    pub(super) fn handle_reply(
        &mut self,
        address: &Address,
        kind: FetchKind,
        session_id: Option<i32>,
    ) -> AskedPartitions {
        let Some(broker) = self.brokers.get_mut(address) else { return AskedPartitions::new() };
        if kind == FetchKind::CatchUp {
            return broker.catch_up.take().unwrap_or_default();
        }
        match session_id {
            Some(id) => broker.session.handle_reply(id),
            None => broker.session.restart(),
        }
        broker.main.take().map(|(asked, _)| asked).unwrap_or_default()
    }

    pub(super) fn handle_round_trip(&mut self, address: &Address, time: Duration) {
        self.brokers.get_mut(address).into_iter().for_each(|broker| broker.round_trip = time);
    }

    /// The broker will not repeat within its session what it said in an answer that was dropped.
    pub(super) fn handle_late_answer(&mut self, address: &Address) {
        self.brokers.get_mut(address).into_iter().for_each(|broker| broker.session.restart());
    }

    /// Disowns what was asked for the partitions that are not kept, which may come back as new ones.
    pub(super) fn handle_assignment(&mut self, is_kept: impl Fn(&TopicPartition) -> bool) {
        for broker in self.brokers.values_mut() {
            broker.session.restart();
            broker.in_flight().for_each(|asked| asked.retain(|name, _| is_kept(name)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::consumer::partition::FetchPosition;

    const IN_FLIGHT_BYTES: usize = 1 << 20;

    struct Partition {
        name: TopicPartition,
        broker: Address,
        need: Need,
        version: BufferVersion,
        has_backlog: bool,
    }

    impl Partition {
        fn candidate(&self) -> FetchCandidate<'_> {
            let from = FetchPosition::new(self.version as i64, 0);
            let fetch = PartitionFetch { topic_id: 1, leader_epoch: 0, from };
            FetchCandidate {
                name: &self.name,
                broker: &self.broker,
                need: self.need,
                held_until: None,
                asked: AskedPartition { fetch, version: self.version, of_follower: false },
                avoids_followers: false,
                has_backlog: self.has_backlog,
                readable_bytes: usize::MAX,
                surplus: -1,
                is_empty: true,
                last_served: None,
            }
        }
    }

    #[test]
    fn a_backlog_waits_a_while_if_its_reader_has_enough_from_other_partitions() {
        let broker = Address::parse_list("a:1").unwrap().remove(0);
        let [empty, full] = [(0, Need::Records), (1, Need::RecordsSoon)].map(|(index, need)| {
            let (name, broker) = (("t", index).into(), broker.clone());
            Partition { name, broker, need, version: 0, has_backlog: true }
        });
        let sends = |surplus, has_partition_streams, after| {
            let mut planner = FetchPlanner::new(&ConsumerConfig::default(), IN_FLIGHT_BYTES);
            let start = Instant::now();
            planner.has_partition_streams = has_partition_streams;
            planner.poll_plan(start, [empty.candidate()].into_iter(), Some(0));
            planner.handle_reply(&broker, FetchKind::Main, Some(0));
            let both = [empty.candidate(), FetchCandidate { surplus, ..full.candidate() }];
            let plan = planner.poll_plan(start + after, both.into_iter(), Some(0));
            assert_eq!(plan.wake_at, plan.fetches.is_empty().then_some(start + LONGEST_HOLD));
            plan.wake_at.is_none()
        };
        assert!(!sends(1, false, SHORT_WAIT));
        assert!(sends(0, false, SHORT_WAIT) && sends(1, true, SHORT_WAIT));
        assert!(sends(1, false, LONGEST_HOLD));
    }

    #[test]
    fn no_partition_waits_out_a_long_poll_and_no_broker_is_asked_too_much() {
        let mut catch_ups = 0;
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let brokers = Address::parse_list("a:1,b:1").unwrap();
            let mut partitions = Vec::from_iter((0..5).map(|index| Partition {
                name: ("t", index).into(),
                broker: brokers[index as usize % 2].clone(),
                need: Need::Records,
                version: 0,
                has_backlog: false,
            }));
            let mut planner = FetchPlanner::new(&ConsumerConfig::default(), IN_FLIGHT_BYTES);
            // Each fetch at a broker, with what it asks and the latest time of its reply.
            let (mut now, mut at_brokers) = (Instant::now(), Vec::new());
            for _ in 0..100 {
                now += Duration::from_millis(random.u64(..40));
                let changed = &mut partitions[random.usize(..5)];
                match random.u8(..6) {
                    0 => changed.version += 1,
                    1 => changed.has_backlog = random.bool(),
                    2 => changed.need = [Need::RecordsSoon, Need::Nothing][random.usize(..2)],
                    3 => changed.broker = brokers[random.usize(..2)].clone(),
                    _ => changed.need = Need::Records,
                }
                at_brokers.retain(|(fetch, _, due): &(PlannedFetch, AskedPartitions, Instant)| {
                    *due > now
                        || planner.handle_reply(&fetch.broker, fetch.kind, Some(0)).is_empty()
                });

                let is_spent = random.u8(..8) == 0;
                let spare = (!is_spent).then(|| random.usize(..2 * IN_FLIGHT_BYTES));
                planner.last_wait = random.bool().then_some(now);
                planner.handle_round_trip(&brokers[0], Duration::from_micros(random.u64(..2_000)));
                let plan =
                    planner.poll_plan(now, partitions.iter().map(Partition::candidate), spare);
                assert!(!is_spent || plan.fetches.is_empty(), "seed {seed}");
                let bytes: usize = plan.fetches.iter().map(|fetch| fetch.size.max_bytes).sum();
                let reserved: usize = plan.fetches.iter().map(|fetch| fetch.size.reserved).sum();
                assert!(bytes <= IN_FLIGHT_BYTES + reserved, "seed {seed}");
                assert!(reserved <= planner.last_wait.and(spare).unwrap_or(0), "seed {seed}");
                for fetch in plan.fetches {
                    let named = fetch.session.changed.iter();
                    let named =
                        Vec::from_iter(named.map(|it| &partitions[it.0.partition as usize]));
                    let is_due =
                        |it: &&Partition| it.need == Need::Records && it.broker == fetch.broker;
                    assert!(!named.is_empty() && named.iter().all(is_due), "seed {seed}");
                    let is_twin =
                        |it: &PlannedFetch| it.broker == fetch.broker && it.kind == fetch.kind;
                    assert!(!at_brokers.iter().any(|it| is_twin(&it.0)), "seed {seed}");
                    catch_ups += usize::from(fetch.kind == FetchKind::CatchUp);
                    let due = now
                        + if named.iter().any(|it| it.has_backlog) {
                            Duration::ZERO
                        } else {
                            fetch.wait
                        };
                    let asked = named.iter().map(|it| (it.name.clone(), it.candidate().asked));
                    at_brokers.push((fetch, asked.collect(), due));
                }

                let soon = now + SHORT_WAIT;
                for waiting in partitions.iter().filter(|it| it.need == Need::Records && !is_spent)
                {
                    let is_served = at_brokers.iter().any(|(fetch, asked, due)| {
                        let is_asked = asked.get(&waiting.name) == Some(&waiting.candidate().asked);
                        fetch.broker == waiting.broker && (is_asked || *due <= soon)
                    });
                    assert!(is_served || plan.wake_at.is_some_and(|at| at <= soon), "seed {seed}");
                }
            }
        }
        assert!(catch_ups > 0);
    }
}

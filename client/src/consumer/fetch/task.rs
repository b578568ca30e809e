//! The fetcher's task: it sends what is planned, and hands the answers to the partitions.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::FetchResponse;
use tokio::time::Instant;

use super::lookup::{FoundOffset, OffsetLookup, look_up, so_long_ago};
use super::plan::{AskedPartition, FetchCandidate, FetchKind, FetchPlanner, PlannedFetch};
use super::request::{self, PartitionAnswer};
use super::session::PartitionFetch;
use super::source::PartitionSource;
use crate::cluster::{Interest, Lane};
use crate::consumer::partition::{Charge, Lease, PartitionState, Stage};
use crate::consumer::state::{ConsumerState, EndsConsumer, Leases};
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::record::{Offset, TopicPartition};
use crate::task::{Underway, alarm, earliest};

/// How soon to try again to free memory. Nothing announces that a partition's reader has stalled.
const ROOM_RETRY: Duration = Duration::from_millis(250);

enum FetchEvent {
    Fetched(PlannedFetch, Result<FetchResponse>),
    LookedUp(Vec<(OffsetLookup, Result<FoundOffset>)>),
}

struct Fetcher {
    consumer: Arc<ConsumerState>,
    leases: Leases,
    /// One for each lease, in their order.
    sources: Vec<PartitionSource>,
    planner: FetchPlanner,
    lane: Lane,
    interest: Interest,
    underway: Underway<FetchEvent>,
}

pub(in crate::consumer) async fn run(consumer: Arc<ConsumerState>) {
    let _guard = EndsConsumer(consumer.clone());
    let ConsumerState { cluster, config, signals, .. } = &*consumer;
    let mut fetcher = Fetcher {
        consumer: consumer.clone(),
        leases: Leases::default(),
        sources: Vec::new(),
        planner: FetchPlanner::new(config, signals.budget.quarter()),
        lane: cluster.lane().with_timeout(cluster.config().request_timeout + config.fetch_max_wait),
        interest: cluster.interest(),
        underway: Underway::default(),
    };
    while consumer.status().ended.is_none() {
        let now = Instant::now();
        fetcher.follow_assignment();
        let wake_at = earliest([fetcher.start_lookups(now), fetcher.start_fetches(now)]);
        tokio::select! {
            biased;
            event = fetcher.underway.next() => match event {
                FetchEvent::Fetched(fetch, reply) => fetcher.handle_fetched(&fetch, reply),
                FetchEvent::LookedUp(found) => fetcher.handle_lookups(found),
            },
            () = fetcher.interest.changed() => fetcher.handle_metadata(),
            () = signals.budget.fetcher.notified() => continue,
            () = alarm(wake_at) => continue,
        }
        signals.changed.notify_waiters();
    }
}

impl Fetcher {
    fn index_of(&self, name: &TopicPartition) -> Option<usize> {
        self.leases.binary_search_by(|lease| lease.name.cmp(name)).ok()
    }

    fn index_if_current(&self, lease: &Arc<Lease>) -> Option<usize> {
        self.index_of(&lease.name).filter(|index| Arc::ptr_eq(&self.leases[*index], lease))
    }

    fn follow_assignment(&mut self) {
        let leases = self.consumer.leases();
        if Arc::ptr_eq(&leases, &self.leases) {
            return;
        }
        let kept: BTreeMap<_, _> =
            leases.iter().filter_map(|it| Some((&it.name, self.index_if_current(it)?))).collect();
        self.planner.handle_assignment(|name| kept.contains_key(name));
        let old = |lease: &Arc<Lease>| {
            kept.get(&lease.name).map(|index| std::mem::take(&mut self.sources[*index]))
        };
        self.sources = leases.iter().map(old).map(Option::unwrap_or_default).collect();
        self.interest.set_topics(leases.iter().map(|lease| lease.name.topic.clone()));
        self.leases = leases.clone();
        self.follow_leaders();
    }

    fn follow_leaders(&mut self) {
        let cluster = &self.consumer.cluster;
        for (lease, source) in self.leases.iter().zip(&mut self.sources) {
            let leader = cluster.metadata().leader(&lease.name);
            let topic_id = leader.as_ref().map(|leader| leader.topic_id);
            match topic_id {
                Some(id) => lease.lock().handle_topic_id(id),
                None => cluster.doubt(lease.name.topic()),
            }
            // A session knows a partition by its topic's id too.
            if source.leader().is_some_and(|old| topic_id.is_some_and(|id| id != old.topic_id)) {
                self.planner.handle_assignment(|_| true);
            }
            source.handle_leader(leader);
        }
    }

    fn handle_metadata(&mut self) {
        self.follow_leaders();
        let (now, cluster) = (Instant::now(), &self.consumer.cluster);
        for (lease, source) in self.leases.iter().zip(&mut self.sources) {
            let metadata = cluster.metadata();
            let error = metadata.error(lease.name.topic()).or(metadata.failure()).cloned();
            drop(metadata);
            let unknown = error.as_ref().filter(|error| error.kind() == ErrorKind::UnknownTopic);
            let mut lasting = source.handle_topic_error(now, cluster.config(), unknown);
            lasting.take_if(|_| self.consumer.config.allow_missing_topics);
            if unknown.is_none() && source.leader().is_none() && source.pacer.allows(now) {
                let no_leader = || Error::refused(ErrorCode::LEADER_NOT_AVAILABLE, None);
                lasting =
                    source.handle_failure(now, cluster.config(), error.unwrap_or_else(no_leader));
            }
            lasting.into_iter().for_each(|error| lease.lock().handle_error(error));
        }
    }

    /// Says when a look-up that is backing off will be due.
    fn start_lookups(&mut self, now: Instant) -> Option<Instant> {
        // Each leader is asked by itself, so that one that hangs holds up only its own partitions.
        let (mut by_leader, mut wake_at) = (BTreeMap::<_, Vec<_>>::new(), None);
        for (lease, source) in self.leases.iter().zip(&mut self.sources) {
            let state = lease.lock();
            let is_due = !source.is_looking_up && state.stage() < Stage::Revoking;
            let Some((place, round)) = state.offsets().wanted().filter(|_| is_due) else {
                continue;
            };
            wake_at = earliest([wake_at, source.pacer.wake_at(now)]);
            let leader = match (place, source.leader()) {
                _ if !source.pacer.allows(now) => continue,
                (Offset::Committed, _) => None,
                (_, Some(leader)) => Some(leader.broker),
                (_, None) => continue,
            };
            source.is_looking_up = true;
            let duration =
                self.consumer.config.reset_duration.filter(|_| state.offsets().is_reset());
            let place = duration.map_or(place, so_long_ago);
            let lookup = OffsetLookup { lease: lease.clone(), place, round };
            by_leader.entry(leader).or_default().push(lookup);
        }
        for lookups in by_leader.into_values() {
            let found = look_up(self.consumer.clone(), lookups);
            self.underway.start(async { FetchEvent::LookedUp(found.await) });
        }
        wake_at
    }

    fn handle_lookups(&mut self, found: Vec<(OffsetLookup, Result<FoundOffset>)>) {
        let now = Instant::now();
        for (OffsetLookup { lease, round, .. }, found) in found {
            let Some(index) = self.index_if_current(&lease) else { continue };
            let (source, mut state) = (&mut self.sources[index], lease.lock());
            source.is_looking_up = false;
            if !state.offsets().continues(round) {
                continue;
            }
            let result = state.change_offsets(|offsets| match found? {
                FoundOffset::Located(offset) => {
                    offsets.handle_located(offset);
                    Ok(())
                }
                FoundOffset::Committed(committed) => offsets.handle_committed(committed),
            });
            match result {
                Ok(()) => source.pacer.skip_wait(),
                Err(error) => fail(now, &self.consumer, &lease.name, source, &mut state, error),
            }
        }
    }

    /// Says when to plan again.
    fn start_fetches(&mut self, now: Instant) -> Option<Instant> {
        let ConsumerState { signals, quick_lane, .. } = &*self.consumer;
        let status = self.consumer.status();
        self.planner.last_wait = status.last_wait;
        self.planner.has_partition_streams = status.has_partition_streams;
        drop(status);
        let enough = self.planner.enough(self.leases.len());
        let partitions = self.leases.iter().zip(&self.sources);
        let candidates =
            partitions.filter_map(|(lease, source)| candidate(now, lease, source, &enough));
        let plan = self.planner.poll_plan(now, candidates, signals.budget.spare());
        for fetch in plan.fetches {
            let lane = if fetch.kind == FetchKind::Main { &self.lane } else { quick_lane }.clone();
            let (consumer, reserved) =
                (self.consumer.clone(), signals.budget.charge(fetch.size.reserved));
            self.underway.start(async move {
                let reply = request::send(&lane, &consumer.config, &fetch).await;
                drop(reserved);
                FetchEvent::Fetched(fetch, reply)
            });
        }
        // What is wanted changes with what was evicted, so it is planned anew.
        let retry =
            plan.needs_room.then(|| if self.make_room(now) { now } else { now + ROOM_RETRY });
        earliest([plan.wake_at, retry])
    }

    /// Keeps partitions that are read slowly or not at all from starving the others, and tells whether
    /// there is room now. Batches are evicted, to be fetched again, only if copying cannot help.
    fn make_room(&self, now: Instant) -> bool {
        let budget = &self.consumer.signals.budget;
        let mut unread: usize = self.leases.iter().map(|it| it.lock().buffer.unread_bytes()).sum();
        for lease in self.leases.iter() {
            if unread > budget.quarter() && budget.is_spent() {
                unread = unread.saturating_sub(lease.lock().evict_if_unread(now));
            }
        }
        // A few unread bytes can keep a whole reply alive.
        if unread <= budget.quarter() && budget.is_spent() {
            self.leases.iter().for_each(|lease| lease.lock().buffer.compact());
        }
        !budget.is_spent()
    }

    fn handle_fetched(&mut self, fetch: &PlannedFetch, reply: Result<FetchResponse>) {
        let (now, consumer, broker) = (Instant::now(), &*self.consumer, &fetch.broker);
        let session_id = reply.as_ref().ok().map(|reply| reply.session_id);
        let asked = self.planner.handle_reply(broker, fetch.kind, session_id);
        if fetch.kind == FetchKind::Main && reply.is_ok() {
            self.planner.handle_round_trip(broker, self.lane.round_trip(broker));
        }
        let is_by_name = reply.iter().flat_map(|it| &it.responses).any(|it| it.topic_id.is_nil());
        let (answers, bytes) = match reply {
            Ok(reply) => request::read(consumer, asked, reply),
            Err(error) => {
                consumer.cluster.note_retry(&error);
                (asked.into_iter().map(|(name, it)| (name, it, Err(error.clone()))).collect(), 0)
            }
        };
        let (charge, mut has_failed) = (consumer.signals.budget.charge(bytes), false);
        for (name, asked, answer) in answers {
            let Some(index) = self.index_of(&name) else { continue };
            let (source, mut state) = (&mut self.sources[index], self.leases[index].lock());
            // After a seek, or if another fetch was quicker, this answers a question no longer asked.
            if (state.buffer.version(), state.buffer.back()) != (asked.version, asked.fetch.from) {
                if matches!(answer, Ok(PartitionAnswer::Batches { .. })) {
                    self.planner.handle_late_answer(broker);
                }
                continue;
            }
            // Before Kafka 3.1 a broker cannot refuse a fetch that was meant for a deleted topic.
            let answer =
                match is_by_name && consumer.cluster.metadata().may_be_replaced(name.topic()) {
                    true => {
                        answer.and(Err(Error::refused(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, None)))
                    }
                    false => answer,
                };
            let taken =
                answer.and_then(|it| take_in(now, consumer, source, &mut state, it, &charge));
            let Err(error) = taken else { continue };
            let error = name.blame(error).with_api("Fetch").with_broker(broker);
            if session_id.is_some() && error.is_transient() {
                consumer.cluster.note_retry(&error);
            }
            if asked.of_follower {
                source.handle_follower_failure(now);
            }
            fail(now, consumer, &name, source, &mut state, error);
            has_failed = true;
        }
        // The reply may have named the new leaders.
        if has_failed {
            self.follow_leaders();
        }
    }
}

fn candidate<'a>(
    now: Instant,
    lease: &'a Lease,
    source: &'a PartitionSource,
    enough: &RangeInclusive<usize>,
) -> Option<FetchCandidate<'a>> {
    let (leader, follower, mut state) = (source.leader()?, source.follower(now), lease.lock());
    let (from, readable_bytes) = (state.buffer.back(), state.buffer.readable_bytes());
    let enough = readable_bytes.clamp(*enough.start(), *enough.end());
    Some(FetchCandidate {
        name: &lease.name,
        broker: follower.unwrap_or(&leader.address),
        need: state.poll_need(now, enough),
        held_until: state.delayed_until(now).max(source.pacer.wake_at(now)),
        asked: AskedPartition {
            fetch: PartitionFetch { topic_id: leader.topic_id, leader_epoch: leader.epoch, from },
            version: state.buffer.version(),
            of_follower: follower.is_some(),
        },
        avoids_followers: source.avoids_followers(now),
        has_backlog: state.buffer.has_backlog(),
        readable_bytes,
        surplus: state.buffer.waiting_bytes() as isize - enough as isize,
        is_empty: state.buffer.is_empty(),
        last_served: source.last_served,
    })
}

fn take_in(
    now: Instant,
    consumer: &ConsumerState,
    source: &mut PartitionSource,
    state: &mut PartitionState,
    answer: PartitionAnswer,
    charge: &Arc<Charge>,
) -> Result<()> {
    let config = consumer.cluster.config();
    match answer {
        PartitionAnswer::Batches { spans, ends, preferred_replica } => {
            if !spans.is_empty() {
                source.last_served = Some(now);
            }
            state.handle_fetched(now, spans, charge, Some(ends));
            match preferred_replica.map(|id| consumer.cluster.metadata().broker(id).cloned()) {
                Some(Some(it)) => {
                    source.handle_preferred_replica(it, now + config.metadata_max_age)
                }
                Some(None) => source.handle_follower_failure(now),
                None => {}
            }
        }
        PartitionAnswer::NoNews => state.handle_fetched(now, Vec::new(), charge, None),
        PartitionAnswer::OutOfRange => {
            source.pacer.fail(now, config.backoff);
            return state.handle_out_of_range();
        }
        PartitionAnswer::Diverged(end) => {
            source.pacer.fail(now, config.backoff);
            return state.change_offsets(|offsets| offsets.handle_divergence(end));
        }
    }
    source.handle_success();
    Ok(())
}

fn fail(
    now: Instant,
    consumer: &ConsumerState,
    name: &TopicPartition,
    source: &mut PartitionSource,
    state: &mut PartitionState,
    error: Error,
) {
    // An offset that is missing may have gone with its topic.
    if error.needs_metadata() || error.kind() == ErrorKind::OffsetOutOfRange {
        consumer.cluster.doubt(name.topic());
    }
    if let Some(error) = source.handle_failure(now, consumer.cluster.config(), error) {
        state.handle_error(error);
    }
}

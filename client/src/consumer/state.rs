//! What a consumer's handles and its two tasks have in common: above all, its assignment.
//!
//! Locks are taken in this order: the status, one partition's state, the cluster's metadata.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::Notify;
use tokio::time::Instant;

use super::partition::{
    BatchReader, Budget, Lease, PartitionOffsets, PartitionState, Signals, Stage,
};
use crate::cluster::{Cluster, Lane};
use crate::config::ConsumerConfig;
use crate::error::{Error, Recovery, Result};
use crate::record::{CommittedOffset, GroupIdentity, Offset, TopicPartition};
use crate::task::lock;

/// Sorted by name. Replaced as a whole, so a reader needs no lock while it goes through one.
pub(super) type Leases = Arc<[Arc<Lease>]>;

pub(super) struct ConsumerState {
    pub(super) cluster: Arc<Cluster>,
    pub(super) config: ConsumerConfig,
    pub(super) signals: Arc<Signals>,
    /// For the requests that must not wait behind a long poll.
    pub(super) quick_lane: Lane,
    pub(super) reader: BatchReader,
    /// Wakes the group's task when an application that had fallen silent polls again.
    pub(super) polled_again: Notify,
    /// Where reading ends, if it does.
    stops: Option<BTreeMap<TopicPartition, i64>>,
    status: Mutex<ConsumerStatus>,
}

pub(super) struct ConsumerStatus {
    pub(super) leases: Leases,
    pub(super) member: Option<GroupIdentity>,
    /// Whether the leases are the whole assignment, with no rebalance under way.
    pub(super) is_stable: bool,
    pub(super) last_poll: Instant,
    /// When a poll last found nothing.
    pub(super) last_wait: Option<Instant>,
    pub(super) has_partition_streams: bool,
    /// When the coordinator last answered the member.
    pub(super) last_heard: Option<Instant>,
    /// Reported once, by the next poll.
    pub(super) notice: Option<Error>,
    /// Why the consumer has stopped for good.
    pub(super) ended: Option<Error>,
    pub(super) closing: bool,
    /// A failure of a commit or of the listener that nobody was waiting for.
    unreported: Option<Error>,
    pub(super) paused: BTreeSet<TopicPartition>,
    /// The partitions that it has owned before, with the offset that the group then had.
    released: BTreeMap<TopicPartition, Option<CommittedOffset>>,
}

impl ConsumerState {
    pub(super) fn new(
        quick_lane: Lane,
        config: ConsumerConfig,
        stops: Option<BTreeMap<TopicPartition, i64>>,
    ) -> Arc<Self> {
        let (cluster, meters) = (quick_lane.cluster.clone(), quick_lane.cluster.meters().clone());
        let budget = Budget::new(config.buffer_bytes, meters.clone());
        let status = ConsumerStatus {
            leases: Leases::default(),
            member: None,
            is_stable: false,
            last_poll: Instant::now(),
            last_wait: None,
            has_partition_streams: false,
            last_heard: None,
            notice: None,
            ended: None,
            closing: false,
            unreported: None,
            paused: BTreeSet::new(),
            released: BTreeMap::new(),
        };
        Arc::new(Self {
            reader: BatchReader::new(config.check_crcs, cluster.config().limits),
            signals: Arc::new(Signals { budget, changed: Arc::default(), meters }),
            polled_again: Notify::new(),
            status: Mutex::new(status),
            cluster,
            config,
            quick_lane,
            stops,
        })
    }

    pub(super) fn status(&self) -> MutexGuard<'_, ConsumerStatus> {
        lock(&self.status)
    }

    pub(super) fn leases(&self) -> Leases {
        self.status().leases.clone()
    }

    pub(super) fn lease(&self, name: &TopicPartition) -> Option<Arc<Lease>> {
        let leases = self.leases();
        let index = leases.binary_search_by(|lease| lease.name.cmp(name)).ok()?;
        Some(leases[index].clone())
    }

    pub(super) fn group(&self) -> Result<&str> {
        let group = self.config.group.as_deref();
        group.ok_or_else(|| Error::config("committed offsets need a group.id"))
    }

    pub(super) fn assign(&self, names: &[TopicPartition]) -> Vec<Arc<Lease>> {
        let mut status = self.status();
        let lease = |name: &TopicPartition| {
            let offsets = match status.released.get(name).cloned() {
                Some(stored) => PartitionOffsets::new(&self.config, Offset::Committed, stored),
                None => PartitionOffsets::new(&self.config, self.config.start_at, None),
            };
            // A partition that came after the stops were looked up had nothing in it then.
            let stop = self.stops.as_ref().map(|stops| stops.get(name).copied().unwrap_or(0));
            let state = PartitionState::new(offsets, stop, status.paused.contains(name));
            Lease::new(name.clone(), state, self.signals.clone())
        };
        let assigned: Vec<_> = names.iter().map(lease).collect();
        self.follow_topic_ids(&assigned);
        let mut leases = [&status.leases[..], &assigned].concat();
        leases.sort_by(|a, b| a.name.cmp(&b.name));
        status.leases = leases.into();
        drop(status);
        self.signals.wake_all();
        assigned
    }

    pub(super) fn advance(&self, leases: &[Arc<Lease>], stage: Stage) {
        leases.iter().for_each(|lease| lease.enter(stage));
        if stage == Stage::Released {
            let mut status = self.status();
            for lease in leases {
                let state = lease.lock();
                if !state.offsets().is_yet_to_start() {
                    status.released.insert(lease.name.clone(), state.offsets().stored());
                }
            }
            status.leases = status.leases.iter().filter(|it| !it.is_released()).cloned().collect();
        }
        self.signals.wake_all();
    }

    /// Shows the partitions which topics their names stand for now.
    pub(super) fn follow_topic_ids(&self, leases: &[Arc<Lease>]) {
        for of_topic in leases.chunk_by(|a, b| a.name.topic == b.name.topic) {
            let id = self.cluster.metadata().topic(of_topic[0].name.topic()).map_or(0, |it| it.id);
            of_topic.iter().for_each(|lease| lease.lock().handle_topic_id(id));
        }
    }

    pub(super) fn notify(&self, error: Error) {
        tracing::warn!(%error, "the consumer is held up");
        self.status().notice = Some(error);
        self.signals.wake_all();
    }

    pub(super) fn keep_unreported(&self, error: Error) {
        tracing::warn!(%error, "kept for the next awaited commit, or for close");
        self.status().unreported.get_or_insert(error);
    }

    pub(super) fn take_unreported(&self) -> Result<()> {
        self.status().unreported.take().map_or(Ok(()), Err)
    }

    /// Stops delivery for good. The first reason stays.
    pub(super) fn end(&self, error: Error) {
        self.status().ended.get_or_insert(error.with_recovery(Recovery::Rebuild));
        self.signals.wake_all();
    }
}

impl Drop for ConsumerState {
    fn drop(&mut self) {
        self.leases().iter().for_each(|lease| lease.enter(Stage::Released));
    }
}

/// Held by a task, so that its end cannot go unnoticed, even by a panic.
pub(super) struct EndsConsumer(pub(super) Arc<ConsumerState>);

impl Drop for EndsConsumer {
    fn drop(&mut self) {
        self.0.end(Error::closed("a background task of the consumer has ended"));
    }
}

//! What a consumer's handles share with its two tasks.
//!
//! Locks are taken in this order: the state, one partition's progress, the cluster's metadata.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::Notify;
use tokio::time::Instant;

use super::budget::Budget;
use super::lease::{Lease, Signals};
use super::progress::{Progress, Stage};
use super::reader::Decoding;
use crate::cluster::{Cluster, Lane};
use crate::config::ConsumerConfig;
use crate::error::{Error, Recovery, Result};
use crate::record::{GroupIdentity, Offset, TopicPartition};
use crate::recycle::Recycler;
use crate::task::lock;

/// Sorted by name. Replaced as a whole, so a reader needs no lock while it goes through one.
pub(super) type Leases = Arc<[Arc<Lease>]>;

pub(crate) struct Shared {
    pub(super) cluster: Arc<Cluster>,
    pub(super) config: ConsumerConfig,
    pub(super) signals: Arc<Signals>,
    /// For offset look-ups, which must not wait behind a fetch.
    pub(super) lookups: Lane,
    /// Wakes the group's task when an application that had fallen silent asks for records again.
    pub(super) asked_again: Notify,
    decoding: Decoding,
    /// Where reading ends, if it does.
    stops: Option<BTreeMap<TopicPartition, i64>>,
    state: Mutex<State>,
}

pub(super) struct State {
    pub(super) leases: Leases,
    pub(super) member: Option<GroupIdentity>,
    /// Whether the leases are the whole assignment, with no rebalance under way.
    pub(super) settled: bool,
    pub(super) last_asked: Instant,
    /// Reported once, by the next request for records.
    pub(super) notice: Option<Error>,
    /// Why the consumer has stopped for good.
    pub(super) ended: Option<Error>,
    pub(super) closing: bool,
    /// A failure of a commit or of the listener that nobody was waiting for.
    unreported: Option<Error>,
    pub(super) paused: BTreeSet<TopicPartition>,
    /// The partitions that the configured start has been applied to.
    started: BTreeSet<TopicPartition>,
}

impl Shared {
    pub(super) fn new(
        lookups: Lane,
        config: ConsumerConfig,
        stops: Option<BTreeMap<TopicPartition, i64>>,
    ) -> Arc<Self> {
        let (cluster, meters) = (lookups.cluster.clone(), lookups.cluster.meters().clone());
        let signals = Signals {
            budget: Budget::new(config.buffer_bytes, meters.clone()),
            changed: Arc::default(),
            meters,
        };
        let state = State {
            leases: Leases::default(),
            member: None,
            settled: false,
            last_asked: Instant::now(),
            notice: None,
            ended: None,
            closing: false,
            unreported: None,
            paused: BTreeSet::new(),
            started: BTreeSet::new(),
        };
        let decoding = Decoding {
            check_crcs: config.check_crcs,
            limits: cluster.config().limits,
            recycler: Recycler::default(),
        };
        Arc::new(Self {
            cluster,
            config,
            signals: Arc::new(signals),
            lookups,
            asked_again: Notify::new(),
            decoding,
            stops,
            state: Mutex::new(state),
        })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub(super) fn leases(&self) -> Leases {
        self.state().leases.clone()
    }

    pub(super) fn lease(&self, name: &TopicPartition) -> Option<Arc<Lease>> {
        let leases = self.leases();
        leases
            .binary_search_by(|lease| lease.name.cmp(name))
            .ok()
            .map(|index| leases[index].clone())
    }

    pub(super) fn group(&self) -> Result<&str> {
        self.config
            .group
            .as_deref()
            .ok_or_else(|| Error::config("committed offsets need a group.id"))
    }

    pub(super) fn acquire(&self, names: &[TopicPartition]) -> Vec<Arc<Lease>> {
        let mut state = self.state();
        let lease = |name: &TopicPartition| {
            let start = if state.started.insert(name.clone()) {
                self.config.start_at
            } else {
                Offset::Committed
            };
            // A partition that came after the stops were looked up had nothing in it then.
            let stop = self.stops.as_ref().map(|stops| stops.get(name).copied().unwrap_or(0));
            let mut progress = Progress::new(&self.config, self.decoding.clone(), start, stop);
            progress.paused = state.paused.contains(name);
            Lease::new(name.clone(), progress, self.signals.clone())
        };
        let acquired: Vec<_> = names.iter().map(lease).collect();
        let mut leases = [&state.leases[..], &acquired].concat();
        leases.sort_by(|a, b| a.name.cmp(&b.name));
        state.leases = leases.into();
        drop(state);
        self.signals.wake_all();
        acquired
    }

    pub(super) fn advance(&self, leases: &[Arc<Lease>], stage: Stage) {
        leases.iter().for_each(|lease| lease.enter(stage));
        if stage == Stage::Gone {
            let mut state = self.state();
            for lease in leases.iter().filter(|lease| lease.progress().is_yet_to_start()) {
                state.started.remove(&lease.name);
            }
            state.leases = state.leases.iter().filter(|lease| !lease.is_gone()).cloned().collect();
        }
        self.signals.wake_all();
    }

    pub(super) fn notify(&self, error: Error) {
        tracing::warn!(%error, "the consumer is held up");
        self.state().notice = Some(error);
        self.signals.wake_all();
    }

    pub(super) fn keep_unreported(&self, error: Error) {
        tracing::warn!(%error, "kept for the next awaited commit, or for close");
        self.state().unreported.get_or_insert(error);
    }

    pub(super) fn take_unreported(&self) -> Result<()> {
        self.state().unreported.take().map_or(Ok(()), Err)
    }

    /// Stops delivery for good. The first reason stays.
    pub(super) fn end(&self, error: Error) {
        self.state().ended.get_or_insert(error.with_recovery(Recovery::Rebuild));
        self.signals.wake_all();
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.leases().iter().for_each(|lease| lease.enter(Stage::Gone));
    }
}

/// Held by a task, so that its end cannot go unnoticed, even by a panic.
pub(super) struct EndsConsumer(pub(super) Arc<Shared>);

impl Drop for EndsConsumer {
    fn drop(&mut self) {
        self.0.end(Error::closed("a background task of the consumer has ended"));
    }
}

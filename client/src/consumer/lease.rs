//! A consumer's hold on a partition, and the application's hold on its records.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::budget::Budget;
use super::progress::{Progress, Stage};
use super::unacked::Round;
use crate::config::FOREVER;
use crate::metrics::Meters;
use crate::record::TopicPartition;
use crate::task::lock;

/// How a consumer's parts wake each other.
pub(super) struct Signals {
    pub(super) budget: Arc<Budget>,
    /// Wakes whoever waits for records, for a position, or for the application to finish.
    pub(super) changed: Arc<Notify>,
    pub(super) meters: Arc<Meters>,
}

impl Signals {
    pub(super) fn wake_all(&self) {
        self.budget.fetcher.notify_one();
        self.changed.notify_waiters();
    }
}

/// One spell of owning a partition. If the partition moves away and back it gets a new lease, so
/// nothing left over from the first spell can act on the second.
pub(crate) struct Lease {
    pub(crate) name: TopicPartition,
    pub(super) signals: Arc<Signals>,
    progress: Mutex<Progress>,
    /// How many records, batches and acknowledgment handles the application holds.
    loans: AtomicUsize,
    draining: AtomicBool,
}

impl Lease {
    pub(super) fn new(
        name: TopicPartition,
        progress: Progress,
        signals: Arc<Signals>,
    ) -> Arc<Self> {
        let (loans, draining) = (AtomicUsize::new(0), AtomicBool::new(false));
        Arc::new(Self { name, signals, progress: Mutex::new(progress), loans, draining })
    }

    pub(super) fn progress(&self) -> ProgressGuard<'_> {
        let progress = lock(&self.progress);
        ProgressGuard { lag_before: counted_lag(&progress), progress, meters: &self.signals.meters }
    }

    pub(crate) fn is_gone(&self) -> bool {
        self.progress().stage == Stage::Gone
    }

    /// Stages only move forward.
    pub(super) fn enter(&self, stage: Stage) {
        let mut progress = self.progress();
        progress.stage = progress.stage.max(stage);
        if stage >= Stage::Draining {
            self.draining.store(true, SeqCst);
            let position = progress.reader.position;
            progress.restart_at(position);
        }
    }

    /// Whether the application holds records that it may yet acknowledge.
    pub(super) fn is_in_use(&self) -> bool {
        let progress = self.progress();
        progress.stage != Stage::Gone && progress.has_unacked() && self.loans.load(SeqCst) > 0
    }

    pub(super) fn lend(self: &Arc<Self>, round: Round) -> Loan {
        self.loans.fetch_add(1, SeqCst);
        Loan { lease: self.clone(), round }
    }

    fn wake_revoker(&self) {
        if self.draining.load(SeqCst) {
            self.signals.changed.notify_waiters();
        }
    }
}

/// The locked progress. It keeps the client's total lag true, whatever is changed through it.
pub(super) struct ProgressGuard<'a> {
    progress: MutexGuard<'a, Progress>,
    meters: &'a Meters,
    lag_before: usize,
}

fn counted_lag(progress: &Progress) -> usize {
    progress.lag().filter(|_| progress.stage != Stage::Gone).unwrap_or(0) as usize
}

impl Deref for ProgressGuard<'_> {
    type Target = Progress;

    fn deref(&self) -> &Progress {
        &self.progress
    }
}

impl DerefMut for ProgressGuard<'_> {
    fn deref_mut(&mut self) -> &mut Progress {
        &mut self.progress
    }
}

impl Drop for ProgressGuard<'_> {
    fn drop(&mut self) {
        let lag = counted_lag(&self.progress);
        if lag != self.lag_before {
            self.meters.lag.add(lag.wrapping_sub(self.lag_before));
        }
    }
}

/// The right to acknowledge records that were handed out together. A revoke waits for it.
pub(crate) struct Loan {
    pub(crate) lease: Arc<Lease>,
    round: Round,
}

impl Loan {
    pub(super) fn continues(&self) -> bool {
        self.lease.progress().continues(self.round)
    }

    pub(super) fn holds(&self, offset: i64) -> bool {
        self.lease.progress().is_current(offset, self.round)
    }

    pub(super) fn acknowledge(&self, first: i64, last: i64) -> bool {
        let counted = self.lease.progress().acknowledge(first, last, self.round);
        self.lease.wake_revoker();
        counted
    }

    pub(super) fn redeliver(&self, offset: i64, delay: Duration) -> bool {
        let rewound = self.lease.progress().redeliver(
            offset,
            self.round,
            Instant::now() + delay.min(FOREVER),
        );
        self.lease.signals.wake_all();
        rewound
    }
}

impl Clone for Loan {
    fn clone(&self) -> Self {
        self.lease.lend(self.round)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if self.lease.loans.fetch_sub(1, SeqCst) == 1 {
            self.lease.wake_revoker();
        }
    }
}

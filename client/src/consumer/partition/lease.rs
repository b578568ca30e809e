//! A consumer's hold on a partition, and the application's hold on its records.

use std::ops::{Deref, DerefMut, Range};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::budget::Budget;
use super::state::{PartitionState, Stage};
use super::unacked::Round;
use crate::config::FOREVER;
use crate::error::{Error, ErrorKind};
use crate::metrics::{Meters, Series};
use crate::record::TopicPartition;
use crate::task::lock;

/// How a consumer's parts wake each other.
pub(crate) struct Signals {
    pub(crate) budget: Arc<Budget>,
    /// Wakes whoever waits for records, for a position, or for the application to finish.
    pub(crate) changed: Arc<Notify>,
    pub(crate) meters: Arc<Meters>,
}

impl Signals {
    pub(crate) fn wake_all(&self) {
        self.budget.fetcher.notify_one();
        self.changed.notify_waiters();
    }
}

/// A partition from its assignment to its release. If it moves away and back it gets a new lease, so
/// nothing that is left over from the first can act on the second.
pub(crate) struct Lease {
    pub(crate) name: TopicPartition,
    pub(crate) signals: Arc<Signals>,
    pub(crate) consumed: Series,
    state: Mutex<PartitionState>,
    loans: AtomicUsize,
    is_revoking: AtomicBool,
}

impl Lease {
    pub(crate) fn new(
        name: TopicPartition,
        state: PartitionState,
        signals: Arc<Signals>,
    ) -> Arc<Self> {
        let (loans, is_revoking) = Default::default();
        let consumed = signals.meters.facade.consumed(name.topic());
        Arc::new(Self { name, signals, consumed, state: Mutex::new(state), loans, is_revoking })
    }

    /// The error for a partition that has no lease.
    pub(crate) fn missing(name: &TopicPartition) -> Error {
        name.blame(Error::new(ErrorKind::Rebalanced, "the consumer does not own the partition"))
    }

    pub(crate) fn lock(&self) -> LeaseGuard<'_> {
        let state = lock(&self.state);
        LeaseGuard { lag_before: counted_lag(&state), state, meters: &self.signals.meters }
    }

    /// As [`lock`](Self::lock), unless the partition is released.
    pub(crate) fn lock_if_held(&self) -> Option<LeaseGuard<'_>> {
        Some(self.lock()).filter(|state| state.stage() != Stage::Released)
    }

    pub(crate) fn is_released(&self) -> bool {
        self.lock_if_held().is_none()
    }

    pub(crate) fn enter(&self, stage: Stage) {
        self.is_revoking.fetch_or(stage >= Stage::Revoking, SeqCst);
        self.lock().handle_stage(stage);
    }

    /// Whether the application holds records that it may yet acknowledge.
    pub(crate) fn is_in_use(&self) -> bool {
        let is_in_use =
            |state: LeaseGuard<'_>| state.offsets().has_unacked() && self.loans.load(SeqCst) > 0;
        self.lock_if_held().is_some_and(is_in_use)
    }

    pub(crate) fn lend(self: &Arc<Self>, round: Round) -> Loan {
        self.loans.fetch_add(1, SeqCst);
        Loan { lease: self.clone(), round }
    }

    fn wake_revoker(&self) {
        if self.is_revoking.load(SeqCst) {
            self.signals.changed.notify_waiters();
        }
    }
}

/// The locked state. It keeps the client's total lag true, whatever is changed through it.
pub(crate) struct LeaseGuard<'a> {
    state: MutexGuard<'a, PartitionState>,
    meters: &'a Meters,
    lag_before: usize,
}

fn counted_lag(state: &PartitionState) -> usize {
    state.lag().filter(|_| state.stage() != Stage::Released).unwrap_or(0) as usize
}

impl Deref for LeaseGuard<'_> {
    type Target = PartitionState;

    fn deref(&self) -> &PartitionState {
        &self.state
    }
}

impl DerefMut for LeaseGuard<'_> {
    fn deref_mut(&mut self) -> &mut PartitionState {
        &mut self.state
    }
}

impl Drop for LeaseGuard<'_> {
    fn drop(&mut self) {
        let lag = counted_lag(&self.state);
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
    /// Whether the partition is still ours, with no seek since.
    pub(crate) fn continues(&self) -> bool {
        self.lease.lock_if_held().is_some_and(|state| state.offsets().continues(self.round))
    }

    pub(crate) fn holds(&self, offset: i64) -> bool {
        let state = self.lease.lock_if_held();
        state.is_some_and(|state| state.offsets().is_current(offset, self.round))
    }

    pub(crate) fn ack(&self, offsets: Range<i64>) -> bool {
        let Some(mut state) = self.lease.lock_if_held() else { return false };
        let was_full = state.offsets().is_metadata_full();
        let counts = state.change_offsets(|all| all.handle_ack(offsets, self.round));
        drop(state);
        if was_full {
            self.lease.signals.changed.notify_waiters();
        }
        self.lease.wake_revoker();
        counts
    }

    pub(crate) fn nack(&self, offset: i64, delay: Duration) -> bool {
        let (state, resumes) = (self.lease.lock_if_held(), Instant::now() + delay.min(FOREVER));
        let counts = state.is_some_and(|mut state| state.handle_nack(offset, self.round, resumes));
        self.lease.signals.wake_all();
        counts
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

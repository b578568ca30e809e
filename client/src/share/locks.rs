//! The locks that a member holds in one partition, and the acknowledgments that it has not sent.
//!
//! The broker undoes all of a partition's acknowledgments in a request if one is for an offset that the
//! member does not hold. So an offset is acknowledged once, and only while its lock is known to last.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::SetOnce;
use tokio::time::Instant;

use super::messages::{AckBatch, AckType};
use crate::error::{Error, ErrorKind, Recovery, Result};
use crate::task::earliest;

/// The outcome of the acknowledgments that travel together.
pub(super) type Receipt = Arc<SetOnce<Result<()>>>;

/// Tells two deliveries of one offset apart.
pub(super) type FetchNumber = u64;

#[derive(Debug, Clone, Copy)]
pub(super) struct Lock {
    pub(super) fetch: FetchNumber,
    /// Counted from when the request left, so it is never later than the broker's.
    pub(super) expires: Instant,
    pub(super) renew_until: Option<Instant>,
}

pub(super) fn lock_lost() -> Error {
    let problem = "the record's lock has run out or was lost, so the record comes again";
    Error::new(ErrorKind::Rebalanced, problem).with_recovery(Recovery::Retry)
}

#[derive(Default)]
pub(super) struct Locks {
    /// Ranges by their last offset, each with its first.
    held: BTreeMap<i64, (i64, Lock)>,
    unsent: Vec<AckBatch>,
    pub(super) receipt: Option<Receipt>,
}

impl Locks {
    pub(super) fn is_empty(&self) -> bool {
        self.held.is_empty() && self.unsent.is_empty()
    }

    /// If the broker hands out such offsets again, it has forgotten its locks, as in a new leader epoch.
    pub(super) fn overlaps(&self, offsets: &RangeInclusive<i64>) -> bool {
        let (start, end) = (*offsets.start(), *offsets.end());
        self.held.range(start..).next().is_some_and(|(_, (first, _))| *first <= end)
            || self.unsent.iter().any(|batch| batch.first <= end && start <= batch.last)
    }

    pub(super) fn add(&mut self, offsets: RangeInclusive<i64>, lock: Lock) {
        self.held.insert(*offsets.end(), (*offsets.start(), lock));
    }

    pub(super) fn holds(&self, fetch: FetchNumber, offset: i64) -> bool {
        let range = self.held.range(offset..).next();
        range.is_some_and(|(_, (first, lock))| *first <= offset && lock.fetch == fetch)
    }

    /// Gives up the lock of one offset, and tells whether there was one.
    pub(super) fn take(&mut self, fetch: FetchNumber, offset: i64) -> bool {
        let range = self.held.range_mut(offset..).next();
        let range = range.filter(|(_, (first, lock))| *first <= offset && lock.fetch == fetch);
        let Some((&last, (first, lock))) = range else { return false };
        let before = (std::mem::replace(first, offset + 1), *lock);
        if last == offset {
            self.held.remove(&last);
        }
        if before.0 < offset {
            self.held.insert(offset - 1, before);
        }
        true
    }

    pub(super) fn acknowledge(&mut self, batch: AckBatch) -> &Receipt {
        if !self.unsent.last_mut().is_some_and(|last| last.absorb(&batch)) {
            self.unsent.push(batch);
        }
        self.receipt.get_or_insert_default()
    }

    pub(super) fn take_unsent(&mut self) -> Option<(Vec<AckBatch>, Receipt)> {
        let mut batches = std::mem::take(&mut self.unsent);
        batches.sort_unstable_by_key(|batch| batch.first);
        batches.dedup_by(|next, batch| batch.absorb(next));
        Some((batches, self.receipt.take()?))
    }

    /// Tells whether any lock has run out.
    pub(super) fn handle_time(&mut self, now: Instant) -> bool {
        let before = self.held.len();
        self.held.retain(|_, (_, lock)| {
            lock.renew_until.take_if(|limit| *limit <= now);
            lock.expires > now
        });
        self.held.len() < before
    }

    pub(super) fn first_expiry(&self) -> Option<Instant> {
        self.held.values().map(|(_, lock)| lock.expires).min()
    }

    /// Half way through a lock, which leaves time for a fetch that is under way.
    pub(super) fn renewal_due(&self, duration: Duration) -> Option<Instant> {
        earliest(self.renewable().map(|(_, (_, lock))| lock.expires.checked_sub(duration / 2)))
    }

    pub(super) fn renewals(&self) -> Vec<AckBatch> {
        let batch = |(&last, &(first, _))| AckBatch { first, last, kind: AckType::Renew };
        self.renewable().map(batch).collect()
    }

    /// With no new expiry the renewal has failed, and the locks last for as long as they would have.
    pub(super) fn handle_renewal(&mut self, expires: Option<Instant>) {
        for (_, lock) in self.held.values_mut().filter(|(_, lock)| lock.renew_until.is_some()) {
            match expires {
                Some(expires) => lock.expires = expires,
                None => lock.renew_until = None,
            }
        }
    }

    fn renewable(&self) -> impl Iterator<Item = (&i64, &(i64, Lock))> {
        self.held.iter().filter(|(_, (_, lock))| lock.renew_until.is_some())
    }
}

impl AckBatch {
    fn absorb(&mut self, next: &Self) -> bool {
        let continues = (self.last + 1, self.kind) == (next.first, next.kind);
        if continues {
            self.last = next.last;
        }
        continues
    }
}

//! Failed records whose deliveries nobody awaited, and which flush must tell of them.
//!
//! Callers share a producer, and each takes `Ok` from its flush to mean that its own records are
//! written. So one caller's flush must not use up the report of another's failure.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::error::{Error, Result};

/// A caller may never flush. Beyond so many failures, the oldest are kept only as a sum.
const MOST_KEPT: usize = 10_000;

/// One clone of a producer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct HandleId(u64);

impl HandleId {
    pub(super) fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }

    #[inline]
    pub(super) fn in_this_task(self) -> Caller {
        Caller { handle: self, task: tokio::task::try_id() }
    }
}

/// Tasks may share one clone, and one task may run several callers with a clone each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Caller {
    handle: HandleId,
    task: Option<tokio::task::Id>,
}

/// Records of one caller that failed together.
pub(super) struct FailedRecords {
    caller: Caller,
    error: Error,
    unseen: AtomicUsize,
}

impl FailedRecords {
    /// The delivery of one of them has given its error.
    pub(super) fn see_one(&self) {
        self.unseen.fetch_sub(1, Relaxed);
    }
}

/// Which flushes have reported a failure. A clone may move to another task and a task may flush
/// through another clone, so the first flush that matches in either is told too.
#[derive(Default)]
struct Told {
    anyone: bool,
    its_handle: bool,
    its_task: bool,
}

/// A number of failed records, and the first error.
#[derive(Default)]
struct Tally(Option<(usize, Error)>);

impl Tally {
    fn add(&mut self, failure: &FailedRecords) {
        let count = failure.unseen.load(Relaxed);
        if count > 0 {
            let (total, first) = self.0.get_or_insert_with(|| (0, failure.error.clone()));
            *total += count;
            if failure.error.maybe_written() {
                *first = first.clone().with_maybe_written(true);
            }
        }
    }

    fn into_result(self) -> Result<()> {
        self.0.map_or(Ok(()), |(count, error)| {
            let noun = if count == 1 { "record was" } else { "records were" };
            Err(error.context(format!("{count} {noun} not delivered")))
        })
    }
}

#[derive(Default)]
pub(super) struct Unreported {
    failures: VecDeque<(Arc<FailedRecords>, Told)>,
    overflow: Tally,
}

impl Unreported {
    pub(super) fn add(
        &mut self,
        caller: Caller,
        records: usize,
        error: Error,
    ) -> Arc<FailedRecords> {
        if self.failures.len() == MOST_KEPT {
            self.failures.retain(|(failure, _)| failure.unseen.load(Relaxed) > 0);
            let excess = self.failures.len().saturating_sub(MOST_KEPT * 3 / 4);
            let untold = self.failures.drain(..excess).filter(|(_, told)| !told.anyone);
            untold.for_each(|(failure, _)| self.overflow.add(&failure));
        }
        let failure = Arc::new(FailedRecords { caller, error, unseen: AtomicUsize::new(records) });
        self.failures.push_back((failure.clone(), Told::default()));
        failure
    }

    pub(super) fn report(&mut self, to: Caller) -> Result<()> {
        let mut tally = std::mem::take(&mut self.overflow);
        self.failures.retain_mut(|(failure, told)| {
            let (is_handle, is_task) =
                (failure.caller.handle == to.handle, failure.caller.task == to.task);
            let is_first =
                !told.anyone || (is_handle && !told.its_handle) || (is_task && !told.its_task);
            if is_first || failure.caller == to {
                tally.add(failure);
            }
            *told = Told {
                anyone: true,
                its_handle: told.its_handle || is_handle,
                its_task: told.its_task || is_task,
            };
            failure.caller != to && failure.unseen.load(Relaxed) > 0
        });
        tally.into_result()
    }
}

impl Drop for Unreported {
    fn drop(&mut self) {
        let mut tally = std::mem::take(&mut self.overflow);
        let untold = self.failures.iter().filter(|(_, told)| !told.anyone);
        untold.for_each(|(failure, _)| tally.add(failure));
        if let Err(error) = tally.into_result() {
            tracing::warn!(%error, "a producer ended with a failure that nobody saw");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_beyond_the_bound_are_still_counted() {
        let (mut unreported, caller) = (Unreported::default(), HandleId::new().in_this_task());
        for _ in 0..3 * MOST_KEPT {
            unreported.add(caller, 2, Error::timeout("late")).see_one();
        }
        assert!(unreported.failures.len() <= MOST_KEPT);
        assert!(unreported.report(caller).unwrap_err().to_string().starts_with("30000 records"));
        assert!(unreported.report(caller).is_ok());
    }
}

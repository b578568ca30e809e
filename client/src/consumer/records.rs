//! The records that one request for them gives.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::lease::Loan;
use super::{Acknowledgment, ConsumedRecord};
use crate::error::{Error, Result};
use crate::wire::{BatchRecords, RecordViews};

/// Records that follow each other in one batch.
#[derive(Clone)]
pub(crate) struct Run {
    pub(super) records: BatchRecords,
    pub(crate) loan: Loan,
}

impl Run {
    /// Whether its partition is still ours, and has not jumped to another position.
    pub(crate) fn is_current(&self) -> bool {
        self.loan.continues()
    }

    pub(super) fn acknowledgment(&self) -> Acknowledgment {
        Acknowledgment::new(self.loan.clone(), self.records.last_offset())
    }
}

/// Records from one or more partitions, each partition's in order. They are views of the fetched
/// bytes, read as they are iterated.
pub struct Records {
    runs: Vec<Run>,
    /// A negative acknowledgment lowers it, which ends every iteration there.
    len: AtomicUsize,
}

impl Records {
    pub(crate) fn empty() -> Self {
        Self { runs: Vec::new(), len: AtomicUsize::new(0) }
    }

    pub(super) fn push(&mut self, run: Run) {
        *self.len.get_mut() += run.records.len();
        self.runs.push(run);
    }

    pub(crate) fn runs(&self) -> &[Run] {
        &self.runs
    }

    pub(super) fn pop(&mut self) -> Option<Run> {
        self.runs.pop().inspect(|run| *self.len.get_mut() -= run.records.len())
    }

    pub(crate) fn retain(&mut self, keep: impl FnMut(&Run) -> bool) {
        self.runs.retain(keep);
        *self.len.get_mut() = self.runs.iter().map(|run| run.records.len()).sum();
    }

    /// The number of records, less any that a negative acknowledgment has withdrawn.
    #[inline]
    pub fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    /// Whether there are none. A consumer never hands out an empty set.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The records in order.
    #[inline]
    pub fn iter(&self) -> RecordIter<'_> {
        RecordIter {
            all: self,
            runs: self.runs.iter(),
            run: None,
            views: RecordViews::default(),
            index: 0,
        }
    }

    /// Marks all of them as processed. Gives `false` if some partition has since been revoked or
    /// rewound, so that its records will come again, here or to another member.
    pub fn ack(&self) -> bool {
        self.ack_before(self.len())
    }

    /// Marks the records before `index` as processed. The one at `index` and all after it are
    /// withdrawn, and come again after `delay`, during which their partitions give nothing.
    ///
    /// Gives `false` if that record's partition has since been revoked or rewound.
    pub fn nack(&self, index: usize, delay: Duration) -> Result<bool> {
        if index >= self.len() {
            return Err(Error::invalid_input(format!(
                "there is no record {index} among {}",
                self.len()
            )));
        }
        self.ack_before(index);
        Ok(self.redeliver_from(index, delay))
    }

    fn ack_before(&self, count: usize) -> bool {
        let counted = self.spans(count).map(|(loan, first, last)| loan.acknowledge(first, last));
        counted.filter(|counted| !counted).count() == 0
    }

    /// Whether any of the first `count` records is to come again.
    pub(crate) fn is_any_put_off(&self, count: usize) -> bool {
        self.spans(count).any(|(loan, _, last)| !loan.holds(last))
    }

    /// The first `count` records, as the first and last offset within each run.
    fn spans(&self, mut count: usize) -> impl Iterator<Item = (&Loan, i64, i64)> {
        self.runs.iter().map_while(move |Run { records, loan }| {
            let last = match count {
                count if count >= records.len() => records.last_offset(),
                count => records.iter().nth(count.checked_sub(1)?)?.offset(),
            };
            count = count.saturating_sub(records.len());
            Some((loan, records.first_offset()?, last))
        })
    }

    /// Tells whether the record at `index` was rewound.
    pub(crate) fn redeliver_from(&self, index: usize, delay: Duration) -> bool {
        self.len.fetch_min(index, Relaxed);
        let (mut skip, mut rewound) = (index, None);
        for Run { records, loan } in &self.runs {
            // A partition's later runs are no longer current once its first is rewound.
            if let Some(record) = records.iter().nth(skip) {
                let done = loan.redeliver(record.offset(), delay);
                rewound.get_or_insert(done);
            }
            skip = skip.saturating_sub(records.len());
        }
        rewound.unwrap_or(false)
    }
}

impl<'a> IntoIterator for &'a Records {
    type Item = ConsumedRecord<'a>;
    type IntoIter = RecordIter<'a>;

    #[inline]
    fn into_iter(self) -> RecordIter<'a> {
        self.iter()
    }
}

impl fmt::Debug for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self).finish()
    }
}

/// The iterator over [`Records`].
#[derive(Clone)]
pub struct RecordIter<'a> {
    all: &'a Records,
    runs: std::slice::Iter<'a, Run>,
    run: Option<&'a Run>,
    views: RecordViews<'a>,
    index: usize,
}

impl<'a> Iterator for RecordIter<'a> {
    type Item = ConsumedRecord<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<ConsumedRecord<'a>> {
        while self.index < self.all.len() {
            if let Some((view, run)) = self.views.next().zip(self.run) {
                self.index += 1;
                return Some(ConsumedRecord { view, run, all: self.all, index: self.index - 1 });
            }
            let run = self.runs.next()?;
            (self.run, self.views) = (Some(run), run.records.iter());
        }
        None
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, Some(self.all.len().saturating_sub(self.index)))
    }
}

impl fmt::Debug for RecordIter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecordIter").field("index", &self.index).finish_non_exhaustive()
    }
}

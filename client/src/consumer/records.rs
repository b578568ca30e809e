//! Consumed records: those of one poll together, and one by itself, borrowed or owned.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::partition::Loan;
use crate::error::{Error, Result};
use crate::record::{Destination, Headers, Record, TopicPartition};
use crate::wire::{BatchRecords, RecordView, RecordViews};

/// Records that follow each other in one batch.
#[derive(Clone)]
pub(super) struct Run {
    pub(super) records: BatchRecords,
    pub(super) loan: Loan,
}

/// Records from one or more partitions, each partition's in order. They are views of the fetched
/// bytes, read as they are iterated.
#[doc(alias = "ConsumerRecords")]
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

    pub(super) fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// Takes the last run, which must be of one record.
    pub(super) fn pop(&mut self) -> Option<OwnedRecord> {
        let run = self.runs.pop()?;
        *self.len.get_mut() -= 1;
        Some(OwnedRecord { run })
    }

    /// The last record of each run.
    pub(super) fn acknowledgments(&self) -> impl Iterator<Item = Acknowledgment> {
        let last = |run: &Run| Acknowledgment {
            loan: run.loan.clone(),
            offset: run.records.last_offset(),
        };
        self.runs.iter().map(last)
    }

    /// Whether their partitions are all still ours, with no seek since.
    pub(crate) fn are_current(&self) -> bool {
        self.runs.iter().all(|run| run.loan.continues())
    }

    pub(crate) fn drain(&mut self) -> impl Iterator<Item = (BatchRecords, Loan)> {
        *self.len.get_mut() = 0;
        self.runs.drain(..).map(|run| (run.records, run.loan))
    }

    pub(crate) fn clear(&mut self) {
        self.runs.clear();
        *self.len.get_mut() = 0;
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
        Ok(self.nack_from(index, delay))
    }

    fn ack_before(&self, count: usize) -> bool {
        let counted = self.ranges(count).map(|(loan, offsets)| loan.ack(offsets));
        counted.filter(|counted| !counted).count() == 0
    }

    /// Whether any of the first `count` records is to come again.
    pub(crate) fn is_any_put_off(&self, count: usize) -> bool {
        self.ranges(count).any(|(loan, offsets)| !loan.holds(offsets.end - 1))
    }

    /// The first `count` records, as a range of offsets within each run.
    fn ranges(&self, mut count: usize) -> impl Iterator<Item = (&Loan, Range<i64>)> {
        self.runs.iter().map_while(move |Run { records, loan }| {
            let last = match count {
                count if count >= records.len() => records.last_offset(),
                count => records.iter().nth(count.checked_sub(1)?)?.offset(),
            };
            count = count.saturating_sub(records.len());
            Some((loan, records.first_offset()?..last + 1))
        })
    }

    /// Tells whether the record at `index` was rewound.
    pub(crate) fn nack_from(&self, index: usize, delay: Duration) -> bool {
        self.len.fetch_min(index, Relaxed);
        let (mut skip, mut rewound) = (index, None);
        for Run { records, loan } in &self.runs {
            // A partition's later runs are no longer current once its first is rewound.
            if let Some(record) = records.iter().nth(skip) {
                let done = loan.nack(record.offset(), delay);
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

/// The methods that every form of a record has. `$life` is how long their bytes live.
macro_rules! record_accessors {
    ($life:lifetime $(, $own:lifetime)?) => {
        /// Its topic.
        #[inline]
        pub fn topic<$($own)?>(&$($own)? self) -> &$life str {
            self.topic_partition().topic()
        }

        /// Its partition's number.
        #[inline]
        pub fn partition(&self) -> i32 {
            self.topic_partition().partition()
        }

        /// Its place in the partition.
        #[inline]
        pub fn offset(&self) -> i64 {
            self.view().offset()
        }

        /// Its time in milliseconds since the Unix epoch, or -1 for none.
        #[inline]
        pub fn timestamp(&self) -> i64 {
            self.view().timestamp()
        }

        /// The key, unless it is null.
        #[inline]
        pub fn key<$($own)?>(&$($own)? self) -> Option<&$life [u8]> {
            self.view().key()
        }

        /// The value, unless it is null.
        #[inline]
        pub fn value<$($own)?>(&$($own)? self) -> Option<&$life [u8]> {
            self.view().value()
        }

        /// The headers.
        #[inline]
        pub fn headers<$($own)?>(&$($own)? self) -> Headers<$life> {
            self.view().headers()
        }

        /// Topic, partition and offset, as in `orders-0-17`. It is the same each time the record is
        /// delivered, so a unique column can keep a database from applying it twice.
        pub fn id(&self) -> String {
            format!("{}-{}", self.topic_partition(), self.offset())
        }

        /// A record to write with the same key, value, headers and time.
        #[inline]
        pub fn forward<$($own)?>(&$($own)? self, topic: impl Into<Destination<$life>>) -> Record<$life> {
            self.view().copy_to(topic)
        }

        $crate::codec::decoding_methods!();

        fn describe(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.debug_struct(&self.id())
                .field("key", &self.key().map(String::from_utf8_lossy))
                .field("value", &self.value().map(String::from_utf8_lossy))
                .field("headers", &self.headers())
                .finish()
        }
    };
}
pub(crate) use record_accessors;

/// Those, and the methods of a record that a consumer has lent.
macro_rules! accessors {
    ($life:lifetime $(, $own:lifetime)?) => {
        /// Its topic and partition.
        #[inline]
        pub fn topic_partition<$($own)?>(&$($own)? self) -> &$life TopicPartition {
            &self.run.loan.lease.name
        }

        record_accessors!($life $(, $own)?);

        /// Marks it as processed; see [`Acknowledgment::ack`].
        pub fn ack(&self) -> bool {
            self.run.loan.ack(self.offset()..self.offset() + 1)
        }

        /// A handle that can acknowledge it from another task, without keeping its bytes.
        pub fn acknowledgment(&self) -> Acknowledgment {
            Acknowledgment { loan: self.run.loan.clone(), offset: self.offset() }
        }
    };
}

/// A record borrowed from [`Records`].
#[derive(Clone, Copy)]
#[doc(alias = "ConsumerRecord", alias = "BorrowedMessage")]
pub struct ConsumedRecord<'a> {
    view: RecordView<'a>,
    run: &'a Run,
    all: &'a Records,
    index: usize,
}

impl<'a> ConsumedRecord<'a> {
    accessors!('a);

    /// Makes it come again after `delay`. The records after it in its [`Records`] are withdrawn and
    /// come again too, whatever their partition; those before it are left as they are.
    ///
    /// Gives `false` if its partition has since been revoked or rewound.
    pub fn nack(&self, delay: Duration) -> bool {
        self.all.nack_from(self.index, delay)
    }

    /// A form that can move to another task. It shares the fetched bytes and copies none, so it also
    /// keeps the whole reply that they came in alive.
    pub fn into_owned(self) -> OwnedRecord {
        OwnedRecord {
            run: Run { records: self.run.records.only(&self.view), loan: self.run.loan.clone() },
        }
    }

    #[inline]
    fn view(&self) -> RecordView<'a> {
        self.view
    }
}

impl fmt::Debug for ConsumedRecord<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe(f)
    }
}

/// A record that borrows nothing. A rebalance waits, up to the revoke timeout, until it is
/// acknowledged or dropped.
#[derive(Clone)]
#[doc(alias = "OwnedMessage")]
pub struct OwnedRecord {
    run: Run,
}

impl OwnedRecord {
    accessors!('a, 'a);

    /// Makes it come again; see [`Acknowledgment::nack`].
    pub fn nack(&self, delay: Duration) -> bool {
        self.run.loan.nack(self.offset(), delay)
    }

    #[inline]
    fn view(&self) -> RecordView<'_> {
        self.run.records.iter().next().unwrap_or_default()
    }
}

impl fmt::Debug for OwnedRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe(f)
    }
}

/// The right to say that one record is done. Dropping it says nothing. A rebalance waits for it, up
/// to the revoke timeout.
#[derive(Clone)]
pub struct Acknowledgment {
    loan: Loan,
    offset: i64,
}

impl Acknowledgment {
    /// Marks the record as processed, and with it all before it in its partition unless the mode is
    /// [`AckMode::OutOfOrder`](crate::AckMode::OutOfOrder). The next commit stores that.
    ///
    /// Gives `false` if the partition has since been revoked or rewound. Then the record comes
    /// again, here or to another member.
    #[doc(alias = "store_offset", alias = "acknowledge")]
    pub fn ack(self) -> bool {
        self.loan.ack(self.offset..self.offset + 1)
    }

    /// Makes the record, and all after it in its partition, come again after `delay`. Gives `false`
    /// as [`ack`](Self::ack) does.
    ///
    /// If the record had already counted as processed, the next commit steps back to it.
    pub fn nack(self, delay: Duration) -> bool {
        self.loan.nack(self.offset, delay)
    }
}

impl fmt::Debug for Acknowledgment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Acknowledgment({}-{})", self.loan.lease.name, self.offset)
    }
}

//! One consumed record: borrowed, owned, or only the right to acknowledge it.

use std::fmt;
use std::time::Duration;

use super::lease::Loan;
use super::records::{Records, Run};
use crate::record::{Destination, Headers, Record, TopicPartition};
use crate::wire::RecordView;

/// The methods that both forms of a record have. `$life` is how long their bytes live.
macro_rules! accessors {
    ($life:lifetime $(, $own:lifetime)?) => {
        /// Its topic and partition.
        #[inline]
        pub fn topic_partition<$($own)?>(&$($own)? self) -> &$life TopicPartition {
            &self.run.loan.lease.name
        }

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

        /// Marks it as processed; see [`Acknowledgment::ack`].
        pub fn ack(&self) -> bool {
            self.run.loan.acknowledge(self.offset(), self.offset())
        }

        /// A handle that can acknowledge it from another task, without keeping its bytes.
        pub fn acknowledgment(&self) -> Acknowledgment {
            Acknowledgment::new(self.run.loan.clone(), self.offset())
        }

        fn describe(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.debug_struct(&self.id())
                .field("key", &self.key().map(String::from_utf8_lossy))
                .field("value", &self.value().map(String::from_utf8_lossy))
                .field("headers", &self.headers())
                .finish()
        }
    };
}

/// A record borrowed from [`Records`].
#[derive(Clone, Copy)]
pub struct ConsumedRecord<'a> {
    pub(super) view: RecordView<'a>,
    pub(super) run: &'a Run,
    pub(super) all: &'a Records,
    pub(super) index: usize,
}

impl<'a> ConsumedRecord<'a> {
    accessors!('a);

    /// Makes it come again after `delay`. The records after it in its [`Records`] are withdrawn and
    /// come again too, whatever their partition; those before it are left as they are.
    ///
    /// Gives `false` if its partition has since been revoked or rewound.
    pub fn nack(&self, delay: Duration) -> bool {
        self.all.redeliver_from(self.index, delay)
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
pub struct OwnedRecord {
    pub(super) run: Run,
}

impl OwnedRecord {
    accessors!('a, 'a);

    /// Makes it come again; see [`Acknowledgment::nack`].
    pub fn nack(&self, delay: Duration) -> bool {
        self.run.loan.redeliver(self.offset(), delay)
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
    pub(super) fn new(loan: Loan, offset: i64) -> Self {
        Self { loan, offset }
    }

    /// Marks the record as processed, and with it all before it in its partition unless the mode is
    /// [`AckMode::OutOfOrder`](crate::AckMode::OutOfOrder). The next commit stores that.
    ///
    /// Gives `false` if the partition has since been revoked or rewound. Then the record comes
    /// again, here or to another member.
    pub fn ack(self) -> bool {
        self.loan.acknowledge(self.offset, self.offset)
    }

    /// Makes the record, and all after it in its partition, come again after `delay`. Gives `false`
    /// as [`ack`](Self::ack) does.
    pub fn nack(self, delay: Duration) -> bool {
        self.loan.redeliver(self.offset, delay)
    }
}

impl fmt::Debug for Acknowledgment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Acknowledgment({}-{})", self.loan.lease.name, self.offset)
    }
}

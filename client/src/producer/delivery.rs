//! How a caller learns what became of a record.

use std::fmt;
use std::ops::Range;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use crate::error::{Error, Result};
use crate::record::TopicPartition;
use crate::task::lock;

/// What a broker says of a batch that it has written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Ack {
    pub(super) base_offset: Option<i64>,
    pub(super) log_append_time: Option<i64>,
}

/// The outcome of one batch, shared by the deliveries of all its records.
pub(super) struct Receipt {
    partition: TopicPartition,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By the records' places in the batch. There are several only if the batch was split.
    outcomes: Vec<(Range<u32>, Result<Ack>)>,
    wakers: Vec<Waker>,
    unseen_failures: usize,
}

impl Receipt {
    pub(super) fn new(partition: TopicPartition) -> Arc<Self> {
        Arc::new(Self { partition, state: Mutex::default() })
    }

    pub(super) fn resolve(&self, records: Range<u32>, outcome: Result<Ack>) {
        let mut state = lock(&self.state);
        if outcome.is_err() {
            state.unseen_failures += records.len();
        }
        state.outcomes.push((records, outcome.map_err(|error| self.partition.blame(error))));
        let wakers = std::mem::take(&mut state.wakers);
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
    }

    /// The failures that nobody has seen, which from now on count as seen.
    fn take_unseen_failures(&self) -> Option<(usize, Error)> {
        let mut state = lock(&self.state);
        let count = Some(std::mem::take(&mut state.unseen_failures)).filter(|count| *count > 0)?;
        let errors = state.outcomes.iter().filter_map(|(_, outcome)| outcome.clone().err());
        Some((count, errors.max_by_key(Error::maybe_written)?))
    }
}

/// The failed records whose deliveries nobody has awaited.
#[derive(Default)]
pub(super) struct Unreported {
    receipts: Vec<Arc<Receipt>>,
    /// Those whose deliveries are gone, folded into a count and the first error.
    abandoned: Option<(usize, Error)>,
}

impl Unreported {
    pub(super) fn add(&mut self, receipt: Arc<Receipt>) {
        if self.receipts.len() == self.receipts.capacity() {
            self.fold(|receipt| Arc::strong_count(receipt) == 1);
        }
        if !self.receipts.last().is_some_and(|last| Arc::ptr_eq(last, &receipt)) {
            self.receipts.push(receipt);
        }
    }

    pub(super) fn report(&mut self) -> Result<()> {
        self.fold(|_| true);
        self.abandoned.take().map_or(Ok(()), |(count, error)| {
            let noun = if count == 1 { "record was" } else { "records were" };
            Err(error.context(format!("{count} {noun} not delivered")))
        })
    }

    fn fold(&mut self, mut wanted: impl FnMut(&Arc<Receipt>) -> bool) {
        let folded = self.receipts.extract_if(.., |receipt| wanted(receipt));
        for (count, error) in folded.filter_map(|receipt| receipt.take_unseen_failures()) {
            let (total, first) = self.abandoned.get_or_insert((0, error.clone()));
            *total += count;
            if error.maybe_written() {
                *first = first.clone().with_maybe_written(true);
            }
        }
    }
}

impl Drop for Unreported {
    fn drop(&mut self) {
        if let Err(error) = self.report() {
            tracing::warn!(%error, "a producer ended with a failure that nobody saw");
        }
    }
}

/// A record in the producer's buffer. Awaiting it waits for the broker's answer.
///
/// Dropping it does not withdraw the record. If that then fails, the next `flush`, `commit` or
/// `close` reports it.
pub struct Delivery {
    receipt: Arc<Receipt>,
    index: u32,
    waker_slot: Option<u32>,
    seen: bool,
    timestamp: i64,
}

impl Delivery {
    #[inline]
    pub(super) fn new(receipt: Arc<Receipt>, index: u32, timestamp: i64) -> Self {
        Self { receipt, index, timestamp, waker_slot: None, seen: false }
    }

    /// The partition that was chosen for the record.
    pub fn topic_partition(&self) -> &TopicPartition {
        &self.receipt.partition
    }
}

impl Future for Delivery {
    type Output = Result<Written>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        let state = &mut *lock(&this.receipt.state);
        let Some((records, outcome)) =
            state.outcomes.iter().find(|part| part.0.contains(&this.index))
        else {
            match this.waker_slot.and_then(|slot| state.wakers.get_mut(slot as usize)) {
                Some(waker) if waker.will_wake(context.waker()) => {}
                _ => {
                    this.waker_slot = Some(state.wakers.len() as u32);
                    state.wakers.push(context.waker().clone());
                }
            }
            return Poll::Pending;
        };
        if outcome.is_err() && !std::mem::replace(&mut this.seen, true) {
            state.unseen_failures = state.unseen_failures.saturating_sub(1);
        }
        Poll::Ready(outcome.clone().map(|ack| {
            Written {
                partition: this.receipt.partition.clone(),
                offset: ack
                    .base_offset
                    .and_then(|base| base.checked_add((this.index - records.start).into())),
                timestamp: ack.log_append_time.unwrap_or(this.timestamp),
            }
        }))
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("partition", self.topic_partition())
            .finish_non_exhaustive()
    }
}

/// Where a record was written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Written {
    partition: TopicPartition,
    offset: Option<i64>,
    timestamp: i64,
}

impl Written {
    /// Its partition.
    pub fn topic_partition(&self) -> &TopicPartition {
        &self.partition
    }

    /// Its offset. That is unknown with [`Acks::None`](crate::Acks::None), and when a broker
    /// recognises a resend but no longer knows where it put the original.
    pub fn offset(&self) -> Option<i64> {
        self.offset
    }

    /// The time that it is stored with, in milliseconds since the Unix epoch.
    pub fn timestamp(&self) -> i64 {
        self.timestamp
    }
}

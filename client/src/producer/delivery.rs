//! How a caller learns what became of a record.

use std::fmt;
use std::ops::Range;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use super::unreported::FailedRecords;
use crate::error::Result;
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
    state: Mutex<Outcomes>,
}

#[derive(Default)]
struct Outcomes {
    /// By the records' places in the batch. There are several only if the batch was split.
    outcomes: Vec<(Range<u32>, Result<Ack>)>,
    wakers: Vec<Waker>,
    failures: Vec<(Range<u32>, Arc<FailedRecords>)>,
}

impl Receipt {
    pub(super) fn new(partition: TopicPartition) -> Arc<Self> {
        Arc::new(Self { partition, state: Mutex::default() })
    }

    /// `failures` are the parts of these records that a flush would report, each of one caller.
    pub(super) fn resolve(
        &self,
        records: Range<u32>,
        outcome: Result<Ack>,
        failures: Vec<(Range<u32>, Arc<FailedRecords>)>,
    ) {
        let mut state = lock(&self.state);
        state.failures.extend(failures);
        state.outcomes.push((records, outcome));
        let wakers = std::mem::take(&mut state.wakers);
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
    }
}

/// A record in the producer's buffer. Awaiting it waits for the broker's answer.
///
/// Dropping it does not withdraw the record. If that then fails, the next `flush`, `commit` or
/// `close` reports it.
#[doc(alias = "DeliveryFuture")]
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
            let failure = state.failures.iter().find(|part| part.0.contains(&this.index));
            failure.into_iter().for_each(|(_, failure)| failure.see_one());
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
#[doc(alias = "RecordMetadata")]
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
    ///
    /// On a topic with `LogAppendTime`, that is the broker's time.
    pub fn timestamp(&self) -> i64 {
        self.timestamp
    }
}

//! A consumer as a stream of records, or as a stream for each partition.

use std::fmt;
use std::future::poll_fn;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};

use futures_core::Stream;

use super::lease::Lease;
use super::progress::Stage;
use super::reader::Appetite;
use super::tap::{Found, Tap, Waiter};
use super::{Consumer, ConsumerHandle, OwnedRecord, Records};
use crate::error::{Recovery, Result};
use crate::record::TopicPartition;

/// Gives a type with a `poll` method both an inherent `try_next` and the [`Stream`] trait.
macro_rules! stream {
    ($type:ident => $item:ty, $(#[$doc:meta])+) => {
        impl $type {
            $(#[$doc])+
            ///
            /// Dropping the future loses nothing.
            pub async fn try_next(&mut self) -> Result<Option<$item>> {
                poll_fn(|context| self.poll(context)).await
            }
        }

        impl Stream for $type {
            type Item = Result<$item>;

            fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
                let stream = self.get_mut();
                if stream.has_stopped {
                    return Poll::Ready(None);
                }
                let next = ready!(stream.poll(context));
                // Such an error would repeat for ever, and spin a combinator that passes over errors.
                stream.has_stopped = next.as_ref().is_err_and(|it| it.recovery() == Recovery::Rebuild);
                Poll::Ready(next.transpose())
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($type)).finish_non_exhaustive()
            }
        }
    };
}

/// A consumer's records one by one, from [`Consumer::into_stream`].
///
/// Under [`AckMode::OnNext`](crate::AckMode::OnNext) asking for a record acknowledges the one before.
/// Combinators that read ahead, such as `buffer_unordered`, therefore need another mode.
pub struct RecordStream {
    consumer: Consumer,
    drawn: Records,
    has_stopped: bool,
}

stream! {
    RecordStream => OwnedRecord,
    /// The next record, or `None` at the end that the consumer was told to stop at.
}

impl RecordStream {
    pub(super) fn new(consumer: Consumer) -> Self {
        Self { consumer, drawn: Records::empty(), has_stopped: false }
    }

    /// See [`Consumer::close`].
    pub async fn close(self) -> Result<()> {
        self.consumer.close().await
    }

    /// Drawing one at a time means that a seek or a revoke finds nothing held back here.
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<OwnedRecord>>> {
        let mut one = Appetite { records: 1, bytes: usize::MAX };
        let polled = self.consumer.tap.poll_into(context, &mut one, &mut self.drawn);
        polled.map_ok(|_| self.drawn.pop().map(|run| OwnedRecord { run }))
    }
}

impl Deref for RecordStream {
    type Target = ConsumerHandle;

    fn deref(&self) -> &ConsumerHandle {
        &self.consumer
    }
}

/// A [`PartitionStream`] for each partition as it is assigned, from [`Consumer::into_partitions`].
pub struct Partitions {
    consumer: Consumer,
    waiter: Waiter,
    announced: Vec<Weak<Lease>>,
    has_stopped: bool,
}

stream! {
    Partitions => PartitionStream,
    /// The next partition to be assigned, or `None` once a consumer that was told to stop has all of
    /// its partitions. Keep asking, as that shows the group that the application is alive.
}

impl Partitions {
    pub(super) fn new(consumer: Consumer) -> Self {
        Self { consumer, waiter: Waiter::default(), announced: Vec::new(), has_stopped: false }
    }

    /// See [`Consumer::close`].
    pub async fn close(self) -> Result<()> {
        self.consumer.close().await
    }

    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<PartitionStream>>> {
        let (shared, announced) = (&self.consumer.tap.shared, &mut self.announced);
        self.waiter.poll(context, shared, |_, leases, settled| {
            let place = |announced: &[Weak<Lease>], lease: &Arc<Lease>| {
                announced.binary_search_by_key(&Arc::as_ptr(lease), Weak::as_ptr)
            };
            let is_new = |lease: &&Arc<Lease>| {
                place(announced, lease).is_err() && lease.progress().stage == Stage::Flowing
            };
            match leases.iter().find(is_new) {
                Some(lease) => {
                    announced.retain(|lease| lease.strong_count() > 0);
                    announced.insert(
                        place(announced, lease).unwrap_or_else(|index| index),
                        Arc::downgrade(lease),
                    );
                    lease.progress().has_own_stream = true;
                    let tap = Tap::new(shared.clone(), Some(lease.clone()));
                    let name = lease.name.clone();
                    Found::Ready(Ok(Some(PartitionStream { name, tap, has_stopped: false })))
                }
                None if settled && shared.config.stop_at.is_some() => Found::Ready(Ok(None)),
                None => Found::Nothing(None),
            }
        })
    }
}

impl Deref for Partitions {
    type Target = ConsumerHandle;

    fn deref(&self) -> &ConsumerHandle {
        &self.consumer
    }
}

/// The records of one partition, for as long as it is assigned. It can move to its own task.
pub struct PartitionStream {
    name: TopicPartition,
    tap: Tap,
    has_stopped: bool,
}

stream! {
    PartitionStream => Records,
    /// The next records, or `None` once the partition is revoked or the consumer is closed.
}

impl PartitionStream {
    /// The partition that it reads.
    pub fn topic_partition(&self) -> &TopicPartition {
        &self.name
    }

    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Records>>> {
        self.tap.poll_records(context).map(|result| match result {
            Err(_) if self.tap.shared.state().closing => Ok(None),
            result => result,
        })
    }
}

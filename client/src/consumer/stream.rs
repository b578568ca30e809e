//! A consumer as a stream of records, or as a stream for each partition.

use std::fmt;
use std::future::poll_fn;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};

use futures_core::Stream;

use super::consumer::Consumer;
use super::handle::ConsumerHandle;
use super::partition::{Lease, PollLimit, Stage};
use super::poll::{Look, PollWait, Poller};
use super::records::{OwnedRecord, Records};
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

impl Consumer {
    /// Turns it into a stream of single records.
    pub fn into_stream(self) -> RecordStream {
        RecordStream { consumer: self, polled: Records::empty(), has_stopped: false }
    }

    /// Turns it into a stream for each partition, which follow the rebalances.
    #[doc(alias = "split_partition_queue")]
    pub fn into_partitions(self) -> Partitions {
        Partitions {
            consumer: self,
            wait: PollWait::default(),
            announced: Vec::new(),
            has_stopped: false,
        }
    }
}

/// A consumer's records one by one, from [`Consumer::into_stream`].
///
/// Under [`AckMode::OnNext`](crate::AckMode::OnNext) asking for a record acknowledges the one before.
/// Combinators that read ahead, such as `buffer_unordered`, therefore need another mode.
///
/// An error that stops the consumer is the `Stream`'s last item.
pub struct RecordStream {
    consumer: Consumer,
    polled: Records,
    has_stopped: bool,
}

stream! {
    RecordStream => OwnedRecord,
    /// The next record, or `None` at the end that the consumer was told to stop at.
}

impl RecordStream {
    /// See [`Consumer::close`].
    pub async fn close(self) -> Result<()> {
        self.consumer.close().await
    }

    /// Polling for one at a time means that a seek or a revoke finds nothing held back here.
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<OwnedRecord>>> {
        let mut one = PollLimit { records: 1, bytes: usize::MAX };
        let polled = self.consumer.poller.poll_into(context, &mut one, &mut self.polled);
        polled.map_ok(|_| self.polled.pop())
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
    wait: PollWait,
    announced: Vec<Weak<Lease>>,
    has_stopped: bool,
}

stream! {
    Partitions => PartitionStream,
    /// The next partition to be assigned, or `None` once a consumer that was told to stop has all of
    /// its partitions. Keep asking, as that shows the group that the application is alive.
}

impl Partitions {
    /// See [`Consumer::close`].
    pub async fn close(self) -> Result<()> {
        self.consumer.close().await
    }

    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<PartitionStream>>> {
        let (state, announced) = (&self.consumer.handle.state, &mut self.announced);
        self.wait.poll(context, state, |_, leases, is_stable| {
            let place = |announced: &[Weak<Lease>], lease: &Arc<Lease>| {
                announced.binary_search_by_key(&Arc::as_ptr(lease), Weak::as_ptr)
            };
            let is_new = |lease: &&Arc<Lease>| {
                place(announced, lease).is_err() && lease.lock().stage() == Stage::Owned
            };
            match leases.iter().find(is_new) {
                Some(lease) => {
                    announced.retain(|lease| lease.strong_count() > 0);
                    announced.insert(
                        place(announced, lease).unwrap_or_else(|index| index),
                        Arc::downgrade(lease),
                    );
                    lease.lock().hold(false);
                    let poller = Poller::new(state.clone(), Some(lease.clone()));
                    let name = lease.name.clone();
                    Look::Ready(Ok(Some(PartitionStream { name, poller, has_stopped: false })))
                }
                None if is_stable && state.config.stop_at.is_some() => Look::Ready(Ok(None)),
                None => Look::Nothing(None),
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
    poller: Poller,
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
        self.poller.poll_records(context).map(|result| match result {
            Err(_) if self.poller.state.status().closing => Ok(None),
            result => result,
        })
    }
}

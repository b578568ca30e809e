//! The producer without transactions, as the application holds it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::delivery::{Delivery, Written};
use super::enqueue::SharedAccumulator;
use super::sender::SenderHandle;
use super::unreported::HandleId;
use crate::error::{Error, Result};
use crate::record::{Record, Topic};

/// Writes records, each once and in order within its partition. Clones share one buffer, so share a
/// producer between tasks rather than build several.
///
/// When the last clone is dropped, what is buffered is still sent in the background for as long as
/// the runtime lives. Call [`close`](Self::close) to know that it arrived.
///
/// ```no_run
/// # async fn example(client: klamm::Client) -> klamm::Result<()> {
/// use klamm::Record;
///
/// let producer = client.producer().build()?;
/// let written = producer.send(Record::to("orders").key("7").value("tea")).await?;
/// println!("at offset {:?} of {}", written.offset(), written.topic_partition());
/// producer.close().await
/// # }
/// ```
#[doc(alias("KafkaProducer", "FutureProducer"))]
pub struct Producer {
    sender: SenderHandle,
    id: HandleId,
}

impl Producer {
    pub(super) fn start(shared: Arc<SharedAccumulator>) -> Self {
        Self { sender: SenderHandle::spawn(shared, None), id: HandleId::new() }
    }

    /// Looks a topic up once, for [`Record::to`]. Dropping the future has no effect.
    ///
    /// A topic that gets no record for the client's `metadata_max_idle` is forgotten, and its next
    /// record looks it up again. A record that names a partition beyond the known ones causes a look-up
    /// at once.
    pub async fn topic(&self, name: &str) -> Result<Topic> {
        self.sender.shared.topic(name).await
    }

    /// Puts a record into the buffer, waiting only for room there and for a new topic's metadata.
    ///
    /// Records keep the order in which these calls finish, so await one before you start the next.
    /// After an error, or if the future is dropped before it is ready, the record is not sent.
    #[inline]
    #[doc(alias("produce", "send_result"))]
    pub async fn enqueue(&self, mut record: Record<'_>) -> Result<Delivery> {
        self.sender.shared.let_sender_run().await;
        self.sender.shared.enqueue(&mut record, Some(self.id)).await
    }

    /// Writes a record and waits for the broker's answer. For many records from one task,
    /// [`enqueue`](Self::enqueue) is much faster.
    ///
    /// If the future is dropped, the record may still be written, once.
    pub async fn send(&self, mut record: Record<'_>) -> Result<Written> {
        self.sender.shared.send(&mut record, Some(self.id)).await
    }

    /// Sends what is buffered now and waits for its outcome, at most the delivery timeout.
    ///
    /// It fails if a record has failed whose delivery nobody awaited. Such a failure is told to the
    /// next flush of anyone, and also to the next one of the clone and the task that enqueued it.
    ///
    /// Dropping the future only ends the wait.
    ///
    /// So `Ok` means that none of your own records has failed unseen, if you flush through the clone
    /// and in the task that enqueued them. The producer keeps this account for at least the latest
    /// 7,500 failed batches, and reports older ones only once.
    pub async fn flush(&self) -> Result<()> {
        self.sender.shared.drain().await;
        self.sender.shared.accumulator().unreported.report(self.id.in_this_task())
    }

    /// As [`flush`](Self::flush), but the wait ends after `limit`. The records are still tried.
    pub async fn flush_within(&self, limit: Duration) -> Result<()> {
        tokio::time::timeout(limit, self.flush()).await.unwrap_or_else(|_| {
            Err(Error::timeout(format!("records are still unacknowledged after {limit:?}"))
                .with_maybe_written(true))
        })
    }

    /// Takes no more records, in any clone, then flushes and stops. Once polled, it carries on if the
    /// future is dropped.
    pub async fn close(self) -> Result<()> {
        self.sender.close(None).await;
        self.sender.shared.accumulator().unreported.report(self.id.in_this_task())
    }

    /// As [`close`](Self::close), but what is not acknowledged after `limit` fails.
    pub async fn close_within(self, limit: Duration) -> Result<()> {
        self.sender.close(Some(limit)).await;
        self.sender.shared.accumulator().unreported.report(self.id.in_this_task())
    }
}

impl Clone for Producer {
    fn clone(&self) -> Self {
        Self { sender: self.sender.clone(), id: HandleId::new() }
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").finish_non_exhaustive()
    }
}

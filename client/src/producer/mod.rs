//! Writing records: idempotently, or in transactions.
//!
//! Callers encode records into the `buffer`. One `sender` task takes batches from it, has a
//! `sequence` machine per partition number and resend them, and has the `transaction` machine say
//! when they may go.

mod batch;
mod buffer;
mod builder;
mod clock;
mod delivery;
mod intake;
#[cfg(test)]
mod model;
mod partitioner;
mod sender;
mod sequence;
mod transaction;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use builder::ProducerBuilder;
pub use delivery::{Delivery, Written};
pub use transaction::{
    BeginError, OwnedTransaction, PooledProducer, ProducerPool, Transaction, TransactionOutcome,
    TransactionalProducer,
};

use crate::error::{Error, Result};
use crate::record::{Record, Topic};
use intake::Intake;
use sender::SenderHandle;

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
#[derive(Clone)]
pub struct Producer(SenderHandle);

impl Producer {
    fn start(intake: Arc<Intake>) -> Self {
        Self(SenderHandle::spawn(intake, None))
    }

    /// Looks a topic up once, for [`Record::to`]. Dropping the future has no effect.
    pub async fn topic(&self, name: &str) -> Result<Topic> {
        self.0.intake.topic(name).await
    }

    /// Puts a record into the buffer, waiting only for room there and for a new topic's metadata.
    ///
    /// Records keep the order in which these calls finish, so await one before you start the next.
    /// After an error, or if the future is dropped before it is ready, the record is not sent.
    #[inline]
    pub async fn enqueue(&self, record: Record<'_>) -> Result<Delivery> {
        self.0.intake.let_sender_run().await;
        self.0.intake.enqueue(&record).await
    }

    /// Writes a record and waits for the broker's answer. For many records from one task,
    /// [`enqueue`](Self::enqueue) is much faster.
    ///
    /// If the future is dropped, the record may still be written, once.
    pub async fn send(&self, record: Record<'_>) -> Result<Written> {
        self.0.send(&record).await
    }

    /// Sends what is buffered now and waits for its outcome, at most the delivery timeout. It fails
    /// if any record has failed whose delivery nobody awaited.
    ///
    /// Dropping the future only ends the wait.
    pub async fn flush(&self) -> Result<()> {
        self.0.intake.drain().await;
        self.0.intake.buffer().unreported.report()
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
        let limit = self.0.intake.config.delivery_timeout;
        self.close_within(limit).await
    }

    /// As [`close`](Self::close), but what is not acknowledged after `limit` fails.
    pub async fn close_within(self, limit: Duration) -> Result<()> {
        self.0.close(limit).await;
        self.0.intake.buffer().unreported.report()
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").finish_non_exhaustive()
    }
}

//! An open transaction, which aborts unless it is committed.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::driver::Order;
use super::errors::aborted;
use super::link::Link;
use crate::error::Result;
use crate::producer::{Delivery, Written};
use crate::record::{
    CommittedOffset, GroupIdentity, Offsets, Record, TopicPartition, validate_offsets,
};

/// An open transaction. It borrows its producer, so there is no second one and no send outside it.
/// Dropping it aborts, in the background.
#[must_use = "a transaction that is dropped is aborted"]
pub struct Transaction<'a> {
    link: Arc<Link>,
    offsets: Vec<(GroupIdentity, Offsets)>,
    /// What dropping it orders. Nothing, once it has been committed or aborted.
    on_drop: Option<Order>,
    producer: PhantomData<&'a mut ()>,
}

impl Transaction<'_> {
    pub(super) async fn begin(link: Arc<Link>) -> Result<Self> {
        // The guard exists before the order, so that dropping this future takes the order back.
        let on_drop = Some(Order::Retract);
        let mut transaction = Self { link, offsets: Vec::new(), on_drop, producer: PhantomData };
        transaction.link.order(Order::Begin).await?;
        transaction.on_drop = Some(Order::Abort);
        Ok(transaction)
    }

    /// Adds a record, waiting only for room in the buffer. If its delivery fails, so does the commit.
    ///
    /// An error here means that the record is not part of the transaction, and neither is it if the
    /// future is dropped before it is ready.
    #[inline]
    pub async fn enqueue(&self, record: Record<'_>) -> Result<Delivery> {
        self.link.sender.intake.let_sender_run().await;
        self.link.sender.intake.enqueue(&record).await
    }

    /// Adds a record and waits for the broker to have it. It counts only once the transaction commits.
    ///
    /// If the future is dropped, the record may be part of the transaction or not.
    pub async fn send(&self, record: Record<'_>) -> Result<Written> {
        self.link.sender.send(&record).await
    }

    /// Waits for the broker to have every record so far. A commit does this by itself. Dropping the
    /// future only ends the wait.
    pub async fn flush(&self) -> Result<()> {
        let intake = &self.link.sender.intake;
        intake.drain().await;
        intake.buffer().shut.clone().map_or(Ok(()), Err)
    }

    /// Makes the commit store these offsets for the group, together with the records or not at all.
    ///
    /// A negative offset fails the commit. After an abort the application must seek its consumer back itself. A
    /// [`Processor`](crate::Processor) does all of this, and is the safer way.
    pub fn add_offsets(
        &mut self,
        member: GroupIdentity,
        offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, impl Into<CommittedOffset>)>,
    ) {
        let offsets = offsets.into_iter().map(|(name, offset)| (name.into(), offset.into()));
        // One request for each identity, or a late copy of an earlier one could undo a later one.
        match self.offsets.iter_mut().find(|(known, _)| *known == member) {
            Some((_, known)) => known.extend(offsets),
            None => self.offsets.push((member, offsets.collect())),
        }
    }

    /// Sends what is still buffered, then commits. `Ok` means that it committed.
    ///
    /// An error that is not [`maybe_written`](crate::Error::maybe_written) means that it did not. One
    /// that is means that no answer came in time: the producer keeps asking, and
    /// [`settle`](crate::TransactionalProducer::settle) gives the outcome.
    ///
    /// Once polled, the commit carries on if the future is dropped.
    pub async fn commit(mut self) -> Result<()> {
        let checked = self.offsets.iter().try_for_each(|(_, offsets)| validate_offsets(offsets));
        checked.map_err(|error| aborted(&error))?;
        self.on_drop = None;
        self.link.commit_unheard.store(true, Relaxed);
        let answer = self.link.order(Order::Commit(std::mem::take(&mut self.offsets))).await;
        self.link.commit_unheard.store(false, Relaxed);
        answer.map(drop)
    }

    /// Discards what is still buffered, aborts, and waits for the coordinator to confirm. Even after
    /// an error, nothing of the transaction counts. The abort carries on if the future is dropped.
    pub async fn abort(mut self) -> Result<()> {
        self.on_drop = None;
        self.link.order(Order::Abort).await.map(drop)
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if let Some(order) = self.on_drop.take() {
            drop(self.link.order(order));
        }
    }
}

impl fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}

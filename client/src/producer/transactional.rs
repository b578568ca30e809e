//! The transactional producer and its open transaction, as the application holds them.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::Instant;

use super::delivery::{Delivery, Written};
use super::enqueue::SharedAccumulator;
use super::sender::SenderHandle;
use super::transaction::{Order, TransactionDriver, TransactionOutcome, aborted};
use crate::cluster::Target;
use crate::error::{Error, ErrorKind, Recovery, Result};
use crate::record::{
    CommittedOffset, GroupIdentity, Offsets, Record, Topic, TopicPartition, validate_offsets,
};

/// What a transactional producer shares with its transaction.
struct ProducerLink {
    sender: SenderHandle,
    /// A commit was started and dropped, so nobody has heard how it ended.
    commit_unheard: AtomicBool,
}

/// A producer with a transactional id, which runs one transaction at a time.
///
/// Starting one fences every older producer with that id and aborts its open transaction. So the id
/// must be the same after a restart; a random one fences nobody.
///
/// ```no_run
/// # async fn example(client: klamm::Client) -> klamm::Result<()> {
/// use klamm::Record;
///
/// let mut producer = client.producer().transactional("billing-1").await?;
/// let tx = producer.begin().await?;
/// tx.enqueue(Record::to("debits").value("12")).await?;
/// tx.enqueue(Record::to("credits").value("12")).await?;
/// tx.commit().await?;
/// # Ok(()) }
/// ```
pub struct TransactionalProducer {
    id: Arc<str>,
    link: Arc<ProducerLink>,
}

impl TransactionalProducer {
    pub(super) async fn start(id: Arc<str>, shared: Arc<SharedAccumulator>) -> Result<Self> {
        let directory = shared.cluster.directory();
        let versions = shared.cluster.retry(|| directory.versions(&Target::Any)).await?;
        let driver = TransactionDriver::new(id.clone(), shared.clone(), &versions);
        let sender = SenderHandle::spawn(shared, Some(driver));
        let link = Arc::new(ProducerLink { sender, commit_unheard: AtomicBool::new(false) });
        let prepared = link.sender.order(Order::Prepare).await;
        prepared.map_err(|error| error.context(format!("transactional id {id}")))?;
        Ok(Self { id, link })
    }

    /// The transactional id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Looks a topic up once, for [`Record::to`](crate::Record::to). Dropping the future has no effect.
    pub async fn topic(&self, name: &str) -> Result<Topic> {
        self.link.sender.shared.topic(name).await
    }

    /// Opens a transaction, after waiting for the previous one to end.
    ///
    /// If the previous commit was dropped before it returned and then failed, this reports that
    /// failure, once. Dropping the future has no effect.
    #[doc(alias("beginTransaction", "begin_transaction"))]
    pub async fn begin(&mut self) -> Result<Transaction<'_>> {
        self.begin_detached().await
    }

    /// The caller must keep the producer to itself while the transaction lives.
    pub(crate) async fn begin_detached<'a>(&mut self) -> Result<Transaction<'a>> {
        self.report_unheard_commit().await?;
        Transaction::begin(self.link.clone()).await
    }

    /// Waits until it is known how the latest transaction ended, or gives `None` if there was none.
    ///
    /// Use it after a commit whose error was [`maybe_written`](Error::maybe_written), or that was
    /// dropped. It fails while the coordinator cannot be reached, and for good if the producer was
    /// fenced before it heard. Dropping the future has no effect.
    pub async fn settle(&mut self) -> Result<Option<TransactionOutcome>> {
        let outcome = self.link.sender.order(Order::Settle).await?;
        self.link.commit_unheard.store(false, Relaxed);
        Ok(outcome)
    }

    /// Waits for the latest transaction to end, and stops. It reports a dropped commit that failed.
    ///
    /// Dropping the producer, or this future, does the same in the background without a report.
    pub async fn close(mut self) -> Result<()> {
        self.report_unheard_commit().await?;
        let finished = self.link.sender.order(Order::Finish).await;
        self.link.sender.close(Some(Duration::ZERO)).await;
        finished
            .map(drop)
            .map_err(|error| error.hint("the coordinator will end the last transaction"))
    }

    /// Why it has stopped for good, if it has.
    pub(super) fn stopped(&self) -> Option<ErrorKind> {
        let shut = self.link.sender.shared.accumulator().shut.clone();
        shut.filter(|error| error.recovery() == Recovery::Rebuild).as_ref().map(Error::kind)
    }

    /// A pool's next borrower is not the one to tell. The outcome is still logged.
    pub(super) fn disown_unheard_commit(&mut self) {
        self.link.commit_unheard.store(false, Relaxed);
    }

    async fn report_unheard_commit(&mut self) -> Result<()> {
        if !self.link.commit_unheard.load(Relaxed) {
            return Ok(());
        }
        let heard = self.link.sender.order(Order::Commit(Vec::new())).await;
        self.link.commit_unheard.store(false, Relaxed);
        heard
            .map(drop)
            .map_err(|error| error.context("the previous commit, which nobody awaited, failed"))
    }
}

impl fmt::Debug for TransactionalProducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TransactionalProducer").field("id", &self.id).finish_non_exhaustive()
    }
}

/// An open transaction. It borrows its producer, so there is no second one and no send outside it.
/// Dropping it aborts, in the background.
#[must_use = "a transaction that is dropped is aborted"]
pub struct Transaction<'a> {
    link: Arc<ProducerLink>,
    offsets: Vec<(GroupIdentity, Offsets)>,
    /// What dropping it orders. Nothing, once it has been committed or aborted.
    on_drop: Option<Order>,
    producer: PhantomData<&'a mut ()>,
}

impl Transaction<'_> {
    async fn begin(link: Arc<ProducerLink>) -> Result<Self> {
        // The guard exists before the order, so that dropping this future takes the order back.
        let on_drop = Some(Order::Retract);
        let mut transaction = Self { link, offsets: Vec::new(), on_drop, producer: PhantomData };
        transaction.link.sender.order(Order::Begin).await?;
        transaction.on_drop = Some(Order::Abort);
        Ok(transaction)
    }

    /// Adds a record, waiting only for room in the buffer. If its delivery fails, so does the commit.
    ///
    /// An error here means that the record is not part of the transaction, and neither is it if the
    /// future is dropped before it is ready.
    #[inline]
    pub async fn enqueue(&self, mut record: Record<'_>) -> Result<Delivery> {
        self.link.sender.shared.let_sender_run().await;
        self.link.sender.shared.enqueue(&mut record, None).await
    }

    /// Adds a record and waits for the broker to have it. It counts only once the transaction commits.
    ///
    /// If the future is dropped, the record may be part of the transaction or not.
    pub async fn send(&self, mut record: Record<'_>) -> Result<Written> {
        self.link.sender.shared.send(&mut record, None).await
    }

    /// Waits for the broker to have every record so far. A commit does this by itself. Dropping the
    /// future only ends the wait.
    pub async fn flush(&self) -> Result<()> {
        let shared = &self.link.sender.shared;
        shared.drain().await;
        shared.accumulator().shut.clone().map_or(Ok(()), Err)
    }

    /// Makes the commit store these offsets for the group, together with the records or not at all.
    ///
    /// A negative offset fails the commit. After an abort the application must seek its consumer back itself. A
    /// [`Processor`](crate::Processor) does all of this, and is the safer way.
    ///
    /// An offset belongs to the topic that the client knew by that name when it was added. If the topic
    /// has been created again since, the transaction aborts.
    #[doc(alias("sendOffsetsToTransaction", "send_offsets_to_transaction"))]
    pub fn add_offsets(
        &mut self,
        member: GroupIdentity,
        offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, impl Into<CommittedOffset>)>,
    ) {
        let cluster = &self.link.sender.shared.cluster;
        let offsets = offsets.into_iter().map(|(name, offset)| {
            let (name, mut offset): (TopicPartition, CommittedOffset) =
                (name.into(), offset.into());
            if offset.topic_id == 0 {
                offset.topic_id = cluster.metadata().current_topic_id(Instant::now(), name.topic());
            }
            (name, offset)
        });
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
    #[doc(alias("commitTransaction", "commit_transaction"))]
    pub async fn commit(mut self) -> Result<()> {
        let checked = self.offsets.iter().try_for_each(|(_, offsets)| validate_offsets(offsets));
        checked.map_err(|error| aborted(&error))?;
        self.on_drop = None;
        self.link.commit_unheard.store(true, Relaxed);
        let answer = self.link.sender.order(Order::Commit(std::mem::take(&mut self.offsets))).await;
        self.link.commit_unheard.store(false, Relaxed);
        answer.map(drop)
    }

    /// Discards what is still buffered, aborts, and waits for the coordinator to confirm. Even after
    /// an error, nothing of the transaction counts. The abort carries on if the future is dropped.
    #[doc(alias("abortTransaction", "abort_transaction"))]
    pub async fn abort(mut self) -> Result<()> {
        self.on_drop = None;
        self.link.sender.order(Order::Abort).await.map(drop)
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if let Some(order) = self.on_drop.take() {
            drop(self.link.sender.order(order));
        }
    }
}

impl fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}

/// A [`Transaction`] that owns its producer, and gives it back when it ends.
#[derive(Debug)]
#[must_use = "a transaction that is dropped is aborted"]
pub struct OwnedTransaction {
    transaction: Transaction<'static>,
    producer: TransactionalProducer,
}

impl TransactionalProducer {
    /// As [`begin`](Self::begin), but the transaction owns the producer, so it can move into a task.
    /// An error hands the producer back. If the future is dropped, so is the producer.
    pub async fn begin_owned(mut self) -> Result<OwnedTransaction, BeginError> {
        match self.begin_detached().await {
            Ok(transaction) => Ok(OwnedTransaction { transaction, producer: self }),
            Err(error) => Err(BeginError { producer: self, error }),
        }
    }
}

impl OwnedTransaction {
    /// See [`Transaction::add_offsets`].
    pub fn add_offsets(
        &mut self,
        member: GroupIdentity,
        offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, impl Into<CommittedOffset>)>,
    ) {
        self.transaction.add_offsets(member, offsets);
    }

    /// See [`Transaction::commit`]. If the future is dropped, so is the producer.
    pub async fn commit(self) -> (TransactionalProducer, Result<()>) {
        let result = self.transaction.commit().await;
        (self.producer, result)
    }

    /// See [`Transaction::abort`]. If the future is dropped, so is the producer.
    pub async fn abort(self) -> (TransactionalProducer, Result<()>) {
        let result = self.transaction.abort().await;
        (self.producer, result)
    }
}

// No `DerefMut`: that would let a caller swap the transaction away from its producer.
impl Deref for OwnedTransaction {
    type Target = Transaction<'static>;

    fn deref(&self) -> &Self::Target {
        &self.transaction
    }
}

/// A failure of [`begin_owned`](TransactionalProducer::begin_owned). `?` turns it into an [`Error`].
#[derive(Debug)]
#[non_exhaustive]
pub struct BeginError {
    /// The producer, which can begin again unless the error says to rebuild it.
    pub producer: TransactionalProducer,
    /// What went wrong.
    pub error: Error,
}

impl From<BeginError> for Error {
    fn from(failure: BeginError) -> Self {
        failure.error
    }
}

impl fmt::Display for BeginError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for BeginError {}

//! The producer that writes only inside transactions.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::driver::{Driver, Order, TransactionOutcome};
use super::guard::Transaction;
use super::link::Link;
use crate::cluster::Target;
use crate::error::{Error, ErrorKind, Recovery, Result};
use crate::producer::intake::Intake;
use crate::producer::sender::SenderHandle;
use crate::record::Topic;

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
    link: Arc<Link>,
}

impl TransactionalProducer {
    pub(in crate::producer) async fn start(id: Arc<str>, intake: Arc<Intake>) -> Result<Self> {
        let directory = intake.cluster.directory();
        let versions = intake.cluster.retry(|| directory.versions(&Target::Any)).await?;
        let driver = Driver::new(id.clone(), intake.clone(), &versions);
        let sender = SenderHandle::spawn(intake, Some(driver));
        let link = Arc::new(Link { sender, commit_unheard: AtomicBool::new(false) });
        let prepared = link.order(Order::Prepare).await;
        prepared.map_err(|error| error.context(format!("transactional id {id}")))?;
        Ok(Self { id, link })
    }

    /// The transactional id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Looks a topic up once, for [`Record::to`](crate::Record::to). Dropping the future has no effect.
    pub async fn topic(&self, name: &str) -> Result<Topic> {
        self.link.sender.intake.topic(name).await
    }

    /// Opens a transaction, after waiting for the previous one to end.
    ///
    /// If the previous commit was dropped before it returned and then failed, this reports that
    /// failure, once. Dropping the future has no effect.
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
        let outcome = self.link.order(Order::Settle).await?;
        self.link.commit_unheard.store(false, Relaxed);
        Ok(outcome)
    }

    /// Waits for the latest transaction to end, and stops. It reports a dropped commit that failed.
    ///
    /// Dropping the producer, or this future, does the same in the background without a report.
    pub async fn close(mut self) -> Result<()> {
        self.report_unheard_commit().await?;
        let finished = self.link.order(Order::Finish).await;
        self.link.sender.close(Duration::ZERO).await;
        finished
            .map(drop)
            .map_err(|error| error.hint("the coordinator will end the last transaction"))
    }

    /// Why it has stopped for good, if it has.
    pub(super) fn stopped(&self) -> Option<ErrorKind> {
        let shut = self.link.sender.intake.buffer().shut.clone();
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
        let heard = self.link.order(Order::Commit(Vec::new())).await;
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

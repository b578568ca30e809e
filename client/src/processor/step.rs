//! The processor's loop and its steps: the I/O that the machine asks for.

use std::collections::BTreeMap;
use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use super::machine::{StepAction, StepMachine, StepOutcome};
use super::settings::ProcessorSettings;
use crate::consumer::{Checkpoint, Consumer, RecordIter, Records};
use crate::error::{Recovery, Result};
use crate::producer::{Transaction, TransactionOutcome, TransactionalProducer};
use crate::record::{GroupIdentity, Record, Topic, TopicPartition};
use crate::task::alarm;

/// Reads input in steps, and commits each step's output together with its offsets. Instances with
/// the same group and different transactional ids share the partitions.
///
/// ```no_run
/// # async fn example(client: klamm::Client) -> klamm::Result<()> {
/// let mut orders = client.processor("billing", "billing-1").subscribe(["orders"]).await?;
/// while let Some(step) = orders.next().await? {
///     for order in step.records() {
///         step.enqueue(order.forward("invoices")).await?;
///     }
///     step.commit().await?;
/// }
/// orders.close().await
/// # }
/// ```
pub struct Processor {
    consumer: Consumer,
    producer: TransactionalProducer,
    pub(super) settings: ProcessorSettings,
    machine: StepMachine<Checkpoint>,
    /// The input of the step that is being gathered, is open, or may commit.
    pub(super) records: Records,
    pub(super) stopper: Stopper,
}

impl Processor {
    pub(super) fn new(
        consumer: Consumer,
        producer: TransactionalProducer,
        settings: ProcessorSettings,
        transaction_timeout: Duration,
    ) -> Self {
        Self {
            consumer,
            producer,
            machine: StepMachine::new(Instant::now(), &settings, transaction_timeout),
            settings,
            records: Records::empty(),
            stopper: Stopper(Arc::new(watch::Sender::new(false))),
        }
    }

    /// Waits for input and opens a step for it. Gives `None` after [`Stopper::stop`], and at the end
    /// set by [`stop_at`](crate::ConsumerBuilder::stop_at).
    ///
    /// If the previous step did not commit, its input comes again. If that is not known yet, this
    /// waits to hear, or fails. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Option<Step<'_>>> {
        self.settle().await?;
        let mut stop = self.stopper.0.subscribe();
        let has_input = tokio::select! {
            biased;
            _ = stop.wait_for(|stop| *stop) => false,
            has_input = self.gather() => has_input?,
        };
        if has_input { self.open_step().await.map(Some) } else { Ok(None) }
    }

    /// Collects the input of the next step. Tells whether there is any.
    async fn gather(&mut self) -> Result<bool> {
        loop {
            match self.machine.poll_action(Instant::now()) {
                StepAction::Settle => drop(self.settle().await?),
                StepAction::RenewOffsets => {
                    match self.commit_without_input().await {
                        Err(error) if error.recovery() == Recovery::Rebuild => return Err(error),
                        Err(error) => {
                            tracing::warn!(%error, "unchanged offsets could not be renewed")
                        }
                        Ok(()) => {}
                    }
                    if self.consumer.needs_renewal(Instant::now()) {
                        self.machine.handle_renewal_failed(Instant::now());
                    }
                }
                StepAction::Poll(mut limit) => {
                    let (poller, records) = (&mut self.consumer.poller, &mut self.records);
                    tokio::select! {
                        biased;
                        more = poll_fn(|it| poller.poll_into(it, &mut limit, records)) => match more? {
                            true => self.machine.handle_records(Instant::now(), limit, poller.is_decoding()),
                            false => self.machine.handle_end_of_input(),
                        },
                        () = alarm(self.machine.wake_at()) => {}
                    }
                }
                StepAction::Open if self.records.are_current() => return Ok(true),
                StepAction::Open => self.conclude(StepOutcome::Rewound),
                StepAction::End => return Ok(false),
            }
        }
    }

    /// Tells how the last step ended if its commit did not, because the step or the commit was dropped,
    /// or no answer came. Otherwise it gives `None`. [`next`](Self::next) does the same and does not
    /// tell, so call this first if state in memory depends on it. Dropping the future loses nothing.
    pub async fn settle(&mut self) -> Result<Option<StepOutcome>> {
        if !self.machine.is_in_step() {
            return Ok(None);
        }
        let has_committed = self.machine.may_commit()
            && self.producer.settle().await? == Some(TransactionOutcome::Committed);
        let outcome = if has_committed { StepOutcome::Committed } else { StepOutcome::Rewound };
        // A step without input was the processor's own.
        let was_seen = self.machine.has_input();
        self.conclude(outcome);
        Ok(was_seen.then_some(outcome))
    }

    /// Looks an output topic up once, for [`Record::to`](crate::Record::to). Dropping the future has
    /// no effect.
    pub async fn topic(&self, name: &str) -> Result<Topic> {
        self.producer.topic(name).await
    }

    /// The input partitions that it owns now.
    pub fn assignment(&self) -> Vec<TopicPartition> {
        self.consumer.assignment()
    }

    /// How far each of them is behind; see [`ConsumerHandle::lag`](crate::ConsumerHandle::lag).
    pub fn lag(&self) -> BTreeMap<TopicPartition, u64> {
        self.consumer.lag()
    }

    /// A handle that ends the loop from another task.
    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// Waits for the last step to end, and leaves the group. Dropping the processor, or this future,
    /// does the same in the background.
    pub async fn close(mut self) -> Result<()> {
        let committed = async {
            self.settle().await?;
            self.conclude(StepOutcome::Rewound);
            self.commit_without_input().await
        };
        let committed = committed.await;
        let (producer, consumer) = (self.producer.close().await, self.consumer.close().await);
        committed.and(producer).and(consumer)
    }

    /// Renews the offsets that might expire, and moves the others over the markers and aborted records
    /// behind the last step, which would otherwise show as lag.
    async fn commit_without_input(&mut self) -> Result<()> {
        let renewal = self.consumer.renewal().await;
        let checkpoint = self.consumer.checkpoint(&self.records, renewal);
        if let Some((member, checkpoint)) = checkpoint.filter(|it| !it.1.offsets.is_empty()) {
            self.open_step().await?.commit_with(member, checkpoint).await?;
        }
        Ok(())
    }

    async fn open_step(&mut self) -> Result<Step<'_>> {
        let transaction = self.producer.begin_detached().await?;
        let (started, count) = (Instant::now(), self.records.len());
        self.machine.handle_opened(started, count);
        Ok(Step { transaction, processor: self, started, answered: count })
    }

    /// The one place where records in hand are either done or rewound.
    fn conclude(&mut self, outcome: StepOutcome) {
        match self.machine.handle_outcome(Instant::now(), outcome) {
            Some(checkpoint) => self.consumer.confirm(checkpoint),
            None => drop(self.records.nack_from(0, Duration::ZERO)),
        }
        self.records.clear();
    }
}

impl fmt::Debug for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Processor")
            .field("consumer", &self.consumer)
            .field("producer", &self.producer)
            .finish_non_exhaustive()
    }
}

/// Ends a processor's loop gracefully.
#[derive(Debug, Clone)]
pub struct Stopper(Arc<watch::Sender<bool>>);

impl Stopper {
    /// Lets the open step finish, and makes [`Processor::next`] give `None` from then on.
    pub fn stop(&self) {
        self.0.send_replace(true);
    }

    pub(super) fn is_stopped(&self) -> bool {
        *self.0.borrow()
    }
}

/// Some input, and the open transaction for its output. Dropping it aborts, and the input comes again.
#[must_use = "a step that is dropped is aborted"]
pub struct Step<'a> {
    // First, so that the abort is ordered before the processor can be used again.
    pub(super) transaction: Transaction<'a>,
    pub(super) processor: &'a mut Processor,
    pub(super) started: Instant,
    /// How many input records, from the first, may have output.
    pub(super) answered: usize,
}

impl Step<'_> {
    /// The input, each partition's in order. A commit covers all of it, looked at or not. After a
    /// record's [`nack`](crate::ConsumedRecord::nack) the whole step is rewound instead.
    #[inline]
    pub fn records(&self) -> RecordIter<'_> {
        self.processor.records.iter()
    }

    /// The number of input records.
    pub fn record_count(&self) -> usize {
        self.processor.records.len()
    }

    /// Adds a record to the output, waiting only for room in the buffer. If the transaction can no
    /// longer commit, the record is discarded and [`commit`](Self::commit) says so.
    ///
    /// After an error, or if the future is dropped before it is ready, the record is not part of it.
    #[inline]
    pub async fn enqueue(&self, record: Record<'_>) -> Result<()> {
        unless_doomed(self.transaction.enqueue(record).await.map(drop))
    }

    /// Waits for the broker to have the output so far, which stays invisible until the commit.
    /// Dropping the future only ends the wait.
    pub async fn flush(&self) -> Result<()> {
        unless_doomed(self.transaction.flush().await)
    }

    /// Commits the output and the input's offsets together.
    ///
    /// A rebalance is no error: the step is [`Rewound`](StepOutcome::Rewound). So it is if the
    /// transaction ran out of time and the next step can be smaller, and after other passing failures
    /// up to three times in a row. After an error the input is rewound too, unless the error is
    /// [`maybe_written`](crate::Error::maybe_written), which the next [`Processor::next`] settles.
    ///
    /// Once polled, the commit carries on if the future is dropped.
    pub async fn commit(self) -> Result<StepOutcome> {
        let Processor { consumer, records, machine, .. } = &mut *self.processor;
        machine.handle_work_done(Instant::now(), records.len());
        let checkpoint = consumer.checkpoint(records, Checkpoint::default());
        // A record that comes again would double whatever output it has here.
        match checkpoint.filter(|_| !records.is_any_put_off(self.answered)) {
            Some((member, checkpoint)) => self.commit_with(member, checkpoint).await,
            None => {
                tracing::info!("the step's input changed hands or was put off, so it is aborted");
                self.abort().await.map(|()| StepOutcome::Rewound)
            }
        }
    }

    async fn commit_with(
        self,
        member: GroupIdentity,
        checkpoint: Checkpoint,
    ) -> Result<StepOutcome> {
        let Self { mut transaction, processor, .. } = self;
        transaction.add_offsets(member, checkpoint.offsets.clone());
        processor.machine.handle_commit_started(checkpoint);
        let error = match transaction.commit().await {
            Ok(()) => {
                processor.conclude(StepOutcome::Committed);
                return Ok(StepOutcome::Committed);
            }
            Err(error) if error.maybe_written() => return Err(error),
            Err(error) => error,
        };
        let has_moved = !processor.records.are_current();
        let may_pass = processor.machine.handle_abort(Instant::now(), &error, has_moved);
        processor.conclude(StepOutcome::Rewound);
        if !may_pass {
            return Err(error);
        }
        tracing::warn!(%error, "the step is rewound");
        Ok(StepOutcome::Rewound)
    }

    /// Voids the output and rewinds the input, as dropping the step does, and waits for the
    /// coordinator to confirm. The abort carries on if the future is dropped.
    pub async fn abort(self) -> Result<()> {
        let aborted = self.transaction.abort().await;
        self.processor.conclude(StepOutcome::Rewound);
        aborted
    }
}

pub(super) fn unless_doomed(result: Result<()>) -> Result<()> {
    result.or_else(|error| if error.recovery() == Recovery::Abort { Ok(()) } else { Err(error) })
}

impl fmt::Debug for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Step").field("records", &self.record_count()).finish_non_exhaustive()
    }
}

//! Consume, transform, produce: each input's output exactly once.
//!
//! A step is one transaction that holds both the output and the offsets of its input. So either the
//! output is visible and the input is done, or neither, and then the input is rewound.

mod builder;
mod handler;
mod sizing;
mod step;

use std::collections::BTreeMap;
use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

pub use builder::ProcessorBuilder;
pub use handler::{Handler, Output, handler_fn};
pub use step::{Step, StepOutcome};

use crate::consumer::{Appetite, Checkpoint, Consumer, Records};
use crate::error::Result;
use crate::producer::{TransactionOutcome, TransactionalProducer};
use crate::record::{Topic, TopicPartition};
use crate::task::alarm;
use builder::Settings;
use sizing::Sizing;

/// Where the records in hand stand.
enum Phase {
    /// The application has not seen them. The time is when the first came.
    Gathering(Appetite, Option<Instant>),
    /// They were handed out in a step that has not begun to commit.
    HandedOut,
    /// The transaction with this checkpoint may commit.
    Committing(Checkpoint),
}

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
    settings: Settings,
    sizing: Sizing,
    records: Records,
    phase: Phase,
    aborts_in_a_row: u32,
    stopper: Stopper,
}

impl Processor {
    fn new(consumer: Consumer, producer: TransactionalProducer, settings: Settings) -> Self {
        let sizing = Sizing::new(&settings);
        Self {
            consumer,
            producer,
            settings,
            phase: Phase::Gathering(sizing.appetite(), None),
            sizing,
            records: Records::empty(),
            aborts_in_a_row: 0,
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
        if !self.gather().await? {
            return Ok(None);
        }
        self.open_step().await.map(Some)
    }

    /// Tells how the last step ended if its commit did not, because the step or the commit was dropped,
    /// or no answer came. Otherwise it gives `None`. [`next`](Self::next) does the same and does not
    /// tell, so call this first if state in memory depends on it. Dropping the future loses nothing.
    pub async fn settle(&mut self) -> Result<Option<StepOutcome>> {
        let outcome = match self.phase {
            Phase::Gathering(..) => return Ok(None),
            Phase::HandedOut => TransactionOutcome::Aborted,
            Phase::Committing(_) => {
                self.producer.settle().await?.unwrap_or(TransactionOutcome::Aborted)
            }
        };
        self.conclude(outcome);
        Ok(Some(match outcome {
            TransactionOutcome::Committed => StepOutcome::Committed,
            TransactionOutcome::Aborted => StepOutcome::Rewound,
        }))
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
        let committed = self.commit_trailing_offsets().await;
        let (producer, consumer) = (self.producer.close().await, self.consumer.close().await);
        committed.and(producer).and(consumer)
    }

    /// Markers and aborted records behind the last step would otherwise show as lag for ever.
    async fn commit_trailing_offsets(&mut self) -> Result<()> {
        self.settle().await?;
        self.conclude(TransactionOutcome::Aborted);
        if self
            .consumer
            .checkpoint(&self.records)
            .is_some_and(|checkpoint| !checkpoint.offsets.is_empty())
        {
            self.open_step().await?.commit().await?;
        }
        Ok(())
    }

    async fn open_step(&mut self) -> Result<Step<'_>> {
        let transaction = self.producer.begin_detached().await?;
        self.phase = Phase::HandedOut;
        Ok(Step::new(self, transaction))
    }

    /// The one place where records in hand are either done or rewound.
    fn conclude(&mut self, outcome: TransactionOutcome) {
        match std::mem::replace(&mut self.phase, Phase::Gathering(self.sizing.appetite(), None)) {
            Phase::Committing(checkpoint) if outcome == TransactionOutcome::Committed => {
                self.consumer.confirm(&checkpoint);
                self.aborts_in_a_row = 0;
            }
            _ => drop(self.records.redeliver_from(0, Duration::ZERO)),
        }
        self.records.retain(|_| false);
    }

    /// Collects the input of the next step. Tells whether there is any.
    async fn gather(&mut self) -> Result<bool> {
        let mut stop = self.stopper.0.subscribe();
        loop {
            let Phase::Gathering(appetite, first_came) = &mut self.phase else { return Ok(true) };
            let linger_ends = first_came.map(|first| first + self.settings.step_linger);
            let is_complete =
                appetite.is_sated() || linger_ends.is_some_and(|end| end <= Instant::now());
            let more = tokio::select! {
                biased;
                _ = stop.wait_for(|stop| *stop) => return Ok(false),
                () = std::future::ready(()), if is_complete => false,
                more = poll_fn(|context| self.consumer.tap.poll_into(context, appetite, &mut self.records)) => more?,
                () = alarm(linger_ends) => false,
            };
            if more {
                first_came.get_or_insert_with(Instant::now);
                continue;
            }
            let had_records = first_came.is_some();
            self.records.retain(|run| run.is_current());
            if !self.records.is_empty() || !had_records {
                return Ok(had_records);
            }
            self.conclude(TransactionOutcome::Aborted);
        }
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

    fn is_stopped(&self) -> bool {
        *self.0.borrow()
    }
}

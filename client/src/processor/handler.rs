//! The form of a processor in which the application sees one record and no transaction.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::dead_letters::{PartitionDoubt, dead_letter, is_refusal};
use super::machine::StepOutcome;
use super::step::{Processor, Step, unless_doomed};
use crate::codec::outage::{OUTAGE_PAUSE, caller_retries, is_outage};
use crate::consumer::ConsumedRecord;
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::producer::Delivery;
use crate::record::{Record, RecordList, TopicPartition};
use crate::trace::{in_span, inject};

/// Turns one input record into any number of output records.
///
/// It may run more than once for a record, and only its output is exactly once. So whatever else it
/// does, such as writing to a database, must be safe to repeat; see [`ConsumedRecord::id`].
pub trait Handler: Send {
    /// After an error or a [`nack`](ConsumedRecord::nack), what was pushed for this record is discarded.
    fn handle(
        &mut self,
        record: ConsumedRecord<'_>,
        output: &mut Output,
    ) -> impl Future<Output = Result<(), BoxError>> + Send;
}

/// A [`Handler`] from a function that does not need to wait.
pub fn handler_fn<F>(handle: F) -> impl Handler
where
    F: FnMut(ConsumedRecord<'_>, &mut Output) -> Result<(), BoxError> + Send,
{
    struct Function<F>(F);

    impl<F: FnMut(ConsumedRecord<'_>, &mut Output) -> Result<(), BoxError> + Send> Handler
        for Function<F>
    {
        async fn handle(
            &mut self,
            record: ConsumedRecord<'_>,
            output: &mut Output,
        ) -> Result<(), BoxError> {
            (self.0)(record, output)
        }
    }

    Function(handle)
}

/// The output for one input record. It enters the transaction only if the handler succeeds, so a
/// failure costs no abort and does not make the records before it run again.
#[derive(Debug)]
pub struct Output(RecordList);

impl Output {
    /// Adds a record.
    pub fn push(&mut self, mut record: Record<'_>) {
        inject(&mut record);
        self.0.push(record);
    }
}

struct HandlerRunner<H> {
    handler: H,
    output: Output,
    /// Each partition's latest record to fail, and how often it has.
    failures: HashMap<TopicPartition, (i64, u32)>,
    /// With a dead-letter topic: the step's output, each with the index of its input.
    deliveries: Vec<(usize, Delivery)>,
    /// By partition and offset, until the input is done.
    refusals: HashMap<(TopicPartition, i64), OutputRefusal>,
    doubt: PartitionDoubt,
}

/// Why a step's records were not all handled and sent.
enum Interruption {
    /// The processor must stop with this, after it has committed the records before.
    Failure(Error),
    /// The output names a partition that may yet show up.
    MissingPartition,
}

/// What an aborted step has shown of one input's output.
enum OutputRefusal {
    /// It was in a batch that was refused, with others. Next time it is sent by itself.
    Suspected,
    Certain(Error),
}

fn place_of(record: &ConsumedRecord<'_>) -> (TopicPartition, i64) {
    (record.topic_partition().clone(), record.offset())
}

impl Processor {
    /// Runs the handler on every input record until it is stopped or the input ends, then closes.
    /// The future can be given to `tokio::spawn`.
    ///
    /// A failing record is tried again after a back-off, as often as
    /// [`handler_attempts`](super::ProcessorBuilder::handler_attempts) says. Then it goes to the
    /// [`dead_letter_topic`](super::ProcessorBuilder::dead_letter_topic); without one, the records
    /// before it are committed and this returns its error. A record also goes there if its output can
    /// never be written, as when that is too large, or its partition stays missing for 10 s. One that is [undecodable](ErrorKind::Undecodable) is
    /// not tried again, and an error of the [Schema Registry](ErrorKind::SchemaRegistry) counts as no
    /// attempt.
    ///
    /// Dropping the future aborts the open step.
    ///
    /// Attempts are counted in memory, so a restart begins anew. Output that a broker refuses costs an
    /// abort, so the handler runs again on the step's other records. If the dead letter is refused too,
    /// this returns that error.
    pub async fn run(mut self, handler: impl Handler) -> Result<()> {
        let output = Output(RecordList::default());
        let (failures, deliveries, refusals, doubt) = Default::default();
        let mut runner = HandlerRunner { handler, output, failures, deliveries, refusals, doubt };
        let result = runner.run(&mut self).await;
        result.and(self.close().await)
    }
}

impl<H: Handler> HandlerRunner<H> {
    async fn run(&mut self, processor: &mut Processor) -> Result<()> {
        while let Some(mut step) = processor.next().await? {
            let (interruption, is_refused) = self.handle_all(&mut step).await?;
            if is_refused || self.find_refusals(&step).await? {
                self.deliveries.clear();
                step.abort().await?;
                if let Some(Interruption::MissingPartition) = interruption {
                    sleep(OUTAGE_PAUSE).await;
                }
                continue;
            }
            let mut done = Vec::new();
            if !self.refusals.is_empty() {
                done.extend(step.records().map(|record| place_of(&record)));
            }
            match (step.commit().await, interruption) {
                (Ok(StepOutcome::Committed), Some(Interruption::Failure(error))) => {
                    return Err(error);
                }
                (Ok(StepOutcome::Committed), _) => {
                    done.iter().for_each(|it| _ = self.refusals.remove(it))
                }
                (Err(error), _) if !error.maybe_written() => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Handles records until one is put off. Also tells whether the producer refused some output.
    async fn handle_all(&mut self, step: &mut Step<'_>) -> Result<(Option<Interruption>, bool)> {
        step.answered = 0;
        let (settings, stopper) = (&step.processor.settings, &step.processor.stopper);
        let (dead_letters, mut is_refused) = (settings.dead_letter_topic.as_deref(), false);
        for (index, record) in step.processor.records.iter().enumerate() {
            if index > 0
                && (stopper.is_stopped() || step.started.elapsed() >= settings.time_per_transaction)
            {
                record.nack(Duration::ZERO);
                break;
            }
            self.output.0.clear();
            let refusal = Some(&self.refusals).filter(|all| !all.is_empty());
            let refusal = refusal.and_then(|all| all.get(&place_of(&record)));
            let goes_alone = matches!(refusal, Some(OutputRefusal::Suspected));
            if let (Some(OutputRefusal::Certain(error)), Some(topic)) = (refusal, dead_letters) {
                self.output.0.push(dead_letter(record.forward(topic), record.id(), error));
            } else {
                let handling = caller_retries(self.handler.handle(record, &mut self.output));
                let place = (record.topic_partition(), record.offset());
                let handled = in_span(place, record.headers(), handling).await;
                if index >= step.record_count() {
                    break; // The handler has put it off itself, which counts as no attempt.
                }
                if let Err(cause) = handled {
                    if is_outage(&*cause) {
                        tracing::warn!(record = record.id(), %cause, "the partition waits");
                        record.nack(OUTAGE_PAUSE);
                        break;
                    }
                    let failures = self.count_failure(&record);
                    tracing::warn!(record = record.id(), failures, %cause, "the handler failed");
                    let is_permanent = Error::find(&*cause, ErrorKind::Undecodable).is_some();
                    if failures < settings.handler_attempts && !is_permanent {
                        record.nack(settings.handler_backoff.after(failures));
                        break;
                    }
                    let Some(topic) = dead_letters else {
                        record.nack(Duration::ZERO);
                        let error = Error::application(
                            format!("the handler failed {failures} times"),
                            cause,
                        );
                        let error =
                            record.topic_partition().blame(error).with_offset(record.offset());
                        return Ok((Some(Interruption::Failure(error)), is_refused));
                    };
                    self.output.0.clear();
                    self.output.0.push(dead_letter(record.forward(topic), record.id(), &cause));
                }
            }
            match self.send(step, index, goes_alone).await {
                Err(error) if dead_letters.is_some() && is_refusal(&error) => {
                    if self.doubt.excuses(Instant::now(), &error) {
                        tracing::warn!(record = record.id(), %error, "the step is tried again");
                        return Ok((Some(Interruption::MissingPartition), true));
                    }
                    self.condemn(&record, error)?;
                    is_refused = true;
                }
                sent => unless_doomed(sent)?,
            }
            step.answered += 1;
        }
        Ok((None, is_refused))
    }

    async fn send(&mut self, step: &Step<'_>, index: usize, goes_alone: bool) -> Result<()> {
        if goes_alone {
            step.transaction.flush().await?;
        }
        for record in self.output.0.iter() {
            let delivery = step.transaction.enqueue(record).await?;
            if step.processor.settings.dead_letter_topic.is_some() {
                self.deliveries.push((index, delivery));
            }
        }
        if goes_alone { step.transaction.flush().await } else { Ok(()) }
    }

    /// Waits for the step's output, and tells whether a broker refused some for what it holds.
    async fn find_refusals(&mut self, step: &Step<'_>) -> Result<bool> {
        if self.deliveries.is_empty() {
            return Ok(false);
        }
        step.flush().await?;
        let mut refused = BTreeMap::new();
        for (index, delivery) in self.deliveries.drain(..) {
            refused.extend(delivery.await.err().filter(is_refusal).map(|error| (index, error)));
        }
        let count = refused.len();
        for (index, record) in step.records().enumerate().take_while(|_| count > 0) {
            match refused.remove(&index) {
                Some(error) if count == 1 => self.condemn(&record, error)?,
                Some(error)
                    if matches!(
                        self.refusals.get(&place_of(&record)),
                        Some(OutputRefusal::Certain(_))
                    ) =>
                {
                    self.condemn(&record, error)?;
                }
                Some(_) => _ = self.refusals.insert(place_of(&record), OutputRefusal::Suspected),
                None => {}
            }
        }
        Ok(count > 0)
    }

    /// Fails if it was the dead letter that was refused.
    fn condemn(&mut self, record: &ConsumedRecord<'_>, error: Error) -> Result<()> {
        tracing::warn!(record = record.id(), %error, "the output is refused");
        match self.refusals.insert(place_of(record), OutputRefusal::Certain(error.clone())) {
            Some(OutputRefusal::Certain(_)) => {
                Err(error.context(format!("the dead letter of {}", record.id())))
            }
            _ => Ok(()),
        }
    }

    fn count_failure(&mut self, record: &ConsumedRecord<'_>) -> u32 {
        let (offset, count) = self.failures.entry(record.topic_partition().clone()).or_default();
        *count = if *offset == record.offset() { count.saturating_add(1) } else { 1 };
        *offset = record.offset();
        *count
    }
}

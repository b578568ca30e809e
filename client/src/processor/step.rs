//! One transaction of a processor.

use std::fmt;

use tokio::time::Instant;

use super::{Phase, Processor};
use crate::consumer::{RecordIter, Records};
use crate::error::{Error, ErrorKind, Recovery, Result};
use crate::producer::{Transaction, TransactionOutcome};
use crate::record::Record;

/// Aborts that may pass, such as a timeout, are errors only when they keep coming.
const TOLERATED_ABORTS: u32 = 3;

/// How a step ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StepOutcome {
    /// Its output is visible, and its input is done.
    Committed,
    /// Its output is void, and its input comes again, here or to another instance.
    Rewound,
}

/// Some input, and the open transaction for its output. Dropping it aborts, and the input comes again.
#[must_use = "a step that is dropped is aborted"]
pub struct Step<'a> {
    // First, so that the abort is ordered before the processor can be used again.
    transaction: Transaction<'a>,
    pub(super) processor: &'a mut Processor,
    pub(super) started: Instant,
    /// How many input records, from the first, may have output.
    pub(super) answered: usize,
}

impl<'a> Step<'a> {
    pub(super) fn new(processor: &'a mut Processor, transaction: Transaction<'a>) -> Self {
        Self { transaction, answered: processor.records.len(), processor, started: Instant::now() }
    }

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
    /// A rebalance is no error: the step is [`Rewound`](StepOutcome::Rewound). So it is after a
    /// timeout or another passing failure, up to three times in a row. After an error the input is
    /// rewound too, unless the error is [`maybe_written`](Error::maybe_written), which the next
    /// [`Processor::next`] settles.
    ///
    /// Once polled, the commit carries on if the future is dropped.
    pub async fn commit(self) -> Result<StepOutcome> {
        let Self { mut transaction, processor, started, answered } = self;
        processor.sizing.handle_step(processor.records.len(), started.elapsed());
        let checkpoint = processor.consumer.checkpoint(&processor.records);
        // A record that comes again would double whatever output it has here.
        let result = match checkpoint.filter(|_| !processor.records.is_any_put_off(answered)) {
            Some(checkpoint) => {
                transaction.add_offsets(checkpoint.member.clone(), checkpoint.offsets.clone());
                processor.phase = Phase::Committing(checkpoint);
                transaction.commit().await
            }
            None => {
                tracing::info!("the step's input changed hands or was put off, so it is aborted");
                return Self { transaction, processor, started, answered }
                    .abort()
                    .await
                    .map(|()| StepOutcome::Rewound);
            }
        };
        let error = match result {
            Ok(()) => {
                processor.conclude(TransactionOutcome::Committed);
                return Ok(StepOutcome::Committed);
            }
            Err(error) if error.maybe_written() => return Err(error),
            Err(error) => error,
        };
        let is_rebalance = is_rebalance(&error, &processor.records);
        processor.conclude(TransactionOutcome::Aborted);
        processor.aborts_in_a_row += u32::from(!is_rebalance);
        let may_pass =
            error.recovery() == Recovery::Retry && processor.aborts_in_a_row <= TOLERATED_ABORTS;
        if error.kind() == ErrorKind::TransactionAborted && (is_rebalance || may_pass) {
            tracing::warn!(%error, "the step is rewound");
            return Ok(StepOutcome::Rewound);
        }
        Err(error)
    }

    /// Voids the output and rewinds the input, as dropping the step does, and waits for the
    /// coordinator to confirm. The abort carries on if the future is dropped.
    pub async fn abort(self) -> Result<()> {
        let aborted = self.transaction.abort().await;
        self.processor.conclude(TransactionOutcome::Aborted);
        aborted
    }
}

fn unless_doomed(result: Result<()>) -> Result<()> {
    result.or_else(|error| if error.recovery() == Recovery::Abort { Ok(()) } else { Err(error) })
}

fn is_rebalance(error: &Error, records: &Records) -> bool {
    error.code().is_some_and(|code| ErrorKind::of(code) == ErrorKind::Rebalanced)
        || !records.runs().iter().all(|run| run.is_current())
}

impl fmt::Debug for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Step").field("records", &self.record_count()).finish_non_exhaustive()
    }
}

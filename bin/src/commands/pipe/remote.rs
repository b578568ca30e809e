//! A copy to another cluster. No transaction spans two, so the source's offsets are written as records
//! on the destination, in the transaction that writes what was read.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use anyhow::{anyhow, ensure};
use klamm::admin::TopicDescription;
use klamm::{
    Client, Consumer, ErrorKind, Isolation, Offset, OffsetReset, Records, Recovery,
    TransactionOutcome, TransactionalProducer,
};
use tokio::time::{Instant, timeout_at};

use super::positions::{Positions, TAKEN_OVER};
use super::transfer::{Tally, Transform};
use super::work::Work;
use crate::failure::{Result, message};
use crate::interrupt::Interrupt;
use crate::ui;

const BYTES_PER_TRANSACTION: usize = 8 << 20;
const RECORDS_PER_POLL: usize = 500;
const ATTEMPTS: u32 = 8;
/// How often it looks for new partitions, and while it is idle for a successor.
const LOOK_INTERVAL: Duration = Duration::from_secs(5);
/// Far less than any broker takes to forget a transactional id.
const IDLE: Duration = Duration::from_secs(10);

/// The source, and how it is read.
pub(super) struct Input {
    pub(super) client: Client,
    pub(super) topic: TopicDescription,
    pub(super) stops_at_end: bool,
    pub(super) per_transaction: usize,
    pub(super) linger: Duration,
}

pub(super) struct RemoteCopy<'a, T> {
    pub(super) input: Input,
    pub(super) producer: TransactionalProducer,
    pub(super) positions: Positions,
    /// Each partition's next offset, as committed.
    pub(super) next: BTreeMap<i32, i64>,
    pub(super) transform: &'a T,
    pub(super) tally: Tally,
    /// By the wall clock, which also runs while the machine sleeps.
    pub(super) last_commit: SystemTime,
}

/// Why the copy stopped reading with one consumer.
enum Stop {
    End,
    Interrupted,
    NewPartitions,
}

impl<T: Transform> RemoteCopy<'_, T> {
    /// Tells whether it reached the end, as opposed to being interrupted.
    pub(super) async fn run(mut self, interrupt: &Interrupt) -> Result<bool> {
        let outcome = loop {
            match self.copy(interrupt).await {
                Ok(Stop::NewPartitions) => {}
                stop => break stop.map(|stop| matches!(stop, Stop::End)),
            }
        };
        let closed = self.producer.close().await;
        self.tally.report();
        let reached_end = outcome.map_err(explain_fencing)?;
        closed?;
        Ok(reached_end)
    }

    async fn copy(&mut self, interrupt: &Interrupt) -> Result<Stop> {
        let Some(consumer) = interrupt.unless(self.input.start(&self.next)).await else {
            return Ok(Stop::Interrupted);
        };
        let (mut consumer, mut queue) = (consumer?, Vec::new());
        // A transaction that fails may have been too slow, so the next is smaller.
        let (mut most, mut failures, mut held_back) = (self.input.per_transaction, 0, None);
        let mut look_at = Instant::now() + LOOK_INTERVAL;
        loop {
            let gathering = self.input.gather(&mut consumer, &mut queue, most, look_at);
            match interrupt.unless(gathering).await {
                None => return Ok(Stop::Interrupted),
                Some(Ok(false)) if queue.is_empty() => return held_back.map_or(Ok(Stop::End), Err),
                // What lies before the open transaction is still copied.
                Some(Err(error)) if error.kind() == ErrorKind::OpenTransaction => {
                    held_back = Some(error.into());
                }
                Some(goes_on) => _ = goes_on?,
            }
            let mut count = 0;
            let fitting = queue.iter().take_while(|records| {
                count += records.len();
                count <= most
            });
            let taken = fitting.count().max(1).min(queue.len());
            match self.transact(&queue[..taken], failures > 0, interrupt).await {
                Ok(false) => return Ok(Stop::Interrupted),
                Ok(true) => {
                    queue.drain(..taken);
                    (most, failures) = ((most + most / 4 + 1).min(self.input.per_transaction), 0);
                }
                Err(error) if may_pass(&error) && failures + 1 < ATTEMPTS => {
                    ui::warning(format_args!("{}; trying again", message(&error)));
                    (most, failures) = (most.div_ceil(2), failures + 1);
                }
                Err(error) => return Err(error),
            }
            if Instant::now() >= look_at {
                look_at = Instant::now() + LOOK_INTERVAL;
                match interrupt.unless(self.look_around(taken == 0)).await {
                    Some(Ok(true)) => return Ok(Stop::NewPartitions),
                    Some(Err(error)) if !may_pass(&error) => return Err(error),
                    _ => {}
                }
            }
        }
    }

    /// Tells whether the source has new partitions. Only a write would tell an idle copy that it is fenced.
    async fn look_around(&mut self, is_idle: bool) -> Result<bool> {
        if is_idle {
            self.positions.later_claim().await?;
        }
        self.input.has_grown().await
    }

    /// `Ok(true)` means that it committed, and `Ok(false)` that a signal came first.
    async fn transact(
        &mut self,
        records: &[Records],
        is_retry: bool,
        interrupt: &Interrupt,
    ) -> Result<bool> {
        if records.is_empty() {
            return Ok(true);
        }
        let transaction = self.producer.begin().await?;
        let (work, mut next) = ((records, &transaction), BTreeMap::new());
        let filling = async {
            let written = self.transform.fill(&work).await?;
            for record in work.records() {
                next.insert(record.partition(), record.offset() + 1);
            }
            self.positions.write(&transaction, &next).await?;
            transaction.flush().await?;
            if is_retry || !self.last_commit.elapsed().is_ok_and(|idle| idle < IDLE) {
                self.positions.require_the_last_claim().await?;
            }
            anyhow::Ok(written)
        };
        let (read, written) = match interrupt.unless(filling).await {
            Some(Ok(written)) => (work.record_count(), written),
            Some(Err(error)) => {
                // Only the abort tells a transaction that timed out from one that was fenced.
                return Err(match transaction.abort().await {
                    Err(fenced) if fenced.kind() == ErrorKind::Fenced => fenced.into(),
                    _ => error.context("the open transaction was aborted"),
                });
            }
            None => return Ok(transaction.abort().await.map(|()| false)?),
        };
        let asked = SystemTime::now();
        if let Err(error) = transaction.commit().await
            && (!error.maybe_written()
                || self.producer.settle().await.map_err(unknown_outcome)?
                    != Some(TransactionOutcome::Committed))
        {
            return Err(error.into());
        }
        self.last_commit = asked;
        self.next.extend(next);
        self.tally.add(read, written);
        Ok(true)
    }
}

impl Input {
    async fn start(&self, next: &BTreeMap<i32, i64>) -> Result<Consumer> {
        let (partitions, mut starts) = (self.topic.topic_partitions(), Vec::new());
        for (name, marks) in self.client.admin().watermarks(&partitions).await? {
            let Some(&offset) = next.get(&name.partition()) else { continue };
            ensure!(
                offset <= marks.high,
                "the copy is at offset {offset} of {name}, which now ends at {}",
                marks.high
            );
            if offset < marks.start {
                let last = marks.start - 1;
                ui::warning(format_args!(
                    "{name}: offsets {offset} to {last} were deleted before they were copied"
                ));
            }
            starts.push((name, offset.max(marks.start)));
        }
        // A jump to either end would skip or repeat records without a word.
        let mut builder = (self.client.consumer().isolation(Isolation::ReadCommitted))
            .start_at(Offset::Beginning)
            .offset_reset(OffsetReset::Fail)
            .max_poll_records(self.per_transaction.min(RECORDS_PER_POLL));
        if self.stops_at_end {
            builder = builder.stop_at(Offset::End);
        }
        let consumer = builder.assign(partitions).await?;
        for (name, offset) in starts {
            consumer.seek(name, Offset::At(offset))?;
        }
        // The consumer notices a topic that is replaced from now on, and this one that was before.
        self.describe().await?;
        Ok(consumer)
    }

    /// Fills the queue for one transaction, or leaves it empty at `wake_at`. `false` is the end.
    async fn gather(
        &self,
        consumer: &mut Consumer,
        queue: &mut Vec<Records>,
        most: usize,
        wake_at: Instant,
    ) -> klamm::Result<bool> {
        let size = |records: &Records| {
            let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
            records.iter().map(|it| length(it.key()) + length(it.value())).sum::<usize>()
        };
        let mut count: usize = queue.iter().map(Records::len).sum();
        let (mut bytes, mut deadline) = (queue.iter().map(size).sum::<usize>(), None);
        while count < most && bytes < BYTES_PER_TRANSACTION {
            let until = match count {
                0 => wake_at,
                _ => *deadline.get_or_insert_with(|| Instant::now() + self.linger),
            };
            let Ok(next) = timeout_at(until, consumer.next()).await else { break };
            let Some(records) = next? else { return Ok(false) };
            (count, bytes) = (count + records.len(), bytes + size(&records));
            queue.push(records);
        }
        Ok(true)
    }

    async fn has_grown(&mut self) -> Result<bool> {
        if self.stops_at_end {
            return Ok(false);
        }
        let now = self.describe().await?;
        let has_grown = now.partitions.len() > self.topic.partitions.len();
        if has_grown {
            self.topic = now;
        }
        Ok(has_grown)
    }

    async fn describe(&self) -> Result<TopicDescription> {
        let now = self.client.admin().describe_topic(&self.topic.name).await?;
        let is_replaced = now.id.zip(self.topic.id).is_some_and(|(now, then)| now != then);
        ensure!(!is_replaced, "{} was deleted and created again", now.name);
        Ok(now)
    }
}

fn may_pass(error: &anyhow::Error) -> bool {
    let recovery = error.downcast_ref().map(klamm::Error::recovery);
    matches!(recovery, Some(Recovery::Retry | Recovery::Abort))
}

/// As text, so that it is never tried again. The next start reads the outcome from the positions.
fn unknown_outcome(error: klamm::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::Fenced => error.into(),
        _ => anyhow!("it is not known whether the last transaction committed: {error}"),
    }
}

pub(super) fn explain_fencing(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref().map(klamm::Error::kind) {
        Some(ErrorKind::Fenced) => error.context(format!("fenced, as {TAKEN_OVER}")),
        _ => error,
    }
}

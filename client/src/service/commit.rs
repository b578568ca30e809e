//! Writing one step: its output, its changes of state and its offsets.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::time::Instant;

use super::scheduler::{JobId, StepEntry, TaskId};
use super::state::{Change, Changelog, TaskState};
use crate::consumer::{Checkpoint, ConsumerHandle};
use crate::error::{Error, Recovery, Result};
use crate::processor::{PartitionDoubt, is_refusal};
use crate::producer::{Delivery, Producer, TransactionOutcome, TransactionalProducer};
use crate::record::{GroupIdentity, Record};
use crate::task::unix_millis;

pub(super) enum ServiceProducer {
    ExactlyOnce(TransactionalProducer),
    AtLeastOnce(Producer),
}

#[derive(Default)]
pub(super) struct ServiceStep {
    pub(super) entries: Vec<StepEntry>,
    /// Under exactly-once. Otherwise the records are acknowledged afterwards.
    pub(super) offsets: Option<(GroupIdentity, Checkpoint)>,
    pub(super) renews_offsets: bool,
    /// The state of each task in it, with the task's partition number.
    pub(super) states: BTreeMap<TaskId, (i32, Arc<TaskState>)>,
}

pub(super) enum StepEnd {
    Committed,
    /// Nothing of it counts, as one or more of these records have output that can never be written.
    Refused(BTreeMap<JobId, Error>),
    /// Nothing of it counts, and it may succeed if it is sent again.
    Failed(Error),
}

impl StepEnd {
    pub(super) fn unless_excused(self, now: Instant, doubt: &mut PartitionDoubt) -> Self {
        let Self::Refused(refused) = &self else { return self };
        let excused = refused.values().find(|error| doubt.excuses(now, error));
        excused.cloned().map_or(self, Self::Failed)
    }
}

/// What a step writes to one partition of the changelog.
struct TaskChanges<'a> {
    partition: i32,
    state: &'a TaskState,
    /// Only the last change of each key, with the record that made it.
    changes: Vec<(JobId, Change)>,
    /// The place of the last among the step's deliveries.
    last_delivery: usize,
}

impl ServiceStep {
    fn output(&self) -> impl Iterator<Item = (JobId, Record<'_>)> {
        self.entries.iter().flat_map(|entry| entry.effects.output.iter().map(|it| (entry.id, it)))
    }

    fn changes(&self) -> Vec<TaskChanges<'_>> {
        let by_task = self.entries.chunk_by(|a, b| a.id.task == b.id.task).filter_map(|entries| {
            let (partition, state) = self.states.get(&entries[0].id.task)?;
            let mut changes = Vec::from_iter(entries.iter().flat_map(|entry| {
                entry.effects.state.changes.iter().map(|it| (entry.id, it.clone()))
            }));
            changes.sort_unstable_by(|a, b| a.1.0.cmp(&b.1.0).then(b.0.cmp(&a.0)));
            changes.dedup_by(|a, b| a.1.0 == b.1.0);
            Some(TaskChanges { partition: *partition, state, changes, last_delivery: 0 })
        });
        by_task.filter(|task| !task.changes.is_empty()).collect()
    }
}

impl ServiceProducer {
    /// An error stops the service.
    pub(super) async fn commit(
        &mut self,
        consumer: &ConsumerHandle,
        changelog: Option<&Changelog>,
        step: &ServiceStep,
    ) -> Result<StepEnd> {
        let mut sent = SentRecords::default();
        match self {
            Self::ExactlyOnce(producer) => {
                let result = transact(producer, consumer, changelog, step, &mut sent).await;
                sent.judge(result).await
            }
            Self::AtLeastOnce(producer) => write_output(producer, step).await,
        }
    }

    pub(super) async fn close(self) -> Result<()> {
        match self {
            Self::ExactlyOnce(producer) => producer.close().await,
            Self::AtLeastOnce(producer) => producer.close().await,
        }
    }
}

/// A step's records in the producer, each with the input that it is for.
#[derive(Default)]
struct SentRecords {
    deliveries: Vec<(JobId, Delivery)>,
    refused: Option<(JobId, Error)>,
}

impl SentRecords {
    fn add(&mut self, id: JobId, enqueued: Result<Delivery>) -> Result<()> {
        let delivery = enqueued.inspect_err(|error| {
            self.refused = is_refusal(error).then(|| (id, error.clone()));
        })?;
        self.deliveries.push((id, delivery));
        Ok(())
    }

    async fn judge(self, result: Result<()>) -> Result<StepEnd> {
        let Err(error) = result else { return Ok(StepEnd::Committed) };
        if error.recovery() == Recovery::Rebuild {
            return Err(error);
        }
        let refused = self.refusals().await;
        match error.recovery() {
            _ if !refused.is_empty() => Ok(StepEnd::Refused(refused)),
            Recovery::Retry => Ok(StepEnd::Failed(error)),
            _ => Err(error),
        }
    }

    /// A broker refuses a whole batch for one record, so some of these may be sound.
    async fn refusals(self) -> BTreeMap<JobId, Error> {
        let mut refused = BTreeMap::new();
        for (id, delivery) in self.deliveries {
            refused.extend(delivery.await.err().filter(is_refusal).map(|error| (id, error)));
        }
        self.refused.map_or(refused, |certain| [certain].into())
    }
}

/// With no transaction. An error stops the service.
pub(super) async fn write_output(producer: &Producer, step: &ServiceStep) -> Result<StepEnd> {
    let mut sent = SentRecords::default();
    let written = async {
        for (id, record) in step.output() {
            sent.add(id, producer.enqueue(record).await)?;
        }
        producer.flush().await
    };
    let result = written.await;
    sent.judge(result).await
}

async fn transact(
    producer: &mut TransactionalProducer,
    consumer: &ConsumerHandle,
    changelog: Option<&Changelog>,
    step: &ServiceStep,
    sent: &mut SentRecords,
) -> Result<()> {
    let Some((member, mut checkpoint)) = step.offsets.clone() else { return Ok(()) };
    if step.renews_offsets {
        checkpoint.fill_from(consumer.renewal().await);
    }
    if checkpoint.offsets.is_empty() && step.entries.is_empty() {
        return Ok(());
    }
    let (started, mut changes, header) = (unix_millis(), step.changes(), Changelog::header());
    let mut transaction = producer.begin().await?;
    let enqueued = async {
        for (id, record) in step.output() {
            sent.add(id, transaction.enqueue(record).await)?;
        }
        for (task, changelog) in changes.iter_mut().zip(changelog.iter().cycle()) {
            for (id, change) in &task.changes {
                let record = changelog.record(task.partition, change).headers(&header);
                sent.add(*id, transaction.enqueue(record.already_traced()).await)?;
            }
            task.last_delivery = sent.deliveries.len() - 1;
        }
        Ok::<_, Error>(())
    };
    match enqueued.await {
        // The commit tells why the transaction is doomed.
        Err(error) if error.recovery() != Recovery::Abort => return Err(error),
        _ => transaction.add_offsets(member, checkpoint.offsets.clone()),
    }
    if let Err(error) = transaction.commit().await
        && !(error.maybe_written() && has_committed(producer).await?)
    {
        let is_final = error.recovery() != Recovery::Retry && !error.maybe_written();
        return Err(if is_final { error } else { error.with_recovery(Recovery::Retry) });
    }
    consumer.confirm(checkpoint);

    for (task, changelog) in changes.into_iter().zip(changelog.iter().cycle()) {
        let last =
            (&mut sent.deliveries[task.last_delivery].1).await.ok().and_then(|it| it.offset());
        let changes = task.changes.into_iter().map(|(_, change)| change).collect();
        let saved =
            changelog.save(&task.state.table, changes, last.map(|last| last + 1), started).await;
        saved.map_err(|error| error.with_recovery(Recovery::Rebuild))?;
    }
    Ok(())
}

/// Nothing else can be sent until this is known, so it asks for as long as it takes.
async fn has_committed(producer: &mut TransactionalProducer) -> Result<bool> {
    loop {
        match producer.settle().await {
            Ok(outcome) => return Ok(outcome == Some(TransactionOutcome::Committed)),
            Err(error) if error.recovery() == Recovery::Rebuild => return Err(error),
            Err(error) => tracing::warn!(%error, "the step is still in doubt"),
        }
    }
}

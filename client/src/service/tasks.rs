//! Following the assignment: which tasks there are, and when each starts, drains and ends.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;
use tokio::time::Instant;

use super::scheduler::{Scheduler, TaskId};
use super::state::TaskState;
use super::worker::TaskStage;
use crate::consumer::{Lease, Loan, Stage};
use crate::record::TopicPartition;

/// A partition number, and its topic unless all topics share a state.
pub(super) type TaskKey = (i32, Option<Arc<str>>);

pub(super) struct TaskSource {
    pub(super) lease: Arc<Lease>,
    /// For the latest records. It covers the earlier ones, and a revoke waits for it.
    pub(super) loan: Option<Loan>,
}

/// The consumer's side of one of the scheduler's tasks.
pub(super) struct AssignedTask {
    pub(super) id: TaskId,
    pub(super) sources: Vec<TaskSource>,
    pub(super) state: Option<Arc<TaskState>>,
    pub(super) stage: watch::Receiver<TaskStage>,
    /// When its workers are given up on, once it is draining.
    pub(super) grace_ends: Option<Instant>,
}

impl AssignedTask {
    pub(super) fn new(scheduler: &mut Scheduler, leases: Vec<Arc<Lease>>) -> Self {
        let (id, stage) = scheduler.handle_assigned();
        let sources = leases.into_iter().map(|lease| TaskSource { lease, loan: None }).collect();
        Self { id, sources, state: None, stage, grace_ends: None }
    }

    pub(super) fn stage(&self) -> TaskStage {
        *self.stage.borrow()
    }

    pub(super) fn source(&mut self, lease: &Arc<Lease>) -> Option<&mut TaskSource> {
        self.sources.iter_mut().find(|source| Arc::ptr_eq(&source.lease, lease))
    }

    /// Whether a partition is lost, or its position has jumped. Then nothing more may be committed.
    pub(super) fn is_broken(&self) -> bool {
        self.sources.iter().any(|source| match &source.loan {
            Some(loan) => !loan.continues(),
            None => source.lease.is_released(),
        })
    }

    pub(super) fn is_revoked(&self) -> bool {
        self.sources.iter().any(|source| source.lease.lock().stage() >= Stage::Revoking)
    }

    /// Makes the records that the scheduler still has come again.
    pub(super) fn rewind(&self, scheduler: &Scheduler) {
        for TaskSource { lease, loan } in &self.sources {
            if let Some((loan, first)) =
                loan.as_ref().zip(scheduler.first_offset(self.id, &lease.name, 0))
            {
                loan.nack(first, std::time::Duration::ZERO);
            }
        }
    }
}

pub(super) struct AssignedTasks {
    /// With state: the number of topics, whose partition N all belong to one task.
    topics_per_task: Option<usize>,
    pub(super) by_key: BTreeMap<TaskKey, AssignedTask>,
}

impl AssignedTasks {
    pub(super) fn new(topics_per_task: Option<usize>) -> Self {
        Self { topics_per_task, by_key: BTreeMap::new() }
    }

    pub(super) fn key(&self, name: &TopicPartition) -> TaskKey {
        (name.partition, self.topics_per_task.is_none().then(|| name.topic.clone()))
    }

    /// Holds back the partitions that have no task, and starts one where all of its own are there.
    pub(super) fn start_new(
        &mut self,
        scheduler: &mut Scheduler,
        leases: &[Arc<Lease>],
        may_start: impl Fn(i32) -> bool,
    ) {
        let mut waiting = BTreeMap::<_, Vec<_>>::new();
        for lease in leases {
            let key = self.key(&lease.name);
            match self.by_key.get_mut(&key).map(|task| (task.id, task.source(lease).is_some())) {
                Some((id, is_its)) => {
                    lease.lock().hold(!(is_its && scheduler.wants_input(id, &lease.name)))
                }
                None => waiting.entry(key).or_default().push(lease.clone()),
            }
        }
        for (key, leases) in waiting {
            let is_whole = leases.len() == self.topics_per_task.unwrap_or(1)
                && leases.iter().all(|lease| lease.lock().stage() == Stage::Owned);
            let starts = is_whole && may_start(key.0);
            leases.iter().for_each(|lease| lease.lock().hold(!starts));
            if starts {
                let task = AssignedTask::new(scheduler, leases);
                if self.topics_per_task.is_none() {
                    scheduler.handle_restored(task.id, None);
                }
                self.by_key.insert(key, task);
            }
        }
    }
}

//! The rules of a service: which record runs next, what its result means, and what a step commits.
//!
//! ```text
//! Delayed ─► Waiting ─► Running ─► Finished ─► Accepted ─► in a step ─► gone
//!               ▲          │          │
//!               └──────────┴──────────┘  a passing failure, or a read that does not hold
//! ```
//!
//! A task is the partitions that share one state, or one partition if there is no state. Its records
//! are numbered as they come. Those of one key run one after the other. Under exactly-once they are
//! accepted in the order of their numbers, so that a step is a prefix of each partition.
//!
//! What a worker has done waits here until its step has committed. So workers go on during a commit,
//! and a step that fails is sent again without running them again.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, RandomState};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use super::input::Input;
use super::job::{Effects, Job, Jobs, KeyHash};
use super::letters::{read_retry, retry};
use super::settings::ServiceSettings;
use super::state::TaskState;
use super::worker::{Context, Failure, TaskStage};
use crate::codec::outage::{OUTAGE_PAUSE, is_outage};
use crate::config::FOREVER;
use crate::error::{Error, Result};
use crate::record::{RecordList, TopicPartition};
use crate::task::earliest;

/// About what a record costs here beside its bytes.
pub(super) const RECORD_OVERHEAD: usize = 400;

/// The time by both clocks. Another instance must be able to read when a retry is due.
#[derive(Debug, Clone, Copy)]
pub(super) struct Moment {
    pub(super) instant: Instant,
    pub(super) unix_millis: i64,
}

/// Never used twice, so nothing that is left from a task can act on its successor.
pub(super) type TaskId = u64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct JobId {
    pub(super) task: TaskId,
    pub(super) number: u64,
}

/// A record of a step.
pub(super) struct StepEntry {
    pub(super) id: JobId,
    /// Where it was read, which for a retry is not its own partition.
    pub(super) offset: i64,
    pub(super) effects: Arc<Effects>,
}

struct Task {
    stage: TaskStage,
    watchers: watch::Sender<TaskStage>,
    state: Option<Arc<TaskState>>,
    /// From retry topics, until they are due.
    delayed: BTreeMap<TopicPartition, VecDeque<(Instant, Job)>>,
    jobs: Jobs,
    next_number: u64,
    last_of_key: HashMap<u64, u64, BuildHasherDefault<KeyHash>>,
    ready: BTreeSet<u64>,
    backing_off: BTreeSet<(Instant, u64)>,
    running: usize,
    /// The record that found the Schema Registry down. Only it runs, until it gets further.
    awaits_registry: Option<u64>,
    /// The record whose turn it is to be accepted.
    turn: u64,
    accepted: VecDeque<u64>,
    input_bytes: usize,
    effect_bytes: usize,
}

impl Task {
    fn add(&mut self, job: Job) {
        let number = self.next_number;
        self.next_number += 1;
        let before = job.key.and_then(|key| self.last_of_key.insert(key, number));
        match before.and_then(|before| self.jobs.get_mut(before)) {
            Some(before) => before.next_of_key = Some(number),
            None => _ = self.ready.insert(number),
        }
        self.input_bytes += job.input.size() + RECORD_OVERHEAD;
        self.jobs.0.push_back(Job { number, ..job });
    }

    fn handle_time(&mut self, now: Instant) {
        while self.backing_off.first().is_some_and(|(due, _)| *due <= now) {
            self.ready.extend(self.backing_off.pop_first().map(|(_, number)| number));
        }
        let mut due = Vec::new();
        self.delayed.retain(|_, queue| {
            let count = queue.iter().take_while(|(time, _)| *time <= now).count();
            due.extend(queue.drain(..count).map(|(_, job)| job));
            !queue.is_empty()
        });
        due.into_iter().for_each(|job| self.add(job));
    }

    /// The oldest record always may, so that finished ones behind it cannot hold it up for ever.
    fn next_to_run(&self, room: usize) -> Option<u64> {
        if let Some(number) = self.awaits_registry {
            return self.ready.get(&number).copied().filter(|_| self.stage == TaskStage::Running);
        }
        let number = *self.ready.first().filter(|_| self.stage == TaskStage::Running)?;
        let is_oldest = || self.jobs.0.front().is_some_and(|first| first.number == number);
        (self.effect_bytes < room || is_oldest()).then_some(number)
    }

    fn set_effects(&mut self, number: u64, effects: Option<Effects>) {
        let Some(job) = self.jobs.get_mut(number) else { return };
        self.effect_bytes += effects.as_ref().map_or(0, |new| new.size);
        let old = std::mem::replace(&mut job.effects, effects.map(Arc::new));
        self.effect_bytes -= old.map_or(0, |old| old.size);
    }

    fn release_key(&mut self, number: u64) {
        let Some(job) = self.jobs.get_mut(number) else { return };
        match (job.key.take(), job.next_of_key) {
            (Some(_), Some(next)) => _ = self.ready.insert(next),
            (Some(key), None) => _ = self.last_of_key.remove(&key),
            (None, _) => {}
        }
    }

    /// Accepts the finished records whose turn has come.
    fn accept_in_order(&mut self) -> Result<()> {
        while let Some(effects) = self.jobs.get(self.turn).and_then(|job| job.effects.clone()) {
            if !self.state.as_ref().map_or(Ok(true), |state| state.apply(&effects.state))? {
                self.set_effects(self.turn, None);
                self.ready.insert(self.turn);
                // Its failures, too, may have come from what it read.
                self.jobs.get_mut(self.turn).into_iter().for_each(|job| job.failures = 0);
                break;
            }
            effects.fatal.clone().map_or(Ok(()), Err)?;
            self.accepted.push_back(self.turn);
            self.turn += 1;
        }
        Ok(())
    }
}

pub(super) struct Scheduler {
    settings: Arc<ServiceSettings>,
    retry_topics: Vec<String>,
    retry_partitions: usize,
    hasher: RandomState,
    tasks: BTreeMap<TaskId, Task>,
    next_task: TaskId,
    /// The tasks that may have a record to run, which take turns.
    runnable: BTreeSet<TaskId>,
    last_run: TaskId,
    last_in_step: TaskId,
}

impl Scheduler {
    pub(super) fn new(settings: Arc<ServiceSettings>, retry_partitions: usize) -> Self {
        Self {
            retry_topics: settings.retry_topics().collect(),
            retry_partitions,
            settings,
            hasher: RandomState::new(),
            tasks: BTreeMap::new(),
            next_task: 1,
            runnable: BTreeSet::new(),
            last_run: 0,
            last_in_step: 0,
        }
    }

    /// The task takes input at once, and runs it after [`handle_restored`](Self::handle_restored).
    pub(super) fn handle_assigned(&mut self) -> (TaskId, watch::Receiver<TaskStage>) {
        let (id, (watchers, watcher)) = (self.next_task, watch::channel(TaskStage::Restoring));
        self.next_task += 1;
        let (delayed, jobs, last_of_key, ready, backing_off, accepted) = Default::default();
        let task = Task {
            stage: TaskStage::Restoring,
            watchers,
            state: None,
            delayed,
            jobs,
            next_number: 0,
            last_of_key,
            ready,
            backing_off,
            running: 0,
            awaits_registry: None,
            turn: 0,
            accepted,
            input_bytes: 0,
            effect_bytes: 0,
        };
        self.tasks.insert(id, task);
        (id, watcher)
    }

    pub(super) fn handle_restored(&mut self, id: TaskId, state: Option<Arc<TaskState>>) {
        self.tasks.get_mut(&id).into_iter().for_each(|task| task.state = state.clone());
        self.handle_stage(id, TaskStage::Running);
    }

    pub(super) fn handle_stage(&mut self, id: TaskId, stage: TaskStage) {
        if let Some(task) = self.tasks.get_mut(&id).filter(|task| task.stage < stage) {
            task.stage = stage;
            task.watchers.send_replace(stage);
            self.runnable.insert(id);
        }
    }

    /// Forgets the task with all that it has not committed.
    pub(super) fn handle_removed(&mut self, id: TaskId) {
        self.handle_stage(id, TaskStage::Closed);
        self.tasks.remove(&id);
    }

    pub(super) fn handle_input(&mut self, now: Moment, id: TaskId, record: Input) -> Result<()> {
        let Some(task) = self.tasks.get_mut(&id) else { return Ok(()) };
        let retries =
            self.retry_topics.iter().position(|it| it == record.topic()).map_or(0, |it| it + 1);
        let retry_source =
            (retries > 0).then(|| Box::new((record.topic_partition().clone(), record.offset())));
        let (input, due) = if retries > 0 { read_retry(&record)? } else { (record, 0) };
        let key = input.key().map(|key| self.hasher.hash_one(key));
        let job = Job {
            number: 0,
            input,
            retry_source,
            retries,
            failures: 0,
            key,
            next_of_key: None,
            effects: None,
        };
        if retries > 0 {
            let wait =
                Duration::from_millis(due.saturating_sub(now.unix_millis).max(0).unsigned_abs());
            task.delayed
                .entry(job.source().0.clone())
                .or_default()
                .push_back((now.instant + wait.min(FOREVER), job));
        } else {
            task.add(job);
        }
        self.runnable.insert(id);
        Ok(())
    }

    pub(super) fn handle_time(&mut self, now: Instant) {
        for (id, task) in &mut self.tasks {
            task.handle_time(now);
            if !task.ready.is_empty() {
                self.runnable.insert(*id);
            }
        }
    }

    pub(super) fn wake_at(&self) -> Option<Instant> {
        earliest(self.tasks.values().flat_map(|task| {
            let delayed = task.delayed.values().map(|queue| queue.front().map(|(due, _)| *due));
            delayed.chain([task.backing_off.first().map(|(due, _)| *due)])
        }))
    }

    /// The next record for a worker. [`handle_result`](Self::handle_result) must follow.
    pub(super) fn poll_run(&mut self) -> Option<(JobId, Input, Context)> {
        let room = self.room();
        loop {
            let id = *self.runnable.range(self.last_run + 1..).next().or(self.runnable.first())?;
            let next =
                self.tasks.get_mut(&id).and_then(|task| Some((task.next_to_run(room)?, task)));
            let Some((number, task)) = next else {
                self.runnable.remove(&id);
                continue;
            };
            task.ready.remove(&number);
            (task.running, self.last_run) = (task.running + 1, id);
            let context = Context::new(task.state.clone(), number, task.watchers.subscribe());
            return Some((
                JobId { task: id, number },
                task.jobs.get(number)?.input.clone(),
                context,
            ));
        }
    }

    /// Fails if the service must stop. What is accepted by then can still be committed.
    pub(super) fn handle_result(
        &mut self,
        now: Moment,
        id: JobId,
        context: Context,
        result: Result<(), Failure>,
    ) -> Result<()> {
        let Some(task) = self.tasks.get_mut(&id.task) else { return Ok(()) };
        let (stage, settings) = (task.stage, &*self.settings);
        task.running -= 1;
        let Some(job) = task.jobs.get_mut(id.number) else { return Ok(()) };
        let Context { output, mut state, .. } = context;
        state.error.take().map_or(Ok(()), Err)?;
        if task.awaits_registry.take_if(|number| *number == id.number).is_some() {
            self.runnable.insert(id.task);
        }
        let effects = match result {
            Ok(()) => Effects::new(output, state),
            Err(Failure { cause, .. }) if is_outage(&*cause) => {
                tracing::warn!(record = job.input.id(), %cause, "the partition waits");
                task.awaits_registry.get_or_insert(id.number);
                task.backing_off.insert((now.instant + OUTAGE_PAUSE, id.number));
                return Ok(());
            }
            Err(Failure { is_permanent: false, .. }) if stage != TaskStage::Running => {
                return Ok(());
            }
            Err(Failure { cause, is_permanent }) => {
                job.failures += 1;
                tracing::warn!(record = job.input.id(), job.failures, is_permanent, %cause, "the worker failed");
                if !is_permanent && job.failures < settings.attempts() {
                    task.backing_off
                        .insert((now.instant + settings.backoff.after(job.failures), id.number));
                    return Ok(());
                }
                let state = state.without_changes();
                match settings.retry_delays.get(job.retries).filter(|_| !is_permanent) {
                    Some(delay) => {
                        let due = now.unix_millis.saturating_add(delay.as_millis() as i64);
                        let record =
                            retry(&job.input, settings.retry_topic(job.retries + 1), due, &cause);
                        let partition = job.source().0.partition % self.retry_partitions as i32;
                        Effects::new(RecordList::of(record.partition(partition)), state)
                    }
                    None => Effects::given_up(
                        settings,
                        &job.input,
                        state,
                        Failure { cause, is_permanent },
                    ),
                }
            }
        };
        self.runnable.insert(id.task);
        if effects.fatal.is_none() {
            task.release_key(id.number);
        }
        if !settings.exactly_once {
            effects.fatal.clone().map_or(Ok(()), Err)?;
            task.accepted.push_back(id.number);
        } else if let Some(state) = task.state.as_ref().filter(|_| id.number != task.turn) {
            state.show_early(&effects.state);
        }
        task.set_effects(id.number, Some(effects));
        if settings.exactly_once { task.accept_in_order() } else { Ok(()) }
    }

    /// Up to so many accepted records. They stay until [`handle_committed`](Self::handle_committed).
    pub(super) fn poll_step(&mut self, most: usize) -> Vec<StepEntry> {
        let first = self.last_in_step + 1;
        let tasks = self.tasks.range(first..).chain(self.tasks.range(..first));
        let entries =
            tasks.filter(|(_, task)| task.stage < TaskStage::Closed).flat_map(|(id, task)| {
                task.accepted.iter().filter_map(|number| {
                    let (job, id) = (task.jobs.get(*number)?, JobId { task: *id, number: *number });
                    Some(StepEntry { id, offset: job.source().1, effects: job.effects.clone()? })
                })
            });
        let entries = Vec::from_iter(entries.take(most));
        self.last_in_step = entries.last().map_or(self.last_in_step, |last| last.id.task);
        entries
    }

    pub(super) fn handle_committed(&mut self, step: &[StepEntry]) {
        for entries in step.chunk_by(|a, b| a.id.task == b.id.task) {
            let last = entries[entries.len() - 1].id;
            let Some(task) = self.tasks.get_mut(&last.task) else { continue };
            for number in task.accepted.drain(..entries.len()) {
                let Some(job) = task.jobs.remove(number) else { continue };
                task.input_bytes -= job.input.size() + RECORD_OVERHEAD;
                task.effect_bytes -= job.effects.map_or(0, |effects| effects.size);
            }
            task.state.iter().for_each(|state| state.handle_commit(last.number));
            self.runnable.insert(last.task);
        }
    }

    /// The record's output or state can never be written, so it fails after all. The records behind it
    /// are checked again, as they may have read its changes.
    pub(super) fn handle_refused(&mut self, id: JobId, error: Error) -> Result<()> {
        let Some(task) = self.tasks.get_mut(&id.task) else { return Ok(()) };
        let job = task.jobs.get(id.number);
        let Some((input, old)) = job.and_then(|job| Some((&job.input, job.effects.as_ref()?)))
        else {
            return Ok(());
        };
        tracing::warn!(record = input.id(), %error, "the output is refused");
        let state = old.state.without_changes();
        let effects = match old.is_dead_letter {
            true => {
                let fatal = Some(error.context(format!("the dead letter of {}", input.id())));
                Effects { fatal, ..Effects::new(RecordList::default(), state) }
            }
            false => Effects::given_up(&self.settings, input, state, Failure::permanent(error)),
        };
        if let Some(fatal) = effects.fatal.clone().filter(|_| !self.settings.exactly_once) {
            task.accepted.retain(|number| *number != id.number);
            return Err(fatal);
        }
        task.set_effects(id.number, Some(effects));
        if !self.settings.exactly_once {
            return Ok(());
        }
        task.turn = std::mem::take(&mut task.accepted).front().copied().unwrap_or(task.turn);
        task.state.iter().for_each(|state| state.roll_back());
        self.runnable.insert(id.task);
        task.accept_in_order()
    }

    /// The memory that each task may hold for its input, and again for what workers have made of it.
    pub(super) fn room(&self) -> usize {
        self.settings.buffer_bytes.div_ceil(2 * self.tasks.len().max(1))
    }

    pub(super) fn wants_input(&self, id: TaskId, source: &TopicPartition) -> bool {
        self.has_room(id)
            && self.tasks.get(&id).is_some_and(|task| !task.delayed.contains_key(source))
    }

    pub(super) fn has_room(&self, id: TaskId) -> bool {
        self.tasks
            .get(&id)
            .is_some_and(|task| task.stage <= TaskStage::Running && task.input_bytes < self.room())
    }

    pub(super) fn input(&self, id: JobId) -> Option<&Input> {
        Some(&self.tasks.get(&id.task)?.jobs.get(id.number)?.input)
    }

    /// How many of its records still need a worker, or have one.
    pub(super) fn unfinished(&self, id: TaskId) -> usize {
        self.tasks.get(&id).map_or(0, |task| task.jobs.0.len() - task.accepted.len())
    }

    /// The first offset of this partition that is here, among the records from a number on.
    pub(super) fn first_offset(
        &self,
        id: TaskId,
        source: &TopicPartition,
        from: u64,
    ) -> Option<i64> {
        let task = self.tasks.get(&id)?;
        let delayed = task.delayed.get(source).into_iter().flatten().map(|(_, job)| job);
        let jobs = task.jobs.0.range(task.jobs.index(from)..).chain(delayed);
        jobs.map(Job::source).find(|(name, _)| *name == source).map(|(_, offset)| offset)
    }

    /// How many of its workers are running, and whether it has records to commit.
    pub(super) fn activity(&self, id: TaskId) -> (usize, bool) {
        self.tasks.get(&id).map_or((0, false), |task| (task.running, !task.accepted.is_empty()))
    }

    /// The number of records that are due and not committed, and the time of the oldest that is read
    /// for the first time.
    pub(super) fn backlog(&self) -> (usize, Option<i64>) {
        let oldest = |task: &Task| {
            task.jobs.0.iter().find(|job| job.retries == 0).map(|job| job.input.timestamp())
        };
        let count = self.tasks.values().map(|task| task.jobs.0.len()).sum();
        (count, self.tasks.values().filter_map(oldest).filter(|time| *time >= 0).min())
    }

    pub(super) fn awaits_registry(&self) -> bool {
        self.tasks.values().any(|task| task.awaits_registry.is_some())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tasks.values().all(|task| task.jobs.0.is_empty() && task.delayed.is_empty())
    }
}

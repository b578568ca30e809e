//! A service in a consumer group: one loop that reads input, runs workers, restores state and commits steps.

use std::collections::{BTreeMap, BTreeSet};
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::{JoinSet, yield_now};
use tokio::time::{Instant, timeout_at};
use tracing::Instrument;

use super::commit::{ServiceProducer, ServiceStep, StepEnd};
use super::health::{HEALTH_INTERVAL, Health, HealthReport, Unpublish};
use super::input::Input;
use super::scheduler::{RECORD_OVERHEAD, Scheduler, TaskId};
use super::settings::ServiceSettings;
use super::state::{Table, TaskState};
use super::tasks::AssignedTasks;
use super::topics::ServiceTopics;
use super::worker::{TaskStage, Worker};
use super::workers::{Workers, moment, unwind};
use crate::cluster::Pacer;
use crate::consumer::{Checkpoint, Consumer, PollLimit, Records, RenewalTimer};
use crate::error::{Error, Recovery, Result};
use crate::processor::{PartitionDoubt, StepSizer};
use crate::task::{SILENCE_LIMIT, Underway, alarm, earliest, unix_millis};

/// Records are read a few at a time, and only when the workers have run those before, so that they are
/// still in the processor's cache. Other partitions wait no longer than this for that.
const READ_RECORDS: usize = 256;
const LONGEST_UNREAD: Duration = Duration::from_millis(10);
/// Each has a consumer of its own.
const MOST_RESTORES: usize = 4;

type RestoreEnd = (TaskId, i32, Result<Arc<dyn Table>>);

/// What a service in a consumer group has when it has subscribed.
pub(super) struct Subscribed {
    pub(super) consumer: Consumer,
    pub(super) producer: ServiceProducer,
    pub(super) topics: ServiceTopics,
    pub(super) transaction_timeout: Duration,
}

pub(super) struct Runner<W> {
    settings: Arc<ServiceSettings>,
    topics: ServiceTopics,
    consumer: Consumer,
    scheduler: Scheduler,
    tasks: AssignedTasks,
    workers: Workers<W>,

    restores: JoinSet<RestoreEnd>,
    /// The partition numbers whose tables those have.
    restoring: BTreeSet<i32>,
    /// Kept through a rebalance, which often gives the same partitions back.
    idle_tables: BTreeMap<i32, Arc<dyn Table>>,

    /// It is in `step` while that is under way.
    producer: Option<ServiceProducer>,
    step: Underway<(ServiceProducer, ServiceStep, Instant, Result<StepEnd>)>,
    sizer: StepSizer,
    pacer: Pacer,
    renewal: RenewalTimer,
    /// Since when steps have been under way with no success.
    committing_since: Option<Instant>,
    last_progress: Option<Instant>,
    doubt: PartitionDoubt,

    health: Health,
    next_report: Instant,
    /// The deadline, and the reason if it is an error.
    stopping: Option<(Instant, Result<()>)>,
}

impl<W: Worker> Runner<W> {
    pub(super) fn new(
        parts: Subscribed,
        settings: Arc<ServiceSettings>,
        health: Health,
        worker: W,
    ) -> Self {
        let Subscribed { consumer, producer, topics, transaction_timeout } = parts;
        Self {
            scheduler: Scheduler::new(settings.clone(), topics.retry_partitions),
            tasks: AssignedTasks::new(topics.changelog.is_some().then_some(topics.sources.len())),
            workers: Workers::new(worker, &settings),
            restores: JoinSet::new(),
            restoring: BTreeSet::new(),
            idle_tables: BTreeMap::new(),
            producer: Some(producer),
            step: Underway::default(),
            sizer: StepSizer::new(settings.records_per_transaction, transaction_timeout),
            pacer: Pacer::default(),
            renewal: RenewalTimer::new(Instant::now()),
            committing_since: None,
            last_progress: None,
            doubt: PartitionDoubt::default(),
            next_report: Instant::now(),
            stopping: None,
            settings,
            topics,
            consumer,
            health,
        }
    }

    pub(super) async fn run(mut self, shutdown: impl Future<Output = ()>) -> Result<()> {
        let _goes_silent = Unpublish(self.health.clone());
        let (mut shutdown, mut records, mut is_at_end) = (pin!(shutdown), Records::empty(), false);
        let mut last_read = Instant::now();
        loop {
            let (changed, now) = (self.consumer.changed(), Instant::now());
            if is_at_end && self.scheduler.is_empty() {
                self.stop(Ok(()));
            }
            self.follow_assignment(now);
            self.scheduler.handle_time(now);
            let started = self.stopping.is_none().then(|| self.workers.start(&mut self.scheduler));
            let has_more_to_run = started.unwrap_or(Ok(false)).unwrap_or_else(|error| {
                self.stop(Err(error));
                true
            });
            self.start_step(now);
            self.report_health(now);
            let deadline = self.stopping.as_ref().map(|(deadline, _)| *deadline);
            let is_drained = self.tasks.by_key.is_empty() && self.producer.is_some();
            if let Some(deadline) = deadline.filter(|deadline| is_drained || *deadline <= now) {
                return self.close(deadline).await;
            }

            let graces =
                self.tasks.by_key.values().map(|task| task.grace_ends.filter(|end| *end > now));
            let times = [
                deadline,
                self.scheduler.wake_at(),
                self.pacer.wake_at(now),
                Some(self.next_report),
            ];
            let (wake_at, room) =
                (earliest(graces.chain(times)), self.scheduler.room().min(1 << 20));
            // Each turn of this loop looks at every task.
            let few = READ_RECORDS.max(16 * self.tasks.by_key.len());
            let mut limit =
                PollLimit { records: room.div_ceil(RECORD_OVERHEAD).min(few), bytes: room };
            let is_due = !has_more_to_run || last_read + LONGEST_UNREAD <= now;
            let reads = deadline.is_none() && !std::mem::take(&mut is_at_end) && is_due;
            last_read = if reads { now } else { last_read };
            let result = tokio::select! {
                biased;
                () = &mut shutdown, if deadline.is_none() => {
                    self.stop(Ok(()));
                    continue;
                }
                (producer, step, started, end) = self.step.next() => {
                    self.producer = Some(producer);
                    // After such an error no more can be committed.
                    self.handle_step_end(step, started, end?)
                }
                Some(joined) = self.restores.join_next() => unwind(joined).map_or(Ok(()), |end| self.handle_restored(end)),
                Some(first) = self.workers.next() => self.workers.handle_ended(first, &mut self.scheduler),
                more = poll_fn(|it| self.consumer.poller.poll_into(it, &mut limit, &mut records)), if reads => {
                    is_at_end = matches!(more, Ok(false));
                    self.handle_polled(more, &mut records)
                }
                () = changed => Ok(()),
                () = yield_now(), if has_more_to_run => Ok(()),
                () = alarm(wake_at) => Ok(()),
            };
            result.unwrap_or_else(|error| self.stop(Err(error)));
        }
    }

    /// The first error stays.
    fn stop(&mut self, reason: Result<()>) {
        let deadline = Instant::now() + self.settings.stop_timeout;
        let (_, result) = self.stopping.get_or_insert((deadline, Ok(())));
        *result = result.clone().and(reason);
    }

    async fn close(mut self, deadline: Instant) -> Result<()> {
        let reason = self.stopping.take().map_or(Ok(()), |(_, reason)| reason);
        let (limit, step) = (self.settings.stop_timeout, self.next_step(0, true));
        let closing = async {
            let Some(mut producer) = self.producer.filter(|_| self.tasks.by_key.is_empty()) else {
                return pending().await;
            };
            let renewed = producer.commit(&self.consumer, None, &step.unwrap_or_default()).await;
            let (producer, consumer) = (producer.close().await, self.consumer.close().await);
            renewed.and(producer).and(consumer)
        };
        reason.and(timeout_at(deadline, closing).await.unwrap_or_else(|_| Err(too_late(limit))))
    }

    fn follow_assignment(&mut self, now: Instant) {
        let (scheduler, settings) = (&mut self.scheduler, &self.settings);
        let (is_stopping, is_between_steps) = (self.stopping.is_some(), self.producer.is_some());
        self.tasks.by_key.retain(|(partition, _), task| {
            let is_broken = task.is_broken();
            if is_broken {
                scheduler.handle_stage(task.id, TaskStage::Closed);
            } else if is_stopping || task.is_revoked() {
                scheduler.handle_stage(task.id, TaskStage::Draining);
                let grace = settings.revoke_grace.min(if is_stopping {
                    settings.stop_timeout / 2
                } else {
                    Duration::MAX
                });
                task.grace_ends = earliest([task.grace_ends, Some(now + grace)]);
            }
            let (running, has_accepted) = scheduler.activity(task.id);
            let is_drained =
                task.grace_ends.is_some_and(|end| !has_accepted && (running == 0 || end <= now));
            // A step that is under way may yet change its table and its offsets.
            if !(task.stage() == TaskStage::Closed && is_between_steps || is_drained) {
                return true;
            }
            // Without transactions, what is acknowledged beyond an unfinished record stays so.
            if settings.exactly_once || task.stage() == TaskStage::Closed {
                task.rewind(scheduler);
            }
            scheduler.handle_removed(task.id);
            self.idle_tables
                .extend(task.state.take().map(|state| (*partition, state.table.clone())));
            false
        });
        let (leases, changelog) = (self.consumer.leases(), &self.topics.changelog);
        let has_changelog =
            |partition| changelog.as_ref().is_none_or(|it| (partition as usize) < it.partitions);
        self.tasks
            .start_new(scheduler, &leases, |partition| !is_stopping && has_changelog(partition));
        self.start_restores();
        if !self.idle_tables.is_empty() && self.consumer.is_stable() {
            self.idle_tables.retain(|number, table| {
                // One that a worker still holds could not be opened again.
                Arc::strong_count(table) > 1 || leases.iter().any(|it| it.name.partition == *number)
            });
        }
    }

    fn start_restores(&mut self) {
        let Some(changelog) = &self.topics.changelog else { return };
        for ((partition, _), task) in &self.tasks.by_key {
            let is_due =
                task.stage() == TaskStage::Restoring && self.restores.len() < MOST_RESTORES;
            if is_due && self.restoring.insert(*partition) {
                let (id, partition, stage) = (task.id, *partition, task.stage.clone());
                let cancelled = move || TaskStage::Draining.reached(stage.clone());
                let restore = changelog.clone().restore(
                    partition,
                    self.idle_tables.remove(&partition),
                    cancelled,
                );
                self.restores
                    .spawn(async move { (id, partition, restore.await) }.in_current_span());
            }
        }
    }

    fn handle_restored(&mut self, (id, partition, table): RestoreEnd) -> Result<()> {
        self.restoring.remove(&partition);
        let task = self.tasks.by_key.get_mut(&(partition, None));
        match task.filter(|task| task.id == id && task.stage() == TaskStage::Restoring) {
            Some(task) => {
                let table =
                    table.inspect_err(|_| self.scheduler.handle_stage(id, TaskStage::Closed))?;
                task.state =
                    self.topics.changelog.as_ref().map(|it| TaskState::new(table, &it.topic));
                self.scheduler.handle_restored(id, task.state.clone());
            }
            None => self.idle_tables.extend(table.ok().map(|table| (partition, table))),
        }
        Ok(())
    }

    fn handle_polled(&mut self, polled: Result<bool>, records: &mut Records) -> Result<()> {
        let (now, mut result) = (moment(), Ok(()));
        for (batch, loan) in records.drain() {
            let (name, key) = (loan.lease.name.clone(), self.tasks.key(&loan.lease.name));
            let task = self.tasks.by_key.get_mut(&key);
            let task = task.filter(|task| task.stage() <= TaskStage::Running && !task.is_broken());
            let Some((id, source)) =
                task.and_then(|task| Some((task.id, task.source(&loan.lease)?)))
            else {
                loan.nack(batch.first_offset().unwrap_or(0), Duration::ZERO);
                continue;
            };
            for input in Input::copies(&name, &batch) {
                let offset = input.offset();
                if let Err(error) = self.scheduler.handle_input(now, id, input) {
                    loan.nack(offset, Duration::ZERO);
                    self.scheduler.handle_stage(id, TaskStage::Draining);
                    result = Err(error);
                    break;
                }
            }
            source.loan = Some(loan);
        }
        match polled {
            Err(error) if error.recovery() == Recovery::Retry => {
                tracing::warn!(%error, "reading goes on")
            }
            polled => _ = polled?,
        }
        result
    }

    fn start_step(&mut self, now: Instant) {
        if self.producer.is_none() || !self.pacer.allows(now) {
            return;
        }
        let renews = self.settings.exactly_once && self.renewal.due() <= now;
        let Some(step) = self.next_step(self.sizer.records(), renews) else { return };
        let Some(mut producer) = self.producer.take() else { return };
        if renews {
            self.renewal.handle_started(now);
        }
        self.committing_since.get_or_insert(now);
        let (consumer, changelog) = (self.consumer.handle(), self.topics.changelog.clone());
        self.step.start(async move {
            let end = producer.commit(&consumer, changelog.as_deref(), &step).await;
            (producer, step, now, end)
        });
    }

    /// The identity is read first: if the leases hold after that, it is one under which they were ours.
    fn next_step(&mut self, most: usize, renews_offsets: bool) -> Option<ServiceStep> {
        let entries = self.scheduler.poll_step(most);
        if entries.is_empty() && !renews_offsets {
            return None;
        }
        let mut step = ServiceStep { entries, renews_offsets, ..ServiceStep::default() };
        if !self.settings.exactly_once {
            return Some(step);
        }
        let (member, mut checkpoint) = (self.consumer.group_identity()?, Checkpoint::default());
        let by_task = step.entries.chunk_by(|a, b| a.id.task == b.id.task).filter_map(<[_]>::last);
        let ends: BTreeMap<_, _> = by_task.map(|last| (last.id.task, last.id.number + 1)).collect();
        for lease in self.consumer.leases().iter() {
            let key = self.tasks.key(&lease.name);
            let Some(task) = self.tasks.by_key.get_mut(&key) else {
                checkpoint.add_handed_out(lease, None);
                continue;
            };
            if task.source(lease).is_some() && task.stage() != TaskStage::Closed {
                let from = ends.get(&task.id).copied().unwrap_or(0);
                checkpoint
                    .add_handed_out(lease, self.scheduler.first_offset(task.id, &lease.name, from));
                let state = task.state.clone().filter(|_| from > 0);
                step.states.extend(state.map(|state| (task.id, (key.0, state))));
            }
        }
        let mut tasks = self.tasks.by_key.values();
        let holds = tasks.all(|task| task.stage() == TaskStage::Closed || !task.is_broken());
        step.offsets = Some((member, checkpoint));
        holds.then_some(step)
    }

    fn handle_step_end(&mut self, step: ServiceStep, started: Instant, end: StepEnd) -> Result<()> {
        let (now, count) = (Instant::now(), step.entries.len());
        if step.renews_offsets && self.consumer.needs_renewal(now) {
            self.renewal.handle_failed(now);
        }
        match end.unless_excused(now, &mut self.doubt) {
            StepEnd::Committed => {
                if !self.settings.exactly_once {
                    self.acknowledge(&step);
                }
                self.scheduler.handle_committed(&step.entries);
                self.sizer.handle_commit(count, now - started);
                self.last_progress = self.last_progress.max((count > 0).then_some(now));
                self.committing_since = None;
                self.pacer.reset();
            }
            // Halving singles the record out.
            StepEnd::Refused(refused) if refused.len() > 1 => self.sizer.handle_refusal(count / 2),
            StepEnd::Refused(mut refused) => {
                let Some((id, error)) = refused.pop_first() else { return Ok(()) };
                self.sizer
                    .handle_refusal(step.entries.iter().take_while(|it| it.id != id).count() + 1);
                return self.scheduler.handle_refused(id, error);
            }
            StepEnd::Failed(error) => {
                tracing::warn!(%error, "the step is sent again");
                self.sizer.handle_abort(count, now - started);
                self.committing_since.take_if(|_| count == 0);
                self.pacer.fail(now, self.consumer.cluster().config().backoff);
            }
        }
        Ok(())
    }

    fn acknowledge(&self, step: &ServiceStep) {
        let loans = self
            .tasks
            .by_key
            .values()
            .filter_map(|task| Some((task.id, task.sources[0].loan.as_ref()?)));
        let loans: BTreeMap<_, _> = loans.collect();
        for entry in &step.entries {
            loans.get(&entry.id.task).map(|loan| loan.ack(entry.offset..entry.offset + 1));
        }
    }

    fn report_health(&mut self, now: Instant) {
        if now < self.next_report {
            return;
        }
        self.next_report = now + HEALTH_INTERVAL;
        if let Err(error) = self.topics.check_unchanged() {
            self.stop(Err(error));
        }
        let (leases, (in_hand, oldest)) = (self.consumer.leases(), self.scheduler.backlog());
        let started =
            self.tasks.by_key.values().filter(|task| task.stage() != TaskStage::Restoring);
        let started: usize = started.map(|task| task.sources.len()).sum();
        let restoring =
            self.topics.changelog.as_ref().map_or(0, |_| leases.len().saturating_sub(started));
        let inputs = leases.iter().filter(|lease| self.topics.is_input(lease.name.topic()));
        let is_connected = self.consumer.has_heard_within(now, SILENCE_LIMIT);
        self.committing_since.take_if(|_| in_hand == 0 && self.producer.is_some());
        let is_held_up = self.committing_since.is_some_and(|since| since + SILENCE_LIMIT <= now);
        let age = oldest.map_or(0, |oldest| unix_millis().saturating_sub(oldest).max(0));
        self.health.publish(Some(HealthReport {
            is_ready: is_connected
                && self.consumer.is_stable()
                && restoring == 0
                && !is_held_up
                && !self.scheduler.awaits_registry()
                && self.stopping.is_none(),
            is_connected,
            assigned: leases.len(),
            restoring,
            last_progress: self.last_progress.map(Instant::into_std),
            lag: inputs.filter_map(|lease| lease.lock().lag()).sum::<u64>() + in_hand as u64,
            lag_time: Duration::from_millis(age.unsigned_abs()),
        }));
    }
}

pub(super) fn too_late(limit: Duration) -> Error {
    let problem = format!("the service could not finish within its stop_timeout, {limit:?}");
    Error::timeout(problem).hint("the input that is not committed comes again")
}

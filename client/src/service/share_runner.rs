//! A service in a share group: one loop that takes records for idle workers, writes their output, and
//! then acknowledges them. All its records are in one task of the scheduler.

use std::collections::BTreeMap;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::yield_now;
use tokio::time::{Instant, timeout_at};

use super::commit::{ServiceStep, StepEnd, write_output};
use super::health::{HEALTH_INTERVAL, Health, HealthReport, Unpublish};
use super::input::Input;
use super::runner::too_late;
use super::scheduler::{Scheduler, TaskId};
use super::settings::ServiceSettings;
use super::worker::{TaskStage, Worker};
use super::workers::{Workers, moment};
use crate::error::{Recovery, Result};
use crate::processor::PartitionDoubt;
use crate::producer::Producer;
use crate::share::{ShareConsumer, ShareRecord};
use crate::task::{SILENCE_LIMIT, Underway, alarm, earliest, unix_millis};

/// After a step whose output could not be written.
const PAUSE: Duration = Duration::from_millis(100);

pub(super) struct ShareRunner<W> {
    settings: Arc<ServiceSettings>,
    consumer: ShareConsumer,
    producer: Producer,
    scheduler: Scheduler,
    task: TaskId,
    workers: Workers<W>,
    /// By their numbers in the scheduler.
    records: BTreeMap<u64, ShareRecord>,
    taken: u64,
    step: Underway<(ServiceStep, Result<StepEnd>)>,
    step_records: usize,
    paused_until: Option<Instant>,
    doubt: PartitionDoubt,
    /// Since when steps have been under way with no success.
    writing_since: Option<Instant>,
    last_progress: Option<Instant>,
    health: Health,
    next_report: Instant,
    /// Since when, and the reason if it is an error.
    stopping: Option<(Instant, Result<()>)>,
}

impl<W: Worker> ShareRunner<W> {
    pub(super) fn new(
        consumer: ShareConsumer,
        producer: Producer,
        settings: Arc<ServiceSettings>,
        health: Health,
        worker: W,
    ) -> Self {
        let mut scheduler = Scheduler::new(settings.clone(), 1);
        let (task, _) = scheduler.handle_assigned();
        scheduler.handle_restored(task, None);
        Self {
            workers: Workers::new(worker, &settings),
            records: BTreeMap::new(),
            taken: 0,
            step: Underway::default(),
            step_records: settings.records_per_transaction,
            paused_until: None,
            doubt: PartitionDoubt::default(),
            writing_since: None,
            last_progress: None,
            next_report: Instant::now(),
            stopping: None,
            settings,
            consumer,
            producer,
            scheduler,
            task,
            health,
        }
    }

    pub(super) async fn run(mut self, shutdown: impl Future<Output = ()>) -> Result<()> {
        let (_goes_silent, mut shutdown) = (Unpublish(self.health.clone()), pin!(shutdown));
        let limit = self.settings.stop_timeout;
        loop {
            let now = Instant::now();
            self.scheduler.handle_time(now);
            let started = self.workers.start(&mut self.scheduler);
            let has_more_to_run = started.map_err(|error| self.stop(Err(error))).unwrap_or(true);
            self.report_health(now);
            let since = self.stopping.as_ref().map(|(since, _)| *since);
            let (running, has_finished) = self.scheduler.activity(self.task);
            let grace_ends = since.map(|since| since + self.settings.revoke_grace.min(limit / 2));
            let is_drained =
                grace_ends.is_some_and(|end| !has_finished && (running == 0 || end <= now));
            let deadline = since.map(|since| since + limit);
            if let Some(deadline) = deadline.filter(|deadline| is_drained || *deadline <= now) {
                return self.close(deadline).await;
            }

            let unfinished = self.scheduler.unfinished(self.task);
            let has_room = since.is_none() && self.scheduler.has_room(self.task);
            let idle = self.settings.concurrency.saturating_sub(unfinished);
            let finished = self.taken - unfinished as u64;
            self.paused_until.take_if(|until| *until <= now);
            let may_write = has_finished && self.step.is_empty() && self.paused_until.is_none();
            let times = [deadline, grace_ends.filter(|end| *end > now), self.paused_until];
            let wake_at = earliest(
                times.into_iter().chain([self.scheduler.wake_at(), Some(self.next_report)]),
            );
            let result = tokio::select! {
                biased;
                () = &mut shutdown, if since.is_none() => {
                    self.stop(Ok(()));
                    continue;
                }
                // After such an error no more can be written.
                (step, end) = self.step.next() => self.handle_step_end(step, end?),
                Some(first) = self.workers.next() => self.workers.handle_ended(first, &mut self.scheduler),
                record = poll_fn(|it| self.consumer.poll_next(it, idle, finished)), if has_room && idle > 0 => {
                    self.handle_record(record)
                }
                // Only now, so that a step has all the records that were waiting.
                () = async {}, if may_write => {
                    self.start_step(now);
                    continue;
                }
                () = yield_now(), if has_more_to_run => Ok(()),
                () = alarm(wake_at) => Ok(()),
            };
            result.unwrap_or_else(|error| self.stop(Err(error)));
        }
    }

    /// The first error stays.
    fn stop(&mut self, reason: Result<()>) {
        self.scheduler.handle_stage(self.task, TaskStage::Draining);
        let (_, result) = self.stopping.get_or_insert((Instant::now(), Ok(())));
        *result = result.clone().and(reason);
    }

    async fn close(mut self, deadline: Instant) -> Result<()> {
        let reason = self.stopping.take().map_or(Ok(()), |(_, reason)| reason);
        let (_, is_unwritten) = self.scheduler.activity(self.task);
        self.scheduler.handle_removed(self.task);
        self.records.clear();
        let closing = async {
            // An acknowledgment that has failed is logged, and its record comes again.
            let _ = self.consumer.close().await;
            if is_unwritten { pending().await } else { self.producer.close().await }
        };
        let late = |_| Err(too_late(self.settings.stop_timeout));
        reason.and(timeout_at(deadline, closing).await.unwrap_or_else(late))
    }

    fn handle_record(&mut self, record: Result<ShareRecord>) -> Result<()> {
        let record = match record {
            Err(error) if error.recovery() == Recovery::Retry => {
                tracing::warn!(%error, "reading goes on");
                return Ok(());
            }
            record => record?,
        };
        let (place, fields) =
            ((record.topic_partition().clone(), record.offset()), [record.key(), record.value()]);
        let input = Input::new(place, record.timestamp(), fields, record.headers().iter());
        self.scheduler.handle_input(
            moment(),
            self.task,
            input.delivered(record.delivery_count()),
        )?;
        self.records.insert(self.taken, record);
        self.taken += 1;
        Ok(())
    }

    fn start_step(&mut self, now: Instant) {
        let step = ServiceStep {
            entries: self.scheduler.poll_step(self.step_records),
            ..ServiceStep::default()
        };
        let producer = self.producer.clone();
        self.writing_since.get_or_insert(now);
        self.step.start(async move {
            let end = write_output(&producer, &step).await;
            (step, end)
        });
    }

    fn handle_step_end(&mut self, step: ServiceStep, end: StepEnd) -> Result<()> {
        match end.unless_excused(Instant::now(), &mut self.doubt) {
            StepEnd::Committed => {
                for entry in &step.entries {
                    self.records
                        .remove(&entry.id.number)
                        .map(|mut it| it.acknowledge(entry.effects.ack));
                }
                self.scheduler.handle_committed(&step.entries);
                self.step_records =
                    self.step_records.saturating_mul(2).min(self.settings.records_per_transaction);
                (self.last_progress, self.writing_since) = (Some(Instant::now()), None);
            }
            // Halving singles the record out.
            StepEnd::Refused(refused) if refused.len() > 1 => {
                self.step_records = step.entries.len() / 2
            }
            StepEnd::Refused(refused) => {
                refused
                    .into_iter()
                    .try_for_each(|(id, error)| self.scheduler.handle_refused(id, error))?;
            }
            StepEnd::Failed(error) => {
                tracing::warn!(%error, "the step is sent again");
                self.paused_until = Some(Instant::now() + PAUSE);
            }
        }
        Ok(())
    }

    fn report_health(&mut self, now: Instant) {
        if now < self.next_report {
            return;
        }
        self.next_report = now + HEALTH_INTERVAL;
        let ((is_connected, assigned), (in_hand, oldest)) =
            (self.consumer.standing(now), self.scheduler.backlog());
        let is_held_up = self.writing_since.is_some_and(|since| since + SILENCE_LIMIT <= now);
        let age = oldest.map_or(0, |oldest| unix_millis().saturating_sub(oldest).max(0));
        self.health.publish(Some(HealthReport {
            is_ready: is_connected
                && assigned > 0
                && !is_held_up
                && !self.scheduler.awaits_registry()
                && self.stopping.is_none(),
            is_connected,
            assigned,
            restoring: 0,
            last_progress: self.last_progress.map(Instant::into_std),
            lag: in_hand as u64,
            lag_time: Duration::from_millis(age.unsigned_abs()),
        }));
    }
}

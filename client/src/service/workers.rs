//! Running the worker on the scheduler's records, up to the concurrency.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use tokio::task::{JoinError, JoinSet};
use tokio::time::Instant;
use tracing::Instrument;

use super::scheduler::{JobId, Moment, Scheduler};
use super::settings::ServiceSettings;
use super::worker::{Context, Failure, Worker, handle_within};
use crate::error::Result;
use crate::task::unix_millis;

/// Workers that need not wait run in the service's loop, for this long before it looks at anything else.
const TURN: Duration = Duration::from_millis(1);

type WorkerEnd = (JobId, Context, Result<(), Failure>);

pub(super) fn moment() -> Moment {
    Moment { instant: Instant::now(), unix_millis: unix_millis() }
}

pub(super) fn unwind<T>(joined: Result<T, JoinError>) -> Option<T> {
    joined.map_err(|error| error.try_into_panic().map(std::panic::resume_unwind)).ok()
}

/// An error of its methods stops the service.
pub(super) struct Workers<W> {
    worker: Arc<W>,
    waiting: JoinSet<WorkerEnd>,
    concurrency: usize,
    time_limit: Option<Duration>,
}

impl<W: Worker> Workers<W> {
    pub(super) fn new(worker: W, settings: &ServiceSettings) -> Self {
        let ServiceSettings { concurrency, time_limit, .. } = *settings;
        Self { worker: worker.into(), waiting: JoinSet::new(), concurrency, time_limit }
    }

    /// Tells whether more could run at once.
    pub(super) fn start(&mut self, scheduler: &mut Scheduler) -> Result<bool> {
        let now = moment();
        while now.instant.elapsed() < TURN {
            let has_room = self.waiting.len() < self.concurrency;
            let Some((id, input, mut context)) = has_room.then(|| scheduler.poll_run()).flatten()
            else {
                return Ok(false);
            };
            let (worker, limit) = (self.worker.clone(), self.time_limit);
            // A worker that never waits costs no task.
            let mut work = Box::pin(async move {
                let result = handle_within(&*worker, &input, &mut context, limit).await;
                (id, context, result)
            });
            match work.as_mut().poll(&mut std::task::Context::from_waker(Waker::noop())) {
                Poll::Pending => drop(self.waiting.spawn(work.in_current_span())),
                Poll::Ready((id, context, result)) => {
                    scheduler.handle_result(now, id, context, result)?
                }
            }
        }
        Ok(true)
    }

    pub(super) async fn next(&mut self) -> Option<WorkerEnd> {
        self.waiting.join_next().await.and_then(unwind)
    }

    /// Takes any others that have ended too.
    pub(super) fn handle_ended(
        &mut self,
        first: WorkerEnd,
        scheduler: &mut Scheduler,
    ) -> Result<()> {
        let (now, others) =
            (moment(), std::iter::from_fn(|| self.waiting.try_join_next().and_then(unwind)));
        let mut ended = [first].into_iter().chain(others);
        ended
            .try_for_each(|(id, context, result)| scheduler.handle_result(now, id, context, result))
    }
}

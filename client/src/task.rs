//! The few tools that every background task needs.

use std::future::{Future, poll_fn};
use std::pin::{Pin, pin};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::JoinError;
use tokio::time::{Instant, sleep_until};

/// The shortest time that a timer can wait.
pub(crate) const TICK: Duration = Duration::from_millis(1);

/// How long the cluster, or a service, may be silent and still count as healthy.
pub(crate) const SILENCE_LIMIT: Duration = Duration::from_secs(10);

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Only an application's callback can panic under one of our locks, and none is called while the
/// data is half changed.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Sleeps until the time, or for ever if there is none.
pub(crate) async fn alarm(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}

pub(crate) fn earliest(times: impl IntoIterator<Item = Option<Instant>>) -> Option<Instant> {
    times.into_iter().flatten().min()
}

/// Waits until `check` gives a value, looking again whenever `changed` wakes its waiters.
pub(crate) async fn until<T>(changed: &Notify, mut check: impl FnMut() -> Option<T>) -> T {
    loop {
        // Listening starts before the check, or a change between the two would be missed.
        let notified = pin!(changed.notified());
        if let Some(value) = check() {
            return value;
        }
        notified.await;
    }
}

/// Runs work that would keep the executor from heartbeats and the application's tasks on a thread for
/// blocking. The change of threads costs tens of microseconds, so it is for a millisecond's work or more.
pub(crate) async fn offload<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and drops the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Runs the futures side by side, and gives their results in the order in which they finish.
pub(crate) async fn join_all<T>(futures: Vec<impl Future<Output = T>>) -> Vec<T> {
    let (mut running, mut results) =
        (Vec::from_iter(futures.into_iter().map(Box::pin)), Vec::new());
    poll_fn(|context| {
        running
            .retain_mut(|it| it.as_mut().poll(context).map(|one| results.push(one)).is_pending());
        if running.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
    results
}

/// The I/O that a task has under way. It is polled in the order in which it was started, and ends
/// with the task.
pub(crate) struct Underway<T>(Vec<BoxFuture<'static, T>>);

impl<T> Default for Underway<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Underway<T> {
    pub(crate) fn start(&mut self, future: impl Future<Output = T> + Send + 'static) {
        self.0.push(Box::pin(future));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The next result. With nothing under way it never comes.
    pub(crate) async fn next(&mut self) -> T {
        poll_fn(|context| {
            for index in 0..self.0.len() {
                if let Poll::Ready(result) = self.0[index].as_mut().poll(context) {
                    drop(self.0.remove(index));
                    return Poll::Ready(result);
                }
            }
            Poll::Pending
        })
        .await
    }
}

pub(crate) fn unix_millis() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as i64)
}

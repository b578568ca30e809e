//! The one retry policy: transient failures are tried again after a back-off, until a deadline.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::state::Cluster;
use crate::config::Backoff;
use crate::error::{Error, Result};
use crate::task::TICK;

impl Cluster {
    /// Repeats `attempt` for up to the operation timeout.
    pub(crate) async fn retry<T, F>(&self, mut attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let limit = self.config().operation_timeout;
        let mut last = None;
        let attempts = async {
            let mut failures = 0;
            loop {
                match attempt().await {
                    Err(error) if error.is_transient() => {
                        self.note_retry(&error);
                        last = Some(error);
                        failures += 1;
                        sleep(self.config().backoff.after(failures)).await;
                    }
                    result => return result,
                }
            }
        };
        let finished = timeout(limit, attempts).await;
        finished.unwrap_or_else(|_| Err(Error::gave_up(limit, last)))
    }

    pub(crate) fn note_retry(&self, error: &Error) {
        self.meters().retries.add(1);
        tracing::info!(%error, "retrying");
    }
}

/// The same policy for a state machine, which is told the time and cannot sleep.
#[derive(Debug, Clone, Default)]
pub(crate) struct Pacer {
    failures: u32,
    not_before: Option<Instant>,
}

impl Pacer {
    pub(crate) fn fail(&mut self, now: Instant, backoff: Backoff) {
        self.failures = self.failures.saturating_add(1);
        // A timer would round a shorter wait up to a millisecond or two.
        let wait = Some(backoff.after(self.failures)).filter(|wait| *wait >= TICK / 2);
        self.not_before = wait.map(|wait| now + wait);
    }

    /// Ends this wait, but a further failure still waits longer.
    pub(crate) fn skip_wait(&mut self) {
        self.not_before = None;
    }

    pub(crate) fn reset(&mut self) {
        *self = Self::default();
    }

    pub(crate) fn allows(&self, now: Instant) -> bool {
        self.wake_at(now).is_none()
    }

    /// When the wait ends, if that is still to come.
    pub(crate) fn wake_at(&self, now: Instant) -> Option<Instant> {
        self.not_before.filter(|time| *time > now)
    }
}

/// Work with no end, such as fetching, has no deadline. A failure that lasts is still worth telling.
#[derive(Debug, Default)]
pub(crate) struct FailureStreak {
    since: Option<Instant>,
}

impl FailureStreak {
    /// Gives the error to report each time that failures have gone on for `limit`.
    pub(crate) fn note(&mut self, now: Instant, limit: Duration, error: Error) -> Option<Error> {
        let since = *self.since.get_or_insert(now);
        (now >= since + limit).then(|| {
            self.since = Some(now);
            error.context(format!("still failing after {limit:?}")).timed_out()
        })
    }

    pub(crate) fn clear(&mut self) {
        self.since = None;
    }
}

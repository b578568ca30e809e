//! How many records to acquire. A lock runs while its record waits, and keeps it from other members.

use std::time::Duration;

use tokio::time::Instant;

/// A member takes about as many records as it finishes in twice this time.
const WINDOW: Duration = Duration::from_millis(100);

/// What an application that waits for records can take.
#[derive(Debug, Clone, Copy)]
pub(super) struct Demand {
    pub(super) idle_workers: usize,
    /// From its [`Pace`].
    pub(super) soon: usize,
    pub(super) most: usize,
}

impl Demand {
    pub(super) fn of_each(self, brokers: usize) -> usize {
        self.idle_workers.div_ceil(brokers.max(1)).max(self.soon).min(self.most).max(1)
    }
}

/// How fast the application is while it has records. Time spent waiting for them does not count, so a
/// long round trip does not keep fetches small.
#[derive(Debug, Default)]
pub(super) struct Pace {
    /// When records last came after a wait, and how many were finished by then.
    since: Option<(Instant, u64)>,
    is_waiting: bool,
}

impl Pace {
    #[inline]
    pub(super) fn handle_record(&mut self, now: impl FnOnce() -> Instant, finished: u64) {
        if std::mem::take(&mut self.is_waiting) {
            self.since = Some((now(), finished));
        }
    }

    /// The application has run out of records. Gives how many more it will finish soon.
    pub(super) fn handle_wait(&mut self, now: Instant, finished: u64) -> usize {
        self.is_waiting = true;
        let Some((since, before)) = self.since else { return 0 };
        let share = WINDOW.div_duration_f64((now - since).max(WINDOW));
        (2.0 * share * (finished - before) as f64) as usize
    }
}

//! When to look for offsets that must be committed again lest they expire.

use std::time::Duration;

use tokio::time::Instant;

use crate::consumer::partition::RENEWAL_INTERVAL;

/// After a failure, so that a few short outages do not add up to the shortest retention.
const RENEWAL_RETRY: Duration = Duration::from_secs(2);

pub(crate) struct RenewalTimer(Instant);

impl RenewalTimer {
    pub(crate) fn new(now: Instant) -> Self {
        Self(now + RENEWAL_INTERVAL)
    }

    pub(crate) fn due(&self) -> Instant {
        self.0
    }

    pub(crate) fn handle_started(&mut self, now: Instant) {
        self.0 = now + RENEWAL_INTERVAL;
    }

    pub(crate) fn handle_failed(&mut self, now: Instant) {
        self.0 = now + RENEWAL_RETRY;
    }
}

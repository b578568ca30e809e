//! When a background task should ask for metadata again.

use std::time::Duration;

use tokio::time::Instant;

use crate::config::{Backoff, ClientConfig};

/// Refreshes come at the maximum age, and soon after a doubt. Doubts that persist are paced by the
/// back-off, so that an outage does not become a storm of requests.
#[derive(Debug)]
pub(crate) struct MetadataWatch {
    max_age: Duration,
    backoff: Backoff,
    answered: Instant,
    asking: bool,
    doubted: bool,
    doubts_in_a_row: u32,
    pause: Duration,
}

impl MetadataWatch {
    pub(crate) fn new(now: Instant, config: &ClientConfig) -> Self {
        Self {
            max_age: config.metadata_max_age,
            backoff: config.backoff,
            answered: now,
            asking: false,
            doubted: false,
            doubts_in_a_row: 0,
            pause: Duration::ZERO,
        }
    }

    pub(crate) fn doubt(&mut self) {
        self.doubted = true;
    }

    /// Whether to ask now. If so, [`handle_reply`](Self::handle_reply) must follow.
    pub(crate) fn poll_refresh(&mut self, now: Instant) -> bool {
        if self.wake_at().is_none_or(|due| due > now) {
            return false;
        }
        let persists = self.doubted && now < self.answered + 2 * self.backoff.longest;
        self.doubts_in_a_row = if persists { self.doubts_in_a_row.saturating_add(1) } else { 0 };
        (self.asking, self.doubted) = (true, false);
        true
    }

    pub(crate) fn handle_reply(&mut self, now: Instant) {
        (self.asking, self.answered) = (false, now);
        self.pause = self.backoff.after(self.doubts_in_a_row);
    }

    pub(crate) fn wake_at(&self) -> Option<Instant> {
        let wait = if self.doubted { self.pause } else { self.max_age.max(self.pause) };
        (!self.asking).then(|| self.answered + wait)
    }
}

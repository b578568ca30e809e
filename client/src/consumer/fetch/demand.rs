//! What the partitions want of a broker.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::session::Want;
use crate::consumer::lease::Lease;
use crate::consumer::progress::Version;

/// A wait that is too short to be worth a new connection.
pub(super) const SHORT_WAIT: Duration = Duration::from_millis(50);

/// One partition's part in a fetch.
pub(super) struct Question {
    pub(super) lease: Arc<Lease>,
    pub(super) version: Version,
    pub(super) want: Want,
    pub(super) to_follower: bool,
    pub(super) last_served: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Demand {
    pub(super) questions: Vec<Question>,
    /// Some partition is left out for having enough, and will soon want more.
    pub(super) has_full_partition: bool,
    /// When the first partition that is left out for a delay or a back-off will want more.
    pub(super) grows_at: Option<Instant>,
    /// Some partition is known to have records at the broker, so the reply will come at once.
    pub(super) has_backlog: bool,
    /// Some partition has nothing to hand out.
    pub(super) has_empty_partition: bool,
    /// Some partition is missing from the fetch under way.
    pub(super) is_urgent: bool,
    pub(super) shuns_followers: bool,
}

impl Demand {
    /// Whether it only looks for news of idle partitions while a busy one is being read. A long
    /// poll for them would keep the busy one waiting.
    pub(super) fn is_only_a_check(&self) -> bool {
        self.has_full_partition && !self.has_backlog
    }

    /// How long the broker may wait for records without holding up a partition that is left out.
    pub(super) fn patience(&self, now: Instant) -> Duration {
        if self.has_full_partition {
            return if self.has_backlog { SHORT_WAIT } else { Duration::ZERO };
        }
        // The wire has whole milliseconds, and a reply that came early would only be asked for again.
        self.grows_at.map_or(Duration::MAX, |time| time - now + Duration::from_millis(1))
    }
}

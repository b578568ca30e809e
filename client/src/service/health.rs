//! How a service is doing, for probes and dashboards.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use crate::task::{SILENCE_LIMIT, lock};

pub(super) const HEALTH_INTERVAL: Duration = Duration::from_millis(500);

/// A handle to a [`Service`](super::Service)'s health. Reading it takes one lock and sends nothing.
#[derive(Debug, Clone, Default)]
pub struct Health(Arc<Mutex<Option<(Instant, HealthReport)>>>);

/// A service's health, as of the last half second.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct HealthReport {
    /// It is running, connected and in its group, restores nothing, waits for no Schema Registry, and no
    /// commit has been waiting for 10 s. A slow worker does not change this: see [`lag_time`](Self::lag_time).
    pub is_ready: bool,
    /// The group's coordinator has answered in the last 10 s, or in three heartbeat intervals if
    /// those are longer.
    pub is_connected: bool,
    /// The partitions that it owns, those of retry topics included.
    pub assigned: usize,
    /// Those of them that wait for their state.
    pub restoring: usize,
    /// When records were last committed.
    pub last_progress: Option<std::time::Instant>,
    /// The offsets of its input partitions that are still to be committed, as the latest fetch saw it.
    /// A member of a share group knows only of the records that it holds.
    pub lag: u64,
    /// The age, by its timestamp, of the oldest input that is read and not committed.
    pub lag_time: Duration,
}

impl Health {
    /// Before the service runs and after it has stopped, all of it is false or zero.
    pub fn report(&self) -> HealthReport {
        let Some((time, report)) = lock(&self.0).clone() else { return HealthReport::default() };
        // A worker that blocks its thread also keeps the service from reporting.
        HealthReport { is_ready: report.is_ready && time.elapsed() < SILENCE_LIMIT, ..report }
    }

    pub(super) fn publish(&self, report: Option<HealthReport>) {
        *lock(&self.0) = report.map(|report| (Instant::now(), report));
    }
}

/// However the service ends, its health does not stay as it was.
pub(super) struct Unpublish(pub(super) Health);

impl Drop for Unpublish {
    fn drop(&mut self) {
        self.0.publish(None);
    }
}

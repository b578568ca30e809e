//! A round of faults, and what they can get at.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use klamm::admin::Admin;
use klamm_fixtures::Sandbox;
use klamm_proxy::Proxy;
use tokio::time::{Instant, sleep_until};

use super::connections::Connections;
use crate::commands::verify::crew::Crew;
use crate::commands::verify::history::Event;
use crate::commands::verify::job::Prefix;
use crate::commands::verify::journal::Journal;

pub(in crate::commands::verify) struct Round<'a> {
    /// None for somebody's own cluster, whose brokers are left alone.
    pub(in crate::commands::verify) sandbox: Option<&'a Arc<Sandbox>>,
    pub(in crate::commands::verify) proxy: &'a Proxy,
    pub(in crate::commands::verify) connections: &'a Connections,
    pub(in crate::commands::verify) admin: &'a Admin,
    pub(in crate::commands::verify) brokers: &'a [i32],
    pub(in crate::commands::verify) crew: &'a Crew,
    pub(in crate::commands::verify) prefix: &'a Prefix,
    pub(in crate::commands::verify) journal: &'a Journal,
    pub(in crate::commands::verify) end: Instant,
}

impl Round<'_> {
    pub(super) fn time_left(&self) -> Duration {
        self.end.saturating_duration_since(Instant::now())
    }

    /// No wait goes past the end of the round.
    pub(super) async fn wait(&self, time: Duration) {
        sleep_until(self.end.min(Instant::now() + time)).await;
    }

    /// Only a fault that has really struck is recorded.
    pub(super) fn record(&self, kind: &str, detail: impl Display) {
        self.journal.record(Event::Fault { kind: kind.into(), detail: detail.to_string() });
    }
}

pub(super) fn seconds(rng: &mut Rng, least: f64, most: f64) -> Duration {
    Duration::from_secs_f64(least + (most - least) * rng.f64())
}

pub(super) fn one_of<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

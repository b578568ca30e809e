//! The faults. Several lanes run side by side, each with one fault at a time and its own random
//! numbers. So a seed fixes each lane's choices, while their timing depends on the machine.

mod brokers;
mod clients;
mod network;

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use klamm::admin::Admin;
use klamm_fixtures::{Proxy, Sandbox};
use tokio::time::{Instant, sleep_until};

use super::crew::Crew;
use super::history::Event;
use super::journal::Journal;
use super::workload::Prefix;

/// What the faults can get at.
pub(super) struct Faults<'a> {
    /// None for somebody's own cluster, whose brokers are left alone.
    pub(super) sandbox: Option<&'a Arc<Sandbox>>,
    pub(super) proxy: &'a Proxy,
    pub(super) admin: &'a Admin,
    pub(super) crew: &'a Crew,
    pub(super) prefix: &'a Prefix,
    pub(super) journal: &'a Journal,
    pub(super) end: Instant,
}

impl Faults<'_> {
    /// Returns when the time is up and every fault has been undone.
    pub(super) async fn run(&self, rng: &mut Rng) -> Result<()> {
        let network = async |rng: &mut Rng| {
            network::strike(self, rng).await;
            Ok(())
        };
        tokio::try_join!(
            self.lane(rng.fork(), 2.0, network),
            self.lane(rng.fork(), 4.0, network),
            self.lane(rng.fork(), 4.0, async |rng| clients::strike(self, rng).await),
            self.lane(rng.fork(), 12.0, async |rng| match self.sandbox {
                Some(sandbox) => brokers::strike(self, sandbox, rng).await,
                None => Ok(()),
            }),
        )?;
        Ok(())
    }

    async fn lane(
        &self,
        mut rng: Rng,
        longest_calm: f64,
        strike: impl AsyncFn(&mut Rng) -> Result<()>,
    ) -> Result<()> {
        loop {
            self.wait(seconds(&mut rng, longest_calm / 4.0, longest_calm)).await;
            if Instant::now() >= self.end {
                return Ok(());
            }
            strike(&mut rng.fork()).await?;
        }
    }

    /// No wait goes past the end of the run.
    async fn wait(&self, time: Duration) {
        sleep_until(self.end.min(Instant::now() + time)).await;
    }

    /// Only a fault that has really struck is recorded.
    fn record(&self, kind: &str, detail: impl Display) {
        self.journal.record(Event::Fault { kind: kind.into(), detail: detail.to_string() });
    }
}

fn seconds(rng: &mut Rng, least: f64, most: f64) -> Duration {
    Duration::from_secs_f64(least + (most - least) * rng.f64())
}

fn one_of<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

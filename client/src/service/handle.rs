//! A service that has joined its group.

use std::fmt;
use std::future::pending;
use std::sync::Arc;

use tracing::Instrument;

use super::health::Health;
use super::runner::{Runner, Subscribed};
use super::settings::ServiceSettings;
use super::share_runner::ShareRunner;
use super::worker::Worker;
use crate::error::Result;
use crate::producer::Producer;
use crate::share::ShareConsumer;

pub(super) enum ServiceMember {
    OfConsumerGroup(Box<Subscribed>),
    OfShareGroup(ShareConsumer, Producer),
}

/// A member of its group, ready to [`run`](Self::run) a worker.
#[must_use = "a service does nothing until it runs"]
pub struct Service {
    pub(super) member: ServiceMember,
    pub(super) settings: Arc<ServiceSettings>,
    pub(super) health: Health,
}

impl Service {
    /// A handle for a readiness probe or a dashboard.
    pub fn health(&self) -> Health {
        self.health.clone()
    }

    /// As [`run_until`](Self::run_until), with nothing to tell it to stop.
    pub async fn run(self, worker: impl Worker) -> Result<()> {
        self.run_until(pending(), worker).await
    }

    /// Runs the worker on every record, until `shutdown` is ready or the input reaches its
    /// [`stop_at`](crate::ConsumerBuilder::stop_at). It then commits what is finished and leaves the
    /// group, or fails when the [`stop_timeout`](super::ServiceBuilder::stop_timeout) is up.
    ///
    /// It waits out an outage of Kafka, and returns an error for what no retry can mend. Under
    /// transaction protocol 1, an outage that outlasts the transaction timeout can also fence it.
    /// After any error, and if the future is dropped, the input that is not committed comes again.
    /// A worker's panic goes on to the caller.
    pub async fn run_until(
        self,
        shutdown: impl Future<Output = ()>,
        worker: impl Worker,
    ) -> Result<()> {
        let span = tracing::info_span!("service", group = self.settings.group);
        let Self { member, settings, health } = self;
        match member {
            ServiceMember::OfConsumerGroup(parts) => {
                Runner::new(*parts, settings, health, worker).run(shutdown).instrument(span).await
            }
            ServiceMember::OfShareGroup(consumer, producer) => {
                ShareRunner::new(consumer, producer, settings, health, worker)
                    .run(shutdown)
                    .instrument(span)
                    .await
            }
        }
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Service").field("settings", &self.settings).finish_non_exhaustive()
    }
}

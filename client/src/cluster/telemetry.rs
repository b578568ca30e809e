//! Pushing the client's metrics to a broker that subscribes to them (KIP-714).
//!
//! A broker offers the two requests only if it has a plug-in for them. Each broker keeps its own account
//! of when a client may push, so the client stays with one for as long as it can.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::Duration;

use kafka_protocol::messages::{GetTelemetrySubscriptionsRequest, PushTelemetryRequest};
use tokio::time::sleep;
use tracing::Instrument;
use uuid::Uuid;

use super::lane::ANY_VERSION;
use super::state::Cluster;
use crate::error::{Error, ErrorCode, Result};
use crate::metrics::otlp::Report;
use crate::net::Connection;

/// After a failure, and the least between two pushes, whatever a broker asks for.
const PAUSE: Duration = Duration::from_secs(5);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

impl Cluster {
    pub(super) fn push_metrics_if_offered(self: &Arc<Self>, connection: &Connection) {
        let versions = connection.versions().filter(|_| self.config().push_metrics);
        if versions.is_some_and(|it| it.choose::<PushTelemetryRequest>(ANY_VERSION).is_ok())
            && !self.has_telemetry.swap(true, SeqCst)
        {
            let (cluster, report) = (Arc::downgrade(self), Report::new());
            let pusher = Pusher { cluster, report, instance: Uuid::nil(), session: None };
            let mut answers = self.answers.subscribe();
            let run = async move {
                tokio::select! {
                    () = pusher.run() => {}
                    _client_is_gone = answers.wait_for(|()| false) => {}
                }
            };
            tokio::spawn(run.instrument(tracing::info_span!(parent: None, "telemetry")));
        }
    }
}

struct Subscription {
    id: i32,
    interval: Duration,
    /// Of the names of the wanted metrics.
    prefixes: Vec<String>,
    wants_deltas: bool,
}

struct Pusher {
    cluster: Weak<Cluster>,
    report: Report,
    /// The first broker to be asked chooses it.
    instance: Uuid,
    session: Option<(Connection, Subscription)>,
}

impl Pusher {
    async fn run(mut self) {
        while let Some(cluster) = self.cluster.upgrade() {
            let wait = match self.session.take() {
                Some((connection, subscription)) => {
                    self.push(cluster, connection, subscription).await
                }
                None => self.subscribe(cluster).await,
            };
            sleep(wait.unwrap_or_else(|error| {
                tracing::debug!(%error, "no metrics were pushed");
                // The subscription has changed, and the new one can be had at once.
                if error.is(ErrorCode::UNKNOWN_SUBSCRIPTION_ID) { SHORTEST_INTERVAL } else { PAUSE }
            }))
            .await;
        }
    }

    /// Each of the two gives the time until the next request.
    async fn subscribe(&mut self, cluster: Arc<Cluster>) -> Result<Duration> {
        let lane = cluster.directory();
        let connection = lane.any_connection().await?;
        let request =
            |_| GetTelemetrySubscriptionsRequest::default().with_client_instance_id(self.instance);
        let reply = lane.call_on(&connection, ANY_VERSION, request, Ok).await?;
        Error::check(reply.error_code)?;
        if self.instance.is_nil() {
            self.instance = reply.client_instance_id;
            tracing::info!(instance = %self.instance, "the broker takes client metrics");
        }
        let interval = Duration::from_millis(reply.push_interval_ms.max(0).unsigned_abs().into());
        let subscription = Subscription {
            id: reply.subscription_id,
            interval: interval.max(SHORTEST_INTERVAL),
            prefixes: reply
                .requested_metrics
                .iter()
                .map(|it| it.trim_end_matches('*').into())
                .collect(),
            wants_deltas: reply.delta_temporality,
        };
        let interval = subscription.interval;
        if subscription.prefixes.is_empty() {
            return Ok(interval);
        }
        self.session = Some((connection, subscription));
        // Clients that start together do not push together.
        Ok(interval.mul_f64(0.5 + fastrand::f64()))
    }

    async fn push(
        &mut self,
        cluster: Arc<Cluster>,
        connection: Connection,
        subscription: Subscription,
    ) -> Result<Duration> {
        let lane = cluster.directory();
        let connection = lane.connection(connection.address());
        let (now, Subscription { prefixes, wants_deltas, .. }) =
            (cluster.meters().snapshot(), &subscription);
        let request = PushTelemetryRequest::default()
            .with_client_instance_id(self.instance)
            .with_subscription_id(subscription.id)
            .with_metrics(self.report.encode(&now, prefixes, *wants_deltas).into());
        lane.call_on(&connection, ANY_VERSION, |_| request, |it| Error::check(it.error_code))
            .await?;
        self.report.handle_pushed(now);
        Ok(self.session.insert((connection, subscription)).1.interval)
    }
}

/// With its runtime gone, another may take over.
impl Drop for Pusher {
    fn drop(&mut self) {
        self.cluster.upgrade().inspect(|cluster| cluster.has_telemetry.store(false, SeqCst));
    }
}

//! Choosing a share consumer's settings.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::ShareGroupHeartbeatRequest;
use tokio::sync::oneshot;
use tracing::Instrument;

use super::consumer::ShareConsumer;
use super::group_settings;
use super::session::SessionSettings;
use super::state::{ShareState, SharedState};
use super::task::ShareTask;
use super::wire::ShareClient;
use crate::cluster::{Cluster, Target};
use crate::config::{ConsumerConfig, FOREVER, OffsetReset, require, require_name, setters};
use crate::consumer::BatchReader;
use crate::error::{Error, Result};
use crate::record::Isolation;

#[derive(Debug, Clone)]
pub(super) struct ShareSettings {
    pub(super) group: String,
    pub(super) consumer: ConsumerConfig,
    pub(super) whole_batches: bool,
    /// To be set for the group, together with the isolation level.
    start: Option<OffsetReset>,
}

/// A share consumer's settings, from [`Client::share_consumer`](crate::Client::share_consumer).
#[derive(Clone)]
#[must_use]
pub struct ShareConsumerBuilder {
    cluster: Arc<Cluster>,
    settings: ShareSettings,
}

impl ShareConsumerBuilder {
    pub(crate) fn new(cluster: Arc<Cluster>, consumer: ConsumerConfig, group: String) -> Self {
        Self {
            cluster,
            settings: ShareSettings { group, consumer, whole_batches: false, start: None },
        }
    }

    /// Sets where the group starts and its isolation level, for all its members, before this one joins.
    /// Kafka's defaults are the latest offset and `read_uncommitted`. The start counts only in partitions
    /// that the group has not read. It needs the right to describe the group's settings, and to alter
    /// them if they differ.
    pub fn configure_group(mut self, start: OffsetReset, isolation: Isolation) -> Self {
        (self.settings.start, self.settings.consumer.isolation) = (Some(start), isolation);
        self
    }

    setters! { settings.consumer:
        /// The level that the group is expected to have (`isolation.level`). If its own is weaker, a
        /// warning is logged. Default: committed records.
        isolation: Isolation;
        /// The most records that a fetch takes from one broker (`max.poll.records`). Default: 500.
        max_poll_records: usize;
        /// How long a broker waits for records (`fetch.max.wait.ms`), which acknowledgments and a close
        /// may have to wait out. Default: 500 ms.
        fetch_max_wait: Duration;
    }

    setters! { settings:
        /// Whether a fetch takes the rest of its last batch too. That costs the broker less, and suits
        /// quick work. Default: no, except on Kafka 4.1, which knows no other way.
        whole_batches: bool;
    }

    /// For how long a record's lock is renewed (`max.poll.interval.ms`), so that work that hangs does not
    /// keep it for ever. Default: 5 min. Kafka 4.1 renews no locks.
    pub fn renew_for(mut self, limit: Duration) -> Self {
        self.settings.consumer.max_poll_interval = limit.min(FOREVER);
        self
    }

    /// Joins the group. If the future is dropped, the member leaves again.
    pub async fn subscribe(
        self,
        topics: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<ShareConsumer> {
        let Self { cluster, settings } = self;
        let topics =
            Vec::from_iter(BTreeSet::from_iter(topics.into_iter().map(|it| it.as_ref().into())));
        let ShareSettings { group, consumer: config, start, .. } = settings.clone();
        require_name("a share group's id", &group)?;
        require(!topics.is_empty(), "a subscription needs at least one topic")?;
        require(config.max_poll_records > 0, "max.poll.records must be above 0")?;
        cluster.require_topics(&topics, false).await?;
        cluster.retry(|| require_share_groups(&cluster)).await?;
        if let Some(start) = start {
            group_settings::set(&cluster, &group, start, config.isolation).await?;
        }

        let session = SessionSettings {
            fetch_max_wait: config.fetch_max_wait,
            renew_for: config.max_poll_interval,
            backoff: cluster.config().backoff,
        };
        let state = ShareState::new(session, cluster.meters().clone()).into();
        let shared = Arc::new(SharedState { state, wakes_task: Default::default() });
        let client = ShareClient {
            member_id: uuid::Uuid::from_u128(fastrand::u128(..)).to_string(),
            reader: BatchReader::new(config.check_crcs, cluster.config().limits),
            heartbeats: cluster.lane(),
            sessions: cluster.lane(),
            settings,
            topics,
        };
        let (joined, has_joined) = oneshot::channel();
        let task = ShareTask::new(client, shared.clone(), joined).run();
        let task = tokio::spawn(task.instrument(tracing::info_span!("consumer", group)));
        let (pace, max_poll_records) = (Default::default(), config.max_poll_records);
        let consumer = ShareConsumer { shared, task, pace, max_poll_records };
        has_joined.await.map_err(|_| Error::closed("the runtime is shutting down"))??;
        if start.is_none() && config.isolation == Isolation::ReadCommitted {
            group_settings::warn_of_weaker_isolation(&cluster, &group).await;
        }
        Ok(consumer)
    }
}

async fn require_share_groups(cluster: &Arc<Cluster>) -> Result<()> {
    let versions = cluster.directory().connection_for(&Target::Any).await?.ready().await?;
    let version = versions.choose::<ShareGroupHeartbeatRequest>(1..=1);
    version.map(drop).map_err(|error| error.context("the cluster has no share groups"))
}

impl fmt::Debug for ShareConsumerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.fmt(f)
    }
}

//! Choosing a service's settings.

use std::sync::Arc;
use std::time::Duration;

use super::commit::ServiceProducer;
use super::handle::{Service, ServiceMember};
use super::runner::Subscribed;
use super::settings::ServiceSettings;
use super::state::Store;
use super::topics::ServiceTopics;
use crate::cluster::Cluster;
use crate::config::{
    AckMode, Assignor, Backoff, Configs, ConsumerConfig, FOREVER, GroupProtocol, OffsetReset,
    require, setters,
};
use crate::consumer::ConsumerBuilder;
use crate::error::Result;
use crate::processor::{TRANSACTION_TIMEOUT, make_static, make_transactional};
use crate::producer::ProducerBuilder;
use crate::record::Offset;
use crate::share::ShareConsumerBuilder;

/// A service's settings, from [`Client::service`](crate::Client::service).
#[derive(Clone)]
#[must_use]
pub struct ServiceBuilder {
    cluster: Arc<Cluster>,
    instance: String,
    producer: ProducerBuilder,
    consumer: ConsumerBuilder,
    share_consumer: ShareConsumerBuilder,
    pub(super) settings: ServiceSettings,
}

impl ServiceBuilder {
    pub(crate) fn new(
        cluster: &Arc<Cluster>,
        defaults: &Configs,
        group: String,
        instance: String,
    ) -> Self {
        let mut consumer =
            ConsumerBuilder::new(cluster.clone(), defaults.consumer.clone()).group(&group);
        make_static(&mut consumer.config, &instance);
        let producer = ProducerBuilder::new(cluster.clone(), defaults.producer.clone());
        Self {
            cluster: cluster.clone(),
            instance,
            producer,
            consumer,
            share_consumer: ShareConsumerBuilder::new(
                cluster.clone(),
                defaults.consumer.clone(),
                group.clone(),
            ),
            settings: ServiceSettings::new(group),
        }
    }

    setters! { settings:
        /// How many workers may wait at a time. Default: 1. The records of one key in one partition
        /// always run one after the other, and those without a key in any order.
        concurrency: usize;
        /// Whether output, state and offsets are committed together in transactions. Default: yes.
        /// Otherwise a record is acknowledged once its output is written, whatever is unfinished before
        /// it, and there can be no state.
        ///
        /// Without transactions, a stop for a failed record does not wait for the records before it
        /// either.
        exactly_once: bool;
        /// How long workers may go on once their partition is being revoked, or the service is stopping.
        /// Default: 1 s. At a stop it is half of the `stop_timeout` at most.
        revoke_grace: Duration;
        /// How long stopping may take in all. Default: 10 s.
        stop_timeout: Duration;
        /// The most input records in a transaction. Default: 10,000. One starts as soon as the last has
        /// ended, with whatever is finished by then.
        ///
        /// Transactions get smaller if commits come near the transaction timeout.
        records_per_transaction: usize;
        /// The memory for records that are read and not committed, with their output. Default: 16 MiB.
        /// It is shared equally among the partitions, and one that has used its part is read no further.
        ///
        /// One poll and the running workers can go beyond it.
        buffer_bytes: usize;
    }

    /// Gives workers a [`State`](super::State) for each partition number, which the inputs share.
    /// A service has one store at most. Default: none.
    pub fn state(mut self, store: Store) -> Self {
        self.settings.store = Some(store);
        self
    }

    /// How often a record with passing failures is tried in its place, where the later records of its
    /// key wait for it. Default: 3, or 1 with [`retry_after`](Self::retry_after).
    pub fn attempts(mut self, attempts: u32) -> Self {
        self.settings.attempts = Some(attempts);
        self
    }

    /// The wait after the first of those attempts, which doubles up to `longest`. Default: 100 ms and
    /// 10 s.
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.settings.backoff =
            Backoff { first: first.min(FOREVER), longest: longest.min(FOREVER) };
        self
    }

    /// When a record's attempts are used up, it comes again after each of these delays in turn. It waits
    /// in the topics `GROUP-retry-1` and so on, so its partition goes on, and later records of its key
    /// overtake it. Default: none.
    pub fn retry_after(mut self, delays: impl IntoIterator<Item = Duration>) -> Self {
        self.settings.retry_delays = delays.into_iter().map(|delay| delay.min(FOREVER)).collect();
        self
    }

    /// Where a record goes that has failed for good, or whose output can never be written. It keeps its
    /// key, value and headers, and gains the headers `klamm.source` and `klamm.error`. Default: none,
    /// and the service stops.
    pub fn dead_letter_topic(mut self, topic: impl Into<String>) -> Self {
        self.settings.dead_letter_topic = Some(topic.into());
        self
    }

    /// How long a worker may take over one attempt. Then it is dropped, which counts as a passing
    /// failure. Default: no limit.
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.settings.time_limit = Some(limit.min(FOREVER));
        self
    }

    /// Changes the producer's settings. Its transaction timeout is 10 s by default.
    pub fn producer(mut self, change: impl FnOnce(ProducerBuilder) -> ProducerBuilder) -> Self {
        self.producer = change(self.producer);
        self
    }

    /// Changes the consumer's settings. By default its instance id is the service's, and it leaves the
    /// group on close. The service chooses its `ack_mode`.
    pub fn consumer(mut self, change: impl FnOnce(ConsumerBuilder) -> ConsumerBuilder) -> Self {
        self.consumer = change(self.consumer);
        self
    }

    /// Makes the group a [share group](crate::share), with these settings in place of the consumer's. The
    /// service is then at least once, and has no state and no retry topics.
    ///
    /// A record is accepted once its output is written. One that fails for good is rejected, after its
    /// dead letter if there is a topic for those. With no such topic, one whose attempts are used up is
    /// released.
    pub fn share_group(
        mut self,
        change: impl FnOnce(ShareConsumerBuilder) -> ShareConsumerBuilder,
    ) -> Self {
        self.share_consumer = change(self.share_consumer);
        (self.settings.is_shared, self.settings.exactly_once) = (true, false);
        self
    }

    /// Creates the changelog, retry and dead-letter topics that are missing, with as many partitions as
    /// the input. It then fences any older service with this instance id, and joins the group. It may
    /// have done any of that even if the future is dropped.
    pub async fn subscribe(
        self,
        topics: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Service> {
        let Self { cluster, instance, mut producer, mut consumer, share_consumer, settings } = self;
        settings.validate()?;
        let (settings, health) = (Arc::new(settings), Default::default());
        let inputs = topics.into_iter().map(|topic| topic.as_ref().into()).collect();
        if settings.is_shared {
            let topics = ServiceTopics::prepare(&cluster, &settings, inputs).await?;
            let (producer, consumer) =
                (producer.build()?, share_consumer.subscribe(&topics.sources).await?);
            return Ok(Service {
                member: ServiceMember::OfShareGroup(consumer, producer),
                settings,
                health,
            });
        }
        match settings.exactly_once {
            true => make_transactional(&mut consumer.config)?,
            false => consumer.config.ack_mode = AckMode::OutOfOrder,
        }
        let ConsumerConfig { start_at, offset_reset, .. } = consumer.config;
        require(
            settings.retry_delays.is_empty()
                || (start_at == Offset::Committed && offset_reset != OffsetReset::Latest),
            "retry_after cannot go with start_at or auto.offset.reset=latest, which would skip retries; set the group's offsets instead",
        )?;
        let topics = ServiceTopics::prepare(&cluster, &settings, inputs).await?;
        if topics.changelog.is_some() && topics.sources.len() > 1 {
            assign_by_range(&mut consumer.config)?;
        }
        let transaction_timeout =
            *producer.config.transaction_timeout.get_or_insert(TRANSACTION_TIMEOUT);
        // First the predecessor's open transaction must end, or the offsets read next could still change.
        let producer = match settings.exactly_once {
            true => ServiceProducer::ExactlyOnce(producer.transactional(instance).await?),
            false => ServiceProducer::AtLeastOnce(producer.build()?),
        };
        let consumer = consumer.subscribe(&topics.sources).await?;
        let parts = Subscribed { consumer, producer, topics, transaction_timeout };
        Ok(Service { member: ServiceMember::OfConsumerGroup(parts.into()), settings, health })
    }
}

/// No other assignor promises one member partition N of every topic.
fn assign_by_range(config: &mut ConsumerConfig) -> Result<()> {
    let is_allowed = match config.group_protocol {
        GroupProtocol::Classic => {
            config.assignors.retain(|assignor| *assignor == Assignor::Range);
            !config.assignors.is_empty()
        }
        GroupProtocol::Consumer => config.remote_assignor.get_or_insert("range".into()) == "range",
    };
    require(
        is_allowed,
        "state that several topics share needs the range assignor, as others may split a partition number among members",
    )
}

impl std::fmt::Debug for ServiceBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.settings.fmt(f)
    }
}

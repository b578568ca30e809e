//! Choosing a processor's settings.

use std::time::Duration;

use super::settings::ProcessorSettings;
use super::step::Processor;
use crate::config::{AckMode, Backoff, ConsumerConfig, FOREVER, require, setters};
use crate::consumer::{Consumer, ConsumerBuilder};
use crate::error::Result;
use crate::producer::ProducerBuilder;
use crate::record::{Isolation, Offset};

/// Readers of the output wait this long if the process dies and no successor comes.
pub(crate) const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);

/// A processor's settings, from [`Client::processor`](crate::Client::processor).
#[derive(Debug, Clone)]
#[must_use]
pub struct ProcessorBuilder {
    transactional_id: String,
    producer: ProducerBuilder,
    consumer: ConsumerBuilder,
    settings: ProcessorSettings,
}

impl ProcessorBuilder {
    pub(crate) fn new(
        group: String,
        transactional_id: String,
        mut producer: ProducerBuilder,
        mut consumer: ConsumerBuilder,
    ) -> Self {
        producer.config.transaction_timeout.get_or_insert(TRANSACTION_TIMEOUT);
        make_static(&mut consumer.config, &transactional_id);
        Self {
            transactional_id,
            producer,
            consumer: consumer.group(group),
            settings: ProcessorSettings::default(),
        }
    }

    setters! { settings:
        /// The most input records in a step. Default: 1,000. A commit is a fixed cost, so this is the
        /// setting that decides throughput.
        records_per_transaction: usize;
        /// The size of input after which a step takes no more. Default: 8 MiB.
        bytes_per_transaction: usize;
        /// How long the application should work on one step. Default: 1 s. Keep it well below the
        /// transaction timeout. If a step takes longer, the next one gets fewer records.
        /// [`Processor::run`] also stops calling its handler when this time is up, and commits what is
        /// done.
        ///
        /// Steps also shrink when a commit takes more than half of the transaction timeout. They then
        /// grow back by an eighth each time.
        time_per_transaction: Duration;
        /// How long a step that is not full waits for more input. Default: not at all. Waiting makes
        /// fewer transactions, and delays their output.
        step_linger: Duration;
        /// How often a handler is tried on one record. Default: 3.
        handler_attempts: u32;
    }

    /// The wait after a handler's first failure on a record, which doubles up to `longest`. Default:
    /// 100 ms and 10 s.
    pub fn handler_backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.settings.handler_backoff =
            Backoff { first: first.min(FOREVER), longest: longest.min(FOREVER) };
        self
    }

    /// Where a record goes when a handler's attempts are used up, or its output can never be written,
    /// in the same transaction as its offset. It keeps its key, value and headers, and gains the
    /// headers `klamm.source` and `klamm.error`. Default: none, and the processor stops.
    pub fn dead_letter_topic(mut self, topic: impl Into<String>) -> Self {
        self.settings.dead_letter_topic = Some(topic.into());
        self
    }

    /// Changes the producer's settings. Its transaction timeout is 10 s by default.
    pub fn producer(mut self, change: impl FnOnce(ProducerBuilder) -> ProducerBuilder) -> Self {
        self.producer = change(self.producer);
        self
    }

    /// Changes the consumer's settings. By default its instance id is the transactional id, and it
    /// leaves the group on close. Those for commits and acknowledgments have no effect, as only a
    /// step commits.
    pub fn consumer(mut self, change: impl FnOnce(ConsumerBuilder) -> ConsumerBuilder) -> Self {
        self.consumer = change(self.consumer);
        self
    }

    /// Fences any older processor with this transactional id, and joins the group for these topics.
    /// It may have fenced it even if the future is dropped.
    pub async fn subscribe(
        self,
        topics: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Processor> {
        let topics: Vec<String> = topics.into_iter().map(|topic| topic.as_ref().into()).collect();
        self.start(|consumer| consumer.subscribe(topics)).await
    }

    /// As [`subscribe`](Self::subscribe), for the topics that match a regular expression.
    pub async fn subscribe_pattern(self, pattern: &str) -> Result<Processor> {
        self.start(|consumer| consumer.subscribe_pattern(pattern)).await
    }

    async fn start<F: Future<Output = Result<Consumer>>>(
        mut self,
        subscribe: impl FnOnce(ConsumerBuilder) -> F,
    ) -> Result<Processor> {
        let (settings, config) = (self.settings, &mut self.consumer.config);
        require(settings.records_per_transaction > 0, "records_per_transaction must be above 0")?;
        require(settings.bytes_per_transaction > 0, "bytes_per_transaction must be above 0")?;
        require(settings.handler_attempts > 0, "handler_attempts must be above 0")?;
        make_transactional(config)?;

        let timeout = self.producer.config.transaction_timeout.unwrap_or(TRANSACTION_TIMEOUT);
        // First the predecessor's open transaction must end, or the offsets read next could still change.
        let producer = self.producer.transactional(&self.transactional_id).await?;
        if let Some(topic) = &settings.dead_letter_topic {
            producer.topic(topic).await?;
        }
        Ok(Processor::new(subscribe(self.consumer).await?, producer, settings, timeout))
    }
}

/// A successor takes over the partitions at once, as it takes over the transactional id.
pub(crate) fn make_static(config: &mut ConsumerConfig, instance: &str) {
    config.instance_id.get_or_insert_with(|| instance.into());
    config.leave_on_close.get_or_insert(true);
}

/// For a consumer whose offsets only transactions commit.
pub(crate) fn make_transactional(config: &mut ConsumerConfig) -> Result<()> {
    require(
        config.isolation == Isolation::ReadCommitted,
        "a processor needs isolation.level=read_committed",
    )?;
    require(
        config.start_at == Offset::Committed,
        "a processor starts at the committed offsets, or it would repeat its work on every start; set the group's offsets instead",
    )?;
    (config.transactional, config.auto_commit, config.ack_mode) = (true, false, AckMode::OnNext);
    config.validate()
}

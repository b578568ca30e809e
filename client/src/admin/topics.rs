//! Creating, describing and deleting topics.

use std::sync::Arc;

use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{
    BrokerId, CreatePartitionsRequest, CreatePartitionsResponse, CreateTopicsRequest,
    CreateTopicsResponse, DeleteTopicsRequest, DeleteTopicsResponse,
};

use super::route::{Admin, Recipient, only, unless_done};
use crate::cluster::check_topic_name;
use crate::config::millis;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::record::{Isolation, Offset, TopicPartition};
use crate::wire::call::{text, topic_name};

/// A topic to create. What is not set is the broker's default.
#[derive(Debug, Clone)]
#[must_use]
pub struct NewTopic {
    name: String,
    partitions: Option<i32>,
    replicas: Option<i16>,
    configs: Vec<(String, String)>,
}

impl NewTopic {
    /// A topic with this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), partitions: None, replicas: None, configs: Vec::new() }
    }

    /// The number of partitions.
    pub fn partitions(mut self, count: i32) -> Self {
        self.partitions = Some(count);
        self
    }

    /// The number of copies of each partition.
    #[doc(alias = "replicationFactor", alias = "replication_factor")]
    pub fn replicas(mut self, count: i16) -> Self {
        self.replicas = Some(count);
        self
    }

    /// One of the topic's settings, such as `cleanup.policy`.
    pub fn config(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.configs.push((key.into(), value.into()));
        self
    }
}

/// A topic and where its partitions are.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TopicDescription {
    /// Its name.
    pub name: String,
    /// The id that tells it from an earlier topic with the same name, unless the broker is too old.
    pub id: Option<u128>,
    /// Whether it is one of Kafka's own.
    pub internal: bool,
    /// Its partitions in order.
    pub partitions: Vec<PartitionDescription>,
}

/// Where a partition is.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionDescription {
    /// Its number.
    pub partition: i32,
    /// The broker that leads it, if any does.
    pub leader: Option<i32>,
    /// How often its leader has changed, unless the broker is too old.
    pub leader_epoch: Option<i32>,
    /// The brokers that should have a copy.
    pub replicas: Vec<i32>,
    /// Those whose copy is up to date.
    pub in_sync_replicas: Vec<i32>,
}

impl TopicDescription {
    /// The names of its partitions.
    pub fn topic_partitions(&self) -> Vec<TopicPartition> {
        let name = Arc::from(&*self.name);
        self.partitions
            .iter()
            .map(|partition| TopicPartition::of(&name, partition.partition))
            .collect()
    }

    fn read(topic: &MetadataResponseTopic) -> Self {
        let name = topic.name.as_ref().map(|name| name.to_string()).unwrap_or_default();
        let ids = |brokers: &[BrokerId]| brokers.iter().map(|broker| broker.0).collect();
        let partitions = topic.partitions.iter().map(|partition| PartitionDescription {
            partition: partition.partition_index,
            leader: Some(partition.leader_id.0).filter(|leader| *leader >= 0),
            leader_epoch: Some(partition.leader_epoch).filter(|epoch| *epoch >= 0),
            replicas: ids(&partition.replica_nodes),
            in_sync_replicas: ids(&partition.isr_nodes),
        });
        let mut partitions: Vec<_> = partitions.collect();
        partitions.sort_by_key(|partition| partition.partition);
        let id = Some(topic.topic_id.as_u128()).filter(|id| *id != 0);
        Self { name, id, internal: topic.is_internal, partitions }
    }
}

impl Admin {
    /// All topics, by name.
    pub async fn list_topics(&self) -> Result<Vec<TopicDescription>> {
        self.describe(None).await
    }

    /// One topic.
    pub async fn describe_topic(&self, name: &str) -> Result<TopicDescription> {
        check_topic_name(name)?;
        only(self.describe(Some(&[name.into()])).await?)
    }

    async fn describe(&self, names: Option<&[Arc<str>]>) -> Result<Vec<TopicDescription>> {
        let ask = |_| async move {
            let (topics, reply) = self.cluster.refresh_with_reply(names, false).await?;
            topics.into_values().find_map(Result::err).map_or(Ok(reply), Err)
        };
        let reply = self.retry(Recipient::Any, ask).await?;
        let mut topics = Vec::from_iter(reply.topics.iter().map(TopicDescription::read));
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(topics)
    }

    /// Creates a topic, and returns once every partition can be written to. One that exists already
    /// is an error with the code `TOPIC_ALREADY_EXISTS`. For a caller who may not describe the topic,
    /// it returns once the controller has stored it.
    pub async fn create_topic(&self, topic: NewTopic) -> Result<()> {
        check_topic_name(&topic.name)?;
        let configs = topic.configs.iter().map(|(key, value)| {
            CreatableTopicConfig::default().with_name(text(key)).with_value(Some(text(value)))
        });
        let creatable = CreatableTopic::default()
            .with_name(topic_name(&topic.name))
            .with_num_partitions(topic.partitions.unwrap_or(-1))
            .with_replication_factor(topic.replicas.unwrap_or(-1))
            .with_configs(configs.collect());
        let request = CreateTopicsRequest::default()
            .with_topics(vec![creatable])
            .with_timeout_ms(millis(self.lane.timeout));
        let read = |reply: CreateTopicsResponse| {
            reply.topics.iter().try_for_each(|topic| {
                Error::check_explained(topic.error_code, topic.error_message.as_deref())
            })
        };
        // Only from version 4 may a number be left to the broker (KIP-464).
        let oldest = if topic.partitions.is_some() && topic.replicas.is_some() { 2 } else { 4 };
        let request = &request;
        let create = |target| async move {
            self.lane.call(&target, oldest..=i16::MAX, |_| request.clone(), read).await
        };
        // With ZooKeeper, a deleted topic keeps its name for a while after the brokers have dropped it.
        let create = |target| async {
            match create(target).await {
                Err(error)
                    if error.is(ErrorCode::TOPIC_ALREADY_EXISTS)
                        && self.is_unknown(&topic.name).await =>
                {
                    Err(error.passing())
                }
                outcome => outcome,
            }
        };
        unless_done(self.change(Recipient::Any, create).await, ErrorCode::TOPIC_ALREADY_EXISTS)
            .map_err(|error| error.context(format!("topic {}", topic.name)))?;
        self.wait_until_served(&topic.name, 1).await
    }

    /// Grows a topic to `total` partitions, and returns once each can be written to. A topic that
    /// has as many already is an error with the code `INVALID_PARTITIONS`.
    pub async fn create_partitions(&self, name: &str, total: i32) -> Result<()> {
        check_topic_name(name)?;
        let topic = CreatePartitionsTopic::default()
            .with_name(topic_name(name))
            .with_count(total)
            .with_assignments(None);
        let request = CreatePartitionsRequest::default()
            .with_topics(vec![topic])
            .with_timeout_ms(millis(self.lane.timeout));
        let read = |reply: CreatePartitionsResponse| {
            reply.results.iter().try_for_each(|topic| {
                Error::check_explained(topic.error_code, topic.error_message.as_deref())
            })
        };
        let grow = |target| self.send(target, &request, read);
        unless_done(self.change(Recipient::Any, grow).await, ErrorCode::INVALID_PARTITIONS)
            .map_err(|error| error.context(format!("topic {name}")))?;
        self.wait_until_served(name, total.try_into().unwrap_or(0)).await
    }

    /// Deletes a topic and its records.
    pub async fn delete_topic(&self, name: &str) -> Result<()> {
        check_topic_name(name)?;
        let request = DeleteTopicsRequest::default()
            .with_topic_names(vec![topic_name(name)])
            .with_timeout_ms(millis(self.lane.timeout));
        let read = |reply: DeleteTopicsResponse| {
            reply.responses.iter().try_for_each(|topic| {
                Error::check_explained(topic.error_code, topic.error_message.as_deref())
            })
        };
        let request = &request;
        let delete =
            |target| async move { self.lane.call(&target, 1..=5, |_| request.clone(), read).await };
        unless_done(
            self.change(Recipient::Any, delete).await,
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        )
        .map_err(|error| error.context(format!("topic {name}")))
    }

    async fn is_unknown(&self, name: &str) -> bool {
        let topics = self.cluster.refresh(Some(&[name.into()]), false).await;
        let error = topics.ok().and_then(|mut topics| topics.remove(name)?.err());
        error.is_some_and(|error| error.kind() == ErrorKind::UnknownTopic)
    }

    /// The controller answers before the leaders have opened their logs.
    async fn wait_until_served(&self, name: &str, least_partitions: usize) -> Result<()> {
        let names = [Arc::from(name)];
        let attempt = || async {
            let topic =
                self.cluster.refresh(Some(&names), false).await?.remove(name).transpose()?;
            let Some(topic) = topic.filter(|it| it.partitions.len() >= least_partitions) else {
                let not_yet = Error::refused(ErrorCode::LEADER_NOT_AVAILABLE, None);
                return Err(not_yet.context(format!("topic {name}")));
            };
            let partitions = Vec::from_iter(topic.partition_names());
            let ends = self.locate(partitions, Offset::End, Isolation::ReadUncommitted).await;
            ends.into_values().filter_map(Result::err).find(Error::is_transient).map_or(Ok(()), Err)
        };
        match self.cluster.retry(attempt).await {
            // The right to create a topic does not include describing it.
            Err(error) if error.kind() == ErrorKind::Authorization => Ok(()),
            served => served.map_err(|error| error.with_maybe_written(true)),
        }
    }
}

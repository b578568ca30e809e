//! Asking for metadata.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{MetadataRequest, MetadataResponse};
use tokio::time::Instant;

use super::metadata::Leadership;
use super::{Cluster, Target, TopicMetadata};
use crate::config::Address;
use crate::error::{Error, ErrorCode, ErrorKind, Recovery, Result};
use crate::record::TopicPartition;
use crate::wire::call::topic_name;

/// What a broker said of each topic.
pub(crate) type Topics = BTreeMap<Arc<str>, Result<Arc<TopicMetadata>>>;

/// Refuses what no broker would take as a topic's name.
pub(crate) fn check_topic_name(name: &str) -> Result<()> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if (1..=249).contains(&name.len()) && name.bytes().all(is_legal) && name != "." && name != ".."
    {
        return Ok(());
    }
    Err(Error::invalid_input(format!(
        "{name:?} is not a topic name: use 1 to 249 ASCII letters, digits, '.', '_' and '-'"
    )))
}

impl Cluster {
    /// One attempt to learn of the named topics, or of all. A topic that is denied stays in the
    /// cache, as a broker that has just started denies topics that exist.
    pub(crate) async fn refresh(
        self: &Arc<Self>,
        names: Option<&[Arc<str>]>,
        create: bool,
    ) -> Result<Topics> {
        self.refresh_from(&Target::Any, names, create).await.map(|(topics, _)| topics)
    }

    /// Also gives the reply as it came.
    pub(crate) async fn refresh_from(
        self: &Arc<Self>,
        target: &Target,
        names: Option<&[Arc<str>]>,
        create: bool,
    ) -> Result<(Topics, MetadataResponse)> {
        let wanted =
            |name: &Arc<str>| MetadataRequestTopic::default().with_name(Some(topic_name(name)));
        let request = MetadataRequest::default()
            .with_topics(names.map(|names| names.iter().map(wanted).collect()))
            .with_allow_auto_topic_creation(create);
        let read = |reply| Ok((self.absorb(&reply)?, reply));
        let result = self.directory().call(target, 4..=i16::MAX, |_| request, read).await;
        result.map_err(|error| error.with_maybe_written(false))
    }

    /// Waits until all the topics are known. One that is denied gets a short time to appear.
    pub(crate) async fn require_topics(
        self: &Arc<Self>,
        names: &[Arc<str>],
        create: bool,
    ) -> Result<Vec<Arc<TopicMetadata>>> {
        names.iter().try_for_each(|name| check_topic_name(name))?;
        let patience = Instant::now() + self.config().unknown_topic_timeout;
        let attempt = || async {
            let topics = self.refresh(Some(names), create).await?;
            let found =
                |name: &Arc<str>| topics.get(name).cloned().unwrap_or_else(|| Err(unknown(name)));
            match names.iter().map(found).collect() {
                Err::<_, Error>(error)
                    if error.kind() == ErrorKind::UnknownTopic
                        && !create
                        && Instant::now() >= patience =>
                {
                    Err(error.with_recovery(Recovery::Fix))
                }
                result => result,
            }
        };
        self.retry(attempt).await
    }

    /// As [`require_topics`](Self::require_topics), and each partition must exist too.
    pub(crate) async fn require_partitions(
        self: &Arc<Self>,
        partitions: &[TopicPartition],
    ) -> Result<()> {
        let names = Vec::from_iter(
            partitions.iter().map(|name| name.topic.clone()).collect::<BTreeSet<_>>(),
        );
        for topic in self.require_topics(&names, false).await? {
            let count = topic.partitions.len();
            let is_missing = |name: &&TopicPartition| {
                name.topic == topic.name && name.partition as usize >= count
            };
            if let Some(name) = partitions.iter().find(is_missing) {
                return Err(name.blame(Error::invalid_input(format!(
                    "topic {} has only {count} partitions",
                    topic.name
                ))));
            }
        }
        Ok(())
    }

    /// One attempt to learn who leads a partition now.
    pub(crate) async fn find_leader(
        self: &Arc<Self>,
        partition: &TopicPartition,
    ) -> Result<Target> {
        self.refresh(Some(std::slice::from_ref(&partition.topic)), false).await?;
        let leader = self.metadata().leader(partition).map(|leader| Target::Broker(leader.address));
        leader.ok_or_else(|| Error::refused(ErrorCode::LEADER_NOT_AVAILABLE, None))
    }

    fn absorb(&self, reply: &MetadataResponse) -> Result<Topics> {
        let mut metadata = self.metadata();
        if ErrorCode::new(reply.error_code) == ErrorCode::REBOOTSTRAP_REQUIRED {
            // With no broker known, the next question goes to the bootstrap addresses (KIP-1102).
            metadata.brokers().for_each(|(_, address)| self.directory.forget(address));
            metadata.set_brokers(BTreeMap::new());
            return Err(Error::new(ErrorKind::Connection, "the broker asks for a new bootstrap"));
        }
        Error::check(reply.error_code)?;
        if reply.brokers.is_empty() {
            return Err(Error::refused(
                ErrorCode::LEADER_NOT_AVAILABLE,
                Some("no broker is ready yet"),
            ));
        }
        let brokers = reply.brokers.iter();
        let brokers = brokers
            .map(|broker| Ok((broker.node_id.0, Address::advertised(&broker.host, broker.port)?)));
        metadata.set_brokers(brokers.collect::<Result<_>>()?);
        let named = reply
            .topics
            .iter()
            .filter_map(|topic| Some((Arc::from(topic.name.as_ref()?.as_str()), topic)));
        let learn = |(name, topic): (Arc<str>, _)| {
            let topic = read_topic(&name, topic).map(|topic| metadata.learn_topic(topic));
            (name, topic)
        };
        Ok(named.map(learn).collect())
    }
}

fn unknown(name: &str) -> Error {
    Error::refused(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, None)
        .context(format!("topic {name} does not exist"))
}

fn read_topic(name: &Arc<str>, topic: &MetadataResponseTopic) -> Result<TopicMetadata> {
    let code = ErrorCode::new(topic.error_code);
    if code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
        || (code == ErrorCode::NONE && topic.partitions.is_empty())
    {
        return Err(unknown(name));
    }
    Error::check(topic.error_code).map_err(|error| error.context(format!("topic {name}")))?;
    let mut partitions = vec![Leadership { broker: -1, epoch: -1 }; topic.partitions.len()];
    for partition in &topic.partitions {
        let index = partition.partition_index;
        let slot = partitions.get_mut(index as usize).ok_or_else(|| {
            Error::protocol(format!(
                "topic {name} is said to have a partition {index} among {}",
                topic.partitions.len()
            ))
        })?;
        *slot = Leadership { broker: partition.leader_id.0, epoch: partition.leader_epoch };
    }
    Ok(TopicMetadata {
        name: name.clone(),
        id: topic.topic_id.as_u128(),
        internal: topic.is_internal,
        partitions,
    })
}

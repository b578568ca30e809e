//! Asking for metadata, and reading the reply.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{MetadataRequest, MetadataResponse};
use tokio::time::Instant;

use super::metadata::{MetadataAnswer, MetadataQuery, Topics};
use super::state::Cluster;
use super::topic::{Leader, Leadership, REPEATS, TopicMetadata, check_topic_name, unknown_topic};
use crate::config::Address;
use crate::error::{Error, ErrorCode, ErrorKind, Recovery, Result};
use crate::record::TopicPartition;
use crate::task::lock;
use crate::wire::call::topic_name;

impl Cluster {
    /// One attempt to learn of the named topics, or of all, for a caller who waits for the answer.
    /// A background task holds an [`Interest`](super::Interest) instead.
    pub(crate) async fn refresh(
        self: &Arc<Self>,
        names: Option<&[Arc<str>]>,
        create: bool,
    ) -> Result<Topics> {
        self.refresh_with_reply(names, create).await.map(|(topics, _)| topics)
    }

    /// Also gives the reply as it came.
    pub(crate) async fn refresh_with_reply(
        self: &Arc<Self>,
        names: Option<&[Arc<str>]>,
        create: bool,
    ) -> Result<(Topics, MetadataResponse)> {
        let query = MetadataQuery { names: names.map(<[_]>::to_vec), create };
        // A new topic id or cluster id is confirmed at once, so that no caller goes on with the old.
        for _ in 1..REPEATS {
            let result = self.ask(&query).await;
            if !self.metadata().awaits_confirmation() {
                return result;
            }
        }
        self.ask(&query).await
    }

    async fn ask(self: &Arc<Self>, query: &MetadataQuery) -> Result<(Topics, MetadataResponse)> {
        let (directory, suspect) = (self.directory(), self.metadata().suspect().cloned());
        let connection = match suspect {
            Some(suspect) => self.directory.race(self.candidates(Some(&suspect))).await?,
            None => directory.any_connection().await?,
        };
        #[cfg(feature = "metrics-push")]
        self.push_metrics_if_offered(&connection);
        let wanted =
            |name: &Arc<str>| MetadataRequestTopic::default().with_name(Some(topic_name(name)));
        let request = MetadataRequest::default()
            .with_topics(query.names.as_ref().map(|names| names.iter().map(wanted).collect()))
            .with_allow_auto_topic_creation(query.create);
        let sent = Instant::now();
        let read = |reply| {
            let answer = self.read_answer(connection.address(), sent, &reply)?;
            Ok((self.absorb(query, answer)?, reply))
        };
        let result = directory.call_on(&connection, 4..=i16::MAX, |_| request, read).await;
        result.map_err(|error| error.with_maybe_written(false))
    }

    /// The leaders of these partitions. It asks once, and only about the topics that are unknown, old
    /// or [doubted](Self::doubt), so a caller must doubt a topic whose leader turns it away.
    pub(crate) async fn leaders<'a>(
        self: &Arc<Self>,
        partitions: impl IntoIterator<Item = &'a TopicPartition>,
    ) -> BTreeMap<TopicPartition, Result<Leader>> {
        let (partitions, now) = (Vec::from_iter(partitions), Instant::now());
        let legal = partitions.iter().filter(|name| check_topic_name(name.topic()).is_ok());
        let stale = legal.filter(|name| self.metadata().is_stale(now, name));
        let stale = Vec::from_iter(BTreeSet::from_iter(stale.map(|name| name.topic.clone())));
        let failure = match stale.is_empty() {
            true => None,
            false => self.refresh(Some(&stale), false).await.err(),
        };
        let metadata = self.metadata();
        let leader = |name: &TopicPartition| {
            check_topic_name(name.topic())?;
            let failure = failure.as_ref().filter(|_| stale.binary_search(&name.topic).is_ok());
            if let Some(error) = failure.or(metadata.error(name.topic())) {
                return Err(error.clone());
            }
            metadata.topic(name.topic()).map_or(Ok(()), |topic| topic.check_partition(name))?;
            let none =
                || Error::refused(ErrorCode::LEADER_NOT_AVAILABLE, Some("there is no leader"));
            metadata.leader(name).ok_or_else(none)
        };
        let entry = |name: &TopicPartition| (name.clone(), leader(name).map_err(|e| name.blame(e)));
        partitions.into_iter().map(entry).collect()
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
            let found = |name: &Arc<str>| {
                topics.get(name).cloned().unwrap_or_else(|| Err(unknown_topic(name)))
            };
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
            let mut own = partitions.iter().filter(|name| name.topic == topic.name);
            own.try_for_each(|name| topic.check_partition(name))?;
        }
        Ok(())
    }

    fn read_answer(
        &self,
        broker: &Address,
        sent: Instant,
        reply: &MetadataResponse,
    ) -> Result<MetadataAnswer> {
        if ErrorCode::new(reply.error_code) == ErrorCode::REBOOTSTRAP_REQUIRED {
            // With no broker known, the next question goes to the bootstrap addresses (KIP-1102).
            let brokers = self.metadata().forget_brokers();
            brokers.values().for_each(|address| self.directory.forget(address));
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
        let topics = reply.topics.iter().filter_map(|topic| {
            let name = Arc::from(topic.name.as_ref()?.as_str());
            let topic = read_topic(&name, topic).map_err(|error| error.with_api("Metadata"));
            Some((name, topic))
        });
        Ok(MetadataAnswer {
            broker: broker.clone(),
            sent,
            cluster_id: reply.cluster_id.as_deref().map(str::to_owned),
            brokers: brokers.collect::<Result<_>>()?,
            topics: topics.collect(),
        })
    }

    fn absorb(&self, query: &MetadataQuery, answer: MetadataAnswer) -> Result<Topics> {
        let mut metadata = self.metadata();
        let former_cluster = metadata.cluster_id().map(str::to_owned);
        let topics = metadata.handle_answer(Instant::now(), query, answer);
        if former_cluster.is_some_and(|former| metadata.cluster_id() != Some(&former)) {
            lock(&self.coordinators).clear();
        }
        if metadata.poll_news() {
            self.answers.send_replace(());
            self.refresh_is_due.notify_one();
        }
        topics
    }
}

fn read_topic(name: &Arc<str>, topic: &MetadataResponseTopic) -> Result<TopicMetadata> {
    let code = ErrorCode::new(topic.error_code);
    if code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
        || (code == ErrorCode::NONE && topic.partitions.is_empty())
    {
        return Err(unknown_topic(name));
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

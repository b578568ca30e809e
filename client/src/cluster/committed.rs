//! Reading and writing a group's committed offsets. Each function makes one attempt.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};
use tokio::time::Instant;

use super::lane::{Lane, Target};
use super::state::Coordinator;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::record::{CommittedOffset, GroupIdentity, Offsets, TopicPartition, numbers_by_topic};
use crate::wire::call::{text, topic_name};
use crate::wire::commit::CommitRequest;

/// Where a commit names its topics by name, their ids are confirmed this shortly before it.
const CONFIRMATION_LASTS: Duration = Duration::from_secs(1);

impl Lane {
    /// The offsets of these partitions, or of all that have one. With `stable`, an offset that an
    /// open transaction may still replace is a transient error, not an answer (KIP-447).
    pub(crate) async fn fetch_committed(
        &self,
        group: &str,
        partitions: Option<&[TopicPartition]>,
        stable: bool,
    ) -> Result<Offsets> {
        let topics = partitions.map(|partitions| {
            let topic = |(name, indexes)| {
                OffsetFetchRequestTopic::default()
                    .with_name(topic_name(name))
                    .with_partition_indexes(indexes)
            };
            numbers_by_topic(partitions).map(topic).collect()
        });
        let build = |version| {
            OffsetFetchRequest::default()
                .with_group_id(text(group))
                .with_topics(topics)
                .with_require_stable(stable && version >= 7)
        };
        let read = |reply: OffsetFetchResponse| {
            Error::check(reply.error_code)
                .map_err(|error| error.context(format!("group {group}")))?;
            let mut offsets = Offsets::new();
            for topic in reply.topics {
                for stored in topic.partitions {
                    let name = TopicPartition::new(topic.name.as_str(), stored.partition_index);
                    Error::check(stored.error_code).map_err(|error| name.blame(error))?;
                    if stored.committed_offset >= 0 {
                        let offset = CommittedOffset {
                            offset: stored.committed_offset,
                            leader_epoch: Some(stored.committed_leader_epoch)
                                .filter(|epoch| *epoch >= 0),
                            metadata: stored.metadata.as_deref().unwrap_or_default().to_owned(),
                            topic_id: 0,
                        };
                        offsets.insert(name, offset);
                    }
                }
            }
            Ok(offsets)
        };
        self.call(&Target::group(group), 2..=7, build, read).await
    }

    pub(crate) async fn commit_offsets(
        &self,
        member: &GroupIdentity,
        offsets: &Offsets,
        is_retry: bool,
    ) -> Result<()> {
        let commit = |offsets| {
            self.commit(CommitRequest { member, offsets, producer: None }, 2..=10, is_retry)
        };
        let error = match commit(offsets).await {
            Err(error) if error.kind() == ErrorKind::UnknownTopic && error.broker().is_none() => {
                error
            }
            result => return result,
        };
        // It was held back for a topic that is gone, which must not keep the others from their commit.
        let mut others = offsets.clone();
        others.retain(|name, _| self.cluster.metadata().error(name.topic()).is_none());
        if !others.is_empty() {
            commit(&others).await?;
        }
        Err(error.with_maybe_written(!others.is_empty()))
    }

    /// An offset belongs to the topic that it was read from, and never to a later one of that name.
    pub(crate) async fn commit(
        &self,
        request: CommitRequest<'_>,
        versions: RangeInclusive<i16>,
        is_retry: bool,
    ) -> Result<()> {
        let bound = request.offsets.iter().filter(|(_, offset)| offset.topic_id != 0);
        let topics = BTreeSet::from_iter(bound.map(|(name, _)| name.topic.clone()));
        let coordinator = Coordinator::Group(request.member.group.as_str().into());
        let cluster = &self.cluster;
        let attempt = async {
            let connection = self.connection(&cluster.coordinator(&coordinator).await?);
            let version = request.choose_version(&*connection.ready().await?, versions)?;
            let is_by_id = request.is_by_id(version);
            // The wait for a retry is the likeliest time for a topic to be replaced.
            let is_unsure = |name: &Arc<str>| {
                is_retry
                    || !cluster.metadata().is_confirmed(Instant::now(), name, CONFIRMATION_LASTS)
            };
            let unsure =
                Vec::from_iter(topics.iter().filter(|it| !is_by_id && is_unsure(it)).cloned());
            self.check_topic_ids(request.offsets, &unsure).await?;
            // A topic that is gone could be back, as another, by the time that the commit arrives.
            let gone = unsure.iter().find_map(|name| cluster.metadata().error(name).cloned());
            gone.filter(|error| error.kind() == ErrorKind::UnknownTopic).map_or(Ok(()), Err)?;
            let body = connection.submit(request.call(version)?, self.timeout).await?;
            let result = request.read(&body, version, &cluster.config().limits);
            result.map_err(|error| error.with_broker(connection.address()))
        };
        let Err(error) = attempt.await else { return Ok(()) };
        if error.needs_coordinator() {
            cluster.forget_coordinator(&coordinator);
        }
        if error.is(ErrorCode::UNKNOWN_TOPIC_ID) {
            let checked = self.check_topic_ids(request.offsets, &Vec::from_iter(topics)).await;
            checked.map_err(|cause| cause.with_maybe_written(error.maybe_written()))?;
        }
        Err(error)
    }

    /// Asks about the `unsure` topics, and fails if any offset's topic is known to have been replaced.
    async fn check_topic_ids(&self, offsets: &Offsets, unsure: &[Arc<str>]) -> Result<()> {
        if !unsure.is_empty() {
            self.cluster.refresh(Some(unsure), false).await?;
        }
        let metadata = self.cluster.metadata();
        let is_replaced = |(name, offset): &(&TopicPartition, &CommittedOffset)| {
            let known = metadata.topic(name.topic()).map_or(0, |topic| topic.id);
            offset.topic_id != 0 && known != 0 && known != offset.topic_id
        };
        let Some((name, _)) = offsets.iter().find(is_replaced) else { return Ok(()) };
        let problem = "the topic was deleted and created again since this offset was read";
        Err(name.blame(Error::new(ErrorKind::TopicRecreated, problem)))
    }
}

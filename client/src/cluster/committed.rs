//! Reading and writing a group's committed offsets. Each function makes one attempt.

use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::{
    OffsetCommitRequest, OffsetCommitResponse, OffsetFetchRequest, OffsetFetchResponse,
};

use super::lane::{ANY_VERSION, Lane, Target};
use crate::error::{Error, Result};
use crate::record::{CommittedOffset, GroupIdentity, Offsets, TopicPartition, by_topic};
use crate::wire::call::{check_partitions, text, topic_name};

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
            let topics = by_topic(partitions.iter().map(|name| (name, name.partition)));
            let topic = |(name, indexes)| {
                OffsetFetchRequestTopic::default()
                    .with_name(topic_name(name))
                    .with_partition_indexes(indexes)
            };
            topics.map(topic).collect()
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
    ) -> Result<()> {
        let build = |version| {
            let partitions = offsets.iter().map(|(name, offset)| {
                let partition = OffsetCommitRequestPartition::default()
                    .with_partition_index(name.partition)
                    .with_committed_offset(offset.offset)
                    .with_committed_leader_epoch(
                        offset.leader_epoch.filter(|_| version >= 6).unwrap_or(-1),
                    )
                    .with_committed_metadata(Some(text(&offset.metadata)));
                (name, partition)
            });
            let topics = by_topic(partitions).map(|(name, partitions)| {
                OffsetCommitRequestTopic::default()
                    .with_name(topic_name(name))
                    .with_partitions(partitions)
            });
            OffsetCommitRequest::default()
                .with_group_id(text(&member.group))
                .with_member_id(text(&member.member_id))
                .with_group_instance_id(member.instance_id.as_deref().map(text))
                .with_generation_id_or_member_epoch(member.generation)
                .with_topics(topics.collect())
        };
        let read = |reply: OffsetCommitResponse| {
            // A coordinator stores the partitions that it accepts, though it refuses others.
            let stored_any = reply
                .topics
                .iter()
                .flat_map(|topic| &topic.partitions)
                .any(|it| it.error_code == 0);
            check_partitions(reply.topics.iter().flat_map(|topic| {
                topic
                    .partitions
                    .iter()
                    .map(|partition| (&topic.name, partition.partition_index, partition.error_code))
            }))
            .map_err(|error| error.with_maybe_written(stored_any))
        };
        self.call(&Target::group(&member.group), ANY_VERSION, build, read).await
    }
}

//! The offsets that groups have committed.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use super::groups::blame_group;
use super::{Admin, Recipient, Watermarks};
use crate::error::{Error, Result};
use crate::record::{
    CommittedOffset, GroupIdentity, Offsets, TopicPartition, by_topic, validate_offsets,
};
use crate::wire::call::{check_partitions, text, topic_name};

/// How far a group has come in one partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionLag {
    /// The offset that it has committed, if any.
    pub committed: Option<i64>,
    /// Where the partition starts and ends.
    pub watermarks: Watermarks,
}

impl PartitionLag {
    /// The offsets from the committed one to the high watermark. Markers and aborted records count.
    pub fn lag(&self) -> Option<u64> {
        self.committed.map(|offset| self.watermarks.high.saturating_sub(offset).max(0) as u64)
    }
}

impl Admin {
    /// Every offset that a group has committed. Those of a transaction count once its markers are
    /// written, which is a moment after its commit returns.
    pub async fn group_offsets(&self, group: &str) -> Result<Offsets> {
        self.cluster.retry(|| self.lane.fetch_committed(group, None, false)).await
    }

    /// The group's progress in each partition that it has committed to or that a member holds.
    pub async fn group_lag(&self, group: &str) -> Result<BTreeMap<TopicPartition, PartitionLag>> {
        let members = self.describe_group(group).await?.members;
        let offsets = self.group_offsets(group).await?;
        let assigned = members.iter().flat_map(|member| &member.assignment);
        let partitions: BTreeSet<_> = assigned.chain(offsets.keys()).cloned().collect();
        let lag = |(name, watermarks)| {
            let committed = offsets.get(&name).map(CommittedOffset::offset);
            (name, PartitionLag { committed, watermarks })
        };
        Ok(self.watermarks(partitions).await?.into_iter().map(lag).collect())
    }

    /// Commits offsets for a group that has no members, and creates the group if need be.
    pub async fn set_group_offsets(
        &self,
        group: &str,
        offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, impl Into<CommittedOffset>)>,
    ) -> Result<()> {
        let offsets: Offsets =
            offsets.into_iter().map(|(name, offset)| (name.into(), offset.into())).collect();
        validate_offsets(&offsets)?;
        self.cluster.require_partitions(&Vec::from_iter(offsets.keys().cloned())).await?;
        let outsider = GroupIdentity::outside(group);
        let committed = self.change(|| self.lane.commit_offsets(&outsider, &offsets)).await;
        committed.map_err(|error| blame_group(group, error))
    }

    /// Makes a group forget its offsets in partitions whose topics no member subscribes to.
    pub async fn delete_group_offsets(
        &self,
        group: &str,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> Result<()> {
        let partitions: Vec<TopicPartition> = partitions.into_iter().map(Into::into).collect();
        self.cluster.require_partitions(&partitions).await?;
        let numbered = partitions.iter().map(|name| {
            (name, OffsetDeleteRequestPartition::default().with_partition_index(name.partition))
        });
        let topics = by_topic(numbered).map(|(name, partitions)| {
            OffsetDeleteRequestTopic::default()
                .with_name(topic_name(name))
                .with_partitions(partitions)
        });
        let request =
            OffsetDeleteRequest::default().with_group_id(text(group)).with_topics(topics.collect());
        let read = |reply: OffsetDeleteResponse| {
            Error::check(reply.error_code)?;
            check_partitions(reply.topics.iter().flat_map(|topic| {
                let results = topic.partitions.iter();
                results.map(|result| (&topic.name, result.partition_index, result.error_code))
            }))
        };
        let coordinator = Recipient::GroupCoordinator(group.to_owned());
        let deleted = self.change(|| self.call(&coordinator, &request, read)).await;
        deleted.map_err(|error| blame_group(group, error))
    }
}

//! Listing and deleting groups, and their committed offsets.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::{
    DeleteGroupsRequest, DeleteGroupsResponse, ListGroupsRequest, ListGroupsResponse,
    OffsetDeleteRequest, OffsetDeleteResponse,
};

use super::offsets::Watermarks;
use super::route::{Admin, Recipient, only, unless_done};
use crate::error::{Error, ErrorCode, ErrorKind, Recovery, Result};
use crate::record::{
    CommittedOffset, GroupIdentity, Offsets, TopicPartition, by_topic, validate_offsets,
};
use crate::wire::call::{check_partitions, text, topic_name};

/// A group, as [`Admin::list_groups`] gives it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupListing {
    /// Its id.
    pub id: String,
    /// Its state as Kafka spells it, such as `Stable` or `Empty`.
    pub state: String,
    /// How the coordinator runs it: `classic`, `consumer` (KIP-848), `share` or `streams`.
    pub group_type: String,
    /// What its members are, such as `consumer` or `connect`. Empty if it only stores offsets.
    pub protocol_type: String,
}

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
    /// The groups of all coordinators, by id. Those that the caller may not describe are left out.
    pub async fn list_groups(&self) -> Result<Vec<GroupListing>> {
        let mut groups = self.ask_all(ListGroupsRequest::default(), read_listings).await?;
        groups.sort_by(|a, b| a.id.cmp(&b.id));
        groups.dedup_by(|a, b| a.id == b.id);
        Ok(groups)
    }

    /// Deletes a group and its offsets. One with members is an error with the code
    /// `NON_EMPTY_GROUP`.
    ///
    /// Delete a share group before its topics. Just after one of them has gone, Kafka 4.4 can hold
    /// the request for 30 s, and only a later attempt succeeds.
    pub async fn delete_group(&self, group: &str) -> Result<()> {
        let request = DeleteGroupsRequest::default().with_groups_names(vec![text(group)]);
        let read = |reply: DeleteGroupsResponse| Error::check(only(reply.results)?.error_code);
        let deleted = self.change(coordinator(group), |target| self.send(target, &request, read));
        unless_done(deleted.await, ErrorCode::GROUP_ID_NOT_FOUND)
            .map_err(|error| blame_group(group, error))
    }

    /// Every offset that a group has committed. Those of a transaction count once its markers are
    /// written, which is a moment after its commit returns.
    #[doc(alias = "listConsumerGroupOffsets")]
    pub async fn group_offsets(&self, group: &str) -> Result<Offsets> {
        self.retry(coordinator(group), |_| self.lane.fetch_committed(group, None, false)).await
    }

    /// The group's progress in each partition that it has committed to or that a member holds.
    ///
    /// It needs a leader for each of those partitions, which [`group_progress`](Self::group_progress)
    /// does not.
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
    #[doc(alias = "alterConsumerGroupOffsets")]
    pub async fn set_group_offsets(
        &self,
        group: &str,
        offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, impl Into<CommittedOffset>)>,
    ) -> Result<()> {
        let offsets: Offsets =
            offsets.into_iter().map(|(name, offset)| (name.into(), offset.into())).collect();
        validate_offsets(&offsets)?;
        self.check_existence(&Vec::from_iter(offsets.keys().cloned())).await?;
        let outsider = GroupIdentity::outside(group);
        let commit = |_| self.lane.commit_offsets(&outsider, &offsets, false);
        self.change(coordinator(group), commit).await.map_err(|error| blame_group(group, error))
    }

    /// Makes a group forget its offsets in partitions whose topics no member subscribes to.
    #[doc(alias = "deleteConsumerGroupOffsets")]
    pub async fn delete_group_offsets(
        &self,
        group: &str,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> Result<()> {
        let partitions: Vec<TopicPartition> = partitions.into_iter().map(Into::into).collect();
        self.check_existence(&partitions).await?;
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
        let delete = |target| self.send(target, &request, read);
        self.change(coordinator(group), delete).await.map_err(|error| blame_group(group, error))
    }

    /// Names a partition that does not exist better than a coordinator's refusal would. Who may not
    /// describe the topics is left to the coordinator.
    pub(super) async fn check_existence(&self, partitions: &[TopicPartition]) -> Result<()> {
        match self.cluster.require_partitions(partitions).await {
            Err(error) if error.kind() == ErrorKind::Authorization => Ok(()),
            result => result,
        }
    }
}

pub(super) fn coordinator(group: &str) -> Recipient {
    Recipient::GroupCoordinator(group.to_owned())
}

/// Names the group, and says what the codes mean that only members can cause.
pub(super) fn blame_group(group: &str, error: Error) -> Error {
    let error = error.context(format!("group {group}"));
    match error.code() {
        Some(
            ErrorCode::NON_EMPTY_GROUP
            | ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC
            | ErrorCode::UNKNOWN_MEMBER_ID
            | ErrorCode::REBALANCE_IN_PROGRESS,
        ) => error
            .hint("it has members, so stop them first")
            .with_kind(ErrorKind::Refused)
            .with_recovery(Recovery::Fix),
        _ => error,
    }
}

fn read_listings(reply: ListGroupsResponse) -> Result<Vec<GroupListing>> {
    Error::check(reply.error_code)?;
    let listings = reply.groups.into_iter().map(|group| GroupListing {
        id: group.group_id.to_string(),
        state: group.group_state.to_string(),
        // A broker that names no type has only one.
        group_type: match &*group.group_type {
            "" => "classic".to_owned(),
            named => named.to_lowercase(),
        },
        protocol_type: group.protocol_type.to_string(),
    });
    Ok(listings.collect())
}

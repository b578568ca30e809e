//! How far groups of every type have come in their topics.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};

use super::members::GroupDescription;
use super::offsets::Watermarks;
use super::route::{Admin, Results, only};
use crate::cluster::Target;
use crate::error::{Error, ErrorKind, Result};
use crate::record::{Isolation, Offsets, TopicPartition};
use crate::task::join_all;
use crate::wire::call::text;

/// A group's progress in each partition of its topics.
pub type GroupProgress = BTreeMap<TopicPartition, PartitionProgress>;

/// How far a group has come in one partition, from [`Admin::group_progress`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PartitionProgress {
    /// The offset that it has committed, if any. For a share group it is the start offset, before which
    /// every record is done with.
    pub committed: Option<i64>,
    /// Where the partition starts and ends, or why that is not known.
    pub watermarks: Result<Watermarks>,
    /// The lag by the coordinator's count, which knows of the records that are done with out of order.
    pub(super) share_lag: Option<u64>,
    pub(super) isolation: Isolation,
}

/// What a coordinator has for a partition: an offset, and a share group's lag.
pub(super) type Stored = BTreeMap<TopicPartition, (i64, Option<u64>)>;

impl PartitionProgress {
    /// The offsets from the committed one, or else from the partition's start, to the high watermark.
    /// Markers and aborted records count. `None` if the watermarks are not known.
    pub fn lag(&self) -> Option<u64> {
        let marks = self.watermarks.as_ref().ok()?;
        let offsets = marks.high.saturating_sub(self.committed.unwrap_or(marks.start)).max(0);
        Some(self.share_lag.unwrap_or(offsets as u64))
    }
}

impl Admin {
    /// Each group's progress in every partition of the topics that it has an offset in, holds or
    /// subscribes to. A partition with no leader is not waited for. The number of requests depends on
    /// the brokers, and hardly on the groups and partitions.
    #[doc(alias = "listConsumerGroupOffsets", alias = "listShareGroupOffsets")]
    pub async fn group_progress(
        &self,
        groups: &[GroupDescription],
    ) -> BTreeMap<String, Result<GroupProgress>> {
        let ids = |share| {
            let groups = groups.iter().filter(|group| group.is_share_group() == share);
            Vec::from_iter(groups.map(|group| group.id.clone()))
        };
        // The offsets come before the watermarks, so that none seems to lie past the end.
        let (mut stored, shared, isolations) = tokio::join!(
            self.ask_coordinators(ids(false), |target, ids| self.committed(target, ids)),
            self.ask_coordinators(ids(true), |target, ids| self.start_offsets(target, ids)),
            self.share_isolations(ids(true)),
        );
        stored.extend(shared);

        let topics_of = |group: &GroupDescription| {
            let offsets = stored.get(&group.id).into_iter().flatten().flat_map(Stored::keys);
            let held = group.members.iter().flat_map(|member| &member.assignment);
            let named = group.members.iter().flat_map(|member| &member.subscription);
            let topics = offsets.chain(held).map(|name| name.topic.clone());
            BTreeSet::from_iter(topics.chain(named.map(|name| Arc::from(&**name))))
        };
        let topics = Vec::from_iter(groups.iter().map(topics_of));
        let partitions = self.partitions_of(topics.iter().flatten().cloned().collect()).await;
        let all = partitions.iter().flat_map(BTreeMap::values).flatten().cloned();
        let watermarks = self.watermarks_by_partition(Vec::from_iter(all)).await;

        let progress = |(group, topics): (&GroupDescription, BTreeSet<Arc<str>>)| {
            let isolation = isolations.get(&group.id).copied().unwrap_or(Isolation::ReadCommitted);
            let join = |stored: &Stored| {
                let partitions = partitions.as_ref().map_err(Error::clone)?;
                let names = topics.iter().filter_map(|topic| partitions.get(topic)).flatten();
                let entry = |name: &TopicPartition| {
                    let (committed, lag) = stored.get(name).copied().unzip();
                    let (watermarks, share_lag) = (watermarks[name].clone(), lag.flatten());
                    (
                        name.clone(),
                        PartitionProgress { committed, watermarks, share_lag, isolation },
                    )
                };
                Ok(names.map(entry).collect())
            };
            let result = only(stored.get(&group.id))
                .and_then(|stored| join(stored.as_ref().map_err(Error::clone)?));
            (group.id.clone(), result.map_err(|it| it.context(format!("group {}", group.id))))
        };
        groups.iter().zip(topics).map(progress).collect()
    }

    /// A topic that does not exist, or that the caller may not see, is left out.
    async fn partitions_of(
        &self,
        topics: BTreeSet<Arc<str>>,
    ) -> Result<BTreeMap<Arc<str>, Vec<TopicPartition>>> {
        let names = Vec::from_iter(topics);
        let ask = || async {
            let mut partitions = BTreeMap::new();
            for (name, topic) in self.cluster.refresh(Some(&names), false).await? {
                match topic {
                    Ok(topic) => drop(partitions.insert(name, topic.partition_names().collect())),
                    Err(error) if error.kind() == ErrorKind::UnknownTopic => {}
                    Err(error) if error.is_transient() => return Err(error),
                    Err(_) => {}
                }
            }
            Ok(partitions)
        };
        self.cluster.retry(ask).await
    }

    async fn committed(&self, target: Target, ids: Vec<String>) -> Result<Results<String, Stored>> {
        if ids.len() > 1 {
            let group = |id: &String| {
                OffsetFetchRequestGroup::default().with_group_id(text(id)).with_topics(None)
            };
            let request =
                OffsetFetchRequest::default().with_groups(ids.iter().map(group).collect());
            match self.lane.call(&target, 8..=9, |_| request, read_committed).await {
                // An old broker takes one group in a request (KIP-709).
                Err(error) if error.kind() == ErrorKind::Unsupported => {}
                results => return results,
            }
        }
        let fetch = |id: String| async {
            let offsets = self.lane.fetch_committed(&id, None, false).await;
            let stored = |all: Offsets| all.into_iter().map(|(name, it)| (name, (it.offset, None)));
            (id, offsets.map(|all| stored(all).collect()))
        };
        Ok(join_all(Vec::from_iter(ids.into_iter().map(fetch))).await.into_iter().collect())
    }
}

fn read_committed(reply: OffsetFetchResponse) -> Result<Results<String, Stored>> {
    let groups = reply.groups.iter().map(|group| {
        let read = || {
            Error::check(group.error_code)?;
            let mut stored = Stored::new();
            for topic in &group.topics {
                let topic_name = Arc::from(topic.name.as_str());
                for partition in &topic.partitions {
                    let name = TopicPartition::of(&topic_name, partition.partition_index);
                    Error::check(partition.error_code).map_err(|error| name.blame(error))?;
                    if partition.committed_offset >= 0 {
                        stored.insert(name, (partition.committed_offset, None));
                    }
                }
            }
            Ok(stored)
        };
        (group.group_id.to_string(), read().map_err(|error: Error| error.with_api("OffsetFetch")))
    });
    Ok(groups.collect())
}

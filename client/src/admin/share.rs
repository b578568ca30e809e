//! The start offsets of share groups (KIP-932).

use std::collections::BTreeMap;

use super::configs::ConfigResource;
use super::groups::{blame_group, coordinator};
use super::progress::Stored;
use super::route::{Admin, Results};
use crate::cluster::Target;
use crate::error::{Error, Recovery, Result};
use crate::record::{Isolation, Offset, TopicPartition, by_topic};
use crate::task::join_all;
use crate::wire::Value;

impl Admin {
    /// Sets the start offsets of a share group that has no members, and creates the group if need be.
    /// The group forgets which later records were acknowledged, and how often they were delivered.
    #[doc(alias = "alterShareGroupOffsets")]
    pub async fn set_share_group_offsets(
        &self,
        group: &str,
        offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, i64)>,
    ) -> Result<()> {
        let offsets = BTreeMap::from_iter(offsets.into_iter().map(|(name, it)| (name.into(), it)));
        offsets.values().try_for_each(|offset| Offset::At(*offset).validate())?;
        self.check_existence(&Vec::from_iter(offsets.keys().cloned())).await?;
        let partitions = offsets.iter().map(|(name, offset)| {
            let partition = Value::empty().with("PartitionIndex", name.partition);
            (name, partition.with("StartOffset", *offset))
        });
        let topics = by_topic(partitions)
            .map(|(name, all)| Value::empty().with("TopicName", name).with("Partitions", all));
        self.change_share_group("AlterShareGroupOffsets", group, topics.collect()).await
    }

    /// Makes a share group that has no members forget where it is in a topic.
    #[doc(alias = "deleteShareGroupOffsets")]
    pub async fn delete_share_group_offsets(&self, group: &str, topic: &str) -> Result<()> {
        let topics = vec![Value::empty().with("TopicName", topic)];
        self.change_share_group("DeleteShareGroupOffsets", group, topics).await
    }

    async fn change_share_group(
        &self,
        api: &'static str,
        group: &str,
        topics: Vec<Value>,
    ) -> Result<()> {
        let body = &Value::empty().with("GroupId", group).with("Topics", topics);
        let change = |target| async move {
            let reply = self.send_value(target, api, body.clone()).await?;
            reply.check(api)?;
            for topic in reply.elements("Responses") {
                // The coordinator's word on a topic is final.
                let blame = |error: Error| error.with_recovery(Recovery::Fix);
                topic.check(api).map_err(blame)?;
                for partition in topic.elements("Partitions") {
                    partition.check(api).map_err(|error| name_of(topic, partition).blame(error))?;
                }
            }
            Ok(())
        };
        self.change(coordinator(group), change).await.map_err(|error| blame_group(group, error))
    }

    pub(super) async fn start_offsets(
        &self,
        target: Target,
        ids: Vec<String>,
    ) -> Result<Results<String, Stored>> {
        const API: &str = "DescribeShareGroupOffsets";
        let group = |id| Value::empty().with("GroupId", id).with("Topics", Value::Null);
        let body = Value::empty().with("Groups", Value::from_iter(ids.into_iter().map(group)));
        let read = |group: &Value| {
            group.check(API)?;
            let mut stored = Stored::new();
            for topic in group.elements("Topics") {
                for partition in topic.elements("Partitions") {
                    let name = name_of(topic, partition);
                    partition.check(API).map_err(|error| name.blame(error))?;
                    if let Some(start) = partition.natural("StartOffset") {
                        stored.insert(name, (start, partition.natural("Lag").map(|it| it as u64)));
                    }
                }
            }
            Ok(stored)
        };
        let reply = self.send_value(target, API, body).await?;
        let entry = |group: &Value| Some((group.text("GroupId")?.to_owned(), read(group)));
        Ok(reply.elements("Groups").iter().filter_map(entry).collect())
    }

    /// For a caller who may not read a group's settings, Kafka's default is the best guess.
    pub(super) async fn share_isolations(&self, ids: Vec<String>) -> BTreeMap<String, Isolation> {
        let ask = |id: String| async {
            let settings = self.describe_configs(ConfigResource::Group(id.clone())).await;
            let level =
                settings.ok().and_then(|mut all| all.remove("share.isolation.level")?.value);
            match level.is_some_and(|level| level.eq_ignore_ascii_case("read_committed")) {
                true => (id, Isolation::ReadCommitted),
                false => (id, Isolation::ReadUncommitted),
            }
        };
        join_all(Vec::from_iter(ids.into_iter().map(ask))).await.into_iter().collect()
    }
}

fn name_of(topic: &Value, partition: &Value) -> TopicPartition {
    let number = partition.natural("PartitionIndex").unwrap_or(-1) as i32;
    TopicPartition::new(topic.text("TopicName").unwrap_or_default(), number)
}

//! Where partitions start and end.

use std::collections::BTreeMap;

use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};

use super::route::{Admin, Leaderless, Recipient, Results, all, only};
use crate::config::millis;
use crate::error::{Error, ErrorCode, Result};
use crate::record::{Isolation, Offset, TopicPartition, by_topic};
use crate::wire::call::topic_name;

/// Where a partition starts and ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Watermarks {
    /// The first offset that retention has left.
    pub start: i64,
    /// The end for a `read_committed` reader: the first offset of the oldest open transaction, or
    /// the high watermark.
    pub last_stable: i64,
    /// The high watermark: the offset after the last one that all in-sync replicas have.
    pub high: i64,
}

impl Admin {
    /// The offset of a place in each partition. [`Offset::End`] is the last stable offset under
    /// `ReadCommitted`, and the high watermark otherwise.
    #[doc(alias = "offsetsForTimes", alias = "offsets_for_times")]
    pub async fn list_offsets(
        &self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
        place: Offset,
        isolation: Isolation,
    ) -> Result<BTreeMap<TopicPartition, i64>> {
        let ask = |_, names: Vec<_>| async move { Ok(self.locate(names, place, isolation).await) };
        let partitions = Vec::from_iter(partitions.into_iter().map(Into::into));
        all(self.ask_leaders(partitions, Leaderless::Wait, ask).await)
    }

    /// Where each partition starts and ends.
    #[doc(alias = "fetch_watermarks", alias = "beginningOffsets", alias = "endOffsets")]
    pub async fn watermarks(
        &self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> Result<BTreeMap<TopicPartition, Watermarks>> {
        let partitions = Vec::from_iter(partitions.into_iter().map(Into::into));
        all(self.ask_leaders(partitions, Leaderless::Wait, |_, names| self.marks(names)).await)
    }

    /// As [`watermarks`](Self::watermarks), with a result for each partition. One that has no leader
    /// is not waited for: it is an error with the code `LEADER_NOT_AVAILABLE`.
    pub async fn watermarks_by_partition(
        &self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> BTreeMap<TopicPartition, Result<Watermarks>> {
        let partitions = Vec::from_iter(partitions.into_iter().map(Into::into));
        self.ask_leaders(partitions, Leaderless::Fail, |_, names| self.marks(names)).await
    }

    async fn marks(
        &self,
        mut names: Vec<TopicPartition>,
    ) -> Result<Results<TopicPartition, Watermarks>> {
        let mut answers = Vec::new();
        // Offsets only grow, so asking in this order keeps them in order.
        for (place, isolation) in [
            (Offset::Beginning, Isolation::ReadUncommitted),
            (Offset::End, Isolation::ReadCommitted),
            (Offset::End, Isolation::ReadUncommitted),
        ] {
            let located = self.locate(names.clone(), place, isolation).await;
            names.retain(|name| located.get(name).is_some_and(Result::is_ok));
            answers.push(located);
        }
        let marks = |name: &TopicPartition| {
            let offset = |index: usize| only(answers[index].get(name))?.clone();
            Ok(Watermarks { start: offset(0)?, last_stable: offset(1)?, high: offset(2)? })
        };
        Ok(answers[0].keys().map(|name| (name.clone(), marks(name))).collect())
    }

    pub(super) async fn locate(
        &self,
        names: Vec<TopicPartition>,
        place: Offset,
        isolation: Isolation,
    ) -> Results<TopicPartition, i64> {
        let wanted = Vec::from_iter(names.into_iter().map(|name| (name, place)));
        self.lane.locate(&wanted, isolation).await
    }

    /// Deletes a partition's records before a place, and gives the offset at which it now starts.
    pub async fn delete_records(
        &self,
        partition: impl Into<TopicPartition>,
        before: Offset,
    ) -> Result<i64> {
        let name = partition.into();
        // On the wire, -1 would mean everything.
        before.validate()?;
        let offsets = self.list_offsets([&name], before, Isolation::ReadUncommitted).await?;
        let request = self.deletion(offsets.iter());
        let read = |reply| only(read_starts(reply)?.into_values())?;
        self.change(Recipient::Leader(name), |target| self.send(target, &request, read)).await
    }

    /// Deletes each partition's records before its offset, and gives the offset at which it now starts.
    /// A partition that has no leader is not waited for. It keeps its records, and the others do not.
    #[doc(alias = "deleteRecords")]
    pub async fn delete_records_by_partition(
        &self,
        before: impl IntoIterator<Item = (impl Into<TopicPartition>, i64)>,
    ) -> BTreeMap<TopicPartition, Result<i64>> {
        let before = BTreeMap::from_iter(before.into_iter().map(|(name, it)| (name.into(), it)));
        let (mut refused, mut valid) = (Results::new(), Vec::new());
        for (name, offset) in &before {
            match Offset::At(*offset).validate() {
                Ok(()) => valid.push(name.clone()),
                Err(error) => drop(refused.insert(name.clone(), Err(name.blame(error)))),
            }
        }
        let delete = |target, names: Vec<TopicPartition>| {
            let request = self.deletion(names.iter().map(|name| (name, &before[name])));
            async move { self.send(target, &request, read_starts).await }
        };
        refused.extend(self.ask_leaders(valid, Leaderless::Fail, delete).await);
        refused
    }

    fn deletion<'a>(
        &self,
        offsets: impl Iterator<Item = (&'a TopicPartition, &'a i64)>,
    ) -> DeleteRecordsRequest {
        let partitions = offsets.map(|(name, offset)| {
            let partition = DeleteRecordsPartition::default().with_partition_index(name.partition);
            (name, partition.with_offset(*offset))
        });
        let topics = by_topic(partitions).map(|(name, partitions)| {
            DeleteRecordsTopic::default().with_name(topic_name(name)).with_partitions(partitions)
        });
        DeleteRecordsRequest::default()
            .with_topics(topics.collect())
            .with_timeout_ms(millis(self.lane.timeout))
    }
}

fn read_starts(reply: DeleteRecordsResponse) -> Result<Results<TopicPartition, i64>> {
    let explain = |error: Error| match error.with_api("DeleteRecords") {
        error if error.is(ErrorCode::POLICY_VIOLATION) => {
            error.hint("the topic's cleanup.policy must include delete")
        }
        error => error,
    };
    let mut starts = Results::new();
    for topic in &reply.topics {
        for partition in &topic.partitions {
            let start = Error::check(partition.error_code).map(|()| partition.low_watermark);
            starts.insert(
                TopicPartition::new(topic.name.as_str(), partition.partition_index),
                start.map_err(explain),
            );
        }
    }
    Ok(starts)
}

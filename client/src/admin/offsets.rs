//! Where partitions start and end.

use std::collections::BTreeMap;

use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};

use super::{Admin, Recipient, only};
use crate::config::{Isolation, millis};
use crate::error::{Error, Result};
use crate::record::{Offset, TopicPartition};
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
    pub async fn list_offsets(
        &self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
        place: Offset,
        isolation: Isolation,
    ) -> Result<BTreeMap<TopicPartition, i64>> {
        let partitions: Vec<TopicPartition> = partitions.into_iter().map(Into::into).collect();
        self.cluster.require_partitions(&partitions).await?;
        let wanted: Vec<_> = partitions.into_iter().map(|name| (name, place)).collect();
        self.lane.locate_all(&wanted, isolation).await
    }

    /// Where each partition starts and ends.
    pub async fn watermarks(
        &self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> Result<BTreeMap<TopicPartition, Watermarks>> {
        let names: Vec<TopicPartition> = partitions.into_iter().map(Into::into).collect();
        // Offsets only grow, so asking in this order keeps them in order.
        let starts =
            self.list_offsets(&names, Offset::Beginning, Isolation::ReadUncommitted).await?;
        let ends: Vec<_> = names.into_iter().map(|name| (name, Offset::End)).collect();
        let stable = self.lane.locate_all(&ends, Isolation::ReadCommitted).await?;
        let high = self.lane.locate_all(&ends, Isolation::ReadUncommitted).await?;
        let joined = starts.into_iter().zip(stable.into_values().zip(high.into_values()));
        let marks =
            |((name, start), (last_stable, high))| (name, Watermarks { start, last_stable, high });
        Ok(joined.map(marks).collect())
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
        let partition = DeleteRecordsPartition::default()
            .with_partition_index(name.partition)
            .with_offset(only(offsets.into_values())?);
        let topic = DeleteRecordsTopic::default()
            .with_name(topic_name(name.topic()))
            .with_partitions(vec![partition]);
        let request = DeleteRecordsRequest::default()
            .with_topics(vec![topic])
            .with_timeout_ms(millis(self.lane.timeout));
        let read = |reply: DeleteRecordsResponse| {
            let result = only(only(reply.topics)?.partitions)?;
            Error::check(result.error_code).map(|()| result.low_watermark)
        };
        let leader = Recipient::Leader(name.clone());
        let start = self.change(|| self.call(&leader, &request, read)).await;
        start.map_err(|error| name.blame(error))
    }
}

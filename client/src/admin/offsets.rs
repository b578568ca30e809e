//! The offsets of partitions and of groups.

use std::collections::BTreeMap;

use super::Admin;
use crate::config::Isolation;
use crate::error::Result;
use crate::record::{Offset, Offsets, TopicPartition};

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

    /// Every offset that a group has committed. Those of a transaction count once its markers are
    /// written, which is a moment after its commit returns.
    pub async fn group_offsets(&self, group: &str) -> Result<Offsets> {
        self.cluster.retry(|| self.lane.fetch_committed(group, None, false)).await
    }
}

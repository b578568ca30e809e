//! Telling a transaction that a coordinator will end from one that hangs, and ending the latter.

use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use kafka_protocol::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};

use super::{Admin, ProducerState, Recipient, TransactionDescription, only};
use crate::error::{Error, ErrorCode, Result};
use crate::record::TopicPartition;
use crate::wire::call::topic_name;

const TRANSACTION_LOG: &str = "__transaction_state";

/// A transaction that has records in a partition, and no marker yet.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenTransaction {
    /// The offset of its first record. A `read_committed` reader cannot pass it.
    pub first_offset: i64,
    /// Its producer, as the partition's leader knows it.
    pub producer: ProducerState,
    /// The transactional id with that producer id, if the caller may see one.
    pub owner: Option<TransactionDescription>,
    /// Whether no coordinator counts this partition in a transaction of that producer, so that no
    /// timeout and no fencing will ever end it.
    pub hanging: bool,
}

impl Admin {
    /// The open transactions of a partition, oldest first.
    ///
    /// Coordinators silently leave out the transactional ids that the caller may not describe, so
    /// their transactions seem to hang, with no owner.
    pub async fn open_transactions(
        &self,
        partition: impl Into<TopicPartition>,
    ) -> Result<Vec<OpenTransaction>> {
        let name = partition.into();
        let mut open = self.join_with_coordinators(&name).await?;
        if open.iter().any(|transaction| transaction.hanging) {
            // One that ended between the two questions, or whose coordinator moved, looked the same.
            let again = self.join_with_coordinators(&name).await?;
            let suspects: Vec<_> = open.iter().filter(|first| first.hanging).collect();
            let is_settled = |second: &OpenTransaction| {
                !second.hanging
                    || suspects.iter().any(|first| first.first_offset == second.first_offset)
            };
            open = again.into_iter().filter(is_settled).collect();
        }
        Ok(open)
    }

    async fn join_with_coordinators(&self, name: &TopicPartition) -> Result<Vec<OpenTransaction>> {
        let mut producers = self.describe_producers(name).await?;
        producers.retain(|producer| producer.open_transaction_offset.is_some());
        if producers.is_empty() {
            return Ok(Vec::new());
        }
        producers.sort_by_key(|producer| producer.open_transaction_offset);
        let ids: Vec<_> = producers.iter().map(|producer| producer.producer_id).collect();
        let listings = self.list_transactions_of(&ids).await?;
        let mut open = Vec::new();
        for producer in producers {
            let owner = match listings.iter().find(|id| id.producer_id == producer.producer_id) {
                Some(listing) => Some(self.describe_transaction(&listing.id).await?),
                None => self.require_all_coordinators().await.map(|()| None)?,
            };
            open.push(OpenTransaction {
                first_offset: producer.open_transaction_offset.unwrap_or_default(),
                hanging: owner.as_ref().is_none_or(|owner| !owner.partitions.contains(name)),
                producer,
                owner,
            });
        }
        Ok(open)
    }

    /// The ids of a coordinator that is down are missing from a listing too.
    async fn require_all_coordinators(&self) -> Result<()> {
        let topics = self.list_topics().await?;
        let logs = topics.iter().filter(|topic| topic.name == TRANSACTION_LOG);
        match logs.flat_map(|log| &log.partitions).find(|partition| partition.leader.is_none()) {
            Some(offline) => Err(Error::refused(ErrorCode::COORDINATOR_NOT_AVAILABLE, None)
                .context("cannot tell whether a transaction hangs")
                .with_partition(TRANSACTION_LOG, offline.partition)),
            None => Ok(()),
        }
    }

    /// Writes an abort marker for the hanging transaction that starts at `first_offset`, which takes
    /// the right to act as a broker.
    ///
    /// It refuses one that a coordinator still runs, since that could commit on its other
    /// partitions. [`fence_producer`](Self::fence_producer) ends those.
    pub async fn abort_hanging_transaction(
        &self,
        partition: impl Into<TopicPartition>,
        first_offset: i64,
    ) -> Result<()> {
        let name = partition.into();
        let refuse = |problem: String| Err(name.blame(Error::invalid_input(problem)));
        let open = self.open_transactions(&name).await?;
        let producer = match open.into_iter().find(|open| open.first_offset == first_offset) {
            None => return refuse(format!("no open transaction starts at offset {first_offset}")),
            Some(OpenTransaction { hanging: false, owner: Some(owner), .. }) => {
                return refuse(format!(
                    "the transaction at offset {first_offset} does not hang: its coordinator has it \
                     as {}; to abort it on all its partitions, fence the transactional id {}",
                    owner.state, owner.id
                ));
            }
            Some(hanging) => hanging.producer,
        };
        let topic = WritableTxnMarkerTopic::default()
            .with_name(topic_name(name.topic()))
            .with_partition_indexes(vec![name.partition]);
        let marker = WritableTxnMarker::default()
            .with_producer_id(producer.producer_id.into())
            .with_producer_epoch(producer.epoch)
            .with_transaction_result(false)
            .with_coordinator_epoch(producer.coordinator_epoch.max(0))
            .with_topics(vec![topic]);
        let request = WriteTxnMarkersRequest::default().with_markers(vec![marker]);
        let read = |reply: WriteTxnMarkersResponse| {
            Error::check(only(only(only(reply.markers)?.topics)?.partitions)?.error_code)
        };
        let leader = Recipient::Leader(name.clone());
        let written = self.change(|| self.call(&leader, &request, read)).await;
        written.map_err(|error| name.blame(error))
    }
}

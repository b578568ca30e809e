//! What a partition's leader remembers of its producers.

use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse};

use super::{Admin, Recipient};
use crate::error::{Error, Result};
use crate::record::TopicPartition;
use crate::wire::call::topic_name;

/// One producer as a partition's leader knows it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProducerState {
    /// The producer id.
    pub producer_id: i64,
    /// Its latest epoch here.
    pub epoch: i16,
    /// The sequence of its last record, or -1 if it has written none in that epoch.
    pub last_sequence: i32,
    /// The time of its last batch or marker, in milliseconds since the Unix epoch.
    pub last_timestamp: i64,
    /// The epoch of the coordinator that wrote its last marker, or -1.
    pub coordinator_epoch: i32,
    /// The first offset of its open transaction, if it has one here.
    pub open_transaction_offset: Option<i64>,
}

impl Admin {
    /// The idempotent and transactional producers of a partition.
    pub async fn describe_producers(
        &self,
        partition: impl Into<TopicPartition>,
    ) -> Result<Vec<ProducerState>> {
        let name = partition.into();
        let topic = TopicRequest::default()
            .with_name(topic_name(name.topic()))
            .with_partition_indexes(vec![name.partition]);
        let request = DescribeProducersRequest::default().with_topics(vec![topic]);
        self.cluster.require_partitions(std::slice::from_ref(&name)).await?;
        self.ask(&Recipient::Leader(name.clone()), request, read)
            .await
            .map_err(|error| name.blame(error))
    }
}

fn read(reply: DescribeProducersResponse) -> Result<Vec<ProducerState>> {
    let mut producers = Vec::new();
    for partition in reply.topics.iter().flat_map(|topic| &topic.partitions) {
        Error::check_explained(partition.error_code, partition.error_message.as_deref())?;
        producers.extend(partition.active_producers.iter().map(|producer| ProducerState {
            producer_id: producer.producer_id.0,
            epoch: producer.producer_epoch as i16,
            last_sequence: producer.last_sequence,
            last_timestamp: producer.last_timestamp,
            coordinator_epoch: producer.coordinator_epoch,
            open_transaction_offset:
                Some(producer.current_txn_start_offset).filter(|offset| *offset >= 0),
        }));
    }
    producers.sort_by_key(|producer| producer.producer_id);
    Ok(producers)
}

//! What coordinators know of transactions, and what leaders know of their producers.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::{
    DescribeProducersRequest, DescribeProducersResponse, DescribeTransactionsRequest,
    DescribeTransactionsResponse, ListTransactionsRequest, ListTransactionsResponse,
};

use super::route::{Admin, Leaderless, Recipient, Results, only};
use crate::error::{Error, ErrorKind, Result};
use crate::record::{TopicPartition, numbers_by_topic, partitions_of};
use crate::wire::batch::Identity;
use crate::wire::call::{text, topic_name};

/// A transactional id, as [`Admin::list_transactions`] gives it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransactionListing {
    /// The transactional id.
    pub id: String,
    /// The producer id that it has now.
    pub producer_id: i64,
    /// The state of its latest transaction as Kafka spells it, such as `Ongoing`.
    pub state: String,
}

/// A transactional id and its latest transaction, as its coordinator knows them.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransactionDescription {
    /// The transactional id.
    pub id: String,
    /// The producer id that it has now.
    pub producer_id: i64,
    /// The epoch of its latest holder.
    pub epoch: i16,
    /// The state as Kafka spells it: `Empty`, `Ongoing`, `PrepareCommit`, `CompleteAbort` and so on.
    pub state: String,
    /// How long after its start the coordinator aborts a transaction.
    pub timeout: Duration,
    /// When the transaction began, in milliseconds since the Unix epoch.
    pub start_timestamp: Option<i64>,
    /// The partitions that it has added and that have no marker yet, in order.
    pub partitions: Vec<TopicPartition>,
}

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
    /// The transactional ids of all coordinators, in order. Those that the caller may not describe
    /// are left out.
    pub async fn list_transactions(&self) -> Result<Vec<TransactionListing>> {
        self.list_transactions_of(&[]).await
    }

    /// No producer ids means all.
    pub(super) async fn list_transactions_of(
        &self,
        producer_ids: &[i64],
    ) -> Result<Vec<TransactionListing>> {
        let request = ListTransactionsRequest::default()
            .with_producer_id_filters(producer_ids.iter().map(|id| (*id).into()).collect());
        let mut listings = self.ask_all(request, read_listings).await?;
        listings.sort_by(|a, b| a.id.cmp(&b.id));
        listings.dedup_by(|a, b| a.id == b.id);
        Ok(listings)
    }

    /// One transactional id. An unknown one is an error with the code `TRANSACTIONAL_ID_NOT_FOUND`.
    pub async fn describe_transaction(&self, id: &str) -> Result<TransactionDescription> {
        only(self.describe_transactions(vec![id.to_owned()]).await.into_values())?
    }

    pub(super) async fn describe_transactions(
        &self,
        ids: Vec<String>,
    ) -> Results<String, TransactionDescription> {
        // Each id is a recipient of its own, so each request is about one.
        let ask = |target, ids: Vec<String>| async move {
            let id = only(ids)?;
            let request =
                DescribeTransactionsRequest::default().with_transactional_ids(vec![text(&id)]);
            Ok(Results::from([(id, self.send(target, &request, read_description).await)]))
        };
        let coordinated = |id: String| (id.clone(), Recipient::TransactionCoordinator(id));
        let ids = BTreeMap::from_iter(ids.into_iter().map(coordinated));
        let mut results = self.split(ids, Leaderless::Wait, ask).await;
        for (id, result) in &mut results {
            if let Err(error) = result {
                *error = error.clone().context(format!("transactional id {id}"));
            }
        }
        results
    }

    /// Does what a successor would: aborts the id's open transaction on all its partitions, and
    /// makes every further request of its present holder fail. An unknown id is an error.
    pub async fn fence_producer(&self, id: &str) -> Result<()> {
        let timeout = match self.describe_transaction(id).await {
            Ok(known) => known.timeout,
            // Fencing takes only the right to write, so that request decides.
            Err(error) if error.kind() == ErrorKind::Authorization => self.lane.timeout,
            Err(error) => return Err(error),
        };
        let fence = |_| self.lane.init_producer(Some((id, timeout)), Identity::NONE);
        let fenced = self.change(Recipient::TransactionCoordinator(id.to_owned()), fence).await;
        fenced.map(drop).map_err(|error| error.context(format!("transactional id {id}")))
    }

    /// The idempotent and transactional producers of a partition.
    pub async fn describe_producers(
        &self,
        partition: impl Into<TopicPartition>,
    ) -> Result<Vec<ProducerState>> {
        only(self.producers(vec![partition.into()], Leaderless::Wait).await.into_values())?
    }

    /// As [`describe_producers`](Self::describe_producers), with a result for each partition. One
    /// that has no leader is not waited for: it is an error with the code `LEADER_NOT_AVAILABLE`.
    pub async fn producers_by_partition(
        &self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> BTreeMap<TopicPartition, Result<Vec<ProducerState>>> {
        let partitions = Vec::from_iter(partitions.into_iter().map(Into::into));
        self.producers(partitions, Leaderless::Fail).await
    }

    pub(super) async fn producers(
        &self,
        partitions: Vec<TopicPartition>,
        leaderless: Leaderless,
    ) -> Results<TopicPartition, Vec<ProducerState>> {
        let ask = |target, names: Vec<_>| async move {
            self.send(target, &producers_request(&names), read_producers).await
        };
        self.ask_leaders(partitions, leaderless, ask).await
    }
}

fn producers_request(partitions: &[TopicPartition]) -> DescribeProducersRequest {
    let topics = numbers_by_topic(partitions).map(|(name, numbers)| {
        TopicRequest::default().with_name(topic_name(name)).with_partition_indexes(numbers)
    });
    DescribeProducersRequest::default().with_topics(topics.collect())
}

fn read_producers(
    reply: DescribeProducersResponse,
) -> Result<Results<TopicPartition, Vec<ProducerState>>> {
    let mut results = Results::new();
    for topic in &reply.topics {
        for partition in &topic.partitions {
            let producers = partition.active_producers.iter().map(|producer| ProducerState {
                producer_id: producer.producer_id.0,
                epoch: producer.producer_epoch as i16,
                last_sequence: producer.last_sequence,
                last_timestamp: producer.last_timestamp,
                coordinator_epoch: producer.coordinator_epoch,
                open_transaction_offset: Some(producer.current_txn_start_offset)
                    .filter(|offset| *offset >= 0),
            });
            let mut producers = Vec::from_iter(producers);
            producers.sort_by_key(|producer| producer.producer_id);
            let checked =
                Error::check_explained(partition.error_code, partition.error_message.as_deref());
            results.insert(
                TopicPartition::new(topic.name.as_str(), partition.partition_index),
                checked.map(|()| producers).map_err(|error| error.with_api("DescribeProducers")),
            );
        }
    }
    Ok(results)
}

fn read_listings(reply: ListTransactionsResponse) -> Result<Vec<TransactionListing>> {
    Error::check(reply.error_code)?;
    let listings = reply.transaction_states.iter().map(|listed| TransactionListing {
        id: listed.transactional_id.to_string(),
        producer_id: listed.producer_id.0,
        state: listed.transaction_state.to_string(),
    });
    Ok(listings.collect())
}

fn read_description(reply: DescribeTransactionsResponse) -> Result<TransactionDescription> {
    let known = only(reply.transaction_states)?;
    Error::check(known.error_code)?;
    let topics = known.topics.iter();
    let mut partitions: Vec<_> =
        topics.flat_map(|topic| partitions_of(&topic.topic, &topic.partitions)).collect();
    partitions.sort();
    Ok(TransactionDescription {
        id: known.transactional_id.to_string(),
        producer_id: known.producer_id.0,
        epoch: known.producer_epoch,
        state: known.transaction_state.to_string(),
        timeout: Duration::from_millis(known.transaction_timeout_ms.try_into().unwrap_or(0)),
        start_timestamp: Some(known.transaction_start_time_ms).filter(|time| *time >= 0),
        partitions,
    })
}

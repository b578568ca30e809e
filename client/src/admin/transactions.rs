//! What coordinators know of transactions.

use std::time::Duration;

use kafka_protocol::messages::{
    DescribeTransactionsRequest, DescribeTransactionsResponse, ListTransactionsRequest,
    ListTransactionsResponse,
};

use super::{Admin, Recipient, only, partitions_of};
use crate::error::{Error, Result};
use crate::record::TopicPartition;
use crate::wire::batch::Identity;
use crate::wire::call::text;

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
        let mut listings = self.gather(request, read_listings).await?;
        listings.sort_by(|a, b| a.id.cmp(&b.id));
        listings.dedup_by(|a, b| a.id == b.id);
        Ok(listings)
    }

    /// One transactional id. An unknown one is an error with the code `TRANSACTIONAL_ID_NOT_FOUND`.
    pub async fn describe_transaction(&self, id: &str) -> Result<TransactionDescription> {
        let request = DescribeTransactionsRequest::default().with_transactional_ids(vec![text(id)]);
        let coordinator = Recipient::TransactionCoordinator(id.to_owned());
        let described = self.ask(&coordinator, request, read_description).await;
        described.map_err(|error| error.context(format!("transactional id {id}")))
    }

    /// Does what a successor would: aborts the id's open transaction on all its partitions, and
    /// makes every further request of its present holder fail. An unknown id is an error.
    pub async fn fence_producer(&self, id: &str) -> Result<()> {
        let timeout = self.describe_transaction(id).await?.timeout;
        let fence = || self.lane.init_producer(Some((id, timeout)), Identity::NONE);
        let fenced = self.change(fence).await;
        fenced.map(drop).map_err(|error| error.context(format!("transactional id {id}")))
    }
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

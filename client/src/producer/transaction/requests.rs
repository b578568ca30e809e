//! The transaction manager's requests on the wire.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse,
    DescribeTransactionsRequest, DescribeTransactionsResponse, EndTxnRequest, EndTxnResponse,
};

use super::manager::{TransactionProtocol, TransactionRequest};
use crate::cluster::{ANY_VERSION, Lane, Target};
use crate::error::{Error, ErrorCode, ErrorKind, Recovery, Result};
use crate::record::{GroupIdentity, Offsets, TopicPartition, numbers_by_topic};
use crate::wire::batch::Identity;
use crate::wire::call::{check_partitions, text, topic_name};
use crate::wire::commit::CommitRequest;
use crate::wire::produce::NEWEST_PRODUCE_VERSION;

impl TransactionProtocol {
    /// A broker tells the protocols apart by the versions of the requests.
    pub(in crate::producer) fn produce_versions(self) -> RangeInclusive<i16> {
        match self {
            Self::V1 => 3..=11,
            Self::V2 => 12..=NEWEST_PRODUCE_VERSION,
        }
    }
}

/// Everything that a request says of its sender.
pub(super) struct Requester {
    pub(super) lane: Lane,
    pub(super) id: Arc<str>,
    pub(super) timeout: Duration,
    pub(super) protocol: TransactionProtocol,
    pub(super) identity: Identity,
    pub(super) is_retry: bool,
}

impl Requester {
    /// One attempt. Gives the new identity if the reply brings one.
    pub(super) async fn send(self, request: TransactionRequest) -> Result<Option<Identity>> {
        match request {
            TransactionRequest::Init => self
                .lane
                .init_producer(Some((&self.id, self.timeout)), self.identity)
                .await
                .map(Some),
            TransactionRequest::AddPartitions(partitions) => {
                self.add_partitions(&partitions).await.map(|()| None)
            }
            TransactionRequest::AddGroup(group) => self.add_group(&group).await.map(|()| None),
            TransactionRequest::CommitOffsets(member, offsets) => {
                self.commit_offsets(&member, &offsets).await.map(|()| None)
            }
            TransactionRequest::End { commit } => self.end(commit).await,
        }
    }

    /// Whether the coordinator says that it is still ending a transaction.
    pub(super) async fn ask_about_markers(self) -> bool {
        let ids = vec![text(&self.id)];
        let request = DescribeTransactionsRequest::default().with_transactional_ids(ids);
        let read = |reply: DescribeTransactionsResponse| {
            Ok(reply
                .transaction_states
                .iter()
                .any(|it| it.transaction_state.starts_with("Prepare")))
        };
        let target = Target::transaction(&self.id);
        self.lane.call(&target, ANY_VERSION, |_| request, read).await.unwrap_or(false)
    }

    async fn add_partitions(&self, partitions: &BTreeSet<TopicPartition>) -> Result<()> {
        let topics = numbers_by_topic(partitions).map(|(name, partitions)| {
            AddPartitionsToTxnTopic::default()
                .with_name(topic_name(name))
                .with_partitions(partitions)
        });
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text(&self.id))
            .with_v3_and_below_producer_id(self.identity.producer_id.into())
            .with_v3_and_below_producer_epoch(self.identity.epoch)
            .with_v3_and_below_topics(topics.collect());
        let read = |reply: AddPartitionsToTxnResponse| {
            check_partitions(reply.results_by_topic_v3_and_below.iter().flat_map(|topic| {
                let results = topic.results_by_partition.iter();
                results.map(|result| {
                    (&topic.name, result.partition_index, result.partition_error_code)
                })
            }))
        };
        // Later versions are for brokers only.
        self.lane.call(&Target::transaction(&self.id), 0..=3, |_| request, read).await
    }

    async fn add_group(&self, group: &str) -> Result<()> {
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(text(&self.id))
            .with_producer_id(self.identity.producer_id.into())
            .with_producer_epoch(self.identity.epoch)
            .with_group_id(text(group));
        let target = Target::transaction(&self.id);
        self.lane
            .call(&target, ANY_VERSION, |_| request, |reply| Error::check(reply.error_code))
            .await
    }

    async fn commit_offsets(&self, member: &GroupIdentity, offsets: &Offsets) -> Result<()> {
        // Versions above 5 mean protocol 2 as well, and name their topics by id.
        let versions = if self.protocol == TransactionProtocol::V1 { 3..=4 } else { 5..=6 };
        let request = CommitRequest { member, offsets, producer: Some((&self.id, self.identity)) };
        self.lane.commit(request, versions, self.is_retry).await.map_err(|error| {
            // Older versions say ILLEGAL_GENERATION to the member of a group that is gone.
            match error.is(ErrorCode::GROUP_ID_NOT_FOUND) && member.generation >= 0 {
                true => error.with_kind(ErrorKind::Rebalanced).with_recovery(Recovery::Retry),
                false => error,
            }
        })
    }

    async fn end(&self, commit: bool) -> Result<Option<Identity>> {
        let request = EndTxnRequest::default()
            .with_transactional_id(text(&self.id))
            .with_producer_id(self.identity.producer_id.into())
            .with_producer_epoch(self.identity.epoch)
            .with_committed(commit);
        let read = |reply: EndTxnResponse| {
            Error::check(reply.error_code)?;
            let identity =
                Identity { producer_id: reply.producer_id.0, epoch: reply.producer_epoch };
            Ok(Some(identity).filter(|identity| identity.producer_id >= 0))
        };
        let versions = if self.protocol == TransactionProtocol::V1 { 0..=4 } else { 5..=5 };
        self.lane.call(&Target::transaction(&self.id), versions, |_| request, read).await
    }
}

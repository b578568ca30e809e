//! The machine's requests on the wire.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse,
    DescribeTransactionsRequest, DescribeTransactionsResponse, EndTxnRequest, EndTxnResponse,
    TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};

use super::machine::{Protocol, Request};
use crate::cluster::{ANY_VERSION, Lane, Target};
use crate::error::{Error, Result};
use crate::record::{GroupIdentity, Offsets, TopicPartition, by_topic};
use crate::wire::batch::Identity;
use crate::wire::call::{check_partitions, text, topic_name};
use crate::wire::produce::NEWEST_PRODUCE_VERSION;

impl Protocol {
    /// A broker tells the protocols apart by the versions of the requests.
    pub(in crate::producer) fn produce_versions(self) -> RangeInclusive<i16> {
        match self {
            Self::V1 => 3..=11,
            Self::V2 => 12..=NEWEST_PRODUCE_VERSION,
        }
    }

    fn versions(self, oldest: i16) -> RangeInclusive<i16> {
        match self {
            Self::V1 => oldest..=4,
            Self::V2 => 5..=5,
        }
    }
}

/// Everything that a request says of its sender.
pub(super) struct Caller {
    pub(super) lane: Lane,
    pub(super) id: Arc<str>,
    pub(super) timeout: Duration,
    pub(super) protocol: Protocol,
    pub(super) identity: Identity,
}

impl Caller {
    /// One attempt. Gives the new identity if the reply brings one.
    pub(super) async fn send(self, request: Request) -> Result<Option<Identity>> {
        match request {
            Request::Init => self
                .lane
                .init_producer(Some((&self.id, self.timeout)), self.identity)
                .await
                .map(Some),
            Request::AddPartitions(partitions) => {
                self.add_partitions(partitions.iter()).await.map(|()| None)
            }
            Request::AddGroup(group) => self.add_group(&group).await.map(|()| None),
            Request::CommitOffsets(member, offsets) => {
                self.commit_offsets(&member, &offsets).await.map(|()| None)
            }
            Request::End { commit } => self.end(commit).await,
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

    async fn add_partitions(
        &self,
        partitions: impl Iterator<Item = &TopicPartition>,
    ) -> Result<()> {
        let topics =
            by_topic(partitions.map(|name| (name, name.partition))).map(|(name, partitions)| {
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
        let partitions = offsets.iter().map(|(name, offset)| {
            let partition = TxnOffsetCommitRequestPartition::default()
                .with_partition_index(name.partition)
                .with_committed_offset(offset.offset)
                .with_committed_leader_epoch(offset.leader_epoch.unwrap_or(-1))
                .with_committed_metadata(Some(text(&offset.metadata)));
            (name, partition)
        });
        let topics = by_topic(partitions).map(|(name, partitions)| {
            TxnOffsetCommitRequestTopic::default()
                .with_name(topic_name(name))
                .with_partitions(partitions)
        });
        // The member and its generation let the group's coordinator refuse a zombie (KIP-447).
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(text(&self.id))
            .with_producer_id(self.identity.producer_id.into())
            .with_producer_epoch(self.identity.epoch)
            .with_group_id(text(&member.group))
            .with_member_id(text(&member.member_id))
            .with_group_instance_id(member.instance_id.as_deref().map(text))
            .with_generation_id(member.generation)
            .with_topics(topics.collect());
        let read = |reply: TxnOffsetCommitResponse| {
            check_partitions(reply.topics.iter().flat_map(|topic| {
                topic
                    .partitions
                    .iter()
                    .map(|result| (&topic.name, result.partition_index, result.error_code))
            }))
        };
        self.lane
            .call(&Target::group(&member.group), self.protocol.versions(3), |_| request, read)
            .await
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
        self.lane
            .call(&Target::transaction(&self.id), self.protocol.versions(0), |_| request, read)
            .await
    }
}

//! Telling a transaction that a coordinator will end from one that hangs, and ending the latter.
//!
//! A marker in one partition tears a live transaction in half, so "hanging" needs proof. That no
//! coordinator lists a producer is none, since listings leave out what the caller may not describe.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use kafka_protocol::messages::{
    DescribeAclsRequest, DescribeAclsResponse, DescribeTransactionsRequest,
    DescribeTransactionsResponse, WriteTxnMarkersRequest, WriteTxnMarkersResponse,
};

use super::route::{Admin, Leaderless, Recipient, Results, only};
use super::transactions::{ProducerState, TransactionDescription};
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::record::TopicPartition;
use crate::wire::call::{text, topic_name};

const TRANSACTION_LOG: &str = "__transaction_state";

// The numbers of an ACL filter.
const ANY: i8 = 1;
const PREFIXED: i8 = 4;
const TRANSACTIONAL_ID: i8 = 5;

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
    /// Whether it is proven that no coordinator counts this partition in a transaction of that
    /// producer, so that no timeout and no fencing will ever end it. If this is `false` and there is
    /// no owner, the id may be hidden from the caller, and nothing is known.
    pub hanging: bool,
}

/// By producer id. An entry is `None` where it is proven that no transactional id has the producer.
type Owners = HashMap<i64, Result<Option<TransactionDescription>>>;

impl Admin {
    /// The open transactions of a partition, oldest first.
    ///
    /// One with no owner counts as hanging only if the caller can be shown to see every transactional
    /// id. Where there are ACLs, that takes the right to describe those ids, the cluster and the topic
    /// `__transaction_state`.
    ///
    /// Coordinators leave out the ids that the caller may not describe. So klamm reads the ACLs on
    /// transactional ids, and tries one id for each of their patterns. An authorizer with rules outside
    /// Kafka's ACLs can hide an id from this check.
    pub async fn open_transactions(
        &self,
        partition: impl Into<TopicPartition>,
    ) -> Result<Vec<OpenTransaction>> {
        only(self.look_twice(vec![partition.into()], Leaderless::Wait).await.into_values())?
    }

    /// As [`open_transactions`](Self::open_transactions), with a result for each partition. One that
    /// has no leader is not waited for: it is an error with the code `LEADER_NOT_AVAILABLE`.
    pub async fn open_transactions_by_partition(
        &self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> BTreeMap<TopicPartition, Result<Vec<OpenTransaction>>> {
        let partitions = Vec::from_iter(partitions.into_iter().map(Into::into));
        self.look_twice(partitions, Leaderless::Fail).await
    }

    /// One that ends between the leader's answer and the coordinator's, or whose coordinator moves,
    /// seems to hang for a moment.
    async fn look_twice(
        &self,
        partitions: Vec<TopicPartition>,
        leaderless: Leaderless,
    ) -> Results<TopicPartition, Vec<OpenTransaction>> {
        let mut found = self.look(partitions, leaderless).await;
        let mut suspects = BTreeMap::<_, Vec<_>>::new();
        for (name, open) in &found {
            for hanging in open.iter().flatten().filter(|open| open.hanging) {
                suspects.entry(name.clone()).or_default().push(hanging.first_offset);
            }
        }
        let names = Vec::from_iter(suspects.keys().cloned());
        for (name, mut again) in self.look(names, leaderless).await {
            if let Ok(again) = &mut again {
                again.retain(|open| !open.hanging || suspects[&name].contains(&open.first_offset));
            }
            found.insert(name, again);
        }
        found
    }

    /// Joins what the leaders know with what the coordinators know.
    async fn look(
        &self,
        partitions: Vec<TopicPartition>,
        leaderless: Leaderless,
    ) -> Results<TopicPartition, Vec<OpenTransaction>> {
        let (mut producers, mut ids) =
            (self.producers(partitions, leaderless).await, BTreeSet::new());
        for producers in producers.values_mut().flatten() {
            producers.retain(|producer| producer.open_transaction_offset.is_some());
            producers.sort_by_key(|producer| producer.open_transaction_offset);
            ids.extend(producers.iter().map(|producer| producer.producer_id));
        }
        let owners = self.owners(Vec::from_iter(ids)).await;
        let join = |name: &TopicPartition, producer: ProducerState| {
            let known = owners.as_ref().map_err(Error::clone)?.get(&producer.producer_id);
            let (hanging, owner) = match known.cloned().transpose()? {
                Some(Some(owner)) => (owner.partitions.binary_search(name).is_err(), Some(owner)),
                Some(None) => (true, None),
                None => (false, None),
            };
            let first_offset = producer.open_transaction_offset.unwrap_or_default();
            Ok(OpenTransaction { first_offset, producer, owner, hanging })
        };
        let join_all = |(name, producers): (TopicPartition, Result<Vec<_>>)| {
            let open =
                producers.and_then(|all| all.into_iter().map(|it| join(&name, it)).collect());
            (name, open)
        };
        producers.into_iter().map(join_all).collect()
    }

    async fn owners(&self, mut producer_ids: Vec<i64>) -> Result<Owners> {
        let mut owners = Owners::new();
        if producer_ids.is_empty() {
            return Ok(owners);
        }
        let listings = self.list_transactions_of(&producer_ids).await?;
        let ids = Vec::from_iter(listings.iter().map(|listing| listing.id.clone()));
        // Both are in the order of their ids.
        for (listing, known) in listings.iter().zip(self.describe_transactions(ids).await) {
            owners.insert(listing.producer_id, known.1.map(Some));
        }
        producer_ids.retain(|id| !owners.contains_key(id));
        if !producer_ids.is_empty() {
            match self.sees_every_id().await {
                Ok(false) => {}
                seen => {
                    owners.extend(producer_ids.iter().map(|id| (*id, seen.clone().map(|_| None))))
                }
            }
        }
        Ok(owners)
    }

    /// Whether the caller's rights show that a listing has every transactional id.
    async fn sees_every_id(&self) -> Result<bool> {
        if !self.may_describe_every_id().await? {
            return Ok(false);
        }
        // The ids of a coordinator that is down are missing too.
        let log = match self.describe_topic(TRANSACTION_LOG).await {
            Err(error) if error.kind() == ErrorKind::Authorization => return Ok(false),
            log => log?,
        };
        match log.partitions.iter().find(|partition| partition.leader.is_none()) {
            Some(offline) => Err(Error::refused(ErrorCode::COORDINATOR_NOT_AVAILABLE, None)
                .context("cannot tell whether a transaction hangs")
                .with_partition(TRANSACTION_LOG, offline.partition)),
            None => Ok(true),
        }
    }

    /// The authorizer goes by the ACL patterns that match an id. So one id for each pattern, and one
    /// that matches none, stand for all. Any broker checks the right before it looks for the id.
    async fn may_describe_every_id(&self) -> Result<bool> {
        let filter = DescribeAclsRequest::default()
            .with_resource_type_filter(TRANSACTIONAL_ID)
            .with_resource_name_filter(None)
            .with_pattern_type_filter(ANY)
            .with_principal_filter(None)
            .with_host_filter(None)
            .with_operation(ANY)
            .with_permission_type(ANY);
        let read = |reply: DescribeAclsResponse| Error::check(reply.error_code).map(|()| reply);
        let patterns = match self.ask(Recipient::Any, filter, read).await {
            Ok(reply) => reply.resources,
            Err(error) if error.is(ErrorCode::SECURITY_DISABLED) => return Ok(true),
            Err(error) if error.is_transient() => return Err(error),
            Err(_) => return Ok(false),
        };
        let unmatched = format!("{:032x}", fastrand::u128(..));
        let mut ids = vec![text(&unmatched)];
        for pattern in patterns {
            let rest = if pattern.pattern_type == PREFIXED { &*unmatched } else { "" };
            ids.push(text(&format!("{}{rest}", pattern.resource_name)));
        }
        let denied = ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED.number();
        let read = |reply: DescribeTransactionsResponse| {
            Ok(reply.transaction_states.iter().all(|state| state.error_code != denied))
        };
        let request = DescribeTransactionsRequest::default().with_transactional_ids(ids);
        self.ask(Recipient::Any, request, read).await
    }

    /// Writes an abort marker for the hanging transaction that starts at `first_offset`, which takes
    /// the right to alter the cluster or to act as a broker.
    ///
    /// It refuses one that is not proven to hang, since that could commit on its other partitions.
    /// [`fence_producer`](Self::fence_producer) ends one that a coordinator still runs.
    #[doc(alias = "abortTransaction")]
    pub async fn abort_hanging_transaction(
        &self,
        partition: impl Into<TopicPartition>,
        first_offset: i64,
    ) -> Result<()> {
        self.abort(partition.into(), first_offset, false).await
    }

    /// As [`abort_hanging_transaction`](Self::abort_hanging_transaction), and it takes the caller's
    /// word for a transaction whose id may be hidden. If that one does commit, its records in this
    /// partition are lost, and those in its other partitions are not.
    ///
    /// It still refuses a transaction that a coordinator is seen to run.
    pub async fn force_abort_transaction(
        &self,
        partition: impl Into<TopicPartition>,
        first_offset: i64,
    ) -> Result<()> {
        self.abort(partition.into(), first_offset, true).await
    }

    async fn abort(&self, name: TopicPartition, first_offset: i64, force: bool) -> Result<()> {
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
            Some(OpenTransaction { hanging: false, .. }) if !force => {
                return refuse(format!(
                    "the transaction at offset {first_offset} may still commit, as its id may be hidden \
                     from this user; ask as one who may describe every transactional id, the cluster \
                     and the topic {TRANSACTION_LOG}"
                ));
            }
            Some(open) => open.producer,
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
        self.change(Recipient::Leader(name), |target| self.send(target, &request, read)).await
    }
}

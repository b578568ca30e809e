//! Moving replicas between brokers (KIP-455), and electing leaders among them.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse, BrokerId,
    DescribeLogDirsRequest, DescribeLogDirsResponse, ElectLeadersRequest, ElectLeadersResponse,
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
};

use super::route::{Admin, Recipient, Results};
use crate::config::millis;
use crate::error::{Error, ErrorCode, Result};
use crate::record::{TopicPartition, by_topic, numbers_by_topic};
use crate::wire::call::topic_name;

/// A partition that is on its way to other brokers.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "PartitionReassignment")]
pub struct Reassignment {
    /// The brokers that have a copy meanwhile: the old ones and the new.
    pub replicas: Vec<i32>,
    /// Those that are new.
    pub adding: Vec<i32>,
    /// Those that lose their copy once the new ones are in sync.
    pub removing: Vec<i32>,
}

/// Who may become a partition's leader.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "ElectionType")]
pub enum Election {
    /// The first of its replicas, if that is in sync.
    Preferred = 0,
    /// Any live replica, if it has no leader. The records that this replica lacks are lost.
    Unclean = 1,
}

impl Admin {
    /// The reassignments that are under way.
    #[doc(alias = "listPartitionReassignments")]
    pub async fn list_reassignments(&self) -> Result<BTreeMap<TopicPartition, Reassignment>> {
        let request = ListPartitionReassignmentsRequest::default()
            .with_topics(None)
            .with_timeout_ms(millis(self.lane.timeout));
        // Like a change, it must find its way to the controller.
        let list = |target| self.send(target, &request, read_reassignments);
        self.change(Recipient::Any, list).await.map_err(|error| error.with_maybe_written(false))
    }

    /// Starts moving each partition to its brokers, of which the first is the preferred leader. `None`
    /// cancels a move, and the partition keeps its old replicas.
    #[doc(alias = "alterPartitionReassignments")]
    pub async fn reassign(
        &self,
        targets: impl IntoIterator<Item = (impl Into<TopicPartition>, Option<Vec<i32>>)>,
    ) -> BTreeMap<TopicPartition, Result<()>> {
        let targets = BTreeMap::from_iter(targets.into_iter().map(|(name, it)| (name.into(), it)));
        let partitions = targets.iter().map(|(name, brokers)| {
            let brokers = brokers.as_ref().map(|ids| ids.iter().copied().map(BrokerId).collect());
            let partition = ReassignablePartition::default().with_partition_index(name.partition);
            (name, partition.with_replicas(brokers))
        });
        let topics = by_topic(partitions).map(|(name, partitions)| {
            ReassignableTopic::default().with_name(topic_name(name)).with_partitions(partitions)
        });
        let request = AlterPartitionReassignmentsRequest::default()
            .with_topics(topics.collect())
            .with_timeout_ms(millis(self.lane.timeout));
        let read = |_: &[_], reply: AlterPartitionReassignmentsResponse| {
            Error::check_explained(reply.error_code, reply.error_message.as_deref())?;
            let mut results = Results::new();
            for topic in &reply.responses {
                for it in &topic.partitions {
                    let name = TopicPartition::new(topic.name.as_str(), it.partition_index);
                    let result = Error::check_explained(it.error_code, it.error_message.as_deref());
                    results.insert(name.clone(), result.map_err(|error| name.blame(error)));
                }
            }
            Ok(results)
        };
        self.change_each(Vec::from_iter(targets.into_keys()), request, read).await
    }

    /// Holds an election in each partition, and tells whether it needed one. Brokers show the new
    /// leaders a moment after this returns.
    #[doc(alias = "electLeaders")]
    pub async fn elect_leaders(
        &self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
        election: Election,
    ) -> BTreeMap<TopicPartition, Result<bool>> {
        let partitions = BTreeSet::from_iter(partitions.into_iter().map(Into::into));
        let topics = numbers_by_topic(&partitions).map(|(name, numbers)| {
            TopicPartitions::default().with_topic(topic_name(name)).with_partitions(numbers)
        });
        let request = ElectLeadersRequest::default()
            .with_election_type(election as i8)
            .with_topic_partitions(Some(topics.collect()))
            .with_timeout_ms(millis(self.lane.timeout));
        let read = |_: &[_], reply: ElectLeadersResponse| {
            Error::check(reply.error_code)?;
            let mut results = Results::new();
            for topic in &reply.replica_election_results {
                for it in &topic.partition_result {
                    let name = TopicPartition::new(topic.topic.as_str(), it.partition_id);
                    let result =
                        match Error::check_explained(it.error_code, it.error_message.as_deref()) {
                            Err(error) if error.is(ErrorCode::ELECTION_NOT_NEEDED) => Ok(false),
                            result => result.map(|()| true).map_err(|error| name.blame(error)),
                        };
                    results.insert(name, result);
                }
            }
            Ok(results)
        };
        self.change_each(Vec::from_iter(partitions), request, read).await
    }

    /// The bytes that one broker stores of each partition. Those that it has no copy of are left out.
    #[doc(alias = "describeLogDirs")]
    pub async fn replica_sizes(
        &self,
        broker: i32,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> Result<BTreeMap<TopicPartition, u64>> {
        let partitions = Vec::from_iter(partitions.into_iter().map(Into::into));
        let topics = numbers_by_topic(&partitions).map(|(name, numbers)| {
            DescribableLogDirTopic::default().with_topic(topic_name(name)).with_partitions(numbers)
        });
        let request = DescribeLogDirsRequest::default().with_topics(Some(topics.collect()));
        self.ask(Recipient::Broker(broker), request, read_sizes).await
    }
}

fn read_reassignments(
    reply: ListPartitionReassignmentsResponse,
) -> Result<BTreeMap<TopicPartition, Reassignment>> {
    Error::check_explained(reply.error_code, reply.error_message.as_deref())?;
    let ids = |brokers: &[BrokerId]| brokers.iter().map(|broker| broker.0).collect();
    let mut reassignments = BTreeMap::new();
    for topic in &reply.topics {
        for it in &topic.partitions {
            let reassignment = Reassignment {
                replicas: ids(&it.replicas),
                adding: ids(&it.adding_replicas),
                removing: ids(&it.removing_replicas),
            };
            let name = TopicPartition::new(topic.name.as_str(), it.partition_index);
            reassignments.insert(name, reassignment);
        }
    }
    Ok(reassignments)
}

fn read_sizes(reply: DescribeLogDirsResponse) -> Result<BTreeMap<TopicPartition, u64>> {
    Error::check(reply.error_code)?;
    let mut sizes = BTreeMap::new();
    for topic in reply.results.iter().flat_map(|folder| &folder.topics) {
        // A future replica is one that moves between the broker's own disks.
        for it in topic.partitions.iter().filter(|it| !it.is_future_key) {
            let name = TopicPartition::new(topic.name.as_str(), it.partition_index);
            sizes.insert(name, it.partition_size.try_into().unwrap_or(0));
        }
    }
    Ok(sizes)
}

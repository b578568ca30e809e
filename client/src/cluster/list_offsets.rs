//! Turning a place in a partition, such as its end, into an offset.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};

use super::lane::{Lane, Target};
use crate::config::{Address, millis};
use crate::error::{Error, ErrorCode, Result};
use crate::record::{Isolation, Offset, TopicPartition, by_topic};
use crate::task::join_all;
use crate::wire::call::topic_name;

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;

/// An offset or a failure for each partition asked about.
pub(crate) type Located = BTreeMap<TopicPartition, Result<i64>>;

impl Lane {
    /// Repeats [`locate`](Self::locate) until every offset is known.
    pub(crate) async fn locate_all(
        &self,
        wanted: &[(TopicPartition, Offset)],
        isolation: Isolation,
    ) -> Result<BTreeMap<TopicPartition, i64>> {
        let attempt = || async {
            let located = self.locate(wanted, isolation).await;
            let offsets: Result<_> =
                located.into_iter().map(|(name, offset)| Ok((name, offset?))).collect();
            if offsets.is_err() {
                let mut topics: Vec<Arc<str>> =
                    wanted.iter().map(|(name, _)| name.topic.clone()).collect();
                topics.dedup();
                self.cluster.refresh(Some(&topics), false).await?;
            }
            offsets
        };
        self.cluster.retry(attempt).await
    }

    /// One attempt, with the leaders as they are known now.
    pub(crate) async fn locate(
        &self,
        wanted: &[(TopicPartition, Offset)],
        isolation: Isolation,
    ) -> Located {
        let first_question = |place| match place {
            Offset::Beginning | Offset::BeforeEnd(_) => Some(EARLIEST),
            Offset::Time(time) => Some(time.max(0)),
            _ => None,
        };
        let questions =
            wanted.iter().filter_map(|(name, place)| Some((name, first_question(*place)?)));
        // The end is asked for first, so that a record written meanwhile cannot lie before it unseen.
        let needs_end =
            |place| matches!(place, Offset::End | Offset::BeforeEnd(_) | Offset::Time(_));
        let ends =
            wanted.iter().filter(|(_, place)| needs_end(*place)).map(|(name, _)| (name, LATEST));
        let ends = self.list_offsets(ends.collect(), isolation).await;
        let answers = self.list_offsets(questions.collect(), isolation).await;

        let resolve = |name: &TopicPartition, place| {
            let missing = || Err(Error::refused(ErrorCode::LEADER_NOT_AVAILABLE, None));
            let get = |found: &Located| found.get(name).cloned().unwrap_or_else(missing);
            match place {
                Offset::At(offset) => Ok(offset),
                Offset::Beginning => get(&answers),
                Offset::End => get(&ends),
                Offset::BeforeEnd(count) => {
                    Ok(get(&ends)?.saturating_sub_unsigned(count).max(get(&answers)?))
                }
                Offset::Time(_) => get(&answers)
                    .and_then(|offset| if offset < 0 { get(&ends) } else { Ok(offset) }),
                Offset::Committed => {
                    Err(Error::invalid_input("only a group has a committed offset"))
                }
            }
        };
        let located = |(name, place): &(TopicPartition, Offset)| {
            (name.clone(), resolve(name, *place).map_err(|error| name.blame(error)))
        };
        wanted.iter().map(located).collect()
    }

    /// Asks all leaders at once. A partition with no known leader is left out.
    async fn list_offsets(
        &self,
        times: Vec<(&TopicPartition, i64)>,
        isolation: Isolation,
    ) -> Located {
        let mut by_leader = BTreeMap::<Address, Vec<_>>::new();
        for (name, time) in times {
            let Some(leader) = self.cluster.metadata().leader(name) else { continue };
            by_leader.entry(leader.address).or_default().push((name.clone(), leader.epoch, time));
        }
        let ask = |(address, questions): (Address, Vec<_>)| async move {
            let build = |version| request(&questions, isolation, version, millis(self.timeout));
            let reply = self.call(&Target::Broker(address), 2..=i16::MAX, build, Ok).await;
            reply.map(read).unwrap_or_else(|error| {
                questions.into_iter().map(|(name, ..)| (name, Err(error.clone()))).collect()
            })
        };
        let calls = Vec::from_iter(by_leader.into_iter().map(ask));
        join_all(calls).await.into_iter().flatten().collect()
    }
}

fn request(
    questions: &[(TopicPartition, i32, i64)],
    isolation: Isolation,
    version: i16,
    timeout_ms: i32,
) -> ListOffsetsRequest {
    let partitions = questions.iter().map(|(name, epoch, time)| {
        let partition = ListOffsetsPartition::default()
            .with_partition_index(name.partition)
            .with_current_leader_epoch(if version >= 4 { *epoch } else { -1 })
            .with_timestamp(*time);
        (name, partition)
    });
    let topics = by_topic(partitions).map(|(name, partitions)| {
        ListOffsetsTopic::default().with_name(topic_name(name)).with_partitions(partitions)
    });
    // Any other replica id would make the broker ignore the isolation level.
    ListOffsetsRequest::default()
        .with_replica_id((-1).into())
        .with_isolation_level(isolation.number())
        .with_timeout_ms(if version >= 10 { timeout_ms } else { 0 })
        .with_topics(topics.collect())
}

fn read(reply: ListOffsetsResponse) -> Located {
    let mut located = Located::new();
    for topic in reply.topics {
        let name = Arc::from(topic.name.as_str());
        for partition in topic.partitions {
            let checked =
                Error::check(partition.error_code).map_err(|error| error.with_api("ListOffsets"));
            located.insert(
                TopicPartition::of(&name, partition.partition_index),
                checked.map(|()| partition.offset),
            );
        }
    }
    located
}

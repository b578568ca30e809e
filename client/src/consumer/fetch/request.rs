//! The Fetch request and its reply on the wire.

use std::collections::HashMap;
use std::sync::Arc;

use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use uuid::Uuid;

use super::plan::{AskedPartition, AskedPartitions, PlannedFetch};
use crate::cluster::{Lane, Target};
use crate::config::{ConsumerConfig, millis};
use crate::consumer::partition::{EndOffsets, FetchPosition, SPAN_OVERHEAD, Span};
use crate::consumer::state::ConsumerState;
use crate::error::{Error, ErrorCode, Result};
use crate::record::{Isolation, TopicPartition};
use crate::wire::batch::AbortFilter;
use crate::wire::call::{text, topic_name};

/// From here on topics go by id.
const FIRST_VERSION_WITH_IDS: i16 = 13;

/// What a broker says of one partition.
pub(super) enum PartitionAnswer {
    Batches {
        spans: Vec<Span>,
        ends: EndOffsets,
        preferred_replica: Option<i32>,
    },
    /// Within a session, a reply leaves out a partition that has no news.
    NoNews,
    OutOfRange,
    /// The leader's log parts here from the one that was read (KIP-320).
    Diverged(FetchPosition),
}

pub(super) type PartitionAnswers = Vec<(TopicPartition, AskedPartition, Result<PartitionAnswer>)>;

pub(super) async fn send(
    lane: &Lane,
    config: &ConsumerConfig,
    fetch: &PlannedFetch,
) -> Result<FetchResponse> {
    // Before version 7 there are no sessions, and every fetch is a full one.
    let versions = 4..=if fetch.by_name { FIRST_VERSION_WITH_IDS - 1 } else { i16::MAX };
    let read = |reply: FetchResponse| Error::check(reply.error_code).map(|()| reply);
    let target = Target::Broker(fetch.broker.clone());
    lane.call(&target, versions, |version| build(config, fetch, version), read).await
}

fn build(config: &ConsumerConfig, fetch: &PlannedFetch, version: i16) -> FetchRequest {
    let clamp = |bytes: usize| i32::try_from(bytes).unwrap_or(i32::MAX);
    // A broker fills its reply in the order of the request, so that order is kept.
    let topics = fetch.session.changed.chunk_by(|a, b| a.0.topic == b.0.topic).map(|run| {
        let partitions = run.iter().map(|(name, asked)| {
            FetchPartition::default()
                .with_partition(name.partition)
                .with_current_leader_epoch(if version >= 9 { asked.leader_epoch } else { -1 })
                .with_fetch_offset(asked.from.offset)
                // With this the leader says if its log has parted from the one that we read (KIP-320).
                .with_last_fetched_epoch(asked.from.epoch.filter(|_| version >= 12).unwrap_or(-1))
                .with_partition_max_bytes(clamp(fetch.size.partition_bytes))
        });
        let (name, asked) = &run[0];
        let topic = FetchTopic::default().with_partitions(partitions.collect());
        if version >= FIRST_VERSION_WITH_IDS {
            topic.with_topic_id(Uuid::from_u128(asked.topic_id))
        } else {
            topic.with_topic(topic_name(name.topic()))
        }
    });
    let forgotten = fetch.session.forgotten.iter().map(|(name, asked)| {
        let topic = ForgottenTopic::default().with_partitions(vec![name.partition]);
        if version >= FIRST_VERSION_WITH_IDS {
            topic.with_topic_id(Uuid::from_u128(asked.topic_id))
        } else {
            topic.with_topic(topic_name(name.topic()))
        }
    });
    let rack = config.rack.as_deref().filter(|_| fetch.names_rack && version >= 11);
    FetchRequest::default()
        .with_max_wait_ms(millis(fetch.wait))
        .with_min_bytes(clamp(config.fetch_min_bytes.min(fetch.size.max_bytes)))
        .with_max_bytes(clamp(fetch.size.max_bytes))
        .with_isolation_level(config.isolation.number())
        .with_session_id(fetch.session.session_id)
        .with_session_epoch(fetch.session.session_epoch)
        .with_rack_id(text(rack.unwrap_or_default()))
        .with_topics(topics.collect())
        .with_forgotten_topics_data(forgotten.collect())
}

/// An answer for each partition that was asked about, and the memory that the reply holds while any
/// part of it is unread. The cluster learns of the leaders that the reply names (KIP-951).
pub(super) fn read(
    consumer: &ConsumerState,
    mut asked: AskedPartitions,
    reply: FetchResponse,
) -> (PartitionAnswers, usize) {
    let cluster = &consumer.cluster;
    for broker in &reply.node_endpoints {
        cluster.metadata().learn_broker(broker.node_id.0, &broker.host, broker.port);
    }
    let names: HashMap<_, &Arc<str>> =
        asked.iter().map(|(name, asked)| (asked.fetch.topic_id, &name.topic)).collect();
    let names = Vec::from_iter(reply.responses.iter().map(|topic| {
        let by_id = names.get(&topic.topic_id.as_u128()).filter(|_| topic.topic.is_empty());
        by_id.map_or_else(|| topic.topic.as_str().into(), |name| Arc::clone(name))
    }));
    let (mut answers, mut bytes) = (PartitionAnswers::with_capacity(asked.len()), 0);
    for (topic, partitions) in names.iter().zip(reply.responses) {
        for data in partitions.partitions {
            let aborted = data.aborted_transactions.as_ref().map_or(0, Vec::len);
            bytes += data.records.as_ref().map_or(0, |records| records.len()) + 17 * aborted;
            let name = TopicPartition::of(topic, data.partition_index);
            let Some(asked) = asked.remove(&name) else { continue };
            let leader = &data.current_leader;
            if leader.leader_id.0 >= 0 {
                cluster.metadata().learn_leader(&name, leader.leader_id.0, leader.leader_epoch);
            }
            let answer = read_partition(consumer, &asked, data);
            bytes += SPAN_OVERHEAD
                * match &answer {
                    Ok(PartitionAnswer::Batches { spans, .. }) => spans.len().max(1),
                    _ => 1,
                };
            answers.push((name, asked, answer));
        }
    }
    answers.extend(asked.into_iter().map(|(name, it)| (name, it, Ok(PartitionAnswer::NoNews))));
    (answers, bytes)
}

fn read_partition(
    consumer: &ConsumerState,
    asked: &AskedPartition,
    data: PartitionData,
) -> Result<PartitionAnswer> {
    let diverging = &data.diverging_epoch;
    let answer = match ErrorCode::new(data.error_code) {
        ErrorCode::OFFSET_OUT_OF_RANGE => PartitionAnswer::OutOfRange,
        ErrorCode::NONE if diverging.end_offset >= 0 => {
            PartitionAnswer::Diverged(FetchPosition::new(diverging.end_offset, diverging.epoch))
        }
        ErrorCode::NONE => return read_batches(consumer, asked.fetch.from.offset, data),
        code => return Err(Error::refused(code, None)),
    };
    // A follower may merely lag, so only the leader is believed on where the log ends.
    match asked.of_follower {
        true => Err(Error::refused(ErrorCode::REPLICA_NOT_AVAILABLE, None)),
        false => Ok(answer),
    }
}

fn read_batches(
    consumer: &ConsumerState,
    from: i64,
    data: PartitionData,
) -> Result<PartitionAnswer> {
    let isolation = consumer.config.isolation;
    let mut spans = Vec::new();
    // A reply can be empty below the end, as when a read from tiered storage is slow.
    if let Some(bytes) = data.records.as_ref().filter(|bytes| !bytes.is_empty()) {
        let filter = AbortFilter::for_reply(isolation, &data, &consumer.cluster.config().limits);
        spans = consumer.reader.split(bytes, filter)?;
        if spans.last().is_none_or(|last| last.end.offset <= from) {
            let error = Error::timeout("the broker's replies hold no complete new batch");
            return Err(error.with_offset(from));
        }
    }
    let hides_aborted = isolation == Isolation::ReadCommitted;
    let last_stable = Some(data.last_stable_offset).filter(|offset| hides_aborted && *offset >= 0);
    let high_watermark = data.high_watermark;
    Ok(PartitionAnswer::Batches {
        spans,
        ends: EndOffsets { readable: last_stable.unwrap_or(high_watermark), high_watermark },
        preferred_replica: Some(data.preferred_read_replica.0).filter(|id| *id >= 0),
    })
}

//! The Fetch request on the wire.

use std::ops::RangeInclusive;
use std::time::Duration;

use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};
use uuid::Uuid;

use super::session::{Plan, Want};
use crate::config::{ConsumerConfig, millis};
use crate::wire::call::{text, topic_name};

/// From here on topics go by id.
const FIRST_VERSION_WITH_IDS: i16 = 13;

/// What holds for the whole of one request.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub(super) wait: Duration,
    pub(super) max_bytes: usize,
    pub(super) partition_bytes: usize,
    pub(super) names_rack: bool,
}

pub(super) fn versions<'a>(mut wants: impl Iterator<Item = &'a Want>) -> RangeInclusive<i16> {
    7..=if wants.any(|want| want.topic_id == 0) { FIRST_VERSION_WITH_IDS - 1 } else { i16::MAX }
}

pub(super) fn build(
    config: &ConsumerConfig,
    plan: &Plan,
    terms: Terms,
    version: i16,
) -> FetchRequest {
    let clamp = |bytes: usize| i32::try_from(bytes).unwrap_or(i32::MAX);
    // A broker fills its reply in the order of the request, so that order is kept.
    let topics = plan.changed.chunk_by(|a, b| a.0.topic == b.0.topic).map(|run| {
        let partitions = run.iter().map(|(name, want)| {
            FetchPartition::default()
                .with_partition(name.partition)
                .with_current_leader_epoch(if version >= 9 { want.leader_epoch } else { -1 })
                .with_fetch_offset(want.from.offset)
                // With this the leader says if its log has parted from the one that we read (KIP-320).
                .with_last_fetched_epoch(want.from.epoch.filter(|_| version >= 12).unwrap_or(-1))
                .with_partition_max_bytes(clamp(terms.partition_bytes))
        });
        let (name, want) = &run[0];
        let topic = FetchTopic::default().with_partitions(partitions.collect());
        if version >= FIRST_VERSION_WITH_IDS {
            topic.with_topic_id(Uuid::from_u128(want.topic_id))
        } else {
            topic.with_topic(topic_name(name.topic()))
        }
    });
    let forgotten = plan.forgotten.iter().map(|(name, want)| {
        let topic = ForgottenTopic::default().with_partitions(vec![name.partition]);
        if version >= FIRST_VERSION_WITH_IDS {
            topic.with_topic_id(Uuid::from_u128(want.topic_id))
        } else {
            topic.with_topic(topic_name(name.topic()))
        }
    });
    let rack = config.rack.as_deref().filter(|_| terms.names_rack && version >= 11);
    FetchRequest::default()
        .with_max_wait_ms(millis(terms.wait))
        .with_min_bytes(clamp(config.fetch_min_bytes.min(terms.max_bytes)))
        .with_max_bytes(clamp(terms.max_bytes))
        .with_isolation_level(config.isolation.number())
        .with_session_id(plan.session_id)
        .with_session_epoch(plan.session_epoch)
        .with_rack_id(text(rack.unwrap_or_default()))
        .with_topics(topics.collect())
        .with_forgotten_topics_data(forgotten.collect())
}

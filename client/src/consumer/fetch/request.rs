//! The Fetch request on the wire.

use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};
use uuid::Uuid;

use super::session::Plan;
use crate::config::ConsumerConfig;
use crate::wire::call::{text, topic_name};

/// From here on topics go by id.
pub(super) const FIRST_VERSION_WITH_IDS: i16 = 13;

pub(super) fn build(
    config: &ConsumerConfig,
    plan: &Plan,
    max_bytes: usize,
    max_wait_ms: i32,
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
                .with_partition_max_bytes(clamp(config.partition_fetch_bytes))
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
    FetchRequest::default()
        .with_max_wait_ms(max_wait_ms)
        .with_min_bytes(clamp(config.fetch_min_bytes.min(max_bytes)))
        .with_max_bytes(clamp(max_bytes))
        .with_isolation_level(config.isolation.number())
        .with_session_id(plan.session_id)
        .with_session_epoch(plan.session_epoch)
        .with_rack_id(text(config.rack.as_deref().filter(|_| version >= 11).unwrap_or_default()))
        .with_topics(topics.collect())
        .with_forgotten_topics_data(forgotten.collect())
}

//! The subscriptions and assignments that members pass to each other through the coordinator.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use kafka_protocol::messages::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, consumer_protocol_assignment,
    consumer_protocol_subscription,
};
use kafka_protocol::protocol::{Decodable, Encodable, Message};

use super::offer::Candidate;
use crate::consumer::group::ownership::PartitionSet;
use crate::error::{Error, Result};
use crate::record::{TopicPartition, by_topic};
use crate::wire::call::{decode_checked, text, topic_name};
use crate::wire::{Limits, layout};

pub(super) fn encode_subscription(
    topics: &BTreeSet<Arc<str>>,
    owned: &PartitionSet,
    generation: i32,
    rack: Option<&str>,
) -> Result<Bytes> {
    let owned =
        by_topic(owned.iter().map(|name| (name, name.partition))).map(|(topic, partitions)| {
            consumer_protocol_subscription::TopicPartition::default()
                .with_topic(topic_name(topic))
                .with_partitions(partitions)
        });
    let subscription = ConsumerProtocolSubscription::default()
        .with_topics(topics.iter().map(|topic| text(topic)).collect())
        .with_owned_partitions(owned.collect())
        .with_generation_id(generation)
        .with_rack_id(rack.map(text));
    encode(&subscription, 3)
}

pub(super) fn decode_subscription(bytes: Bytes, limits: &Limits) -> Result<Candidate> {
    let subscription: ConsumerProtocolSubscription =
        decode("ConsumerProtocolSubscription", bytes, limits)?;
    Ok(Candidate {
        topics: subscription.topics.iter().map(|topic| topic.as_str().into()).collect(),
        owned: flatten(
            subscription
                .owned_partitions
                .iter()
                .map(|owned| (owned.topic.as_str(), &owned.partitions)),
        ),
        generation: subscription.generation_id,
    })
}

pub(super) fn encode_assignment(partitions: &PartitionSet) -> Result<Bytes> {
    let topics = by_topic(partitions.iter().map(|name| (name, name.partition))).map(
        |(topic, partitions)| {
            consumer_protocol_assignment::TopicPartition::default()
                .with_topic(topic_name(topic))
                .with_partitions(partitions)
        },
    );
    encode(&ConsumerProtocolAssignment::default().with_assigned_partitions(topics.collect()), 0)
}

/// A member that the leader gave nothing gets no bytes at all.
pub(super) fn decode_assignment(bytes: Bytes, limits: &Limits) -> Result<PartitionSet> {
    if bytes.is_empty() {
        return Ok(PartitionSet::new());
    }
    let assignment: ConsumerProtocolAssignment =
        decode("ConsumerProtocolAssignment", bytes, limits)?;
    Ok(flatten(
        assignment
            .assigned_partitions
            .iter()
            .map(|assigned| (assigned.topic.as_str(), &assigned.partitions)),
    ))
}

fn flatten<'a>(topics: impl Iterator<Item = (&'a str, &'a Vec<i32>)>) -> PartitionSet {
    let names = topics.flat_map(|(topic, partitions)| {
        let topic = Arc::from(topic);
        partitions.iter().map(move |partition| TopicPartition::of(&topic, *partition))
    });
    names.collect()
}

fn encode(message: &impl Encodable, version: i16) -> Result<Bytes> {
    let mut bytes = Vec::new();
    bytes.put_i16(version);
    message.encode(&mut bytes, version).map_err(|error| Error::invalid_input(error.to_string()))?;
    Ok(bytes.into())
}

/// Newer versions only add fields at the end. The bytes come from another client, unchecked by the broker.
fn decode<M: Decodable + Message>(layout: &str, mut bytes: Bytes, limits: &Limits) -> Result<M> {
    let version =
        bytes.try_get_i16().map_err(|_| Error::protocol(format!("a {layout} has no version")))?;
    let version = version.min(M::VERSIONS.max);
    layout::check_data(layout, version, &bytes, limits)?;
    decode_checked(bytes, version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subscription_that_claims_billions_of_topics_is_refused() {
        let bytes = Bytes::from_static(&[0, 0, 0x7f, 0xff, 0xff, 0xff]);
        assert!(decode_subscription(bytes, &Limits::default()).is_err());
    }
}

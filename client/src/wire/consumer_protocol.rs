//! The subscriptions and assignments that the members of a classic group pass to each other.
//!
//! Each starts with its version, and a newer version only adds fields at the end. The coordinator
//! passes the bytes on unchecked, so they are whatever another client wrote.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition as Assigned;
use kafka_protocol::messages::consumer_protocol_subscription::TopicPartition as Owned;
use kafka_protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription};
use kafka_protocol::protocol::{Decodable, Encodable, Message};

use super::call::{decode_checked, text, topic_name};
use super::layout::check_data;
use super::limits::Limits;
use crate::error::{Error, Result};
use crate::primitive::{take, take_array};
use crate::record::{TopicPartition, numbers_by_topic, partitions_of};

/// What a group of consumers calls itself, as against one of Kafka Connect's workers.
pub(crate) const PROTOCOL_TYPE: &str = "consumer";

/// What a member tells the leader when it joins.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct MemberSubscription {
    pub(crate) topics: BTreeSet<Arc<str>>,
    pub(crate) owned: BTreeSet<TopicPartition>,
    /// The generation in which it owned them, or -1.
    pub(crate) generation: i32,
    /// An eager member owns nothing when it joins, so the eager sticky assignor goes by this.
    pub(crate) previous: Option<PreviousAssignment>,
}

/// A sticky assignor's user data.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct PreviousAssignment {
    pub(crate) partitions: BTreeSet<TopicPartition>,
    pub(crate) generation: i32,
}

impl MemberSubscription {
    /// It is version 0 unless there is more to say, as a kafka-go leader accepts no further bytes.
    ///
    /// The generation also goes into the user data, where Java's cooperative-sticky assignor looks
    /// for it before 3.4. That makes each join differ from the last generation's, without which the
    /// coordinator would not start a rebalance for a follower.
    pub(crate) fn encode(&self, is_sticky: bool, rack: Option<&str>) -> Result<Bytes> {
        self.encode_with(self.generation.to_be_bytes().into(), is_sticky, rack)
    }

    pub(crate) fn encode_for_eager_sticky(&self, rack: Option<&str>) -> Result<Bytes> {
        let user_data = self.previous.as_ref().map(PreviousAssignment::encode);
        self.encode_with(user_data.unwrap_or_default(), false, rack)
    }

    fn encode_with(
        &self,
        user_data: Vec<u8>,
        is_sticky: bool,
        rack: Option<&str>,
    ) -> Result<Bytes> {
        let mut subscription = ConsumerProtocolSubscription::default()
            .with_topics(self.topics.iter().map(|topic| text(topic)).collect())
            .with_user_data(Some(user_data.into()));
        if !is_sticky && rack.is_none() {
            return encode(&subscription, 0);
        }
        subscription.owned_partitions = numbers_by_topic(&self.owned)
            .map(|(name, all)| Owned::default().with_topic(topic_name(name)).with_partitions(all))
            .collect();
        encode(&subscription.with_generation_id(self.generation).with_rack_id(rack.map(text)), 3)
    }

    pub(crate) fn decode(bytes: &Bytes, limits: &Limits) -> Result<Self> {
        let read: ConsumerProtocolSubscription =
            decode("ConsumerProtocolSubscription", bytes, limits)?;
        let owned = read.owned_partitions.iter();
        let user_data = read.user_data.as_deref().unwrap_or_default();
        let previous = PreviousAssignment::decode(user_data, limits);
        Ok(Self {
            topics: read.topics.iter().map(|topic| topic.as_str().into()).collect(),
            owned: owned.flat_map(|owned| partitions_of(&owned.topic, &owned.partitions)).collect(),
            // Java's cooperative assignor writes only the generation into the user data. librdkafka's
            // writes what the eager one does.
            generation: match (read.generation_id, user_data.try_into()) {
                (..0, Ok(generation)) => i32::from_be_bytes(generation),
                (..0, _) => previous.as_ref().map_or(-1, |previous| previous.generation),
                (generation, _) => generation,
            },
            previous,
        })
    }
}

impl PreviousAssignment {
    fn encode(&self) -> Vec<u8> {
        let (topics, mut data) = (Vec::from_iter(numbers_by_topic(&self.partitions)), Vec::new());
        data.put_u32(topics.len() as u32);
        for (name, partitions) in topics {
            data.put_u16(name.len() as u16);
            data.put_slice(name.as_bytes());
            data.put_u32(partitions.len() as u32);
            partitions.into_iter().for_each(|partition| data.put_i32(partition));
        }
        data.put_i32(self.generation);
        data
    }

    /// It has no version. Java wrote no generation before 2.3.
    fn decode(mut data: &[u8], limits: &Limits) -> Option<Self> {
        let mut partitions = BTreeSet::new();
        for _ in 0..u32::from_be_bytes(take_array(&mut data)?) {
            let name_length = u16::from_be_bytes(take_array(&mut data)?);
            let name = Arc::from(str::from_utf8(take(&mut data, name_length.into())?).ok()?);
            let count = u32::from_be_bytes(take_array(&mut data)?) as usize;
            if count > limits.elements - partitions.len() {
                return None;
            }
            for _ in 0..count {
                let partition = i32::from_be_bytes(take_array(&mut data)?);
                partitions.insert(TopicPartition::of(&name, partition));
            }
        }
        Some(Self { partitions, generation: take_array(&mut data).map_or(-1, i32::from_be_bytes) })
    }
}

pub(crate) fn encode_assignment(partitions: &BTreeSet<TopicPartition>) -> Result<Bytes> {
    let topics = numbers_by_topic(partitions)
        .map(|(name, all)| Assigned::default().with_topic(topic_name(name)).with_partitions(all));
    encode(&ConsumerProtocolAssignment::default().with_assigned_partitions(topics.collect()), 0)
}

/// A member that the leader gave nothing gets no bytes at all.
pub(crate) fn decode_assignment(
    bytes: &Bytes,
    limits: &Limits,
) -> Result<BTreeSet<TopicPartition>> {
    if bytes.is_empty() {
        return Ok(BTreeSet::new());
    }
    let read: ConsumerProtocolAssignment = decode("ConsumerProtocolAssignment", bytes, limits)?;
    let assigned = read.assigned_partitions.iter();
    Ok(assigned.flat_map(|assigned| partitions_of(&assigned.topic, &assigned.partitions)).collect())
}

fn encode(message: &impl Encodable, version: i16) -> Result<Bytes> {
    let mut bytes = Vec::new();
    bytes.put_i16(version);
    message.encode(&mut bytes, version).map_err(|error| Error::invalid_input(error.to_string()))?;
    Ok(bytes.into())
}

/// Reads as far as the bytes go: kafka-go says version 1, and stops after the fields of version 0.
fn decode<M: Decodable + Message>(layout: &str, bytes: &Bytes, limits: &Limits) -> Result<M> {
    let stated = take_array(&mut &bytes[..]).map(i16::from_be_bytes);
    let stated = stated.ok_or_else(|| Error::protocol(format!("a {layout} has no version")))?;
    let (body, mut version) = (bytes.slice(2..), stated.min(M::VERSIONS.max));
    loop {
        match check_data(layout, version, &body, limits) {
            Ok(()) => return decode_checked(body, version),
            Err(_) if version > 0 => version -= 1,
            Err(error) => return Err(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<MemberSubscription> {
        MemberSubscription::decode(&Bytes::copy_from_slice(bytes), &Limits::default())
    }

    #[test]
    fn a_subscription_that_is_cut_short_keeps_its_whole_fields() {
        let (topics, owned) = (["t".into()].into(), [("t", 4).into()].into());
        let whole = MemberSubscription { topics, owned, generation: 7, previous: None };
        let bytes = whole.encode(true, Some("rack")).unwrap();
        for length in 0..=bytes.len() {
            let expected = match length {
                ..17 => None,
                17..32 => Some(MemberSubscription { owned: [].into(), ..whole.clone() }),
                _ => Some(whole.clone()),
            };
            assert_eq!(read(&bytes[..length]).ok(), expected, "{length} bytes");
        }
    }

    #[test]
    fn the_generation_is_found_in_each_form_of_sticky_user_data() {
        let partitions = [0, 0, 0, 1, 0, 1, b't', 0, 0, 0, 1, 0, 0, 0, 4];
        let sent = |user_data: &[u8]| {
            let bytes = MemberSubscription::default().encode_with(user_data.into(), false, None);
            read(&bytes.unwrap()).unwrap()
        };
        let whole = [&partitions[..], &[0, 0, 0, 7]].concat();
        let forms: [&[u8]; 4] = [&[0, 0, 0, 7], &whole, &partitions, &[0xff; 40]];
        assert_eq!(forms.map(|form| sent(form).generation), [7, 7, -1, -1]);
        assert_eq!(sent(&whole).previous.unwrap().encode(), whole);
        assert_eq!(sent(&partitions).previous.unwrap().partitions, [("t", 4).into()].into());
    }

    #[test]
    fn billions_of_topics_and_a_negative_version_are_refused() {
        assert!(read(&[0, 3, 0x7f, 0xff, 0xff, 0xff]).is_err());
        assert!(read(&[0xff, 0xff, 0, 0, 0, 0, 0, 0, 0, 0]).is_err());
    }
}

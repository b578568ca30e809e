//! OffsetCommit and TxnOffsetCommit. They go through the layout table, as the typed messages lack the
//! versions that name a topic by its id.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use kafka_protocol::messages::ApiKey;

use super::batch::Identity;
use super::call::{Call, Versions, most_telling};
use super::layout::Api;
use super::limits::Limits;
use super::value::Value;
use crate::error::{Error, Result};
use crate::record::{GroupIdentity, Offsets, by_topic};

pub(crate) struct CommitRequest<'a> {
    /// The member and its generation let the group's coordinator refuse a zombie (KIP-447).
    pub(crate) member: &'a GroupIdentity,
    pub(crate) offsets: &'a Offsets,
    /// The transactional id and its identity, for a commit within a transaction.
    pub(crate) producer: Option<(&'a str, Identity)>,
}

impl CommitRequest<'_> {
    fn api(&self) -> &'static Api {
        let key = self.producer.map_or(ApiKey::OffsetCommit, |_| ApiKey::TxnOffsetCommit);
        Api::from_key(key as i16).expect("the table has both")
    }

    fn first_version_by_id(&self) -> i16 {
        if self.producer.is_some() { 6 } else { 10 }
    }

    pub(crate) fn is_by_id(&self, version: i16) -> bool {
        version >= self.first_version_by_id()
    }

    pub(crate) fn choose_version(
        &self,
        offered: &Versions,
        usable: RangeInclusive<i16>,
    ) -> Result<i16> {
        let has_ids = self.offsets.values().all(|offset| offset.topic_id != 0);
        let newest = self.first_version_by_id() - i16::from(!has_ids);
        offered.choose_for(self.api().key(), *usable.start()..=newest.min(*usable.end()))
    }

    pub(crate) fn call(&self, version: i16) -> Result<Call> {
        let has_epochs = self.producer.is_some() || version >= 6;
        let partitions = self.offsets.iter().map(|(name, offset)| {
            let mut partition = Value::empty()
                .with("PartitionIndex", name.partition)
                .with("CommittedOffset", offset.offset)
                .with("CommittedMetadata", offset.metadata.as_str());
            if let Some(epoch) = offset.leader_epoch.filter(|_| has_epochs) {
                partition.set("CommittedLeaderEpoch", epoch);
            }
            (name, (offset.topic_id, partition))
        });
        let topics = by_topic(partitions).map(|(name, partitions)| {
            let topic = match self.is_by_id(version) {
                true => Value::empty().with("TopicId", Value::Uuid(partitions[0].0.to_be_bytes())),
                false => Value::empty().with("Name", name),
            };
            topic.with("Partitions", Value::from_iter(partitions.into_iter().map(|entry| entry.1)))
        });
        let mut body = Value::empty()
            .with("GroupId", self.member.group.as_str())
            .with("GenerationIdOrMemberEpoch", self.member.generation)
            .with("MemberId", self.member.member_id.as_str())
            .with("Topics", Value::from_iter(topics));
        if let Some(instance_id) = &self.member.instance_id {
            body.set("GroupInstanceId", instance_id.as_str());
        }
        if let Some((transactional_id, identity)) = self.producer {
            body.set("TransactionalId", transactional_id);
            body.set("ProducerId", identity.producer_id);
            body.set("ProducerEpoch", identity.epoch);
        }
        Call::of_layout(self.api(), &body, version)
    }

    pub(crate) fn read(&self, body: &[u8], version: i16, limits: &Limits) -> Result<()> {
        let api = self.api();
        let reply = api.response().decode(body, version, limits);
        let reply = reply.map_err(|error| error.with_api(api.name()).with_maybe_written(true))?;
        let names: HashMap<_, _> =
            self.offsets.iter().map(|(name, offset)| (offset.topic_id, name.topic())).collect();
        let (mut errors, mut stored_any) = (Vec::new(), false);
        for topic in reply["Topics"].as_array().unwrap_or_default() {
            let name = match topic.get("TopicId") {
                Some(Value::Uuid(id)) => names.get(&u128::from_be_bytes(*id)).copied(),
                _ => topic["Name"].as_str(),
            };
            for partition in topic["Partitions"].as_array().unwrap_or_default() {
                let number = |field: &str| partition[field].as_int().unwrap_or_default();
                match Error::check(number("ErrorCode") as i16) {
                    Ok(()) => stored_any = true,
                    Err(error) => {
                        errors.push(error.with_api(api.name()).with_partition(
                            name.unwrap_or_default(),
                            number("PartitionIndex") as i32,
                        ))
                    }
                }
            }
        }
        // A coordinator stores the partitions that it accepts, though it refuses others. Within a
        // transaction they count only with its commit.
        let maybe_written = stored_any && self.producer.is_none();
        most_telling(errors).map_err(|error| error.with_maybe_written(maybe_written))
    }
}

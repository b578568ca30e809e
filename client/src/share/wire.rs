//! A share consumer's requests and replies on the wire.
//!
//! ShareFetch and ShareAcknowledge go through the layout table, as the typed messages lack version 2.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::share_fetch_response::{AcquiredRecords, PartitionData};
use kafka_protocol::messages::{
    ApiKey, ShareFetchResponse, ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse,
};

use super::acquired::{merge, split};
use super::builder::ShareSettings;
use super::membership::HeartbeatReply;
use super::messages::{
    AckBatch, PartitionId, PartitionReply, Purpose, SessionReply, SessionRequest,
};
use crate::cluster::{Lane, Target};
use crate::config::millis;
use crate::consumer::BatchReader;
use crate::error::{Error, Result};
use crate::net::Connection;
use crate::task::offload;
use crate::wire::call::{Call, decode_checked, text, topic_name};
use crate::wire::{Api, Batches, Value};

/// It brings the strict limit on records (KIP-1206), and the renewal of locks (KIP-1222).
const SECOND_VERSION: i16 = 2;

pub(super) struct ShareClient {
    pub(super) settings: ShareSettings,
    pub(super) member_id: String,
    pub(super) topics: Vec<Arc<str>>,
    pub(super) reader: BatchReader,
    pub(super) heartbeats: Lane,
    pub(super) sessions: Lane,
}

fn duration(millis: i64) -> Option<Duration> {
    u32::try_from(millis).ok().filter(|it| *it > 0).map(|it| Duration::from_millis(it.into()))
}

fn by_topic(partitions: impl IntoIterator<Item = (PartitionId, Value)>) -> Value {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    partitions.into_iter().for_each(|((id, _), it)| topics.entry(id).or_default().push(it));
    let topic = |(id, partitions): (u128, _)| {
        Value::empty().with("TopicId", Value::Uuid(id.to_be_bytes())).with("Partitions", partitions)
    };
    topics.into_iter().map(topic).collect()
}

fn ack_batch(batch: AckBatch) -> Value {
    let offsets = Value::empty().with("FirstOffset", batch.first).with("LastOffset", batch.last);
    offsets.with("AcknowledgeTypes", Value::from_iter([batch.kind as i8]))
}

impl ShareClient {
    /// It always names the topics, so that the reply always has the assignment.
    pub(super) async fn heartbeat(&self, epoch: i32) -> Result<HeartbeatReply> {
        let request = ShareGroupHeartbeatRequest::default()
            .with_group_id(text(&self.settings.group))
            .with_member_id(text(&self.member_id))
            .with_member_epoch(epoch)
            .with_rack_id(self.settings.consumer.rack.as_deref().map(text))
            .with_subscribed_topic_names(Some(
                self.topics.iter().map(|it| topic_name(it)).collect(),
            ));
        let read = |reply: ShareGroupHeartbeatResponse| {
            Error::check_explained(reply.error_code, reply.error_message.as_deref())?;
            let assignment = reply.assignment.map(|assignment| {
                let topics = assignment.topic_partitions.iter();
                topics
                    .flat_map(|it| {
                        it.partitions.iter().map(|index| (it.topic_id.as_u128(), *index))
                    })
                    .collect()
            });
            let interval = duration(reply.heartbeat_interval_ms.into()).unwrap_or_default();
            Ok(HeartbeatReply { epoch: reply.member_epoch, interval, assignment })
        };
        self.heartbeats.call(&Target::group(&self.settings.group), 1..=1, |_| request, read).await
    }

    pub(super) async fn send(
        &self,
        connection: &Connection,
        request: SessionRequest,
    ) -> Result<SessionReply> {
        let (key, wait) = match request.purpose {
            Purpose::Fetch { wait, .. } => (ApiKey::ShareFetch, wait),
            _ => (ApiKey::ShareAcknowledge, Duration::ZERO),
        };
        let api = Api::from_key(key as i16).expect("the table has both");
        let exchange = async {
            let version = connection.ready().await?.choose_for(api.key(), 1..=SECOND_VERSION)?;
            let call = Call::of_layout(api, &self.body(request, version), version)?;
            let body = connection.submit(call, self.sessions.timeout + wait).await?;
            let reply = match key {
                ApiKey::ShareFetch => self.read_fetched(body).await?,
                _ => read_acknowledged(&api.response().decode(
                    &body,
                    version,
                    &self.sessions.cluster.config().limits,
                )?)?,
            };
            Ok(SessionReply { can_renew: version >= SECOND_VERSION, ..reply })
        };
        exchange
            .await
            .map_err(|error: Error| error.with_api(api.name()).with_broker(connection.address()))
    }

    fn body(&self, SessionRequest { epoch, acks, purpose }: SessionRequest, version: i16) -> Value {
        let (mut partitions, config) = (BTreeMap::from_iter(acks), &self.settings.consumer);
        let mut body = Value::empty()
            .with("GroupId", self.settings.group.as_str())
            .with("MemberId", self.member_id.as_str())
            .with("ShareSessionEpoch", epoch);
        match purpose {
            Purpose::Fetch { added, forgotten, records, wait } => {
                let clamp = |number: usize| i32::try_from(number).unwrap_or(i32::MAX);
                added.into_iter().for_each(|id| _ = partitions.entry(id).or_default());
                body.set("MaxWaitMs", millis(wait));
                body.set("MinBytes", clamp(config.fetch_min_bytes));
                body.set("MaxBytes", clamp(config.fetch_max_bytes()));
                body.set("MaxRecords", clamp(records));
                body.set("BatchSize", clamp(records));
                body.set(
                    "ForgottenTopicsData",
                    by_topic(forgotten.into_iter().map(|id| (id, id.1.into()))),
                );
                if version >= SECOND_VERSION && !self.settings.whole_batches {
                    body.set("ShareAcquireMode", 1_i8);
                }
            }
            Purpose::Renew => body.set("IsRenewAck", true),
            Purpose::Acknowledge => {}
        }
        let partitions = partitions.into_iter().map(|(id, batches)| {
            let batches = Value::from_iter(batches.into_iter().map(ack_batch));
            (
                id,
                Value::empty().with("PartitionIndex", id.1).with("AcknowledgementBatches", batches),
            )
        });
        body.with("Topics", by_topic(partitions))
    }

    /// Its two versions have one layout, and the typed message shares the batches' bytes.
    async fn read_fetched(&self, body: Bytes) -> Result<SessionReply> {
        let reply: ShareFetchResponse = decode_checked(body, 1)?;
        Error::check_explained(reply.error_code, reply.error_message.as_deref())?;
        let mut partitions = Vec::new();
        for topic in reply.responses {
            for data in topic.partitions {
                let partition = self.read_partition(topic.topic_id.as_u128(), data).await;
                partitions.push(partition.map_err(|error| error.with_maybe_written(true))?);
            }
        }
        let lock_duration = duration(reply.acquisition_lock_timeout_ms.into());
        Ok(SessionReply { lock_duration, partitions, can_renew: false })
    }

    async fn read_partition(&self, topic: u128, data: PartitionData) -> Result<PartitionReply> {
        let range = |it: &AcquiredRecords| {
            (it.first_offset, it.last_offset, it.delivery_count.max(1).unsigned_abs())
        };
        let ranges = merge(data.acquired_records.iter().map(range).collect())?;
        let (bytes, reader) = (data.records.unwrap_or_default(), self.reader.clone());
        let codec =
            Batches::new(bytes.clone()).flatten().find_map(|batch| batch.compression().ok());
        let (acquired, unreadable) = match codec.is_some_and(|codec| codec.is_slow_for(bytes.len()))
        {
            true => offload(move || split(&reader, bytes, ranges)).await,
            false => split(&reader, bytes, ranges),
        };
        let fetched = Error::check_explained(data.error_code, data.error_message.as_deref());
        let acknowledged = Error::check_explained(
            data.acknowledge_error_code,
            data.acknowledge_error_message.as_deref(),
        );
        let fetch_error = fetched.err().or(unreadable).map(|error| error.with_api("ShareFetch"));
        Ok(PartitionReply {
            id: (topic, data.partition_index),
            acknowledged,
            acquired,
            fetch_error,
        })
    }
}

fn read_acknowledged(reply: &Value) -> Result<SessionReply> {
    let number =
        |value: &Value, field| value.get(field).and_then(Value::as_int).unwrap_or_default();
    let check = |it: &Value| {
        Error::check_explained(number(it, "ErrorCode") as i16, it["ErrorMessage"].as_str())
    };
    check(reply)?;
    let mut partitions = Vec::new();
    for topic in reply["Responses"].as_array().unwrap_or_default() {
        let Value::Uuid(id) = topic["TopicId"] else { continue };
        partitions.extend(topic["Partitions"].as_array().unwrap_or_default().iter().map(|it| {
            let id = (u128::from_be_bytes(id), number(it, "PartitionIndex") as i32);
            PartitionReply { id, acknowledged: check(it), acquired: Vec::new(), fetch_error: None }
        }));
    }
    let lock_duration = duration(number(reply, "AcquisitionLockTimeoutMs"));
    Ok(SessionReply { lock_duration, partitions, can_renew: false })
}

//! Opens up the bytes inside a message that have a layout of their own.

use bytes::Bytes;
use klamm::wire::{Batch, Batches, Layout, Marker, RecordView, Value};

use crate::limits;
use crate::stored::versioned;

/// The field that says why a batch has no records to show.
pub(super) const UNREADABLE: &str = "Unreadable";

/// Puts batches in place of `Records`, and structs in place of a consumer group's subscriptions and
/// assignments.
pub(crate) fn expand(api: &str, body: &mut Value) {
    for records in body.find_all_mut("Records") {
        if let Value::Bytes(bytes) = records {
            *records = batches(std::mem::take(bytes).into());
        }
    }
    match api {
        "JoinGroup" | "SyncGroup" => consumer_protocol(body),
        "DescribeGroups" => {
            if let Some(Value::Array(groups)) = body.get_mut("Groups") {
                groups.iter_mut().for_each(consumer_protocol);
            }
        }
        _ => {}
    }
}

fn batches(bytes: Bytes) -> Value {
    let mut batches = Batches::new(bytes);
    let mut all = Vec::new();
    for next in batches.by_ref() {
        all.push(next.map_or_else(|error| unreadable(Value::empty(), &error), |next| batch(&next)));
    }
    if !batches.remainder().is_empty() {
        all.push(Value::empty().with("BytesLeftOver", batches.remainder().len() as i64));
    }
    Value::Array(all)
}

fn batch(batch: &Batch) -> Value {
    let header = Value::empty()
        .with("BaseOffset", batch.base_offset())
        .with("LastOffset", batch.last_offset())
        .with("PartitionLeaderEpoch", batch.leader_epoch())
        .with("ProducerId", batch.producer_id())
        .with("ProducerEpoch", batch.producer_epoch())
        .with("BaseSequence", batch.base_sequence())
        .with("Transactional", batch.is_transactional())
        .with("Control", batch.is_control())
        .with("Compression", batch.compression().ok().map(|codec| codec.to_string()));
    let limits = limits::get();
    match batch.verify_crc().and_then(|()| Ok((batch.marker(&limits)?, batch.records(&limits)?))) {
        Ok((Some(marker), _)) => header.with("Marker", marker_name(marker)),
        Ok((None, records)) => header.with("Records", Value::from_iter(records.iter().map(record))),
        Err(error) => unreadable(header, &error),
    }
}

pub(super) fn marker_name(marker: Marker) -> &'static str {
    if marker == Marker::Commit { "COMMIT" } else { "ABORT" }
}

fn unreadable(batch: Value, error: &klamm::Error) -> Value {
    batch.with(UNREADABLE, error.to_string())
}

fn record(record: RecordView) -> Value {
    let headers = record.headers().iter().map(|header| {
        Value::empty().with("Key", header.name().into_owned()).with("Value", header.value())
    });
    Value::empty()
        .with("Offset", record.offset())
        .with("Timestamp", record.timestamp())
        .with("Key", record.key())
        .with("Value", record.value())
        .with("Headers", Value::from_iter(headers))
}

/// Old versions do not name the protocol. Bytes that do not fit it stay as they are.
fn consumer_protocol(group: &mut Value) {
    if group.get("ProtocolType").and_then(Value::as_str).is_some_and(|name| name != "consumer") {
        return;
    }
    for (field, layout) in [
        ("Metadata", "ConsumerProtocolSubscription"),
        ("MemberMetadata", "ConsumerProtocolSubscription"),
        ("Assignment", "ConsumerProtocolAssignment"),
        ("MemberAssignment", "ConsumerProtocolAssignment"),
    ] {
        for data in group.find_all_mut(field) {
            if let Some((layout, bytes)) = Layout::from_name(layout).zip(data.as_bytes())
                && let Ok(decoded) = versioned(layout, bytes)
            {
                *data = decoded;
            }
        }
    }
}

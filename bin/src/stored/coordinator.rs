//! The records that coordinators keep in their topics, such as `__consumer_offsets`.

use anyhow::Context;
use klamm::wire::{Layout, RecordView, Value};
use klamm_proxy::json::to_json;
use serde_json::{Value as Json, json};

use crate::failure::Result;
use crate::limits;

/// In the order of their numbers in the transaction log.
pub(crate) const TRANSACTION_STATES: [&str; 8] = [
    "Empty",
    "Ongoing",
    "PrepareCommit",
    "PrepareAbort",
    "CompleteCommit",
    "CompleteAbort",
    "Dead",
    "PrepareEpochFence",
];

/// A record's `type`, `key` and `value`, or the `error` in it. Other topics give `None`.
pub(super) fn decode(topic: &str, record: &RecordView<'_>) -> Option<Json> {
    let is_internal =
        matches!(topic, "__consumer_offsets" | "__transaction_state" | "__share_group_state");
    is_internal.then(|| {
        read(topic, record.key().unwrap_or_default(), record.value())
            .unwrap_or_else(|error| json!({ "error": format!("{error:#}") }))
    })
}

/// The group and its generation or epoch, if this record of `__consumer_offsets` tells of a new one.
pub(crate) fn rebalance_of(record: &RecordView<'_>) -> Option<(String, i64)> {
    let (kind, key) = numbered(record.key()?)?;
    let (key_layout, value_layout) = Layout::of_record("__consumer_offsets", kind)?;
    if !key_layout.name().ends_with("GroupMetadataKey") {
        return None;
    }
    let key = key_layout.decode(key, 0, &limits::get()).ok()?;
    let value = versioned(value_layout, record.value()?).ok()?;
    let group = key.get("group").or(key.get("GroupId"))?.as_str()?;
    Some((group.to_owned(), value.get("generation").or(value.get("Epoch"))?.as_int()?))
}

fn read(topic: &str, key: &[u8], value: Option<&[u8]>) -> Result<Json> {
    let (kind, key) = numbered(key).context("the key has no type")?;
    let (key_layout, value_layout) =
        Layout::of_record(topic, kind).with_context(|| format!("type {kind} is unknown"))?;
    let key = key_layout.decode(key, 0, &limits::get())?;
    let mut value = value.map_or(Ok(Value::Null), |bytes| versioned(value_layout, bytes))?;
    explain(&mut value);
    let name = key_layout.name().trim_end_matches("Key");
    Ok(json!({ "type": name, "key": to_json(&key), "value": to_json(&value) }))
}

/// Opens what the layouts leave as numbers and bytes.
fn explain(value: &mut Value) {
    if let Some(status) = value.get_mut("TransactionStatus")
        && let Some(name) = status.as_int().and_then(|at| TRANSACTION_STATES.get(at as usize))
    {
        *status = (*name).into();
    }
    for state in value.find_all_mut("DeliveryState") {
        *state = match state.as_int() {
            Some(0) => "Available".into(),
            Some(2) => "Acknowledged".into(),
            Some(4) => "Archived".into(),
            _ => continue,
        };
    }
    if !value.contains("protocolType", "consumer") {
        return;
    }
    let nested = [
        ("subscription", "ConsumerProtocolSubscription"),
        ("assignment", "ConsumerProtocolAssignment"),
    ];
    for (field, layout) in nested {
        for part in value.find_all_mut(field) {
            if let Some((layout, bytes)) = Layout::from_name(layout).zip(part.as_bytes())
                && let Ok(opened) = versioned(layout, bytes)
            {
                *part = opened;
            }
        }
    }
}

/// A value that is stored after its version.
pub(crate) fn versioned(layout: &Layout, bytes: &[u8]) -> Result<Value> {
    let (version, body) = numbered(bytes).context("the value has no version")?;
    Ok(layout.decode(body, version, &limits::get())?)
}

fn numbered(bytes: &[u8]) -> Option<(i16, &[u8])> {
    bytes.split_first_chunk().map(|(number, rest)| (i16::from_be_bytes(*number), rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_that_cannot_be_read_says_why() {
        for (key, value, cause) in [
            (&b"\0"[..], None, "the key has no type"),
            (b"\x7f\0", None, "type 32512 is unknown"),
            (b"\0\0\0\x01a", Some(&b"\0"[..]), "the value has no version"),
            (b"\0\0\0\x01a", Some(b"\0\x63"), "no known version 99"),
        ] {
            let error = read("__transaction_state", key, value).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}

//! Single messages, with their bytes or their errors spelled out.

use std::time::Duration;

use super::{api, layout, limits};
use crate::error::ErrorKind;
use crate::wire::layout::{api_name, check_response};
use crate::wire::{Api, Layout, Value};

fn refusal(name: &str, version: i16, body: &[u8]) -> String {
    let error =
        check_response(api(name).key(), version, &mut body.to_vec().into(), &limits()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Protocol);
    error.to_string()
}

#[test]
fn nine_bytes_cannot_ask_for_hundreds_of_gigabytes() {
    assert_eq!(
        refusal("Metadata", 12, &[0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff, 0x0f]),
        "cannot read MetadataResponse v12 at byte 4: \
         Brokers claims 4294967294 elements, but 0 bytes are left"
    );
}

#[test]
fn a_tagged_field_must_have_its_stated_size() {
    // No error, no APIs, no throttling, then tag 1, which is an int64.
    let body = |size: u8, data: &[u8]| [&[0, 0, 1, 0, 0, 0, 0, 1, 1, size], data].concat();
    check_response(18, 3, &mut body(8, &[0; 8]).into(), &limits()).unwrap();
    let long = refusal("ApiVersions", 3, &body(9, &[0; 9]));
    assert!(long.ends_with("FinalizedFeaturesEpoch is shorter than its stated 9 bytes"), "{long}");
    let short = refusal("ApiVersions", 3, &body(0, &[0; 8]));
    assert!(short.ends_with("FinalizedFeaturesEpoch needs 8 bytes, but 0 are left"), "{short}");
}

#[test]
fn padded_varints_trailing_bytes_and_unknown_versions_are_refused() {
    let padded = [0, 0, 0x81, 0x80, 0x80, 0x80, 0x80, 0, 0, 0, 0, 0, 0];
    assert!(refusal("ApiVersions", 3, &padded).ends_with("a varint of more than 32 bits"));
    assert!(refusal("Heartbeat", 0, &[0; 5]).ends_with("3 bytes follow the last field"));
    assert!(refusal("Heartbeat", 99, &[]).contains("no known version 99"));
}

#[test]
fn elements_are_limited_over_all_arrays_together() {
    let partition = Value::empty().with("ReplicaNodes", (0..8).collect::<Value>());
    let topic = Value::empty().with("Partitions", vec![partition; 2]);
    let value = Value::empty().with("Topics", vec![topic; 2]);
    let body = layout("MetadataResponse").encode(&value, 12).unwrap();
    check_response(3, 12, &mut body.to_vec().into(), &limits().max_elements(10)).unwrap();
    let error = check_response(3, 12, &mut body.to_vec().into(), &limits().max_elements(9))
        .unwrap_err()
        .to_string();
    assert!(error.contains("Topics[1].Partitions[1].ReplicaNodes has 8 elements"), "{error}");
    assert!(error.contains("limit of 9"), "{error}");
}

#[test]
fn the_guard_gives_the_throttle_time() {
    for (name, version, millis, expected) in [("Produce", 9, 250, 250), ("Fetch", 4, -5, 0)] {
        let value = Value::empty().with("ThrottleTimeMs", millis);
        let body = api(name).response().encode(&value, version).unwrap();
        let throttle =
            check_response(api(name).key(), version, &mut body.to_vec().into(), &limits()).unwrap();
        assert_eq!(throttle, Duration::from_millis(expected));
    }
}

#[test]
fn missing_fields_take_their_defaults() {
    let fetch = layout("FetchRequest");
    let value = fetch.decode(&fetch.encode(&Value::empty(), 12).unwrap(), 12, &limits()).unwrap();
    assert_eq!(value["ReplicaId"], -1);
    assert_eq!(value["MaxBytes"], i32::MAX);
    assert_eq!(value["RackId"], "");
    assert_eq!(value.get("ClusterId"), None);
}

#[test]
fn a_value_that_does_not_fit_the_layout_names_its_field() {
    let error = |topic: Value| {
        let value = Value::empty().with("TopicData", vec![topic]);
        layout("ProduceRequest").encode(&value, 9).unwrap_err().to_string()
    };
    let index = vec![Value::empty().with("Index", 1_i64 << 40)];
    for (name, value, expected) in [
        ("TopicId", 1.into(), "TopicData[0] has no field \"TopicId\", only Name, PartitionData"),
        ("Name", 1.into(), "TopicData[0].Name must be of type string, not an integer"),
        ("Name", Value::Null, "TopicData[0].Name must be of type string, not null"),
        ("Name", "x".repeat(40_000).into(), "Name is 40000 long, and the most is 32767"),
        ("PartitionData", "x".into(), "PartitionData must be an array, not a string"),
        ("PartitionData", index.into(), "[0].Index has 32 bits and cannot hold 1099511627776"),
    ] {
        let error = error(Value::empty().with(name, value));
        assert!(error.ends_with(expected), "{error}");
    }
}

#[test]
fn things_are_found_by_name_or_number() {
    assert_eq!(Api::from_name("initproducerid"), Api::from_key(22));
    assert_eq!([api_name(0), api_name(-1)], ["Produce", "Unknown"]);
    let (key, value) = Layout::of_record("__consumer_offsets", 1).unwrap();
    assert_eq!([key.name(), value.name()], ["OffsetCommitKey", "OffsetCommitValue"]);
    let (key, _) = Layout::of_record("__transaction_state", 0).unwrap();
    assert_eq!(key.decode(b"\0\x02tx", 0, &limits()).unwrap()["TransactionalId"], "tx");
}

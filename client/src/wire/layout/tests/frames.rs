//! Whole frames.

use super::{api, limits};
use crate::wire::{Frame, Value};

#[test]
fn every_byte_of_a_request_gets_its_meaning() {
    let body = Value::empty().with("CoordinatorKeys", vec![Value::from("tx")]).with("KeyType", 1);
    let frame = Frame::request(api("FindCoordinator"), 4, 7, Some("me"), &body).unwrap();
    let (bytes, mut lines) = (frame.encode(), Vec::new());
    let print = |label: crate::wire::Label| {
        lines.push(format!("{:?} {}: {}", &bytes[label.range()], label.path(), label.meaning()));
    };
    frame.label(&limits(), print).unwrap();
    let expected = [
        "[0, 0, 0, 19] Size: 19 bytes follow",
        "[0, 10] Header.RequestApiKey: 10",
        "[0, 4] Header.RequestApiVersion: 4",
        "[0, 0, 0, 7] Header.CorrelationId: 7",
        "[0, 2] Header.ClientId: length 2 bytes",
        "[109, 101] Header.ClientId: \"me\"",
        "[0] Header: 0 tagged fields",
        "[1] KeyType: 1",
        "[2] CoordinatorKeys: compact length 2 - 1 = 1 element",
        "[3] CoordinatorKeys[0]: compact length 3 - 1 = 2 bytes",
        "[116, 120] CoordinatorKeys[0]: \"tx\"",
        "[0] : 0 tagged fields",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn an_unknown_api_or_version_passes_unchanged() {
    for start in [[0x7f, 0, 0, 0], [0, 3, 0, 99]] {
        let bytes = [&start[..], &[0, 0, 0, 5, 0, 1, b'c', 0, 9, 9]].concat();
        let frame = Frame::parse_request(bytes.clone()).unwrap();
        assert_eq!((frame.correlation_id(), frame.client_id()), (5, Some("c")));
        assert!(frame.decode(&limits()).is_err());
        assert_eq!(frame.encode()[4..], bytes);
    }
}

#[test]
fn a_cut_header_is_an_error() {
    let frame = Frame::request(api("Metadata"), 12, 1, Some("me"), &Value::empty()).unwrap();
    for end in 0..frame.header().len() {
        assert!(Frame::parse_request(frame.header().slice(..end)).is_err());
    }
}

#[test]
fn a_refused_api_versions_request_is_answered_in_version_zero() {
    let request = Frame::request(api("ApiVersions"), 3, 1, None, &Value::empty()).unwrap();
    let body = Value::empty().with("ErrorCode", 35).with("ThrottleTimeMs", 0);
    let bytes = request.respond(&body).unwrap().encode().split_off(4);
    assert_eq!(bytes, [0, 0, 0, 1, 0, 35, 0, 0, 0, 0]);
    let response = Frame::parse_response(bytes, 18, 3).unwrap();
    assert_eq!(response.decode(&limits()).unwrap()["ErrorCode"], 35);
}

#[test]
fn one_field_can_be_decoded_alone() {
    let topics = vec![Value::empty().with("Name", "orders")];
    let body = Value::empty().with("Acks", -1).with("TopicData", topics);
    let frame = Frame::request(api("Produce"), 9, 1, None, &body).unwrap();
    let whole = frame.decode(&limits()).unwrap();
    for name in ["TransactionalId", "Acks", "TopicData", "Name"] {
        assert_eq!(frame.decode_field(name, &limits()).unwrap().as_ref(), whole.get(name));
    }
}

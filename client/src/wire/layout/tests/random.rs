//! Seeded random messages, held against the `kafka-protocol` crate.

use bytes::Bytes;
use fastrand::Rng;
use kafka_protocol::messages::{self, ApiKey};
use kafka_protocol::protocol::{Decodable, Encodable, Message};

use super::{layout, limits};
use crate::wire::layout::{check_data, check_response};
use crate::wire::{Api, Field, FieldType, Layout, Value};

fn random_message(layout: &Layout, version: i16, seed: u64) -> Value {
    let flexible = layout.is_flexible(version);
    Dice { rng: Rng::with_seed(seed), version, flexible }.structure(layout.fields())
}

struct Dice {
    rng: Rng,
    version: i16,
    flexible: bool,
}

impl Dice {
    fn structure(&mut self, fields: &[Field]) -> Value {
        let (mut value, version) = (Value::empty(), self.version);
        let present = fields.iter().filter(|field| field.versions().contains(&version));
        let (tagged, plain): (Vec<_>, Vec<_>) = present.partition(|field| field.tag().is_some());
        for field in plain {
            value.set(field.name(), self.field(field));
        }
        for field in tagged {
            // The crate leaves out a tagged field at its default, so its bytes would differ.
            let drawn = self.field(field);
            if drawn != field.default_value(version) && self.rng.bool() {
                value.set(field.name(), drawn);
            }
        }
        if self.flexible && self.rng.u8(..4) == 0 {
            let tag = Value::empty().with("Tag", self.rng.u32(100..999)).with("Data", vec![1, 2]);
            value.set(Value::UNKNOWN_TAGS, vec![tag]);
        }
        value
    }

    fn field(&mut self, field: &Field) -> Value {
        if field.is_nullable(self.version) && self.rng.u8(..4) == 0 {
            Value::Null
        } else if field.is_array() {
            (0..self.rng.u8(..3)).map(|_| self.one(field)).collect()
        } else {
            self.one(field)
        }
    }

    fn one(&mut self, field: &Field) -> Value {
        let rng = &mut self.rng;
        let length = if rng.u8(..20) == 0 { 130 } else { rng.usize(..5) };
        match field.field_type() {
            FieldType::Bool => rng.bool().into(),
            FieldType::Int8 => rng.i8(..).into(),
            FieldType::Int16 => rng.i16(..).into(),
            FieldType::Uint16 => rng.u16(..).into(),
            FieldType::Int32 => rng.i32(..).into(),
            FieldType::Int64 => rng.i64(..).into(),
            FieldType::Float64 => rng.f64().into(),
            FieldType::Uuid => Value::Uuid(rng.u128(..).to_be_bytes()),
            FieldType::String => "é".repeat(length).into(),
            FieldType::Bytes | FieldType::Records => vec![rng.u8(..); length].into(),
            FieldType::Struct(fields) => self.structure(fields),
        }
    }
}

/// One message type of the crate.
struct Typed {
    layout: &'static Layout,
    versions: Vec<i16>,
    echo: Echo,
}

/// Decodes and encodes again, and says how many bytes the decoder left.
type Echo = fn(&[u8], i16) -> Option<(Vec<u8>, usize)>;

fn typed<M: Message + Decodable + Encodable>(name: &str) -> Typed {
    let layout = layout(name);
    let shared = |version: &i16| (M::VERSIONS.min..=M::VERSIONS.max).contains(version);
    let echo = |bytes: &[u8], version| {
        let (mut input, mut output) = (Bytes::copy_from_slice(bytes), Vec::new());
        M::decode(&mut input, version).ok()?.encode(&mut output, version).ok()?;
        Some((output, input.len()))
    };
    Typed { layout, versions: layout.versions().filter(shared).collect(), echo }
}

macro_rules! typed {
    ($($name:ident)*) => { vec![$(typed::<messages::$name>(stringify!($name))),*] };
}

fn typed_responses() -> Vec<Typed> {
    typed!(
        ProduceResponse FetchResponse ListOffsetsResponse MetadataResponse OffsetCommitResponse
        OffsetFetchResponse FindCoordinatorResponse JoinGroupResponse HeartbeatResponse
        LeaveGroupResponse SyncGroupResponse DescribeGroupsResponse ListGroupsResponse
        SaslHandshakeResponse ApiVersionsResponse CreateTopicsResponse DeleteTopicsResponse
        InitProducerIdResponse OffsetForLeaderEpochResponse AddPartitionsToTxnResponse
        AddOffsetsToTxnResponse EndTxnResponse WriteTxnMarkersResponse TxnOffsetCommitResponse
        DescribeConfigsResponse SaslAuthenticateResponse CreatePartitionsResponse
        DescribeClientQuotasResponse DescribeClusterResponse DescribeProducersResponse
        DescribeTransactionsResponse ListTransactionsResponse ConsumerGroupHeartbeatResponse
        ConsumerGroupDescribeResponse DescribeQuorumResponse
    )
}

#[test]
fn every_layout_gives_back_what_it_wrote_and_labels_every_byte() {
    for layout in Layout::all() {
        for (version, seed) in layout.versions().flat_map(|v| (0..4).map(move |seed| (v, seed))) {
            let value = random_message(layout, version, seed);
            let bytes = layout.encode(&value, version).unwrap();
            let decoded = layout.decode(&bytes, version, &limits()).unwrap();
            assert_eq!(decoded, value, "{layout:?} v{version}");

            let mut end = 0;
            let follow = |label: crate::wire::Label| {
                assert_eq!(label.range().start, end, "{layout:?} v{version} {label:?}");
                end = label.range().end;
            };
            layout.label(&bytes, version, &limits(), follow).unwrap();
            assert_eq!(end, bytes.len());
        }
    }
}

#[test]
fn the_crate_reads_and_writes_the_same_bytes() {
    let others = typed!(
        ProduceRequest FetchRequest MetadataRequest JoinGroupRequest OffsetFetchRequest
        ConsumerGroupHeartbeatRequest RequestHeader ResponseHeader ConsumerProtocolSubscription
        ConsumerProtocolAssignment
    );
    for Typed { layout, versions, echo } in typed_responses().into_iter().chain(others) {
        assert!(!versions.is_empty());
        for version in versions {
            let random = (0..20).map(|seed| random_message(layout, version, seed));
            for value in random.chain([Value::empty()]) {
                let bytes = layout.encode(&value, version).unwrap();
                let echoed = echo(&bytes, version);
                assert_eq!(echoed, Some((bytes, 0)), "{layout:?} v{version} {value:?}");
            }
        }
    }
}

#[test]
fn the_crate_agrees_on_header_versions() {
    for key in ApiKey::iter() {
        let api = Api::from_key(key as i16).unwrap();
        for version in api.versions() {
            assert_eq!(api.request_header_version(version), key.request_header_version(version));
            assert_eq!(api.response_header_version(version), key.response_header_version(version));
        }
    }
}

#[test]
fn every_truncated_response_is_refused() {
    for api in Api::all() {
        for version in [*api.versions().start(), *api.versions().end()] {
            let value = random_message(api.response(), version, 1);
            let bytes = api.response().encode(&value, version).unwrap();
            check_response(api.key(), version, &mut bytes.clone().into(), &limits()).unwrap();
            for end in 0..bytes.len() {
                let checked = check_response(
                    api.key(),
                    version,
                    &mut bytes[..end].to_vec().into(),
                    &limits(),
                );
                assert!(checked.is_err(), "{api:?} v{version} cut at {end}");
            }
        }
    }
}

#[test]
fn the_crate_stays_in_step_on_any_mutation_that_the_guard_passes() {
    let mut rng = Rng::with_seed(7);
    let (mut passed, mut refused) = (0, 0);
    for Typed { layout, versions, echo } in typed_responses() {
        let api = super::api(layout.name().trim_end_matches("Response"));
        for version in versions.into_iter().flat_map(|version| [version; 5]) {
            let sound = layout.encode(&random_message(layout, version, rng.u64(..)), version);
            for mut bytes in vec![sound.unwrap(); 40] {
                for _ in 0..rng.u8(1..4) {
                    let at = rng.usize(..bytes.len());
                    bytes[at] = [0, 1, 2, 0x7f, 0x80, 0xff, rng.u8(..)][rng.usize(..7)];
                }
                let mut mended = bytes.clone().into();
                let checked = check_response(api.key(), version, &mut mended, &limits());
                assert_eq!(checked.is_ok(), layout.decode(&bytes, version, &limits()).is_ok());
                if checked.is_err() {
                    refused += 1;
                } else if let Some((_, left)) = echo(&mended, version) {
                    assert_eq!(left, 0, "{layout:?} v{version} {bytes:?}");
                    passed += 1;
                }
            }
        }
    }
    assert!(passed > 5000 && refused > 5000, "{passed} passed, {refused} refused");
}

#[test]
fn group_data_may_be_newer_and_longer_but_not_lie_about_a_count() {
    for name in ["ConsumerProtocolSubscription", "ConsumerProtocolAssignment"] {
        let mut bytes = layout(name).encode(&random_message(layout(name), 3, 5), 3).unwrap();
        bytes.extend(b"more");
        check_data(name, 3, &bytes, &limits()).unwrap();
        check_data(name, 9, &bytes, &limits()).unwrap();
        let error = check_data(name, 0, &[0x7f, 0xff, 0xff, 0xff], &limits()).unwrap_err();
        assert!(error.to_string().contains("claims 2147483647 elements"), "{error}");
    }
}

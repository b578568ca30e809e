//! The entry points of the fuzz targets.

use bytes::Bytes;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, HeaderVersion, Message, Request};

use super::call::{decode_checked, reply_body};
use super::{Api, Batches, Layout, Limits, layout};
use crate::error::Result;

/// Small enough that any large allocation is a finding.
fn limits() -> Limits {
    Limits::default().max_decompressed_bytes(1 << 20)
}

/// Batches as a Fetch reply holds them. The checksum is not required, as a peer can compute one.
pub fn batch(input: &[u8]) {
    for batch in Batches::new(Bytes::copy_from_slice(input)).flatten() {
        let _ = (batch.verify_crc(), batch.marker(&limits()));
        let Ok(mut records) = batch.records(&limits()) else { continue };
        assert_eq!(records.iter().count(), records.len());
        records.iter().flat_map(|record| record.headers()).for_each(|header| drop(header.name()));
        records.skip_to(batch.base_offset() + 1);
        let front = records.split_front(2, 100);
        assert!(front.iter().all(|record| record.offset() <= front.last_offset()));
        assert_eq!(records.iter().count(), records.len());
    }
}

/// Two bytes choose a layout and a version, and the rest is a message. What decodes must encode to
/// bytes that decode again.
pub fn layout(input: &[u8]) {
    let [choice, version, body @ ..] = input else { return };
    let messages = Api::all().flat_map(|api| [api.request(), api.response()]);
    let layouts: Vec<_> = messages.chain(Layout::all()).collect();
    let layout = layouts[(usize::from(*choice) + 256 * usize::from(version >> 5)) % layouts.len()];
    let version = i16::from(version & 31);
    let _ = layout.label(body, version, &limits(), drop);
    if let Ok(value) = layout.decode(body, version, &limits()) {
        let encoded = layout.encode(&value, version).expect("a decoded value encodes");
        layout.decode(&encoded, version, &limits()).expect("an encoded value decodes");
    }
}

/// Two bytes choose an API and a version, and the rest takes the way of a reply through the client.
pub fn reply(input: &[u8]) {
    let [choice, version, frame @ ..] = input else { return };
    let decoders: &[fn(i16, &[u8]) -> Result<()>] = &[
        read::<AddOffsetsToTxnRequest>,
        read::<AddPartitionsToTxnRequest>,
        read::<ApiVersionsRequest>,
        read::<ConsumerGroupDescribeRequest>,
        read::<ConsumerGroupHeartbeatRequest>,
        read::<CreatePartitionsRequest>,
        read::<CreateTopicsRequest>,
        read::<DeleteGroupsRequest>,
        read::<DeleteRecordsRequest>,
        read::<DeleteTopicsRequest>,
        read::<DescribeAclsRequest>,
        read::<DescribeClusterRequest>,
        read::<DescribeConfigsRequest>,
        read::<DescribeGroupsRequest>,
        read::<DescribeProducersRequest>,
        read::<DescribeTransactionsRequest>,
        read::<EndTxnRequest>,
        read::<FetchRequest>,
        read::<FindCoordinatorRequest>,
        read::<HeartbeatRequest>,
        read::<IncrementalAlterConfigsRequest>,
        read::<InitProducerIdRequest>,
        read::<JoinGroupRequest>,
        read::<LeaveGroupRequest>,
        read::<ListGroupsRequest>,
        read::<ListOffsetsRequest>,
        read::<ListTransactionsRequest>,
        read::<MetadataRequest>,
        read::<OffsetCommitRequest>,
        read::<OffsetDeleteRequest>,
        read::<OffsetFetchRequest>,
        read::<ProduceRequest>,
        read::<SaslAuthenticateRequest>,
        read::<SaslHandshakeRequest>,
        read::<SyncGroupRequest>,
        read::<TxnOffsetCommitRequest>,
        read::<WriteTxnMarkersRequest>,
        |version, body| {
            read_data::<ConsumerProtocolAssignment>("ConsumerProtocolAssignment", version, body)
        },
        |version, body| {
            read_data::<ConsumerProtocolSubscription>("ConsumerProtocolSubscription", version, body)
        },
    ];
    let _ = decoders[usize::from(*choice) % decoders.len()](i16::from(*version), frame);
}

fn read<R: Request>(choice: i16, after_correlation_id: &[u8]) -> Result<()> {
    let version = R::VERSIONS.min + choice % (R::VERSIONS.max - R::VERSIONS.min + 1);
    let frame = [&[0; 4], after_correlation_id].concat().into();
    let mut body = reply_body(frame, 0, R::Response::header_version(version) >= 1)?;
    layout::check_response(R::KEY, version, &mut body, &limits())?;
    decode_checked::<R::Response>(body, version).map(drop)
}

fn read_data<M: Decodable + Message>(name: &str, choice: i16, body: &[u8]) -> Result<()> {
    let version = choice % (M::VERSIONS.max + 1);
    layout::check_data(name, version, body, &limits())?;
    decode_checked::<M>(Bytes::copy_from_slice(body), version).map(drop)
}

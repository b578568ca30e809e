//! Replies that no sound broker sends give an error that names the cause, long before any deadline.

use klamm::wire::{Limits, Value};
use klamm::{Error, ErrorKind};
use klamm_fixtures::proxy::RuleBuilder;
use protocol_tests::{Kafka, on_kafka, under_both_transaction_protocols};

use crate::rig::{Rig, assert_mentions};

on_kafka!(
    garbage_fails_the_batch_and_the_producer_goes_on,
    a_frame_that_is_cut_short_is_retried,
    the_limits_can_be_adjusted,
    garbage_for_a_producer_id_fails_the_waiting_records,
);
under_both_transaction_protocols!(garbage_for_a_commit_is_asked_again);

/// The size, the correlation id and the header's tagged fields.
const BODY: usize = 9;

fn replace_body(rule: RuleBuilder<'_>, body: impl Fn(&[u8]) -> Vec<u8> + Send + Sync + 'static) {
    rule.corrupt_reply(move |frame| {
        let new = body(&frame.split_off(BODY));
        frame.extend(new);
        let size = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&size.to_be_bytes());
    });
}

#[track_caller]
fn assert_breach(error: &Error, api: &str, cause: &str) {
    assert_eq!((error.kind(), error.api()), (ErrorKind::Protocol, Some(api)), "{error:?}");
    assert!(error.broker().is_some());
    assert_mentions(error, cause);
}

async fn garbage_fails_the_batch_and_the_producer_goes_on(kafka: &Kafka) {
    type Fault = fn(RuleBuilder<'_>);
    let faults: [(&str, Fault); 5] = [
        ("max_frame_bytes", |rule| drop(rule.corrupt_reply(|frame| frame[0] = 0x7f))),
        ("correlation id", |rule| drop(rule.corrupt_reply(|frame| frame[4] ^= 0x40))),
        ("Responses", |rule| replace_body(rule, |body| body[..body.len() / 2].to_vec())),
        ("Responses", |rule| replace_body(rule, |_| vec![0xff, 0xff, 0xff, 0xff, 0x07])),
        ("leaves out a partition", |rule| {
            rule.rewrite_reply(|reply| reply.set("Responses", Value::Array(Vec::new())));
        }),
    ];
    let rig = Rig::new(kafka, 1).await;
    let producer = rig.producer();
    for (cause, fault) in faults {
        fault(rig.proxy.on("Produce"));
        let error = producer.send(rig.record("in doubt")).await.unwrap_err();
        assert_breach(&error, "Produce", cause);
        assert!(error.maybe_written());
        producer.send(rig.record("sure")).await.unwrap();
    }
    assert_eq!(rig.stored().await, ["in doubt", "sure"].repeat(faults.len()));
}

async fn a_frame_that_is_cut_short_is_retried(kafka: &Kafka) {
    let rig = Rig::with(kafka, 1, |client| client.request_timeout(crate::rig::SHORT)).await;
    let short = rig.proxy.on("Produce").corrupt_reply(|frame| frame.truncate(BODY + 3));
    assert_eq!(rig.producer().send(rig.record("x")).await.unwrap().offset(), Some(0));
    assert_eq!((short.fired(), rig.stored().await.len()), (1, 1));
}

async fn the_limits_can_be_adjusted(kafka: &Kafka) {
    let cases = [
        (Limits::default().max_frame_bytes(5000), Some("max_frame_bytes")),
        (Limits::default().max_elements(500), Some("max_elements")),
        (Limits::default(), None),
    ];
    for (limits, breached) in cases {
        let rig = Rig::with(kafka, 1, |client| client.limits(limits)).await;
        rig.proxy.on("Produce").rewrite_reply(|reply| {
            let padding = vec![Value::empty().with("BatchIndex", 0); 2000];
            reply["Responses[0].PartitionResponses[0]"].set("RecordErrors", Value::Array(padding));
        });
        let written = rig.producer().send(rig.record("x")).await;
        match breached {
            Some(limit) => assert_breach(&written.unwrap_err(), "Produce", limit),
            None => assert_eq!(written.unwrap().offset(), Some(0)),
        }
    }
}

async fn garbage_for_a_producer_id_fails_the_waiting_records(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let producer = rig.producer();
    replace_body(rig.proxy.on("InitProducerId"), |_| vec![0; 3]);
    let error = producer.send(rig.record("unsent")).await.unwrap_err();
    assert_breach(&error, "InitProducerId", "ThrottleTimeMs");
    assert!(!error.maybe_written());
    assert_eq!(producer.send(rig.record("sent")).await.unwrap().offset(), Some(0));
}

async fn garbage_for_a_commit_is_asked_again(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let mut producer = rig.transactional().await;
    let tx = rig.begin_with(&mut producer, "x").await;
    replace_body(rig.proxy.on("EndTxn"), |_| vec![0; 3]);
    tx.commit().await.unwrap();
    assert!(rig.proxy.exchanges_of("EndTxn").len() > 1);
    assert_eq!(rig.stored().await, ["x"]);
}

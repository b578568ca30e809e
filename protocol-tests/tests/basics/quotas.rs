//! A client whose connections the broker mutes for a quota is slow, and sees no timeouts.

use std::time::Duration;

use klamm::admin::RawRequest;
use klamm::wire::{Api, Value};
use klamm::{Client, Record};
use protocol_tests::{Kafka, eventually, on_kafka, unique};
use tokio::task::JoinSet;

on_kafka! {
    produce_requests_wait_out_a_byte_rate,
    fetches_wait_out_a_byte_rate,
    requests_behind_each_other_wait_out_a_request_quota,
}

const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);

fn request(api: &str, body: Value) -> RawRequest {
    RawRequest::new(Api::from_name(api).unwrap(), body)
}

/// A client with a quota of its own. The broker averages over ten seconds.
async fn limited(kafka: &Kafka, key: &str, limit: f64) -> Client {
    let (id, admin) = (unique("limited"), kafka.client().await.admin());
    let one = |value| Value::Array(vec![value]);
    let entity = Value::empty().with("EntityType", "client-id").with("EntityName", &*id);
    let quota = Value::empty().with("Key", key).with("Value", Value::Float(limit));
    let entry = Value::empty().with("Entity", one(entity)).with("Ops", one(quota));
    let alter = request("AlterClientQuotas", Value::empty().with("Entries", one(entry)));
    admin.request(alter).await.unwrap();
    eventually("the broker knows the quota", async || {
        let quotas = admin.request(request("DescribeClientQuotas", Value::empty())).await;
        quotas.unwrap().body.contains("EntityName", &*id)
    })
    .await;
    let client = Client::builder().bootstrap(kafka.bootstrap()).client_id(id);
    client.request_timeout(REQUEST_TIMEOUT).connect().await.unwrap()
}

async fn produce_requests_wait_out_a_byte_rate(kafka: &Kafka) {
    let topic = kafka.topic(1).await;
    kafka.write(&topic, 0, ["warm"]).await;
    let client = limited(kafka, "producer_byte_rate", 1e4).await;
    // Without idempotence, nothing keeps the second request from following the first at once.
    let producer = client.producer().idempotence(false).batch_bytes(1).build().unwrap();
    for size in [160_000, 1, 1] {
        producer.enqueue(Record::to(&topic).value("x".repeat(size))).await.unwrap();
    }
    producer.flush().await.unwrap();

    let metrics = client.metrics();
    assert!(metrics.throttling.max > REQUEST_TIMEOUT, "{metrics:?}");
    assert_eq!((metrics.retries, kafka.end_offset(&topic, 0).await), (0, 4));
}

async fn fetches_wait_out_a_byte_rate(kafka: &Kafka) {
    let topic = kafka.topic(1).await;
    let producer = kafka.client().await.producer().build().unwrap();
    for _ in 0..18 {
        producer.send(Record::to(&topic).value("x".repeat(10_000))).await.unwrap();
    }
    let client = limited(kafka, "consumer_byte_rate", 1e4).await;
    let mut records = client.consumer().subscribe([&topic]).await.unwrap().into_stream();
    for offset in 0..18 {
        assert_eq!(records.try_next().await.unwrap().unwrap().offset(), offset);
    }

    let metrics = client.metrics();
    assert!(metrics.throttling.max > 2 * REQUEST_TIMEOUT, "{metrics:?}");
    assert_eq!(metrics.retries, 0);
}

async fn requests_behind_each_other_wait_out_a_request_quota(kafka: &Kafka) {
    let client = limited(kafka, "request_percentage", 1e-5).await;
    // Each pause for this quota lasts a second at most, but they add up.
    let (admin, mut calls) = (client.admin(), JoinSet::new());
    for _ in 0..6 {
        let admin = admin.clone();
        calls.spawn(async move { admin.request(request("ListGroups", Value::empty())).await });
    }
    let replies = calls.join_all().await.into_iter().map(Result::unwrap);
    let pauses: i64 = replies.map(|reply| reply.body["ThrottleTimeMs"].as_int().unwrap()).sum();
    assert_eq!((pauses, client.metrics().retries), (6_000, 0));
}

//! Each test runs on one thread, tasks and all, so that thread's subscriber sees its events alone.

use std::io;
use std::sync::{Arc, Mutex};

use klamm::{Client, ErrorCode, Record};
use protocol_tests::{Kafka, on_kafka, unique};
use tracing_subscriber::util::SubscriberInitExt;

on_kafka!(
    a_retry_is_told_with_its_cause,
    an_epoch_bump_is_a_warning,
    a_rebalance_names_the_group_and_the_partitions,
    a_fence_is_an_error_that_names_the_transactional_id,
);

/// What an operator sees at the level INFO.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Log {
    fn capture() -> (Self, impl Sized) {
        let log = Self::default();
        let writer = log.clone();
        (log, tracing_subscriber::fmt().with_writer(move || writer.clone()).finish().set_default())
    }

    #[track_caller]
    fn assert_line_with(&self, parts: &[&str]) {
        let text = String::from_utf8(self.0.lock().unwrap().clone()).unwrap();
        let found = text.lines().any(|line| parts.iter().all(|part| line.contains(part)));
        assert!(found, "no line has {parts:?}:\n{text}");
    }
}

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Sends one record into a refusal, then another.
async fn log_of_a_refused_write(kafka: &Kafka, code: ErrorCode) -> Log {
    let (proxy, topic) = (kafka.proxy().await, kafka.topic(1).await);
    let (log, _guard) = Log::capture();
    let refusal = proxy.on("Produce").refuse(code);
    let producer = Client::connect(proxy.bootstrap()).await.unwrap().producer().build().unwrap();
    let first = producer.send(Record::to(&topic).value("first")).await;
    assert_eq!(first.is_ok(), code.is_retriable());
    refusal.wait().await.unwrap();
    producer.send(Record::to(&topic).value("second")).await.unwrap();
    log
}

async fn a_retry_is_told_with_its_cause(kafka: &Kafka) {
    let log = log_of_a_refused_write(kafka, ErrorCode::NOT_ENOUGH_REPLICAS).await;
    log.assert_line_with(&["INFO", "producer", "retrying", "NOT_ENOUGH_REPLICAS", "Produce"]);
}

async fn an_epoch_bump_is_a_warning(kafka: &Kafka) {
    let log = log_of_a_refused_write(kafka, ErrorCode::INVALID_RECORD).await;
    log.assert_line_with(&["WARN", "new epoch", "epoch: 1"]);
}

async fn a_rebalance_names_the_group_and_the_partitions(kafka: &Kafka) {
    let (topic, group) = (kafka.topic(1).await, unique("group"));
    kafka.write(&topic, 0, ["a"]).await;
    let (log, _guard) = Log::capture();
    let consumer = kafka.client().await.consumer().group(&group).subscribe([&topic]).await;
    consumer.unwrap().next().await.unwrap();
    log.assert_line_with(&["INFO", "rebalance", &group, &format!("{topic}-0")]);
}

async fn a_fence_is_an_error_that_names_the_transactional_id(kafka: &Kafka) {
    let (client, topic, id) = (kafka.client().await, kafka.topic(1).await, unique("tx"));
    let (log, _guard) = Log::capture();
    let mut zombie = client.producer().transactional(&id).await.unwrap();
    let tx = zombie.begin().await.unwrap();
    tx.send(Record::to(&topic).value("zombie")).await.unwrap();
    client.admin().fence_producer(&id).await.unwrap();
    tx.commit().await.unwrap_err();
    log.assert_line_with(&["ERROR", "has stopped", "FENCED", &id]);
}

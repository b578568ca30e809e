//! One producer, and many callers.

use std::cell::Cell;
use std::sync::Arc;

use klamm::{ErrorCode, Record};
use protocol_tests::{Kafka, eventually, on_kafka};
use tokio::sync::oneshot;

use crate::rig::{Rig, assert_mentions};

on_kafka!(
    a_failure_reaches_the_flush_of_its_own_clone_although_another_flushed_first,
    a_failure_reaches_the_flush_of_its_own_task_although_another_flushed_first,
    a_large_record_gets_room_before_the_small_ones_that_came_after_it,
);

async fn a_failure_reaches_the_flush_of_its_own_clone_although_another_flushed_first(
    kafka: &Kafka,
) {
    let rig = Rig::new(kafka, 1).await;
    let first = rig.lingering().build().unwrap();
    let (second, third) = (first.clone(), first.clone());
    rig.proxy.on("Produce").refuse(ErrorCode::INVALID_RECORD);
    second.enqueue(rig.record("unseen")).await.unwrap();
    let seen = third.enqueue(rig.record("seen")).await.unwrap();

    assert_mentions(&first.flush().await.unwrap_err(), "2 records were not delivered");
    seen.await.unwrap_err();
    assert_mentions(&second.flush().await.unwrap_err(), "1 record was not delivered");
    for producer in [first, second, third] {
        producer.flush().await.unwrap();
    }
}

async fn a_failure_reaches_the_flush_of_its_own_task_although_another_flushed_first(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let producer = Arc::new(rig.lingering().build().unwrap());
    rig.proxy.on("Produce").refuse(ErrorCode::INVALID_RECORD);
    let ((enqueued, has_enqueued), (flushed, has_flushed)) =
        (oneshot::channel(), oneshot::channel());
    let (shared, topic) = (producer.clone(), rig.topic.clone());
    let task = tokio::spawn(async move {
        shared.enqueue(Record::to(&topic).value("x")).await.unwrap();
        enqueued.send(()).unwrap();
        has_flushed.await.unwrap();
        (shared.flush().await, shared.flush().await)
    });
    has_enqueued.await.unwrap();
    producer.flush().await.unwrap_err();
    producer.flush().await.unwrap();
    flushed.send(()).unwrap();
    let (first, second) = task.await.unwrap();
    assert_eq!(first.unwrap_err().code(), Some(ErrorCode::INVALID_RECORD));
    second.unwrap();
}

async fn a_large_record_gets_room_before_the_small_ones_that_came_after_it(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let producer = rig.client.producer().buffer_bytes(50_000).batch_bytes(1000).build().unwrap();
    let (small_ones, is_done) = (Cell::new(0), Cell::new(false));
    let small = async {
        while !is_done.get() && small_ones.get() < 1000 {
            producer.enqueue(rig.record("x".repeat(900))).await.unwrap();
            small_ones.set(small_ones.get() + 1);
        }
    };
    let held = rig.proxy.on("Produce").hold_request();
    let large = async {
        let is_full = async || rig.client.metrics().producer_buffer_bytes > 48_000;
        eventually("the buffer is full", is_full).await;
        let before = small_ones.get();
        held.release();
        producer.enqueue(rig.record("x".repeat(40_000))).await.unwrap();
        is_done.set(true);
        small_ones.get() - before
    };
    let ((), overtakers) = tokio::join!(small, large);
    assert!(overtakers <= 2, "{overtakers} small records went first");
}

//! Waiting: for room, for a flush or a close, and for a broker that throttles.

use std::time::Duration;

use klamm::wire::Value;
use klamm::{Compression, ErrorCode, ErrorKind, Recovery};
use protocol_tests::{Kafka, eventually, on_kafka, unique};

use crate::rig::{Rig, administer, assert_mentions, numbers, offsets, one};

const MOMENT: Duration = Duration::from_millis(100);

on_kafka!(
    a_full_buffer_makes_callers_wait_and_keeps_its_bound,
    a_full_buffer_ends_the_lingering,
    a_full_batch_goes_while_another_lingers,
    a_flush_ends_at_its_deadline_and_the_records_are_still_tried,
    a_close_gives_up_at_its_deadline_and_says_what_may_be_written,
    a_dropped_producer_still_sends_its_buffer,
    a_failure_that_nobody_awaited_is_reported_once,
    a_throttled_producer_pauses_for_as_long_as_it_is_told,
);

async fn a_full_buffer_makes_callers_wait_and_keeps_its_bound(kafka: &Kafka) {
    const BOUND: usize = 50_000;
    let rig = Rig::new(kafka, 3).await;
    let producer = rig.client.producer().buffer_bytes(BOUND).batch_bytes(4000);
    let producer = producer.buffer_timeout(MOMENT).build().unwrap();
    let held = rig.proxy.on("Produce").hold_request();
    let record = |index: usize| rig.record(format!("{index:100}")).partition(index as i32 % 3);
    let mut taken = 0;
    let error = loop {
        match producer.enqueue(record(taken)).await {
            Ok(_) => taken += 1,
            Err(error) => break error,
        }
        assert!(rig.client.metrics().producer_buffer_bytes <= BOUND as u64);
    };
    assert_eq!((error.kind(), error.maybe_written()), (ErrorKind::Timeout, false));
    assert_mentions(&error, "max.block.ms");
    assert!((BOUND / 2..BOUND).contains(&(taken * 100)), "{taken} records fitted");

    held.release();
    producer.flush().await.unwrap();
    assert_eq!(rig.client.metrics().producer_buffer_bytes, 0);
    assert_eq!(rig.stored().await.len(), taken);
}

async fn a_full_buffer_ends_the_lingering(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let producer = rig.lingering().buffer_bytes(2000).build().unwrap();
    rig.enqueue_all(&producer, 0..2000).await;
    producer.close().await.unwrap();
    assert_eq!(rig.stored().await, numbers(0..2000));
}

async fn a_full_batch_goes_while_another_lingers(kafka: &Kafka) {
    let rig = Rig::new(kafka, 2).await;
    let producer = rig.lingering().batch_bytes(500).build().unwrap();
    producer.enqueue(rig.record("warm-up")).await.unwrap();
    producer.flush().await.unwrap();
    producer.enqueue(rig.record("small")).await.unwrap();
    tokio::time::sleep(2 * MOMENT).await; // The sender goes to sleep on the linger time.
    assert_eq!(rig.sent().len(), 1);
    producer.send(rig.record("x".repeat(1000)).partition(1)).await.unwrap();
}

async fn a_flush_ends_at_its_deadline_and_the_records_are_still_tried(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let producer = rig.lingering().build().unwrap();
    let held = rig.proxy.on("Produce").hold_request();
    let deliveries = rig.enqueue_all(&producer, 0..2).await;
    let error = producer.flush_within(MOMENT).await.unwrap_err();
    assert_eq!((error.kind(), error.maybe_written()), (ErrorKind::Timeout, true));
    held.wait().await.unwrap();
    held.release();
    assert_eq!(offsets(deliveries).await, [0, 1]);
}

async fn a_close_gives_up_at_its_deadline_and_says_what_may_be_written(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let producer = rig.client.producer().batch_bytes(1).build().unwrap();
    let held = rig.proxy.on("Produce").hold_request();
    let deliveries = rig.enqueue_all(&producer, 0..2).await;
    held.wait().await.unwrap();

    let error = producer.clone().close_within(MOMENT).await.unwrap_err();
    assert_mentions(&error, "2 records were not delivered");
    assert!(error.maybe_written());
    for (delivery, maybe_written) in deliveries.into_iter().zip([true, false]) {
        let error = delivery.await.unwrap_err();
        assert_eq!((error.kind(), error.maybe_written()), (ErrorKind::Closed, maybe_written));
    }
    let error = producer.enqueue(rig.record("late")).await.unwrap_err();
    assert_eq!((error.kind(), error.recovery()), (ErrorKind::Closed, Recovery::Rebuild));
    assert_eq!(rig.client.metrics().producer_buffer_bytes, 0);
}

async fn a_dropped_producer_still_sends_its_buffer(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let deliveries = rig.enqueue_all(&rig.lingering().build().unwrap(), 0..3).await;
    assert_eq!(offsets(deliveries).await, [0, 1, 2]);
}

async fn a_failure_that_nobody_awaited_is_reported_once(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let producer = rig.producer();
    rig.proxy.on("Produce").always().refuse(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    let error = producer.send(rig.record("awaited")).await.unwrap_err();
    assert_eq!((error.kind(), error.recovery()), (ErrorKind::Authorization, Recovery::Fix));
    producer.flush().await.unwrap();

    rig.enqueue_all(&producer, 0..3).await;
    assert_mentions(&producer.flush().await.unwrap_err(), "3 records were not delivered");
    producer.flush().await.unwrap();

    rig.enqueue_all(&producer, 0..1).await;
    assert_eq!(producer.close().await.unwrap_err().kind(), ErrorKind::Authorization);
}

#[test]
fn records_lost_with_their_runtime_are_reported() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let producer = runtime().block_on(async {
        let rig = Rig::new(Kafka::shared(), 1).await;
        let producer = rig.lingering().build().unwrap();
        rig.enqueue_all(&producer, 0..2).await;
        producer
    });
    let error = runtime().block_on(producer.close()).unwrap_err();
    assert_mentions(
        &error,
        "2 records were not delivered: the producer's background task has ended",
    );
}

async fn a_throttled_producer_pauses_for_as_long_as_it_is_told(kafka: &Kafka) {
    let id = unique("throttled");
    let entity = Value::empty().with("EntityType", "client-id").with("EntityName", &*id);
    let quota = Value::empty().with("Key", "producer_byte_rate").with("Value", Value::Float(1e4));
    let entry = Value::empty().with("Entity", one(entity)).with("Ops", one(quota));
    administer(kafka, "AlterClientQuotas", Value::empty().with("Entries", one(entry))).await;

    let rig = Rig::with(kafka, 1, |client| client.client_id(id)).await;
    let producer = rig.producer();
    eventually("the broker throttles", async || {
        producer.send(rig.record("x".repeat(10_000))).await.unwrap();
        rig.client.metrics().throttling.count > 0
    })
    .await;
    producer.send(rig.record("next")).await.unwrap();

    let [.., throttled, next] = &rig.proxy.exchanges_of("Produce")[..] else { panic!() };
    let answer = throttled.answer().unwrap();
    let pause = Duration::from_millis(answer.body()["ThrottleTimeMs"].as_int().unwrap() as u64);
    assert!(!pause.is_zero() && next.request().instant() - answer.instant() >= pause);
}

#[tokio::test]
async fn a_loop_of_enqueues_does_not_keep_the_sender_from_its_thread() {
    let rig = Rig::new(Kafka::shared(), 1).await;
    let producer = rig.lingering().batch_bytes(100).buffer_bytes(usize::MAX / 2).build().unwrap();
    let topic = producer.topic(&rig.topic).await.unwrap();
    // Nothing here ever has to wait, and this runtime has one thread.
    for _ in 0..1_000_000 {
        producer.enqueue(klamm::Record::to(&topic).value("tea")).await.unwrap();
        if rig.client.metrics().records_produced > 0 {
            return;
        }
    }
    panic!("no record was sent while the loop ran");
}

#[test]
fn large_batches_are_compressed_off_the_executor_and_keep_their_order() {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.max_blocking_threads(1).enable_all().build().unwrap();
    runtime.block_on(protocol_tests::within(async {
        let rig = Rig::new(Kafka::shared(), 2).await;
        let producer = rig.lingering().compression(Compression::Gzip).build().unwrap();
        let small = async || {
            let delivery = producer.enqueue(rig.record("x").partition(1)).await.unwrap();
            let _ = producer.flush_within(Duration::ZERO).await;
            delivery.await.unwrap();
        };
        small().await;
        let (release, released) = std::sync::mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || released.recv());

        // With the one thread for blocking taken, small batches go and large ones wait.
        let values = Vec::from_iter((0..1000).map(|number| format!("{number:1000}")));
        let deliveries = rig.enqueue_all(&producer, &values).await;
        small().await;
        assert_eq!(rig.sent().len(), 2);
        drop(release);
        producer.close().await.unwrap();
        assert_eq!(offsets(deliveries).await, Vec::from_iter(0..1000));
        let large = rig.sent().into_iter().skip(2);
        assert!(large.map(|batch| batch.compression().unwrap()).all(|it| it == Compression::Gzip));
        assert_eq!(rig.stored().await[..1000], values);
    }));
}

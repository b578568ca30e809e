//! Idempotence: whatever is lost on the way, each record is stored once and in order.

use std::collections::BTreeSet;

use klamm::{Compression, ErrorCode, ErrorKind, Record, Recovery};
use klamm_fixtures::proxy::Outage;
use protocol_tests::{Kafka, on_kafka};
use tokio::task::JoinSet;

use crate::rig::{Rig, SHORT, assert_mentions, numbers, offsets, without_yielding};

on_kafka!(
    a_lost_reply_is_resent_byte_for_byte_and_stored_once,
    without_idempotence_a_lost_reply_doubles_the_records,
    sequences_carry_on_after_metadata_denies_the_topic,
    a_batch_that_may_be_written_keeps_its_sequence_to_itself,
    a_send_that_is_dropped_keeps_its_sequence,
    sends_succeed_again_after_an_outage_failed_some,
    batches_behind_a_refused_one_are_resent_in_order_under_the_same_epoch,
    an_idle_partition_starts_at_zero_in_the_new_epoch,
    after_the_last_epoch_comes_a_new_producer_id,
    a_second_batch_never_overtakes_a_first_that_failed,
    a_batch_that_is_too_large_is_split_until_only_the_large_record_fails,
    a_duplicate_that_the_broker_cannot_place_is_a_success_without_an_offset,
    retries_end_at_their_limit,
);

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn many_tasks_share_a_partition_and_each_keeps_its_order() {
    const TASKS: usize = 20;
    const EACH: usize = 200;
    let rig = Rig::new(Kafka::shared(), 1).await;
    let cuts = rig.proxy.on("Produce").skip(3).times(3).cut_reply();
    let producer = rig.client.producer().batch_bytes(1000).buffer_bytes(20_000).build().unwrap();
    let mut tasks = JoinSet::new();
    for task in 0..TASKS {
        let (producer, topic) = (producer.clone(), rig.topic.clone());
        tasks.spawn(async move {
            let mut deliveries = Vec::new();
            for step in 0..EACH {
                let record = Record::to(&topic).value(format!("{task}/{step}"));
                deliveries.push(producer.enqueue(record).await.unwrap());
            }
            (task, offsets(deliveries).await)
        });
    }
    let acknowledged = protocol_tests::within(tasks.join_all()).await;

    let stored = rig.stored().await;
    assert!(cuts.fired() > 0);
    assert_eq!(stored.len(), TASKS * EACH);
    for (task, offsets) in acknowledged {
        assert!(offsets.is_sorted());
        for (step, offset) in offsets.into_iter().enumerate() {
            assert_eq!(stored[offset as usize], format!("{task}/{step}"));
        }
    }
}

async fn a_lost_reply_is_resent_byte_for_byte_and_stored_once(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let producer = rig.lingering().compression(Compression::Gzip).build().unwrap();
    let values = numbers(0..4).into_iter().map(|digit| digit.repeat(100)).collect::<Vec<_>>();
    let lost = rig.proxy.on("Produce").cut_reply();
    let mut deliveries = rig.enqueue_all(&producer, &values[..3]).await;
    let (flushed, ()) = tokio::join!(producer.flush(), async {
        assert_eq!(lost.wait().await.unwrap().answered().await.unwrap().errors(), []);
        deliveries.extend(rig.enqueue_all(&producer, &values[3..]).await);
    });
    flushed.and(producer.flush().await).unwrap();

    let sent = rig.sent();
    assert_eq!(sent[0].bytes(), sent[1].bytes());
    assert_eq!(sent[0].compression().unwrap(), Compression::Gzip);
    assert_eq!(rig.stamps(), [(0, 0), (0, 0), (0, 3)]);
    assert_eq!(offsets(deliveries).await, [0, 1, 2, 3]);
    assert_eq!(rig.stored().await, values);
}

async fn without_idempotence_a_lost_reply_doubles_the_records(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let producer = rig.client.producer().idempotence(false).build().unwrap();
    rig.proxy.on("Produce").cut_reply();
    assert_eq!(producer.send(rig.record("x")).await.unwrap().offset(), Some(1));
    assert_eq!(rig.stored().await, ["x", "x"]);
}

async fn sequences_carry_on_after_metadata_denies_the_topic(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let producer = rig.producer();
    producer.send(rig.record(0)).await.unwrap();

    let denials = ["Metadata", "Produce"]
        .map(|api| rig.proxy.on(api).always().refuse(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    let deliveries = rig.enqueue_all(&producer, [1]).await;
    denials[0].wait_times(3).await.unwrap();
    denials.iter().for_each(|rule| rule.remove());

    assert_eq!(offsets(deliveries).await, [1]);
    producer.send(rig.record(2)).await.unwrap();
    assert_eq!(BTreeSet::from_iter(rig.stamps()), [(0, 0), (0, 1), (0, 2)].into());
    assert_eq!(rig.stored().await, numbers(0..3));
}

async fn a_batch_that_may_be_written_keeps_its_sequence_to_itself(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let producer = rig.client.producer().delivery_timeout(SHORT).build().unwrap();
    rig.proxy.on("Produce").replace_error(ErrorCode::REQUEST_TIMED_OUT);
    let moved = rig.proxy.on("Produce").always().refuse(ErrorCode::NOT_LEADER_OR_FOLLOWER);
    let error = producer.send(rig.record("first")).await.unwrap_err();
    assert_eq!((error.kind(), error.maybe_written()), (ErrorKind::Timeout, true));
    assert_eq!(error.code(), Some(ErrorCode::NOT_LEADER_OR_FOLLOWER));
    assert_eq!(error.topic_partition(), Some((&*rig.topic, 0)));

    moved.remove();
    assert_eq!(producer.send(rig.record("second")).await.unwrap().offset(), Some(1));
    assert_eq!(rig.stamps().last(), Some(&(1, 0)));
    assert_eq!(rig.stored().await, ["first", "second"]);
}

async fn a_send_that_is_dropped_keeps_its_sequence(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let producer = rig.producer();
    rig.proxy.on("Produce").replace_error(ErrorCode::REQUEST_TIMED_OUT);
    let moved = rig.proxy.on("Produce").always().refuse(ErrorCode::NOT_LEADER_OR_FOLLOWER);
    tokio::select! {
        sent = producer.send(rig.record("first")) => panic!("{sent:?}"),
        refused = moved.wait() => drop(refused.unwrap()),
    }
    let deliveries = rig.enqueue_all(&producer, ["second"]).await;
    moved.remove();
    assert_eq!(offsets(deliveries).await, [1]);
    assert_eq!(rig.stamps().last(), Some(&(0, 1)));
    assert_eq!(rig.stored().await, ["first", "second"]);
}

async fn sends_succeed_again_after_an_outage_failed_some(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let producer = rig.client.producer().delivery_timeout(SHORT).batch_bytes(1).build().unwrap();
    producer.send(rig.record("before")).await.unwrap();

    rig.proxy.on("Produce").always().when(is_doomed).cut_request();
    let deliveries = rig.enqueue_all(&producer, ["doomed"; 8]).await;
    rig.proxy.wait_for(|exchange| is_doomed(exchange.request())).await.unwrap();
    rig.proxy.outage(Outage::Refuse);
    let mut doubts = Vec::new();
    for delivery in deliveries {
        let error = delivery.await.unwrap_err();
        assert_eq!((error.kind(), error.recovery()), (ErrorKind::Timeout, Recovery::Retry));
        assert_mentions(&error, "delivery.timeout.ms");
        doubts.push(error.maybe_written());
    }
    // The last ones never left the buffer.
    assert!(doubts[0] && doubts[5..] == [false; 3], "{doubts:?}");
    assert!(rig.proxy.connections() < 200, "it reconnects without a pause");

    rig.proxy.heal();
    producer.send(rig.record("after")).await.unwrap();
    assert_eq!(rig.stored().await, ["before", "after"]);
}

fn is_doomed(request: &klamm_fixtures::proxy::Message) -> bool {
    request.frame().body().windows(6).any(|bytes| bytes == b"doomed")
}

async fn batches_behind_a_refused_one_are_resent_in_order_under_the_same_epoch(kafka: &Kafka) {
    let rig = Rig::new(kafka, 2).await;
    let producer = rig.client.producer().batch_bytes(1).build().unwrap();
    let write = async |values: std::ops::Range<usize>| {
        for value in values {
            for partition in 0..2 {
                let record = rig.record(value).partition(partition);
                without_yielding(producer.enqueue(record)).await.unwrap();
            }
        }
        producer.flush().await.unwrap();
    };
    write(0..1).await;
    rig.proxy.on("Produce").refuse_partitions(ErrorCode::NOT_LEADER_OR_FOLLOWER, &[0]);
    write(1..9).await;

    let produces = rig.proxy.exchanges_of("Produce");
    let errors = produces.iter().filter_map(|produce| produce.answer()).flat_map(|a| a.errors());
    assert!(errors.filter(|code| *code == ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER).count() >= 4);
    assert!(rig.stamps().iter().all(|(epoch, _)| *epoch == 0));
    assert_eq!(rig.stored().await, [numbers(0..9), numbers(0..9)].concat());
}

async fn an_idle_partition_starts_at_zero_in_the_new_epoch(kafka: &Kafka) {
    let rig = Rig::new(kafka, 2).await;
    let producer = rig.producer();
    producer.send(rig.record("b1").partition(1)).await.unwrap();
    producer.send(rig.record("a1")).await.unwrap();
    rig.proxy.on("Produce").refuse(ErrorCode::UNKNOWN_PRODUCER_ID);
    producer.send(rig.record("a2")).await.unwrap();
    producer.send(rig.record("b2").partition(1)).await.unwrap();

    assert_eq!(rig.stamps(), [(0, 0), (0, 0), (0, 1), (1, 0), (1, 0)]);
    assert_eq!(rig.stored().await, ["a1", "a2", "b1", "b2"]);
}

async fn after_the_last_epoch_comes_a_new_producer_id(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let producer = rig.producer();
    let old = rig.proxy.on("InitProducerId").always();
    let old = old.rewrite_reply(|reply| reply.set("ProducerEpoch", i16::MAX));
    producer.send(rig.record(0)).await.unwrap();
    old.remove();
    rig.proxy.on("Produce").refuse(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
    producer.send(rig.record(1)).await.unwrap();

    assert_eq!(rig.stamps(), [(i16::MAX, 0), (i16::MAX, 1), (0, 0)]);
    assert_ne!(rig.sent()[0].producer_id(), rig.sent()[2].producer_id());
    assert_eq!(rig.stored().await, numbers(0..2));
}

async fn a_second_batch_never_overtakes_a_first_that_failed(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let producer = rig.client.producer().batch_bytes(1).build().unwrap();
    rig.proxy.on("Produce").refuse(ErrorCode::NOT_ENOUGH_REPLICAS);
    assert_eq!(offsets(rig.enqueue_all(&producer, 0..2).await).await, [0, 1]);
    assert_eq!(rig.stamps(), [(0, 0), (0, 0), (0, 1)]);
    assert_eq!(rig.stored().await, numbers(0..2));
}

async fn a_batch_that_is_too_large_is_split_until_only_the_large_record_fails(kafka: &Kafka) {
    let mut rig = Rig::new(kafka, 1).await;
    rig.topic = kafka.topic_with(1, &[("max.message.bytes", "2000")]).await;
    let producer = rig.lingering().build().unwrap();
    let mut values: Vec<_> = (0..20).map(|index| format!("{index:300}")).collect();
    values[7] = "x".repeat(3000);
    // An earlier attempt with an open outcome must not keep the batch whole.
    rig.proxy.on("Produce").cut_request();
    let mut deliveries = rig.enqueue_all(&producer, &values[..7]).await;
    producer.flush().await.unwrap();
    deliveries.extend(rig.enqueue_all(&producer, &values[7..]).await);
    let error = producer.flush().await.unwrap_err();
    assert_mentions(&error, "1 record was not delivered");

    let error = deliveries.remove(7).await.unwrap_err();
    assert_eq!((error.kind(), error.maybe_written()), (ErrorKind::RecordTooLarge, false));
    values.remove(7);
    assert_eq!(offsets(deliveries).await, Vec::from_iter(0..19));
    assert_eq!(rig.stored().await, values);

    let error = producer.enqueue(rig.record("x".repeat(1 << 20))).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::RecordTooLarge);
    assert_mentions(&error, "max.request.size");
}

async fn a_duplicate_that_the_broker_cannot_place_is_a_success_without_an_offset(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let producer = rig.producer();
    rig.proxy.on("Produce").replace_error(ErrorCode::DUPLICATE_SEQUENCE_NUMBER);
    assert_eq!(producer.send(rig.record(0)).await.unwrap().offset(), None);
    assert_eq!(producer.send(rig.record(1)).await.unwrap().offset(), Some(1));
}

async fn retries_end_at_their_limit(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let producer = rig.client.producer().retries(2).build().unwrap();
    let refusals = rig.proxy.on("Produce").always().refuse(ErrorCode::NOT_ENOUGH_REPLICAS);
    let error = producer.send(rig.record(0)).await.unwrap_err();
    assert_eq!(
        (error.code(), error.maybe_written()),
        (Some(ErrorCode::NOT_ENOUGH_REPLICAS), false)
    );
    assert_eq!(refusals.fired(), 3);
}

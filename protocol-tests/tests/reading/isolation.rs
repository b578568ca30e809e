//! What `read_committed` shows of transactions, and where reading ends.

use std::time::Duration;

use klamm::{ErrorKind, Isolation, Offset, Record, TopicPartition, TransactionalProducer};
use klamm_fixtures::Sandbox;
use protocol_tests::{Kafka, eventually, on_kafka, unique, within};

use crate::support::*;

on_kafka!(
    a_fetch_may_start_anywhere_among_interleaved_transactions,
    an_abort_marker_without_records_hides_nothing,
    an_unsorted_list_of_aborted_transactions_hides_them_all,
    reading_ends_at_a_log_that_ends_in_a_marker,
    an_open_transaction_before_the_stop_is_reported_once,
    an_open_transaction_is_reported_after_a_seek_to_its_start,
    a_transaction_that_commits_in_time_is_read_up_to_the_stop,
);

async fn producer(kafka: &Kafka) -> TransactionalProducer {
    kafka.client().await.producer().transactional(unique("tx")).await.unwrap()
}

/// Writes one offset for each character, and gives those of the committed records. A small letter
/// is a record of that producer, the capital is its commit, and its number from 0 is its abort.
async fn stage(kafka: &Kafka, script: &str) -> (String, Vec<i64>) {
    let topic = kafka.topic(1).await;
    let mut idle = [(); 3].map(|()| None);
    let mut open = [(); 3].map(|()| None);
    let mut committed = Vec::new();
    for (offset, step) in (0..).zip(script.chars()) {
        let who = ["aA0", "bB1", "cC2"].iter().position(|own| own.contains(step)).unwrap();
        if step.is_lowercase() {
            if open[who].is_none() {
                let producer = match idle[who].take() {
                    Some(producer) => producer,
                    None => producer(kafka).await,
                };
                open[who] = Some((producer.begin_owned().await.unwrap(), Vec::new()));
            }
            let (tx, offsets) = open[who].as_mut().unwrap();
            tx.send(Record::to(&topic).value("x")).await.unwrap();
            offsets.push(offset);
            continue;
        }
        let (tx, offsets) = open[who].take().unwrap();
        let (producer, ended) = if step.is_uppercase() {
            committed.extend(offsets);
            tx.commit().await
        } else {
            tx.abort().await
        };
        ended.unwrap();
        idle[who] = Some(producer);
        eventually("the marker is written", async || kafka.end_offset(&topic, 0).await > offset)
            .await;
    }
    committed.sort_unstable();
    (topic, committed)
}

async fn a_fetch_may_start_anywhere_among_interleaved_transactions(kafka: &Kafka) {
    let script = "aAa0aAabcb1aCb0aBcA2";
    let ((topic, committed), client) = (stage(kafka, script).await, kafka.client().await);
    assert_eq!(committed, [0, 4, 8, 13, 15]);
    for start in 0..=script.len() as i64 {
        let expected: Vec<_> = committed.iter().copied().filter(|at| *at >= start).collect();
        // All in one reply, and each batch in a reply of its own.
        for bytes in [1 << 20, 1] {
            let reader = client.consumer().start_at(Offset::At(start)).partition_fetch_bytes(bytes);
            assert_eq!(read_to_end(reader, &topic).await, expected, "from {start}");
        }
    }
    let records = (0..).zip(script.chars()).filter(|(_, step)| step.is_lowercase());
    let reader = client.consumer().isolation(Isolation::ReadUncommitted);
    assert_eq!(read_to_end(reader, &topic).await, Vec::from_iter(records.map(|(at, _)| at)));
}

async fn an_abort_marker_without_records_hides_nothing(kafka: &Kafka) {
    let ((proxy, client), topic) = (proxied(kafka).await, kafka.topic(1).await);
    let mut producer = client.producer().transactional(unique("tx")).await.unwrap();
    // The broker adds the partition to the transaction, and then finds the batch damaged.
    proxy.on("Produce").rewrite_request(damage_last_byte);
    let refusal = proxy.on("Produce").always().refuse(klamm::ErrorCode::INVALID_RECORD);
    let tx = producer.begin().await.unwrap();
    tx.send(Record::to(&topic).value("void")).await.unwrap_err();
    tx.abort().await.unwrap();
    refusal.remove();
    eventually("the lone marker is written", async || kafka.end_offset(&topic, 0).await == 1).await;

    let tx = producer.begin().await.unwrap();
    assert_eq!(tx.send(Record::to(&topic).value("kept")).await.unwrap().offset(), Some(1));
    tx.commit().await.unwrap();
    assert_eq!(kafka.committed_values(&topic).await, ["kept"]);
}

async fn an_unsorted_list_of_aborted_transactions_hides_them_all(kafka: &Kafka) {
    let ((topic, committed), (proxy, client)) =
        (stage(kafka, "abc21bB0aA").await, proxied(kafka).await);
    assert_eq!(read_to_end(client.consumer(), &topic).await, committed);
    let fetch = fetching_from(&proxy, 0).await;
    assert_eq!(fetch.answer().unwrap().body().find_all("FirstOffset"), [&2, &1, &0]);
}

async fn reading_ends_at_a_log_that_ends_in_a_marker(kafka: &Kafka) {
    for script in ["aaA", "aAaa0", "a0"] {
        let ((topic, committed), client) = (stage(kafka, script).await, kafka.client().await);
        let mut consumer =
            client.consumer().stop_at(Offset::End).subscribe([&topic]).await.unwrap();
        assert_eq!(rest(&mut consumer).await, committed);
        assert_eq!(consumer.position((&topic, 0)).await.unwrap(), script.len() as i64);
    }
}

/// Offsets 0 and 1 are plain, 2 is in the transaction, and 3 is plain.
async fn with_open_transaction(kafka: &Kafka) -> (String, klamm::OwnedTransaction) {
    let topic = filled(kafka, 1, 2).await;
    let tx = producer(kafka).await.begin_owned().await.unwrap();
    tx.send(Record::to(&topic).value("open")).await.unwrap();
    kafka.write(&topic, 0, ["behind"]).await;
    (topic, tx)
}

async fn an_open_transaction_before_the_stop_is_reported_once(kafka: &Kafka) {
    let ((topic, _open), client) = (with_open_transaction(kafka).await, kafka.client().await);
    let builder = client.consumer().stop_at(Offset::End).open_transaction_timeout(MOMENT);
    let mut consumer = builder.subscribe([&topic]).await.unwrap();
    assert_eq!(values(&mut consumer, 2).await, ["0", "1"]);
    let error = failure(&mut consumer).await;
    assert_eq!(
        (error.kind(), error.topic_partition(), error.offset()),
        (ErrorKind::OpenTransaction, Some((&*topic, 0)), Some(2))
    );
    assert!(consumer.next().await.unwrap().is_none());

    let reader = client.consumer().isolation(Isolation::ReadUncommitted);
    assert_eq!(read_to_end(reader, &topic).await, [0, 1, 2, 3]);
}

/// The session has no news for such a fetch, so the reply does not mention the partition.
async fn an_open_transaction_is_reported_after_a_seek_to_its_start(kafka: &Kafka) {
    let ((topic, _open), (proxy, client)) =
        (with_open_transaction(kafka).await, proxied(kafka).await);
    let builder = client.consumer().stop_at(Offset::End).open_transaction_timeout(MOMENT);
    let mut consumer =
        builder.fetch_max_wait(Duration::from_millis(10)).subscribe([&topic]).await.unwrap();
    values(&mut consumer, 2).await;
    fetching_from(&proxy, 2).await;
    consumer.seek((&topic, 0), Offset::At(2)).unwrap();
    assert_eq!(failure(&mut consumer).await.kind(), ErrorKind::OpenTransaction);
}

async fn a_transaction_that_commits_in_time_is_read_up_to_the_stop(kafka: &Kafka) {
    let ((topic, open), client) = (with_open_transaction(kafka).await, kafka.client().await);
    let builder = client.consumer().stop_at(Offset::End).open_transaction_timeout(HOUR);
    let mut consumer = builder.subscribe([&topic]).await.unwrap();
    assert_eq!(values(&mut consumer, 2).await, ["0", "1"]);
    assert_silent(&mut consumer).await;
    open.send(Record::to(&topic).value("after the stop")).await.unwrap();
    open.commit().await.1.unwrap();
    assert_eq!(rest(&mut consumer).await, [2, 3]);
}

#[tokio::test]
#[cfg_attr(before_kafka_4_4, ignore = "the broker's bug is staged for Kafka 4.4")]
async fn an_aborted_transaction_that_a_new_replica_does_not_list_is_hidden_by_its_marker() {
    let kafka = Kafka::start(Sandbox::builder().brokers(2));
    within(async {
        let ((topic, _), client) = (stage(&kafka, "a0a0").await, kafka.client().await);
        // The broker looks for aborted transactions up to the next entry in its offset index.
        for _ in 0..3 {
            kafka.write(&topic, 0, ["x".repeat(5_000).as_str()]).await;
        }
        let mut other = producer(&kafka).await;
        let tx = other.begin().await.unwrap();
        tx.send(Record::to(&topic).value("x")).await.unwrap();
        tx.commit().await.unwrap();
        eventually("the marker is written", async || kafka.end_offset(&topic, 0).await == 9).await;

        let (admin, partition) = (client.admin(), TopicPartition::new(&topic, 0));
        for broker in [1, 2] {
            let moves = admin.reassign([(partition.clone(), Some(vec![broker]))]).await;
            assert!(moves[&partition].is_ok(), "{moves:?}");
            let has_moved = async || {
                let described = admin.describe_topic(&topic).await.unwrap();
                described.partitions[0].replicas == [broker]
            };
            eventually("the partition has moved", has_moved).await;
        }
        let read = |bytes| read_to_end(client.consumer().partition_fetch_bytes(bytes), &topic);
        assert_eq!(read(1).await, [2, 4, 5, 6, 7], "the broker no longer has this bug");
        assert_eq!(read(1_024).await, [4, 5, 6, 7]);
    })
    .await;
}

//! Logs that are emptied, replaced or widened under a running producer.

use klamm::admin::NewTopic;
use klamm::{ErrorCode, Offset, Record, Recovery, TransactionalProducer};
use protocol_tests::{Kafka, eventually, on_kafka, under_both_transaction_protocols, unique};

use crate::rig::{Rig, SHORT, assert_mentions, numbers};

on_kafka!(
    a_producer_goes_on_after_its_last_batch_was_deleted,
    a_producer_goes_on_in_a_recreated_topic_with_fewer_partitions,
    a_record_for_a_partition_that_is_gone_says_so,
);
under_both_transaction_protocols!(
    transactions_go_on_after_their_records_were_deleted_and_their_topic_recreated,
    a_transaction_reaches_a_partition_that_was_added_while_it_was_open,
    an_offset_is_not_committed_to_a_later_topic_of_the_same_name,
);

async fn recreate(kafka: &Kafka, topic: &str) {
    let admin = kafka.client().await.admin();
    admin.delete_topic(topic).await.unwrap();
    admin.create_topic(NewTopic::new(topic).partitions(1)).await.unwrap();
    // A broker announces the new topic a moment before it drops the old one's log.
    eventually("the old log is gone", async || kafka.end_offset(topic, 0).await == 0).await;
}

async fn empty(kafka: &Kafka, topic: &str) {
    kafka.client().await.admin().delete_records((topic, 0), Offset::End).await.unwrap();
}

async fn a_producer_goes_on_after_its_last_batch_was_deleted(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let producer = rig.client.producer().batch_bytes(1).build().unwrap();
    producer.send(rig.record("deleted")).await.unwrap();
    empty(kafka, &rig.topic).await;
    rig.enqueue_all(&producer, 0..10).await;
    producer.close().await.unwrap();
    assert_eq!(rig.stored().await, numbers(0..10));
}

async fn a_producer_goes_on_in_a_recreated_topic_with_fewer_partitions(kafka: &Kafka) {
    let rig = Rig::new(kafka, 3).await;
    let producer = rig.client.producer().batch_bytes(1).build().unwrap();
    producer.send(rig.record("deleted")).await.unwrap();
    recreate(kafka, &rig.topic).await;
    rig.enqueue_all(&producer, 0..5).await;
    producer.flush().await.unwrap();
    producer.topic(&rig.topic).await.unwrap();
    for number in numbers(5..10) {
        producer.send(Record::to(&rig.topic).key(&number).value(&number)).await.unwrap();
    }
    assert_eq!(rig.stored().await, numbers(0..10));
}

async fn a_record_for_a_partition_that_is_gone_says_so(kafka: &Kafka) {
    let rig = Rig::new(kafka, 2).await;
    let producer = rig.client.producer().delivery_timeout(SHORT).build().unwrap();
    producer.topic(&rig.topic).await.unwrap();
    recreate(kafka, &rig.topic).await;
    let error = producer.send(rig.record("x").partition(1)).await.unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION), "{error:?}");
    assert!(!error.maybe_written());
}

/// Follows the errors' advice, and gives the number of aborts.
async fn commit_somehow(rig: &Rig<'_>, producer: &mut TransactionalProducer, value: &str) -> u32 {
    for aborts in 0.. {
        let tx = producer.begin().await.unwrap();
        tx.enqueue(rig.record(value)).await.unwrap();
        let Err(error) = tx.commit().await else { return aborts };
        assert_eq!((error.recovery(), error.maybe_written()), (Recovery::Retry, false), "{error}");
    }
    unreachable!()
}

async fn transactions_go_on_after_their_records_were_deleted_and_their_topic_recreated(
    kafka: &Kafka,
) {
    let rig = Rig::new(kafka, 1).await;
    let mut producer = rig.transactional().await;
    rig.commit_one(&mut producer, "deleted").await;
    let has_marker = async || kafka.end_offset(&rig.topic, 0).await == 2;
    eventually("the marker is written", has_marker).await;
    empty(kafka, &rig.topic).await;
    assert_eq!(commit_somehow(&rig, &mut producer, "kept").await, 0);
    assert_eq!(rig.stored().await, ["kept"]);

    recreate(kafka, &rig.topic).await;
    assert!(commit_somehow(&rig, &mut producer, "new").await <= 1);
    assert_eq!(rig.stored().await, ["new"]);
}

async fn a_transaction_reaches_a_partition_that_was_added_while_it_was_open(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let mut producer = rig.transactional().await;
    let tx = rig.begin_with(&mut producer, "old").await;
    kafka.client().await.admin().create_partitions(&rig.topic, 2).await.unwrap();
    tx.enqueue(rig.record("new").partition(1)).await.unwrap();
    tx.commit().await.unwrap();
    assert_eq!(rig.stored().await, ["old", "new"]);
}

async fn an_offset_is_not_committed_to_a_later_topic_of_the_same_name(kafka: &Kafka) {
    let (rig, group) = (Rig::new(kafka, 1).await, unique("group"));
    kafka.write(&rig.topic, 0, ["read"]).await;
    let mut producer = rig.transactional().await;
    producer.topic(&rig.topic).await.unwrap();
    let mut tx = producer.begin().await.unwrap();
    rig.add_offset(&mut tx, &group, 1);

    let loading = ErrorCode::COORDINATOR_LOAD_IN_PROGRESS;
    let retried = rig.proxy.on("TxnOffsetCommit").always().refuse(loading);
    let replace_topic = async {
        retried.wait().await.unwrap();
        recreate(kafka, &rig.topic).await;
        // By name, only an attempt that starts after the change can know of it.
        let _ = tokio::time::timeout(SHORT, retried.wait_times(retried.fired() + 2)).await;
        retried.remove();
    };
    let (outcome, ()) = tokio::join!(tx.commit(), replace_topic);
    let error = outcome.unwrap_err();
    assert_mentions(&error, "deleted and created again");
    assert_eq!(error.recovery(), Recovery::Retry);
    assert_eq!(kafka.committed_offset(&group, &rig.topic, 0).await, None);
}

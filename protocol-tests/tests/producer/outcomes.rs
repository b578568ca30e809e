//! A transaction ends as committed, aborted or unknown, and what is reported is true.

use std::time::Duration;

use klamm::{Error, ErrorCode, ErrorKind, Offset, Recovery, StepOutcome, TransactionOutcome};
use klamm_fixtures::proxy::Outage;
use protocol_tests::{Kafka, eventually, on_kafka, under_both_transaction_protocols, unique};

use crate::rig::{Rig, SHORT, assert_mentions, numbers};

under_both_transaction_protocols!(
    a_negative_offset_fails_the_commit,
    a_commit_whose_reply_is_lost_is_unknown_until_it_is_settled,
    a_commit_in_doubt_is_not_aborted_over_a_failed_look_up,
    a_commit_in_doubt_stays_unknown_once_the_producer_is_fenced,
    a_commit_that_the_coordinator_refuses_is_aborted,
    a_commit_that_cannot_flush_in_time_is_aborted,
    after_a_sequence_error_the_transaction_can_only_abort,
    a_record_that_expired_unseen_fails_the_commit,
    the_abort_is_sent_although_every_batch_failed,
    offsets_commit_without_records_and_an_empty_commit_asks_nobody,
    a_successor_waits_out_the_open_transaction,
    a_transaction_that_outlives_its_timeout_names_it,
    a_timeout_that_the_coordinator_saw_first_is_named_too,
    a_first_transactional_commit_rides_out_a_coordinator_that_is_not_ready,
    an_aborted_step_rewinds_partitions_that_have_no_commit_yet,
);
on_kafka!(a_first_group_commit_rides_out_a_coordinator_that_is_not_ready);

const NOT_READY: [ErrorCode; 3] = [
    ErrorCode::NOT_COORDINATOR,
    ErrorCode::COORDINATOR_NOT_AVAILABLE,
    ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
];

#[track_caller]
fn assert_aborted(error: &Error) {
    let report = (error.kind(), error.recovery(), error.maybe_written());
    assert_eq!(report, (ErrorKind::TransactionAborted, Recovery::Retry, false), "{error:?}");
}

async fn a_commit_whose_reply_is_lost_is_unknown_until_it_is_settled(kafka: &Kafka) {
    let rig = Rig::impatient(kafka).await;
    let mut producer = rig.transactional().await;
    assert_eq!(producer.settle().await.unwrap(), None);
    let tx = rig.begin_with(&mut producer, "x").await;
    let lost = rig.proxy.on("EndTxn").drop_reply();
    let (committed, ()) = tokio::join!(tx.commit(), async {
        lost.wait().await.unwrap();
        rig.proxy.outage(Outage::Refuse);
    });
    let error = committed.unwrap_err();
    assert!(error.maybe_written());
    assert_mentions(&error, "unknown whether the transaction committed");
    assert_eq!(rig.stored().await, ["x"]);
    assert!(producer.settle().await.unwrap_err().maybe_written());

    rig.proxy.heal();
    assert_eq!(producer.settle().await.unwrap(), Some(TransactionOutcome::Committed));
    rig.commit_one(&mut producer, "y").await;
    assert_eq!(rig.stored().await, ["x", "y"]);
}

async fn a_commit_in_doubt_is_not_aborted_over_a_failed_look_up(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let mut producer = rig.transactional().await;
    let tx = rig.begin_with(&mut producer, "x").await;
    rig.proxy.on("EndTxn").cut_reply();
    let denied = ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
    let denied = rig.proxy.on("FindCoordinator").refuse(denied);
    tx.commit().await.unwrap();
    assert_eq!(denied.fired(), 1);
    let ends = rig.proxy.exchanges_of("EndTxn");
    assert!(ends.iter().all(|end| end.request().body()["Committed"] == true));
}

async fn a_commit_in_doubt_stays_unknown_once_the_producer_is_fenced(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let mut producer = rig.transactional().await;
    let id = producer.id().to_owned();
    let tx = rig.begin_with(&mut producer, "x").await;
    let lost = rig.proxy.on("EndTxn").drop_reply();
    let (committed, ()) = tokio::join!(tx.commit(), async {
        lost.wait().await.unwrap();
        kafka.client().await.producer().transactional(id).await.unwrap();
        rig.proxy.cut_connections();
    });
    for error in [committed.unwrap_err(), producer.settle().await.unwrap_err()] {
        assert_eq!((error.kind(), error.maybe_written()), (ErrorKind::Fenced, true));
    }
    assert_eq!(rig.stored().await, ["x"]);
}

async fn a_commit_that_the_coordinator_refuses_is_aborted(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let mut producer = rig.transactional().await;
    rig.proxy.on("EndTxn").refuse(ErrorCode::TRANSACTION_ABORTABLE);
    assert_aborted(&rig.begin_with(&mut producer, "refused").await.commit().await.unwrap_err());
    assert_eq!(producer.settle().await.unwrap(), Some(TransactionOutcome::Aborted));
    rig.commit_one(&mut producer, "next").await;
    assert_eq!(rig.stored().await, ["next"]);
}

async fn a_commit_that_cannot_flush_in_time_is_aborted(kafka: &Kafka) {
    let rig = Rig::impatient(kafka).await;
    let mut producer = rig.transactional().await;
    let held = rig.proxy.on("Produce").hold_request();
    let tx = producer.begin().await.unwrap();
    tx.enqueue(rig.record("slow")).await.unwrap();
    assert_aborted(&tx.commit().await.unwrap_err());
    held.release();
    rig.commit_one(&mut producer, "next").await;
    assert_eq!(kafka.all_values(&rig.topic).await, ["slow", "next"]);
    assert_eq!(rig.stored().await, ["next"]);
}

async fn after_a_sequence_error_the_transaction_can_only_abort(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let mut producer = rig.transactional().await;
    let tx = rig.begin_with(&mut producer, "before").await;
    rig.proxy.on("Produce").refuse(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
    assert_eq!(tx.send(rig.record("gap")).await.unwrap_err().recovery(), Recovery::Abort);
    assert_eq!(tx.enqueue(rig.record("after")).await.unwrap_err().recovery(), Recovery::Abort);
    assert_eq!(tx.flush().await.unwrap_err().recovery(), Recovery::Abort);
    let error = tx.commit().await.unwrap_err();
    assert_aborted(&error);
    assert_eq!(error.code(), Some(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));

    rig.commit_one(&mut producer, "next").await;
    assert_eq!(rig.stored().await, ["next"]);
}

async fn a_record_that_expired_unseen_fails_the_commit(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let producer = rig.client.producer().delivery_timeout(SHORT).max_in_flight(1);
    let mut producer = producer.transactional(unique("tx")).await.unwrap();
    let tx = rig.begin_with(&mut producer, "written").await;
    // With no leader to send to, the record stays in the buffer.
    let leaderless = rig.proxy.on("Metadata").always().rewrite_reply(|reply| {
        reply.find_all_mut("LeaderId").into_iter().for_each(|leader| *leader = (-1).into());
    });
    rig.client.admin().describe_topic(&rig.topic).await.unwrap();
    rig.proxy.clear();
    tx.enqueue(rig.record("expires")).await.unwrap();
    eventually("it expires", async || rig.client.metrics().records_failed == 1).await;
    leaderless.remove();

    let error = tx.commit().await.unwrap_err();
    assert_aborted(&error);
    assert_mentions(&error, "delivery.timeout.ms");
    assert!(rig.sent().is_empty() && rig.stored().await.is_empty());
}

async fn the_abort_is_sent_although_every_batch_failed(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let mut producer = rig.transactional().await;
    let failed = rig.proxy.on("Produce").replace_error(ErrorCode::INVALID_RECORD);
    let tx = producer.begin().await.unwrap();
    tx.send(rig.record("failed")).await.unwrap_err();
    tx.abort().await.unwrap();
    assert_eq!(failed.fired(), 1);
    assert_eq!(rig.proxy.exchanges_of("EndTxn")[0].request().body()["Committed"], false);
    rig.commit_one(&mut producer, "next").await;
    assert_eq!(rig.stored().await, ["next"]);
}

async fn offsets_commit_without_records_and_an_empty_commit_asks_nobody(kafka: &Kafka) {
    let (rig, group) = (Rig::new(kafka, 1).await, unique("group"));
    let mut producer = rig.transactional().await;
    rig.proxy.clear();
    producer.begin().await.unwrap().commit().await.unwrap();
    producer.begin().await.unwrap().abort().await.unwrap();
    assert!(rig.proxy.exchanges().is_empty());

    let mut tx = producer.begin().await.unwrap();
    rig.add_offset(&mut tx, &group, 3);
    rig.add_offset(&mut tx, &group, 7);
    tx.commit().await.unwrap();
    let commits = rig.proxy.exchanges_of("TxnOffsetCommit");
    assert!(commits.iter().all(|commit| commit.request().body().contains("CommittedOffset", 7)));
    let offset = async || kafka.committed_offset(&group, &rig.topic, 0).await;
    eventually("the offset lands", async || offset().await == Some(7)).await;
}

async fn a_successor_waits_out_the_open_transaction(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let mut first = rig.transactional().await;
    let id = first.id().to_owned();
    let tx = rig.begin_with(&mut first, "first").await;
    let mut second = rig.client.producer().transactional(id).await.unwrap();
    let inits = rig.proxy.exchanges_of("InitProducerId");
    let errors = Vec::from_iter(inits.iter().flat_map(|init| init.answer().unwrap().errors()));
    assert!(errors.contains(&ErrorCode::CONCURRENT_TRANSACTIONS));

    rig.proxy.clear();
    assert_eq!(tx.commit().await.unwrap_err().kind(), ErrorKind::Fenced);
    assert_eq!(first.begin().await.unwrap_err().kind(), ErrorKind::Fenced);
    assert_eq!(rig.proxy.exchanges().len(), 1, "it stops at the first refusal");
    rig.commit_one(&mut second, "second").await;
    assert_eq!(rig.stored().await, ["second"]);
}

async fn a_transaction_that_outlives_its_timeout_names_it(kafka: &Kafka) {
    outlive_the_timeout(kafka, false).await;
}

async fn a_timeout_that_the_coordinator_saw_first_is_named_too(kafka: &Kafka) {
    outlive_the_timeout(kafka, true).await;
}

async fn outlive_the_timeout(kafka: &Kafka, commit_is_slow: bool) {
    let rig = Rig::new(kafka, 1).await;
    let producer = rig.client.producer().transaction_timeout(SHORT);
    let mut producer = producer.transactional(unique("tx")).await.unwrap();
    let tx = rig.begin_with(&mut producer, "too slow").await;
    // A reader waits for the open transaction to end.
    let ended = async || assert_eq!(rig.stored().await, [""; 0]);
    let committed = if commit_is_slow {
        let held = rig.proxy.on("EndTxn").hold_request();
        let release = async {
            ended().await;
            held.release();
        };
        tokio::join!(tx.commit(), release).0
    } else {
        ended().await;
        tx.commit().await
    };
    let error = committed.unwrap_err();
    assert_mentions(&error, "transaction.timeout.ms");
    assert!(!error.maybe_written());
    if kafka.transaction_protocol == Some(2) {
        assert_aborted(&error);
        rig.commit_one(&mut producer, "next").await;
        assert_eq!(rig.stored().await, ["next"]);
    }
}

async fn a_first_transactional_commit_rides_out_a_coordinator_that_is_not_ready(kafka: &Kafka) {
    let (rig, group) = (Rig::new(kafka, 1).await, unique("group"));
    let mut refusals = Vec::new();
    for api in ["InitProducerId", "TxnOffsetCommit", "EndTxn"] {
        refusals.extend(NOT_READY.map(|code| rig.proxy.on(api).refuse(code)));
    }
    refusals.push(rig.proxy.on("FindCoordinator").with("Key", &*group).refuse(NOT_READY[1]));
    let mut producer = rig.transactional().await;
    let mut tx = rig.begin_with(&mut producer, "x").await;
    rig.add_offset(&mut tx, &group, 1);
    tx.commit().await.unwrap();

    assert!(refusals.iter().all(|refusal| refusal.fired() == 1));
    let offset = async || kafka.committed_offset(&group, &rig.topic, 0).await;
    eventually("the offset lands", async || offset().await == Some(1)).await;
}

async fn a_first_group_commit_rides_out_a_coordinator_that_is_not_ready(kafka: &Kafka) {
    let (rig, group) = (Rig::new(kafka, 1).await, unique("group"));
    kafka.write(&rig.topic, 0, ["x"]).await;
    let mut refusals = Vec::from(NOT_READY.map(|code| rig.proxy.on("OffsetCommit").refuse(code)));
    refusals.push(rig.proxy.on("FindCoordinator").refuse(NOT_READY[1]));
    let mut consumer = rig.client.consumer().group(&group).subscribe([&rig.topic]).await.unwrap();
    let records = consumer.next().await.unwrap().unwrap();
    consumer.commit(&records).await.unwrap();

    assert!(refusals.iter().all(|refusal| refusal.fired() == 1));
    assert_eq!(kafka.committed_offset(&group, &rig.topic, 0).await, Some(1));
}

async fn an_aborted_step_rewinds_partitions_that_have_no_commit_yet(kafka: &Kafka) {
    let (rig, input) = (Rig::new(kafka, 2).await, kafka.topic(2).await);
    kafka.write(&input, 0, 0..6).await;
    kafka.write(&input, 1, 6..12).await;
    let processor = rig.client.processor(unique("group"), unique("tx")).records_per_transaction(4);
    let processor = processor.step_linger(Duration::from_millis(50));
    let processor = processor.consumer(|consumer| consumer.stop_at(Offset::End));
    let mut processor = processor.subscribe([&input]).await.unwrap();

    // Every step is aborted once, while the rest of the input waits prefetched.
    let mut aborts = [true, false].into_iter().cycle();
    while let Some(step) = processor.next().await.unwrap() {
        for record in step.records() {
            step.enqueue(record.forward(&rig.topic).partition(record.partition())).await.unwrap();
        }
        step.flush().await.unwrap();
        if aborts.next().unwrap() {
            step.abort().await.unwrap();
        } else {
            assert_eq!(step.commit().await.unwrap(), StepOutcome::Committed);
        }
    }
    processor.close().await.unwrap();
    assert_eq!(rig.stored().await, numbers(0..12));
    assert!(kafka.all_values(&rig.topic).await.len() > 12);
}

async fn a_negative_offset_fails_the_commit(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let mut producer = rig.transactional().await;
    let mut tx = rig.begin_with(&mut producer, "lost").await;
    rig.add_offset(&mut tx, "group", -1);
    let error = tx.commit().await.unwrap_err();
    assert!(error.to_string().contains("-1") && !error.maybe_written(), "{error}");
    rig.commit_one(&mut producer, "next").await;
    assert_eq!(rig.stored().await, ["next"]);
}

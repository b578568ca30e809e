//! A request that went unanswered arrives after all, and must not act on the next transaction.

use klamm::{ErrorCode, TransactionOutcome};
use klamm_fixtures::proxy::{Exchange, Rule};
use protocol_tests::{Kafka, under_both_transaction_protocols, unique};

use crate::rig::Rig;

under_both_transaction_protocols!(
    a_late_commit_cannot_end_the_next_transaction,
    a_late_abort_cannot_end_the_next_transaction,
    a_late_batch_cannot_join_the_next_transaction,
    a_late_batch_leaves_no_transaction_hanging,
    late_offsets_cannot_join_the_next_transaction,
    work_that_is_redone_after_a_blocked_commit_never_joins_the_old_transaction,
);

/// Makes the client give up on a held request, as a timeout would.
async fn strand(rig: &Rig<'_>, held: &Rule) -> Exchange {
    let exchange = held.wait().await.unwrap();
    rig.proxy.cut_connections();
    exchange
}

async fn assert_refused_on_arrival(held: &Rule, late: &Exchange) {
    held.release();
    let answer = late.answered().await.unwrap();
    assert_ne!(answer.errors(), [], "{answer:?}");
}

async fn a_late_commit_cannot_end_the_next_transaction(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let mut producer = rig.transactional().await;
    let tx = rig.begin_with(&mut producer, "committed").await;
    let held = rig.proxy.on("EndTxn").hold_request();
    let (committed, late) = tokio::join!(tx.commit(), strand(&rig, &held));
    committed.unwrap();

    let tx = rig.begin_with(&mut producer, "aborted").await;
    assert_refused_on_arrival(&held, &late).await;
    tx.abort().await.unwrap();
    assert_eq!(rig.stored().await, ["committed"]);
}

async fn a_late_abort_cannot_end_the_next_transaction(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let mut producer = rig.transactional().await;
    let tx = rig.begin_with(&mut producer, "aborted").await;
    let held = rig.proxy.on("EndTxn").hold_request();
    let (aborted, late) = tokio::join!(tx.abort(), strand(&rig, &held));
    aborted.unwrap();

    let tx = rig.begin_with(&mut producer, "first half").await;
    assert_refused_on_arrival(&held, &late).await;
    tx.send(rig.record("second half")).await.unwrap();
    tx.commit().await.unwrap();
    assert_eq!(rig.stored().await, ["first half", "second half"]);
}

async fn abort_with_a_batch_held(
    rig: &Rig<'_>,
    producer: &mut klamm::TransactionalProducer,
) -> (Rule, Exchange) {
    let tx = rig.begin_with(producer, "aborted").await;
    let held = rig.proxy.on("Produce").hold_request();
    let delivery = tx.enqueue(rig.record("late")).await.unwrap();
    held.wait().await.unwrap();
    let (aborted, late) = tokio::join!(tx.abort(), async {
        assert!(delivery.await.unwrap_err().maybe_written());
        strand(rig, &held).await
    });
    aborted.unwrap();
    (held, late)
}

async fn a_late_batch_cannot_join_the_next_transaction(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let mut producer = rig.transactional().await;
    let (held, late) = abort_with_a_batch_held(&rig, &mut producer).await;
    let tx = rig.begin_with(&mut producer, "next").await;
    assert_refused_on_arrival(&held, &late).await;
    tx.commit().await.unwrap();
    assert_eq!(rig.stored().await, ["next"]);
}

async fn a_late_batch_leaves_no_transaction_hanging(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let mut producer = rig.transactional().await;
    let (held, late) = abort_with_a_batch_held(&rig, &mut producer).await;
    let _idle = producer.begin().await.unwrap();
    // Until the marker is written the batch could still join its own transaction, which is harmless.
    assert_eq!(rig.stored().await, [""; 0]);
    if cfg!(before_kafka_3_6) {
        // The leader does not ask the coordinator yet (KIP-890), so the batch opens a transaction.
        held.release();
        return assert_eq!(late.answered().await.unwrap().errors(), []);
    }
    assert_refused_on_arrival(&held, &late).await;
    // An open transaction would keep a reader from this record.
    kafka.write(&rig.topic, 0, ["behind"]).await;
    assert_eq!(rig.stored().await, ["behind"]);
}

async fn late_offsets_cannot_join_the_next_transaction(kafka: &Kafka) {
    let (rig, group) = (Rig::new(kafka, 1).await, unique("group"));
    let mut producer = rig.transactional().await;
    let mut tx = producer.begin().await.unwrap();
    rig.add_offset(&mut tx, &group, 1);
    let held = rig.proxy.on("TxnOffsetCommit").hold_request();
    let (committed, late) = tokio::join!(tx.commit(), strand(&rig, &held));
    committed.unwrap();

    let mut tx = producer.begin().await.unwrap();
    rig.add_offset(&mut tx, &group, 2);
    let end = rig.proxy.on("EndTxn").hold_request();
    let (committed, ()) = tokio::join!(tx.commit(), async {
        end.wait().await.unwrap();
        assert_refused_on_arrival(&held, &late).await;
        end.release();
    });
    committed.unwrap();

    // One more transaction can only end once the markers of that one are written.
    rig.begin_with(&mut producer, "behind").await.commit().await.unwrap();
    // Kafka 3 forgets the pending offset as it refuses the late one, although its log has it.
    let expected = if cfg!(kafka_3) { 1 } else { 2 };
    assert_eq!(kafka.committed_offset(&group, &rig.topic, 0).await, Some(expected));
}

async fn work_that_is_redone_after_a_blocked_commit_never_joins_the_old_transaction(kafka: &Kafka) {
    let rig = Rig::impatient(kafka).await;
    let mut producer = rig.transactional().await;
    let tx = rig.begin_with(&mut producer, "work").await;
    let blocked = rig.proxy.on("EndTxn").always().refuse(ErrorCode::COORDINATOR_NOT_AVAILABLE);
    assert!(tx.commit().await.unwrap_err().maybe_written());
    assert!(producer.begin().await.unwrap_err().maybe_written());

    blocked.remove();
    assert_eq!(producer.settle().await.unwrap(), Some(TransactionOutcome::Committed));
    rig.begin_with(&mut producer, "redone").await.abort().await.unwrap();
    assert_eq!(rig.stored().await, ["work"]);
}

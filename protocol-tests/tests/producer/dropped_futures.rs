//! Each future is dropped at every point where it waits, and the producer stays correct and usable.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use klamm::{ErrorCode, TransactionOutcome};
use protocol_tests::{Kafka, on_kafka, under_both_transaction_protocols};
use tokio::runtime::{Handle, RuntimeFlavor};

use crate::rig::{Rig, assert_mentions};

on_kafka!(
    a_dropped_send_is_written_at_most_once,
    a_dropped_enqueue_is_never_written,
    a_dropped_flush_loses_neither_records_nor_failures,
);
under_both_transaction_protocols!(
    a_dropped_begin_leaves_no_trace,
    a_dropped_commit_carries_on_once_polled,
    a_dropped_commit_that_fails_is_reported_once,
    a_failed_begin_hands_an_owned_producer_back,
    a_dropped_abort_still_aborts,
);

/// Drops the future after so many steps, unless it is ready by then. A poll is a step and so is a
/// wake-up, so it is dropped both while it waits and when its result has just become available.
pub(crate) async fn drop_after<T>(mut steps: usize, future: impl Future<Output = T>) -> Option<T> {
    let mut future = pin!(future);
    poll_fn(|context| {
        if steps > 0
            && let Poll::Ready(output) = future.as_mut().poll(context)
        {
            return Poll::Ready(Some(output));
        }
        let is_over = steps <= 1;
        steps = steps.saturating_sub(2);
        if is_over { Poll::Ready(None) } else { Poll::Pending }
    })
    .await
}

/// Runs `attempt` with 0, 1, 2... steps until it says that its future was ready.
async fn at_every_step(mut attempt: impl AsyncFnMut(usize) -> bool) {
    let mut steps = 0;
    while !attempt(steps).await {
        steps += 1;
    }
    // On another thread, the client can answer before the first poll looks for the answer.
    let is_alone = Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread;
    assert!(steps > usize::from(is_alone), "the future never waited");
}

async fn a_dropped_send_is_written_at_most_once(kafka: &Kafka) {
    at_every_step(async |steps| {
        let rig = Rig::new(kafka, 1).await;
        let producer = rig.producer();
        let sent = drop_after(steps, producer.send(rig.record("dropped"))).await;
        producer.send(rig.record("next")).await.unwrap();
        producer.close().await.unwrap();
        let stored = rig.stored().await;
        assert!(stored == ["dropped", "next"] || (stored == ["next"] && sent.is_none()));
        sent.map(Result::unwrap).is_some()
    })
    .await;
}

async fn a_dropped_enqueue_is_never_written(kafka: &Kafka) {
    let filler = "x".repeat(1000);
    for buffer_is_full in [false, true] {
        at_every_step(async |steps| {
            let rig = Rig::new(kafka, 1).await;
            let producer = rig.lingering().buffer_bytes(1500).build().unwrap();
            let mut expected = Vec::from_iter(buffer_is_full.then_some(&*filler));
            rig.enqueue_all(&producer, &expected).await;
            let enqueued = drop_after(steps, producer.enqueue(rig.record(&filler[..500]))).await;
            expected.extend(enqueued.as_ref().map(|_| &filler[..500]));
            expected.push("next");
            rig.enqueue_all(&producer, ["next"]).await;
            producer.close().await.unwrap();
            assert_eq!(rig.stored().await, expected);
            assert_eq!(rig.client.metrics().producer_buffer_bytes, 0);
            enqueued.map(Result::unwrap).is_some()
        })
        .await;
    }
}

async fn a_dropped_flush_loses_neither_records_nor_failures(kafka: &Kafka) {
    let rig = Rig::new(kafka, 2).await;
    let producer = rig.lingering().build().unwrap();
    rig.proxy.on("Produce").always().refuse_partitions(ErrorCode::INVALID_RECORD, &[1]);
    let mut expected = Vec::new();
    at_every_step(async |steps| {
        expected.push(steps.to_string());
        producer.enqueue(rig.record(steps)).await.unwrap();
        producer.enqueue(rig.record("refused").partition(1)).await.unwrap();
        let flushed = drop_after(steps, producer.flush()).await;
        let again = producer.flush().await;
        assert_eq!(again.is_ok(), flushed.is_some());
        assert_mentions(&flushed.clone().unwrap_or(again).unwrap_err(), "1 record was not");
        flushed.is_some()
    })
    .await;
    assert_eq!(rig.stored().await, expected);
}

async fn a_dropped_begin_leaves_no_trace(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let (mut producer, mut expected) = (rig.transactional().await, Vec::new());
    at_every_step(async |steps| {
        rig.commit_one(&mut producer, steps).await;
        expected.push(steps.to_string());
        let begun = drop_after(steps, producer.begin()).await.map(Result::unwrap).is_some();
        let latest =
            if begun { TransactionOutcome::Aborted } else { TransactionOutcome::Committed };
        assert_eq!(producer.settle().await.unwrap(), Some(latest));
        begun
    })
    .await;
    assert_eq!(rig.stored().await, expected);
}

async fn a_dropped_commit_carries_on_once_polled(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let (mut producer, mut expected) = (rig.transactional().await, Vec::new());
    for settles in [true, false] {
        at_every_step(async |steps| {
            let tx = rig.begin_with(&mut producer, steps).await;
            tx.enqueue(rig.record("buffered")).await.unwrap();
            let committed = drop_after(steps, tx.commit()).await;
            if steps > 0 {
                expected.extend([steps.to_string(), "buffered".into()]);
            }
            if settles {
                let outcome = if steps > 0 {
                    TransactionOutcome::Committed
                } else {
                    TransactionOutcome::Aborted
                };
                assert_eq!(producer.settle().await.unwrap(), Some(outcome));
            }
            committed.map(Result::unwrap).is_some()
        })
        .await;
    }
    assert_eq!(rig.stored().await, expected);
}

async fn a_dropped_commit_that_fails_is_reported_once(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let mut producer = rig.transactional().await;
    at_every_step(async |steps| {
        let tx = rig.begin_with(&mut producer, "refused").await;
        rig.proxy.on("EndTxn").with("Committed", true).refuse(ErrorCode::TRANSACTION_ABORTABLE);
        assert!(drop_after(1, tx.commit()).await.is_none());
        // The report is not lost with a `begin` that is dropped in turn.
        let heard = drop_after(steps, producer.begin()).await.map(Result::unwrap_err);
        let error = match heard.clone() {
            Some(error) => error,
            None => producer.begin().await.unwrap_err(),
        };
        assert_mentions(&error, "the previous commit, which nobody awaited, failed");
        heard.is_some()
    })
    .await;
    rig.commit_one(&mut producer, "next").await;
    assert_eq!(rig.stored().await, ["next"]);
}

async fn a_failed_begin_hands_an_owned_producer_back(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let mut producer = rig.transactional().await;
    let tx = rig.begin_with(&mut producer, "refused").await;
    rig.proxy.on("EndTxn").with("Committed", true).refuse(ErrorCode::TRANSACTION_ABORTABLE);
    assert!(drop_after(1, tx.commit()).await.is_none());

    let mut failure = producer.begin_owned().await.unwrap_err();
    assert_mentions(&failure.error, "the previous commit");
    rig.commit_one(&mut failure.producer, "next").await;
    assert_eq!(rig.stored().await, ["next"]);
}

async fn a_dropped_abort_still_aborts(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let (mut producer, mut expected) = (rig.transactional().await, Vec::new());
    at_every_step(async |steps| {
        let tx = rig.begin_with(&mut producer, "aborted").await;
        tx.enqueue(rig.record("buffered")).await.unwrap();
        let aborted = drop_after(steps, tx.abort()).await;
        rig.commit_one(&mut producer, steps).await;
        expected.push(steps.to_string());
        aborted.map(Result::unwrap).is_some()
    })
    .await;
    assert_eq!(rig.stored().await, expected);
}

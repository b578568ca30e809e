//! Owned transactions, the pool, and closing.

use klamm::{
    Delivery, ErrorCode, ErrorKind, OwnedTransaction, PooledProducer, Producer, ProducerBuilder,
    ProducerPool, Record, Transaction, TransactionalProducer,
};
use protocol_tests::{Kafka, on_kafka, under_both_transaction_protocols, unique};
use tokio::task::JoinSet;

use crate::dropped_futures::drop_after;
use crate::rig::{Rig, assert_mentions};

under_both_transaction_protocols!(
    an_owned_transaction_moves_into_a_task_and_gives_its_producer_back,
    a_pool_runs_many_transactions_under_its_ids,
    a_dropped_producer_aborts_its_transaction,
);
on_kafka!(
    a_pool_replaces_a_stopped_producer_but_not_a_fenced_one,
    a_borrower_cannot_abort_the_commit_of_the_one_before,
    a_close_says_when_the_last_transaction_could_not_be_ended,
    a_start_that_gave_up_asks_for_no_more_epochs,
);

// Handles can be shared, and every future can be spawned.
const _: () = {
    const fn is_shareable<T: Send + Sync>() {}
    is_shareable::<(Producer, ProducerBuilder, Delivery, ProducerPool, PooledProducer)>();
    is_shareable::<(TransactionalProducer, Transaction<'_>, OwnedTransaction)>();

    let _: fn(ProducerBuilder) = |builder| {
        tokio::spawn(async move {
            let producer = builder.clone().build()?;
            let topic = producer.topic("t").await?;
            producer.enqueue(Record::to(&topic)).await?.await?;
            producer.send(Record::to(&topic)).await?;
            producer.flush().await?;
            producer.flush_within(std::time::Duration::MAX).await?;
            producer.close().await?;

            builder.clone().pool("p", 1).await?.acquire().await?;
            let mut producer = builder.transactional("t").await?;
            producer.topic("t").await?;
            let tx = producer.begin().await?;
            tx.enqueue(Record::to(&topic)).await?;
            tx.send(Record::to(&topic)).await?;
            tx.flush().await?;
            tx.commit().await?;
            producer.begin().await?.abort().await?;
            producer.settle().await?;
            let (producer, _) = producer.begin_owned().await?.commit().await;
            producer.begin_owned().await?.abort().await.0.close().await
        });
    };
};

async fn an_owned_transaction_moves_into_a_task_and_gives_its_producer_back(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let mut producer = rig.transactional().await;
    for commits in [false, true] {
        let (tx, topic) = (producer.begin_owned().await.unwrap(), rig.topic.clone());
        let task = tokio::spawn(async move {
            tx.send(Record::to(topic).value(commits.to_string())).await.unwrap();
            if commits { tx.commit().await } else { tx.abort().await }
        });
        let (returned, ended) = task.await.unwrap();
        ended.unwrap();
        producer = returned;
    }
    producer.close().await.unwrap();
    assert_eq!(rig.stored().await, ["true"]);
    let metrics = rig.client.metrics();
    assert_eq!((metrics.transactions_committed, metrics.transactions_aborted), (1, 1));
}

async fn a_dropped_producer_aborts_its_transaction(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let tx = rig.transactional().await.begin_owned().await.unwrap();
    tx.send(rig.record("dropped")).await.unwrap();
    drop(tx);
    let end = rig.proxy.wait_for(|exchange| exchange.request().api() == "EndTxn").await.unwrap();
    assert_eq!(end.request().body()["Committed"], false);
    assert_eq!(rig.stored().await, [""; 0]);
}

async fn a_pool_runs_many_transactions_under_its_ids(kafka: &Kafka) {
    let (rig, prefix) = (Rig::new(kafka, 1).await, unique("pool"));
    let pool = rig.client.producer().pool(&prefix, 3).await.unwrap();
    let jobs = (10..22).map(|job| {
        let (pool, topic) = (pool.clone(), rig.topic.clone());
        async move {
            let mut producer = pool.acquire().await.unwrap();
            let id = producer.id().to_owned();
            let tx = producer.begin().await.unwrap();
            tx.send(Record::to(topic).value(job.to_string())).await.unwrap();
            if job % 2 == 0 {
                tx.commit().await.unwrap();
            }
            id
        }
    });
    let ids = std::collections::BTreeSet::from_iter(JoinSet::from_iter(jobs).join_all().await);
    assert_eq!(ids, (0..3).map(|index| format!("{prefix}-{index}")).collect());
    let mut stored = rig.stored().await;
    stored.sort();
    assert_eq!(stored, ["10", "12", "14", "16", "18", "20"]);
}

async fn a_pool_replaces_a_stopped_producer_but_not_a_fenced_one(kafka: &Kafka) {
    let (rig, prefix) = (Rig::impatient(kafka).await, unique("pool"));
    let pool = rig.client.producer().pool(&prefix, 1).await.unwrap();
    let mut producer = pool.acquire().await.unwrap();
    assert_eq!(pool.acquire().await.unwrap_err().kind(), ErrorKind::Timeout);
    rig.proxy.on("EndTxn").times(2).refuse(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED);
    rig.begin_with(&mut producer, "lost").await.commit().await.unwrap_err();
    drop(producer);

    rig.commit_one(&mut pool.acquire().await.unwrap(), "replaced").await;
    assert_eq!(rig.stored().await, ["replaced"]);

    let _successor = kafka.client().await.producer().pool(&prefix, 1).await.unwrap();
    let mut producer = pool.acquire().await.unwrap();
    let tx = producer.begin().await.unwrap();
    tx.enqueue(rig.record("zombie")).await.unwrap();
    assert_eq!(tx.commit().await.unwrap_err().kind(), ErrorKind::Fenced);
    drop(producer);
    assert_eq!(pool.acquire().await.unwrap().begin().await.unwrap_err().kind(), ErrorKind::Fenced);
}

async fn a_borrower_cannot_abort_the_commit_of_the_one_before(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let pool = rig.client.producer().pool(&unique("pool"), 1).await.unwrap();
    let held = rig.proxy.on("Produce").hold_request();
    let mut first = pool.acquire().await.unwrap();
    let tx = first.begin().await.unwrap();
    tx.enqueue(rig.record("first")).await.unwrap();
    assert!(drop_after(1, tx.commit()).await.is_none());
    drop(first);

    let mut second = pool.acquire().await.unwrap();
    assert!(drop_after(1, second.begin()).await.is_none());
    held.wait().await.unwrap();
    held.release();
    rig.commit_one(&mut second, "second").await;
    assert_eq!(rig.stored().await, ["first", "second"]);
}

async fn a_close_says_when_the_last_transaction_could_not_be_ended(kafka: &Kafka) {
    let rig = Rig::impatient(kafka).await;
    let mut producer = rig.transactional().await;
    rig.proxy.on("EndTxn").always().refuse(ErrorCode::COORDINATOR_NOT_AVAILABLE);
    drop(rig.begin_with(&mut producer, "x").await);
    let error = producer.close().await.unwrap_err();
    assert_mentions(&error, "the coordinator will end the last transaction");
    assert!(!error.maybe_written());
}

/// They would fence the producer that the application starts in its place.
async fn a_start_that_gave_up_asks_for_no_more_epochs(kafka: &Kafka) {
    let (rig, id) = (Rig::impatient(kafka).await, unique("tx"));
    let busy = ErrorCode::COORDINATOR_LOAD_IN_PROGRESS;
    let busy = rig.proxy.on("InitProducerId").always().refuse(busy);
    let error = rig.client.producer().transactional(&id).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
    let asked = busy.fired();

    let mut successor = kafka.client().await.producer().transactional(&id).await.unwrap();
    for value in 0..10 {
        rig.commit_one(&mut successor, value).await;
    }
    assert!(busy.fired() <= asked + 1);
}

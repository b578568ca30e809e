//! Three brokers, and leaders that move.

use std::cell::Cell;
use std::sync::LazyLock;
use std::time::Duration;

use klamm::{ErrorCode, Record};
use klamm_fixtures::Sandbox;
use protocol_tests::{Kafka, eventually, unique, within};
use tokio::sync::Mutex;

use crate::rig::{Rig, numbers, offsets};

/// The tests take turns, and leave every broker running.
static CLUSTER: LazyLock<Mutex<Kafka>> =
    LazyLock::new(|| Mutex::new(Kafka::start(Sandbox::builder().brokers(3))));

async fn leader(kafka: &Kafka, topic: &str) -> i32 {
    let description = kafka.client().await.admin().describe_topic(topic).await.unwrap();
    description.partitions[0].leader.unwrap()
}

#[tokio::test]
async fn a_leader_hint_is_followed_although_metadata_is_stale() {
    let kafka = &*CLUSTER.lock().await;
    let rig = Rig::new(kafka, 1).await;
    // Metadata always names a follower, so only a hint can lead to the leader.
    rig.proxy.on("Metadata").always().rewrite_reply(|reply| {
        if let Some(partition) = reply.get_mut("Topics[0].Partitions[0]") {
            partition.set("LeaderId", partition["LeaderId"].as_int().unwrap() % 3 + 1);
            partition.set("LeaderEpoch", -1);
        }
    });

    assert_eq!(within(rig.producer().send(rig.record("x"))).await.unwrap().offset(), Some(0));
    let produces = rig.proxy.exchanges_of("Produce");
    let leader = produces.last().unwrap().request().broker().unwrap();
    let mut answers = produces.iter().filter_map(|produce| produce.answer());
    assert!(answers.any(|answer| {
        answer.errors() == [ErrorCode::NOT_LEADER_OR_FOLLOWER]
            && answer.body().contains("LeaderId", leader)
    }));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_acknowledged_record_survives_the_leader_and_then_the_coordinator() {
    let kafka = &*CLUSTER.lock().await;
    let (rig, plain) = (Rig::new(kafka, 3).await, kafka.topic(1).await);
    let (stop, acknowledged, committed) = (Cell::new(false), Cell::new(0), Cell::new(0));

    let idempotent = async {
        let producer = kafka.client().await.producer().batch_bytes(200).build().unwrap();
        while !stop.get() {
            let (first, mut deliveries) = (acknowledged.get(), Vec::new());
            for value in numbers(first..first + 100) {
                deliveries.push(producer.enqueue(Record::to(&plain).value(value)).await.unwrap());
            }
            let expected = Vec::from_iter((first as i64..).take(100));
            assert_eq!(offsets(deliveries).await, expected);
            acknowledged.set(first + 100);
        }
    };
    let transactional = async {
        let mut producer = rig.client.producer().transactional(unique("tx")).await.unwrap();
        while !stop.get() {
            let tx = producer.begin().await.unwrap();
            for partition in 0..3 {
                let _ = tx.enqueue(rig.record(committed.get()).partition(partition)).await;
            }
            match tx.commit().await {
                Ok(()) => committed.set(committed.get() + 1),
                Err(error) => assert!(!error.maybe_written(), "{error:?}"),
            }
        }
    };
    let progress = async || {
        let (records, transactions) = (acknowledged.get() + 500, committed.get() + 5);
        let has_moved = async || acknowledged.get() > records && committed.get() > transactions;
        eventually("both producers make progress", has_moved).await;
    };
    let kill_for_a_while = async |id| {
        let broker = kafka.sandbox.broker(id).unwrap();
        let retries = rig.client.metrics().retries;
        broker.kill().unwrap();
        progress().await;
        assert!(rig.client.metrics().retries > retries);
        broker.restart().unwrap();
        progress().await;
    };
    let faults = async {
        progress().await;
        kill_for_a_while(leader(kafka, &plain).await).await;
        let end = rig.proxy.exchanges_of("EndTxn").pop().unwrap();
        kill_for_a_while(end.request().broker().unwrap()).await;
        stop.set(true);
    };
    let all = async { tokio::join!(idempotent, transactional, faults) };
    tokio::time::timeout(Duration::from_secs(300), all).await.unwrap();

    assert_eq!(kafka.committed_values(&plain).await, numbers(0..acknowledged.get()));
    assert_eq!(rig.stored().await, [(); 3].map(|()| numbers(0..committed.get())).concat());
}

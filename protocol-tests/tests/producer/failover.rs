//! Three brokers, and leaders that move.

use std::cell::Cell;
use std::sync::LazyLock;
use std::time::Duration;

use klamm::{Acks, ErrorCode, Record};
use klamm_fixtures::Sandbox;
use protocol_tests::{Kafka, eventually, unique, within};
use tokio::sync::Mutex;

use crate::rig::{HOUR, Rig, numbers, offsets};

/// The tests take turns, and leave every broker running.
static CLUSTER: LazyLock<Mutex<Kafka>> =
    LazyLock::new(|| Mutex::new(Kafka::start(Sandbox::builder().brokers(3))));

async fn leader(kafka: &Kafka, topic: &str) -> i32 {
    let description = kafka.client().await.admin().describe_topic(topic).await.unwrap();
    description.partitions[0].leader.unwrap()
}

#[tokio::test]
#[cfg_attr(before_kafka_3_7, ignore = "needs the leader hints of Kafka 3.7")]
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

#[tokio::test]
async fn without_acks_a_closed_connection_leads_to_the_new_leader() {
    let kafka = &*CLUSTER.lock().await;
    let rig = Rig::with(kafka, 1, |client| client.metadata_max_age(HOUR)).await;
    // To the producer this is a leader that has moved since it asked.
    let moved = rig.proxy.on("Metadata").with("Name", &*rig.topic).rewrite_reply(|reply| {
        let partition = &mut reply["Topics[0].Partitions[0]"];
        partition.set("LeaderId", partition["LeaderId"].as_int().unwrap() % 3 + 1);
    });
    let producer = rig.client.producer().idempotence(false).acks(Acks::None).build().unwrap();
    let mut sent = 0;
    eventually("a record is stored", async || {
        producer.send(rig.record(sent)).await.unwrap();
        sent += 1;
        kafka.end_offset(&rig.topic, 0).await > 0
    })
    .await;
    assert_eq!(moved.fired(), 1);
    assert_ne!(rig.stored().await[0], "0");
}

#[tokio::test]
async fn a_slow_broker_gets_fewer_keyless_records_than_the_others() {
    let kafka = &*CLUSTER.lock().await;
    let rig = Rig::new(kafka, 3).await;
    let partitions = rig.client.admin().describe_topic(&rig.topic).await.unwrap().partitions;
    let slow = partitions[0].leader.unwrap();
    let held = rig.proxy.on("Produce").broker(slow).hold_reply();
    let (producer, mut counts) = (rig.producer(), [0; 3]);
    for _ in 0..100 {
        let mut deliveries = Vec::new();
        for _ in 0..30 {
            deliveries.push(producer.enqueue(Record::to(&rig.topic).value("x")).await.unwrap());
        }
        // The source goes at the pace of the other brokers, and no faster than batches linger.
        tokio::time::sleep(Duration::from_millis(5)).await;
        for delivery in deliveries {
            let index = delivery.topic_partition().partition() as usize;
            counts[index] += 1;
            if partitions[index].leader != Some(slow) {
                delivery.await.unwrap();
            }
        }
    }
    held.wait().await.unwrap();
    held.release();
    producer.close().await.unwrap();
    let others = (1..3).filter(|index| partitions[*index].leader != Some(slow));
    assert!(others.map(|index| counts[index]).min().unwrap() > counts[0], "{counts:?}");
}

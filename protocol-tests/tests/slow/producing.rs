//! Producers under quotas, after ids have expired, and while brokers come and go.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use klamm::admin::{NewTopic, RawRequest};
use klamm::wire::{Api, Value};
use klamm::{Client, ErrorCode, ErrorKind, Record, Recovery, TransactionalProducer};
use klamm_fixtures::{Proxy, Sandbox};
use protocol_tests::{Kafka, eventually, unique, within};

async fn request(kafka: &Kafka, api: &str, body: Value) -> Value {
    let request = RawRequest::new(Api::from_name(api).unwrap(), body);
    kafka.client().await.admin().request(request).await.unwrap().body
}

fn one(element: impl Into<Value>) -> Value {
    Value::from_iter([element])
}

fn has_answered(proxy: &Proxy, code: ErrorCode) -> bool {
    let exchanges = proxy.exchanges();
    exchanges.iter().filter_map(|it| it.answer()).any(|answer| answer.errors().contains(&code))
}

async fn commit(
    producer: &mut TransactionalProducer,
    topic: &str,
    value: &str,
) -> klamm::Result<()> {
    let tx = producer.begin().await?;
    tx.enqueue(Record::to(topic).value(value)).await?;
    tx.commit().await
}

#[tokio::test]
async fn under_a_quota_a_source_is_held_back_and_finishes() {
    let (kafka, id) = (Kafka::shared(), unique("throttled"));
    let entity = Value::empty().with("EntityType", "client-id").with("EntityName", &*id);
    let quota = Value::empty().with("Key", "producer_byte_rate").with("Value", Value::Float(2e5));
    let entry = Value::empty().with("Entity", one(entity)).with("Ops", one(quota));
    request(kafka, "AlterClientQuotas", Value::empty().with("Entries", one(entry))).await;
    let topic = kafka.topic(1).await;
    let client = Client::builder().bootstrap(kafka.bootstrap()).client_id(id);
    let client = client.connect().await.unwrap();
    let producer = client.producer().delivery_timeout(Duration::from_secs(5)).build().unwrap();

    // Each half takes longer than the delivery timeout. The first is in before the quota shows.
    let mut peaks = [0; 2];
    for peak in &mut peaks {
        for _ in 0..5000 {
            producer.enqueue(Record::to(&topic).value([0; 1000])).await.unwrap();
            *peak = client.metrics().producer_buffer_bytes.max(*peak);
        }
        within(producer.flush()).await.unwrap();
        assert!(client.metrics().throttling.count > 0);
    }
    assert!(peaks[1] < 3_000_000, "{peaks:?}");
    assert_eq!(kafka.end_offset(&topic, 0).await, 10_000);
}

async fn producers_outlive_their_ids(protocol: u8) {
    let kafka = &Kafka::start(
        Sandbox::builder()
            .transaction_version(protocol)
            .set("producer.id.expiration.ms", "1000")
            .set("producer.id.expiration.check.interval.ms", "250")
            .set("transactional.id.expiration.ms", "5000")
            .set("transaction.remove.expired.transaction.cleanup.interval.ms", "250"),
    );
    let (proxy, topic) = (kafka.proxy().await, kafka.topic(1).await);
    let client = Client::connect(proxy.bootstrap()).await.unwrap();
    let plain = client.producer().build().unwrap();
    let mut idle = client.producer().transactional("idle").await.unwrap();
    let mut replaced = client.producer().transactional("replaced").await.unwrap();
    let forgotten = async || {
        let name = Value::empty().with("Name", &*topic).with("PartitionIndexes", one(0));
        let reply = request(kafka, "DescribeProducers", Value::empty().with("Topics", one(name)));
        reply.await.find_all("ProducerId").is_empty()
    };

    // The partition forgets them, and the coordinator does not.
    for value in ["1", "2"] {
        plain.send(Record::to(&topic).value(value)).await.unwrap();
        if let Err(error) = commit(&mut idle, &topic, value).await {
            assert_eq!(error.recovery(), Recovery::Retry, "{error:?}");
            commit(&mut idle, &topic, value).await.unwrap();
        }
        eventually("the producer ids expire", forgotten).await;
    }

    eventually("the transactional ids expire", async || {
        request(kafka, "ListTransactions", Value::empty()).await.find_all("ProducerId").is_empty()
    })
    .await;
    let error = commit(&mut idle, &topic, "aborted").await.unwrap_err();
    assert!(has_answered(&proxy, ErrorCode::INVALID_PRODUCER_ID_MAPPING));
    assert_eq!((error.recovery(), error.maybe_written()), (Recovery::Retry, false), "{error:?}");
    commit(&mut idle, &topic, "3").await.unwrap();

    // One whose id has a new holder must not take it back, nor harm that one's transaction.
    let mut successor = client.producer().transactional("replaced").await.unwrap();
    let tx = successor.begin().await.unwrap();
    tx.send(Record::to(&topic).value("4")).await.unwrap();
    commit(&mut replaced, &topic, "zombie").await.unwrap_err();
    assert_eq!(replaced.begin().await.unwrap_err().kind(), ErrorKind::Fenced);
    tx.commit().await.unwrap();
    assert_eq!(kafka.committed_values(&topic).await, ["1", "1", "2", "2", "3", "4"]);
}

#[tokio::test]
async fn producers_outlive_their_ids_under_protocol_1() {
    within(producers_outlive_their_ids(1)).await;
}

#[tokio::test]
#[cfg_attr(kafka_3, ignore = "needs Kafka 4")]
async fn producers_outlive_their_ids_under_protocol_2() {
    within(producers_outlive_their_ids(2)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn producers_go_on_through_a_rolling_restart_and_an_unclean_election() {
    let kafka = &Arc::new(Kafka::start(Sandbox::builder().brokers(3)));
    rolling_restart(kafka).await;
    unclean_election(kafka).await;
}

async fn in_sync(kafka: &Kafka, topic: &str, replicas: usize) {
    let admin = kafka.client().await.admin();
    eventually("the replicas are in sync", async || {
        let described = admin.describe_topic(topic).await.unwrap();
        described.partitions[0].in_sync_replicas.len() == replicas
    })
    .await;
}

async fn rolling_restart(kafka: &Arc<Kafka>) {
    let (client, plain, atomic) =
        (kafka.client().await, kafka.topic(1).await, kafka.topic(1).await);
    let producer = client.producer().build().unwrap();
    let mut transactional = client.producer().transactional(unique("tx")).await.unwrap();
    let (rounds, is_done) = (Cell::new(0), Cell::new(false));
    let writing = async {
        while !is_done.get() {
            let value = rounds.get().to_string();
            producer.enqueue(Record::to(&plain).value(&value)).await.unwrap();
            commit(&mut transactional, &atomic, &value).await.unwrap();
            rounds.set(rounds.get() + 1);
        }
    };
    let restarts = async {
        for id in 1..=3 {
            let shared = kafka.clone();
            let restart = move || {
                let broker = shared.sandbox.broker(id).unwrap();
                broker.stop().and_then(|()| broker.restart()).unwrap();
            };
            tokio::task::spawn_blocking(restart).await.unwrap();
            let before = rounds.get();
            in_sync(kafka, &plain, 3).await;
            in_sync(kafka, &atomic, 3).await;
            eventually("the writers go on", async || rounds.get() > before + 3).await;
        }
        is_done.set(true);
    };
    tokio::join!(writing, restarts);
    producer.close().await.unwrap();
    assert!(client.metrics().retries > 0);
    let expected = Vec::from_iter((0..rounds.get()).map(|round| round.to_string()));
    assert_eq!(kafka.committed_values(&plain).await, expected);
    assert_eq!(kafka.committed_values(&atomic).await, expected);
}

async fn unclean_election(kafka: &Kafka) {
    let (proxy, topic) = (kafka.proxy().await, unique("unclean"));
    let client = Client::connect(proxy.bootstrap()).await.unwrap();
    let new = NewTopic::new(&topic).partitions(1).replicas(2).config("min.insync.replicas", "1");
    client
        .admin()
        .create_topic(new.config("unclean.leader.election.enable", "true"))
        .await
        .unwrap();
    let replicas =
        client.admin().describe_topic(&topic).await.unwrap().partitions[0].replicas.clone();
    let [leader, follower] = [0, 1].map(|index| kafka.sandbox.broker(replicas[index]).unwrap());
    let producer = client.producer().build().unwrap();

    producer.send(Record::to(&topic).value("kept")).await.unwrap();
    follower.stop().unwrap();
    producer.send(Record::to(&topic).value("lost")).await.unwrap();
    leader.stop().unwrap();
    follower.restart().unwrap();
    // The new leader finds a gap in the sequences.
    let written = within(producer.send(Record::to(&topic).value("after"))).await.unwrap();
    assert!(has_answered(&proxy, ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
    assert_eq!(written.offset(), Some(1));
    assert_eq!(kafka.all_values(&topic).await, ["kept", "after"]);
}

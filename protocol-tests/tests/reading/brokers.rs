//! Reading from several brokers, whose roles change.

use std::sync::LazyLock;
use std::time::Duration;

use klamm::wire::Value;
use klamm::{Client, ErrorCode, ErrorKind, Offset, OffsetReset, Record};
use klamm_fixtures::{Proxy, Sandbox};
use protocol_tests::{Kafka, eventually, unique, within};

use crate::support::*;

/// No broker here dies, so none may be taken for dead or lagging on a loaded machine.
static RACKED: LazyLock<Kafka> = LazyLock::new(|| {
    let sandbox = Sandbox::builder().brokers(3).racks(["r1", "r2", "r3"]);
    Kafka::start(
        sandbox.set("broker.session.timeout.ms", "60000").set("replica.lag.time.max.ms", "60000"),
    )
});

macro_rules! on_three_brokers {
    ($($name:ident),+ $(,)?) => {
        mod on_three_brokers {$(
            #[tokio::test]
            async fn $name() {
                super::within(super::$name(&super::RACKED)).await;
            }
        )+}
    };
}

on_three_brokers!(
    all_brokers_are_fetched_at_once,
    a_broker_that_hangs_holds_up_only_its_own_partitions,
    an_idle_broker_does_not_hold_the_only_share_of_a_tiny_buffer,
    a_change_of_leader_neither_skips_nor_repeats,
    a_topic_that_is_created_again_elsewhere_is_reported_before_its_records,
    the_follower_in_the_rack_serves_the_records,
    a_follower_is_not_believed_on_where_the_log_ends,
    the_leader_stands_in_for_a_follower_that_cannot_be_reached,
    a_lagging_broker_is_not_believed_while_the_others_are_out_of_reach,
);

/// Creates a topic with these replicas for each partition, the leader first.
pub(crate) async fn create_on(kafka: &Kafka, topic: &str, partitions: &[&[i32]]) {
    let assignments = (0..).zip(partitions).map(|(index, replicas): (i32, _)| {
        let replicas = Value::from_iter(replicas.iter().copied());
        Value::empty().with("PartitionIndex", index).with("BrokerIds", replicas)
    });
    let lone_replica_will_do =
        Value::empty().with("Name", "min.insync.replicas").with("Value", "1");
    let new = Value::empty().with("Name", topic).with("Configs", vec![lone_replica_will_do]);
    let new = new.with("NumPartitions", -1).with("ReplicationFactor", -1);
    let topics = vec![new.with("Assignments", Value::from_iter(assignments))];
    ask(&kafka.client().await, "CreateTopics", Value::empty().with("Topics", topics)).await;
    let has_leader = async || leadership(kafka, topic).await.0 == Some(partitions[0][0]);
    eventually("the topic has its leader", has_leader).await;
}

/// The leader and the replicas in sync of partition 0.
pub(crate) async fn leadership(kafka: &Kafka, topic: &str) -> (Option<i32>, Vec<i32>) {
    let described = kafka.client().await.admin().describe_topic(topic).await;
    let partition = described.ok().and_then(|topic| topic.partitions.into_iter().next());
    partition.map(|partition| (partition.leader, partition.in_sync_replicas)).unwrap_or_default()
}

async fn topic_on(kafka: &Kafka, partitions: &[&[i32]]) -> String {
    let topic = unique("placed");
    create_on(kafka, &topic, partitions).await;
    topic
}

async fn move_to(kafka: &Kafka, topic: &str, broker: i32) {
    let partition = Value::empty().with("Replicas", Value::from_iter([broker]));
    let topics = vec![Value::empty().with("Name", topic).with("Partitions", vec![partition])];
    let request = Value::empty().with("Topics", topics);
    ask(&kafka.client().await, "AlterPartitionReassignments", request).await;
    let has_moved = async || leadership(kafka, topic).await == (Some(broker), vec![broker]);
    eventually("the partition has moved", has_moved).await;
}

/// The brokers that have sent records.
fn servers(proxy: &Proxy) -> Vec<i32> {
    let has_bytes = |bytes: &&Value| bytes.as_bytes().is_some_and(|bytes| !bytes.is_empty());
    let fetches = proxy.exchanges_of("Fetch");
    let answers = fetches.iter().filter_map(|fetch| fetch.answer());
    let answers = answers.filter(|answer| answer.body().find_all("Records").iter().any(has_bytes));
    let mut servers = Vec::from_iter(answers.filter_map(|answer| answer.broker()));
    servers.dedup();
    servers
}

async fn one_record_on_each_broker(kafka: &Kafka) -> String {
    let topic = topic_on(kafka, &[&[1], &[2], &[3]]).await;
    for partition in 0..3 {
        kafka.write(&topic, partition, [partition + 1]).await;
    }
    topic
}

async fn all_brokers_are_fetched_at_once(kafka: &Kafka) {
    let ((proxy, client), topic) = (proxied(kafka).await, one_record_on_each_broker(kafka).await);
    let holds = [1, 2, 3].map(|broker| proxy.on("Fetch").broker(broker).hold_reply());
    let mut consumer = client.consumer().subscribe([&topic]).await.unwrap();
    for hold in &holds {
        hold.wait().await.unwrap();
    }
    for (hold, value) in holds.iter().zip(["1", "2", "3"]).rev() {
        hold.release();
        assert_eq!(values(&mut consumer, 1).await, [value]);
    }
}

async fn a_broker_that_hangs_holds_up_only_its_own_partitions(kafka: &Kafka) {
    let (proxy, topic) = (kafka.proxy().await, one_record_on_each_broker(kafka).await);
    let client = klamm::Client::builder().bootstrap(proxy.bootstrap()).request_timeout(HOUR);
    let hold = proxy.on("ListOffsets").broker(2).hold_reply();
    let mut consumer =
        client.connect().await.unwrap().consumer().subscribe([&topic]).await.unwrap();
    hold.wait().await.unwrap();
    let mut others = values(&mut consumer, 2).await;
    others.sort();
    assert_eq!(others, ["1", "3"]);
    hold.release();
    assert_eq!(values(&mut consumer, 1).await, ["2"]);
}

async fn an_idle_broker_does_not_hold_the_only_share_of_a_tiny_buffer(kafka: &Kafka) {
    let topic = topic_on(kafka, &[&[1], &[2], &[3]]).await;
    write_bulk(kafka, &topic, 1, 100).await;
    let builder = kafka.client().await.consumer().buffer_bytes(1).fetch_max_wait(HOUR);
    let mut consumer = builder.subscribe([&topic]).await.unwrap();
    assert_eq!(values(&mut consumer, 100).await.len(), 100);
}

async fn a_change_of_leader_neither_skips_nor_repeats(kafka: &Kafka) {
    // The other partition keeps a long poll waiting at the first broker that this one moves to.
    let ((proxy, client), topic) = (proxied(kafka).await, topic_on(kafka, &[&[1], &[2]]).await);
    let mut consumer = client.consumer().fetch_max_wait(HOUR).subscribe([&topic]).await.unwrap();
    let (producer, mut count) = (kafka.client().await.producer().build().unwrap(), 0);
    let mut read = Vec::new();
    for broker in [2, 3, 1] {
        let mut write = async || {
            let record = Record::to(&topic).partition(0).value(count.to_string());
            producer.enqueue(record).await.unwrap();
            count += 1;
        };
        let trickle = async {
            for _ in 0..25 {
                write().await;
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::join!(trickle, move_to(kafka, &topic, broker));
        write().await;
        read.extend(values(&mut consumer, count - read.len()).await);
    }
    assert_eq!(read, Vec::from_iter((0..count).map(|value| value.to_string())));
    assert!(servers(&proxy).ends_with(&[2, 3, 1]), "{:?}", servers(&proxy));
}

async fn a_topic_that_is_created_again_elsewhere_is_reported_before_its_records(kafka: &Kafka) {
    let (client, topic) = (kafka.client().await, topic_on(kafka, &[&[1]]).await);
    // This gives the old topic a higher leader epoch than the new one will have.
    move_to(kafka, &topic, 2).await;
    kafka.write(&topic, 0, ["old"; 2]).await;
    let builder = client.consumer().offset_reset(OffsetReset::Latest).start_at(Offset::At(0));
    let mut consumer = builder.allow_missing_topics(true).subscribe([&topic]).await.unwrap();
    assert_eq!(values(&mut consumer, 2).await, ["old"; 2]);

    kafka.client().await.admin().delete_topic(&topic).await.unwrap();
    create_on(kafka, &topic, &[&[3]]).await;
    kafka.write(&topic, 0, ["a", "b", "c"]).await;
    let has_restarted = async || consumer.position((&topic, 0)).await.is_ok_and(|at| at == 0);
    eventually("the new topic is noticed", has_restarted).await;
    tokio::time::sleep(MOMENT).await;
    let error = failure(&mut consumer).await;
    assert_eq!(
        (error.kind(), error.topic_partition()),
        (ErrorKind::TopicRecreated, Some((&*topic, 0)))
    );
    assert_eq!(values(&mut consumer, 3).await, ["a", "b", "c"]);
}

/// Three records that broker 1 leads, and a client for reading them.
async fn replicated(kafka: &Kafka) -> (String, Proxy, klamm::ConsumerBuilder) {
    let ((proxy, client), topic) = (proxied(kafka).await, topic_on(kafka, &[&[1, 2, 3]]).await);
    kafka.write(&topic, 0, 0..3).await;
    let builder = || client.consumer().rack("r3").start_at(Offset::At(1));
    // The leader serves the records itself until it knows that the follower has them.
    let is_offered = async || {
        proxy.clear();
        read_to_end(builder(), &topic).await;
        servers(&proxy) == [3]
    };
    eventually("the leader offers the follower", is_offered).await;
    proxy.clear();
    let builder = builder();
    (topic, proxy, builder)
}

async fn the_follower_in_the_rack_serves_the_records(kafka: &Kafka) {
    let (topic, proxy, builder) = replicated(kafka).await;
    let mut consumer = builder.subscribe([&topic]).await.unwrap();
    assert_eq!(values(&mut consumer, 2).await, ["1", "2"]);
    kafka.write(&topic, 0, ["3"]).await;
    assert_eq!(values(&mut consumer, 1).await, ["3"]);
    assert_eq!(servers(&proxy), [3]);
}

async fn a_follower_is_not_believed_on_where_the_log_ends(kafka: &Kafka) {
    let (topic, proxy, builder) = replicated(kafka).await;
    let denial = proxy.on("Fetch").broker(3).always().refuse(ErrorCode::OFFSET_OUT_OF_RANGE);
    assert_eq!(read_to_end(builder, &topic).await, [1, 2]);
    assert_eq!((denial.fired(), servers(&proxy)), (1, vec![1]));
}

async fn the_leader_stands_in_for_a_follower_that_cannot_be_reached(kafka: &Kafka) {
    let (topic, proxy, builder) = replicated(kafka).await;
    let cut = proxy.on("Fetch").broker(3).always().cut_request();
    assert_eq!(read_to_end(builder, &topic).await, [1, 2]);
    assert_eq!((cut.fired(), servers(&proxy)), (1, vec![1]));
}

async fn a_lagging_broker_is_not_believed_while_the_others_are_out_of_reach(kafka: &Kafka) {
    let (proxy, topic) = (kafka.proxy().await, filled(kafka, 1, 2).await);
    let client = Client::builder().metadata_max_age(Duration::from_millis(100));
    let client = client.bootstrap(proxy.bootstrap()).connect().await.unwrap();
    let mut consumer = client.consumer().start_at(Offset::At(0)).subscribe([&topic]).await.unwrap();
    assert_eq!(values(&mut consumer, 2).await, ["0", "1"]);

    let outage = proxy.on_any().when(|request| request.broker() != Some(1)).always().cut_request();
    let lag = proxy.on("Metadata").broker(1).always().rewrite_reply(|reply| {
        reply.find_all_mut("TopicId").into_iter().for_each(|id| *id = Value::Uuid([7; 16]));
    });
    lag.wait_times(6).await.unwrap();
    assert!(outage.fired() > 0);
    lag.remove();
    outage.remove();

    kafka.write(&topic, 0, ["2"]).await;
    assert_eq!(values(&mut consumer, 1).await, ["2"]);
}

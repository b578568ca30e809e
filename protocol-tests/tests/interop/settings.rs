//! Settings from another client's file have that client's meaning.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use klamm::{Assignor, Client, GroupProtocol, Isolation, Offset, Partitioner, Properties, Record};
use protocol_tests::{Kafka, eventually, on_kafka, unique, value_text};

use crate::{kcat, run};

on_kafka!(
    null_and_empty_keys_go_where_each_partitioner_of_librdkafka_puts_them,
    round_robin_deals_out_records_whatever_their_keys,
    keys_can_be_ignored,
    a_reset_by_duration_starts_that_long_ago,
    a_setting_that_klamm_lacks_stops_only_what_would_use_it,
);

async fn client(kafka: &Kafka, file: &str) -> Client {
    let builder = Client::builder().properties(&Properties::parse(file).unwrap()).unwrap();
    builder.bootstrap(kafka.bootstrap()).connect().await.unwrap()
}

/// The partition of each value.
async fn places(kafka: &Kafka, topic: &str) -> BTreeMap<String, i32> {
    let records = kafka.read(topic, Isolation::ReadCommitted).await;
    records.iter().map(|record| (value_text(record.value()), record.partition())).collect()
}

async fn null_and_empty_keys_go_where_each_partitioner_of_librdkafka_puts_them(kafka: &Kafka) {
    for name in ["consistent", "murmur2", "fnv1a", "murmur2_random", "fnv1a_random"] {
        let (ours, theirs) = (kafka.topic(7).await, kafka.topic(7).await);
        let mut keys = Vec::from_iter((0..40).map(|length| Some("ü".repeat(length))));
        keys.extend(vec![None; if name.ends_with("_random") { 0 } else { 7 }]);

        let setting = format!("partitioner={name}");
        let producer = client(kafka, &setting).await.producer().batch_bytes(0).build().unwrap();
        let mut input = String::new();
        for (index, key) in keys.iter().enumerate() {
            let record = Record::to(&ours).value(index.to_string());
            producer.enqueue(key.iter().fold(record, |record, key| record.key(key))).await.unwrap();
            input += &key.as_ref().map_or(format!("{index}\n"), |key| format!("{key}\t{index}\n"));
        }
        producer.close().await.unwrap();
        run(kcat(kafka, &theirs, &["-P", "-K", "\t", "-X", &setting]), input).await;
        let expected = places(kafka, &theirs).await;
        assert_eq!((expected.len(), places(kafka, &ours).await), (keys.len(), expected), "{name}");
    }
}

async fn round_robin_deals_out_records_whatever_their_keys(kafka: &Kafka) {
    let (topic, value) = (kafka.topic(3).await, |index| format!("{index:01000}"));
    let file = "partitioner.class=org.apache.kafka.clients.producer.RoundRobinPartitioner";
    // A record that waits for room must not lose its turn.
    let producer = client(kafka, file).await.producer().buffer_bytes(8 << 10).build().unwrap();
    for index in 0..60 {
        let record = Record::to(&topic).value(value(index));
        producer.enqueue(if index < 30 { record.key("same") } else { record }).await.unwrap();
    }
    producer.close().await.unwrap();
    let places = Vec::from_iter(places(kafka, &topic).await.into_values());
    assert_eq!(places, [0, 1, 2].repeat(20));
}

async fn keys_can_be_ignored(kafka: &Kafka) {
    for file in [
        "partitioner.ignore.keys=true",
        "partitioner=random",
        "partitioner.class=org.apache.kafka.clients.producer.UniformStickyPartitioner",
    ] {
        let (topic, client) = (kafka.topic(2).await, client(kafka, file).await);
        let producer = client.producer().build().unwrap();
        for value in 0..10 {
            producer.send(Record::to(&topic).key("same").value(value.to_string())).await.unwrap();
        }
        let places = places(kafka, &topic).await;
        assert!(places.values().any(|place| *place != places["0"]), "{file}");
    }
}

async fn a_reset_by_duration_starts_that_long_ago(kafka: &Kafka) {
    let (topic, producer) =
        (kafka.topic(2).await, kafka.client().await.producer().build().unwrap());
    for (partition, minutes) in [(0, 180), (0, 61), (0, 50), (0, 1), (1, 180)] {
        let then = SystemTime::now() - Duration::from_secs(minutes * 60);
        let then = then.duration_since(UNIX_EPOCH).unwrap().as_millis() as i64;
        producer.send(Record::to(&topic).partition(partition).timestamp(then)).await.unwrap();
    }
    let builder = client(kafka, "auto.offset.reset=by_duration:PT1H").await.consumer();
    let consumer = builder.group(unique("group")).subscribe([&topic]).await.unwrap();
    let position = async |partition| consumer.position((&topic, partition)).await.ok();
    eventually("the member has its partitions", async || position(0).await.is_some()).await;
    assert_eq!([position(0).await, position(1).await], [Some(2), Some(1)]);

    consumer.seek((&topic, 0), Offset::End).unwrap();
    assert_eq!(position(0).await, Some(4), "the end is still the end");
    consumer.seek((&topic, 0), Offset::At(99)).unwrap();
    eventually("a position outside the log is reset", async || position(0).await == Some(2)).await;
}

async fn a_setting_that_klamm_lacks_stops_only_what_would_use_it(kafka: &Kafka) {
    let topic = kafka.topic(1).await;
    let with_blacklist = client(kafka, "topic.blacklist=secret-.*").await.consumer();
    with_blacklist.clone().subscribe([&topic]).await.unwrap();
    let error = with_blacklist.subscribe_pattern(".*").await.unwrap_err();
    assert!(error.to_string().contains("klamm cannot honour topic.blacklist"), "{error}");

    for (line, stops_producers) in [
        ("enable.gapless.guarantee=true", true),
        ("queuing.strategy=lifo", true),
        ("transaction.two.phase.commit.enable=true", true),
        ("partitioner.class=com.acme.RoundRobinPartitioner", true),
        ("partition.assignment.strategy=com.acme.RangeAssignor,range", false),
    ] {
        let client = client(kafka, line).await;
        client.admin().describe_topic(&topic).await.unwrap();
        let consumer = client.consumer().group(unique("group"));
        consumer.clone().assign([(&topic, 0)]).await.unwrap();
        let producing = client.producer().build().err();
        let joining = consumer.clone().subscribe([&topic]).await.err();
        assert_eq!((producing.is_some(), joining.is_none()), (stops_producers, stops_producers));
        let error = producing.or(joining).unwrap().to_string();
        assert!(error.contains(&format!("line 1: klamm cannot honour {line}")), "{error}");

        if line.starts_with("partitioner") {
            client.producer().partitioner(Partitioner::Crc32).build().unwrap();
        }
        let kip_848 = consumer.clone().group_protocol(GroupProtocol::Consumer);
        if protocol_tests::GROUP_PROTOCOLS.contains(&GroupProtocol::Consumer) {
            kip_848.group(unique("group")).subscribe([&topic]).await.unwrap();
        }
        consumer.assignors([Assignor::Range]).subscribe([&topic]).await.unwrap();
    }
}

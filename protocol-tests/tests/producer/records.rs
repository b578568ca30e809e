//! What a record holds, and which partition it goes to.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use klamm::{Acks, ErrorKind, Isolation, Partitioner, Record};
use protocol_tests::{Kafka, eventually, on_kafka, unique};
use tokio::task::JoinSet;

use crate::rig::{Rig, assert_mentions, numbers};

on_kafka!(
    headers_keep_their_order_and_nulls_differ_from_empties,
    a_timestamp_is_the_callers_the_clocks_or_the_brokers,
    each_partitioner_places_keys_its_own_way,
    keyless_records_fill_one_batch_after_another,
    partitions_added_later_are_used,
    acks_one_and_zero_write_without_idempotence,
    a_topic_is_created_only_on_request_and_only_for_a_record,
    first_records_share_one_look_up,
);

async fn headers_keep_their_order_and_nulls_differ_from_empties(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let producer = rig.producer();
    let record = Record::to(&rig.topic).header("b", "1").header("a", None::<&str>).header("b", "");
    producer.enqueue(record).await.unwrap();
    producer.send(Record::to(&rig.topic).key("").value("")).await.unwrap();

    let stored = kafka.read(&rig.topic, Isolation::ReadCommitted).await;
    let headers = stored[0].headers().iter().map(|header| (header.name_bytes(), header.value()));
    let expected: [(&[u8], Option<&[u8]>); 3] =
        [(b"b", Some(b"1")), (b"a", None), (b"b", Some(b""))];
    assert_eq!(headers.collect::<Vec<_>>(), expected);
    assert_eq!((stored[0].key(), stored[0].value()), (None, None));
    assert_eq!((stored[1].key(), stored[1].value()), (Some(&[][..]), Some(&[][..])));
}

async fn a_timestamp_is_the_callers_the_clocks_or_the_brokers(kafka: &Kafka) {
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64;
    let producer = kafka.client().await.producer().build().unwrap();
    for kind in ["CreateTime", "LogAppendTime"] {
        let topic = kafka.topic_with(1, &[("message.timestamp.type", kind)]).await;
        let (start, record) = (now(), Record::to(&topic));
        let mut deliveries = Vec::new();
        for record in [record.clone().timestamp(9000), record.clone().timestamp(5), record] {
            deliveries.push(producer.enqueue(record).await.unwrap());
        }
        let mut told = Vec::new();
        for delivery in deliveries {
            told.push(delivery.await.unwrap().timestamp());
        }
        let stored = kafka.read(&topic, Isolation::ReadCommitted).await;
        assert_eq!(told, Vec::from_iter(stored.iter().map(|record| record.timestamp())));
        let recent = if kind == "CreateTime" { told.split_off(2) } else { told.split_off(0) };
        assert!(recent.iter().all(|time| (start..=now()).contains(time)), "{recent:?}");
        assert!(kind != "CreateTime" || told == [9000, 5]);
    }
    let error = producer.enqueue(Record::to("any").timestamp(-2)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

async fn each_partitioner_places_keys_its_own_way(kafka: &Kafka) {
    let rig = Rig::new(kafka, 12).await;
    let by_length = Partitioner::custom(|_, key, count| count - key.len() as i32);
    let cases = [
        (Partitioner::default(), [0, 6, 3]),
        (Partitioner::Crc32, [4, 5, 6]),
        (by_length.clone(), [10, 6, 9]),
    ];
    let mut placed = BTreeSet::new();
    for (partitioner, partitions) in cases {
        let producer = rig.client.producer().partitioner(partitioner).build().unwrap();
        for (key, partition) in ["21", "foobar", "abc"].into_iter().zip(partitions) {
            let written = producer.send(Record::to(&rig.topic).key(key)).await.unwrap();
            assert_eq!(written.topic_partition().partition(), partition);
            placed.insert((partition, written.offset().unwrap()));
        }
    }
    let stored = kafka.read(&rig.topic, Isolation::ReadCommitted).await;
    assert_eq!(placed, stored.iter().map(|record| (record.partition(), record.offset())).collect());

    let producer = rig.client.producer().partitioner(by_length).build().unwrap();
    let error = producer.send(Record::to(&rig.topic).key("")).await.unwrap_err();
    assert_mentions(&error, "the partitioner chose 12 among 12");
}

async fn keyless_records_fill_one_batch_after_another(kafka: &Kafka) {
    let rig = Rig::new(kafka, 4).await;
    let producer = rig.lingering().batch_bytes(1200).build().unwrap();
    let mut deliveries = Vec::new();
    for _ in 0..40 {
        deliveries.push(producer.enqueue(Record::to(&rig.topic).value([0; 100])).await.unwrap());
    }
    let runs = deliveries.chunk_by(|a, b| a.topic_partition() == b.topic_partition());
    assert_eq!(Vec::from_iter(runs.map(<[_]>::len)), [10; 4]);
    assert_eq!(
        BTreeSet::from_iter(deliveries.iter().map(|d| d.topic_partition().clone())).len(),
        4
    );
    // A batch that the next record did not fit into does not linger.
    deliveries.swap_remove(0).await.unwrap();
    producer.close().await.unwrap();
    assert!(rig.sent().iter().all(|batch| batch.record_count() == 10));
}

async fn partitions_added_later_are_used(kafka: &Kafka) {
    let often = Duration::from_millis(100);
    let rig = Rig::with(kafka, 1, |client| client.metadata_max_age(often)).await;
    let (watchful, unaware) = (rig.producer(), kafka.client().await.producer().build().unwrap());
    let place = async |producer: &klamm::Producer| {
        let written = producer.send(Record::to(&rig.topic).key("foobar")).await.unwrap();
        written.topic_partition().partition()
    };
    assert_eq!((place(&watchful).await, place(&unaware).await), (0, 0));

    kafka.client().await.admin().create_partitions(&rig.topic, 12).await.unwrap();
    eventually("the key moves to a new partition", async || place(&watchful).await == 6).await;
    // Naming a partition that it does not know makes a producer ask at once.
    assert_eq!(unaware.send(rig.record("x").partition(11)).await.unwrap().offset(), Some(0));
}

async fn acks_one_and_zero_write_without_idempotence(kafka: &Kafka) {
    for (acks, on_the_wire, offset) in [(Acks::Leader, 1, Some(0)), (Acks::None, 0, None)] {
        let rig = Rig::new(kafka, 1).await;
        let producer = rig.client.producer().idempotence(false).acks(acks).batch_bytes(1);
        let producer = producer.build().unwrap();
        assert_eq!(producer.send(rig.record(0)).await.unwrap().offset(), offset);
        rig.enqueue_all(&producer, 1..20).await;
        producer.close().await.unwrap();

        eventually("all is written", async || kafka.end_offset(&rig.topic, 0).await == 20).await;
        assert_eq!(rig.stored().await, numbers(0..20));
        assert_eq!(rig.proxy.exchanges_of("Produce")[0].request().body()["Acks"], on_the_wire);
        assert!(rig.sent().iter().all(|batch| batch.producer_id() == -1));
        assert!(rig.proxy.exchanges_of("InitProducerId").is_empty());
    }
}

async fn a_topic_is_created_only_on_request_and_only_for_a_record(kafka: &Kafka) {
    let mut rig = Rig::with(kafka, 1, |client| {
        client.unknown_topic_timeout(Duration::ZERO).metadata_max_age(Duration::from_millis(20))
    })
    .await;
    rig.topic = unique("created");
    let error = rig.producer().send(rig.record("refused")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnknownTopic);

    let producer = rig.client.producer().create_topics(true).build().unwrap();
    producer.send(rig.record("first")).await.unwrap();
    assert_eq!(rig.stored().await, ["first"]);

    let admin = kafka.client().await.admin();
    admin.delete_topic(&rig.topic).await.unwrap();
    let exists = async || admin.list_topics().await.unwrap().iter().any(|t| t.name == rig.topic);
    eventually("the topic is gone", async || !exists().await).await;
    let refreshes = rig.proxy.on("Metadata").always().delay_request(Duration::ZERO);
    refreshes.wait_times(5).await.unwrap();
    assert!(!exists().await, "a refresh brought the topic back");

    producer.send(rig.record("again")).await.unwrap();
    assert_eq!(rig.stored().await, ["again"]);
}

async fn first_records_share_one_look_up(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let producer = rig.producer();
    rig.proxy.clear();
    let sends = (0..100).map(|_| {
        let (producer, topic) = (producer.clone(), rig.topic.clone());
        async move { producer.send(Record::to(topic)).await.unwrap() }
    });
    assert_eq!(JoinSet::from_iter(sends).join_all().await.len(), 100);
    assert_eq!(rig.proxy.exchanges_of("Metadata").len(), 1);
}

#[tokio::test]
async fn keyless_records_spread_evenly_although_the_sender_keeps_up() {
    let rig = Rig::new(Kafka::shared(), 2).await;
    let producer = rig.lingering().batch_bytes(1200).build().unwrap();
    let mut counts = [0; 2];
    for _ in 0..40 {
        let delivery = producer.enqueue(Record::to(&rig.topic).value([0; 100])).await.unwrap();
        counts[delivery.topic_partition().partition() as usize] += 1;
        let full_batches = (counts[0] + counts[1]) / 10;
        let is_sent = async || rig.client.metrics().records_produced >= 10 * full_batches;
        protocol_tests::eventually("every full batch is written", is_sent).await;
    }
    assert_eq!(counts, [20, 20]);
}

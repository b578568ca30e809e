//! Short ways to stage a log and to read it.

use std::time::Duration;

use klamm::admin::{RawRequest, Recipient};
use klamm::wire::{Api, Batches, Value};
use klamm::{
    Client, Consumer, ConsumerBuilder, Error, GroupProtocol, Offset, Record, RecordStream, Records,
};
use klamm_fixtures::proxy::{Exchange, Proxy};
use protocol_tests::{Kafka, eventually, value_text};

pub(crate) const HOUR: Duration = Duration::from_secs(3_600);
/// Long enough for something that must not happen to show itself.
pub(crate) const MOMENT: Duration = Duration::from_millis(300);

/// A topic with `count` records in each partition, whose values are their offsets.
pub(crate) async fn filled(kafka: &Kafka, partitions: i32, count: i64) -> String {
    let topic = kafka.topic(partitions).await;
    for partition in 0..partitions {
        kafka.write(&topic, partition, 0..count).await;
    }
    topic
}

/// Writes `count` records of 1 kB, ten to a batch.
pub(crate) async fn write_bulk(kafka: &Kafka, topic: &str, partition: i32, count: usize) {
    let producer = kafka.client().await.producer().batch_bytes(10_500).build().unwrap();
    for _ in 0..count {
        let record = Record::to(topic).partition(partition).value(&[b'x'; 1_000][..]);
        producer.enqueue(record).await.unwrap();
    }
    producer.close().await.unwrap();
}

pub(crate) async fn proxied(kafka: &Kafka) -> (Proxy, Client) {
    let proxy = kafka.proxy().await;
    let client = Client::connect(proxy.bootstrap()).await.unwrap();
    (proxy, client)
}

pub(crate) async fn member(kafka: &Kafka, group: &str, protocol: GroupProtocol) -> ConsumerBuilder {
    let builder = kafka.client().await.consumer().group(group).group_protocol(protocol);
    builder.heartbeat_interval(Duration::from_millis(100)).auto_commit_interval(HOUR)
}

pub(crate) async fn ask(client: &Client, api: &str, body: Value) -> Value {
    let (admin, request) =
        (client.admin(), |api, body| RawRequest::new(Api::from_name(api).unwrap(), body));
    // With ZooKeeper, a broker does not pass a change on to the controller.
    let recipient = if cfg!(before_kafka_3_0) {
        let cluster = admin.request(request("Metadata", Value::empty())).await.unwrap().body;
        Recipient::Broker(cluster["ControllerId"].as_int().unwrap() as i32)
    } else {
        Recipient::Any
    };
    let (request, mut reply) = (request(api, body).to(recipient), Value::Null);
    // With ZooKeeper, a deleted topic keeps its name for a moment longer.
    eventually("the name is free", async || {
        reply = admin.request(request.clone()).await.unwrap().body;
        !reply.contains("ErrorCode", Value::from(36))
    })
    .await;
    assert!(reply.find_all("ErrorCode").iter().all(|code| **code == 0), "{reply:?}");
    reply
}

pub(crate) async fn next(consumer: &mut Consumer) -> Records {
    consumer.next().await.unwrap().expect("more records")
}

pub(crate) fn offsets(records: &Records) -> Vec<i64> {
    records.iter().map(|record| record.offset()).collect()
}

/// The values of at least `count` more records.
pub(crate) async fn values(consumer: &mut Consumer, count: usize) -> Vec<String> {
    let mut values = Vec::new();
    while values.len() < count {
        values.extend(next(consumer).await.iter().map(|record| value_text(record.value())));
    }
    values
}

/// The offsets up to the consumer's stop.
pub(crate) async fn rest(consumer: &mut Consumer) -> Vec<i64> {
    let mut all = Vec::new();
    while let Some(records) = consumer.next().await.unwrap() {
        all.extend(offsets(&records));
    }
    all
}

/// The offsets that these settings give for partition 0, up to its end.
pub(crate) async fn read_to_end(builder: ConsumerBuilder, topic: &str) -> Vec<i64> {
    rest(&mut builder.stop_at(Offset::End).assign([(topic, 0)]).await.unwrap()).await
}

pub(crate) async fn failure(consumer: &mut Consumer) -> Error {
    consumer.next().await.unwrap_err()
}

pub(crate) async fn assert_silent(consumer: &mut Consumer) {
    let outcome = tokio::time::timeout(MOMENT, consumer.next()).await;
    assert!(outcome.is_err(), "{outcome:?}");
}

pub(crate) async fn next_offset(stream: &mut RecordStream) -> i64 {
    stream.try_next().await.unwrap().expect("a record").offset()
}

/// Waits until the consumer has heard of all its partitions.
pub(crate) async fn prefetched(consumer: &Consumer, partitions: usize) {
    eventually("all partitions are fetched", async || consumer.lag().len() == partitions).await;
}

/// Waits until a fetch from this offset has reached the broker.
pub(crate) async fn fetching_from(proxy: &Proxy, offset: i64) -> Exchange {
    let is_it = |exchange: &Exchange| exchange.request().body().contains("FetchOffset", offset);
    proxy.wait_for(is_it).await.unwrap()
}

/// The partition and base offset of each whole batch that a broker has sent.
pub(crate) fn batches_sent(proxy: &Proxy) -> Vec<(i64, i64)> {
    let mut sent = Vec::new();
    for answer in proxy.exchanges_of("Fetch").iter().filter_map(Exchange::answer) {
        let topics = answer.body().find_all("Partitions");
        for data in topics.iter().flat_map(|partitions| partitions.as_array().unwrap()) {
            let bytes = data["Records"].as_bytes().unwrap_or_default().to_vec();
            let partition = data["PartitionIndex"].as_int().unwrap();
            sent.extend(
                Batches::new(bytes.into()).map(|batch| (partition, batch.unwrap().base_offset())),
            );
        }
    }
    sent
}

/// A compacted topic whose records are at [`COMPACTED`]. Its first batch, 0 to 3, has lost a middle
/// and its last record. Its second, 4 and 5, has lost all.
pub(crate) async fn compacted(kafka: &Kafka) -> String {
    let settings = [
        ("cleanup.policy", "compact"),
        ("segment.ms", "60000"),
        ("min.cleanable.dirty.ratio", "0"),
    ];
    let (topic, client) = (kafka.topic_with(1, &settings).await, kafka.client().await);
    let producers = [(); 2]
        .map(|()| client.producer().linger(HOUR).delivery_timeout(2 * HOUR).build().unwrap());
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    // Only a closed segment is compacted, and the late time of the last record closes the first.
    for (producer, keys, time) in [(0, "abcd", 0), (0, "ef", 0), (1, "bdef", 0), (1, "z", 120_000)]
    {
        for key in keys.as_bytes().chunks(1) {
            let record = Record::to(&topic).key(key).value(key).timestamp(now - 120_000 + time);
            producers[producer].enqueue(record).await.unwrap();
        }
        producers[producer].flush().await.unwrap();
    }
    let is_compacted = async || read_to_end(client.consumer(), &topic).await == COMPACTED;
    eventually("the log is compacted", is_compacted).await;
    topic
}

pub(crate) const COMPACTED: [i64; 7] = [0, 2, 6, 7, 8, 9, 10];

/// Changes the first batches in a Produce request or a Fetch reply.
pub(crate) fn edit_batches(body: &mut Value, edit: impl Fn(&mut Vec<u8>)) {
    if let Some(Value::Bytes(bytes)) = body.find_all_mut("Records").into_iter().next() {
        edit(bytes);
    }
}

pub(crate) fn damage_last_byte(body: &mut Value) {
    edit_batches(body, |bytes| bytes.last_mut().into_iter().for_each(|byte| *byte ^= 1));
}

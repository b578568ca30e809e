//! Putting transactions and groups into known states, through the library.

use std::sync::LazyLock;
use std::time::Duration;

use klamm::admin::Admin;
use klamm::{Client, Consumer, OwnedTransaction, Record, TopicPartition};
use protocol_tests::Kafka;
use tokio::runtime::Runtime;

use crate::harness::{KAFKA, eventually};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// What this starts keeps running in the background.
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(protocol_tests::within(future))
}

pub(crate) fn client() -> Client {
    block_on(Client::connect(KAFKA.bootstrap())).unwrap()
}

pub(crate) fn admin() -> Admin {
    client().admin()
}

/// Writes one batch to partition 0, in no transaction. A record may be `key=value`.
pub(crate) fn write(topic: &str, records: &[&str]) {
    let producer = client().producer().linger(Duration::from_secs(10));
    block_on(async {
        let producer = producer.build().unwrap();
        for text in records {
            let record = Record::to(topic).partition(0);
            let record = match text.split_once('=') {
                Some((key, value)) => record.key(key).value(value),
                None => record.value(*text),
            };
            producer.enqueue(record).await.unwrap();
        }
        producer.close().await.unwrap();
    });
}

/// A transaction with these values in partition 0.
pub(crate) fn begin(topic: &str, id: &str, values: &[&str]) -> OwnedTransaction {
    let producer = client().producer().transaction_timeout(Duration::from_secs(600));
    block_on(async {
        let tx = producer.transactional(id).await.unwrap().begin_owned().await.unwrap();
        for value in values {
            tx.send(Record::to(topic).partition(0).value(*value)).await.unwrap();
        }
        tx
    })
}

/// Ends it, and waits for its marker in partition 0.
pub(crate) fn end(topic: &str, tx: OwnedTransaction, commit: bool) {
    let before = high_watermark(topic);
    block_on(async { if commit { tx.commit().await } else { tx.abort().await } }).1.unwrap();
    eventually("the marker is written", || high_watermark(topic) > before);
}

pub(crate) fn high_watermark(topic: &str) -> i64 {
    let name = TopicPartition::new(topic, 0);
    block_on(admin().watermarks([&name])).unwrap()[&name].high
}

/// A member that has got records of the topic, and holds all its partitions.
pub(crate) fn member(group: &str, topic: &str) -> Consumer {
    let consumer = client().consumer().group(group);
    block_on(async {
        let mut consumer = consumer.subscribe([topic]).await.unwrap();
        consumer.next().await.unwrap();
        consumer
    })
}

/// A topic, on a broker of its own, with a transaction that hangs and then the record `behind`.
pub(crate) struct Hanging {
    pub(crate) kafka: &'static Kafka,
    pub(crate) topic: String,
    pub(crate) id: String,
    pub(crate) offset: i64,
}

impl Hanging {
    pub(crate) fn stage() -> Self {
        let (kafka, id) = (Kafka::unverifying(), protocol_tests::unique("tx"));
        block_on(async {
            let topic = kafka.topic(1).await;
            let offset = kafka.hang_a_transaction(&topic, &id).await;
            kafka.write(&topic, 0, ["behind"]).await;
            Self { kafka, topic, id, offset }
        })
    }

    pub(crate) fn assert_freed(&self) {
        assert_eq!(block_on(self.kafka.committed_values(&self.topic)), ["behind"]);
    }
}

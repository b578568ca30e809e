//! A broker that is far away: what grows with the round trip, and that nothing is lost over it.

use std::time::Duration;

use klamm::{Client, ErrorCode, GroupIdentity, Isolation, Offset, Producer, Record};
use klamm_fixtures::Proxy;
use protocol_tests::{Kafka, eventually, on_kafka, under_both_transaction_protocols, unique};

const ROUND_TRIP: Duration = Duration::from_millis(200);
const RECORDS: usize = 2_000;
const BATCH_BYTES: usize = 256 << 10;
/// Less than the records take, or all batches would be made before the first reply.
const BUFFER_BYTES: usize = 6 << 20;

on_kafka!(
    batches_and_fetches_grow_unless_their_sizes_are_given,
    batches_stop_growing_once_a_topic_has_refused_one,
);
under_both_transaction_protocols!(offsets_go_beside_the_records_and_fail_with_them);

/// Rules that the proxy has already come first.
async fn distant(proxy: &Proxy) -> Client {
    proxy.on_any().always().delay_reply(ROUND_TRIP);
    Client::connect(proxy.bootstrap()).await.unwrap()
}

/// Writes 20 MB, and gives the size of the largest request.
async fn write(kafka: &Kafka, proxy: &Proxy, producer: Producer, topic: &str) -> usize {
    proxy.clear();
    for number in 0..RECORDS {
        producer.enqueue(Record::to(topic).value(format!("{number:10000}"))).await.unwrap();
    }
    producer.close().await.unwrap();
    let stored = kafka.all_values(topic).await;
    assert!(stored.iter().map(|value| value.trim().parse::<usize>().unwrap()).eq(0..RECORDS));
    let sent = proxy.exchanges_of("Produce");
    sent.iter().map(|it| it.request().frame().encode().len()).max().unwrap()
}

async fn batches_and_fetches_grow_unless_their_sizes_are_given(kafka: &Kafka) {
    let proxy = kafka.proxy().await;
    let client = distant(&proxy).await;
    for is_given in [true, false] {
        let (topic, mut producer) =
            (kafka.topic(1).await, client.producer().buffer_bytes(BUFFER_BYTES));
        let mut consumer = client.consumer().stop_at(Offset::End);
        if is_given {
            producer = producer.batch_bytes(BATCH_BYTES);
            consumer = consumer.fetch_max_bytes(4 << 20);
        }
        let largest = write(kafka, &proxy, producer.build().unwrap(), &topic).await;
        assert_eq!(largest < BATCH_BYTES + 1_000, is_given, "{largest}");

        let (mut consumer, mut count) = (consumer.subscribe([&topic]).await.unwrap(), 0);
        while let Some(records) = consumer.next().await.unwrap() {
            count += records.len();
            assert!(client.metrics().consumer_buffer_bytes <= 32 << 20);
        }
        let fetches = proxy.exchanges_of("Fetch");
        let largest =
            fetches.iter().filter_map(|it| Some(it.answer()?.frame().encode().len())).max();
        assert_eq!((count, largest < Some(5 << 20)), (RECORDS, is_given), "{largest:?}");
    }
}

async fn batches_stop_growing_once_a_topic_has_refused_one(kafka: &Kafka) {
    let proxy = kafka.proxy().await;
    let topic = kafka.topic_with(1, &[("max.message.bytes", "600000")]).await;
    let producer = distant(&proxy).await.producer().buffer_bytes(BUFFER_BYTES);
    write(kafka, &proxy, producer.build().unwrap(), &topic).await;
    let sent = proxy.exchanges_of("Produce");
    let answers = sent.iter().filter_map(|it| it.answer());
    assert!(answers.flat_map(|it| it.errors()).any(|code| code == ErrorCode::MESSAGE_TOO_LARGE));
    let last_full = sent[sent.len() - 2].request().frame().encode().len();
    assert!(last_full < BATCH_BYTES + 1_000, "{last_full}");
}

async fn offsets_go_beside_the_records_and_fail_with_them(kafka: &Kafka) {
    for fails in [true, false] {
        let (proxy, topic, group) = (kafka.proxy().await, kafka.topic(1).await, unique("group"));
        let held = proxy.on("Produce").hold_request();
        let producer = distant(&proxy).await.producer().transactional(unique("id")).await;
        let mut producer = producer.unwrap();
        let mut tx = producer.begin().await.unwrap();
        // A compacted topic refuses a record with no key.
        let policy = if fails { "compact" } else { "delete" };
        let output = kafka.topic_with(1, &[("cleanup.policy", policy)]).await;
        tx.enqueue(Record::to(&output).value("tea")).await.unwrap();
        tx.add_offsets(GroupIdentity::outside(&group), [((&*topic, 0), 7)]);
        let release = async {
            let are_taken = async || {
                let commits = proxy.exchanges_of("TxnOffsetCommit");
                commits.iter().filter_map(|it| it.reply()).any(|it| it.errors().is_empty())
            };
            eventually("the offsets are in the transaction", are_taken).await;
            held.wait().await.unwrap();
            assert!(proxy.exchanges_of("EndTxn").is_empty());
            held.release();
        };
        let (committed, ()) = tokio::join!(tx.commit(), release);
        assert_eq!(committed.is_err(), fails, "{committed:?}");
        let is_stored =
            async || kafka.committed_offset(&group, &topic, 0).await == (!fails).then_some(7);
        eventually("the offset has the transaction's fate", is_stored).await;
        assert_eq!(kafka.read(&output, Isolation::ReadCommitted).await.len(), usize::from(!fails));
    }
}

use klamm::{Client, ErrorCode, Record};
use protocol_tests::{Kafka, eventually, on_kafka, unique};

on_kafka!(
    records_bytes_and_buffers_are_counted,
    retries_and_failures_are_counted,
    transactions_are_counted_and_timed,
    a_consumer_reports_its_lag_until_it_closes,
);

async fn records_bytes_and_buffers_are_counted(kafka: &Kafka) {
    let (proxy, topic) = (kafka.proxy().await, kafka.topic(1).await);
    let client = Client::connect(proxy.bootstrap()).await.unwrap();
    let producer = client.producer().build().unwrap();
    let hold = proxy.on("Produce").hold_reply();
    for _ in 0..3 {
        producer.enqueue(Record::to(&topic).value(vec![7; 1000])).await.unwrap();
    }
    hold.wait().await.unwrap();
    let waiting = client.metrics();
    assert!(waiting.producer_buffer_bytes >= 3000 && waiting.records_produced == 0, "{waiting:?}");

    hold.release();
    producer.close().await.unwrap();
    let metrics = client.metrics();
    assert_eq!((metrics.records_produced, metrics.producer_buffer_bytes), (3, 0));
    let exchanges = proxy.exchanges();
    let sent = exchanges.iter().map(|it| it.request().frame().encode().len() as u64);
    let received = exchanges.iter().map(|it| it.reply().unwrap().frame().encode().len() as u64);
    assert_eq!((metrics.bytes_sent, metrics.bytes_received), (sent.sum(), received.sum()));
    assert_eq!(metrics.connections, proxy.exchanges_of("ApiVersions").len() as u64);
    assert!(metrics.request_latency.count > 0 && !metrics.request_latency.mean().is_zero());
}

async fn retries_and_failures_are_counted(kafka: &Kafka) {
    let (proxy, topic) = (kafka.proxy().await, kafka.topic(1).await);
    let client = Client::connect(proxy.bootstrap()).await.unwrap();
    let producer = client.producer().build().unwrap();
    producer.send(Record::to(&topic).value("warm")).await.unwrap();
    let before = client.metrics();

    proxy.on("Produce").times(2).refuse(ErrorCode::NOT_ENOUGH_REPLICAS);
    producer.send(Record::to(&topic).value("third time")).await.unwrap();
    proxy.on("Produce").refuse(ErrorCode::INVALID_RECORD);
    producer.send(Record::to(&topic).value("never")).await.unwrap_err();
    let after = client.metrics();
    assert_eq!(after.retries - before.retries, 2);
    assert_eq!((after.records_produced, after.records_failed), (2, 1));
}

async fn transactions_are_counted_and_timed(kafka: &Kafka) {
    let (client, topic) = (kafka.client().await, kafka.topic(1).await);
    let mut producer = client.producer().transactional(unique("tx")).await.unwrap();
    for commits in [true, false, true] {
        let tx = producer.begin().await.unwrap();
        tx.send(Record::to(&topic).value("a")).await.unwrap();
        if commits { tx.commit().await.map(drop) } else { tx.abort().await }.unwrap();
    }
    let metrics = client.metrics();
    assert_eq!((metrics.transactions_committed, metrics.transactions_aborted), (2, 1));
    let latency = metrics.commit_latency;
    assert!(latency.count == 2 && latency.mean() <= latency.max && latency.max < latency.total);
}

async fn a_consumer_reports_its_lag_until_it_closes(kafka: &Kafka) {
    let (client, topic) = (kafka.client().await, kafka.topic(1).await);
    kafka.write(&topic, 0, 0..5).await;
    let mut consumer = client.consumer().group(unique("group")).subscribe([&topic]).await.unwrap();
    let mut read = 0;
    while read < 5 {
        read += consumer.next().await.unwrap().unwrap().len();
    }
    let metrics = client.metrics();
    assert_eq!((metrics.records_consumed, metrics.handovers), (5, 1));

    kafka.write(&topic, 0, 0..3).await;
    eventually("the unread records show", async || {
        let metrics = client.metrics();
        metrics.lag == 3 && metrics.consumer_buffer_bytes > 0
    })
    .await;
    consumer.close().await.unwrap();
    eventually("nothing is left", async || {
        let metrics = client.metrics();
        (metrics.lag, metrics.consumer_buffer_bytes) == (0, 0)
    })
    .await;
}

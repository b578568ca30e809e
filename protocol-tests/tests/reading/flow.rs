//! Fetching ahead: once, fairly, and without waiting for the wrong thing.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use klamm::{
    Compression, ConsumerBuilder, Offset, PartitionStream, Partitions, Record, TopicPartition,
};
use protocol_tests::{Kafka, eventually, on_kafka, within};

use crate::support::*;

on_kafka!(
    nothing_is_fetched_twice,
    partitions_and_topics_take_turns,
    nothing_waits_out_a_long_poll,
    seeks_and_rewinds_keep_their_connections,
    a_busy_partition_is_not_slowed_by_an_idle_one,
    a_full_buffer_sends_no_fetches,
    a_paused_partition_does_not_starve_the_others,
    a_delayed_partition_does_not_starve_the_others,
    stalled_streams_do_not_starve_the_others,
    a_slow_stream_does_not_starve_the_others,
);

const SMALL_BUFFER: usize = 200_000;

async fn bulky(kafka: &Kafka, partitions: i32, count: usize) -> String {
    let topic = kafka.topic(partitions).await;
    for partition in 0..partitions {
        write_bulk(kafka, &topic, partition, count).await;
    }
    topic
}

async fn nothing_is_fetched_twice(kafka: &Kafka) {
    let ((proxy, client), topic) = (proxied(kafka).await, bulky(kafka, 4, 300).await);
    let builder = client.consumer().buffer_bytes(SMALL_BUFFER).max_poll_records(7);
    let mut consumer = builder.stop_at(Offset::End).subscribe([&topic]).await.unwrap();
    let mut positions = [0; 4];
    while let Some(records) = consumer.next().await.unwrap() {
        for record in &records {
            assert_eq!(record.offset(), positions[record.partition() as usize]);
            positions[record.partition() as usize] += 1;
        }
        // The application is slower than the fetcher, so the buffer fills.
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    let sent = batches_sent(&proxy);
    assert_eq!((positions, sent.len()), ([300; 4], BTreeSet::from_iter(&sent).len()));
    assert!(proxy.exchanges_of("Fetch").len() > 10);
}

async fn partitions_and_topics_take_turns(kafka: &Kafka) {
    let topics = [bulky(kafka, 4, 500).await, bulky(kafka, 2, 500).await];
    for has_session in [true, false] {
        let (proxy, client) = proxied(kafka).await;
        if !has_session {
            proxy.on("Fetch").always().rewrite_request(|body| body.set("SessionEpoch", -1));
        }
        let builder = client.consumer().buffer_bytes(SMALL_BUFFER).start_at(Offset::At(0));
        let mut stream = builder.subscribe(&topics).await.unwrap().into_stream();
        let mut counts = BTreeMap::<TopicPartition, usize>::new();
        for _ in 0..1_500 {
            let record = stream.try_next().await.unwrap().unwrap();
            *counts.entry(record.topic_partition().clone()).or_default() += 1;
        }
        assert!(
            counts.len() == 6 && counts.values().all(|n| (150..=350).contains(n)),
            "{counts:?}"
        );
    }
}

async fn nothing_waits_out_a_long_poll(kafka: &Kafka) {
    let ((proxy, client), topic) = (proxied(kafka).await, kafka.topic(2).await);
    kafka.write(&topic, 0, 0..3).await;
    let builder = client.consumer().fetch_max_wait(HOUR).start_at(Offset::At(0));
    let mut consumer = builder.subscribe([&topic]).await.unwrap();
    let poll_is_waiting = async |offset| {
        fetching_from(&proxy, offset).await;
        proxy.clear();
    };
    let records = next(&mut consumer).await;

    poll_is_waiting(3).await;
    records.nack(1, Duration::ZERO).unwrap();
    assert_eq!(values(&mut consumer, 2).await, ["1", "2"]);

    poll_is_waiting(3).await;
    consumer.seek((&topic, 0), Offset::BeforeEnd(1)).unwrap();
    assert_eq!(values(&mut consumer, 1).await, ["2"]);

    // This ends the poll, and the next one is for the other partition alone.
    poll_is_waiting(3).await;
    consumer.pause((&topic, 0));
    kafka.write(&topic, 1, ["other"]).await;
    assert_eq!(values(&mut consumer, 1).await, ["other"]);
    poll_is_waiting(1).await;
    kafka.write(&topic, 0, ["3"]).await;
    consumer.resume((&topic, 0));
    assert_eq!(values(&mut consumer, 1).await, ["3"]);

    // The same for a partition that still has records to hand out when it is resumed.
    kafka.write(&topic, 0, ["4"]).await;
    poll_is_waiting(5).await;
    consumer.pause((&topic, 0));
    kafka.write(&topic, 1, ["other"]).await;
    assert_eq!(values(&mut consumer, 1).await, ["other"]);
    poll_is_waiting(2).await;
    kafka.write(&topic, 0, ["5"]).await;
    consumer.resume((&topic, 0));
    let is_fetched = async || consumer.lag().into_values().eq([2, 0]);
    eventually("5 is fetched while 4 is still buffered", is_fetched).await;
    assert_eq!(values(&mut consumer, 2).await, ["4", "5"]);
}

async fn seeks_and_rewinds_keep_their_connections(kafka: &Kafka) {
    let ((proxy, client), topic) = (proxied(kafka).await, filled(kafka, 1, 3).await);
    let mut consumer = client.consumer().fetch_max_wait(HOUR).subscribe([&topic]).await.unwrap();
    let mut records = next(&mut consumer).await;
    let connections = proxy.connections();
    for round in 0..10 {
        fetching_from(&proxy, 3).await;
        proxy.clear();
        if round % 2 == 0 {
            consumer.seek((&topic, 0), Offset::At(0)).unwrap();
        } else {
            records.nack(0, Duration::ZERO).unwrap();
        }
        records = next(&mut consumer).await;
        assert_eq!(offsets(&records), [0, 1, 2]);
    }
    assert_eq!(proxy.connections(), connections);
}

async fn a_busy_partition_is_not_slowed_by_an_idle_one(kafka: &Kafka) {
    let ((proxy, client), topic) = (proxied(kafka).await, kafka.topic(2).await);
    write_bulk(kafka, &topic, 0, 300).await;
    let builder = client.consumer().partition_fetch_bytes(11_000).start_at(Offset::At(0));
    let mut consumer = builder.max_poll_records(10).subscribe([&topic]).await.unwrap();
    // While the busy partition is full, the idle one is still looked after, but never waited for.
    let checks = proxy.on("Fetch").with("MaxWaitMs", 0).always().delay_request(Duration::ZERO);
    checks.wait_times(3).await.unwrap();
    let times = Vec::from_iter(checks.exchanges().iter().map(|check| check.request().instant()));
    assert!(times[2] - times[0] >= Duration::from_millis(20), "the checks spin");
    kafka.write(&topic, 1, ["news"]).await;
    eventually("the news is fetched", async || consumer.lag()[&(&topic, 1).into()] == 1).await;
    assert!(values(&mut consumer, 20).await.contains(&"news".into()));

    let connections = proxy.connections();
    values(&mut consumer, 250).await;
    assert_eq!(proxy.connections(), connections);
}

#[test]
fn large_batches_are_decoded_off_the_executor_and_keep_their_order() {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.max_blocking_threads(1).enable_all().build().unwrap();
    runtime.block_on(within(read_with_one_blocking_thread(Kafka::shared())));
}

async fn read_with_one_blocking_thread(kafka: &Kafka) {
    let (client, topic) = (kafka.client().await, kafka.topic(1).await);
    let producer = client.producer().compression(Compression::Gzip).build().unwrap();
    for _ in 0..3 {
        // It must shrink to be sent compressed, and yet stay large.
        let text = String::from_iter((0..200_000).map(|_| fastrand::alphanumeric()));
        producer.send(Record::to(&topic).value(text)).await.unwrap();
    }
    let mut consumer = client.consumer().stop_at(Offset::End).subscribe([&topic]).await.unwrap();
    prefetched(&consumer, 1).await;
    // While the only blocking thread is taken, records could come from the executor alone.
    let (release, released) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || released.recv());
    let first =
        std::future::poll_fn(|context| Poll::Ready(pin!(consumer.next()).poll(context))).await;
    assert!(first.is_pending(), "the executor decoded a batch");
    // The batch at offset 0 is decoded after the seek, and must be discarded.
    consumer.seek((&topic, 0), Offset::At(1)).unwrap();
    drop(release);
    assert_eq!(rest(&mut consumer).await, [1, 2]);
}

async fn a_full_buffer_sends_no_fetches(kafka: &Kafka) {
    let ((proxy, client), topic) = (proxied(kafka).await, bulky(kafka, 8, 100).await);
    let builder = client.consumer().buffer_bytes(SMALL_BUFFER);
    let _consumer = builder.subscribe([&topic]).await.unwrap();
    let is_full = async || client.metrics().consumer_buffer_bytes > SMALL_BUFFER as u64 / 2;
    eventually("the buffer is full", is_full).await;
    proxy.clear();
    // No event marks a fetch that is not sent.
    tokio::time::sleep(2 * MOMENT).await;
    assert_eq!(proxy.exchanges_of("Fetch").len(), 0);
    assert!(client.metrics().consumer_buffer_bytes <= SMALL_BUFFER as u64);
}

/// A topic whose partitions from 1 on have filled the buffer before partition 0 gets 300 records.
async fn crowded<T>(
    kafka: &Kafka,
    start: impl AsyncFnOnce(ConsumerBuilder, &str) -> T,
) -> (String, T) {
    let (topic, client) = (kafka.topic(9).await, kafka.client().await);
    for partition in 1..9 {
        write_bulk(kafka, &topic, partition, 50).await;
    }
    let builder = client.consumer().buffer_bytes(SMALL_BUFFER).start_at(Offset::At(0));
    let started = start(builder, &topic).await;
    let is_full = async || client.metrics().consumer_buffer_bytes > SMALL_BUFFER as u64 / 4;
    eventually("the buffer fills", is_full).await;
    write_bulk(kafka, &topic, 0, 300).await;
    (topic, started)
}

async fn a_paused_partition_does_not_starve_the_others(kafka: &Kafka) {
    let (topic, mut consumer) =
        crowded(kafka, async |builder, topic| builder.subscribe([topic]).await.unwrap()).await;
    (1..9).for_each(|partition| consumer.pause((&topic, partition)));
    assert_eq!(values(&mut consumer, 300).await.len(), 300);
    (1..9).for_each(|partition| consumer.resume((&topic, partition)));
    assert_eq!(values(&mut consumer, 400).await.len(), 400);
    assert_silent(&mut consumer).await;
}

async fn a_delayed_partition_does_not_starve_the_others(kafka: &Kafka) {
    let (_, consumer) =
        crowded(kafka, async |builder, topic| builder.subscribe([topic]).await.unwrap()).await;
    let (mut stream, mut position) = (consumer.into_stream(), 0);
    while position < 300 {
        let record = stream.try_next().await.unwrap().unwrap();
        if record.partition() == 0 {
            assert_eq!(record.offset(), position);
            position += 1;
        } else {
            assert!(record.offset() == 0 && record.nack(HOUR));
        }
    }
}

async fn all_streams(builder: ConsumerBuilder, topic: &str) -> (Partitions, Vec<PartitionStream>) {
    let mut partitions = builder.subscribe([topic]).await.unwrap().into_partitions();
    let mut streams = Vec::new();
    while streams.len() < partitions.assignment().len() {
        streams.push(partitions.try_next().await.unwrap().unwrap());
    }
    (partitions, streams)
}

async fn expect_offsets(stream: &mut PartitionStream, count: i64) {
    let mut read = Vec::new();
    while read.len() < count as usize {
        read.extend(offsets(&stream.try_next().await.unwrap().unwrap()));
    }
    assert_eq!(read, Vec::from_iter(0..count));
}

async fn stalled_streams_do_not_starve_the_others(kafka: &Kafka) {
    let (_, (_partitions, mut streams)) = crowded(kafka, all_streams).await;
    expect_offsets(&mut streams[0], 300).await;
    for stream in &mut streams[1..] {
        expect_offsets(stream, 50).await;
    }
}

async fn a_slow_stream_does_not_starve_the_others(kafka: &Kafka) {
    let (topic, client) = (bulky(kafka, 2, 2_000).await, kafka.client().await);
    let builder = client.consumer().buffer_bytes(SMALL_BUFFER).max_poll_records(1);
    let (_partitions, mut streams) = all_streams(builder, &topic).await;
    let [slow, fast] = &mut streams[..] else { unreachable!() };
    let crawl = async {
        while slow.try_next().await.unwrap().is_some() {
            tokio::time::sleep(MOMENT).await;
        }
    };
    tokio::select! {
        () = crawl => panic!("the slow stream ended"),
        () = expect_offsets(fast, 2_000) => {}
    }
}

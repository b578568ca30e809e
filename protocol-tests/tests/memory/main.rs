//! The real heap: how much a consumer or a service holds, and how often records make the client allocate.
//!
//! The allocator counts for the whole process, so these tests have a binary of their own, take
//! turns, and use no proxy. `--nocapture` shows the figures.

mod services;

use std::alloc::System;
use std::hint::black_box;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use cap::Cap;
use klamm::admin::NewTopic;
use klamm::{AckMode, Client, Compression, ConsumerBuilder, Header, Offset, Record};
use klamm_fixtures::Sandbox;
use protocol_tests::{Kafka, PATIENCE, eventually, within};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static HEAP: Cap<&StatsAlloc<System>> = Cap::new(&INSTRUMENTED_SYSTEM, usize::MAX);

const MIB: usize = 1 << 20;
const PARTITIONS: i32 = 1_000;

/// Opening a thousand logs can keep a broker from its heartbeats for a long time.
static KAFKA: LazyLock<Kafka> =
    LazyLock::new(|| Kafka::start(Sandbox::builder().set("broker.session.timeout.ms", "600000")));

fn alone(test: impl AsyncFnOnce(&Kafka)) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(test(&KAFKA));
}

/// The most that the heap grows by during the work.
async fn peak_growth(work: impl Future<Output = ()>) -> usize {
    // The allocator's peak cannot be reset, so untouched ballast lifts the heap up to it.
    let ballast = black_box(Vec::<u8>::with_capacity(HEAP.max_allocated() - HEAP.allocated()));
    let before = HEAP.allocated();
    within(work).await;
    let growth = HEAP.max_allocated() - before;
    eventually("the client has let go of it", async || HEAP.allocated() < before + MIB).await;
    drop(ballast);
    growth
}

async fn allocations(work: impl Future<Output = ()>) -> usize {
    let count =
        || INSTRUMENTED_SYSTEM.stats().allocations + INSTRUMENTED_SYSTEM.stats().reallocations;
    let before = count();
    within(work).await;
    count() - before
}

/// Writes batches of ten records of 1 kB to each partition.
async fn fill(kafka: &Kafka, topic: &str, batches: usize, compression: Compression) {
    let producer = kafka.client().await.producer().compression(compression).batch_bytes(10_500);
    let producer =
        producer.linger(Duration::from_secs(1)).delivery_timeout(4 * PATIENCE).build().unwrap();
    let topic = producer.topic(topic).await.unwrap();
    for partition in (0..batches).flat_map(|_| 0..PARTITIONS) {
        for _ in 0..10 {
            let record = Record::to(&topic).partition(partition).value(&[b'x'; 1_000][..]);
            producer.enqueue(record).await.unwrap();
        }
    }
    producer.close_within(4 * PATIENCE).await.unwrap();
}

/// Lets the buffer fill, and then reads everything with a pause after each call.
async fn read_slowly(kafka: &Kafka, topic: &str, buffer: usize, expected: usize) {
    let client = kafka.client().await;
    let builder = client.consumer().buffer_bytes(buffer).stop_at(Offset::End);
    let (mut consumer, mut count) = (builder.subscribe([topic]).await.unwrap(), 0);
    let is_full = async || client.metrics().consumer_buffer_bytes as usize > buffer / 2;
    eventually("the buffer fills", is_full).await;
    tokio::time::sleep(Duration::from_millis(500)).await;
    while let Some(records) = consumer.next().await.unwrap() {
        tokio::time::sleep(Duration::from_millis(10)).await;
        count += records.len();
    }
    consumer.close().await.unwrap();
    assert_eq!(count, expected);
}

#[test]
fn a_slow_reader_of_a_thousand_partitions_stays_within_its_buffer() {
    alone(async |kafka| {
        let (topic, client) = ("wide", Client::builder().bootstrap(kafka.bootstrap()));
        let admin = client.operation_timeout(4 * PATIENCE).connect().await.unwrap().admin();
        let new = NewTopic::new(topic).partitions(PARTITIONS).config("segment.index.bytes", "4096");
        admin.create_topic(new).await.unwrap();
        fill(kafka, topic, 6, Compression::None).await;
        fill(kafka, topic, 1, Compression::Lz4).await;
        // A small buffer has no slack for what each partition costs beside its records.
        for (buffer, bookkeeping) in [(32 * MIB, 0), (8 * MIB, 2 * MIB)] {
            let peak = peak_growth(read_slowly(kafka, topic, buffer, 70_000)).await;
            println!(
                "buffer_bytes {} MiB: the heap grew by {:.1} MiB",
                buffer / MIB,
                peak as f64 / MIB as f64
            );
            assert!(
                (buffer / 2..=buffer + bookkeeping).contains(&peak),
                "{peak} bytes for a buffer of {buffer}"
            );
        }
    });
}

#[test]
fn the_last_records_of_large_batches_do_not_keep_those_batches_alive() {
    const WIDTH: i32 = 200;
    alone(async |kafka| {
        let client = kafka.client().await;
        for compression in [Compression::Lz4, Compression::None] {
            let (topic, value) = (kafka.topic(WIDTH).await, vec![b'x'; 100_000]);
            let producer = client.producer().compression(compression).batch_bytes(1_000_000);
            let producer = producer.linger(Duration::from_secs(60)).build().unwrap();
            for partition in 0..WIDTH {
                for value in [&value[..]; 5].into_iter().chain([&b"last"[..]]) {
                    let record = Record::to(&topic).partition(partition).value(value);
                    producer.enqueue(record).await.unwrap();
                }
                producer.flush().await.unwrap();
            }
            producer.close().await.unwrap();

            let peak = peak_growth(async {
                let consumer = kafka.client().await.consumer().buffer_bytes(8 * MIB);
                let consumer = consumer.start_at(Offset::BeforeEnd(1)).stop_at(Offset::End);
                let (mut consumer, mut kept) =
                    (consumer.subscribe([&topic]).await.unwrap(), vec![]);
                while let Some(records) = consumer.next().await.unwrap() {
                    kept.extend(records.iter().map(|record| record.into_owned()));
                }
                assert_eq!(kept.len(), WIDTH as usize);
            });
            let peak = peak.await;
            println!(
                "tails of 100 MB, {compression}: the heap grew by {:.1} MiB",
                peak as f64 / MIB as f64
            );
            assert!(peak <= 10 * MIB, "{peak} bytes with {compression}");
        }
    });
}

const RECORDS: usize = 100_000;

#[track_caller]
fn assert_none_per_record(what: &str, allocations: usize) {
    println!("{what}: {allocations} allocations for {RECORDS} records");
    assert!(allocations < RECORDS / 20, "{what} made {allocations} allocations");
}

#[test]
fn records_cost_no_allocation_each() {
    alone(async |kafka| {
        let (client, name) = (kafka.client().await, kafka.topic(4).await);
        // Batches are sent when they are full, so that their number does not depend on the machine.
        let producer = client.producer().linger(Duration::from_secs(60)).build().unwrap();
        let write = async || {
            for number in 0..RECORDS {
                let (key, headers) = (number.to_be_bytes(), [Header::new("a", "b")]);
                let record = Record::to(&name).key(&key[..]).value(&[0; 100][..]).headers(&headers);
                producer.enqueue(record).await.unwrap();
            }
            producer.flush().await.unwrap();
        };
        assert_none_per_record("enqueue", allocations(write()).await);

        let start = async |builder: ConsumerBuilder| {
            builder.stop_at(Offset::End).subscribe([&name]).await.unwrap()
        };
        let (mut consumer, mut count) = (start(client.consumer()).await, 0);
        let read = async {
            while let Some(records) = consumer.next().await.unwrap() {
                for record in &records {
                    black_box((record.key(), record.value(), record.into_owned()));
                    count += record.headers().iter().count();
                }
            }
        };
        assert_none_per_record("next", allocations(read).await);
        assert_eq!(count, RECORDS);

        for mode in [AckMode::OnNext, AckMode::InOrder, AckMode::OutOfOrder] {
            let mut stream = start(client.consumer().ack_mode(mode)).await.into_stream();
            let mut count = 0;
            let read = async {
                while let Some(record) = stream.try_next().await.unwrap() {
                    count += usize::from(mode == AckMode::OnNext || record.ack());
                }
            };
            assert_none_per_record(&format!("the stream under {mode:?}"), allocations(read).await);
            assert_eq!(count, RECORDS);
        }
    });
}

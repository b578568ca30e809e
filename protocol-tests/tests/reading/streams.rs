//! The stream of records, the streams of partitions, and futures that are dropped.

use std::future::{Future, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use klamm::{
    Acknowledgment, Consumer, ConsumerBuilder, ConsumerHandle, GroupProtocol, Offset, OwnedRecord,
    PartitionStream, Partitions, PendingCommit, Record, RecordStream, Records,
};
use protocol_tests::{Kafka, eventually, on_kafka, under_both_group_protocols, unique, within};
use tokio::sync::mpsc;

use crate::support::*;

on_kafka!(
    a_record_stream_holds_nothing_back_from_a_seek,
    next_may_be_dropped_at_every_poll,
    the_streams_of_partitions_end_at_the_stop,
    an_application_that_never_waits_lets_the_consumer_work,
);
under_both_group_protocols!(
    a_record_stream_hands_over_at_the_record_in_hand,
    the_streams_of_partitions_follow_rebalances,
);

async fn a_record_stream_holds_nothing_back_from_a_seek(kafka: &Kafka) {
    let (topic, client) = (filled(kafka, 1, 5).await, kafka.client().await);
    let consumer = client.consumer().stop_at(Offset::End).subscribe([&topic]).await.unwrap();
    let mut stream = consumer.into_stream();
    assert_eq!(next_offset(&mut stream).await, 0);
    stream.seek((&topic, 0), Offset::At(4)).unwrap();
    assert_eq!(next_offset(&mut stream).await, 4);
    assert!(stream.try_next().await.unwrap().is_none());
}

/// Makes the future anew for each poll, and is woken only through what the dropped one left behind.
async fn afresh<T>(mut make: impl AsyncFnMut() -> T, drops: &mut usize) -> T {
    poll_fn(|context| {
        let polled = pin!(make()).poll(context);
        *drops += usize::from(polled.is_pending());
        polled
    })
    .await
}

async fn next_may_be_dropped_at_every_poll(kafka: &Kafka) {
    let (topic, client) = (kafka.topic(1).await, kafka.client().await);
    write_bulk(kafka, &topic, 0, 200).await;
    let start = async || {
        let builder = client.consumer().buffer_bytes(1).max_poll_records(7).stop_at(Offset::End);
        builder.subscribe([&topic]).await.unwrap()
    };
    let (mut drops, mut read) = ([0; 3], [vec![], vec![], vec![]]);
    let mut consumer = start().await;
    while let Some(records) = afresh(async || consumer.next().await.unwrap(), &mut drops[0]).await {
        read[0].extend(offsets(&records));
    }
    let mut stream = start().await.into_stream();
    while let Some(record) = afresh(async || stream.try_next().await.unwrap(), &mut drops[1]).await
    {
        read[1].push(record.offset());
    }
    let mut partitions = start().await.into_partitions();
    let mut stream = afresh(async || partitions.try_next().await.unwrap(), &mut 0).await.unwrap();
    while let Some(records) = afresh(async || stream.try_next().await.unwrap(), &mut drops[2]).await
    {
        read[2].extend(offsets(&records));
    }
    assert_eq!(read, [(); 3].map(|()| Vec::from_iter(0..200)));
    assert!(drops.iter().all(|drops| *drops >= 10), "{drops:?}");
}

async fn the_streams_of_partitions_end_at_the_stop(kafka: &Kafka) {
    let (topic, client) = (filled(kafka, 3, 4).await, kafka.client().await);
    let consumer = client.consumer().stop_at(Offset::At(3)).subscribe([&topic]).await.unwrap();
    let (mut partitions, mut read) = (consumer.into_partitions(), Vec::new());
    while let Some(mut stream) = partitions.try_next().await.unwrap() {
        while let Some(records) = stream.try_next().await.unwrap() {
            read.push((stream.topic_partition().partition(), offsets(&records)));
        }
    }
    assert_eq!(read, [0, 1, 2].map(|partition| (partition, vec![0, 1, 2])));
}

async fn an_application_that_never_waits_lets_the_consumer_work(kafka: &Kafka) {
    let (topic, client) = (filled(kafka, 1, 1_000).await, kafka.client().await);
    let mut stream = client.consumer().subscribe([&topic]).await.unwrap().into_stream();
    next_offset(&mut stream).await;
    // This runtime has one thread, so the task runs only if reading gives way.
    let task = tokio::spawn(async {});
    while !task.is_finished() {
        assert!(next_offset(&mut stream).await < 999);
    }
}

async fn a_record_stream_hands_over_at_the_record_in_hand(kafka: &Kafka, protocol: GroupProtocol) {
    let (topic, group) = (filled(kafka, 2, 2_000).await, unique("group"));
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let join = async |who: usize| {
        let consumer = member(kafka, &group, protocol).await.subscribe([&topic]).await.unwrap();
        let (handle, mut stream, sender) =
            (consumer.handle(), consumer.into_stream(), sender.clone());
        let (hurry, hurried) = tokio::sync::watch::channel(false);
        tokio::spawn(async move {
            while let Some(record) = stream.try_next().await.unwrap() {
                if !*hurried.borrow() {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
                sender.send((who, record.partition() as usize, record.offset())).unwrap();
            }
        });
        (handle, hurry)
    };
    let (first, hurry_first) = join(0).await;
    eventually("the first member reads", async || !receiver.is_empty()).await;
    let (second, hurry_second) = join(1).await;
    let is_shared = async || first.assignment().len() == 1 && second.assignment().len() == 1;
    eventually("each member has a partition", is_shared).await;
    hurry_first.send_replace(true);
    hurry_second.send_replace(true);

    let (mut positions, mut counts) = ([0; 2], [0; 2]);
    while positions != [2_000; 2] {
        let (who, partition, offset) = receiver.recv().await.unwrap();
        assert_eq!(offset, positions[partition]);
        positions[partition] += 1;
        counts[who] += 1;
    }
    assert!(counts[0] >= 2_000 && counts[1] > 0, "{counts:?}");
}

async fn the_streams_of_partitions_follow_rebalances(kafka: &Kafka, protocol: GroupProtocol) {
    let (topic, group) = (filled(kafka, 2, 1).await, unique("group"));
    let (sender, mut receiver) = mpsc::unbounded_channel();
    // One reference for each stream that has not ended.
    let running = Arc::new(());
    let join = async |who: usize| {
        let consumer = member(kafka, &group, protocol).await.subscribe([&topic]).await.unwrap();
        let (mut partitions, sender) = (consumer.into_partitions(), sender.clone());
        let (running, (leave, mut left)) =
            (Arc::downgrade(&running), tokio::sync::oneshot::channel());
        let task = tokio::spawn(async move {
            loop {
                let mut stream = tokio::select! {
                    stream = partitions.try_next() => stream.unwrap().unwrap(),
                    _ = &mut left => return partitions.close().await.unwrap(),
                };
                let (sender, running) = (sender.clone(), running.upgrade());
                tokio::spawn(async move {
                    while let Some(records) = stream.try_next().await.unwrap() {
                        records.ack();
                        records
                            .iter()
                            .for_each(|record| sender.send((who, record.offset())).unwrap());
                    }
                    drop(running);
                });
            }
        });
        async move || {
            leave.send(()).unwrap();
            task.await.unwrap();
        }
    };
    // Gives who read the records at this offset, which must each come once.
    let mut readers_of = async |offset: i64| {
        let mut read = [receiver.recv().await.unwrap(), receiver.recv().await.unwrap()];
        read.sort_unstable();
        assert_eq!(read.map(|(_, at)| at), [offset; 2]);
        read.map(|(who, _)| who)
    };
    let write = async || {
        kafka.write(&topic, 0, ["x"]).await;
        kafka.write(&topic, 1, ["x"]).await;
    };
    let first_leaves = join(0).await;
    assert_eq!(readers_of(0).await, [0, 0]);

    let (second_leaves, mut offset) = (join(1).await, 0);
    loop {
        write().await;
        offset += 1;
        if readers_of(offset).await == [0, 1] {
            break;
        }
    }
    eventually("the revoked streams end", async || Arc::strong_count(&running) == 3).await;

    first_leaves().await;
    write().await;
    assert_eq!(readers_of(offset + 1).await, [1, 1]);
    second_leaves().await;
    eventually("all streams end", async || Arc::strong_count(&running) == 1).await;
}

/// Each record is written only when the one before has been read, so a lost wake-up is a hang.
#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_stream_wakes_for_records_that_arrive_as_its_task_parks() {
    let kafka = Kafka::shared();
    let (topic, client) = (kafka.topic(4).await, kafka.client().await);
    // With these a waiting stream and a waiting fetcher have no timer to save them.
    let builder = client.consumer().max_poll_interval(HOUR).fetch_max_wait(HOUR);
    let mut partitions = builder.subscribe([&topic]).await.unwrap().into_partitions();
    let producer = client.producer().linger(Duration::ZERO).build().unwrap();
    let mut tasks = tokio::task::JoinSet::new();
    for seed in 0..4 {
        let (mut stream, producer) =
            (partitions.try_next().await.unwrap().unwrap(), producer.clone());
        let (name, mut random) = (stream.topic_partition().clone(), fastrand::Rng::with_seed(seed));
        tasks.spawn(async move {
            for offset in 0..100 {
                let record = Record::to(name.topic()).partition(name.partition()).value("x");
                producer.send(record).await.unwrap();
                std::thread::sleep(Duration::from_micros(random.u64(..500)));
                assert_eq!(offsets(&stream.try_next().await.unwrap().unwrap()), [offset]);
            }
        });
    }
    within(tasks.join_all()).await;
}

/// The compiler makes these checks.
const _: () = {
    const fn shareable<T: Send + Sync + Unpin + 'static>() {}
    shareable::<(Consumer, ConsumerHandle, PendingCommit, Records, OwnedRecord, Acknowledgment)>();
    shareable::<(RecordStream, Partitions, PartitionStream)>();

    fn _futures(builder: fn() -> ConsumerBuilder, records: &Records) {
        drop::<Box<dyn Future<Output = klamm::Result<()>> + Send>>(Box::new(async move {
            let mut consumer = builder().subscribe(["topic"]).await?;
            consumer.next().await?;
            for record in records {
                consumer.position(record.topic_partition()).await?;
                consumer.committed(record.topic_partition()).await?;
            }
            consumer.commit(records).await?;
            consumer.commit_offsets([(("topic", 0), 1)]).await?;
            consumer.close().await?;
            let mut stream = builder().assign([("topic", 0)]).await?.into_stream();
            stream.try_next().await?;
            stream.close().await?;
            let mut partitions = builder().subscribe_pattern("t.*").await?.into_partitions();
            if let Some(mut partition) = partitions.try_next().await? {
                partition.try_next().await?;
            }
            partitions.close().await
        }));
    }
};

//! Where reading starts, jumps, pauses and ends.

use klamm::wire::Value;
use klamm::{ErrorKind, Offset, OffsetReset, Record, TopicPartition};
use protocol_tests::{Kafka, eventually, on_kafka, unique};

use crate::support::*;

on_kafka!(
    every_kind_of_offset_can_be_sought_and_started_at,
    reading_stops_before_every_kind_of_offset,
    the_end_is_the_one_at_the_start,
    a_seek_is_refused_for_a_bad_offset_or_a_foreign_partition,
    without_a_committed_offset_the_reset_policy_decides,
    outside_the_log_the_reset_policy_decides,
    a_paused_partition_keeps_its_records_for_later,
    lag_follows_the_position_and_the_end,
    a_call_gives_no_more_than_its_limits,
    a_start_that_a_rebalance_interrupts_still_applies,
);

/// Offsets 2 to 9 are left. Record `n` has the time `start + 10 n`.
async fn trimmed(kafka: &Kafka) -> (String, i64) {
    let (client, topic) = (kafka.client().await, kafka.topic(1).await);
    let start = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let producer = client.producer().build().unwrap();
    for offset in 0..10 {
        let record = Record::to(&topic).value(offset.to_string()).timestamp(start + 10 * offset);
        producer.enqueue(record).await.unwrap();
    }
    producer.close().await.unwrap();
    let partition = Value::empty().with("PartitionIndex", 0).with("Offset", 2);
    let topics = vec![Value::empty().with("Name", &*topic).with("Partitions", vec![partition])];
    ask(&client, "DeleteRecords", Value::empty().with("Topics", topics).with("TimeoutMs", 60_000))
        .await;
    (topic, start)
}

fn places(start: i64) -> [(Offset, i64); 9] {
    [
        (Offset::End, 10),
        (Offset::Beginning, 2),
        (Offset::At(5), 5),
        (Offset::BeforeEnd(3), 7),
        (Offset::BeforeEnd(u64::MAX), 2),
        (Offset::Time(start + 40), 4),
        (Offset::Time(start + 41), 5),
        (Offset::Time(start + 91), 10),
        (Offset::Time(-1), 2),
    ]
}

async fn every_kind_of_offset_can_be_sought_and_started_at(kafka: &Kafka) {
    let ((topic, start), client, group) =
        (trimmed(kafka).await, kafka.client().await, unique("group"));
    let builder = || client.consumer().group(&group).auto_commit(false).stop_at(Offset::End);
    let mut consumer = builder().assign([(&topic, 0)]).await.unwrap();
    consumer.commit_offsets([((&topic, 0), 6)]).await.unwrap();
    for (place, first) in places(start).into_iter().chain([(Offset::Committed, 6)]) {
        consumer.seek((&topic, 0), place).unwrap();
        assert_eq!(consumer.position((&topic, 0)).await.unwrap(), first, "{place:?}");
        let expected = Vec::from_iter(first..10);
        assert_eq!(rest(&mut consumer).await, expected, "{place:?}");
        assert_eq!(read_to_end(builder().start_at(place), &topic).await, expected, "{place:?}");
    }
}

async fn reading_stops_before_every_kind_of_offset(kafka: &Kafka) {
    let ((topic, start), client) = (trimmed(kafka).await, kafka.client().await);
    for (place, stop) in places(start) {
        let mut consumer = client.consumer().stop_at(place).subscribe([&topic]).await.unwrap();
        assert_eq!(rest(&mut consumer).await, Vec::from_iter(2..stop), "{place:?}");
        assert_eq!(consumer.position((&topic, 0)).await.unwrap(), stop);
    }
}

async fn the_end_is_the_one_at_the_start(kafka: &Kafka) {
    let (topic, client) = (filled(kafka, 1, 3).await, kafka.client().await);
    let mut old = client.consumer().stop_at(Offset::End).subscribe([&topic]).await.unwrap();
    old.pause((&topic, 0));
    let mut new = client.consumer().start_at(Offset::End).subscribe([&topic]).await.unwrap();
    kafka.write(&topic, 0, ["late"]).await;
    old.seek((&topic, 0), Offset::At(0)).unwrap();
    old.resume((&topic, 0));
    assert_eq!(rest(&mut old).await, [0, 1, 2]);
    assert_eq!(values(&mut new, 1).await, ["late"]);
}

async fn a_seek_is_refused_for_a_bad_offset_or_a_foreign_partition(kafka: &Kafka) {
    let (topic, client) = (filled(kafka, 2, 1).await, kafka.client().await);
    let mut consumer = client.consumer().assign([(&topic, 0)]).await.unwrap();
    let refusal = |partition, at| consumer.seek((&topic, partition), Offset::At(at)).unwrap_err();
    assert_eq!(refusal(0, -1).kind(), ErrorKind::InvalidInput);
    assert_eq!(refusal(1, 0).kind(), ErrorKind::Rebalanced);
    assert_eq!(values(&mut consumer, 1).await, ["0"]);
}

/// Checks each policy for a consumer that is told to start at `start`.
async fn check_reset_policies(kafka: &Kafka, start: Offset) {
    let ((topic, _), client) = (trimmed(kafka).await, kafka.client().await);
    let builder =
        |reset| client.consumer().group(unique("group")).offset_reset(reset).start_at(start);
    assert_eq!(read_to_end(builder(OffsetReset::Earliest), &topic).await, Vec::from_iter(2..10));

    let mut latest = builder(OffsetReset::Latest).assign([(&topic, 0)]).await.unwrap();
    let is_at_end = async || latest.position((&topic, 0)).await.unwrap() == 10;
    eventually("the position is the end", is_at_end).await;
    kafka.write(&topic, 0, ["new"]).await;
    assert_eq!(values(&mut latest, 1).await, ["new"]);

    let mut failing = builder(OffsetReset::Fail).assign([(&topic, 0)]).await.unwrap();
    for _ in 0..2 {
        let error = failure(&mut failing).await;
        assert_eq!(
            (error.kind(), error.topic_partition()),
            (ErrorKind::OffsetOutOfRange, Some((&*topic, 0)))
        );
        assert_eq!(error.offset().map_or(Offset::Committed, Offset::At), start);
    }
    failing.seek((&topic, 0), Offset::At(9)).unwrap();
    assert_eq!(values(&mut failing, 2).await, ["9", "new"]);
}

async fn without_a_committed_offset_the_reset_policy_decides(kafka: &Kafka) {
    check_reset_policies(kafka, Offset::Committed).await;
}

async fn outside_the_log_the_reset_policy_decides(kafka: &Kafka) {
    check_reset_policies(kafka, Offset::At(1)).await;
    let (topic, client) = (filled(kafka, 1, 2).await, kafka.client().await);
    let mut beyond = client.consumer().start_at(Offset::At(50)).subscribe([&topic]).await.unwrap();
    assert_eq!(values(&mut beyond, 2).await, ["0", "1"]);
}

async fn a_paused_partition_keeps_its_records_for_later(kafka: &Kafka) {
    let ((proxy, client), topic) = (proxied(kafka).await, filled(kafka, 2, 3).await);
    let mut consumer = client.consumer().subscribe([&topic]).await.unwrap();
    prefetched(&consumer, 2).await;
    consumer.pause((&topic, 0));
    let records = next(&mut consumer).await;
    assert_eq!(Vec::from_iter(records.iter().map(|record| record.partition())), [1; 3]);
    assert_silent(&mut consumer).await;

    let (handle, name) = (consumer.handle(), TopicPartition::new(&topic, 0));
    let (resumed, ()) = tokio::join!(values(&mut consumer, 3), async { handle.resume(name) });
    assert_eq!(resumed, ["0", "1", "2"]);
    assert_eq!(batches_sent(&proxy).iter().filter(|batch| **batch == (0, 0)).count(), 1);
}

async fn lag_follows_the_position_and_the_end(kafka: &Kafka) {
    let (topic, client) = (filled(kafka, 1, 10).await, kafka.client().await);
    let mut consumer = client.consumer().max_poll_records(4).subscribe([&topic]).await.unwrap();
    let (handle, name) = (consumer.handle(), TopicPartition::new(&topic, 0));
    let lag = || (handle.lag()[&name], client.metrics().lag);
    prefetched(&consumer, 1).await;
    assert_eq!(lag(), (10, 10));
    next(&mut consumer).await;
    assert_eq!(lag(), (6, 6));
    kafka.write(&topic, 0, 10..15).await;
    eventually("the new end is seen", async || lag() == (11, 11)).await;
    consumer.close().await.unwrap();
    assert_eq!((client.metrics().lag, client.metrics().consumer_buffer_bytes), (0, 0));
}

async fn a_call_gives_no_more_than_its_limits(kafka: &Kafka) {
    let (topic, client) = (kafka.topic(1).await, kafka.client().await);
    write_bulk(kafka, &topic, 0, 17).await;
    for builder in [client.consumer().max_poll_records(7), client.consumer().max_poll_bytes(6_500)]
    {
        let mut consumer = builder.subscribe([&topic]).await.unwrap();
        for expected in [0..7, 7..14, 14..17] {
            assert_eq!(offsets(&next(&mut consumer).await), Vec::from_iter(expected));
        }
    }
}

async fn a_start_that_a_rebalance_interrupts_still_applies(kafka: &Kafka) {
    let ((proxy, client), topic) = (proxied(kafka).await, filled(kafka, 1, 5).await);
    let (group, other_topic) = (unique("group"), kafka.topic(1).await);
    let hold = proxy.on("ListOffsets").hold_reply();
    let builder = client.consumer().group(&group).heartbeat_interval(MOMENT);
    let mut consumer = builder.start_at(Offset::BeforeEnd(1)).subscribe([&topic]).await.unwrap();
    hold.wait().await.unwrap();
    // Under the range assignor every member gives up all that it has, and this one gets it back.
    let other = member(kafka, &group, klamm::GroupProtocol::Classic).await;
    let _other = other.subscribe([&other_topic]).await.unwrap();
    eventually("the partition comes back", async || client.metrics().handovers >= 3).await;
    hold.release();
    assert_eq!(values(&mut consumer, 1).await, ["4"]);
}

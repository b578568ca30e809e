//! Which records count as processed, and which come again.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use klamm::{AckMode, Consumer, ErrorKind, GroupProtocol, Offset, OwnedRecord};
use protocol_tests::{Kafka, eventually, under_both_group_protocols, unique};

use crate::support::*;

under_both_group_protocols!(
    asking_for_more_acknowledges_what_came_before,
    an_acknowledgment_covers_all_before_it_in_its_partition,
    a_negative_acknowledgment_withdraws_the_rest_of_the_call,
    a_negative_acknowledgment_of_an_index_commits_those_before_it,
    a_negative_acknowledgment_takes_back_a_commit,
    a_delay_may_outlast_the_poll_interval,
    an_acknowledgment_is_void_once_its_partition_has_moved,
    an_acknowledgment_is_void_after_a_rewind_or_a_seek,
    concurrent_workers_commit_up_to_the_first_unfinished_record,
    concurrent_workers_commit_over_the_gaps_of_a_compacted_topic,
);

/// A member that has fetched `count` records for each partition.
async fn joined(
    kafka: &Kafka,
    protocol: GroupProtocol,
    mode: AckMode,
    (partitions, count): (i32, i64),
) -> (String, Consumer) {
    let topic = filled(kafka, partitions, count).await;
    let builder = member(kafka, &unique("group"), protocol).await.ack_mode(mode);
    let consumer = builder.subscribe([&topic]).await.unwrap();
    prefetched(&consumer, partitions as usize).await;
    (topic, consumer)
}

/// Commits what is acknowledged, and gives the group's offset for each partition.
async fn commit(consumer: &klamm::ConsumerHandle) -> Vec<i64> {
    consumer.commit_acknowledged().await.unwrap();
    let mut offsets = Vec::new();
    for partition in consumer.assignment() {
        offsets.push(consumer.committed(partition).await.unwrap().unwrap().offset());
    }
    offsets
}

fn places(records: &klamm::Records) -> Vec<(i32, i64)> {
    records.iter().map(|record| (record.partition(), record.offset())).collect()
}

async fn asking_for_more_acknowledges_what_came_before(kafka: &Kafka, protocol: GroupProtocol) {
    let (_, mut consumer) = joined(kafka, protocol, AckMode::OnNext, (1, 5)).await;
    drop(next(&mut consumer).await);
    assert_eq!(commit(&consumer).await, [0]);
    assert_silent(&mut consumer).await;
    assert_eq!(commit(&consumer).await, [5]);
}

async fn an_acknowledgment_covers_all_before_it_in_its_partition(
    kafka: &Kafka,
    protocol: GroupProtocol,
) {
    let (_, mut consumer) = joined(kafka, protocol, AckMode::InOrder, (2, 5)).await;
    let records = next(&mut consumer).await;
    assert_silent(&mut consumer).await;
    assert_eq!(commit(&consumer).await, [0, 0]);

    let third = records.iter().find(|record| (record.partition(), record.offset()) == (1, 2));
    let handle = third.unwrap().acknowledgment();
    assert!(tokio::spawn(async move { handle.ack() }).await.unwrap());
    assert_eq!(commit(&consumer).await, [0, 3]);
    assert!(tokio::spawn(async move { records.ack() }).await.unwrap());
    assert_eq!(commit(&consumer).await, [5, 5]);
}

async fn a_negative_acknowledgment_withdraws_the_rest_of_the_call(
    kafka: &Kafka,
    protocol: GroupProtocol,
) {
    let (_, mut consumer) = joined(kafka, protocol, AckMode::OnNext, (2, 3)).await;
    let records = next(&mut consumer).await;
    let (all, mut seen, start) = (places(&records), 0, Instant::now());
    for record in &records {
        seen += 1;
        assert!(seen < 2 || record.nack(MOMENT));
    }
    assert_eq!((all.len(), seen, records.len()), (6, 2, 1));

    let mut again = places(&next(&mut consumer).await);
    assert!(start.elapsed() >= MOMENT);
    let first_done = all[0].0;
    assert_eq!(commit(&consumer).await, [0, 1].map(|partition| i64::from(partition == first_done)));
    while again.len() < 5 {
        again.extend(places(&next(&mut consumer).await));
    }
    assert_eq!((again.len(), BTreeSet::from_iter(&again)), (5, BTreeSet::from_iter(&all[1..])));
}

async fn a_negative_acknowledgment_of_an_index_commits_those_before_it(
    kafka: &Kafka,
    protocol: GroupProtocol,
) {
    for mode in [AckMode::OnNext, AckMode::InOrder, AckMode::OutOfOrder] {
        let (_, mut consumer) = joined(kafka, protocol, mode, (1, 5)).await;
        let records = next(&mut consumer).await;
        assert_eq!(records.nack(5, MOMENT).unwrap_err().kind(), ErrorKind::InvalidInput);
        let start = Instant::now();
        assert!(records.nack(3, MOMENT).unwrap());
        assert_eq!(commit(&consumer).await, [3]);
        assert_eq!(offsets(&next(&mut consumer).await), [3, 4]);
        assert!(start.elapsed() >= MOMENT);
        assert_eq!(commit(&consumer).await, [3]);
    }
}

async fn a_negative_acknowledgment_takes_back_a_commit(kafka: &Kafka, protocol: GroupProtocol) {
    let (_, mut consumer) = joined(kafka, protocol, AckMode::InOrder, (1, 5)).await;
    let records = next(&mut consumer).await;
    let second = records.iter().nth(1).unwrap().acknowledgment();
    records.ack();
    assert_eq!(commit(&consumer).await, [5]);
    assert!(second.nack(HOUR));
    assert_eq!(commit(&consumer).await, [1]);
}

async fn a_delay_may_outlast_the_poll_interval(kafka: &Kafka, protocol: GroupProtocol) {
    let (topic, interval) = (filled(kafka, 1, 1).await, Duration::from_secs(2));
    let builder = member(kafka, &unique("group"), protocol).await.max_poll_interval(interval);
    let mut consumer = builder.subscribe([&topic]).await.unwrap();
    let records = next(&mut consumer).await;
    let (identity, start) = (consumer.group_identity(), Instant::now());
    records.nack(0, 2 * interval).unwrap();
    assert_eq!(values(&mut consumer, 1).await, ["0"]);
    assert!(start.elapsed() >= 2 * interval);
    assert_eq!((identity.is_some(), consumer.group_identity()), (true, identity));
}

async fn an_acknowledgment_is_void_once_its_partition_has_moved(
    kafka: &Kafka,
    protocol: GroupProtocol,
) {
    let (topic, group) = (filled(kafka, 2, 3).await, unique("group"));
    let builder = async || {
        member(kafka, &group, protocol).await.ack_mode(AckMode::InOrder).revoke_timeout(MOMENT)
    };
    let mut first = builder().await.subscribe([&topic]).await.unwrap();
    prefetched(&first, 2).await;
    let records = next(&mut first).await;

    let second = builder().await.subscribe([&topic]).await.unwrap();
    eventually("a partition moves", async || second.assignment().len() == 1).await;
    let moved = second.assignment()[0].partition();
    let last = records.iter().filter(|record| record.partition() == moved).last().unwrap();
    assert!(!last.ack());
    assert_eq!(first.commit(&records).await.unwrap_err().kind(), ErrorKind::Rebalanced);
    assert_eq!(kafka.committed_offset(&group, &topic, moved).await, Some(0));

    second.close().await.unwrap();
    while !places(&next(&mut first).await).contains(&(moved, 2)) {}
    assert!(!last.ack() && !last.acknowledgment().nack(HOUR));
    assert_eq!(commit(&first).await[moved as usize], 0);
}

async fn an_acknowledgment_is_void_after_a_rewind_or_a_seek(
    kafka: &Kafka,
    protocol: GroupProtocol,
) {
    let (topic, mut consumer) = joined(kafka, protocol, AckMode::OutOfOrder, (1, 3)).await;
    let first_time =
        Vec::from_iter(next(&mut consumer).await.iter().map(|record| record.into_owned()));
    assert!(first_time[1].nack(Duration::ZERO));
    let second_time = next(&mut consumer).await;
    assert_eq!(Vec::from_iter(first_time.iter().map(OwnedRecord::ack)), [true, false, false]);
    assert_eq!(commit(&consumer).await, [1]);

    consumer.seek((&topic, 0), Offset::At(0)).unwrap();
    let _third_time = next(&mut consumer).await;
    assert!(!second_time.ack());
    assert_eq!(commit(&consumer).await, [0]);
}

/// Lets workers finish all but the records at `slow` in any order, then those one by one.
async fn work_concurrently(kafka: &Kafka, protocol: GroupProtocol, topic: &str, slow: &[i64]) {
    let builder = member(kafka, &unique("group"), protocol).await.ack_mode(AckMode::OutOfOrder);
    let mut consumer = builder.stop_at(Offset::End).subscribe([topic]).await.unwrap();
    let (mut workers, mut kept) = (tokio::task::JoinSet::new(), Vec::new());
    let mut random = fastrand::Rng::with_seed(1);
    while let Some(records) = consumer.next().await.unwrap() {
        for record in records.iter().map(|record| record.into_owned()) {
            let work = Duration::from_millis(random.u64(..20));
            if slow.contains(&record.offset()) {
                kept.push(record);
            } else {
                workers.spawn(async move {
                    tokio::time::sleep(work).await;
                    record.ack()
                });
            }
        }
    }
    assert!(workers.join_all().await.into_iter().all(|counted| counted));
    assert_eq!(kept.len(), slow.len());
    for record in kept {
        assert_eq!(commit(&consumer).await, [record.offset()]);
        assert!(record.ack());
    }
    assert_eq!(commit(&consumer).await, [kafka.end_offset(topic, 0).await]);
}

async fn concurrent_workers_commit_up_to_the_first_unfinished_record(
    kafka: &Kafka,
    protocol: GroupProtocol,
) {
    work_concurrently(kafka, protocol, &filled(kafka, 1, 2_000).await, &[0, 499, 500, 1_999]).await;
}

async fn concurrent_workers_commit_over_the_gaps_of_a_compacted_topic(
    kafka: &Kafka,
    protocol: GroupProtocol,
) {
    work_concurrently(kafka, protocol, &compacted(kafka).await, &[2, 7]).await;
}

//! Accepting, releasing and rejecting, locks, and company in the group.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::time::Duration;

use klamm::{ErrorKind, Record};
use protocol_tests::{Kafka, eventually, on_kafka, unique, value_text};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::queue::{Queue, label};

on_kafka!(
    only_released_and_dropped_records_come_again,
    aborted_records_are_not_delivered_and_markers_are_gaps,
    a_record_that_is_held_for_three_locks_comes_once,
    a_lock_that_is_no_longer_renewed_runs_out_and_its_acceptance_fails,
    a_slow_member_takes_one_record_at_a_time_and_a_quick_one_many,
    klamm_and_javas_client_share_one_group,
    a_weaker_isolation_level_is_warned_of,
    the_id_of_a_consumer_group_is_refused,
);

async fn only_released_and_dropped_records_come_again(kafka: &Kafka) {
    let queue = Queue::of(kafka, ["accept", "release", "reject", "drop", "keep"]).await;
    let (mut member, mut records) = (queue.join().await, Vec::new());
    for _ in 0..5 {
        records.push(member.next().await.unwrap());
    }
    let [accept, release, reject, dropped, kept] = records.try_into().unwrap();
    assert_eq!((label(&accept), accept.id()), ("accept#1".into(), format!("{}-0-0", queue.topic)));
    drop(dropped);
    for confirmation in [accept.accept(), release.release(), reject.reject()] {
        confirmation.confirmed().await.unwrap();
    }
    member.close().await.unwrap();
    assert_eq!(kept.accept().confirmed().await.unwrap_err().kind(), ErrorKind::Rebalanced);
    let rest = BTreeSet::from_iter(queue.rest().await);
    assert_eq!(Vec::from_iter(rest), ["drop#2", "keep#2", "release#2"]);
}

async fn aborted_records_are_not_delivered_and_markers_are_gaps(kafka: &Kafka) {
    let queue = Queue::of(kafka, ["plain"]).await;
    let mut producer = kafka.client().await.producer().transactional(unique("id")).await.unwrap();
    for value in ["aborted", "committed", "aborted"] {
        let transaction = producer.begin().await.unwrap();
        transaction.send(Record::to(&queue.topic).value(value)).await.unwrap();
        match value {
            "aborted" => transaction.abort().await.unwrap(),
            _ => transaction.commit().await.unwrap(),
        }
    }
    assert_eq!(queue.rest().await, ["plain#1", "committed#1"]);
    assert!(queue.sent(0) > 0);
}

async fn a_record_that_is_held_for_three_locks_comes_once(kafka: &Kafka) {
    let queue = Queue::of(kafka, ["slow"]).await;
    queue.set("share.record.lock.duration.ms", "2000").await;
    let mut member = queue.join().await;
    let record = member.next().await.unwrap();
    tokio::select! {
        again = member.next() => panic!("{again:?}"),
        () = eventually("it is renewed six times", async || queue.sent(4) >= 6) => {}
    }
    record.accept().confirmed().await.unwrap();
    member.close().await.unwrap();
    assert_eq!(queue.rest().await, [""; 0]);
}

async fn a_lock_that_is_no_longer_renewed_runs_out_and_its_acceptance_fails(kafka: &Kafka) {
    let queue = Queue::of(kafka, ["hangs"]).await;
    queue.set("share.record.lock.duration.ms", "2000").await;
    let mut member =
        queue.builder().await.renew_for(Duration::ZERO).subscribe([&queue.topic]).await.unwrap();
    let (first, second) = (member.next().await.unwrap(), member.next().await.unwrap());
    assert_eq!([label(&first), label(&second)], ["hangs#1", "hangs#2"]);
    let error = first.accept().confirmed().await.unwrap_err();
    assert!(error.kind() == ErrorKind::Rebalanced && !error.maybe_written(), "{error}");
    second.accept().confirmed().await.unwrap();
    assert!(member.flush().await.is_err() && member.flush().await.is_ok());
}

async fn a_slow_member_takes_one_record_at_a_time_and_a_quick_one_many(kafka: &Kafka) {
    let queue = Queue::of(kafka, 0..3_000).await;
    let (mut slow, mut quick) = (queue.join().await, queue.join().await);
    let held = slow.next().await.unwrap();
    // The broker locks at most 2,000 offsets from the oldest that is not done.
    for offset in 1..1_900 {
        let record = quick.next().await.unwrap();
        assert_eq!(label(&record), format!("{offset}#1"));
        record.accept();
    }
    let sizes = queue.proxy.exchanges_of("ShareFetch");
    assert!(sizes.iter().any(|it| it.request().body()["MaxRecords"].as_int() > Some(50)));
    held.accept().confirmed().await.unwrap();
}

async fn klamm_and_javas_client_share_one_group(kafka: &Kafka) {
    let queue = Queue::of(kafka, ["0"]).await;
    let mut member = queue.join().await;
    let mut java = kafka.sandbox.tool("org.apache.kafka.tools.consumer.ConsoleShareConsumer");
    java.args([
        "--bootstrap-server",
        kafka.bootstrap(),
        "--group",
        &queue.group,
        "--topic",
        &queue.topic,
    ]);
    let mut java = tokio::process::Command::from(java)
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(java.stdout.take().unwrap()).lines();
    let (mut ours, mut theirs, mut written) = (Vec::new(), Vec::new(), 1);
    while ours.len() < 100 || theirs.len() < 100 || ours.len() + theirs.len() < written {
        if ours.len() + theirs.len() == written {
            kafka.write(&queue.topic, 0, written..written + 20).await;
            written += 20;
        }
        tokio::select! {
            line = lines.next_line() => theirs.push(line.unwrap().unwrap()),
            record = member.next() => {
                let record = record.unwrap();
                ours.push(value_text(record.value()));
                record.accept();
            }
        }
    }
    let mut all =
        Vec::from_iter(ours.iter().chain(&theirs).map(|value| value.parse::<usize>().unwrap()));
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(0..written));
    member.close().await.unwrap();
}

async fn a_weaker_isolation_level_is_warned_of(kafka: &Kafka) {
    let (queue, log) = (
        Queue::of(kafka, [""; 0]).await,
        format!("{}/{}", env!("CARGO_TARGET_TMPDIR"), unique("log")),
    );
    let subscriber = tracing_subscriber::fmt().with_writer(std::fs::File::create(&log).unwrap());
    let _subscriber = tracing::subscriber::set_default(subscriber.finish());
    let (client, warnings) = (queue.client().await, || {
        std::fs::read_to_string(&log).unwrap().matches("also reads the records").count()
    });
    let plain =
        async || client.share_consumer(&queue.group).subscribe([&queue.topic]).await.unwrap();
    plain().await;
    assert_eq!(warnings(), 1);
    queue.join().await;
    plain().await;
    assert_eq!(warnings(), 1);
}

async fn the_id_of_a_consumer_group_is_refused(kafka: &Kafka) {
    let queue = Queue::of(kafka, ["tea"]).await;
    let client = queue.client().await;
    let mut consumer =
        client.consumer().group(&queue.group).subscribe([&queue.topic]).await.unwrap();
    consumer.next().await.unwrap();
    let error = client.share_consumer(&queue.group).subscribe([&queue.topic]).await.unwrap_err();
    assert!(error.to_string().contains("not a share group"), "{error}");
}

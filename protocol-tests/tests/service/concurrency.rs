//! Many keys at once, and one that is stuck.

use std::sync::Arc;

use klamm::service::{Context, Failure, Input, Store, Worker};
use klamm::{AckMode, GroupProtocol, Offset};
use protocol_tests::{Kafka, eventually, on_kafka, under_both_group_protocols};
use tokio::sync::Barrier;

use crate::rig::{HOUR, Rig};

on_kafka!(
    keys_wait_side_by_side,
    keys_that_share_a_state_key_lose_no_update,
    a_stuck_key_holds_up_only_its_partition_and_only_so_much_is_read,
    without_transactions_a_successor_repeats_only_the_stuck_key,
    a_plain_consumer_pauses_when_its_metadata_is_full_and_passes_over_foreign_notes,
);
under_both_group_protocols!(a_worker_hears_of_a_revoke_and_a_stuck_one_does_not_hold_it_up);

async fn keys_wait_side_by_side(kafka: &Kafka) {
    struct Meet(Arc<Barrier>);

    impl Worker for Meet {
        async fn handle(&self, _: &Input, _: &mut Context) -> Result<(), Failure> {
            self.0.wait().await;
            Ok(())
        }
    }

    let rig = Rig::new(kafka, 1).await;
    rig.write((0..128).map(|number| format!("a{}", number % 64))).await;
    let builder = rig.builder(&kafka.client().await, "1").concurrency(64);
    let service = rig.subscribe(builder.consumer(|consumer| consumer.stop_at(Offset::End))).await;
    service.run(Meet(Arc::new(Barrier::new(64)))).await.unwrap();
    let is_done = async || kafka.committed_offset(&rig.group, &rig.input, 0).await == Some(128);
    eventually("all is committed", is_done).await;
}

async fn keys_that_share_a_state_key_lose_no_update(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    rig.write((0..100).map(|number| format!("a{}:shared", number % 20))).await;
    let builder = rig.builder(&kafka.client().await, "1").state(Store::in_memory("counts"));
    rig.run_to_end(builder.concurrency(16)).await.unwrap();
    assert_eq!(rig.visible().await, Vec::from_iter((1..=100).map(|count| format!("all={count}"))));
    assert!(rig.counter.runs.lock().unwrap().len() > 100, "no two records met");
}

async fn a_stuck_key_holds_up_only_its_partition_and_only_so_much_is_read(kafka: &Kafka) {
    let (rig, client) = (Rig::new(kafka, 2).await, kafka.client().await);
    let behind = (0..5_000).map(|number| format!("a{number}:!"));
    rig.write(["a:stuck!".to_owned()].into_iter().chain(behind)).await;
    let service = rig.spawn(rig.builder(&client, "1").concurrency(4).buffer_bytes(400_000)).await;
    rig.await_runs("a0", 1).await;
    rig.write(["b:!"].repeat(1_000)).await;
    assert_eq!(rig.await_output(1_000).await, ["b"].repeat(1_000));
    // A partition has 100,000 bytes for its input, at 400 a record, and one poll may add as much again.
    assert!(client.metrics().records_consumed <= 1_000 + 2 * 250, "{:?}", client.metrics());
    eventually("it tells its lag", async || service.health.report().lag == 5_001).await;
    service.stop().await.unwrap();
}

async fn a_worker_hears_of_a_revoke_and_a_stuck_one_does_not_hold_it_up(
    kafka: &Kafka,
    protocol: GroupProtocol,
) {
    let (rig, client) = (Rig::new(kafka, 2).await, kafka.client().await);
    let builder = |instance| {
        let builder = rig.builder(&client, instance).concurrency(8);
        builder
            .consumer(|it| it.group_protocol(protocol).revoke_timeout(HOUR).max_poll_interval(HOUR))
    };
    rig.write(["a:polite!", "c:stuck!", "b:polite!", "d:stuck!"]).await;
    let first = rig.spawn(builder("1")).await;
    for key in ["c", "d"] {
        rig.await_runs(key, 1).await;
    }
    let second = rig.spawn(builder("2")).await;
    second.await_partitions(1).await;
    first.stop().await.unwrap();
    let mut output = rig.await_output(6).await;
    second.stop().await.unwrap();
    output.sort();
    assert_eq!(output, ["a", "b", "c", "d", "revoked", "revoked"]);
}

async fn without_transactions_a_successor_repeats_only_the_stuck_key(kafka: &Kafka) {
    let (rig, client) = (Rig::new(kafka, 1).await, kafka.client().await);
    let builder = || {
        rig.builder(&client, "1")
            .exactly_once(false)
            .concurrency(8)
            .consumer(|it| it.commit_completed(true))
    };
    let others =
        (0..300).map(|number| if number == 100 { "a:!".into() } else { format!("b{number}:!") });
    rig.write(["a:stuck!".to_owned()].into_iter().chain(others)).await;
    let first = rig.spawn(builder()).await;
    rig.await_output(299).await;
    first.stop().await.unwrap();
    assert_eq!(kafka.committed_offset(&rig.group, &rig.input, 0).await, Some(0));

    rig.run_to_end(builder()).await.unwrap();
    assert_eq!(rig.visible().await[299..], ["a", "a"]);
    let stored = client.admin().group_offsets(&rig.group).await.unwrap();
    assert_eq!(Vec::from_iter(stored.values().map(|it| (it.offset(), it.metadata()))), [(301, "")]);
}

async fn a_plain_consumer_pauses_when_its_metadata_is_full_and_passes_over_foreign_notes(
    kafka: &Kafka,
) {
    let (rig, client) = (Rig::new(kafka, 1).await, kafka.client().await);
    kafka.write(&rig.input, 0, 0..3_000).await;
    let foreign = klamm::CommittedOffset::new(0).with_metadata("klamm:2:ABB");
    client.admin().set_group_offsets(&rig.group, [((&rig.input, 0), foreign)]).await.unwrap();
    let builder = client.consumer().group(&rig.group).ack_mode(AckMode::OutOfOrder);
    let builder = builder.commit_completed(true).stop_at(Offset::End);
    let mut stream = builder.clone().assign([(&rig.input, 0)]).await.unwrap().into_stream();
    let mut held = Vec::new();
    for offset in 0..1_999 {
        let record = stream.try_next().await.unwrap().unwrap();
        assert_eq!(record.offset(), offset);
        if offset % 2 == 0 { held.push(record) } else { assert!(record.ack()) }
    }
    let mut next = Box::pin(stream.try_next());
    tokio::select! { biased; more = &mut next => panic!("it went on: {more:?}"), () = tokio::task::yield_now() => {} }
    let (resumed, _) = tokio::join!(next, async { held.remove(0).ack() });
    assert_eq!(resumed.unwrap().unwrap().offset(), 1_999);
    stream.close().await.unwrap();

    let (mut successor, mut offsets) =
        (builder.assign([(&rig.input, 0)]).await.unwrap(), Vec::new());
    while let Some(records) = successor.next().await.unwrap() {
        offsets.extend(records.iter().map(|record| record.offset()));
        records.ack();
    }
    assert_eq!(offsets, Vec::from_iter((2..1_999).step_by(2).chain(1_999..3_000)));
}

//! Logs that change under their reader: compacted, created again, truncated.

use std::time::Duration;

use klamm::admin::{Election, NewTopic};
use klamm::wire::Value;
use klamm::{Client, ErrorKind, Offset, OffsetReset};
use klamm_fixtures::Sandbox;
use protocol_tests::{Kafka, eventually, on_kafka, within};

use crate::brokers::{create_on, leadership};
use crate::support::*;

on_kafka!(
    the_position_moves_on_from_any_gap_that_compaction_left,
    a_deleted_topic_is_reported_and_so_is_its_successor,
);

async fn the_position_moves_on_from_any_gap_that_compaction_left(kafka: &Kafka) {
    let ((proxy, client), topic) = (proxied(kafka).await, compacted(kafka).await);
    for start in 0..=10 {
        let expected = Vec::from_iter(COMPACTED.into_iter().filter(|offset| *offset >= start));
        // With one batch to a reply, some replies hold nothing to hand out.
        let reader = || client.consumer().start_at(Offset::At(start)).partition_fetch_bytes(1);
        assert_eq!(read_to_end(reader(), &topic).await, expected);

        let mut short = reader().stop_at(Offset::At(5)).subscribe([&topic]).await.unwrap();
        assert_eq!(
            rest(&mut short).await,
            Vec::from_iter(expected.into_iter().filter(|at| *at < 5))
        );
    }
    assert!(batches_sent(&proxy).contains(&(0, 4)), "the emptied batch was never sent");
}

async fn a_deleted_topic_is_reported_and_so_is_its_successor(kafka: &Kafka) {
    let topic = filled(kafka, 1, 2).await;
    let client = Client::builder().bootstrap(kafka.bootstrap()).unknown_topic_timeout(MOMENT);
    let mut consumer =
        client.connect().await.unwrap().consumer().subscribe([&topic]).await.unwrap();
    values(&mut consumer, 2).await;
    let admin = kafka.client().await.admin();
    admin.delete_topic(&topic).await.unwrap();
    let mut error = failure(&mut consumer).await;
    assert_eq!(error.kind(), ErrorKind::UnknownTopic);

    admin.create_topic(NewTopic::new(&topic)).await.unwrap();
    kafka.write(&topic, 0, ["a", "b", "c"]).await;
    while error.kind() == ErrorKind::UnknownTopic {
        error = failure(&mut consumer).await;
    }
    assert_eq!(error.kind(), ErrorKind::TopicRecreated);
    assert_eq!(values(&mut consumer, 3).await, ["a", "b", "c"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn truncation_by_an_unclean_election_is_reported_unless_a_seek_came_first() {
    let sandbox = Sandbox::builder().brokers(2);
    within(read_across_an_unclean_election(&Kafka::start(sandbox))).await;
}

async fn read_across_an_unclean_election(kafka: &Kafka) {
    let (topic, [first, second]) = ("truncated", kafka.sandbox.brokers()) else { unreachable!() };
    create_on(kafka, topic, &[&[1, 2]]).await;
    kafka.write(topic, 0, 0..3).await;
    second.kill().unwrap();
    eventually("one replica is left", async || leadership(kafka, topic).await.1 == [1]).await;
    kafka.write(topic, 0, ["lost"; 3]).await;

    let ((proxy, proxied), client) = (proxied(kafka).await, kafka.client().await);
    let mut rewinding = client.consumer().subscribe([topic]).await.unwrap();
    let failing = client.consumer().offset_reset(OffsetReset::Fail).start_at(Offset::At(0));
    let mut failing = failing.subscribe([topic]).await.unwrap();
    let seeking = proxied.consumer().fetch_max_wait(Duration::from_millis(50));
    let mut seeking = seeking.subscribe([topic]).await.unwrap();
    let mut behind = client.consumer().max_poll_records(2).subscribe([topic]).await.unwrap();
    for consumer in [&mut rewinding, &mut failing, &mut seeking] {
        assert_eq!(values(consumer, 6).await, ["0", "1", "2", "lost", "lost", "lost"]);
    }
    assert_eq!(values(&mut behind, 2).await, ["0", "1"]);
    // They resume only when the new log is the longer one, so that only the epoch can give it away.
    let all = [&rewinding, &failing, &seeking, &behind].map(|consumer| consumer.handle());
    all.iter().for_each(|consumer| consumer.pause((topic, 0)));

    first.kill().unwrap();
    second.restart().unwrap();
    // Kafka 3.3's controller holds no unclean election by itself, whatever the settings say.
    let admin = kafka.client().await.admin();
    let is_elected = async || {
        admin.elect_leaders([(topic, 0)], Election::Unclean).await;
        leadership(kafka, topic).await.0 == Some(2)
    };
    eventually("the stale replica leads", is_elected).await;
    kafka.write(topic, 0, ["new"; 5]).await;
    let verdict = proxy.on("Fetch").broker(2).with("FetchOffset", 6).hold_reply();
    all.iter().for_each(|consumer| consumer.resume((topic, 0)));

    for consumer in [&mut rewinding, &mut failing] {
        let error = failure(consumer).await;
        assert_eq!(
            (error.kind(), error.topic_partition(), error.offset()),
            (ErrorKind::LogTruncated, Some((topic, 0)), Some(3))
        );
    }
    assert_eq!(values(&mut rewinding, 5).await, ["new"; 5]);
    assert_eq!(failure(&mut failing).await.kind(), ErrorKind::LogTruncated);
    failing.seek((topic, 0), Offset::At(3)).unwrap();
    assert_eq!(values(&mut failing, 5).await, ["new"; 5]);

    let parting = verdict.wait().await.unwrap().answered().await.unwrap();
    assert!(parting.body().contains("EndOffset", Value::from(3)), "{:?}", parting.body());
    seeking.seek((topic, 0), Offset::At(7)).unwrap();
    verdict.release();
    assert_eq!(offsets(&next(&mut seeking).await), [7]);

    // What was fetched ahead but never handed out is replaced without a word.
    let is_told = async || behind.lag().into_values().eq([6]);
    eventually("the new end is seen", is_told).await;
    assert_eq!(values(&mut behind, 6).await, ["2", "new", "new", "new", "new", "new"]);
}

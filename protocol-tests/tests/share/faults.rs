//! Lost connections, refusals, damage, and a broker with only the first version.

use klamm::wire::Value;
use klamm::{ErrorCode, ErrorKind};
use protocol_tests::{Kafka, eventually, on_kafka};

use crate::queue::{Queue, label};

on_kafka!(
    a_lost_acknowledgment_is_in_doubt_and_is_not_repeated,
    records_that_wait_are_not_handed_out_once_their_connection_is_gone,
    a_dropped_call_and_a_dropped_consumer_spend_no_delivery_unasked,
    a_member_that_the_group_has_dropped_joins_again,
    a_damaged_batch_is_reported_and_released,
    the_first_version_works_without_a_strict_limit_or_renewals,
);

async fn a_lost_acknowledgment_is_in_doubt_and_is_not_repeated(kafka: &Kafka) {
    let queue = Queue::of(kafka, ["unheard", "unanswered"]).await;
    let mut member =
        queue.builder().await.max_poll_records(1).subscribe([&queue.topic]).await.unwrap();
    for (expected, is_heard) in [("unheard#1", false), ("unheard#2", true)] {
        let (record, rule) = (member.next().await.unwrap(), queue.proxy.on("ShareAcknowledge"));
        let rule = if is_heard { rule.cut_reply() } else { rule.cut_request() };
        assert_eq!(label(&record).split('#').next(), expected.split('#').next());
        assert!(record.accept().confirmed().await.unwrap_err().maybe_written());
        assert_eq!(rule.fired(), 1);
    }
    assert!(member.close().await.is_err());
    assert_eq!((queue.sent(1), queue.rest().await), (2, vec!["unanswered#1".into()]));
}

async fn records_that_wait_are_not_handed_out_once_their_connection_is_gone(kafka: &Kafka) {
    let queue = Queue::of(kafka, ["a", "b", "c"]).await;
    let mut member =
        queue.builder().await.whole_batches(true).subscribe([&queue.topic]).await.unwrap();
    let held = member.next().await.unwrap();
    queue.proxy.cut_connections();
    let mut other = queue.join().await;
    let mut taken = Vec::new();
    for _ in 0..3 {
        let record = other.next().await.unwrap();
        taken.push(value_of(&label(&record)));
        record.accept();
    }
    other.close().await.unwrap();
    assert_eq!(taken, ["a", "b", "c"]);
    assert_eq!(held.accept().confirmed().await.unwrap_err().kind(), ErrorKind::Rebalanced);
    kafka.write(&queue.topic, 0, ["d"]).await;
    assert_eq!(label(&member.next().await.unwrap()), "d#1");
}

/// A leader that reloads the partition has not stored that its records were delivered once.
fn value_of(label: &str) -> String {
    label.split('#').take(1).collect()
}

async fn a_dropped_call_and_a_dropped_consumer_spend_no_delivery_unasked(kafka: &Kafka) {
    let queue = Queue::of(kafka, ["tea", "jam"]).await;
    let (mut member, held) = (queue.join().await, queue.proxy.on("ShareFetch").hold_reply());
    tokio::select! {
        record = member.next() => panic!("{record:?}"),
        _ = held.wait() => held.release(),
    }
    let record = member.next().await.unwrap();
    assert_eq!(label(&record), "tea#1");
    let confirmation = record.accept();
    drop(member);
    confirmation.confirmed().await.unwrap();
    let has_left = async || {
        queue
            .proxy
            .exchanges_of("ShareGroupHeartbeat")
            .iter()
            .any(|it| it.request().body()["MemberEpoch"] == -1)
    };
    eventually("it has left", has_left).await;
    assert_eq!(queue.rest().await, ["jam#1"]);
}

async fn a_member_that_the_group_has_dropped_joins_again(kafka: &Kafka) {
    let queue = Queue::of(kafka, ["before"]).await;
    let mut member = queue.join().await;
    let record = member.next().await.unwrap();
    for code in
        [ErrorCode::UNKNOWN_MEMBER_ID, ErrorCode::FENCED_MEMBER_EPOCH, ErrorCode::NOT_COORDINATOR]
    {
        queue.proxy.on("ShareGroupHeartbeat").refuse(code).wait().await.unwrap();
    }
    record.accept().confirmed().await.unwrap();
    let refused = queue.proxy.on("ShareFetch").refuse(ErrorCode::SHARE_SESSION_NOT_FOUND);
    kafka.write(&queue.topic, 0, ["after"]).await;
    assert_eq!((label(&member.next().await.unwrap()), refused.fired()), ("after#1".into(), 1));
}

async fn a_damaged_batch_is_reported_and_released(kafka: &Kafka) {
    let queue = Queue::of(kafka, ["tea"]).await;
    let damage = queue.proxy.on("ShareFetch").always().corrupt_reply(|frame| {
        if let Some(at) = frame.windows(4).position(|it| it == b"\x06tea") {
            frame[at + 1] = b's';
        }
    });
    let mut member = queue.join().await;
    assert_eq!(member.next().await.unwrap_err().kind(), ErrorKind::CorruptBatch);
    damage.remove();
    let record = loop {
        if let Ok(record) = member.next().await {
            break record;
        }
    };
    assert!(record.value() == Some(b"tea") && record.delivery_count() > 1, "{record:?}");
}

async fn the_first_version_works_without_a_strict_limit_or_renewals(kafka: &Kafka) {
    let queue = Queue::of(kafka, ["tea"]).await;
    queue.set("share.record.lock.duration.ms", "2000").await;
    queue.proxy.on("ApiVersions").always().rewrite_reply(|body| {
        if let Some(Value::Array(apis)) = body.get_mut("ApiKeys") {
            apis.iter_mut()
                .filter(|it| it["ApiKey"] == 78 || it["ApiKey"] == 79)
                .for_each(|it| it.set("MaxVersion", 1));
        }
    });
    let mut member = queue.join().await;
    let (_first, second) = (member.next().await.unwrap(), member.next().await.unwrap());
    assert_eq!((label(&second), queue.sent(4)), ("tea#2".into(), 0));
    second.accept().confirmed().await.unwrap();
}

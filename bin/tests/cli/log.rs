//! `log` and `count`, which must agree.

use klamm::admin::{RawRequest, Recipient};
use klamm::wire::{Api, Value as Wire};
use klamm::{ErrorCode, Offset};
use klamm_fixtures::Proxy;
use serde_json::{Value, json};

use crate::harness::{KAFKA, eventually, klamm, offline, topic, unique};
use crate::staging::{admin, begin, block_on, client, end, high_watermark, write};

fn column(arguments: &str, key: &str) -> Value {
    let records = klamm(&format!("log {arguments} -J")).succeeds().json();
    records.iter().map(|record| record[key].clone()).collect()
}

/// Readable, aborted, open, markers and empty, in partition 0.
fn counts(topic: &str) -> [u64; 5] {
    let counts = klamm(&format!("count {topic} -J")).succeeds().json().remove(0);
    ["readable", "aborted", "open", "markers", "empty"].map(|key| counts[key].as_u64().unwrap())
}

#[test]
fn a_commit_and_an_abort_account_for_ten_offsets() {
    let (topic, id) = (topic(2), unique("tx"));
    end(&topic, begin(&topic, &id, &["a", "b", "c", "d", "e"]), true);
    end(&topic, begin(&topic, &id, &["f", "g", "h"]), false);

    let states = [&["committed"; 5][..], &["commit_marker"], &["aborted"; 3], &["abort_marker"]];
    assert_eq!(column(&topic, "state"), json!(states.concat()));
    assert_eq!(column(&topic, "offset"), Value::from_iter(0..10));
    assert_eq!(column(&topic, "sequence"), json!([0, 1, 2, 3, 4, -1, 0, 1, 2, -1]));
    assert_eq!(counts(&topic), [5, 3, 0, 2, 0]);

    let text = klamm(&format!("log {topic} -p 0")).succeeds();
    assert!(text.lines()[0].ends_with("last stable offset 10, high watermark 10"));
    assert!(text.text().contains("aborted at 9"), "{}", text.text());
    let table = klamm(&format!("count {topic}")).succeeds();
    assert!(table.lines()[3].split_whitespace().eq(["total", "5", "3", "0", "2", "0", "10"]));
}

#[test]
fn interleaved_records_are_tied_to_markers_beyond_the_range() {
    let topic = topic(1);
    let [committed, aborted, open] = ["c", "a", "o"].map(|it| begin(&topic, &unique("tx"), &[it]));
    write(&topic, &["p"]);
    end(&topic, aborted, false);
    end(&topic, committed, true);

    let range = format!("{topic} -o 0:4");
    assert_eq!(column(&range, "state"), json!(["committed", "aborted", "open", "plain"]));
    assert_eq!(column(&range, "marker_offset"), json!([5, 4, null, null]));
    assert_eq!(counts(&topic), [2, 1, 1, 2, 0]);
    klamm(&format!("count {topic}")).succeeds().said("holds back 1 readable record");
    end(&topic, open, true);
}

#[test]
fn a_marker_is_found_past_many_fetches_and_more_markers_than_are_remembered() {
    let topic = topic(1);
    let long = begin(&topic, &unique("tx"), &["long"]);
    let partition =
        Wire::empty().with("Name", &*topic).with("PartitionIndexes", Wire::from_iter([0]));
    let marker = |id| Wire::empty().with("ProducerId", id).with("Topics", vec![partition.clone()]);
    let markers =
        Wire::empty().with("Markers", Wire::from_iter((1_000_000..1_001_500).map(marker)));
    let markers = RawRequest::new(Api::from_name("WriteTxnMarkers").unwrap(), markers);
    block_on(admin().request(markers.to(Recipient::Leader((&topic, 0).into())))).unwrap();
    assert_eq!(high_watermark(&topic), 1501);
    let large = "x".repeat(700_000);
    end(&topic, begin(&topic, &unique("tx"), &[&large, &large, &large]), false);
    end(&topic, long, true);

    let ends = column(&topic, "marker_offset");
    let ends = Vec::from_iter(ends.as_array().unwrap().iter().filter_map(Value::as_i64));
    assert_eq!(ends, [1505, 1504, 1504, 1504]);
    assert_eq!(counts(&topic), [1, 3, 0, 1502, 0]);
}

#[test]
fn a_range_and_the_log_may_start_inside_a_batch() {
    let topic = topic(1);
    write(&topic, &["a", "b", "c", "d", "e"]);
    assert_eq!(column(&format!("{topic} -o 1:3"), "payload"), json!(["b", "c"]));
    assert_eq!(column(&format!("{topic} -o -1"), "batch_offset"), json!([0]));

    block_on(admin().delete_records((&topic, 0), Offset::At(3))).unwrap();
    assert_eq!(column(&topic, "offset"), json!([3, 4]));
    assert_eq!(counts(&topic), [2, 0, 0, 0, 0]);
    klamm(&format!("log {topic} -o 1")).succeeds().said("has no offset 1: it starts at 3");
}

#[test]
fn offsets_that_compaction_emptied_are_accounted_for() {
    let topic = unique("topic");
    let settings = "--config cleanup.policy=compact --config max.compaction.lag.ms=1";
    klamm(&format!("topic create {topic} --partitions 1 {settings}")).succeeds();
    write(&topic, &["k=1", "j=1", "k=2", "k=3", "k=4"]);
    write(&topic, &["last=1"]);
    eventually("the log is compacted", || counts(&topic) == [3, 0, 0, 0, 3]);

    assert_eq!(column(&topic, "offset"), json!([1, 4, 5]));
    assert_eq!(column(&topic, "sequence"), json!([1, 4, 0]));
    let text = klamm(&format!("log {topic}")).succeeds();
    let gaps = text.lines().into_iter().filter(|line| line.contains("empty"));
    assert!(gaps.map(|line| line.split_whitespace().next().unwrap()).eq(["0", "2-3"]));
}

#[test]
fn the_coordinators_records_are_decoded() {
    let (topic, id) = (topic(1), unique("tx"));
    end(&topic, begin(&topic, &id, &["a"]), true);
    let groups = protocol_tests::GROUP_PROTOCOLS.iter().map(|&protocol| {
        let group = unique("group");
        let consumer = client().consumer().group(&group).group_protocol(protocol);
        block_on(async {
            let mut consumer = consumer.subscribe([&topic]).await.unwrap();
            consumer.next().await.unwrap();
            consumer.close().await.unwrap();
        });
        group
    });
    let groups = Vec::from_iter(groups);
    klamm(&format!("group seek {} {topic} -o 1", groups[0])).succeeds();
    let decoded = |topic: &str, key: &str, name: &str| {
        let all = column(topic, "decoded").as_array().unwrap().clone();
        assert_eq!(all.iter().find(|record| !record["error"].is_null()), None);
        Vec::from_iter(all.into_iter().filter(|record| record["key"][key] == name))
    };

    let states = decoded("__transaction_state", "TransactionalId", &id);
    let states = states.iter().map(|record| record["value"]["TransactionStatus"].clone());
    assert!(states.take(3).eq(["Empty", "Ongoing", "PrepareCommit"]));

    let classic = decoded("__consumer_offsets", "group", &groups[0]);
    let commit = classic.iter().rfind(|record| record["type"] == "OffsetCommit").unwrap();
    assert_eq!((&commit["key"]["topic"], &commit["value"]["offset"]), (&json!(topic), &json!(1)));
    let subscribed =
        |record: &Value| record["value"]["members"][0]["subscription"]["Topics"][0] == topic;
    assert!(classic.iter().any(subscribed), "{classic:?}");
    for group in &groups[1..] {
        let modern = decoded("__consumer_offsets", "GroupId", group);
        assert!(modern.iter().any(|record| record["type"] == "ConsumerGroupMemberMetadata"));
    }
}

#[test]
fn record_bytes_never_act_on_a_terminal_and_survive_in_json() {
    let topic = topic(1);
    write(&topic, &["k\n=\x1b[2J"]);
    assert!(klamm(&format!("log {topic}")).succeeds().text().ends_with("k\\n => \\x1b[2J\n"));
    assert_eq!(column(&topic, "payload"), json!(["\x1b[2J"]));
}

#[test]
fn a_fetch_is_retried_and_a_corrupt_batch_is_named() {
    let topic = topic(1);
    write(&topic, &["first"]);
    write(&topic, &["second"]);
    let proxy = block_on(Proxy::start(KAFKA.bootstrap())).unwrap();
    let moved = proxy.on("Fetch").refuse(ErrorCode::NOT_LEADER_OR_FOLLOWER);
    let cut = proxy.on("Fetch").cut_reply();
    proxy.on("Fetch").always().rewrite_reply(|body| {
        let Wire::Bytes(bytes) = &mut body["Responses[0].Partitions[0].Records"] else { panic!() };
        bytes[68] ^= 1;
    });
    let shown = offline(&format!("log {topic} -J -b {}", proxy.bootstrap())).fails(1, "CRC");
    assert!(shown.json().iter().map(|record| &record["payload"]).eq(["second"]));
    block_on(async { (moved.wait().await.unwrap(), cut.wait().await.unwrap()) });
    offline(&format!("count {topic} -b {}", proxy.bootstrap())).fails(1, "CRC");
}

#[test]
fn what_does_not_exist_is_an_error() {
    let topic = topic(1);
    klamm("count no-such-topic").fails(1, "no-such-topic does not exist");
    klamm(&format!("log {topic} -p 1")).fails(1, "only 1 partitions");
    klamm(&format!("log {topic} -o stored")).fails(2, "needs a group");
}

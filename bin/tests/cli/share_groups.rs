//! Share and streams groups in the commands that look at groups and change them.

use serde_json::{Value, json};

use crate::apache::apache;
use crate::doctor::{assert_facts, finding};
use crate::harness::{KAFKA, Klamm, eventually, has_kafka, klamm, offline, topic, unique};
use crate::lag::verdict;
use crate::records::{numbers, topic_with};
use crate::staging::{begin, block_on, client, end};
use crate::tap::Tap;

fn request(api: &str, body: Value) -> Value {
    klamm(&format!("request {api} --check")).arg(body.to_string()).succeeds().json().remove(0)
}

fn describe(group: &str) -> Value {
    klamm(&format!("group describe {group} -J")).succeeds().json().remove(0)
}

/// Joins with `first`, and heartbeats until the member has partitions. It never fetches.
fn join_streams_group(mut first: Value) {
    let api = "StreamsGroupHeartbeat";
    first["MemberId"] = "AAAAAAAAAAAAAAAAAAAAAQ".into();
    let group = first["GroupId"].as_str().unwrap().to_owned();
    // The coordinator may be loading.
    let mut epoch = Value::Null;
    eventually("it has joined", || {
        let reply =
            klamm(&format!("request {api}")).arg(first.to_string()).succeeds().json().remove(0);
        epoch = reply["MemberEpoch"].clone();
        reply["ErrorCode"] == 0
    });
    eventually("it has its partitions", || {
        let beat = json!({ "GroupId": group, "MemberId": first["MemberId"], "MemberEpoch": epoch });
        epoch = request(api, beat)["MemberEpoch"].take();
        describe(&group)["members"][0]["assignment"] != json!([])
    });
}

fn java_reads(brokers: &str, group: &str, topic: &str, count: u32) -> Klamm {
    let mut tool = KAFKA.tool("org.apache.kafka.tools.consumer.ConsoleShareConsumer");
    let words = format!(
        "--bootstrap-server {brokers} --group {group} --topic {topic} --max-messages {count}"
    );
    tool.args(words.split(' '));
    Klamm::from(tool)
}

#[test]
fn a_share_group_is_moved_read_by_java_described_and_deleted() {
    let (topic, group) = (topic_with(numbers(0..5)), unique("group"));
    let seek = klamm(&format!("group seek {group} {topic} -o 2 --share"));
    if !has_kafka([4, 2]) {
        seek.fails(1, "error");
        return;
    }
    seek.succeeds();
    assert_facts(&describe(&group), json!({ "type": "share", "state": "Empty", "lag": 3 }));
    assert_eq!(verdict(&group), json!([3, false, false]));

    let tap = Tap::start(&format!("-b {}", KAFKA.bootstrap()));
    assert_eq!(java_reads(&tap.address, &group, &topic, 3).succeeds().text(), numbers(2..5));
    let traffic = tap.stop().read("out");
    for words in [&format!("{topic}-0@2..4 delivery=1"), "accept=2..4", "new session"] {
        assert!(traffic.contains(words), "{words} is not in {traffic}");
    }
    eventually("all is acknowledged", || describe(&group)["lag"] == 0);
    assert_eq!(verdict(&group), json!([0, true, false]));
    assert_eq!(
        finding(&klamm(&format!("doctor -g {group} -J")).succeeds(), "group")["level"],
        "ok"
    );
    let state = klamm("log __share_group_state -J").succeeds().json();
    assert!(state.iter().any(|it| it["decoded"]["key"]["GroupId"] == group));
    offline("explain ShareSnapshotValue").succeeds();

    assert_eq!(klamm(&format!("group seek {group} -o 1 -J")).succeeds().json()[0]["to"], 1);
    let theirs = apache("consumer.group.ShareGroupCommand", &format!("--describe --group {group}"))
        .succeeds();
    let row = theirs.lines().into_iter().find(|line| line.contains(&topic)).unwrap();
    let row = Vec::from_iter(row.split_whitespace());
    assert_eq!((row[3], row[row.len() - 1]), ("1", "4"), "{}", theirs.text());

    klamm(&format!("group delete {group} --topic {topic} --yes")).succeeds();
    assert_eq!(describe(&group)["partitions"], json!([]));
    klamm(&format!("group delete {group} --yes")).succeeds();
    klamm(&format!("group describe {group}")).fails(1, "GROUP_ID_NOT_FOUND");
}

#[test]
fn a_start_offset_that_trails_the_acknowledgments_does_not_make_them_unread() {
    if !has_kafka([4, 2]) {
        return;
    }
    let (topic, group) = (topic(1), unique("group"));
    klamm(&format!("produce {topic}")).input("done\n").succeeds();
    klamm(&format!("group seek {group} {topic} -o 0 --share")).succeeds();
    java_reads(KAFKA.bootstrap(), &group, &topic, 1).succeeds();
    eventually("it is acknowledged", || describe(&group)["lag"] == 0);
    let written = std::time::Instant::now();
    klamm(&format!("produce {topic}")).input("new\n").succeeds();
    let row = klamm(&format!("lag {group} -J")).succeeds().json().remove(0);
    assert_facts(&row, json!({ "lag": 1, "caught_up": false }));
    assert!(
        row["behind_ms"].as_u64().unwrap() <= written.elapsed().as_millis() as u64 + 1,
        "{row}"
    );
}

#[test]
fn aborted_records_are_unread_for_a_share_group_until_it_reads_committed_ones_only() {
    if !has_kafka([4, 2]) {
        return;
    }
    let (topic, group) = (topic(1), unique("group"));
    end(&topic, begin(&topic, &unique("tx"), &["void"]), false);
    klamm(&format!("group seek {group} {topic} -o 0 --share")).succeeds();
    assert_eq!(verdict(&group), json!([2, false, false]));
    klamm(&format!("group alter {group} --config share.isolation.level=read_committed")).succeeds();
    assert_eq!(verdict(&group), json!([2, true, false]));
}

#[test]
fn a_share_group_whose_members_acknowledge_nothing_is_a_problem() {
    if !has_kafka([4, 2]) {
        return;
    }
    let (topic, group) = (topic(1), unique("group"));
    klamm(&format!("group seek {group} {topic} -o 0 --share")).succeeds();
    let _hung = block_on(client().share_consumer(&group).subscribe([&topic])).unwrap();
    eventually("it has its partition", || {
        describe(&group)["partitions"][0]["member_id"].is_string()
    });
    let doctor = || klamm(&format!("doctor -g {group} --patience 200ms -J")).run();
    doctor().exited(0);
    klamm(&format!("produce {topic}")).input("a\n").succeeds();
    assert_facts(&finding(&doctor().exited(1), "stalled"), json!({ "topic": topic, "lag": 1 }));
    klamm(&format!("group seek {group} -o end")).fails(1, "has members");
}

#[test]
fn a_streams_group_is_described_with_the_input_of_its_tasks() {
    if !has_kafka([4, 2]) {
        return;
    }
    let (topic, group) = (topic_with("a\nb\n"), unique("group"));
    klamm(&format!("group alter {group} --config streams.initial.rebalance.delay.ms=0")).succeeds();
    let first = json!({
        "GroupId": group, "RebalanceTimeoutMs": 60_000, "ProcessId": "one",
        "Topology": { "Subtopologies": [{ "SubtopologyId": "0", "SourceTopics": [topic] }] },
        "ActiveTasks": [], "StandbyTasks": [], "WarmupTasks": [],
    });
    join_streams_group(first);
    let described = describe(&group);
    assert_facts(&described, json!({ "type": "streams", "lag": 2 }));
    assert_eq!(described["members"][0]["assignment"], json!([{ "topic": topic, "partition": 0 }]));
    assert_eq!(verdict(&group), json!([2, false, false]));
}

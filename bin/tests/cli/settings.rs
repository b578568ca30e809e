//! `topic config`, `alter` and `purge`, and `group config` and `alter`.

use klamm_fixtures::Proxy;
use serde_json::{Value, json};

use crate::apache::{apache, kcat};
use crate::harness::{KAFKA, has_kafka, klamm, offline, topic, unique};
use crate::records::{numbers, read, topic_with};
use crate::staging::block_on;

fn own_settings(words: &str) -> Value {
    let settings = klamm(&format!("{words} -J")).succeeds().json();
    settings.iter().map(|it| (it["name"].as_str().unwrap(), it["value"].clone())).collect()
}

#[test]
fn altering_changes_the_named_settings_and_leaves_the_rest() {
    let name = unique("topic");
    let create = format!("topic create {name} --config segment.ms=600000 --config flush.ms=5");
    klamm(&create).succeeds();
    let alter = format!("topic alter {name} --config retention.ms=3600000 --reset flush.ms -J");
    let plan = klamm(&format!("{alter} --dry-run")).succeeds().json();
    assert_eq!((&plan[1]["from"], &plan[1]["result"]), (&json!("5"), &json!("planned")));
    let config = format!("topic config {name}");
    assert_eq!(own_settings(&config), json!({ "flush.ms": "5", "segment.ms": "600000" }));

    klamm(&alter).succeeds().said(KAFKA.bootstrap());
    assert_eq!(own_settings(&config), json!({ "retention.ms": "3600000", "segment.ms": "600000" }));
    let theirs = apache("ConfigCommand", &format!("--describe --topic {name}")).succeeds();
    assert!(
        theirs.text().contains("retention.ms=3600000") && !theirs.text().contains("flush.ms=5")
    );
    let all = klamm(&format!("{config} --all -J")).succeeds().json();
    let source = |name: &str| &all.iter().find(|it| it["name"] == name).unwrap()["source"];
    assert_eq!([source("retention.ms"), source("flush.ms")], ["topic", "default"]);

    klamm(&format!("topic alter {name}")).fails(2, "say what to change");
    klamm(&format!("topic alter {name} --reset retension.ms")).fails(1, "mean retention.ms");
    klamm(&format!("topic alter {name} --config retention.ms=soon")).fails(1, "INVALID_CONFIG");
    klamm("topic config no-such-topic").fails(1, "no-such-topic");
}

#[test]
fn a_setting_that_would_delete_stored_records_is_asked_about() {
    let name = topic(1);
    klamm(&format!("produce {name} -J")).input(r#"{"payload": "new"}"#).succeeds();
    klamm(&format!("topic alter {name} --config retention.ms=86400000")).succeeds();
    klamm(&format!("topic alter {name} --config retention.bytes=1000000")).succeeds();
    for (setting, warning) in [
        ("retention.ms=0", "the records from before"),
        ("retention.bytes=1", "all but the newest 1 byte"),
        ("cleanup.policy=compact", "compaction will delete"),
    ] {
        klamm(&format!("topic alter {name} --config {setting}")).fails(2, "--yes").said(warning);
        klamm(&format!("topic alter {} --config {setting}", topic(1))).succeeds();
    }
    assert_eq!(read(&name), "new\n");
}

#[test]
fn adding_partitions_warns_that_keys_move_and_asks() {
    let name = topic(2);
    let partitions = || kcat(&format!("-L -t {name}")).succeeds().text().matches("leader").count();
    klamm(&format!("topic alter {name} --partitions 5")).fails(2, "--yes").said("keys will move");
    klamm(&format!("topic alter {name} --partitions 5 --dry-run")).succeeds();
    klamm(&format!("topic alter {name} --partitions 1 --yes")).fails(1, "none can be removed");
    assert_eq!(partitions(), 2);
    klamm(&format!("topic alter {name} --partitions 5 --yes")).succeeds();
    assert_eq!(partitions(), 5);
}

#[test]
fn purging_deletes_up_to_an_offset_a_time_or_the_end() {
    let name = topic_with(numbers(0..3));
    let left = || kcat(&format!("-C -e -t {name}")).succeeds().text().to_owned();
    let future = r#"{"payload": "3", "ts": TS}"#.replace("TS", &in_a_minute().to_string());
    klamm(&format!("produce {name} -J")).input(future).succeeds();
    klamm(&format!("topic purge {name}")).fails(2, "--yes").said("4 offsets");
    let plan = klamm(&format!("topic purge {name} --before 2 --dry-run -J")).succeeds().json();
    assert_eq!((&plan[0]["to"], &plan[0]["dry_run"]), (&json!(2), &json!(true)));
    klamm(&format!("topic purge {name} --before 1700000000000 --yes")).fails(1, "s@MILLISECONDS");
    klamm(&format!("topic purge {name} --before 2d --yes")).succeeds();
    assert_eq!(left(), numbers(0..4));

    for (before, first) in [("--before 1", 1), ("--before 0", 1), ("--before 0s", 3), ("", 4)] {
        klamm(&format!("topic purge {name} {before} --yes")).succeeds();
        assert_eq!(left(), numbers(first..4), "{before}");
    }
}

fn in_a_minute() -> u128 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() + 60_000
}

#[test]
fn a_purge_that_fails_in_part_does_the_rest_and_exits_with_1() {
    let name = topic(2);
    for partition in 0..2 {
        klamm(&format!("produce {name} -p {partition}")).input(format!("{partition}\n")).succeeds();
    }
    let proxy = block_on(Proxy::start(KAFKA.bootstrap())).unwrap();
    let refusal = proxy.on("DeleteRecords").rewrite_request(|body| {
        body["Topics[0].Partitions[0].Offset"] = 99.into();
    });
    let purge = offline(&format!("topic purge {name} --yes -J -b {}", proxy.bootstrap()));
    let results = purge.fails(1, "OFFSET_OUT_OF_RANGE").json();
    assert_eq!([&results[0]["result"], &results[1]["result"]], ["failed", "purged"]);
    assert_eq!((refusal.fired(), read(&name)), (1, "0\n".to_owned()));

    klamm(&format!("topic alter {name} --config cleanup.policy=compact --yes")).succeeds();
    klamm(&format!("topic purge {name} --yes")).fails(1, "cleanup.policy must include delete");
}

#[test]
fn a_group_has_settings_before_it_exists() {
    let group = unique("group");
    let alter = klamm(&format!("group alter {group} --config consumer.session.timeout.ms=50000"));
    if !has_kafka([4, 0]) {
        alter.fails(1, "error");
        return;
    }
    alter.succeeds();
    let config = format!("group config {group}");
    assert_eq!(own_settings(&config), json!({ "consumer.session.timeout.ms": "50000" }));
    let theirs = apache("ConfigCommand", &format!("--describe --group {group}")).succeeds();
    assert!(theirs.text().contains("consumer.session.timeout.ms=50000"), "{}", theirs.text());
    klamm(&format!("group alter {group} --reset consumer.session.timeout.ms")).succeeds();
    assert_eq!(own_settings(&config), json!({}));
}

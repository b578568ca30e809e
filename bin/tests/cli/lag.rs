use klamm_fixtures::Proxy;
use protocol_tests::Kafka;
use serde_json::{Value, json};

use crate::access::{new_user, secured};
use crate::apache::apache;
use crate::harness::{KAFKA, Signal, klamm, offline, topic, unique};
use crate::records::{numbers, topic_with};
use crate::staging::{admin, begin, block_on, end, write};

/// `lag`, `caught_up` and `held_back` in a group's first partition.
pub(crate) fn verdict(group: &str) -> Value {
    let row = klamm(&format!("lag {group} -J")).succeeds().json().remove(0);
    assert_eq!(row["behind_ms"] == 0, row["caught_up"] == true, "{row}");
    json!([row["lag"], row["caught_up"], row["held_back"]])
}

fn write_at(topic: &str, minutes_ago: u128, bytes: usize) {
    let ts = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() - minutes_ago * 60_000;
    let record = json!({ "payload": "x".repeat(bytes), "ts": ts as u64, "partition": 0 });
    klamm(&format!("produce {topic} -J")).input(record.to_string()).succeeds();
}

#[test]
fn markers_and_aborted_records_are_lag_and_nothing_to_read() {
    let (topic, group, id) = (topic(1), unique("group"), unique("tx"));
    end(&topic, begin(&topic, &id, &["a"]), true);
    klamm(&format!("group seek {group} {topic} -o 0")).succeeds();
    assert_eq!(verdict(&group), json!([2, false, false]));
    klamm(&format!("group seek {group} -o 1")).succeeds();
    assert_eq!(verdict(&group), json!([1, true, false]));

    // More of them than one fetch brings.
    let void = "x".repeat(40_000);
    end(&topic, begin(&topic, &id, &[&*void; 8]), false);
    assert_eq!(verdict(&group), json!([10, true, false]));
    let theirs =
        apache("consumer.group.ConsumerGroupCommand", &format!("--describe --group {group}"));
    let theirs = theirs.succeeds();
    let row = theirs.lines().into_iter().find(|line| line.contains(&topic)).unwrap();
    assert_eq!(Vec::from_iter(row.split_whitespace())[3..6], ["1", "11", "10"], "{row}");

    let open = begin(&topic, &id, &["open"]);
    assert_eq!(verdict(&group), json!([11, false, true]));
    end(&topic, open, false);
    assert_eq!(verdict(&group), json!([12, true, false]));
    write(&topic, &["b"]);
    assert_eq!(verdict(&group), json!([13, false, false]));
}

#[test]
fn each_group_has_the_age_of_its_own_oldest_unread_record() {
    let topic = topic(2);
    for (minutes, bytes) in [(50, 1), (40, 200_000), (30, 1), (20, 1)] {
        write_at(&topic, minutes, bytes);
    }
    let groups = Vec::from_iter((0..5).map(|offset| format!("{topic}-at-{offset}")));
    for (offset, group) in groups.iter().enumerate() {
        klamm(&format!("group seek {group} {topic} -p 0 -o {offset}")).succeeds();
    }
    klamm(&format!("produce {topic} -p 1")).input("a\nb\n").succeeds();
    let rows = klamm(&format!("lag {} -J", groups.join(" "))).succeeds().json();
    let minutes =
        rows.iter().step_by(2).map(|row| row["behind_ms"].as_u64().unwrap() / 600_000 * 10);
    assert_eq!(Vec::from_iter(minutes), [50, 40, 30, 20, 0]);

    // A partition with no commit has all its records to read, also in the total of `group describe`.
    assert_eq!([&rows[1]["committed"], &rows[1]["lag"]], [&json!(null), &json!(2)]);
    assert_eq!(klamm(&format!("group describe {} -J", groups[3])).succeeds().json()[0]["lag"], 3);
    let table = klamm(&format!("lag {}", groups[0])).succeeds();
    assert!(
        table.lines()[1].contains(" no ") && table.lines()[1].contains("50m"),
        "{}",
        table.text()
    );
    let misspelt = klamm(&format!("lag {topic}-at0x {} -J", groups[0])).fails(1, "did you mean");
    assert_eq!(misspelt.json().len(), 2);
}

#[test]
fn the_requests_do_not_grow_with_the_groups_and_partitions() {
    let (topic, admin) = (topic(20), admin());
    klamm(&format!("produce {topic} -K:")).input(numbers(0..200).replace('\n', ":v\n")).succeeds();
    let groups = Vec::from_iter((0..30).map(|_| unique("group")));
    for group in &groups {
        block_on(admin.set_group_offsets(group, (0..20).map(|it| ((&topic, it), 0)))).unwrap();
    }
    let proxy = block_on(Proxy::start(KAFKA.bootstrap())).unwrap();
    let lag = offline(&format!("lag {} -J -b {}", groups.join(" "), proxy.bootstrap())).succeeds();
    assert_eq!(lag.json().iter().map(|row| row["lag"].as_u64().unwrap()).sum::<u64>(), 30 * 200);
    assert!(proxy.exchanges().len() <= 16, "{} requests", proxy.exchanges().len());

    let every = klamm("lag -J").run().json();
    assert!(groups.iter().all(|group| every.iter().any(|row| row["group"] == *group)));
}

#[test]
fn groups_that_are_missing_with_their_coordinator_are_not_passed_over_in_silence() {
    klamm(&format!("group seek {} {} -o 0", unique("group"), topic(1))).succeeds();
    let proxy = block_on(Proxy::start(KAFKA.bootstrap())).unwrap();
    proxy
        .on("ListGroups")
        .always()
        .rewrite_reply(|body| body["Groups"] = Vec::<klamm::wire::Value>::new().into());
    proxy.on("Metadata").always().rewrite_reply(|body| {
        body.find_all_mut("LeaderId").into_iter().for_each(|leader| *leader = (-1).into());
    });
    offline(&format!("lag -b {}", proxy.bootstrap())).fails(1, "its groups are missing");
}

#[test]
fn watching_gives_the_rates_and_the_time_to_catch_up() {
    let (topic, group) = (topic_with(numbers(0..100)), unique("group"));
    klamm(&format!("group seek {group} {topic} -o 0")).succeeds();
    let mut watch = klamm(&format!("lag {group} --watch --interval 50ms -J")).spawn();
    let mut until = |key: &str, value: Value| loop {
        let row: Value = serde_json::from_str(&watch.line()).unwrap();
        if row[key] == value {
            break row;
        }
    };
    assert_eq!(until("lag", json!(100))["read_rate"], json!(null));
    write(&topic, &["a"; 10]);
    let losing = until("lag", json!(110));
    assert!(
        losing["write_rate"].as_f64() > Some(0.0) && losing["catch_up_ms"].is_null(),
        "{losing}"
    );

    klamm(&format!("group seek {group} -o 60")).succeeds();
    let gaining = until("committed", json!(60));
    let [written, read, millis] =
        ["write_rate", "read_rate", "catch_up_ms"].map(|it| gaining[it].as_f64().unwrap());
    let expected = 50_000.0 / (read - written);
    assert!(
        (5.0..7.0).contains(&(read / written)) && (millis / expected - 1.0).abs() < 0.1,
        "{gaining}"
    );
    klamm(&format!("group seek {group} -o end")).succeeds();
    assert_eq!(until("caught_up", json!(true))["catch_up_ms"], 0);
    watch.signal(Signal::INT);
    watch.wait().exited(0);
}

#[test]
fn a_user_who_may_not_read_gets_the_offsets_and_no_guess() {
    let (kafka, (user, login)) = (Kafka::with_authorizer(), new_user());
    let topic = block_on(kafka.topic(1));
    block_on(kafka.write(&topic, 0, ["a"]));
    secured(&format!("group seek {topic} {topic} -o 0")).succeeds();
    let rights = format!(
        "--allow-principal User:{user} --operation Describe --topic {topic} --group {topic}"
    );
    secured(&format!("acl create {rights} --yes")).succeeds();
    let rows = offline(&format!("lag -J {login}")).fails(1, "TOPIC_AUTHORIZATION_FAILED").json();
    assert_eq!(json!([rows[0]["lag"], rows[0]["caught_up"], rows.len()]), json!([1, null, 1]));
}

//! Finding records, kcat's habits, and input that is nearly right.

use serde_json::json;

use crate::apache::kcat;
use crate::harness::{Signal, klamm, offline, topic, unique};
use crate::records::{file_with, numbers, open_transaction, read, topic_with};

#[test]
fn filters_find_records_whatever_the_order_of_their_times() {
    let (topic, now) = (topic(1), jiff::Timestamp::now().as_millisecond());
    let records = [(180, "a", "web", "tea"), (5, "b", "app", "Cake"), (90, "a", "app", "teacake")];
    let input = records.map(|(minutes, key, source, payload)| {
        let ts = now - minutes * 60_000;
        json!({ "ts": ts, "key": key, "headers": ["source", source], "payload": payload })
            .to_string()
    });
    let odd = r#"{"payload": {"base64": "/3RlYQ=="}, "headers": ["odd", null]}"#;
    klamm(&format!("produce {topic} -J")).input(input.join("\n") + "\n" + odd).succeeds();
    for (flags, offsets) in [
        ("--since 15m", "13"),
        ("--since 1d", "0123"),
        ("--until 1h", "02"),
        ("--since 2h --until 1m", "12"),
        ("--key a", "02"),
        ("--header source=app", "12"),
        ("--header odd", "3"),
        ("--grep tea", "023"),
        ("--grep (?i)cake$ -c 1", "1"),
        ("--grep cake --key b", ""),
    ] {
        assert_eq!(read(&format!("{topic} -f %o {flags}")), offsets, "{flags}");
    }
    klamm(&format!("consume {topic} --grep (")).fails(2, "unclosed group");
    klamm(&format!("consume {topic} --since noon")).fails(2, "an age such as 15m");
    klamm(&format!("consume {topic} --since 1m --until 1h")).fails(2, "before --since");
}

#[test]
fn a_group_that_searches_commits_up_to_its_last_match() {
    let (topic, group) = (topic_with(numbers(0..30)), unique("group"));
    assert_eq!(read(&format!("{topic} -g {group} --grep 7 -c 2")), "7\n17\n");
    assert_eq!(read(&format!("{topic} -g {group} -c 1")), "18\n");
}

#[test]
fn a_reader_that_waits_says_what_for() {
    let (short, held) = (topic_with(numbers(0..3)), topic(1));
    let _open = open_transaction(&held, "open", "");
    let mut range = klamm(&format!("consume {short} -o 2:5")).spawn();
    let count = klamm(&format!("consume {short} -c 9")).spawn();
    let follower = klamm(&format!("consume {held}")).spawn();
    assert_eq!(range.line(), "2");
    range.wait_until_said(&format!("waiting for {short}-0, which ends at offset 3, to reach 5"));
    count.wait_until_said("waiting for 6 more records");
    follower.wait_until_said("waiting for the open transaction at offset 0");
    follower.signal(Signal::TERM);
    klamm(&format!("produce {short}")).input(numbers(3..6)).succeeds();
    assert_eq!(range.wait().exited(0).text(), "3\n4\n");
}

#[test]
fn kcats_habits_have_kcats_meaning() {
    let (ours, theirs, file) = (topic(1), topic(1), file_with("a:1\nb\t2\r3\0\\4\n"));
    for flags in ["-l -p -1", "-l -K:", r"-l -D \t", r"-l -D \x0d"] {
        klamm(&format!("produce -P -t {ours} {flags}")).arg(&file).succeeds();
        kcat(&format!("-P -t {theirs} {flags}")).arg(&file).succeeds();
    }
    klamm(&format!("produce -t {ours}")).arg(&file).fails(2, "add -l");
    klamm(&format!("produce -t {ours} -D")).arg("").arg(&file).succeeds();
    kcat(&format!("-P -t {theirs}")).arg(&file).succeeds();
    for (flag, value) in [("-D", ""), ("-K", ""), ("-D", r"\x1e\n"), ("-f", r"%k\q\\\r%s")] {
        let expected = kcat(&format!("-C -e -u -p -1 -t {theirs} {flag}")).arg(value).succeeds();
        let printed = klamm(&format!("consume -C -e -u -p -1 -t {ours} {flag}")).arg(value);
        assert_eq!(printed.succeeds().text(), expected.text(), "{flag} {value}");
    }
}

#[test]
fn every_other_flag_of_kcat_gets_a_pointer() {
    for flag in "CPLQGtpDKcmdEzkHlToefsOZu".chars() {
        offline(&format!("-{flag}")).fails(2, &format!("for kcat's -{flag}, "));
    }
    offline("consume orders -O").fails(2, "-f '%o");
    offline("produce orders -T").fails(2, "tee");
    offline("consume orders -X list").fails(2, "klamm config");
}

#[test]
fn json_numbers_are_read_in_any_spelling_and_an_array_is_named() {
    let topic = topic(2);
    let produce = |input: &str| klamm(&format!("produce {topic} -J")).input(input);
    produce(r#"{"payload": "a", "partition": "1", "ts": 1.7e12}"#).succeeds();
    produce(r#"{"payload": "b", "partition": 1.0, "ts": "1700000000001"}"#).succeeds();
    produce(r#"{"payload": "c", "partition": 0.5}"#).fails(1, "found 0.5");
    produce("[\n  {\"payload\": \"d\"}\n]").fails(1, "this is an array");
    produce("{\n  \"payload\": \"e\"\n}").fails(1, "must be on one line");
    assert_eq!(read(&format!("{topic} -f %p%s%T;")), "1a1700000000000;1b1700000000001;");
}

use std::collections::BTreeMap;

use crate::harness::{Klamm, Signal, eventually, klamm, topic};
use crate::records::{numbers, open_transaction, read, read_uncommitted, topic_with};

fn pipe(from: &str, to: &str, words: &str) -> Klamm {
    klamm(&format!("pipe {from} {to} -g {to} --transactional-id {to} {words}"))
}

/// The values of each key, or of each partition, in the order of reading.
fn grouped(topic: &str, token: &str) -> BTreeMap<String, Vec<String>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for line in read(&format!(r"{topic} -f {token}|%s\n")).lines() {
        let (group, value) = line.split_once('|').unwrap();
        groups.entry(group.to_owned()).or_default().push(value.to_owned());
    }
    groups
}

#[test]
fn a_copy_keeps_everything_and_resumes_where_it_ended() {
    let (from, to) = (topic(1), topic(1));
    let all = r"-f %K:%k|%S:%s|%h|%T\n";
    for input in ["7:tea\n8:\n", "no key\n"] {
        klamm(&format!("produce {from} -K: -Z -H a=1 -H null")).input(input).succeeds();
        klamm(&format!("produce {from} --transactional-id {from} --abort"))
            .input("void")
            .succeeds();
        pipe(&from, &to, "-e").succeeds();
        assert_eq!(read(&format!("{to} {all}")), read(&format!("{from} {all}")));
    }
    pipe(&from, &to, "-e").succeeds().said("0 records read");
    assert_eq!(read(&to), "tea\n\nno key\n");
}

#[test]
fn records_without_a_key_keep_their_partition() {
    let (from, wider, narrower) = (topic(3), topic(5), topic(2));
    for partition in 0..3 {
        let lines = numbers(partition * 10..partition * 10 + 10);
        klamm(&format!("produce {from} -p {partition}")).input(lines).succeeds();
    }
    pipe(&from, &wider, "-e").succeeds();
    assert_eq!(grouped(&wider, "%p"), grouped(&from, "%p"));
    pipe(&from, &narrower, "-e --keep-partitions").fails(1, "no partition 2");
    pipe(&from, &narrower, "-e").succeeds();
    assert!(read(&format!("{narrower} -p 0")).contains(&numbers(20..30)));
}

#[test]
fn sigkills_lose_nothing_double_nothing_and_keep_each_keys_order() {
    let (from, to) = (topic(4), topic(3));
    let stored = || {
        let partitions = klamm(&format!("topic describe {to} -J")).succeeds().json();
        partitions.iter().map(|it| it["high_watermark"].as_u64().unwrap()).sum::<u64>()
    };
    for round in 0..5 {
        let input = (round * 6000..(round + 1) * 6000).map(|n| format!("{}:{n}\n", n % 97));
        klamm(&format!("produce {from} -K:")).input(input.collect::<String>()).succeeds();
        // Odd rounds are killed wherever they are, and even ones surely inside a transaction.
        let hanging =
            "head -n 20; cat > /dev/null; while kill -0 $PPID 2> /dev/null; do sleep 0.1; done";
        let (before, command) = (stored(), pipe(&from, &to, "--per-transaction 100 --linger 1s"));
        let running = match round % 2 {
            0 => command.arg("--").arg("sh").arg("-c").arg(hanging).spawn(),
            _ => command.spawn(),
        };
        eventually("there is new output", || stored() >= before + 20);
        running.signal(Signal::KILL);
        assert_eq!(running.wait().code, None);
    }
    pipe(&from, &to, "-e").succeeds();
    assert!(grouped(&to, "%k") == grouped(&from, "%k"), "the copy differs");
    assert_eq!(read(&to).lines().count(), 30_000);
    assert!(read_uncommitted(&to).lines().count() > 30_000);
}

#[test]
fn a_commands_lines_replace_the_values() {
    let (from, to) = (topic(1), topic(1));
    let input = format!("7:tea\n8:\n{}", "9:long enough to fill both pipes\n".repeat(9000));
    klamm(&format!("produce {from} -K: -Z -H a=b")).input(input).succeeds();
    pipe(&from, &to, "-e -- tr a-z A-Z").succeeds();
    assert_eq!(read(&format!("{to} -c 2 -Z -f %k:%s:%h,")), "7:TEA:a=b,8:NULL:a=b,");
    assert_eq!(read(&to), read(&from).to_uppercase());
}

#[test]
fn with_json_a_command_drops_and_adds_records() {
    let (from, to) = (topic_with("keep\ndrop\n"), topic(1));
    pipe(&from, &to, "-e -J -- sed -n /keep/{p;p;}").succeeds();
    assert_eq!(read(&to), "keep\nkeep\n");
}

#[test]
fn a_command_that_goes_wrong_aborts_and_loses_nothing() {
    let (from, to) = (topic_with("a\nb\nc\n"), topic(1));
    pipe(&from, &to, "-e -- sh -c").arg("cat; exit 3").fails(1, "exit status: 3").said("aborted");
    pipe(&from, &to, "-e -- head -n 2").fails(1, "2 lines for 3 values");
    pipe(&from, &to, "-e -- yes").fails(1, "more lines than the 3 values");
    pipe(&from, &to, "-e -J -- echo oops").fails(1, "line 1: this is not JSON");
    pipe(&from, &to, "-e -- no-such-program").fails(1, "no-such-program");
    assert_eq!(read(&to), "");
    pipe(&from, &to, "-e -- cat").succeeds();
    assert_eq!(read(&to), "a\nb\nc\n");
}

#[test]
fn a_value_with_a_newline_needs_json() {
    let (from, to) = (topic(1), topic(1));
    klamm(&format!("produce {from} -D ;")).input("two\nlines").succeeds();
    pipe(&from, &to, "-e -- cat").fails(1, &format!("{from}-0-0 holds a newline"));
}

#[track_caller]
fn aborts_the_open_transaction(signals: &[Signal]) {
    let (from, to) = (topic_with("a\n"), topic(1));
    let running =
        pipe(&from, &to, "--transaction-timeout 5m -- sh -c").arg("cat; exec sleep 200").spawn();
    eventually("the output is stored", || read_uncommitted(&to) == "a\n");
    for &signal in signals {
        running.signal(signal);
    }
    running.wait().exited(0);
    let after = klamm(&format!("consume {to} -e")).succeeds();
    assert_eq!((after.text(), after.stderr.as_str()), ("", ""));
}

#[test]
fn ctrl_c_aborts_the_open_transaction() {
    aborts_the_open_transaction(&[Signal::INT]);
}

#[test]
fn signals_that_come_together_count_as_one() {
    // Two of one kind might be merged on the way.
    aborts_the_open_transaction(&[Signal::INT, Signal::TERM]);
}

#[test]
fn an_open_transaction_before_the_end_is_a_failure() {
    let (from, to) = (topic_with("a\nb\n"), topic(1));
    let _producer = open_transaction(&from, "open", "");
    pipe(&from, &to, "-e").fails(1, "open transaction").said("offset 2");
    assert_eq!(read(&to), "a\nb\n");
}

#[test]
fn mistakes_are_named() {
    let topic = topic(1);
    pipe(&topic, "no-such-topic", "").fails(1, "no-such-topic");
    pipe("no-such-topic", &topic, "").fails(1, "no-such-topic");
    pipe(&topic, &topic, "").fails(2, "into itself");
    klamm("pipe a b -g group").fails(2, "--transactional-id");
}

#[test]
fn keys_that_librdkafka_placed_get_a_warning_that_names_the_way_to_keep_them() {
    let (theirs, ours) = (topic(6), topic(6));
    let keyed = numbers(0..100).replace('\n', ":v\n");
    crate::apache::kcat(&format!("-P -t {theirs} -K:")).input(keyed.clone()).succeeds();
    klamm(&format!("produce {ours} -K:")).input(keyed).succeeds();
    let warnings = |from, flags| {
        let said = pipe(from, &topic(6), flags).succeeds().stderr;
        said.matches("--keep-partitions").count()
    };
    assert_eq!(warnings(&theirs, "-e"), 1);
    assert_eq!((warnings(&theirs, "-e --keep-partitions"), warnings(&ours, "-e")), (0, 0));
}

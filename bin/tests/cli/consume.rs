use std::process::Command;

use crate::harness::{KAFKA, Signal, klamm, topic, unique};
use crate::records::{numbers, open_transaction, read, topic_with};

#[test]
fn offsets_and_times_choose_the_records() {
    let topic = topic(1);
    let input = (0..6).map(|n| {
        format!("{{\"payload\": \"{n}\", \"ts\": {}}}\n", 1_700_000_000_000_i64 + n * 1000)
    });
    klamm(&format!("produce {topic} -J")).input(input.collect::<String>()).succeeds();
    for (flags, expected) in [
        ("--from-beginning --max-messages 2", 0..2),
        ("-o 2:4", 2..4),
        ("-o 4:100 -e", 4..6),
        ("-o -2 -e", 4..6),
        ("-o 100 -e", 0..0),
        ("-c 0", 0..0),
        ("-o s@1700000001000 -o e@1700000003000", 1..3),
        ("-o 2023-11-14T22:13:22.5Z -e", 3..6),
    ] {
        let printed = klamm(&format!("consume {topic} {flags}")).succeeds();
        assert_eq!(printed.text(), numbers(expected), "{flags}");
    }
}

#[test]
fn a_range_with_exit_ends_in_partitions_of_any_length() {
    let (long, short) = (topic_with(numbers(0..9)), topic_with("a\nb\n"));
    assert_eq!(read(&format!("{long} {short} -o 1:4")), "b\n1\n2\n3\n");
}

#[test]
fn an_offset_past_the_end_does_not_start_over() {
    let (long, short) = (topic_with(numbers(0..9)), topic_with("old\n"));
    let mut consumer = klamm(&format!("consume {long} {short} -o 8")).spawn();
    assert_eq!(consumer.line(), "8");
    consumer.wait_until_said("going to its end");
    consumer.signal(Signal::INT);
    assert_eq!(consumer.wait().exited(0).text(), "");
}

#[test]
fn a_signal_before_the_end_is_a_failure() {
    let mut consumer = klamm(&format!("consume {} -c 2", topic_with("only\n"))).spawn();
    assert_eq!(consumer.line(), "only");
    consumer.signal(Signal::TERM);
    consumer.wait().exited(1).said("before the end");
}

#[test]
fn a_group_commits_what_was_printed_and_no_more() {
    let (topic, group) = (topic_with(numbers(0..10)), unique("group"));
    assert_eq!(read(&format!("{topic} -g {group} -c 3")), numbers(0..3));
    assert_eq!(
        read(&format!("{topic} -g {group} -c 2 -X enable.auto.commit=false")),
        numbers(3..5)
    );
    assert_eq!(read(&format!("{topic} -g {group} -p 0 -o stored -c 4")), numbers(3..7));
    assert_eq!(read(&format!("{topic} -g {group}")), numbers(7..10));
    assert_eq!(read(&format!("{topic} -g {group}")), "");
}

#[test]
fn what_could_not_be_printed_is_not_committed() {
    let (topic, group) = (topic_with(numbers(0..10)), unique("group"));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut consume = Command::new(env!("CARGO_BIN_EXE_klamm"));
    consume.args(["consume", &topic, "-e", "-g", &group, "-b", KAFKA.bootstrap()]);
    let ended = consume.stdout(writer).output().unwrap();
    assert_eq!((ended.status.code(), &ended.stderr[..]), (Some(0), &b""[..]));
    assert_eq!(read(&format!("{topic} -g {group}")), numbers(0..10));
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let mut consumer = klamm(&format!("consume {}", topic_with(numbers(0..100_000)))).spawn();
    assert_eq!(consumer.line(), "0");
    consumer.close_stdout();
    assert_eq!(consumer.wait().exited(0).stderr, "");
}

#[test]
fn ctrl_c_commits_and_leaves_the_group() {
    let (topic, group) = (topic_with("a\n"), unique("group"));
    // A member that had not left would keep the next one waiting beyond the test's patience.
    let member = format!("{topic} -g {group} -X session.timeout.ms=280000");
    let mut consumer = klamm(&format!("consume {member}")).spawn();
    assert_eq!(consumer.line(), "a");
    consumer.signal(Signal::INT);
    consumer.wait().exited(0);
    klamm(&format!("produce {topic}")).input("b\n").succeeds();
    assert_eq!(read(&member), "b\n");
}

#[test]
fn an_open_transaction_in_the_way_is_named() {
    let topic = topic_with("a\nb\n");
    let _producer = open_transaction(&topic, "open", "");
    let stopped = klamm(&format!("consume {topic} -e")).succeeds().said("open transaction");
    assert_eq!(stopped.said("offset 2").text(), "a\nb\n");
}

#[test]
fn bytes_are_exact_in_a_pipe() {
    let bytes = b"\x1b[2J\xff\0\n";
    assert_eq!(klamm(&format!("consume {} -e", topic_with(bytes))).succeeds().stdout, bytes);
}

#[test]
fn mistakes_are_named() {
    let topic = topic(1);
    klamm("consume no-such-topic").fails(1, "no-such-topic");
    klamm(&format!("consume {topic} -p 1")).fails(1, &format!("{topic}-1"));
    klamm(&format!("consume {topic} -o stored")).fails(2, "-g");
    klamm(&format!("consume {topic} -o 5:3")).fails(2, "before it starts");
    klamm(&format!("consume {topic} -f %z")).fails(2, "%z");
}

#[test]
fn a_member_of_a_share_group_accepts_what_it_prints_and_takes_no_more() {
    let (topic, group) = (topic_with(numbers(0..9)), unique("group"));
    let consume = |flags: &str| klamm(&format!("consume {topic} --share {group} {flags}"));
    for flags in ["-e", "-g other", "-o 1", "--grep tea"] {
        consume(flags).fails(2, "cannot be used with");
    }
    if !crate::harness::has_kafka([4, 2]) {
        consume("").fails(1, "Kafka 4.");
        return;
    }
    klamm(&format!("group seek {group} {topic} -o 0 --share")).succeeds();
    assert_eq!(consume("-c 6").succeeds().said("share.isolation.level").text(), numbers(0..6));
    let rest = consume("-c 3 -J").succeeds().json();
    let rest =
        Vec::from_iter(rest.iter().map(|it| format!("{} {}", it["offset"], it["delivery_count"])));
    assert_eq!(rest, ["6 1", "7 1", "8 1"]);
}

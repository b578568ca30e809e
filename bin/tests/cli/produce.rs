use base64::Engine;
use serde_json::{Value, json};

use crate::harness::{Signal, eventually, klamm, topic, unique};
use crate::records::{file_with, numbers, open_transaction, read, read_uncommitted, topic_with};

#[test]
fn lines_read_the_same_however_they_were_saved() {
    for input in ["a\n\nb\n", "a\n\nb", "\u{feff}a\r\n\r\nb\r\n"] {
        assert_eq!(read(&format!("{} -f %S:%s,", topic_with(input))), "1:a,0:,1:b,", "{input:?}");
    }
    let topic = topic(1);
    klamm(&format!("produce {topic}")).input(b"\xff\xfea\0\n\0").fails(1, "UTF-16");
    for input in ["a\rb\r", "a\rb"] {
        klamm(&format!("produce {topic}")).input(input).fails(1, "CR alone");
    }
    klamm(&format!("produce {topic} --keep-partitions")).input("a\n").fails(2, "needs -J");
    assert_eq!(read(&topic), "");
}

#[test]
fn a_file_goes_to_the_chosen_partition_with_every_codec() {
    let (topic, file) = (topic(3), file_with("7:tea\n8:\nleft out\n"));
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        klamm(&format!("produce {topic} -p 2 -K: -Z -c 2 -z {codec}"))
            .arg(&file)
            .succeeds()
            .said("2 records written");
    }
    assert_eq!(read(&format!("{topic} -Z -f %p:%k:%s,")), "2:7:tea,2:8:NULL,".repeat(4));
}

#[test]
fn json_carries_any_bytes_there_and_back() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut bytes = |nullable: bool| -> Value {
        let length = random.usize(..40);
        match random.u8(u8::from(!nullable)..4) {
            0 => Value::Null,
            1 => (0..length).map(|_| random.char('\0'..='\u{ff}')).collect::<String>().into(),
            2 => (0..length).map(|_| random.char(..)).collect::<String>().into(),
            _ => {
                let raw: Vec<u8> = (0..length).map(|_| random.u8(..)).chain([0xff]).collect();
                json!({ "base64": base64::engine::general_purpose::STANDARD.encode(raw) })
            }
        }
    };
    let (first, second) = (topic(1), topic(1));
    let records: Vec<_> = (0..300)
        .map(|offset| {
            let headers: Vec<_> = (0..offset % 3 * 2).map(|at| bytes(at % 2 == 1)).collect();
            json!({
                "topic": second, "partition": 0, "offset": offset, "ts": 1_700_000_000_000_i64 - offset,
                "headers": headers, "key": bytes(true), "payload": bytes(true),
            })
        })
        .collect();
    let input: String = records.iter().map(|record| format!("{record}\n")).collect();
    klamm(&format!("produce {first} -J")).input(input).succeeds();
    klamm(&format!("produce {second} -J")).input(read(&format!("{first} -J"))).succeeds();
    assert_eq!(klamm(&format!("consume {second} -e -J")).succeeds().json(), records);
}

#[test]
fn a_json_partition_is_obeyed_unless_it_is_only_where_a_keyed_record_was() {
    let topic = topic(12);
    let input = r#"{"key": "21", "payload": "told", "partition": 5}
        {"key": "21", "payload": "hashed", "partition": 5, "offset": 0}
        {"payload": "folded", "partition": 17, "offset": 0}"#;
    klamm(&format!("produce {topic} -J")).input(input).succeeds();
    assert_eq!(read(&format!("{topic} -p 5")), "told\nfolded\n");
    assert_eq!(read(&format!("{topic} -p 0")), "hashed\n");
}

const MALFORMED: &str = "{\"payload\": \"a\"}\n\n{\"payload\": \"b\"}\n{\"payload\": \"c\"}\n{oops\n{\"payload\": \"d\"}\n";

#[test]
fn a_malformed_line_gives_its_place_and_how_much_was_written() {
    let topic = topic(1);
    let produce = klamm(&format!("produce {topic} -J")).input(MALFORMED);
    produce.fails(1, "line 5: this is not JSON").said("3 records written");
    assert_eq!(read(&topic), "a\nb\nc\n");
}

#[test]
fn a_malformed_line_voids_its_transaction() {
    for (flags, tally, kept) in
        [("", "0 records", ""), ("--per-transaction 2", "2 records", "a\nb\n")]
    {
        let (topic, id) = (topic(1), unique("id"));
        let produce = klamm(&format!("produce {topic} -J --transactional-id {id} {flags}"));
        produce.input(MALFORMED).fails(1, "line 5").said(&format!("{tally} committed"));
        assert_eq!(read(&topic), kept);
    }
}

#[test]
fn a_record_that_the_broker_refuses_is_named_by_its_line() {
    let topic = unique("small");
    klamm(&format!("topic create {topic} --config max.message.bytes=1000")).succeeds();
    let failed = klamm(&format!("produce {topic}")).input(format!("a\n{}\nb\n", "x".repeat(2000)));
    let failed = failed.fails(1, "line 2").said("MESSAGE_TOO_LARGE");
    failed.said(&format!("\n{} record", read(&topic).lines().count()));
}

#[test]
fn a_line_is_written_while_the_input_is_idle() {
    let topic = topic(1);
    let mut producer = klamm(&format!("produce {topic}")).spawn();
    producer.write("first\nhalf of the sec");
    assert_eq!(klamm(&format!("consume {topic} -c 1")).succeeds().text(), "first\n");
    producer.write("ond\n");
    producer.close_stdin();
    producer.wait().exited(0);
    assert_eq!(read(&topic), "first\nhalf of the second\n");
}

#[test]
fn each_transaction_has_as_many_records_as_asked() {
    let (topic, id) = (topic(1), unique("id"));
    let produce = klamm(&format!("produce {topic} --transactional-id {id} --per-transaction 2"));
    produce.input(numbers(0..6)).succeeds().said("6 records committed in 3 transactions");
    assert_eq!(read(&format!("{topic} -f %o,")), "0,1,3,4,6,7,");
}

#[test]
fn ctrl_c_aborts_although_it_also_ends_the_input() {
    let topic = topic(1);
    let mut producer = open_transaction(&topic, "void", "");
    producer.signal(Signal::INT);
    producer.close_stdin();
    producer.wait().exited(1).said("aborted");
    let after = klamm(&format!("consume {topic} -e")).succeeds();
    assert_eq!((after.text(), after.stderr.as_str()), ("", ""));
}

#[test]
fn input_that_outlasts_the_transaction_timeout_says_so() {
    let topic = topic(1);
    let mut producer = open_transaction(&topic, "early", "--transaction-timeout 1s");
    eventually("the transaction times out", || {
        klamm(&format!("topic describe {topic} -J")).succeeds().json()[0]["last_stable_offset"] != 0
    });
    producer.write("late\n");
    producer.close_stdin();
    producer.wait().exited(1).said("raise --transaction-timeout").said("0 records committed");
    assert_eq!(read(&topic), "");
    assert!(read_uncommitted(&topic).starts_with("early\n"));
}

#[test]
fn mistakes_are_named() {
    let topic = topic(2);
    klamm("produce no-such-topic").fails(1, "no-such-topic");
    klamm(&format!("produce {topic} no-such-file")).fails(1, "no-such-file");
    klamm(&format!("produce {topic} -p 2")).fails(1, "no partition 2");
    klamm(&format!("produce {topic} --abort")).fails(2, "--transactional-id");
    klamm(&format!("produce {topic} -z brotli")).fails(2, "brotli");
    klamm(&format!("produce {topic} -J -K:")).fails(2, "-K");
}

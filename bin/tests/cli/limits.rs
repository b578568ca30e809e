//! Every command honours the limits of its settings, and refuses too much input early.

use std::io::Write;
use std::process::{Command, Stdio};

use klamm::{Compression, Record};

use crate::harness::{KAFKA, klamm, offline, topic};
use crate::released::assert_keys;
use crate::staging::{admin, block_on, client};
use crate::tap::Tap;

#[test]
fn the_limit_on_decompression_is_the_one_that_was_set() {
    let topic = topic(1);
    let producer = client().producer().compression(Compression::Lz4);
    block_on(async {
        let producer = producer.linger(std::time::Duration::from_secs(10)).build().unwrap();
        for _ in 0..2 {
            producer.enqueue(Record::to(&topic).value("x".repeat(1000))).await.unwrap();
        }
        producer.close().await.unwrap();
    });
    // Only then does `count` open the batch.
    block_on(admin().delete_records((&topic, 0), klamm::Offset::At(1))).unwrap();
    let segment = KAFKA.broker(1).unwrap().log_dir().join(format!("{topic}-0/{:020}.log", 0));
    for command in ["log", "count", "doctor", "decode"] {
        let subject = if command == "decode" { segment.to_str().unwrap() } else { &topic };
        let names_the_limit = |bytes| {
            let limit = format!("{command} -X klamm.max.decompressed.bytes={bytes}");
            let ended = klamm(&limit).arg(subject).run();
            format!("{}{}", ended.text(), ended.stderr).contains("decompress")
        };
        assert!(names_the_limit(1500) && !names_the_limit(3000), "{command}");
    }
}

#[test]
fn the_limit_on_elements_holds_for_frames_that_are_shown() {
    let tap = Tap::start(&format!("-b {} -J -X klamm.max.elements=200", KAFKA.bootstrap()));
    let groups = serde_json::json!({ "Groups": Vec::from_iter((0..300).map(|it| it.to_string())) });
    let request = format!("request DescribeGroups --broker 1 -b {}", tap.address);
    offline(&request).arg(groups.to_string()).succeeds();
    let tapped = tap.stop();
    assert_keys("tap", &tapped.frames());
    assert!(tapped.frames().iter().any(|frame| frame["undecoded"].is_string()));
    offline("decode").arg(tapped.recording()).succeeds();
    offline("decode -X klamm.max.elements=200").arg(tapped.recording()).fails(1, "elements");
    offline("decode -X klamm.max.elements=many").fails(2, "klamm.max.elements");
}

#[test]
fn json_of_too_many_values_is_refused_before_it_is_built() {
    let (topic, many) = (topic(1), r#"{"a":1},"#.repeat(400_000));
    let line = format!(r#"{{"payload": "", "headers": [{many}0]}}"#);
    klamm(&format!("produce {topic} -J")).input(&*line).fails(1, "klamm.max.elements");
    klamm("request Metadata -").input(&*line).fails(2, "klamm.max.elements");
    offline("decode").input(format!("{{\"klamm_recording\":1}}\n{line}")).fails(1, "max.elements");

    // What only looks like values is text.
    let line = format!(r#"{{"payload": "\"{}"}}"#, ",".repeat(900_000));
    klamm(&format!("produce {topic} -J -X klamm.max.elements=5000")).input(line).succeeds();
}

#[test]
fn input_with_no_end_is_refused_at_the_limit() {
    let produce = format!("produce {}", topic(1));
    for (words, start, filler) in [
        ("request Metadata -", &b""[..], b' '),
        (&*produce, b"", b'x'),
        ("decode", b"", b'0'),
        ("decode -X receive.message.max.bytes=1000000", b"{\"klamm_recording\":1}\n", b' '),
        ("decode", b"\0\0\0\0\0\0\0\0\x7f\0\0\0\0\0\0\0\x02", 0),
    ] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_klamm"));
        command.args(words.split(' ')).args(["-b", KAFKA.bootstrap()]);
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut stdin, mebibyte) = (child.stdin.take().unwrap(), vec![filler; 1 << 20]);
        stdin.write_all(start).unwrap();
        let taken = (0..200).take_while(|_| stdin.write_all(&mebibyte).is_ok()).count();
        drop(stdin);
        let said = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
        assert!(taken < 140, "{words} took {taken} MiB");
        assert!(said.contains("longer than") || said.contains("max.bytes"), "{words}: {said}");
    }
}

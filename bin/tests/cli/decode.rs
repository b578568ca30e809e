use std::fs;
use std::path::PathBuf;

use klamm::wire::{Api, Frame, Value};
use klamm::{Client, Compression, Record};
use serde_json::{Value as Json, json};

use crate::harness::{KAFKA, Klamm, offline, topic, unique};

/// Written by release 0.1.0, and never to be changed: kcat commits two records, then reads them.
const RECORDING: &[u8] = include_bytes!("../data/transaction-v1.klamm");

/// ApiVersions v3 with the correlation id 1, from `me`, running `a` in version `1`.
const HELLO: &str = "00000012 0012 0003 00000001 0002 6d65 00 0261 0231 00";

fn decode(words: &str, input: impl Into<Vec<u8>>) -> Klamm {
    offline(&format!("decode {words}")).input(input)
}

fn contains_row(text: &str, row: &str) -> bool {
    text.lines().any(|line| line.split_whitespace().collect::<Vec<_>>().join(" ").ends_with(row))
}

/// The bytes that some labels cover, in order. Each has to start where the last one ended.
fn covered(labels: &Json, start: usize) -> String {
    let stored = labels.as_array().unwrap().iter().filter(|label| label["decompressed"] == false);
    stored.fold(String::new(), |hex, label| {
        assert_eq!(label["position"], start + hex.len() / 2);
        hex + label["hex"].as_str().unwrap()
    })
}

#[test]
fn a_recording_of_the_first_format_opens() {
    let lines = decode("", RECORDING).succeeds();
    for row in
        ["txn pid=0 epoch=0 orders-0 seq=0..1 → offset=0", "billing-1 pid=0 epoch=0 COMMIT → ok"]
    {
        assert!(contains_row(lines.text(), row), "{row:?} is not in:\n{}", lines.text());
    }
    assert!(lines.lines().iter().all(|line| line.chars().count() <= 100));

    let produce = decode("-J --api Produce", RECORDING).succeeds().json();
    let batch = &produce[0]["body"]["TopicData"][0]["PartitionData"][0]["Records"][0];
    assert_eq!(
        (&batch["Transactional"], &batch["Records"][1]["Value"]),
        (&json!(true), &json!("pears"))
    );
    assert!(produce[1]["latency_us"].as_i64() > Some(0) && produce[1]["broker"] == 1);

    let windows =
        format!("\u{feff}{}", str::from_utf8(RECORDING).unwrap().trim().replace('\n', "\r\n"));
    assert_eq!(decode("", windows).succeeds().text(), lines.text());
}

#[test]
fn every_byte_of_every_frame_has_one_label() {
    for frame in decode("-J --bytes", RECORDING).succeeds().json() {
        assert_eq!(frame["size"], covered(&frame["labels"], 0).len() / 2 - 4);
    }
    let rows = decode("--bytes --api Produce", RECORDING).succeeds();
    for row in [
        "00 10 Attributes codec none, transactional",
        "0a Value zigzag 10 = 5 bytes",
        "70 65 61 72 73 Value \"pears\"",
    ] {
        assert!(contains_row(rows.text(), row), "{row:?} is not in:\n{}", rows.text());
    }
    let tagged = format!("00000016 {} 01 09 02 6869", &HELLO[9..HELLO.len() - 3]);
    let rows = decode("--bytes", tagged).succeeds();
    for row in [
        "17 02 ClientSoftwareName compact length 2 - 1 = 1 byte",
        "22 09 tag 9",
        "68 69 data of unknown tag 9",
    ] {
        assert!(contains_row(rows.text(), row), "{row:?} is not in:\n{}", rows.text());
    }
}

#[test]
fn a_damaged_recording_names_the_line_and_shows_the_rest() {
    let mut lines: Vec<_> = str::from_utf8(RECORDING).unwrap().lines().collect();
    let (last, count) = (lines.pop().unwrap(), lines.len() + 1);
    lines.push(&last[..last.len() / 2]);
    lines[2] = "rubbish";
    let ended = decode("", lines.join("\n")).fails(1, "line 3: it is not JSON");
    assert!(ended.said(&format!("line {count}: it is cut off")).text().contains("COMMIT → ok"));
    decode("", "{\"klamm_recording\":2}\n").fails(1, "has format 2, and this klamm reads format 1");
}

#[test]
fn frames_are_paired_and_a_lone_reply_is_read_when_its_api_is_given() {
    // The first four bytes of this Produce are also the correlation id of the request before it.
    let ask = |api, version, id| {
        Frame::request(Api::from_name(api).unwrap(), version, id, None, &Value::empty()).unwrap()
    };
    let (commit, produce) = (ask("EndTxn", 3, 9), ask("Produce", 9, 10));
    let fenced = commit.respond(&Value::empty().with("ErrorCode", 90)).unwrap().encode();
    let frames = decode("-J", [commit.encode(), produce.encode(), fenced.clone()].concat())
        .succeeds()
        .json();
    let kinds: Vec<_> = frames.iter().map(|it| json!([it["direction"], it["api"]])).collect();
    assert_eq!(
        json!(kinds),
        json!([["request", "EndTxn"], ["request", "Produce"], ["response", "EndTxn"]])
    );

    decode("", fenced.clone()).fails(1, "needs --response API");
    assert!(decode("--response EndTxn", fenced).succeeds().text().contains("90 (PRODUCER_FENCED)"));
    assert_eq!(decode("", &HELLO[9..]).succeeds().text(), decode("", HELLO).succeeds().text());
}

#[test]
fn malformed_input_gives_its_place_and_cause_after_what_was_sound() {
    for (rest, cause) in [
        ("\n00 0g", "line 2, column 5: 'g' is not a hex digit"),
        ("\n0", "line 2: the hex ends with half a byte"),
        (" 0000", "frame 2, at byte 22: the input ends within its size"),
        (" 00000009 0012", "frame 2, at byte 22: it claims 9 bytes, but only 2 follow"),
        (" ffffffff", "frame 2, at byte 22: it claims 4294967295 bytes"),
        (
            &HELLO.replace("0261", "7f61"),
            "at byte 1: ClientSoftwareName needs 126 bytes, but 4 are left",
        ),
    ] {
        let ended = decode("", format!("{HELLO}{rest}")).fails(1, cause);
        assert!(ended.text().contains("ClientSoftwareName: \"a\""), "{}", ended.text());
    }
    decode("", "Dear broker").fails(1, "line 1, column 4: 'r' is not a hex digit");
    decode("", [0; 100]).fails(1, "the batch at byte 0: it is all zeros");
    decode("", "").succeeds().said("standard input is empty");
    offline("decode absent.log").fails(1, "cannot open absent.log");
}

/// A transaction of three records under each codec, every second one aborted.
async fn segment() -> PathBuf {
    let (name, client) = (topic(1), Client::connect(KAFKA.bootstrap()).await.unwrap());
    let id = unique("segment");
    let codecs = [
        Compression::None,
        Compression::Gzip,
        Compression::Snappy,
        Compression::Lz4,
        Compression::Zstd,
    ];
    for (round, codec) in codecs.into_iter().enumerate() {
        let mut producer = client.producer().compression(codec).transactional(&id).await.unwrap();
        let transaction = producer.begin().await.unwrap();
        for number in 0..3 {
            let record =
                Record::to(&name).key(format!("k{number}")).value(format!("{codec}").repeat(50));
            drop(transaction.enqueue(record.header("h", "v")).await.unwrap());
        }
        transaction.flush().await.unwrap();
        if round % 2 == 0 { transaction.commit().await } else { transaction.abort().await }
            .unwrap();
    }
    // A new epoch is given only once the last marker is written.
    client.producer().transactional(&id).await.unwrap();
    KAFKA.brokers()[0].log_dir().join(format!("{name}-0/{:020}.log", 0))
}

/// Apache's lines for batches and records, in the shape of ours.
fn as_apache_reads(segment: &PathBuf) -> Vec<Json> {
    let mut dump = KAFKA.tool("org.apache.kafka.tools.DumpLogSegments");
    dump.args(["--print-data-log", "--files"]).arg(segment);
    let dump = Klamm::from(dump).succeeds();
    let text = |line: &str, key: &str| {
        let mut words = line.split(' ').skip_while(|word| word.strip_suffix(':') != Some(key));
        words.nth(1).map(str::to_owned)
    };
    let number = |line: &str, key: &str| text(line, key).map(|it| it.parse::<i64>().unwrap());
    let (mut batch, mut records) = ("", Vec::new());
    for line in dump.lines() {
        if !line.starts_with('|') {
            batch = line;
            continue;
        }
        let marker = text(line, "endTxnMarker").map(|kind| kind.to_lowercase() + "_marker");
        records.push(json!({
            "offset": number(line, "offset"),
            "ts": number(line, "CreateTime"),
            "sequence": number(line, "sequence"),
            "key": text(line, "key"),
            "payload": text(line, "payload"),
            "coordinator_epoch": number(line, "coordinatorEpoch"),
            "state": marker.unwrap_or("transactional".into()),
            "batch_offset": number(batch, "baseOffset"),
            "producer_id": number(batch, "producerId"),
            "producer_epoch": number(batch, "producerEpoch"),
            "leader_epoch": number(batch, "partitionLeaderEpoch"),
            "codec": text(batch, "compresscodec"),
        }));
    }
    records
}

#[tokio::test(flavor = "multi_thread")]
async fn a_segment_reads_as_apache_reads_it_and_damage_is_placed() {
    let file = segment().await;
    let (ours, theirs) =
        (offline("decode -J").arg(&file).succeeds().json(), as_apache_reads(&file));
    assert_eq!((ours.len(), theirs.len()), (20, 20));
    for (ours, theirs) in ours.iter().zip(&theirs) {
        for (key, value) in theirs.as_object().unwrap() {
            assert_eq!(&ours[key], value, "{key} of {ours}");
        }
    }
    assert!(ours.iter().any(|record| record["codec"] == "zstd") && ours[0]["partition"] == 0);

    let bytes = fs::read(&file).unwrap();
    let batches = decode("-J --bytes", bytes.clone()).succeeds().json();
    let hex = batches
        .iter()
        .fold(String::new(), |hex, it| hex.clone() + &covered(&it["labels"], hex.len() / 2));
    assert_eq!(decode("", hex).succeeds().text(), decode("", bytes.clone()).succeeds().text());

    let start = |batch: &Json| batch["position"].as_u64().unwrap() as usize;
    let (second, last) = (start(&batches[1]), start(batches.last().unwrap()));
    let mut flipped = bytes.clone();
    flipped[second + 65] ^= 1;
    let ended =
        decode("-J", flipped).fails(1, &format!("the batch at byte {second}: ")).said("its CRC is");
    assert_eq!(ended.json().last().unwrap()["offset"], 19);
    let ended =
        decode("-J", &bytes[..bytes.len() - 1]).fails(1, &format!("at byte {last}: it claims"));
    assert_eq!(ended.json().len(), 19);
}

//! `decode` on the files beside a segment.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::harness::{KAFKA, Klamm, eventually, klamm, offline, unique};
use crate::staging::{begin, end};

fn decode(file: &Path) -> Klamm {
    offline("decode -J").arg(file)
}

#[test]
fn every_file_of_a_partition_is_read_as_apache_reads_it() {
    let (topic, id) = (unique("topic"), unique("tx"));
    let small = "--config segment.bytes=1048576 --config index.interval.bytes=1";
    klamm(&format!("topic create {topic} {small}")).succeeds();
    let large = "x".repeat(400_000);
    end(&topic, begin(&topic, &id, &["a", "b"]), false);
    end(&topic, begin(&topic, &id, &[&*large, &large, &large, "c"]), true);
    let folder = KAFKA.brokers()[0].log_dir().join(format!("{topic}-0"));
    let files = || Vec::from_iter(fs::read_dir(&folder).unwrap().map(|file| file.unwrap().path()));
    let first = |ending: &str| {
        files().into_iter().filter(|it| it.to_string_lossy().ends_with(ending)).min()
    };
    eventually("the segment has rolled", || first(".snapshot").is_some());
    eventually("the epoch is stored", || fs::read(first("checkpoint").unwrap()).unwrap().len() > 4);
    for file in files() {
        // The newest indexes are megabytes of zeros.
        assert!(decode(&file).succeeds().lines().len() < 10, "{}", file.display());
    }

    let kinds: [(_, &[_]); 4] = [
        (".index", &[("offset", "offset"), ("position", "position")]),
        (".timeindex", &[("timestamp", "max_ts"), ("offset", "offset")]),
        (
            ".txnindex",
            &[
                ("producerId", "producer_id"),
                ("firstOffset", "first_offset"),
                ("lastOffset", "last_offset"),
            ],
        ),
        (".snapshot", &[("producerId", "producer_id"), ("producerEpoch", "producer_epoch")]),
    ];
    let paths = kinds.map(|(ending, _)| first(ending).unwrap().display().to_string());
    let mut dump = KAFKA.tool("org.apache.kafka.tools.DumpLogSegments");
    dump.args(["--files", &paths.join(",")]);
    let dump = Klamm::from(dump).succeeds();
    for (((ending, keys), path), theirs) in
        kinds.iter().zip(&paths).zip(dump.text().split("Dumping").skip(1))
    {
        let line = |row: &Value| {
            Vec::from_iter(keys.iter().map(|(theirs, ours)| format!("{theirs}: {}", row[ours])))
                .join(" ")
        };
        let ours = decode(Path::new(path)).succeeds().json();
        assert!(
            !ours.is_empty() && ours.iter().all(|row| theirs.contains(&line(row))),
            "{ending}: {ours:?} {theirs}"
        );
    }
    let snapshot = decode(&first(".snapshot").unwrap()).succeeds().json();
    assert!(
        snapshot.iter().any(|producer| producer["open_transaction_offset"] == 3),
        "{snapshot:?}"
    );
    assert_eq!(decode(&first("checkpoint").unwrap()).succeeds().json()[0]["first_offset"], 0);
    assert_eq!(decode(&first(".metadata").unwrap()).succeeds().json()[1]["name"], "topic_id");
}

#[test]
fn anything_else_gets_one_error() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(7));
    let noise = Vec::from_iter((0..100_000).map(|_| random.u8(..)));
    let index = [&[0, 0, 0, 5, 0, 0, 16, 0][..], &vec![0; 1 << 20]].concat();
    let numbers = Vec::from_iter((1..100_000_u32).flat_map(|it| (it % 40).to_be_bytes()));
    let names = [
        "0.index",
        "0.timeindex",
        "0.txnindex",
        "0.snapshot.deleted",
        "leader-epoch-checkpoint",
        "quorum-state",
    ];
    let cases = names.into_iter().chain(["unknown"]).map(|name| (name, &noise));
    for (name, bytes) in
        cases.chain([("unknown", &index), ("unknown", &numbers), ("text", &b"node.id=1".to_vec())])
    {
        let file = folder.path().join(name);
        fs::write(&file, bytes).unwrap();
        let ended = decode(&file).fails(1, name);
        assert!(ended.stderr.lines().count() == 1 && ended.lines().len() <= 10, "{}", ended.stderr);
    }
}

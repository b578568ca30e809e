//! Filling topics and reading them back.

use std::path::{Path, PathBuf};

use crate::harness::{Running, eventually, klamm, topic, unique};

/// The lines `0`, `1` and so on.
pub(crate) fn numbers(range: std::ops::Range<u32>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}

/// A new topic with one partition and these lines.
pub(crate) fn topic_with(lines: impl Into<Vec<u8>>) -> String {
    let name = topic(1);
    klamm(&format!("produce {name}")).input(lines).succeeds();
    name
}

/// What `consume -e` prints with these arguments.
#[track_caller]
pub(crate) fn read(words: &str) -> String {
    klamm(&format!("consume -e {words}")).succeeds().text().to_owned()
}

#[track_caller]
pub(crate) fn read_uncommitted(topic: &str) -> String {
    read(&format!("{topic} --isolation-level read_uncommitted"))
}

/// A `produce` that waits for more input, with one line stored in its open transaction.
pub(crate) fn open_transaction(topic: &str, line: &str, flags: &str) -> Running {
    let mut producer =
        klamm(&format!("produce {topic} --transactional-id {} {flags}", unique("id"))).spawn();
    producer.write(format!("{line}\n"));
    eventually("the line is stored", || read_uncommitted(topic).contains(line));
    producer
}

pub(crate) fn file_with(content: impl AsRef<[u8]>) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(unique("file"));
    std::fs::write(&path, content).unwrap();
    path
}

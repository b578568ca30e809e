//! What the released `klamm` wrote is still read, and the keys of its JSON are still written.
//! The files in `tests/released` come from that binary. Lines may be added there, and none changed.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::harness::{Signal, klamm, offline, topic, unique};
use crate::staging::{begin, end, member, write};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released");

/// Objects whose keys are data, such as the names of APIs.
const MAPS: [&str; 4] = ["features", "apis", "faults_by_kind", "anomalies_by_kind"];
/// Objects whose keys are Apache's, or those of a stored format.
const FOREIGN: [&str; 4] = ["body", "key", "value", "entry"];

fn add_keys(value: &Value, path: &str, keys: &mut BTreeSet<String>) {
    let last = path.rsplit('.').next().unwrap();
    match value {
        Value::Array(all) => all.iter().for_each(|it| add_keys(it, &format!("{path}[]"), keys)),
        Value::Object(object) if !FOREIGN.contains(&last) => {
            for (key, value) in object {
                let path = format!("{path}.{}", if MAPS.contains(&last) { "*" } else { key });
                add_keys(value, &path, keys);
                keys.insert(path);
            }
        }
        _ => {}
    }
}

/// Fails unless the objects have every key that `keys.txt` lists for this output.
#[track_caller]
pub(crate) fn assert_keys(output: &str, objects: &[Value]) {
    let mut keys = BTreeSet::new();
    objects.iter().for_each(|object| add_keys(object, "", &mut keys));
    let mut lines = include_str!("../released/keys.txt").lines();
    let released = lines.find_map(|line| line.strip_prefix(output)?.strip_prefix(" | "));
    let released = released.unwrap_or_else(|| panic!("keys.txt has no line for {output}"));
    let gone = Vec::from_iter(released.split(' ').filter(|key| !keys.contains(*key)));
    assert!(gone.is_empty(), "{output} no longer has {gone:?} in {objects:?}");
}

#[test]
fn the_commands_for_a_cluster_keep_their_keys() {
    let (name, group, id, spare) = (topic(1), unique("group"), unique("tx"), unique("topic"));
    write(&name, &["k=v"]);
    end(&name, begin(&name, &id, &["committed"]), true);
    let _open = begin(&name, &id, &["open"]);
    let _member = member(&group, &name);
    for (command, arguments) in [
        ("cluster", String::new()),
        ("config", String::new()),
        ("consume", format!("{name} -c 1")),
        ("count", name.clone()),
        ("log", name.clone()),
        ("log __transaction_state", String::new()),
        ("topic create", spare.clone()),
        ("topic list", String::new()),
        ("topic describe", name.clone()),
        ("topic delete", format!("{spare} --yes")),
        ("group seek", format!("{spare} {name} -o 0")),
        ("group list", String::new()),
        ("group describe", group.clone()),
        ("group delete", format!("{spare} --yes")),
        ("txn list", String::new()),
        ("txn describe", id.clone()),
        ("txn producers", name.clone()),
        ("txn fence", format!("{id} --yes")),
    ] {
        assert_keys(command, &klamm(&format!("{command} {arguments} -J")).succeeds().json());
    }
    let traced = klamm("cluster --trace -J").succeeds().stderr;
    let frames = traced.lines().filter_map(|line| serde_json::from_str(line).ok());
    assert_keys("--trace", &Vec::from_iter(frames));
}

#[test]
fn the_commands_with_no_cluster_keep_their_keys() {
    for command in [
        "explain apis",
        "explain errors",
        "explain settings",
        "explain Produce --api-version 9",
        "explain OffsetCommitValue",
        "explain 47",
        "explain linger.ms",
        "learn",
        "learn batch --replay",
        "learn cost --replay",
        "learn idempotence --replay",
    ] {
        assert_keys(command, &offline(&format!("{command} -J")).succeeds().json());
    }
    let segment = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/batches/java-none.log");
    for flags in ["-J", "-J --bytes"] {
        let decoded = offline(&format!("decode {flags}")).arg(segment).succeeds();
        assert_keys(&format!("decode SEGMENT {flags}"), &decoded.json());
    }
}

#[test]
fn the_sandbox_keeps_its_keys() {
    let mut sandbox = offline("sandbox -J").spawn();
    assert_keys("sandbox", &[serde_json::from_str(&sandbox.line()).unwrap()]);
    sandbox.signal(Signal::TERM);
    sandbox.wait().exited(0);
}

#[test]
fn a_released_recording_is_read_whole() {
    let recording = format!("{FOLDER}/recording.klamm");
    let frames = offline("decode -J --bytes").arg(&recording).succeeds().json();
    assert_keys("decode RECORDING", &frames);
    let stored = std::fs::read_to_string(recording).unwrap();
    assert_eq!(frames.len(), stored.matches(r#""frame":"#).count());
    let is_commit = |it: &Value| it["api"] == "EndTxn" && it["body"]["Committed"] == true;
    assert!(frames.iter().any(is_commit));
}

#[test]
fn a_released_history_is_checked_as_it_was() {
    let history = std::fs::read_to_string(format!("{FOLDER}/history.jsonl")).unwrap();
    let check = |history: &str, code| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, history).unwrap();
        offline("verify -J --check").arg(file.path()).run().exited(code).json()
    };
    let clean = check(&history, 0);
    assert_keys("verify", &clean);
    assert_eq!(clean[0]["committed"], 56);

    let stored = history.lines().find(|line| line.contains(r#""event":"stored""#)).unwrap();
    assert_keys("verify, anomaly", &check(&history.replace(&format!("{stored}\n"), ""), 1));
}

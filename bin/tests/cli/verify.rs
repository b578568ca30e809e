use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::{Signal, eventually, has_kafka, klamm, offline, unique};

/// Written by the first release. Every later one must still read it, so it never changes.
const SAVED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/histories/version-1.jsonl");

fn scratch_file() -> PathBuf {
    let name = format!("{}-{}.jsonl", unique("history"), std::process::id());
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

fn count(summary: &serde_json::Value, key: &str) -> u64 {
    summary[key].as_u64().unwrap_or_else(|| panic!("no {key} in {summary}"))
}

/// The start of the names of a run's topics and groups.
fn prefix_of(history: &Path) -> String {
    let text = fs::read_to_string(history).unwrap();
    let header: serde_json::Value = serde_json::from_str(text.lines().next().unwrap()).unwrap();
    header["run"]["prefix"].as_str().unwrap().to_owned()
}

fn wait_for_a_commit(history: &Path) {
    let has_committed = || fs::read_to_string(history).is_ok_and(|it| it.contains("\"committed\""));
    eventually("a transaction committed", has_committed);
}

#[track_caller]
fn assert_no_trace_of(history: &Path) {
    let prefix = prefix_of(history);
    for listing in ["topic list", "group list"] {
        eventually("all was removed", || !klamm(listing).succeeds().text().contains(&prefix));
    }
    fs::remove_file(history).unwrap();
}

#[test]
fn a_short_run_under_faults_finds_no_anomaly() {
    let history = scratch_file();
    // This seed adds a partition, and leaves the only broker up: Kafka 4.4 would lose markers.
    let run = offline("verify --sandbox --brokers 1 --duration 15s --seed 5 -J --history");
    let summary = run.arg(&history).succeeds().json().pop().unwrap();
    assert_eq!(count(&summary, "anomalies"), 0);
    assert!(count(&summary, "committed") > 0 && count(&summary, "faults") > 0, "{summary}");
    assert_eq!(summary["run"]["transaction_version"], 1);
    assert!(count(&summary["faults_by_kind"], "partition_added") > 0, "{summary}");
    for key in ["receipts", "retries", "dead_letters", "starts_in_memory", "starts_on_disk"] {
        assert!(count(&summary["ledger"], key) > 0, "{summary}");
    }
    if has_kafka([4, 2]) {
        assert!(count(&summary["share_group"], "redeliveries") > 0, "{summary}");
    }
    assert!(summary["recoveries_ms"][0].is_u64(), "{summary}");
    assert_eq!(offline("verify -J --check").arg(&history).succeeds().json(), [summary]);
    fs::remove_file(history).unwrap();
}

#[test]
fn on_a_given_cluster_it_leaves_the_brokers_alone_and_removes_what_it_made() {
    let history = scratch_file();
    let run = klamm("verify --duration 6s --seed 2 -J --history").arg(&history);
    let summary = run.succeeds().json().pop().unwrap();
    assert!(count(&summary, "committed") > 0, "{summary}");
    let mut kinds = summary["faults_by_kind"].as_object().unwrap().keys();
    let of_the_cluster = ["broker_", "_moved", "rolling_restart", "quota"];
    assert!(kinds.all(|kind| !of_the_cluster.iter().any(|part| kind.contains(part))));
    assert_no_trace_of(&history);
}

#[test]
fn an_interrupted_run_fails_and_cleans_up() {
    let history = scratch_file();
    let run = klamm("verify --duration 10m --seed 0 --history").arg(&history).spawn();
    wait_for_a_commit(&history);
    run.signal(Signal::INT);
    run.wait().exited(1).said("interrupted");
    offline("verify --check").arg(&history).fails(1, "did not finish");
    assert_no_trace_of(&history);
}

#[test]
fn no_client_outlives_a_killed_run() {
    let history = scratch_file();
    // With `-v` the clients share its standard error, which ends only when the last of them has.
    let run = klamm("verify -v --duration 10m --seed 0 --history").arg(&history);
    // It gets no chance to remove the folder of its stores.
    let temporary = tempfile::tempdir().unwrap();
    let run = run.env("TMPDIR", temporary.path()).spawn();
    wait_for_a_commit(&history);
    run.signal(Signal::KILL);
    assert_eq!(run.wait().code, None);
    fs::remove_file(history).unwrap();
}

#[test]
fn a_history_of_the_first_release_is_still_read() {
    let ended = offline("verify --check").arg(SAVED).succeeds();
    assert_eq!(ended.lines().last(), Some(&"No anomalies"));
    assert!(ended.text().starts_with("22 transactions: 20 committed"), "{}", ended.text());
}

#[test]
fn an_anomaly_is_shown_with_its_evidence_and_fails_the_command() {
    let (path, saved) = (scratch_file(), fs::read_to_string(SAVED).unwrap());
    let spoiled = saved.replacen(r#""commit":true"#, r#""commit":false"#, 1);
    fs::write(&path, &spoiled).unwrap();

    let mut found = offline("verify -J --check").arg(&path).run().exited(1).json();
    assert_eq!(count(&found.pop().unwrap(), "anomalies"), found.len() as u64);
    let read = found.iter().find(|found| found["anomaly"] == "aborted_read").unwrap();
    for proof in read["evidence"].as_array().unwrap() {
        let line = spoiled.lines().nth(count(proof, "line") as usize - 1).unwrap();
        assert_eq!(proof["entry"].to_string(), line);
    }
    let shown = offline("verify --check").arg(&path).run().exited(1);
    assert!(shown.text().contains("aborted_read: ") && shown.text().contains("  line "));
    fs::remove_file(path).unwrap();
}

#[test]
fn wrong_usage_is_named() {
    klamm("verify --sandbox").fails(2, "cannot go with -b");
    offline("verify --brokers 1").fails(2, "--sandbox");
    offline("verify --duration soon").fails(2, "a duration such as");
    offline("verify --check /no/such/history").fails(1, "/no/such/history");
    klamm("verify --history /no/such/history").fails(1, "/no/such/history");
}

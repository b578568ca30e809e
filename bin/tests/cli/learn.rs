use std::path::Path;

use klamm_fixtures::Proxy;
use serde_json::{Value as Json, json};

use crate::harness::{KAFKA, Klamm, Signal, eventually, has_kafka, klamm, offline};
use crate::staging::{admin, block_on};

/// The objects that a lesson printed.
struct Taught(Vec<Json>);

impl Taught {
    fn is_replay(&self) -> bool {
        self.0[0]["replay"] == true
    }

    fn observed(&self) -> &Json {
        &self.0.last().unwrap()["observed"]
    }

    fn replies(&self, api: &str) -> impl Iterator<Item = &Json> {
        self.0.iter().filter(move |it| it["direction"] == "response" && it["api"] == api)
    }

    /// Of the records and markers in the logs that it showed.
    fn states(&self) -> Vec<&str> {
        self.0.iter().filter_map(|it| it["state"].as_str()).collect()
    }
}

/// With nothing on the `PATH` and nothing in the cache, no broker can start.
fn without_java(words: &str, empty: &Path) -> Klamm {
    offline(words).env("PATH", empty).env("JAVA_HOME", empty).env("KLAMM_CACHE_DIR", empty)
}

/// Checks a live run of the lesson, and then its recording.
fn both_ways(lesson: &str, check: impl Fn(&Taught)) {
    let live = Taught(klamm(&format!("learn {lesson} -J")).succeeds().json());
    assert!(!live.is_replay());
    check(&live);
    assert_nothing_is_left(live.0.iter().find_map(|it| it["topic"].as_str()).unwrap());

    let empty = tempfile::tempdir().unwrap();
    let fallback = without_java(&format!("learn {lesson} -J"), empty.path()).succeeds();
    let replayed = Taught(fallback.said("playing a recording").said("Java 17").json());
    assert!(replayed.is_replay());
    assert_eq!(replayed.0[0]["text"], live.0[0]["text"], "the recording is out of date");
    check(&replayed);

    let source = replayed.0.last().unwrap()["source"].as_str().unwrap();
    assert!(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(source).is_file(), "{source}");
}

/// All names of one run differ only in their last word.
fn assert_nothing_is_left(name: &str) {
    let (prefix, _) = name.rsplit_once('-').unwrap();
    for listing in ["topic list", "group list"] {
        let is_gone = || !klamm(listing).succeeds().text().contains(prefix);
        eventually(&format!("{prefix} left the {listing}"), is_gone);
    }
}

#[test]
fn a_request_has_every_byte_labelled() {
    both_ways("request", |lesson| {
        assert_eq!(
            (&lesson.observed()["api_key"], &lesson.observed()["end"]),
            (&json!(2), &json!(3))
        );
        let labels = lesson.0.iter().find_map(|it| it["labels"].as_array()).unwrap();
        let digits: usize = labels.iter().map(|label| label["hex"].as_str().unwrap().len()).sum();
        assert_eq!(lesson.observed()["bytes"], digits / 2);
    });
}

#[test]
fn the_broker_changes_two_fields_of_a_batch() {
    both_ways("batch", |lesson| {
        let changed = ["BaseOffset", "PartitionLeaderEpoch"];
        assert_eq!(
            lesson.observed(),
            &json!({ "header_bytes": 61, "records": 2, "changed": changed })
        );
    });
}

#[test]
fn a_lost_reply_doubles_a_record_only_without_idempotence() {
    both_ways("idempotence", |lesson| {
        let lost: Vec<_> = lesson.replies("Produce").map(|reply| reply["lost"] == true).collect();
        assert_eq!(lost, [true, false, true, false]);
        assert_eq!(lesson.observed(), &json!({ "without": 2, "with": 1, "sent": 2, "offset": 2 }));
    });
}

#[test]
fn markers_and_aborted_records_take_offsets() {
    both_ways("markers", |lesson| {
        assert_eq!(
            lesson.observed(),
            &json!({ "end": 10, "readable": 5, "aborted": 3, "markers": 2 })
        );
        assert_eq!(lesson.states()[4..7], ["committed", "commit_marker", "aborted"]);
    });
}

#[test]
fn an_open_transaction_holds_back_what_is_behind_it() {
    both_ways("isolation", |lesson| {
        let expected =
            json!({ "last_stable": 4, "high": 6, "before": ["tea"], "after": ["jam", "rye"] });
        assert_eq!(lesson.observed(), &expected);
        assert_eq!(lesson.states()[2..], ["aborted", "abort_marker", "open", "plain"]);
    });
}

#[test]
fn protocol_2_takes_fewer_requests_and_a_new_epoch_each_time() {
    let features = block_on(admin().broker_versions(KAFKA.brokers()[0].id())).unwrap().features;
    let has_both = features.get("transaction.version").is_some_and(|it| it.level >= 2);
    both_ways("protocols", |lesson| {
        let expected = match has_both || lesson.is_replay() {
            true => json!({ "requests": [8, 5], "epochs": [[0, 0], [0, 1]] }),
            false => json!({ "requests": [8, 8], "epochs": [[0, 0], [0, 0]] }),
        };
        assert_eq!(lesson.observed(), &expected);
        let answer = lesson.0.last().unwrap()["text"].as_str().unwrap();
        assert_eq!(answer.contains("cannot show it"), expected["requests"][1] == 8);
    });
}

#[test]
fn only_a_stable_id_fences_a_zombie() {
    both_ways("zombies", |lesson| {
        let expected =
            json!({ "stable": 1, "refusal": "PRODUCER_FENCED", "random": 2, "unfenced": true });
        assert_eq!(lesson.observed(), &expected);
        assert!(lesson.replies("EndTxn").any(|reply| reply["body"]["ErrorCode"] == 90));
    });
}

#[test]
fn a_restart_goes_back_to_the_committed_offset() {
    both_ways("commits", |lesson| {
        let steps = json!([
            ["reading", 2, null],
            ["a restart", 0, null],
            ["commit", 2, 2],
            ["commit_in_background", 6, 4],
            ["commit_offsets", 6, 5],
            ["a restart", 5, 5],
            ["an automatic commit", 9, 7],
        ]);
        assert_eq!(lesson.observed()["steps"], steps);
    });
}

#[test]
fn a_rebalance_repeats_records_only_without_the_commit_on_revoke() {
    both_ways("rebalance", |lesson| {
        let observed = lesson.observed();
        assert!(lesson.replies("Heartbeat").any(|reply| reply["body"]["ErrorCode"] == 27));
        assert_eq!((&observed["with"], &observed["without"]), (&json!(0), &json!(3)));
        assert_eq!(observed["again"], json!(["fig", "ham"]));
        assert!(observed["waited_ms"].as_u64() >= Some(200));
    });
}

#[test]
fn what_is_processed_twice_is_delivered_once() {
    both_ways("once", |lesson| {
        assert_eq!(lesson.observed(), &json!({ "runs": 2, "stored": 2, "delivered": 1 }));
        assert_eq!(lesson.states()[2..5], ["aborted", "abort_marker", "committed"]);
    });
}

#[test]
fn an_abort_leaves_the_database_row() {
    both_ways("database", |lesson| {
        let expected = json!({ "attempts": 2, "receipts": 1, "naive": 2, "keyed": 1 });
        assert_eq!(lesson.observed(), &expected);
        assert_eq!(lesson.states()[..2], ["aborted", "abort_marker"]);
    });
}

#[test]
fn large_transactions_spread_the_cost_of_the_commit() {
    both_ways("cost", |lesson| {
        let rate = |row: usize| lesson.observed()["records_per_second"][row][1].as_u64().unwrap();
        assert!(rate(3) > 10 * rate(0), "{}", lesson.observed());
        assert_eq!(lesson.observed()["marker_bytes"], 78);
    });
}

#[test]
fn every_lesson_that_is_listed_reads_as_text_and_says_that_it_is_a_recording() {
    let lessons = offline("learn -J").succeeds().json();
    assert_eq!((lessons.len(), offline("learn").succeeds().lines().len()), (13, 14));
    for lesson in lessons {
        let played = offline("learn --replay").arg(lesson["lesson"].as_str().unwrap()).succeeds();
        let lines = played.lines();
        assert_eq!(lines[0], lesson["question"]);
        assert!(lines[1].starts_with("This is a recording of a real run on Apache Kafka"));
        assert!(played.text().contains(" → ") && played.text().contains("\nAnswer: "));
        assert!(lines.last().unwrap().contains(lesson["source"].as_str().unwrap()));
        assert!(lines.iter().all(|line| line.chars().count() <= 100), "{}", played.text());
    }
}

#[test]
fn with_no_cluster_it_starts_a_broker_and_its_recording_can_be_decoded() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let live = offline("learn idempotence --record").arg(file.path()).succeeds();
    assert!(live.lines()[1].starts_with("A live run on Apache Kafka"));
    let decoded = offline("decode").arg(file.path()).succeeds();
    for output in [live, decoded] {
        assert!(output.text().contains("orders-0 seq=0 → offset=2 (lost)"), "{}", output.text());
    }
}

#[test]
fn a_closed_pipe_ends_a_lesson_quietly_and_its_topic_goes() {
    let mut running = klamm("learn commits -J").spawn();
    running.line();
    let first_record: Json = serde_json::from_str(&running.line()).unwrap();
    running.close_stdout();
    assert_eq!(running.wait().exited(0).stderr, "");
    assert_nothing_is_left(first_record["topic"].as_str().unwrap());
}

#[test]
fn ctrl_c_takes_the_members_out_of_their_group_so_that_it_can_go_too() {
    let proxy = block_on(Proxy::start(KAFKA.bootstrap())).unwrap();
    let hold = proxy.on("OffsetFetch").client("ann").hold_reply();
    let running = offline(&format!("learn rebalance -b {}", proxy.bootstrap())).spawn();
    let joined = block_on(hold.wait()).unwrap();
    running.signal(Signal::INT);
    eventually("the clean-up began", || !proxy.exchanges_of("DeleteTopics").is_empty());
    let first = proxy.exchanges().into_iter().find(|it| it.request().api().starts_with("Delete"));
    assert_eq!(first.unwrap().request().api(), "DeleteGroups", "a topic went before its group");
    hold.release();
    assert_eq!(running.wait().exited(1).stderr, "error: interrupted\n");
    assert_nothing_is_left(joined.request().body().find_all("GroupId")[0].as_str().unwrap());
}

#[test]
fn what_cannot_be_done_is_named_and_no_recording_stands_in() {
    let empty = tempfile::tempdir().unwrap();
    offline("learn marker").fails(2, "markers");
    offline("learn --html page.html").fails(2, "LESSON");
    offline("learn markers --replay --html").arg(empty.path()).fails(1, "cannot write");
    let file = empty.path().join("new.klamm");
    without_java("learn markers --record", empty.path()).arg(&file).fails(1, "Java 17");
    assert!(!file.exists());
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let refused = offline(&format!("learn markers -b {closed}")).fails(1, &closed.to_string());
    assert_eq!(refused.text(), "");
}

#[test]
fn a_released_record_goes_to_another_member() {
    if !has_kafka([4, 2]) {
        klamm("learn queue").fails(1, "Kafka 4.");
        return;
    }
    both_ways("queue", |lesson| {
        let expected =
            json!({ "first": [["tea", 1], ["jam", 1]], "again": ["tea", 2], "lock_ms": 30_000 });
        assert_eq!(lesson.observed(), &expected);
        assert_eq!(lesson.replies("ShareAcknowledge").count(), 3);
    });
}

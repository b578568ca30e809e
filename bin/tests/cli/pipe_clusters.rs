//! `pipe` from the broker that has ACLs to the one that has none.

use std::time::Duration;

use klamm_fixtures::Proxy;
use serde_json::{Value, json};

use crate::access::{new_user, secured};
use crate::apache::kcat;
use crate::context::Home;
use crate::harness::{KAFKA, Klamm, Running, Signal, eventually, klamm, offline, topic, unique};
use crate::records::{file_with, numbers, read, read_uncommitted};
use crate::staging::block_on;

struct Copy {
    from: String,
    to: String,
    positions: String,
}

impl Copy {
    fn new(partitions: u32) -> Self {
        let from = unique("source");
        secured(&format!("topic create {from} --partitions {partitions}")).succeeds();
        Self { from, to: topic(partitions), positions: unique("positions") }
    }

    fn words(&self, id: &str) -> String {
        let Self { from, to, positions } = self;
        format!(
            "pipe {from} {to} -g {to} --transactional-id {to}-{id} --positions-topic {positions}"
        )
    }

    fn pipe(&self, id: &str, flags: &str) -> Klamm {
        secured(&format!("{} --to-bootstrap-server {} {flags}", self.words(id), KAFKA.bootstrap()))
    }

    fn feed(&self, flags: &str, lines: impl Into<Vec<u8>>) {
        secured(&format!("produce {} {flags}", self.from)).input(lines).succeeds();
    }

    /// Feeds a line, and waits until it is copied.
    fn pass(&self, line: &str) {
        self.feed("", line);
        eventually("it is copied", || read(&self.to).contains(line));
    }

    fn stored(&self) -> u64 {
        let partitions = klamm(&format!("topic describe {} -J", self.to)).succeeds().json();
        partitions.iter().map(|it| it["high_watermark"].as_u64().unwrap()).sum()
    }

    /// By kcat, each partition in order.
    fn assert_exact(&self) {
        let format = r"-e -f %p|%k|%s|%h|%T\n";
        let by_partition = |text: &str| {
            let mut lines = Vec::from_iter(text.lines().map(str::to_owned));
            lines.sort_by_key(|line| line.split('|').next().unwrap().to_owned());
            lines
        };
        let source = secured(&format!("consume {} {format}", self.from)).succeeds();
        let copy = kcat(&format!("-C -t {} {format}", self.to)).succeeds();
        let (source, copy) = (by_partition(source.text()), by_partition(copy.text()));
        assert!(
            !source.is_empty() && source == copy,
            "{} copies of {} records",
            copy.len(),
            source.len()
        );
    }
}

#[test]
fn ten_kills_and_a_second_instance_leave_each_record_once_and_in_order() {
    let (copy, seed) = (Copy::new(3), fastrand::u64(..));
    let mut random = fastrand::Rng::with_seed(seed);
    println!("seed {seed}");
    let mut rounds = 0..;
    let mut feed = || {
        let first = rounds.next().unwrap() * 3000;
        let lines = (first..first + 3000).map(|n| format!("{}:{n}\n", n % 97));
        copy.feed("-K: -H via=test", lines.collect::<String>());
        copy.feed(&format!("-K: --transactional-id {} --abort", copy.from), "1:void");
    };
    let kill = |running: Running| {
        running.signal(Signal::KILL);
        assert_eq!(running.wait().code, None);
    };
    for round in 0..10 {
        feed();
        // Each start has one of three ids, so that some must fence a predecessor of another name.
        let (before, id) = (copy.stored(), random.u8(..3).to_string());
        let pipe = copy.pipe(&id, "--per-transaction 50 --transaction-timeout 5m");
        let hang = "cat; while kill -0 $PPID 2> /dev/null; do sleep 0.1; done";
        // The first is surely inside a transaction, and every third may be still starting.
        let running =
            if round == 0 { pipe.arg("--").arg("sh").arg("-c").arg(hang) } else { pipe }.spawn();
        if round % 3 != 2 {
            eventually("there is new output", || copy.stored() > before);
        }
        std::thread::sleep(Duration::from_millis(random.u64(..150)));
        kill(running);
    }

    feed();
    let (before, first) = (copy.stored(), copy.pipe("first", "--per-transaction 5").spawn());
    eventually("the first is at work", || copy.stored() > before);
    copy.pipe("second", "-e").succeeds();
    feed();
    first.wait().exited(1).said("another instance has taken this copy over");
    copy.pipe("second", "-e").succeeds();
    copy.assert_exact();
    assert!(read_uncommitted(&copy.to).lines().count() > 36_000, "no kill hit a transaction");
}

#[test]
fn it_needs_only_to_read_the_source_and_sends_that_login_nowhere_else() {
    let (copy, (user, login), home) = (Copy::new(1), new_user(), Home::new());
    let rights = format!("--allow-principal User:{user} --operation Read --topic {}", copy.from);
    secured(&format!("acl create {rights} --yes")).succeeds();
    let proxy = block_on(Proxy::start(KAFKA.bootstrap())).unwrap();
    let file = file_with(format!("bootstrap.servers={}", proxy.bootstrap()));
    home.klamm(&format!("context add source {login} -X group.id=denied")).succeeds();
    home.klamm("context use source").succeeds();
    home.klamm(&format!("context add standby -b {}", proxy.bootstrap())).succeeds();
    for destination in [
        format!("--to-bootstrap-server {}", proxy.bootstrap()),
        format!("--to-config {}", file.display()),
        "--to-context standby".to_owned(),
    ] {
        copy.feed("", destination.clone());
        let pipe = home.klamm(&format!("{} -e {destination}", copy.words("1")));
        pipe.env("KLAMM_CLIENT_ID", "of-the-source").succeeds().said("1 record read");
    }
    copy.assert_exact();
    let is_foreign = |it: &klamm_proxy::Exchange| {
        it.request().api().starts_with("Sasl") || it.request().client_id() != Some("klamm")
    };
    assert!(!proxy.exchanges().is_empty() && !proxy.exchanges().iter().any(is_foreign));

    let policy = klamm(&format!("topic config {} -J", copy.positions)).succeeds().json();
    assert_eq!(policy[0]["value"], "compact");
    let stored = kcat(&format!("-C -e -t {}", copy.positions)).succeeds();
    let position: Value = serde_json::from_str(stored.lines().last().unwrap()).unwrap();
    let cluster = secured("cluster -J").succeeds().json().remove(0);
    assert_eq!(position["cluster_id"], cluster["cluster_id"]);
    assert_eq!(json!([position["version"], position["offset"]]), json!([1, 3]));
    assert_eq!(position["topic_id"].as_str().unwrap().len(), 22);
}

#[test]
fn a_commit_whose_reply_is_lost_or_that_is_refused_doubles_nothing() {
    let (copy, proxy) = (Copy::new(1), block_on(Proxy::start(KAFKA.bootstrap())).unwrap());
    copy.feed("", numbers(0..50));
    let lost = proxy.on("EndTxn").with("Committed", true).skip(2).cut_reply();
    let refused = proxy.on("Produce").skip(3).refuse(klamm::ErrorCode::INVALID_TXN_STATE);
    let pipe = format!(
        "{} -e --per-transaction 10 --to-bootstrap-server {}",
        copy.words("1"),
        proxy.bootstrap()
    );
    secured(&pipe).succeeds().said("trying again");
    assert_eq!((lost.fired(), refused.fired()), (1, 1));
    copy.assert_exact();
}

#[test]
fn a_command_transforms_the_records_and_new_partitions_are_followed() {
    let copy = Copy::new(1);
    let running = copy.pipe("1", "-- tr a-z A-Z").spawn();
    copy.feed("", "old\n");
    eventually("it is copied", || read(&copy.to) == "OLD\n");
    secured(&format!("topic alter {} --partitions 2 --yes", copy.from)).succeeds();
    copy.feed("-p 1", "new\n");
    eventually("the new partition is copied", || read(&copy.to) == "OLD\nNEW\n");
    running.signal(Signal::INT);
    running.wait().exited(0);
}

#[test]
fn an_instance_whose_id_was_forgotten_steps_down_by_itself() {
    let (copy, proxy) = (Copy::new(1), block_on(Proxy::start(KAFKA.bootstrap())).unwrap());
    let folder = tempfile::tempdir().unwrap();
    let (begun, go) = (folder.path().join("begun"), folder.path().join("go"));
    let waits = r#"touch "$0"; until [ -e "$1" ]; do sleep 0.1; kill -0 $PPID || exit; done; cat"#;
    let idle = copy
        .pipe("idle", "--transaction-timeout 5m -- sh -c")
        .arg(waits)
        .arg(&begun)
        .arg(&go)
        .spawn();
    copy.feed("", "once");
    eventually("it has read the record", || begun.exists());
    let since = std::time::Instant::now();
    // To its successor the id has expired, so nothing fences it.
    let expired = proxy
        .on("DescribeTransactions")
        .replace_error(klamm::ErrorCode::TRANSACTIONAL_ID_NOT_FOUND);
    let successor =
        format!("{} -e --to-bootstrap-server {}", copy.words("next"), proxy.bootstrap());
    secured(&successor).succeeds();
    assert_eq!(expired.fired(), 1);
    eventually("it counts as idle", || since.elapsed() > Duration::from_secs(10));
    std::fs::write(go, "").unwrap();
    idle.wait().exited(1).said(&format!("taken this copy over, as {}-next", copy.to));
    assert_eq!(read_uncommitted(&copy.to), "once\nonce\n");
    copy.assert_exact();
}

#[test]
fn a_second_instance_that_may_not_fence_the_first_is_refused() {
    let (from, to, (user, login)) = (topic(1), unique("copy"), new_user());
    secured(&format!("topic create {to} {to}-positions --config cleanup.policy=compact"))
        .succeeds();
    for rights in [
        format!("--operation Write --topic {to} --transactional-id {user}"),
        format!("--operation Read,Write --topic {to}-positions"),
    ] {
        secured(&format!("acl create --allow-principal User:{user} {rights} --yes")).succeeds();
    }
    let (home, admin) = (Home::new(), protocol_tests::Kafka::with_authorizer().bootstrap());
    home.klamm(&format!("context add user {login}")).succeeds();
    home.klamm(&format!("context add admin -b {admin}")).succeeds();
    let pipe = |context: &str, id: &str, flags: &str| {
        let copy = format!(
            "pipe {from} {to} -g {to} --positions-topic {to}-positions -b {}",
            KAFKA.bootstrap()
        );
        home.klamm(&format!("{copy} --to-context {context} --transactional-id {id} {flags}"))
    };
    let pass = |line: &str| {
        klamm(&format!("produce {from} -k key")).input(line).succeeds();
        eventually("it is copied", || {
            secured(&format!("consume {to} -e")).succeeds().text().contains(line)
        });
    };
    // Those few rights are enough for a copy, and an idle one learns of its successor.
    let first = pipe("user", &user, "").spawn();
    pass("a");
    let second = pipe("admin", &to, "").spawn();
    first.wait().exited(1).said("another instance has taken this copy over");

    pass("b");
    pipe("user", &user, "-e").fails(1, &format!("runs or ran as {to}"));
    pass("c");
    let _same_id = pipe("admin", &to, "").spawn();
    second.wait().exited(1).said("another instance has taken this copy over");
    pass("d");
    assert_eq!(secured(&format!("consume {to} -e")).succeeds().text(), "a\nb\nc\nd\n");
}

#[test]
fn a_claim_that_is_withdrawn_does_not_end_the_instance_that_runs() {
    let (copy, proxy) = (Copy::new(1), block_on(Proxy::start(KAFKA.bootstrap())).unwrap());
    let _running =
        secured(&format!("{} --to-bootstrap-server {}", copy.words("1"), proxy.bootstrap()))
            .spawn();
    copy.pass("before");
    let key = json!({ "group": copy.to, "from": copy.from, "to": copy.to, "claim": "refused" });
    let claim = |value: &str| {
        klamm(&format!("produce {} -Z -k {key}", copy.positions)).input(value).succeeds()
    };
    claim(r#"{"version": 1, "transactional_id": "refused"}"#);
    let has_claim = |it: &klamm_proxy::Exchange| {
        let bytes = it.reply().map(|reply| reply.frame().body().to_vec()).unwrap_or_default();
        String::from_utf8_lossy(&bytes).contains("refused")
    };
    block_on(proxy.wait_for(has_claim)).unwrap();
    claim("\n");
    copy.pass("after");
    copy.assert_exact();
}

#[test]
fn positions_that_do_not_fit_are_refused_and_nobody_is_fenced() {
    let copy = Copy::new(1);
    let running = copy.pipe("1", "").spawn();
    copy.pass("a");
    // Another cluster has a topic of that name too.
    klamm(&format!("topic create {}", copy.from)).succeeds();
    let elsewhere = format!("{} -e --to-bootstrap-server {}", copy.words("1"), KAFKA.bootstrap());
    klamm(&elsewhere).fails(1, "of the cluster");
    copy.pass("b");
    drop(running);

    secured(&format!("topic delete {} --yes", copy.from)).succeeds();
    secured(&format!("topic create {}", copy.from)).succeeds();
    copy.pipe("1", "-e").fails(1, "deleted and created again");

    let newer = Copy::new(1);
    let key = json!({ "group": newer.to, "from": newer.from, "to": newer.to, "partition": 0 });
    klamm(&format!("topic create {}", newer.positions)).succeeds();
    newer.pipe("1", "-e").fails(1, "cleanup.policy=compact");
    klamm(&format!("topic alter {} --config cleanup.policy=compact", newer.positions)).succeeds();
    klamm(&format!("produce {} -k {key}", newer.positions)).input(r#"{"version": 2}"#).succeeds();
    newer.pipe("1", "-e").fails(1, "has version 2");
    offline(&newer.words("1"))
        .arg("--to-config")
        .arg(file_with(""))
        .fails(2, "no bootstrap.servers");
}

//! `reassign` and `elect`, and what `topic list` and `doctor` say while brokers are down.

use klamm::admin::ConfigResource;
use klamm_fixtures::Sandbox;
use protocol_tests::Kafka;
use serde_json::{Value, json};

use crate::apache::apache_on;
use crate::doctor::finding;
use crate::harness::{Klamm, eventually, offline};
use crate::records::file_with;
use crate::staging::block_on;

struct Cluster(Kafka);

impl Cluster {
    fn klamm(&self, words: &str) -> Klamm {
        offline(&format!("-b {} {words}", self.0.bootstrap()))
    }

    fn first(&self, words: &str) -> Value {
        self.klamm(&format!("{words} -J")).succeeds().json().remove(0)
    }

    fn reassign(&self, words: &str, topic: &str, replicas: &[i32]) -> Klamm {
        let entry =
            json!({ "topic": topic, "partition": 0, "replicas": replicas, "log_dirs": ["any"] });
        // As an editor on Windows saves it.
        let text = format!("\u{feff}{:#}", json!({ "version": 1, "partitions": [entry] }));
        self.klamm(&format!("reassign {words}")).arg(file_with(text.replace('\n', "\r\n")))
    }

    fn listed(&self, topic: &str) -> Value {
        let topics = self.klamm("topic list -J").succeeds().json();
        let it = topics.iter().find(|it| it["topic"] == topic).unwrap();
        json!([it["replication_factor"], it["in_sync_replicas"], it["offline_partitions"]])
    }

    fn throttle(&self, topic: &str, rate: Option<&str>) {
        let admin = block_on(self.0.client()).admin();
        let replicas = [("leader.replication.throttled.replicas", Some("*"))];
        block_on(admin.alter_configs(ConfigResource::Topic(topic.into()), replicas)).unwrap();
        let rate = [("leader.replication.throttled.rate", rate)];
        block_on(admin.alter_configs(ConfigResource::Broker(1), rate)).unwrap();
    }
}

#[test]
fn partitions_move_and_change_leaders_and_an_outage_is_told_as_it_is() {
    let cluster = Cluster(Kafka::start(Sandbox::builder().brokers(2)));
    for topic in ["orders", "strict"] {
        cluster.klamm(&format!("topic create {topic} --partitions 1 --replicas 1")).succeeds();
        cluster.reassign("start --wait", topic, &[1]).succeeds();
    }
    moves_are_shown_cancelled_and_finished(&cluster);
    the_preferred_leader_is_elected(&cluster);
    an_outage_is_told_and_an_unclean_election_ends_it(&cluster);
}

fn moves_are_shown_cancelled_and_finished(cluster: &Cluster) {
    let line = "x".repeat(99_999) + "\n";
    cluster.klamm("produce orders").input(line.repeat(50)).succeeds();
    cluster.reassign("start", "orders", &[1, 7]).fails(1, "no live broker has the id 7");
    cluster.reassign("start", "odrers", &[1]).fails(1, "no partition odrers-0");
    cluster.reassign("start --dry-run", "orders", &[2]).succeeds();
    assert_eq!(cluster.klamm("reassign list -J").succeeds().text(), "");

    cluster.throttle("orders", Some("1"));
    cluster.reassign("start", "orders", &[2]).succeeds();
    let moving = cluster.first("reassign list");
    assert_eq!((&moving["adding"], &moving["removing"]), (&json!([2]), &json!([1])));
    assert!(moving["copied_bytes"].as_u64() < moving["total_bytes"].as_u64(), "{moving}");
    let theirs =
        apache_on(&cluster.0.sandbox, "reassign.ReassignPartitionsCommand", "--list").succeeds();
    assert!(theirs.text().contains("adding: 2"), "{}", theirs.text());
    assert_eq!(cluster.listed("orders"), json!([1, 1, 0]));
    cluster.klamm("reassign cancel").succeeds();
    eventually("it is back", || cluster.first("topic describe orders")["replicas"] == json!([1]));

    cluster.throttle("orders", None);
    cluster
        .reassign("start --wait", "orders", &[2, 1])
        .succeeds()
        .said("every partition has moved");
    cluster.reassign("start --wait", "strict", &[1, 2]).succeeds();
    cluster.reassign("start", "orders", &[1]).fails(2, "fewer replicas");
}

fn the_preferred_leader_is_elected(cluster: &Cluster) {
    assert_eq!(cluster.first("elect orders --dry-run")["leader"], 1);
    assert_eq!(cluster.first("elect")["result"], "elected");
    let mut kcat = klamm_fixtures::kcat().unwrap();
    kcat.args(["-L", "-m", "60", "-t", "orders", "-b", cluster.0.bootstrap()]);
    assert!(Klamm::from(kcat).succeeds().text().contains("leader 2, replicas: 2,1"));
    cluster.klamm("elect orders").succeeds().said("already");
}

fn an_outage_is_told_and_an_unclean_election_ends_it(cluster: &Cluster) {
    let [one, two] = cluster.0.sandbox.brokers() else { unreachable!() };
    let doctor = |topic: &str| offline(&format!("doctor {topic} -J -b {}", one.address())).run();
    cluster.klamm("topic alter strict --config min.insync.replicas=2").succeeds();
    assert_eq!(cluster.listed("orders"), json!([2, 2, 0]));
    two.kill().unwrap();
    eventually("it is missed", || cluster.listed("orders") == json!([2, 1, 0]));
    eventually("it is missed everywhere", || cluster.listed("strict") == json!([2, 1, 0]));
    assert_eq!(finding(&doctor("strict").exited(1), "min_in_sync")["min_insync_replicas"], 2);
    // This one lacks a replica too, and can be read and written all the same.
    assert_eq!(finding(&doctor("orders").exited(0), "replicas")["level"], "note");

    one.kill().unwrap();
    two.restart().unwrap();
    let doctor = || offline(&format!("doctor orders -J -b {}", two.address())).run();
    eventually("it has no leader", || cluster.listed("orders") == json!([2, 0, 1]));
    assert_eq!(finding(&doctor().exited(1), "leader")["level"], "problem");
    cluster.klamm("elect orders").fails(1, "PREFERRED_LEADER_NOT_AVAILABLE");
    cluster.klamm("elect orders --unclean").fails(2, "--yes");
    cluster.klamm("elect orders --unclean --yes").succeeds();
    assert_eq!(cluster.first("topic describe orders")["leader"], 2);
    doctor().exited(0);
}

#[test]
fn a_wrong_reassignment_file_is_named_before_any_broker_is_asked() {
    let entry =
        |rest: &str| format!(r#"{{"partitions": [{{"topic": "a", "partition": 0, {rest}}}]}}"#);
    for (text, cause) in [
        (r#"{"topics": [{"topic": "a"}]}"#.to_owned(), "missing field `partitions`"),
        (r#"{"version": 2, "partitions": []}"#.to_owned(), "version 2"),
        (entry(r#""replicas": []"#), "a-0 has no replicas"),
        (entry(r#""replicas": [1, 1]"#), "a broker twice"),
        (entry(r#""replicas": ["1"]"#), "line 1 column"),
        (entry(r#""replicas": [1], "log_dirs": ["/data"]"#), "log_dirs"),
    ] {
        offline("reassign start -").input(text).fails(1, cause);
    }
}

//! Other clients through the tap, on three brokers.
//!
//! The fault proxy stands between the tap and the brokers. It holds a write while the leader moves,
//! and it would see any request that slipped past the tap.

use std::collections::BTreeSet;
use std::process::Command;

use klamm_fixtures::{Proxy, Sandbox};
use serde_json::{Value, json};

use crate::harness::{Klamm, eventually, offline};
use crate::tap::Tap;

const RECORDS: usize = 50;

#[tokio::test(flavor = "multi_thread")]
async fn java_and_librdkafka_commit_through_the_tap_across_a_leader_change() {
    let cluster = Cluster(Sandbox::builder().brokers(3).start().unwrap());
    let klamm = |words| offline(&format!("-b {} {words}", cluster.0.bootstrap()));
    klamm("topic create direct input output").succeeds();
    // With no marker in it, as the copier would wait for a record at that offset.
    klamm("produce input").input(lines()).succeeds();

    let librdkafka = |address: &str| {
        let mut kcat = klamm_fixtures::kcat().unwrap();
        kcat.args(["-b", address, "-P", "-t", "direct", "-X", "transactional.id=rd"]);
        kcat.args(["-X", "batch.num.messages=10", "-X", "max.in.flight=1", "-m", "60"]);
        kcat
    };
    cluster.job_across_a_leader_change("direct", librdkafka).await;

    let java = |address: &str| {
        let mut copier = cluster.0.tool("org.apache.kafka.tools.TransactionalMessageCopier");
        copier.args(["--broker-list", address, "--input-topic", "input", "--input-partition", "0"]);
        copier.args(["--output-topic", "output", "--transactional-id", "java"]);
        copier.args(["--consumer-group", "copier", "--transaction-size", "10"]);
        copier.args(["--group-mode", "--use-group-metadata", "--max-messages", "50"]);
        copier
    };
    let frames = cluster.job_across_a_leader_change("output", java).await;
    for api in ["JoinGroup", "Fetch", "TxnOffsetCommit"] {
        assert!(frames.iter().any(|frame| frame["api"] == api), "{api} did not pass");
    }
    cluster.requests_find_their_brokers();
}

struct Cluster(Sandbox);

impl Cluster {
    fn request(&self, words: &str, body: &Value) -> Value {
        let command = offline(&format!("-b {} request {words}", self.0.bootstrap()));
        command.arg(body.to_string()).succeeds().json().remove(0)
    }

    async fn job_across_a_leader_change(
        &self,
        topic: &str,
        job: impl Fn(&str) -> Command,
    ) -> Vec<Value> {
        let behind = Proxy::start(self.0.bootstrap()).await.unwrap();
        let hold = behind.on("Produce").skip(1).hold_request();
        let tap = Tap::start(&format!("-J -b {}", behind.bootstrap()));
        behind.clear();
        let job = Klamm::from(job(&tap.address)).input(lines());
        let job = std::thread::spawn(|| job.succeeds());
        hold.wait().await.unwrap();
        self.move_leader(topic);
        hold.release();
        job.join().unwrap();
        let tapped = tap.stop();

        let frames = tapped.frames();
        assert!(frames.iter().all(|frame| frame["body"].is_object()), "a frame was not decoded");
        assert!(!tapped.read("out").contains("Unreadable"));
        let requests: Vec<_> = frames.iter().filter(|it| it["direction"] == "request").collect();
        let mut unmatched = requests.clone();
        for exchange in behind.exchanges() {
            let sent = exchange.request().frame();
            let is_it = |it: &&Value| {
                it["api"] == sent.api_name() && it["correlation_id"] == sent.correlation_id()
            };
            let index = unmatched.iter().position(is_it).expect("a request bypassed the tap");
            unmatched.swap_remove(index);
        }

        let answers =
            frames.iter().filter(|it| it["api"] == "Produce" && it["direction"] == "response");
        let code =
            |it: &&Value| it["body"]["Responses"][0]["PartitionResponses"][0]["ErrorCode"].clone();
        assert!(answers.clone().any(|it| code(&it) == 6), "no write met the old leader");
        let leaders: BTreeSet<_> =
            answers.filter(|it| code(it) == 0).map(|it| it["broker"].as_i64()).collect();
        assert_eq!(leaders.len(), 2);
        assert!(requests.iter().any(|it| it["api"] == "EndTxn" && it["body"]["Committed"] == true));
        let errors = offline("decode --errors").arg(tapped.recording()).succeeds();
        assert!(errors.text().contains("→ NOT_LEADER_OR_FOLLOWER"), "{}", errors.text());

        let mut read = klamm_fixtures::kcat().unwrap();
        read.args(["-b", self.0.bootstrap(), "-C", "-t", topic, "-c", &RECORDS.to_string()]);
        assert_eq!(Klamm::from(read).succeeds().text(), lines());
        frames
    }

    /// Returns once the old leader knows that it is one no more.
    fn move_leader(&self, topic: &str) {
        let metadata = self.request("Metadata", &json!({"Topics": [{"Name": topic}]}));
        let old = metadata["Topics"][0]["Partitions"][0]["LeaderId"].as_i64().unwrap();
        let replicas = [old % 3 + 1, (old + 1) % 3 + 1, old];
        let partitions = json!([{"PartitionIndex": 0, "Replicas": replicas}]);
        let reorder = json!({"Topics": [{"Name": topic, "Partitions": partitions}]});
        self.request("AlterPartitionReassignments --check", &reorder);
        eventually("the leader moved", || {
            self.request(
                "ElectLeaders",
                &json!({"TopicPartitions": [{"Topic": topic, "Partitions": [0]}]}),
            );
            let end = self.request(&format!("ListOffsets --broker {old}"), &end_of(topic));
            end["Topics"][0]["Partitions"][0]["ErrorCode"] == 6
        });
    }

    /// Any broker but the right one would answer each of these with an error.
    fn requests_find_their_brokers(&self) {
        for topic in ["direct", "input", "output"] {
            self.request("ListOffsets --check", &end_of(topic));
        }
        for id in ["rd", "java"] {
            self.request("DescribeTransactions --check", &json!({"TransactionalIds": [id]}));
        }
        for group in ["copier", "a", "b", "c"] {
            self.request("OffsetFetch --check", &json!({"Groups": [{"GroupId": group}]}));
        }
        for broker in ["1", "2", "3"] {
            let resources = json!([{"ResourceType": 4, "ResourceName": broker}]);
            self.request("DescribeConfigs --check", &json!({"Resources": resources}));
        }
    }
}

fn lines() -> String {
    (0..RECORDS).map(|number| format!("{number}\n")).collect()
}

fn end_of(topic: &str) -> Value {
    json!({"Topics": [{"Name": topic, "Partitions": [{"Timestamp": -1}]}]})
}

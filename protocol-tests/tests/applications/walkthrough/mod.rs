//! The service of `docs/walkthrough.md`. The page's own test on Kafka is the module `kafka`.

mod kafka;

use std::process::Stdio;

use klamm::Record;
use klamm::admin::NewTopic;
use protocol_tests::{Kafka, eventually, on_kafka};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

on_kafka!(a_second_instance_shares_the_work_and_takes_over_at_sigterm);

#[test]
fn the_page_shows_exactly_the_code_that_is_tested() {
    let blocks = include_str!("../../../../docs/walkthrough.md").split("```rust\n").skip(1);
    let shown = Vec::from_iter(blocks.map(|block| block.split_once("```").unwrap().0));
    let tested = [
        include_str!("../../../src/bin/bank/ledger.rs"),
        include_str!("../../../src/bin/bank/main.rs"),
        include_str!("../../../src/bin/bank/probes.rs"),
        include_str!("../../../src/bin/bank/tests.rs"),
        include_str!("kafka.rs"),
    ];
    assert_eq!(shown, tested);
}

struct Instance {
    process: Child,
    url: String,
}

impl Instance {
    async fn start(settings: &str, id: &str) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_bank"));
        command.args([settings, id, "127.0.0.1:0"]).stdout(Stdio::piped());
        let mut process = command.kill_on_drop(true).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let url = loop {
            let line = lines.next_line().await.unwrap().expect("it has ended");
            if let Some(url) = line.strip_prefix("listening on ") {
                break url.to_owned();
            }
        };
        tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
        Self { process, url }
    }

    /// Empty unless the status is 200.
    fn page(&self, path: &str) -> String {
        let reply = ureq::get(format!("{}/{path}", self.url)).config().proxy(None).build().call();
        reply.and_then(|reply| reply.into_body().read_to_string()).unwrap_or_default()
    }

    async fn await_partitions(&self, count: usize) {
        let has_them = async || self.page("ready").contains(&format!("assigned: {count},"));
        eventually("it is ready with its partitions", has_them).await;
    }

    async fn terminate(mut self) {
        let signal = format!("kill -TERM {}", self.process.id().unwrap());
        assert!(Command::new("sh").args(["-c", &signal]).status().await.unwrap().success());
        assert!(self.process.wait().await.unwrap().success());
    }
}

async fn a_second_instance_shares_the_work_and_takes_over_at_sigterm(kafka: &Kafka) {
    let settings = concat!(env!("CARGO_TARGET_TMPDIR"), "/two-banks.properties");
    std::fs::write(settings, format!("bootstrap.servers={}", kafka.bootstrap())).unwrap();
    let client = kafka.client().await;
    for topic in ["payments", "receipts"] {
        client.admin().create_topic(NewTopic::new(topic).partitions(4)).await.unwrap();
    }
    let producer = client.producer().build().unwrap();
    let pay_in_each_partition = async |balance: usize| {
        for partition in 0..4 {
            let payment = Record::to("payments").partition(partition).key(partition.to_string());
            producer.send(payment.value(r#"{"cents":1}"#)).await.unwrap();
        }
        let receipts = async || kafka.committed_values("receipts").await;
        eventually("all have receipts", async || receipts().await.len() == 4 * balance).await;
        let latest = format!(r#"{{"balance":{balance}}}"#);
        assert_eq!(receipts().await.iter().filter(|it| **it == latest).count(), 4);
    };

    let first = Instance::start(settings, "bank-1").await;
    first.await_partitions(4).await;
    pay_in_each_partition(1).await;
    assert!(first.page("metrics").contains("klamm_transactions_committed"));

    let second = Instance::start(settings, "bank-2").await;
    first.await_partitions(2).await;
    second.await_partitions(2).await;
    pay_in_each_partition(2).await;

    first.terminate().await;
    second.await_partitions(4).await;
    pay_in_each_partition(3).await;
    second.terminate().await;
}

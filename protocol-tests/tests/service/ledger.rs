//! The example `ledger`, as processes that are killed and stopped.

use std::collections::HashMap;
use std::time::Duration;

use klamm::{Isolation, Producer, Record};
use protocol_tests::{Kafka, eventually, on_kafka, value_text};
use tokio::process::{Child, Command};

on_kafka!(every_balance_is_right_after_kills_in_open_transactions);

const ACCOUNTS: usize = 50;

struct Payments<'a> {
    kafka: &'a Kafka,
    producer: Producer,
    topics: [String; 2],
    written: usize,
}

impl Payments<'_> {
    fn start(&self, brokers: &str, instance: &str) -> Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ledger"));
        command.args([brokers, instance]).args(&self.topics).kill_on_drop(true).spawn().unwrap()
    }

    /// Each account gets a payment of 5 cents, and then comes one that cannot be read.
    async fn write_round(&mut self) {
        for account in (0..ACCOUNTS).map(|number| number.to_string()) {
            let payment = format!(r#"{{"account":"{account}","cents":5}}"#);
            let record = Record::to(&self.topics[0]).key(account).value(payment);
            self.producer.enqueue(record).await.unwrap();
        }
        self.producer.send(Record::to(&self.topics[0]).value("nonsense")).await.unwrap();
        self.producer.flush().await.unwrap();
        self.written += 1;
    }

    async fn await_receipts(&self) {
        let count = async || self.kafka.committed_values(&self.topics[1]).await.len();
        eventually("every payment has a receipt", async || {
            count().await >= self.written * ACCOUNTS
        })
        .await;
    }
}

async fn every_balance_is_right_after_kills_in_open_transactions(kafka: &Kafka) {
    let producer = kafka.client().await.producer().linger(Duration::ZERO).build().unwrap();
    let topics = [kafka.topic(4).await, kafka.topic(4).await];
    let mut payments = Payments { kafka, producer, topics, written: 0 };
    let (proxy, steady) = (kafka.proxy().await, payments.start(kafka.bootstrap(), "steady"));
    for kill in 0..4 {
        // The transaction stays open, or commits without the process hearing of it.
        let commit = match kill % 2 {
            0 => proxy.on("EndTxn").hold_request(),
            _ => proxy.on("EndTxn").hold_reply(),
        };
        let mut victim = payments.start(proxy.bootstrap(), "victim");
        let is_committing = async || {
            payments.write_round().await;
            commit.fired() > 0
        };
        eventually("the victim commits", is_committing).await;
        victim.kill().await.unwrap();
    }
    let last = payments.start(kafka.bootstrap(), "victim");
    payments.write_round().await;
    payments.await_receipts().await;
    let (failed, rounds) = (format!("{}-failed", payments.topics[0]), payments.written);
    let letters = async || kafka.committed_values(&failed).await;
    eventually("all nonsense is set aside", async || letters().await.len() >= rounds).await;
    for mut process in [steady, last] {
        let signal = format!("kill -TERM {}", process.id().unwrap());
        assert!(Command::new("sh").args(["-c", &signal]).status().await.unwrap().success());
        assert!(process.wait().await.unwrap().success());
    }

    let mut balances = HashMap::new();
    for receipt in kafka.read(&payments.topics[1], Isolation::ReadCommitted).await {
        let account = value_text(receipt.key());
        let balance = balances.entry(account.clone()).or_insert(0);
        *balance += 5;
        let expected = format!(r#"{{"account":"{account}","balance":{balance}}}"#);
        assert_eq!(value_text(receipt.value()), expected);
    }
    assert_eq!(Vec::from_iter(balances.into_values()), [5 * rounds; ACCOUNTS]);
    assert_eq!(letters().await, vec!["nonsense"; rounds]);
    let written = kafka.all_values(&payments.topics[1]).await.len();
    assert!(written > rounds * ACCOUNTS, "no kill hit an open transaction");
}

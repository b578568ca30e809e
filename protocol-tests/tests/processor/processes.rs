//! Real processes that join, leave, are killed and are frozen.

use std::collections::HashMap;
use std::process::Stdio;

use klamm::{GroupProtocol, Isolation, Producer, Record};
use protocol_tests::{Kafka, eventually, under_both_group_protocols, value_text};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::watch;

under_both_group_protocols!(every_input_comes_out_once_and_in_order_per_key);

const INPUTS: u32 = 200_000;
const KEYS: u32 = 500;

/// What a relay has printed.
#[derive(Clone, Copy, Default)]
struct Steps {
    opened: u32,
    committed: u32,
}

struct Relay {
    process: Child,
    steps: watch::Receiver<Steps>,
}

impl Relay {
    async fn signal(&self, name: &str) {
        let sent = Command::new("sh")
            .arg("-c")
            .arg(format!("kill -{name} {}", self.process.id().unwrap()))
            .status();
        assert!(sent.await.unwrap().success());
    }
}

struct Rig<'a> {
    kafka: &'a Kafka,
    protocol: GroupProtocol,
    topics: [String; 2],
    producer: Producer,
    written: u32,
}

impl Rig<'_> {
    fn start(&self, name: &str) -> Relay {
        let [from, to] = &self.topics;
        let mut command = Command::new(env!("CARGO_BIN_EXE_relay"));
        command.args([
            self.kafka.bootstrap(),
            from,
            to,
            &format!("{from}-{name}"),
            &format!("{:?}", self.protocol),
        ]);
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let (mut lines, (report, steps)) = (
            BufReader::new(process.stdout.take().unwrap()).lines(),
            watch::channel(Steps::default()),
        );
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                report.send_modify(|steps| {
                    steps.opened += u32::from(line == "Open");
                    steps.committed += u32::from(line == "Committed");
                });
            }
        });
        Relay { process, steps }
    }

    async fn feed(&mut self, count: u32) {
        for number in self.written..INPUTS.min(self.written + count) {
            let record = Record::to(&self.topics[0])
                .key((number % KEYS).to_string())
                .value(number.to_string());
            self.producer.enqueue(record).await.unwrap();
            self.written += 1;
        }
        self.producer.flush().await.unwrap();
    }

    async fn feed_until(&mut self, relay: &Relay, count: fn(&Steps) -> u32) {
        assert!(self.try_feed_until(relay, count).await, "the relay ended");
    }

    /// Keeps input coming until the relay has made that count grow, however long it has to wait for
    /// partitions. Gives `false` if it ends first.
    async fn try_feed_until(&mut self, relay: &Relay, count: fn(&Steps) -> u32) -> bool {
        let mut steps = relay.steps.clone();
        let before = count(&steps.borrow());
        self.feed(10_000).await;
        loop {
            let grown = async { steps.wait_for(|steps| count(steps) > before).await.is_ok() };
            match tokio::time::timeout(std::time::Duration::from_millis(200), grown).await {
                Ok(has_grown) => return has_grown,
                Err(_) => self.feed(100).await,
            }
        }
    }

    async fn await_drained(&self) {
        let (admin, input) = (self.kafka.client().await.admin(), &self.topics[0]);
        let done = async || {
            admin
                .group_offsets(input)
                .await
                .unwrap()
                .values()
                .map(|done| done.offset())
                .sum::<i64>()
        };
        eventually("all input is processed", async || done().await == i64::from(self.written))
            .await;
    }
}

async fn every_input_comes_out_once_and_in_order_per_key(kafka: &Kafka, protocol: GroupProtocol) {
    let (topics, producer) = (
        [kafka.topic(12).await, kafka.topic(12).await],
        kafka.client().await.producer().build().unwrap(),
    );
    let mut rig = Rig { kafka, protocol, topics, producer, written: 0 };
    let (opened, committed) = (|steps: &Steps| steps.opened, |steps: &Steps| steps.committed);

    let mut a = rig.start("a");
    rig.feed_until(&a, committed).await;
    let mut b = rig.start("b");
    rig.feed_until(&b, committed).await;
    let c = rig.start("c");
    rig.feed_until(&c, committed).await;

    rig.feed_until(&a, opened).await;
    a.process.kill().await.unwrap();
    let a = rig.start("a");
    rig.feed_until(&a, committed).await;

    // The input drains only when the others have taken over, which is after the session has ended.
    rig.feed_until(&c, opened).await;
    c.signal("STOP").await;
    rig.feed(10_000).await;
    rig.await_drained().await;
    c.signal("CONT").await;
    let is_back = rig.try_feed_until(&c, committed).await;
    // Under transaction protocol 1 it is fenced if its transaction timed out meanwhile.
    assert!(is_back || kafka.transaction_protocol == Some(1), "the relay ended");

    rig.feed_until(&b, opened).await;
    drop(b.process.stdin.take());
    assert!(b.process.wait().await.unwrap().success());
    let mut b = rig.start("b");
    rig.feed_until(&b, opened).await;
    b.process.kill().await.unwrap();

    rig.feed(INPUTS).await;
    rig.await_drained().await;
    let output = kafka.read(&rig.topics[1], Isolation::ReadCommitted).await;
    let mut expected: HashMap<_, _> = (0..KEYS).map(|key| (key.to_string(), key)).collect();
    for record in &output {
        let next = expected.get_mut(&value_text(record.key())).unwrap();
        assert_eq!(value_text(record.value()), next.to_string(), "{record:?}");
        *next += KEYS;
    }
    assert_eq!(output.len(), INPUTS as usize);
    assert!(
        kafka.read(&rig.topics[1], Isolation::ReadUncommitted).await.len() > output.len(),
        "no fault hit an open step"
    );
}

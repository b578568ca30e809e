//! A service's topics, and a worker that counts.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use klamm::service::{Context, Failure, Health, Input, Service, ServiceBuilder, Worker};
use klamm::{Client, Isolation, Offset, Record};
use protocol_tests::{Kafka, eventually, unique, value_text};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

pub(crate) const HOUR: Duration = Duration::from_secs(3_600);

pub(crate) struct Rig<'a> {
    pub(crate) kafka: &'a Kafka,
    pub(crate) input: String,
    pub(crate) output: String,
    pub(crate) group: String,
    pub(crate) counter: Counter,
}

impl<'a> Rig<'a> {
    pub(crate) async fn new(kafka: &'a Kafka, partitions: i32) -> Self {
        let (input, output) = (kafka.topic(partitions).await, kafka.topic(1).await);
        let counter = Counter { output: output.clone(), runs: Arc::default() };
        Self { kafka, input, output, group: unique("service"), counter }
    }

    /// Each is a key, and after a colon what the worker is to do. A key's first letter is its partition.
    pub(crate) async fn write(&self, records: impl IntoIterator<Item = impl AsRef<str>>) {
        let client = self.kafka.client().await;
        let count = client.admin().describe_topic(&self.input).await.unwrap().partitions.len();
        let producer = client.producer().build().unwrap();
        for record in records {
            let (key, order) = record.as_ref().split_once(':').unwrap_or((record.as_ref(), ""));
            let partition = i32::from(key.as_bytes()[0] - b'a') % count as i32;
            let record = Record::to(&self.input).partition(partition).key(key).value(order);
            producer.enqueue(record.header("own", "header")).await.unwrap();
        }
        producer.close().await.unwrap();
    }

    pub(crate) fn builder(&self, client: &Client, instance: &str) -> ServiceBuilder {
        let service = client.service(&self.group, format!("{}-{instance}", self.group));
        service.consumer(|consumer| consumer.heartbeat_interval(Duration::from_millis(100)))
    }

    pub(crate) async fn subscribe(&self, builder: ServiceBuilder) -> Service {
        builder.subscribe([&self.input]).await.unwrap()
    }

    pub(crate) async fn run_to_end(&self, builder: ServiceBuilder) -> klamm::Result<()> {
        let builder = builder.consumer(|consumer| consumer.stop_at(Offset::End));
        builder.subscribe([&self.input]).await?.run(self.counter.clone()).await
    }

    pub(crate) async fn spawn(&self, builder: ServiceBuilder) -> Running {
        let (service, (stop, stopped)) = (self.subscribe(builder).await, oneshot::channel());
        let health = service.health();
        let running = service.run_until(async { _ = stopped.await }, self.counter.clone());
        Running { health, stop, task: tokio::spawn(running) }
    }

    pub(crate) async fn visible(&self) -> Vec<String> {
        self.kafka.committed_values(&self.output).await
    }

    pub(crate) async fn await_output(&self, count: usize) -> Vec<String> {
        eventually(&format!("{count} outputs are visible"), async || {
            self.visible().await.len() >= count
        })
        .await;
        self.visible().await
    }

    pub(crate) async fn await_runs(&self, key: &str, count: usize) {
        eventually(&format!("{key} has run {count} times"), async || self.runs_of(key) >= count)
            .await;
    }

    pub(crate) fn runs_of(&self, key: &str) -> usize {
        self.counter.runs.lock().unwrap().iter().filter(|run| *run == key).count()
    }

    pub(crate) fn changelog(&self) -> String {
        format!("{}-counts-changelog", self.group)
    }

    pub(crate) fn dead_topic(&self) -> String {
        format!("{}-failed", self.group)
    }

    /// The key and the error of each.
    pub(crate) async fn dead_letters(&self) -> Vec<(String, String)> {
        let letters = self.kafka.read(&self.dead_topic(), Isolation::ReadCommitted).await;
        letters
            .iter()
            .map(|it| (value_text(it.key()), value_text(it.headers().get("klamm.error"))))
            .collect()
    }
}

pub(crate) struct Running {
    pub(crate) health: Health,
    stop: oneshot::Sender<()>,
    pub(crate) task: JoinHandle<klamm::Result<()>>,
}

impl Running {
    pub(crate) async fn stop(self) -> klamm::Result<()> {
        drop(self.stop);
        self.task.await.unwrap()
    }

    pub(crate) async fn await_partitions(&self, count: usize) {
        let has_them =
            async || self.health.report().is_ready && self.health.report().assigned == count;
        eventually(&format!("it is ready with {count} partitions"), has_them).await;
    }
}

/// Counts each key in the state and writes `key=count`, and then does what the value says.
#[derive(Clone)]
pub(crate) struct Counter {
    output: String,
    /// The key of each run.
    pub(crate) runs: Arc<Mutex<Vec<String>>>,
}

impl Worker for Counter {
    async fn handle(&self, record: &Input, context: &mut Context) -> Result<(), Failure> {
        let (key, order) = (value_text(record.key()), value_text(record.value()));
        let run = {
            let mut runs = self.runs.lock().unwrap();
            runs.push(key.clone());
            runs.iter().filter(|run| **run == key).count()
        };
        if order.ends_with('!') {
            context.send(Record::to(&self.output).value(&key));
        } else {
            let counted = if order == "shared" { "all" } else { &key };
            let count = context.state().get_json(counted)?.unwrap_or(0) + 1;
            context.state().put_json(counted, &count)?;
            context.send(Record::to(&self.output).value(format!("{counted}={count}")));
        }
        // With an exclamation mark it uses no state.
        match order.trim_end_matches('!') {
            "shared" | "slow" => {
                tokio::time::sleep(Duration::from_millis(fastrand::u64(..5))).await
            }
            "forget" => context.state().delete(&key),
            "bad" => return Err(Failure::permanent("it is bad")),
            "down" => return Err(Failure::passing("it is down")),
            "flaky" if run < 3 => return Err(Failure::passing("not yet")),
            "stuck" if run == 1 => std::future::pending().await,
            "polite" if run == 1 => {
                context.revoked().await;
                context.send(Record::to(&self.output).value("revoked"));
            }
            "large" => context.send(Record::to(&self.output).value(vec![0; 2 << 20])),
            "copy" => {
                let blob = context.state().get("blob")?;
                context.state().put("blob", blob.unwrap_or_default());
            }
            "large state" => context.state().put("blob", vec![0; 2 << 20]),
            _ => {}
        }
        Ok(())
    }
}

//! A worker in a share group.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use klamm::service::{Context, Failure, Input, ServiceBuilder, Store, TestDriver, Worker};
use klamm::{ErrorKind, Record};
use protocol_tests::{Kafka, eventually, on_kafka, unique, value_text};
use tokio::sync::Barrier;

use crate::queue::{Queue, from_the_start};

on_kafka!(
    failures_are_released_or_rejected_by_their_kind,
    failures_become_dead_letters_where_there_is_a_topic,
    workers_three_times_as_slow_as_the_lock_see_their_records_once_and_no_others_are_locked,
    a_stop_releases_what_is_unfinished,
);

const LOCK: Duration = Duration::from_secs(2);

/// Does what the value says, and then passes it on.
#[derive(Clone)]
struct Obedient {
    output: String,
    runs: Arc<Mutex<Vec<String>>>,
    meeting: Arc<Barrier>,
}

impl Worker for Obedient {
    async fn handle(&self, record: &Input, context: &mut Context) -> Result<(), Failure> {
        let value = value_text(record.value());
        self.runs.lock().unwrap().push(format!("{value}#{}", record.delivery_count()));
        match &*value {
            "bad" => return Err(Failure::permanent("it is bad")),
            "flaky" if record.delivery_count() < 3 => return Err(Failure::passing("not yet")),
            "slow" => _ = tokio::join!(self.meeting.wait(), tokio::time::sleep(3 * LOCK)),
            "stuck" => std::future::pending().await,
            "large" => context.send(Record::to(&self.output).value(vec![0; 2 << 20])),
            _ => {}
        }
        context.send(Record::to(&self.output).value(value));
        Ok(())
    }
}

impl Obedient {
    fn new(output: String) -> Self {
        Self { output, runs: Arc::default(), meeting: Barrier::new(4).into() }
    }

    fn runs(&self) -> Vec<String> {
        let mut runs = self.runs.lock().unwrap().clone();
        runs.sort();
        runs
    }
}

/// Runs the service until so many values are in its output, and gives those and its runs.
async fn run(
    queue: &Queue<'_>,
    outputs: usize,
    configure: impl FnOnce(ServiceBuilder) -> ServiceBuilder,
) -> (Vec<String>, Vec<String>) {
    let worker = Obedient::new(queue.kafka.topic(1).await);
    let service = queue
        .client()
        .await
        .service(&queue.group, "unused")
        .share_group(from_the_start)
        .attempts(1);
    let service = configure(service).subscribe([&queue.topic]).await.unwrap();
    let (health, output) =
        (service.health(), async || queue.kafka.all_values(&worker.output).await);
    let is_done = async || output().await.len() >= outputs && health.report().is_ready;
    service.run_until(eventually("all is written", is_done), worker.clone()).await.unwrap();
    assert!(!health.report().is_ready);
    let mut output = output().await;
    output.sort();
    (output, worker.runs())
}

async fn failures_are_released_or_rejected_by_their_kind(kafka: &Kafka) {
    let queue = Queue::of(kafka, ["bad", "large", "flaky", "good"]).await;
    let (output, runs) = run(&queue, 2, |it| it).await;
    assert_eq!(output, ["flaky", "good"]);
    assert_eq!(runs, ["bad#1", "flaky#1", "flaky#2", "flaky#3", "good#1", "large#1"]);
    assert!(queue.sent(3) > 0 && queue.rest().await.is_empty());
}

async fn failures_become_dead_letters_where_there_is_a_topic(kafka: &Kafka) {
    let (queue, failed) = (Queue::of(kafka, ["bad", "flaky", "good"]).await, unique("failed"));
    let (_, runs) = run(&queue, 1, |it| it.dead_letter_topic(&failed).attempts(2)).await;
    assert_eq!(runs, ["bad#1", "flaky#1", "flaky#1", "good#1"]);
    assert_eq!(kafka.all_values(&failed).await, ["bad", "flaky"]);
    assert!(queue.rest().await.is_empty());
}

async fn workers_three_times_as_slow_as_the_lock_see_their_records_once_and_no_others_are_locked(
    kafka: &Kafka,
) {
    let queue = Queue::of(kafka, ["slow", "slow", "slow", "slow", "spare"]).await;
    queue.set("share.record.lock.duration.ms", &LOCK.as_millis().to_string()).await;
    let other = async {
        eventually("the locks are renewed", async || queue.sent(4) > 0).await;
        queue.rest().await
    };
    let ((output, runs), rest) = tokio::join!(run(&queue, 4, |it| it.concurrency(4)), other);
    assert_eq!(
        (output, runs, rest),
        (vec!["slow".into(); 4], vec!["slow#1".into(); 4], vec!["spare#1".into()])
    );
    assert!(queue.rest().await.is_empty());
}

async fn a_stop_releases_what_is_unfinished(kafka: &Kafka) {
    let queue = Queue::of(kafka, ["stuck", "good"]).await;
    run(&queue, 1, |it| it.concurrency(2).revoke_grace(Duration::ZERO)).await;
    assert_eq!(queue.rest().await, ["stuck#2"]);
}

#[tokio::test]
async fn the_test_driver_delivers_a_released_record_again() {
    let shared = |service: ServiceBuilder| service.share_group(|it| it).attempts(1);
    let worker = Obedient::new("output".into());
    let mut driver = TestDriver::new(shared, worker.clone()).unwrap();
    for value in ["bad", "flaky"] {
        driver.send(Record::to("jobs").value(value)).await.unwrap();
    }
    assert_eq!(worker.runs(), ["bad#1", "flaky#1", "flaky#2", "flaky#3"]);
    assert_eq!(driver.output("output").len(), 1);
    let with_state = TestDriver::new(|it| shared(it).state(Store::in_memory("any")), worker);
    assert_eq!(with_state.unwrap_err().kind(), ErrorKind::Config);
}

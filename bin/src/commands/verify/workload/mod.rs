//! The clients under test. Each is a process of its own, so that it can be killed and frozen.
//!
//! It writes its events to standard output. On standard input it gets its job, and later a line
//! that asks it to finish. The end of that input means that its parent is gone.

mod offsets;
mod reader;
mod stage;
mod usage;
mod writers;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use klamm::{
    Assignor, Client, Compression, ConsumerBuilder, ProducerBuilder, Recovery, TopicPartition,
};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::history::{Event, Group, GroupProtocol, Outcome, Topic};
use super::journal::Journal;

pub(super) const PARTITIONS: i32 = 4;

// Short, so that a fault of a few seconds drives the client to its limits.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const OPERATION_TIMEOUT: Duration = Duration::from_secs(5);
/// The least that a broker allows by default.
pub(super) const SESSION_TIMEOUT: Duration = Duration::from_secs(6);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Role {
    Producer,
    Transactor,
    Member(Group),
}

impl Role {
    pub(super) const ALL: [Self; 5] = [
        Self::Producer,
        Self::Transactor,
        Self::Member(Group::Readers),
        Self::Member(Group::First),
        Self::Member(Group::Second),
    ];
}

/// The start of the names of a run's topics, groups and transactional ids.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Prefix(pub(super) String);

impl Prefix {
    pub(super) fn name(&self, what: impl std::fmt::Display) -> String {
        format!("{}-{what}", self.0)
    }

    pub(super) fn partitions(&self, topic: Topic) -> Vec<TopicPartition> {
        (0..PARTITIONS).map(|partition| TopicPartition::new(self.name(topic), partition)).collect()
    }
}

/// What a process is told when it starts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Job {
    pub(super) bootstrap: String,
    pub(super) prefix: Prefix,
    pub(super) role: Role,
    /// The same for a process and its successors, which thus fence it.
    pub(super) seat: String,
    pub(super) is_steady: bool,
    /// Unique in the run. It is also the client id.
    pub(super) name: String,
    pub(super) group_protocol: GroupProtocol,
    pub(super) cooperative: bool,
    pub(super) verbose: u8,
    pub(super) seed: u64,
}

struct Worker {
    job: Job,
    client: Client,
    journal: Journal,
    finish: watch::Receiver<bool>,
    numbers: AtomicU64,
}

pub(super) async fn run() -> Result<()> {
    let line = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
    let job: Job = serde_json::from_str(&line)?;
    let journal = Journal::new(&job.name, std::io::stdout());
    end_on_panic(journal.clone());
    let mut client = Client::builder()
        .bootstrap(&job.bootstrap)
        .client_id(&job.name)
        .connect_timeout(2 * REQUEST_TIMEOUT)
        .request_timeout(REQUEST_TIMEOUT)
        .operation_timeout(OPERATION_TIMEOUT);
    if let Role::Member(group) = job.role {
        client = client.on_frame(offsets::watcher(group, journal.clone()));
    }
    let (finish, mut rng) = (listen_to_parent(), Rng::with_seed(job.seed));
    if job.is_steady {
        tokio::spawn(usage::report(journal.clone(), finish.clone()));
    }
    let worker = Worker { job, client: client.build()?, journal, finish, numbers: 0.into() };
    loop {
        let ended = match worker.job.role {
            Role::Producer => writers::produce(&worker, &mut rng).await,
            Role::Transactor => writers::transact(&worker, &mut rng).await,
            Role::Member(group) => match group.output() {
                None => reader::run(&worker, &mut rng).await,
                Some(output) => stage::run(&worker, group, output, &mut rng).await,
            },
        };
        let Err(error) = ended else { return Ok(()) };
        worker.journal.record_error(&error, error.recovery() != Recovery::Retry);
        pause(&mut rng, 1_000).await;
    }
}

/// A panic in one of the client's background tasks would otherwise pass unnoticed.
fn end_on_panic(journal: Journal) {
    std::panic::set_hook(Box::new(move |panic| {
        journal.record_error(panic, true);
        std::process::exit(101);
    }));
}

fn listen_to_parent() -> watch::Receiver<bool> {
    // A frozen process would not notice the end of its input.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL));
    let (sender, finish) = watch::channel(false);
    std::thread::spawn(move || {
        for _ in std::io::stdin().lines().map_while(Result::ok) {
            sender.send_replace(true);
        }
        std::process::exit(1);
    });
    finish
}

impl Worker {
    fn next_number(&self) -> u64 {
        self.numbers.fetch_add(1, Relaxed)
    }

    fn should_finish(&self) -> bool {
        *self.finish.borrow()
    }

    async fn until_told_to_finish(&self) {
        let _ = self.finish.clone().wait_for(|finish| *finish).await;
    }

    /// Records the intent to send a new value, and gives the record.
    fn announce(
        &self,
        (topic, partition): (Topic, i32),
        transaction: Option<u64>,
        input: Option<i64>,
    ) -> (String, klamm::Record<'static>) {
        let value = format!("{}:{}", self.journal.client(), self.next_number());
        let event = Event::Send { value: value.clone(), topic, partition, transaction, input };
        self.journal.record(event);
        let record = klamm::Record::to(self.job.prefix.name(topic)).partition(partition);
        (value.clone(), record.value(value))
    }

    fn record_read(&self, group: Group, record: &klamm::ConsumedRecord<'_>) {
        let (partition, offset) = (record.partition(), record.offset());
        let value = String::from_utf8_lossy(record.value().unwrap_or_default()).into_owned();
        self.journal.record(Event::Read { group, partition, offset, value });
    }

    fn note(&self, result: klamm::Result<()>) {
        result.unwrap_or_else(|error| self.journal.record_error(&error, false));
    }

    /// What an error claims of its operation.
    fn outcome_of(&self, error: &klamm::Error) -> Outcome {
        self.journal.record_error(error, false);
        if error.maybe_written() { Outcome::Unknown } else { Outcome::Failed }
    }

    /// Goes on after an error, unless the client says that it must be built anew.
    async fn survive(&self, error: klamm::Error) -> klamm::Result<()> {
        if error.recovery() == Recovery::Rebuild {
            return Err(error);
        }
        self.journal.record_error(&error, false);
        tokio::time::sleep(Duration::from_millis(100)).await;
        Ok(())
    }

    fn tune_consumer(&self, consumer: ConsumerBuilder) -> ConsumerBuilder {
        let consumer = consumer
            .session_timeout(SESSION_TIMEOUT)
            .max_poll_interval(3 * SESSION_TIMEOUT)
            // Small, so that replies end in the middle of transactions when it catches up.
            .partition_fetch_bytes(2_048)
            .max_poll_records(50);
        match self.job.group_protocol {
            GroupProtocol::Consumer => consumer.group_protocol(klamm::GroupProtocol::Consumer),
            GroupProtocol::Classic => consumer
                .heartbeat_interval(Duration::from_millis(500))
                .assignors([if self.job.cooperative {
                    Assignor::CooperativeSticky
                } else {
                    Assignor::Range
                }]),
        }
    }
}

fn tune_producer(producer: ProducerBuilder, rng: &mut Rng) -> ProducerBuilder {
    let codec = rng.choice([Compression::None, Compression::Lz4]).unwrap_or_default();
    producer.delivery_timeout(OPERATION_TIMEOUT).compression(codec)
}

/// The pauses keep the rate modest: the brokers may share a small machine with a dozen clients.
fn pause(rng: &mut Rng, most_millis: u64) -> tokio::time::Sleep {
    tokio::time::sleep(Duration::from_millis(rng.u64(..=most_millis)))
}

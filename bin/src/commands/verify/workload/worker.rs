//! What the clients of all workloads have in common.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use fastrand::Rng;
use klamm::{Assignor, Client, Compression, ConsumerBuilder, ProducerBuilder, Recovery};
use tokio::sync::watch;

use crate::commands::verify::history::{Event, Group, GroupProtocol, Outcome, Topic};
use crate::commands::verify::job::{Job, OPERATION_TIMEOUT, Orders, SESSION_TIMEOUT};
use crate::commands::verify::journal::Journal;
use crate::commands::verify::payment::Payment;

pub(super) struct Worker {
    pub(super) job: Job,
    pub(super) client: Client,
    pub(super) journal: Journal,
    pub(super) orders: watch::Receiver<Orders>,
    pub(super) numbers: AtomicU64,
}

impl Worker {
    pub(super) fn next_number(&self) -> u64 {
        self.numbers.fetch_add(1, Relaxed)
    }

    pub(super) fn should_finish(&self) -> bool {
        self.orders.borrow().finish
    }

    pub(super) async fn until(&self, is_ordered: impl Fn(&Orders) -> bool) {
        let _ = self.orders.clone().wait_for(|orders| orders.finish || is_ordered(orders)).await;
    }

    /// Records the intent to send a new value, and gives the record.
    pub(super) fn announce(
        &self,
        (topic, partition): (Topic, i32),
        transaction: Option<u64>,
        input: Option<i64>,
    ) -> (String, klamm::Record<'static>) {
        let mut value = format!("{}:{}", self.journal.client(), self.next_number());
        let mut record = klamm::Record::to(self.job.prefix.name(topic)).partition(partition);
        if topic == Topic::Payments {
            let payment = Payment::random(&mut Rng::new());
            (value, record) = (format!("{value} {payment}"), record.key(payment.account));
        }
        let event = Event::Send { value: value.clone(), topic, partition, transaction, input };
        self.journal.record(event);
        (value.clone(), record.value(value))
    }

    pub(super) fn record_read(&self, group: Group, record: &klamm::ConsumedRecord<'_>) {
        let (partition, offset) = (record.partition(), record.offset());
        let value = String::from_utf8_lossy(record.value().unwrap_or_default()).into_owned();
        self.journal.record(Event::Read { group, partition, offset, value });
    }

    pub(super) fn note(&self, result: klamm::Result<()>) {
        result.unwrap_or_else(|error| self.journal.record_error(&error, false));
    }

    /// What an error claims of its operation.
    pub(super) fn outcome_of(&self, error: &klamm::Error) -> Outcome {
        self.journal.record_error(error, false);
        if error.maybe_written() { Outcome::Unknown } else { Outcome::Failed }
    }

    /// Goes on after an error, unless the client says that it must be built anew.
    pub(super) async fn survive(&self, error: klamm::Error) -> klamm::Result<()> {
        if error.recovery() == Recovery::Rebuild {
            return Err(error);
        }
        self.journal.record_error(&error, false);
        tokio::time::sleep(Duration::from_millis(100)).await;
        Ok(())
    }

    pub(super) fn tune_consumer(&self, consumer: ConsumerBuilder) -> ConsumerBuilder {
        let assignor =
            if self.job.cooperative { Assignor::CooperativeSticky } else { Assignor::Range };
        self.tune_consumer_with(consumer, assignor)
    }

    /// The assignor is for the classic protocol.
    pub(super) fn tune_consumer_with(
        &self,
        consumer: ConsumerBuilder,
        assignor: Assignor,
    ) -> ConsumerBuilder {
        let consumer = consumer
            .session_timeout(SESSION_TIMEOUT)
            .max_poll_interval(3 * SESSION_TIMEOUT)
            // Small, so that replies end in the middle of transactions when it catches up.
            .partition_fetch_bytes(2_048)
            .max_poll_records(50);
        match self.job.group_protocol {
            GroupProtocol::Consumer => consumer.group_protocol(klamm::GroupProtocol::Consumer),
            GroupProtocol::Classic => {
                consumer.heartbeat_interval(Duration::from_millis(500)).assignors([assignor])
            }
        }
    }
}

pub(super) fn tune_producer(producer: ProducerBuilder, rng: &mut Rng) -> ProducerBuilder {
    let codec = rng.choice([Compression::None, Compression::Lz4]).unwrap_or_default();
    producer.delivery_timeout(OPERATION_TIMEOUT).compression(codec)
}

/// The pauses keep the rate modest: the brokers may share a small machine with a dozen clients.
pub(super) fn pause(rng: &mut Rng, most_millis: u64) -> tokio::time::Sleep {
    tokio::time::sleep(Duration::from_millis(rng.u64(..=most_millis)))
}

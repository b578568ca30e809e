//! rdkafka, through its base producer and consumer, which cost less than the async ones.

use std::hint::black_box;
use std::time::{Duration, Instant};

use peers::{BATCH_BYTES, Job, Meter, Outcome, PASSWORD, USER};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, Header, Headers, OwnedHeaders};
use rdkafka::producer::{
    BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer,
};
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};

const PATIENCE: Duration = Duration::from_secs(60);

fn main() -> Outcome {
    let job = Job::from_env();
    let meter = Meter::new(job);
    match &*job.work {
        "produce" => produce(job, meter),
        "latency" => latency(job, meter),
        "transactions" => transactions(job, meter),
        "consume" => consume(job, meter),
        _ => pipeline(job, meter),
    }
}

fn client_config(job: &Job) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &job.bootstrap);
    if let Some(authority) = &job.authority {
        config.set("security.protocol", "SASL_SSL").set("ssl.ca.location", authority);
        config.set("sasl.mechanism", "SCRAM-SHA-256");
        config.set("sasl.username", USER).set("sasl.password", PASSWORD);
    }
    config
}

fn producer_config(job: &Job) -> ClientConfig {
    let mut config = client_config(job);
    config.set("enable.idempotence", "true").set("compression.codec", &job.codec);
    if job.is_tuned {
        config
            .set("socket.nagle.disable", "true")
            .set("batch.size", BATCH_BYTES.to_string())
            .set("linger.ms", job.linger.as_millis().to_string())
            .set("queue.buffering.max.kbytes", (job.buffer_bytes >> 10).to_string())
            .set("queue.buffering.max.messages", "10000000");
    }
    config
}

fn transactional(job: &Job) -> Outcome<BaseProducer> {
    let producer: BaseProducer =
        producer_config(job).set("transactional.id", &job.output).create()?;
    producer.init_transactions(PATIENCE)?;
    Ok(producer)
}

fn consumer(job: &Job) -> Outcome<BaseConsumer> {
    let mut config = client_config(job);
    config.set("group.id", &job.output).set("auto.offset.reset", "earliest");
    config.set("enable.auto.commit", "false").set("check.crcs", "true");
    if job.is_tuned {
        config.set("fetch.queue.backoff.ms", "1");
        config.set("queued.max.messages.kbytes", (job.buffer_bytes >> 10).to_string());
    }
    Ok(config.create()?)
}

fn send(producer: &BaseProducer, topic: &str, partition: i32, value: &[u8]) -> Outcome {
    send_record(producer, BaseRecord::to(topic).partition(partition).payload(value))
}

fn send_with_key(producer: &BaseProducer, topic: &str, value: &[u8]) -> Outcome {
    let (key, headers) = peers::key_and_headers(value);
    let headers = headers.into_iter().fold(OwnedHeaders::new_with_capacity(2), |all, (key, it)| {
        all.insert(Header { key, value: Some(it) })
    });
    send_record(producer, BaseRecord::to(topic).key(key).payload(value).headers(headers))
}

fn send_record(producer: &BaseProducer, mut record: BaseRecord<'_, [u8], [u8]>) -> Outcome {
    loop {
        match producer.send(record) {
            Ok(()) => return Ok(()),
            Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), back)) => {
                record = back
            }
            Err((error, _)) => return Err(error.into()),
        }
        producer.poll(Duration::from_millis(1));
    }
}

/// The crate's own flush sleeps 100 ms at a time, and so does its commit if anything is undelivered.
fn await_deliveries(producer: &BaseProducer) {
    while producer.in_flight_count() > 0 {
        let before = producer.in_flight_count();
        producer.poll(Duration::ZERO);
        if producer.in_flight_count() == before {
            std::thread::sleep(Duration::from_micros(20));
        }
    }
}

/// A poll also gives nothing when it has handled a rebalance.
fn receive(consumer: &BaseConsumer) -> KafkaResult<BorrowedMessage<'_>> {
    loop {
        if let Some(record) = consumer.poll(PATIENCE) {
            return record;
        }
    }
}

fn produce(job: &'static Job, mut meter: Meter) -> Outcome {
    let producer: BaseProducer = producer_config(job).create()?;
    for phase in job.phases() {
        for (partition, value) in job.items(phase.clone()) {
            match job.has_keys {
                true => send_with_key(&producer, &job.topic, value)?,
                false => send(&producer, &job.topic, partition, value)?,
            }
        }
        await_deliveries(&producer);
        meter.add(phase.len());
    }
    Ok(())
}

struct Timing;

impl ClientContext for Timing {}

impl ProducerContext for Timing {
    type DeliveryOpaque = Box<Instant>;

    fn delivery(&self, result: &DeliveryResult<'_>, sent: Box<Instant>) {
        assert!(result.is_ok());
        peers::acknowledged(*sent);
    }
}

fn latency(job: &'static Job, mut meter: Meter) -> Outcome {
    let producer: ThreadedProducer<Timing> = producer_config(job).create_with_context(Timing)?;
    meter.add(job.warmup);
    for (due, numbers) in job.ticks() {
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        for (partition, value) in job.items(numbers) {
            let record =
                BaseRecord::<(), _, _>::with_opaque_to(&job.topic, Box::new(Instant::now()));
            producer
                .send(record.partition(partition).payload(value))
                .map_err(|(error, _)| error)?;
        }
    }
    producer.flush(PATIENCE)?;
    meter.add(job.records);
    Ok(())
}

fn transactions(job: &'static Job, mut meter: Meter) -> Outcome {
    let producer = transactional(job)?;
    for numbers in job.transactions() {
        producer.begin_transaction()?;
        for (partition, value) in job.items(numbers) {
            send(&producer, &job.topic, partition, value)?;
        }
        await_deliveries(&producer);
        producer.commit_transaction(PATIENCE)?;
        meter.add(job.per_transaction);
    }
    Ok(())
}

fn consume(job: &'static Job, mut meter: Meter) -> Outcome {
    let (consumer, mut partitions) = (consumer(job)?, TopicPartitionList::new());
    for partition in 0..job.partitions as i32 {
        partitions.add_partition_offset(&job.topic, partition, Offset::Beginning)?;
    }
    consumer.assign(&partitions)?;
    while meter.is_running() {
        let record = receive(&consumer)?;
        if job.has_keys {
            black_box((record.key(), record.headers().and_then(|it| it.iter().last())));
        }
        meter.add(black_box(record.payload()).is_some().into());
    }
    Ok(())
}

fn pipeline(job: &'static Job, mut meter: Meter) -> Outcome {
    let (producer, consumer) = (transactional(job)?, consumer(job)?);
    consumer.subscribe(&[&job.topic])?;
    while meter.is_running() {
        producer.begin_transaction()?;
        for _ in 0..job.per_transaction {
            let record = receive(&consumer)?;
            send(&producer, &job.output, record.partition(), record.payload().unwrap_or_default())?;
        }
        await_deliveries(&producer);
        producer.send_offsets_to_transaction(
            &consumer.position()?,
            &consumer.group_metadata().ok_or("no group")?,
            PATIENCE,
        )?;
        producer.commit_transaction(PATIENCE)?;
        meter.add(job.per_transaction);
    }
    Ok(())
}

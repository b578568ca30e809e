//! rdkafka, through its base producer and consumer, which cost less than the async ones.

use std::hint::black_box;
use std::time::{Duration, Instant};

use peers::{BATCH_BYTES, Job, Meter, Outcome};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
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

fn producer_config(job: &Job) -> ClientConfig {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", &job.bootstrap)
        .set("enable.idempotence", "true")
        .set("socket.nagle.disable", "true");
    config
        .set("batch.size", BATCH_BYTES.to_string())
        .set("linger.ms", job.linger.as_millis().to_string());
    config
        .set("queue.buffering.max.kbytes", (job.buffer_bytes >> 10).to_string())
        .set("queue.buffering.max.messages", "10000000");
    config.set("compression.codec", &job.codec);
    config
}

fn transactional(job: &Job) -> Outcome<BaseProducer> {
    let producer: BaseProducer =
        producer_config(job).set("transactional.id", &job.output).create()?;
    producer.init_transactions(PATIENCE)?;
    Ok(producer)
}

fn consumer(job: &Job) -> Outcome<BaseConsumer> {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", &job.bootstrap)
        .set("group.id", &job.output)
        .set("auto.offset.reset", "earliest");
    config
        .set("enable.auto.commit", "false")
        .set("check.crcs", "true")
        .set("fetch.queue.backoff.ms", "1");
    Ok(config.set("queued.max.messages.kbytes", (job.buffer_bytes >> 10).to_string()).create()?)
}

fn send(producer: &BaseProducer, topic: &str, partition: i32, value: &[u8]) -> Outcome {
    let mut record = BaseRecord::<(), _>::to(topic).partition(partition).payload(value);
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
            send(&producer, &job.topic, partition, value)?;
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

//! krafka, through `enqueue` and with values that it need not copy first.

use std::collections::HashMap;
use std::hint::black_box;
use std::time::{Duration, Instant};

use krafka::auth::{AuthConfig, TlsConfig};
use krafka::consumer::{AutoOffsetReset, Consumer, ConsumerBuilder, IsolationLevel};
use krafka::producer::{ProducerBuilder, TopicPartitionOffset};
use krafka::share_consumer::AcquireMode;
use krafka::{Compression, Kafka, Record};
use peers::{BATCH_BYTES, Job, Meter, Outcome, PASSWORD, POLL_RECORDS, SHARE_RECORDS, USER};
use tokio::task::JoinSet;

const PATIENCE: Duration = Duration::from_secs(60);

fn main() -> Outcome {
    let job = Job::from_env();
    job.block_on(async {
        let mut kafka = Kafka::builder(job.bootstrap.clone());
        if let Some(authority) = &job.authority {
            let tls = TlsConfig::new().with_ca_cert(authority);
            kafka = kafka.security(AuthConfig::sasl_scram_sha256(USER, PASSWORD).with_tls(tls));
        }
        let (kafka, meter) = (kafka.connect().await?, Meter::new(job));
        let codec = match &*job.codec {
            "lz4" => Compression::Lz4,
            "zstd" => Compression::Zstd,
            _ => Compression::None,
        };
        let mut producer = kafka.producer().compression(codec);
        if job.is_tuned {
            producer =
                producer.batch_size(BATCH_BYTES).buffer_memory(job.buffer_bytes).linger(job.linger);
        }
        let producer = producer.idempotent(true).delivery_timeout(Duration::from_secs(45));
        match &*job.work {
            "produce" => produce(job, producer, meter).await,
            "latency" => latency(job, producer, meter).await,
            "transactions" => transactions(job, producer, meter).await,
            "share" | "share-batches" => share(job, &kafka, meter).await,
            "consume" => {
                consume(
                    job,
                    consumer(job, kafka.consumer_without_group(), POLL_RECORDS).await?,
                    meter,
                )
                .await
            }
            _ => {
                pipeline(
                    job,
                    producer,
                    consumer(job, kafka.consumer(&job.output), job.per_transaction).await?,
                    meter,
                )
                .await
            }
        }
    })
}

async fn consumer(job: &Job, consumer: ConsumerBuilder, poll_records: usize) -> Outcome<Consumer> {
    let consumer = consumer
        .auto_offset_reset(AutoOffsetReset::Earliest)
        .isolation_level(IsolationLevel::ReadCommitted);
    let mut consumer = consumer.enable_auto_commit(false);
    if job.is_tuned || job.work == "pipeline" {
        consumer = consumer.max_poll_records(poll_records as i32);
        consumer = consumer.max_buffered_records((job.buffer_bytes / 256) as i32);
    }
    Ok(consumer.build().await?)
}

async fn produce(job: &'static Job, producer: ProducerBuilder, mut meter: Meter) -> Outcome {
    let producer = producer.build().await?;
    for phase in job.phases() {
        for (partition, value) in job.items(phase.clone()) {
            let record = Record::new(&job.topic, value);
            let record = if job.has_keys {
                let (key, headers) = peers::key_and_headers(value);
                headers
                    .into_iter()
                    .fold(record.key(key), |it, (name, value)| it.header(name, value))
            } else {
                record.partition(partition)
            };
            drop(producer.enqueue(record).await?);
        }
        producer.flush().await?;
        meter.add(phase.len());
    }
    Ok(())
}

async fn latency(job: &'static Job, producer: ProducerBuilder, mut meter: Meter) -> Outcome {
    let (producer, mut waits) = (producer.build().await?, JoinSet::new());
    meter.add(job.warmup);
    for (due, numbers) in job.ticks() {
        tokio::time::sleep_until(due.into()).await;
        for (partition, value) in job.items(numbers) {
            let sent = Instant::now();
            let delivery =
                producer.enqueue(Record::new(&job.topic, value).partition(partition)).await?;
            waits.spawn(async move { delivery.await.map(|_| peers::acknowledged(sent)).unwrap() });
        }
        while waits.try_join_next().is_some() {}
    }
    waits.join_all().await;
    meter.add(job.records);
    Ok(())
}

async fn transactions(job: &'static Job, producer: ProducerBuilder, mut meter: Meter) -> Outcome {
    let producer = producer.build_transactional(&job.output).await?;
    for numbers in job.transactions() {
        producer.begin()?;
        for (partition, value) in job.items(numbers) {
            drop(producer.enqueue(Record::new(&job.topic, value).partition(partition)).await?);
        }
        producer.commit().await?;
        meter.add(job.per_transaction);
    }
    Ok(())
}

async fn consume(job: &'static Job, consumer: Consumer, mut meter: Meter) -> Outcome {
    consumer.assign(&job.topic, (0..job.partitions as i32).collect()).await?;
    while meter.is_running() {
        let records = consumer.poll(PATIENCE).await?;
        meter.add(records.iter().filter(|record| black_box(&record.value).is_some()).count());
    }
    Ok(())
}

async fn pipeline(
    job: &'static Job,
    producer: ProducerBuilder,
    consumer: Consumer,
    mut meter: Meter,
) -> Outcome {
    let producer = producer.build_transactional(&job.output).await?;
    consumer.subscribe([&job.topic]).await?;
    while meter.is_running() {
        let (records, mut next) = (consumer.poll(PATIENCE).await?, HashMap::new());
        if records.is_empty() {
            continue;
        }
        producer.begin()?;
        for record in &records {
            let value = record.value.clone().ok_or("a null value")?;
            drop(
                producer
                    .enqueue(Record::new(&job.output, value).partition(record.partition))
                    .await?,
            );
            next.insert(record.partition, record.offset + 1);
        }
        let offsets: Vec<_> = next
            .into_iter()
            .map(|(partition, offset)| TopicPartitionOffset::new(&job.topic, partition, offset))
            .collect();
        producer
            .send_offsets(&offsets, &consumer.group_metadata().await.ok_or("no group")?)
            .await?;
        producer.commit().await?;
        meter.add(records.len());
    }
    Ok(())
}

async fn share(job: &Job, kafka: &Kafka, mut meter: Meter) -> Outcome {
    let mode =
        if job.work == "share" { AcquireMode::RecordLimit } else { AcquireMode::BatchOptimized };
    let consumer = kafka.share_consumer(&job.output).max_poll_records(SHARE_RECORDS as i32);
    let consumer = consumer.acquire_mode(mode).build().await?;
    consumer.subscribe([&job.topic]).await?;
    while meter.is_running() {
        let records = consumer.poll(PATIENCE).await?;
        meter.add(records.iter().filter(|record| black_box(&record.value).is_some()).count());
    }
    Ok(consumer.close().await?)
}

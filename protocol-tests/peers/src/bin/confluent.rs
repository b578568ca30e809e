//! confluent-kafka, through its path for borrowed bytes.

use std::collections::HashMap;
use std::hint::black_box;
use std::time::{Duration, Instant};

use bytes::Bytes;
use confluent_kafka::common::TopicPartition;
use confluent_kafka::common::header::{RecordHeader, RecordHeaders};
use confluent_kafka::common::serialization::{ByteArraySerializer, BytesDeserializer};
use confluent_kafka::consumer::{Consumer as _, ConsumerConfig, KafkaConsumer};
use confluent_kafka::producer::{
    Callback, KafkaProducer, Producer as _, ProducerConfig, ProducerRecord, callback,
};
use peers::{BATCH_BYTES, Job, Meter, Outcome, PASSWORD, POLL_RECORDS, USER};

type Producer = KafkaProducer<Vec<u8>, Vec<u8>>;

const PATIENCE: Duration = Duration::from_secs(60);

fn main() -> Outcome {
    let job = Job::from_env();
    let meter = Meter::new(job);
    job.block_on(async {
        match &*job.work {
            "produce" => produce(job, meter).await,
            "latency" => latency(job, meter).await,
            "transactions" => transactions(job, meter).await,
            "consume" => consume(job, meter).await,
            _ => pipeline(job, meter).await,
        }
    })
}

fn properties(job: &Job, more: &[(&str, &dyn ToString)]) -> HashMap<String, String> {
    let more = more.iter().map(|(key, value)| (key.to_string(), value.to_string()));
    let mut all =
        HashMap::from_iter(more.chain([("bootstrap.servers".into(), job.bootstrap.clone())]));
    if let Some(authority) = &job.authority {
        // It has no SCRAM. The login is over before the clock starts.
        let module = "org.apache.kafka.common.security.plain.PlainLoginModule";
        let login = format!(r#"{module} required username="{USER}" password="{PASSWORD}";"#);
        let security = [
            ("security.protocol", "SASL_SSL"),
            ("ssl.truststore.type", "PEM"),
            ("ssl.truststore.location", authority),
            ("sasl.mechanism", "PLAIN"),
            ("sasl.jaas.config", &login),
        ];
        all.extend(security.map(|(key, value)| (key.into(), value.into())));
    }
    all
}

async fn producer(job: &Job, transactional: bool) -> Outcome<Producer> {
    let sizes: &[(_, &dyn ToString)] = &[
        ("batch.size", &BATCH_BYTES),
        ("buffer.memory", &job.buffer_bytes),
        ("linger.ms", &job.linger.as_millis()),
        ("compression.type", &job.codec),
    ];
    let mut properties = properties(job, if job.is_tuned { sizes } else { &[] });
    properties.extend(transactional.then(|| ("transactional.id".into(), job.output.clone())));
    let producer = KafkaProducer::new(
        ProducerConfig::new(&properties)?,
        ByteArraySerializer::default(),
        ByteArraySerializer::default(),
    )?;
    if transactional {
        producer.init_transactions().await?;
    }
    Ok(producer)
}

fn consumer(job: &Job, poll_records: usize) -> Outcome<KafkaConsumer<Bytes, Bytes>> {
    let settings: &[(_, &dyn ToString)] = &[
        ("group.id", &job.output),
        ("group.protocol", &"consumer"),
        ("auto.offset.reset", &"earliest"),
        ("enable.auto.commit", &false),
        ("isolation.level", &"read_committed"),
        ("max.poll.records", &poll_records),
    ];
    let mut properties = properties(job, settings);
    if !job.is_tuned && job.work == "consume" {
        properties.remove("max.poll.records");
    }
    Ok(KafkaConsumer::new(
        ConsumerConfig::new(&properties)?,
        BytesDeserializer::default(),
        BytesDeserializer::default(),
    )?)
}

async fn send(
    producer: &Producer,
    topic: &str,
    partition: i32,
    value: &[u8],
    done: Option<Box<dyn Callback>>,
) -> Outcome {
    producer
        .send(
            ProducerRecord::with_partition_key(topic.into(), Some(partition), None, Some(value))?,
            done,
        )
        .await?;
    Ok(())
}

async fn send_with_key(producer: &Producer, topic: &str, value: &[u8]) -> Outcome {
    let (key, headers) = peers::key_and_headers(value);
    let headers = headers.map(|(name, value)| RecordHeader::new(name.into(), Some(value.into())));
    let headers = RecordHeaders::with_header_iter(headers);
    let record = ProducerRecord::with_partition_key_headers(
        topic.into(),
        None,
        Some(key),
        Some(value),
        headers,
    )?;
    producer.send(record, None).await?;
    Ok(())
}

async fn produce(job: &'static Job, mut meter: Meter) -> Outcome {
    let producer = producer(job, false).await?;
    for phase in job.phases() {
        for (partition, value) in job.items(phase.clone()) {
            match job.has_keys {
                true => send_with_key(&producer, &job.topic, value).await?,
                false => send(&producer, &job.topic, partition, value, None).await?,
            }
        }
        producer.flush().await?;
        meter.add(phase.len());
    }
    Ok(())
}

async fn latency(job: &'static Job, mut meter: Meter) -> Outcome {
    let producer = producer(job, false).await?;
    meter.add(job.warmup);
    for (due, numbers) in job.ticks() {
        tokio::time::sleep_until(due.into()).await;
        for (partition, value) in job.items(numbers) {
            let sent = Instant::now();
            let done = callback::new(move |_, _| peers::acknowledged(sent));
            send(&producer, &job.topic, partition, value, Some(Box::new(done))).await?;
        }
    }
    producer.flush().await?;
    meter.add(job.records);
    Ok(())
}

async fn transactions(job: &'static Job, mut meter: Meter) -> Outcome {
    let producer = producer(job, true).await?;
    for numbers in job.transactions() {
        producer.begin_transaction()?;
        for (partition, value) in job.items(numbers) {
            send(&producer, &job.topic, partition, value, None).await?;
        }
        producer.commit_transaction().await?;
        meter.add(job.per_transaction);
    }
    Ok(())
}

async fn consume(job: &'static Job, mut meter: Meter) -> Outcome {
    let mut consumer = consumer(job, POLL_RECORDS)?;
    consumer
        .assign(
            (0..job.partitions as i32)
                .map(|partition| TopicPartition::new(job.topic.clone(), partition))
                .collect(),
        )
        .await?;
    while meter.is_running() {
        let records = consumer.poll(PATIENCE).await?;
        meter.add(
            (&records).into_iter().filter(|record| black_box(record.value()).is_some()).count(),
        );
    }
    Ok(())
}

async fn pipeline(job: &'static Job, mut meter: Meter) -> Outcome {
    let (producer, mut consumer) =
        (producer(job, true).await?, consumer(job, job.per_transaction)?);
    consumer.subscribe_with_topics(vec![job.topic.clone()]).await?;
    while meter.is_running() {
        let records = consumer.poll(PATIENCE).await?;
        producer.begin_transaction()?;
        for record in &records {
            send(
                &producer,
                &job.output,
                record.partition(),
                record.value().ok_or("a null value")?,
                None,
            )
            .await?;
        }
        producer
            .send_offsets_to_transaction(
                records.next_offsets().clone(),
                &*consumer.group_metadata(),
            )
            .await?;
        producer.commit_transaction().await?;
        meter.add(records.count());
    }
    Ok(())
}

//! klamm, through its public API and with every safety default on.

use std::hint::black_box;
use std::time::Instant;

use klamm::{Client, Header, Producer, ProducerBuilder, Properties, Record};
use peers::{BATCH_BYTES, Job, Meter, Outcome, PASSWORD, POLL_RECORDS, SHARE_RECORDS, USER};
use tokio::task::JoinSet;

fn main() -> Outcome {
    #[cfg(feature = "metrics")]
    metrics_exporter_prometheus::PrometheusBuilder::new().install_recorder()?;
    let job = Job::from_env();
    job.block_on(async {
        let (client, meter) = (connect(job).await?, Meter::new(job));
        let producer = configure(job, client.producer());
        match &*job.work {
            "produce" => produce(job, producer.build()?, meter).await,
            "latency" => latency(job, producer.build()?, meter).await,
            "transactions" => transactions(job, producer, meter).await,
            "consume" => consume(job, &client, meter).await,
            "share" | "share-batches" => share(job, &client, meter).await,
            _ => pipeline(job, &client, meter).await,
        }
    })
}

async fn connect(job: &Job) -> klamm::Result<Client> {
    let mut properties = Properties::new();
    if let Some(authority) = &job.authority {
        properties.set("security.protocol", "SASL_SSL", "job");
        properties.set("ssl.ca.location", authority, "job");
        properties.set("sasl.mechanism", "SCRAM-SHA-256", "job");
        properties.set("sasl.username", USER, "job").set("sasl.password", PASSWORD, "job");
    }
    Client::builder().properties(&properties)?.bootstrap(&job.bootstrap).connect().await
}

fn configure(job: &Job, producer: ProducerBuilder) -> ProducerBuilder {
    if !job.is_tuned {
        return producer;
    }
    producer
        .batch_bytes(BATCH_BYTES)
        .buffer_bytes(job.buffer_bytes)
        .linger(job.linger)
        .compression(job.codec.parse().unwrap())
}

async fn produce(job: &'static Job, producer: Producer, mut meter: Meter) -> Outcome {
    let topic = producer.topic(&job.topic).await?;
    for phase in job.phases() {
        let mut tasks = JoinSet::new();
        for _ in 0..job.tasks {
            let (producer, topic, share) =
                (producer.clone(), topic.clone(), 0..phase.len() / job.tasks);
            tasks.spawn(async move {
                for (partition, value) in job.items(share) {
                    let record = Record::to(&topic).value(value);
                    if job.has_keys {
                        let (key, headers) = peers::key_and_headers(value);
                        let headers = headers.map(|(name, value)| Header::new(name, value));
                        producer.enqueue(record.key(key).headers(&headers)).await?;
                    } else {
                        producer.enqueue(record.partition(partition)).await?;
                    }
                }
                klamm::Result::Ok(())
            });
        }
        tasks.join_all().await.into_iter().collect::<klamm::Result<()>>()?;
        producer.flush().await?;
        meter.add(phase.len());
    }
    Ok(())
}

async fn latency(job: &'static Job, producer: Producer, mut meter: Meter) -> Outcome {
    let (topic, mut waits) = (producer.topic(&job.topic).await?, JoinSet::new());
    meter.add(job.warmup);
    for (due, numbers) in job.ticks() {
        tokio::time::sleep_until(due.into()).await;
        for (partition, value) in job.items(numbers) {
            let sent = Instant::now();
            let delivery =
                producer.enqueue(Record::to(&topic).partition(partition).value(value)).await?;
            waits.spawn(async move { delivery.await.map(|_| peers::acknowledged(sent)).unwrap() });
        }
        while waits.try_join_next().is_some() {}
    }
    waits.join_all().await;
    meter.add(job.records);
    Ok(())
}

async fn transactions(job: &'static Job, producer: ProducerBuilder, mut meter: Meter) -> Outcome {
    let mut producer = producer.transactional(&job.output).await?;
    let topic = producer.topic(&job.topic).await?;
    for numbers in job.transactions() {
        let tx = producer.begin().await?;
        for (partition, value) in job.items(numbers) {
            tx.enqueue(Record::to(&topic).partition(partition).value(value)).await?;
        }
        tx.commit().await?;
        meter.add(job.per_transaction);
    }
    Ok(())
}

async fn consume(job: &'static Job, client: &Client, mut meter: Meter) -> Outcome {
    let mut consumer = client.consumer();
    if job.is_tuned {
        consumer = consumer.buffer_bytes(job.buffer_bytes).max_poll_records(POLL_RECORDS);
    }
    let mut consumer = consumer.subscribe([&job.topic]).await?;
    while meter.is_running() {
        let records = consumer.next().await?.ok_or("the topic ended")?;
        // Most other clients decode keys and headers whether they are read or not.
        let read = records.iter().filter(|record| {
            if job.has_keys {
                black_box((record.key(), record.headers().iter().last()));
            }
            black_box(record.value()).is_some()
        });
        meter.add(read.count());
    }
    Ok(())
}

async fn pipeline(job: &'static Job, client: &Client, mut meter: Meter) -> Outcome {
    let processor =
        client.processor(&job.output, &job.output).records_per_transaction(job.per_transaction);
    let processor = processor
        .producer(|producer| configure(job, producer))
        .consumer(|it| if job.is_tuned { it.buffer_bytes(job.buffer_bytes) } else { it });
    let mut processor = processor.subscribe([&job.topic]).await?;
    let output = processor.topic(&job.output).await?;
    while meter.is_running() {
        let step = processor.next().await?.ok_or("the topic ended")?;
        for record in step.records() {
            step.enqueue(Record::to(&output).partition(record.partition()).value(record.value()))
                .await?;
        }
        let count = step.record_count();
        step.commit().await?;
        meter.add(count);
    }
    Ok(())
}

async fn share(job: &'static Job, client: &Client, mut meter: Meter) -> Outcome {
    let consumer = client.share_consumer(&job.output).max_poll_records(SHARE_RECORDS);
    let mut consumer = consumer.whole_batches(job.work != "share").subscribe([&job.topic]).await?;
    while meter.is_running() {
        let record = consumer.next().await?;
        meter.add(usize::from(black_box(record.value()).is_some()));
        record.accept();
    }
    Ok(consumer.close().await?)
}

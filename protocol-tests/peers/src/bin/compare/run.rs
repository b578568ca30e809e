//! One client's run of one row, on topics of its own.

use std::path::Path;
use std::time::Duration;

use klamm::admin::{ConfigResource, NewTopic};
use klamm::{Offset, Record};
use klamm_fixtures::{Listener, Proxy, Registry, Sandbox};
use peers::Outcome;

use crate::clients::Client;
use crate::payments::{check_receipts, write_changelog, write_payments};
use crate::rows::Row;

#[derive(Clone, Copy)]
pub struct Sample {
    pub records_per_second: f64,
    pub cpu_nanos: f64,
    pub peak_mib: f64,
    pub p99_micros: f64,
    /// The bytes that a record takes in the broker's log.
    pub stored_bytes: f64,
}

pub struct Bench<'a> {
    sandbox: &'a Sandbox,
    client: klamm::Client,
    row: &'a Row,
    input: Option<String>,
    registry: Option<Registry>,
    delay: Option<Proxy>,
    values: &'a Path,
}

impl<'a> Bench<'a> {
    pub async fn prepare(sandbox: &'a Sandbox, row: &'a Row, values: &'a Path) -> Outcome<Self> {
        std::fs::write(values, row.values())?;
        let mut bench = Self {
            sandbox,
            client: klamm::Client::connect(sandbox.bootstrap()).await?,
            row,
            input: None,
            registry: row.is_avro.then(Registry::start).transpose()?,
            delay: None,
            values,
        };
        if row.round_trip_ms > 0 {
            let proxy = Proxy::builder(sandbox.bootstrap()).record(false).start().await?;
            proxy.on_any().always().delay_reply(Duration::from_millis(row.round_trip_ms));
            bench.delay = Some(proxy);
        }
        if row.reads() {
            bench.input = Some(bench.write_input().await?);
        } else if row.is_ledger() {
            let topic = bench.new_topic().await?;
            write_payments(&bench.client, row, &topic).await?;
            bench.input = Some(topic);
        }
        Ok(bench)
    }

    async fn new_topic(&self) -> Outcome<String> {
        let name = format!("bench-{:x}", fastrand::u64(..));
        let topic = NewTopic::new(&name).partitions(self.row.partitions as i32);
        let topic = topic.replicas(self.row.cluster.brokers as i16);
        self.client.admin().create_topic(topic).await?;
        Ok(name)
    }

    async fn write_input(&self) -> Outcome<String> {
        let (row, topic, values) = (self.row, self.new_topic().await?, self.row.values());
        let mut items = (0..row.partitions as i32).cycle().zip(values.chunks(row.size).cycle());
        let producer =
            self.client.producer().compression(row.codec.parse()?).linger(Duration::from_secs(1));
        let (mut producer, mut committed) = (producer.transactional(&topic).await?, 0);
        for number in 0.. {
            let tx = producer.begin().await?;
            for (partition, value) in items.by_ref().take(row.per_transaction) {
                let mut record = Record::to(&topic).partition(partition).value(value);
                if row.has_keys {
                    let (key, headers) = peers::key_and_headers(value);
                    record = headers
                        .into_iter()
                        .fold(record.key(key), |it, (name, value)| it.header(name, value));
                }
                tx.enqueue(record).await?;
            }
            if number % 10 < row.aborted_tenths {
                tx.flush().await?;
                tx.abort().await?;
                continue;
            }
            tx.commit().await?;
            committed += row.per_transaction;
            if committed >= row.total() {
                break;
            }
        }
        Ok(topic)
    }

    pub async fn run(&self, client: &Client) -> Outcome<Sample> {
        let row = self.row;
        let output = if row.only_reads() {
            format!("group-{:x}", fastrand::u64(..))
        } else {
            self.new_topic().await?
        };
        let (changelog, store_folder) =
            (format!("{output}-balances-changelog"), self.values.with_file_name(&output));
        if row.work == "restore" {
            write_changelog(&self.client, row, &changelog, !client.is_rival()).await?;
        }
        if row.is_shared() {
            let settings = [
                ("share.auto.offset.reset", Some("earliest")),
                ("share.isolation.level", Some("read_committed")),
            ];
            self.client
                .admin()
                .alter_configs(ConfigResource::Group(output.clone()), settings)
                .await?;
        }
        let mut command = client.command(self.sandbox.kafka(), row)?;
        command
            .env("STORE_FOLDER", &store_folder)
            .env("VALUES", self.values)
            .env("TOPIC", self.input.as_ref().unwrap_or(&output))
            .env("OUTPUT", &output);
        let security = self.sandbox.security();
        let bootstrap = security.map(|it| it.bootstrap(Listener::SaslSsl));
        let bootstrap = bootstrap.or(self.delay.as_ref().map(Proxy::bootstrap));
        command.env("AUTHORITY", security.map(|it| it.ca_certificate()).unwrap_or_default());
        command.envs([
            ("BOOTSTRAP", bootstrap.unwrap_or(self.sandbox.bootstrap())),
            ("REGISTRY", self.registry.as_ref().map_or("", Registry::url)),
            ("WORK", row.work),
            ("CODEC", row.codec),
            ("STORE", row.store),
        ]);
        let numbers = [
            ("PARTITIONS", row.partitions),
            ("WARMUP", row.warmup),
            ("RECORDS", row.records),
            ("SIZE", row.size),
            ("PER_TRANSACTION", row.per_transaction),
            ("LINGER_MS", row.linger_ms),
            ("BUFFER_BYTES", row.buffer_bytes),
            ("TUNED", row.is_tuned.into()),
            ("KEYS", row.has_keys.into()),
            ("TASKS", row.tasks),
            ("WAIT_MS", row.wait_ms),
            ("THREADS", client.threads),
        ];
        command.envs(numbers.map(|(name, number)| (name, number.to_string())));
        // The proxy runs on this runtime.
        let ran = tokio::task::block_in_place(|| command.output())?;
        let printed = String::from_utf8_lossy(&ran.stdout);
        let figures: Vec<f64> =
            printed.lines().last().unwrap_or_default().split(' ').flat_map(str::parse).collect();
        let (true, &[records, seconds, cpu, peak_kib, p99_micros]) =
            (ran.status.success(), &figures[..])
        else {
            return Err(format!(
                "{} failed: {}",
                client.name,
                String::from_utf8_lossy(&ran.stderr)
            )
            .into());
        };
        let mut stored_bytes = 0.0;
        if row.is_ledger() {
            check_receipts(&self.client, row, &output).await?;
            self.client.admin().delete_topic(&output).await?;
            self.client.admin().delete_topic(&changelog).await?;
            // A store in memory may have made none.
            let _ = std::fs::remove_dir_all(store_folder);
        } else if !row.only_reads() {
            // A consumer's program has counted its records itself.
            stored_bytes = self.check_and_delete(&output).await?;
        }
        Ok(Sample {
            records_per_second: records / seconds,
            cpu_nanos: cpu * 1e9 / records,
            peak_mib: peak_kib / 1024.0,
            p99_micros,
            stored_bytes,
        })
    }

    /// Makes sure that every record arrived, and gives the stored size of one.
    async fn check_and_delete(&self, topic: &str) -> Outcome<f64> {
        let (mut consumer, mut count) =
            (self.client.consumer().stop_at(Offset::End).subscribe([topic]).await?, 0);
        while let Some(records) = consumer.next().await? {
            count += records
                .iter()
                .filter(|record| {
                    record.headers().iter().count() == 2 * usize::from(self.row.has_keys)
                })
                .filter(|record| record.value().is_some_and(|value| value.len() == self.row.size))
                .count();
        }
        if count != self.row.total() {
            return Err(format!("{count} of {} records arrived", self.row.total()).into());
        }
        drop(consumer);
        let stored = self.stored_bytes(topic)?;
        self.client.admin().delete_topic(topic).await?;
        Ok(stored as f64 / count as f64)
    }

    fn stored_bytes(&self, topic: &str) -> Outcome<u64> {
        let mut total = 0;
        for partition in 0..self.row.partitions {
            for file in std::fs::read_dir(
                self.sandbox.brokers()[0].log_dir().join(format!("{topic}-{partition}")),
            )? {
                let path = file?.path();
                total += if path.extension() == Some("log".as_ref()) {
                    path.metadata()?.len()
                } else {
                    0
                };
            }
        }
        Ok(total)
    }

    pub async fn finish(self) -> Outcome {
        if let Some(input) = &self.input {
            self.client.admin().delete_topic(input).await?;
        }
        Ok(())
    }
}

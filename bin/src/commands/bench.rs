//! `klamm bench`

use std::time::{Duration, Instant};

use anyhow::ensure;
use cpu_time::ProcessTime;
use hdrhistogram::Histogram;
use klamm::admin::NewTopic;
use klamm::{Client, Offset, Producer, Record, Topic, TransactionalProducer};
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::sleep_until;

use crate::failure::Result;
use crate::globals::Globals;
use crate::interrupt::Interrupt;
use crate::parse;
use crate::ui::{self, Progress, Stdout, Table};

/// The resolution of the timer. The records of one tick are all due at its start.
const TICK: Duration = Duration::from_millis(1);
/// Records per transaction, where `None` is an idempotent producer with no transactions.
const SIZES: [Option<u64>; 6] = [None, Some(1), Some(10), Some(100), Some(1_000), Some(10_000)];

const EXAMPLES: &str = "\
Examples:
  klamm bench                                  Every measurement, on localhost:9092
  klamm bench commits                          What a commit costs, by the size of the transaction
  klamm bench throughput --partitions 12 -X compression.type=lz4
  klamm bench latency --rate 5000 -X linger.ms=0

It writes to a topic of its own, and deletes that at the end.";

/// Measure throughput, latency and the cost of a commit on a cluster
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct BenchArgs {
    /// What to measure [default: all]
    #[arg(value_enum)]
    measures: Vec<Measure>,
    /// The number of partitions in the test topic
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(i32).range(1..))]
    partitions: i32,
    /// The bytes in each record's value
    #[arg(long, value_name = "BYTES", default_value_t = 256, value_parser = clap::value_parser!(u32).range(1..=1 << 26))]
    size: u32,
    /// The records in each round [default: 200000, and 10000 for commits]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    records: Option<u64>,
    /// The number of measured rounds, after one warm-up round
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..))]
    rounds: u64,
    /// The records per second at which latency is measured
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    rate: u32,
    /// How long to measure latency, and the time limit for each transaction size in a round
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = parse::duration)]
    duration: Duration,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Measure {
    /// Records per second and CPU per record, writing and reading
    Throughput,
    /// From sending a record to its acknowledgment, at a fixed rate
    Latency,
    /// Records per second by the number of records in a transaction
    Commits,
}

/// What every measurement works with.
struct Bench {
    args: BenchArgs,
    client: Client,
    topic: String,
    json: bool,
    /// Random letters. Each value is another stretch of them, so that no two compress to nothing.
    letters: Vec<u8>,
}

impl BenchArgs {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        let (client, interrupt) = (globals.connect().await?, Interrupt::catch()?);
        let topic = format!("klamm-bench-{:08x}", fastrand::u32(..));
        client.admin().create_topic(NewTopic::new(&topic).partitions(self.partitions)).await?;
        let letters = std::iter::repeat_with(|| fastrand::u8(b'a'..=b'z'))
            .take((1 << 20) + self.size as usize);
        let bench =
            Bench { letters: letters.collect(), args: self, client, topic, json: globals.json };

        let measured = interrupt.unless(bench.measure()).await;
        let deleted = bench.client.admin().delete_topic(&bench.topic).await;
        measured
            .unwrap_or_else(|| Err(anyhow::anyhow!("interrupted")))
            .and(deleted.map_err(Into::into))
    }
}

impl Bench {
    async fn measure(&self) -> Result {
        let (mut out, measures) = (Stdout::new(), &self.args.measures);
        let wants = |measure| measures.is_empty() || measures.contains(&measure);
        if wants(Measure::Throughput) {
            self.throughput(&mut out).await?;
        }
        if wants(Measure::Latency) {
            self.latency(&mut out).await?;
        }
        if wants(Measure::Commits) {
            self.commits(&mut out).await?;
        }
        out.flush()
    }

    /// Writing and reading as fast as possible.
    async fn throughput(&self, out: &mut Stdout) -> Result {
        let (count, rounds) = (self.args.records.unwrap_or(200_000), self.args.rounds);
        self.state_method(format_args!(
            "Throughput: medians of {} of {} records",
            ui::counted(rounds, "round"),
            ui::thousands(count)
        ));
        let (producer, progress) =
            (self.client.producer().build()?, Progress::new("rounds", Some(rounds + 1)));
        let (mut writes, mut reads) = (Vec::new(), Vec::new());
        for _ in 0..=rounds {
            let mut consumer = self
                .client
                .consumer()
                .auto_commit(false)
                .start_at(Offset::End)
                .assign(self.partitions())
                .await?;
            // Paused, so that it costs nothing until the writing is measured.
            self.partitions().for_each(|partition| consumer.pause(partition));
            writes.push(measure(count, self.write(&producer, count)).await?);
            self.partitions().for_each(|partition| consumer.resume(partition));
            let read = async {
                let mut seen = 0;
                while seen < count
                    && let Some(records) = consumer.next().await?
                {
                    seen += records.iter().filter(|record| record.value().is_some()).count() as u64;
                }
                ensure!(seen == count, "{count} records were written, but {seen} were read");
                Ok(())
            };
            reads.push(measure(count, read).await?);
            progress.advance(1);
        }
        drop(progress);

        let mut table = Table::new(&["WORK", "RECORDS/S", "SPREAD", "MB/S", "CPU NS/RECORD"]);
        for (work, samples) in [("produce", writes), ("consume", reads)] {
            let [rate, cpu] =
                [0, 1].map(|figure| Median::of(samples.iter().map(|sample| sample[figure])));
            if self.json {
                out.json(&json!({ "measure": work, "records_per_second": rate.json(), "cpu_ns_per_record": cpu.json() }))?;
            }
            let megabytes = format!("{:.1}", rate.median * f64::from(self.args.size) / 1e6);
            table.row(&[&work, &rate.rounded(), &rate.spread(), &megabytes, &cpu.rounded()]);
        }
        if self.json { out.flush() } else { table.print(out) }
    }

    fn partitions(&self) -> impl Iterator<Item = (&str, i32)> {
        (0..self.args.partitions).map(|partition| (&*self.topic, partition))
    }

    /// Returns when the broker has all of them.
    async fn write(&self, producer: &Producer, count: u64) -> Result {
        let topic = producer.topic(&self.topic).await?;
        for number in 0..count {
            producer.enqueue(self.record(&topic, number)).await?;
        }
        Ok(producer.flush().await?)
    }

    /// From sending a record to its acknowledgment, at a fixed rate.
    async fn latency(&self, out: &mut Stdout) -> Result {
        let (rate, duration) = (self.args.rate, self.args.duration);
        self.state_method(format_args!(
            "Latency: {} records/s for {duration:?} after a warm-up",
            ui::thousands(rate.into())
        ));
        let progress = Progress::spinner("sending");
        self.send_paced(duration / 5).await?;
        let micros = self.send_paced(duration).await?;
        drop(progress);

        let [p50, p90, p99, p999, max] =
            [0.5, 0.9, 0.99, 0.999, 1.0].map(|share| micros.value_at_quantile(share));
        if self.json {
            let micros_by_name =
                json!({ "p50": p50, "p90": p90, "p99": p99, "p999": p999, "max": max });
            out.json(&json!({ "measure": "latency", "rate": rate, "records": micros.len(), "latency_us": micros_by_name }))?;
            return out.flush();
        }
        let [p50, p90, p99, p999, max] =
            [p50, p90, p99, p999, max].map(|micros| format!("{:.2}", micros as f64 / 1e3));
        let mut table = Table::new(&["P50 MS", "P90 MS", "P99 MS", "P99.9 MS", "MAX MS"]);
        table.row(&[&p50, &p90, &p99, &p999, &max]);
        table.print(out)
    }

    async fn send_paced(&self, duration: Duration) -> Result<Histogram<u64>> {
        let producer = self.client.producer().build()?;
        let (topic, rate) = (producer.topic(&self.topic).await?, f64::from(self.args.rate));
        let (mut micros, mut waits, start) =
            (Histogram::new(3)?, JoinSet::new(), tokio::time::Instant::now());
        for number in 0..(rate * duration.as_secs_f64()).ceil().max(1.0) as u64 {
            let due = start + Duration::from_millis((number as f64 * 1e3 / rate) as u64);
            if due > tokio::time::Instant::now() {
                sleep_until(due).await;
            }
            // A record that is late for more than the timer's sake counts from when it was due, or a
            // stall would hide the very records that it delayed.
            let sent = tokio::time::Instant::now().min(due + 2 * TICK);
            let delivery = producer.enqueue(self.record(&topic, number)).await?;
            waits.spawn(async move { delivery.await.map(|_| sent.elapsed().as_micros() as u64) });
            while let Some(took) = waits.try_join_next() {
                micros.record(took??)?;
            }
        }
        while let Some(took) = waits.join_next().await {
            micros.record(took??)?;
        }
        Ok(micros)
    }

    /// A commit is a fixed cost, so the records per transaction decide the throughput.
    async fn commits(&self, out: &mut Stdout) -> Result {
        let (count, rounds, limit) =
            (self.args.records.unwrap_or(10_000), self.args.rounds, self.args.duration);
        let method = format!(
            "{} of {} records or {limit:?}",
            ui::counted(rounds, "interleaved round"),
            ui::thousands(count)
        );
        self.state_method(format_args!("Commits: medians of {method}"));
        let idempotent = self.client.producer().build()?;
        let mut transactional = self.client.producer().transactional(&self.topic).await?;
        let mut results: Vec<_> = SIZES
            .into_iter()
            .filter(|size| size.unwrap_or(0) <= count)
            .map(|size| (size, Vec::new()))
            .collect();
        let progress = Progress::new("runs", Some((rounds + 1) * results.len() as u64));
        for _ in 0..=rounds {
            for (size, rates) in &mut results {
                let start = Instant::now();
                let written = match *size {
                    None => self.write(&idempotent, count).await.map(|()| count)?,
                    Some(size) => self.write_transactions(&mut transactional, size, count).await?,
                };
                rates.push(written as f64 / start.elapsed().as_secs_f64());
                progress.advance(1);
            }
        }
        drop(progress);

        let mut table =
            Table::new(&["RECORDS PER TRANSACTION", "RECORDS/S", "SPREAD", "MS PER TRANSACTION"]);
        for (size, rates) in results {
            let rate = Median::of(rates);
            if self.json {
                out.json(&json!({ "measure": "commits", "records_per_transaction": size, "records_per_second": rate.json() }))?;
            }
            let name = size.map_or("none".into(), |size| ui::thousands(size).to_string());
            let millis =
                size.map_or("-".into(), |size| format!("{:.2}", 1e3 * size as f64 / rate.median));
            table.row(&[&name, &rate.rounded(), &rate.spread(), &millis]);
        }
        if self.json { out.flush() } else { table.print(out) }
    }

    /// Gives how many records it wrote before their number or the time was up.
    async fn write_transactions(
        &self,
        producer: &mut TransactionalProducer,
        size: u64,
        count: u64,
    ) -> Result<u64> {
        let (topic, start, mut written) = (producer.topic(&self.topic).await?, Instant::now(), 0);
        while written == 0 || (written + size <= count && start.elapsed() < self.args.duration) {
            let tx = producer.begin().await?;
            for number in written..written + size {
                tx.enqueue(self.record(&topic, number)).await?;
            }
            tx.commit().await?;
            written += size;
        }
        Ok(written)
    }

    fn record<'a>(&'a self, topic: &'a Topic, number: u64) -> Record<'a> {
        let size = self.args.size as usize;
        let start = (number as usize).wrapping_mul(size | 1) & ((1 << 20) - 1);
        Record::to(topic).value(&self.letters[start..start + size])
    }

    fn state_method(&self, what: impl std::fmt::Display) {
        let BenchArgs { size, partitions, .. } = self.args;
        ui::note(format_args!(
            "\n{what}; {size} bytes a record, {}.",
            ui::counted(partitions as u64, "partition")
        ));
    }
}

/// Records per second, and nanoseconds of this process's CPU per record.
async fn measure(count: u64, work: impl Future<Output = Result>) -> Result<[f64; 2]> {
    let (start, cpu) = (Instant::now(), ProcessTime::try_now()?);
    work.await?;
    Ok([
        count as f64 / start.elapsed().as_secs_f64(),
        cpu.try_elapsed()?.as_nanos() as f64 / count as f64,
    ])
}

/// The middle of several rounds' figures, and how far they lay apart.
struct Median {
    median: f64,
    least: f64,
    most: f64,
}

impl Median {
    /// The first round is the discarded one.
    fn of(rounds: impl IntoIterator<Item = f64>) -> Self {
        let mut figures: Vec<_> = rounds.into_iter().skip(1).collect();
        figures.sort_by(f64::total_cmp);
        Self {
            median: figures[figures.len() / 2],
            least: figures[0],
            most: figures[figures.len() - 1],
        }
    }

    fn rounded(&self) -> impl std::fmt::Display {
        ui::thousands(self.median.round() as u64)
    }

    fn spread(&self) -> String {
        format!(
            "{} to {}",
            ui::thousands(self.least.round() as u64),
            ui::thousands(self.most.round() as u64)
        )
    }

    fn json(&self) -> serde_json::Value {
        json!({ "median": self.median, "min": self.least, "max": self.most })
    }
}

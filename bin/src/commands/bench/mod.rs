//! `klamm bench`

mod commits;
mod latency;
mod throughput;

use std::time::Duration;

use klamm::admin::NewTopic;
use klamm::{Client, Record, Topic};

use crate::failure::Result;
use crate::globals::Globals;
use crate::interrupt::Interrupt;
use crate::parse;
use crate::ui::{self, Stdout};

const EXAMPLES: &str = "\
Examples:
  klamm bench                                  All three, on localhost:9092
  klamm bench commits                          What a commit costs, by the size of the transaction
  klamm bench throughput --partitions 12 -X compression.type=lz4
  klamm bench latency --rate 5000 -X linger.ms=0

It writes to a topic of its own, and deletes that at the end.";

/// Measure throughput, latency and the cost of a commit on a cluster
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// What to measure [default: all]
    #[arg(value_enum)]
    measures: Vec<Measure>,
    /// The partitions of its topic
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(i32).range(1..))]
    partitions: i32,
    /// The bytes in each record's value
    #[arg(long, value_name = "BYTES", default_value_t = 256, value_parser = clap::value_parser!(u32).range(1..=1 << 26))]
    size: u32,
    /// The records in each round [default: 200000, and 10000 for commits]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    records: Option<u64>,
    /// The rounds that count, after one that is discarded
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..))]
    rounds: u64,
    /// The records per second at which latency is measured
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    rate: u32,
    /// How long latency is measured, and the longest that one size of transaction gets in a round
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
    args: Args,
    client: Client,
    topic: String,
    json: bool,
    /// Random letters. Each value is another stretch of them, so that no two compress to nothing.
    letters: Vec<u8>,
}

impl Args {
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

    fn record<'a>(&'a self, topic: &'a Topic, number: u64) -> Record<'a> {
        let size = self.args.size as usize;
        let start = (number as usize).wrapping_mul(size | 1) & ((1 << 20) - 1);
        Record::to(topic).value(&self.letters[start..start + size])
    }

    fn state_method(&self, what: impl std::fmt::Display) {
        let Args { size, partitions, .. } = self.args;
        ui::note(format_args!(
            "\n{what}; {size} bytes a record, {}.",
            ui::counted(partitions as u64, "partition")
        ));
    }
}

/// The middle of several rounds' figures, and how far they lay apart.
struct Summary {
    median: f64,
    least: f64,
    most: f64,
}

impl Summary {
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
        serde_json::json!({ "median": self.median, "min": self.least, "max": self.most })
    }
}

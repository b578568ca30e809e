//! `klamm produce`

mod sender;
mod shape;

use std::io::IsTerminal;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use bytes::Bytes;
use klamm::{Compression, Producer, TransactionalProducer};
use tokio::io::AsyncRead;

use crate::failure::{Result, message, usage};
use crate::globals::Globals;
use crate::interrupt::Interrupt;
use crate::parse;
use crate::records::{EncodingFlags, Lines, Target};
use crate::ui::{self, Progress, counted};
use sender::{Input, LineSender};
use shape::Shape;

const EXAMPLES: &str = "\
Examples:
  seq 100 | klamm produce orders
  klamm produce orders orders.txt -K : -H source=import -z zstd
  echo 7: | klamm produce orders -K : -Z                    A tombstone for the key 7
  klamm produce orders orders.txt --transactional-id load   All of the file, or nothing
  klamm produce orders orders.jsonl -r http://localhost:8081 --value-schema orders-value
  klamm consume orders -e -J | klamm produce copy -J        Keys, headers, times and any bytes";

/// Write one record for each line of input
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct ProduceArgs {
    /// The topic to write to
    #[arg(required_unless_present = "named_topic")]
    topic: Option<String>,
    /// The file to read [default: standard input]
    file: Option<PathBuf>,
    /// The topic, as kcat and Apache's tools name it
    #[arg(short = 't', long = "topic", hide = true, conflicts_with = "file")]
    named_topic: Option<String>,
    /// kcat's word for one record for each line of the file
    #[arg(short = 'l', hide = true)]
    by_line: bool,
    /// kcat's mode
    #[arg(short = 'P', hide = true)]
    _produce: bool,
    #[command(flatten)]
    shape: Shape,
    /// Split the input at SEP, and keep all other bytes; '' makes it one record [default: at LF or CRLF]
    #[arg(short = 'D', long, value_name = "SEP", value_parser = parse::bytes)]
    #[arg(allow_hyphen_values = true)]
    delimiter: Option<Bytes>,
    /// none, gzip, snappy, lz4 or zstd
    #[arg(short = 'z', long, alias = "compression-codec", value_name = "CODEC")]
    compression: Option<Compression>,
    /// Stop after N records
    #[arg(short, long, alias = "max-messages", value_name = "N")]
    count: Option<u64>,
    /// With -J, give every record the partition that it came from, whatever its key
    #[arg(long, conflicts_with = "partition")]
    keep_partitions: bool,
    #[command(flatten)]
    transactions: Transactions,
    #[command(flatten)]
    schemas: EncodingFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Transactions")]
struct Transactions {
    /// Write all records in one transaction
    #[arg(long, value_name = "ID")]
    transactional_id: Option<String>,
    /// Start a new transaction after every N records
    #[arg(long, value_name = "N")]
    per_transaction: Option<NonZeroU64>,
    /// Let the broker store the records, then abort instead of committing
    #[arg(long)]
    abort: bool,
    /// How long a transaction may stay open [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
    transaction_timeout: Option<Duration>,
}

impl ProduceArgs {
    pub(crate) async fn run(mut self, globals: &Globals) -> Result {
        let topic_name = self.take_topic()?;
        let id = self.transactions.id(globals)?;
        self.shape.check(globals.json)?;
        if self.keep_partitions && !globals.json {
            return Err(usage("--keep-partitions needs -J, as a plain line names no partition"));
        }
        let (name, input) = self.open().await?;
        let encoding = self.schemas.encoding(globals).await?;
        let client = globals.connect().await?;
        let mut builder = client.producer();
        if let Some(codec) = self.compression {
            builder = builder.compression(codec);
        }
        if let Some(timeout) = self.transactions.transaction_timeout {
            builder = builder.transaction_timeout(timeout);
        }
        // The topic is checked first, so that a misspelt name fences nobody.
        let producer = builder.clone().build()?;
        let topic = producer.topic(&topic_name).await?;
        let target = Target::new(&client, topic, self.keep_partitions).await?;
        self.shape.partition().map_or(Ok(()), |partition| target.require(partition))?;
        let transactional = match id {
            Some(id) => Some(builder.transactional(id).await?),
            None => None,
        };

        let progress = if self.file.is_none() && std::io::stdin().is_terminal() {
            ui::note("Each line is a record. Ctrl-D ends the input.");
            Progress::hidden()
        } else {
            Progress::new(format!("Writing to {topic_name}"), None)
        };
        let keys = target.key_watch(globals.properties()?, None);
        let shaper = self.shape.into_shaper(target, keys, encoding, globals.json);
        let mut sender = LineSender::new(name, input, shaper, progress, Interrupt::catch()?);
        let limit = self.count.unwrap_or(u64::MAX);
        match transactional {
            Some(producer) => self.transactions.write(producer, &mut sender, limit).await,
            None => write_plainly(producer, &mut sender, limit).await,
        }
    }

    /// After `-t`, the first word is the file.
    fn take_topic(&mut self) -> Result<String> {
        let Some(topic) = self.named_topic.take() else {
            return Ok(self.topic.take().unwrap_or_default());
        };
        self.file = self.topic.take().map(PathBuf::from);
        if self.file.is_some() && !self.by_line && self.delimiter.is_none() {
            return Err(usage("add -l for a record for each line, or -D '' for the file as one"));
        }
        Ok(topic)
    }

    async fn open(&self) -> Result<(String, Input)> {
        let (name, source): (_, Box<dyn AsyncRead + Unpin>) = match &self.file {
            Some(path) if path.as_os_str() != "-" => {
                let name = path.display().to_string();
                let file = tokio::fs::File::open(path).await.context(name.clone())?;
                (name, Box::new(file))
            }
            _ => ("standard input".to_owned(), Box::new(tokio::io::stdin())),
        };
        Ok(match &self.delimiter {
            Some(delimiter) => (name, Lines::exact(source, delimiter)),
            None => (name, Lines::text(source)),
        })
    }
}

async fn write_plainly(producer: Producer, sender: &mut LineSender, limit: u64) -> Result {
    let enqueued = sender.enqueue_lines(limit, async |record| producer.enqueue(record).await).await;
    let closed = producer.close().await;
    let outcome = enqueued.and(sender.settle().await).and(closed.map_err(Into::into));
    let mut written = format!("{} written", counted(sender.tally.written, "record"));
    if sender.tally.in_doubt > 0 {
        written += &format!(", and perhaps {} more", ui::thousands(sender.tally.in_doubt));
    }
    conclude(outcome, &written)
}

impl Transactions {
    fn id(&self, globals: &Globals) -> Result<Option<String>> {
        let id = globals.flag_or_setting(&self.transactional_id, "transactional.id")?;
        let wanted =
            self.abort || self.per_transaction.is_some() || self.transaction_timeout.is_some();
        if wanted && id.is_none() {
            return Err(usage(
                "--abort, --per-transaction and --transaction-timeout need --transactional-id",
            ));
        }
        Ok(id)
    }

    async fn write(
        &self,
        mut producer: TransactionalProducer,
        sender: &mut LineSender,
        limit: u64,
    ) -> Result {
        let (mut records, mut transactions) = (0, 0);
        let outcome = loop {
            let size = self.per_transaction.map_or(u64::MAX, u64::from).min(limit - records);
            match self.write_one(&mut producer, sender, size).await {
                Ok(0) => break Ok(()),
                Ok(count) => (records, transactions) = (records + count, transactions + 1),
                Err(error) => break Err(error),
            }
        };
        let outcome = outcome.and(producer.close().await.map_err(Into::into));
        let verb = if self.abort { "aborted" } else { "committed" };
        let (records, transactions) =
            (counted(records, "record"), counted(transactions, "transaction"));
        conclude(outcome, &format!("{records} {verb} in {transactions}"))
    }

    /// Gives the number of records in the transaction.
    async fn write_one(
        &self,
        producer: &mut TransactionalProducer,
        sender: &mut LineSender,
        size: u64,
    ) -> Result<u64> {
        let transaction = producer.begin().await?;
        let filled = async {
            let count = sender
                .enqueue_lines(size, async |record| transaction.enqueue(record).await)
                .await?;
            let flushed = transaction.flush().await;
            sender.settle().await.and(flushed.map_err(Into::into))?;
            anyhow::Ok(count)
        };
        match filled.await {
            Ok(count) if self.abort || count == 0 => {
                Ok(transaction.abort().await.map(|()| count)?)
            }
            Ok(count) => match transaction.commit().await {
                Ok(()) => Ok(count),
                Err(error) if error.maybe_written() => Err(anyhow!(
                    "{error}; it is unknown whether the last {} committed",
                    counted(count, "record")
                )),
                Err(error) => Err(explain_abort(error.into())),
            },
            Err(error) => {
                // Nothing of it counts even if the abort fails, and the cause matters more.
                let _ = transaction.abort().await;
                Err(explain_abort(error))
            }
        }
    }
}

fn explain_abort(error: anyhow::Error) -> anyhow::Error {
    let cause = message(&error);
    if cause.contains("transaction.timeout.ms") {
        return anyhow!(
            "{cause}; for slow input, raise --transaction-timeout or lower --per-transaction"
        );
    }
    anyhow!("{cause}; the open transaction was aborted")
}

fn conclude(outcome: Result, tally: &str) -> Result {
    outcome.map(|()| ui::note(tally)).map_err(|error| anyhow!("{}\n{tally}", message(&error)))
}

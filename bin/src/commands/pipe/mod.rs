//! `klamm pipe`

mod filter;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use klamm::{Client, ErrorKind, Offset, Processor, Step, StepOutcome};

use crate::failure::{Result, message, usage};
use crate::globals::Globals;
use crate::interrupt::Interrupt;
use crate::parse;
use crate::records::Target;
use crate::ui::{self, Progress, counted};
use filter::Filter;

const EXAMPLES: &str = r#"Examples:
  klamm pipe orders backup -g backup --transactional-id backup-1 -e
  klamm pipe orders loud -g loud --transactional-id loud-1 -- tr a-z A-Z
  klamm pipe orders keyed -g keyed --transactional-id keyed-1 -J -- jq -c 'select(.key)'

The command runs once for each transaction. It gets the values as lines, and its line n replaces
value n. With -J it reads and writes whole records, any number of them. If it fails, the
transaction is aborted."#;

/// Half of the default transaction timeout. With less, a command that is slow to start would get
/// ever fewer records.
const TIME_PER_TRANSACTION: Duration = Duration::from_secs(5);

/// Copy a topic exactly once, as it is or through a command
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct PipeArgs {
    /// The topic to read
    from: String,
    /// The topic to write
    to: String,
    /// The group that remembers how far the copy is, the same for all instances
    #[arg(short, long, short_alias = 'G')]
    group: Option<String>,
    /// This instance's name, the same after every restart
    #[arg(long, value_name = "ID")]
    transactional_id: Option<String>,
    /// Stop at the end of FROM, as it stands at the start
    #[arg(short, long)]
    exit: bool,
    /// The most input records in a transaction
    #[arg(long, value_name = "N", default_value = "10000")]
    per_transaction: NonZeroUsize,
    /// How long a transaction that is not full waits for more input
    #[arg(long, value_name = "DURATION", value_parser = parse::duration, default_value = "100ms")]
    linger: Duration,
    /// How long a transaction may stay open [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
    transaction_timeout: Option<Duration>,
    /// The output's codec: none, gzip, snappy, lz4 or zstd
    #[arg(short = 'z', long, alias = "compression-codec", value_name = "CODEC")]
    compression: Option<klamm::Compression>,
    /// Give every record the partition that it came from, whatever its key
    #[arg(long)]
    keep_partitions: bool,
    /// The command that transforms each transaction's records, and its arguments
    #[arg(last = true)]
    command: Vec<OsString>,
}

impl PipeArgs {
    pub(crate) async fn run(mut self, globals: &Globals) -> Result {
        let timeout = globals.properties()?.get("transaction.timeout.ms");
        let timeout = timeout.and_then(|millis| millis.parse().ok()).map(Duration::from_millis);
        self.transaction_timeout = self.transaction_timeout.or(timeout);
        let group = globals.flag_or_setting(&self.group, "group.id")?;
        let id = globals.flag_or_setting(&self.transactional_id, "transactional.id")?;
        let Some((group, id)) = group.zip(id) else {
            return Err(usage("pipe needs both -g GROUP and --transactional-id ID"));
        };
        if self.from == self.to && !self.exit {
            return Err(usage("without -e, piping a topic into itself would never end"));
        }
        let client = globals.connect().await?;
        let target = self.check_topics(&client).await?;
        let interrupt = Interrupt::catch()?;
        let mut transfer = Transfer {
            filter: Filter::new(&self.command, globals.json),
            progress: Progress::new(format!("Copying {} to {}", self.from, self.to), None),
            target,
            read: 0,
            written: 0,
            transactions: 0,
        };
        let started = Instant::now();
        let Some(processor) = interrupt.unless(self.start(&client, group, id)).await else {
            return self.interrupted();
        };
        let mut processor = processor?;
        let outcome = transfer.run(&mut processor, &interrupt).await;
        let closed = processor.close().await;
        transfer.report(started.elapsed());
        let reached_end = outcome?;
        closed?;
        if reached_end { Ok(()) } else { self.interrupted() }
    }

    /// A signal is how an endless pipe ends, but it leaves one with `-e` unfinished.
    fn interrupted(&self) -> Result {
        if self.exit { Err(anyhow!("interrupted before the end of {}", self.from)) } else { Ok(()) }
    }

    /// Before the start, so that a misspelt name fences no running instance.
    async fn check_topics(&self, client: &Client) -> Result<Target> {
        let source = client.admin().describe_topic(&self.from).await?;
        let topic = client.producer().build()?.topic(&self.to).await?;
        let target = Target::new(client, topic, self.keep_partitions).await?;
        if self.keep_partitions
            && let Some(last) = source.partitions.last()
        {
            target.require(last.partition).context("--keep-partitions")?;
        }
        Ok(target)
    }

    async fn start(&self, client: &Client, group: String, id: String) -> Result<Processor> {
        let mut builder = client
            .processor(group, id)
            .records_per_transaction(self.per_transaction.get())
            .time_per_transaction(
                self.transaction_timeout.map_or(TIME_PER_TRANSACTION, |it| it / 2),
            )
            .step_linger(self.linger);
        if self.exit {
            builder = builder.consumer(|consumer| consumer.stop_at(Offset::End));
        }
        if let Some(timeout) = self.transaction_timeout {
            builder = builder.producer(|producer| producer.transaction_timeout(timeout));
        }
        if let Some(codec) = self.compression {
            builder = builder.producer(|producer| producer.compression(codec));
        }
        Ok(builder.subscribe([&self.from]).await?)
    }
}

/// The work, and how much of it has committed.
struct Transfer<'a> {
    filter: Option<Filter<'a>>,
    target: Target,
    progress: Progress,
    read: u64,
    written: u64,
    transactions: u64,
}

impl Transfer<'_> {
    /// Tells whether it reached the end, as opposed to being interrupted.
    async fn run(&mut self, processor: &mut Processor, interrupt: &Interrupt) -> Result<bool> {
        let mut held_back = None;
        loop {
            let step = match interrupt.unless(processor.next()).await {
                None => return Ok(false),
                Some(Ok(Some(step))) => step,
                Some(Ok(None)) => return held_back.map_or(Ok(true), Err),
                // What lies before the open transaction is still copied.
                Some(Err(error)) if error.kind() == ErrorKind::OpenTransaction => {
                    held_back = Some(error.into());
                    continue;
                }
                Some(Err(error)) => return Err(error.into()),
            };
            match interrupt.unless(self.fill(&step)).await {
                Some(Ok(written)) => self.commit(step, written).await?,
                Some(Err(error)) => {
                    // Nothing of it counts even if the abort fails, and the cause matters more.
                    let _ = step.abort().await;
                    return Err(anyhow!("{}; the open transaction was aborted", message(&error)));
                }
                None => return Ok(step.abort().await.map(|()| false)?),
            }
        }
    }

    /// Gives the number of output records.
    async fn fill(&self, step: &Step<'_>) -> Result<u64> {
        if let Some(filter) = &self.filter {
            return filter.run(step, &self.target).await;
        }
        for record in step.records() {
            let copy = self.target.copy(&record);
            step.enqueue(copy).await.with_context(|| format!("record {}", record.id()))?;
        }
        Ok(step.record_count() as u64)
    }

    async fn commit(&mut self, step: Step<'_>, written: u64) -> Result {
        let read = step.record_count() as u64;
        if step.commit().await? == StepOutcome::Committed {
            self.read += read;
            self.written += written;
            self.transactions += 1;
            self.progress.advance(read);
        }
        Ok(())
    }

    fn report(self, took: Duration) {
        drop(self.progress);
        ui::note(format_args!(
            "{} read, {} committed in {} ({took:.1?}, {} records/s)",
            counted(self.read, "record"),
            ui::thousands(self.written),
            counted(self.transactions, "transaction"),
            ui::thousands((self.read as f64 / took.as_secs_f64()) as u64),
        ));
    }
}

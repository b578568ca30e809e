//! `klamm pipe`

mod filter;
mod positions;
mod redrive;
mod remote;
mod transfer;
mod work;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use klamm::admin::TopicDescription;
use klamm::{Client, Offset, ProducerBuilder};

use self::filter::Filter;
use self::positions::{CopyName, Positions, Source};
pub(crate) use self::redrive::RedriveArgs;
use self::remote::{Input, RemoteCopy};
use self::transfer::{Tally, Transform};
use self::work::Work;
use crate::failure::{Result, usage};
use crate::globals::Globals;
use crate::interrupt::Interrupt;
use crate::parse;
use crate::records::{KeyWatch, Target};

const EXAMPLES: &str = r#"Examples:
  klamm pipe orders backup -g backup --transactional-id backup-1 -e
  klamm pipe orders loud -g loud --transactional-id loud-1 -- tr a-z A-Z
  klamm pipe orders keyed -g keyed --transactional-id keyed-1 -J -- jq -c 'select(.key)'
  klamm pipe orders orders -g mirror --transactional-id mirror-1 --to-context standby

The command runs once for each transaction. It gets the values as lines, and its line n replaces
value n. With -J it reads and writes whole records, any number of them. If it fails, the
transaction is aborted."#;

/// A longer wait might not fit the clock.
const LONGEST_LINGER: Duration = Duration::from_secs(24 * 60 * 60);
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);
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
    #[command(flatten)]
    identity: Identity,
    /// Stop at the end of FROM, as it stands at the start
    #[arg(short, long)]
    exit: bool,
    /// The most input records in a transaction, which also ends at 8 MiB
    #[arg(long, value_name = "N", default_value = "10000")]
    per_transaction: NonZeroUsize,
    /// How long a transaction that is not full waits for more input
    #[arg(long, value_name = "DURATION", value_parser = parse::duration, default_value = "100ms")]
    linger: Duration,
    /// How long a transaction may stay open. After one that takes over half of this, the next is
    /// smaller [default: 10s]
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
    #[command(flatten)]
    destination: Destination,
}

#[derive(clap::Args)]
struct Identity {
    /// The consumer group that stores the offsets. All instances share it
    #[arg(short, long, short_alias = 'G')]
    group: Option<String>,
    /// This instance's own id, which must stay the same after a restart
    #[arg(long, value_name = "ID")]
    transactional_id: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "To another cluster")]
#[command(group(clap::ArgGroup::new("other_cluster").multiple(true)))]
struct Destination {
    /// The brokers of the cluster that has TO
    #[arg(long, value_name = "HOST:PORT,...", group = "other_cluster")]
    to_bootstrap_server: Option<String>,
    /// A client.properties file for that cluster, which gets none of the source's settings
    #[arg(long, value_name = "FILE", group = "other_cluster")]
    to_config: Option<PathBuf>,
    /// A context for that cluster
    #[arg(long, value_name = "NAME", group = "other_cluster")]
    to_context: Option<String>,
    /// The compacted topic on that cluster that stores the source's offsets
    #[arg(long, value_name = "TOPIC", default_value = "klamm-pipe-positions")]
    #[arg(requires = "other_cluster")]
    positions_topic: String,
}

/// Copies each record, or has a command transform them.
struct Copying<'a> {
    filter: Option<Filter<'a>>,
    target: Target,
    keys: KeyWatch,
}

impl Identity {
    fn resolve(&self, globals: &Globals, command: &str) -> Result<(String, String)> {
        let group = globals.flag_or_setting(&self.group, "group.id")?;
        let id = globals.flag_or_setting(&self.transactional_id, "transactional.id")?;
        let missing = || usage(format!("{command} needs both -g GROUP and --transactional-id ID"));
        group.zip(id).ok_or_else(missing)
    }
}

impl Destination {
    fn globals(&self, source: &Globals) -> Result<Option<Globals>> {
        let Self { to_bootstrap_server: brokers, to_config: file, to_context: context, .. } = self;
        let globals = source.for_other_cluster(brokers.clone(), file.clone(), context.clone());
        if !globals.names_a_cluster() {
            return Ok(None);
        }
        if globals.has_default_brokers()? {
            return Err(usage(
                "the file of --to-config has no bootstrap.servers; add --to-bootstrap-server",
            ));
        }
        Ok(Some(globals))
    }
}

impl PipeArgs {
    pub(crate) async fn run(mut self, globals: &Globals) -> Result {
        let (group, id) = self.identity.resolve(globals, "pipe")?;
        let other = self.destination.globals(globals)?;
        let timeout = other.as_ref().unwrap_or(globals).properties()?.get("transaction.timeout.ms");
        let timeout = timeout.and_then(|millis| millis.parse().ok()).map(Duration::from_millis);
        self.transaction_timeout = self.transaction_timeout.or(timeout);
        let reached_end = match other {
            Some(other) => self.between_clusters(globals, &other, group, id).await?,
            None => self.on_one_cluster(globals, group, id).await?,
        };
        // A signal is how an endless pipe ends, but it leaves one with `-e` unfinished.
        ensure!(reached_end || !self.exit, "interrupted before the end of {}", self.from);
        Ok(())
    }

    async fn on_one_cluster(&self, globals: &Globals, group: String, id: String) -> Result<bool> {
        self.refuse_a_loop()?;
        let client = globals.connect().await?;
        let source = client.admin().describe_topic(&self.from).await?;
        let copying = self.copying(&source, &client, globals).await?;
        let mut builder = client
            .processor(group, id)
            .records_per_transaction(self.per_transaction.get())
            .time_per_transaction(
                self.transaction_timeout.map_or(TIME_PER_TRANSACTION, |it| it / 2),
            )
            .step_linger(self.linger)
            .producer(|producer| self.configure(producer));
        if self.exit {
            builder = builder.consumer(|consumer| consumer.stop_at(Offset::End));
        }
        let processor = builder.subscribe([&self.from]);
        transfer::run(processor, &copying, self.tally(), &Interrupt::catch()?).await
    }

    async fn between_clusters(
        &self,
        from: &Globals,
        to: &Globals,
        group: String,
        id: String,
    ) -> Result<bool> {
        let client = from.connect_outside_groups().await.context("the source")?;
        let destination = to.connect_outside_groups().await.context("the destination")?;
        let cluster_id = client.admin().describe_cluster().await?.id;
        if cluster_id == destination.admin().describe_cluster().await?.id {
            self.refuse_a_loop()?;
        }
        let topic = client.admin().describe_topic(&self.from).await.context("the source")?;
        let copying = self.copying(&topic, &destination, to).await.context("the destination")?;
        let interrupt = Interrupt::catch()?;
        let starting = async {
            let copy = CopyName { group, from: self.from.clone(), to: self.to.clone() };
            let topic_id = topic.id.map(|id| BASE64_URL_SAFE_NO_PAD.encode(id.to_be_bytes()));
            let (log, source) =
                (&self.destination.positions_topic, Source { cluster_id, topic_id });
            let mut positions = Positions::open(&destination, log, copy, source).await?;
            let mut producer = self.configure(destination.producer()).transactional(id).await?;
            let claimed = SystemTime::now();
            let next = positions.claim(&mut producer).await.map_err(remote::explain_fencing)?;
            anyhow::Ok((positions, producer, next, claimed))
        };
        let Some(started) = interrupt.unless(starting).await else { return Ok(false) };
        let (positions, producer, next, last_commit) = started?;
        let input = Input {
            client,
            topic,
            stops_at_end: self.exit,
            per_transaction: self.per_transaction.get(),
            linger: self.linger.min(LONGEST_LINGER),
        };
        let (transform, tally) = (&copying, self.tally());
        RemoteCopy { input, producer, positions, next, transform, tally, last_commit }
            .run(&interrupt)
            .await
    }

    fn refuse_a_loop(&self) -> Result {
        match self.from == self.to && !self.exit {
            true => Err(usage("without -e, piping a topic into itself would never end")),
            false => Ok(()),
        }
    }

    /// Before the start, so that a misspelt name fences no running instance.
    async fn copying(
        &self,
        source: &TopicDescription,
        client: &Client,
        globals: &Globals,
    ) -> Result<Copying<'_>> {
        let topic = client.producer().build()?.topic(&self.to).await?;
        let target = Target::new(client, topic, self.keep_partitions).await?;
        let partitions = source.partitions.len() as i32;
        if self.keep_partitions {
            target.require(partitions - 1).context("--keep-partitions")?;
        }
        globals.name_the_cluster()?;
        let keys = target.key_watch(globals.properties()?, Some(partitions));
        Ok(Copying { filter: Filter::new(&self.command, globals.json), target, keys })
    }

    fn configure(&self, producer: ProducerBuilder) -> ProducerBuilder {
        let timeout = self.transaction_timeout.unwrap_or(TRANSACTION_TIMEOUT);
        self.compression
            .into_iter()
            .fold(producer.transaction_timeout(timeout), ProducerBuilder::compression)
    }

    fn tally(&self) -> Tally {
        Tally::new(format!("Copying {} to {}", self.from, self.to))
    }
}

impl Transform for Copying<'_> {
    async fn fill(&self, work: &impl Work) -> Result<u64> {
        if let Some(filter) = &self.filter {
            work.records().for_each(|record| self.keys.see(record.key(), record.partition()));
            return filter.run(work, &self.target).await;
        }
        for record in work.records() {
            self.keys.see(record.key(), record.partition());
            let copy = self.target.copy(&record);
            work.enqueue(copy).await.with_context(|| format!("record {}", record.id()))?;
        }
        Ok(work.record_count() as u64)
    }
}

//! `klamm consume`

mod format;
mod session;
mod share;
mod waiting;

use anyhow::ensure;
use klamm::{Client, Isolation, Offset, OffsetReset, TopicPartition};

use crate::failure::{Result, usage};
use crate::globals::Globals;
use crate::interrupt::Interrupt;
use crate::parse;
use crate::position::Positions;
use crate::records::{DecodingFlags, Search};
use crate::ui::{Progress, Stdout};
use format::Layout;
use session::Session;

const EXAMPLES: &str = r"Tokens of -f:
  %s value    %S its length, or -1 for null    %R that length as 4 big-endian bytes
  %k key      %K its length, or -1 for null    %h headers as name=value,name=value
  %t topic    %p partition    %o offset        %T Unix milliseconds    %% \n \r \t \xNN

Examples:
  klamm consume orders -e                             All that is committed, then stop
  klamm consume orders -o -10 -f '%p@%o %k: %s\n'     Each partition's last ten, then follow
  klamm consume orders -p 0 -o 100:200 -J
  klamm consume orders -o 2026-01-31T09:00:00Z -o e@2026-01-31T10:00:00Z
  klamm consume orders --since 15m --key 7 --grep 'refund|chargeback' -e
  klamm consume orders -r http://localhost:8081       Avro, Protobuf and JSON Schema, as JSON
  klamm consume orders -g audit -c 50                 The group's next 50
  klamm consume jobs --share workers -c 1             One record of a queue";

const RECORDS_PER_FLUSH: usize = 10_000;

/// Print the records of topics
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct ConsumeArgs {
    /// The topics to read
    #[arg(required_unless_present = "topic", value_name = "TOPIC")]
    topics: Vec<String>,
    /// A topic, as kcat and Apache's tools name it
    #[arg(short, long, hide = true)]
    topic: Vec<String>,
    /// kcat's -C and -u, which ask for what it does anyway
    #[arg(short = 'C', short_alias = 'u', hide = true, action = clap::ArgAction::Count)]
    _unbuffered: u8,
    /// Read only this partition; repeatable
    #[arg(short, long = "partition", value_name = "N", value_parser = parse::partition_or_any)]
    #[arg(value_delimiter = ',', allow_negative_numbers = true)]
    partitions: Vec<i32>,
    /// Start at the group's offsets, and commit what is printed
    #[arg(short, long, short_alias = 'G')]
    group: Option<String>,
    /// Read as a member of this share group, and accept what is printed. `klamm group seek --share`
    /// and `klamm group alter` say where it starts and what it sees
    #[arg(long, value_name = "GROUP")]
    #[arg(conflicts_with_all = ["group", "partitions", "exit", "isolation_level", "Positions", "Search"])]
    share: Option<String>,
    #[command(flatten)]
    positions: Positions,
    /// Stop at the end, as it stands at the start
    #[arg(short, long)]
    exit: bool,
    /// Stop after printing N records
    #[arg(short, long, alias = "max-messages", value_name = "N")]
    count: Option<u64>,
    /// Whether records of open and aborted transactions are left out [default: read_committed]
    #[arg(long, value_name = "LEVEL", ignore_case = true)]
    isolation_level: Option<IsolationLevel>,
    #[command(flatten)]
    layout: Layout,
    #[command(flatten)]
    search: Search,
    #[command(flatten)]
    schemas: DecodingFlags,
}

#[derive(clap::ValueEnum, Clone, Copy)]
#[value(rename_all = "snake_case")]
enum IsolationLevel {
    ReadCommitted,
    ReadUncommitted,
}

/// What one consumer reads: these partitions, or else a subscription to the topics.
struct Pass {
    partitions: Option<Vec<TopicPartition>>,
    stop: Option<Offset>,
}

impl ConsumeArgs {
    pub(crate) async fn run(mut self, globals: &Globals) -> Result {
        self.topics.append(&mut self.topic);
        if self.partitions.contains(&-1) {
            self.partitions.clear();
        }
        self.search.check()?;
        self.exit |= self.search.until.is_some();
        let (mut span, printer) = (self.positions.span()?, self.layout.printer(globals.json)?);
        let group = globals.flag_or_setting(&self.group, "group.id")?;
        if span.start == Some(Offset::Committed) && group.is_none() {
            return Err(usage("-o stored needs a group; name one with -g"));
        }
        if group.is_none() {
            span.start = span.start.or(self.search.since.map(Offset::Time));
        }
        let decoding = self.schemas.decoding(globals)?;
        let client = globals.connect().await?;
        let out = Stdout::new();
        let mut session = Session {
            admin: client.admin(),
            progress: if out.is_file() {
                Progress::new("Reading", None)
            } else {
                Progress::hidden()
            },
            out,
            printer,
            search: self.search.clone(),
            decoding,
            left: self.count,
            stop: if let Some(Offset::At(offset)) = span.stop { Some(offset) } else { None },
            explains_waiting: !self.exit,
            start: if let Some(Offset::At(offset)) = span.start { Some(offset) } else { None },
        };
        let passes = self.passes(&client, span.stop).await?;
        let has_end = self.count.is_some() || passes.iter().any(|pass| pass.stop.is_some());
        let interrupt = Interrupt::catch()?;
        if let Some(group) = &self.share {
            let joining = client.share_consumer(group).subscribe(&self.topics);
            if let Some(consumer) = interrupt.unless(joining).await {
                share::print_all(&mut session, consumer?, &interrupt).await?;
            }
        }
        for pass in passes.into_iter().filter(|_| self.share.is_none()) {
            let mut builder = client.consumer();
            if globals.properties()?.get("max.poll.records").is_none() {
                builder = builder.max_poll_records(RECORDS_PER_FLUSH);
            }
            if let Some(group) = &group {
                builder = builder.group(group);
            }
            if let Some(start) = span.start {
                builder = builder.start_at(start);
            }
            if session.start.is_some() {
                builder = builder.offset_reset(OffsetReset::Fail);
            }
            if let Some(stop) = pass.stop {
                builder = builder.stop_at(stop);
            }
            builder = match self.isolation_level {
                Some(IsolationLevel::ReadCommitted) => builder.isolation(Isolation::ReadCommitted),
                Some(IsolationLevel::ReadUncommitted) => {
                    builder.isolation(Isolation::ReadUncommitted)
                }
                None => builder,
            };
            let starting = async {
                match pass.partitions {
                    Some(partitions) => builder.assign(partitions).await,
                    None => builder.subscribe(&self.topics).await,
                }
            };
            let Some(consumer) = interrupt.unless(starting).await else { break };
            session.print_all(consumer?, &interrupt).await?;
        }
        ensure!(!(has_end && interrupt.has_come()), "interrupted before the end");
        session.decoding.map_or(Ok(()), |decoding| decoding.finish())
    }

    /// A consumer has one place to stop. So with both an offset and `-e`, the partitions that end
    /// before the offset get a pass of their own.
    async fn passes(&self, client: &Client, stop: Option<Offset>) -> Result<Vec<Pass>> {
        let chosen = self.topics.iter().flat_map(|topic| {
            self.partitions.iter().map(move |partition| TopicPartition::new(topic, *partition))
        });
        let mut partitions: Vec<_> = chosen.collect();
        let (Some(Offset::At(offset)), true) = (stop, self.exit) else {
            let partitions = Some(partitions).filter(|chosen| !chosen.is_empty());
            return Ok(vec![Pass { partitions, stop: stop.or(self.exit.then_some(Offset::End)) }]);
        };
        let admin = client.admin();
        if partitions.is_empty() {
            for topic in &self.topics {
                partitions.extend(admin.describe_topic(topic).await?.topic_partitions());
            }
        }
        let ends = admin.list_offsets(&partitions, Offset::End, Isolation::ReadUncommitted).await?;
        let (short, long): (Vec<_>, Vec<_>) =
            partitions.into_iter().partition(|it| ends[it] < offset);
        let passes = [(short, Offset::End), (long, Offset::At(offset))].into_iter();
        let passes = passes.filter(|(partitions, _)| !partitions.is_empty());
        Ok(passes.map(|(all, stop)| Pass { partitions: Some(all), stop: Some(stop) }).collect())
    }
}

//! `klamm lag`

mod rates;

use std::time::{Duration, Instant};

use klamm::TopicPartition;
use klamm::admin::{Admin, PartitionProgress, UnreadRecord};
use serde_json::{Value, json};

use self::rates::Rates;
use crate::ending::successes;
use crate::failure::{Exit, Result, message};
use crate::globals::Globals;
use crate::interrupt::Interrupt;
use crate::ui::{self, Columns, Rows, Stdout};
use crate::{groups, parse};

const EXAMPLES: &str = "\
LAG counts offsets, and markers and aborted records have offsets too. CAUGHT UP says whether anything
readable is left, and BEHIND how old the oldest unread record is.

Examples:
  klamm lag                               Every group
  klamm lag billing --watch               With the rates, and the time to catch up
  klamm lag -J | jq 'select(.behind_ms > 60000)'";

const COLUMNS: Columns = &[
    ("GROUP", "group"),
    ("TOPIC", "topic"),
    ("PARTITION", "partition"),
    ("COMMITTED", "committed"),
    ("END", "end"),
    ("LAG", "lag"),
    ("CAUGHT UP", "caught_up"),
    ("BEHIND", "behind_ms"),
    ("WRITTEN/S", "write_rate"),
    ("READ/S", "read_rate"),
    ("CATCHES UP IN", "catch_up_ms"),
];
/// The last ones, which take two looks.
const RATE_COLUMNS: usize = 3;

/// Show how far groups are behind, and whether anything readable is left
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct LagArgs {
    /// The groups [default: all]
    #[arg(value_name = "GROUP")]
    groups: Vec<String>,
    /// A group, as the other commands name it
    #[arg(short, long, hide = true)]
    group: Vec<String>,
    /// Keep watching, and show the rates and the time to catch up
    #[arg(short, long)]
    watch: bool,
    /// The time between two updates
    #[arg(long, value_name = "DURATION", default_value = "2s", requires = "watch")]
    #[arg(value_parser = parse::duration)]
    interval: Duration,
    /// Stop after N updates
    #[arg(short, long, value_name = "N", requires = "watch")]
    count: Option<u64>,
}

/// One group in one partition.
struct Row {
    group: String,
    partition: TopicPartition,
    progress: PartitionProgress,
    oldest: klamm::Result<Option<UnreadRecord>>,
}

impl LagArgs {
    pub(crate) async fn run(mut self, globals: &Globals) -> Result {
        self.groups.append(&mut self.group);
        let admin = globals.connect().await?.admin();
        if self.watch {
            let interrupt = Interrupt::catch()?;
            return interrupt.unless(self.watch(&admin, globals.json)).await.unwrap_or(Ok(()));
        }
        let (rows, outcome) = self.look(&admin).await?;
        if rows.is_empty() && outcome.is_err() {
            return outcome;
        }
        let table =
            Rows::new(&COLUMNS[..COLUMNS.len() - RATE_COLUMNS], rows.iter().map(Row::object));
        outcome.and(table.print(globals.json, "no group reads any topic"))
    }

    /// An outage is what it may be watching, so only a first look that finds nothing ends it.
    async fn watch(&self, admin: &Admin, json: bool) -> Result {
        let (mut rates, mut outcome) = (Rates::default(), Ok(()));
        for number in 0..self.count.unwrap_or(u64::MAX) {
            if number > 0 {
                tokio::time::sleep(self.interval).await;
            }
            let (asked, rows) = (Instant::now(), self.look(admin).await);
            let rows = match rows {
                Ok((rows, Err(error))) if rows.is_empty() && number == 0 => return Err(error),
                Err(error) if number == 0 => return Err(error),
                Err(error) => {
                    ui::error(message(&error));
                    outcome = Err(Exit::Reported.into());
                    continue;
                }
                Ok((rows, looked)) => {
                    outcome = outcome.and(looked);
                    rows
                }
            };
            rates.forget_unseen(asked);
            let now = jiff::Timestamp::now().as_millisecond();
            let objects = rows.iter().map(|row| {
                let (mut object, speed) = (row.object(), rates.see(row, asked));
                let tenths = |rate: f64| (rate * 10.0).round() / 10.0;
                object["ts"] = now.into();
                object["write_rate"] = speed.map(|it| tenths(it.written)).into();
                object["read_rate"] = speed.map(|it| tenths(it.read)).into();
                object["catch_up_ms"] = match row.oldest {
                    Ok(None) => 0.into(),
                    _ => speed.and_then(|it| it.millis_to_catch_up(row.progress.lag()?)).into(),
                };
                object
            });
            let table = Rows::new(COLUMNS, objects);
            if !json {
                let mut out = Stdout::new();
                out.line(format_args!("{}{}", if number > 0 { "\n" } else { "" }, ui::time(now)))?;
                out.flush()?;
            }
            table.print(json, "no group reads any topic")?;
        }
        outcome
    }

    /// The rows, and whether all could be looked at. What could not has been reported.
    async fn look(&self, admin: &Admin) -> Result<(Vec<Row>, Result)> {
        let described = groups::describe(admin, &self.groups).await?;
        let (described, found) = successes(described.into_iter().enumerate());
        let described = Vec::from_iter(described.into_values());
        let (progress, located) = successes(admin.group_progress(&described).await);
        let mut oldest = admin.oldest_unread(progress.values().flatten()).await.into_iter();
        let mut rows = Vec::new();
        for (group, partitions) in progress {
            rows.extend(partitions.into_iter().zip(oldest.by_ref()).map(
                |((partition, progress), oldest)| Row {
                    group: group.clone(),
                    partition,
                    progress,
                    oldest,
                },
            ));
        }
        let mut errors = rows.iter().filter_map(|row| row.oldest.as_ref().err());
        let read = errors.next().map_or(Ok(()), |first| {
            match errors.count() as u64 {
                0 => ui::error(first),
                more => {
                    ui::error(format_args!("{first}; also in {}", ui::counted(more, "more row")))
                }
            }
            Err(Exit::Reported.into())
        });
        Ok((rows, found.and(located).and(read)))
    }
}

impl Row {
    fn object(&self) -> Value {
        let oldest = self.oldest.as_ref().ok();
        let age = |oldest: &Option<UnreadRecord>| match oldest {
            Some(record) if record.timestamp < 0 => None,
            _ => Some(oldest.map_or(0, |record| ui::age(record.timestamp).as_millis() as u64)),
        };
        json!({
            "group": self.group,
            "topic": self.partition.topic(),
            "partition": self.partition.partition(),
            "committed": self.progress.committed,
            "end": self.progress.watermarks.as_ref().ok().map(|marks| marks.high),
            "lag": self.progress.lag(),
            "caught_up": oldest.map(Option::is_none),
            "behind_ms": oldest.and_then(age),
            "held_back": oldest.map(|oldest| oldest.is_some_and(|record| record.held_back)),
        })
    }
}

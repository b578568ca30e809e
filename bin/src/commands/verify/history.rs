//! The history file: a header, then one event per line, in the order in which they happened.

use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

const FORMAT: &str = "klamm-history";
/// Version 1 has one `healed`, with no deadline, no `dropped_connection_used`, no ledger and no
/// share group.
const VERSION: u64 = 2;

/// The first line. It says how the run was set up.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct RunHeader {
    pub(super) seed: u64,
    /// The start of the names of its topics, groups and transactional ids.
    pub(super) prefix: String,
    pub(super) seconds: u64,
    pub(super) brokers: usize,
    pub(super) transaction_version: u8,
    pub(super) group_protocol: GroupProtocol,
    /// Whether a rebalance leaves the partitions that stay alone.
    pub(super) cooperative: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum GroupProtocol {
    #[default]
    Classic,
    Consumer,
}

impl fmt::Display for RunHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, seconds, transaction_version, group_protocol, .. } = self;
        let brokers = crate::ui::counted(self.brokers as u64, "broker");
        let rebalances = if self.cooperative { "cooperative" } else { "eager" };
        write!(
            f,
            "Seed {seed}: {seconds} s on {brokers}, transaction protocol {transaction_version}"
        )?;
        write!(f, ", {group_protocol} group protocol, {rebalances} rebalances")
    }
}

impl RunHeader {
    pub(super) fn to_line(&self) -> String {
        format!("{}\n", serde_json::json!({ "format": FORMAT, "version": VERSION, "run": self }))
    }

    fn parse(line: &str) -> Result<Self> {
        let mut json: serde_json::Value = serde_json::from_str(line).unwrap_or_default();
        ensure!(json["format"] == FORMAT, "it is not a history of klamm verify");
        let version = &json["version"];
        let is_known = version.as_u64().is_some_and(|version| (1..=VERSION).contains(&version));
        ensure!(is_known, "its version is {version}, and this release reads 1 to {VERSION}");
        serde_json::from_value(json["run"].take()).context("line 1")
    }
}

/// Records flow from the source through the middle to the sink, and keep their partition. The other
/// topics are the ledger's, which also names some of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Topic {
    Source,
    Middle,
    Sink,
    Payments,
    #[serde(rename = "ledger-retry-1")]
    FirstRetry,
    #[serde(rename = "ledger-retry-2")]
    SecondRetry,
    Receipts,
    #[serde(rename = "dead-letters")]
    DeadLetters,
    #[serde(rename = "ledger-accounts-changelog")]
    Changelog,
}

impl Topic {
    /// Each comes after those that its records are made from.
    pub(super) const ALL: [Self; 9] = [
        Self::Source,
        Self::Middle,
        Self::Sink,
        Self::Payments,
        Self::FirstRetry,
        Self::SecondRetry,
        Self::Receipts,
        Self::DeadLetters,
        Self::Changelog,
    ];

    /// The others keep their number of partitions, as none can be added under state.
    pub(super) fn is_of_pipeline(self) -> bool {
        self <= Self::Sink
    }

    /// The history has no `send` for such records.
    pub(super) fn is_written_by_ledger(self) -> bool {
        self > Self::Payments
    }
}

/// The plain consumers, the two stages of the pipeline, and the service.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Group {
    Readers,
    First,
    Second,
    Ledger,
}

impl Group {
    pub(super) const ALL: [Self; 4] = [Self::Readers, Self::First, Self::Second, Self::Ledger];

    /// Its input, then its retry topics.
    pub(super) fn subscription(self) -> &'static [Topic] {
        match self {
            Self::Readers | Self::First => &[Topic::Source],
            Self::Second => &[Topic::Middle],
            Self::Ledger => &[Topic::Payments, Topic::FirstRetry, Topic::SecondRetry],
        }
    }

    pub(super) fn input(self) -> Topic {
        self.subscription()[0]
    }

    /// The stage that writes to this topic.
    pub(super) fn writing(topic: Topic) -> Option<Self> {
        Self::ALL.into_iter().find(|stage| stage.output() == Some(topic))
    }

    /// None unless it is a stage.
    pub(super) fn output(self) -> Option<Topic> {
        match self {
            Self::Readers | Self::Ledger => None,
            Self::First => Some(Topic::Middle),
            Self::Second => Some(Topic::Sink),
        }
    }
}

/// What the client said of an operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outcome {
    Done,
    /// It certainly had no effect.
    Failed,
    Unknown,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Usage {
    pub(super) memory_kib: Option<u64>,
    pub(super) tasks: u64,
    pub(super) sockets: Option<u64>,
}

/// Who else must be working again after a round of faults, where, and how soon.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct RecoveryDeadline {
    pub(super) members: Vec<String>,
    pub(super) partitions: u8,
    #[serde(default)]
    pub(super) ledger_partitions: u8,
    pub(super) within_ms: u64,
}

/// An intent is written before the operation starts, so a killed client leaves nothing unrecorded.
/// The numbers of transactions and requests count within their client. Values are unique in a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(super) enum Event {
    /// `input` is the offset, in the same partition of the previous topic, that it was made from.
    Send {
        value: String,
        topic: Topic,
        partition: i32,
        transaction: Option<u64>,
        input: Option<i64>,
    },
    Sent {
        value: String,
        outcome: Outcome,
        offset: Option<i64>,
    },
    Commit {
        transaction: u64,
    },
    /// A second one may settle an unknown outcome.
    Committed {
        transaction: u64,
        outcome: Outcome,
    },
    Abort {
        transaction: u64,
    },

    Read {
        group: Group,
        partition: i32,
        offset: i64,
        value: String,
    },
    /// A plain consumer is about to acknowledge the record.
    Processed {
        partition: i32,
        offset: i64,
    },
    /// These four are taken from the frames of OffsetCommit and OffsetFetch.
    CommitOffset {
        request: u64,
        partition: i32,
        offset: i64,
    },
    CommittedOffset {
        request: u64,
        partition: i32,
    },
    FetchOffsets {
        request: u64,
        group: Group,
    },
    FetchedOffset {
        request: u64,
        partition: i32,
        offset: i64,
    },
    LedgerStarted {
        on_disk: bool,
    },
    /// The offset of the payments in a transaction that has committed, taken from its frames.
    LedgerCommitted {
        partition: i32,
        offset: i64,
    },

    /// A member of the share group starts. It reads the source.
    ShareStarted,
    /// These two are taken from the frames of ShareFetch.
    ShareFetch {
        request: u64,
    },
    Acquired {
        request: u64,
        partition: i32,
        first: i64,
        last: i64,
    },
    Delivered {
        partition: i32,
        offset: i64,
        value: String,
        delivery: u16,
    },
    Accept {
        partition: i32,
        offset: i64,
    },
    Accepted {
        partition: i32,
        offset: i64,
        outcome: Outcome,
    },

    Error {
        message: String,
        fatal: bool,
    },
    Usage(Usage),
    Fault {
        kind: String,
        detail: String,
    },
    Crashed {
        process: String,
        status: String,
    },
    /// It was asked to finish, and did not.
    Hung {
        process: String,
    },
    /// A request came on a connection that the network had dropped while it was idle.
    DroppedConnectionUsed {
        process: String,
        api: String,
        idle_ms: u64,
    },
    /// The faults of a round are over, and each client has yet to show that it works.
    Healed {
        writers: Vec<String>,
        #[serde(flatten)]
        deadline: Option<RecoveryDeadline>,
    },

    /// The logs as the brokers hold them at the end, each in the order of its offsets.
    Stored {
        topic: Topic,
        partition: i32,
        offset: i64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        key: Option<String>,
        /// Empty for a tombstone.
        value: String,
        producer: Option<i64>,
    },
    Marker {
        topic: Topic,
        partition: i32,
        offset: i64,
        producer: i64,
        commit: bool,
    },
    FinalOffset {
        group: Group,
        partition: i32,
        offset: i64,
    },
    Finished,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    /// Milliseconds since the Unix epoch. Only the time of a recovery is taken from them.
    pub(super) at: u64,
    pub(super) client: String,
    #[serde(flatten)]
    pub(super) event: Event,
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

#[derive(Debug)]
pub(super) struct History {
    pub(super) header: RunHeader,
    pub(super) entries: Vec<Entry>,
}

impl History {
    pub(super) fn load(path: &Path) -> Result<Self> {
        let read = || Self::read(BufReader::new(File::open(path)?));
        read().with_context(|| format!("cannot read the history {}", path.display()))
    }

    fn read(source: impl BufRead) -> Result<Self> {
        let mut lines = source.lines();
        let header = RunHeader::parse(&lines.next().transpose()?.unwrap_or_default())?;
        let mut entries: Vec<Entry> = Vec::new();
        for line in lines {
            let place = || format!("line {}", line_number(entries.len()));
            let entry = serde_json::from_str(&line.with_context(place)?).with_context(place)?;
            entries.push(entry);
        }
        if !entries.last().is_some_and(|last| last.event == Event::Finished) {
            bail!("its run did not finish, so it lacks the logs to check against");
        }
        Ok(Self { header, entries })
    }
}

/// Where the entry with this index stands in the file.
pub(super) fn line_number(index: usize) -> usize {
    index + 2
}

macro_rules! display_as_in_json {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(serde_json::json!(self).as_str().unwrap_or_default())
            }
        }
    )*};
}

display_as_in_json!(Topic, Group, GroupProtocol);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_no_whole_history_is_refused_with_the_reason() {
        let header = RunHeader::default().to_line();
        let abort = r#"{"at":1,"client":"a","event":"abort","transaction":1}"#;
        for (text, reason) in [
            (String::new(), "not a history"),
            ("[1]".into(), "not a history"),
            (header.replace("\"version\":2", "\"version\":3"), "its version is 3"),
            (format!("{header}{abort}\n{{\"at\""), "line 3"),
            (format!("{header}{abort}\n"), "did not finish"),
        ] {
            let error = format!("{:#}", History::read(text.as_bytes()).unwrap_err());
            assert!(error.contains(reason), "{error}");
        }
    }
}

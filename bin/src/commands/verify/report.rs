//! What the user is told of a history: its anomalies with their evidence, and a summary.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::check::{Anomaly, Kind, Logs, recoveries};
use super::history::{Event, History, Outcome, RunHeader, Topic, Usage, line_number};
use crate::ui::{Stdout, Table, counted, safe, thousands};

/// One fault can spoil thousands of records. In JSON all are given.
const SHOWN_PER_KIND: u64 = 3;

#[derive(Default, Serialize)]
struct RunSummary<'a> {
    transactions: u64,
    faults: u64,
    anomalies: u64,
    committed: u64,
    unknown: u64,
    records: u64,
    reads: u64,
    errors: u64,
    /// Those after which a client had to be built anew.
    fatal_errors: u64,
    faults_by_kind: BTreeMap<&'a str, u64>,
    anomalies_by_kind: BTreeMap<Kind, u64>,
    /// For each round of faults, how long it took until every client worked again, if all did.
    recoveries_ms: Vec<Option<u64>>,
    ledger: Option<LedgerSummary>,
    share_group: Option<ShareSummary>,
    usage: Option<Growth>,
    run: Option<&'a RunHeader>,
}

/// Its readable records, and how often an instance started with each kind of store.
#[derive(Default, Serialize)]
struct LedgerSummary {
    receipts: u64,
    retries: u64,
    dead_letters: u64,
    starts_in_memory: u64,
    starts_on_disk: u64,
}

#[derive(Default, Serialize)]
struct ShareSummary {
    deliveries: u64,
    redeliveries: u64,
    confirmed: u64,
    unconfirmed: u64,
}

/// The first and the last sample, summed over the clients that are never killed.
#[derive(Default, Serialize)]
struct Growth {
    clients: u64,
    start: Usage,
    end: Usage,
}

pub(super) fn print(history: &History, anomalies: &[Anomaly], json: bool) -> Result<()> {
    let (mut out, mut summary) = (Stdout::new(), RunSummary::of(history));
    for Anomaly { kind, what, evidence } in anomalies {
        summary.anomalies += 1;
        let count = summary.anomalies_by_kind.entry(*kind).or_default();
        *count += 1;
        let evidence = evidence.iter().map(|index| (line_number(*index), &history.entries[*index]));
        if json {
            let lines = evidence.map(|(line, entry)| json!({ "line": line, "entry": entry }));
            out.json(
                &json!({ "anomaly": kind, "what": what, "evidence": Value::from_iter(lines) }),
            )?;
        } else if *count <= SHOWN_PER_KIND {
            out.line(format_args!("{}: {}", name(*kind), safe(what)))?;
            for (line, entry) in evidence {
                out.line(format_args!("  line {line}: {}", safe(&entry.to_string())))?;
            }
        }
    }
    if json {
        out.json(&json!(summary))?;
    } else {
        summary.print(&mut out)?;
    }
    out.flush()
}

fn name(kind: Kind) -> String {
    json!(kind).as_str().unwrap_or_default().to_owned()
}

impl<'a> RunSummary<'a> {
    fn of(History { header, entries }: &'a History) -> Self {
        let (mut summary, mut outcomes) = (Self::default(), HashMap::new());
        let mut samples = HashMap::new();
        for entry in entries {
            let mut ended = |number, outcome| outcomes.insert((&entry.client, number), outcome);
            match entry.event {
                Event::Send { transaction: Some(number), .. } => _ = ended(number, Outcome::Failed),
                Event::Commit { transaction } => _ = ended(transaction, Outcome::Unknown),
                Event::Committed { transaction, outcome } => _ = ended(transaction, outcome),
                Event::Stored { .. } => summary.records += 1,
                Event::Read { .. } => summary.reads += 1,
                Event::Error { fatal, .. } => {
                    summary.errors += 1;
                    summary.fatal_errors += u64::from(fatal);
                }
                Event::Fault { ref kind, .. } => {
                    summary.faults += 1;
                    *summary.faults_by_kind.entry(kind).or_default() += 1;
                }
                Event::Usage(usage) => {
                    samples.entry(&entry.client).or_insert((usage, usage)).1 = usage
                }
                Event::Delivered { delivery, .. } => {
                    let share = summary.share_group.get_or_insert_default();
                    share.deliveries += 1;
                    share.redeliveries += u64::from(delivery > 1);
                }
                Event::Accepted { outcome, .. } => {
                    let share = summary.share_group.get_or_insert_default();
                    share.confirmed += u64::from(outcome == Outcome::Done);
                    share.unconfirmed += u64::from(outcome != Outcome::Done);
                }
                Event::LedgerStarted { on_disk } => {
                    let ledger = summary.ledger.get_or_insert_default();
                    ledger.starts_on_disk += u64::from(on_disk);
                    ledger.starts_in_memory += u64::from(!on_disk);
                }
                _ => {}
            }
        }
        if let Some(ledger) = &mut summary.ledger {
            let logs = Logs::new(entries);
            let count = |topic| logs.count_readable(topic);
            ledger.receipts = count(Topic::Receipts);
            ledger.retries = count(Topic::FirstRetry) + count(Topic::SecondRetry);
            ledger.dead_letters = count(Topic::DeadLetters);
        }
        for (start, end) in samples.into_values() {
            let growth = summary.usage.get_or_insert_default();
            growth.clients += 1;
            add(&mut growth.start, start);
            add(&mut growth.end, end);
        }
        let count = |wanted| outcomes.values().filter(|outcome| **outcome == wanted).count() as u64;
        (summary.committed, summary.unknown) = (count(Outcome::Done), count(Outcome::Unknown));
        summary.recoveries_ms = recoveries(entries).map(|recovery| recovery.took_ms()).collect();
        Self { transactions: outcomes.len() as u64, run: Some(header), ..summary }
    }

    fn print(&self, out: &mut Stdout) -> Result<()> {
        let aborted = self.transactions - self.committed - self.unknown;
        out.line(format_args!(
            "{}: {} committed, {} aborted, {} of unknown outcome",
            counted(self.transactions, "transaction"),
            thousands(self.committed),
            thousands(aborted),
            thousands(self.unknown),
        ))?;
        out.line(format_args!(
            "{} stored, {}, {} from the client ({} fatal)",
            counted(self.records, "record"),
            counted(self.reads, "read"),
            counted(self.errors, "error"),
            thousands(self.fatal_errors),
        ))?;
        if let Some(ledger) = &self.ledger {
            out.line(format_args!(
                "The ledger wrote {}, {} and {}, with {} in memory and {} on disk",
                counted(ledger.receipts, "receipt"),
                counted(ledger.retries, "retry record"),
                counted(ledger.dead_letters, "dead letter"),
                counted(ledger.starts_in_memory, "start"),
                thousands(ledger.starts_on_disk),
            ))?;
        }
        if let Some(share) = &self.share_group {
            out.line(format_args!(
                "The share group got {}, {} of them again, and had {} confirmed and {} not",
                counted(share.deliveries, "record"),
                thousands(share.redeliveries),
                counted(share.confirmed, "acceptance"),
                thousands(share.unconfirmed),
            ))?;
        }
        out.line(counted(self.faults, "fault"))?;
        for (kind, count) in &self.faults_by_kind {
            out.line(format_args!("{count:>7} {}", safe(kind)))?;
        }
        if let Some(slowest) = self.recoveries_ms.iter().flatten().max() {
            out.line(format_args!(
                "Every client worked again after {} of {}, within {:.1} s",
                self.recoveries_ms.iter().flatten().count(),
                counted(self.recoveries_ms.len() as u64, "round"),
                *slowest as f64 / 1_000.0,
            ))?;
        }
        if let Some(Growth { clients, start, end }) = &self.usage {
            let mut table =
                Table::new(&[&counted(*clients, "steady client"), "KiB", "tasks", "sockets"]);
            let known = |number: Option<u64>| number.map_or("-".to_owned(), |it| it.to_string());
            for (when, usage) in [("at the start", start), ("at the end", end)] {
                table.row(&[&when, &known(usage.memory_kib), &usage.tasks, &known(usage.sockets)]);
            }
            table.print(out)?;
        }
        match self.anomalies {
            0 => out.line("No anomalies")?,
            1 => out.line("1 anomaly")?,
            count => out.line(format_args!("{} anomalies", thousands(count)))?,
        }
        let mut kinds = self.anomalies_by_kind.iter();
        kinds.try_for_each(|(kind, count)| out.line(format_args!("{count:>7} {}", name(*kind))))
    }
}

fn add(total: &mut Usage, more: Usage) {
    let sum =
        |total: Option<u64>, more: Option<u64>| Some(total.unwrap_or(0).saturating_add(more?));
    total.memory_kib = sum(total.memory_kib, more.memory_kib);
    total.tasks = total.tasks.saturating_add(more.tasks);
    total.sockets = sum(total.sockets, more.sockets);
}

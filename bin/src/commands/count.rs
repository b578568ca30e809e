//! `klamm count`

use std::collections::HashMap;

use console::Style;
use klamm::admin::Watermarks;
use klamm::wire::{Batch, Marker};
use serde_json::json;

use crate::ending::successes;
use crate::failure::Result;
use crate::globals::Globals;
use crate::limits;
use crate::stored::{Scan, Selection, scan_all};
use crate::ui::{self, Progress, Stdout, Table};

const EXAMPLES: &str = "\
Each offset from the log's start to the high watermark is in one column:
  READABLE  a record that is committed, or in no transaction
  ABORTED   a record of an aborted transaction
  OPEN      a record of a transaction with no marker yet
  MARKERS   a commit or abort marker
  EMPTY     nothing, as compaction has removed what was there

Examples:
  klamm count orders
  klamm count orders -J | jq -s 'map(.readable) | add'";

/// Count a topic's readable records, aborted records and markers
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct CountArgs {
    #[command(flatten)]
    selection: Selection,
}

#[derive(Default, Clone, Copy)]
struct Counts {
    readable: u64,
    aborted: u64,
    open: u64,
    markers: u64,
    offsets: u64,
    /// The readable records past the last stable offset.
    held_back: u64,
}

impl CountArgs {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        let admin = globals.connect().await?.admin();
        let partitions = self.selection.partitions(&admin).await?;
        let (partitions, located) = successes(admin.watermarks_by_partition(partitions).await);
        let offsets = partitions.values().map(|marks| marks.high.abs_diff(marks.start)).sum();
        let progress = Progress::new("counting", Some(offsets));
        let scans = partitions.iter().map(|(name, it)| Scan::new(&admin, name, it.start..it.high));
        let mut counters = Vec::from_iter(partitions.values().copied().map(Counter::new));
        let outcomes = scan_all(scans.collect(), |index, batch| {
            progress.advance(batch.last_offset().abs_diff(batch.base_offset()) + 1);
            counters[index].add(batch).map(|()| true)
        })
        .await;
        drop(progress);
        let counts =
            outcomes.into_iter().zip(counters).map(|(read, it)| read.map(|()| it.finish()));
        let (counted, read) = successes(partitions.keys().map(|name| name.partition()).zip(counts));
        let outcome = located.and(read);
        if counted.is_empty() {
            return outcome;
        }

        let mut out = Stdout::new();
        if globals.json {
            for (partition, counts) in counted {
                out.json(&json!({
                    "topic": self.selection.topic,
                    "partition": partition,
                    "readable": counts.readable,
                    "aborted": counts.aborted,
                    "open": counts.open,
                    "markers": counts.markers,
                    "empty": counts.empty(),
                    "held_back": counts.held_back,
                }))?;
            }
            return outcome.and(out.flush());
        }
        let mut table = Table::new(&[
            "PARTITION",
            "READABLE",
            "ABORTED",
            "OPEN",
            "MARKERS",
            "EMPTY",
            "OFFSETS",
        ]);
        let mut total = Counts::default();
        for (partition, counts) in counted {
            counts.add_row(&mut table, &partition.to_string(), Style::new());
            total.add(counts);
        }
        total.add_row(
            &mut table,
            if outcome.is_ok() { "total" } else { "subtotal" },
            Style::new().bold(),
        );
        table.print(&mut out)?;
        if total.held_back > 0 {
            ui::note(format_args!(
                "An open transaction holds back {} from read_committed readers; see `klamm doctor`.",
                ui::counted(total.held_back, "readable record")
            ));
        }
        outcome
    }
}

/// One pass over a partition, in which a transaction's records wait for its marker.
struct Counter {
    marks: Watermarks,
    counts: Counts,
    /// By producer id.
    waiting: HashMap<i64, Counts>,
}

impl Counter {
    fn new(marks: Watermarks) -> Self {
        let counts = Counts { offsets: marks.high.abs_diff(marks.start), ..Counts::default() };
        Self { marks, counts, waiting: HashMap::new() }
    }

    fn add(&mut self, batch: &Batch) -> Result {
        let Self { marks, counts, waiting } = self;
        batch.verify_crc()?;
        let records = records_from(batch, marks.start)?;
        let held_back = if batch.base_offset() >= marks.last_stable { records } else { 0 };
        let if_committed = Counts { readable: records, held_back, ..Counts::default() };
        if let Some(marker) = batch.marker(&limits::get())? {
            let ended = waiting.remove(&batch.producer_id()).unwrap_or_default();
            match marker {
                Marker::Commit => counts.add(ended),
                _ => counts.aborted += ended.readable,
            }
        }
        if batch.is_control() {
            counts.markers += records;
        } else if batch.is_transactional() {
            waiting.entry(batch.producer_id()).or_default().add(if_committed);
        } else {
            counts.add(if_committed);
        }
        Ok(())
    }

    fn finish(self) -> Counts {
        Counts { open: self.waiting.values().map(|open| open.readable).sum(), ..self.counts }
    }
}

/// Only the batch that the log starts inside of needs to be decompressed.
fn records_from(batch: &Batch, start: i64) -> Result<u64> {
    if batch.base_offset() >= start {
        return Ok(batch.record_count().try_into()?);
    }
    let records = batch.records(&limits::get())?;
    Ok(records.iter().filter(|record| record.offset() >= start).count() as u64)
}

impl Counts {
    fn empty(&self) -> u64 {
        self.offsets.saturating_sub(self.readable + self.aborted + self.open + self.markers)
    }

    fn add(&mut self, other: Self) {
        self.readable += other.readable;
        self.aborted += other.aborted;
        self.open += other.open;
        self.markers += other.markers;
        self.offsets += other.offsets;
        self.held_back += other.held_back;
    }

    fn add_row(&self, table: &mut Table, label: &str, style: Style) {
        let Self { readable, aborted, open, markers, offsets, .. } = *self;
        let [a, b, c, d, e, f] =
            [readable, aborted, open, markers, self.empty(), offsets].map(ui::thousands);
        table.styled_row(style, &[&label, &a, &b, &c, &d, &e, &f]);
    }
}

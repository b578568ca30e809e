//! `klamm count`

use std::collections::HashMap;

use console::Style;
use klamm::TopicPartition;
use klamm::admin::{Admin, Watermarks};
use klamm::wire::{Batch, Limits, Marker};
use serde_json::json;

use crate::failure::Result;
use crate::globals::Globals;
use crate::stored::{Scan, Selection};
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

/// Count a topic's records, which is not its end minus its beginning
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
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

impl Args {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        let admin = globals.connect().await?.admin();
        let partitions = self.selection.watermarks(&admin).await?;
        let offsets = partitions.values().map(|marks| marks.high.abs_diff(marks.start)).sum();
        let progress = Progress::new("counting", Some(offsets));
        let mut counted = Vec::new();
        for (name, marks) in &partitions {
            counted.push((name.partition(), count(&admin, name, *marks, &progress).await?));
        }
        drop(progress);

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
            return out.flush();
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
        total.add_row(&mut table, "total", Style::new().bold());
        table.print(&mut out)?;
        if total.held_back > 0 {
            ui::note(format_args!(
                "An open transaction holds back {} from read_committed readers; see `klamm doctor`.",
                ui::counted(total.held_back, "readable record")
            ));
        }
        Ok(())
    }
}

/// One pass, in which a transaction's records wait under their producer id for its marker.
async fn count(
    admin: &Admin,
    name: &TopicPartition,
    marks: Watermarks,
    progress: &Progress,
) -> Result<Counts> {
    let mut counts = Counts { offsets: marks.high.abs_diff(marks.start), ..Counts::default() };
    let mut waiting = HashMap::<i64, Counts>::new();
    let mut scan = Scan::new(admin, name, marks.start..marks.high);
    let mut position = marks.start;
    while let Some(batch) = scan.next().await? {
        batch.verify_crc()?;
        let records = records_from(&batch, marks.start)?;
        let held_back = if batch.base_offset() >= marks.last_stable { records } else { 0 };
        let if_committed = Counts { readable: records, held_back, ..Counts::default() };
        if let Some(marker) = batch.marker(&Limits::default())? {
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
        progress.advance(scan.position().abs_diff(position));
        position = scan.position();
    }
    counts.open = waiting.values().map(|open| open.readable).sum();
    Ok(counts)
}

/// Only the batch that the log starts inside of needs to be decompressed.
fn records_from(batch: &Batch, start: i64) -> Result<u64> {
    if batch.base_offset() >= start {
        return Ok(batch.record_count().try_into()?);
    }
    let records = batch.records(&Limits::default())?;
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

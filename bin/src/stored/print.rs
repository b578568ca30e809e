//! Showing batches and their records, whether they were fetched or read from a segment file.

use std::fmt::Write;
use std::ops::Range;

use console::{Style, style};
use klamm::Compression;
use klamm::wire::{Batch, Limits, Marker, RecordView};
use serde_json::{Value as Json, json};

use super::{Fate, coordinator};
use crate::failure::Result;
use crate::json::from_bytes;
use crate::ui::{self, Stdout};

/// Text shows this much of a key, a value or a header.
const PREVIEW_BYTES: usize = 200;

/// Prints the batches of one partition in order. As text, it also names each offset with no record.
pub(crate) struct BatchPrinter<'a> {
    out: &'a mut Stdout,
    json: bool,
    topic: &'a str,
    partition: Option<i32>,
    /// The offsets that are to be shown and have not been.
    unshown: Range<i64>,
    corrupt_batches: u64,
}

impl<'a> BatchPrinter<'a> {
    /// Records outside `offsets` are left out. The topic decides whether records are decoded as a
    /// coordinator's.
    pub(crate) fn new(
        out: &'a mut Stdout,
        json: bool,
        topic: &'a str,
        partition: Option<i32>,
        offsets: Range<i64>,
    ) -> Self {
        Self { out, json, topic, partition, unshown: offsets, corrupt_batches: 0 }
    }

    /// A corrupt batch is reported on standard error and passed over.
    pub(crate) fn print(&mut self, batch: &Batch, fate: Fate) -> Result {
        self.skip_to(batch.base_offset())?;
        if !self.json {
            self.out.line(style(heading(batch, fate)).dim())?;
        }
        let limits = Limits::default();
        let read = || Ok::<_, klamm::Error>((batch.records(&limits)?, batch.marker(&limits)?));
        let (records, marker) = match batch.verify_crc().and_then(|()| read()) {
            Ok(read) => read,
            Err(error) => {
                self.out.flush()?;
                ui::error(error);
                self.corrupt_batches += 1;
                self.unshown.start = batch.last_offset() + 1;
                return Ok(());
            }
        };
        let state = state(batch, marker, fate);
        for record in records.iter() {
            if !self.unshown.contains(&record.offset()) {
                continue;
            }
            self.skip_to(record.offset())?;
            self.unshown.start += 1;
            let decoded =
                if batch.is_control() { None } else { coordinator::decode(self.topic, &record) };
            if self.json {
                self.out.json(&self.object(batch, &record, (state.0, fate), decoded))?;
            } else {
                let (offset, time) = (record.offset(), ui::time(record.timestamp()));
                let state = state.1.apply_to(state.0);
                let content = content(batch, &record, decoded);
                self.out.line(format_args!("{offset:>10}  {state:<13}  {time}  {content}"))?;
            }
        }
        self.skip_to(batch.last_offset() + 1)
    }

    /// Accounts for the offsets up to `end`, and gives the number of corrupt batches.
    pub(crate) fn finish(mut self, end: i64) -> Result<u64> {
        self.skip_to(end)?;
        self.out.flush()?;
        Ok(self.corrupt_batches)
    }

    fn skip_to(&mut self, offset: i64) -> Result {
        let gap = self.unshown.start..offset.min(self.unshown.end);
        if gap.is_empty() {
            return Ok(());
        }
        self.unshown.start = gap.end;
        if self.json {
            return Ok(());
        }
        let offsets = span(gap.start, gap.end - 1);
        self.out
            .line(style(format_args!("{offsets:>10}  empty          removed by compaction")).dim())
    }

    fn object(
        &self,
        batch: &Batch,
        record: &RecordView<'_>,
        (state, fate): (&str, Fate),
        decoded: Option<Json>,
    ) -> Json {
        let mut object = json!({
            "topic": self.topic,
            "partition": self.partition,
            "offset": record.offset(),
            "producer_id": batch.producer_id(),
            "producer_epoch": batch.producer_epoch(),
            "sequence": sequence(batch, record.offset()),
            "state": state,
            "marker_offset": if let Fate::Ended(_, offset) = fate { Some(offset) } else { None },
            "batch_offset": batch.base_offset(),
            "leader_epoch": batch.leader_epoch(),
            "codec": batch.compression().ok().map(|codec| codec.to_string()),
            "ts": record.timestamp(),
        });
        if batch.is_control() {
            object["coordinator_epoch"] = coordinator_epoch(batch, record).into();
            return object;
        }
        let headers = record.headers().into_iter();
        object["key"] = from_bytes(record.key());
        object["payload"] = from_bytes(record.value());
        object["headers"] =
            headers.flat_map(|it| [Some(it.name_bytes()), it.value()]).map(from_bytes).collect();
        if let Some(decoded) = decoded {
            object["decoded"] = decoded;
        }
        object
    }
}

fn state(batch: &Batch, marker: Option<Marker>, fate: Fate) -> (&'static str, Style) {
    let plain = Style::new();
    match (marker, fate) {
        (Some(Marker::Commit), _) => ("commit_marker", plain.green().bold()),
        (Some(_), _) => ("abort_marker", plain.red().bold()),
        _ if batch.is_control() => ("control", plain.bold()),
        (_, Fate::Unknown) if batch.is_transactional() => ("transactional", plain),
        (_, Fate::Plain | Fate::Unknown) => ("plain", plain),
        (_, Fate::Ended(Marker::Commit, _)) => ("committed", plain.green()),
        (_, Fate::Ended(..)) => ("aborted", plain.red()),
        (_, Fate::Open) => ("open", plain.yellow()),
    }
}

fn heading(batch: &Batch, fate: Fate) -> String {
    let (first, last) = (batch.base_offset(), batch.last_offset());
    let mut parts = vec![match batch.producer_id() {
        ..0 => "no producer id".to_owned(),
        id => format!("producer {id}, epoch {}", batch.producer_epoch()),
    }];
    if batch.base_sequence() >= 0 {
        parts.push(format!("sequence {}", span(sequence(batch, first), sequence(batch, last))));
    }
    let size = ui::counted(batch.bytes().len() as u64, "byte");
    parts.push(match batch.compression() {
        Ok(Compression::None) | Err(_) => size,
        Ok(codec) => format!("{size} of {codec}"),
    });
    match fate {
        Fate::Plain | Fate::Unknown => {}
        Fate::Ended(Marker::Commit, offset) => parts.push(format!("committed at {offset}")),
        Fate::Ended(_, offset) => parts.push(format!("aborted at {offset}")),
        Fate::Open => parts.push("no marker yet".to_owned()),
    }
    format!("batch {}: {}", span(first, last), parts.join(", "))
}

fn content(batch: &Batch, record: &RecordView<'_>, decoded: Option<Json>) -> String {
    if batch.is_control() {
        let epoch = coordinator_epoch(batch, record);
        return epoch.map(|epoch| format!("coordinator epoch {epoch}")).unwrap_or_default();
    }
    if let Some(decoded) = &decoded
        && let Some(kind) = decoded["type"].as_str()
    {
        let text = format!("{kind} {} => {}", decoded["key"], decoded["value"]);
        return ui::safe(&text).into_owned();
    }
    let mut text = record.key().map(|key| preview(Some(key)) + " => ").unwrap_or_default();
    text += &preview(record.value());
    for header in record.headers() {
        let _ =
            write!(text, " [{}: {}]", preview(Some(header.name_bytes())), preview(header.value()));
    }
    if let Some(error) = decoded.as_ref().and_then(|decoded| decoded["error"].as_str()) {
        let _ = write!(text, " (not decoded: {})", ui::safe(error));
    }
    text
}

fn preview(bytes: Option<&[u8]>) -> String {
    match bytes {
        None => "(null)".to_owned(),
        Some([]) => "(empty)".to_owned(),
        Some(bytes) if bytes.len() <= PREVIEW_BYTES => ui::safe(bytes).into_owned(),
        Some(bytes) => {
            let size = ui::counted(bytes.len() as u64, "byte");
            format!("{}... ({size})", ui::safe(&bytes[..PREVIEW_BYTES]))
        }
    }
}

/// A marker's value is a version and this.
fn coordinator_epoch(batch: &Batch, record: &RecordView<'_>) -> Option<i32> {
    let bytes = record.value().filter(|_| batch.is_transactional())?.get(2..)?;
    bytes.first_chunk().map(|epoch| i32::from_be_bytes(*epoch))
}

/// Sequences start again at 0 after the largest 32-bit number.
fn sequence(batch: &Batch, offset: i64) -> i64 {
    match i64::from(batch.base_sequence()) {
        ..0 => -1,
        base => (base + (offset - batch.base_offset())) % (1 << 31),
    }
}

fn span(first: i64, last: i64) -> String {
    if first == last { first.to_string() } else { format!("{first}-{last}") }
}

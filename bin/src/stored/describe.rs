//! A batch and its records, in words.

use std::fmt::Write;

use console::Style;
use klamm::Compression;
use klamm::wire::{Batch, Marker, RecordView};
use serde_json::Value as Json;

use super::BatchFate;
use crate::records::Decoded;
use crate::ui;

/// Text shows this much of a key, a value or a header.
const PREVIEW_BYTES: usize = 200;

pub(crate) fn state(
    batch: &Batch,
    marker: Option<Marker>,
    fate: BatchFate,
) -> (&'static str, Style) {
    let plain = Style::new();
    match (marker, fate) {
        (Some(Marker::Commit), _) => ("commit_marker", plain.green().bold()),
        (Some(_), _) => ("abort_marker", plain.red().bold()),
        _ if batch.is_control() => ("control", plain.bold()),
        (_, BatchFate::Unknown) if batch.is_transactional() => ("transactional", plain),
        (_, BatchFate::Plain | BatchFate::Unknown) => ("plain", plain),
        (_, BatchFate::Ended(Marker::Commit, _) | BatchFate::Decided(Marker::Commit)) => {
            ("committed", plain.green())
        }
        (_, BatchFate::Ended(..) | BatchFate::Decided(_)) => ("aborted", plain.red()),
        (_, BatchFate::Open) => ("open", plain.yellow()),
    }
}

pub(crate) fn heading(batch: &Batch, fate: BatchFate) -> String {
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
        BatchFate::Plain | BatchFate::Decided(_) | BatchFate::Unknown => {}
        BatchFate::Ended(Marker::Commit, offset) => parts.push(format!("committed at {offset}")),
        BatchFate::Ended(_, offset) => parts.push(format!("aborted at {offset}")),
        BatchFate::Open => parts.push("no marker yet".to_owned()),
    }
    format!("batch {}: {}", span(first, last), parts.join(", "))
}

pub(crate) fn content(batch: &Batch, record: &RecordView<'_>, decoded: Option<Json>) -> String {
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
    let mut text = fields(record, &Decoded::default());
    if let Some(error) = decoded.as_ref().and_then(|decoded| decoded["error"].as_str()) {
        let _ = write!(text, " (not decoded: {})", ui::safe(error));
    }
    text
}

/// The key, the value and the headers. JSON is shown whole.
pub(super) fn fields(record: &RecordView<'_>, decoded: &Decoded) -> String {
    let show = |json: &Option<Vec<u8>>, bytes| {
        json.as_ref().map_or_else(|| preview(bytes), |it| ui::safe(it).into())
    };
    let mut text =
        record.key().map(|key| show(&decoded.key, Some(key)) + " => ").unwrap_or_default();
    text += &show(&decoded.value, record.value());
    for header in record.headers() {
        let _ =
            write!(text, " [{}: {}]", preview(Some(header.name_bytes())), preview(header.value()));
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
pub(super) fn coordinator_epoch(batch: &Batch, record: &RecordView<'_>) -> Option<i32> {
    let bytes = record.value().filter(|_| batch.is_transactional())?.get(2..)?;
    bytes.first_chunk().map(|epoch| i32::from_be_bytes(*epoch))
}

/// Sequences start again at 0 after the largest 32-bit number.
pub(super) fn sequence(batch: &Batch, offset: i64) -> i64 {
    match i64::from(batch.base_sequence()) {
        ..0 => -1,
        base => (base + (offset - batch.base_offset())) % (1 << 31),
    }
}

pub(crate) fn span(first: i64, last: i64) -> String {
    if first == last { first.to_string() } else { format!("{first}-{last}") }
}

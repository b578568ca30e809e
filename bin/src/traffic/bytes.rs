//! Every byte beside its meaning, down into batches and their records.

use std::ops::Range;

use bytes::Bytes;
use klamm::Compression;
use klamm::wire::{Batch, Batches, Frame, Label, Limits};
use serde_json::{Value as Json, json};

use crate::ui::safe;

const BYTES_PER_ROW: usize = 8;
const NAME_WIDTH: usize = 28;
const MEANING_WIDTH: usize = 37;

/// Some bytes and what they say.
struct Run<'a> {
    /// Counted within the decompressed records, if `decompressed`.
    position: u64,
    decompressed: bool,
    bytes: &'a [u8],
    path: &'a str,
    meaning: &'a str,
}

type Each<'a> = &'a mut dyn FnMut(Run);

/// Adds the rows of a frame. After a fault the rest is shown unread, and the fault is the error.
pub(super) fn frame(frame: &Frame, lines: &mut Vec<String>) -> Result<(), String> {
    let mut rows = Rows { lines, parent: String::new() };
    walk_frame(frame, &mut |run| rows.add(&run))
}

/// Adds the rows of a batch that lies at this position of its file.
pub(crate) fn batch(batch: &Batch, position: u64, lines: &mut Vec<String>) -> Result<(), String> {
    let mut rows = Rows { lines, parent: String::new() };
    walk_batch(batch, position, "", &mut |run| rows.add(&run))
}

pub(super) fn labels_as_json(frame: &Frame) -> Json {
    collect(|each| walk_frame(frame, each))
}

pub(crate) fn batch_labels_as_json(batch: &Batch, position: u64) -> Json {
    collect(|each| walk_batch(batch, position, "", each))
}

/// A fault shows as a last label with no path.
fn collect(walk: impl FnOnce(Each) -> Result<(), String>) -> Json {
    let mut labels = Vec::new();
    let _ = walk(&mut |run| {
        labels.push(json!({
            "position": run.position,
            "decompressed": run.decompressed,
            "hex": hex(run.bytes, ""),
            "path": run.path,
            "meaning": run.meaning,
        }));
    });
    labels.into()
}

/// Bytes whose labels count from their start.
struct Stretch<'a> {
    bytes: &'a [u8],
    position: u64,
    decompressed: bool,
    path: &'a str,
}

impl Stretch<'_> {
    fn tell(&self, range: Range<usize>, path: &str, meaning: &str, each: Each) {
        let path = format!("{}.{path}", self.path);
        if !range.is_empty() {
            each(Run {
                position: self.position + range.start as u64,
                decompressed: self.decompressed,
                bytes: &self.bytes[range],
                path: path.trim_matches('.'),
                meaning,
            });
        }
    }

    fn label(&self, label: &Label, each: Each) {
        self.tell(label.range(), label.path(), label.meaning(), each);
    }
}

fn walk_frame(frame: &Frame, each: Each) -> Result<(), String> {
    let bytes = Bytes::from(frame.encode());
    let whole = Stretch { bytes: &bytes, position: 0, decompressed: false, path: "" };
    let (mut end, mut inner) = (0, Ok(()));
    let outer = frame.label(&Limits::default(), |label| {
        end = label.range().end;
        if !label.holds_batches() {
            return whole.label(&label, each);
        }
        let mut batches = Batches::new(bytes.slice(label.range()));
        let mut position = label.range().start;
        for (index, batch) in batches.by_ref().enumerate() {
            let path = format!("{}[{index}]", label.path());
            let walked = batch.map_err(|error| error.to_string()).and_then(|batch| {
                let start = position as u64;
                position += batch.bytes().len();
                walk_batch(&batch, start, &path, each)
            });
            if inner.is_ok() {
                inner = walked.map_err(|problem| format!("{path}: {problem}"));
            }
        }
        whole.tell(position..end, label.path(), "not a whole batch", each);
    });
    whole.tell(end..bytes.len(), "", "not read", each);
    outer.map_err(|error| error.to_string()).and(inner)
}

fn walk_batch(batch: &Batch, position: u64, path: &str, each: Each) -> Result<(), String> {
    let records = batch.records(&Limits::default());
    let decompressed = batch.compression().is_ok_and(|codec| codec != Compression::None);
    let whole = Stretch { bytes: batch.bytes(), position, decompressed: false, path };
    let mut next = 0;
    batch.label(|label| match label.path() {
        "Records" if records.is_err() => whole.tell(label.range(), "Records", "not read", each),
        "Records" if decompressed => {
            whole.tell(label.range(), "Records", &format!("{}, compressed", label.meaning()), each);
        }
        "Records" => next = position + label.range().start as u64,
        _ => whole.label(&label, each),
    });
    for (index, record) in records.map_err(|error| error.to_string())?.iter().enumerate() {
        let path = &format!("{path}.Records[{index}]");
        let stretch = Stretch { bytes: record.bytes(), position: next, decompressed, path };
        record.label(|label| stretch.label(&label, each));
        next += record.bytes().len() as u64;
    }
    batch.verify_crc().map_err(|error| error.to_string())
}

struct Rows<'a> {
    lines: &'a mut Vec<String>,
    /// The struct that the last row was in. It gets a line when it changes, so the names stay short.
    parent: String,
}

impl Rows<'_> {
    fn add(&mut self, run: &Run) {
        let (parent, name) = run.path.rsplit_once('.').unwrap_or(("", run.path));
        if parent != self.parent && !parent.is_empty() {
            let note = if run.decompressed { " (decompressed)" } else { "" };
            self.lines.push(format!("{:33}{}{note}", "", console::style(parent).dim()));
        }
        parent.clone_into(&mut self.parent);
        let name = format!("{}{name}", if parent.is_empty() { "" } else { "  " });
        let meaning: Vec<char> = safe(run.meaning).chars().collect();
        let (mut hexes, mut texts) =
            (run.bytes.chunks(BYTES_PER_ROW), meaning.chunks(MEANING_WIDTH));
        let mut lead =
            (format!("{}{}", if run.decompressed { "+" } else { "" }, run.position), name);
        while hexes.len() + texts.len() > 0 {
            let hex = hex(hexes.next().unwrap_or_default(), " ");
            let text = String::from_iter(texts.next().unwrap_or_default());
            let (position, name) = std::mem::take(&mut lead);
            let row = format!("{position:>6}  {hex:<23}  {name:<NAME_WIDTH$}  {text}");
            self.lines.push(row.trim_end().to_owned());
        }
    }
}

fn hex(bytes: &[u8], separator: &str) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(separator)
}

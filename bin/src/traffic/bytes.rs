//! Every byte beside its meaning, down into batches and their records.

use std::ops::Range;

use bytes::Bytes;
use klamm::Compression;
use klamm::wire::{Batch, Batches, Frame, Label};
use serde::{Deserialize, Serialize};

use crate::limits;
use crate::ui::{counted, safe};

const BYTES_PER_ROW: usize = 8;
/// What keeps one large frame from swamping a page.
const MOST_RUNS: usize = 400;
const NAME_WIDTH: usize = 28;
const MEANING_WIDTH: usize = 37;

/// Some bytes and what they say.
#[derive(Serialize, Deserialize)]
pub(crate) struct ByteRun {
    /// Counted within the decompressed records, if `decompressed`.
    position: u64,
    decompressed: bool,
    pub(crate) hex: String,
    pub(crate) path: String,
    pub(crate) meaning: String,
}

impl ByteRun {
    pub(crate) fn place(&self) -> String {
        format!("{}{}", if self.decompressed { "+" } else { "" }, self.position)
    }

    /// The struct that its field is in, and the field.
    pub(crate) fn parent_and_name(&self) -> (&str, &str) {
        self.path.rsplit_once('.').unwrap_or(("", &self.path))
    }

    /// Its bytes with spaces between them, a few to a row.
    pub(crate) fn hex_rows(&self) -> impl ExactSizeIterator<Item = String> {
        let rows = self.hex.as_bytes().chunks(2 * BYTES_PER_ROW);
        rows.map(|row| Vec::from_iter(row.chunks(2).map(String::from_utf8_lossy)).join(" "))
    }
}

/// All the bytes of a frame or a batch. After a fault, the rest is a last run that is not read.
pub(crate) struct Labels {
    pub(crate) runs: Vec<ByteRun>,
    pub(crate) fault: Option<String>,
}

impl Labels {
    pub(crate) fn of_frame(frame: &Frame) -> Self {
        let mut runs = Vec::new();
        Self { fault: walk_frame(frame, &mut runs).err(), runs }
    }

    /// Of a batch that lies at this position of its file.
    pub(crate) fn of_batch(batch: &Batch, position: u64) -> Self {
        let mut runs = Vec::new();
        Self { fault: walk_batch(batch, position, "", &mut runs).err(), runs }
    }

    /// The first runs, and one that stands for the rest.
    pub(crate) fn abridged(mut self) -> Vec<ByteRun> {
        let mut rest = self.runs.split_off(self.runs.len().min(MOST_RUNS)).into_iter();
        if let Some(next) = rest.next() {
            let more = counted(rest.len() as u64 + 1, "more field");
            let meaning = format!("{more}, which klamm decode --bytes shows");
            self.runs.push(ByteRun { hex: String::new(), path: "…".to_owned(), meaning, ..next });
        }
        self.runs.shrink_to_fit();
        self.runs
    }
}

/// Bytes whose labels count from their start.
struct Stretch<'a> {
    bytes: &'a [u8],
    position: u64,
    decompressed: bool,
    path: &'a str,
}

impl Stretch<'_> {
    fn tell(&self, range: Range<usize>, path: &str, meaning: &str, runs: &mut Vec<ByteRun>) {
        let path = format!("{}.{path}", self.path);
        if !range.is_empty() {
            runs.push(ByteRun {
                position: self.position + range.start as u64,
                decompressed: self.decompressed,
                hex: self.bytes[range].iter().map(|byte| format!("{byte:02x}")).collect(),
                path: path.trim_matches('.').to_owned(),
                meaning: meaning.to_owned(),
            });
        }
    }

    fn label(&self, label: &Label, runs: &mut Vec<ByteRun>) {
        self.tell(label.range(), label.path(), label.meaning(), runs);
    }
}

fn walk_frame(frame: &Frame, runs: &mut Vec<ByteRun>) -> Result<(), String> {
    let bytes = Bytes::from(frame.encode());
    let whole = Stretch { bytes: &bytes, position: 0, decompressed: false, path: "" };
    let (mut end, mut inner) = (0, Ok(()));
    let outer = frame.label(&limits::get(), |label| {
        end = label.range().end;
        if !label.holds_batches() {
            return whole.label(&label, runs);
        }
        let mut batches = Batches::new(bytes.slice(label.range()));
        let mut position = label.range().start;
        for (index, batch) in batches.by_ref().enumerate() {
            let path = format!("{}[{index}]", label.path());
            let walked = batch.map_err(|error| error.to_string()).and_then(|batch| {
                let start = position as u64;
                position += batch.bytes().len();
                walk_batch(&batch, start, &path, runs)
            });
            if inner.is_ok() {
                inner = walked.map_err(|problem| format!("{path}: {problem}"));
            }
        }
        whole.tell(position..end, label.path(), "not a whole batch", runs);
    });
    whole.tell(end..bytes.len(), "", "not read", runs);
    outer.map_err(|error| error.to_string()).and(inner)
}

fn walk_batch(
    batch: &Batch,
    position: u64,
    path: &str,
    runs: &mut Vec<ByteRun>,
) -> Result<(), String> {
    let records = batch.records(&limits::get());
    let decompressed = batch.compression().is_ok_and(|codec| codec != Compression::None);
    let whole = Stretch { bytes: batch.bytes(), position, decompressed: false, path };
    let mut next = 0;
    batch.label(|label| match label.path() {
        "Records" if records.is_err() => whole.tell(label.range(), "Records", "not read", runs),
        "Records" if decompressed => {
            whole.tell(label.range(), "Records", &format!("{}, compressed", label.meaning()), runs);
        }
        "Records" => next = position + label.range().start as u64,
        _ => whole.label(&label, runs),
    });
    for (index, record) in records.map_err(|error| error.to_string())?.iter().enumerate() {
        let path = &format!("{path}.Records[{index}]");
        let stretch = Stretch { bytes: record.bytes(), position: next, decompressed, path };
        record.label(|label| stretch.label(&label, runs));
        next += record.bytes().len() as u64;
    }
    batch.verify_crc().map_err(|error| error.to_string())
}

/// The runs as lines for a terminal. A struct gets a line of its own, so that names stay short.
pub(crate) fn rows(runs: &[ByteRun]) -> Vec<String> {
    let (mut lines, mut last_parent) = (Vec::new(), "");
    for run in runs {
        let (parent, name) = run.parent_and_name();
        if parent != last_parent && !parent.is_empty() {
            let note = if run.decompressed { " (decompressed)" } else { "" };
            lines.push(format!("{:33}{}{note}", "", console::style(parent).dim()));
        }
        last_parent = parent;
        let meaning: Vec<char> = safe(&run.meaning).chars().collect();
        let (mut hexes, mut texts) = (run.hex_rows(), meaning.chunks(MEANING_WIDTH));
        let mut lead =
            (run.place(), format!("{}{name}", if parent.is_empty() { "" } else { "  " }));
        while hexes.len() + texts.len() > 0 {
            let hex = hexes.next().unwrap_or_default();
            let text = String::from_iter(texts.next().unwrap_or_default());
            let (position, name) = std::mem::take(&mut lead);
            let row = format!("{position:>6}  {hex:<23}  {name:<NAME_WIDTH$}  {text}");
            lines.push(row.trim_end().to_owned());
        }
    }
    lines
}

//! Says what each byte of a message means.

use std::ops::Range;

use super::Layout;
use super::place::Place;
use super::walk::{Visitor, WalkEvent};
use crate::error::{ErrorCode, Result};
use crate::wire::Limits;

/// Some neighbouring bytes of a message, and what they say.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Label {
    pub(crate) range: Range<usize>,
    pub(crate) path: String,
    pub(crate) meaning: String,
    pub(crate) holds_batches: bool,
}

impl Label {
    pub(crate) fn new(range: Range<usize>, path: String, meaning: String) -> Self {
        Self { range, path, meaning, holds_batches: false }
    }

    /// Which bytes.
    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    /// The field that they belong to, such as `Topics[0].Name`. Empty for the message itself.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Their meaning, such as `compact length 7 - 1 = 6 bytes`. Control characters are escaped.
    pub fn meaning(&self) -> &str {
        &self.meaning
    }

    /// Whether the bytes are record [`Batches`](crate::wire::Batches), which have labels of their
    /// own.
    pub fn holds_batches(&self) -> bool {
        self.holds_batches
    }
}

impl Layout {
    /// Reads a message as [`decode`](Self::decode) does, and calls `each` for every run of bytes,
    /// in order and without gaps. If the message is malformed, the labels up to the fault come
    /// before the error.
    pub fn label(
        &self,
        bytes: &[u8],
        version: i16,
        limits: &Limits,
        each: impl FnMut(Label),
    ) -> Result<()> {
        let mut labeller = Labeller { each, end: 0 };
        self.walk(bytes, version, limits, &mut labeller)?;
        let rest = labeller.end..bytes.len();
        labeller.emit(Label::new(rest, String::new(), "after the last field".to_owned()));
        Ok(())
    }
}

struct Labeller<F> {
    each: F,
    end: usize,
}

impl<F: FnMut(Label)> Labeller<F> {
    fn emit(&mut self, label: Label) {
        if !label.range.is_empty() {
            self.end = label.range.end;
            (self.each)(label);
        }
    }
}

impl<F: FnMut(Label)> Visitor for Labeller<F> {
    fn visit(&mut self, place: &Place, range: Range<usize>, event: WalkEvent) {
        let meaning = match event {
            WalkEvent::Bool(flag) => flag.to_string(),
            WalkEvent::Int(number) => match error_name(place, number) {
                Some(name) => format!("{number} ({name})"),
                None => number.to_string(),
            },
            WalkEvent::Float(number) => number.to_string(),
            WalkEvent::Uuid(id) => format!("uuid {:032x}", u128::from_be_bytes(id)),
            WalkEvent::String(bytes) => format!("{:?}", String::from_utf8_lossy(bytes)),
            WalkEvent::Bytes(bytes) => counted(bytes.len(), "byte"),
            WalkEvent::Null => "null".to_owned(),
            WalkEvent::Length { bytes, compact } => length(bytes, compact, "byte"),
            WalkEvent::Array { elements, compact } => length(elements, compact, "element"),
            WalkEvent::Struct => "not null".to_owned(),
            WalkEvent::End => return,
            WalkEvent::TagCount(count) => counted(count, "tagged field"),
            WalkEvent::Tag(tag) => format!("tag {tag}"),
            WalkEvent::TagSize(size) => format!("tagged field of {}", counted(size, "byte")),
            WalkEvent::UnknownTag(tag, _) => format!("data of unknown tag {tag}"),
        };
        let holds_batches =
            matches!((place, event), (Place::Field(_, "Records"), WalkEvent::Bytes(_)));
        self.emit(Label { holds_batches, ..Label::new(range, place.to_string(), meaning) });
    }
}

fn error_name(place: &Place, number: i64) -> Option<&'static str> {
    let is_code = matches!(place, Place::Field(_, name) if name.ends_with("ErrorCode"));
    is_code.then(|| ErrorCode::new(number.try_into().ok()?).name())?
}

/// A compact length is a varint of one more than the length, which leaves zero to mean null.
fn length(count: usize, compact: bool, unit: &str) -> String {
    let sum = if compact { format!("compact length {} - 1 =", count + 1) } else { "length".into() };
    format!("{sum} {}", counted(count, unit))
}

pub(in crate::wire) fn counted(count: usize, unit: &str) -> String {
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}

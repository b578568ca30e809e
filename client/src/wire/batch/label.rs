//! Says what each byte of a batch means.

use super::{Batch, HEADER_BYTES, RecordView};
use crate::primitive::{take, take_unsigned_varint, take_varint};
use crate::wire::Label;
use crate::wire::layout::counted;

impl Batch {
    /// Labels its [`bytes`](Self::bytes), in order and without gaps. All that follows the header is
    /// one label, `Records`, as it may be compressed; [`RecordView::label`] goes on from there.
    pub fn label(&self, each: impl FnMut(Label)) {
        let rest = self.bytes().len();
        let checked = if self.verify_crc().is_ok() { "correct" } else { "WRONG" };
        let mut cursor = LabelCursor { rest: self.bytes(), at: 0, each };
        for (width, path, meaning) in [
            (8, "BaseOffset", self.base_offset().to_string()),
            (4, "BatchLength", format!("{} bytes follow", rest - 12)),
            (4, "PartitionLeaderEpoch", self.leader_epoch().to_string()),
            (1, "Magic", "format 2".to_owned()),
            (4, "Crc", format!("CRC-32C of the rest, {checked}")),
            (2, "Attributes", self.attributes_in_words()),
            (4, "LastOffsetDelta", (self.last_offset() - self.base_offset()).to_string()),
            (8, "BaseTimestamp", self.base_timestamp().to_string()),
            (8, "MaxTimestamp", self.max_timestamp().to_string()),
            (8, "ProducerId", self.producer_id().to_string()),
            (2, "ProducerEpoch", self.producer_epoch().to_string()),
            (4, "BaseSequence", self.base_sequence().to_string()),
            (4, "RecordCount", self.record_count().to_string()),
            (rest - HEADER_BYTES, "Records", counted(rest - HEADER_BYTES, "byte")),
        ] {
            cursor.fixed(width, path, meaning);
        }
    }

    fn attributes_in_words(&self) -> String {
        let codec = self.compression().map_or("unknown".to_owned(), |codec| codec.to_string());
        let flags = [
            (self.has_log_append_time(), ", log append time"),
            (self.is_transactional(), ", transactional"),
            (self.is_control(), ", control"),
        ];
        let set: String = flags.iter().filter(|flag| flag.0).map(|flag| flag.1).collect();
        format!("codec {codec}{set}")
    }
}

impl RecordView<'_> {
    /// Labels its [`bytes`](Self::bytes), in order and without gaps.
    pub fn label(&self, each: impl FnMut(Label)) {
        LabelCursor { rest: self.bytes(), at: 0, each }.record();
    }
}

/// Each step gives `None` if the bytes end, which those of a checked record do not.
struct LabelCursor<'a, F> {
    rest: &'a [u8],
    at: usize,
    each: F,
}

impl<F: FnMut(Label)> LabelCursor<'_, F> {
    fn record(&mut self) -> Option<()> {
        self.varint("Length", |length| format!("{length} bytes follow"))?;
        self.fixed(1, "Attributes", "unused".to_owned())?;
        self.varint("TimestampDelta", |delta| format!("{delta} ms"))?;
        self.varint("OffsetDelta", |delta| delta.to_string())?;
        self.bytes("Key")?;
        self.bytes("Value")?;
        for index in 0..self.varint("Headers", |count| counted(count as usize, "header"))? {
            self.bytes(&format!("Headers[{index}].Key"))?;
            self.bytes(&format!("Headers[{index}].Value"))?;
        }
        Some(())
    }

    fn bytes(&mut self, path: &str) -> Option<()> {
        let length = self.varint(path, |length| match usize::try_from(length) {
            Ok(length) => counted(length, "byte"),
            Err(_) => format!("{length}, null"),
        })?;
        let data = self.rest.get(..usize::try_from(length).unwrap_or(0))?;
        self.fixed(data.len(), path, format!("\"{}\"", data.escape_ascii()))
    }

    fn varint(&mut self, path: &str, unit: impl FnOnce(i64) -> String) -> Option<i64> {
        let mut after = self.rest;
        let (stored, number) =
            (take_unsigned_varint(&mut after)?, take_varint(&mut { self.rest })?);
        let meaning = format!("zigzag {stored} = {}", unit(number));
        self.fixed(self.rest.len() - after.len(), path, meaning)?;
        Some(number)
    }

    fn fixed(&mut self, width: usize, path: &str, meaning: String) -> Option<()> {
        take(&mut self.rest, width)?;
        if width > 0 {
            (self.each)(Label::new(self.at..self.at + width, path.to_owned(), meaning));
        }
        self.at += width;
        Some(())
    }
}

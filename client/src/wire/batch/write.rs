//! Building a batch, record by record.

use std::sync::Arc;

use bytes::{BufMut, Bytes};

use super::{CRC_END, HEADER_BYTES, LENGTH_END, MAGIC, RecordViews, TRANSACTIONAL, codec};
use crate::error::Result;
use crate::primitive::{put_varint, varint_size};
use crate::record::{Compression, Record};
use crate::recycle::{Block, Recycler};
use crate::wire::Limits;

/// Who is writing. A broker refuses an epoch once it has seen a later one of the same id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Identity {
    pub(crate) producer_id: i64,
    pub(crate) epoch: i16,
}

impl Identity {
    pub(crate) const NONE: Self = Self { producer_id: -1, epoch: -1 };
}

/// What lets a broker recognise a batch that it already has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) identity: Identity,
    pub(crate) sequence: i32,
}

/// A record with its size worked out, which is the same in any batch but for its two deltas.
pub(crate) struct SizedRecord<'r, 'a> {
    pub(crate) record: &'r Record<'a>,
    key: Option<&'r [u8]>,
    value: Option<&'r [u8]>,
    header_count: i64,
    content_size: usize,
}

impl<'r, 'a> SizedRecord<'r, 'a> {
    #[inline]
    pub(crate) fn new(record: &'r Record<'a>) -> Self {
        let (key, value) = (record.key.bytes(), record.value.bytes());
        let mut content_size = field_size(key) + field_size(value);
        let mut header_count = 0;
        if !record.headers.is_empty() {
            for header in record.headers.iter() {
                content_size += field_size(Some(header.name_bytes())) + field_size(header.value());
                header_count += 1;
            }
        }
        Self {
            record,
            key,
            value,
            header_count,
            content_size: content_size + varint_size(header_count),
        }
    }

    /// The most that it can add to a batch.
    #[inline]
    pub(crate) fn max_size(&self) -> usize {
        const LENGTH_ATTRIBUTES_AND_DELTAS: usize = 5 + 1 + 10 + 5;
        self.content_size + LENGTH_ATTRIBUTES_AND_DELTAS
    }
}

#[inline]
fn field_size(field: Option<&[u8]>) -> usize {
    field.map_or(1, |bytes| varint_size(bytes.len() as i64) + bytes.len())
}

#[inline(always)]
fn put_field(output: &mut &mut [u8], field: Option<&[u8]>) {
    let Some(bytes) = field else { return put_varint(output, -1) };
    put_varint(output, bytes.len() as i64);
    output.put_slice(bytes);
}

fn put_headers(mut output: &mut [u8], record: &Record<'_>) {
    for header in record.headers.iter() {
        put_field(&mut output, Some(header.name_bytes()));
        put_field(&mut output, header.value());
    }
}

/// A batch that still takes records.
#[derive(Debug, Default)]
pub(crate) struct BatchBuilder {
    /// A batch grows by another block, so its records never move.
    filled: Vec<Bytes>,
    /// The latest records, which take `used` bytes, and some zeros behind them.
    block: Block,
    used: usize,
    size: usize,
    room: usize,
    count: u32,
    base_timestamp: i64,
    max_timestamp: i64,
}

impl BatchBuilder {
    #[inline]
    pub(crate) fn count(&self) -> u32 {
        self.count
    }

    /// The size of the records so far.
    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    /// What is left of the room that came with the latest block. Past that, the block itself grows.
    #[inline]
    pub(crate) fn room(&self) -> usize {
        self.room
    }

    pub(crate) fn add_block(&mut self, block: Block, room: usize) {
        let mut filled = std::mem::replace(&mut self.block, block);
        filled.truncate(self.used);
        self.filled.extend((self.used > 0).then(|| filled.into()));
        (self.used, self.room) = (0, room);
    }

    #[inline]
    pub(crate) fn push(&mut self, sized: &SizedRecord<'_, '_>, timestamp: i64) {
        if self.count == 0 {
            (self.base_timestamp, self.max_timestamp) = (timestamp, timestamp);
        }
        self.max_timestamp = self.max_timestamp.max(timestamp);
        let timestamp_delta = timestamp.wrapping_sub(self.base_timestamp);
        let offset_delta = i64::from(self.count);
        let size =
            1 + varint_size(timestamp_delta) + varint_size(offset_delta) + sized.content_size;

        let (start, record) = (self.used, sized.record);
        let end = start + varint_size(size as i64) + size;
        if end > self.block.len() {
            self.extend_past(end);
        }
        (self.used, self.size, self.count) = (end, self.size + end - start, self.count + 1);
        self.room = self.room.saturating_sub(end - start);

        let output = &mut &mut self.block[start..end];
        put_varint(output, size as i64);
        output.put_u8(0);
        put_varint(output, timestamp_delta);
        put_varint(output, offset_delta);
        put_field(output, sized.key);
        put_field(output, sized.value);
        put_varint(output, sized.header_count);
        if sized.header_count > 0 {
            put_headers(output, record);
        }
    }

    /// Memory that has left the cache comes back much faster in one sweep than record by record,
    /// as each unlock of the accumulator waits until its record is stored.
    /// Small blocks get short sweeps, as there may be too many of them for the cache.
    #[cold]
    fn extend_past(&mut self, end: usize) {
        let capacity = self.block.capacity();
        self.block.resize((end + capacity / 8).min(capacity).max(end), 0);
    }

    pub(crate) fn seal(mut self, compression: Compression) -> SealedBatch {
        self.add_block(Block::default(), 0);
        let batch = SealedBatch {
            pieces: self.filled.into(),
            size: self.size,
            compression: Compression::None,
            count: self.count,
            base_timestamp: self.base_timestamp,
            max_timestamp: self.max_timestamp,
        };
        batch.compress(compression)
    }
}

/// A batch whose records no longer change. Its header is kept apart, as that depends on the stamp.
#[derive(Debug, Clone)]
pub(crate) struct SealedBatch {
    pieces: Arc<[Bytes]>,
    size: usize,
    compression: Compression,
    count: u32,
    base_timestamp: i64,
    max_timestamp: i64,
}

impl SealedBatch {
    /// For a batch that was sealed without compression. Records that would not shrink stay as they
    /// are, so a batch never outgrows the size that was checked.
    pub(crate) fn compress(self, compression: Compression) -> Self {
        match codec::compress(compression, &self.pieces).filter(|bytes| bytes.len() < self.size) {
            Some(bytes) => {
                Self { size: bytes.len(), pieces: [bytes.into()].into(), compression, ..self }
            }
            None => self,
        }
    }

    pub(crate) fn count(&self) -> u32 {
        self.count
    }

    pub(crate) fn size(&self) -> usize {
        HEADER_BYTES + self.size
    }

    /// The bytes that follow the header.
    pub(crate) fn pieces(&self) -> &[Bytes] {
        &self.pieces
    }

    pub(crate) fn put_header(
        &self,
        output: &mut Vec<u8>,
        stamp: Option<Stamp>,
        transactional: bool,
    ) {
        let stamp = stamp.unwrap_or(Stamp { identity: Identity::NONE, sequence: -1 });
        let start = output.len();
        output.put_i64(0); // The broker sets the base offset and the leader epoch.
        output.put_i32((self.size() - LENGTH_END) as i32);
        output.put_i32(-1);
        output.put_u8(MAGIC);
        output.put_u32(0);
        output.put_i16(self.compression as i16 | if transactional { TRANSACTIONAL } else { 0 });
        output.put_i32(self.count as i32 - 1);
        output.put_i64(self.base_timestamp);
        output.put_i64(self.max_timestamp);
        output.put_i64(stamp.identity.producer_id);
        output.put_i16(stamp.identity.epoch);
        output.put_i32(stamp.sequence);
        output.put_u32(self.count);

        let (head, checked) = output[start..].split_at_mut(CRC_END);
        let crc = self
            .pieces
            .iter()
            .fold(crc32c::crc32c(checked), |crc, piece| crc32c::crc32c_append(crc, piece));
        head[CRC_END - 4..].copy_from_slice(&crc.to_be_bytes());
    }

    /// The same records as two batches, for when a broker finds this one too large.
    pub(crate) fn halves(&self) -> Result<[Self; 2]> {
        let unlimited = Limits::default().max_decompressed_bytes(usize::MAX);
        let sealed = self.pieces.concat().into();
        let (records, _) =
            codec::decompress(self.compression, sealed, &unlimited, &Recycler::default())?;
        let mut halves = [BatchBuilder::default(), BatchBuilder::default()];
        for record in RecordViews::trusted(&records, self.base_timestamp) {
            let half = usize::from(record.offset() >= i64::from(self.count / 2));
            halves[half].push(&SizedRecord::new(&record.copy_to("")), record.timestamp());
        }
        Ok(halves.map(|half| half.seal(self.compression)))
    }
}

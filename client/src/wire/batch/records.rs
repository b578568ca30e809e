//! The records inside a batch.
//!
//! Each is: length, attributes (one unused byte), timestamp delta, offset delta, key, value, header
//! count, headers. Every number and length is a varint.

use bytes::{Buf, Bytes};

use super::corrupt;
use crate::error::Result;
use crate::primitive::{take_array, take_nullable_bytes, take_varint};
use crate::record::{Destination, Header, Headers, Record};

/// The uncompressed records of a batch, or a run of them. Their structure has been checked, so
/// reading them cannot fail.
#[derive(Debug, Clone, Default)]
pub struct BatchRecords {
    bytes: Bytes,
    count: usize,
    last_offset: i64,
    base: Base,
    block_bytes: usize,
}

/// What the deltas in a record are relative to.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Base {
    pub(super) offset: i64,
    pub(super) timestamp: i64,
    pub(super) log_append_time: Option<i64>,
}

impl BatchRecords {
    /// The batch's header gives the `base`, the highest offset and the `stated` number of records.
    pub(super) fn check(
        (bytes, block_bytes): (Bytes, usize),
        base: Base,
        highest_offset: i64,
        stated: i32,
    ) -> Result<Self> {
        let (mut input, mut count, mut last_offset) = (&bytes[..], 0, base.offset - 1);
        while !input.is_empty() {
            let record = RecordView::take(&mut input, &base)
                .filter(RecordView::has_sound_headers)
                .ok_or_else(|| corrupt(format!("its record number {count} is malformed")))?;
            if record.offset <= last_offset || record.offset > highest_offset {
                return Err(corrupt(format!("its record number {count} is out of order")));
            }
            last_offset = record.offset;
            count += 1;
        }
        if usize::try_from(stated) != Ok(count) {
            return Err(corrupt(format!("it states {stated} records, but holds {count}")));
        }
        Ok(Self { bytes, count, last_offset, base, block_bytes })
    }

    /// The memory that they were decompressed into, at most twice their size, or 0 if they were not
    /// compressed. Any run of them keeps all of it alive.
    pub(crate) fn block_bytes(&self) -> usize {
        self.block_bytes
    }

    /// The number of records.
    pub fn len(&self) -> usize {
        self.count
    }

    /// Whether there are no records.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The records in order.
    #[inline]
    pub fn iter(&self) -> RecordViews<'_> {
        RecordViews { input: &self.bytes, base: self.base }
    }

    pub(crate) fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The offset of the last record. Meaningless if there is none.
    pub(crate) fn last_offset(&self) -> i64 {
        self.last_offset
    }

    pub(crate) fn first_offset(&self) -> Option<i64> {
        self.iter().next().map(|record| record.offset)
    }

    /// Drops the records before `offset`: a broker returns whole batches, wherever the fetch starts.
    pub(crate) fn skip_to(&mut self, offset: i64) {
        let skipped = self.iter().take_while(|record| record.offset < offset);
        let (count, size) =
            skipped.fold((0, 0), |(count, size), record| (count + 1, size + record.encoded.len()));
        self.bytes.advance(size);
        self.count -= count;
    }

    /// Removes and returns the first records: at most `max_count`, and no more once `max_bytes` is
    /// reached.
    pub(crate) fn split_front(&mut self, max_count: usize, max_bytes: usize) -> Self {
        if self.count <= max_count && self.size() <= max_bytes {
            return std::mem::take(self);
        }
        let (mut input, mut last, mut count) = (&self.bytes[..], &self.bytes[..], 0);
        while count < max_count && self.size() - input.len() < max_bytes && !input.is_empty() {
            last = input;
            take_nullable_bytes(&mut input);
            count += 1;
        }
        let last_offset = RecordView::take(&mut last, &self.base).map_or(-1, |last| last.offset);
        let size = self.size() - input.len();
        self.count -= count;
        Self { bytes: self.bytes.split_to(size), count, last_offset, ..*self }
    }

    /// A run of just this record, which must be one of ours. It shares the bytes.
    pub(crate) fn only(&self, record: &RecordView<'_>) -> Self {
        let bytes = self.bytes.slice_ref(record.encoded);
        Self { bytes, count: 1, last_offset: record.offset, ..*self }
    }

    /// Copies the bytes, to let go of the larger buffer that they are a part of.
    pub(crate) fn detach(&mut self) {
        (self.bytes, self.block_bytes) = (Bytes::copy_from_slice(&self.bytes), 0);
    }
}

impl<'a> IntoIterator for &'a BatchRecords {
    type Item = RecordView<'a>;
    type IntoIter = RecordViews<'a>;

    fn into_iter(self) -> RecordViews<'a> {
        self.iter()
    }
}

/// The iterator over [`BatchRecords`].
#[derive(Debug, Clone, Default)]
pub struct RecordViews<'a> {
    input: &'a [u8],
    base: Base,
}

impl<'a> RecordViews<'a> {
    /// Over records that this library encoded itself.
    pub(super) fn trusted(input: &'a [u8], base_timestamp: i64) -> Self {
        Self { input, base: Base { timestamp: base_timestamp, ..Base::default() } }
    }
}

impl<'a> Iterator for RecordViews<'a> {
    type Item = RecordView<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<RecordView<'a>> {
        RecordView::take(&mut self.input, &self.base)
    }
}

/// One record, borrowed from its batch.
#[derive(Debug, Clone, Copy, Default)]
pub struct RecordView<'a> {
    encoded: &'a [u8],
    offset: i64,
    timestamp: i64,
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
    /// The header count, then the headers.
    headers: &'a [u8],
}

impl<'a> RecordView<'a> {
    #[inline(always)]
    fn take(input: &mut &'a [u8], base: &Base) -> Option<Self> {
        let start = *input;
        let body = &mut take_nullable_bytes(input)??;
        let [_attributes] = take_array(body)?;
        let own_timestamp = base.timestamp.wrapping_add(take_varint(body)?);
        Some(Self {
            encoded: &start[..start.len() - input.len()],
            timestamp: base.log_append_time.unwrap_or(own_timestamp),
            offset: base.offset.wrapping_add(take_varint(body)?),
            key: take_nullable_bytes(body)?,
            value: take_nullable_bytes(body)?,
            headers: body,
        })
    }

    #[inline]
    fn has_sound_headers(&self) -> bool {
        self.headers == [0] || Self::are_sound(self.headers)
    }

    fn are_sound(mut headers: &[u8]) -> bool {
        let input = &mut headers;
        take_varint(input)
            .is_some_and(|count| count >= 0 && (0..count).all(|_| Header::take(input).is_some()))
            && input.is_empty()
    }

    /// Its place in the partition.
    #[inline]
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// Its time in milliseconds since the Unix epoch, or -1 for none.
    #[inline]
    pub fn timestamp(&self) -> i64 {
        self.timestamp
    }

    /// The key, unless it is null.
    #[inline]
    pub fn key(&self) -> Option<&'a [u8]> {
        self.key
    }

    /// The value, unless it is null.
    #[inline]
    pub fn value(&self) -> Option<&'a [u8]> {
        self.value
    }

    /// The headers.
    #[inline]
    pub fn headers(&self) -> Headers<'a> {
        let mut input = self.headers;
        take_varint(&mut input);
        Headers::encoded(input)
    }

    /// The record as it is stored, from its length to its last header.
    pub fn bytes(&self) -> &'a [u8] {
        self.encoded
    }

    /// A record to write with this one's key, value, headers and time.
    #[inline]
    pub(crate) fn copy_to(&self, topic: impl Into<Destination<'a>>) -> Record<'a> {
        let record = Record::to(topic).key(self.key).value(self.value);
        record.headers(self.headers()).timestamp(self.timestamp)
    }
}

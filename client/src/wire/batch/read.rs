//! Finding batches in fetched bytes, and reading their headers.

use std::fmt;

use bytes::Bytes;

use super::records::Base;
use super::{
    BatchRecords, CODEC_BITS, CONTROL, CRC_END, HEADER_BYTES, LENGTH_END, LOG_APPEND_TIME, MAGIC,
    TRANSACTIONAL, codec, corrupt,
};
use crate::error::{Error, Result};
use crate::record::Compression;
use crate::recycle::Recycler;
use crate::wire::Limits;

/// The batches in the `Records` field of a message, or in a log segment.
///
/// A broker cuts its reply off at a byte limit, so the last batch is often incomplete. That ends the
/// iteration without an error. So does the first error, as nothing after it can be trusted.
#[derive(Debug, Clone)]
pub struct Batches {
    bytes: Bytes,
    failed: bool,
}

impl Batches {
    /// Starts at the first byte of `bytes`.
    pub fn new(bytes: Bytes) -> Self {
        Self { bytes, failed: false }
    }

    /// The bytes not yet returned as a batch.
    pub fn remainder(&self) -> &Bytes {
        &self.bytes
    }

    fn split_batch(&mut self) -> Result<Option<Batch>> {
        let Some(start) = self.bytes.first_chunk::<17>() else { return Ok(None) };
        let base_offset = i64::from_be_bytes(field(start, 0));
        let length = i32::from_be_bytes(field(start, 8));
        let refuse = |problem: String| Err(corrupt(problem).with_offset(base_offset));
        match start[16] {
            MAGIC => {}
            0 | 1 => return refuse("it has a message format from before Kafka 0.11".into()),
            magic => return refuse(format!("its magic byte is {magic}, not {MAGIC}")),
        }
        let size = usize::try_from(length).unwrap_or(0) + LENGTH_END;
        if size < HEADER_BYTES {
            return refuse(format!("its length, {length}, is less than that of a header"));
        }
        if size > self.bytes.len() {
            return Ok(None);
        }
        let last_delta = i32::from_be_bytes(field(&self.bytes, 23));
        if base_offset < 0 || last_delta < 0 || base_offset >= i64::MAX - i64::from(last_delta) {
            return refuse(format!(
                "its offsets are out of range (last offset delta {last_delta})"
            ));
        }
        Ok(Some(Batch(self.bytes.split_to(size))))
    }
}

impl Iterator for Batches {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        if self.failed {
            return None;
        }
        self.split_batch().inspect_err(|_| self.failed = true).transpose()
    }
}

/// The control record that ends a transaction in a partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Marker {
    /// The producer's records before it are void.
    Abort,
    /// The producer's records before it count.
    Commit,
}

/// A read-only view of one complete batch.
#[derive(Clone)]
pub struct Batch(Bytes);

impl Batch {
    /// The whole batch as it is stored.
    pub fn bytes(&self) -> &Bytes {
        &self.0
    }

    /// The first offset that the batch was written with.
    pub fn base_offset(&self) -> i64 {
        i64::from_be_bytes(field(&self.0, 0))
    }

    /// The last offset that the batch was written with, even if compaction has removed that record.
    pub fn last_offset(&self) -> i64 {
        self.base_offset() + i64::from(i32::from_be_bytes(field(&self.0, 23)))
    }

    /// The epoch of the leader that wrote it, or -1.
    pub fn leader_epoch(&self) -> i32 {
        i32::from_be_bytes(field(&self.0, 12))
    }

    /// The checksum that it states.
    pub fn crc(&self) -> u32 {
        u32::from_be_bytes(field(&self.0, 17))
    }

    /// The time that the records' times are stated relative to.
    pub fn base_timestamp(&self) -> i64 {
        i64::from_be_bytes(field(&self.0, 27))
    }

    /// The latest time of any record.
    pub fn max_timestamp(&self) -> i64 {
        i64::from_be_bytes(field(&self.0, 35))
    }

    /// The producer id, or -1 for a producer without idempotence.
    pub fn producer_id(&self) -> i64 {
        i64::from_be_bytes(field(&self.0, 43))
    }

    /// The producer's epoch, or -1.
    pub fn producer_epoch(&self) -> i16 {
        i16::from_be_bytes(field(&self.0, 51))
    }

    /// The sequence number that belongs to the base offset, or -1.
    pub fn base_sequence(&self) -> i32 {
        i32::from_be_bytes(field(&self.0, 53))
    }

    /// The number of records that it states.
    pub fn record_count(&self) -> i32 {
        i32::from_be_bytes(field(&self.0, 57))
    }

    /// Whether it belongs to a transaction.
    pub fn is_transactional(&self) -> bool {
        self.attributes() & TRANSACTIONAL != 0
    }

    /// Whether it holds a control record, such as a [`Marker`], in place of data.
    pub fn is_control(&self) -> bool {
        self.attributes() & CONTROL != 0
    }

    /// Whether the broker's time replaces the records' own.
    pub fn has_log_append_time(&self) -> bool {
        self.attributes() & LOG_APPEND_TIME != 0
    }

    /// The codec of its records.
    pub fn compression(&self) -> Result<Compression> {
        let number = (self.attributes() & CODEC_BITS) as usize;
        let unknown = || self.blame(corrupt(format!("its codec, number {number}, is unknown")));
        Compression::ALL.get(number).copied().ok_or_else(unknown)
    }

    /// Checks the bytes against the checksum.
    pub fn verify_crc(&self) -> Result<()> {
        let (stated, actual) = (self.crc(), crc32c::crc32c(&self.0[CRC_END..]));
        if stated == actual {
            return Ok(());
        }
        Err(self.blame(corrupt(format!("its CRC is {actual:08x}, but it states {stated:08x}"))))
    }

    /// Decompresses the records and checks their structure, but not the checksum.
    pub fn records(&self, limits: &Limits) -> Result<BatchRecords> {
        self.records_in(&Recycler::default(), limits)
    }

    /// As [`records`](Self::records), decompressed into one of the recycler's blocks.
    pub(crate) fn records_in(&self, recycler: &Recycler, limits: &Limits) -> Result<BatchRecords> {
        let base = Base {
            offset: self.base_offset(),
            timestamp: self.base_timestamp(),
            log_append_time: self.has_log_append_time().then(|| self.max_timestamp()),
        };
        codec::decompress(self.compression()?, self.0.slice(HEADER_BYTES..), limits, recycler)
            .and_then(|bytes| {
                BatchRecords::check(bytes, base, self.last_offset(), self.record_count())
            })
            .map_err(|error| self.blame(error))
    }

    /// The marker that it holds. Data batches, control batches emptied by compaction and other kinds
    /// of control record give `None`.
    pub fn marker(&self, limits: &Limits) -> Result<Option<Marker>> {
        if !self.is_control() {
            return Ok(None);
        }
        // The key is a version and a type, two bytes each.
        match self.records(limits)?.iter().next().map(|record| record.key()) {
            Some(Some([_, _, 0, 0, ..])) => Ok(Some(Marker::Abort)),
            Some(Some([_, _, 0, 1, ..])) => Ok(Some(Marker::Commit)),
            Some(Some([_, _, _, _, ..])) | None => Ok(None),
            Some(_) => Err(self.blame(corrupt("its control record has no type"))),
        }
    }

    fn attributes(&self) -> i16 {
        i16::from_be_bytes(field(&self.0, CRC_END))
    }

    fn blame(&self, error: Error) -> Error {
        error.with_offset(self.base_offset())
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("offsets", &(self.base_offset()..=self.last_offset()))
            .field("producer_id", &self.producer_id())
            .field("producer_epoch", &self.producer_epoch())
            .field("base_sequence", &self.base_sequence())
            .finish_non_exhaustive()
    }
}

fn field<const N: usize>(header: &[u8], start: usize) -> [u8; N] {
    let mut field = [0; N];
    field.copy_from_slice(&header[start..start + N]);
    field
}

//! Record batches, the unit in which Kafka stores and transfers records.
//!
//! ```text
//!  0 base offset       i64    21 attributes         i16    43 producer id     i64
//!  8 length of the rest i32   23 last offset delta  i32    51 producer epoch  i16
//! 12 leader epoch      i32    27 base timestamp     i64    53 base sequence   i32
//! 16 magic (2)         i8     35 max timestamp      i64    57 record count    i32
//! 17 CRC-32C from 21   u32                                 61 records, compressed as a whole
//! ```

mod codec;
mod filter;
mod label;
mod read;
mod records;
#[cfg(test)]
mod tests;
mod write;

pub use read::{Batch, Batches, Marker};
pub use records::{BatchRecords, RecordView, RecordViews};

pub(crate) use codec::require_codec;
pub(crate) use filter::{AbortFilter, BatchKind};
pub(crate) use write::{BatchBuilder, Identity, SealedBatch, SizedRecord, Stamp};

use crate::error::{Error, ErrorKind};

pub(crate) const HEADER_BYTES: usize = 61;
const LENGTH_END: usize = 12;
const CRC_END: usize = 21;
const MAGIC: u8 = 2;

const CODEC_BITS: i16 = 0b111;
const LOG_APPEND_TIME: i16 = 1 << 3;
const TRANSACTIONAL: i16 = 1 << 4;
const CONTROL: i16 = 1 << 5;

fn corrupt(problem: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::CorruptBatch, format!("a record batch cannot be read: {problem}"))
}

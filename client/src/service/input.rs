//! The record that a worker is given.

use std::fmt;
use std::ops::Range;

use crate::primitive::put_varint;
use crate::record::{Destination, Header, Headers, Record, TopicPartition};

/// A record for a [`Worker`](super::Worker). One that comes back from a retry topic looks as it did the
/// first time, with its own topic, offset and time.
#[derive(Clone)]
pub struct Input {
    name: TopicPartition,
    offset: i64,
    timestamp: i64,
    /// A copy, as a record that waits long must not keep a whole Fetch reply alive.
    bytes: Box<[u8]>,
    key: Option<Range<usize>>,
    value: Option<Range<usize>>,
    headers_start: usize,
}

impl Input {
    pub(super) fn new<'a>(
        (name, offset): (TopicPartition, i64),
        timestamp: i64,
        [key, value]: [Option<&[u8]>; 2],
        headers: impl Iterator<Item = Header<'a>>,
    ) -> Self {
        let mut bytes = [key.unwrap_or_default(), value.unwrap_or_default()].concat();
        let (key_end, headers_start) = (key.map_or(0, <[u8]>::len), bytes.len());
        for field in headers.flat_map(|header| [Some(header.name_bytes()), header.value()]) {
            put_varint(&mut bytes, field.map_or(-1, |field| field.len() as i64));
            bytes.extend_from_slice(field.unwrap_or_default());
        }
        let (key, value) = (key.map(|_| 0..key_end), value.map(|_| key_end..headers_start));
        Self { name, offset, timestamp, bytes: bytes.into(), key, value, headers_start }
    }

    pub(super) fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Its topic and partition.
    pub fn topic_partition(&self) -> &TopicPartition {
        &self.name
    }

    /// Its topic.
    pub fn topic(&self) -> &str {
        self.name.topic()
    }

    /// Its partition's number.
    pub fn partition(&self) -> i32 {
        self.name.partition()
    }

    /// Its place in the partition.
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// Its time in milliseconds since the Unix epoch, or -1 for none.
    pub fn timestamp(&self) -> i64 {
        self.timestamp
    }

    /// The key, unless it is null.
    pub fn key(&self) -> Option<&[u8]> {
        self.key.clone().map(|range| &self.bytes[range])
    }

    /// The value, unless it is null.
    pub fn value(&self) -> Option<&[u8]> {
        self.value.clone().map(|range| &self.bytes[range])
    }

    /// The headers.
    pub fn headers(&self) -> Headers<'_> {
        Headers::encoded(&self.bytes[self.headers_start..])
    }

    /// Topic, partition and offset, as in `orders-0-17`. It is the same each time the record is
    /// handled, so a unique column can keep a database from applying it twice.
    pub fn id(&self) -> String {
        format!("{}-{}", self.name, self.offset)
    }

    /// A record to write with the same key, value, headers and time.
    pub fn forward<'a>(&'a self, topic: impl Into<Destination<'a>>) -> Record<'a> {
        let record = Record::to(topic).key(self.key()).value(self.value());
        record.headers(self.headers()).timestamp(self.timestamp)
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(&self.id())
            .field("key", &self.key().map(String::from_utf8_lossy))
            .field("value", &self.value().map(String::from_utf8_lossy))
            .field("headers", &self.headers())
            .finish()
    }
}

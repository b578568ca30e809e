//! The record that a worker is given.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::record::{Destination, Header, Headers, Record, TopicPartition};
use crate::wire::BatchRecords;

/// So many bytes of records share an allocation, which one that waits long keeps alive.
const CHUNK_BYTES: usize = 2_048;

/// A record for a [`Worker`](super::Worker). One that comes back from a retry topic looks as it did the
/// first time, with its own topic, offset and time.
#[derive(Clone)]
pub struct Input {
    chunk: Arc<Chunk>,
    place: Place,
}

/// A copy of a few records, as one that waits must not keep a whole Fetch reply alive.
struct Chunk {
    name: TopicPartition,
    bytes: Vec<u8>,
}

#[derive(Clone)]
struct Place {
    offset: i64,
    timestamp: i64,
    /// Where the key, the value and the headers start in the chunk, and where they end.
    bounds: [u32; 4],
    is_null: [bool; 2],
    delivery_count: u16,
}

impl Chunk {
    fn push<'a>(
        &mut self,
        (offset, timestamp): (i64, i64),
        fields: [Option<&[u8]>; 2],
        headers: impl Iterator<Item = Header<'a>>,
    ) -> Place {
        let start = self.bytes.len() as u32;
        let [key_end, value_end] = fields.map(|field| {
            self.bytes.extend_from_slice(field.unwrap_or_default());
            self.bytes.len() as u32
        });
        headers.for_each(|header| header.put(&mut self.bytes));
        let bounds = [start, key_end, value_end, self.bytes.len() as u32];
        Place {
            offset,
            timestamp,
            bounds,
            is_null: fields.map(|field| field.is_none()),
            delivery_count: 1,
        }
    }
}

impl Input {
    pub(super) fn new<'a>(
        (name, offset): (TopicPartition, i64),
        timestamp: i64,
        fields: [Option<&[u8]>; 2],
        headers: impl Iterator<Item = Header<'a>>,
    ) -> Self {
        let mut chunk = Chunk { name, bytes: Vec::new() };
        let place = chunk.push((offset, timestamp), fields, headers);
        Self { chunk: chunk.into(), place }
    }

    pub(super) fn delivered(mut self, count: u16) -> Self {
        self.place.delivery_count = count;
        self
    }

    pub(super) fn copies(
        name: &TopicPartition,
        batch: &BatchRecords,
    ) -> impl Iterator<Item = Self> {
        let mut records = batch.iter().peekable();
        let chunks = std::iter::from_fn(move || {
            records.peek()?;
            let mut chunk =
                Chunk { name: name.clone(), bytes: Vec::with_capacity(CHUNK_BYTES + 256) };
            let mut places = Vec::with_capacity(32);
            while chunk.bytes.len() < CHUNK_BYTES
                && places.len() < 32
                && let Some(it) = records.next()
            {
                let fields = [it.key(), it.value()];
                places.push(chunk.push((it.offset(), it.timestamp()), fields, it.headers().iter()));
            }
            chunk.bytes.shrink_to_fit();
            let chunk = Arc::new(chunk);
            Some(places.into_iter().map(move |place| Self { chunk: chunk.clone(), place }))
        });
        chunks.flatten()
    }

    fn part(&self, parts: Range<usize>) -> &[u8] {
        &self.chunk.bytes
            [self.place.bounds[parts.start] as usize..self.place.bounds[parts.end] as usize]
    }

    pub(super) fn size(&self) -> usize {
        (self.place.bounds[3] - self.place.bounds[0]) as usize
    }

    /// Its topic and partition.
    pub fn topic_partition(&self) -> &TopicPartition {
        &self.chunk.name
    }

    /// Its topic.
    pub fn topic(&self) -> &str {
        self.chunk.name.topic()
    }

    /// Its partition's number.
    pub fn partition(&self) -> i32 {
        self.chunk.name.partition()
    }

    /// Its place in the partition.
    pub fn offset(&self) -> i64 {
        self.place.offset
    }

    /// Its time in milliseconds since the Unix epoch, or -1 for none.
    pub fn timestamp(&self) -> i64 {
        self.place.timestamp
    }

    /// How often a [share group](super::ServiceBuilder::share_group) has been given it, this time
    /// included. Other groups keep no count, and give 1.
    pub fn delivery_count(&self) -> u16 {
        self.place.delivery_count
    }

    /// The key, unless it is null.
    pub fn key(&self) -> Option<&[u8]> {
        (!self.place.is_null[0]).then(|| self.part(0..1))
    }

    /// The value, unless it is null.
    pub fn value(&self) -> Option<&[u8]> {
        (!self.place.is_null[1]).then(|| self.part(1..2))
    }

    /// The headers.
    pub fn headers(&self) -> Headers<'_> {
        Headers::encoded(self.part(2..3))
    }

    /// Topic, partition and offset, as in `orders-0-17`. It is the same each time the record is
    /// handled, so a unique column can keep a database from applying it twice.
    pub fn id(&self) -> String {
        format!("{}-{}", self.chunk.name, self.offset())
    }

    crate::codec::decoding_methods!();

    /// A record to write with the same key, value, headers and time.
    pub fn forward<'a>(&'a self, topic: impl Into<Destination<'a>>) -> Record<'a> {
        let record = Record::to(topic).key(self.key()).value(self.value());
        record.headers(self.headers()).timestamp(self.timestamp())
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

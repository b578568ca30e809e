//! What the brokers hold, and which of it counts.
//!
//! A consumer reads forwards and relies on the broker's list of aborted transactions. This has the
//! whole log, so it needs no list: a record's fate is its producer's next marker.

use std::collections::{BTreeMap, HashMap};

use super::anomaly::EntryIndex;
use crate::commands::verify::history::{Entry, Event, Topic};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Visibility {
    /// Committed, or in no transaction.
    Readable,
    Aborted,
    Open,
}

#[derive(Debug)]
pub(super) struct Stored<'a> {
    pub(super) line: EntryIndex,
    pub(super) topic: Topic,
    pub(super) partition: i32,
    pub(super) offset: i64,
    pub(super) key: Option<&'a str>,
    pub(super) value: &'a str,
    pub(super) visibility: Visibility,
    marker: Option<EntryIndex>,
}

impl Stored<'_> {
    pub(super) fn is_readable(&self) -> bool {
        self.visibility == Visibility::Readable
    }

    pub(super) fn evidence(&self) -> impl Iterator<Item = EntryIndex> + use<> {
        [self.line].into_iter().chain(self.marker)
    }

    pub(super) fn next_offset(&self) -> i64 {
        self.offset.saturating_add(1)
    }

    pub(super) fn place(&self) -> String {
        format!("{}-{}@{}", self.topic, self.partition, self.offset)
    }
}

#[derive(Debug, Default)]
pub(super) struct PartitionLog<'a> {
    records: Vec<Stored<'a>>,
    /// The indexes of the readable records.
    readable: Vec<usize>,
    /// By the offset of each record and marker.
    positions: HashMap<i64, Position>,
}

/// How many records, and how many readable ones, lie before an offset.
#[derive(Debug)]
struct Position {
    record: usize,
    readable: usize,
}

impl<'a> PartitionLog<'a> {
    pub(super) fn readable(&self) -> impl DoubleEndedIterator<Item = &Stored<'a>> {
        self.readable.iter().map(|index| &self.records[*index])
    }

    pub(super) fn at(&self, offset: i64) -> Option<&Stored<'a>> {
        let position = self.positions.get(&offset)?;
        self.records.get(position.record).filter(|record| record.offset == offset)
    }

    /// The record that a reader at this offset should get next.
    pub(super) fn readable_from(&self, offset: i64) -> Option<&Stored<'a>> {
        // Kafka leaves no offset unused. Only a service that does costs a search.
        let search = || self.readable.partition_point(|index| self.records[*index].offset < offset);
        let rank = self.positions.get(&offset).map_or_else(search, |position| position.readable);
        Some(&self.records[*self.readable.get(rank)?])
    }

    fn note_position(&mut self, offset: i64) {
        let position = Position { record: self.records.len(), readable: self.readable.len() };
        self.positions.insert(offset, position);
    }
}

#[derive(Debug, Default)]
pub(in crate::commands::verify) struct Logs<'a> {
    logs: BTreeMap<(Topic, i32), PartitionLog<'a>>,
    empty: PartitionLog<'a>,
}

impl<'a> Logs<'a> {
    pub(in crate::commands::verify) fn new(entries: &'a [Entry]) -> Self {
        let (mut logs, markers) = (BTreeMap::<_, PartitionLog<'_>>::new(), ending_markers(entries));
        for (line, entry) in entries.iter().enumerate() {
            match entry.event {
                Event::Marker { topic, partition, offset, .. } => {
                    logs.entry((topic, partition)).or_default().note_position(offset);
                }
                Event::Stored { topic, partition, offset, ref key, ref value, producer } => {
                    let marker = markers.get(&line);
                    let visibility = match (producer, marker) {
                        (None, _) | (_, Some((_, true))) => Visibility::Readable,
                        (_, Some((_, false))) => Visibility::Aborted,
                        (_, None) => Visibility::Open,
                    };
                    let log = logs.entry((topic, partition)).or_default();
                    log.note_position(offset);
                    log.readable
                        .extend((visibility == Visibility::Readable).then_some(log.records.len()));
                    let (key, marker) = (key.as_deref(), marker.map(|(line, _)| *line));
                    let record =
                        Stored { line, topic, partition, offset, key, value, visibility, marker };
                    log.records.push(record);
                }
                _ => {}
            }
        }
        Self { logs, empty: PartitionLog::default() }
    }

    pub(super) fn get(&self, topic: Topic, partition: i32) -> &PartitionLog<'a> {
        self.logs.get(&(topic, partition)).unwrap_or(&self.empty)
    }

    pub(super) fn of(&self, topic: Topic) -> impl Iterator<Item = (i32, &PartitionLog<'a>)> {
        self.logs.range((topic, i32::MIN)..=(topic, i32::MAX)).map(|(name, log)| (name.1, log))
    }

    /// Partition after partition, each in the order of its offsets.
    pub(super) fn records(&self) -> impl Iterator<Item = &Stored<'a>> {
        self.logs.values().flat_map(|log| &log.records)
    }

    /// In the same order.
    pub(super) fn readable(&self, topic: Topic) -> impl Iterator<Item = &Stored<'a>> {
        self.of(topic).flat_map(|(_, log)| log.readable())
    }

    pub(in crate::commands::verify) fn count_readable(&self, topic: Topic) -> u64 {
        self.readable(topic).count() as u64
    }

    /// For each partition, the offset that a group has committed once it has done everything.
    pub(in crate::commands::verify) fn readable_ends(&self, topic: Topic) -> Vec<(i32, i64)> {
        let end = |log: &PartitionLog<'_>| {
            log.readable().next_back().map_or(0, |last| last.next_offset())
        };
        self.of(topic).map(|(partition, log)| (partition, end(log))).collect()
    }
}

/// For each record of a transaction, the marker that ends it, and whether that commits.
fn ending_markers(entries: &[Entry]) -> HashMap<EntryIndex, (EntryIndex, bool)> {
    let (mut next, mut endings) = (HashMap::new(), HashMap::new());
    for (line, entry) in entries.iter().enumerate().rev() {
        match entry.event {
            Event::Marker { topic, partition, producer, commit, .. } => {
                next.insert((topic, partition, producer), (line, commit));
            }
            Event::Stored { topic, partition, producer: Some(producer), .. } => {
                endings.extend(next.get(&(topic, partition, producer)).map(|end| (line, *end)));
            }
            _ => {}
        }
    }
    endings
}

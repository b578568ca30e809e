//! The topic that records are written to.

use std::cell::Cell;

use anyhow::ensure;
use klamm::{Client, ConsumedRecord, Partitioner, Properties, Record, Topic};

use crate::failure::Result;
use crate::ui;

/// Enough to meet a key that another hash has placed.
const KEYS_WATCHED: u32 = 10_000;

/// A topic, and the rule for where a record from another topic goes in it.
pub(crate) struct Target {
    topic: Topic,
    partitions: i32,
    keep_partitions: bool,
}

impl Target {
    pub(crate) async fn new(client: &Client, topic: Topic, keep_partitions: bool) -> Result<Self> {
        let partitions = client.admin().describe_topic(topic.name()).await?.partitions.len();
        Ok(Self { topic, partitions: i32::try_from(partitions)?.max(1), keep_partitions })
    }

    pub(crate) fn topic(&self) -> &Topic {
        &self.topic
    }

    pub(crate) fn require(&self, partition: i32) -> Result {
        let (name, last) = (self.topic.name(), self.partitions - 1);
        ensure!(partition <= last, "topic {name} has no partition {partition}; its last is {last}");
        Ok(())
    }

    /// For records from a topic with that many partitions, or else with as many as this one.
    pub(crate) fn key_watch(&self, properties: &Properties, partitions: Option<i32>) -> KeyWatch {
        let partitioner = match properties.get("partitioner") {
            _ if self.keep_partitions || self.partitions == 1 => None,
            None | Some("murmur2" | "murmur2_random") => Some(Partitioner::Murmur2),
            Some("consistent" | "consistent_random") => Some(Partitioner::Crc32),
            Some(_) => None,
        };
        let partitions = partitions.unwrap_or(self.partitions);
        KeyWatch { partitioner, partitions, left: Cell::new(KEYS_WATCHED) }
    }

    /// The same key, value, headers and time, for this topic.
    #[inline]
    pub(crate) fn copy<'a>(&'a self, record: &ConsumedRecord<'a>) -> Record<'a> {
        self.place(record.forward(&self.topic), record.key().is_some(), record.partition())
    }

    /// A key goes where the topic's other producers put it. Records without one stay together, so
    /// that they too keep their order.
    #[inline]
    pub(super) fn place<'a>(&self, record: Record<'a>, keyed: bool, origin: i32) -> Record<'a> {
        match (self.keep_partitions, keyed) {
            (true, _) => record.partition(origin),
            (false, true) => record,
            (false, false) => record.partition(origin % self.partitions),
        }
    }
}

/// Warns once if copied keys were not placed as the copy places them, so that they change partition.
pub(crate) struct KeyWatch {
    partitioner: Option<Partitioner>,
    partitions: i32,
    left: Cell<u32>,
}

impl KeyWatch {
    #[inline]
    pub(crate) fn see(&self, key: Option<&[u8]>, origin: i32) {
        let (Some(partitioner), Some(key), left @ 1..) = (&self.partitioner, key, self.left.get())
        else {
            return;
        };
        let moves = partitioner.partition("", key, self.partitions).is_some_and(|it| it != origin);
        self.left.set(if moves { 0 } else { left - 1 });
        if moves {
            ui::warning(
                "keys change partition in this copy, as the source was partitioned in another way, \
                 such as by librdkafka's default hash; --keep-partitions keeps each record's partition",
            );
        }
    }
}

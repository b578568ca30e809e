//! The topic that records are written to.

use anyhow::ensure;
use klamm::{Client, ConsumedRecord, Record, Topic};

use crate::failure::Result;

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

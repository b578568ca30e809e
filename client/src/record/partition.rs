//! The name of one partition.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::error::Error;

/// One partition of one topic. It prints as `orders-3`, and cloning is cheap.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TopicPartition {
    pub(crate) topic: Arc<str>,
    pub(crate) partition: i32,
}

impl TopicPartition {
    /// Names a partition.
    pub fn new(topic: impl AsRef<str>, partition: i32) -> Self {
        Self { topic: topic.as_ref().into(), partition }
    }

    /// The topic's name.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The partition's number.
    pub fn partition(&self) -> i32 {
        self.partition
    }

    pub(crate) fn of(topic: &Arc<str>, partition: i32) -> Self {
        Self { topic: topic.clone(), partition }
    }

    /// Marks an error as this partition's.
    pub(crate) fn blame(&self, error: Error) -> Error {
        error.with_partition(&self.topic, self.partition)
    }
}

impl<T: AsRef<str>> From<(T, i32)> for TopicPartition {
    fn from((topic, partition): (T, i32)) -> Self {
        Self::new(topic, partition)
    }
}

impl From<&TopicPartition> for TopicPartition {
    fn from(partition: &TopicPartition) -> Self {
        partition.clone()
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.partition)
    }
}

impl fmt::Debug for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Nests per-partition entries under their topics, as every request does.
pub(crate) fn by_topic<'a, T>(
    entries: impl IntoIterator<Item = (&'a TopicPartition, T)>,
) -> impl ExactSizeIterator<Item = (&'a str, Vec<T>)> {
    let mut topics = BTreeMap::<&str, Vec<T>>::new();
    for (partition, entry) in entries {
        topics.entry(partition.topic()).or_default().push(entry);
    }
    topics.into_iter()
}

/// [`by_topic`] for a request that says nothing of a partition but its number.
pub(crate) fn numbers_by_topic<'a>(
    partitions: impl IntoIterator<Item = &'a TopicPartition>,
) -> impl Iterator<Item = (&'a str, Vec<i32>)> {
    by_topic(partitions.into_iter().map(|name| (name, name.partition)))
}

/// The way back, from one topic of a reply.
pub(crate) fn partitions_of(topic: &str, numbers: &[i32]) -> impl Iterator<Item = TopicPartition> {
    let topic = Arc::from(topic);
    numbers.iter().map(move |number| TopicPartition::of(&topic, *number))
}

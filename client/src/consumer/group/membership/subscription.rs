//! Which topics a member wants, and which there are.

use std::collections::BTreeSet;
use std::sync::Arc;

use regex_lite::Regex;

use crate::cluster::{TopicMetadata, Topics};
use crate::error::{Error, ErrorKind, Result};

pub(in crate::consumer) enum Subscription {
    Topics(Vec<Arc<str>>),
    /// Matched here under both protocols, so that it means the same in each.
    Pattern(Regex),
}

impl Subscription {
    pub(in crate::consumer) fn pattern(pattern: &str) -> Result<Self> {
        let compiled = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
        compiled.map(Self::Pattern).map_err(|error| {
            Error::config(format!("{pattern:?} is not a regular expression: {error}"))
        })
    }

    /// The topics to ask about, or `None` for all.
    pub(in crate::consumer) fn names(&self) -> Option<&[Arc<str>]> {
        match self {
            Self::Topics(names) => Some(names),
            Self::Pattern(_) => None,
        }
    }

    pub(in crate::consumer) fn covers(&self, topic: &TopicMetadata) -> bool {
        match self {
            Self::Topics(names) => names.contains(&topic.name),
            Self::Pattern(pattern) => !topic.internal && pattern.is_match(&topic.name),
        }
    }

    /// What to tell the group. Named topics count even while they are missing.
    pub(super) fn resolve(&self, existing: BTreeSet<Arc<str>>) -> BTreeSet<Arc<str>> {
        self.names().map_or(existing, |names| names.iter().cloned().collect())
    }

    /// Follows the topics that match a pattern. One that the answer says nothing sure of stays.
    pub(super) fn update(&self, topics: &mut BTreeSet<Arc<str>>, metadata: &MetadataSnapshot) {
        if let Self::Pattern(_) = self {
            topics.retain(|name| metadata.partition_count(name) != Some(0));
            let matches = metadata.existing().filter(|topic| self.covers(topic));
            topics.extend(matches.map(|topic| topic.name.clone()));
        }
    }
}

/// What the cluster has said of the watched topics.
pub(in crate::consumer) struct MetadataSnapshot(pub(in crate::consumer) Topics);

impl MetadataSnapshot {
    pub(super) fn existing(&self) -> impl Iterator<Item = &Arc<TopicMetadata>> {
        self.0.values().flatten()
    }

    /// Zero for a topic that does not exist, and `None` if the answer does not say.
    pub(super) fn partition_count(&self, name: &str) -> Option<usize> {
        match self.0.get(name) {
            Some(Ok(topic)) => Some(topic.partitions.len()),
            Some(Err(error)) => (error.kind() == ErrorKind::UnknownTopic).then_some(0),
            None => None,
        }
    }
}

//! The committed state of one partition.

use std::sync::Mutex;

use super::blob::Blob;
use super::key_map::{KeyMap, KeyRange};
use crate::cluster::TopicId;
use crate::error::Result;
use crate::task::lock;

/// A key and its new value, or none to delete it.
pub(crate) type Change = (Blob, Option<Blob>);

/// The part of the changelog that a table holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ChangelogPosition {
    pub(super) topic_id: TopicId,
    pub(super) offset: i64,
    /// In Unix milliseconds: a time at which the changelog had no later change.
    pub(super) current_at: i64,
}

pub(crate) trait Table: Send + Sync {
    fn get(&self, key: &Blob) -> Result<Option<Blob>>;

    fn first(&self, range: KeyRange<'_>) -> Result<Option<(Blob, Blob)>>;

    fn position(&self) -> Option<ChangelogPosition>;

    /// Stores all of it or nothing.
    fn write(&self, changes: Vec<Change>, position: ChangelogPosition) -> Result<()>;

    fn clear(&self) -> Result<()>;

    /// Whether a write takes too long for the executor.
    fn blocks(&self) -> bool;
}

#[derive(Default)]
pub(crate) struct MemoryTable(Mutex<(KeyMap<Blob>, Option<ChangelogPosition>)>);

impl MemoryTable {
    pub(crate) fn apply(&self, changes: Vec<Change>) {
        let (values, _) = &mut *lock(&self.0);
        for (key, value) in changes {
            match value {
                Some(value) => _ = values.insert(key, value),
                None => values.remove(&key),
            }
        }
    }
}

impl Table for MemoryTable {
    fn get(&self, key: &Blob) -> Result<Option<Blob>> {
        Ok(lock(&self.0).0.get(key).cloned())
    }

    fn first(&self, range: KeyRange<'_>) -> Result<Option<(Blob, Blob)>> {
        let (values, _) = &*lock(&self.0);
        Ok(values.first(range).map(|(key, value)| (key.clone(), value.clone())))
    }

    fn position(&self) -> Option<ChangelogPosition> {
        lock(&self.0).1
    }

    fn write(&self, changes: Vec<Change>, position: ChangelogPosition) -> Result<()> {
        self.apply(changes);
        lock(&self.0).1 = Some(position);
        Ok(())
    }

    fn clear(&self) -> Result<()> {
        *lock(&self.0) = Default::default();
        Ok(())
    }

    fn blocks(&self) -> bool {
        false
    }
}

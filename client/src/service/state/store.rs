//! Choosing where state is kept.

#[cfg(feature = "disk-store")]
use std::path::PathBuf;
use std::sync::Arc;

use super::table::{MemoryTable, Table};
use crate::error::Result;

/// Where a service keeps its state. Either way the state is safe in a changelog topic, which is named
/// `GROUP-NAME-changelog`.
#[derive(Debug, Clone)]
#[must_use]
pub struct Store {
    name: String,
    place: StorePlace,
}

#[derive(Debug, Clone)]
enum StorePlace {
    Memory,
    #[cfg(feature = "disk-store")]
    Disk {
        folder: PathBuf,
        cache_bytes: usize,
    },
}

impl Store {
    /// All of it is in memory, and each start reads the whole changelog.
    pub fn in_memory(name: impl Into<String>) -> Self {
        Self { name: name.into(), place: StorePlace::Memory }
    }

    /// It is in files in this folder, which no other instance may use, and a start reads only what the
    /// files lack. Files that are lost or damaged are rebuilt. All partitions together cache
    /// `cache_bytes` of it. It needs the cargo feature `disk-store`.
    ///
    /// The files hold only committed changes, and a start reads them once to check them. Changes go to
    /// a file every 10 s, at a deletion, or when they fill half of `cache_bytes`. The changelog makes
    /// them durable, so a crash only means that the next start reads a little more of it.
    ///
    /// A file is also rebuilt if it belongs to an earlier topic of that name, or its offset lies
    /// outside the log. So is one that is behind by more than half of the changelog's
    /// `delete.retention.ms`, as it may have missed a tombstone.
    #[cfg(feature = "disk-store")]
    pub fn on_disk(
        name: impl Into<String>,
        folder: impl Into<PathBuf>,
        cache_bytes: usize,
    ) -> Self {
        Self { name: name.into(), place: StorePlace::Disk { folder: folder.into(), cache_bytes } }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// It blocks. `file` names one of so many `partitions`.
    #[cfg_attr(not(feature = "disk-store"), allow(unused_variables))]
    pub(super) fn open(&self, file: &str, partitions: usize) -> Result<Arc<dyn Table>> {
        match &self.place {
            StorePlace::Memory => Ok(Arc::new(MemoryTable::default())),
            #[cfg(feature = "disk-store")]
            StorePlace::Disk { folder, cache_bytes } => {
                let path = folder.join(format!("{file}.redb"));
                Ok(Arc::new(super::disk::DiskTable::open(path, cache_bytes / partitions)?))
            }
        }
    }
}

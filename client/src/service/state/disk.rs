//! A table in a file of redb.
//!
//! The file has the values in the table `values`, and in `position` one row: the format's version, 1,
//! with the changelog's topic id, offset and time.

use std::error::Error as StdError;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use bytes::Bytes;
use redb::{Database, DatabaseError, Durability, ReadOnlyTable, TableDefinition};

use super::table::{Change, ChangelogPosition, KeyRange, Table};
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::task::lock;

const VERSION: u32 = 1;
const VALUES: TableDefinition<&[u8], &[u8]> = TableDefinition::new("values");
const POSITION: TableDefinition<u32, (u128, i64, i64)> = TableDefinition::new("position");

/// The changelog makes a change durable. Waiting for the disk only shortens the next restore, and
/// lets the file use freed pages again.
const SYNC_INTERVAL: Duration = Duration::from_secs(1);

type Values = ReadOnlyTable<&'static [u8], &'static [u8]>;

pub(super) struct DiskTable {
    path: PathBuf,
    /// As of the latest write. It goes before the database does.
    snapshot: Mutex<Option<(Values, Option<ChangelogPosition>)>>,
    synced: Mutex<Instant>,
    database: Database,
}

impl DiskTable {
    /// A file that cannot be read is replaced by an empty one.
    pub(super) fn open(path: PathBuf, cache_bytes: usize) -> Result<Self> {
        // redb trusts what it reads, and may panic on a damaged file.
        let checked = catch_unwind(|| Self::open_checked(&path, cache_bytes));
        let problem = match checked.unwrap_or_else(|_| Err("it is damaged".into())) {
            Ok(table) => return Ok(table),
            Err(cause)
                if matches!(cause.downcast_ref(), Some(DatabaseError::DatabaseAlreadyOpen)) =>
            {
                return Err(failure(&path, cause).hint("each instance needs a folder of its own"));
            }
            Err(cause) => cause,
        };
        tracing::warn!(?path, %problem, "the store is rebuilt");
        let _ = std::fs::remove_file(&path);
        Self::open_checked(&path, cache_bytes).map_err(|cause| failure(&path, cause))
    }

    fn open_checked(path: &Path, cache_bytes: usize) -> Result<Self, BoxError> {
        path.parent().map(std::fs::create_dir_all).transpose()?;
        let mut database = Database::builder().set_cache_size(cache_bytes).create(path)?;
        database.check_integrity()?;
        let (snapshot, synced) = (Mutex::default(), Mutex::new(Instant::now()));
        let table = Self { path: path.into(), snapshot, synced, database };
        table.change(|_| Ok(()))?;
        Ok(table)
    }

    fn change(
        &self,
        change: impl FnOnce(&redb::WriteTransaction) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        let (mut transaction, mut synced) = (self.database.begin_write()?, lock(&self.synced));
        if synced.elapsed() < SYNC_INTERVAL {
            transaction.set_durability(Durability::None);
        } else {
            *synced = Instant::now();
        }
        change(&transaction)?;
        drop((transaction.open_table(VALUES)?, transaction.open_table(POSITION)?));
        transaction.commit()?;

        let read = self.database.begin_read()?;
        let position = read.open_table(POSITION)?.get(VERSION)?.map(|row| {
            let (topic_id, offset, current_at) = row.value();
            ChangelogPosition { topic_id, offset, current_at }
        });
        *lock(&self.snapshot) = Some((read.open_table(VALUES)?, position));
        Ok(())
    }

    fn read<T>(&self, read: impl FnOnce(&Values) -> redb::Result<Option<T>>) -> Result<Option<T>> {
        let found = lock(&self.snapshot).as_ref().map_or(Ok(None), |(values, _)| read(values));
        found.map_err(|cause| failure(&self.path, cause.into()))
    }
}

fn failure(path: &Path, cause: Box<dyn StdError + Send + Sync>) -> Error {
    let problem = format!("the store {} failed: {cause}", path.display());
    Error::new(ErrorKind::Storage, problem).with_source(cause)
}

impl Table for DiskTable {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        self.read(|values| Ok(values.get(key)?.map(|value| Bytes::copy_from_slice(value.value()))))
    }

    fn first(&self, range: KeyRange<'_>) -> Result<Option<(Bytes, Bytes)>> {
        self.read(|values| {
            let first = values.range::<&[u8]>(range)?.next().transpose()?;
            let copy = Bytes::copy_from_slice;
            Ok(first.map(|(key, value)| (copy(key.value()), copy(value.value()))))
        })
    }

    fn position(&self) -> Option<ChangelogPosition> {
        lock(&self.snapshot).as_ref()?.1
    }

    fn write(&self, changes: Vec<Change>, position: ChangelogPosition) -> Result<()> {
        let ChangelogPosition { topic_id, offset, current_at } = position;
        let written = self.change(|transaction| {
            let mut values = transaction.open_table(VALUES)?;
            for (key, value) in &changes {
                match value {
                    Some(value) => drop(values.insert(&key[..], &value[..])?),
                    None => drop(values.remove(&key[..])?),
                }
            }
            transaction.open_table(POSITION)?.insert(VERSION, (topic_id, offset, current_at))?;
            Ok(())
        });
        written.map_err(|cause| failure(&self.path, cause))
    }

    fn clear(&self) -> Result<()> {
        let cleared = self.change(|transaction| {
            transaction.delete_table(VALUES)?;
            transaction.delete_table(POSITION)?;
            Ok(())
        });
        cleared.map_err(|cause| failure(&self.path, cause))
    }

    fn blocks(&self) -> bool {
        true
    }
}

//! A table in a file of redb.
//!
//! The file has the values in the table `values`, and in `position` one row: the format's version, 1,
//! with the changelog's topic id, offset and time.

use std::error::Error as StdError;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use redb::{
    Database, DatabaseError, ReadOnlyTable, ReadableDatabase, ReadableTable, TableDefinition,
};

use super::blob::Blob;
use super::key_map::{KeyMap, KeyRange};
use super::table::{Change, ChangelogPosition, Table};
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::task::lock;

const VERSION: u32 = 1;
const VALUES: TableDefinition<&[u8], &[u8]> = TableDefinition::new("values");
const POSITION: TableDefinition<u32, (u128, i64, i64)> = TableDefinition::new("position");

/// The changelog makes a change durable, and the file only shortens the next restore. So changes are
/// gathered first: a page of the file is written anew for one change as for a hundred.
const FLUSH_INTERVAL: Duration = Duration::from_secs(10);
/// About what a gathered change costs beside its bytes.
const CHANGE_OVERHEAD: usize = 150;

type Values = ReadOnlyTable<&'static [u8], &'static [u8]>;

pub(super) struct DiskTable {
    path: PathBuf,
    most_gathered: usize,
    /// It goes before the database does.
    contents: Mutex<Contents>,
    database: Database,
}

struct Contents {
    /// The file, as of the latest flush.
    values: Option<Values>,
    /// Newer than the file. A deletion is flushed at once, so that a range has none to step over.
    gathered: Arc<KeyMap<Blob>>,
    gathered_bytes: usize,
    position: Option<ChangelogPosition>,
    flushed_at: Instant,
    is_flushed: bool,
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
        let mut database = Database::builder().set_cache_size(cache_bytes / 2).create(path)?;
        database.check_integrity()?;
        let (values, gathered, gathered_bytes, position) = Default::default();
        let flushed_at = Instant::now();
        let contents =
            Contents { values, gathered, gathered_bytes, position, flushed_at, is_flushed: true }
                .into();
        let table = Self { path: path.into(), most_gathered: cache_bytes / 2, contents, database };
        table.change(|_| Ok(()))?;
        Ok(table)
    }

    /// Afterwards the file is all that there is.
    fn change(
        &self,
        change: impl FnOnce(&redb::WriteTransaction) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        let transaction = self.database.begin_write()?;
        change(&transaction)?;
        drop((transaction.open_table(VALUES)?, transaction.open_table(POSITION)?));
        transaction.commit()?;

        let read = self.database.begin_read()?;
        let position = read.open_table(POSITION)?.get(VERSION)?.map(|row| {
            let (topic_id, offset, current_at) = row.value();
            ChangelogPosition { topic_id, offset, current_at }
        });
        let (values, gathered, flushed_at) =
            (Some(read.open_table(VALUES)?), Arc::default(), Instant::now());
        let new = Contents {
            values,
            gathered,
            gathered_bytes: 0,
            position,
            flushed_at,
            is_flushed: true,
        };
        let old = std::mem::replace(&mut *lock(&self.contents), new);
        drop(old);
        Ok(())
    }

    /// Workers go on reading meanwhile.
    fn flush(&self, changes: &[Change], position: ChangelogPosition) -> Result<()> {
        let ChangelogPosition { topic_id, offset, current_at } = position;
        let gathered = lock(&self.contents).gathered.clone();
        let flushed = self.change(|transaction| {
            let mut values = transaction.open_table(VALUES)?;
            let changes = changes.iter().map(|(key, value)| (key, value.as_ref()));
            for (key, value) in
                gathered.sorted().into_iter().map(|(key, value)| (key, Some(value))).chain(changes)
            {
                match value {
                    Some(value) => drop(values.insert(&key[..], &value[..])?),
                    None => drop(values.remove(&key[..])?),
                }
            }
            transaction.open_table(POSITION)?.insert(VERSION, (topic_id, offset, current_at))?;
            Ok(())
        });
        flushed.map_err(|cause| failure(&self.path, cause))
    }

    fn read<T>(
        &self,
        contents: &Contents,
        read: impl FnOnce(&Values) -> redb::Result<Option<T>>,
    ) -> Result<Option<T>> {
        let found = contents.values.as_ref().map_or(Ok(None), read);
        found.map_err(|cause| failure(&self.path, cause.into()))
    }
}

impl Drop for DiskTable {
    fn drop(&mut self) {
        let is_flushed = lock(&self.contents).is_flushed;
        if let Some(position) = self.position().filter(|_| !is_flushed && !std::thread::panicking())
            && let Err(error) = self.flush(&[], position)
        {
            tracing::warn!(%error, "the next restore reads a little more");
        }
    }
}

fn failure(path: &Path, cause: Box<dyn StdError + Send + Sync>) -> Error {
    let problem = format!("the store {} failed: {cause}", path.display());
    Error::new(ErrorKind::Storage, problem).with_source(cause)
}

impl Table for DiskTable {
    fn get(&self, key: &Blob) -> Result<Option<Blob>> {
        let contents = lock(&self.contents);
        match contents.gathered.get(key) {
            Some(value) => Ok(Some(value.clone())),
            None => {
                self.read(&contents, |values| Ok(values.get(&key[..])?.map(|it| it.value().into())))
            }
        }
    }

    fn first(&self, range: KeyRange<'_>) -> Result<Option<(Blob, Blob)>> {
        let contents = lock(&self.contents);
        let stored = self.read(&contents, |values| {
            let first = values.range(range)?.next().transpose()?;
            Ok(first.map(|(key, value)| (Blob::from(key.value()), Blob::from(value.value()))))
        })?;
        let gathered = contents.gathered.first(range);
        let gathered = gathered.map(|(key, value)| (key.clone(), value.clone()));
        Ok(gathered.into_iter().chain(stored).min_by(|a, b| a.0.cmp(&b.0)))
    }

    fn position(&self) -> Option<ChangelogPosition> {
        lock(&self.contents).position
    }

    fn write(&self, changes: Vec<Change>, position: ChangelogPosition) -> Result<()> {
        if changes.iter().any(|(_, value)| value.is_none()) {
            return self.flush(&changes, position);
        }
        let mut guard = lock(&self.contents);
        let contents = &mut *guard;
        let gathered = Arc::make_mut(&mut contents.gathered);
        for (key, value) in changes.into_iter().filter_map(|(key, value)| Some((key, value?))) {
            let (key_bytes, value_bytes) = (key.len() + CHANGE_OVERHEAD, value.len());
            contents.gathered_bytes += key_bytes + value_bytes;
            contents.gathered_bytes -=
                gathered.insert(key, value).map_or(0, |old| key_bytes + old.len());
        }
        (contents.position, contents.is_flushed) = (Some(position), false);
        let is_due = contents.gathered_bytes > self.most_gathered
            || contents.flushed_at.elapsed() >= FLUSH_INTERVAL;
        drop(guard);
        if is_due { self.flush(&[], position) } else { Ok(()) }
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

//! The state as one record sees it.
//!
//! Records run side by side, but must behave as if they had run in order. So each notes what it reads,
//! and keeps its changes to itself. When its turn comes, its reads are checked against the state that
//! the records before it have left. If they hold, its changes are applied; if not, it runs again.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::{Bound, RangeBounds};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use smallvec::SmallVec;

use super::blob::Blob;
use super::key_map::{KeyMap, KeyRange};
use super::table::{Change, Table};
use crate::error::{Error, Result};
use crate::task::lock;

/// A value, with the number of the record that wrote it.
type WrittenValue = (u64, Option<Blob>);

/// The state of one partition number, with the changes that are not committed yet.
pub(crate) struct TaskState {
    pub(crate) table: Arc<dyn Table>,
    changelog: Arc<str>,
    layers: Mutex<Layers>,
}

#[derive(Default)]
struct Layers {
    /// From the records whose turn has come.
    applied: KeyMap<WrittenValue>,
    /// From those that have finished before their turn. The next record of a key nearly always needs
    /// just these, and would otherwise have to run twice.
    early: HashMap<Blob, WrittenValue>,
    /// Where a search has met only deleted keys, from a key up to but without another. Records that
    /// each delete the first key of a range would otherwise each step over all those before.
    gaps: BTreeMap<Blob, Blob>,
    /// Grows whenever the state changes.
    version: u64,
}

impl Layers {
    fn take_gap(&mut self, key: &Blob) -> Option<(Blob, Blob)> {
        let (start, _) =
            self.gaps.range::<Blob, _>(..=key).next_back().filter(|(_, end)| key < end)?;
        self.gaps.remove_entry(&start.clone())
    }

    /// Gaps never overlap, so that a new key has only one to split.
    fn add_gap(&mut self, start: Blob, end: Blob) {
        while let Some((inner, _)) = self.gaps.range::<Blob, _>(&start..&end).next() {
            self.gaps.remove(&inner.clone());
        }
        if start < end {
            self.gaps.insert(start, end);
        }
    }
}

fn key_after(key: &[u8]) -> Blob {
    [key, &[0]].concat()[..].into()
}

impl TaskState {
    pub(crate) fn new(table: Arc<dyn Table>, changelog: &str) -> Arc<Self> {
        Arc::new(Self { table, changelog: changelog.into(), layers: Mutex::default() })
    }

    fn get(&self, layers: &Layers, key: &Blob) -> Result<Option<Blob>> {
        layers.applied.get(key).map_or_else(|| self.table.get(key), |(_, value)| Ok(value.clone()))
    }

    /// The first key in the range. It may be one that is deleted.
    fn first(&self, layers: &Layers, range: KeyRange<'_>) -> Result<Option<Change>> {
        let applied = layers.applied.first(range);
        let applied = applied.map(|(key, (_, value))| (key.clone(), value.clone()));
        let committed = self.table.first(range)?.map(|(key, value)| (key, Some(value)));
        Ok(earlier(applied, committed))
    }

    pub(crate) fn show_early(&self, view: &State) {
        let changes = view.changes.iter().cloned();
        lock(&self.layers).early.extend(changes.map(|(key, value)| (key, (view.number, value))));
    }

    /// Applies the changes of the record whose turn it is, unless it has read what is not so.
    pub(crate) fn apply(&self, view: &State) -> Result<bool> {
        let layers = &mut *lock(&self.layers);
        for (key, _) in &view.changes {
            if layers.early.get(key).is_some_and(|(writer, _)| *writer <= view.number) {
                layers.early.remove(key);
            }
        }
        if view.version != Some(layers.version) {
            for read in &view.reads {
                let holds = match read {
                    StateRead::Key(key, value) => self.get(layers, key)? == *value,
                    StateRead::First(read) => {
                        let (from, to, found) = &**read;
                        self.first_present(layers, from.clone(), to)? == *found
                    }
                };
                if !holds {
                    return Ok(false);
                }
            }
        }
        layers.version += u64::from(!view.changes.is_empty());
        for (key, value) in &view.changes {
            if let Some((start, end)) = value.as_ref().and_then(|_| layers.take_gap(key)) {
                layers.add_gap(start, key.clone());
                layers.add_gap(key_after(key), end);
            }
            layers.applied.insert(key.clone(), (view.number, value.clone()));
        }
        Ok(true)
    }

    fn first_present(
        &self,
        layers: &mut Layers,
        mut from: Bound<Blob>,
        to: &Bound<Blob>,
    ) -> Result<Option<(Blob, Blob)>> {
        let mut gap_start = None;
        while let Some(range) = key_range(&from, to) {
            match self.first(layers, range)? {
                Some((key, Some(value))) => return Ok(Some((key, value))),
                Some((key, None)) => {
                    let (start, end) =
                        layers.take_gap(&key).unwrap_or_else(|| (key.clone(), key_after(&key)));
                    layers.add_gap(gap_start.get_or_insert(start).clone(), end.clone());
                    from = Bound::Included(end);
                }
                None => break,
            }
        }
        Ok(None)
    }

    /// Takes back every change that is not committed.
    pub(crate) fn roll_back(&self) {
        let layers = &mut *lock(&self.layers);
        *layers = Layers { version: layers.version + 1, ..Layers::default() };
    }

    /// The table has the changes of the records up to this one now.
    pub(crate) fn handle_commit(&self, number: u64) {
        let layers = &mut *lock(&self.layers);
        layers.applied.retain(|(writer, _)| *writer > number);
        layers.gaps.clear();
    }
}

/// Of two with the same key, the first wins.
fn earlier(first: Option<Change>, second: Option<Change>) -> Option<Change> {
    first.into_iter().chain(second).min_by(|a, b| a.0.cmp(&b.0))
}

fn is_within(range: KeyRange<'_>, key: &[u8]) -> bool {
    RangeBounds::<[u8]>::contains(&range, key)
}

fn key_range<'a>(from: &'a Bound<Blob>, to: &'a Bound<Blob>) -> Option<KeyRange<'a>> {
    use Bound::{Excluded, Included};
    let is_empty = match (from, to) {
        (Included(from), Included(to)) => from > to,
        (Included(from) | Excluded(from), Included(to) | Excluded(to)) => from >= to,
        _ => false,
    };
    (!is_empty).then(|| (from.as_ref().map(|key| &key[..]), to.as_ref().map(|key| &key[..])))
}

type FirstRead = (Bound<Blob>, Bound<Blob>, Option<(Blob, Blob)>);

#[derive(Clone)]
enum StateRead {
    Key(Blob, Option<Blob>),
    /// What came first between these bounds.
    First(Box<FirstRead>),
}

/// The state of a record's partition, as the records before it have left it. Keys and values are
/// bytes, and keys are sorted as bytes.
///
/// A store that cannot be read, or a value in it that cannot be decoded, stops the service, whatever the
/// worker makes of the error.
pub struct State {
    task: Option<Arc<TaskState>>,
    number: u64,
    /// The version of the state that all reads have seen, if there is one.
    version: Option<u64>,
    reads: SmallVec<[StateRead; 1]>,
    /// Sorted by key.
    pub(crate) changes: SmallVec<[Change; 1]>,
    pub(crate) error: Option<Error>,
}

impl State {
    pub(crate) fn new(task: Option<Arc<TaskState>>, number: u64) -> Self {
        let version = task.as_ref().map(|task| lock(&task.layers).version);
        Self {
            task,
            number,
            version,
            reads: SmallVec::new(),
            changes: SmallVec::new(),
            error: None,
        }
    }

    /// For a record that has failed after all. It may have done so only for a value that was not so.
    pub(crate) fn without_changes(&self) -> Self {
        Self { reads: self.reads.clone(), ..Self::new(None, self.number) }
    }

    /// The key's value, if it has one.
    pub fn get(&mut self, key: impl AsRef<[u8]>) -> Result<Option<Bytes>> {
        Ok(self.value_of(&key.as_ref().into())?.map(Bytes::from))
    }

    pub(super) fn value_of(&mut self, key: &Blob) -> Result<Option<Blob>> {
        let number = self.number;
        if let Ok(index) = self.find(key) {
            return Ok(self.changes[index].1.clone());
        }
        let (value, is_early) = self.read(|task, layers| {
            match layers.early.get(key).filter(|(writer, _)| *writer < number) {
                Some((_, value)) => Ok((value.clone(), true)),
                None => Ok((task.get(layers, key)?, false)),
            }
        })?;
        self.version.take_if(|_| is_early);
        self.reads.push(StateRead::Key(key.clone(), value.clone()));
        Ok(value)
    }

    /// Sets the key's value.
    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        self.change(key.as_ref(), Some(Blob::from(value.as_ref())));
    }

    /// Removes the key, if it is there.
    pub fn delete(&mut self, key: impl AsRef<[u8]>) {
        self.change(key.as_ref(), None);
    }

    /// The keys in the range, in order and with their values. They are read as they are iterated.
    pub fn range<K: AsRef<[u8]>>(
        &mut self,
        keys: impl RangeBounds<K>,
    ) -> impl Iterator<Item = Result<(Bytes, Bytes)>> {
        let copy = |key: &K| Blob::from(key.as_ref());
        let (mut from, to) = (Some(keys.start_bound().map(copy)), keys.end_bound().map(copy));
        std::iter::from_fn(move || {
            loop {
                match self.first(from.take()?, &to).transpose()? {
                    Ok((key, value)) => {
                        from = Some(Bound::Excluded(key.clone()));
                        let Some(value) = value else { continue };
                        return Some(Ok((key.into(), value.into())));
                    }
                    Err(error) => return Some(Err(error)),
                }
            }
        })
    }

    /// As [`range`](Self::range), for the keys that start with these bytes. With none it gives all keys.
    pub fn prefix(
        &mut self,
        prefix: impl AsRef<[u8]>,
    ) -> impl Iterator<Item = Result<(Bytes, Bytes)>> {
        let start = prefix.as_ref().to_vec();
        let last = start.iter().rposition(|byte| *byte < u8::MAX);
        let end = last.map(|last| [&start[..last], &[start[last] + 1]].concat());
        self.range::<Vec<u8>>((
            Bound::Included(start),
            end.map_or(Bound::Unbounded, Bound::Excluded),
        ))
    }

    fn first(&mut self, from: Bound<Blob>, to: &Bound<Blob>) -> Result<Option<Change>> {
        let Some(range) = key_range(&from, to) else { return Ok(None) };
        let is_before = |(key, _): &Change| !is_within((range.0, Bound::Unbounded), key);
        let own = self.changes.get(self.changes.partition_point(is_before));
        let own = own.filter(|(key, _)| is_within(range, key)).cloned();
        let found = self.read(|task, layers| task.first_present(layers, from.clone(), to))?;
        self.reads.push(StateRead::First((from, to.clone(), found.clone()).into()));
        Ok(earlier(own, found.map(|(key, value)| (key, Some(value)))))
    }

    fn change(&mut self, key: &[u8], value: Option<Blob>) {
        if self.task.is_none() {
            self.error = Some(no_store());
        }
        match self.find(key) {
            Ok(index) => self.changes[index].1 = value,
            Err(index) => self.changes.insert(index, (Blob::from(key), value)),
        }
    }

    pub(super) fn changelog(&self) -> &str {
        self.task.as_ref().map_or("", |task| &task.changelog)
    }

    fn find(&self, key: &[u8]) -> Result<usize, usize> {
        self.changes.binary_search_by(|(own, _)| own[..].cmp(key))
    }

    fn read<T>(&mut self, read: impl FnOnce(&TaskState, &mut Layers) -> Result<T>) -> Result<T> {
        let task = self.task.as_ref().ok_or_else(no_store);
        let result = task.and_then(|task| read(task, &mut lock(&task.layers)));
        result.inspect_err(|error| self.error = Some(error.clone()))
    }

    /// About the memory that it holds.
    pub(crate) fn size(&self) -> usize {
        let size = |(key, value): &Change| key.len() + value.as_ref().map_or(0, |it| it.len());
        let read = |read: &StateRead| match read {
            StateRead::Key(_, value) => value.as_ref().map_or(0, |it| it.len()),
            StateRead::First(read) => {
                size_of::<FirstRead>() + read.2.as_ref().map_or(0, |it| it.0.len() + it.1.len())
            }
        };
        let entries = self.changes.capacity() + self.reads.capacity();
        self.changes.iter().map(size).chain(self.reads.iter().map(read)).sum::<usize>()
            + entries * size_of::<StateRead>()
    }
}

fn no_store() -> Error {
    Error::config("a worker uses state, but the service has no store")
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("State").field("changes", &self.changes).finish_non_exhaustive()
    }
}

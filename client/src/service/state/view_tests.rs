//! Ranges over changes that are not committed yet.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::blob::Blob;
use super::key_map::KeyRange;
use super::table::{Change, ChangelogPosition, MemoryTable, Table};
use super::view::{State, TaskState};
use crate::error::Result;

#[test]
fn a_range_gives_what_a_plain_map_would() {
    for seed in 0..300 {
        let (mut random, table) =
            (fastrand::Rng::with_seed(seed), Arc::new(MemoryTable::default()));
        let (task, mut model) = (TaskState::new(table.clone(), ""), BTreeMap::new());
        let mut uncommitted = Vec::new();
        for number in 0..200 {
            let mut state = State::new(Some(task.clone()), number);
            // Keys such as [1] and [1, 0] have none between them.
            let [key, end] = [(); 2].map(|()| [random.u8(..8), 0][..random.usize(1..3)].to_vec());
            let (value, most) = (vec![number as u8], random.usize(..4));
            let found = state.range(&key[..]..=&end[..]).take(most).map(Result::unwrap);
            let expected = model.range(key.clone()..).filter(|(key, _)| **key <= end).take(most);
            let expected = expected.map(|(key, value)| (Vec::clone(key), Vec::clone(value)));
            assert!(found.map(|it| (it.0.to_vec(), it.1.to_vec())).eq(expected), "seed {seed}");
            if random.u8(..3) == 0 {
                state.put(&key, &value);
                model.insert(key, value);
            } else {
                state.delete(&key);
                model.remove(&key);
            }
            assert!(task.apply(&state).unwrap());
            uncommitted.extend(state.changes);
            if random.u8(..40) == 0 {
                table.apply(std::mem::take(&mut uncommitted));
                task.handle_commit(number);
            }
        }
    }
}

/// Empty, and counts how often it is searched.
#[derive(Default)]
struct CountingTable(AtomicUsize);

impl Table for CountingTable {
    fn get(&self, _: &Blob) -> Result<Option<Blob>> {
        Ok(None)
    }

    fn first(&self, _: KeyRange<'_>) -> Result<Option<(Blob, Blob)>> {
        self.0.fetch_add(1, Relaxed);
        Ok(None)
    }

    fn position(&self) -> Option<ChangelogPosition> {
        None
    }

    fn write(&self, _: Vec<Change>, _: ChangelogPosition) -> Result<()> {
        unreachable!("nothing is committed")
    }

    fn clear(&self) -> Result<()> {
        unreachable!("nothing is restored")
    }

    fn blocks(&self) -> bool {
        false
    }
}

#[test]
fn taking_the_first_key_of_a_queue_does_not_step_over_all_that_were_taken() {
    const RECORDS: u64 = 2_000;
    let table = Arc::new(CountingTable::default());
    let task = TaskState::new(table.clone(), "");
    for number in 0..RECORDS {
        let mut state = State::new(Some(task.clone()), number);
        let queue = [number as u8 % 4];
        let first = state.prefix(queue).next().transpose().unwrap();
        assert_eq!(first.is_some(), number >= 4);
        first.into_iter().for_each(|(key, _)| state.delete(key));
        state.put([&queue[..], &number.to_be_bytes()].concat(), "");
        assert!(task.apply(&state).unwrap());
    }
    assert!(table.0.load(Relaxed) < 5 * RECORDS as usize, "{:?} searches", table.0);
}

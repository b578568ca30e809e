//! The scheduler against a model that runs the same records one by one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::input::Input;
use super::scheduler::{Moment, Scheduler};
use super::settings::ServiceSettings;
use super::state::{MemoryTable, Table, TaskState};
use super::worker::{Context, Failure};
use crate::error::{Error, ErrorKind};
use crate::record::Record;

const ADD: u8 = 0;
const REMOVE: u8 = 1;
/// Sums a range of keys.
const SUM: u8 = 2;
/// Fails for good if its key's count is odd.
const PICKY: u8 = 3;
/// Changes the state, and has output that the broker refuses.
const OVERSIZED: u8 = 4;

/// The value is an operation and a state key, which need not be the record's key.
fn work(input: &Input, context: &mut Context) -> Result<(), Failure> {
    let Some(&[operation, key]) = input.value() else { panic!("{input:?}") };
    let mut count = context.state().get([key])?.map_or(0, |count| count[0]);
    match operation {
        REMOVE => context.state().delete([key]),
        SUM => {
            count =
                context.state().range([key]..=[key + 2]).fold(0, |sum, it| sum + it.unwrap().1[0])
        }
        _ => context.state().put([key], [count + 1]),
    }
    context.send(Record::to(if operation == OVERSIZED { "refused" } else { "out" }).value([count]));
    if operation == PICKY && count % 2 == 1 { Err(Failure::permanent("odd")) } else { Ok(()) }
}

/// Each record's output, or none for a dead letter, and the state at the end.
fn one_by_one(inputs: &[Input]) -> (Vec<Option<u8>>, BTreeMap<u8, u8>) {
    let mut state = BTreeMap::new();
    let output = inputs.iter().map(|input| {
        let Some(&[operation, key]) = input.value() else { panic!("{input:?}") };
        let count = state.get(&key).copied().unwrap_or(0);
        match operation {
            OVERSIZED => return None,
            PICKY if count % 2 == 1 => return None,
            SUM => return Some(state.range(key..=key + 2).map(|it| it.1).sum()),
            REMOVE => state.remove(&key),
            _ => state.insert(key, count + 1),
        };
        Some(count)
    });
    (output.collect(), state)
}

#[test]
fn records_that_run_side_by_side_leave_what_they_would_one_by_one() {
    let (mut reruns, mut most_at_once) = (0, 0);
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let inputs = Vec::from_iter((0..60).map(|offset| {
            let (key, operation) = (
                [random.u8(..6)],
                [ADD, ADD, ADD, REMOVE, SUM, PICKY, OVERSIZED][random.usize(..7)],
            );
            let value = [operation, if random.bool() { key[0] } else { random.u8(..6) }];
            Input::new((("in", 0).into(), offset), 0, [Some(&key), Some(&value)], [].into_iter())
        }));
        let settings = ServiceSettings {
            attempts: Some(u32::MAX),
            dead_letter_topic: Some("dead".into()),
            buffer_bytes: 1 << random.u32(8..20),
            ..ServiceSettings::new("test".into())
        };
        let (mut scheduler, table) =
            (Scheduler::new(Arc::new(settings), 1), Arc::new(MemoryTable::default()));
        let task = scheduler.handle_assigned().0;
        scheduler.handle_restored(task, Some(TaskState::new(table.clone(), "")));

        let mut now = Moment { instant: Instant::now(), unix_millis: 0 };
        let (mut unread, mut running, mut step) = (inputs.iter(), Vec::new(), Vec::new());
        let (mut output, mut finished) = (Vec::new(), BTreeSet::new());
        for turn in 0.. {
            assert!(turn < 100_000, "seed {seed}: it stands still");
            now.instant += Duration::from_millis(random.u64(..200));
            scheduler.handle_time(now.instant);
            match random.u8(..8) {
                0..2 if scheduler.wants_input(task, &("in", 0).into()) => {
                    unread
                        .next()
                        .into_iter()
                        .for_each(|it| scheduler.handle_input(now, task, it.clone()).unwrap());
                }
                2..5 => {
                    let Some((id, input, mut context)) = scheduler.poll_run() else { continue };
                    let is_before =
                        |it: &&Input| it.key() == input.key() && it.offset() < input.offset();
                    assert!(
                        inputs.iter().filter(is_before).all(|it| finished.contains(&it.offset())),
                        "seed {seed}"
                    );
                    reruns += usize::from(finished.contains(&input.offset()));
                    let result = work(&input, &mut context);
                    running.push((id, input, context, result));
                    most_at_once = most_at_once.max(running.len());
                }
                5..7 if !running.is_empty() => {
                    let (id, input, context, mut result) =
                        running.swap_remove(random.usize(..running.len()));
                    match random.u8(..8) {
                        0 => result = Err(Failure::passing("not now")),
                        _ => _ = finished.insert(input.offset()),
                    }
                    scheduler.handle_result(now, id, context, result).unwrap();
                }
                _ if step.is_empty() => step = scheduler.poll_step(random.usize(1..9)),
                _ => {
                    let step = std::mem::take(&mut step);
                    if let Some(refused) = step.iter().find(|it| {
                        it.effects.output.iter().next().unwrap().get_topic() == "refused"
                    }) {
                        scheduler
                            .handle_refused(
                                refused.id,
                                Error::new(ErrorKind::RecordTooLarge, "too large"),
                            )
                            .unwrap();
                    } else if random.u8(..4) > 0 {
                        for entry in &step {
                            assert_eq!(entry.offset, output.len() as i64, "seed {seed}");
                            let record = entry.effects.output.iter().next().unwrap();
                            output.push(
                                record
                                    .get_value()
                                    .filter(|_| record.get_topic() == "out")
                                    .map(|it| it[0]),
                            );
                            table.apply(entry.effects.state.changes.to_vec());
                        }
                        scheduler.handle_committed(&step);
                    }
                }
            }
            if output.len() == inputs.len() {
                break;
            }
        }
        let state = (0..6).filter_map(|key| Some((key, table.get(&[key][..].into()).unwrap()?[0])));
        assert_eq!((output, state.collect()), one_by_one(&inputs), "seed {seed}");
        assert!(scheduler.is_empty(), "seed {seed}");
    }
    assert!(reruns > 0 && most_at_once > 3, "{reruns} reruns, {most_at_once} at once");
}

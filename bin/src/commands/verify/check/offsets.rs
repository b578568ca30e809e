//! Whether committed offsets only move forwards.
//!
//! A request is measured against what was known when it was sent, so that concurrent ones are no
//! anomaly. Nor is a return to the offset of a plain commit that had no timely answer: the network
//! may deliver that one at any time, and no client can call it back.

use std::collections::HashMap;

use super::anomaly::{EntryIndex, Findings, Kind};
use super::writes::Writes;
use crate::commands::verify::history::{Entry, Event, Group, Outcome};

/// The least that a partition's committed offset can be.
#[derive(Clone, Copy, Default)]
struct Floor {
    offset: i64,
    proof: EntryIndex,
    /// How often a late commit has lowered it. What was sent before that says nothing of it now.
    lowerings: u32,
}

#[derive(Default)]
struct Floors(HashMap<Group, HashMap<i32, Floor>>);

impl Floors {
    fn of(&mut self, group: Group, partition: i32) -> &mut Floor {
        self.0.entry(group).or_default().entry(partition).or_default()
    }
}

impl Floor {
    fn raise(&mut self, seen: Self, offset: i64, proof: EntryIndex) {
        if self.lowerings == seen.lowerings && offset > self.offset {
            (self.offset, self.proof) = (offset, proof);
        }
    }
}

pub(super) fn check(entries: &[Entry], writes: &Writes<'_>, findings: &mut Findings) {
    let (mut floors, mut commits, mut fetches) =
        (Floors::default(), HashMap::new(), HashMap::new());
    let mut may_land_late: HashMap<(i32, i64), u32> = HashMap::new();
    for (line, Entry { client, event, .. }) in entries.iter().enumerate() {
        let mut report = |group: Group, partition, seen: Floor, offset, sent| {
            let (topic, from) = (group.input(), seen.offset);
            let what = format!("group {group} went from {from} to {offset} in {topic}-{partition}");
            findings.add(Kind::OffsetMovedBack, what, [seen.proof, sent, line]);
        };
        match *event {
            Event::CommitOffset { request, partition, offset } => {
                *may_land_late.entry((partition, offset)).or_default() += 1;
                let seen = *floors.of(Group::Readers, partition);
                commits.insert((client, request, partition), (line, offset, seen));
            }
            Event::CommittedOffset { request, partition } => {
                let Some((sent, offset, seen)) = commits.remove(&(client, request, partition))
                else {
                    continue;
                };
                let floor = floors.of(Group::Readers, partition);
                if offset < seen.offset {
                    report(Group::Readers, partition, seen, offset, sent);
                } else if offset >= floor.offset {
                    may_land_late.entry((partition, offset)).and_modify(|count| *count -= 1);
                    floor.raise(seen, offset, line);
                }
            }
            Event::FetchOffsets { request, group } => {
                let seen = floors.0.entry(group).or_default().clone();
                fetches.insert((client, request), (line, group, seen));
            }
            Event::FetchedOffset { request, partition, offset } => {
                let Some((sent, group, seen)) = fetches.get(&(client, request)) else { continue };
                let seen = seen.get(&partition).copied().unwrap_or_default();
                let floor = floors.of(*group, partition);
                if offset.max(0) >= seen.offset {
                    floor.raise(seen, offset, line);
                    continue;
                }
                let is_late = may_land_late.get(&(partition, offset)).is_some_and(|left| *left > 0);
                if !(is_late && *group == Group::Readers) {
                    report(*group, partition, seen, offset, *sent);
                }
                *floor = Floor { offset, proof: line, lowerings: floor.lowerings + 1 };
            }
            Event::Committed { transaction, outcome: Outcome::Done } => {
                for write in writes.of_transaction(client, transaction) {
                    let stage = Group::writing(write.topic);
                    if let (Some(stage), Some(input)) = (stage, write.input) {
                        let floor = floors.of(stage, write.partition);
                        floor.raise(*floor, input.saturating_add(1), line);
                    }
                }
            }
            _ => {}
        }
    }
}

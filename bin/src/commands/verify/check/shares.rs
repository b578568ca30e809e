//! Whether the share group accepted every readable record, got no other, and none again afterwards.

use std::collections::{BTreeMap, HashMap};

use super::anomaly::{Findings, Kind};
use super::logs::Logs;
use crate::commands::verify::history::{Entry, Event, Outcome, Topic};

pub(super) fn check(entries: &[Entry], logs: &Logs<'_>, findings: &mut Findings) {
    let (mut fetches, mut confirmed) = (HashMap::new(), BTreeMap::new());
    let (mut deliveries, mut maybe_accepted) = (HashMap::new(), Acceptances::default());
    for (line, entry @ Entry { client, event, .. }) in entries.iter().enumerate() {
        maybe_accepted.handle_entry(entry);
        match *event {
            Event::ShareFetch { request } => _ = fetches.insert((client, request), line),
            Event::Acquired { request, partition, first, last } if first <= last => {
                let asked = fetches.get(&(client, request)).copied().unwrap_or(0);
                let again = confirmed.range((partition, first)..=(partition, last));
                for ((_, offset), accepted) in again.filter(|(_, accepted)| **accepted < asked) {
                    let what = format!(
                        "{client} got source-{partition}@{offset} after its acceptance was confirmed"
                    );
                    findings.add(Kind::Duplicate, what, [*accepted, asked, line]);
                }
            }
            Event::Delivered { partition, offset, ref value, .. } => {
                deliveries.insert((partition, offset), line);
                let got = || format!("{client} was given {value} at source-{partition}@{offset}");
                match logs.get(Topic::Source, partition).at(offset) {
                    Some(stored) if stored.value != value => {
                        let what = format!("{}, which holds {}", got(), stored.value);
                        findings.add(Kind::OffsetConflict, what, [line, stored.line]);
                    }
                    Some(stored) if !stored.is_readable() => {
                        let what = format!("{}, whose transaction did not commit", got());
                        findings.add(Kind::AbortedRead, what, stored.evidence().chain([line]));
                    }
                    Some(_) => {}
                    None => findings.add(
                        Kind::LostWrite,
                        format!("{}, where the log has no record", got()),
                        [line],
                    ),
                }
            }
            Event::Accepted { partition, offset, outcome: Outcome::Done } => {
                confirmed.entry((partition, offset)).or_insert(line);
            }
            _ => {}
        }
    }
    if entries.iter().any(|entry| entry.event == Event::ShareStarted) {
        for lost in
            logs.readable(Topic::Source).filter(|it| !maybe_accepted.has(it.partition, it.offset))
        {
            let what = format!("the share group never accepted {} at {}", lost.value, lost.place());
            let delivery = deliveries.get(&(lost.partition, lost.offset)).copied();
            findings.add(Kind::SkippedRecord, what, lost.evidence().chain(delivery));
        }
    }
}

/// The records with an acceptance that the client has not called failed. A run follows the same value to
/// know when the group is done.
#[derive(Default)]
pub(in crate::commands::verify) struct Acceptances(HashMap<(i32, i64), i32>);

impl Acceptances {
    pub(in crate::commands::verify) fn handle_entry(&mut self, entry: &Entry) {
        let (place, change) = match entry.event {
            Event::Accept { partition, offset } => ((partition, offset), 1),
            Event::Accepted { partition, offset, outcome: Outcome::Failed } => {
                ((partition, offset), -1)
            }
            _ => return,
        };
        *self.0.entry(place).or_default() += change;
    }

    fn has(&self, partition: i32, offset: i64) -> bool {
        self.0.get(&(partition, offset)).is_some_and(|count| *count > 0)
    }

    pub(in crate::commands::verify) fn count_missing(&self, logs: &Logs<'_>) -> usize {
        logs.readable(Topic::Source).filter(|it| !self.has(it.partition, it.offset)).count()
    }
}

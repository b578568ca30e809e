//! Whether consumers got what the logs hold: all of it, in order, and nothing else.

use std::collections::{HashMap, HashSet};

use super::anomaly::{EntryIndex, Findings, Kind};
use super::logs::{Logs, Stored, Visibility};
use crate::commands::verify::history::{Entry, Event, Group, Topic};

pub(super) fn check(entries: &[Entry], logs: &Logs<'_>, findings: &mut Findings) {
    let mut readers = Readers::default();
    for (line, Entry { client, event, .. }) in entries.iter().enumerate() {
        let source = |partition| logs.get(Topic::Source, partition);
        match *event {
            Event::Read { group, partition, offset, ref value } => {
                let topic = group.input();
                let stored = logs.get(topic, partition).at(offset);
                let read = || format!("{client} read {value} at {topic}-{partition}@{offset}");
                match stored {
                    None => {
                        let what = format!("{}, where the log has no record", read());
                        findings.add(Kind::LostWrite, what, [line]);
                    }
                    Some(stored) if stored.value != value => {
                        let what = format!("{}, which holds {}", read(), stored.value);
                        findings.add(Kind::OffsetConflict, what, [line, stored.line]);
                    }
                    Some(stored) if stored.visibility != Visibility::Readable => {
                        let what = format!("{}, whose transaction did not commit", read());
                        findings.add(Kind::AbortedRead, what, stored.evidence().chain([line]));
                    }
                    // The others also go back, and are judged by their output.
                    Some(stored) if group == Group::Readers => {
                        readers.check_order(client, line, stored, logs, findings);
                    }
                    Some(_) => {}
                }
            }
            Event::FetchedOffset { partition, offset, .. } => {
                let start = source(partition).readable_from(offset);
                readers.starts.extend(start.map(|start| (client.as_str(), start.line)));
            }
            Event::Processed { partition, offset } => {
                readers.processed.insert((partition, offset));
            }
            Event::CommitOffset { partition, offset, .. } => {
                readers.check_commit(client, line, (partition, offset), logs, findings);
            }
            _ => {}
        }
    }
}

#[derive(Default)]
struct Readers<'a> {
    /// Each client's latest read of each partition, and the offset behind it.
    positions: HashMap<(&'a str, i32), (EntryIndex, i64)>,
    /// The records at which a client may start anew, as the group told it so.
    starts: HashSet<(&'a str, EntryIndex)>,
    processed: HashSet<(i32, i64)>,
    /// How far each partition's commits have been checked.
    checked: HashMap<i32, i64>,
}

impl<'a> Readers<'a> {
    fn check_order(
        &mut self,
        client: &'a str,
        line: EntryIndex,
        read: &Stored<'_>,
        logs: &Logs<'_>,
        findings: &mut Findings,
    ) {
        let previous = self.positions.insert((client, read.partition), (line, read.next_offset()));
        let Some((before, position)) = previous else { return };
        if self.starts.contains(&(client, read.line)) {
            return;
        }
        let due = logs.get(read.topic, read.partition).readable_from(position);
        if read.offset < position {
            let kind =
                if read.next_offset() == position { Kind::Duplicate } else { Kind::Reordering };
            let what = format!("{client} went back from offset {position} to {}", read.place());
            findings.add(kind, what, [before, line]);
        } else if let Some(due) = due.filter(|due| due.offset != read.offset) {
            let what = format!("{client} passed over {} at {}", due.value, due.place());
            findings.add(Kind::SkippedRecord, what, due.evidence().chain([before, line]));
        }
    }

    /// A commit covers only records that some member has processed by then.
    fn check_commit(
        &mut self,
        client: &str,
        line: EntryIndex,
        (partition, offset): (i32, i64),
        logs: &Logs<'_>,
        findings: &mut Findings,
    ) {
        let (log, checked) = (logs.get(Topic::Source, partition), self.checked.entry(partition));
        let checked = checked.or_default();
        while let Some(covered) = log.readable_from(*checked).filter(|it| it.offset < offset) {
            if covered.next_offset() <= *checked {
                return;
            }
            *checked = covered.next_offset();
            if !self.processed.contains(&(partition, covered.offset)) {
                let (value, place) = (covered.value, covered.place());
                let what = format!("{client} committed past {value} at {place}, yet unprocessed");
                findings.add(Kind::SkippedRecord, what, covered.evidence().chain([line]));
            }
        }
    }
}

//! Whether every client stayed alive, and the run left nothing undone.

use std::collections::{HashMap, HashSet};

use super::anomaly::{EntryIndex, Findings, Kind};
use super::logs::{Logs, Visibility};
use super::writes::Writes;
use crate::commands::verify::history::{Entry, Event, Group};

/// The clients are told to close a connection after 3 idle seconds. To the proxy it can seem idle
/// for longer, by an outage that holds its last reply (7 s), a freeze (10 s) and a slow machine.
const MAX_IDLE_MS: u64 = 25_000;

pub(super) fn check(
    entries: &[Entry],
    logs: &Logs<'_>,
    writes: &Writes<'_>,
    findings: &mut Findings,
) {
    let latest_success: HashMap<_, _> =
        writes.successful().map(|write| (write.client, write.line)).collect();
    for (line, entry) in entries.iter().enumerate() {
        match &entry.event {
            // With a deadline, it is checked as a recovery.
            Event::Healed { writers, deadline: None } => {
                for writer in writers {
                    let latest = latest_success.get(writer.as_str()).copied();
                    if latest.is_none_or(|latest| latest < line) {
                        let what = format!("{writer} wrote nothing after the faults had ended");
                        findings.add(Kind::NoProgress, what, latest.into_iter().chain([line]));
                    }
                }
            }
            Event::Crashed { process, status } => {
                findings.add(Kind::Crash, format!("{process} did not end well: {status}"), [line]);
            }
            Event::Hung { process } => {
                findings.add(Kind::NoProgress, format!("{process} never finished"), [line]);
            }
            Event::DroppedConnectionUsed { process, api, idle_ms } if *idle_ms > MAX_IDLE_MS => {
                let seconds = idle_ms / 1_000;
                let what = format!("{process} sent {api} on a connection idle for {seconds} s");
                findings.add(Kind::IdleConnection, what, [line]);
            }
            _ => {}
        }
    }

    let committed = final_offsets(entries);
    for group in Group::ALL {
        for (partition, log) in logs.of(group.input()) {
            let (proof, offset) = committed.get(&(group, partition)).copied().unzip();
            if let Some(due) = log.readable_from(offset.unwrap_or(0)) {
                let what = format!("group {group} never got past {}", due.place());
                findings.add(Kind::NoProgress, what, due.evidence().chain(proof));
            }
        }
    }

    let mut blocked = HashSet::new();
    for record in logs.records().filter(|record| record.visibility == Visibility::Open) {
        if blocked.insert((record.topic, record.partition)) {
            let what = format!("the transaction of {} never ended", record.place());
            findings.add(Kind::NoProgress, what, [record.line]);
        }
    }
}

pub(super) fn final_offsets(entries: &[Entry]) -> HashMap<(Group, i32), (EntryIndex, i64)> {
    let offsets = entries.iter().enumerate().filter_map(|(line, entry)| match entry.event {
        Event::FinalOffset { group, partition, offset } => {
            Some(((group, partition), (line, offset)))
        }
        _ => None,
    });
    offsets.collect()
}

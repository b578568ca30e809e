//! Whether every client is working again soon after a round of faults.
//!
//! Each writer must write to every partition of the source, each member must commit something that
//! it has read, and each group must do so in every partition. Only work that began after the faults
//! counts. A run follows the same value to know when its next round may begin.

use std::collections::{BTreeMap, HashMap};

use super::anomaly::{EntryIndex, Findings, Kind};
use crate::commands::verify::history::{Entry, Event, Group, Outcome, Topic};

/// A client or a group, and the partition if any one will not do.
type Duty = (String, Option<i32>);

/// The group that it is done for, if any, and the partition.
type Work = (Option<Group>, i32);

#[derive(PartialEq, Eq, Hash)]
enum Operation {
    Produce(String),
    Transaction(u64),
    OffsetCommit(u64, i32),
    Acceptance(i32, i64),
}

pub(in crate::commands::verify) struct Recovery {
    healed: EntryIndex,
    healed_at: u64,
    within_ms: u64,
    /// After how many milliseconds each was done.
    duties: BTreeMap<Duty, Option<u64>>,
    /// By client: what its operations will have shown if they succeed.
    underway: HashMap<(String, Operation), Vec<Work>>,
    first_reads: HashMap<(String, i32), i64>,
}

/// Each recovery of a history, followed until it is complete or the next one begins.
pub(in crate::commands::verify) fn recoveries(entries: &[Entry]) -> impl Iterator<Item = Recovery> {
    entries.iter().enumerate().filter_map(|(line, entry)| {
        let mut recovery = Recovery::begin(line, entry)?;
        for entry in &entries[line + 1..] {
            if recovery.took_ms().is_some() || matches!(entry.event, Event::Healed { .. }) {
                break;
            }
            recovery.handle_entry(entry);
        }
        Some(recovery)
    })
}

impl Recovery {
    /// None unless the entry ends a round of faults.
    pub(in crate::commands::verify) fn begin(line: EntryIndex, entry: &Entry) -> Option<Self> {
        let Event::Healed { writers, deadline: Some(deadline) } = &entry.event else { return None };
        let writers = writers.iter().map(|writer| (writer.clone(), deadline.partitions));
        let groups = Group::ALL.map(|group| match group {
            Group::Ledger => (name_of(group), deadline.ledger_partitions),
            _ => (name_of(group), deadline.partitions),
        });
        let everywhere = writers.chain(groups).flat_map(|(who, partitions)| {
            (0..partitions).map(move |partition| (who.clone(), Some(partition.into())))
        });
        let anywhere = deadline.members.iter().map(|member| (member.clone(), None));
        Some(Self {
            healed: line,
            healed_at: entry.at,
            within_ms: deadline.within_ms,
            duties: everywhere.chain(anywhere).map(|duty| (duty, None)).collect(),
            underway: HashMap::new(),
            first_reads: HashMap::new(),
        })
    }

    pub(in crate::commands::verify) fn handle_entry(&mut self, entry: &Entry) {
        let client = entry.client.clone();
        let succeeded = match entry.event {
            Event::Send { topic: Topic::Payments, .. } => return,
            Event::Send { ref value, topic, partition, transaction, .. } => {
                let operation = transaction
                    .map_or_else(|| Operation::Produce(value.clone()), Operation::Transaction);
                let work = self.underway.entry((client, operation)).or_default();
                return work.push((Group::writing(topic), partition));
            }
            Event::Read { group: Group::Readers | Group::Ledger, partition, offset, .. } => {
                self.first_reads.entry((client, partition)).or_insert(offset);
                return;
            }
            Event::CommitOffset { request, partition, offset } => {
                if self.has_read_before(&client, partition, offset) {
                    let work = vec![(Some(Group::Readers), partition)];
                    self.underway
                        .insert((client, Operation::OffsetCommit(request, partition)), work);
                }
                return;
            }
            Event::LedgerCommitted { partition, offset } => {
                if self.has_read_before(&client, partition, offset) {
                    self.credit(entry, (Some(Group::Ledger), partition));
                }
                return;
            }
            Event::Delivered { partition, offset, .. } => {
                self.underway.insert(
                    (client, Operation::Acceptance(partition, offset)),
                    vec![(None, partition)],
                );
                return;
            }
            Event::Accepted { partition, offset, outcome: Outcome::Done } => {
                Operation::Acceptance(partition, offset)
            }
            Event::Sent { ref value, outcome: Outcome::Done, .. } => {
                Operation::Produce(value.clone())
            }
            Event::Committed { transaction, outcome: Outcome::Done } => {
                Operation::Transaction(transaction)
            }
            Event::CommittedOffset { request, partition } => {
                Operation::OffsetCommit(request, partition)
            }
            _ => return,
        };
        for work in self.underway.remove(&(client, succeeded)).unwrap_or_default() {
            self.credit(entry, work);
        }
    }

    fn has_read_before(&self, client: &str, partition: i32, offset: i64) -> bool {
        self.first_reads.get(&(client.to_owned(), partition)).is_some_and(|first| *first < offset)
    }

    fn credit(&mut self, entry: &Entry, (group, partition): Work) {
        let whole = group.map_or_else(|| entry.client.clone(), name_of);
        for duty in [(whole, Some(partition)), (entry.client.clone(), None)] {
            if let Some(done) = self.duties.get_mut(&duty) {
                done.get_or_insert(entry.at.saturating_sub(self.healed_at));
            }
        }
    }

    /// None while somebody is not working yet.
    pub(in crate::commands::verify) fn took_ms(&self) -> Option<u64> {
        self.duties.values().try_fold(0, |slowest, done| Some(slowest.max((*done)?)))
    }

    pub(super) fn check(&self, findings: &mut Findings) {
        let seconds = |millis: u64| millis as f64 / 1_000.0;
        for ((who, partition), done) in &self.duties {
            let place = partition.map(|it| format!(" in partition {it}")).unwrap_or_default();
            let what = match *done {
                Some(millis) if millis <= self.within_ms => continue,
                Some(millis) => format!("took {:.1} s to work again{place}", seconds(millis)),
                None => format!("did not work again{place}"),
            };
            let what = format!("{who} {what}, with {} s allowed", seconds(self.within_ms));
            findings.add(Kind::NoProgress, what, [self.healed]);
        }
    }
}

fn name_of(group: Group) -> String {
    format!("group {group}")
}

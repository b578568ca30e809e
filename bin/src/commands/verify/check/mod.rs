//! The checker. It compares three accounts of a run: what the workloads meant, what the client told
//! them, and what the brokers stored. It uses nothing of the client.

mod logs;
mod offsets;
mod pipeline;
mod progress;
mod reads;
#[cfg(test)]
mod tests;
mod writes;

use serde::Serialize;

use super::history::Entry;
pub(super) use logs::Logs;
use writes::Writes;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    LostWrite,
    Duplicate,
    Reordering,
    AbortedRead,
    TornTransaction,
    FailedButWritten,
    OffsetConflict,
    UnknownRecord,
    SkippedRecord,
    OffsetMovedBack,
    NotProcessedOnce,
    NoProgress,
    Crash,
}

/// The index of an entry in the history.
type Line = usize;

#[derive(Debug)]
pub(super) struct Anomaly {
    pub(super) kind: Kind,
    pub(super) what: String,
    pub(super) evidence: Vec<Line>,
}

#[derive(Default)]
struct Findings(Vec<Anomaly>);

impl Findings {
    fn add(&mut self, kind: Kind, what: String, evidence: impl IntoIterator<Item = Line>) {
        let mut evidence = Vec::from_iter(evidence);
        evidence.sort_unstable();
        evidence.dedup();
        self.0.push(Anomaly { kind, what, evidence });
    }
}

/// Each check is one pass over the history, with look-ups in hash tables.
pub(super) fn check(entries: &[Entry]) -> Vec<Anomaly> {
    let (logs, writes) = (Logs::new(entries), Writes::new(entries));
    let mut findings = Findings::default();
    writes.check(&logs, &mut findings);
    reads::check(entries, &logs, &mut findings);
    offsets::check(entries, &writes, &mut findings);
    pipeline::check(entries, &logs, &writes, &mut findings);
    progress::check(entries, &logs, &writes, &mut findings);
    findings.0
}

//! What the checks find.

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::commands::verify) enum Kind {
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
    Misrouted,
    WrongState,
    NoProgress,
    IdleConnection,
    Crash,
}

/// The index of an entry in the history.
pub(super) type EntryIndex = usize;

#[derive(Debug)]
pub(in crate::commands::verify) struct Anomaly {
    pub(in crate::commands::verify) kind: Kind,
    pub(in crate::commands::verify) what: String,
    pub(in crate::commands::verify) evidence: Vec<EntryIndex>,
}

#[derive(Default)]
pub(super) struct Findings(pub(super) Vec<Anomaly>);

impl Findings {
    pub(super) fn add(
        &mut self,
        kind: Kind,
        what: String,
        evidence: impl IntoIterator<Item = EntryIndex>,
    ) {
        let mut evidence = Vec::from_iter(evidence);
        evidence.sort_unstable();
        evidence.dedup();
        self.0.push(Anomaly { kind, what, evidence });
    }
}

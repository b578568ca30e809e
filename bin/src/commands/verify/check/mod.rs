//! The checker. It compares three accounts of a run: what the workloads meant, what the client told
//! them, and what the brokers stored. It uses nothing of the client.

mod anomaly;
mod ledger;
mod logs;
mod offsets;
mod pipeline;
mod progress;
mod reads;
mod recovery;
mod shares;
#[cfg(test)]
mod tests;
mod writes;

use super::history::Entry;
use anomaly::Findings;
pub(super) use anomaly::{Anomaly, Kind};
pub(super) use logs::Logs;
pub(super) use recovery::{Recovery, recoveries};
pub(super) use shares::Acceptances;
use writes::Writes;

/// Each check is one pass over the history, with look-ups in hash tables.
pub(super) fn check(entries: &[Entry]) -> Vec<Anomaly> {
    let (logs, writes) = (Logs::new(entries), Writes::new(entries));
    let mut findings = Findings::default();
    writes.check(&logs, &mut findings);
    reads::check(entries, &logs, &mut findings);
    offsets::check(entries, &writes, &mut findings);
    pipeline::check(entries, &logs, &writes, &mut findings);
    ledger::check(entries, &logs, &mut findings);
    shares::check(entries, &logs, &mut findings);
    progress::check(entries, &logs, &writes, &mut findings);
    recoveries(entries).for_each(|recovery| recovery.check(&mut findings));
    findings.0
}

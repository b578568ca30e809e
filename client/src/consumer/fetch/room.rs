//! Freeing memory, so that partitions that are read slowly or not at all do not starve the others.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::consumer::budget::Budget;
use crate::consumer::lease::Lease;

/// How soon to try again. Nothing announces that a partition's reader has stalled.
pub(super) const RETRY: Duration = Duration::from_millis(250);

/// Tells whether there is room now. Bytes are dropped, to be fetched again, only if copying cannot help.
pub(super) fn make(now: Instant, leases: &[Arc<Lease>], budget: &Arc<Budget>) -> bool {
    let mut unread: usize = leases.iter().map(|lease| lease.progress().reader.unread()).sum();
    let copyable = budget.share(1);
    for lease in leases {
        if unread <= copyable || !budget.is_spent() {
            break;
        }
        unread = unread.saturating_sub(lease.progress().shed_if_unwanted(now));
    }
    // A few unread bytes can keep a whole reply alive.
    if unread <= copyable && budget.is_spent() {
        leases.iter().for_each(|lease| lease.progress().reader.detach(budget));
    }
    !budget.is_spent()
}

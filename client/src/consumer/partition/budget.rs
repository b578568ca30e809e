//! Counting the memory that fetched batches hold.
//!
//! Fetches start while at most half of `buffer_bytes` is held. The replies on their way add up to a
//! quarter, and the last quarter is for copying what is left of replies that are mostly read. A
//! fetch that asks for more than its share of the quarter holds the rest from the moment it is sent.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::sync::Notify;

use crate::metrics::Meters;

pub(crate) struct Budget {
    limit: usize,
    held: AtomicUsize,
    meters: Arc<Meters>,
    /// Wakes the fetcher, for freed memory and for any other change that lets it fetch.
    pub(crate) fetcher: Notify,
}

impl Budget {
    pub(crate) fn new(limit: usize, meters: Arc<Meters>) -> Arc<Self> {
        Arc::new(Self { limit, held: AtomicUsize::new(0), meters, fetcher: Notify::new() })
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.spare().is_none()
    }

    /// How much more can be held before it is spent.
    pub(crate) fn spare(&self) -> Option<usize> {
        (self.limit / 2).checked_sub(self.held.load(SeqCst))
    }

    pub(crate) fn quarter(&self) -> usize {
        (self.limit / 4).max(1)
    }

    pub(crate) fn charge(self: &Arc<Self>, bytes: usize) -> Arc<Charge> {
        self.held.fetch_add(bytes, SeqCst);
        self.meters.consumer_buffer_bytes.add(bytes);
        Arc::new(Charge { bytes, budget: self.clone() })
    }
}

/// One allocation. All partitions of a reply share it, so it counts in full until the last lets go.
pub(crate) struct Charge {
    bytes: usize,
    pub(super) budget: Arc<Budget>,
}

impl Drop for Charge {
    fn drop(&mut self) {
        let budget = &self.budget;
        budget.meters.consumer_buffer_bytes.subtract(self.bytes);
        let was_spent = budget.held.fetch_sub(self.bytes, SeqCst) > budget.limit / 2;
        if was_spent {
            budget.fetcher.notify_one();
        }
    }
}

//! Counting the memory that prefetched bytes hold.
//!
//! Fetches start while at most half of the buffer is held. The replies on their way add up to a
//! quarter, and the last quarter is for copying what is left of replies that are mostly read.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::sync::Notify;

use crate::metrics::Meters;

pub(super) struct Budget {
    limit: usize,
    held: AtomicUsize,
    meters: Arc<Meters>,
    /// Wakes the fetcher, for freed memory and for any other change that lets it fetch.
    pub(super) fetcher: Notify,
}

impl Budget {
    pub(super) fn new(limit: usize, meters: Arc<Meters>) -> Arc<Self> {
        Arc::new(Self { limit, held: AtomicUsize::new(0), meters, fetcher: Notify::new() })
    }

    pub(super) fn is_spent(&self) -> bool {
        self.held.load(SeqCst) > self.limit / 2
    }

    /// An equal part of a quarter of the buffer.
    pub(super) fn share(&self, among: usize) -> usize {
        (self.limit / 4 / among.max(1)).max(1)
    }

    pub(super) fn charge(self: &Arc<Self>, bytes: usize) -> Arc<Charge> {
        self.held.fetch_add(bytes, SeqCst);
        self.meters.consumer_buffer_bytes.add(bytes);
        Arc::new(Charge { bytes, budget: self.clone() })
    }
}

/// One allocation. All partitions of a reply share it, so it counts in full until the last lets go.
pub(super) struct Charge {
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

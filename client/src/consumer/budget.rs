//! Counting the memory that prefetched bytes hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::sync::Notify;

use crate::metrics::Meters;

pub(super) struct Budget {
    held: AtomicUsize,
    meters: Arc<Meters>,
    /// Wakes the fetcher, for freed memory and for any other change that lets it fetch.
    pub(super) fetcher: Notify,
}

impl Budget {
    pub(super) fn new(meters: Arc<Meters>) -> Arc<Self> {
        Arc::new(Self { held: AtomicUsize::new(0), meters, fetcher: Notify::new() })
    }

    pub(super) fn held(&self) -> usize {
        self.held.load(Relaxed)
    }

    pub(super) fn charge(self: &Arc<Self>, bytes: usize) -> Arc<Charge> {
        self.held.fetch_add(bytes, Relaxed);
        self.meters.consumer_buffer_bytes.add(bytes);
        Arc::new(Charge { bytes, budget: self.clone() })
    }
}

/// One allocation. All partitions of a reply share it, so it counts in full until the last lets go.
pub(super) struct Charge {
    bytes: usize,
    budget: Arc<Budget>,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.held.fetch_sub(self.bytes, Relaxed);
        self.budget.meters.consumer_buffer_bytes.subtract(self.bytes);
        self.budget.fetcher.notify_one();
    }
}

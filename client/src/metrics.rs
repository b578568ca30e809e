//! Counters that cost one atomic addition per batch or request.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

#[derive(Debug, Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub(crate) fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Relaxed);
    }

    pub(crate) fn subtract(&self, amount: usize) {
        self.0.fetch_sub(amount as u64, Relaxed);
    }

    fn read(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Timer {
    count: Counter,
    total_micros: Counter,
    max_micros: Counter,
}

impl Timer {
    pub(crate) fn record(&self, elapsed: Duration) {
        let micros = elapsed.as_micros() as u64;
        self.count.add(1);
        self.total_micros.0.fetch_add(micros, Relaxed);
        self.max_micros.0.fetch_max(micros, Relaxed);
    }

    fn read(&self) -> Latency {
        Latency {
            count: self.count.read(),
            total: Duration::from_micros(self.total_micros.read()),
            max: Duration::from_micros(self.max_micros.read()),
        }
    }
}

/// How long something took, over all the times that it happened.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Latency {
    /// How often it happened.
    pub count: u64,
    /// The sum of its durations.
    pub total: Duration,
    /// The longest one.
    pub max: Duration,
}

impl Latency {
    /// The mean duration, or zero if it never happened.
    pub fn mean(&self) -> Duration {
        self.total.div_f64(self.count.max(1) as f64)
    }
}

macro_rules! metrics {
    ($($(#[$doc:meta])+ $name:ident: $live:ident => $value:ident,)+) => {
        #[derive(Debug, Default)]
        pub(crate) struct Meters {
            $(pub(crate) $name: $live,)+
        }

        /// A snapshot of the work of a client and of everything built from it. Counts run from the
        /// client's start; subtract two snapshots for a rate.
        #[derive(Debug, Clone, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Metrics {
            $($(#[$doc])+ pub $name: $value,)+
            /// Times that a group gave partitions to a consumer, or took some.
            #[doc(alias = "rebalances")]
            pub assignment_changes: u64,
        }

        impl Meters {
            pub(crate) fn snapshot(&self) -> Metrics {
                let read = Metrics { $($name: self.$name.read(),)+ assignment_changes: 0 };
                Metrics { assignment_changes: read.handovers, ..read }
            }
        }
    };
}

metrics! {
    /// Records that a broker has acknowledged.
    records_produced: Counter => u64,
    /// Records whose delivery failed.
    records_failed: Counter => u64,
    /// Records handed to the application.
    records_consumed: Counter => u64,
    /// Bytes of requests.
    bytes_sent: Counter => u64,
    /// Bytes of replies.
    bytes_received: Counter => u64,
    /// Connections that were set up.
    connections: Counter => u64,
    /// Failed attempts that were to be repeated.
    retries: Counter => u64,
    /// Transactions that committed.
    transactions_committed: Counter => u64,
    /// Transactions that were aborted.
    transactions_aborted: Counter => u64,
    /// The same as [`assignment_changes`](Self::assignment_changes), under its older name.
    handovers: Counter => u64,
    /// The memory that producers' batches hold now.
    producer_buffer_bytes: Counter => u64,
    /// The memory that consumers' prefetched batches hold now.
    consumer_buffer_bytes: Counter => u64,
    /// The offsets between consumers' positions and the ends of their partitions now.
    lag: Counter => u64,
    /// From sending a request to its reply. Fetch and JoinGroup, which wait on purpose, are left out.
    request_latency: Timer => Latency,
    /// From asking for a commit, of a transaction or of offsets, to its success.
    commit_latency: Timer => Latency,
    /// The pauses that brokers imposed for a quota.
    throttling: Timer => Latency,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn assignment_changes_are_counted_under_both_names() {
        let meters = Meters::default();
        meters.handovers.add(2);
        let metrics = meters.snapshot();
        assert_eq!((metrics.assignment_changes, metrics.handovers), (2, 2));
    }
}

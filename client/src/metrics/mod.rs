//! Counters that cost one atomic addition per batch or request.

#[cfg_attr(not(feature = "metrics"), path = "absent.rs")]
mod facade;
#[cfg(feature = "metrics-push")]
pub(crate) mod otlp;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use facade::Facade;
pub(crate) use facade::Series;

#[derive(Debug, Default)]
pub(crate) struct Counter(AtomicU64, Series);

impl Counter {
    fn new(series: Series) -> Self {
        Self(AtomicU64::new(0), series)
    }

    #[inline]
    pub(crate) fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Relaxed);
        self.1.add(amount);
    }

    pub(crate) fn subtract(&self, amount: usize) {
        self.0.fetch_sub(amount as u64, Relaxed);
        self.1.add(amount.wrapping_neg());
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
    series: Series,
}

impl Timer {
    fn new(series: Series) -> Self {
        Self { series, ..Self::default() }
    }

    pub(crate) fn record(&self, elapsed: Duration) {
        let micros = elapsed.as_micros() as u64;
        self.series.record(elapsed);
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
    ($(#[doc = $doc:literal] $name:ident: $live:ident => $value:ident $(, $kind:ident $series:literal)?;)+) => {
        #[derive(Debug)]
        pub(crate) struct Meters {
            /// For the series that have labels of their own.
            pub(crate) facade: Facade,
            $(pub(crate) $name: $live,)+
        }

        /// A snapshot of the work of a client and of everything built from it. Counts run from the
        /// client's start; subtract two snapshots for a rate.
        #[derive(Debug, Clone, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Metrics {
            $(#[doc = $doc] pub $name: $value,)+
            /// Times that a group gave partitions to a consumer, or took some.
            #[doc(alias = "rebalances")]
            pub assignment_changes: u64,
        }

        impl Meters {
            pub(crate) fn new(client_id: &str) -> Self {
                let facade = Facade::new(client_id);
                let or_none = |series: Option<Series>| series.unwrap_or_default();
                Self { $($name: $live::new(or_none(None$(.or(Some(facade.$kind($series, $doc.trim()))))?)),)+ facade }
            }

            pub(crate) fn snapshot(&self) -> Metrics {
                let read = Metrics { $($name: self.$name.read(),)+ assignment_changes: 0 };
                Metrics { assignment_changes: read.handovers, ..read }
            }
        }
    };
}

metrics! {
    /// Records that a broker has acknowledged.
    records_produced: Counter => u64;
    /// Records whose delivery failed.
    records_failed: Counter => u64;
    /// Records handed to the application.
    records_consumed: Counter => u64;
    /// Bytes of requests.
    bytes_sent: Counter => u64, counter "klamm.sent.bytes";
    /// Bytes of replies.
    bytes_received: Counter => u64, counter "klamm.received.bytes";
    /// Connections that were set up.
    connections: Counter => u64, counter "klamm.connections";
    /// Failed attempts that were to be repeated.
    retries: Counter => u64, counter "klamm.retries";
    /// Transactions that committed.
    transactions_committed: Counter => u64, counter "klamm.transactions.committed";
    /// Transactions that were aborted.
    transactions_aborted: Counter => u64, counter "klamm.transactions.aborted";
    /// Times that a group gave or took partitions: `assignment_changes`, under its older name.
    handovers: Counter => u64, counter "klamm.assignment.changes";
    /// The memory that producers' batches hold now.
    producer_buffer_bytes: Counter => u64, gauge "klamm.producer.buffer.bytes";
    /// The memory that consumers' prefetched batches hold now.
    consumer_buffer_bytes: Counter => u64, gauge "klamm.consumer.buffer.bytes";
    /// The offsets between consumers' positions and the ends of their partitions now.
    lag: Counter => u64, gauge "klamm.consumer.lag";
    /// From sending a request to its reply. Fetches and JoinGroup, which wait on purpose, are left out.
    request_latency: Timer => Latency;
    /// From asking for a commit, of a transaction or of offsets, to its success.
    commit_latency: Timer => Latency, operation_time "commit";
    /// The pauses that brokers imposed for a quota.
    throttling: Timer => Latency, histogram "klamm.throttle.duration";
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn assignment_changes_are_counted_under_both_names() {
        let meters = Meters::new("test");
        meters.handovers.add(2);
        let metrics = meters.snapshot();
        assert_eq!((metrics.assignment_changes, metrics.handovers), (2, 2));
    }
}

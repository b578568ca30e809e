//! How many bytes a Fetch asks for.
//!
//! Small replies cost the least CPU and memory. But a partition is in one fetch at a time, so a backlog
//! moves only as fast as a reply's size over the round trip. A partition gets more than usual only while the
//! application keeps up with it, as one that is read slowly would keep the memory from the others.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::config::ConsumerConfig;

/// Enough that the transfer of a reply takes longer than the wait for it, on any usual network.
const BYTES_PER_MILLISECOND: usize = 2 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct FetchSize {
    pub(super) max_bytes: usize,
    pub(super) partition_bytes: usize,
    /// What it takes of the budget's spare memory until the reply has come.
    pub(super) reserved: usize,
}

pub(super) struct FetchSizer {
    /// For a broker nearby, and at the most.
    max_bytes: [usize; 2],
    partition_bytes: [usize; 2],
    /// For the replies of all brokers together.
    in_flight_bytes: usize,
}

fn bytes_for(round_trip: Duration) -> usize {
    (round_trip.as_secs_f64() * 1e3 * BYTES_PER_MILLISECOND as f64) as usize
}

impl FetchSizer {
    pub(super) fn new(config: &ConsumerConfig, in_flight_bytes: usize) -> Self {
        // No one partition may take most of a small buffer.
        let partition_bytes = config.partition_fetch_bytes().min(in_flight_bytes.div_ceil(2));
        Self {
            max_bytes: [config.fetch_max_bytes(), config.fetch_max_bytes.unwrap_or(usize::MAX)],
            partition_bytes: [partition_bytes, config.partition_fetch_bytes.unwrap_or(usize::MAX)],
            in_flight_bytes,
        }
    }

    /// For one of so many brokers. It has a backlog in so many partitions, of each of which the
    /// application can read so many bytes.
    pub(super) fn size(
        &self,
        (brokers, spare): (usize, usize),
        round_trip: Duration,
        (backlogs, readable): (usize, usize),
    ) -> FetchSize {
        let share = (self.in_flight_bytes / brokers).max(1);
        let each = readable.clamp(self.partition_bytes[0], self.partition_bytes[1]);
        let wanted = bytes_for(round_trip).min(each.saturating_mul(backlogs));
        let grown = wanted.min(share + spare / brokers).min(self.max_bytes[1]);
        let max_bytes = grown.max(share.min(self.max_bytes[0]));
        FetchSize {
            max_bytes,
            partition_bytes: self.partition_bytes[0].max(grown / backlogs.max(1)),
            reserved: max_bytes.saturating_sub(share),
        }
    }

    /// With so many bytes waiting, one of so many partitions needs no fetch yet. Where it lies in this
    /// range depends on how much of it the application can read.
    pub(super) fn enough(&self, partitions: usize, round_trip: Duration) -> RangeInclusive<usize> {
        let share = |bytes: usize, partition_bytes: usize| {
            (bytes / partitions.max(1)).min(partition_bytes.saturating_mul(2)).max(1)
        };
        let nearby = share(self.in_flight_bytes / 2, self.partition_bytes[0]);
        let distant = bytes_for(round_trip).min(2 * self.in_flight_bytes);
        nearby..=nearby.max(share(distant, self.partition_bytes[1]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn mib(
        config: &ConsumerConfig,
        room: (usize, usize),
        micros: u64,
        backlogs: usize,
    ) -> [usize; 3] {
        let sizer = FetchSizer::new(config, 8 * MIB);
        let size = sizer.size(
            (room.0, room.1 * MIB),
            Duration::from_micros(micros),
            (backlogs, usize::MAX),
        );
        [size.max_bytes, size.partition_bytes, size.reserved].map(|bytes| bytes / MIB)
    }

    #[test]
    fn only_a_backlog_on_a_distant_broker_gets_more_and_only_within_the_budget() {
        let config = &ConsumerConfig::default();
        assert_eq!(mib(config, (1, 16), 300, 1), [4, 1, 0]);
        assert_eq!(mib(config, (1, 16), 70_000, 0), [4, 1, 0]);
        assert_eq!(mib(config, (1, 16), 3_000, 1), [6, 6, 0]);
        assert_eq!(mib(config, (1, 16), 70_000, 12), [24, 2, 16]);
        assert_eq!(mib(config, (1, 0), 70_000, 12), [8, 1, 0]);
        assert_eq!(mib(config, (4, 16), 70_000, 3), [6, 2, 4]);
    }

    #[test]
    fn a_partition_gets_no_more_than_the_application_has_shown_that_it_reads() {
        let sizer = FetchSizer::new(&ConsumerConfig::default(), 8 * MIB);
        let size = |readable| sizer.size((1, 16 * MIB), Duration::from_millis(70), (2, readable));
        assert_eq!([0, 4 * MIB].map(|it| size(it).partition_bytes), [MIB, 4 * MIB]);
    }

    #[test]
    fn a_limit_that_is_given_holds_at_any_distance() {
        let config = ConsumerConfig { fetch_max_bytes: Some(2 * MIB), ..Default::default() };
        assert_eq!(mib(&config, (1, 16), 70_000, 1), [2, 2, 0]);
        let config = ConsumerConfig { partition_fetch_bytes: Some(MIB), ..Default::default() };
        assert_eq!(mib(&config, (1, 16), 70_000, 12), [12, 1, 4]);
    }
}

//! How much may be buffered while a broker throttles the producer.
//!
//! A buffer of 32 MiB takes minutes to leave under a small quota. So while brokers throttle, it may
//! hold only as much as has left in the last quarter of the time that a record has.

use std::time::Duration;

use tokio::time::Instant;

#[derive(Debug)]
pub(super) struct QuotaAllowance {
    window: Duration,
    /// Enough to keep a request on its way.
    least: usize,
    /// The memory of the batches that were written, in the previous half window and in this one.
    written: [usize; 2],
    half_ends: Instant,
    throttled_until: Option<Instant>,
}

impl QuotaAllowance {
    pub(super) fn new(now: Instant, patience: Duration, least: usize) -> Self {
        Self { window: patience / 4, least, written: [0; 2], half_ends: now, throttled_until: None }
    }

    pub(super) fn handle_written(&mut self, now: Instant, memory: usize) {
        if now >= self.half_ends {
            let is_adjacent = now < self.half_ends + self.window / 2;
            self.written = [if is_adjacent { self.written[1] } else { 0 }, 0];
            self.half_ends = now + self.window / 2;
        }
        self.written[1] = self.written[1].saturating_add(memory);
    }

    pub(super) fn handle_throttle(&mut self, until: Instant) {
        self.throttled_until = self.throttled_until.max(Some(until));
    }

    /// When the latest pause ends or ended.
    pub(super) fn throttled_until(&self) -> Option<Instant> {
        self.throttled_until
    }

    pub(super) fn memory(&self, now: Instant) -> usize {
        let written = self.written[0].saturating_add(self.written[1]);
        self.wake_at(now).map_or(usize::MAX, |_| written.max(self.least))
    }

    /// When the limit is lifted. A broker lets a burst through after each pause, so that is later.
    pub(super) fn wake_at(&self, now: Instant) -> Option<Instant> {
        self.throttled_until.map(|until| until + 4 * self.window).filter(|end| *end > now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_allowed_under_a_quota_leaves_in_time_and_the_limit_ends_with_it() {
        for seed in 0..100 {
            let (mut rng, mut now) = (fastrand::Rng::with_seed(seed), Instant::now());
            let (patience, rate) = (Duration::from_secs(120), rng.usize(10_000..10_000_000));
            let mut quota = QuotaAllowance::new(now, patience, 1000);
            assert_eq!(quota.memory(now), usize::MAX);
            for _ in 0..200 {
                let seconds = rng.usize(1..10);
                quota.handle_written(now, rate * seconds);
                quota.handle_throttle(now + Duration::from_secs(seconds as u64));
                assert!((rate..=rate * 60).contains(&quota.memory(now)), "seed {seed}");
                now += Duration::from_secs(seconds as u64);
            }
            assert_eq!(quota.memory(quota.wake_at(now).unwrap()), usize::MAX);
        }
    }
}

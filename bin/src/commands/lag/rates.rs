//! How fast partitions are written and read, from the looks so far.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use klamm::TopicPartition;

use super::Row;

/// Consumers commit every few seconds, so between two looks a rate would jump from zero to double.
const WINDOW: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Rates {
    samples: HashMap<(String, TopicPartition), VecDeque<Sample>>,
    last_look: Option<Instant>,
}

#[derive(Clone, Copy)]
struct Sample {
    at: Instant,
    end: i64,
    /// The end less the lag, which also serves a share group.
    done: i64,
}

/// In offsets a second.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Speed {
    pub(super) written: f64,
    pub(super) read: f64,
}

impl Rates {
    /// Drops the rows that the last look did not have.
    pub(super) fn forget_unseen(&mut self, now: Instant) {
        let last_look = self.last_look.replace(now);
        self.samples.retain(|_, samples| samples.back().map(|sample| sample.at) == last_look);
    }

    pub(super) fn see(&mut self, row: &Row, at: Instant) -> Option<Speed> {
        let end = row.progress.watermarks.as_ref().ok()?.high;
        let sample = Sample { at, end, done: end - row.progress.lag()? as i64 };
        speed(self.samples.entry((row.group.clone(), row.partition.clone())).or_default(), sample)
    }
}

fn speed(samples: &mut VecDeque<Sample>, new: Sample) -> Option<Speed> {
    // The group was moved back, or the topic is another one.
    if samples.back().is_some_and(|last| new.end < last.end || new.done < last.done) {
        samples.clear();
    }
    while samples.get(1).is_some_and(|second| new.at - second.at >= WINDOW) {
        samples.pop_front();
    }
    let first = samples.front().copied();
    samples.push_back(new);
    first.filter(|first| first.at < new.at).map(|first| {
        let rate = |offsets: i64| offsets as f64 / (new.at - first.at).as_secs_f64();
        Speed { written: rate(new.end - first.end), read: rate(new.done - first.done) }
    })
}

impl Speed {
    /// `None` for a group that does not gain.
    pub(super) fn millis_to_catch_up(self, lag: u64) -> Option<u64> {
        let gain = self.read - self.written;
        (gain > 0.0).then(|| (lag as f64 / gain * 1000.0) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_span_the_window_and_start_anew_after_a_seek() {
        let (start, mut samples) = (Instant::now(), VecDeque::new());
        let mut look = |seconds, end, done| {
            speed(&mut samples, Sample { at: start + Duration::from_secs(seconds), end, done })
        };
        assert_eq!(look(0, 1000, 0), None);
        assert_eq!(look(10, 1100, 0), Some(Speed { written: 10.0, read: 0.0 }));
        let gaining = look(40, 1400, 900).unwrap();
        assert_eq!(gaining, Speed { written: 10.0, read: 30.0 });
        assert_eq!(gaining.millis_to_catch_up(500), Some(25_000));
        assert_eq!(look(50, 1500, 0), None);
        assert_eq!(look(60, 1600, 50).unwrap().millis_to_catch_up(1550), None);
    }
}

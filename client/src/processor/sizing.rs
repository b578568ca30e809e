//! How many records a transaction can hold and still commit well within its timeout.
//!
//! A quota holds a commit up for as long as its output needs, which less output mends. But a commit has
//! a fixed cost too, so only one that nears the timeout says anything about size.

use std::time::Duration;

#[derive(Debug)]
pub(crate) struct StepSizer {
    most: usize,
    transaction_timeout: Duration,
    records: usize,
}

impl StepSizer {
    pub(crate) fn new(most: usize, transaction_timeout: Duration) -> Self {
        Self { most, transaction_timeout, records: most }
    }

    pub(crate) fn records(&self) -> usize {
        self.records
    }

    /// A broker lets a burst through before its quota bites, so a quick commit earns only a little more.
    pub(crate) fn handle_commit(&mut self, records: usize, took: Duration) {
        let half = self.transaction_timeout / 2;
        self.records = match took >= half && records > 0 {
            true => records_within(half, records, took).min(self.records),
            false => self.records.saturating_add(self.records.div_ceil(8)).min(self.most),
        };
    }

    /// Tells whether the step may have failed for its size, so that the next is smaller.
    pub(crate) fn handle_abort(&mut self, records: usize, took: Duration) -> bool {
        let is_too_large = records > 1 && took >= self.transaction_timeout / 2;
        if is_too_large {
            self.records = records_within(self.transaction_timeout / 4, records, took);
        }
        is_too_large
    }

    /// Output was refused. Steps start again from so many records, so that the next refusal wastes little.
    pub(crate) fn handle_refusal(&mut self, records: usize) {
        self.records = records.max(1);
    }
}

/// How many records fit into `time`, if so many `took` so long. It is never none.
pub(super) fn records_within(time: Duration, records: usize, took: Duration) -> usize {
    ((records as f64 * time.div_duration_f64(took)) as usize).max(1)
}

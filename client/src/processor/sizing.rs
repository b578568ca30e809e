//! How much input a step takes.

use std::time::Duration;

use super::builder::Settings;
use crate::consumer::Appetite;

/// A step's input is fixed before the application starts on it. So the time limit works through the
/// next step, which takes as many records as the last one's pace allows.
#[derive(Debug)]
pub(super) struct Sizing {
    most: Appetite,
    time: Duration,
    records: usize,
}

impl Sizing {
    pub(super) fn new(settings: &Settings) -> Self {
        let most = Appetite {
            records: settings.records_per_transaction,
            bytes: settings.bytes_per_transaction,
        };
        Self { most, time: settings.time_per_transaction, records: most.records }
    }

    pub(super) fn appetite(&self) -> Appetite {
        Appetite { records: self.records, ..self.most }
    }

    pub(super) fn handle_step(&mut self, records: usize, took: Duration) {
        if records > 0 {
            let affordable = records as f64 * self.time.div_duration_f64(took);
            self.records = (affordable as usize).clamp(1, self.most.records);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_steps_shrink_and_quick_ones_grow_back() {
        let mut sizing = Sizing::new(&Settings::default());
        for (records, millis, next) in
            [(1_000, 20_000, 50), (50, 90_000, 1), (1, 10, 100), (100, 0, 1_000)]
        {
            sizing.handle_step(records, Duration::from_millis(millis));
            assert_eq!(sizing.appetite().records, next);
        }
    }
}

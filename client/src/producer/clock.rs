//! The time for records that bring none.

use std::time::{SystemTime, UNIX_EPOCH};

/// Reading the system's clock costs as much as encoding a record. So once many readings in a row
/// have given the same millisecond, the next few records reuse it.
#[derive(Debug, Default)]
pub(super) struct Clock {
    unix_millis: i64,
    equal_readings: u8,
    reuses_left: u8,
}

impl Clock {
    const BURST: u8 = 8;
    const MOST_REUSES: u8 = 32;

    #[inline]
    pub(super) fn unix_millis(&mut self) -> i64 {
        if self.reuses_left == 0 {
            return self.read();
        }
        self.reuses_left -= 1;
        self.unix_millis
    }

    /// Makes the next record read the clock. Each new batch does so, which keeps the end of one
    /// burst from lending its time to the start of the next.
    pub(super) fn expire(&mut self) {
        self.reuses_left = 0;
    }

    fn read(&mut self) -> i64 {
        let now =
            SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        self.equal_readings =
            if now == self.unix_millis { self.equal_readings.saturating_add(1) } else { 0 };
        self.reuses_left = self.equal_readings.saturating_sub(Self::BURST).min(Self::MOST_REUSES);
        self.unix_millis = now;
        now
    }
}

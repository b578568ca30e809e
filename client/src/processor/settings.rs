//! A processor's own settings. Its builder documents each one.

use std::time::Duration;

use crate::config::Backoff;

#[derive(Debug, Clone)]
pub(super) struct ProcessorSettings {
    pub(super) records_per_transaction: usize,
    pub(super) bytes_per_transaction: usize,
    pub(super) time_per_transaction: Duration,
    pub(super) step_linger: Duration,
    pub(super) handler_attempts: u32,
    pub(super) handler_backoff: Backoff,
    pub(super) dead_letter_topic: Option<String>,
}

impl Default for ProcessorSettings {
    fn default() -> Self {
        Self {
            records_per_transaction: 1_000,
            bytes_per_transaction: 8 << 20,
            time_per_transaction: Duration::from_secs(1),
            step_linger: Duration::ZERO,
            handler_attempts: 3,
            handler_backoff: Backoff {
                first: Duration::from_millis(100),
                longest: Duration::from_secs(10),
            },
            dead_letter_topic: None,
        }
    }
}

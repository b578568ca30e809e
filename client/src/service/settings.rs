//! A service's own settings. Its builder documents each one.

use std::time::Duration;

use super::state::Store;
use crate::cluster::check_topic_name;
use crate::config::{Backoff, require};
use crate::error::Result;

#[derive(Debug, Clone)]
pub(super) struct ServiceSettings {
    pub(super) group: String,
    pub(super) exactly_once: bool,
    pub(super) is_shared: bool,
    pub(super) store: Option<Store>,
    pub(super) concurrency: usize,
    pub(super) attempts: Option<u32>,
    pub(super) backoff: Backoff,
    pub(super) retry_delays: Vec<Duration>,
    pub(super) dead_letter_topic: Option<String>,
    pub(super) time_limit: Option<Duration>,
    pub(super) revoke_grace: Duration,
    pub(super) stop_timeout: Duration,
    pub(super) records_per_transaction: usize,
    pub(super) buffer_bytes: usize,
}

impl ServiceSettings {
    pub(super) fn new(group: String) -> Self {
        Self {
            group,
            exactly_once: true,
            is_shared: false,
            store: None,
            concurrency: 1,
            attempts: None,
            backoff: Backoff {
                first: Duration::from_millis(100),
                longest: Duration::from_secs(10),
            },
            retry_delays: Vec::new(),
            dead_letter_topic: None,
            time_limit: None,
            revoke_grace: Duration::from_secs(1),
            stop_timeout: Duration::from_secs(10),
            records_per_transaction: 10_000,
            buffer_bytes: 16 << 20,
        }
    }

    pub(super) fn validate(&self) -> Result<()> {
        require(self.concurrency > 0, "concurrency must be above 0")?;
        require(self.attempts() > 0, "attempts must be above 0")?;
        require(self.records_per_transaction > 0, "records_per_transaction must be above 0")?;
        require(self.buffer_bytes > 0, "a service's buffer_bytes must be above 0")?;
        require(
            !self.is_shared
                || !(self.exactly_once || self.store.is_some() || !self.retry_delays.is_empty()),
            "a share group is at least once, and has neither state nor retry topics",
        )?;
        require(self.exactly_once || self.store.is_none(), "state needs exactly_once")?;
        let own = self.retry_topics().chain(self.changelog());
        own.chain(self.dead_letter_topic.clone()).try_for_each(|name| check_topic_name(&name))
    }

    pub(super) fn attempts(&self) -> u32 {
        self.attempts.unwrap_or(if self.retry_delays.is_empty() { 3 } else { 1 })
    }

    /// Retries count from 1.
    pub(super) fn retry_topic(&self, retry: usize) -> String {
        format!("{}-retry-{retry}", self.group)
    }

    pub(super) fn retry_topics(&self) -> impl Iterator<Item = String> {
        (1..=self.retry_delays.len()).map(|retry| self.retry_topic(retry))
    }

    pub(super) fn changelog(&self) -> Option<String> {
        self.store.as_ref().map(|store| format!("{}-{}-changelog", self.group, store.name()))
    }
}

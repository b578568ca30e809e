//! Keeping a partition supplied with fetched batches.

use std::time::Duration;

use tokio::time::Instant;

use super::{Ends, Progress, Stage};
use crate::config::Isolation;
use crate::consumer::reader::Chunk;

/// How long a partition's own stream may leave its records unread before they can be dropped.
const STALL: Duration = Duration::from_secs(1);

/// What a partition needs next, as the fetcher sees it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::consumer) enum Need {
    Records,
    /// It has enough for now.
    Reading,
    /// The application has to hear of a fault, or to come back for records.
    Attention,
    Nothing,
}

impl Progress {
    /// Whether to fetch for it, memory allowing. If it is the application that must act first, a
    /// [nudge](Self::take_nudge) follows when it has.
    pub(in crate::consumer) fn need(&mut self, now: Instant, enough: usize) -> Need {
        let is_over = self.stage >= Stage::Draining || !self.reader.needs_more();
        let need = if self.fault.is_some() || self.is_shed {
            Need::Attention
        } else if is_over || self.wanted.is_some() || self.is_held_back(now) {
            Need::Nothing
        } else if self.reader.buffered() >= enough {
            Need::Reading
        } else {
            Need::Records
        };
        self.refill_below = matches!(need, Need::Attention | Need::Reading).then_some(enough);
        need
    }

    /// Tells, once, that reading has removed the reason why the fetcher passed it over.
    pub(in crate::consumer) fn take_nudge(&mut self) -> bool {
        let is_ready = |enough: &mut usize| {
            self.reader.buffered() < *enough && self.fault.is_none() && !self.is_shed
        };
        self.refill_below.take_if(is_ready).is_some()
    }

    pub(in crate::consumer) fn has_backlog(&self) -> bool {
        self.end().is_some_and(|end| self.reader.fetch.offset < end)
    }

    /// With no `ends`, they are as before.
    pub(in crate::consumer) fn handle_fetched(
        &mut self,
        now: Instant,
        chunk: Option<Chunk>,
        ends: Option<Ends>,
    ) {
        if let Some(chunk) = chunk {
            if self.reader.is_empty() {
                self.last_stirred = Some(now);
            }
            self.reader.push(chunk);
            self.blocked_since = None;
        }
        self.ends = ends.or(self.ends);
        let is_blocked = !self.has_backlog()
            && self.isolation == Isolation::ReadCommitted
            && self.ends.is_some_and(|ends| ends.last_stable < ends.high_watermark);
        self.blocked_since = is_blocked.then(|| self.blocked_since.unwrap_or(now));
    }

    /// Drops the buffer if nobody is about to read it, and tells how much it held.
    pub(in crate::consumer) fn shed_if_unwanted(&mut self, now: Instant) -> usize {
        let has_stalled =
            self.has_own_stream && self.last_stirred.is_some_and(|time| time + STALL <= now);
        let unread = self.reader.unread();
        if unread == 0 || !(has_stalled || self.is_held_back(now)) {
            return 0;
        }
        (self.is_shed, self.refill_below) = (has_stalled, Some(usize::MAX));
        self.restart_at(self.reader.position);
        unread
    }
}

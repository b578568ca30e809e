//! Holding a transaction back until the markers of the one before it are written.
//!
//! The coordinator answers EndTxn first and writes the markers afterwards, which takes a millisecond
//! or so. Under protocol 2 a broker that gets the next transaction's first request in between keeps
//! it for 20 ms. Asking the coordinator is much quicker. Only speed depends on this.

use std::time::Duration;

use tokio::time::Instant;

use crate::task::TICK;

/// What the broker's own wait would cost, and so the longest that ours is worth.
pub(super) const LONGEST_WAIT: Duration = Duration::from_millis(20);

#[derive(Debug, Default)]
pub(super) struct MarkerWait {
    /// When the transaction ended whose markers may be missing.
    since: Option<Instant>,
    /// `None` while a question is on its way.
    next_question: Option<Instant>,
}

impl MarkerWait {
    pub(super) fn start(now: Instant) -> Self {
        Self { since: Some(now), next_question: Some(now) }
    }

    pub(super) fn holds(&self, now: Instant) -> bool {
        self.since.is_some_and(|since| now < since + LONGEST_WAIT)
    }

    /// Whether to ask the coordinator now.
    pub(super) fn poll_question(&mut self, now: Instant) -> bool {
        self.next_question.take_if(|due| *due <= now).is_some()
    }

    pub(super) fn handle_answer(&mut self, now: Instant, still_writing: bool) {
        self.since = self.since.filter(|_| still_writing);
        // Early on, one question follows the other at once.
        let pause = |since| if now < since + TICK { Duration::ZERO } else { TICK / 2 };
        self.next_question = self.since.map(|since| now + pause(since));
    }

    pub(super) fn wake_at(&self, now: Instant) -> Option<Instant> {
        let end = self.since.filter(|_| self.holds(now))? + LONGEST_WAIT;
        Some(self.next_question.map_or(end, |due| due.min(end)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_asks_one_question_at_a_time_until_the_markers_are_written() {
        let start = Instant::now();
        let mut wait = MarkerWait::start(start);
        assert!(wait.poll_question(start) && !wait.poll_question(start));
        wait.handle_answer(start, true);
        assert!(wait.poll_question(start));

        let later = start + 2 * TICK;
        wait.handle_answer(later, true);
        assert!(wait.holds(later) && !wait.poll_question(later));
        let due = wait.wake_at(later).unwrap();
        assert!(wait.poll_question(due));
        wait.handle_answer(due, false);
        assert!(!wait.holds(due) && wait.wake_at(due).is_none());
    }

    #[test]
    fn with_no_answer_it_ends_by_itself() {
        let start = Instant::now();
        let mut wait = MarkerWait::start(start);
        assert!(wait.poll_question(start));
        let end = wait.wake_at(start).unwrap();
        assert!(wait.holds(end - TICK) && !wait.holds(end));
    }
}

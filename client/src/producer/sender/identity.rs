//! The id and epoch of a producer that is idempotent without transactions.

use tokio::time::Instant;

use crate::cluster::Pacer;
use crate::config::Backoff;
use crate::producer::sequence::next_epoch;
use crate::wire::batch::Identity;

#[derive(Default)]
pub(super) struct OwnIdentity {
    current: Option<Identity>,
    asking: bool,
    pacer: Pacer,
}

impl OwnIdentity {
    pub(super) fn current(&self) -> Option<Identity> {
        self.current
    }

    /// After a gap in some partition's sequences, or to forget those of an idle one.
    pub(super) fn handle_spent_epoch(&mut self) {
        self.current = self.current.and_then(next_epoch);
    }

    /// Whether to ask for an id now. If so, [`handle_reply`](Self::handle_reply) must follow.
    pub(super) fn poll_request(&mut self, now: Instant) -> bool {
        let is_due = self.current.is_none() && !self.asking && self.pacer.allows(now);
        self.asking |= is_due;
        is_due
    }

    pub(super) fn handle_reply(&mut self, now: Instant, given: Option<Identity>, backoff: Backoff) {
        (self.current, self.asking) = (given, false);
        match given {
            Some(_) => self.pacer.reset(),
            None => self.pacer.fail(now, backoff),
        }
    }

    pub(super) fn wake_at(&self, now: Instant) -> Option<Instant> {
        self.pacer.wake_at(now)
    }
}

//! The order of commits.
//!
//! A coordinator stores whichever commit reaches it last, so one that is retried behind a newer one
//! would move the group back. Here commits go one at a time, in the order in which they were asked
//! for, and a failed one is retried in its place.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use crate::cluster::Pacer;
use crate::config::Backoff;
use crate::error::{Error, Result};
use crate::task::earliest;

/// What is to be committed, and who waits for it.
pub(super) trait Mergeable: Sized {
    /// Takes over a later commit if one request can serve both, or gives it back.
    fn absorb(&mut self, later: Self) -> Option<Self>;
}

struct Entry<C> {
    commit: C,
    deadline: Instant,
}

pub(super) struct Commits<C> {
    limit: Duration,
    backoff: Backoff,
    queue: VecDeque<Entry<C>>,
    /// Whether the first in the queue has been sent. It stays until its reply, whatever the time.
    in_flight: bool,
    /// Why the one in flight must not be retried.
    cancelled: Option<Error>,
    pacer: Pacer,
    last_error: Option<Error>,
    finished: VecDeque<(C, Result<()>)>,
}

impl<C: Mergeable> Commits<C> {
    pub(super) fn new(limit: Duration, backoff: Backoff) -> Self {
        Self {
            limit,
            backoff,
            queue: VecDeque::new(),
            in_flight: false,
            cancelled: None,
            pacer: Pacer::default(),
            last_error: None,
            finished: VecDeque::new(),
        }
    }

    pub(super) fn push(&mut self, now: Instant, commit: C) {
        let last_is_sent = self.in_flight && self.queue.len() == 1;
        let unmerged = match self.queue.back_mut().filter(|_| !last_is_sent) {
            Some(last) => last.commit.absorb(commit),
            None => Some(commit),
        };
        self.queue.extend(unmerged.map(|commit| Entry { commit, deadline: now + self.limit }));
    }

    /// The commit to send now. [`handle_reply`](Self::handle_reply) must follow.
    pub(super) fn poll_send(&mut self, now: Instant) -> Option<&C> {
        let waiting = usize::from(self.in_flight);
        while let Some(expired) = self
            .queue
            .get(waiting)
            .is_some_and(|entry| entry.deadline <= now)
            .then(|| self.queue.remove(waiting))
            .flatten()
        {
            self.finished.push_back((
                expired.commit,
                Err(Error::gave_up(self.limit, self.last_error.clone())),
            ));
        }
        if self.in_flight || !self.pacer.allows(now) {
            return None;
        }
        self.in_flight = !self.queue.is_empty();
        self.queue.front().map(|entry| &entry.commit)
    }

    pub(super) fn handle_reply(&mut self, now: Instant, reply: Result<()>, may_retry: bool) {
        self.in_flight = false;
        let result = match (reply, self.cancelled.take()) {
            (Err(error), None) if may_retry => {
                self.pacer.fail(now, self.backoff);
                self.last_error = Some(error);
                return;
            }
            (Err(_), Some(reason)) if may_retry => Err(reason),
            (reply, _) => reply,
        };
        self.pacer.reset();
        self.last_error = None;
        self.finished.extend(self.queue.pop_front().map(|entry| (entry.commit, result)));
    }

    /// Fails every commit that has not been sent, and the one that has unless it succeeds.
    pub(super) fn cancel(&mut self, reason: &Error) {
        let waiting = self.queue.drain(usize::from(self.in_flight)..);
        self.finished.extend(waiting.map(|entry| (entry.commit, Err(reason.clone()))));
        self.cancelled = self.in_flight.then(|| reason.clone());
    }

    pub(super) fn poll_finished(&mut self) -> Option<(C, Result<()>)> {
        self.finished.pop_front()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.queue.is_empty()
    }

    pub(super) fn wake_at(&self, now: Instant) -> Option<Instant> {
        let first_waiting = self.queue.get(usize::from(self.in_flight))?;
        earliest([Some(first_waiting.deadline), self.pacer.wake_at(now)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Mergeable for i64 {
        fn absorb(&mut self, later: Self) -> Option<Self> {
            Some(later)
        }
    }

    #[test]
    fn the_stored_offset_never_steps_back_and_every_commit_gets_an_outcome() {
        let mut timed_out = 0;
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut commits = Commits::new(Duration::from_secs(2), Backoff::default());
            let (mut now, mut asked, mut stored, mut sent, mut outcomes) =
                (Instant::now(), 0, 0, None, 0);
            while asked < 30 || !commits.is_idle() {
                now += Duration::from_millis(random.u64(..300));
                if asked < 30 && random.bool() {
                    asked += 1;
                    commits.push(now, asked);
                }
                if let Some(offset) = sent.take_if(|_| random.bool()) {
                    assert!(offset >= stored, "seed {seed}");
                    stored = offset;
                    commits.handle_reply(
                        now,
                        if random.bool() { Ok(()) } else { Err(Error::timeout("lost")) },
                        true,
                    );
                }
                if let Some(offset) = commits.poll_send(now) {
                    assert!(sent.replace(*offset).is_none(), "seed {seed}: two in flight");
                }
                while let Some((offset, result)) = commits.poll_finished() {
                    assert!(result.is_err() || stored >= offset, "seed {seed}");
                    timed_out += usize::from(result.is_err());
                    outcomes += 1;
                }
            }
            assert_eq!(outcomes, 30, "seed {seed}");
        }
        assert!(timed_out > 0);
    }
}

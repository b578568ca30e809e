//! The order of commits, and their retries.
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

struct QueuedCommit<C> {
    commit: C,
    deadline: Instant,
    /// Some attempt may have been stored, whatever the later ones are told.
    in_doubt: bool,
}

impl<C> QueuedCommit<C> {
    fn end(self, result: Result<()>) -> (C, Result<()>) {
        (self.commit, result.map_err(|error| error.with_maybe_written(self.in_doubt)))
    }
}

pub(super) struct RetryQueue<C> {
    limit: Duration,
    backoff: Backoff,
    queue: VecDeque<QueuedCommit<C>>,
    /// Nothing more is sent until the reply comes, even if its commit has been given up on.
    awaits_reply: bool,
    sent: Option<QueuedCommit<C>>,
    pacer: Pacer,
    last_error: Option<Error>,
    finished: VecDeque<(C, Result<()>)>,
}

impl<C: Mergeable> RetryQueue<C> {
    pub(super) fn new(limit: Duration, backoff: Backoff) -> Self {
        Self {
            limit,
            backoff,
            queue: VecDeque::new(),
            awaits_reply: false,
            sent: None,
            pacer: Pacer::default(),
            last_error: None,
            finished: VecDeque::new(),
        }
    }

    pub(super) fn handle_commit(&mut self, now: Instant, commit: C) {
        let deadline = now + self.limit;
        // Commits that merge share the earlier deadline, which must cost the later one little.
        let recent =
            self.queue.back_mut().filter(|last| deadline <= last.deadline + self.limit / 8);
        let unmerged = match recent {
            Some(last) => last.commit.absorb(commit),
            None => Some(commit),
        };
        self.queue.extend(unmerged.map(|commit| QueuedCommit {
            commit,
            deadline,
            in_doubt: false,
        }));
    }

    /// The commit to send now. [`handle_reply`](Self::handle_reply) must follow.
    pub(super) fn poll_send(&mut self, now: Instant) -> Option<&C> {
        if self.oldest().is_some_and(|entry| entry.deadline <= now) {
            let reason = Error::gave_up(self.limit, self.last_error.clone());
            self.give_up(|entry| entry.deadline <= now, &reason);
        }
        if self.awaits_reply || !self.pacer.allows(now) {
            return None;
        }
        self.sent = self.queue.pop_front();
        self.awaits_reply = self.sent.is_some();
        self.sent.as_ref().map(|entry| &entry.commit)
    }

    pub(super) fn handle_reply(&mut self, now: Instant, reply: Result<()>, may_retry: bool) {
        self.awaits_reply = false;
        let Some(mut entry) = self.sent.take() else { return };
        entry.in_doubt |= reply.as_ref().is_err_and(Error::went_unanswered);
        match reply {
            Err(error) if may_retry => {
                self.pacer.fail(now, self.backoff);
                self.last_error = Some(error);
                self.queue.push_front(entry);
            }
            result => {
                self.pacer.reset();
                self.last_error = None;
                self.finished.push_back(entry.end(result));
            }
        }
    }

    pub(super) fn cancel(&mut self, reason: &Error) {
        self.give_up(|_| true, reason);
    }

    fn give_up(&mut self, is_due: impl Fn(&QueuedCommit<C>) -> bool, reason: &Error) {
        if let Some(entry) = self.sent.take_if(|entry| is_due(entry)) {
            self.finished
                .push_back(QueuedCommit { in_doubt: true, ..entry }.end(Err(reason.clone())));
        }
        let due = self.queue.iter().take_while(|entry| is_due(entry)).count();
        self.finished.extend(self.queue.drain(..due).map(|entry| entry.end(Err(reason.clone()))));
    }

    pub(super) fn poll_finished(&mut self) -> Option<(C, Result<()>)> {
        self.finished.pop_front()
    }

    fn oldest(&self) -> Option<&QueuedCommit<C>> {
        self.sent.as_ref().or(self.queue.front())
    }

    pub(super) fn is_retrying(&self) -> bool {
        self.last_error.is_some()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.oldest().is_none()
    }

    pub(super) fn wake_at(&self, now: Instant) -> Option<Instant> {
        earliest([Some(self.oldest()?.deadline), self.pacer.wake_at(now)])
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

    struct Merging;

    impl Mergeable for Merging {
        fn absorb(&mut self, _: Self) -> Option<Self> {
            None
        }
    }

    #[test]
    fn a_commit_does_not_inherit_a_deadline_that_is_nearly_up() {
        let (start, limit) = (Instant::now(), Duration::from_secs(60));
        let mut commits = RetryQueue::new(limit, Backoff::default());
        commits.handle_commit(start, Merging);
        commits.handle_commit(start + limit / 2, Merging);
        assert!(commits.poll_send(start + limit).is_some());
        assert!(commits.poll_finished().unwrap().1.is_err());
    }

    #[test]
    fn only_a_commit_that_once_went_unanswered_is_maybe_written() {
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        let mut commits = RetryQueue::new(10 * second, Backoff::default());
        commits.handle_commit(start, 1);
        commits.handle_commit(start, 2);
        for (now, maybe_written) in [(start, true), (start + 5 * second, false)] {
            assert_eq!(commits.poll_send(now), Some(&1));
            let error = Error::timeout("failed").with_maybe_written(maybe_written);
            commits.handle_reply(now, Err(error), true);
        }
        assert_eq!(commits.poll_send(start + 10 * second), None);
        let doubts =
            [(); 2].map(|()| commits.poll_finished().unwrap().1.unwrap_err().maybe_written());
        assert_eq!(doubts, [true, false]);
    }

    #[test]
    fn the_stored_offset_never_steps_back_and_every_commit_gets_an_outcome() {
        let mut timed_out = 0;
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut commits = RetryQueue::new(Duration::from_secs(2), Backoff::default());
            let (mut now, mut asked, mut stored, mut sent, mut outcomes) =
                (Instant::now(), 0, 0, None, 0);
            while asked < 30 || !commits.is_idle() {
                now += Duration::from_millis(random.u64(..300));
                if asked < 30 && random.bool() {
                    asked += 1;
                    commits.handle_commit(now, asked);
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

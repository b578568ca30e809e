//! Idempotence: how one partition's batches are numbered, resent and given up.
//!
//! A broker accepts a producer's batch only if its sequence follows that of the last one. It
//! remembers five batches, and answers an exact resend of any of them as a success. The rules here
//! follow from that:
//!
//! - A stamp, once a broker may have accepted it, is neither changed nor given to another batch.
//! - Only the first five batches in line are sent, so a resend is always recognised.
//! - A broker that knows nothing of the producer accepts any sequence, so a second batch could get
//!   in ahead of a first that failed. Batches therefore go one at a time until one succeeds, and
//!   again after every error.
//! - A batch that is given up leaves a hole that no later sequence can cross. The way on is a new
//!   epoch, which starts from sequence 0 and makes the broker refuse what remains of the old one.

mod errors;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use super::delivery::Ack;
use crate::cluster::Pacer;
use crate::config::Backoff;
use crate::error::{Action, Error, Result};
use crate::wire::batch::{Identity, Stamp};
use errors::may_be_written;

pub(super) use errors::backoff_for;

/// Brokers forget an idle producer, after a day by default. A success counts for far less.
const TRUST: Duration = Duration::from_secs(60);

pub(super) trait Divisible: Sized {
    fn count(&self) -> u32;
    /// Keeps the first half of the records and returns the rest, unless there is only one.
    fn split_off_back(&mut self) -> Option<Self>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ProducerMode {
    /// No stamps, so a resend can double a batch or let another overtake it.
    Plain,
    Idempotent,
    /// A hole cannot be crossed, as the epoch belongs to the transaction.
    Transactional,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct SequenceRules {
    pub(super) mode: ProducerMode,
    pub(super) window: usize,
    pub(super) retries: u32,
    pub(super) backoff: Backoff,
}

/// What a partition could send now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Opening {
    /// A batch that is already in line.
    Queued,
    /// A batch from the accumulator.
    New,
}

/// Names a batch in flight.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Ticket(u64);

struct QueuedBatch<B> {
    /// `None` once resolved. The entry keeps its place in the window until those before it are too.
    batch: Option<B>,
    deadline: Instant,
    stamp: Option<Stamp>,
    attempt: Option<InFlightAttempt>,
    maybe_written: bool,
    retries_left: u32,
}

struct InFlightAttempt {
    ticket: Ticket,
    /// Whether all earlier batches were resolved when it was sent.
    was_first: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Chain {
    Whole,
    /// A batch was given up. If it was written after all, those behind it can still succeed.
    Doubtful,
    /// The broker has refused the very next sequence.
    Broken,
}

/// The batches of one partition from their first attempt to their outcome.
pub(super) struct Sequencer<B> {
    rules: SequenceRules,
    line: VecDeque<QueuedBatch<B>>,
    /// The stamp for the next batch.
    next: Option<Stamp>,
    chain: Chain,
    trusted_until: Option<Instant>,
    /// The identity of the latest batch that was written.
    written_under: Option<Identity>,
    pacer: Pacer,
    tickets: u64,
    resolved: VecDeque<(B, Result<Ack>)>,
}

impl<B: Divisible> Sequencer<B> {
    pub(super) fn new(rules: SequenceRules) -> Self {
        Self {
            rules,
            line: VecDeque::new(),
            next: None,
            chain: Chain::Whole,
            trusted_until: None,
            written_under: None,
            pacer: Pacer::default(),
            tickets: 0,
            resolved: VecDeque::new(),
        }
    }

    /// `identity` is the one that the producer has now, if any.
    pub(super) fn opening(&self, now: Instant, identity: Option<Identity>) -> Option<Opening> {
        let index = self.next_in_line(now, identity)?;
        Some(if index < self.line.len() { Opening::Queued } else { Opening::New })
    }

    pub(super) fn handle_batch(&mut self, batch: B, deadline: Instant) {
        let retries_left = self.rules.retries;
        self.line.push_back(QueuedBatch {
            batch: Some(batch),
            deadline,
            stamp: None,
            attempt: None,
            maybe_written: false,
            retries_left,
        });
    }

    /// The batch that the next attempt would send.
    pub(super) fn peek(&self, now: Instant, identity: Option<Identity>) -> Option<&B> {
        self.line.get(self.next_in_line(now, identity)?)?.batch.as_ref()
    }

    pub(super) fn poll_attempt(
        &mut self,
        now: Instant,
        identity: Option<Identity>,
    ) -> Option<(Ticket, Option<Stamp>, &B)> {
        let index = self.next_in_line(now, identity)?;
        let count = self.line.get(index)?.batch.as_ref()?.count();
        if let (None, Some(identity)) = (self.line[index].stamp, identity) {
            self.line[index].stamp = Some(self.stamp(identity, count));
        }
        self.tickets += 1;
        let (ticket, entry) = (Ticket(self.tickets), &mut self.line[index]);
        entry.attempt = Some(InFlightAttempt { ticket, was_first: index == 0 });
        Some((ticket, entry.stamp, entry.batch.as_ref()?))
    }

    fn next_in_line(&self, now: Instant, identity: Option<Identity>) -> Option<usize> {
        let is_trusted = self.trusted_until.is_some_and(|until| now < until);
        if !self.pacer.allows(now) || (!is_trusted && self.has_attempts()) {
            return None;
        }
        let waiting =
            self.line.iter().position(|entry| entry.batch.is_some() && entry.attempt.is_none());
        let index = waiting.unwrap_or(self.line.len());
        let has_stamp = self.line.get(index).is_some_and(|entry| entry.stamp.is_some());
        (index < self.rules.window && (has_stamp || self.can_stamp(identity))).then_some(index)
    }

    fn can_stamp(&self, identity: Option<Identity>) -> bool {
        match identity {
            None => self.rules.mode == ProducerMode::Plain,
            Some(identity) if self.numbers_under(identity) => self.chain == Chain::Whole,
            // A batch of the new epoch would make the broker refuse a resend from the old one.
            Some(_) => self.line.iter().all(|entry| entry.stamp.is_none()),
        }
    }

    fn stamp(&mut self, identity: Identity, count: u32) -> Stamp {
        let stamp = self.next.filter(|next| next.identity == identity).unwrap_or_else(|| {
            if self.next.is_some_and(|old| old.identity.producer_id != identity.producer_id) {
                self.trusted_until = None;
            }
            self.chain = Chain::Whole;
            Stamp { identity, sequence: 0 }
        });
        self.next = Some(following(stamp, count));
        stamp
    }

    pub(super) fn numbers_under(&self, identity: Identity) -> bool {
        self.next.is_some_and(|next| next.identity == identity)
    }

    pub(super) fn has_written_under(&self, identity: Identity) -> bool {
        self.written_under == Some(identity)
    }

    /// Whether this partition can go no further under that identity.
    pub(super) fn has_spoiled(&self, identity: Identity) -> bool {
        self.numbers_under(identity) && self.chain != Chain::Whole
    }

    pub(super) fn handle_reply(&mut self, now: Instant, ticket: Ticket, reply: Result<Ack>) {
        let is_it = |entry: &QueuedBatch<B>| {
            entry.attempt.as_ref().is_some_and(|attempt| attempt.ticket == ticket)
        };
        let Some(index) = self.line.iter().position(is_it) else { return };
        let was_first = self.line[index].attempt.take().is_some_and(|attempt| attempt.was_first);
        match reply {
            Ok(ack) => {
                if index == 0 {
                    self.trusted_until = Some(now + TRUST);
                    self.pacer.reset();
                }
                self.written_under = self.line[index].stamp.map(|stamp| stamp.identity);
                self.resolve(index, Ok(ack));
            }
            Err(error) => self.handle_failure(now, index, was_first, error),
        }
        self.tidy();
    }

    fn handle_failure(&mut self, now: Instant, index: usize, was_first: bool, error: Error) {
        self.trusted_until = None;
        let entry = &mut self.line[index];
        entry.maybe_written |= may_be_written(&error);
        match error.action() {
            Action::ResetSequence if !was_first => {} // It only followed a batch that failed.
            Action::ResetSequence
                if self.rules.mode == ProducerMode::Idempotent && entry.retries_left > 0 =>
            {
                entry.retries_left -= 1;
                self.chain = Chain::Broken;
                self.pacer.fail(now, self.rules.backoff);
            }
            _ if error.is_transient() && entry.retries_left > 0 => {
                entry.retries_left -= 1;
                if self.pacer.allows(now) {
                    self.pacer.fail(now, backoff_for(&error, self.rules.backoff));
                }
            }
            Action::SplitBatch => self.split(index, error),
            _ => self.resolve(index, Err(error)),
        }
    }

    /// The halves cover the same sequences as the whole, so the batches behind them keep theirs,
    /// and a broker that has the whole after all refuses them.
    fn split(&mut self, index: usize, error: Error) {
        let entry = &mut self.line[index];
        let Some(back) = entry.batch.as_mut().and_then(B::split_off_back) else {
            return self.resolve(index, Err(error));
        };
        let front_count = entry.batch.as_ref().map_or(0, B::count);
        let stamp = entry.stamp.map(|stamp| following(stamp, front_count));
        let back = QueuedBatch { batch: Some(back), stamp, attempt: None, ..*entry };
        self.line.insert(index + 1, back);
    }

    /// A new leader is worth trying at once, but may not know the producer.
    pub(super) fn handle_leader_change(&mut self) {
        self.trusted_until = None;
        self.pacer.reset();
    }

    /// No batch that is in line now is given up before this.
    pub(super) fn handle_extension(&mut self, deadline: Instant) {
        self.line.iter_mut().for_each(|entry| entry.deadline = entry.deadline.max(deadline));
    }

    pub(super) fn batches_mut(&mut self) -> impl Iterator<Item = &mut B> {
        self.line.iter_mut().filter_map(|entry| entry.batch.as_mut())
    }

    /// Gives up the batches whose deadline has passed, also those in flight.
    pub(super) fn handle_time(&mut self, now: Instant, error: impl Fn() -> Error) {
        self.fail_where(|entry| entry.deadline <= now, error);
        self.tidy();
    }

    pub(super) fn handle_cancel(&mut self, error: &Error) {
        self.fail_where(|_| true, || error.clone());
        self.tidy();
        self.pacer.reset();
    }

    fn fail_where(&mut self, wanted: impl Fn(&QueuedBatch<B>) -> bool, error: impl Fn() -> Error) {
        for index in 0..self.line.len() {
            if self.line[index].batch.is_some() && wanted(&self.line[index]) {
                self.resolve(index, Err(error()));
            }
        }
    }

    fn resolve(&mut self, index: usize, outcome: Result<Ack>) {
        let entry = &mut self.line[index];
        let Some(batch) = entry.batch.take() else { return };
        if outcome.is_err() && entry.stamp.is_some() {
            self.chain = self.chain.max(Chain::Doubtful);
        }
        let maybe_written = entry.maybe_written || entry.attempt.is_some();
        self.resolved
            .push_back((batch, outcome.map_err(|error| error.with_maybe_written(maybe_written))));
    }

    /// Frees the batches behind a hole for a new epoch, and moves the window on.
    fn tidy(&mut self) {
        if self.rules.mode == ProducerMode::Idempotent
            && self.chain != Chain::Whole
            && !self.has_attempts()
        {
            if self.chain == Chain::Broken {
                // A copy may still be on its way, so writing these under a new stamp could double them.
                self.fail_where(|entry| entry.maybe_written, errors::stranded);
            }
            if !self.line.iter().any(|entry| entry.batch.is_some() && entry.maybe_written) {
                self.line.iter_mut().for_each(|entry| entry.stamp = None);
            }
        }
        while self
            .line
            .front()
            .is_some_and(|entry| entry.batch.is_none() && entry.attempt.is_none())
        {
            self.line.pop_front();
        }
    }

    pub(super) fn poll_resolved(&mut self) -> Option<(B, Result<Ack>)> {
        self.resolved.pop_front()
    }

    pub(super) fn wake_at(&self, now: Instant) -> Option<Instant> {
        let deadline =
            self.line.iter().find(|entry| entry.batch.is_some()).map(|entry| entry.deadline);
        [deadline, self.pacer.wake_at(now)].into_iter().flatten().min()
    }

    /// Whether no batch is in line and no reply is due.
    pub(super) fn is_idle(&self) -> bool {
        self.line.is_empty()
    }

    fn has_attempts(&self) -> bool {
        self.line.iter().any(|entry| entry.attempt.is_some())
    }
}

/// Sequences wrap from 2^31 - 1 to 0, and are never negative.
fn following(stamp: Stamp, count: u32) -> Stamp {
    Stamp { sequence: stamp.sequence.wrapping_add_unsigned(count) & i32::MAX, ..stamp }
}

/// An idempotent producer takes its next epoch without asking. After the last it needs a new id.
pub(super) fn next_epoch(identity: Identity) -> Option<Identity> {
    Some(Identity { epoch: identity.epoch.checked_add(1)?, ..identity })
}

//! The transaction machine as the sender runs it: its I/O, and the one caller who waits for it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::errors::abort_requested;
use super::machine::{Machine, Protocol};
use super::requests::Caller;
use crate::cluster::{Lane, Target};
use crate::error::{Error, Result};
use crate::producer::intake::Intake;
use crate::record::{GroupIdentity, Offsets};
use crate::task::{Underway, earliest};
use crate::wire::batch::Identity;
use crate::wire::call::Versions;

/// How the latest transaction ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// Its records and offsets count.
    Committed,
    /// Nothing of it counts.
    Aborted,
}

/// What a caller wants. The handles allow one at a time, so a new one means that the last caller
/// has gone.
pub(in crate::producer) enum Order {
    /// Waits until a transaction could begin.
    Prepare,
    Begin,
    Commit(Vec<(GroupIdentity, Offsets)>),
    Abort,
    Settle,
}

pub(in crate::producer) type Answer = oneshot::Sender<Result<Option<Outcome>>>;

struct Waiter {
    order: Order,
    since: Instant,
    answer: Answer,
}

pub(in crate::producer) enum Event {
    Reply(Result<Option<Identity>>),
    Features(Result<Versions>),
}

pub(in crate::producer) struct Driver {
    pub(in crate::producer) id: Arc<str>,
    pub(in crate::producer) machine: Machine,
    intake: Arc<Intake>,
    lane: Lane,
    underway: Underway<Event>,
    waiter: Option<Waiter>,
    /// The protocol that the cluster has finalized, and the epoch of that knowledge.
    finalized: (i64, Protocol),
    next_feature_check: Instant,
    /// Whether the latest transaction's end has been counted.
    counted: bool,
}

/// Only the finalized level counts. Brokers offer the newer request versions under either protocol.
fn finalized(versions: &Versions) -> (i64, Protocol) {
    let protocol = if versions.feature_level("transaction.version") >= 2 {
        Protocol::V2
    } else {
        Protocol::V1
    };
    (versions.0.finalized_features_epoch, protocol)
}

impl Driver {
    pub(in crate::producer) fn new(id: Arc<str>, intake: Arc<Intake>, versions: &Versions) -> Self {
        let (finalized, config) = (finalized(versions), intake.cluster.config());
        Self {
            id,
            machine: Machine::new(finalized.1, intake.config.transaction_timeout(), config.backoff),
            lane: intake.cluster.lane(),
            underway: Underway::default(),
            waiter: None,
            finalized,
            next_feature_check: Instant::now() + config.metadata_max_age,
            counted: true,
            intake,
        }
    }

    pub(in crate::producer) fn handle_order(
        &mut self,
        now: Instant,
        mut order: Order,
        answer: Answer,
    ) {
        match &mut order {
            Order::Commit(offsets) => {
                self.machine.commit(std::mem::take(offsets));
                self.intake.buffer().hurry();
            }
            Order::Abort => self.machine.abort(abort_requested()),
            Order::Prepare | Order::Begin | Order::Settle => self.abandon(),
        }
        self.waiter = Some(Waiter { order, since: now, answer });
    }

    /// Aborts a transaction that has lost its guard. One that is being committed carries on.
    pub(in crate::producer) fn abandon(&mut self) {
        if self.machine.takes_records() {
            self.machine.abort(abort_requested());
        }
    }

    pub(in crate::producer) async fn next_event(&mut self) -> Event {
        self.underway.next().await
    }

    pub(in crate::producer) fn handle_event(&mut self, now: Instant, event: Event) {
        match event {
            Event::Reply(reply) => {
                if let Some(error) = reply.as_ref().err().filter(|error| error.is_transient()) {
                    self.intake.cluster.note_retry(error);
                }
                self.machine.handle_reply(now, reply);
            }
            Event::Features(Ok(versions)) if finalized(&versions).0 >= self.finalized.0 => {
                self.finalized = finalized(&versions);
            }
            Event::Features(_) => {}
        }
    }

    /// Starts what is due, and answers the caller if the wait is over. Tells whether that changed the
    /// machine's phase, so that more may be due.
    pub(in crate::producer) fn advance(&mut self, now: Instant, drained: bool) -> bool {
        if now >= self.next_feature_check {
            self.next_feature_check =
                now + self.intake.cluster.config().metadata_max_age.max(Duration::from_millis(100));
            let directory = self.intake.cluster.directory();
            self.underway
                .start(async move { Event::Features(directory.versions(&Target::Any).await) });
        }
        if let Some(request) = self.machine.poll_request(now, drained) {
            let caller = Caller {
                lane: self.lane.clone(),
                id: self.id.clone(),
                timeout: self.intake.config.transaction_timeout(),
                protocol: self.machine.protocol(),
                identity: self.machine.identity().unwrap_or(Identity::NONE),
            };
            self.underway.start(async move { Event::Reply(caller.send(request).await) });
        }
        self.count_outcome();
        let before = self.machine.phase_mark();
        if let Some(waiter) = self.waiter.take() {
            match self.answer_for(now, &waiter) {
                Some(answer) => drop(waiter.answer.send(answer)),
                None => self.waiter = Some(waiter),
            }
        }
        before != self.machine.phase_mark()
    }

    fn answer_for(&mut self, now: Instant, waiter: &Waiter) -> Option<Result<Option<Outcome>>> {
        let answer = match (&waiter.order, self.machine.outcome()) {
            (Order::Begin, _) if waiter.answer.is_closed() => Some(Ok(None)),
            (Order::Begin, _) => self.begin(),
            (Order::Prepare, _) => self.machine.readiness().map(|ready| ready.map(|()| None)),
            (Order::Commit(_), Some(Ok(()))) => {
                self.intake.cluster.meters().commit_latency.record(now - waiter.since);
                Some(Ok(Some(Outcome::Committed)))
            }
            (Order::Commit(_), Some(Err(error))) => Some(Err(error.clone())),
            (Order::Abort, Some(_)) => {
                Some(self.machine.readiness().unwrap_or(Ok(())).map(|()| Some(Outcome::Aborted)))
            }
            (Order::Settle, Some(Ok(()))) => Some(Ok(Some(Outcome::Committed))),
            (Order::Settle, Some(Err(error))) if error.maybe_written() => Some(Err(error.clone())),
            (Order::Settle, Some(Err(_))) => Some(Ok(Some(Outcome::Aborted))),
            (Order::Settle, None) => self.machine.readiness().map(|_| Ok(None)),
            (Order::Commit(_) | Order::Abort, None) => None,
        };
        let limit = self.patience();
        if answer.is_some() || now < waiter.since + limit {
            return answer;
        }
        Some(Err(match waiter.order {
            Order::Commit(_) => self.machine.give_up_commit(limit),
            _ => self.machine.timeout_error(limit),
        }))
    }

    fn begin(&mut self) -> Option<Result<Option<Outcome>>> {
        if let Err(error) = self.machine.readiness()? {
            return Some(Err(error));
        }
        if !self.machine.begin(self.finalized.1) {
            return None;
        }
        self.counted = false;
        let mut buffer = self.intake.buffer();
        buffer.shut = None;
        buffer.unreported = Default::default();
        Some(Ok(None))
    }

    fn count_outcome(&mut self) {
        let Some(outcome) = self.machine.outcome().filter(|_| !self.counted) else { return };
        self.counted = true;
        let meters = self.intake.cluster.meters();
        match outcome {
            Ok(()) => meters.transactions_committed.add(1),
            Err(error) if error.maybe_written() => {}
            Err(error) => {
                tracing::info!(%error, "transaction ended without a commit");
                meters.transactions_aborted.add(1);
            }
        }
    }

    /// Whether no transaction is left to end.
    pub(in crate::producer) fn is_settled(&self) -> bool {
        self.counted
    }

    pub(in crate::producer) fn wake_at(&self, now: Instant) -> Option<Instant> {
        let deadline = self.waiter.as_ref().map(|waiter| waiter.since + self.patience());
        earliest([self.machine.wake_at(now), deadline, Some(self.next_feature_check)])
    }

    fn patience(&self) -> Duration {
        self.intake.cluster.config().operation_timeout
    }
}

/// The answer when the sender is gone. A commit may have been under way.
pub(in crate::producer) fn no_answer(order_was_commit: bool) -> Error {
    Error::closed("the producer's background task has ended").with_maybe_written(order_was_commit)
}

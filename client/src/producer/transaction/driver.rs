//! The transaction machine as the sender runs it: its I/O, and the one caller who waits for it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::machine::{Machine, Protocol};
use super::markers::MarkerWait;
use super::requests::Caller;
use crate::cluster::{Lane, Target};
use crate::error::Result;
use crate::producer::intake::Intake;
use crate::record::{GroupIdentity, Offsets, TopicPartition};
use crate::task::{Underway, earliest};
use crate::wire::batch::Identity;
use crate::wire::call::Versions;

/// How the latest transaction ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum TransactionOutcome {
    /// Its records and offsets count.
    Committed,
    /// Nothing of it counts.
    Aborted,
}

impl TransactionOutcome {
    /// An end that is unknown stays an error.
    fn of(end: &Result<()>) -> Result<Self> {
        match end {
            Ok(()) => Ok(Self::Committed),
            Err(error) if error.maybe_written() => Err(error.clone()),
            Err(_) => Ok(Self::Aborted),
        }
    }
}

/// What a caller wants. The handles allow one at a time, so a new one means that the last caller
/// has gone.
pub(crate) enum Order {
    /// Waits until a transaction could begin.
    Prepare,
    Begin,
    /// Takes back a `Begin` whose answer was not heard.
    Retract,
    /// Given again, it changes nothing and gets the same answer.
    Commit(Vec<(GroupIdentity, Offsets)>),
    Abort,
    Settle,
    /// Waits until the producer can stop.
    Finish,
}

pub(crate) type Answer = oneshot::Sender<Result<Option<TransactionOutcome>>>;

struct Waiter {
    order: Order,
    since: Instant,
    answer: Answer,
}

enum Event {
    Reply(Result<Option<Identity>>),
    Features(Result<Versions>),
    Markers { still_writing: bool },
}

pub(crate) struct Driver {
    pub(crate) id: Arc<str>,
    pub(crate) machine: Machine,
    intake: Arc<Intake>,
    lane: Lane,
    underway: Underway<Event>,
    waiter: Option<Waiter>,
    markers: MarkerWait,
    /// The protocol that the cluster has finalized, and the epoch of that knowledge.
    finalized: (i64, Protocol),
    next_feature_check: Instant,
    is_winding_down: bool,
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
    pub(super) fn new(id: Arc<str>, intake: Arc<Intake>, versions: &Versions) -> Self {
        let (finalized, config) = (finalized(versions), intake.cluster.config());
        intake.buffer().is_transactional = true;
        Self {
            id,
            machine: Machine::new(finalized.1, intake.config.transaction_timeout(), config.backoff),
            lane: intake.cluster.lane(),
            underway: Underway::default(),
            waiter: None,
            markers: MarkerWait::default(),
            finalized,
            next_feature_check: Instant::now() + config.metadata_max_age,
            is_winding_down: false,
            intake,
        }
    }

    pub(crate) fn handle_order(&mut self, now: Instant, mut order: Order, answer: Answer) {
        match &mut order {
            Order::Commit(offsets) => {
                self.machine.commit(std::mem::take(offsets));
                self.intake.buffer().hurry();
            }
            Order::Retract => self.machine.retract(),
            Order::Finish => self.wind_down(),
            Order::Prepare | Order::Begin | Order::Abort | Order::Settle => self.machine.abandon(),
        }
        self.waiter = Some(Waiter { order, since: now, answer });
    }

    /// Ends the transaction, and asks for no more epochs: by then the id may be a successor's, whose
    /// open transaction an InitProducerId would abort.
    pub(crate) fn wind_down(&mut self) {
        self.machine.abandon();
        self.is_winding_down = true;
    }

    /// Waits for a reply and takes it in. Dropping the future loses none.
    pub(crate) async fn listen(&mut self) {
        match self.underway.next().await {
            Event::Reply(reply) => {
                if let Some(error) = reply.as_ref().err().filter(|error| error.is_transient()) {
                    self.intake.cluster.note_retry(error);
                }
                // Only under protocol 2 does the end of a transaction bring an identity.
                if self.machine.is_in_transaction() && matches!(reply, Ok(Some(_))) {
                    self.markers = MarkerWait::start(Instant::now());
                }
                self.machine.handle_reply(Instant::now(), reply);
            }
            Event::Markers { still_writing } => {
                self.markers.handle_answer(Instant::now(), still_writing);
            }
            Event::Features(Ok(versions)) if finalized(&versions).0 >= self.finalized.0 => {
                self.finalized = finalized(&versions);
            }
            Event::Features(_) => {}
        }
    }

    /// Whether a batch may go to this partition. If not yet, asking sets that in motion.
    pub(crate) fn admits(&mut self, now: Instant, partition: &TopicPartition) -> bool {
        !self.markers.holds(now) && self.machine.admits(partition)
    }

    /// Starts what is due, and answers the caller if the wait is over. Tells whether that changed the
    /// machine's phase, so that more may be due.
    pub(crate) fn advance(&mut self, now: Instant, drained: bool) -> bool {
        let before = self.machine.phase_mark();
        self.check_features(now);
        if self.machine.is_in_transaction() && self.markers.holds(now) {
            self.check_markers(now);
        } else if !self.is_winding_down || self.machine.is_in_transaction() {
            self.send_request(now, drained);
        }
        self.count_outcome(now);
        if let Some(waiter) = self.waiter.take() {
            match self.answer_for(&waiter.order).or_else(|| self.give_up(now, &waiter)) {
                Some(answer) => drop(waiter.answer.send(answer)),
                None => self.waiter = Some(waiter),
            }
        }
        before != self.machine.phase_mark()
    }

    fn check_features(&mut self, now: Instant) {
        if now < self.next_feature_check {
            return;
        }
        let cluster = &self.intake.cluster;
        let interval = cluster.config().metadata_max_age.max(Duration::from_millis(100));
        self.next_feature_check = now + interval;
        let directory = cluster.directory();
        self.underway.start(async move { Event::Features(directory.versions(&Target::Any).await) });
    }

    fn check_markers(&mut self, now: Instant) {
        if self.markers.poll_question(now) {
            let answer = self.caller().ask_about_markers();
            self.underway.start(async { Event::Markers { still_writing: answer.await } });
        }
    }

    fn send_request(&mut self, now: Instant, drained: bool) {
        if let Some(request) = self.machine.poll_request(now, drained) {
            let reply = self.caller().send(request);
            self.underway.start(async { Event::Reply(reply.await) });
        }
    }

    fn caller(&self) -> Caller {
        Caller {
            lane: self.lane.clone(),
            id: self.id.clone(),
            timeout: self.intake.config.transaction_timeout(),
            protocol: self.machine.protocol(),
            identity: self.machine.identity().unwrap_or(Identity::NONE),
        }
    }

    /// The answer, if the order has been carried out or never will be.
    fn answer_for(&mut self, order: &Order) -> Option<Result<Option<TransactionOutcome>>> {
        let done = match order {
            Order::Prepare => self.machine.readiness()?,
            Order::Begin => self.begin()?,
            Order::Retract => Ok(()),
            Order::Commit(_) => self.machine.outcome()?.clone(),
            Order::Abort if self.machine.is_in_transaction() => return None,
            Order::Abort => self.machine.readiness().unwrap_or(Ok(())),
            Order::Settle if self.machine.is_in_transaction() => return None,
            Order::Settle => {
                return Some(self.machine.outcome().map(TransactionOutcome::of).transpose());
            }
            Order::Finish => self.is_at_rest().then_some(Ok(()))?,
        };
        Some(done.map(|()| None))
    }

    /// The answer, if the caller has waited long enough. The machine itself never stops trying.
    fn give_up(
        &mut self,
        now: Instant,
        waiter: &Waiter,
    ) -> Option<Result<Option<TransactionOutcome>>> {
        let limit = self.patience();
        (now >= waiter.since + limit).then(|| match waiter.order {
            Order::Commit(_) => Err(self.machine.give_up_commit(limit)),
            Order::Finish if !self.machine.is_in_transaction() => Ok(None),
            _ => Err(self.machine.timeout_error(limit)),
        })
    }

    fn begin(&mut self) -> Option<Result<()>> {
        let ready = self.machine.readiness()?;
        if ready.is_ok() {
            self.machine.begin(self.finalized.1).then_some(())?;
            self.intake.buffer().shut = None;
        }
        Some(ready)
    }

    fn count_outcome(&mut self, now: Instant) {
        let meters = self.intake.cluster.meters();
        match self.machine.poll_ended() {
            Some(Ok(())) => {
                meters.transactions_committed.add(1);
                if let Some(Waiter { order: Order::Commit(_), since, .. }) = &self.waiter {
                    meters.commit_latency.record(now - *since);
                }
            }
            Some(Err(error)) if !error.maybe_written() => {
                tracing::info!(%error, "transaction ended without a commit");
                meters.transactions_aborted.add(1);
            }
            _ => {}
        }
    }

    /// Whether no transaction is left to end, and no request is on its way.
    pub(crate) fn is_at_rest(&self) -> bool {
        !self.machine.is_in_transaction() && !self.machine.awaits_reply()
    }

    pub(crate) fn wake_at(&self, now: Instant) -> Option<Instant> {
        let deadline = self.waiter.as_ref().map(|waiter| waiter.since + self.patience());
        let markers = self.markers.wake_at(now).filter(|_| self.machine.is_in_transaction());
        earliest([self.machine.wake_at(now), deadline, markers, Some(self.next_feature_check)])
    }

    fn patience(&self) -> Duration {
        self.intake.cluster.config().operation_timeout
    }
}

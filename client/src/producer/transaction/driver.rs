//! The transaction manager as the sender runs it: its I/O, and the one caller who waits for it.

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::ApiKey;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::manager::{TransactionManager, TransactionProtocol};
use super::markers::{LONGEST_WAIT, MarkerWait};
use super::requests::Requester;
use crate::cluster::{Lane, Target};
use crate::error::Result;
use crate::producer::enqueue::SharedAccumulator;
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

pub(crate) type OrderReply = oneshot::Sender<Result<Option<TransactionOutcome>>>;

struct PendingOrder {
    order: Order,
    since: Instant,
    answer: OrderReply,
}

enum DriverEvent {
    Reply(Result<Option<Identity>>),
    Features(Result<Versions>),
    Markers { still_writing: bool },
}

pub(crate) struct TransactionDriver {
    pub(crate) id: Arc<str>,
    pub(crate) manager: TransactionManager,
    shared: Arc<SharedAccumulator>,
    lane: Lane,
    underway: Underway<DriverEvent>,
    waiter: Option<PendingOrder>,
    markers: MarkerWait,
    is_distant: bool,
    /// The protocol that the cluster has finalized, and the epoch of that knowledge.
    finalized: (i64, TransactionProtocol),
    next_feature_check: Instant,
    is_winding_down: bool,
}

/// Only the finalized level counts. Brokers offer the newer request versions under either protocol.
fn finalized(versions: &Versions) -> (i64, TransactionProtocol) {
    let protocol = if versions.feature_level("transaction.version") >= 2 {
        TransactionProtocol::V2
    } else {
        TransactionProtocol::V1
    };
    (versions.0.finalized_features_epoch, protocol)
}

impl TransactionDriver {
    pub(crate) fn new(id: Arc<str>, shared: Arc<SharedAccumulator>, versions: &Versions) -> Self {
        let (finalized, config) = (finalized(versions), shared.cluster.config());
        let timeout = shared.config.transaction_timeout();
        let mut manager = TransactionManager::new(finalized.1, timeout, config.backoff);
        // With this version a leader asks the coordinator before it appends (KIP-890, Kafka 3.6).
        manager.late_writes_fail =
            versions.choose_for(ApiKey::AddPartitionsToTxn as i16, 4..=i16::MAX).is_ok();
        Self {
            id,
            manager,
            lane: shared.cluster.lane(),
            underway: Underway::default(),
            waiter: None,
            markers: MarkerWait::default(),
            is_distant: false,
            finalized,
            next_feature_check: Instant::now() + config.metadata_max_age,
            is_winding_down: false,
            shared,
        }
    }

    pub(crate) fn handle_order(&mut self, now: Instant, mut order: Order, answer: OrderReply) {
        match &mut order {
            Order::Commit(offsets) => {
                self.manager.handle_commit(std::mem::take(offsets));
                self.shared.accumulator().hurry();
            }
            Order::Retract => self.manager.handle_retract(),
            Order::Finish => self.wind_down(),
            Order::Prepare | Order::Begin | Order::Abort | Order::Settle => {
                self.manager.handle_abandon()
            }
        }
        self.waiter = Some(PendingOrder { order, since: now, answer });
    }

    /// Ends the transaction, and asks for no more epochs: by then the id may be a successor's, whose
    /// open transaction an InitProducerId would abort.
    pub(crate) fn wind_down(&mut self) {
        self.manager.handle_abandon();
        self.is_winding_down = true;
    }

    /// Waits for a reply and takes it in. Dropping the future loses none.
    pub(crate) async fn listen(&mut self) {
        match self.underway.next().await {
            DriverEvent::Reply(reply) => {
                if let Some(error) = reply.as_ref().err().filter(|error| error.is_transient()) {
                    self.shared.cluster.note_retry(error);
                }
                self.is_distant = self.lane.shortest_round_trip() >= LONGEST_WAIT;
                // Only under protocol 2 does the end of a transaction bring an identity.
                let has_ended = self.manager.is_in_transaction() && matches!(reply, Ok(Some(_)));
                if has_ended && !self.is_distant {
                    self.markers = MarkerWait::start(Instant::now());
                }
                self.manager.handle_reply(Instant::now(), reply);
            }
            DriverEvent::Markers { still_writing } => {
                self.markers.handle_answer(Instant::now(), still_writing);
            }
            DriverEvent::Features(Ok(versions)) if finalized(&versions).0 >= self.finalized.0 => {
                self.finalized = finalized(&versions);
            }
            DriverEvent::Features(_) => {}
        }
    }

    /// Whether a batch may go to this partition. If not yet, asking sets that in motion.
    pub(crate) fn admits(&mut self, now: Instant, partition: &TopicPartition) -> bool {
        !self.markers.holds(now) && self.manager.poll_admission(partition)
    }

    /// Starts what is due, and answers the caller if the wait is over. Tells whether that changed the
    /// manager's state, so that more may be due.
    pub(crate) fn advance(
        &mut self,
        now: Instant,
        drained: bool,
        have_written_under: impl FnOnce(Identity) -> bool,
    ) -> bool {
        let before = self.manager.state_mark();
        // A broker holds a request up when two add their partitions at once. Only a long round trip
        // costs more. Under protocol 2 each transaction has its own epoch, and a write adds a partition.
        self.manager.sends_offsets_early = self.is_distant
            || (self.manager.has_offsets_to_send()
                && self.manager.protocol() == TransactionProtocol::V2
                && self.manager.identity().is_some_and(have_written_under));
        self.check_features(now);
        if self.manager.is_in_transaction() && self.markers.holds(now) {
            self.check_markers(now);
        } else if !self.is_winding_down || self.manager.is_in_transaction() {
            self.send_request(now, drained);
        }
        self.count_outcome(now);
        if let Some(waiter) = self.waiter.take() {
            match self.answer_for(&waiter.order).or_else(|| self.give_up(now, &waiter)) {
                Some(answer) => drop(waiter.answer.send(answer)),
                None => self.waiter = Some(waiter),
            }
        }
        before != self.manager.state_mark()
    }

    fn check_features(&mut self, now: Instant) {
        if now < self.next_feature_check {
            return;
        }
        let cluster = &self.shared.cluster;
        let interval = cluster.config().metadata_max_age.max(Duration::from_millis(100));
        self.next_feature_check = now + interval;
        let directory = cluster.directory();
        self.underway
            .start(async move { DriverEvent::Features(directory.versions(&Target::Any).await) });
    }

    fn check_markers(&mut self, now: Instant) {
        if self.markers.poll_question(now) {
            let answer = self.caller().ask_about_markers();
            self.underway.start(async { DriverEvent::Markers { still_writing: answer.await } });
        }
    }

    fn send_request(&mut self, now: Instant, drained: bool) {
        if let Some(request) = self.manager.poll_request(now, drained) {
            let reply = self.caller().send(request);
            self.underway.start(async { DriverEvent::Reply(reply.await) });
        }
    }

    fn caller(&self) -> Requester {
        Requester {
            lane: self.lane.clone(),
            id: self.id.clone(),
            timeout: self.shared.config.transaction_timeout(),
            protocol: self.manager.protocol(),
            identity: self.manager.identity().unwrap_or(Identity::NONE),
            is_retry: self.manager.has_backed_off(),
        }
    }

    /// The answer, if the order has been carried out or never will be.
    fn answer_for(&mut self, order: &Order) -> Option<Result<Option<TransactionOutcome>>> {
        let done = match order {
            Order::Prepare => self.manager.readiness()?,
            Order::Begin => self.begin()?,
            Order::Retract => Ok(()),
            Order::Commit(_) => self.manager.outcome()?.clone(),
            Order::Abort if self.manager.is_in_transaction() => return None,
            Order::Abort => self.manager.readiness().unwrap_or(Ok(())),
            Order::Settle if self.manager.is_in_transaction() => return None,
            Order::Settle => {
                return Some(self.manager.outcome().map(TransactionOutcome::of).transpose());
            }
            Order::Finish => self.is_at_rest().then_some(Ok(()))?,
        };
        Some(done.map(|()| None))
    }

    /// The answer, if the caller has waited long enough. The manager itself never stops trying.
    fn give_up(
        &mut self,
        now: Instant,
        waiter: &PendingOrder,
    ) -> Option<Result<Option<TransactionOutcome>>> {
        let limit = self.patience();
        (now >= waiter.since + limit).then(|| match waiter.order {
            Order::Commit(_) => Err(self.manager.handle_commit_timeout(limit)),
            Order::Finish if !self.manager.is_in_transaction() => Ok(None),
            _ => Err(self.manager.timeout_error(limit)),
        })
    }

    fn begin(&mut self) -> Option<Result<()>> {
        let ready = self.manager.readiness()?;
        if ready.is_ok() {
            self.manager.handle_begin(self.finalized.1).then_some(())?;
            self.shared.accumulator().shut = None;
        }
        Some(ready)
    }

    fn count_outcome(&mut self, now: Instant) {
        let meters = self.shared.cluster.meters();
        match self.manager.poll_ended() {
            Some(Ok(())) => {
                meters.transactions_committed.add(1);
                if let Some(PendingOrder { order: Order::Commit(_), since, .. }) = &self.waiter {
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
        !self.manager.is_in_transaction() && !self.manager.awaits_reply()
    }

    pub(crate) fn wake_at(&self, now: Instant) -> Option<Instant> {
        let deadline = self.waiter.as_ref().map(|waiter| waiter.since + self.patience());
        let markers = self.markers.wake_at(now).filter(|_| self.manager.is_in_transaction());
        earliest([self.manager.wake_at(now), deadline, markers, Some(self.next_feature_check)])
    }

    fn patience(&self) -> Duration {
        self.shared.cluster.config().operation_timeout
    }
}

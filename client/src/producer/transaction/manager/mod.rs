//! The rules of a transaction, under both protocols.
//!
//! ```text
//! Initializing ─► Ready ─► Open ─► Flushing ─► Committing ─► Ready
//!                           └─────────┴────────────┴─► Aborting ─► Ready
//! ```
//!
//! Under protocol 2 (KIP-890) every EndTxn brings a new epoch, so nothing of one transaction can act
//! on the next. Under protocol 1 the epoch stays, and a request that went unanswered could arrive
//! late. So there the way back to `Ready` leads through `Initializing` after any such doubt.

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use super::errors::{abort_requested, aborted, leaves_commit_in_doubt, unknown};
use crate::cluster::Pacer;
use crate::config::Backoff;
use crate::error::{Action, Error, ErrorCode, ErrorKind, Recovery, Result};
use crate::producer::sequence::backoff_for;
use crate::record::{GroupIdentity, Offsets, TopicPartition};
use crate::wire::batch::Identity;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TransactionProtocol {
    V1,
    V2,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum TransactionRequest {
    Init,
    AddPartitions(BTreeSet<TopicPartition>),
    AddGroup(String),
    CommitOffsets(GroupIdentity, Offsets),
    End { commit: bool },
}

#[derive(Debug, Clone)]
enum TransactionState {
    Initializing,
    Ready,
    Open,
    /// The commit waits for the batches and the offsets.
    Flushing,
    /// EndTxn has been sent, and is repeated until the coordinator gives a definite answer.
    Committing,
    /// Holds the reason.
    Aborting(Error),
    Failed(Error),
}

/// What is known of the current transaction.
#[derive(Debug, Default)]
struct CurrentTransaction {
    /// When the coordinator may abort it. Set by its first request, so it also says that there was one.
    expires: Option<Instant>,
    wanted: BTreeSet<TopicPartition>,
    added: BTreeSet<TopicPartition>,
    offsets: VecDeque<(GroupIdentity, Offsets)>,
    group_added: bool,
    /// A commit was asked for, and the answer did not say that it was refused.
    maybe_committed: bool,
    needs_new_epoch: bool,
}

#[derive(Debug)]
pub(crate) struct TransactionManager {
    timeout: Duration,
    backoff: Backoff,
    protocol: TransactionProtocol,
    identity: Option<Identity>,
    state: TransactionState,
    current: CurrentTransaction,
    in_flight: Option<TransactionRequest>,
    pacer: Pacer,
    last_error: Option<Error>,
    outcome: Option<Result<()>>,
    outcome_is_news: bool,
    wants_new_epoch: bool,
    /// Whether brokers refuse a Produce that its abort has overtaken. It would otherwise leave the
    /// partition with a transaction that hangs.
    pub(super) late_writes_fail: bool,
    /// Whether the offsets go out beside the last batches, which saves a round trip.
    pub(super) sends_offsets_early: bool,
}

impl TransactionManager {
    pub(crate) fn new(protocol: TransactionProtocol, timeout: Duration, backoff: Backoff) -> Self {
        Self {
            timeout,
            backoff,
            protocol,
            identity: None,
            state: TransactionState::Initializing,
            current: CurrentTransaction::default(),
            in_flight: None,
            pacer: Pacer::default(),
            last_error: None,
            outcome: None,
            outcome_is_news: false,
            wants_new_epoch: false,
            late_writes_fail: false,
            sends_offsets_early: false,
        }
    }

    pub(crate) fn protocol(&self) -> TransactionProtocol {
        self.protocol
    }

    pub(crate) fn identity(&self) -> Option<Identity> {
        self.identity
    }

    /// How the latest transaction ended. An error that is "maybe written" stands for unknown.
    pub(crate) fn outcome(&self) -> Option<&Result<()>> {
        self.outcome.as_ref().filter(|_| !self.is_in_transaction())
    }

    /// The outcome, the first time that it is asked for.
    pub(crate) fn poll_ended(&mut self) -> Option<&Result<()>> {
        std::mem::take(&mut self.outcome_is_news).then_some(self.outcome.as_ref()?)
    }

    pub(crate) fn is_in_transaction(&self) -> bool {
        !matches!(
            self.state,
            TransactionState::Initializing | TransactionState::Ready | TransactionState::Failed(_)
        )
    }

    pub(crate) fn has_offsets_to_send(&self) -> bool {
        !self.current.offsets.is_empty()
    }

    pub(crate) fn awaits_reply(&self) -> bool {
        self.in_flight.is_some()
    }

    /// Whether the last request failed, other than for the moment that markers take.
    pub(crate) fn has_backed_off(&self) -> bool {
        self.last_error.as_ref().is_some_and(|error| !error.is(ErrorCode::CONCURRENT_TRANSACTIONS))
    }

    /// `Ok` when a transaction can begin, an error when none ever will, and `None` in between.
    pub(crate) fn readiness(&self) -> Option<Result<()>> {
        match &self.state {
            TransactionState::Ready => Some(Ok(())),
            TransactionState::Failed(error) => Some(Err(error.clone())),
            _ => None,
        }
    }

    /// A value that differs between any two states.
    pub(crate) fn state_mark(&self) -> impl PartialEq + use<> {
        std::mem::discriminant(&self.state)
    }

    /// Why records are refused and discarded, if they are.
    pub(crate) fn rejection(&self) -> Option<Error> {
        match (&self.state, self.outcome()) {
            (TransactionState::Failed(error), _) => Some(error.clone()),
            (TransactionState::Aborting(reason), _) => {
                Some(aborted(reason).with_recovery(Recovery::Abort))
            }
            (_, Some(Err(error))) => Some(error.clone().with_recovery(Recovery::Abort)),
            _ => None,
        }
    }

    /// Opens a transaction if it is ready for one under the cluster's current protocol.
    pub(crate) fn handle_begin(&mut self, protocol: TransactionProtocol) -> bool {
        if !matches!(self.state, TransactionState::Ready) {
            return false;
        }
        if std::mem::replace(&mut self.protocol, protocol) != protocol {
            // The two protocols read an epoch differently, so each starts on a fresh one.
            self.state = TransactionState::Initializing;
            return false;
        }
        (self.state, self.last_error) = (TransactionState::Open, None);
        true
    }

    /// Takes back a [`handle_begin`](Self::handle_begin) that its caller never heard of. For that caller the
    /// latest transaction is still the one before.
    pub(crate) fn handle_retract(&mut self) {
        if matches!(self.state, TransactionState::Open) {
            self.state = TransactionState::Ready;
        }
    }

    /// Aborts a transaction whose guard is gone. One that is being committed carries on.
    pub(crate) fn handle_abandon(&mut self) {
        if matches!(self.state, TransactionState::Open) {
            self.handle_abort(abort_requested());
        }
    }

    /// Whether a batch may go to this partition. If not yet, asking sets that in motion.
    pub(crate) fn poll_admission(&mut self, partition: &TopicPartition) -> bool {
        if !self.is_open() {
            return false;
        }
        let admitted =
            self.protocol == TransactionProtocol::V2 || self.current.added.contains(partition);
        if !admitted {
            self.current.wanted.insert(partition.clone());
        }
        admitted
    }

    pub(crate) fn handle_commit(&mut self, offsets: Vec<(GroupIdentity, Offsets)>) {
        if matches!(self.state, TransactionState::Open) {
            self.current.offsets =
                offsets.into_iter().filter(|(_, offsets)| !offsets.is_empty()).collect();
            self.state = TransactionState::Flushing;
        }
    }

    /// Aborts, unless a commit has been sent: only the coordinator can say how that one ends.
    pub(crate) fn handle_abort(&mut self, reason: Error) {
        if self.is_open() {
            self.state = TransactionState::Aborting(reason);
            self.pacer.reset();
        }
    }

    /// Ends the wait for a commit after `waited`, and says how it stands.
    pub(crate) fn handle_commit_timeout(&mut self, waited: Duration) -> Error {
        self.handle_abort(self.timeout_error(waited));
        match &self.state {
            TransactionState::Aborting(reason) if !self.current.maybe_committed => aborted(reason),
            _ => self.timeout_error(waited),
        }
    }

    pub(crate) fn timeout_error(&self, waited: Duration) -> Error {
        let error = Error::gave_up(waited, self.last_error.clone()).with_maybe_written(false);
        let in_doubt =
            matches!(self.state, TransactionState::Committing) || self.current.maybe_committed;
        if in_doubt { unknown(error) } else { error }
    }

    /// Under protocol 2 a Produce adds its partition itself, even if it then fails.
    pub(crate) fn handle_produce_sent(&mut self, now: Instant) {
        self.start_clock(now);
    }

    pub(crate) fn handle_produce_error(&mut self, error: &Error) {
        self.current.needs_new_epoch |= error.went_unanswered();
        self.last_error = Some(error.clone());
    }

    /// A batch with a sequence was given up, so no later one can follow in this epoch.
    pub(crate) fn handle_sequence_hole(&mut self) {
        self.current.needs_new_epoch = true;
    }

    /// Sequences can be forgotten only under a new epoch. It is taken once the coordinator has ended a
    /// transaction for us: asked for by a zombie, it would abort the transaction of the successor.
    pub(crate) fn handle_idle_sequences(&mut self) {
        self.wants_new_epoch = true;
    }

    /// Aborting first keeps the producer usable. Under protocol 1 the coordinator's abort fences it.
    pub(crate) fn handle_time(&mut self, now: Instant) {
        if self.is_open() && self.has_expired(now) {
            let problem =
                format!("it stayed open too long for transaction.timeout.ms, {:?}", self.timeout);
            let error = Error::timeout(problem);
            self.handle_abort(match &self.last_error {
                Some(last) => error.hint(format!("the last failure was: {last}")),
                None => error,
            });
        }
    }

    pub(crate) fn wake_at(&self, now: Instant) -> Option<Instant> {
        let expiry = self.current.expires.filter(|expiry| self.is_open() || *expiry > now);
        [expiry, self.pacer.wake_at(now)].into_iter().flatten().min()
    }

    /// The next request to a coordinator. `drained` says that no batch is buffered or in flight.
    pub(crate) fn poll_request(
        &mut self,
        now: Instant,
        drained: bool,
    ) -> Option<TransactionRequest> {
        if self.in_flight.is_some() || !self.pacer.allows(now) {
            return None;
        }
        let (current, attempted) = (&self.current, self.current.expires.is_some());
        let request = match &self.state {
            TransactionState::Initializing => TransactionRequest::Init,
            TransactionState::Open | TransactionState::Flushing if !current.wanted.is_empty() => {
                TransactionRequest::AddPartitions(current.wanted.clone())
            }
            TransactionState::Flushing if drained || self.sends_offsets_early => {
                match current.offsets.front() {
                    Some((member, _))
                        if self.protocol == TransactionProtocol::V1 && !current.group_added =>
                    {
                        TransactionRequest::AddGroup(member.group.clone())
                    }
                    Some((member, offsets)) => {
                        TransactionRequest::CommitOffsets(member.clone(), offsets.clone())
                    }
                    None if !drained => return None,
                    None if attempted => {
                        self.state = TransactionState::Committing;
                        TransactionRequest::End { commit: true }
                    }
                    None => {
                        self.conclude(Ok(()), None);
                        return None;
                    }
                }
            }
            TransactionState::Committing => TransactionRequest::End { commit: true },
            // A quota can hold a Produce up until the coordinator's own abort would fence us.
            TransactionState::Aborting(_)
                if attempted && (drained || (self.late_writes_fail && self.has_expired(now))) =>
            {
                self.current.needs_new_epoch |= !drained;
                TransactionRequest::End { commit: false }
            }
            TransactionState::Aborting(reason) if drained => {
                self.conclude(Err(aborted(reason)), None);
                return None;
            }
            _ => return None,
        };
        if request != TransactionRequest::Init {
            self.start_clock(now);
        }
        self.in_flight = Some(request.clone());
        Some(request)
    }

    /// The reply to the request in flight, with the identity that it gives, if any.
    pub(crate) fn handle_reply(&mut self, now: Instant, reply: Result<Option<Identity>>) {
        let Some(request) = self.in_flight.take() else { return };
        let identity = match reply {
            Ok(identity) => identity,
            Err(error) => return self.handle_error(now, &request, error),
        };
        self.pacer.reset();
        self.last_error = None;
        if matches!(request, TransactionRequest::End { .. }) {
            self.current.needs_new_epoch |= std::mem::take(&mut self.wants_new_epoch);
        }
        match (request, &self.state) {
            (TransactionRequest::Init, _) => {
                tracing::debug!(?identity, "the transactional producer has a new epoch");
                (self.identity, self.state) = (identity, TransactionState::Ready);
                self.current = CurrentTransaction::default();
            }
            (TransactionRequest::AddPartitions(partitions), _) => {
                self.current.wanted.retain(|partition| !partitions.contains(partition));
                self.current.added.extend(partitions);
            }
            (TransactionRequest::AddGroup(_), _) => self.current.group_added = true,
            (TransactionRequest::CommitOffsets(..), _) => {
                self.current.offsets.pop_front();
                self.current.group_added = false;
            }
            (TransactionRequest::End { .. }, TransactionState::Aborting(reason)) => {
                self.conclude(Err(aborted(reason)), identity)
            }
            (TransactionRequest::End { .. }, _) => self.conclude(Ok(()), identity),
        }
    }

    fn handle_error(&mut self, now: Instant, request: &TransactionRequest, error: Error) {
        let current = &mut self.current;
        current.needs_new_epoch |= error.went_unanswered();
        let is_commit = *request == TransactionRequest::End { commit: true };
        current.maybe_committed |= is_commit && leaves_commit_in_doubt(&error);
        // A failed login or look-up says nothing of an earlier attempt, so the commit is asked again.
        let stays_in_doubt =
            is_commit && current.maybe_committed && error.action() != Action::AbortTransaction;
        if error.is_transient() || stays_in_doubt {
            self.pacer.fail(now, backoff_for(&error, self.backoff));
            self.last_error = Some(error);
        } else {
            self.handle_refusal(now, request, error);
        }
    }

    fn handle_refusal(&mut self, now: Instant, request: &TransactionRequest, mut error: Error) {
        let expired = self.has_expired(now);
        if expired {
            let cause = format!(
                "the likely cause is that it outlived transaction.timeout.ms, {:?}",
                self.timeout
            );
            error = error.hint(cause);
        }
        // A timeout looks like fencing too. Under protocol 2 an abort tells the two apart and recovers.
        let is_fenced = error.is(ErrorCode::PRODUCER_FENCED)
            && !(expired && self.protocol == TransactionProtocol::V2);
        let is_unknown = error.is(ErrorCode::INVALID_TXN_STATE)
            || error.is(ErrorCode::INVALID_PRODUCER_ID_MAPPING);
        match (request, &self.state) {
            // The coordinator knows of no open transaction. A new epoch makes sure that none opens late.
            // If the id has expired, that brings a new producer id, unless a successor has the id by now.
            (TransactionRequest::End { commit: false }, TransactionState::Aborting(reason))
                if is_unknown && !self.current.maybe_committed =>
            {
                self.current.needs_new_epoch = true;
                self.conclude(Err(aborted(reason)), None);
            }
            (TransactionRequest::Init | TransactionRequest::End { commit: false }, _) => {
                self.fail(error)
            }
            _ if is_fenced => self.fail(error),
            (_, TransactionState::Aborting(_)) => {}
            _ => {
                self.current.needs_new_epoch = true;
                self.state = TransactionState::Aborting(error);
            }
        }
    }

    fn conclude(&mut self, outcome: Result<()>, identity: Option<Identity>) {
        let current = std::mem::take(&mut self.current);
        self.identity = identity.or(self.identity);
        self.state = if current.needs_new_epoch && identity.is_none() {
            TransactionState::Initializing
        } else {
            TransactionState::Ready
        };
        (self.outcome, self.outcome_is_news) = (Some(outcome), true);
    }

    fn fail(&mut self, mut error: Error) {
        if error.kind() == ErrorKind::Fenced {
            error = error.context("fenced by a newer producer with the same transactional id");
        }
        let error = error.with_recovery(Recovery::Rebuild).with_maybe_written(false);
        tracing::error!(%error, "the transactional producer has stopped");
        if self.is_in_transaction() {
            let in_doubt = self.current.maybe_committed;
            self.conclude(Err(if in_doubt { unknown(error.clone()) } else { error.clone() }), None);
        }
        self.state = TransactionState::Failed(error);
    }

    fn is_open(&self) -> bool {
        matches!(self.state, TransactionState::Open | TransactionState::Flushing)
    }

    /// The clock runs a little fast, so that our own abort reaches the coordinator before it acts.
    fn start_clock(&mut self, now: Instant) {
        let margin = (self.timeout / 5).min(Duration::from_secs(1));
        self.current.expires.get_or_insert(now + self.timeout - margin);
    }

    fn has_expired(&self, now: Instant) -> bool {
        self.current.expires.is_some_and(|expiry| now >= expiry)
    }
}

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

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use super::errors::{aborted, leaves_commit_in_doubt, unknown, went_unanswered};
use crate::cluster::Pacer;
use crate::config::Backoff;
use crate::error::{Error, ErrorCode, ErrorKind, Recovery, Result};
use crate::producer::sequence::backoff_for;
use crate::record::{GroupIdentity, Offsets, TopicPartition};
use crate::wire::batch::Identity;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::producer) enum Protocol {
    V1,
    V2,
}

#[derive(Debug, Clone, PartialEq)]
pub(in crate::producer) enum Request {
    Init,
    AddPartitions(BTreeSet<TopicPartition>),
    AddGroup(String),
    CommitOffsets(GroupIdentity, Offsets),
    End { commit: bool },
}

#[derive(Debug, Clone)]
enum Phase {
    Initializing,
    Ready,
    Open,
    /// The commit waits for the batches, then sends the offsets.
    Flushing,
    /// EndTxn has been sent, and is repeated until the coordinator gives a definite answer.
    Committing,
    /// Holds the reason.
    Aborting(Error),
    Failed(Error),
}

/// What is known of the current transaction.
#[derive(Debug, Default)]
struct Progress {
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
pub(in crate::producer) struct Machine {
    timeout: Duration,
    backoff: Backoff,
    protocol: Protocol,
    identity: Option<Identity>,
    phase: Phase,
    progress: Progress,
    in_flight: Option<Request>,
    pacer: Pacer,
    last_error: Option<Error>,
    outcome: Option<Result<()>>,
}

impl Machine {
    pub(in crate::producer) fn new(
        protocol: Protocol,
        timeout: Duration,
        backoff: Backoff,
    ) -> Self {
        Self {
            timeout,
            backoff,
            protocol,
            identity: None,
            phase: Phase::Initializing,
            progress: Progress::default(),
            in_flight: None,
            pacer: Pacer::default(),
            last_error: None,
            outcome: None,
        }
    }

    pub(in crate::producer) fn protocol(&self) -> Protocol {
        self.protocol
    }

    pub(in crate::producer) fn identity(&self) -> Option<Identity> {
        self.identity
    }

    /// How the latest transaction ended. An error that is "maybe written" stands for unknown.
    pub(in crate::producer) fn outcome(&self) -> Option<&Result<()>> {
        self.outcome.as_ref()
    }

    /// `Ok` when a transaction can begin, an error when none ever will, and `None` in between.
    pub(in crate::producer) fn readiness(&self) -> Option<Result<()>> {
        match &self.phase {
            Phase::Ready => Some(Ok(())),
            Phase::Failed(error) => Some(Err(error.clone())),
            _ => None,
        }
    }

    pub(in crate::producer) fn takes_records(&self) -> bool {
        matches!(self.phase, Phase::Open)
    }

    /// A value that differs between any two phases.
    pub(in crate::producer) fn phase_mark(&self) -> impl PartialEq + use<> {
        std::mem::discriminant(&self.phase)
    }

    /// Why records are refused and discarded, if they are.
    pub(in crate::producer) fn rejection(&self) -> Option<Error> {
        match (&self.phase, &self.outcome) {
            (Phase::Failed(error), _) => Some(error.clone()),
            (Phase::Aborting(reason), _) => Some(aborted(reason).with_recovery(Recovery::Abort)),
            (_, Some(Err(error))) => Some(error.clone().with_recovery(Recovery::Abort)),
            _ => None,
        }
    }

    /// Opens a transaction if the machine is ready for one under the cluster's current protocol.
    pub(in crate::producer) fn begin(&mut self, protocol: Protocol) -> bool {
        if !matches!(self.phase, Phase::Ready) {
            return false;
        }
        if std::mem::replace(&mut self.protocol, protocol) != protocol {
            // The two protocols read an epoch differently, so each starts on a fresh one.
            self.phase = Phase::Initializing;
            return false;
        }
        (self.phase, self.outcome) = (Phase::Open, None);
        true
    }

    /// Whether a batch may go to this partition. If not yet, asking sets that in motion.
    pub(in crate::producer) fn admits(&mut self, partition: &TopicPartition) -> bool {
        if !self.is_open() {
            return false;
        }
        let admitted = self.protocol == Protocol::V2 || self.progress.added.contains(partition);
        if !admitted {
            self.progress.wanted.insert(partition.clone());
        }
        admitted
    }

    pub(in crate::producer) fn commit(&mut self, offsets: Vec<(GroupIdentity, Offsets)>) {
        if matches!(self.phase, Phase::Open) {
            self.progress.offsets =
                offsets.into_iter().filter(|(_, offsets)| !offsets.is_empty()).collect();
            self.phase = Phase::Flushing;
        }
    }

    /// Aborts, unless a commit has been sent: only the coordinator can say how that one ends.
    pub(in crate::producer) fn abort(&mut self, reason: Error) {
        if self.is_open() {
            self.phase = Phase::Aborting(reason);
            self.pacer.reset();
        }
    }

    /// Ends the wait for a commit after `waited`, and says how it stands.
    pub(in crate::producer) fn give_up_commit(&mut self, waited: Duration) -> Error {
        self.abort(self.timeout_error(waited));
        match &self.phase {
            Phase::Aborting(reason) if !self.progress.maybe_committed => aborted(reason),
            _ => self.timeout_error(waited),
        }
    }

    pub(in crate::producer) fn timeout_error(&self, waited: Duration) -> Error {
        let error = Error::gave_up(waited, self.last_error.clone()).with_maybe_written(false);
        let in_doubt = matches!(self.phase, Phase::Committing) || self.progress.maybe_committed;
        if in_doubt { unknown(error) } else { error }
    }

    /// Under protocol 2 a Produce adds its partition itself, even if it then fails.
    pub(in crate::producer) fn handle_produce_sent(&mut self, now: Instant) {
        self.progress.expires.get_or_insert(now + self.timeout);
    }

    pub(in crate::producer) fn handle_produce_error(&mut self, error: &Error) {
        self.progress.needs_new_epoch |= went_unanswered(error);
        self.last_error = Some(error.clone());
    }

    /// A batch with a sequence was given up, so no later one can follow in this epoch.
    pub(in crate::producer) fn handle_sequence_hole(&mut self) {
        self.progress.needs_new_epoch = true;
    }

    /// Aborting first keeps the producer usable. Under protocol 1 the coordinator's abort fences it.
    pub(in crate::producer) fn handle_time(&mut self, now: Instant) {
        if self.is_open() && self.has_expired(now) {
            let problem =
                format!("it stayed open longer than transaction.timeout.ms, {:?}", self.timeout);
            let error = Error::timeout(problem);
            self.abort(match &self.last_error {
                Some(last) => error.hint(format!("the last failure was: {last}")),
                None => error,
            });
        }
    }

    pub(in crate::producer) fn wake_at(&self, now: Instant) -> Option<Instant> {
        let expiry = self.progress.expires.filter(|_| self.is_open());
        [expiry, self.pacer.wake_at(now)].into_iter().flatten().min()
    }

    /// The next request to a coordinator. `drained` says that no batch is buffered or in flight.
    pub(in crate::producer) fn poll_request(
        &mut self,
        now: Instant,
        drained: bool,
    ) -> Option<Request> {
        if self.in_flight.is_some() || !self.pacer.allows(now) {
            return None;
        }
        let (progress, attempted) = (&self.progress, self.progress.expires.is_some());
        let request = match &self.phase {
            Phase::Initializing => Request::Init,
            Phase::Open | Phase::Flushing if !progress.wanted.is_empty() => {
                Request::AddPartitions(progress.wanted.clone())
            }
            Phase::Flushing if drained => match progress.offsets.front() {
                Some((member, _)) if self.protocol == Protocol::V1 && !progress.group_added => {
                    Request::AddGroup(member.group.clone())
                }
                Some((member, offsets)) => Request::CommitOffsets(member.clone(), offsets.clone()),
                None if attempted => {
                    self.phase = Phase::Committing;
                    Request::End { commit: true }
                }
                None => {
                    self.conclude(Ok(()), None);
                    return None;
                }
            },
            Phase::Committing => Request::End { commit: true },
            Phase::Aborting(_) if drained && attempted => Request::End { commit: false },
            Phase::Aborting(reason) if drained => {
                self.conclude(Err(aborted(reason)), None);
                return None;
            }
            _ => return None,
        };
        if request != Request::Init {
            self.progress.expires.get_or_insert(now + self.timeout);
        }
        self.in_flight = Some(request.clone());
        Some(request)
    }

    /// The reply to the request in flight, with the identity that it gives, if any.
    pub(in crate::producer) fn handle_reply(
        &mut self,
        now: Instant,
        reply: Result<Option<Identity>>,
    ) {
        let Some(request) = self.in_flight.take() else { return };
        let identity = match reply {
            Ok(identity) => identity,
            Err(error) => return self.handle_error(now, &request, error),
        };
        self.pacer.reset();
        self.last_error = None;
        match (request, &self.phase) {
            (Request::Init, _) => {
                tracing::debug!(?identity, "the transactional producer has a new epoch");
                (self.identity, self.phase) = (identity, Phase::Ready);
                self.progress = Progress::default();
            }
            (Request::AddPartitions(partitions), _) => {
                self.progress.wanted.retain(|partition| !partitions.contains(partition));
                self.progress.added.extend(partitions);
            }
            (Request::AddGroup(_), _) => self.progress.group_added = true,
            (Request::CommitOffsets(..), _) => {
                self.progress.offsets.pop_front();
                self.progress.group_added = false;
            }
            (Request::End { .. }, Phase::Aborting(reason)) => {
                self.conclude(Err(aborted(reason)), identity)
            }
            (Request::End { .. }, _) => self.conclude(Ok(()), identity),
        }
    }

    fn handle_error(&mut self, now: Instant, request: &Request, mut error: Error) {
        let is_commit = *request == Request::End { commit: true };
        self.progress.needs_new_epoch |= went_unanswered(&error);
        let commit_in_doubt = is_commit && leaves_commit_in_doubt(&error);
        self.progress.maybe_committed |= commit_in_doubt;
        if error.is_transient() || commit_in_doubt {
            self.pacer.fail(now, backoff_for(&error, self.backoff));
            self.last_error = Some(error);
            return;
        }

        let expired = self.has_expired(now);
        if expired {
            let cause = format!(
                "the likely cause is that it outlived transaction.timeout.ms, {:?}",
                self.timeout
            );
            error = error.hint(cause);
        }
        // A timeout looks like fencing too. Under protocol 2 an abort tells the two apart and recovers.
        let is_fenced =
            error.is(ErrorCode::PRODUCER_FENCED) && !(expired && self.protocol == Protocol::V2);
        match (request, &self.phase) {
            // The coordinator knows of no open transaction. A new epoch makes sure that none opens late.
            (Request::End { commit: false }, Phase::Aborting(reason))
                if error.is(ErrorCode::INVALID_TXN_STATE) && !self.progress.maybe_committed =>
            {
                self.outcome = Some(Err(aborted(reason)));
                self.phase = Phase::Initializing;
            }
            (Request::Init | Request::End { commit: false }, _) => self.fail(error),
            _ if is_fenced => self.fail(error),
            (_, Phase::Aborting(_)) => {}
            _ => {
                self.progress.needs_new_epoch = true;
                self.phase = Phase::Aborting(error);
            }
        }
    }

    fn conclude(&mut self, outcome: Result<()>, identity: Option<Identity>) {
        let progress = std::mem::take(&mut self.progress);
        self.identity = identity.or(self.identity);
        self.phase = if progress.needs_new_epoch && identity.is_none() {
            Phase::Initializing
        } else {
            Phase::Ready
        };
        self.outcome = Some(outcome);
    }

    fn fail(&mut self, mut error: Error) {
        if error.kind() == ErrorKind::Fenced {
            error = error.context("fenced by a newer producer with the same transactional id");
        }
        let error = error.with_recovery(Recovery::Rebuild).with_maybe_written(false);
        tracing::error!(%error, "the transactional producer has stopped");
        if !matches!(self.phase, Phase::Initializing) {
            let in_doubt = self.progress.maybe_committed;
            self.outcome = Some(Err(if in_doubt { unknown(error.clone()) } else { error.clone() }));
        }
        self.phase = Phase::Failed(error);
    }

    fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open | Phase::Flushing)
    }

    fn has_expired(&self, now: Instant) -> bool {
        self.progress.expires.is_some_and(|expiry| now >= expiry)
    }
}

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

mod replies;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use super::errors::{abort_requested, aborted, unknown};
use crate::cluster::Pacer;
use crate::config::Backoff;
use crate::error::{Error, Recovery, Result};
use crate::record::{GroupIdentity, Offsets, TopicPartition};
use crate::wire::batch::Identity;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Protocol {
    V1,
    V2,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Request {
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
pub(crate) struct Machine {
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
    outcome_is_news: bool,
}

impl Machine {
    pub(crate) fn new(protocol: Protocol, timeout: Duration, backoff: Backoff) -> Self {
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
            outcome_is_news: false,
        }
    }

    pub(crate) fn protocol(&self) -> Protocol {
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
        !matches!(self.phase, Phase::Initializing | Phase::Ready | Phase::Failed(_))
    }

    pub(crate) fn awaits_reply(&self) -> bool {
        self.in_flight.is_some()
    }

    /// `Ok` when a transaction can begin, an error when none ever will, and `None` in between.
    pub(crate) fn readiness(&self) -> Option<Result<()>> {
        match &self.phase {
            Phase::Ready => Some(Ok(())),
            Phase::Failed(error) => Some(Err(error.clone())),
            _ => None,
        }
    }

    /// A value that differs between any two phases.
    pub(crate) fn phase_mark(&self) -> impl PartialEq + use<> {
        std::mem::discriminant(&self.phase)
    }

    /// Why records are refused and discarded, if they are.
    pub(crate) fn rejection(&self) -> Option<Error> {
        match (&self.phase, self.outcome()) {
            (Phase::Failed(error), _) => Some(error.clone()),
            (Phase::Aborting(reason), _) => Some(aborted(reason).with_recovery(Recovery::Abort)),
            (_, Some(Err(error))) => Some(error.clone().with_recovery(Recovery::Abort)),
            _ => None,
        }
    }

    /// Opens a transaction if the machine is ready for one under the cluster's current protocol.
    pub(crate) fn begin(&mut self, protocol: Protocol) -> bool {
        if !matches!(self.phase, Phase::Ready) {
            return false;
        }
        if std::mem::replace(&mut self.protocol, protocol) != protocol {
            // The two protocols read an epoch differently, so each starts on a fresh one.
            self.phase = Phase::Initializing;
            return false;
        }
        (self.phase, self.last_error) = (Phase::Open, None);
        true
    }

    /// Takes back a [`begin`](Self::begin) that its caller never heard of. For that caller the
    /// latest transaction is still the one before.
    pub(crate) fn retract(&mut self) {
        if matches!(self.phase, Phase::Open) {
            self.phase = Phase::Ready;
        }
    }

    /// Aborts a transaction whose guard is gone. One that is being committed carries on.
    pub(crate) fn abandon(&mut self) {
        if matches!(self.phase, Phase::Open) {
            self.abort(abort_requested());
        }
    }

    /// Whether a batch may go to this partition. If not yet, asking sets that in motion.
    pub(crate) fn admits(&mut self, partition: &TopicPartition) -> bool {
        if !self.is_open() {
            return false;
        }
        let admitted = self.protocol == Protocol::V2 || self.progress.added.contains(partition);
        if !admitted {
            self.progress.wanted.insert(partition.clone());
        }
        admitted
    }

    pub(crate) fn commit(&mut self, offsets: Vec<(GroupIdentity, Offsets)>) {
        if matches!(self.phase, Phase::Open) {
            self.progress.offsets =
                offsets.into_iter().filter(|(_, offsets)| !offsets.is_empty()).collect();
            self.phase = Phase::Flushing;
        }
    }

    /// Aborts, unless a commit has been sent: only the coordinator can say how that one ends.
    pub(crate) fn abort(&mut self, reason: Error) {
        if self.is_open() {
            self.phase = Phase::Aborting(reason);
            self.pacer.reset();
        }
    }

    /// Ends the wait for a commit after `waited`, and says how it stands.
    pub(crate) fn give_up_commit(&mut self, waited: Duration) -> Error {
        self.abort(self.timeout_error(waited));
        match &self.phase {
            Phase::Aborting(reason) if !self.progress.maybe_committed => aborted(reason),
            _ => self.timeout_error(waited),
        }
    }

    pub(crate) fn timeout_error(&self, waited: Duration) -> Error {
        let error = Error::gave_up(waited, self.last_error.clone()).with_maybe_written(false);
        let in_doubt = matches!(self.phase, Phase::Committing) || self.progress.maybe_committed;
        if in_doubt { unknown(error) } else { error }
    }

    /// Under protocol 2 a Produce adds its partition itself, even if it then fails.
    pub(crate) fn handle_produce_sent(&mut self, now: Instant) {
        self.start_clock(now);
    }

    pub(crate) fn handle_produce_error(&mut self, error: &Error) {
        self.progress.needs_new_epoch |= error.went_unanswered();
        self.last_error = Some(error.clone());
    }

    /// A batch with a sequence was given up, so no later one can follow in this epoch.
    pub(crate) fn handle_sequence_hole(&mut self) {
        self.progress.needs_new_epoch = true;
    }

    /// Aborting first keeps the producer usable. Under protocol 1 the coordinator's abort fences it.
    pub(crate) fn handle_time(&mut self, now: Instant) {
        if self.is_open() && self.has_expired(now) {
            let problem =
                format!("it stayed open too long for transaction.timeout.ms, {:?}", self.timeout);
            let error = Error::timeout(problem);
            self.abort(match &self.last_error {
                Some(last) => error.hint(format!("the last failure was: {last}")),
                None => error,
            });
        }
    }

    pub(crate) fn wake_at(&self, now: Instant) -> Option<Instant> {
        let expiry = self.progress.expires.filter(|_| self.is_open());
        [expiry, self.pacer.wake_at(now)].into_iter().flatten().min()
    }

    /// The next request to a coordinator. `drained` says that no batch is buffered or in flight.
    pub(crate) fn poll_request(&mut self, now: Instant, drained: bool) -> Option<Request> {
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
            self.start_clock(now);
        }
        self.in_flight = Some(request.clone());
        Some(request)
    }

    fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open | Phase::Flushing)
    }

    /// The clock runs a little fast, so that our own abort reaches the coordinator before it acts.
    fn start_clock(&mut self, now: Instant) {
        let margin = (self.timeout / 5).min(Duration::from_secs(1));
        self.progress.expires.get_or_insert(now + self.timeout - margin);
    }

    fn has_expired(&self, now: Instant) -> bool {
        self.progress.expires.is_some_and(|expiry| now >= expiry)
    }
}

//! What a coordinator's replies mean for the transaction.

use tokio::time::Instant;

use super::{Machine, Phase, Progress, Protocol, Request};
use crate::error::{Error, ErrorCode, ErrorKind, Recovery, Result};
use crate::producer::sequence::backoff_for;
use crate::producer::transaction::errors::{
    aborted, leaves_commit_in_doubt, rules_out_commit, unknown,
};
use crate::wire::batch::Identity;

impl Machine {
    /// The reply to the request in flight, with the identity that it gives, if any.
    pub(crate) fn handle_reply(&mut self, now: Instant, reply: Result<Option<Identity>>) {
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

    fn handle_error(&mut self, now: Instant, request: &Request, error: Error) {
        let progress = &mut self.progress;
        progress.needs_new_epoch |= error.went_unanswered();
        let is_commit = *request == Request::End { commit: true };
        progress.maybe_committed |= is_commit && leaves_commit_in_doubt(&error);
        // A failed login or look-up says nothing of an earlier attempt, so the commit is asked again.
        let stays_in_doubt = is_commit && progress.maybe_committed && !rules_out_commit(&error);
        if error.is_transient() || stays_in_doubt {
            self.pacer.fail(now, backoff_for(&error, self.backoff));
            self.last_error = Some(error);
        } else {
            self.handle_refusal(now, request, error);
        }
    }

    fn handle_refusal(&mut self, now: Instant, request: &Request, mut error: Error) {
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
                self.progress.needs_new_epoch = true;
                self.conclude(Err(aborted(reason)), None);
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

    pub(super) fn conclude(&mut self, outcome: Result<()>, identity: Option<Identity>) {
        let progress = std::mem::take(&mut self.progress);
        self.identity = identity.or(self.identity);
        self.phase = if progress.needs_new_epoch && identity.is_none() {
            Phase::Initializing
        } else {
            Phase::Ready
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
            let in_doubt = self.progress.maybe_committed;
            self.conclude(Err(if in_doubt { unknown(error.clone()) } else { error.clone() }), None);
        }
        self.phase = Phase::Failed(error);
    }
}

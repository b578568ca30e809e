//! The I/O of a member: its requests to the coordinator, its rebalances, and the metadata that it
//! watches.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::time::Instant;

use super::listener::SharedListener;
use super::membership::{
    CoordinatorClient, GroupReply, Intent, Membership, MetadataSnapshot, Subscription,
};
use super::rebalance;
use crate::cluster::{FailureStreak, Interest};
use crate::consumer::handle::ConsumerHandle;
use crate::consumer::partition::Stage;
use crate::consumer::state::ConsumerState;
use crate::error::{Error, ErrorKind, Recovery, Result};
use crate::task::{Underway, earliest};

enum MemberEvent {
    Reply { sent: Instant, reply: GroupReply },
    StepDone(Result<()>),
}

pub(super) struct MemberDriver {
    machine: Membership,
    consumer: ConsumerHandle,
    listener: Option<SharedListener>,
    coordinator: Arc<CoordinatorClient>,
    interest: Interest,
    underway: Underway<MemberEvent>,
    failures: FailureStreak,
}

impl MemberDriver {
    pub(super) fn new(
        consumer: ConsumerHandle,
        subscription: Subscription,
        existing_topics: BTreeSet<Arc<str>>,
        listener: Option<SharedListener>,
    ) -> Self {
        let ConsumerState { cluster, config, .. } = &*consumer.state;
        let (now, backoff) = (Instant::now(), cluster.config().backoff);
        Self {
            machine: Membership::new(
                now,
                fastrand::u128(..),
                config,
                backoff,
                subscription,
                existing_topics,
            ),
            coordinator: CoordinatorClient::new(cluster, config),
            interest: cluster.interest(),
            consumer,
            listener,
            underway: Underway::default(),
            failures: FailureStreak::default(),
        }
    }

    /// Starts what is due, and says when to look again. `on_loss` runs when the partitions are lost.
    pub(super) fn advance(&mut self, now: Instant, on_loss: impl FnOnce()) -> Option<Instant> {
        let silence_ends = self.choose_intent(now);
        while let Some(request) = self.machine.poll_request(now) {
            let reply = self.coordinator.clone().send(request);
            self.underway
                .start(async move { MemberEvent::Reply { sent: now, reply: reply.await } });
        }
        self.publish(on_loss);
        if let Some(step) = self.machine.poll_step() {
            let rest = rebalance::start(self.consumer.clone(), self.listener.clone(), step);
            self.underway.start(async move { MemberEvent::StepDone(rest.await) });
        }
        self.watch_metadata();
        earliest([self.machine.wake_at(now), silence_ends])
    }

    /// Shows the rest of the consumer how the membership stands.
    fn publish(&mut self, on_loss: impl FnOnce()) {
        let (state, is_stable) = (&self.consumer.state, self.machine.is_stable());
        // This comes first, or a reader that found no leases could take that for its end.
        if !std::mem::replace(&mut state.status().is_stable, is_stable) && is_stable {
            state.signals.changed.notify_waiters();
        }
        // Leases end before the identity changes, so no commit pairs an old lease with a new generation.
        if self.machine.poll_loss() {
            state.advance(&state.leases(), Stage::Released);
            on_loss();
        }
        state.status().member = self.machine.identity().cloned();
    }

    /// Says when the application's silence would make the member leave.
    fn choose_intent(&mut self, now: Instant) -> Option<Instant> {
        let config = &self.consumer.state.config;
        let status = self.consumer.state.status();
        if status.ended.is_some() {
            let leaves = config.leave_on_close.unwrap_or(config.instance_id.is_none());
            self.machine.handle_intent(if leaves {
                Intent::Leave
            } else {
                Intent::LeaveTemporarily
            });
            return None;
        }
        let silence_ends = status.last_poll + config.max_poll_interval;
        if now < silence_ends {
            self.machine.handle_intent(Intent::Stay);
            return Some(silence_ends);
        }
        if self.machine.handle_intent(Intent::Leave) == Intent::Stay {
            tracing::warn!(max_poll_interval = ?config.max_poll_interval, "the application asks for no records, so the member leaves");
            self.machine.handle_loss();
        }
        None
    }

    fn watch_metadata(&mut self) {
        match self.machine.watched_topics() {
            Some(names) => self.interest.set_topics(names),
            None => self.interest.add_all(),
        }
        if self.machine.lacks_metadata() {
            self.interest.doubt();
        }
    }

    pub(super) async fn next_event(&mut self) {
        let event = tokio::select! {
            event = self.underway.next() => event,
            () = self.interest.changed() => {
                return self.machine.handle_metadata(&MetadataSnapshot(self.interest.topics()));
            }
        };
        let now = Instant::now();
        match event {
            MemberEvent::Reply { sent, reply } => match self.machine.handle_reply(now, sent, reply)
            {
                Ok(()) => {
                    self.failures.clear();
                    self.consumer.state.status().last_heard = Some(now);
                }
                Err(error) if error.is_transient() => self.note_failure(now, error),
                Err(error) => self.fail(error),
            },
            MemberEvent::StepDone(result) => {
                self.machine.handle_step_done();
                result.unwrap_or_else(|error| self.fail(error));
            }
        }
    }

    fn note_failure(&mut self, now: Instant, error: Error) {
        let state = &self.consumer.state;
        state.cluster.note_retry(&error);
        if let Some(error) =
            self.failures.note(now, state.cluster.config().operation_timeout, error)
        {
            state.notify(self.blame(error));
        }
    }

    fn fail(&mut self, mut error: Error) {
        if error.kind() == ErrorKind::Fenced {
            error = error.context("fenced by a newer member with the same group.instance.id");
        }
        let error = self.blame(error);
        tracing::error!(%error, "the consumer has stopped");
        // An application that asks for no more records must still learn that nothing was committed.
        self.consumer.state.keep_unreported(error.clone().with_recovery(Recovery::Rebuild));
        self.consumer.state.end(error);
        self.machine.handle_loss();
    }

    fn blame(&self, error: Error) -> Error {
        error
            .context(format!(
                "group {}",
                self.consumer.state.config.group.as_deref().unwrap_or_default()
            ))
            .with_maybe_written(false)
    }

    pub(super) fn handle_stale_commit(&mut self) {
        self.machine.handle_stale_commit(Instant::now());
    }

    pub(super) fn has_left(&self) -> bool {
        self.machine.has_left()
    }
}

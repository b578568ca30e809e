//! A membership machine's I/O: its requests, its handovers and the metadata that it watches.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::time::Instant;

use super::handover;
use super::listener::Listener;
use super::membership::{
    CoordinatorClient, GroupReply, Intent, Membership, MetadataSnapshot, Subscription,
};
use crate::cluster::{MetadataWatch, Trouble};
use crate::consumer::ConsumerHandle;
use crate::consumer::progress::Stage;
use crate::consumer::shared::Shared;
use crate::error::{Error, ErrorKind, Recovery, Result};
use crate::task::{Underway, earliest};

enum Event {
    Reply { sent: Instant, reply: GroupReply },
    Metadata(Result<MetadataSnapshot>),
    HandedOver(Result<()>),
}

pub(super) struct Driver {
    machine: Membership,
    consumer: ConsumerHandle,
    listener: Option<Listener>,
    coordinator: Arc<CoordinatorClient>,
    metadata: MetadataWatch,
    underway: Underway<Event>,
    trouble: Trouble,
}

impl Driver {
    pub(super) fn new(
        consumer: ConsumerHandle,
        subscription: Subscription,
        existing_topics: BTreeSet<Arc<str>>,
        listener: Option<Listener>,
    ) -> Self {
        let Shared { cluster, config, .. } = &*consumer.shared;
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
            metadata: MetadataWatch::new(now, cluster.config()),
            consumer,
            listener,
            underway: Underway::default(),
            trouble: Trouble::default(),
        }
    }

    /// Starts what is due, and says when to look again. `on_loss` runs when the partitions are lost.
    pub(super) fn advance(&mut self, now: Instant, on_loss: impl FnOnce()) -> Option<Instant> {
        let silence_ends = self.choose_intent(now);
        while let Some(request) = self.machine.poll_request(now) {
            let reply = self.coordinator.clone().send(request);
            self.underway.start(async move { Event::Reply { sent: now, reply: reply.await } });
        }
        self.publish(on_loss);
        if let Some(handover) = self.machine.poll_step() {
            let rest = handover::start(self.consumer.clone(), self.listener.clone(), handover);
            self.underway.start(async move { Event::HandedOver(rest.await) });
        }
        self.watch_metadata(now);
        earliest([self.machine.wake_at(now), self.metadata.wake_at(), silence_ends])
    }

    /// Shows the rest of the consumer how the membership stands.
    fn publish(&mut self, on_loss: impl FnOnce()) {
        let (shared, is_settled) = (&self.consumer.shared, self.machine.is_stable());
        // This comes first, or a reader that found no leases could take that for its end.
        if !std::mem::replace(&mut shared.state().settled, is_settled) && is_settled {
            shared.signals.changed.notify_waiters();
        }
        // Leases end before the identity changes, so no commit pairs an old lease with a new generation.
        if self.machine.poll_loss() {
            shared.advance(&shared.leases(), Stage::Gone);
            on_loss();
        }
        shared.state().member = self.machine.identity().cloned();
    }

    /// Says when the application's silence would make the member leave.
    fn choose_intent(&mut self, now: Instant) -> Option<Instant> {
        let config = &self.consumer.shared.config;
        let state = self.consumer.shared.state();
        if state.ended.is_some() {
            let leaves = config.leave_on_close.unwrap_or(config.instance_id.is_none());
            self.machine.handle_intent(if leaves {
                Intent::Leave
            } else {
                Intent::LeaveTemporarily
            });
            return None;
        }
        let silence_ends = state.last_asked + config.max_poll_interval;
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

    fn watch_metadata(&mut self, now: Instant) {
        if self.machine.lacks_metadata() {
            self.metadata.doubt();
        }
        if self.metadata.poll_refresh(now) {
            let names = self.machine.watched_topics();
            let cluster = self.consumer.shared.cluster.clone();
            self.underway.start(async move {
                let topics = cluster.refresh(names.as_deref(), false).await;
                Event::Metadata(
                    topics.map(|topics| MetadataSnapshot { topics, is_complete: names.is_none() }),
                )
            });
        }
    }

    pub(super) async fn next_event(&mut self) {
        let (event, now) = (self.underway.next().await, Instant::now());
        match event {
            Event::Reply { sent, reply } => match self.machine.handle_reply(now, sent, reply) {
                Ok(()) => self.trouble.clear(),
                Err(error) if error.is_transient() => self.note_trouble(now, error),
                Err(error) => self.fail(error),
            },
            Event::Metadata(snapshot) => {
                self.metadata.handle_reply(now);
                let Ok(snapshot) = snapshot else { return self.metadata.doubt() };
                self.machine.handle_metadata(&snapshot);
            }
            Event::HandedOver(result) => {
                self.machine.handle_step_done();
                result.unwrap_or_else(|error| self.fail(error));
            }
        }
    }

    fn note_trouble(&mut self, now: Instant, error: Error) {
        let shared = &self.consumer.shared;
        shared.cluster.note_retry(&error);
        if let Some(error) =
            self.trouble.note(now, shared.cluster.config().operation_timeout, error)
        {
            shared.notify(self.blame(error));
        }
    }

    fn fail(&mut self, mut error: Error) {
        if error.kind() == ErrorKind::Fenced {
            error = error.context("fenced by a newer member with the same group.instance.id");
        }
        let error = self.blame(error);
        tracing::error!(%error, "the consumer has stopped");
        // An application that asks for no more records must still learn that nothing was committed.
        self.consumer.shared.keep_unreported(error.clone().with_recovery(Recovery::Rebuild));
        self.consumer.shared.end(error);
        self.machine.handle_loss();
    }

    fn blame(&self, error: Error) -> Error {
        error
            .context(format!(
                "group {}",
                self.consumer.shared.config.group.as_deref().unwrap_or_default()
            ))
            .with_maybe_written(false)
    }

    pub(super) fn hasten_heartbeat(&mut self) {
        self.machine.handle_stale_commit(Instant::now());
    }

    pub(super) fn has_left(&self) -> bool {
        self.machine.has_left()
    }
}

//! The producer's task. It owns the state machines, and does their I/O.
//!
//! It sleeps until something happens, tells that to the machine concerned, and then does all that
//! is due in [`Sender::advance`].

mod dispatch;
mod exchange;
mod handle;
mod identity;
mod routes;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::Instant;

use super::intake::Intake;
use super::sequence::{Mode, Rules};
use super::transaction::Driver;
use crate::cluster::{Lane, MetadataWatch, Topics};
use crate::config::Address;
use crate::error::{Error, Recovery, Result};
use crate::task::{Underway, alarm, earliest};
use crate::wire::batch::Identity;
use dispatch::Broker;
use exchange::Reply;
use identity::OwnIdentity;
use routes::Routes;

pub(super) use handle::{Command, SenderHandle};

enum Event {
    Connected(Address, Result<()>),
    Produced(Address, Vec<Reply>),
    Metadata(Result<Topics>),
    Identity(Result<Identity>),
}

struct Sender {
    intake: Arc<Intake>,
    /// Closes when the sender is dropped, which tells the handles that it has ended.
    commands: mpsc::UnboundedReceiver<Command>,
    lane: Lane,
    rules: Rules,
    routes: Routes,
    brokers: HashMap<Address, Broker>,
    metadata: MetadataWatch,
    underway: Underway<Event>,
    transactions: Option<Driver>,
    /// Unused with transactions, where the coordinator gives the identity.
    own_identity: OwnIdentity,
    /// The deadline of a close, and the limit that it came from.
    closing: Option<(Instant, Duration)>,
}

impl Sender {
    fn new(
        intake: Arc<Intake>,
        commands: mpsc::UnboundedReceiver<Command>,
        transactions: Option<Driver>,
    ) -> Self {
        let (config, cluster) = (&intake.config, &intake.cluster);
        let mode = match (&transactions, config.idempotence) {
            (Some(_), _) => Mode::Transactional,
            (None, true) => Mode::Idempotent,
            (None, false) => Mode::Plain,
        };
        let backoff = cluster.config().backoff;
        let rules = Rules { mode, window: config.max_in_flight, retries: config.retries, backoff };
        Self {
            commands,
            lane: cluster.lane(),
            rules,
            routes: Routes::new(intake.clone(), rules),
            brokers: HashMap::new(),
            metadata: MetadataWatch::new(Instant::now(), cluster.config()),
            underway: Underway::default(),
            transactions,
            own_identity: OwnIdentity::default(),
            closing: None,
            intake,
        }
    }

    async fn run(mut self) {
        let mut has_handles = true;
        loop {
            let now = Instant::now();
            self.intake.sender_is_due.store(false, Relaxed);
            let wake_at = self.advance(now);
            if self.closing.is_some_and(|(deadline, _)| self.is_finished() || now >= deadline) {
                return;
            }
            tokio::select! {
                biased;
                command = self.commands.recv(), if has_handles => {
                    has_handles = command.is_some();
                    let close = Command::Close(self.intake.config.delivery_timeout);
                    self.handle_command(Instant::now(), command.unwrap_or(close));
                }
                event = self.underway.next() => self.handle_event(Instant::now(), event),
                () = listen(&mut self.transactions) => {}
                () = self.intake.work.notified() => {}
                () = alarm(wake_at) => {}
            }
        }
    }

    fn handle_command(&mut self, now: Instant, command: Command) {
        match (command, &mut self.transactions) {
            (Command::Transaction(order, answer), Some(driver)) => {
                driver.handle_order(now, order, answer);
            }
            (Command::Transaction(..), None) => {}
            (Command::Close(limit), driver) => {
                driver.iter_mut().for_each(Driver::wind_down);
                self.closing = self.closing.into_iter().chain([(now + limit, limit)]).min();
                self.intake.shut(Error::closed("the producer is closed"));
                self.intake.buffer().hurry();
            }
        }
    }

    fn is_finished(&self) -> bool {
        self.routes.is_drained() && self.transactions.as_ref().is_none_or(Driver::is_at_rest)
    }

    fn handle_event(&mut self, now: Instant, event: Event) {
        match event {
            Event::Connected(address, result) => self.handle_connected(address, result),
            Event::Produced(address, replies) => self.handle_produced(now, address, replies),
            Event::Metadata(result) => self.handle_metadata(now, result),
            Event::Identity(result) => {
                self.own_identity.handle_reply(now, result.clone().ok(), self.rules.backoff);
                if let Err(error) = result {
                    self.routes.handle_trouble(|_| true, error);
                }
            }
        }
    }

    /// Does everything that is due, and says when to look again.
    fn advance(&mut self, now: Instant) -> Option<Instant> {
        let linger_ends = loop {
            self.routes.activate();
            self.routes.expire(now);
            self.finish_resolved(now);
            self.renew_identity(now);
            self.routes.retire();
            let linger_ends = self.dispatch(now);
            // A caller can enqueue at any moment, but not once `drained` matters: a commit has taken
            // the guard, and for an abort `finish_resolved` has shut the buffer and emptied it.
            let drained = self.routes.is_drained();
            if !self.transactions.as_mut().is_some_and(|driver| driver.advance(now, drained)) {
                break linger_ends;
            }
        };
        self.refresh_metadata(now);
        earliest(self.brokers.values().map(|broker| broker.wake_at(now)).chain([
            linger_ends,
            self.routes.settle(now),
            self.metadata.wake_at(),
            self.own_identity.wake_at(now),
            self.transactions.as_ref().and_then(|driver| driver.wake_at(now)),
            self.closing.map(|(deadline, _)| deadline),
        ]))
    }

    /// Tells callers of the batches that have an outcome. A failure dooms the transaction first, so
    /// that whoever sees the one also sees the other.
    fn finish_resolved(&mut self, now: Instant) {
        let mut resolved = self.routes.take_resolved();
        if let Some(Driver { machine, .. }) = &mut self.transactions {
            for error in resolved.iter_mut().filter_map(|(_, outcome)| outcome.as_mut().err()) {
                machine.abort(error.clone());
                *error = error.clone().with_recovery(Recovery::Abort);
            }
            machine.handle_time(now);
            if let Some(rejection) = machine.rejection() {
                self.intake.shut(rejection.clone());
                self.routes.cancel(|_| true, &rejection);
                resolved.extend(self.routes.take_resolved());
                if machine.identity().is_some_and(|identity| self.routes.has_spoiled(identity)) {
                    machine.handle_sequence_hole();
                }
            }
        }
        self.intake.finish(resolved);
    }

    fn identity(&self) -> Option<Identity> {
        match &self.transactions {
            Some(driver) => driver.machine.identity(),
            None => self.own_identity.current(),
        }
    }

    fn renew_identity(&mut self, now: Instant) {
        if self.rules.mode != Mode::Idempotent || self.routes.is_drained() {
            return;
        }
        if self.identity().is_some_and(|identity| self.routes.has_spoiled(identity)) {
            self.own_identity.take_next_epoch();
        }
        if self.own_identity.poll_request(now) {
            let directory = self.intake.cluster.directory();
            self.underway.start(async move {
                Event::Identity(directory.init_producer(None, Identity::NONE).await)
            });
        }
    }

    fn refresh_metadata(&mut self, now: Instant) {
        if !self.metadata.poll_refresh(now) {
            return;
        }
        let (intake, names) = (self.intake.clone(), self.intake.buffer().topic_names());
        // Only a waiting record brings a deleted topic back. A routine refresh must not.
        let missing = self.routes.missing_topics();
        self.underway.start(async move {
            if intake.config.create_topics && !missing.is_empty() {
                let _ = intake.cluster.refresh(Some(&missing), true).await;
            }
            Event::Metadata(intake.cluster.refresh(Some(&names), false).await)
        });
    }

    fn handle_metadata(&mut self, now: Instant, result: Result<Topics>) {
        self.metadata.handle_reply(now);
        self.routes.stir_all();
        let topics = match result {
            Ok(topics) => topics,
            Err(error) => return self.routes.handle_trouble(|route| route.leader.is_none(), error),
        };
        for (name, topic) in topics {
            match topic {
                Ok(topic) => drop(self.intake.buffer().learn(topic)),
                Err(error) => self.routes.handle_trouble(|route| route.name.topic == name, error),
            }
        }
    }
}

async fn listen(transactions: &mut Option<Driver>) {
    match transactions {
        Some(driver) => driver.listen().await,
        None => std::future::pending().await,
    }
}

/// However the task ends, by a close, a panic or the end of its runtime, nobody is left waiting.
impl Drop for Sender {
    fn drop(&mut self) {
        let error = Error::closed(match self.closing {
            Some((_, limit)) => format!("the producer was closed, and gave up after {limit:?}"),
            None => "the producer's background task has ended".to_owned(),
        });
        if self.closing.is_none() {
            self.intake.shut(error.clone());
        }
        self.routes.cancel(|_| true, &error);
        self.intake.finish(self.routes.take_resolved());
    }
}

//! The producer's task. It owns the state machines, and does their I/O.

mod dispatch;
mod exchange;
mod handle;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::batch::Outgoing;
use super::buffer::Slot;
use super::delivery::Ack;
use super::intake::Intake;
use super::sequence::{Mode, Rules, Sequencer, Ticket, next_epoch};
use super::transaction::{self, Driver};
use crate::cluster::{Lane, Leader, MetadataWatch, Pacer, Topics};
use crate::config::Address;
use crate::error::{Error, Recovery, Result};
use crate::record::TopicPartition;
use crate::task::{Underway, alarm, earliest};
use crate::wire::batch::Identity;

pub(super) use handle::{Command, SenderHandle};

/// A partition that has been written to.
struct Route {
    name: TopicPartition,
    sequencer: Sequencer<Outgoing>,
    leader: Option<Leader>,
    /// The latest failure, which explains a timeout.
    trouble: Option<Error>,
}

#[derive(Default)]
struct Broker {
    in_flight: usize,
    connecting: bool,
    pacer: Pacer,
}

enum Event {
    Connected(Address, Result<()>),
    Produced(Address, Vec<(Slot, Ticket, Result<Ack>)>),
    Metadata(Result<Topics>),
    Identity(Result<Identity>),
}

struct Closing {
    deadline: Instant,
    limit: Duration,
    waiters: Vec<oneshot::Sender<Result<()>>>,
}

struct Sender {
    intake: Arc<Intake>,
    lane: Lane,
    rules: Rules,
    /// The partitions with a batch in the buffer or in line.
    active: BTreeMap<Slot, Route>,
    /// The others, which keep their sequences.
    idle: HashMap<Slot, Route>,
    brokers: HashMap<Address, Broker>,
    metadata: MetadataWatch,
    underway: Underway<Event>,
    transactions: Option<Driver>,
    /// The identity of an idempotent producer. That of a transactional one is its machine's.
    identity: Option<Identity>,
    identity_asked: bool,
    identity_pacer: Pacer,
    closing: Option<Closing>,
}

impl Sender {
    fn new(intake: Arc<Intake>, transactions: Option<Driver>) -> Self {
        let (config, cluster) = (&intake.config, &intake.cluster);
        let mode = match (&transactions, config.idempotence) {
            (Some(_), _) => Mode::Transactional,
            (None, true) => Mode::Idempotent,
            (None, false) => Mode::Plain,
        };
        Self {
            lane: cluster.lane(),
            rules: Rules {
                mode,
                window: config.max_in_flight,
                retries: config.retries,
                backoff: cluster.config().backoff,
            },
            active: BTreeMap::new(),
            idle: HashMap::new(),
            brokers: HashMap::new(),
            metadata: MetadataWatch::new(Instant::now(), cluster.config()),
            underway: Underway::default(),
            transactions,
            identity: None,
            identity_asked: false,
            identity_pacer: Pacer::default(),
            closing: None,
            intake,
        }
    }

    async fn run(mut self, mut commands: mpsc::UnboundedReceiver<Command>) {
        let mut has_handles = true;
        loop {
            let now = Instant::now();
            let wake_at = self.advance(now);
            if self
                .closing
                .as_ref()
                .is_some_and(|closing| self.is_finished() || now >= closing.deadline)
            {
                return;
            }
            tokio::select! {
                biased;
                command = commands.recv(), if has_handles => match command {
                    Some(command) => self.handle_command(command),
                    None => {
                        has_handles = false;
                        self.close(self.intake.config.delivery_timeout, None);
                    }
                },
                event = self.underway.next() => self.handle_event(Instant::now(), event),
                event = transaction_event(&mut self.transactions) => {
                    self.transactions.iter_mut().zip([event]).for_each(|(driver, event)| driver.handle_event(Instant::now(), event));
                }
                () = self.intake.work.notified() => {}
                () = alarm(wake_at) => {}
            }
        }
    }

    fn handle_command(&mut self, command: Command) {
        match (command, &mut self.transactions) {
            (Command::Transaction(order, answer), Some(driver)) => {
                driver.handle_order(Instant::now(), order, answer)
            }
            (Command::Transaction(..), None) => {}
            (Command::Close(limit, waiter), _) => self.close(limit, Some(waiter)),
        }
    }

    fn close(&mut self, limit: Duration, waiter: Option<oneshot::Sender<Result<()>>>) {
        let deadline = Instant::now() + limit;
        let closing = self.closing.get_or_insert(Closing { deadline, limit, waiters: Vec::new() });
        if deadline < closing.deadline {
            (closing.deadline, closing.limit) = (deadline, limit);
        }
        closing.waiters.extend(waiter);
        self.transactions.iter_mut().for_each(Driver::abandon);
        let mut buffer = self.intake.buffer();
        buffer.shut = Some(Error::closed("the producer is closed"));
        buffer.hurry();
        self.intake.progress.notify_waiters();
    }

    fn is_finished(&self) -> bool {
        self.active.is_empty() && self.transactions.as_ref().is_none_or(Driver::is_settled)
    }

    fn handle_event(&mut self, now: Instant, event: Event) {
        match event {
            Event::Connected(address, result) => self.handle_connected(now, &address, result),
            Event::Produced(address, replies) => self.handle_produced(now, address, replies),
            Event::Metadata(result) => {
                self.metadata.handle_reply(now);
                self.handle_metadata(result);
            }
            Event::Identity(result) => {
                self.identity_asked = false;
                self.identity = result.as_ref().ok().copied();
                if let Err(error) = result {
                    self.identity_pacer.fail(now, self.rules.backoff);
                    self.handle_trouble(|_| true, &error);
                }
            }
        }
    }

    fn handle_metadata(&mut self, result: Result<Topics>) {
        match result {
            Ok(topics) => topics.into_iter().for_each(|(name, topic)| match topic {
                Ok(topic) => drop(self.intake.buffer().learn(topic)),
                Err(error) => self.handle_trouble(|route| route.name.topic == name, &error),
            }),
            Err(error) => self.handle_trouble(|route| route.leader.is_none(), &error),
        }
    }

    /// Remembers a failure that may pass. One that will not, such as a refused login, fails the batches.
    fn handle_trouble(&mut self, concerns: impl Fn(&Route) -> bool, error: &Error) {
        let error = error.clone().with_maybe_written(false);
        if error.is_transient() {
            self.intake.cluster.note_retry(&error);
            self.active
                .values_mut()
                .filter(|route| concerns(route))
                .for_each(|route| route.trouble = Some(error.clone()));
        } else {
            self.cancel(concerns, &error);
        }
    }

    /// Does everything that is due, and says when to look again.
    fn advance(&mut self, now: Instant) -> Option<Instant> {
        let linger_ends = loop {
            self.activate();
            self.expire(now);
            self.transactions.iter_mut().for_each(|driver| driver.machine.handle_time(now));
            self.finish_resolved();
            self.renew_identity(now);
            self.retire();
            let linger_ends = self.dispatch(now);
            let drained = self.active.is_empty();
            if !self.transactions.as_mut().is_some_and(|driver| driver.advance(now, drained)) {
                break linger_ends;
            }
        };
        self.refresh_metadata(now);

        let (buffer, timeout) = (self.intake.buffer(), self.intake.config.delivery_timeout);
        let routes = self.active.iter().flat_map(|(slot, route)| {
            [
                route.sequencer.wake_at(now),
                buffer.oldest(*slot).map(|(draft, _)| draft.opened + timeout),
            ]
        });
        let brokers = self.brokers.values().map(|broker| broker.pacer.wake_at(now));
        earliest(routes.chain(brokers).chain([
            linger_ends,
            self.metadata.wake_at(),
            self.identity_pacer.wake_at(now),
            self.transactions.as_ref().and_then(|driver| driver.wake_at(now)),
            self.closing.as_ref().map(|closing| closing.deadline),
        ]))
    }

    /// Takes notice of the partitions that have got a batch.
    fn activate(&mut self) {
        let mut buffer = self.intake.buffer();
        buffer.sender_has_alarm = false;
        for (slot, name) in buffer.woken.drain(..) {
            let new = || Route {
                name,
                sequencer: Sequencer::new(self.rules),
                leader: None,
                trouble: None,
            };
            self.active.entry(slot).or_insert_with(|| self.idle.remove(&slot).unwrap_or_else(new));
        }
    }

    fn retire(&mut self) {
        let buffer = self.intake.buffer();
        let is_idle = |(slot, route): &(&Slot, &Route)| {
            route.sequencer.is_idle() && buffer.oldest(**slot).is_none()
        };
        let slots: Vec<Slot> = self.active.iter().filter(is_idle).map(|(slot, _)| *slot).collect();
        self.idle.extend(slots.iter().filter_map(|slot| self.active.remove_entry(slot)));
    }

    fn expire(&mut self, now: Instant) {
        let limit = self.intake.config.delivery_timeout;
        let mut buffer = self.intake.buffer();
        for (slot, route) in &mut self.active {
            let error =
                || Error::gave_up(limit, route.trouble.clone()).hint("see delivery.timeout.ms");
            while buffer.oldest(*slot).is_some_and(|(draft, _)| draft.opened + limit <= now) {
                // In line, it fails in order and by the same way as any other batch.
                if let Some(draft) = buffer.take(*slot) {
                    route.sequencer.push(draft.seal(Default::default()), now);
                }
            }
            route.sequencer.expire(now, error);
        }
    }

    /// Fails every batch of these partitions, wherever it is.
    fn cancel(&mut self, concerns: impl Fn(&Route) -> bool, error: &Error) {
        self.activate();
        let mut buffer = self.intake.buffer();
        for (slot, route) in self.active.iter_mut().filter(|(_, route)| concerns(route)) {
            while let Some(draft) = buffer.take(*slot) {
                route.sequencer.push(draft.seal(Default::default()), Instant::now());
            }
            route.sequencer.cancel(error);
        }
    }

    /// Tells callers of the batches that have an outcome. A failure dooms the transaction first, so
    /// that whoever sees the one also sees the other.
    fn finish_resolved(&mut self) {
        let mut resolved = self.take_resolved();
        if let Some(driver) = &mut self.transactions {
            if let Some(error) = resolved.iter().find_map(|(_, outcome)| outcome.clone().err()) {
                driver.machine.abort(error);
            }
            if let Some(rejection) = driver.machine.rejection() {
                self.intake.buffer().shut = Some(rejection.clone());
                self.intake.progress.notify_waiters();
                self.cancel(|_| true, &rejection);
                resolved.extend(self.take_resolved());
                self.note_spoiled_sequences();
            }
        }
        if resolved.is_empty() {
            return;
        }
        let mut buffer = self.intake.buffer();
        for (outgoing, mut outcome) in resolved {
            if let (Err(error), Mode::Transactional) = (&mut outcome, self.rules.mode)
                && (error.recovery() != Recovery::Rebuild || error.api() == Some("Produce"))
            {
                *error = error.clone().with_recovery(Recovery::Abort);
            }
            buffer.finish(outgoing.claim, outcome);
        }
        drop(buffer);
        self.intake.progress.notify_waiters();
    }

    fn take_resolved(&mut self) -> Vec<(Outgoing, Result<Ack>)> {
        let mut resolved = Vec::new();
        for route in self.active.values_mut() {
            while let Some((outgoing, outcome)) = route.sequencer.poll_resolved() {
                resolved.push((outgoing, outcome.map_err(|error| route.name.blame(error))));
            }
        }
        resolved
    }

    fn note_spoiled_sequences(&mut self) {
        if self.is_identity_spoiled()
            && let Some(driver) = &mut self.transactions
        {
            driver.machine.handle_sequence_hole();
        }
    }

    fn current_identity(&self) -> Option<Identity> {
        self.transactions.as_ref().map_or(self.identity, |driver| driver.machine.identity())
    }

    fn is_identity_spoiled(&self) -> bool {
        self.current_identity().is_some_and(|identity| {
            self.active.values().any(|route| route.sequencer.has_spoiled(identity))
        })
    }

    fn renew_identity(&mut self, now: Instant) {
        if self.rules.mode != Mode::Idempotent {
            return;
        }
        if self.is_identity_spoiled() {
            self.identity = self.identity.and_then(next_epoch);
            tracing::warn!(identity = ?self.identity, "a batch was given up, so the producer takes a new epoch");
        }
        if self.identity.is_none()
            && !self.active.is_empty()
            && !self.identity_asked
            && self.identity_pacer.allows(now)
        {
            self.identity_asked = true;
            let directory = self.intake.cluster.directory();
            self.underway.start(async move {
                Event::Identity(directory.init_producer(None, Identity::NONE).await)
            });
        }
    }

    fn refresh_metadata(&mut self, now: Instant) {
        if self.metadata.poll_refresh(now) {
            let (intake, names) = (self.intake.clone(), self.intake.buffer().topic_names());
            self.underway.start(async move {
                Event::Metadata(
                    intake.cluster.refresh(Some(&names), intake.config.create_topics).await,
                )
            });
        }
    }
}

async fn transaction_event(driver: &mut Option<Driver>) -> transaction::Event {
    match driver {
        Some(driver) => driver.next_event().await,
        None => std::future::pending().await,
    }
}

/// However the task ends, by a close, a panic or the end of its runtime, nobody is left waiting.
impl Drop for Sender {
    fn drop(&mut self) {
        let closing = self.closing.take();
        let error = match &closing {
            Some(closing) => Error::closed(format!(
                "the producer was closed, and gave up after {:?}",
                closing.limit
            )),
            None => Error::closed("the producer's background task has ended"),
        };
        let settled = self.transactions.take().is_none_or(|driver| driver.is_settled());
        self.intake.buffer().shut.get_or_insert_with(|| error.clone());
        self.cancel(|_| true, &error);
        self.finish_resolved();
        self.intake.progress.notify_waiters();
        let result = match self.rules.mode {
            Mode::Transactional if settled => Ok(()),
            Mode::Transactional => Err(error.hint("the coordinator will end the last transaction")),
            _ => self.intake.buffer().unreported.report(),
        };
        match closing.map(|closing| closing.waiters).filter(|waiters| !waiters.is_empty()) {
            Some(waiters) => {
                waiters.into_iter().for_each(|waiter| drop(waiter.send(result.clone())))
            }
            None => drop(result.inspect_err(
                |error| tracing::warn!(%error, "a producer ended with a failure that nobody saw"),
            )),
        }
    }
}

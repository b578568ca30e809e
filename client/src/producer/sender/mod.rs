//! The producer's task. It owns the state machines, and does their I/O.
//!
//! It sleeps until something happens, tells that to the machine concerned, and then does all that
//! is due in [`Sender::advance`].

mod dispatch;
mod identity;
mod queues;
mod quota;
mod request;
mod window;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use tracing::Instrument;

use super::enqueue::SharedAccumulator;
use super::sequence::{ProducerMode, SequenceRules};
use super::transaction::{Order, OrderReply, TransactionDriver, TransactionOutcome};
use crate::cluster::Interest;
use crate::config::FOREVER;
use crate::error::{Error, Recovery, Result};
use crate::task::{Underway, alarm, earliest};
use crate::wire::batch::Identity;
use dispatch::{DispatchEvent, Dispatcher};
use identity::OwnIdentity;
use queues::PartitionQueue;
use quota::QuotaAllowance;

enum SenderCommand {
    Transaction(Order, OrderReply),
    /// With no limit, records have their delivery timeout.
    Close(Option<Duration>),
}

/// When the last of these is dropped, the sender finishes its work and ends.
#[derive(Clone)]
pub(super) struct SenderHandle {
    pub(super) shared: Arc<SharedAccumulator>,
    commands: mpsc::UnboundedSender<SenderCommand>,
}

impl SenderHandle {
    pub(super) fn spawn(
        shared: Arc<SharedAccumulator>,
        transactions: Option<TransactionDriver>,
    ) -> Self {
        let (commands, receiver) = mpsc::unbounded_channel();
        let transactional_id = transactions.as_ref().map(|driver| &*driver.id);
        let span = tracing::info_span!("producer", transactional_id);
        tokio::spawn(Sender::new(shared.clone(), receiver, transactions).run().instrument(span));
        Self { shared, commands }
    }

    /// Gives the order at once. The future only waits for the answer.
    pub(super) fn order(
        &self,
        order: Order,
    ) -> impl Future<Output = Result<Option<TransactionOutcome>>> + use<> {
        let concerns_commit = matches!(order, Order::Commit(_) | Order::Settle);
        let (answer, answered) = oneshot::channel();
        let _ = self.commands.send(SenderCommand::Transaction(order, answer));
        let gone = move |_| {
            let error = Error::closed("the producer's background task has ended");
            Err(error.with_maybe_written(concerns_commit))
        };
        async move { answered.await.unwrap_or_else(gone) }
    }

    /// Returns once the sender has ended, and so every record has its outcome.
    pub(super) async fn close(&self, limit: Option<Duration>) {
        let _ = self.commands.send(SenderCommand::Close(limit.map(|limit| limit.min(FOREVER))));
        self.commands.closed().await;
    }
}

struct Sender {
    shared: Arc<SharedAccumulator>,
    /// Closes when the sender is dropped, which tells the handles that it has ended.
    commands: mpsc::UnboundedReceiver<SenderCommand>,
    rules: SequenceRules,
    dispatcher: Dispatcher,
    interest: Interest,
    quota: QuotaAllowance,
    transactions: Option<TransactionDriver>,
    /// Unused with transactions, where the coordinator gives the identity.
    own_identity: OwnIdentity,
    identity_request: Underway<Result<Identity>>,
    /// When to look for idle topics, while there are any topics.
    next_sweep: Option<Instant>,
    /// Each call of close: when it came, and its limit.
    closes: Vec<(Instant, Option<Duration>)>,
}

impl Sender {
    fn new(
        shared: Arc<SharedAccumulator>,
        commands: mpsc::UnboundedReceiver<SenderCommand>,
        transactions: Option<TransactionDriver>,
    ) -> Self {
        let (config, cluster) = (&shared.config, &shared.cluster);
        let (mode, patience) = match (&transactions, config.idempotence) {
            (Some(_), _) => (ProducerMode::Transactional, config.transaction_timeout()),
            (None, true) => (ProducerMode::Idempotent, FOREVER),
            (None, false) => (ProducerMode::Plain, FOREVER),
        };
        let (patience, backoff) = (patience.min(config.delivery_timeout), cluster.config().backoff);
        let rules = SequenceRules {
            mode,
            window: config.max_in_flight(),
            retries: config.retries,
            backoff,
        };
        Self {
            commands,
            rules,
            dispatcher: Dispatcher::new(shared.clone(), rules),
            interest: cluster.interest(),
            quota: QuotaAllowance::new(
                Instant::now(),
                patience,
                config.batch_bytes().saturating_mul(2),
            ),
            transactions,
            own_identity: OwnIdentity::default(),
            identity_request: Underway::default(),
            next_sweep: None,
            closes: Vec::new(),
            shared,
        }
    }

    async fn run(mut self) {
        let mut has_handles = true;
        loop {
            let now = Instant::now();
            self.shared.sender_is_due.store(false, Relaxed);
            let wake_at = self.advance(now);
            if let Some((deadline, _)) = self.close_deadline()
                && (self.is_finished() || now >= deadline)
            {
                let _ = tokio::time::timeout_at(deadline, self.dispatcher.all_is_read()).await;
                return;
            }
            tokio::select! {
                biased;
                command = self.commands.recv(), if has_handles => {
                    has_handles = command.is_some();
                    self.handle_command(Instant::now(), command.unwrap_or(SenderCommand::Close(None)));
                }
                event = self.dispatcher.underway.next() => self.handle_event(Instant::now(), event),
                reply = self.identity_request.next() => self.handle_identity(Instant::now(), reply),
                () = listen(&mut self.transactions) => {}
                () = self.interest.changed() => self.handle_metadata(),
                () = self.shared.work.notified() => {}
                () = alarm(wake_at) => {}
            }
        }
    }

    fn handle_command(&mut self, now: Instant, command: SenderCommand) {
        match (command, &mut self.transactions) {
            (SenderCommand::Transaction(order, answer), Some(driver)) => {
                driver.handle_order(now, order, answer);
            }
            (SenderCommand::Transaction(..), None) => {}
            (SenderCommand::Close(limit), driver) => {
                driver.iter_mut().for_each(TransactionDriver::wind_down);
                self.closes.push((now, limit));
                self.shared.shut(Error::closed("the producer is closed"));
                self.shared.accumulator().hurry();
            }
        }
    }

    /// Also gives the limit that it comes from.
    fn close_deadline(&self) -> Option<(Instant, Duration)> {
        let delivery_timeout = self.shared.config.delivery_timeout;
        let deadline = |&(since, limit): &(Instant, Option<Duration>)| match limit {
            Some(limit) => (since + limit, limit),
            None => {
                let since = self.quota.throttled_until().map_or(since, |until| until.max(since));
                (since + delivery_timeout, delivery_timeout)
            }
        };
        self.closes.iter().map(deadline).min()
    }

    fn is_finished(&self) -> bool {
        self.dispatcher.queues.is_drained()
            && self.transactions.as_ref().is_none_or(TransactionDriver::is_at_rest)
    }

    fn handle_event(&mut self, now: Instant, event: DispatchEvent) {
        let dispatcher = &mut self.dispatcher;
        match event {
            DispatchEvent::Connected(address, result) => {
                dispatcher.handle_connected(address, result)
            }
            DispatchEvent::Disconnected(address) if !self.interest.is_empty() => {
                dispatcher.handle_disconnected(address);
                self.interest.doubt();
            }
            DispatchEvent::Disconnected(_) => {}
            DispatchEvent::Compressed { slot, number, batch } => {
                dispatcher.handle_compressed(slot, number, batch);
            }
            DispatchEvent::Produced(address, sent, replies) => {
                dispatcher.handle_produced(now, (address, sent), replies, |error| {
                    self.transactions
                        .iter_mut()
                        .for_each(|it| it.manager.handle_produce_error(error));
                });
            }
        }
    }

    fn handle_identity(&mut self, now: Instant, reply: Result<Identity>) {
        self.own_identity.handle_reply(now, reply.clone().ok(), self.rules.backoff);
        if let Err(error) = reply {
            self.dispatcher.queues.handle_error(|_| true, error);
        }
    }

    fn handle_metadata(&mut self) {
        self.dispatcher.handle_metadata();
        let (queues, failure) =
            (&mut self.dispatcher.queues, self.shared.cluster.metadata().failure().cloned());
        if let Some(error) = failure {
            queues.handle_error(|queue| queue.leader.is_none(), error);
        }
        for (name, topic) in self.interest.topics() {
            // The error may be older than a partition's latest success.
            let is_stuck =
                |queue: &PartitionQueue| queue.name.topic == name && queue.last_error.is_some();
            match topic {
                Ok(topic) => self.shared.accumulator().update(topic),
                Err(error) => queues.handle_error(is_stuck, error),
            }
        }
    }

    /// Does everything that is due, and says when to look again.
    fn advance(&mut self, now: Instant) -> Option<Instant> {
        self.dispatcher
            .follow_throttles()
            .into_iter()
            .for_each(|until| self.quota.handle_throttle(until));
        self.follow_topics(now);
        let linger_ends = loop {
            self.dispatcher.queues.activate();
            self.dispatcher.queues.handle_time(now);
            self.finish_resolved(now);
            self.renew_identity(now);
            self.dispatcher.queues.retire();
            let linger_ends =
                self.dispatcher.dispatch(now, self.identity(), &mut self.transactions);
            // A caller can enqueue at any moment, but not once `drained` matters: a commit has taken
            // the guard, and for an abort `finish_resolved` has shut the accumulator and emptied it.
            let queues = &self.dispatcher.queues;
            let (drained, have_written) = (queues.is_drained(), |it| queues.have_written_under(it));
            let driver = self.transactions.as_mut();
            if !driver.is_some_and(|driver| driver.advance(now, drained, have_written)) {
                break linger_ends;
            }
        };
        earliest([
            linger_ends,
            self.dispatcher.wake_at(now),
            self.dispatcher.queues.settle(now),
            self.quota.wake_at(now),
            self.own_identity.wake_at(now),
            self.transactions.as_ref().and_then(|driver| driver.wake_at(now)),
            self.next_sweep,
            self.close_deadline().map(|(deadline, _)| deadline),
        ])
    }

    /// Takes an interest in new topics, and forgets those that were idle for `metadata.max.idle.ms`.
    fn follow_topics(&mut self, now: Instant) {
        let (shared, max_idle) = (self.shared.clone(), self.shared.cluster.metadata_max_idle());
        let mut accumulator = shared.accumulator();
        accumulator.new_topics.drain(..).for_each(|name| self.interest.add(&name));
        if self.next_sweep.take_if(|due| *due <= now).is_some() {
            let mut needs_epoch = false;
            for topic in accumulator.idle_topics(now, max_idle) {
                match self.dispatcher.queues.forget(topic, self.identity()) {
                    true => self.interest.remove(&accumulator.forget(topic)),
                    false => needs_epoch = true,
                }
            }
            match &mut self.transactions {
                Some(driver) if needs_epoch => driver.manager.handle_idle_sequences(),
                None if needs_epoch => self.own_identity.handle_spent_epoch(),
                _ => {}
            }
        }
        if !self.interest.is_empty() {
            self.next_sweep.get_or_insert(now + max_idle / 4);
        }
    }

    /// Tells callers of the batches that have an outcome. A failure dooms the transaction first, so
    /// that whoever sees the one also sees the other.
    fn finish_resolved(&mut self, now: Instant) {
        let queues = &mut self.dispatcher.queues;
        let mut resolved = queues.take_resolved();
        if let Some(TransactionDriver { manager, .. }) = &mut self.transactions {
            for error in resolved.iter_mut().filter_map(|(_, outcome)| outcome.as_mut().err()) {
                manager.handle_abort(error.clone());
                *error = error.clone().with_recovery(Recovery::Abort);
            }
            manager.handle_time(now);
            if let Some(rejection) = manager.rejection() {
                self.shared.shut(rejection.clone());
                queues.cancel(|_| true, &rejection);
                resolved.extend(queues.take_resolved());
                if manager.identity().is_some_and(|identity| queues.has_spoiled(identity)) {
                    manager.handle_sequence_hole();
                }
            }
        }
        for (ready, _) in resolved.iter().filter(|(_, outcome)| outcome.is_ok()) {
            self.quota.handle_written(now, ready.claim.memory);
        }
        self.shared.allow(self.quota.memory(now));
        self.shared.finish(resolved);
    }

    fn identity(&self) -> Option<Identity> {
        match &self.transactions {
            Some(driver) => driver.manager.identity(),
            None => self.own_identity.current(),
        }
    }

    fn renew_identity(&mut self, now: Instant) {
        let queues = &self.dispatcher.queues;
        if self.rules.mode != ProducerMode::Idempotent || queues.is_drained() {
            return;
        }
        if self.identity().is_some_and(|identity| queues.has_spoiled(identity)) {
            self.own_identity.handle_spent_epoch();
            tracing::warn!(identity = ?self.identity(), "a gap in the sequences needs a new epoch");
        }
        if self.own_identity.poll_request(now) {
            let directory = self.shared.cluster.directory();
            self.identity_request
                .start(async move { directory.init_producer(None, Identity::NONE).await });
        }
    }
}

async fn listen(transactions: &mut Option<TransactionDriver>) {
    match transactions {
        Some(driver) => driver.listen().await,
        None => std::future::pending().await,
    }
}

/// However the task ends, by a close, a panic or the end of its runtime, nobody is left waiting.
impl Drop for Sender {
    fn drop(&mut self) {
        let error = Error::closed(match self.close_deadline() {
            Some((_, limit)) => format!("the producer was closed, and gave up after {limit:?}"),
            None => "the producer's background task has ended".to_owned(),
        });
        if self.closes.is_empty() {
            self.shared.shut(error.clone());
        }
        self.dispatcher.queues.cancel(|_| true, &error);
        self.shared.finish(self.dispatcher.queues.take_resolved());
    }
}

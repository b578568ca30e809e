//! Choosing the batches for each broker's next request, and keeping the connections that carry them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tokio::time::Instant;

use super::queues::PartitionQueues;
use super::request::{BatchReply, ProduceExchange};
use super::window::RequestWindow;
use crate::cluster::{Lane, Pacer};
use crate::config::{Acks, Address};
use crate::error::{Error, ErrorKind, Result};
use crate::net::Connection;
use crate::producer::batch::Slot;
use crate::producer::enqueue::SharedAccumulator;
use crate::producer::sequence::{Opening, SequenceRules};
use crate::producer::transaction::TransactionDriver;
use crate::record::Compression;
use crate::task::{Underway, earliest, join_all, offload};
use crate::wire::batch::{Identity, SealedBatch};
use crate::wire::call::{Call, Versions};
use crate::wire::produce::{BYTES_AROUND_A_BATCH, NEWEST_PRODUCE_VERSION, fill_limit};

/// How many threads one producer keeps busy with compression.
const MOST_COMPRESSING: usize = 4;

pub(super) enum DispatchEvent {
    Connected(Address, Result<()>),
    Disconnected(Address),
    Compressed {
        slot: Slot,
        number: u64,
        batch: SealedBatch,
    },
    /// With the time at which the request was sent.
    Produced(Address, Instant, Vec<BatchReply>),
}

#[derive(Default)]
struct BrokerLink {
    connection: Option<Connection>,
    window: RequestWindow,
    connecting: bool,
    awaits_metadata: bool,
    /// As of this round of the sender, so that no pause ends between a check and the alarm.
    throttled_until: Option<Instant>,
    /// A connection counts as a failure until it has carried a batch, so one that is accepted and
    /// then closed is paced like one that is refused.
    reconnects: Pacer,
}

/// The partitions that could send to one broker, each with the number of its batch.
#[derive(Default)]
struct ReadyPartitions {
    partitions: Vec<(u64, Slot)>,
    /// Whether any is done lingering. Then the others come along, which saves a request.
    is_due: bool,
}

pub(super) struct Dispatcher {
    shared: Arc<SharedAccumulator>,
    rules: SequenceRules,
    lane: Lane,
    pub(super) queues: PartitionQueues,
    brokers: HashMap<Address, BrokerLink>,
    compressing: usize,
    /// A broker has found a batch too large.
    has_met_size_limit: bool,
    pub(super) underway: Underway<DispatchEvent>,
}

impl Dispatcher {
    pub(super) fn new(shared: Arc<SharedAccumulator>, rules: SequenceRules) -> Self {
        Self {
            rules,
            lane: shared.cluster.lane(),
            queues: PartitionQueues::new(shared.clone(), rules),
            brokers: HashMap::new(),
            compressing: 0,
            has_met_size_limit: false,
            underway: Underway::default(),
            shared,
        }
    }

    /// Sends all that can be sent, and says when the next batch is done lingering.
    pub(super) fn dispatch(
        &mut self,
        now: Instant,
        identity: Option<Identity>,
        transactions: &mut Option<TransactionDriver>,
    ) -> Option<Instant> {
        self.queues.find_leaders();
        loop {
            let (by_broker, linger_ends) = self.ready_partitions(now, identity, transactions);
            let mut may_send_more = false;
            for (address, ready) in by_broker {
                // The connection is set up while the batch lingers.
                if let Some(connection) = self.open_connection(now, &address)
                    && ready.is_due
                {
                    let exchange = self.drain(now, identity, ready.partitions);
                    may_send_more |= self.send(now, &connection, exchange, transactions);
                }
            }
            if !may_send_more {
                let mut accumulator = self.shared.accumulator();
                self.queues.active.keys().for_each(|slot| accumulator.leave_if_overdue(now, *slot));
                return linger_ends;
            }
        }
    }

    fn ready_partitions(
        &mut self,
        now: Instant,
        identity: Option<Identity>,
        transactions: &mut Option<TransactionDriver>,
    ) -> (BTreeMap<Address, ReadyPartitions>, Option<Instant>) {
        let (mut by_broker, mut first_linger_ends) = (BTreeMap::<_, ReadyPartitions>::new(), None);
        let mut accumulator = self.shared.accumulator();
        for (slot, queue) in &self.queues.active {
            let (Some(leader), sequencer) = (&queue.leader, &queue.sequencer) else { continue };
            let (number, linger_ends) =
                match (sequencer.opening(now, identity), accumulator.oldest(*slot)) {
                    (Some(Opening::Queued), _)
                        if sequencer.peek(now, identity).is_some_and(|it| !it.is_compressing) =>
                    {
                        (0, None)
                    }
                    (Some(Opening::New), Some(open)) => {
                        (open.claim.number, accumulator.linger_ends(open).filter(|end| *end > now))
                    }
                    _ => continue,
                };
            // A transaction that began during a broker's pause would spend its timeout on it.
            let is_paused =
                || self.brokers.get(&leader.address).is_some_and(|it| it.throttled_until.is_some());
            if transactions.as_mut().is_some_and(|it| is_paused() || !it.admits(now, &queue.name)) {
                continue;
            }
            let ready = by_broker.entry(leader.address.clone()).or_default();
            ready.partitions.push((number, *slot));
            ready.is_due |= linger_ends.is_none();
            first_linger_ends = earliest([first_linger_ends, linger_ends]);
        }
        accumulator.sender_has_alarm = first_linger_ends.is_some();
        (by_broker, first_linger_ends)
    }

    /// The broker's connection, if it can take a request now. Batches wait in the accumulator until
    /// then, where they keep filling and are certainly not written.
    fn open_connection(&mut self, now: Instant, address: &Address) -> Option<Connection> {
        let broker = self.brokers.entry(address.clone()).or_default();
        if broker.connecting || broker.awaits_metadata || !broker.window.has_room(self.rules.window)
        {
            return None;
        }
        if let Some(connection) = &broker.connection
            && connection.versions().is_some()
        {
            return broker.throttled_until.is_none().then(|| connection.clone());
        }
        if broker.reconnects.allows(now) {
            let (connection, address) = (self.lane.connection(address), address.clone());
            (broker.connection, broker.connecting) = (Some(connection.clone()), true);
            broker.reconnects.fail(now, self.rules.backoff);
            let ready = async move { connection.ready().await.map(drop) };
            self.underway.start(async move { DispatchEvent::Connected(address, ready.await) });
        }
        None
    }

    /// The oldest batches that fit into one request.
    fn drain(
        &mut self,
        now: Instant,
        identity: Option<Identity>,
        mut partitions: Vec<(u64, Slot)>,
    ) -> ProduceExchange {
        let mut exchange = ProduceExchange::default();
        let mut room = fill_limit(self.shared.config.max_request_bytes);
        partitions.sort_unstable();
        for (_, slot) in partitions {
            if self.queues.active[&slot].sequencer.opening(now, identity) == Some(Opening::New) {
                self.seal_next_batch(slot);
            }
            let Some(queue) = self.queues.active.get_mut(&slot) else { continue };
            let next = queue.sequencer.peek(now, identity).filter(|ready| !ready.is_compressing);
            let Some(size) = next.map(|ready| ready.batch.size()) else { continue };
            let size = size + queue.name.topic().len() + BYTES_AROUND_A_BATCH;
            if size > room && !exchange.is_empty() {
                break;
            }
            room = room.saturating_sub(size);
            if let Some((ticket, stamp, ready)) = queue.sequencer.poll_attempt(now, identity) {
                exchange.add(slot, ticket, (queue.name.clone(), ready.batch.clone(), stamp));
            }
        }
        exchange
    }

    /// Moves a batch from the accumulator to its sequencer. A large one is compressed on another
    /// thread, and waits for that in line, where it can expire or be cancelled like any other.
    fn seal_next_batch(&mut self, slot: Slot) {
        let (config, mut is_slow) = (&self.shared.config, false);
        let compression = config.compression;
        let open = self.shared.take_if(slot, |open| {
            is_slow = compression.is_slow_for(open.builder.size());
            !is_slow || self.compressing < MOST_COMPRESSING
        });
        let (Some(open), Some(queue)) = (open, self.queues.active.get_mut(&slot)) else { return };
        let deadline = queue.deadline(&open, config.delivery_timeout);
        let mut ready = open.seal(if is_slow { Compression::None } else { compression });
        if is_slow {
            (ready.is_compressing, self.compressing) = (true, self.compressing + 1);
            let (batch, number) = (ready.batch.clone(), ready.claim.number);
            let work = move || DispatchEvent::Compressed {
                slot,
                number,
                batch: batch.compress(compression),
            };
            self.underway.start(offload(work));
        }
        queue.sequencer.handle_batch(ready, deadline);
    }

    /// Tells whether there was anything to send, and the broker can take another request.
    fn send(
        &mut self,
        now: Instant,
        connection: &Connection,
        exchange: ProduceExchange,
        transactions: &mut Option<TransactionDriver>,
    ) -> bool {
        if exchange.is_empty() {
            return false;
        }
        let (transactional_id, versions) = match transactions {
            Some(driver) => {
                driver.manager.handle_produce_sent(now);
                (Some(&*driver.id), driver.manager.protocol().produce_versions())
            }
            None => (None, 3..=NEWEST_PRODUCE_VERSION),
        };
        let (address, acks) = (connection.address().clone(), self.shared.config.acks);
        let broker = self.brokers.entry(address.clone()).or_default();
        broker.window.handle_sent();
        let replies = exchange.send(&self.lane, connection, versions, transactional_id, acks);
        self.underway.start(async move { DispatchEvent::Produced(address, now, replies.await) });
        broker.window.has_room(self.rules.window)
    }

    pub(super) fn handle_connected(&mut self, address: Address, result: Result<()>) {
        let broker = self.brokers.entry(address.clone()).or_default();
        broker.connecting = false;
        if let Err(error) = result {
            let led = self.queues.active.values().filter(|queue| queue.is_led_by(&address));
            led.for_each(|queue| queue.doubt(&self.shared));
            self.queues.handle_error(|queue| queue.is_led_by(&address), error);
        } else if self.shared.config.acks == Acks::None
            && let Some(connection) = broker.connection.clone()
        {
            self.underway.start(async move {
                connection.closed().await;
                DispatchEvent::Disconnected(address)
            });
        }
    }

    /// Without acks, hanging up is the broker's only way to say that it does not lead a partition.
    /// What it is sent before the next metadata would be lost in the same way.
    pub(super) fn handle_disconnected(&mut self, address: Address) {
        self.brokers.entry(address).or_default().awaits_metadata = true;
    }

    /// Without acks, waits for a reply behind the last batch on each connection. A gateway that answers
    /// those batches would otherwise meet a closed socket, and the reset drops what it has not read.
    pub(super) fn all_is_read(&self) -> impl Future<Output = ()> + use<> {
        let is_unsure = self.shared.config.acks == Acks::None;
        let ask = |broker: &BrokerLink| {
            let connection = broker.connection.as_ref().filter(|it| it.versions().is_some())?;
            Some(connection.submit(Call::new(&Versions::request(0), 0).ok()?, self.lane.timeout))
        };
        let replies = Vec::from_iter(self.brokers.values().filter(|_| is_unsure).filter_map(ask));
        async { drop(join_all(replies).await) }
    }

    pub(super) fn handle_metadata(&mut self) {
        self.brokers.values_mut().for_each(|broker| broker.awaits_metadata = false);
        self.queues.mark_all_changed();
    }

    pub(super) fn handle_compressed(&mut self, slot: Slot, number: u64, batch: SealedBatch) {
        self.compressing -= 1;
        let mut line =
            self.queues.get_mut(slot).into_iter().flat_map(|it| it.sequencer.batches_mut());
        if let Some(ready) = line.find(|ready| ready.claim.number == number) {
            (ready.batch, ready.is_compressing) = (batch, false);
        }
    }

    pub(super) fn handle_produced(
        &mut self,
        now: Instant,
        (address, sent): (Address, Instant),
        replies: Vec<BatchReply>,
        mut on_error: impl FnMut(&Error),
    ) {
        let broker = self.brokers.entry(address).or_default();
        let has_written = replies.iter().any(|reply| reply.outcome.is_ok());
        if has_written {
            broker.reconnects.reset();
        }
        let may_grow = has_written && self.shared.config.max_in_flight.is_none();
        let round_trip = broker.connection.as_ref().map(Connection::round_trip).unwrap_or_default();
        broker.window.handle_reply(self.rules.window, may_grow.then(|| now - sent), round_trip);
        self.size_batches(&replies);
        let mut errors = replies.iter().filter_map(|reply| reply.outcome.as_ref().err());
        if let Some(error) = errors.find(|error| error.is_transient()) {
            self.shared.cluster.note_retry(error);
        }
        for BatchReply { slot, ticket, outcome } in replies {
            let Some(queue) = self.queues.get_mut(slot) else { continue };
            queue.last_error = outcome.clone().err();
            if queue
                .last_error
                .as_ref()
                .inspect(|error| on_error(error))
                .is_some_and(Error::needs_metadata)
            {
                queue.doubt(&self.shared);
            }
            queue.sequencer.handle_reply(now, ticket, outcome);
        }
    }

    /// Five batches of a partition are all that a round trip can carry, so only larger ones carry more.
    fn size_batches(&mut self, replies: &[BatchReply]) {
        let mut errors = replies.iter().filter_map(|reply| reply.outcome.as_ref().err());
        self.has_met_size_limit |= errors.any(|error| error.kind() == ErrorKind::RecordTooLarge);
        let is_distant = self.brokers.values().any(|broker| broker.window.has_grown());
        self.shared.accumulator().size_batches(is_distant && !self.has_met_size_limit);
    }

    /// Gives time to the partitions of brokers that pause for a quota, and says when the last one ends.
    pub(super) fn follow_throttles(&mut self) -> Option<Instant> {
        let pauses = self.brokers.iter_mut().filter_map(|(address, broker)| {
            broker.throttled_until =
                broker.connection.as_ref().and_then(Connection::throttled_until);
            broker.throttled_until.inspect(|until| self.queues.handle_throttle(address, *until))
        });
        pauses.max()
    }

    pub(super) fn wake_at(&self, now: Instant) -> Option<Instant> {
        let brokers = self.brokers.values();
        earliest(brokers.flat_map(|it| [it.reconnects.wake_at(now), it.throttled_until]))
    }
}

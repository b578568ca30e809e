//! Choosing the batches for each broker's next request.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::exchange::{Exchange, Reply};
use super::routes::Route;
use super::{Event, Sender};
use crate::cluster::Pacer;
use crate::config::Address;
use crate::error::{ErrorCode, Result};
use crate::net::Connection;
use crate::producer::buffer::Slot;
use crate::producer::sequence::Opening;
use crate::task::earliest;
use crate::wire::produce::NEWEST_PRODUCE_VERSION;

#[derive(Default)]
pub(super) struct Broker {
    connection: Option<Connection>,
    in_flight: usize,
    connecting: bool,
    /// A connection counts as a failure until it has carried a batch, so one that is accepted and
    /// then closed is paced like one that is refused.
    reconnects: Pacer,
}

impl Broker {
    pub(super) fn wake_at(&self, now: Instant) -> Option<Instant> {
        self.reconnects.wake_at(now)
    }
}

/// The partitions that could send to one broker, each with the number of its batch.
#[derive(Default)]
struct Offer {
    partitions: Vec<(u64, Slot)>,
    /// Whether any is done lingering. Then the others come along, which saves a request.
    is_due: bool,
}

impl Sender {
    /// Sends all that can be sent, and says when the next batch is done lingering.
    pub(super) fn dispatch(&mut self, now: Instant) -> Option<Instant> {
        if !self.routes.find_leaders() {
            self.metadata.doubt();
        }
        loop {
            let (offers, linger_ends) = self.collect_offers(now);
            let mut may_send_more = false;
            for (address, offer) in offers {
                // The connection is set up while the batch lingers.
                if let Some(connection) = self.open_connection(now, &address)
                    && offer.is_due
                {
                    let exchange = self.pack(now, offer.partitions);
                    may_send_more |= self.send(now, &connection, exchange);
                }
            }
            if !may_send_more {
                return linger_ends;
            }
        }
    }

    fn collect_offers(&mut self, now: Instant) -> (BTreeMap<Address, Offer>, Option<Instant>) {
        let (mut offers, mut first_linger_ends) = (BTreeMap::<Address, Offer>::new(), None);
        let identity = self.identity();
        let mut buffer = self.intake.buffer();
        for (slot, route) in &self.routes.active {
            let Some(leader) = &route.leader else { continue };
            let (number, linger_ends) =
                match (route.sequencer.opening(now, identity), buffer.oldest(*slot)) {
                    (Some(Opening::Queued), _) => (0, None),
                    (Some(Opening::New), Some(draft)) => {
                        (draft.claim.number, buffer.linger_ends(draft).filter(|end| *end > now))
                    }
                    _ => continue,
                };
            if let Some(driver) = &mut self.transactions
                && !driver.admits(now, &route.name)
            {
                continue;
            }
            let offer = offers.entry(leader.address.clone()).or_default();
            offer.partitions.push((number, *slot));
            offer.is_due |= linger_ends.is_none();
            first_linger_ends = earliest([first_linger_ends, linger_ends]);
        }
        buffer.sender_has_alarm = first_linger_ends.is_some();
        (offers, first_linger_ends)
    }

    /// The broker's connection, if it can take a request now. Batches wait in the buffer until then,
    /// where they keep filling and are certainly not written.
    fn open_connection(&mut self, now: Instant, address: &Address) -> Option<Connection> {
        let broker = self.brokers.entry(address.clone()).or_default();
        if broker.connecting || broker.in_flight >= self.rules.window {
            return None;
        }
        if let Some(connection) = &broker.connection
            && connection.versions().is_some()
        {
            return Some(connection.clone());
        }
        if broker.reconnects.allows(now) {
            let (connection, address) = (self.lane.connection(address), address.clone());
            (broker.connection, broker.connecting) = (Some(connection.clone()), true);
            broker.reconnects.fail(now, self.rules.backoff);
            let ready = async move { connection.ready().await.map(drop) };
            self.underway.start(async move { Event::Connected(address, ready.await) });
        }
        None
    }

    pub(super) fn handle_connected(&mut self, address: Address, result: Result<()>) {
        if let Err(error) = result {
            self.metadata.doubt();
            let is_led_by_it = |route: &Route| {
                route.leader.as_ref().is_some_and(|leader| leader.address == address)
            };
            self.routes.handle_trouble(is_led_by_it, error);
        }
        self.brokers.entry(address).or_default().connecting = false;
    }

    /// The oldest batches that fit into one request.
    fn pack(&mut self, now: Instant, mut partitions: Vec<(u64, Slot)>) -> Exchange {
        let (config, identity) = (&self.intake.config, self.identity());
        let mut exchange = Exchange::default();
        let mut room = config.max_request_bytes;
        partitions.sort_unstable();
        for (_, slot) in partitions {
            let Some(Route { name, sequencer, .. }) = self.routes.active.get_mut(&slot) else {
                continue;
            };
            if sequencer.opening(now, identity) == Some(Opening::New) {
                let Some(draft) = self.intake.buffer().take(slot) else { continue };
                let deadline = draft.opened + config.delivery_timeout;
                sequencer.push(draft.seal(config.compression), deadline);
            }
            let size = sequencer.peek(now, identity).map_or(0, |outgoing| outgoing.batch.size());
            if size > room && !exchange.is_empty() {
                break;
            }
            room = room.saturating_sub(size);
            if let Some((ticket, stamp, outgoing)) = sequencer.poll_attempt(now, identity) {
                exchange.add(slot, ticket, (name.clone(), outgoing.batch.clone(), stamp));
            }
        }
        exchange
    }

    /// Tells whether there was anything to send, and the broker can take another request.
    fn send(&mut self, now: Instant, connection: &Connection, exchange: Exchange) -> bool {
        if exchange.is_empty() {
            return false;
        }
        let (transactional_id, versions) = match &mut self.transactions {
            Some(driver) => {
                driver.machine.handle_produce_sent(now);
                (Some(&*driver.id), driver.machine.protocol().produce_versions())
            }
            None => (None, 3..=NEWEST_PRODUCE_VERSION),
        };
        let (address, acks) = (connection.address().clone(), self.intake.config.acks);
        let broker = self.brokers.entry(address.clone()).or_default();
        broker.in_flight += 1;
        let replies = exchange.send(&self.lane, connection, versions, transactional_id, acks);
        self.underway.start(async move { Event::Produced(address, replies.await) });
        broker.in_flight < self.rules.window
    }

    pub(super) fn handle_produced(&mut self, now: Instant, address: Address, replies: Vec<Reply>) {
        let broker = self.brokers.entry(address).or_default();
        broker.in_flight -= 1;
        if replies.iter().any(|reply| reply.outcome.is_ok()) {
            broker.reconnects.reset();
        }
        let mut errors = replies.iter().filter_map(|reply| reply.outcome.as_ref().err());
        if let Some(error) = errors.find(|error| error.is_transient()) {
            self.intake.cluster.note_retry(error);
            if !error.is(ErrorCode::CONCURRENT_TRANSACTIONS) {
                self.metadata.doubt();
            }
        }
        for Reply { slot, ticket, outcome } in replies {
            let Some(route) = self.routes.stir(slot) else { continue };
            route.trouble = outcome.clone().err();
            if let (Some(error), Some(driver)) = (&route.trouble, &mut self.transactions) {
                driver.machine.handle_produce_error(error);
            }
            route.sequencer.handle_reply(now, ticket, outcome);
        }
    }
}

//! Choosing the batches for each broker's next request.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::exchange::Exchange;
use super::{Event, Sender};
use crate::config::Address;
use crate::error::{Error, ErrorCode, Result};
use crate::net::Connection;
use crate::producer::buffer::Slot;
use crate::producer::delivery::Ack;
use crate::producer::sequence::{Opening, Ticket};
use crate::task::earliest;
use crate::wire::produce::NEWEST_PRODUCE_VERSION;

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
        self.find_leaders();
        loop {
            let (offers, linger_ends) = self.collect_offers(now);
            let mut sent = false;
            for (address, offer) in offers {
                if let Some(connection) =
                    self.open_connection(now, &address).filter(|_| offer.is_due)
                {
                    sent |= self.send(now, &connection, offer.partitions);
                }
            }
            if !sent {
                return linger_ends;
            }
        }
    }

    fn find_leaders(&mut self) {
        let metadata = self.intake.cluster.metadata();
        for route in self.active.values_mut() {
            let leader = metadata.leader(&route.name);
            if leader.is_none() {
                route
                    .trouble
                    .get_or_insert_with(|| Error::refused(ErrorCode::LEADER_NOT_AVAILABLE, None));
                self.metadata.doubt();
            }
            if leader != route.leader {
                route.sequencer.handle_leader_change();
                route.leader = leader;
            }
        }
    }

    fn collect_offers(&mut self, now: Instant) -> (BTreeMap<Address, Offer>, Option<Instant>) {
        let (mut offers, mut linger_ends) = (BTreeMap::<Address, Offer>::new(), None);
        let identity = self.current_identity();
        let mut buffer = self.intake.buffer();
        for (slot, route) in &self.active {
            let Some(leader) = &route.leader else { continue };
            let (number, due) = match (route.sequencer.opening(now, identity), buffer.oldest(*slot))
            {
                (Some(Opening::Queued), _) => (0, now),
                (Some(Opening::New), Some((draft, due))) => (draft.claim.number, due),
                _ => continue,
            };
            if self.transactions.as_mut().is_some_and(|driver| !driver.machine.admits(&route.name))
            {
                continue;
            }
            let offer = offers.entry(leader.address.clone()).or_default();
            offer.partitions.push((number, *slot));
            offer.is_due |= due <= now;
            linger_ends = earliest([linger_ends, Some(due).filter(|due| *due > now)]);
        }
        buffer.sender_has_alarm = linger_ends.is_some();
        (offers, linger_ends)
    }

    /// The broker's connection, if it can take a request now. Batches wait in the buffer until then,
    /// where they keep filling and are certainly not written.
    fn open_connection(&mut self, now: Instant, address: &Address) -> Option<Connection> {
        let broker = self.brokers.entry(address.clone()).or_default();
        if broker.connecting || broker.in_flight >= self.rules.window || !broker.pacer.allows(now) {
            return None;
        }
        let (connection, address) = (self.lane.connection(address), address.clone());
        if connection.versions().is_some() {
            return Some(connection);
        }
        broker.connecting = true;
        self.underway
            .start(async move { Event::Connected(address, connection.ready().await.map(drop)) });
        None
    }

    pub(super) fn handle_connected(&mut self, now: Instant, address: &Address, result: Result<()>) {
        let broker = self.brokers.entry(address.clone()).or_default();
        broker.connecting = false;
        match result {
            Ok(()) => broker.pacer.reset(),
            Err(error) => {
                broker.pacer.fail(now, self.rules.backoff);
                self.metadata.doubt();
                self.handle_trouble(
                    |route| route.leader.as_ref().is_some_and(|leader| leader.address == *address),
                    &error,
                );
            }
        }
    }

    /// Sends one request, with the oldest batches that fit. Tells whether there were any.
    fn send(
        &mut self,
        now: Instant,
        connection: &Connection,
        mut partitions: Vec<(u64, Slot)>,
    ) -> bool {
        let (config, identity) = (&self.intake.config, self.current_identity());
        let mut exchange = Exchange::default();
        let mut room = config.max_request_bytes;
        partitions.sort_unstable();
        for (_, slot) in partitions {
            let Some(route) = self.active.get_mut(&slot) else { continue };
            if route.sequencer.opening(now, identity) == Some(Opening::New) {
                let Some(draft) = self.intake.buffer().take(slot) else { continue };
                let deadline = draft.opened + config.delivery_timeout;
                route.sequencer.push(draft.seal(config.compression), deadline);
            }
            let size =
                route.sequencer.peek(now, identity).map_or(0, |outgoing| outgoing.batch.size());
            if size > room && !exchange.is_empty() {
                break;
            }
            room = room.saturating_sub(size);
            if let Some((ticket, stamp, outgoing)) = route.sequencer.poll_attempt(now, identity) {
                exchange.add(slot, ticket, (route.name.clone(), outgoing.batch.clone(), stamp));
            }
        }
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
        let address = connection.address().clone();
        self.brokers.entry(address.clone()).or_default().in_flight += 1;
        let replies =
            exchange.send(&self.lane, connection, versions, transactional_id, config.acks);
        self.underway.start(async move { Event::Produced(address, replies.await) });
        true
    }

    pub(super) fn handle_produced(
        &mut self,
        now: Instant,
        address: Address,
        replies: Vec<(Slot, Ticket, Result<Ack>)>,
    ) {
        self.brokers.entry(address).or_default().in_flight -= 1;
        if let Some(error) = replies
            .iter()
            .find_map(|reply| reply.2.as_ref().err().filter(|error| error.is_transient()))
        {
            self.intake.cluster.note_retry(error);
            if !error.is(ErrorCode::CONCURRENT_TRANSACTIONS) {
                self.metadata.doubt();
            }
        }
        for (slot, ticket, reply) in replies {
            let Some(route) = self.active.get_mut(&slot) else { continue };
            route.trouble = reply.clone().err();
            if let (Some(error), Some(driver)) = (&route.trouble, &mut self.transactions) {
                driver.machine.handle_produce_error(error);
            }
            route.sequencer.handle_reply(now, ticket, reply);
        }
    }
}

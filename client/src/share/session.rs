//! The share session with one leader.
//!
//! Fetches, acknowledgments and renewals count up one epoch, so one request goes at a time, and a fetch
//! that waits holds up the others. The session ends with its connection, which releases all its records
//! and spends one of their deliveries. So a fetch is never cancelled, and waits only briefly while the
//! application may be about to acknowledge.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use super::locks::{FetchNumber, Lock, Locks, Receipt, lock_lost};
use super::messages::{
    AckBatch, AckType, Acquired, CLOSE, OPEN, PartitionId, PartitionReply, Purpose, SessionReply,
    SessionRequest,
};
use crate::cluster::Pacer;
use crate::config::Backoff;
use crate::error::{Error, ErrorCode, Result};
use crate::task::earliest;

/// How long acknowledgments wait for others, or for a fetch to travel with.
pub(super) const LINGER: Duration = Duration::from_millis(10);

#[derive(Debug, Clone, Copy)]
pub(super) struct SessionSettings {
    pub(super) fetch_max_wait: Duration,
    pub(super) renew_for: Duration,
    pub(super) backoff: Backoff,
}

/// What the application wants of a session.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct SessionNeeds {
    pub(super) records: Option<usize>,
    /// It waits for the outcome of an acknowledgment.
    pub(super) is_urgent: bool,
    pub(super) is_closing: bool,
}

struct SentRequest {
    at: Instant,
    epoch: i32,
    purpose: Purpose,
    receipts: BTreeMap<PartitionId, Receipt>,
}

pub(super) struct Session {
    settings: SessionSettings,
    /// The assigned partitions that this broker leads, and those that its session has.
    pub(super) wanted: BTreeSet<PartitionId>,
    added: BTreeSet<PartitionId>,
    epoch: i32,
    pub(super) fetch_number: FetchNumber,
    locks: BTreeMap<PartitionId, Locks>,
    lock_duration: Duration,
    last_acquired: Option<Instant>,
    acks_due: Option<Instant>,
    in_flight: Option<SentRequest>,
    pacer: Pacer,
    /// The first acknowledgment that has failed since someone last took this.
    pub(super) failure: Option<Error>,
}

impl Session {
    pub(super) fn new(settings: SessionSettings) -> Self {
        let (wanted, added, locks, pacer) = Default::default();
        Self {
            settings,
            wanted,
            added,
            epoch: OPEN,
            fetch_number: 0,
            locks,
            // Kafka's default, until a reply tells.
            lock_duration: Duration::from_secs(30),
            last_acquired: None,
            acks_due: None,
            in_flight: None,
            pacer,
            failure: None,
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.epoch != OPEN || self.in_flight.is_some()
    }

    pub(super) fn holds(&self, id: PartitionId, fetch: FetchNumber, offset: i64) -> bool {
        self.locks.get(&id).is_some_and(|locks| locks.holds(fetch, offset))
    }

    /// Gives the receipt, unless the lock is gone, and tells whether it is a new one.
    pub(super) fn handle_ack(
        &mut self,
        (id, fetch, offset): (PartitionId, FetchNumber, i64),
        kind: AckType,
    ) -> Option<(Receipt, bool)> {
        let held = self.locks.get_mut(&id).and_then(|it| it.take(fetch, offset).then_some(it));
        let Some(locks) = held else {
            // A release has had its effect all the same.
            if kind != AckType::Release {
                self.failure.get_or_insert_with(lock_lost);
            }
            return None;
        };
        let is_new = locks.receipt.is_none();
        Some((locks.acknowledge(AckBatch { first: offset, last: offset, kind }).clone(), is_new))
    }

    pub(super) fn receipts(&self) -> impl Iterator<Item = &Receipt> {
        let sent = self.in_flight.iter().flat_map(|request| request.receipts.values());
        sent.chain(self.locks.values().filter_map(|locks| locks.receipt.as_ref()))
    }

    pub(super) fn poll_request(
        &mut self,
        now: Instant,
        needs: SessionNeeds,
    ) -> Option<SessionRequest> {
        self.locks.retain(|_, locks| {
            if locks.handle_time(now) {
                tracing::warn!("locks have run out, and their records come again");
            }
            !locks.is_empty()
        });
        if self.with_acks().next().is_some() {
            self.acks_due.get_or_insert(now + LINGER);
        }
        let purpose = self.in_flight.is_none().then(|| self.next_purpose(now, needs))??;
        let (mut acks, mut receipts) = (Vec::new(), BTreeMap::new());
        for (id, locks) in &mut self.locks {
            if purpose == Purpose::Renew {
                acks.extend(Some((*id, locks.renewals())).filter(|(_, it)| !it.is_empty()));
            } else if let Some((batches, receipt)) = locks.take_unsent() {
                acks.push((*id, batches));
                receipts.insert(*id, receipt);
            }
        }
        self.acks_due.take_if(|_| purpose != Purpose::Renew);
        let epoch = if needs.is_closing { CLOSE } else { self.epoch };
        self.in_flight = Some(SentRequest { at: now, epoch, purpose: purpose.clone(), receipts });
        Some(SessionRequest { epoch, acks, purpose })
    }

    fn next_purpose(&self, now: Instant, needs: SessionNeeds) -> Option<Purpose> {
        if needs.is_closing {
            return self.is_open().then_some(Purpose::Acknowledge);
        }
        let renewal_due = self.renewal_due();
        if renewal_due.is_some_and(|due| due <= now) {
            return Some(Purpose::Renew);
        }
        let records = needs.records.filter(|_| !self.wanted.is_empty() && self.pacer.allows(now));
        // A fetch would put their partitions back into the session.
        let has_others = self.with_acks().any(|id| !self.wanted.contains(id));
        let is_awaited = needs.is_urgent && self.acks_due.is_some();
        match records {
            Some(records) if !has_others && !is_awaited => {
                let is_busy = !self.locks.is_empty();
                let quiet = self.last_acquired.filter(|_| is_busy).map(|at| (now - at).max(LINGER));
                let limits = quiet.into_iter().chain(renewal_due.map(|due| due - now));
                let wait = self.settings.fetch_max_wait.min(self.lock_duration / 4);
                Some(Purpose::Fetch {
                    added: self.wanted.difference(&self.added).copied().collect(),
                    forgotten: self.added.difference(&self.wanted).copied().collect(),
                    records,
                    wait: limits.fold(wait, Duration::min),
                })
            }
            _ => (has_others || is_awaited || self.acks_due.is_some_and(|due| due <= now))
                .then_some(Purpose::Acknowledge),
        }
    }

    fn with_acks(&self) -> impl Iterator<Item = &PartitionId> {
        self.locks.iter().filter(|(_, locks)| locks.receipt.is_some()).map(|(id, _)| id)
    }

    fn renewal_due(&self) -> Option<Instant> {
        earliest(self.locks.values().map(|locks| locks.renewal_due(self.lock_duration)))
    }

    pub(super) fn wake_at(&self, now: Instant) -> Option<Instant> {
        let to_send = [self.renewal_due(), self.acks_due, self.pacer.wake_at(now)];
        let to_send = to_send.into_iter().filter(|_| self.in_flight.is_none());
        earliest(self.locks.values().map(Locks::first_expiry).chain(to_send))
    }

    /// Gives the records that are acquired, which belong to the current `fetch_number`.
    pub(super) fn handle_reply(
        &mut self,
        now: Instant,
        reply: Result<SessionReply>,
    ) -> Vec<(PartitionId, Acquired)> {
        let Some(mut sent) = self.in_flight.take() else { return Vec::new() };
        let reply = match reply {
            Ok(reply) => reply,
            Err(error) => {
                sent.receipts
                    .values()
                    .for_each(|receipt| self.resolve(receipt, Err(error.clone())));
                self.pacer.fail(now, self.settings.backoff);
                self.handle_ended();
                return Vec::new();
            }
        };
        self.epoch = self.epoch.checked_add(1).unwrap_or(1);
        self.lock_duration = reply.lock_duration.unwrap_or(self.lock_duration);
        self.fetch_number += 1;
        let (expires, renew_until) = (sent.at + self.lock_duration, now + self.settings.renew_for);
        let renew_until = reply.can_renew.then_some(renew_until);
        let lock = Lock { fetch: self.fetch_number, expires, renew_until };
        let has_errors = reply.partitions.iter().any(|partition| partition.fetch_error.is_some());
        let (mut records, mut renewed) = (Vec::new(), BTreeSet::new());
        for PartitionReply { id, acknowledged, acquired, .. } in reply.partitions {
            renewed.extend(acknowledged.is_ok().then_some(id));
            match sent.receipts.remove(&id) {
                Some(receipt) => self.resolve(&receipt, acknowledged.map_err(in_doubt)),
                None => {
                    _ = acknowledged
                        .inspect_err(|error| tracing::warn!(%error, "locks were not renewed"))
                }
            }
            records.extend(self.acquire(id, acquired, lock).map(|it| (id, it)));
        }
        let silence =
            || in_doubt(Error::protocol("the reply leaves out an acknowledged partition"));
        sent.receipts.values().for_each(|receipt| self.resolve(receipt, Err(silence())));
        match sent.purpose {
            Purpose::Fetch { added, forgotten, .. } => {
                self.added.extend(added);
                forgotten.iter().for_each(|id| _ = self.added.remove(id));
                self.last_acquired = self.last_acquired.max(records.first().map(|_| now));
                // Such a reply comes at once.
                match has_errors && records.is_empty() {
                    true => self.pacer.fail(now, self.settings.backoff),
                    false => self.pacer.reset(),
                }
            }
            Purpose::Renew => self.locks.iter_mut().for_each(|(id, locks)| {
                locks.handle_renewal(renewed.contains(id).then_some(expires));
            }),
            Purpose::Acknowledge if sent.epoch == CLOSE => self.handle_ended(),
            Purpose::Acknowledge => {}
        }
        records
    }

    fn acquire(
        &mut self,
        id: PartitionId,
        acquired: Vec<Acquired>,
        lock: Lock,
    ) -> impl Iterator<Item = Acquired> + use<> {
        let is_forgotten = |locks: &Locks| acquired.iter().any(|it| locks.overlaps(&it.offsets));
        if self.locks.get(&id).is_some_and(is_forgotten) {
            let receipt = self.locks.remove(&id).and_then(|locks| locks.receipt);
            receipt.inspect(|receipt| self.resolve(receipt, Err(lock_lost())));
        }
        for Acquired { offsets, records, .. } in &acquired {
            let (locks, first, last) =
                (self.locks.entry(id).or_default(), *offsets.start(), *offsets.end());
            match records {
                Ok(_) => locks.add(first..=last, lock),
                Err(kind) => _ = locks.acknowledge(AckBatch { first, last, kind: *kind }),
            }
        }
        acquired.into_iter().filter(|it| it.records.is_ok())
    }

    /// The connection has closed, or the broker no longer has the session.
    pub(super) fn handle_ended(&mut self) {
        // A request that is under way will find that out.
        if self.in_flight.is_none() {
            let receipts =
                std::mem::take(&mut self.locks).into_values().filter_map(|it| it.receipt);
            receipts.for_each(|receipt| self.resolve(&receipt, Err(lock_lost())));
            (self.epoch, self.added, self.acks_due) = (OPEN, BTreeSet::new(), None);
        }
    }

    /// Nothing more will be sent or heard.
    pub(super) fn handle_abandoned(&mut self, now: Instant, error: &Error) {
        self.handle_reply(now, Err(in_doubt(error.clone())));
        self.handle_ended();
    }

    fn resolve(&mut self, receipt: &Receipt, outcome: Result<()>) {
        if let Err(error) = &outcome {
            tracing::warn!(%error, "acknowledgments have failed");
            self.failure.get_or_insert(error.clone());
        }
        let _ = receipt.set(outcome);
    }
}

/// The leader may have failed only after the share coordinator had stored them.
fn in_doubt(error: Error) -> Error {
    match error.is(ErrorCode::INVALID_RECORD_STATE) {
        true => lock_lost().hint(error),
        false => error.with_maybe_written(true),
    }
}

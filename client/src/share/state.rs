//! What the application and the consumer's task share: the sessions, and the records that wait.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::task::Waker;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::demand::Demand;
use super::locks::{FetchNumber, Receipt};
use super::messages::{AckType, PartitionId, SessionReply, SessionRequest};
use super::session::{Session, SessionNeeds, SessionSettings};
use crate::error::{Error, Result};
use crate::metrics::{Meters, Series};
use crate::record::TopicPartition;
use crate::task::earliest;
use crate::wire::BatchRecords;

pub(super) struct SharedState {
    pub(super) state: Mutex<ShareState>,
    pub(super) wakes_task: Notify,
}

/// Where some records came from, and under which lock.
pub(super) struct Origin {
    pub(super) name: TopicPartition,
    pub(super) delivery_count: u16,
    broker: i32,
    id: PartitionId,
    fetch: FetchNumber,
    consumed: Series,
}

pub(super) struct ShareState {
    settings: SessionSettings,
    meters: Arc<Meters>,
    pub(super) sessions: BTreeMap<i32, Session>,
    /// Of every partition that a session has had, or may still get a reply for.
    pub(super) names: HashMap<PartitionId, TopicPartition>,
    buffer: VecDeque<(Arc<Origin>, BatchRecords)>,
    pub(super) demand: Option<Demand>,
    pub(super) reader: Option<Waker>,
    /// How many records the application has acknowledged.
    pub(super) finished: u64,
    pub(super) is_urgent: bool,
    pub(super) is_closing: bool,
    /// For the application's next call.
    pub(super) notice: Option<Error>,
    pub(super) ended: Option<Error>,
    /// Until then the coordinator counts as connected.
    pub(super) heard_until: Option<Instant>,
    pub(super) assigned: usize,
}

impl ShareState {
    pub(super) fn new(settings: SessionSettings, meters: Arc<Meters>) -> Self {
        let (sessions, names, buffer, demand, reader, notice, ended, heard_until) =
            Default::default();
        let (finished, is_urgent, is_closing, assigned) = Default::default();
        Self {
            settings,
            meters,
            sessions,
            names,
            buffer,
            demand,
            reader,
            finished,
            is_urgent,
            is_closing,
            notice,
            ended,
            heard_until,
            assigned,
        }
    }

    /// The assigned partitions that have a leader.
    pub(super) fn handle_leaders(&mut self, leaders: Vec<(i32, PartitionId, TopicPartition)>) {
        self.sessions.values_mut().for_each(|session| session.wanted = BTreeSet::new());
        for (broker, id, name) in leaders {
            let session =
                self.sessions.entry(broker).or_insert_with(|| Session::new(self.settings));
            session.wanted.insert(id);
            self.names.insert(id, name);
        }
    }

    /// The next record whose lock still holds.
    pub(super) fn poll_record(&mut self) -> Option<(Arc<Origin>, BatchRecords)> {
        loop {
            let (origin, records) = self.buffer.front_mut()?;
            let (origin, record) = (origin.clone(), records.split_front(1, usize::MAX));
            if records.is_empty() {
                self.buffer.pop_front();
            }
            let session = self.sessions.get(&origin.broker);
            if session.is_some_and(|it| it.holds(origin.id, origin.fetch, record.last_offset())) {
                self.meters.records_consumed.add(1);
                origin.consumed.add(1);
                return Some((origin, record));
            }
        }
    }

    pub(super) fn handle_ack(
        &mut self,
        origin: &Origin,
        offset: i64,
        kind: AckType,
    ) -> Option<(Receipt, bool)> {
        self.finished += 1;
        self.sessions.get_mut(&origin.broker)?.handle_ack((origin.id, origin.fetch, offset), kind)
    }

    pub(super) fn poll_requests(&mut self, now: Instant) -> Vec<(i32, SessionRequest)> {
        let brokers = self.sessions.values().filter(|session| !session.wanted.is_empty()).count();
        let records = self.demand.map(|demand| demand.of_each(brokers));
        let needs =
            SessionNeeds { records, is_urgent: self.is_urgent, is_closing: self.is_closing };
        let sessions = self.sessions.iter_mut();
        let requests =
            sessions.filter_map(|(broker, it)| Some((*broker, it.poll_request(now, needs)?)));
        let requests = requests.collect();
        self.is_urgent = self.is_urgent && self.receipts().next().is_some();
        requests
    }

    pub(super) fn receipts(&self) -> impl Iterator<Item = &Receipt> {
        self.sessions.values().flat_map(Session::receipts)
    }

    pub(super) fn wake_at(&self, now: Instant) -> Option<Instant> {
        earliest(self.sessions.values().map(|session| session.wake_at(now)))
    }

    pub(super) fn handle_reply(&mut self, now: Instant, broker: i32, reply: Result<SessionReply>) {
        let Some(session) = self.sessions.get_mut(&broker) else { return };
        for (id, acquired) in session.handle_reply(now, reply) {
            let (Some(name), Ok(records)) = (self.names.get(&id), acquired.records) else {
                continue;
            };
            let (name, consumed) = (name.clone(), self.meters.facade.consumed(name.topic()));
            let (fetch, delivery_count) = (session.fetch_number, acquired.delivery_count);
            let origin = Origin { name, delivery_count, broker, id, fetch, consumed };
            self.buffer.push_back((origin.into(), records));
            self.demand = None;
        }
        // Also when it has no records, so that the reader says anew what it can take.
        self.wake_reader();
    }

    pub(super) fn wake_reader(&mut self) {
        self.reader.take().inspect(|reader| reader.wake_by_ref());
    }

    pub(super) fn take_failure(&mut self) -> Result<()> {
        let failures = self.sessions.values_mut().filter_map(|session| session.failure.take());
        failures.last().map_or(Ok(()), Err)
    }
}

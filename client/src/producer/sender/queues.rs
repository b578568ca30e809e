//! The partitions that the producer writes to, each with its sequencer and its leader.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::cluster::{Leader, Metadata};
use crate::config::Address;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::producer::batch::{OpenBatch, ReadyBatch, Slot};
use crate::producer::delivery::Ack;
use crate::producer::enqueue::SharedAccumulator;
use crate::producer::sequence::{SequenceRules, Sequencer};
use crate::record::{Compression, TopicPartition};
use crate::task::earliest;
use crate::wire::batch::Identity;

pub(super) struct PartitionQueue {
    pub(super) name: TopicPartition,
    pub(super) sequencer: Sequencer<ReadyBatch>,
    pub(super) leader: Option<Leader>,
    /// The latest failure, which explains a timeout.
    pub(super) last_error: Option<Error>,
    /// When the leader's latest pause for a quota ends or ended.
    throttled_until: Option<Instant>,
}

impl PartitionQueue {
    /// A pause is no failure, so the delivery timeout starts anew after it.
    pub(super) fn deadline(&self, open: &OpenBatch, limit: Duration) -> Instant {
        self.throttled_until.map_or(open.claim.opened, |until| until.max(open.claim.opened)) + limit
    }

    pub(super) fn is_led_by(&self, broker: &Address) -> bool {
        self.leader.as_ref().is_some_and(|leader| leader.address == *broker)
    }

    /// Asks for the topic's metadata. Only a waiting record brings a deleted topic back.
    pub(super) fn doubt(&self, shared: &SharedAccumulator) {
        let is_missing = self.last_error.as_ref().map(Error::kind) == Some(ErrorKind::UnknownTopic);
        match is_missing && shared.config.create_topics {
            true => shared.cluster.doubt_and_create(self.name.topic()),
            false => shared.cluster.doubt(self.name.topic()),
        }
    }
}

pub(super) struct PartitionQueues {
    shared: Arc<SharedAccumulator>,
    rules: SequenceRules,
    /// Those with a batch in the accumulator or in line.
    pub(super) active: BTreeMap<Slot, PartitionQueue>,
    /// The others, which keep their sequences.
    idle: BTreeMap<Slot, PartitionQueue>,
    /// Those that something has happened to. Only they are looked after, as thousands may be active.
    changed: BTreeSet<Slot>,
    /// No delivery deadline passes before this, and no back-off ends.
    next_review: Option<Instant>,
}

impl PartitionQueues {
    pub(super) fn new(shared: Arc<SharedAccumulator>, rules: SequenceRules) -> Self {
        let (active, idle, changed) = Default::default();
        Self { shared, rules, active, idle, changed, next_review: None }
    }

    /// Whether no batch that the sender has noticed is buffered or in flight.
    pub(super) fn is_drained(&self) -> bool {
        self.active.is_empty()
    }

    /// Takes notice of the partitions that have got a batch.
    pub(super) fn activate(&mut self) {
        for (slot, name) in self.shared.accumulator().take_woken() {
            let new = || PartitionQueue {
                name,
                sequencer: Sequencer::new(self.rules),
                leader: None,
                last_error: None,
                throttled_until: None,
            };
            self.active.entry(slot).or_insert_with(|| self.idle.remove(&slot).unwrap_or_else(new));
            self.changed.insert(slot);
        }
    }

    /// An active queue, for the caller to change.
    pub(super) fn get_mut(&mut self, slot: Slot) -> Option<&mut PartitionQueue> {
        self.active.get_mut(&slot).inspect(|_| _ = self.changed.insert(slot))
    }

    pub(super) fn mark_all_changed(&mut self) {
        self.changed.extend(self.active.keys());
    }

    fn changed(&self) -> impl Iterator<Item = (&Slot, &PartitionQueue)> {
        self.changed.iter().filter_map(|slot| self.active.get_key_value(slot))
    }

    fn for_each_changed(&mut self, mut change: impl FnMut(Slot, &mut PartitionQueue)) {
        for slot in &self.changed {
            self.active.get_mut(slot).into_iter().for_each(|queue| change(*slot, queue));
        }
    }

    pub(super) fn retire(&mut self) {
        let accumulator = self.shared.accumulator();
        let is_idle = |(slot, queue): &(&Slot, &PartitionQueue)| {
            queue.sequencer.is_idle() && accumulator.oldest(**slot).is_none()
        };
        let slots: Vec<Slot> = self.changed().filter(is_idle).map(|(slot, _)| *slot).collect();
        for (slot, queue) in slots.iter().filter_map(|slot| self.active.remove_entry(slot)) {
            self.idle.insert(slot, PartitionQueue { last_error: None, ..queue });
        }
    }

    /// Takes each leader from the cluster's metadata, and asks for those that it lacks.
    pub(super) fn find_leaders(&mut self) {
        let shared = self.shared.clone();
        self.for_each_changed(|_, queue| {
            let leader = shared.cluster.metadata().leader(&queue.name);
            if leader.is_none() {
                queue
                    .last_error
                    .get_or_insert_with(|| no_leader(&shared.cluster.metadata(), &queue.name));
                queue.doubt(&shared);
            }
            if leader != queue.leader {
                queue.sequencer.handle_leader_change();
                queue.leader = leader;
            }
        });
    }

    /// A partition that keeps failing gains no time from it, or its batches would never expire.
    pub(super) fn handle_throttle(&mut self, broker: &Address, until: Instant) {
        for queue in self.active.values_mut() {
            if queue.is_led_by(broker) && queue.last_error.is_none() {
                queue.throttled_until = Some(until);
                queue.sequencer.handle_extension(until + self.shared.config.delivery_timeout);
            }
        }
    }

    /// Drops an idle topic's sequences, unless they are in use under this identity: a broker would
    /// take a batch that starts from 0 again for a resend. Tells whether it did.
    pub(super) fn forget(&mut self, topic: usize, identity: Option<Identity>) -> bool {
        let slots = (topic, 0)..(topic + 1, 0);
        let is_in_use = |(_, queue): (_, &PartitionQueue)| {
            identity.is_some_and(|identity| queue.sequencer.numbers_under(identity))
        };
        if self.active.range(slots.clone()).next().is_some()
            || self.idle.range(slots.clone()).any(is_in_use)
        {
            return false;
        }
        for slot in Vec::from_iter(self.idle.range(slots).map(|(slot, _)| *slot)) {
            self.idle.remove(&slot);
        }
        true
    }

    /// Remembers a failure that may pass. One that will not, such as a refused login, fails the batches.
    pub(super) fn handle_error(
        &mut self,
        concerns: impl Fn(&PartitionQueue) -> bool,
        error: Error,
    ) {
        let error = error.with_maybe_written(false);
        if !error.is_transient() {
            return self.cancel(concerns, &error);
        }
        if self.active.values().any(&concerns) {
            self.shared.cluster.note_retry(&error);
        }
        for queue in self.active.values_mut().filter(|queue| concerns(queue)) {
            queue.last_error = Some(error.clone());
        }
    }

    /// Fails the batches whose delivery timeout has passed, wherever they are.
    pub(super) fn handle_time(&mut self, now: Instant) {
        if self.next_review.take_if(|due| *due <= now).is_some() {
            self.mark_all_changed();
        }
        let shared = self.shared.clone();
        let (limit, mut accumulator) = (shared.config.delivery_timeout, shared.accumulator());
        self.for_each_changed(|slot, queue| {
            // In line, they fail in order and by the same way as any other batch.
            while let Some(open) =
                accumulator.take_if(slot, |open| queue.deadline(open, limit) <= now)
            {
                queue.sequencer.handle_batch(open.seal(Compression::None), now);
            }
            let cause = || Error::gave_up(limit, queue.last_error.clone());
            queue.sequencer.handle_time(now, || cause().hint("see delivery.timeout.ms"));
        });
    }

    /// Fails every batch of these partitions, wherever it is.
    pub(super) fn cancel(&mut self, concerns: impl Fn(&PartitionQueue) -> bool, error: &Error) {
        self.activate();
        let mut accumulator = self.shared.accumulator();
        for (slot, queue) in self.active.iter_mut().filter(|(_, queue)| concerns(queue)) {
            while let Some(open) = accumulator.take(*slot) {
                queue.sequencer.handle_batch(open.seal(Compression::None), Instant::now());
            }
            queue.sequencer.handle_cancel(error);
            self.changed.insert(*slot);
        }
    }

    pub(super) fn take_resolved(&mut self) -> Vec<(ReadyBatch, Result<Ack>)> {
        let mut resolved = Vec::new();
        self.for_each_changed(|_, queue| {
            while let Some((ready, outcome)) = queue.sequencer.poll_resolved() {
                resolved.push((ready, outcome.map_err(|error| queue.name.blame(error))));
            }
        });
        resolved
    }

    /// Whether each partition that has more to send has had a batch written under that identity.
    pub(super) fn have_written_under(&self, identity: Identity) -> bool {
        self.active.values().all(|queue| queue.sequencer.has_written_under(identity))
    }

    /// Whether some partition can go no further under that identity.
    pub(super) fn has_spoiled(&self, identity: Identity) -> bool {
        self.changed().any(|(_, queue)| queue.sequencer.has_spoiled(identity))
    }

    /// Leaves the changed queues to rest, and says when time alone will change some.
    pub(super) fn settle(&mut self, now: Instant) -> Option<Instant> {
        let (limit, accumulator) = (self.shared.config.delivery_timeout, self.shared.accumulator());
        let times = self.changed().flat_map(|(slot, queue)| {
            [
                queue.sequencer.wake_at(now),
                accumulator.oldest(*slot).map(|open| queue.deadline(open, limit)),
            ]
        });
        self.next_review = earliest(times.chain([self.next_review])).filter(|_| !self.is_drained());
        self.changed.clear();
        self.next_review
    }
}

fn no_leader(metadata: &Metadata, name: &TopicPartition) -> Error {
    match metadata.topic(name.topic()).map(|topic| topic.partitions.len()) {
        Some(count) if count <= name.partition as usize => {
            let problem = format!("the topic now has only {count} partitions");
            Error::refused(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, Some(&problem))
        }
        _ => Error::refused(ErrorCode::LEADER_NOT_AVAILABLE, None),
    }
}

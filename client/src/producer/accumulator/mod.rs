//! The record accumulator: what waits to be sent, already encoded into its partitions' batches.

mod partitioning;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::batch::{Claim, OpenBatch, Slot};
use super::clock::Clock;
use super::delivery::{Ack, Delivery, Receipt};
use super::unreported::{Caller, Unreported};
use crate::cluster::TopicMetadata;
use crate::config::ProducerConfig;
use crate::error::{Error, ErrorKind, Result};
use crate::metrics::Meters;
use crate::record::{Destination, Topic, TopicPartition};
use crate::recycle::Recycler;
use crate::wire::batch::{BatchBuilder, HEADER_BYTES, SizedRecord};
use crate::wire::produce::fill_limit;

/// What a batch costs beside its records.
const BATCH_OVERHEAD: usize = 384;
/// Just below what a broker takes by default.
const LARGE_BATCH: usize = 1_000_000;

/// Batches that only queue make no broker faster, and leave the processor's cache. So past this much
/// memory, a partition whose next batch is full already takes no further one...
const AMPLE_MEMORY: usize = 4 << 20;
/// ...until that one is this old. Then the broker is in trouble, which is what the buffer is for.
pub(super) const LONGEST_HOLD: Duration = Duration::from_millis(250);

pub(super) enum AppendError {
    /// The topic, or the chosen partition, must be looked up first.
    Unknown,
    Full,
    /// There is room, but the brokers have enough to do.
    Ahead,
    Failed(Error),
}

/// Where a caller stands in the line for room.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Turn {
    Newcomer,
    First,
    /// It can wait no longer, and takes any room that there is.
    Overdue,
}

/// How much the sender is needed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Wakeup {
    None,
    Soon,
    /// A batch is full.
    Urgent,
}

/// One with no partitions is the vacant place of a forgotten topic.
struct TopicBatches {
    metadata: Arc<TopicMetadata>,
    partitions: Vec<PartitionBatches>,
    /// Where records with no key go, until that batch is full, sent or overdue.
    sticky: usize,
    /// The partition whose turn it is under round robin.
    next_in_turn: usize,
    last_used: Instant,
}

#[derive(Default)]
struct PartitionBatches {
    /// Only the last one takes records.
    batches: VecDeque<OpenBatch>,
    /// The size of the previous batch, as a guess for the next.
    size_hint: usize,
    /// How many batches have no outcome yet, here or with the sender.
    backlog: usize,
}

pub(super) struct Accumulator {
    config: Arc<ProducerConfig>,
    /// The most bytes of records in a batch, unless it holds just one.
    batch_limit: usize,
    meters: Arc<Meters>,
    topics: Vec<TopicBatches>,
    by_name: HashMap<Arc<str>, usize>,
    last_topic: usize,
    vacant: Vec<usize>,
    /// The topics that were taken in since the sender last looked.
    pub(super) new_topics: Vec<Arc<str>>,
    clock: Clock,
    recycler: Recycler,
    memory: usize,
    /// Less than `buffer.memory` under a quota. It holds callers back, and refuses none.
    pub(super) allowance: usize,
    /// How many callers wait for room. Nobody else gets any until they have.
    pub(super) waiting: usize,
    next_number: u64,
    /// How many records of each batch are still unresolved, here or with the sender.
    unresolved: BTreeMap<u64, usize>,
    /// Batches numbered below this do not linger.
    hurry_below: u64,
    /// Why no record is taken, if that is so.
    pub(super) shut: Option<Error>,
    /// Stays empty under transactions, where the commit does the reporting.
    pub(super) unreported: Unreported,
    /// The partitions that got a first batch since the sender last looked.
    woken: Vec<(Slot, TopicPartition)>,
    /// Set by the sender when it will wake for a lingering batch, and so before any newer one is due.
    pub(super) sender_has_alarm: bool,
    pub(super) wakeup: Wakeup,
}

impl Accumulator {
    pub(super) fn new(config: Arc<ProducerConfig>, meters: Arc<Meters>) -> Self {
        Self {
            batch_limit: batch_limit(&config, false),
            config,
            meters,
            topics: Vec::new(),
            by_name: HashMap::new(),
            last_topic: 0,
            vacant: Vec::new(),
            new_topics: Vec::new(),
            clock: Clock::default(),
            recycler: Recycler::default(),
            memory: 0,
            allowance: usize::MAX,
            waiting: 0,
            next_number: 0,
            unresolved: BTreeMap::new(),
            hurry_below: 0,
            shut: None,
            unreported: Unreported::default(),
            woken: Vec::new(),
            sender_has_alarm: false,
            wakeup: Wakeup::None,
        }
    }

    pub(super) fn size_batches(&mut self, is_distant: bool) {
        self.batch_limit = batch_limit(&self.config, is_distant);
    }

    /// Takes in a topic that a caller has looked up.
    pub(super) fn learn(&mut self, now: Instant, metadata: Arc<TopicMetadata>) -> Topic {
        let name = metadata.name.clone();
        let index = *self.by_name.entry(name.clone()).or_insert_with(|| {
            let (sticky, partitions) = (fastrand::usize(..metadata.partitions.len()), Vec::new());
            let topic = TopicBatches {
                metadata: metadata.clone(),
                partitions,
                sticky,
                next_in_turn: 0,
                last_used: now,
            };
            self.new_topics.push(name.clone());
            self.wakeup = self.wakeup.max(Wakeup::Soon);
            let index = self.vacant.pop().unwrap_or(self.topics.len());
            match self.topics.get_mut(index) {
                Some(vacant) => *vacant = topic,
                None => self.topics.push(topic),
            }
            index
        });
        self.topics[index].last_used = now;
        self.update(metadata);
        Topic { name, index }
    }

    /// Takes in newer metadata of a topic. Partitions that are gone keep their batches until those fail.
    pub(super) fn update(&mut self, metadata: Arc<TopicMetadata>) {
        let Some(index) = self.by_name.get(&metadata.name) else { return };
        let (topic, count) = (&mut self.topics[*index], metadata.partitions.len());
        topic.partitions.resize_with(count.max(topic.partitions.len()), PartitionBatches::default);
        topic.sticky %= count;
        topic.metadata = metadata;
    }

    /// The topics that have had no batch for so long.
    pub(super) fn idle_topics(&self, now: Instant, max_idle: Duration) -> Vec<usize> {
        let is_idle = |topic: &TopicBatches| {
            topic.last_used + max_idle <= now
                && topic.partitions.iter().all(|each| each.backlog == 0)
        };
        // A caller who waits for room has looked its topic up already.
        let indexes = self.by_name.values().copied().filter(|_| self.waiting == 0);
        indexes.filter(|index| is_idle(&self.topics[*index])).collect()
    }

    /// Gives the topic's name.
    pub(super) fn forget(&mut self, index: usize) -> Arc<str> {
        let topic = &mut self.topics[index];
        let name = topic.metadata.name.clone();
        let vacant =
            TopicMetadata { name: "".into(), id: 0, internal: false, partitions: Vec::new() };
        (topic.metadata, topic.partitions) = (Arc::new(vacant), Vec::new());
        self.by_name.remove(&name);
        self.vacant.push(index);
        name
    }

    /// Encodes the record into a batch, or changes nothing.
    #[inline]
    pub(super) fn append(
        &mut self,
        sized: &SizedRecord<'_, '_>,
        caller: Option<Caller>,
        turn: Turn,
    ) -> Result<Delivery, AppendError> {
        if let Some(error) = &self.shut {
            return Err(AppendError::Failed(error.clone()));
        }
        let topic = self.find(&sized.record.topic).ok_or(AppendError::Unknown)?;
        let partition = self.choose(topic, sized.record, sized.max_size())?;
        loop {
            if let Some(OpenBatch { builder, claim, is_full, .. }) =
                self.topics[topic].partitions[partition].batches.back_mut()
                && sized.max_size() <= builder.room()
            {
                let timestamp = sized.record.timestamp.unwrap_or_else(|| self.clock.unix_millis());
                let delivery = Delivery::new(claim.receipt.clone(), builder.count(), timestamp);
                if let Some(caller) = caller
                    && claim.callers.last().is_none_or(|(last, _)| *last != caller)
                {
                    claim.callers.push((caller, builder.count()));
                }
                builder.push(sized, timestamp);
                // Called any later, the sender would take the next batch along with one record in it.
                if builder.size() + sized.max_size() > self.batch_limit {
                    (*is_full, self.wakeup) = (true, Wakeup::Urgent);
                }
                return Ok(delivery);
            }
            if let Err(error) = self.make_room((topic, partition), sized.max_size(), turn) {
                // The record may come again, and the partition must not be passed over for that.
                if sized.record.partition.is_none() {
                    self.topics[topic].next_in_turn = partition;
                }
                return Err(error);
            }
        }
    }

    #[inline]
    fn find(&mut self, destination: &Destination<'_>) -> Option<usize> {
        let (guess, name) = (destination.index_hint.unwrap_or(self.last_topic), &*destination.name);
        let is_it = |known: &str| std::ptr::eq(known, name) || known == name;
        if self.topics.get(guess).is_some_and(|topic| is_it(&topic.metadata.name)) {
            return Some(guess);
        }
        self.last_topic = *self.by_name.get(name)?;
        Some(self.last_topic)
    }

    /// Adds a block to the partition's open batch, or to a new one. Memory is counted by what is allocated.
    #[cold]
    fn make_room(
        &mut self,
        slot @ (topic, index): Slot,
        size: usize,
        turn: Turn,
    ) -> Result<(), AppendError> {
        self.check_size(topic, index, size).map_err(AppendError::Failed)?;
        let (limit, partition) = (self.batch_limit, &self.topics[topic].partitions[index]);
        let latest = partition.batches.back().map(|open| open.builder.size());
        let so_far = latest.filter(|so_far| so_far + size <= limit);
        let room = limit.saturating_sub(so_far.unwrap_or(0)).max(size);
        let expected = partition.size_hint.max(latest.unwrap_or(0) + size).min(limit);
        let wanted = if size > limit / 4 { size } else { block_size(expected, size, room) };
        let capacity = wanted.min(self.config.buffer_bytes / 8).max(size);
        let cost = capacity + so_far.map_or(BATCH_OVERHEAD, |_| 0);
        let allowance = if turn == Turn::Overdue { usize::MAX } else { self.allowance };
        let is_full =
            self.memory > 0 && self.memory + cost > self.config.buffer_bytes.min(allowance);
        let is_queueing = |next: &OpenBatch| next.claim.opened.elapsed() < LONGEST_HOLD;
        let is_ahead = so_far.is_none()
            && turn != Turn::Overdue
            && self.memory > AMPLE_MEMORY
            && partition.batches.front().is_some_and(|next| next.is_full && is_queueing(next));
        if is_full || is_ahead || (turn == Turn::Newcomer && self.waiting > 0) {
            // The topic must not be forgotten before its caller counts as waiting.
            self.topics[topic].last_used = Instant::now();
            return Err(if is_full { AppendError::Full } else { AppendError::Ahead });
        }
        self.memory += cost;
        self.meters.producer_buffer_bytes.add(cost);

        if so_far.is_none() {
            self.open_batch(slot);
        }
        if let Some(open) = self.topics[topic].partitions[index].batches.back_mut() {
            let mut block = self.recycler.take(capacity..=capacity);
            block.reserve_exact(capacity);
            open.builder.add_block(block, room.min(capacity));
            open.claim.memory += cost;
        }
        Ok(())
    }

    fn open_batch(&mut self, slot @ (topic, index): Slot) {
        let TopicBatches { metadata, partitions, last_used, .. } = &mut self.topics[topic];
        let PartitionBatches { batches, size_hint, backlog } = &mut partitions[index];
        (*last_used, *backlog) = (Instant::now(), *backlog + 1);
        let name = TopicPartition::of(&metadata.name, index as i32);
        if batches.back().is_some_and(|previous| !previous.is_full) {
            self.wakeup = Wakeup::Urgent;
        } else if !self.sender_has_alarm {
            self.wakeup = self.wakeup.max(Wakeup::Soon);
        }
        match batches.back_mut() {
            Some(previous) => (previous.is_full, *size_hint) = (true, previous.builder.size()),
            None => self.woken.push((slot, name.clone())),
        }
        let receipt = Receipt::new(name);
        let claim = Claim {
            number: self.next_number,
            slot,
            opened: *last_used,
            receipt,
            records: 0..0,
            memory: 0,
            callers: Vec::new(),
        };
        let builder = BatchBuilder::default();
        batches.push_back(OpenBatch { builder, is_full: false, claim });
        self.unresolved.insert(self.next_number, 0);
        self.next_number += 1;
        self.clock.expire();
    }

    fn check_size(&self, topic: usize, partition: usize, size: usize) -> Result<()> {
        let limits = [
            (self.config.max_request_bytes, "max.request.size"),
            (self.config.buffer_bytes, "buffer.memory"),
        ];
        let Some((limit, key)) = limits.into_iter().find(|(limit, _)| HEADER_BYTES + size > *limit)
        else {
            return Ok(());
        };
        let problem =
            format!("a record needs {} bytes, more than {key}, {limit}", HEADER_BYTES + size);
        let error = Error::new(ErrorKind::RecordTooLarge, problem);
        Err(error.with_partition(&self.topics[topic].metadata.name, partition as i32))
    }

    /// Ends the lingering of every batch there is now, and gives the mark for [`Self::is_resolved_below`].
    pub(super) fn hurry(&mut self) -> u64 {
        if self.hurry_below < self.next_number {
            self.wakeup = self.wakeup.max(Wakeup::Soon);
        }
        self.hurry_below = self.next_number;
        self.next_number
    }

    /// With no other batch, nothing suggests that more records will come.
    pub(super) fn hurry_if_alone(&mut self) {
        if self.unresolved.len() == 1 {
            self.hurry();
        }
    }

    pub(super) fn is_resolved_below(&self, mark: u64) -> bool {
        self.unresolved.first_key_value().is_none_or(|(number, _)| *number >= mark)
    }

    /// The partitions that got a first batch. From now on any new batch wakes the sender.
    pub(super) fn take_woken(&mut self) -> impl Iterator<Item = (Slot, TopicPartition)> {
        self.sender_has_alarm = false;
        self.woken.drain(..)
    }

    pub(super) fn oldest(&self, (topic, partition): Slot) -> Option<&OpenBatch> {
        self.topics[topic].partitions[partition].batches.front()
    }

    /// Until when the batch waits for more records, if it does.
    pub(super) fn linger_ends(&self, open: &OpenBatch) -> Option<Instant> {
        let linger = self.config.linger;
        let lingers = !linger.is_zero() && !open.is_full && open.claim.number >= self.hurry_below;
        lingers.then(|| open.claim.opened + linger)
    }

    pub(super) fn take_if(
        &mut self,
        slot: Slot,
        wanted: impl FnOnce(&OpenBatch) -> bool,
    ) -> Option<OpenBatch> {
        if wanted(self.oldest(slot)?) { self.take(slot) } else { None }
    }

    pub(super) fn take(&mut self, (topic, partition): Slot) -> Option<OpenBatch> {
        let partition = &mut self.topics[topic].partitions[partition];
        let mut open = partition.batches.pop_front()?;
        partition.size_hint = open.builder.size();
        open.claim.records = 0..open.builder.count();
        self.unresolved.insert(open.claim.number, open.claim.records.len());
        Some(open)
    }

    /// Tells a batch's callers its outcome, and frees its memory.
    pub(super) fn finish(&mut self, claim: Claim, outcome: Result<Ack>) {
        let Claim { number, slot: (topic, partition), opened, receipt, records, memory, callers } =
            claim;
        let (count, mut failures) = (records.len(), Vec::new());
        if let Err(error) = &outcome {
            self.meters.records_failed.add(count);
            let ends = callers.iter().skip(1).map(|(_, start)| *start).chain([u32::MAX]);
            for ((caller, start), end) in callers.iter().zip(ends) {
                let part = records.start.max(*start)..records.end.min(end);
                if !part.is_empty() {
                    let failure = self.unreported.add(*caller, part.len(), error.clone());
                    failures.push((part, failure));
                }
            }
        } else {
            self.meters.records_produced.add(count);
        }
        let name = &self.topics[topic].metadata.name;
        self.meters.facade.delivered(name, count, opened, outcome.as_ref().err());
        receipt.resolve(records, outcome, failures);
        self.memory -= memory;
        self.meters.producer_buffer_bytes.subtract(memory);
        // A batch that was split is finished part by part.
        match self.unresolved.remove(&number).filter(|left| *left > count) {
            Some(left) => drop(self.unresolved.insert(number, left - count)),
            None => self.topics[topic].partitions[partition].backlog -= 1,
        }
    }
}

fn batch_limit(config: &ProducerConfig, is_distant: bool) -> usize {
    let grows = is_distant && config.batch_bytes.is_none();
    let bytes = if grows { LARGE_BATCH } else { config.batch_bytes() };
    bytes.min(fill_limit(config.max_request_bytes)).saturating_sub(HEADER_BYTES)
}

/// Powers of two let one batch's blocks fit the next. They are small beside a large batch, so that
/// little of the buffer lies unused, and large beside a record, which never spans two.
fn block_size(expected_batch: usize, record: usize, room: usize) -> usize {
    let step = (expected_batch / 8).max(4 * record).max(8 << 10);
    step.min(expected_batch).min(room).next_power_of_two()
}

//! The records that wait to be sent, already encoded into their partitions' batches.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use tokio::time::Instant;

use super::batch::{Claim, Draft};
use super::clock::Clock;
use super::delivery::{Ack, Delivery, Receipt, Unreported};
use crate::cluster::TopicMetadata;
use crate::config::ProducerConfig;
use crate::error::{Error, ErrorKind, Result};
use crate::metrics::Meters;
use crate::record::{Destination, Record, Topic, TopicPartition};
use crate::recycle::Recycler;
use crate::wire::batch::{BatchBuilder, HEADER_BYTES, SizedRecord};

/// What a batch costs beside its records.
const BATCH_OVERHEAD: usize = 384;

/// A partition's place in the buffer: the index of its topic, and its number.
pub(super) type Slot = (usize, usize);

pub(super) enum Refusal {
    /// The topic, or the chosen partition, must be looked up first.
    Unknown,
    Full,
    Failed(Error),
}

/// How much the sender is needed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Call {
    None,
    Wake,
    /// A batch is full.
    Urgent,
}

struct TopicBuffer {
    metadata: Arc<TopicMetadata>,
    partitions: Vec<PartitionBuffer>,
    /// Where records with no key go, until that batch is closed.
    sticky: usize,
}

#[derive(Default)]
struct PartitionBuffer {
    /// Only the last one takes records.
    drafts: VecDeque<Draft>,
    /// The size of the previous batch, as a guess for the next.
    size_hint: usize,
}

pub(super) struct Buffer {
    config: Arc<ProducerConfig>,
    /// The most bytes of records in a batch, unless it holds just one.
    batch_limit: usize,
    meters: Arc<Meters>,
    topics: Vec<TopicBuffer>,
    by_name: HashMap<Arc<str>, usize>,
    last_topic: usize,
    clock: Clock,
    recycler: Recycler,
    memory: usize,
    next_number: u64,
    /// How many records of each batch are still unresolved, here or with the sender.
    unresolved: BTreeMap<u64, usize>,
    /// Batches numbered below this do not linger.
    hurry_below: u64,
    /// Why no record is taken, if that is so.
    pub(super) shut: Option<Error>,
    /// Stays empty under transactions, where the commit does the reporting.
    pub(super) unreported: Unreported,
    pub(super) is_transactional: bool,
    /// The partitions that got a first batch since the sender last looked.
    woken: Vec<(Slot, TopicPartition)>,
    /// Set by the sender when it will wake for a lingering batch, and so before any newer one is due.
    pub(super) sender_has_alarm: bool,
    pub(super) call: Call,
}

impl Buffer {
    pub(super) fn new(config: Arc<ProducerConfig>, meters: Arc<Meters>) -> Self {
        Self {
            batch_limit: config
                .batch_bytes
                .min(config.max_request_bytes)
                .saturating_sub(HEADER_BYTES),
            config,
            meters,
            topics: Vec::new(),
            by_name: HashMap::new(),
            last_topic: 0,
            clock: Clock::default(),
            recycler: Recycler::default(),
            memory: 0,
            next_number: 0,
            unresolved: BTreeMap::new(),
            hurry_below: 0,
            shut: None,
            unreported: Unreported::default(),
            is_transactional: false,
            woken: Vec::new(),
            sender_has_alarm: false,
            call: Call::None,
        }
    }

    /// Takes in a topic, or its newer metadata.
    pub(super) fn learn(&mut self, metadata: Arc<TopicMetadata>) -> Topic {
        let (name, count) = (metadata.name.clone(), metadata.partitions.len());
        let index = *self.by_name.entry(name.clone()).or_insert_with(|| {
            let sticky = fastrand::usize(..count);
            self.topics.push(TopicBuffer {
                metadata: metadata.clone(),
                partitions: Vec::new(),
                sticky,
            });
            self.topics.len() - 1
        });
        let topic = &mut self.topics[index];
        topic.partitions.resize_with(count.max(topic.partitions.len()), PartitionBuffer::default);
        topic.sticky %= count;
        topic.metadata = metadata;
        Topic { name, index }
    }

    pub(super) fn topic_names(&self) -> Vec<Arc<str>> {
        self.by_name.keys().cloned().collect()
    }

    /// Encodes the record into a batch, or changes nothing.
    #[inline]
    pub(super) fn append(&mut self, sized: &SizedRecord<'_, '_>) -> Result<Delivery, Refusal> {
        if let Some(error) = &self.shut {
            return Err(Refusal::Failed(error.clone()));
        }
        let topic = self.find(&sized.record.topic).ok_or(Refusal::Unknown)?;
        let partition = self.choose(topic, sized.record, sized.max_size())?;
        loop {
            if let Some(Draft { builder, claim, is_full, .. }) =
                self.topics[topic].partitions[partition].drafts.back_mut()
                && sized.max_size() <= builder.room()
            {
                let timestamp = sized.record.timestamp.unwrap_or_else(|| self.clock.unix_millis());
                let delivery = Delivery::new(claim.receipt.clone(), builder.count(), timestamp);
                builder.push(sized, timestamp);
                // Called any later, the sender would take the next batch along with one record in it.
                if builder.size() + sized.max_size() > self.batch_limit {
                    (*is_full, self.call) = (true, Call::Urgent);
                }
                return Ok(delivery);
            }
            self.make_room((topic, partition), sized.max_size())?;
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

    #[inline]
    fn choose(&mut self, topic: usize, record: &Record<'_>, size: usize) -> Result<usize, Refusal> {
        let limit = self.batch_limit;
        let TopicBuffer { metadata, partitions, sticky } = &mut self.topics[topic];
        let count = metadata.partitions.len();
        if let Some(partition) = record.partition {
            return usize::try_from(partition)
                .ok()
                .filter(|index| *index < count)
                .ok_or(Refusal::Unknown);
        }
        let by_key = |key| self.config.partitioner.partition(&metadata.name, key, count as i32);
        if let Some(partition) = record.key.bytes().and_then(by_key) {
            return usize::try_from(partition).ok().filter(|index| *index < count).ok_or_else(
                || {
                    let problem =
                        format!("the partitioner chose {partition} among {count} partitions");
                    Refusal::Failed(
                        Error::invalid_input(problem).with_partition(&metadata.name, partition),
                    )
                },
            );
        }
        match partitions[*sticky].drafts.back_mut() {
            Some(open) if open.builder.size() + size <= limit => return Ok(*sticky),
            Some(open) if !open.is_full => (open.is_full, self.call) = (true, Call::Urgent),
            _ => {}
        }
        let mut in_turn = (1..=count).map(|step| (*sticky + step) % count);
        *sticky = in_turn.find(|index| metadata.partitions[*index].broker >= 0).unwrap_or(*sticky);
        Ok(*sticky)
    }

    /// Adds a block to the partition's open batch, or to a new one. Memory is counted by what is allocated.
    #[cold]
    fn make_room(&mut self, slot @ (topic, index): Slot, size: usize) -> Result<(), Refusal> {
        self.check_size(topic, index, size).map_err(Refusal::Failed)?;
        let (limit, partition) = (self.batch_limit, &self.topics[topic].partitions[index]);
        let latest = partition.drafts.back().map(|draft| draft.builder.size());
        let so_far = latest.filter(|so_far| so_far + size <= limit);
        let room = limit.saturating_sub(so_far.unwrap_or(0)).max(size);
        let expected = partition.size_hint.max(latest.unwrap_or(0) + size).min(limit);
        let wanted = if size > limit / 4 { size } else { block_size(expected, size, room) };
        let capacity = wanted.min(self.config.buffer_bytes / 8).max(size);
        let cost = capacity + so_far.map_or(BATCH_OVERHEAD, |_| 0);
        if self.memory > 0 && self.memory + cost > self.config.buffer_bytes {
            return Err(Refusal::Full);
        }
        self.memory += cost;
        self.meters.producer_buffer_bytes.add(cost);

        if so_far.is_none() {
            self.open_batch(slot);
        }
        if let Some(open) = self.topics[topic].partitions[index].drafts.back_mut() {
            let mut block = self.recycler.take(capacity..=capacity);
            block.reserve_exact(capacity);
            open.builder.add_block(block, room.min(capacity));
            open.claim.memory += cost;
        }
        Ok(())
    }

    fn open_batch(&mut self, slot @ (topic, index): Slot) {
        let TopicBuffer { metadata, partitions, .. } = &mut self.topics[topic];
        let PartitionBuffer { drafts, size_hint } = &mut partitions[index];
        let name = TopicPartition::of(&metadata.name, index as i32);
        if drafts.back().is_some_and(|previous| !previous.is_full) {
            self.call = Call::Urgent;
        } else if !self.sender_has_alarm {
            self.call = self.call.max(Call::Wake);
        }
        match drafts.back_mut() {
            Some(previous) => (previous.is_full, *size_hint) = (true, previous.builder.size()),
            None => self.woken.push((slot, name.clone())),
        }
        let receipt = Receipt::new(name);
        let claim = Claim { number: self.next_number, receipt, records: 0..0, memory: 0 };
        let builder = BatchBuilder::default();
        drafts.push_back(Draft { builder, opened: Instant::now(), is_full: false, claim });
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
            self.call = self.call.max(Call::Wake);
        }
        self.hurry_below = self.next_number;
        self.next_number
    }

    pub(super) fn is_resolved_below(&self, mark: u64) -> bool {
        self.unresolved.first_key_value().is_none_or(|(number, _)| *number >= mark)
    }

    /// The partitions that got a first batch. From now on any new batch wakes the sender.
    pub(super) fn take_woken(&mut self) -> impl Iterator<Item = (Slot, TopicPartition)> {
        self.sender_has_alarm = false;
        self.woken.drain(..)
    }

    pub(super) fn oldest(&self, (topic, partition): Slot) -> Option<&Draft> {
        self.topics[topic].partitions[partition].drafts.front()
    }

    /// Until when the batch waits for more records, if it does.
    pub(super) fn linger_ends(&self, draft: &Draft) -> Option<Instant> {
        let linger = self.config.linger;
        let lingers = !linger.is_zero() && !draft.is_full && draft.claim.number >= self.hurry_below;
        lingers.then(|| draft.opened + linger)
    }

    pub(super) fn take_if(&mut self, slot: Slot, wanted: impl Fn(&Draft) -> bool) -> Option<Draft> {
        if wanted(self.oldest(slot)?) { self.take(slot) } else { None }
    }

    pub(super) fn take(&mut self, (topic, partition): Slot) -> Option<Draft> {
        let partition = &mut self.topics[topic].partitions[partition];
        let mut draft = partition.drafts.pop_front()?;
        partition.size_hint = draft.builder.size();
        draft.claim.records = 0..draft.builder.count();
        self.unresolved.insert(draft.claim.number, draft.claim.records.len());
        Some(draft)
    }

    /// Tells a batch's callers its outcome, and frees its memory.
    pub(super) fn finish(&mut self, claim: Claim, outcome: Result<Ack>) {
        let (count, failed) = (claim.records.len(), outcome.is_err());
        claim.receipt.resolve(claim.records, outcome);
        if failed {
            self.meters.records_failed.add(count);
            if !self.is_transactional {
                self.unreported.add(claim.receipt);
            }
        } else {
            self.meters.records_produced.add(count);
        }
        self.memory -= claim.memory;
        self.meters.producer_buffer_bytes.subtract(claim.memory);
        if let Some(left) = self.unresolved.remove(&claim.number).filter(|left| *left > count) {
            self.unresolved.insert(claim.number, left - count);
        }
    }
}

/// Powers of two let one batch's blocks fit the next. They are small beside a large batch, so that
/// little of the buffer lies unused, and large beside a record, which never spans two.
fn block_size(expected_batch: usize, record: usize, room: usize) -> usize {
    let step = (expected_batch / 8).max(4 * record).max(8 << 10);
    step.min(expected_batch).min(room).next_power_of_two()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Leadership;
    use crate::record::Compression;

    /// Blocks of another size would not fit the spare ones, which would be freed and allocated anew.
    #[test]
    fn a_batch_behind_a_full_one_takes_no_larger_blocks() {
        let config = Arc::new(ProducerConfig::default());
        let (block, mut buffer) = (config.batch_bytes / 8, Buffer::new(config, Arc::default()));
        let partitions = vec![Leadership { broker: 1, epoch: 0 }];
        buffer.learn(TopicMetadata { name: "t".into(), id: 1, internal: false, partitions }.into());
        let value = vec![0; 256];
        let record = Record::to("t").value(&value);
        for _ in 0..4_000 {
            assert!(buffer.append(&SizedRecord::new(&record)).is_ok());
        }
        let batches = std::iter::from_fn(|| buffer.take((0, 0))).skip(1);
        let batches = Vec::from_iter(batches.map(|draft| draft.seal(Compression::None).batch));
        let largest =
            batches.iter().flat_map(|batch| batch.pieces()).map(|piece| piece.len()).max();
        assert!((block / 2..=block).contains(&largest.unwrap()), "{largest:?}");
    }
}

//! `read_committed`: which batches of a Fetch reply reach the application.
//!
//! A broker sends aborted records like any others. Beside them it lists the aborted transactions
//! that overlap the reply, each as a producer id and a first offset. From that offset up to the
//! producer's abort marker, its transactional batches are void.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use kafka_protocol::messages::fetch_response::PartitionData;

use super::read::{Batch, Batches, Marker};
use crate::error::Result;
use crate::record::Isolation;
use crate::wire::limits::Limits;

/// What the filter needs to know of a batch.
#[derive(Debug, Clone, Copy)]
pub(crate) enum BatchKind {
    Plain,
    Transactional {
        producer_id: i64,
    },
    /// The marker is missing if compaction has emptied the batch, or if its type is unknown.
    Control {
        producer_id: i64,
        marker: Option<Marker>,
    },
}

impl BatchKind {
    pub(crate) fn of(batch: &Batch, limits: &Limits) -> Result<Self> {
        let producer_id = batch.producer_id();
        Ok(match (batch.is_control(), batch.is_transactional()) {
            (true, _) => Self::Control { producer_id, marker: batch.marker(limits)? },
            (false, true) => Self::Transactional { producer_id },
            (false, false) => Self::Plain,
        })
    }
}

/// The filter for one partition in one reply. With no aborted transactions it is `read_uncommitted`.
#[derive(Debug, Default)]
pub(crate) struct AbortFilter {
    /// First offsets and producer ids, the lowest offset last.
    upcoming: Vec<(i64, i64)>,
    aborting: HashSet<i64>,
}

impl AbortFilter {
    pub(crate) fn new(mut aborted: Vec<(i64, i64)>) -> Self {
        // Brokers list them in the order of their ends.
        aborted.sort_unstable_by(|a, b| b.cmp(a));
        Self { upcoming: aborted, aborting: HashSet::new() }
    }

    pub(crate) fn for_reply(isolation: Isolation, reply: &PartitionData, limits: &Limits) -> Self {
        let (Isolation::ReadCommitted, Some(batches)) = (isolation, &reply.records) else {
            return Self::default();
        };
        let listed = reply.aborted_transactions.iter().flatten();
        let listed = listed.map(|it| (it.first_offset, it.producer_id.0)).collect();
        Self::with_unlisted(listed, batches, limits)
    }

    /// A replica that has caught up in bulk can leave a transaction out of its list. Its abort marker
    /// gives it away, if the reply reaches that far.
    fn with_unlisted(mut aborted: Vec<(i64, i64)>, reply: &Bytes, limits: &Limits) -> Self {
        let batches = || Batches::new(reply.clone()).map_while(Result::ok);
        let (mut listed, mut admitted) = (Self::new(aborted.clone()), HashMap::new());
        let mut unlisted = Vec::new();
        for batch in batches() {
            let Ok(kind) = BatchKind::of(&batch, limits) else { break };
            match (listed.admits(batch.last_offset(), kind), kind) {
                (true, BatchKind::Transactional { producer_id }) => {
                    admitted.entry(producer_id).or_insert(batch.last_offset());
                }
                (_, BatchKind::Control { producer_id, marker }) => {
                    let first = admitted.remove(&producer_id).map(|first| (first, producer_id));
                    unlisted.extend(first.filter(|_| marker == Some(Marker::Abort)));
                }
                _ => {}
            }
        }
        // Damage could make a committed transaction look aborted.
        if !unlisted.is_empty() && batches().all(|batch| batch.verify_crc().is_ok()) {
            aborted.append(&mut unlisted);
        }
        Self::new(aborted)
    }

    /// Batches must come in order. Asking about the same one again gives the same answer.
    pub(crate) fn admits(&mut self, last_offset: i64, kind: BatchKind) -> bool {
        while let Some((_, producer_id)) = self.upcoming.pop_if(|(first, _)| *first <= last_offset)
        {
            self.aborting.insert(producer_id);
        }
        match kind {
            BatchKind::Plain => true,
            BatchKind::Transactional { producer_id } => !self.aborting.contains(&producer_id),
            BatchKind::Control { producer_id, marker } => {
                if marker == Some(Marker::Abort) {
                    self.aborting.remove(&producer_id);
                }
                false
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A log of one-offset batches, the offsets that count, and the aborted transactions as first
    /// offset, producer id and marker offset.
    fn random_log(random: &mut fastrand::Rng) -> (Vec<BatchKind>, Vec<i64>, Vec<[i64; 3]>) {
        let (mut log, mut visible, mut aborted) = (Vec::new(), Vec::new(), Vec::new());
        let mut open: [Vec<i64>; 3] = Default::default();
        while log.len() < 60 || open.iter().any(|offsets| !offsets.is_empty()) {
            let (offset, producer) = (log.len() as i64, random.usize(..3));
            let producer_id = producer as i64;
            log.push(match random.u8(if offset < 60 { 0..6 } else { 4..6 }) {
                0 => {
                    visible.push(offset);
                    BatchKind::Plain
                }
                1..4 => {
                    open[producer].push(offset);
                    BatchKind::Transactional { producer_id }
                }
                4 => {
                    visible.append(&mut open[producer]);
                    BatchKind::Control { producer_id, marker: Some(Marker::Commit) }
                }
                _ => {
                    aborted.extend(
                        open[producer].drain(..).next().map(|first| [first, producer_id, offset]),
                    );
                    BatchKind::Control { producer_id, marker: Some(Marker::Abort) }
                }
            });
        }
        visible.sort_unstable();
        (log, visible, aborted)
    }

    #[test]
    fn exactly_the_committed_batches_pass_wherever_a_fetch_starts() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (log, mut visible, mut aborted) = random_log(&mut random);
            let start = random.i64(0..log.len() as i64);
            random.shuffle(&mut aborted);
            let overlapping = aborted.iter().filter(|[_, _, marker]| *marker >= start);
            let mut filter =
                AbortFilter::new(overlapping.map(|[first, id, _]| (*first, *id)).collect());

            let offsets = start..log.len() as i64;
            let passed: Vec<_> =
                offsets.filter(|offset| filter.admits(*offset, log[*offset as usize])).collect();
            visible.retain(|offset| *offset >= start);
            assert_eq!(passed, visible, "seed {seed}");
        }
    }
}

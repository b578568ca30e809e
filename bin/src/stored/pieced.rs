//! A partition that is pieced together from batches at hand, with no broker to ask.

use std::collections::{BTreeMap, HashMap};

use klamm::wire::{Batch, Marker};

use super::BatchFate;
use crate::limits;

/// Past either bound, further batches are only counted.
const MOST_BATCHES: usize = 1000;
const MOST_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(crate) struct Pieced {
    /// By first offset.
    batches: BTreeMap<i64, Batch>,
    decisions: HashMap<i64, Marker>,
    bytes: usize,
    /// The lowest and the highest offset that there was no room for.
    left_out: Option<(i64, i64)>,
}

impl Pieced {
    /// Tells whether it is the first batch at its offset.
    pub(crate) fn add(&mut self, batch: Batch) -> bool {
        let is_new = !self.batches.contains_key(&batch.base_offset());
        if is_new && (self.batches.len() == MOST_BATCHES || self.bytes > MOST_BYTES) {
            let (first, last) = (batch.base_offset(), batch.last_offset());
            let (lowest, highest) = self.left_out.unwrap_or((first, last));
            self.left_out = Some((lowest.min(first), highest.max(last)));
        } else if is_new {
            self.bytes += batch.bytes().len();
            self.batches.insert(batch.base_offset(), batch);
        }
        is_new
    }

    /// Notes how the transaction of the batch at this offset is known to have ended.
    pub(crate) fn decide(&mut self, offset: i64, end: Marker) {
        self.decisions.insert(offset, end);
    }

    /// The number of offsets that there was no room for.
    pub(crate) fn left_out(&self) -> u64 {
        self.left_out.map_or(0, |(lowest, highest)| highest.abs_diff(lowest) + 1)
    }

    /// A marker counts only for the batches since the last gap, as a gap may hide another marker.
    pub(crate) fn fates(&self) -> Vec<(&Batch, BatchFate)> {
        let mut fates = Vec::<(&Batch, BatchFate)>::new();
        let mut markers = HashMap::new();
        let mut unmarked =
            if self.left_out.is_none() { BatchFate::Open } else { BatchFate::Unknown };
        for (&offset, batch) in self.batches.iter().rev() {
            if fates.last().is_some_and(|(next, _)| next.base_offset() - 1 > batch.last_offset()) {
                markers.clear();
                unmarked = BatchFate::Unknown;
            }
            if let Ok(Some(marker)) = batch.marker(&limits::get()) {
                markers.insert(batch.producer_id(), BatchFate::Ended(marker, offset));
            }
            let fate = match (markers.get(&batch.producer_id()), self.decisions.get(&offset)) {
                _ if batch.is_control() || !batch.is_transactional() => BatchFate::Plain,
                (Some(ended), _) => *ended,
                (None, Some(end)) => BatchFate::Decided(*end),
                (None, None) => unmarked,
            };
            fates.push((batch, fate));
        }
        fates.reverse();
        fates
    }
}

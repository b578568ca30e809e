//! Tying each transactional batch to its marker, by reading ahead.

use std::collections::{BTreeMap, HashMap};

use klamm::admin::ProducerState;
use klamm::wire::{Batch, Marker};

use super::scan::Scan;
use crate::failure::Result;
use crate::limits;

/// Past this many markers, the search for a long transaction's end forgets those that it passes.
const MOST_REMEMBERED: usize = 1000;

/// What became of the records of a data batch.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum BatchFate {
    /// They belong to no transaction.
    Plain,
    /// This marker, at this offset, ended their transaction.
    Ended(Marker, i64),
    /// The coordinator confirmed this end of their transaction, but its marker was not seen.
    Decided(Marker),
    /// Their transaction has no marker yet.
    Open,
    /// No marker was looked for, as it may be in another segment file.
    Unknown,
}

/// A [`Scan`] that gives each batch with its fate as of the high watermark.
pub(crate) struct Fates {
    shown: Scan,
    ahead: Scan,
    high_watermark: i64,
    /// Every marker between the two scans, by producer id and offset.
    markers: BTreeMap<(i64, i64), Marker>,
    /// The transactions that `shown` is inside of, by producer id.
    current: HashMap<i64, BatchFate>,
    /// Where the leader's open transactions start, which saves reading to the end for them.
    open_from: HashMap<i64, i64>,
}

impl Fates {
    pub(crate) fn new(shown: Scan, high_watermark: i64, producers: &[ProducerState]) -> Self {
        let open = producers.iter();
        let open = open.filter_map(|it| Some((it.producer_id, it.open_transaction_offset?)));
        Self {
            ahead: shown.clone(),
            shown,
            high_watermark,
            markers: BTreeMap::new(),
            current: HashMap::new(),
            open_from: open.collect(),
        }
    }

    /// Markers, and batches that compaction has emptied, are [`BatchFate::Plain`].
    pub(crate) async fn next(&mut self) -> Result<Option<(Batch, BatchFate)>> {
        let Some(batch) = self.shown.next().await? else { return Ok(None) };
        let (producer, offset) = (batch.producer_id(), batch.base_offset());
        if batch.is_control() {
            self.markers.remove(&(producer, offset));
            self.current.remove(&producer);
        }
        if batch.is_control() || !batch.is_transactional() || batch.record_count() == 0 {
            return Ok(Some((batch, BatchFate::Plain)));
        }
        let fate = match self.current.get(&producer) {
            Some(fate) => *fate,
            None => self.find_end(producer, offset).await?,
        };
        self.current.insert(producer, fate);
        Ok(Some((batch, fate)))
    }

    async fn find_end(&mut self, producer: i64, offset: i64) -> Result<BatchFate> {
        if self.open_from.get(&producer).is_some_and(|first| *first <= offset) {
            return Ok(BatchFate::Open);
        }
        let mut seen = self.markers.range((producer, offset)..=(producer, i64::MAX));
        if let Some((&(_, at), &marker)) = seen.next() {
            return Ok(BatchFate::Ended(marker, at));
        }
        if self.ahead.unread().start <= self.shown.unread().start {
            self.ahead = self.shown.clone().until(self.high_watermark);
        }
        while self.markers.len() < MOST_REMEMBERED {
            let Some((owner, at, marker)) = next_marker(&mut self.ahead).await? else {
                return Ok(BatchFate::Open);
            };
            self.markers.insert((owner, at), marker);
            if owner == producer {
                return Ok(BatchFate::Ended(marker, at));
            }
        }
        let mut scout = self.ahead.clone();
        while let Some((owner, at, marker)) = next_marker(&mut scout).await? {
            if owner == producer {
                return Ok(BatchFate::Ended(marker, at));
            }
        }
        Ok(BatchFate::Open)
    }
}

/// With its producer id and its offset.
async fn next_marker(scan: &mut Scan) -> Result<Option<(i64, i64, Marker)>> {
    while let Some(batch) = scan.next().await? {
        if let Some(marker) = batch.marker(&limits::get())? {
            return Ok(Some((batch.producer_id(), batch.base_offset(), marker)));
        }
    }
    Ok(None)
}

//! Reading fetched bytes: first into the batches that the application may see, and later, when a
//! batch's turn comes, into its records.

use std::ops::Range;

use bytes::Bytes;

use super::offsets::FetchPosition;
use crate::error::Result;
use crate::recycle::Recycler;
use crate::wire::batch::{AbortFilter, BatchKind};
use crate::wire::{Batch, BatchRecords, Batches, Limits};

/// Batches for the application that follow each other in a reply. There may be none.
pub(crate) struct Span {
    pub(super) batches: Bytes,
    /// Beyond them, and beyond the markers and aborted batches that come next.
    pub(crate) end: FetchPosition,
}

/// Compaction can remove a batch's last records, so only the header says where it ends.
pub(super) fn position_after(batch: &Batch) -> FetchPosition {
    FetchPosition::new(batch.last_offset() + 1, batch.leader_epoch())
}

#[derive(Debug, Clone)]
pub(crate) struct BatchReader {
    check_crcs: bool,
    limits: Limits,
    /// For decompressed records.
    recycler: Recycler,
}

impl BatchReader {
    pub(crate) fn new(check_crcs: bool, limits: Limits) -> Self {
        Self { check_crcs, limits, recycler: Recycler::default() }
    }

    /// The complete batches of one partition in a reply. Damage after sound batches is left for the
    /// next fetch to meet, so that those are handed out first.
    pub(crate) fn split(&self, bytes: &Bytes, mut filter: AbortFilter) -> Result<Vec<Span>> {
        let (mut spans, mut start) = (Vec::<(Range<usize>, FetchPosition)>::new(), 0);
        for batch in Batches::new(bytes.clone()) {
            let judged = batch.and_then(|batch| Ok((self.is_visible(&batch, &mut filter)?, batch)));
            let (is_visible, batch) = match judged {
                Ok(judged) => judged,
                Err(error) if spans.is_empty() => return Err(error),
                Err(_) => break,
            };
            let (end, after) = (start + batch.bytes().len(), position_after(&batch));
            match spans.last_mut() {
                Some((_, span_end)) if !is_visible => *span_end = after,
                Some((span, span_end)) if span.end == start => (span.end, *span_end) = (end, after),
                _ => spans.push((if is_visible { start..end } else { 0..0 }, after)),
            }
            start = end;
        }
        Ok(spans.into_iter().map(|(span, end)| Span { batches: bytes.slice(span), end }).collect())
    }

    fn is_visible(&self, batch: &Batch, filter: &mut AbortFilter) -> Result<bool> {
        let is_visible = filter.admits(batch.last_offset(), BatchKind::of(batch, &self.limits)?);
        // Damage could be what hides it.
        if !is_visible {
            self.check(batch)?;
        }
        Ok(is_visible)
    }

    pub(crate) fn decode(&self, batch: &Batch) -> Result<BatchRecords> {
        self.check(batch)?;
        batch.records_in(&self.recycler, &self.limits)
    }

    fn check(&self, batch: &Batch) -> Result<()> {
        if self.check_crcs { batch.verify_crc() } else { Ok(()) }
    }
}

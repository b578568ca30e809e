//! What has been fetched of a partition and not yet handed out.
//!
//! The buffer is a window on the log. Fetches add batches at its back, and polls take records from
//! its front. Batches stay as they came until their turn, so that what waits stays small.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use tokio::time::Instant;

use super::batches::{Span, position_after};
use super::budget::Charge;
use super::offsets::FetchPosition;
use crate::wire::{Batch, BatchRecords, Batches};

/// What a span costs beside its batches: its place in a queue that grows by doubling, and its part of
/// a reply's header. Tiny replies would otherwise escape the budget.
pub(crate) const SPAN_OVERHEAD: usize = 2 * size_of::<(Span, Arc<Charge>)>() + 128;

/// Grows each time that the buffer is emptied. What was begun under an older one comes too late.
pub(crate) type BufferVersion = u64;

/// How much more one poll will take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct PollLimit {
    pub(crate) records: usize,
    pub(crate) bytes: usize,
}

impl PollLimit {
    pub(crate) fn is_reached(&self) -> bool {
        self.records == 0 || self.bytes == 0
    }
}

/// Where the log ends, as a Fetch reply tells it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct EndOffsets {
    /// The last stable offset under `read_committed`, and otherwise the high watermark.
    pub(crate) readable: i64,
    pub(crate) high_watermark: i64,
}

pub(crate) enum Polled {
    /// Records of one batch.
    Records(BatchRecords),
    /// The caller must decode this batch, and hand it back.
    Batch(Undecoded),
    /// That has not happened yet.
    Decoding,
    Nothing,
}

pub(crate) struct Undecoded {
    pub(crate) batch: Batch,
    pub(super) version: BufferVersion,
}

/// A batch that is decoded, and not yet all handed out.
struct DecodedBatch {
    records: BatchRecords,
    epoch: Option<i32>,
    end: FetchPosition,
    /// The size of the records that were decoded only to be passed over.
    wasted: usize,
    charge: Arc<Charge>,
}

pub(crate) struct FetchBuffer {
    front: FetchPosition,
    back: FetchPosition,
    /// The offset that reading ends before.
    stop: i64,
    version: BufferVersion,
    open: Option<DecodedBatch>,
    is_decoding: bool,
    spans: VecDeque<(Span, Arc<Charge>)>,
    span_bytes: usize,
    /// What the latest reply brought, and whether the one before it had been read by then.
    latest_reply: (usize, bool),
    ends: Option<EndOffsets>,
    /// Since when an open transaction has kept the back where it is.
    blocked_since: Option<Instant>,
}

impl FetchBuffer {
    pub(super) fn new(position: FetchPosition, stop: Option<i64>) -> Self {
        Self {
            front: position,
            back: position,
            stop: stop.unwrap_or(i64::MAX),
            version: 0,
            open: None,
            is_decoding: false,
            spans: VecDeque::new(),
            span_bytes: 0,
            latest_reply: (0, false),
            ends: None,
            blocked_since: None,
        }
    }

    /// Drops what was fetched ahead, and disowns the replies that are on their way.
    pub(super) fn restart_at(&mut self, position: FetchPosition) {
        let (version, ends) = (self.version + 1, self.ends);
        *self = Self { version, ends, ..Self::new(position, Some(self.stop)) };
    }

    /// A topic that is created again had nothing in it when the stop was looked up.
    pub(super) fn handle_new_topic(&mut self) {
        self.ends = None;
        if self.stop < i64::MAX {
            self.stop = 0;
        }
    }

    pub(super) fn front(&self) -> FetchPosition {
        self.front
    }

    /// Where the next fetch starts.
    pub(crate) fn back(&self) -> FetchPosition {
        self.back
    }

    pub(crate) fn version(&self) -> BufferVersion {
        self.version
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.open.is_none() && self.spans.is_empty()
    }

    pub(crate) fn is_inside_batch(&self) -> bool {
        self.open.is_some()
    }

    /// The size of the batches that wait.
    pub(crate) fn waiting_bytes(&self) -> usize {
        self.span_bytes
    }

    /// The memory that it would hold after [`compact`](Self::compact).
    pub(crate) fn unread_bytes(&self) -> usize {
        let open = self.open.as_ref().map_or(0, |open| open.records.size());
        open + self.span_bytes + self.spans.len() * SPAN_OVERHEAD
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.front.offset >= self.stop
    }

    pub(super) fn has_fetched_to_stop(&self) -> bool {
        self.back.offset >= self.stop
    }

    /// How far the log can be read, as the latest fetch saw it.
    pub(crate) fn end_offset(&self) -> Option<i64> {
        self.ends.map(|ends| ends.readable)
    }

    /// Whether the broker is known to have more.
    pub(crate) fn has_backlog(&self) -> bool {
        self.end_offset().is_some_and(|end| self.back.offset < end)
    }

    /// How much a fetch may bring that the application will soon have read: a few times the last one if
    /// it is faster than the network, and otherwise nothing is known.
    pub(crate) fn readable_bytes(&self) -> usize {
        let (bytes, was_awaited) = self.latest_reply;
        if was_awaited { bytes.saturating_mul(4) } else { 0 }
    }

    /// Since when there has been nothing to read only because of an open transaction.
    pub(crate) fn blocked_since(&self) -> Option<Instant> {
        self.blocked_since.filter(|_| self.is_empty())
    }

    /// With no `ends`, they are as before.
    pub(super) fn handle_fetched(
        &mut self,
        now: Instant,
        spans: Vec<Span>,
        charge: &Arc<Charge>,
        ends: Option<EndOffsets>,
    ) {
        if let bytes @ 1.. = spans.iter().map(|span| span.batches.len()).sum() {
            self.latest_reply = (bytes, self.latest_reply.0 > 0 && self.is_empty());
        }
        for span in spans {
            (self.back, self.blocked_since) = (span.end, None);
            self.span_bytes += span.batches.len();
            self.spans.push_back((span, charge.clone()));
        }
        self.ends = ends.or(self.ends);
        let is_blocked =
            !self.has_backlog() && self.ends.is_some_and(|it| it.readable < it.high_watermark);
        self.blocked_since = is_blocked.then(|| self.blocked_since.unwrap_or(now));
    }

    pub(super) fn poll_records(&mut self, limit: &mut PollLimit) -> Polled {
        let Some(open) = &mut self.open else { return self.poll_batch() };
        let records = open.records.split_front(limit.records, limit.bytes);
        // Waste counts too, or a poll for the last record of every partition would take seconds.
        let bytes = records.size() + std::mem::take(&mut open.wasted);
        (limit.records, limit.bytes) =
            (limit.records - records.len(), limit.bytes.saturating_sub(bytes));
        self.front = FetchPosition { offset: records.last_offset() + 1, epoch: open.epoch };
        if let Some(finished) = self.open.take_if(|open| open.records.is_empty()) {
            self.advance_to(finished.end);
            // A commit of these records should cover the markers behind them.
            self.pass_over_hidden();
        }
        Polled::Records(records)
    }

    /// Passes over the records before this offset.
    pub(super) fn skip_to(&mut self, offset: i64) {
        // What lies between has not been read, so its epoch is unknown.
        let position = FetchPosition { offset, epoch: None };
        if offset >= self.back.offset {
            self.restart_at(position);
        }
        self.open.iter_mut().for_each(|open| open.records.skip_to(offset));
        self.advance_to(position);
        if let Some(finished) = self.open.take_if(|open| open.records.is_empty()) {
            self.advance_to(finished.end);
        }
    }

    fn poll_batch(&mut self) -> Polled {
        if self.is_decoding {
            return Polled::Decoding;
        }
        self.pass_over_hidden();
        // A span holds only batches whose headers have been read before.
        let first = self.spans.front().and_then(|it| Batches::new(it.0.batches.clone()).next());
        let Some(Ok(batch)) = first else { return Polled::Nothing };
        self.is_decoding = true;
        Polled::Batch(Undecoded { batch, version: self.version })
    }

    /// Takes in the records of the batch that the last poll gave.
    pub(super) fn handle_decoded(&mut self, batch: &Batch, mut records: BatchRecords) {
        self.is_decoding = false;
        let Some((mut span, reply)) = self.spans.pop_front() else { return };
        span.batches.advance(batch.bytes().len());
        self.span_bytes -= batch.bytes().len();
        let after = position_after(batch);
        let end = if span.batches.is_empty() { span.end } else { after };
        if !span.batches.is_empty() {
            self.spans.push_front((span, reply.clone()));
        }

        // A broker sends whole batches, wherever reading starts and stops.
        let whole = records.size();
        records.skip_to(self.front.offset);
        if records.last_offset() >= self.stop {
            let count = records.iter().take_while(|record| record.offset() < self.stop).count();
            records = records.split_front(count, usize::MAX);
        }
        let wasted = whole - records.size();
        let charge = if records.is_empty() {
            return self.advance_to(end);
        } else if wasted > records.size() {
            // A few records must not keep a whole batch alive, here or with the application.
            records.detach();
            reply.budget.charge(records.size())
        } else if records.block_bytes() > 0 {
            reply.budget.charge(records.block_bytes())
        } else {
            reply
        };
        self.open = Some(DecodedBatch { records, epoch: after.epoch, end, wasted, charge });
    }

    /// Copies what is left to read, so that the replies that it came in can be freed.
    pub(crate) fn compact(&mut self) {
        for (span, charge) in &mut self.spans {
            *charge = charge.budget.charge(span.batches.len() + SPAN_OVERHEAD);
            span.batches = Bytes::copy_from_slice(&span.batches);
        }
        if let Some(open) = &mut self.open {
            open.charge = open.charge.budget.charge(open.records.size());
            open.records.detach();
        }
    }

    fn pass_over_hidden(&mut self) {
        while let Some(end) =
            self.spans.front().filter(|it| it.0.batches.is_empty()).map(|it| it.0.end)
        {
            self.spans.pop_front();
            self.advance_to(end);
        }
    }

    fn advance_to(&mut self, position: FetchPosition) {
        if position.offset >= self.stop {
            self.restart_at(FetchPosition { offset: self.stop, ..position });
        } else if position.offset >= self.front.offset {
            self.front = position;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::consumer::partition::{BatchReader, Budget};
    use crate::metrics::Meters;
    use crate::record::{Compression, Record};
    use crate::wire::Limits;
    use crate::wire::batch::AbortFilter;
    use crate::wire::batch::{BatchBuilder, SizedRecord};

    /// The producer whose one transaction spans the whole log, and is aborted.
    const ABORTED: i64 = 7;

    struct StoredBatch {
        offsets: std::ops::Range<i64>,
        bytes: Vec<u8>,
        is_aborted: bool,
    }

    fn random_log(random: &mut fastrand::Rng) -> Vec<StoredBatch> {
        let mut next = 0;
        let batch = |_| {
            let offsets = next..next + random.i64(1..8);
            let mut builder = BatchBuilder::default();
            for _ in offsets.clone() {
                builder.push(&SizedRecord::new(&Record::to("").value(vec![0; 100])), 0);
            }
            let compresses = cfg!(feature = "lz4") && random.bool();
            let sealed =
                builder.seal(if compresses { Compression::Lz4 } else { Compression::None });
            let (mut bytes, is_aborted) = (Vec::new(), random.u8(..3) == 0);
            sealed.put_header(&mut bytes, None, is_aborted);
            bytes.extend(sealed.pieces().concat());
            bytes[..8].copy_from_slice(&offsets.start.to_be_bytes());
            bytes[43..51].copy_from_slice(&ABORTED.to_be_bytes());
            next = offsets.end;
            StoredBatch { offsets, bytes, is_aborted }
        };
        (0..20).map(batch).collect()
    }

    #[test]
    fn each_visible_record_comes_once_and_in_order_and_all_memory_is_given_back() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (log, meters) = (random_log(&mut random), Arc::new(Meters::new("test")));
            let budget = Budget::new(usize::MAX, meters.clone());
            let reader = BatchReader::new(false, Limits::default());
            let stop = random.i64(1..=log[19].offsets.end);
            let visible = log.iter().filter(|it| !it.is_aborted).flat_map(|it| it.offsets.clone());
            let visible = Vec::from_iter(visible.filter(|offset| *offset < stop));

            let mut next = random.i64(0..stop);
            let mut buffer = FetchBuffer::new(FetchPosition::new(next, -1), Some(stop));
            while !buffer.has_stopped() {
                match random.u8(..20) {
                    0 => {
                        next = random.i64((next - 3).max(0)..=next.min(stop - 1));
                        buffer.restart_at(FetchPosition::new(next, -1));
                    }
                    1 => {
                        buffer.compact();
                        let held = meters.snapshot().consumer_buffer_bytes;
                        assert_eq!(held, buffer.unread_bytes() as u64, "seed {seed}");
                    }
                    2..7 if !buffer.has_fetched_to_stop() => {
                        let rest = log.iter().skip_while(|it| it.offsets.end <= buffer.back.offset);
                        let mut reply = Vec::new();
                        rest.take(random.usize(1..5)).for_each(|it| reply.extend(&it.bytes));
                        // A broker cuts its reply off anywhere.
                        reply.truncate(reply.len() - random.usize(..2));
                        let charge = budget.charge(reply.len());
                        let filter = AbortFilter::new(vec![(0, ABORTED)]);
                        let spans = reader.split(&reply.into(), filter).unwrap();
                        buffer.handle_fetched(Instant::now(), spans, &charge, None);
                    }
                    _ => {
                        let most = random.usize(1..5);
                        match buffer.poll_records(&mut PollLimit { records: most, bytes: 300 }) {
                            Polled::Batch(Undecoded { batch, .. }) => {
                                buffer.handle_decoded(&batch, reader.decode(&batch).unwrap());
                            }
                            Polled::Records(records) => {
                                let due = visible.iter().filter(|offset| **offset >= next);
                                let given = records.iter().map(|record| record.offset());
                                assert!(given.eq(due.copied().take(records.len())), "seed {seed}");
                                assert!((1..=most.min(3)).contains(&records.len()), "seed {seed}");
                                next = records.last_offset() + 1;
                            }
                            Polled::Decoding | Polled::Nothing => {}
                        }
                    }
                }
                let is_skipped = |offset: &i64| (next..buffer.front.offset).contains(offset);
                assert!(!visible.iter().any(is_skipped), "seed {seed}");
                assert!(buffer.front.offset <= buffer.back.offset, "seed {seed}");
            }
            assert_eq!(meters.snapshot().consumer_buffer_bytes, 0, "seed {seed}");
        }
    }
}

//! A partition's offsets and buffer together, and when records may flow in and out of it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::batches::Span;
use super::budget::Charge;
use super::buffer::{EndOffsets, FetchBuffer, PollLimit, Polled, Undecoded};
use super::offsets::{FetchPosition, PartitionOffsets};
use super::unacked::Round;
use crate::cluster::TopicId;
use crate::error::{Error, ErrorKind, Result};
use crate::record::Offset;
use crate::wire::BatchRecords;

/// The wait before a damaged batch is reported and fetched again.
const DAMAGE_DELAY: Duration = Duration::from_millis(100);

/// How long a partition's own stream may leave its records unread before they can be evicted.
const STALL: Duration = Duration::from_secs(1);

/// Stages only move forward.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// The listener has yet to see it.
    Assigning,
    Owned,
    /// No more is handed out, but acknowledgments still count.
    Revoking,
    Released,
}

/// What a partition needs of the fetcher.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    Records,
    /// It has enough for now, and will want more soon.
    RecordsSoon,
    Nothing,
}

pub(crate) struct PartitionState {
    stage: Stage,
    offsets: PartitionOffsets,
    pub(crate) buffer: FetchBuffer,
    pub(crate) paused: bool,
    /// The end of the delay after a negative acknowledgment.
    resumes: Option<Instant>,
    /// Reported once, after the records before it. Nothing more is fetched until then.
    error: Option<Error>,
    /// Whether its reader can stall while the others go on, as a stream of its own can.
    can_stall: bool,
    /// Its reader has no room for now. Unlike a pause, that lets it fetch ahead.
    is_held: bool,
    /// When records were last taken, or came into an empty buffer.
    last_active: Option<Instant>,
    /// Its stream has stalled, and it gets no more until that asks.
    is_evicted: bool,
    /// Set while the fetcher waits for the application, to the size that the buffer must fall below.
    refill_below: Option<usize>,
}

impl PartitionState {
    pub(crate) fn new(offsets: PartitionOffsets, stop: Option<i64>, paused: bool) -> Self {
        let mut state = Self {
            stage: Stage::Assigning,
            offsets,
            buffer: FetchBuffer::new(FetchPosition { offset: 0, epoch: None }, stop),
            paused,
            resumes: None,
            error: None,
            can_stall: false,
            is_held: false,
            last_active: None,
            is_evicted: false,
            refill_below: None,
        };
        state.change_offsets(|_| ());
        state
    }

    pub(crate) fn stage(&self) -> Stage {
        self.stage
    }

    pub(crate) fn offsets(&self) -> &PartitionOffsets {
        &self.offsets
    }

    /// If the change makes the position jump, what was fetched ahead goes.
    pub(crate) fn change_offsets<T>(
        &mut self,
        change: impl FnOnce(&mut PartitionOffsets) -> T,
    ) -> T {
        let result = change(&mut self.offsets);
        if let Some(position) = self.offsets.poll_jump() {
            self.buffer.restart_at(position);
        }
        result
    }

    pub(crate) fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    pub(crate) fn lag(&self) -> Option<u64> {
        let (end, position) = (self.buffer.end_offset()?, self.offsets.position()?);
        Some(end.saturating_sub(position).max(0).unsigned_abs())
    }

    pub(crate) fn has_stopped(&self) -> bool {
        self.offsets.position().is_some() && self.buffer.has_stopped()
    }

    pub(crate) fn delayed_until(&self, now: Instant) -> Option<Instant> {
        self.resumes.filter(|resumes| *resumes > now)
    }

    fn is_held_back(&self, now: Instant) -> bool {
        self.paused || self.delayed_until(now).is_some()
    }

    pub(super) fn handle_stage(&mut self, stage: Stage) {
        self.stage = self.stage.max(stage);
        if stage >= Stage::Revoking {
            self.clear_buffer();
        }
    }

    fn clear_buffer(&mut self) {
        self.buffer.restart_at(self.buffer.front());
    }
}

/// Towards the application.
impl PartitionState {
    pub(crate) fn poll_records(&mut self, now: Instant, limit: &mut PollLimit) -> Result<Polled> {
        if self.is_held || self.offsets.is_metadata_full() {
            return Ok(Polled::Nothing);
        }
        self.is_evicted = false;
        if self.stage != Stage::Owned || self.is_held_back(now) {
            return Ok(Polled::Nothing);
        }
        let polled = match self.pass_over_completed() {
            None => self.buffer.poll_records(limit),
            Some(unfinished) => {
                let beyond = limit.records.saturating_sub(unfinished);
                limit.records -= beyond;
                let polled = self.buffer.poll_records(limit);
                limit.records += beyond;
                polled
            }
        };
        self.offsets.handle_advance(self.buffer.front());
        match &polled {
            Polled::Records(records) => self.handle_handed_out(now, records),
            Polled::Nothing => self.error.take().map_or(Ok(()), Err)?,
            Polled::Batch(_) | Polled::Decoding => {}
        }
        Ok(polled)
    }

    /// Gives the number of offsets before the next that an earlier owner has completed, if there is one.
    fn pass_over_completed(&mut self) -> Option<usize> {
        loop {
            let completed = self.offsets.next_completed().filter(|_| !self.buffer.has_stopped())?;
            if let Ok(unfinished @ 1..) =
                usize::try_from(completed.start - self.buffer.front().offset)
            {
                return Some(unfinished);
            }
            self.buffer.skip_to(completed.end);
            self.offsets.handle_advance(self.buffer.front());
            // The fetch that is under way may have been disowned.
            self.refill_below = Some(usize::MAX);
        }
    }

    fn handle_handed_out(&mut self, now: Instant, records: &BatchRecords) {
        self.last_active = Some(now);
        let all = records.first_offset().unwrap_or(0)..records.last_offset() + 1;
        if self.offsets.tracks_each_record() && all.end - all.start > records.len() as i64 {
            let each = records.iter().map(|record| record.offset());
            each.for_each(|offset| self.offsets.handle_handed_out(offset..offset + 1));
        } else {
            self.offsets.handle_handed_out(all);
        }
    }

    pub(crate) fn handle_decoded(
        &mut self,
        now: Instant,
        undecoded: &Undecoded,
        records: Result<BatchRecords>,
    ) {
        if undecoded.version != self.buffer.version() {
            return;
        }
        match records {
            Ok(records) => self.buffer.handle_decoded(&undecoded.batch, records),
            // The batch is fetched again, in case the damage came on the way. It is never skipped.
            // The error waits out the delay too, so a caller that ignores it does not spin.
            Err(error) => {
                self.clear_buffer();
                (self.error, self.resumes) = (Some(error), Some(now + DAMAGE_DELAY));
                self.refill_below = Some(usize::MAX);
            }
        }
        self.offsets.handle_advance(self.buffer.front());
    }

    /// For a reader that takes from each partition at its own pace.
    pub(crate) fn hold(&mut self, is_held: bool) {
        (self.can_stall, self.is_held) = (true, is_held);
    }

    pub(crate) fn handle_seek(&mut self, place: Offset) {
        (self.error, self.resumes) = (None, None);
        self.change_offsets(|offsets| offsets.handle_seek(place));
    }

    pub(super) fn handle_nack(&mut self, offset: i64, round: Round, resumes: Instant) -> bool {
        let counts = self.change_offsets(|offsets| offsets.handle_nack(offset, round));
        if counts {
            self.resumes = self.resumes.max(Some(resumes));
        }
        counts
    }
}

/// Towards the fetcher.
impl PartitionState {
    /// Whether to fetch for it, memory allowing. If it is the application that must act first,
    /// [`poll_refill`](Self::poll_refill) tells when it has.
    pub(crate) fn poll_need(&mut self, now: Instant, enough: usize) -> Need {
        let awaits_application = self.error.is_some() || self.is_evicted;
        let is_over = self.stage >= Stage::Revoking || self.buffer.has_fetched_to_stop();
        let is_ready = self.offsets.position().is_some() && !self.is_held_back(now);
        let need = if awaits_application || is_over || !is_ready {
            Need::Nothing
        } else if self.buffer.waiting_bytes() >= enough {
            Need::RecordsSoon
        } else {
            Need::Records
        };
        self.refill_below = (awaits_application || need == Need::RecordsSoon).then_some(enough);
        need
    }

    /// Tells, once, that reading has removed the reason why the fetcher passed it over.
    pub(crate) fn poll_refill(&mut self) -> bool {
        let is_ready = |enough: &mut usize| {
            self.buffer.waiting_bytes() < *enough && self.error.is_none() && !self.is_evicted
        };
        self.refill_below.take_if(is_ready).is_some()
    }

    pub(crate) fn handle_fetched(
        &mut self,
        now: Instant,
        spans: Vec<Span>,
        charge: &Arc<Charge>,
        ends: Option<EndOffsets>,
    ) {
        if self.buffer.is_empty() {
            self.last_active = Some(now);
        }
        self.offsets.handle_fetched();
        self.buffer.handle_fetched(now, spans, charge, ends);
    }

    /// What was fetched before the log moved away is still handed out first.
    pub(crate) fn handle_out_of_range(&mut self) -> Result<()> {
        match self.buffer.is_empty() {
            true => self.change_offsets(PartitionOffsets::handle_out_of_range),
            false => Ok(()),
        }
    }

    pub(crate) fn handle_topic_id(&mut self, id: TopicId) {
        if let Err(error) = self.change_offsets(|offsets| offsets.handle_topic_id(id)) {
            self.buffer.handle_new_topic();
            (self.error, self.resumes) = (Some(error), None);
        }
    }

    /// An error that is still unreported stays, unless this one tells of a jump.
    pub(crate) fn handle_error(&mut self, error: Error) {
        if self.error.is_none() || error.kind() == ErrorKind::LogTruncated {
            self.error = Some(error.with_maybe_written(false));
        }
    }

    /// Drops the buffer if nobody is about to read it, and tells how much it held.
    pub(crate) fn evict_if_unread(&mut self, now: Instant) -> usize {
        let has_stalled =
            self.can_stall && self.last_active.is_some_and(|time| time + STALL <= now);
        let unread = self.buffer.unread_bytes();
        if unread == 0 || !(has_stalled || self.is_held_back(now)) {
            return 0;
        }
        (self.is_evicted, self.refill_below) = (has_stalled, Some(usize::MAX));
        self.clear_buffer();
        unread
    }
}

//! Handing records out, and following them until they are acknowledged and committed.

use std::time::Duration;

use tokio::time::Instant;

use super::{Moves, Progress, Stage};
use crate::config::AckMode;
use crate::consumer::reader::{Appetite, Cursor};
use crate::consumer::unacked::Round;
use crate::error::Result;
use crate::record::CommittedOffset;
use crate::wire::BatchRecords;

/// The wait before a damaged batch is fetched again.
const DAMAGE_DELAY: Duration = Duration::from_millis(100);

impl Progress {
    /// The next records for the application, if it may have any now.
    pub(in crate::consumer) fn take(
        &mut self,
        now: Instant,
        appetite: &mut Appetite,
    ) -> Result<Option<BatchRecords>> {
        self.is_shed = false;
        if self.stage != Stage::Flowing || self.is_held_back(now) {
            return Ok(None);
        }
        let taken = self.reader.take(appetite).inspect_err(|_| {
            // The batch is fetched again, in case the damage came on the way. It is never skipped.
            self.restart_at(self.reader.position);
            (self.resumes, self.refill_below) = (Some(now + DAMAGE_DELAY), Some(usize::MAX));
        })?;
        let Some(records) = taken else { return self.fault.take().map_or(Ok(None), Err) };
        self.last_stirred = Some(now);
        let offsets = records.first_offset().unwrap_or(0)..records.last_offset() + 1;
        let cumulative = self.ack_mode != AckMode::OutOfOrder;
        if cumulative || offsets.end - offsets.start == records.len() as i64 {
            self.unacked.push(offsets, self.round, cumulative);
        } else {
            // Nobody will acknowledge the offsets that compaction has emptied.
            records.iter().for_each(|record| {
                self.unacked.push(record.offset()..record.offset() + 1, self.round, false)
            });
        }
        Ok(Some(records))
    }

    /// Whether the holder of a record from `round` still has a say in it.
    pub(in crate::consumer) fn is_current(&self, offset: i64, round: Round) -> bool {
        // A record that a transaction has finished must never come again.
        let may_be_reopened = round == self.round && !self.transactional;
        self.stage != Stage::Gone && (may_be_reopened || self.unacked.holds(offset, round))
    }

    /// Whether the partition is still ours, and has not jumped since `round`.
    pub(in crate::consumer) fn continues(&self, round: Round) -> bool {
        self.stage != Stage::Gone && self.seek_round <= round
    }

    pub(in crate::consumer) fn acknowledge(&mut self, first: i64, last: i64, round: Round) -> bool {
        self.moves += 1;
        let is_current = self.is_current(last, round);
        let first = if self.ack_mode == AckMode::OutOfOrder { first } else { 0 };
        if self.stage != Stage::Gone && !self.transactional {
            self.unacked.remove(first..last + 1, round);
        }
        is_current
    }

    /// Makes the record at `offset`, and all after it, come again from `resumes` on.
    pub(in crate::consumer) fn redeliver(
        &mut self,
        offset: i64,
        round: Round,
        resumes: Instant,
    ) -> bool {
        let is_current = self.is_current(offset, round);
        if is_current {
            self.moves += 1;
            // If it counted as processed, the commit must step back, or a new owner would skip it.
            if self.unacked.first().is_none_or(|first| offset < first) {
                self.forget_commit();
            }
            self.rewind_to(Cursor { offset, ..self.reader.position });
            self.resumes = self.resumes.max(Some(resumes));
        }
        is_current
    }

    pub(in crate::consumer) fn has_unacked(&self) -> bool {
        self.unacked.first().is_some()
    }

    /// The offset before which everything is processed, if that is news to the group.
    pub(in crate::consumer) fn acknowledged(&self) -> Option<CommittedOffset> {
        let news = self.news(self.unacked.first().or(self.position())?);
        news.filter(|_| self.chosen_at != Some(self.moves))
    }

    /// The position, if that is news to the group.
    pub(in crate::consumer) fn handed_out(&self) -> Option<CommittedOffset> {
        self.news(self.position()?)
    }

    fn news(&self, offset: i64) -> Option<CommittedOffset> {
        let is_news =
            self.stage != Stage::Gone && self.committed.is_none_or(|committed| offset > committed);
        is_news
            .then(|| CommittedOffset { leader_epoch: self.reader.position.epoch, ..offset.into() })
    }

    pub(in crate::consumer) fn handle_commit(&mut self, offset: i64) {
        self.committed = self.committed.max(Some(offset));
    }

    /// A transaction with this offset has committed, whatever was put off while it did.
    pub(in crate::consumer) fn handle_transaction(&mut self, offset: i64) {
        self.handle_commit(offset);
        self.unacked.remove(0..offset, self.round);
        if self.position().is_some_and(|position| position < offset) {
            self.restart_at(Cursor { offset, ..self.reader.position });
        }
    }

    pub(in crate::consumer) fn handle_choice(&mut self, offset: i64, chosen_at: Moves) {
        // A seek since then has made any offset news, and it must stay so.
        let has_moved = chosen_at != self.moves;
        self.committed = if has_moved { self.committed.min(Some(offset)) } else { Some(offset) };
        self.chosen_at = Some(chosen_at);
    }

    pub(in crate::consumer) fn is_committed(&self, offset: i64) -> bool {
        self.committed.is_some_and(|committed| committed > offset)
    }
}

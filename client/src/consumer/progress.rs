//! How far one partition has been fetched, handed out, acknowledged and committed.
//!
//! ```text
//! committed ≤ first unacknowledged ≤ position ≤ fetch offset ≤ last stable offset ≤ high watermark
//! ```

use std::time::Duration;

use tokio::time::Instant;

use super::reader::{Appetite, Chunk, Cursor, Decoding, Reader};
use super::unacked::{Round, Unacked};
use crate::config::{AckMode, ConsumerConfig, Isolation, OffsetReset};
use crate::error::{Error, ErrorKind, Result};
use crate::record::{CommittedOffset, Offset};
use crate::wire::{BatchRecords, Limits};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    /// Assigned, but the listener has yet to see it.
    Starting,
    Flowing,
    /// Being revoked: no more is handed out, but acknowledgments still count.
    Draining,
    Gone,
}

/// Grows with every seek. A request carries the one that it was made under, so a late reply
/// cannot undo a seek.
pub(super) type Version = u64;

/// How often the application has acknowledged or sought.
pub(super) type Moves = u64;

#[derive(Debug, Clone, Copy)]
pub(super) struct Ends {
    pub(super) last_stable: i64,
    pub(super) high_watermark: i64,
}

pub(super) struct Progress {
    pub(super) stage: Stage,
    pub(super) paused: bool,
    pub(super) version: Version,
    pub(super) round: Round,
    /// The round that the latest seek began.
    seek_round: Round,
    /// Set when the fetcher passes it over for having enough, so that reading must wake the fetcher.
    pub(super) is_full: bool,
    /// The place that must be looked up before there is a position.
    pub(super) wanted: Option<Offset>,
    pub(super) reader: Reader,
    /// Reported once, after the records before it.
    pub(super) fault: Option<Error>,
    /// The end of the delay after a negative acknowledgment.
    pub(super) resumes: Option<Instant>,
    ends: Option<Ends>,
    /// Since when an open transaction has kept the fetch offset where it is.
    blocked_since: Option<Instant>,
    unacked: Unacked,
    /// No offset up to this one needs committing.
    committed: Option<i64>,
    pub(super) moves: Moves,
    /// When the application last chose the offset to commit, which stands until its next move.
    chosen_at: Option<Moves>,
    ack_mode: AckMode,
    isolation: Isolation,
    reset: OffsetReset,
}

impl Progress {
    pub(super) fn new(
        config: &ConsumerConfig,
        limits: Limits,
        start: Offset,
        stop: Option<i64>,
    ) -> Self {
        let decoding = Decoding { check_crcs: config.check_crcs, limits };
        let mut progress = Self {
            stage: Stage::Starting,
            paused: false,
            version: 0,
            round: 0,
            seek_round: 0,
            is_full: false,
            wanted: None,
            reader: Reader::new(Cursor { offset: 0, epoch: None }, stop, decoding),
            fault: None,
            resumes: None,
            ends: None,
            blocked_since: None,
            unacked: Unacked::default(),
            committed: None,
            moves: 0,
            chosen_at: None,
            ack_mode: config.ack_mode,
            isolation: config.isolation,
            reset: config.offset_reset,
        };
        progress.seek(start);
        progress
    }

    pub(super) fn position(&self) -> Option<i64> {
        self.wanted.is_none().then_some(self.reader.position.offset)
    }

    pub(super) fn lag(&self) -> Option<u64> {
        let end = match self.isolation {
            Isolation::ReadCommitted => self.ends?.last_stable,
            Isolation::ReadUncommitted => self.ends?.high_watermark,
        };
        Some(end.saturating_sub(self.position()?).max(0).unsigned_abs())
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.wanted.is_none() && self.reader.has_stopped()
    }

    /// Since when there has been nothing to read only because of an open transaction.
    pub(super) fn blocked_since(&self) -> Option<Instant> {
        self.blocked_since.filter(|_| self.reader.is_empty())
    }

    pub(super) fn seek(&mut self, place: Offset) {
        self.moves += 1;
        self.unacked = Unacked::default();
        self.forget_commit();
        (self.fault, self.resumes) = (None, None);
        let (wanted, offset) =
            if let Offset::At(offset) = place { (None, offset) } else { (Some(place), 0) };
        self.restart_at(Cursor { offset, epoch: None });
        self.wanted = wanted;
    }

    /// After a jump the next commit goes out even if it is lower, and older records lose their say.
    fn forget_commit(&mut self) {
        self.round += 1;
        (self.committed, self.seek_round) = (None, self.round);
    }

    /// Drops what was fetched ahead, and the replies that are on their way.
    pub(super) fn restart_at(&mut self, position: Cursor) {
        self.version += 1;
        self.blocked_since = None;
        self.reader.restart_at(position);
    }

    pub(super) fn handle_located(&mut self, offset: i64) {
        self.wanted = None;
        self.restart_at(Cursor { offset, epoch: None });
    }

    pub(super) fn handle_committed(&mut self, committed: Option<&CommittedOffset>) -> Result<()> {
        let Some(committed) = committed else { return self.reset("there is no committed offset") };
        (self.wanted, self.committed) = (None, Some(committed.offset));
        self.restart_at(Cursor { offset: committed.offset, epoch: committed.leader_epoch });
        Ok(())
    }

    pub(super) fn handle_fetched(&mut self, now: Instant, chunk: Option<Chunk>, ends: Ends) {
        if let Some(chunk) = chunk {
            self.reader.push(chunk);
            self.blocked_since = None;
        }
        self.ends = Some(ends);
        let is_blocked = self.isolation == Isolation::ReadCommitted
            && ends.last_stable <= self.reader.fetch.offset
            && ends.last_stable < ends.high_watermark;
        self.blocked_since = is_blocked.then(|| self.blocked_since.unwrap_or(now));
    }

    /// The offset of the open transaction that reading waits for.
    pub(super) fn last_stable(&self) -> Option<i64> {
        self.ends.map(|ends| ends.last_stable)
    }

    /// What was fetched before the log moved away is still handed out first.
    pub(super) fn handle_out_of_range(&mut self) -> Result<()> {
        if !self.reader.is_empty() {
            return Ok(());
        }
        let problem = format!("offset {} is outside the log", self.reader.fetch.offset);
        self.reset(&problem)?;
        tracing::warn!(problem, reset = ?self.reset, "the position is reset");
        Ok(())
    }

    /// The leader's log parts from the one that was read at `end` (KIP-320).
    pub(super) fn handle_divergence(&mut self, end: Cursor) -> Result<()> {
        let position = self.reader.position;
        if position.offset <= end.offset {
            self.restart_at(Cursor { epoch: position.epoch.min(end.epoch), ..position });
            return Ok(());
        }
        if self.reset != OffsetReset::Fail {
            self.forget_commit();
            self.rewind_to(end);
        }
        let problem = format!(
            "the log was truncated: offsets {} to {} were read, and are gone",
            end.offset,
            position.offset - 1
        );
        Err(Error::new(ErrorKind::LogTruncated, problem).with_offset(end.offset))
    }

    pub(super) fn handle_new_topic(&mut self) -> Error {
        self.seek(if self.reset == OffsetReset::Fail {
            Offset::Committed
        } else {
            Offset::Beginning
        });
        self.ends = None;
        Error::new(
            ErrorKind::TopicRecreated,
            "the topic was deleted and created again, so its offsets start anew",
        )
    }

    fn reset(&mut self, problem: &str) -> Result<()> {
        self.wanted = Some(match self.reset {
            OffsetReset::Earliest => Offset::Beginning,
            OffsetReset::Latest => Offset::End,
            OffsetReset::Fail => {
                let problem =
                    format!("{problem}, and auto.offset.reset allows no other; seek to go on");
                return Err(Error::new(ErrorKind::OffsetOutOfRange, problem));
            }
        });
        self.unacked = Unacked::default();
        self.forget_commit();
        self.restart_at(self.reader.position);
        Ok(())
    }

    /// The next records for the application, if it may have any now.
    pub(super) fn take(
        &mut self,
        now: Instant,
        appetite: &mut Appetite,
    ) -> Result<Option<BatchRecords>> {
        self.resumes.take_if(|resumes| *resumes <= now);
        if self.stage != Stage::Flowing || self.paused || self.resumes.is_some() {
            return Ok(None);
        }
        let taken = self.reader.take(appetite).inspect_err(|_| {
            // The batch is fetched again, in case the damage came on the way. It is never skipped.
            self.restart_at(self.reader.position);
            self.resumes = Some(now + Duration::from_millis(100));
        })?;
        let Some(records) = taken else { return self.fault.take().map_or(Ok(None), Err) };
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
    fn is_current(&self, offset: i64, round: Round) -> bool {
        self.stage != Stage::Gone && (round == self.round || self.unacked.holds(offset, round))
    }

    /// Whether the partition is still ours, and has not jumped since `round`.
    pub(super) fn continues(&self, round: Round) -> bool {
        self.stage != Stage::Gone && self.seek_round <= round
    }

    pub(super) fn acknowledge(&mut self, first: i64, last: i64, round: Round) -> bool {
        self.moves += 1;
        let is_current = self.is_current(last, round);
        let first = if self.ack_mode == AckMode::OutOfOrder { first } else { 0 };
        if self.stage != Stage::Gone {
            self.unacked.remove(first..last + 1, round);
        }
        is_current
    }

    /// Makes the record at `offset`, and all after it, come again from `resumes` on.
    pub(super) fn redeliver(&mut self, offset: i64, round: Round, resumes: Instant) -> bool {
        let is_current = self.is_current(offset, round);
        if is_current {
            self.wanted = None;
            self.rewind_to(Cursor { offset, ..self.reader.position });
            self.resumes = self.resumes.max(Some(resumes));
        }
        is_current
    }

    fn rewind_to(&mut self, position: Cursor) {
        self.unacked.remove(position.offset..i64::MAX, self.round);
        self.round += 1;
        self.restart_at(position);
    }

    pub(super) fn has_unacked(&self) -> bool {
        self.unacked.first().is_some()
    }

    /// The offset before which everything is processed, if that is news to the group.
    pub(super) fn acknowledged(&self) -> Option<CommittedOffset> {
        let news = self.news(self.unacked.first().or(self.position())?);
        news.filter(|_| self.chosen_at != Some(self.moves))
    }

    /// The position, if that is news to the group.
    pub(super) fn handed_out(&self) -> Option<CommittedOffset> {
        self.news(self.position()?)
    }

    fn news(&self, offset: i64) -> Option<CommittedOffset> {
        let is_news =
            self.stage != Stage::Gone && self.committed.is_none_or(|committed| offset > committed);
        is_news
            .then(|| CommittedOffset { leader_epoch: self.reader.position.epoch, ..offset.into() })
    }

    pub(super) fn handle_commit(&mut self, offset: i64) {
        self.committed = self.committed.max(Some(offset));
    }

    pub(super) fn handle_choice(&mut self, offset: i64, chosen_at: Moves) {
        // A seek since then has made any offset news, and it must stay so.
        let has_moved = chosen_at != self.moves;
        self.committed = if has_moved { self.committed.min(Some(offset)) } else { Some(offset) };
        self.chosen_at = Some(chosen_at);
    }

    pub(super) fn is_committed(&self, offset: i64) -> bool {
        self.committed.is_some_and(|committed| committed > offset)
    }
}

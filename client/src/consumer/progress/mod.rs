//! How far one partition has been fetched, handed out, acknowledged and committed.
//!
//! ```text
//! committed ≤ first unacknowledged ≤ position ≤ fetch offset ≤ last stable offset ≤ high watermark
//! ```

mod acknowledging;
mod jumping;
mod supply;

use tokio::time::Instant;

use super::reader::{Cursor, Decoding, Reader};
use super::unacked::{Round, Unacked};
use crate::config::{AckMode, ConsumerConfig, Isolation, OffsetReset};
use crate::error::{Error, ErrorKind};
use crate::record::Offset;
pub(super) use supply::Need;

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
    /// Set while the fetcher waits to be nudged, to the size that the buffer must fall below.
    refill_below: Option<usize>,
    /// Whether a stream of its own reads it, which can stall while the others go on.
    pub(super) has_own_stream: bool,
    /// When records were last taken, or came into an empty buffer.
    last_stirred: Option<Instant>,
    /// Set when its buffer was dropped. It gets no more until the application asks.
    is_shed: bool,
    /// The place that must be looked up before there is a position.
    pub(super) wanted: Option<Offset>,
    pub(super) reader: Reader,
    /// Reported once, after the records before it. Nothing more is fetched until then.
    pub(super) fault: Option<Error>,
    /// The end of the delay after a negative acknowledgment.
    resumes: Option<Instant>,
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
    transactional: bool,
    isolation: Isolation,
    reset: OffsetReset,
}

impl Progress {
    pub(super) fn new(
        config: &ConsumerConfig,
        decoding: Decoding,
        start: Offset,
        stop: Option<i64>,
    ) -> Self {
        let mut progress = Self {
            stage: Stage::Starting,
            paused: false,
            version: 0,
            round: 0,
            seek_round: 0,
            refill_below: None,
            has_own_stream: false,
            last_stirred: None,
            is_shed: false,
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
            transactional: config.transactional,
            isolation: config.isolation,
            reset: config.offset_reset,
        };
        progress.seek(start);
        progress
    }

    pub(super) fn position(&self) -> Option<i64> {
        self.wanted.is_none().then_some(self.reader.position.offset)
    }

    /// How far it can be read, as the latest fetch saw it.
    fn end(&self) -> Option<i64> {
        self.ends.map(|ends| match self.isolation {
            Isolation::ReadCommitted => ends.last_stable,
            Isolation::ReadUncommitted => ends.high_watermark,
        })
    }

    pub(super) fn lag(&self) -> Option<u64> {
        Some(self.end()?.saturating_sub(self.position()?).max(0).unsigned_abs())
    }

    /// The offset of the open transaction that reading waits for.
    pub(super) fn last_stable(&self) -> Option<i64> {
        self.ends.map(|ends| ends.last_stable)
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.wanted.is_none() && self.reader.has_stopped()
    }

    /// Since when there has been nothing to read only because of an open transaction.
    pub(super) fn blocked_since(&self) -> Option<Instant> {
        self.blocked_since.filter(|_| self.reader.is_empty())
    }

    pub(super) fn delayed_until(&self, now: Instant) -> Option<Instant> {
        self.resumes.filter(|resumes| *resumes > now)
    }

    fn is_held_back(&self, now: Instant) -> bool {
        self.paused || self.delayed_until(now).is_some()
    }

    /// A failure that is still unreported stays, unless this one tells of a jump.
    pub(super) fn report(&mut self, error: Error) {
        if self.fault.is_none() || error.kind() == ErrorKind::LogTruncated {
            self.fault = Some(error.with_maybe_written(false));
        }
    }
}

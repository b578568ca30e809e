//! Moving the position other than by reading: seeks, look-ups, and logs that change under it.

use super::Progress;
use crate::config::OffsetReset;
use crate::consumer::reader::Cursor;
use crate::consumer::unacked::Unacked;
use crate::error::{Error, ErrorKind, Result};
use crate::record::{CommittedOffset, Offset};

impl Progress {
    pub(in crate::consumer) fn seek(&mut self, place: Offset) {
        self.moves += 1;
        self.unacked = Unacked::default();
        self.forget_commit();
        (self.fault, self.resumes) = (None, None);
        let (wanted, offset) =
            if let Offset::At(offset) = place { (None, offset) } else { (Some(place), 0) };
        self.restart_at(Cursor { offset, epoch: None });
        self.wanted = wanted;
    }

    /// Whether the place that it was to start at is still being looked up.
    pub(in crate::consumer) fn is_yet_to_start(&self) -> bool {
        self.wanted.is_some() && self.seek_round == 1
    }

    pub(in crate::consumer) fn handle_located(&mut self, offset: i64) {
        self.wanted = None;
        self.restart_at(Cursor { offset, epoch: None });
    }

    pub(in crate::consumer) fn handle_committed(
        &mut self,
        committed: Option<&CommittedOffset>,
    ) -> Result<()> {
        let Some(committed) = committed else { return self.reset("there is no committed offset") };
        (self.wanted, self.committed) = (None, Some(committed.offset));
        self.restart_at(Cursor { offset: committed.offset, epoch: committed.leader_epoch });
        Ok(())
    }

    /// What was fetched before the log moved away is still handed out first.
    pub(in crate::consumer) fn handle_out_of_range(&mut self) -> Result<()> {
        if !self.reader.is_empty() {
            return Ok(());
        }
        let offset = self.reader.fetch.offset;
        let problem = format!("offset {offset} is outside the log");
        self.reset(&problem).map_err(|error| error.with_offset(offset))?;
        tracing::warn!(problem, reset = ?self.reset, "the position is reset");
        Ok(())
    }

    /// The leader's log parts from the one that was read at `end` (KIP-320).
    pub(in crate::consumer) fn handle_divergence(&mut self, end: Cursor) -> Result<()> {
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

    pub(in crate::consumer) fn handle_new_topic(&mut self) {
        self.seek(if self.reset == OffsetReset::Fail {
            Offset::Committed
        } else {
            Offset::Beginning
        });
        self.ends = None;
        let problem = "the topic was deleted and created again, so its offsets start anew";
        self.report(Error::new(ErrorKind::TopicRecreated, problem));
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

    pub(super) fn rewind_to(&mut self, position: Cursor) {
        self.unacked.remove(position.offset..i64::MAX, self.round);
        self.round += 1;
        self.restart_at(position);
    }

    /// Drops what was fetched ahead, and the replies that are on their way.
    pub(in crate::consumer) fn restart_at(&mut self, position: Cursor) {
        self.version += 1;
        self.blocked_since = None;
        self.reader.restart_at(position);
    }

    /// After a jump the next commit goes out even if it is lower, and older records lose their say.
    pub(super) fn forget_commit(&mut self) {
        self.round += 1;
        (self.committed, self.seek_round) = (None, self.round);
    }
}

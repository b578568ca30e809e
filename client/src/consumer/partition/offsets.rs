//! How far a partition has been handed out, acknowledged and committed.
//!
//! ```text
//! committed offset ≤ first unacknowledged offset ≤ position
//! ```
//!
//! Reading moves the position forward. A seek, a negative acknowledgment, a reset and a truncation
//! make it jump.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use tokio::time::Instant;

use super::completed;
use super::unacked::{Round, Unacked};
use crate::cluster::TopicId;
use crate::config::{AckMode, ConsumerConfig, OffsetReset};
use crate::error::{Error, ErrorKind, Result};
use crate::record::{CommittedOffset, Offset};

/// The least that `offsets.retention.minutes` can be. Reading the real value would need rights on
/// the cluster.
const LEAST_RETENTION: Duration = Duration::from_secs(60);

/// A coordinator expires an offset by the age of its commit, unless a classic group has members or
/// has just had some. So this often, offsets that are older than this are committed again.
pub(crate) const RENEWAL_INTERVAL: Duration = Duration::from_secs(15);

/// An offset, and the leader epoch under which the log before it was read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct FetchPosition {
    pub(crate) offset: i64,
    pub(crate) epoch: Option<i32>,
}

impl FetchPosition {
    /// From the wire, where an unknown epoch is -1.
    pub(crate) fn new(offset: i64, epoch: i32) -> Self {
        Self { offset, epoch: (epoch >= 0).then_some(epoch) }
    }
}

/// Where an offset in a commit came from, which decides what its success means.
#[derive(Debug, Clone, Copy)]
pub(crate) enum CommitBasis {
    /// From reading, in this round.
    Progress(Round),
    /// From the application, after so many of its acknowledgments and seeks.
    Choice(u64),
    /// From the group itself.
    Renewal,
}

/// What the group was last known to have.
#[derive(Debug)]
struct StoredOffset {
    offset: CommittedOffset,
    /// Unknown unless this consumer wrote it.
    written: Option<Instant>,
}

#[derive(Debug)]
pub(crate) struct PartitionOffsets {
    ack_mode: AckMode,
    reset: OffsetReset,
    /// Only a transaction that has committed finishes a record.
    transactional: bool,
    commits_completed: bool,

    /// The topic that all these offsets belong to.
    topic_id: TopicId,
    /// Until a fetch has succeeded, the place that was last sought.
    unconfirmed: Option<Offset>,
    /// The place that must be looked up before there is a position.
    wanted: Option<Offset>,
    /// Whether `auto.offset.reset` chose that place.
    is_reset: bool,
    position: FetchPosition,
    has_jumped: bool,

    unacked: Unacked,
    /// What an earlier owner has completed beyond the position.
    completed_ahead: VecDeque<Range<i64>>,
    round: Round,
    /// The round that the latest seek began.
    seek_round: Round,

    /// No offset up to this one needs committing.
    committed: Option<i64>,
    stored: Option<StoredOffset>,
    acks_and_seeks: u64,
    /// That count when the application last chose an offset, which stands until the count changes.
    chosen_at: Option<u64>,
}

/// The position.
impl PartitionOffsets {
    /// `stored` is what the group had when this consumer last owned the partition.
    pub(crate) fn new(
        config: &ConsumerConfig,
        start: Offset,
        stored: Option<CommittedOffset>,
    ) -> Self {
        let mut offsets = Self {
            ack_mode: config.ack_mode,
            reset: config.offset_reset,
            transactional: config.transactional,
            commits_completed: config.commit_completed,
            completed_ahead: VecDeque::new(),
            topic_id: stored.as_ref().map_or(0, |stored| stored.topic_id),
            unconfirmed: Some(start),
            wanted: None,
            is_reset: false,
            position: FetchPosition { offset: 0, epoch: None },
            has_jumped: false,
            unacked: Unacked::default(),
            round: 0,
            seek_round: 0,
            committed: None,
            stored: stored.map(|offset| StoredOffset { offset, written: None }),
            acks_and_seeks: 0,
            chosen_at: None,
        };
        offsets.handle_seek(start);
        offsets
    }

    /// The offset of the next record to hand out, unless that is being looked up.
    pub(crate) fn position(&self) -> Option<i64> {
        self.wanted.is_none().then_some(self.position.offset)
    }

    /// The place to look up. An answer counts only while the partition [continues](Self::continues)
    /// from the round that comes with it.
    pub(crate) fn wanted(&self) -> Option<(Offset, Round)> {
        self.wanted.map(|place| (place, self.round))
    }

    pub(crate) fn is_reset(&self) -> bool {
        self.is_reset
    }

    /// Whether the place that it was to start at is still being looked up.
    pub(crate) fn is_yet_to_start(&self) -> bool {
        self.wanted.is_some() && self.seek_round == 1
    }

    /// Where fetching must start anew, once after each jump.
    pub(super) fn poll_jump(&mut self) -> Option<FetchPosition> {
        std::mem::take(&mut self.has_jumped).then_some(self.position)
    }

    pub(crate) fn handle_seek(&mut self, place: Offset) {
        self.acks_and_seeks += 1;
        self.unconfirmed = self.unconfirmed.and(Some(place));
        self.start_over(place);
    }

    pub(crate) fn handle_located(&mut self, offset: i64) {
        self.wanted = None;
        self.jump_to(FetchPosition { offset, epoch: None });
    }

    /// The group's answer, when the place to look up is its committed offset.
    pub(crate) fn handle_committed(&mut self, found: Option<CommittedOffset>) -> Result<()> {
        if let Some(found) = found {
            (self.wanted, self.committed) = (None, Some(found.offset));
            self.jump_to(FetchPosition { offset: found.offset, epoch: found.leader_epoch });
            let metadata = if self.commits_completed { &*found.metadata } else { "" };
            self.completed_ahead = completed::decode(found.offset, metadata).unwrap_or_default();
            self.stored = Some(StoredOffset { offset: found, written: None });
            return Ok(());
        }
        if let Some(offset) = self.stored.as_ref().map(|stored| stored.offset.offset) {
            let problem =
                format!("the group's offset, {offset} or later, has expired or is deleted");
            if self.transactional {
                let error = Error::new(ErrorKind::OffsetOutOfRange, problem).with_offset(offset);
                return Err(error.hint("a reset would repeat or skip input, so set the offset"));
            }
            tracing::warn!(problem, reset = ?self.reset, "the position is reset");
            self.stored = None;
        }
        self.reset("there is no committed offset")
    }

    pub(super) fn handle_out_of_range(&mut self) -> Result<()> {
        let offset = self.position.offset;
        let problem = format!("offset {offset} is outside the log");
        self.reset(&problem).map_err(|error| error.with_offset(offset))?;
        tracing::warn!(problem, reset = ?self.reset, "the position is reset");
        Ok(())
    }

    /// The leader's log parts from the one that was read at `end` (KIP-320).
    pub(crate) fn handle_divergence(&mut self, end: FetchPosition) -> Result<()> {
        let FetchPosition { offset, epoch } = self.position;
        if offset <= end.offset {
            self.completed_ahead.clear();
            self.jump_to(FetchPosition { offset, epoch: epoch.min(end.epoch) });
            return Ok(());
        }
        if self.reset != OffsetReset::Fail {
            self.forget_commit();
            self.rewind_to(end);
        }
        let (first, last) = (end.offset, offset - 1);
        let problem =
            format!("the log was truncated: offsets {first} to {last} were read, and are gone");
        Err(Error::new(ErrorKind::LogTruncated, problem).with_offset(first))
    }

    pub(super) fn handle_fetched(&mut self) {
        self.unconfirmed = None;
    }

    /// Takes in the id that the cluster gives the topic. Fails if records of another were read.
    pub(super) fn handle_topic_id(&mut self, id: TopicId) -> Result<()> {
        if id == 0 || [0, id].contains(&std::mem::replace(&mut self.topic_id, id)) {
            return Ok(());
        }
        self.stored = None;
        // The old id may have come from stale metadata, and others may have read the new topic.
        if let Some(place) = self.unconfirmed {
            self.handle_seek(place);
            return Ok(());
        }
        let may_choose = self.reset != OffsetReset::Fail;
        self.handle_seek(if may_choose { Offset::Beginning } else { Offset::Committed });
        let problem = "the topic was deleted and created again, so its offsets start anew";
        Err(Error::new(ErrorKind::TopicRecreated, problem))
    }

    fn reset(&mut self, problem: &str) -> Result<()> {
        self.start_over(match self.reset {
            OffsetReset::Earliest => Offset::Beginning,
            OffsetReset::Latest => Offset::End,
            OffsetReset::Fail => {
                let problem =
                    format!("{problem}, and auto.offset.reset allows no other; seek to go on");
                return Err(Error::new(ErrorKind::OffsetOutOfRange, problem));
            }
        });
        self.is_reset = true;
        Ok(())
    }

    fn start_over(&mut self, place: Offset) {
        self.is_reset = false;
        self.unacked = Unacked::default();
        self.forget_commit();
        self.handle_located(if let Offset::At(offset) = place { offset } else { 0 });
        self.wanted = Some(place).filter(|place| !matches!(place, Offset::At(_)));
    }

    fn rewind_to(&mut self, position: FetchPosition) {
        self.unacked.remove(position.offset..i64::MAX, self.round);
        self.round += 1;
        self.jump_to(position);
    }

    fn jump_to(&mut self, position: FetchPosition) {
        (self.position, self.has_jumped) = (position, true);
    }

    /// The next commit goes out even if it is lower, and older records lose their say.
    fn forget_commit(&mut self) {
        self.completed_ahead.clear();
        self.round += 1;
        (self.committed, self.seek_round) = (None, self.round);
    }
}

/// Acknowledgments.
impl PartitionOffsets {
    pub(crate) fn round(&self) -> Round {
        self.round
    }

    /// Whether there has been no seek since `round`.
    pub(crate) fn continues(&self, round: Round) -> bool {
        self.seek_round <= round
    }

    /// Whether the holder of a record from `round` still has a say in it.
    pub(super) fn is_current(&self, offset: i64, round: Round) -> bool {
        // A record that a transaction has finished must never come again.
        (round == self.round && !self.transactional) || self.unacked.holds(offset, round)
    }

    pub(super) fn has_unacked(&self) -> bool {
        self.unacked.first().is_some()
    }

    /// Whether each record is acknowledged by itself, so that nobody acknowledges the offsets that
    /// compaction has emptied.
    pub(super) fn tracks_each_record(&self) -> bool {
        self.ack_mode == AckMode::OutOfOrder
    }

    /// The next offsets that an earlier owner has completed. They may start before the position.
    pub(super) fn next_completed(&self) -> Option<Range<i64>> {
        self.completed_ahead.front().cloned()
    }

    /// Whether a commit could not tell of more. The unfinished records that it tells of may still come.
    pub(super) fn is_metadata_full(&self) -> bool {
        self.commits_completed
            && self.completed_ahead.is_empty()
            && self.unacked.range_count() >= completed::MOST_RANGES
    }

    pub(super) fn handle_handed_out(&mut self, offsets: Range<i64>) {
        self.unacked.push(offsets, self.round, !self.tracks_each_record());
    }

    /// Reading has moved on, over records or over offsets that hold none for the application.
    pub(super) fn handle_advance(&mut self, position: FetchPosition) {
        self.position = position;
        while self.completed_ahead.front().is_some_and(|next| next.end <= position.offset) {
            self.completed_ahead.pop_front();
        }
    }

    /// Tells whether it counts.
    pub(super) fn handle_ack(&mut self, offsets: Range<i64>, round: Round) -> bool {
        self.acks_and_seeks += 1;
        let is_current = self.is_current(offsets.end - 1, round);
        if !self.transactional {
            let first = if self.tracks_each_record() { offsets.start } else { 0 };
            self.unacked.remove(first..offsets.end, round);
        }
        is_current
    }

    /// Makes the record at `offset`, and all after it, come again. Tells whether it counts.
    pub(super) fn handle_nack(&mut self, offset: i64, round: Round) -> bool {
        let is_current = self.is_current(offset, round);
        if is_current {
            self.acks_and_seeks += 1;
            // If it counted as processed, the commit must step back, or a new owner would skip it.
            if self.unacked.first().is_none_or(|first| offset < first) {
                self.forget_commit();
            }
            self.rewind_to(FetchPosition { offset, ..self.position });
        }
        is_current
    }
}

/// Commits.
impl PartitionOffsets {
    /// The offset before which everything is processed, if that is news to the group.
    pub(crate) fn acknowledged(&self) -> Option<(CommittedOffset, CommitBasis)> {
        self.handed_out_before(self.unacked.first())
    }

    /// The same for a transaction that finishes all that has been handed out, up to any `limit`.
    pub(crate) fn handed_out_before(
        &self,
        limit: Option<i64>,
    ) -> Option<(CommittedOffset, CommitBasis)> {
        let offset = limit.or(self.position())?;
        let metadata =
            if self.commits_completed { self.completed_beyond(offset) } else { String::new() };
        let stored = self.stored.as_ref().map_or("", |stored| &stored.offset.metadata);
        let tells_more = self.commits_completed
            && metadata != stored
            && [&*metadata, stored].into_iter().any(completed::is_ours);
        let is_news = (tells_more || self.committed.is_none_or(|committed| offset > committed))
            && self.chosen_at != Some(self.acks_and_seeks);
        is_news.then(|| {
            let offset =
                CommittedOffset { leader_epoch: self.position.epoch, metadata, ..offset.into() };
            (self.of_topic(offset), CommitBasis::Progress(self.round))
        })
    }

    fn completed_beyond(&self, offset: i64) -> String {
        let position = self.position.offset;
        let ahead = self.completed_ahead.iter().map(|range| range.start.max(position)..range.end);
        completed::encode(offset, self.unacked.gaps(position).chain(ahead))
    }

    /// The application's own offset, as of now.
    pub(crate) fn chosen(&self, offset: CommittedOffset) -> (CommittedOffset, CommitBasis) {
        (self.of_topic(offset), CommitBasis::Choice(self.acks_and_seeks))
    }

    pub(crate) fn needs_renewal(&self, now: Instant) -> bool {
        let is_aging = |it: &StoredOffset| it.written.is_none_or(|at| at + RENEWAL_INTERVAL <= now);
        self.wanted != Some(Offset::Committed) && self.stored.as_ref().is_some_and(is_aging)
    }

    /// Takes in what the group has now, and gives the offset to commit again. One that someone else
    /// has changed or deleted is theirs to look after. Only one that went long unrenewed can have expired.
    pub(crate) fn handle_renewal_check(
        &mut self,
        now: Instant,
        found: Option<&CommittedOffset>,
    ) -> Option<(CommittedOffset, CommitBasis)> {
        let is_ours = |stored: &StoredOffset| match found {
            Some(found) => {
                (found.offset, &found.metadata) == (stored.offset.offset, &stored.offset.metadata)
            }
            None => stored.written.is_some_and(|written| written + LEAST_RETENTION <= now),
        };
        self.stored = self.stored.take().filter(is_ours);
        Some((self.stored()?, CommitBasis::Renewal))
    }

    /// The group has stored this offset.
    pub(crate) fn handle_commit(
        &mut self,
        now: Instant,
        sent: CommittedOffset,
        basis: CommitBasis,
    ) {
        let offset = sent.offset;
        if ![0, self.topic_id].contains(&sent.topic_id) {
            return;
        }
        self.stored = Some(StoredOffset { offset: sent, written: Some(now) });
        match basis {
            CommitBasis::Progress(round) if self.continues(round) => {
                self.committed = self.committed.max(Some(offset));
                if self.transactional {
                    self.finish_before(offset);
                }
            }
            CommitBasis::Choice(chosen_at) => {
                // A seek since then has made any offset news, and it must stay so.
                let is_latest = chosen_at == self.acks_and_seeks;
                self.committed =
                    if is_latest { Some(offset) } else { self.committed.min(Some(offset)) };
                self.chosen_at = Some(chosen_at);
            }
            // After a seek the stored offset says nothing about the new position.
            CommitBasis::Progress(_) | CommitBasis::Renewal => {}
        }
    }

    /// A transaction has finished these records, whatever was put off while it committed.
    fn finish_before(&mut self, offset: i64) {
        self.unacked.remove(0..offset, self.round);
        if self.position().is_some_and(|position| position < offset) {
            self.jump_to(FetchPosition { offset, ..self.position });
        }
    }

    pub(crate) fn is_committed(&self, offset: i64) -> bool {
        self.committed.is_some_and(|committed| committed > offset)
    }

    pub(crate) fn stored(&self) -> Option<CommittedOffset> {
        self.stored.as_ref().map(|stored| self.of_topic(stored.offset.clone()))
    }

    fn of_topic(&self, offset: CommittedOffset) -> CommittedOffset {
        CommittedOffset { topic_id: self.topic_id, ..offset }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn at(offset: i64, config: &ConsumerConfig) -> PartitionOffsets {
        let mut offsets = PartitionOffsets::new(config, Offset::Committed, None);
        offsets.handle_topic_id(1).unwrap();
        offsets.handle_committed(Some(offset.into())).unwrap();
        offsets
    }

    /// Gives the records that it hands out.
    fn read(offsets: &mut PartitionOffsets, count: i64) -> Vec<(i64, Round)> {
        let first = offsets.position().unwrap();
        offsets.handle_fetched();
        offsets.handle_handed_out(first..first + count);
        offsets.handle_advance(FetchPosition::new(first + count, 0));
        (first..first + count).map(|offset| (offset, offsets.round())).collect()
    }

    #[test]
    fn a_commit_covers_exactly_the_records_that_are_finished() {
        for seed in 0..600 {
            let mut random = fastrand::Rng::with_seed(seed);
            let ack_mode = [AckMode::InOrder, AckMode::OutOfOrder][random.usize(..2)];
            let mut offsets = at(0, &ConsumerConfig { ack_mode, ..ConsumerConfig::default() });
            // Every record that was ever handed out, and those of them that are still to be finished.
            let (mut held, mut open) = (Vec::new(), BTreeSet::new());
            let (mut group, mut in_flight) = (0, None);
            for _ in 0..80 {
                match (random.u8(..10), random.choice(held.iter().copied())) {
                    (0..4, Some((offset, round))) => {
                        offsets.handle_ack(offset..offset + 1, round);
                        let first = if ack_mode == AckMode::InOrder { 0 } else { offset };
                        open.retain(|(it, since)| !(first..=offset).contains(it) || *since > round);
                    }
                    (4, Some((offset, round))) if offsets.handle_nack(offset, round) => {
                        assert_eq!(offsets.position(), Some(offset), "seed {seed}");
                        open.retain(|(it, _)| *it < offset);
                    }
                    (5, _) if random.u8(..4) == 0 => {
                        offsets.handle_seek(Offset::At(random.i64(0..30)));
                        open.clear();
                    }
                    (6..8, _) => match in_flight.take() {
                        Some((offset, basis)) => {
                            group = CommittedOffset::offset(&offset);
                            offsets.handle_commit(Instant::now(), offset, basis);
                        }
                        None => in_flight = offsets.acknowledged(),
                    },
                    _ => {
                        let records = read(&mut offsets, random.i64(1..4));
                        open.extend(&records);
                        held.extend(records);
                    }
                }
                let finished = open.first().map(|it| it.0).or(offsets.position()).unwrap();
                let next = offsets.acknowledged().map(|(next, _)| next.offset);
                assert_eq!(next.unwrap_or(group), finished, "seed {seed}");
            }
        }
    }

    #[test]
    fn transactions_finish_each_record_once() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let config = ConsumerConfig { transactional: true, ..ConsumerConfig::default() };
            let (mut offsets, mut held, mut done) = (at(0, &config), Vec::new(), Vec::new());
            for _ in 0..20 {
                let step = read(&mut offsets, random.i64(1..4));
                let (offset, basis) = offsets.handed_out_before(None).unwrap();
                held.extend(&step);
                // The application may say anything of any record while the commit is on its way.
                let (meddled, round) = random.choice(held.iter().copied()).unwrap();
                match random.bool() {
                    true => offsets.handle_ack(meddled..meddled + 1, round),
                    false => offsets.handle_nack(meddled, round),
                };
                if random.bool() {
                    offsets.handle_commit(Instant::now(), offset, basis);
                    done.extend(step.iter().map(|record| record.0));
                } else {
                    offsets.handle_nack(step[0].0, step[0].1);
                }
            }
            assert_eq!(done, Vec::from_iter(0..offsets.position().unwrap()), "seed {seed}");
        }
    }

    #[test]
    fn an_offset_is_renewed_while_it_is_ours() {
        let (start, mut offsets) = (Instant::now(), at(5, &ConsumerConfig::default()));
        assert!(offsets.needs_renewal(start), "its age is unknown");
        let (offset, basis) = offsets.handle_renewal_check(start, Some(&5.into())).unwrap();
        assert_eq!((offset.offset, offset.topic_id), (5, 1));
        offsets.handle_commit(start, offset, basis);
        assert!(!offsets.needs_renewal(start + RENEWAL_INTERVAL / 2));

        let late = start + LEAST_RETENTION;
        assert!(offsets.handle_renewal_check(late, None).is_some(), "it may have expired");
        assert!(offsets.handle_renewal_check(late, Some(&2.into())).is_none());
        assert!(!offsets.needs_renewal(late));
    }

    #[test]
    fn an_offset_that_is_gone_too_soon_to_have_expired_stays_gone() {
        let (start, mut offsets) = (Instant::now(), at(5, &ConsumerConfig::default()));
        assert!(at(5, &ConsumerConfig::default()).handle_renewal_check(start, None).is_none());
        offsets.handle_commit(start, 5.into(), CommitBasis::Renewal);
        assert!(offsets.handle_renewal_check(start + RENEWAL_INTERVAL, None).is_none());
    }

    #[test]
    fn a_new_topic_id_is_news_only_after_records_of_the_old_one() {
        let mut offsets = at(5, &ConsumerConfig::default());
        offsets.handle_topic_id(2).unwrap();
        assert_eq!(offsets.wanted().unwrap().0, Offset::Committed);

        offsets.handle_committed(Some(3.into())).unwrap();
        read(&mut offsets, 1);
        assert_eq!(offsets.handle_topic_id(3).unwrap_err().kind(), ErrorKind::TopicRecreated);
        assert_eq!((offsets.wanted().unwrap().0, offsets.stored()), (Offset::Beginning, None));
    }
}

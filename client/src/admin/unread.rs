//! The oldest record that a group has yet to read. Offsets cannot tell, as markers, aborted records and
//! the holes that compaction leaves have offsets too. So the batches after the committed offset are read.

use std::collections::BTreeMap;
use std::ops::Range;

use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use super::progress::PartitionProgress;
use super::route::{Admin, Leaderless, Recipient, Results};
use crate::cluster::Target;
use crate::error::{Error, Result};
use crate::record::{Isolation, TopicPartition, by_topic};
use crate::wire::batch::{AbortFilter, BatchKind};
use crate::wire::call::topic_name;
use crate::wire::{Batches, Limits};

/// A batch of the Java client's default size fits. A partition that needs more gets eight times as much.
const FIRST_BYTES: usize = 16 << 10;
const REPLY_BYTES: usize = 16 << 20;

/// The record that a group would read next, from [`Admin::oldest_unread`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnreadRecord {
    /// Its offset.
    pub offset: i64,
    /// Its time in milliseconds since the Unix epoch, which its producer may have chosen. -1 is none.
    pub timestamp: i64,
    /// Whether it is in or behind an open transaction, so that the group cannot read it yet.
    pub held_back: bool,
}

/// A partition, and the offsets to search from and before.
type Search = (TopicPartition, i64, i64);

/// One partition's searches, from the lowest offset up. What lies before `position` has been read.
struct Cursor {
    searches: Vec<Range<i64>>,
    position: i64,
    bytes: usize,
}

impl Admin {
    /// For each of these, in their order, the oldest record that the group has yet to read, or `None`
    /// if it has caught up. Markers do not count, and neither do aborted records, except for a share
    /// group that reads them. A coordinator tells only how many of a share group's records are done
    /// with, and those are taken to be the oldest.
    ///
    /// It takes the right to read the topics, and fetches about one batch for each offset that a group
    /// is behind at.
    pub async fn oldest_unread<'a>(
        &self,
        progress: impl IntoIterator<Item = (&'a TopicPartition, &'a PartitionProgress)>,
    ) -> Vec<Result<Option<UnreadRecord>>> {
        let progress = Vec::from_iter(progress);
        let mut oldest =
            Vec::from_iter(progress.iter().map(|it| it.1.watermarks.clone().map(|_| None)));
        for isolation in [Isolation::ReadCommitted, Isolation::ReadUncommitted] {
            let mut searches = Vec::new();
            for ((name, progress), oldest) in progress.iter().zip(&mut oldest) {
                if let (Ok(None), Some(offsets)) = (&oldest, offsets_to_search(progress, isolation))
                {
                    let search = ((*name).clone(), offsets.start, offsets.end);
                    searches.push((search, progress.isolation != isolation, oldest));
                }
            }
            let led = |search: &Search| (search.clone(), Recipient::Leader(search.0.clone()));
            let items = BTreeMap::from_iter(searches.iter().map(|it| led(&it.0)));
            let ask = |target, searches| self.first_records(target, searches, isolation);
            let found = self.split(items, Leaderless::Fail, ask).await;
            for (search, held_back, oldest) in searches {
                *oldest = found[&search].clone().map(|first| {
                    first.map(|(offset, timestamp)| UnreadRecord { offset, timestamp, held_back })
                });
            }
        }
        oldest
    }

    /// The offset and time of the first record of each search. The searches come in order.
    async fn first_records(
        &self,
        target: Target,
        searches: Vec<Search>,
        isolation: Isolation,
    ) -> Result<Results<Search, Option<(i64, i64)>>> {
        let limits = &self.cluster.config().limits;
        let most = REPLY_BYTES.min(limits.frame_bytes / 2);
        let (mut cursors, mut results) = (BTreeMap::<_, Cursor>::new(), Results::new());
        for (name, start, end) in searches {
            let new =
                Cursor { searches: Vec::new(), position: start, bytes: FIRST_BYTES.min(most) };
            cursors.entry(name).or_insert(new).searches.push(start..end);
        }
        while !cursors.is_empty() {
            let mut room = most;
            let fits = |(_, cursor): &(_, &Cursor)| {
                room.checked_sub(cursor.bytes).map(|left| room = left).is_some()
            };
            let asked = Vec::from_iter(cursors.iter().take_while(fits));
            let request = fetch_request(&asked, isolation, most);
            let asked = Vec::from_iter(asked.into_iter().map(|(name, _)| name.clone()));
            let mut answers = self.lane.call(&target, 4..=12, |_| request, read_partitions).await?;
            for (index, name) in asked.into_iter().enumerate() {
                let Some(mut cursor) = cursors.remove(&name) else { continue };
                let mut conclude = |search: Range<i64>, result| {
                    results.insert((name.clone(), search.start, search.end), result);
                };
                let before = cursor.position;
                let read = answers.remove(&name).map_or(Ok(()), |answer| {
                    cursor.read(answer, isolation, limits, |search, first| {
                        conclude(search, Ok(first))
                    })
                });
                // Only a reply's first partition is sure to get a whole batch.
                let is_stuck = index == 0 && cursor.position == before;
                let stuck = || {
                    Error::timeout(
                        "the leader sends no records, although the partition has more offsets",
                    )
                };
                match read.and_then(|()| if is_stuck { Err(stuck()) } else { Ok(()) }) {
                    Err(error) => {
                        cursor.searches.into_iter().for_each(|it| conclude(it, Err(error.clone())));
                    }
                    Ok(()) if cursor.searches.is_empty() => {}
                    Ok(()) => {
                        cursor.prepare(most);
                        cursors.insert(name, cursor);
                    }
                }
            }
        }
        Ok(results)
    }
}

/// A `read_committed` group is searched up to the last stable offset, and then for what is held back.
fn offsets_to_search(progress: &PartitionProgress, isolation: Isolation) -> Option<Range<i64>> {
    let marks = progress.watermarks.as_ref().ok()?;
    // A share group's stored start offset trails its last acknowledgments, and its lag does not.
    let counted = progress.share_lag.map(|lag| marks.high.saturating_sub_unsigned(lag));
    let start = progress.committed.max(counted).unwrap_or(marks.start).max(marks.start);
    let offsets = match (progress.isolation, isolation) {
        (Isolation::ReadCommitted, Isolation::ReadCommitted) => start..marks.last_stable,
        (Isolation::ReadCommitted, _) => start.max(marks.last_stable)..marks.high,
        (_, Isolation::ReadCommitted) => return None,
        _ => start..marks.high,
    };
    Some(offsets).filter(|offsets| !offsets.is_empty())
}

impl Cursor {
    fn read(
        &mut self,
        answer: PartitionData,
        isolation: Isolation,
        limits: &Limits,
        mut conclude: impl FnMut(Range<i64>, Option<(i64, i64)>),
    ) -> Result<()> {
        Error::check(answer.error_code).map_err(|error| error.with_api("Fetch"))?;
        let mut filter = AbortFilter::for_reply(isolation, &answer, limits);
        for batch in Batches::new(answer.records.unwrap_or_default()) {
            let batch = batch?;
            let is_visible = filter.admits(batch.last_offset(), BatchKind::of(&batch, limits)?);
            self.position = self.position.max(batch.last_offset().saturating_add(1));
            let reached = self.searches.partition_point(|search| search.start < self.position);
            let records = (is_visible && reached > 0).then(|| batch.records(limits)).transpose()?;
            for search in Vec::from_iter(self.searches.drain(..reached)).into_iter().rev() {
                let mut records = records.iter().flat_map(|records| records.iter());
                match records.find(|record| search.contains(&record.offset())) {
                    Some(first) => conclude(search, Some((first.offset(), first.timestamp()))),
                    None if search.end <= self.position => conclude(search, None),
                    None => self.searches.insert(0, search),
                }
            }
        }
        Ok(())
    }

    /// Jumps to the next search, or else asks for more of the one that is under way.
    fn prepare(&mut self, most: usize) {
        match self.searches.first() {
            Some(next) if next.start > self.position => self.position = next.start,
            _ => self.bytes = (self.bytes * 8).min(most),
        }
    }
}

fn fetch_request(
    cursors: &[(&TopicPartition, &Cursor)],
    isolation: Isolation,
    most: usize,
) -> FetchRequest {
    let partitions = cursors.iter().map(|(name, cursor)| {
        let partition = FetchPartition::default()
            .with_partition(name.partition)
            .with_fetch_offset(cursor.position)
            .with_partition_max_bytes(cursor.bytes as i32);
        (*name, partition)
    });
    let topics = by_topic(partitions).map(|(name, partitions)| {
        FetchTopic::default().with_topic(topic_name(name)).with_partitions(partitions)
    });
    FetchRequest::default()
        .with_max_bytes(most as i32)
        .with_isolation_level(isolation.number())
        .with_topics(topics.collect())
}

fn read_partitions(reply: FetchResponse) -> Result<BTreeMap<TopicPartition, PartitionData>> {
    Error::check(reply.error_code)?;
    // A broker answers so when the client is over its quota.
    if reply.responses.is_empty() {
        return Err(Error::timeout("the broker sends no partition"));
    }
    let mut answers = BTreeMap::new();
    for topic in reply.responses {
        for answer in topic.partitions {
            answers
                .insert(TopicPartition::new(topic.topic.as_str(), answer.partition_index), answer);
        }
    }
    Ok(answers)
}

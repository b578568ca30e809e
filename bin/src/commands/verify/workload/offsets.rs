//! Records a member's commits and look-ups of offsets from its frames, as most of them happen in the
//! background where the application cannot see them.

use klamm::wire::{Api, Limits, Value};
use klamm::{Direction, FrameEvent};

use crate::commands::verify::history::{Event, Group};
use crate::commands::verify::journal::Journal;

pub(super) fn watcher(group: Group, journal: Journal) -> impl Fn(&FrameEvent<'_>) + Send + Sync {
    move |seen| events(group, seen).into_iter().flatten().for_each(|event| journal.record(event))
}

fn events(group: Group, seen: &FrameEvent<'_>) -> Option<Vec<Event>> {
    let is_commit = match Api::from_key(seen.api_key)?.name() {
        "OffsetCommit" => true,
        "OffsetFetch" => false,
        _ => return None,
    };
    let request = seen.connection << 32 | u64::from(seen.correlation_id as u32);
    if seen.direction == Direction::Request && !is_commit {
        return Some(vec![Event::FetchOffsets { request, group }]);
    }
    let body = seen.parse().ok()?.decode(&Limits::default()).ok()?;
    let is_refused = |part: &Value| part.find_all("ErrorCode").iter().any(|code| **code != 0);
    // A group reads one topic, so the partition's number says which it is.
    let partitions = body.find_all("Partitions").into_iter().filter_map(Value::as_array).flatten();
    let events = partitions.filter_map(|part| {
        let partition = part.get("PartitionIndex")?.as_int()?.try_into().ok()?;
        let offset = || part.get("CommittedOffset")?.as_int();
        Some(match (seen.direction, is_commit) {
            (Direction::Request, _) => {
                Event::CommitOffset { request, partition, offset: offset()? }
            }
            (_, true) if !is_refused(part) => Event::CommittedOffset { request, partition },
            (_, false) if !is_refused(part) && !is_group_refused(&body) => {
                Event::FetchedOffset { request, partition, offset: offset()? }
            }
            _ => return None,
        })
    });
    Some(events.collect())
}

fn is_group_refused(reply: &Value) -> bool {
    ["ErrorCode", "Groups[0].ErrorCode"]
        .iter()
        .filter_map(|at| reply.get(at))
        .any(|code| *code != 0)
}

//! Records a member's commits and look-ups of offsets from its frames, as most of them happen in the
//! background where the application cannot see them.

use std::sync::{Mutex, PoisonError};

use klamm::wire::{Api, Limits, Value};
use klamm::{Direction, FrameEvent};

use crate::commands::verify::history::{Event, Group, Topic};
use crate::commands::verify::job::Job;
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

/// A service does not say what it has committed. It has one transaction at a time, whose offsets go
/// out before its EndTxn.
pub(super) fn ledger_watcher(
    job: &Job,
    journal: Journal,
) -> impl Fn(&FrameEvent<'_>) + Send + Sync + use<> {
    let (name, id) = (job.prefix.name(Topic::Payments), Value::Uuid(job.payments_id));
    let is_payments = move |topic: &&Value| {
        topic.contains("Name", &*name) || topic.contains("TopicId", id.clone())
    };
    let pending = Mutex::new(Vec::new());
    let see = move |seen: &FrameEvent<'_>| {
        let body = || seen.parse().ok()?.decode(&Limits::default()).ok();
        let mut pending = pending.lock().unwrap_or_else(PoisonError::into_inner);
        match (Api::from_key(seen.api_key)?.name(), seen.direction == Direction::Request) {
            ("TxnOffsetCommit", true) => {
                pending.clear();
                let body = body()?;
                let payments = body.get("Topics")?.as_array()?.iter().find(&is_payments)?;
                for part in payments.get("Partitions")?.as_array()? {
                    let partition = part.get("PartitionIndex")?.as_int()?.try_into().ok()?;
                    let offset = part.get("CommittedOffset")?.as_int()?;
                    pending.push(Event::LedgerCommitted { partition, offset });
                }
            }
            ("EndTxn", true) if body()?.contains("Committed", false) => pending.clear(),
            ("EndTxn", false) if body()?.contains("ErrorCode", 0) => {
                pending.drain(..).for_each(|event| journal.record(event));
            }
            _ => {}
        }
        Some(())
    };
    move |seen| _ = see(seen)
}

fn is_group_refused(reply: &Value) -> bool {
    ["ErrorCode", "Groups[0].ErrorCode"]
        .iter()
        .filter_map(|at| reply.get(at))
        .any(|code| *code != 0)
}

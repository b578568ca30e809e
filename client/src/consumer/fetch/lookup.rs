//! Finding the offset for partitions that have no position.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::consumer::partition::{Lease, Round};
use crate::consumer::state::ConsumerState;
use crate::error::{Error, Result};
use crate::record::{CommittedOffset, Offset};

pub(super) struct OffsetLookup {
    pub(super) lease: Arc<Lease>,
    pub(super) place: Offset,
    pub(super) round: Round,
}

pub(super) enum FoundOffset {
    Located(i64),
    Committed(Option<CommittedOffset>),
}

pub(super) fn so_long_ago(duration: Duration) -> Offset {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Offset::Time(now.saturating_sub(duration).as_millis() as i64)
}

/// One attempt. All the look-ups are for the group's coordinator, or all are for one leader.
pub(super) async fn look_up(
    consumer: Arc<ConsumerState>,
    lookups: Vec<OffsetLookup>,
) -> Vec<(OffsetLookup, Result<FoundOffset>)> {
    let (lane, names) = (&consumer.quick_lane, lookups.iter().map(|it| it.lease.name.clone()));
    let found: Vec<_> = if lookups.iter().all(|lookup| lookup.place == Offset::Committed) {
        let names = Vec::from_iter(names);
        let offsets = match &consumer.config.group {
            Some(group) => lane.fetch_committed(group, Some(&names), true).await,
            None => Ok(Default::default()),
        };
        let find = |name| Ok(offsets.as_ref().map_err(Error::clone)?.get(name).cloned());
        names.iter().map(|name| find(name).map(FoundOffset::Committed)).collect()
    } else {
        let wanted = Vec::from_iter(names.zip(lookups.iter().map(|lookup| lookup.place)));
        let mut located = lane.locate(&wanted, consumer.config.isolation).await;
        let unanswered = || Err(Error::protocol("no offset came for the partition"));
        let located =
            wanted.iter().map(|(name, _)| located.remove(name).unwrap_or_else(unanswered));
        located.map(|offset| offset.map(FoundOffset::Located)).collect()
    };
    lookups.into_iter().zip(found).collect()
}

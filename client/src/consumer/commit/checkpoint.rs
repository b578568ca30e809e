//! The offsets that one commit carries, in a transaction or by itself, and what its success means.

use std::sync::Arc;

use tokio::time::Instant;

use crate::consumer::partition::{CommitBasis, Lease};
use crate::consumer::state::ConsumerState;
use crate::error::Result;
use crate::record::{CommittedOffset, Offset, Offsets};

#[derive(Clone, Default)]
pub(crate) struct Checkpoint {
    pub(crate) offsets: Offsets,
    /// For the partitions that were owned when their offsets were taken.
    bases: Vec<(Arc<Lease>, CommitBasis)>,
}

impl Checkpoint {
    /// How far these partitions are processed, where that is news to the group.
    pub(in crate::consumer) fn of_acknowledged(leases: &[Arc<Lease>]) -> Self {
        let mut checkpoint = Self::default();
        for lease in leases {
            checkpoint.add(lease, lease.lock_if_held().and_then(|it| it.offsets().acknowledged()));
        }
        checkpoint
    }

    /// Adds what a transaction finishes of a partition: all that is handed out, up to any `limit`.
    pub(crate) fn add_handed_out(&mut self, lease: &Arc<Lease>, limit: Option<i64>) {
        self.add(lease, lease.lock_if_held().and_then(|it| it.offsets().handed_out_before(limit)));
    }

    pub(in crate::consumer) fn of_choice(consumer: &ConsumerState, offsets: Offsets) -> Self {
        let mut checkpoint = Self::default();
        for (name, offset) in offsets {
            match consumer.lease(&name) {
                Some(lease) => checkpoint.add(&lease, Some(lease.lock().offsets().chosen(offset))),
                None => drop(checkpoint.offsets.insert(name, offset)),
            }
        }
        checkpoint
    }

    /// The group's own offsets, where they must be committed again lest they expire. It asks the group
    /// once, so no commit of this consumer may come between this and its own.
    pub(in crate::consumer) async fn of_renewal(consumer: &ConsumerState) -> Result<Self> {
        let (now, mut checkpoint) = (Instant::now(), Self::default());
        let mut aging = consumer.leases().to_vec();
        aging.retain(|lease| lease.lock().offsets().needs_renewal(now));
        if aging.is_empty() {
            return Ok(checkpoint);
        }
        let names = Vec::from_iter(aging.iter().map(|lease| lease.name.clone()));
        let found =
            consumer.quick_lane.fetch_committed(consumer.group()?, Some(&names), true).await?;
        for lease in &aging {
            let renewal = lease.lock_if_held().and_then(|mut state| {
                state.change_offsets(|it| it.handle_renewal_check(now, found.get(&lease.name)))
            });
            checkpoint.add(lease, renewal);
        }
        Ok(checkpoint)
    }

    fn add(&mut self, lease: &Arc<Lease>, entry: Option<(CommittedOffset, CommitBasis)>) {
        if let Some((offset, basis)) = entry {
            self.offsets.insert(lease.name.clone(), offset);
            self.bases.push((lease.clone(), basis));
        }
    }

    /// Takes in another's offsets for the partitions that it has none for, and that are still owned.
    pub(crate) fn fill_from(&mut self, mut other: Self) {
        for (lease, basis) in other.bases.iter().filter(|(lease, _)| !lease.is_released()) {
            let offset = other.offsets.remove(&lease.name);
            let offset = offset.filter(|_| !self.offsets.contains_key(&lease.name));
            self.add(lease, offset.map(|offset| (offset, *basis)));
        }
    }

    /// Fails unless each of its partitions has been owned ever since its offset was taken.
    pub(super) fn require_ownership(&self) -> Result<()> {
        let owned = self.bases.iter().filter(|(lease, _)| !lease.is_released());
        // The offsets are sorted by name, and a choice has its bases in the same order.
        let mut owned = owned.map(|(lease, _)| &lease.name);
        let missing = self.offsets.keys().find(|name| owned.next() != Some(name));
        missing.map_or(Ok(()), |name| Err(Lease::missing(name)))
    }

    /// Tells the partitions that the group has these offsets now.
    pub(in crate::consumer) fn confirm(mut self, consumer: &ConsumerState) {
        let now = Instant::now();
        for (lease, basis) in &self.bases {
            let Some(offset) = self.offsets.remove(&lease.name) else { continue };
            if let Some(mut state) = lease.lock_if_held() {
                state.change_offsets(|offsets| offsets.handle_commit(now, offset, *basis));
                continue;
            }
            // A partition that came back meanwhile may have started from the offset before this one.
            if consumer.config.transactional
                && let Some(successor) = consumer.lease(&lease.name)
            {
                successor.lock().handle_seek(Offset::Committed);
            }
        }
        consumer.signals.wake_all();
    }
}

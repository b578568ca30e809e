//! A consumer's positions on their way into a transaction.

use std::sync::Arc;

use super::lease::Lease;
use super::unacked::Round;
use super::{ConsumerHandle, Records};
use crate::record::{GroupIdentity, Offset, Offsets};

pub(crate) struct Checkpoint {
    pub(crate) member: GroupIdentity,
    pub(crate) offsets: Offsets,
    /// In the order of the offsets, each with the round in which its offset was read.
    leases: Vec<(Arc<Lease>, Round)>,
}

impl ConsumerHandle {
    /// Everything handed out so far, or `None` if a partition of `records` has changed hands.
    ///
    /// The coordinator checks only the generation, and a member that has lost a partition and joined
    /// again has a current one. So the identity is read first: if the leases hold after that, it is
    /// one under which they were ours.
    pub(crate) fn checkpoint(&self, records: &Records) -> Option<Checkpoint> {
        let (member, all) = (self.group_identity()?, self.shared.leases());
        let (mut offsets, mut leases) = (Offsets::new(), Vec::new());
        for lease in all.iter() {
            let progress = lease.progress();
            if let Some(offset) = progress.handed_out() {
                offsets.insert(lease.name.clone(), offset);
                leases.push((lease.clone(), progress.round));
            }
        }
        records.runs().iter().all(|run| run.is_current()).then_some(Checkpoint {
            member,
            offsets,
            leases,
        })
    }

    /// Takes note that the checkpoint's transaction committed.
    pub(crate) fn confirm(&self, checkpoint: &Checkpoint) {
        for ((lease, round), offset) in checkpoint.leases.iter().zip(checkpoint.offsets.values()) {
            let mut progress = lease.progress();
            if progress.continues(*round) {
                progress.handle_transaction(offset.offset);
            }
            drop(progress);
            // A partition that came back meanwhile may have started from the offset before this one.
            if lease.is_gone() {
                let _ = self.seek(&lease.name, Offset::Committed);
            }
        }
        self.shared.signals.wake_all();
    }
}

//! Which offsets a commit carries, and what its success means for their partitions.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::consumer::handle::not_owned;
use crate::consumer::lease::Lease;
use crate::consumer::progress::Moves;
use crate::consumer::shared::Shared;
use crate::consumer::unacked::Round;
use crate::error::Result;
use crate::record::Offsets;

/// It is read at each attempt, so a retry carries the newest offsets, and none of a lost partition.
pub(in crate::consumer) enum Content {
    Acknowledged,
    /// What is acknowledged of these. With none it only waits for the commits before it.
    Released(Vec<Arc<Lease>>),
    /// With the leases that were held for them, and how far each had got, when they were asked for.
    Chosen(Offsets, Vec<(Arc<Lease>, Moves)>),
}

/// What one attempt sends.
#[derive(Default)]
pub(super) struct Draft {
    pub(super) offsets: Offsets,
    origins: Vec<(Arc<Lease>, Origin)>,
}

enum Origin {
    Acknowledged(Round),
    Chosen(Moves),
}

impl Content {
    /// A member may choose offsets only for partitions that it has owned ever since it asked.
    pub(super) fn read(&self, shared: &Shared, is_member: bool) -> Result<Draft> {
        shared.group()?;
        match self {
            Self::Acknowledged => Ok(Draft::acknowledged(&shared.leases())),
            Self::Released(leases) => Ok(Draft::acknowledged(leases)),
            Self::Chosen(offsets, leases) => {
                let held = leases.iter().filter(|(lease, _)| !lease.is_gone());
                let names: BTreeSet<_> = held.clone().map(|(lease, _)| &lease.name).collect();
                if let Some(name) = offsets.keys().find(|name| is_member && !names.contains(name)) {
                    return Err(not_owned(name));
                }
                let origins = held.map(|(lease, moves)| (lease.clone(), Origin::Chosen(*moves)));
                Ok(Draft { offsets: offsets.clone(), origins: origins.collect() })
            }
        }
    }
}

impl Draft {
    fn acknowledged(leases: &[Arc<Lease>]) -> Self {
        let mut draft = Self::default();
        for lease in leases {
            let progress = lease.progress();
            if let Some(offset) = progress.acknowledged() {
                draft.offsets.insert(lease.name.clone(), offset);
                draft.origins.push((lease.clone(), Origin::Acknowledged(progress.round)));
            }
        }
        draft
    }

    /// Tells the partitions that the group has these offsets now.
    pub(super) fn confirm(self) {
        for (lease, origin) in self.origins {
            let (mut progress, offset) = (lease.progress(), self.offsets[&lease.name].offset);
            match origin {
                Origin::Acknowledged(round) if progress.continues(round) => {
                    progress.handle_commit(offset)
                }
                // After a seek the stored offset says nothing about the new position.
                Origin::Acknowledged(_) => {}
                Origin::Chosen(moves) => progress.handle_choice(offset, moves),
            }
        }
    }
}

//! Which replica a partition is read from (KIP-392).

use std::time::Duration;

use tokio::time::Instant;

use crate::config::Address;

const DETOUR: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) enum Route {
    /// The leader, which may send us on to a follower in our rack.
    #[default]
    Leader,
    Follower {
        address: Address,
        until: Instant,
    },
    /// The leader, without telling it our rack. It would send us back to the follower that failed.
    Detour {
        until: Instant,
    },
}

impl Route {
    pub(super) fn detour(now: Instant) -> Self {
        Self::Detour { until: now + DETOUR }
    }

    pub(super) fn expire(&mut self, now: Instant) {
        if matches!(self, Self::Follower { until, .. } | Self::Detour { until } if *until <= now) {
            *self = Self::Leader;
        }
    }

    pub(super) fn follower(&self) -> Option<&Address> {
        if let Self::Follower { address, .. } = self { Some(address) } else { None }
    }

    pub(super) fn shuns_followers(&self) -> bool {
        matches!(self, Self::Detour { .. })
    }
}

//! Which replica a partition is read from (KIP-392), and what its failures lead to.

use std::time::Duration;

use tokio::time::Instant;

use crate::cluster::{FailureStreak, Leader, Pacer};
use crate::config::{Address, ClientConfig};
use crate::error::{Error, Recovery};

/// How long the leader stands in for a follower that has failed.
const FOLLOWER_BAN: Duration = Duration::from_secs(5);

#[derive(Default)]
enum ReadReplica {
    /// The leader, which may send us on to a follower in our rack.
    #[default]
    Leader,
    Follower {
        address: Address,
        until: Instant,
    },
    /// The leader, without telling it our rack. It would send us back to the follower that failed.
    LeaderOnly {
        until: Instant,
    },
}

#[derive(Default)]
pub(super) struct PartitionSource {
    leader: Option<Leader>,
    replica: ReadReplica,
    pub(super) pacer: Pacer,
    failures: FailureStreak,
    /// Since when the cluster has said that there is no such topic.
    unknown_since: Option<Instant>,
    pub(super) is_looking_up: bool,
    pub(super) last_served: Option<Instant>,
}

impl PartitionSource {
    pub(super) fn leader(&self) -> Option<&Leader> {
        self.leader.as_ref()
    }

    pub(super) fn follower(&self, now: Instant) -> Option<&Address> {
        match &self.replica {
            ReadReplica::Follower { address, until } if now < *until => Some(address),
            _ => None,
        }
    }

    pub(super) fn avoids_followers(&self, now: Instant) -> bool {
        matches!(self.replica, ReadReplica::LeaderOnly { until } if now < until)
    }

    pub(super) fn handle_leader(&mut self, leader: Option<Leader>) {
        if leader != self.leader {
            (self.leader, self.replica) = (leader, ReadReplica::Leader);
            self.pacer.reset();
        }
    }

    pub(super) fn handle_preferred_replica(&mut self, address: Address, until: Instant) {
        self.replica = ReadReplica::Follower { address, until };
    }

    pub(super) fn handle_follower_failure(&mut self, now: Instant) {
        self.replica = ReadReplica::LeaderOnly { until: now + FOLLOWER_BAN };
    }

    pub(super) fn handle_success(&mut self) {
        self.pacer.reset();
        self.failures.clear();
    }

    /// Backs off, and gives the error if the application is to hear of it. It hears of a transient
    /// one only if that lasts.
    pub(super) fn handle_failure(
        &mut self,
        now: Instant,
        config: &ClientConfig,
        error: Error,
    ) -> Option<Error> {
        self.pacer.fail(now, config.backoff);
        match error.is_transient() {
            true => self.failures.note(now, config.operation_timeout, error),
            false => Some(error),
        }
    }

    /// Takes in whether the cluster denies the topic. Gives that error each time that it has lasted.
    pub(super) fn handle_topic_error(
        &mut self,
        now: Instant,
        config: &ClientConfig,
        unknown: Option<&Error>,
    ) -> Option<Error> {
        self.unknown_since = unknown.map(|_| self.unknown_since.unwrap_or(now));
        self.unknown_since.take_if(|since| now >= *since + config.unknown_topic_timeout)?;
        unknown.map(|error| error.clone().with_recovery(Recovery::Fix))
    }
}

//! What a member keeps under both protocols: who it is, what it wants, and its session.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::reconciliation::Reconciliation;
use crate::cluster::Pacer;
use crate::config::{Backoff, ConsumerConfig};
use crate::record::GroupIdentity;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::consumer) enum Intent {
    Stay,
    /// Revoke the partitions, so that the group hands them on at once.
    Leave,
    /// Revoke the partitions, but keep the place for a successor with the same instance id.
    LeaveTemporarily,
}

#[derive(Debug)]
pub(super) struct Member {
    pub(super) identity: GroupIdentity,
    pub(super) intent: Intent,
    pub(super) topics: BTreeSet<Arc<str>>,
    pub(super) partitions: Reconciliation,
    pacer: Pacer,
    backoff: Backoff,
    heartbeat_interval: Duration,
    next_heartbeat: Instant,
    /// When the latest request was sent that the coordinator took as a sign of life.
    session_start: Instant,
    session_timeout: Duration,
}

impl Member {
    pub(super) fn new(
        now: Instant,
        config: &ConsumerConfig,
        backoff: Backoff,
        topics: BTreeSet<Arc<str>>,
    ) -> Self {
        let outside = GroupIdentity::outside(config.group.clone().unwrap_or_default());
        Self {
            identity: GroupIdentity { instance_id: config.instance_id.clone(), ..outside },
            intent: Intent::Stay,
            topics,
            partitions: Reconciliation::default(),
            pacer: Pacer::default(),
            backoff,
            heartbeat_interval: config.heartbeat_interval(),
            next_heartbeat: now,
            session_start: now,
            session_timeout: config.session_timeout,
        }
    }

    /// When the coordinator, hearing nothing, may give our partitions to others.
    pub(super) fn session_ends(&self) -> Option<Instant> {
        self.partitions.owns_or_will_own().then(|| self.session_start + self.session_timeout)
    }

    pub(super) fn session_has_ended(&self, now: Instant) -> bool {
        let has_ended = self.session_ends().is_some_and(|end| now >= end);
        if has_ended {
            tracing::warn!("no heartbeat got through for a whole session");
        }
        has_ended
    }

    /// The session counts from when the request was `sent`, as the reply may have been long on its way.
    pub(super) fn renew_session(&mut self, now: Instant, sent: Instant) {
        self.session_start = self.session_start.max(sent);
        self.put_off_heartbeat(now);
        self.pacer.reset();
    }

    pub(super) fn lose_generation(&mut self) {
        self.identity.generation = -1;
        self.partitions.lose_all();
    }

    /// Follows the broker's wish, but never so slowly that our own session would end in between.
    pub(super) fn set_heartbeat_interval(&mut self, interval: Duration) {
        self.heartbeat_interval = interval.min(self.session_timeout / 3);
    }

    pub(super) fn hasten_heartbeat(&mut self, now: Instant) {
        self.next_heartbeat = now;
    }

    pub(super) fn put_off_heartbeat(&mut self, now: Instant) {
        self.next_heartbeat = now + self.heartbeat_interval;
    }

    /// When a heartbeat can go, which may be in the past.
    pub(super) fn heartbeat_due(&self, now: Instant) -> Instant {
        self.backs_off_until(now).map_or(self.next_heartbeat, |end| end.max(self.next_heartbeat))
    }

    pub(super) fn back_off(&mut self, now: Instant) {
        self.pacer.fail(now, self.backoff);
    }

    pub(super) fn backs_off_until(&self, now: Instant) -> Option<Instant> {
        self.pacer.wake_at(now)
    }
}

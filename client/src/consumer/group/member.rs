//! What the two group protocols have in common.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::ownership::Ownership;
use super::subscription::Catalog;
use crate::cluster::{Lane, Pacer};
use crate::config::{Backoff, ConsumerConfig};
use crate::error::Result;
use crate::record::GroupIdentity;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Intent {
    Stay,
    /// Give up the partitions, so that the group hands them on at once.
    Leave,
    /// Give up the partitions, but keep the place for a successor with the same instance id.
    StepOut,
}

#[derive(Debug)]
pub(super) struct Member {
    pub(super) identity: GroupIdentity,
    pub(super) intent: Intent,
    pub(super) topics: BTreeSet<Arc<str>>,
    pub(super) ownership: Ownership,
    pacer: Pacer,
    backoff: Backoff,
    heartbeat_interval: Duration,
    next_heartbeat: Instant,
    /// When the latest request was sent that the coordinator took as a sign of life.
    heard: Instant,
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
            ownership: Ownership::default(),
            pacer: Pacer::default(),
            backoff,
            heartbeat_interval: config.heartbeat_interval(),
            next_heartbeat: now,
            heard: now,
            session_timeout: config.session_timeout,
        }
    }

    /// When the coordinator, hearing nothing, may give our partitions to others.
    pub(super) fn session_ends(&self) -> Option<Instant> {
        self.ownership.has_stake().then(|| self.heard + self.session_timeout)
    }

    pub(super) fn session_has_ended(&self, now: Instant) -> bool {
        let has_ended = self.session_ends().is_some_and(|end| now >= end);
        if has_ended {
            tracing::warn!("no heartbeat got through for a whole session");
        }
        has_ended
    }

    /// The session counts from when the request was `sent`, as the reply may have been long on its way.
    pub(super) fn confirm(&mut self, now: Instant, sent: Instant) {
        self.heard = self.heard.max(sent);
        self.put_off_heartbeat(now);
        self.pacer.reset();
    }

    pub(super) fn lose_generation(&mut self) {
        self.identity.generation = -1;
        self.ownership.lose_all();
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

/// The connections of a member. A join can wait for minutes, and must not hold up a leave.
#[derive(Clone)]
pub(super) struct Lanes {
    pub(super) heartbeats: Lane,
    pub(super) joins: Lane,
    pub(super) config: Arc<ConsumerConfig>,
}

/// A group protocol as a state machine, and the one function that does its I/O.
pub(super) trait Membership: Send + 'static {
    type Request: Send + 'static;
    type Reply: Send + 'static;

    fn new(member: Member, config: &ConsumerConfig) -> Self;

    fn member(&mut self) -> &mut Member;

    /// Acts on the time and on any change to the member, and gives the next request to send.
    fn poll_request(&mut self, now: Instant) -> Option<Self::Request>;

    /// A transient error has been dealt with, and is only for the record. Any other ends the consumer.
    fn handle_reply(&mut self, now: Instant, sent: Instant, reply: Self::Reply) -> Result<()>;

    fn handle_catalog(&mut self, catalog: &Catalog);

    /// The topics of other members that it must watch.
    fn watched_topics(&self) -> Vec<Arc<str>>;

    /// Whether it needs metadata sooner than usual.
    fn lacks_metadata(&self) -> bool;

    /// Whether it has its assignment, and knows of no rebalance.
    fn is_stable(&self) -> bool;

    fn has_left(&self) -> bool;

    fn wake_at(&self, now: Instant) -> Option<Instant>;

    fn send(
        lanes: Lanes,
        request: Self::Request,
    ) -> impl Future<Output = Self::Reply> + Send + 'static;
}

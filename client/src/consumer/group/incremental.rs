//! The consumer group protocol (KIP-848).
//!
//! There is one request, the heartbeat, and the coordinator assigns. A reply names the member's
//! partitions. The member gives up and takes on what differs, then says what it has, and only then
//! does the coordinator offer what it gave up to another. No member waits for the whole group.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use tokio::time::Instant;
use uuid::Uuid;

use super::member::{Intent, Lanes, Member, Membership};
use super::ownership::PartitionSet;
use super::subscription::Catalog;
use crate::cluster::{ANY_VERSION, Target, TopicId};
use crate::config::millis;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::record::{GroupIdentity, TopicPartition};
use crate::task::earliest;
use crate::wire::call::{text, topic_name};

/// The epochs that a member sends in place of its own.
const JOIN: i32 = 0;
const LEAVE: i32 = -1;
const STEP_OUT: i32 = -2;

type Assignment = BTreeMap<TopicId, Vec<i32>>;

/// Every heartbeat says everything, so that none depends on an earlier one having arrived.
pub(super) struct Heartbeat {
    identity: GroupIdentity,
    topics: BTreeSet<Arc<str>>,
    held: Assignment,
}

pub(super) struct Answer {
    epoch: i32,
    interval: Duration,
    assignment: Option<Assignment>,
}

pub(super) struct Incremental {
    member: Member,
    /// `None` until the coordinator has named one.
    assignment: Option<Assignment>,
    /// What the coordinator is told that we have.
    held: Assignment,
    names: HashMap<TopicId, Arc<str>>,
    told_topics: BTreeSet<Arc<str>>,
    heartbeat_out: bool,
    /// The reply that is due belongs to a membership that has since been given up.
    reply_is_stale: bool,
    /// Whether the coordinator may know of us.
    is_known: bool,
}

impl Incremental {
    pub(super) fn new(mut member: Member) -> Self {
        member.identity.member_id = Uuid::from_u128(fastrand::u128(..)).to_string();
        Self {
            member,
            assignment: None,
            held: Assignment::new(),
            names: HashMap::new(),
            told_topics: BTreeSet::new(),
            heartbeat_out: false,
            reply_is_stale: false,
            is_known: false,
        }
    }

    /// The part of the assignment whose topics we know by name.
    fn named(&self) -> impl Iterator<Item = (TopicId, &Arc<str>, &Vec<i32>)> {
        self.assignment
            .iter()
            .flatten()
            .filter_map(|(id, partitions)| Some((*id, self.names.get(id)?, partitions)))
    }

    fn reconcile(&mut self, now: Instant) {
        let names = self.named().flat_map(|(_, topic, partitions)| {
            partitions.iter().map(move |index| TopicPartition::of(topic, *index))
        });
        let target = names.collect();
        self.member.ownership.aim_at(target);
        if self.member.ownership.is_settled() {
            let held = self.named().map(|(id, _, partitions)| (id, partitions.clone())).collect();
            if held != self.held {
                // Another member is waiting for what we gave up.
                (self.held, self.member.next_heartbeat) = (held, now);
            }
        }
        if self.told_topics != self.member.topics {
            self.member.next_heartbeat = now;
        }
    }

    fn start_over(&mut self, now: Instant) {
        (self.assignment, self.held) = (None, Assignment::new());
        (self.member.identity.generation, self.member.next_heartbeat) = (-1, now);
        self.reply_is_stale = self.heartbeat_out;
        self.member.ownership.lose_all();
    }

    fn can_send(&self) -> bool {
        let is_member = self.member.identity.generation > JOIN;
        let can_join = self.member.intent == Intent::Stay
            && self.member.ownership.is_settled()
            && !self.member.topics.is_empty();
        !self.heartbeat_out && (is_member || can_join)
    }

    fn heartbeat(&mut self, epoch: i32) -> Heartbeat {
        (self.heartbeat_out, self.is_known) = (true, epoch >= JOIN);
        self.told_topics = self.member.topics.clone();
        let identity = GroupIdentity { generation: epoch, ..self.member.identity.clone() };
        Heartbeat { identity, topics: self.member.topics.clone(), held: self.held.clone() }
    }
}

impl Membership for Incremental {
    type Request = Heartbeat;
    type Reply = Result<Answer>;

    fn member(&mut self) -> &mut Member {
        &mut self.member
    }

    fn poll_request(&mut self, now: Instant) -> Option<Heartbeat> {
        if self.member.session_ends().is_some_and(|end| now >= end) {
            tracing::warn!("no heartbeat got through for a whole session");
            self.start_over(now);
        }
        if self.member.intent == Intent::Stay {
            self.reconcile(now);
        } else {
            self.member.ownership.aim_at(PartitionSet::new());
            if self.member.ownership.is_settled() && self.is_known && !self.heartbeat_out {
                let steps_out = self.member.intent == Intent::StepOut
                    && self.member.identity.instance_id.is_some();
                let farewell = self.heartbeat(if steps_out { STEP_OUT } else { LEAVE });
                self.start_over(now);
                return Some(farewell);
            }
        }
        (self.can_send() && now >= self.member.heartbeat_due(now))
            .then(|| self.heartbeat(self.member.identity.generation.max(JOIN)))
    }

    fn handle_reply(&mut self, now: Instant, reply: Result<Answer>) -> Result<()> {
        self.heartbeat_out = false;
        if std::mem::take(&mut self.reply_is_stale) {
            return Ok(());
        }
        let error = match reply {
            Ok(answer) => {
                self.member.identity.generation = answer.epoch;
                self.member.confirm(now, answer.interval);
                self.assignment = answer.assignment.or(self.assignment.take());
                return Ok(());
            }
            Err(error) => error,
        };
        self.member.pacer.fail(now, self.member.backoff);
        match error.code() {
            Some(code @ (ErrorCode::FENCED_MEMBER_EPOCH | ErrorCode::UNKNOWN_MEMBER_ID)) => {
                tracing::warn!(%code, "the group has gone on without this member");
                self.start_over(now);
                Ok(())
            }
            // A predecessor that was killed keeps the instance id until its session ends.
            Some(ErrorCode::UNRELEASED_INSTANCE_ID) => {
                Err(Error::timeout(format!("{error}; waiting for that member's session to end")))
            }
            _ if error.kind() == ErrorKind::Unsupported => {
                Err(error.context("group.protocol=consumer needs a cluster of Kafka 4.0 or later with that protocol enabled"))
            }
            _ => Err(error),
        }
    }

    fn handle_catalog(&mut self, catalog: &Catalog) {
        let assigned = self.assignment.as_ref();
        self.names.retain(|id, _| assigned.is_some_and(|assigned| assigned.contains_key(id)));
        self.names.extend(catalog.existing().map(|topic| (topic.id, topic.name.clone())));
    }

    fn watched_topics(&self) -> Vec<Arc<str>> {
        Vec::new()
    }

    fn lacks_metadata(&self) -> bool {
        self.assignment.iter().flatten().any(|(id, _)| !self.names.contains_key(id))
    }

    fn is_stable(&self) -> bool {
        self.member.topics.is_empty() || self.assignment.as_ref() == Some(&self.held)
    }

    fn has_left(&self) -> bool {
        !self.is_known && !self.heartbeat_out
    }

    fn wake_at(&self, now: Instant) -> Option<Instant> {
        earliest([
            self.can_send().then(|| self.member.heartbeat_due(now)),
            self.member.session_ends(),
        ])
    }

    async fn send(lanes: Lanes, heartbeat: Heartbeat) -> Result<Answer> {
        let Heartbeat { identity, topics, held } = heartbeat;
        let held = held.into_iter().map(|(id, partitions)| {
            TopicPartitions::default()
                .with_topic_id(Uuid::from_u128(id))
                .with_partitions(partitions)
        });
        let request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(text(&identity.group))
            .with_member_id(text(&identity.member_id))
            .with_member_epoch(identity.generation)
            .with_instance_id(identity.instance_id.as_deref().map(text))
            .with_rack_id(lanes.config.rack.as_deref().map(text))
            .with_rebalance_timeout_ms(millis(lanes.config.max_poll_interval))
            .with_subscribed_topic_names(Some(
                topics.iter().map(|topic| topic_name(topic)).collect(),
            ))
            .with_server_assignor(lanes.config.remote_assignor.as_deref().map(text))
            .with_topic_partitions(Some(held.collect()));
        let (lane, target) = (&lanes.heartbeats, Target::group(&identity.group));
        let attempt = || lane.call(&target, ANY_VERSION, |_| request.clone(), read);
        if identity.generation < JOIN { lane.cluster.retry(attempt).await } else { attempt().await }
    }
}

fn read(reply: ConsumerGroupHeartbeatResponse) -> Result<Answer> {
    Error::check_explained(reply.error_code, reply.error_message.as_deref())?;
    let assignment = reply.assignment.map(|assignment| {
        let topics = assignment.topic_partitions.into_iter();
        topics
            .map(|topic| {
                (
                    topic.topic_id.as_u128(),
                    BTreeSet::from_iter(topic.partitions).into_iter().collect(),
                )
            })
            .collect()
    });
    let interval = Duration::from_millis(reply.heartbeat_interval_ms.max(10).unsigned_abs().into());
    Ok(Answer { epoch: reply.member_epoch, interval, assignment })
}

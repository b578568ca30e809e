//! A member's requests on the wire, and the look-ups that go with them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse, DescribeGroupsRequest, DescribeGroupsResponse,
    HeartbeatRequest, HeartbeatResponse, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest,
    LeaveGroupResponse, SyncGroupRequest, SyncGroupResponse, consumer_group_describe_response,
};
use uuid::Uuid;

use super::assignor;
use super::messages::{
    ClassicAssignment, ConsumerHeartbeat, ConsumerHeartbeatReply, Generation, GroupReply,
    GroupRequest, JoinedMember, PartitionCounts, PartitionIdSet, PartitionSet,
};
use crate::cluster::{ANY_VERSION, Cluster, Lane, Target, check_topic_name};
use crate::config::{Assignor, ConsumerConfig, millis};
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::record::GroupIdentity;
use crate::wire::call::{text, topic_name};
use crate::wire::consumer_protocol::{
    MemberSubscription, PROTOCOL_TYPE, decode_assignment, encode_assignment,
};

/// Beyond the time that the coordinator may hold a join.
const JOIN_MARGIN: Duration = Duration::from_secs(5);

/// Keeps a broker that asks for no pause at all from causing a busy loop.
const SHORTEST_INTERVAL_MS: i32 = 10;

/// A member's connections to its coordinator.
pub(in crate::consumer) struct CoordinatorClient {
    cluster: Arc<Cluster>,
    config: ConsumerConfig,
    coordinator: Target,
    heartbeats: Lane,
    /// A join can wait for minutes, and must not hold up a heartbeat or a leave.
    joins: Lane,
}

/// A group, as DescribeGroups shows it.
enum ClassicGroup {
    /// What each member joined with, and what it was assigned.
    Stable(Vec<(MemberSubscription, PartitionSet)>),
    Rebalancing,
    /// It has migrated to KIP-848.
    NotFound,
}

impl CoordinatorClient {
    pub(in crate::consumer) fn new(cluster: &Arc<Cluster>, config: &ConsumerConfig) -> Arc<Self> {
        let heartbeat_timeout = cluster.config().request_timeout.min(config.session_timeout);
        Arc::new(Self {
            cluster: cluster.clone(),
            config: config.clone(),
            coordinator: Target::group(config.group.as_deref().unwrap_or_default()),
            heartbeats: cluster.lane().with_timeout(heartbeat_timeout),
            joins: cluster.lane(),
        })
    }

    pub(in crate::consumer) async fn send(self: Arc<Self>, request: GroupRequest) -> GroupReply {
        match request {
            GroupRequest::JoinGroup(identity, subscription) => {
                match self.join(&identity, &subscription).await {
                    Ok(reply) => read_join(&identity, reply),
                    Err(error) => GroupReply::JoinGroup(None, Err(error)),
                }
            }
            GroupRequest::SyncGroup(identity, generation) => {
                GroupReply::SyncGroup(self.get_assignment(&identity, generation).await)
            }
            GroupRequest::Heartbeat(identity) => {
                let result = self.heartbeat(&identity).await;
                GroupReply::Heartbeat(identity, result)
            }
            GroupRequest::LeaveGroup(identity) => {
                GroupReply::LeaveGroup(self.cluster.retry(|| self.leave(&identity)).await)
            }
            GroupRequest::ConsumerGroupHeartbeat(heartbeat) => {
                GroupReply::ConsumerGroupHeartbeat(self.consumer_heartbeat(heartbeat).await)
            }
        }
    }

    /// Waits for the reply to a JoinGroup or SyncGroup, which the coordinator may hold for a whole
    /// rebalance.
    ///
    /// A request that is held looks like one that was lost, or that went to a broker that hangs. Our
    /// heartbeats would make the group wait for that one, so it is sent again, which takes the place
    /// of the first. Each wait is twice the last, as every attempt leaves the broker a dead connection.
    async fn wait_out<T, F>(&self, attempt: impl Fn(Lane) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let (mut lane, longest) = (self.joins.clone(), self.config.max_poll_interval + JOIN_MARGIN);
        let is_silence =
            |error: &Error| error.kind() == ErrorKind::Timeout && error.maybe_written();
        loop {
            match attempt(lane.clone()).await {
                Err(error) if is_silence(&error) && lane.timeout < longest => {
                    tracing::info!(%error, "the rebalance is not over, so the member asks again");
                    lane.timeout = longest.min(lane.timeout * 2);
                }
                result => return result,
            }
        }
    }

    async fn join(
        &self,
        identity: &GroupIdentity,
        subscription: &MemberSubscription,
    ) -> Result<JoinGroupResponse> {
        let protocols = self.config.assignors.iter().map(|assignor| {
            let rack = self.config.rack.as_deref();
            let metadata = match assignor {
                Assignor::Sticky => subscription.encode_for_eager_sticky(rack),
                _ => subscription.encode(*assignor == Assignor::CooperativeSticky, rack),
            };
            Ok(JoinGroupRequestProtocol::default()
                .with_name(text(assignor.name()))
                .with_metadata(metadata?))
        });
        let request = &JoinGroupRequest::default()
            .with_group_id(text(&identity.group))
            .with_member_id(text(&identity.member_id))
            .with_group_instance_id(identity.instance_id.as_deref().map(text))
            .with_session_timeout_ms(millis(self.config.session_timeout))
            .with_rebalance_timeout_ms(millis(self.config.max_poll_interval))
            .with_protocol_type(text(PROTOCOL_TYPE))
            .with_protocols(protocols.collect::<Result<_>>()?);
        let read = |reply: JoinGroupResponse| match ErrorCode::new(reply.error_code) {
            ErrorCode::NONE | ErrorCode::MEMBER_ID_REQUIRED => Ok(reply),
            code => Err(Error::refused(code, None)),
        };
        let oldest = if identity.instance_id.is_some() { 5 } else { 1 };
        self.wait_out(|lane| async move {
            lane.call(&self.coordinator, oldest..=i16::MAX, |_| request.clone(), read).await
        })
        .await
    }

    /// Syncs. The leader assigns first, and some members look at the group afterwards.
    async fn get_assignment(
        &self,
        identity: &GroupIdentity,
        mut generation: Generation,
    ) -> Result<ClassicAssignment> {
        let leads = !generation.members.is_empty();
        let (assignments, partition_counts) =
            if leads { self.assign(&mut generation).await? } else { Default::default() };
        let partitions = self.sync(identity, &generation.assignor, &assignments).await?;
        let mut ours = ClassicAssignment { partitions, partition_counts, ..Default::default() };

        if generation.may_inherit && !leads {
            match self.cluster.retry(|| self.check_inherited(&identity.group)).await {
                Ok(checked) => (ours.partition_counts, ours.is_outdated) = checked,
                Err(error) if error.is_transient() => return Err(error),
                Err(error) => tracing::warn!(%error, "partitions that were added may go unread"),
            }
        }
        // A consumer that ends must not take the first part of its assignment for the whole.
        let is_cooperative = generation.assignor == Assignor::CooperativeSticky.name();
        if self.config.stop_at.is_some() && (is_cooperative || !generation.has_leader) {
            ours.is_partial = self.cluster.retry(|| self.awaits_rebalance(identity)).await?;
        }
        Ok(ours)
    }

    /// Every member's assignment, and the partition counts that it rests on.
    async fn assign(
        &self,
        Generation { assignor, members, .. }: &mut Generation,
    ) -> Result<(Vec<SyncGroupRequestAssignment>, PartitionCounts)> {
        let chosen = self.config.assignors.iter().find(|offered| offered.name() == assignor);
        let chosen = *chosen.ok_or_else(|| {
            Error::protocol(format!(
                "the group chose the assignor {assignor:?}, which was not offered"
            ))
        })?;
        // Static members come first and by instance id, so that a restart does not shuffle the order.
        members.sort_by_cached_key(|member| {
            (member.instance_id.is_none(), member.instance_id.clone(), member.member_id.clone())
        });
        let read = |JoinedMember { member_id, subscription, .. }: &JoinedMember| {
            let decoded = MemberSubscription::decode(subscription, &self.cluster.config().limits);
            decoded.unwrap_or_else(|error| {
                tracing::warn!(member_id, %error, "an unreadable subscription gets no partitions");
                MemberSubscription::default()
            })
        };
        let subscriptions: Vec<_> = members.iter().map(read).collect();
        let counts = self.partition_counts(subscriptions.iter()).await?;
        let assigned = members.iter().zip(assignor::assign(chosen, &subscriptions, &counts));
        let assignments = assigned.map(|(member, partitions)| {
            Ok(SyncGroupRequestAssignment::default()
                .with_member_id(text(&member.member_id))
                .with_assignment(encode_assignment(&partitions)?))
        });
        Ok((assignments.collect::<Result<_>>()?, counts))
    }

    /// A topic that this member may not see counts as missing.
    async fn partition_counts(
        &self,
        subscriptions: impl Iterator<Item = &MemberSubscription>,
    ) -> Result<PartitionCounts> {
        let names: BTreeSet<_> = subscriptions.flat_map(|joined| joined.topics.clone()).collect();
        let names: Vec<_> =
            names.into_iter().filter(|name| check_topic_name(name).is_ok()).collect();
        let topics = self.cluster.refresh(Some(&names), false).await?;
        let count = |name: &Arc<str>| match topics.get(name) {
            Some(Ok(topic)) => topic.partitions.len(),
            _ => 0,
        };
        Ok(names.iter().map(|name| (name.clone(), count(name))).collect())
    }

    async fn sync(
        &self,
        identity: &GroupIdentity,
        assignor: &str,
        assignments: &[SyncGroupRequestAssignment],
    ) -> Result<PartitionSet> {
        let build = |version| {
            SyncGroupRequest::default()
                .with_group_id(text(&identity.group))
                .with_member_id(text(&identity.member_id))
                .with_group_instance_id(identity.instance_id.as_deref().map(text))
                .with_generation_id(identity.generation)
                .with_protocol_type((version >= 5).then(|| text(PROTOCOL_TYPE)))
                .with_protocol_name((version >= 5).then(|| text(assignor)))
                .with_assignments(assignments.to_vec())
        };
        let read = |reply: SyncGroupResponse| {
            Error::check(reply.error_code)?;
            decode_assignment(&reply.assignment, &self.cluster.config().limits)
        };
        self.wait_out(
            |lane| async move { lane.call(&self.coordinator, ANY_VERSION, build, read).await },
        )
        .await
    }

    /// The partition counts of the group's topics, and whether its assignment was made for others.
    ///
    /// Nobody else may know. If the predecessor led, nobody has watched the topics since. If it did
    /// not, the leader never hears what the successor subscribes to.
    async fn check_inherited(&self, group: &str) -> Result<(PartitionCounts, bool)> {
        let ClassicGroup::Stable(members) = self.describe(group).await? else {
            return Ok(Default::default());
        };
        let counts = self.partition_counts(members.iter().map(|(joined, _)| joined)).await?;
        let mut assigned = PartitionCounts::new();
        for partition in members.iter().flat_map(|(_, partitions)| partitions) {
            *assigned.entry(partition.topic.clone()).or_default() += 1;
        }
        // A topic that seems missing may only be hidden from this member.
        let differs =
            |(topic, count): (_, &usize)| *count > 0 && assigned.get(topic) != Some(count);
        let is_outdated = counts.iter().any(differs);
        Ok((counts, is_outdated))
    }

    /// Whether a rebalance is under way, or will be when some member has revoked what it must.
    async fn awaits_rebalance(&self, identity: &GroupIdentity) -> Result<bool> {
        Ok(match self.describe(&identity.group).await? {
            ClassicGroup::Stable(members) => {
                members.iter().any(|(joined, assigned)| !joined.owned.is_subset(assigned))
            }
            ClassicGroup::Rebalancing => true,
            ClassicGroup::NotFound => !self.has_target_assignment(identity).await?,
        })
    }

    async fn describe(&self, group: &str) -> Result<ClassicGroup> {
        let limits = &self.cluster.config().limits;
        let read = |reply: DescribeGroupsResponse| {
            let group = reply.groups.into_iter().next();
            let group = group.ok_or_else(|| Error::protocol("the reply describes no group"))?;
            let members = group.members.iter().map(|member| {
                let joined = MemberSubscription::decode(&member.member_metadata, limits);
                let assigned = decode_assignment(&member.member_assignment, limits);
                (joined.unwrap_or_default(), assigned.unwrap_or_default())
            });
            match (ErrorCode::new(group.error_code), &*group.group_state) {
                (ErrorCode::NONE, "Stable") => Ok(ClassicGroup::Stable(members.collect())),
                // The second is how brokers say so before version 6.
                (ErrorCode::GROUP_ID_NOT_FOUND, _) | (ErrorCode::NONE, "Dead") => {
                    Ok(ClassicGroup::NotFound)
                }
                (ErrorCode::NONE, _) => Ok(ClassicGroup::Rebalancing),
                (code, _) => Err(Error::refused(code, group.error_message.as_deref())),
            }
        };
        let request = DescribeGroupsRequest::default().with_groups(vec![text(group)]);
        self.joins.call(&self.coordinator, ANY_VERSION, |_| request, read).await
    }

    async fn heartbeat(&self, identity: &GroupIdentity) -> Result<()> {
        let request = HeartbeatRequest::default()
            .with_group_id(text(&identity.group))
            .with_member_id(text(&identity.member_id))
            .with_group_instance_id(identity.instance_id.as_deref().map(text))
            .with_generation_id(identity.generation);
        let read = |reply: HeartbeatResponse| Error::check(reply.error_code);
        self.heartbeats.call(&self.coordinator, ANY_VERSION, |_| request, read).await
    }

    async fn leave(&self, identity: &GroupIdentity) -> Result<()> {
        let member = MemberIdentity::default()
            .with_member_id(text(&identity.member_id))
            .with_group_instance_id(identity.instance_id.as_deref().map(text));
        let request = LeaveGroupRequest::default().with_group_id(text(&identity.group));
        let build = |version| match version {
            ..3 => request.with_member_id(member.member_id),
            _ => request.with_members(vec![member]),
        };
        // An error for the member itself only says that it is out already.
        let read = |reply: LeaveGroupResponse| match ErrorCode::new(reply.error_code) {
            ErrorCode::UNKNOWN_MEMBER_ID => Ok(()),
            _ => Error::check(reply.error_code),
        };
        self.heartbeats.call(&self.coordinator, ANY_VERSION, build, read).await
    }

    async fn consumer_heartbeat(
        &self,
        heartbeat: ConsumerHeartbeat,
    ) -> Result<ConsumerHeartbeatReply> {
        let ConsumerHeartbeat { identity, topics, owned, asks_if_complete } = heartbeat;
        let request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(text(&identity.group))
            .with_member_id(text(&identity.member_id))
            .with_member_epoch(identity.generation)
            .with_instance_id(identity.instance_id.as_deref().map(text))
            .with_rack_id(self.config.rack.as_deref().map(text))
            .with_rebalance_timeout_ms(millis(self.config.max_poll_interval))
            .with_subscribed_topic_names(Some(
                topics.iter().map(|topic| topic_name(topic)).collect(),
            ))
            .with_server_assignor(self.config.remote_assignor.as_deref().map(text))
            .with_topic_partitions(Some(nest(&owned)));
        let read = |reply: ConsumerGroupHeartbeatResponse| {
            Error::check_explained(reply.error_code, reply.error_message.as_deref())?;
            let interval = reply.heartbeat_interval_ms.max(SHORTEST_INTERVAL_MS).unsigned_abs();
            Ok(ConsumerHeartbeatReply {
                epoch: reply.member_epoch,
                interval: Duration::from_millis(interval.into()),
                assignment: reply.assignment.map(|assignment| {
                    flatten(
                        assignment.topic_partitions.into_iter().map(|t| (t.topic_id, t.partitions)),
                    )
                }),
                is_complete: false,
            })
        };
        let mut reply =
            self.heartbeats.call(&self.coordinator, ANY_VERSION, |_| request, read).await?;
        if asks_if_complete {
            let identity = GroupIdentity { generation: reply.epoch, ..identity };
            reply.is_complete = match self.has_target_assignment(&identity).await {
                Err(error) if error.is_transient() => false,
                verdict => verdict?,
            };
        }
        Ok(reply)
    }

    /// Whether the coordinator has computed the target assignment for the group as it is now, and has
    /// given this member all of its part.
    async fn has_target_assignment(&self, identity: &GroupIdentity) -> Result<bool> {
        let request =
            ConsumerGroupDescribeRequest::default().with_group_ids(vec![text(&identity.group)]);
        let partitions = |assignment: consumer_group_describe_response::Assignment| {
            flatten(assignment.topic_partitions.into_iter().map(|t| (t.topic_id, t.partitions)))
        };
        let read = |reply: ConsumerGroupDescribeResponse| {
            let Some(group) = reply.groups.into_iter().next() else { return Ok(false) };
            Error::check_explained(group.error_code, group.error_message.as_deref())?;
            let ours =
                group.members.into_iter().find(|member| *member.member_id == identity.member_id);
            Ok([group.group_epoch, group.assignment_epoch] == [identity.generation; 2]
                && ours.is_some_and(|ours| {
                    partitions(ours.assignment) == partitions(ours.target_assignment)
                }))
        };
        match self.heartbeats.call(&self.coordinator, ANY_VERSION, |_| request, read).await {
            // It has become classic or was deleted, and the next heartbeat will say so.
            Err(error) if error.is(ErrorCode::GROUP_ID_NOT_FOUND) => Ok(false),
            result => result,
        }
    }
}

fn read_join(identity: &GroupIdentity, reply: JoinGroupResponse) -> GroupReply {
    // A static leader that returns learns the members, but the assignment stands (KIP-814).
    let members = reply.members.into_iter().filter(|_| !reply.skip_assignment);
    let members = members.map(|member| JoinedMember {
        member_id: member.member_id.to_string(),
        instance_id: member.group_instance_id.map(|id| id.to_string()),
        subscription: member.metadata,
    });
    let generation = Generation {
        id: reply.generation_id,
        assignor: reply.protocol_name.as_deref().unwrap_or_default().to_owned(),
        members: members.collect(),
        has_leader: !reply.leader.is_empty(),
        may_inherit: identity.instance_id.is_some() && identity.generation < 0,
    };
    let member_id = Some(reply.member_id.to_string()).filter(|id| !id.is_empty());
    GroupReply::JoinGroup(member_id, Error::check(reply.error_code).map(|()| generation))
}

fn flatten(topics: impl Iterator<Item = (Uuid, Vec<i32>)>) -> PartitionIdSet {
    topics
        .flat_map(|(id, indexes)| indexes.into_iter().map(move |index| (id.as_u128(), index)))
        .collect()
}

fn nest(partitions: &PartitionIdSet) -> Vec<TopicPartitions> {
    let mut topics = BTreeMap::<_, Vec<i32>>::new();
    for (id, index) in partitions {
        topics.entry(Uuid::from_u128(*id)).or_default().push(*index);
    }
    let topic =
        |(id, indexes)| TopicPartitions::default().with_topic_id(id).with_partitions(indexes);
    topics.into_iter().map(topic).collect()
}

//! The classic protocol's requests on the wire, and the leader's work between them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    DescribeGroupsRequest, DescribeGroupsResponse, HeartbeatRequest, JoinGroupRequest,
    JoinGroupResponse, LeaveGroupRequest, LeaveGroupResponse, SyncGroupRequest, SyncGroupResponse,
};

use super::assignor;
use super::{Peer, Reply, Request, Round, Share};
use crate::cluster::{ANY_VERSION, Lane, Target, check_topic_name};
use crate::config::{Assignor, millis};
use crate::consumer::group::incremental::has_target_assignment;
use crate::consumer::group::member::Lanes;
use crate::consumer::group::ownership::PartitionSet;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::record::GroupIdentity;
use crate::wire::call::text;
use crate::wire::consumer_protocol::{
    MemberSubscription, PROTOCOL_TYPE, decode_assignment, encode_assignment,
};

pub(super) async fn send(lanes: Lanes, request: Request) -> Reply {
    match request {
        Request::Join(identity, subscription) => {
            let mut member_id = None;
            let joined = join(&lanes, &identity, &subscription, &mut member_id).await;
            Reply::Join(member_id, joined)
        }
        Request::Sync(identity, round) => Reply::Sync(sync(&lanes, &identity, round).await),
        Request::Heartbeat(identity) => {
            let result = heartbeat(&lanes, &identity).await;
            Reply::Heartbeat(identity, result)
        }
        Request::Leave(identity) => {
            Reply::Leave(lanes.heartbeats.cluster.retry(|| leave(&lanes, &identity)).await)
        }
    }
}

/// Waits for the reply to a JoinGroup or SyncGroup, which the coordinator may hold for a whole
/// rebalance.
///
/// A request that is held looks like one that was lost, or that went to a broker that hangs. Our
/// heartbeats would make the group wait for that one, so it is sent again, which takes the place of
/// the first. Each wait is twice the last, as every attempt leaves the broker a dead connection.
async fn wait_out<T, F>(joins: &Lane, mut attempt: impl FnMut(Lane) -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let mut patience = joins.cluster.config().request_timeout;
    loop {
        let is_silence =
            |error: &Error| error.kind() == ErrorKind::Timeout && error.maybe_written();
        match attempt(joins.clone().with_timeout(patience)).await {
            Err(error) if is_silence(&error) && patience < joins.timeout => {
                tracing::info!(%error, "the rebalance is not over, so the member asks again");
                patience = joins.timeout.min(patience * 2);
            }
            result => return result,
        }
    }
}

async fn join(
    lanes: &Lanes,
    identity: &GroupIdentity,
    subscription: &MemberSubscription,
    member_id: &mut Option<String>,
) -> Result<(i32, Round)> {
    let protocols = lanes.config.assignors.iter().map(|assignor| {
        let is_sticky = *assignor == Assignor::CooperativeSticky;
        Ok(JoinGroupRequestProtocol::default()
            .with_name(text(assignor.name()))
            .with_metadata(subscription.encode(is_sticky, lanes.config.rack.as_deref())?))
    });
    let request = &JoinGroupRequest::default()
        .with_group_id(text(&identity.group))
        .with_member_id(text(&identity.member_id))
        .with_group_instance_id(identity.instance_id.as_deref().map(text))
        .with_session_timeout_ms(millis(lanes.config.session_timeout))
        .with_rebalance_timeout_ms(millis(lanes.config.max_poll_interval))
        .with_protocol_type(text(PROTOCOL_TYPE))
        .with_protocols(protocols.collect::<Result<_>>()?);
    let read = |reply: JoinGroupResponse| match ErrorCode::new(reply.error_code) {
        ErrorCode::NONE | ErrorCode::MEMBER_ID_REQUIRED => Ok(reply),
        code => Err(Error::refused(code, None)),
    };
    let coordinator = &Target::group(&identity.group);
    let attempt = |lane: Lane| async move {
        lane.call(coordinator, 1..=i16::MAX, |_| request.clone(), read).await
    };
    let reply = wait_out(&lanes.joins, attempt).await?;
    *member_id = Some(reply.member_id.to_string()).filter(|id| !id.is_empty());
    Error::check(reply.error_code)?;
    // A static leader that returns learns the members, but the assignment stands (KIP-814).
    let members = reply.members.into_iter().filter(|_| !reply.skip_assignment).map(|member| Peer {
        member_id: member.member_id.to_string(),
        instance_id: member.group_instance_id.map(|id| id.to_string()),
        subscription: member.metadata,
    });
    let round = Round {
        assignor: reply.protocol_name.as_deref().unwrap_or_default().to_owned(),
        members: members.collect(),
        may_inherit: identity.instance_id.is_some() && identity.generation < 0,
        has_leader: !reply.leader.is_empty(),
    };
    Ok((reply.generation_id, round))
}

async fn sync(lanes: &Lanes, identity: &GroupIdentity, mut round: Round) -> Result<Share> {
    let (cluster, leads) = (&lanes.joins.cluster, !round.members.is_empty());
    let (assignments, basis) =
        if leads { lead(lanes, &mut round).await? } else { Default::default() };
    let build = |version| {
        SyncGroupRequest::default()
            .with_group_id(text(&identity.group))
            .with_member_id(text(&identity.member_id))
            .with_group_instance_id(identity.instance_id.as_deref().map(text))
            .with_generation_id(identity.generation)
            .with_protocol_type((version >= 5).then(|| text(PROTOCOL_TYPE)))
            .with_protocol_name((version >= 5).then(|| text(&round.assignor)))
            .with_assignments(assignments.clone())
    };
    let read = |reply: SyncGroupResponse| {
        Error::check(reply.error_code)?;
        decode_assignment(&reply.assignment, &cluster.config().limits)
    };
    let coordinator = &Target::group(&identity.group);
    let attempt =
        |lane: Lane| async move { lane.call(coordinator, ANY_VERSION, build, read).await };
    let partitions = wait_out(&lanes.joins, attempt).await?;

    let mut share = Share { partitions, basis, ..Share::default() };
    if round.may_inherit && !leads {
        match cluster.retry(|| check_inherited(lanes, &identity.group)).await {
            Ok(checked) => (share.basis, share.is_outdated) = checked,
            Err(error) if error.is_transient() => return Err(error),
            Err(error) => tracing::warn!(%error, "partitions that were added may go unread"),
        }
    }
    // A reader that ends must not take the first of two rounds for its whole share.
    let comes_in_parts = round.assignor == Assignor::CooperativeSticky.name() || !round.has_leader;
    if lanes.config.stop_at.is_some() && comes_in_parts {
        share.is_provisional = cluster.retry(|| awaits_another_round(lanes, identity)).await?;
    }
    Ok(share)
}

/// A group, as DescribeGroups shows it.
enum Described {
    /// What each member joined with, and what it was assigned.
    Stable(Vec<(MemberSubscription, PartitionSet)>),
    Rebalancing,
    /// It has migrated to KIP-848.
    NotClassic,
}

async fn describe(lanes: &Lanes, group: &str) -> Result<Described> {
    let limits = &lanes.joins.cluster.config().limits;
    let read = |reply: DescribeGroupsResponse| {
        let group = reply.groups.into_iter().next();
        let group = group.ok_or_else(|| Error::protocol("the reply describes no group"))?;
        let members = group.members.iter().map(|member| {
            let joined = MemberSubscription::decode(&member.member_metadata, limits);
            let assigned = decode_assignment(&member.member_assignment, limits);
            (joined.unwrap_or_default(), assigned.unwrap_or_default())
        });
        match (ErrorCode::new(group.error_code), &*group.group_state) {
            // Before version 6, a group that is not found is dead.
            (ErrorCode::GROUP_ID_NOT_FOUND, _) | (ErrorCode::NONE, "Dead") => {
                Ok(Described::NotClassic)
            }
            (ErrorCode::NONE, "Stable") => Ok(Described::Stable(members.collect())),
            (ErrorCode::NONE, _) => Ok(Described::Rebalancing),
            (code, _) => Err(Error::refused(code, group.error_message.as_deref())),
        }
    };
    let request = DescribeGroupsRequest::default().with_groups(vec![text(group)]);
    lanes.joins.call(&Target::group(group), ANY_VERSION, |_| request, read).await
}

/// The partition counts of the group's topics, and whether its assignment was made for others.
///
/// Nobody else may know: the leader may have been the predecessor, and a leader that is not does not
/// hear of the successor's topics.
async fn check_inherited(lanes: &Lanes, group: &str) -> Result<(BTreeMap<Arc<str>, usize>, bool)> {
    let Described::Stable(members) = describe(lanes, group).await? else {
        return Ok(Default::default());
    };
    let counts = partition_counts(lanes, members.iter().map(|(joined, _)| joined)).await?;
    let mut assigned = BTreeMap::<_, usize>::new();
    for partition in members.iter().flat_map(|(_, partitions)| partitions) {
        *assigned.entry(&partition.topic).or_default() += 1;
    }
    // A topic without partitions may only be hidden from this member.
    let differs = |(topic, count): (_, &usize)| *count > 0 && assigned.get(topic) != Some(count);
    let is_outdated = counts.iter().any(differs);
    Ok((counts, is_outdated))
}

/// Whether a rebalance is under way, or some member has been told to give up what it joined with.
async fn awaits_another_round(lanes: &Lanes, identity: &GroupIdentity) -> Result<bool> {
    Ok(match describe(lanes, &identity.group).await? {
        Described::Stable(members) => {
            members.iter().any(|(joined, assigned)| !joined.owned.is_subset(assigned))
        }
        Described::Rebalancing => true,
        Described::NotClassic => !has_target_assignment(&lanes.joins, identity).await?,
    })
}

/// Zero for a topic that does not exist, or that this member may not see.
async fn partition_counts(
    lanes: &Lanes,
    subscriptions: impl Iterator<Item = &MemberSubscription>,
) -> Result<BTreeMap<Arc<str>, usize>> {
    let names: BTreeSet<_> = subscriptions.flat_map(|joined| joined.topics.clone()).collect();
    let names: Vec<_> = names.into_iter().filter(|name| check_topic_name(name).is_ok()).collect();
    let topics = lanes.joins.cluster.refresh(Some(&names), false).await?;
    let count = |name: &Arc<str>| match topics.get(name) {
        Some(Ok(topic)) => topic.partitions.len(),
        _ => 0,
    };
    Ok(names.iter().map(|name| (name.clone(), count(name))).collect())
}

/// Every member's assignment, and the partition counts that it rests on.
async fn lead(
    lanes: &Lanes,
    round: &mut Round,
) -> Result<(Vec<SyncGroupRequestAssignment>, BTreeMap<Arc<str>, usize>)> {
    let limits = &lanes.joins.cluster.config().limits;
    // Static members come first and by instance id, so that a restart does not shuffle the order.
    round.members.sort_by_cached_key(|peer| {
        (peer.instance_id.is_none(), peer.instance_id.clone(), peer.member_id.clone())
    });
    let read = |Peer { member_id, subscription, .. }: &Peer| {
        MemberSubscription::decode(subscription, limits).unwrap_or_else(|error| {
            tracing::warn!(member_id, %error, "an unreadable subscription gets no partitions");
            MemberSubscription::default()
        })
    };
    let candidates: Vec<_> = round.members.iter().map(read).collect();
    let basis = partition_counts(lanes, candidates.iter()).await?;

    let chosen = lanes.config.assignors.iter().find(|assignor| assignor.name() == round.assignor);
    let chosen = chosen.ok_or_else(|| {
        Error::protocol(format!(
            "the group chose the assignor {:?}, which was not offered",
            round.assignor
        ))
    })?;
    let shares = assignor::assign(*chosen, &candidates, &basis);
    let assignments = round.members.iter().zip(shares).map(|(peer, share)| {
        Ok(SyncGroupRequestAssignment::default()
            .with_member_id(text(&peer.member_id))
            .with_assignment(encode_assignment(&share)?))
    });
    Ok((assignments.collect::<Result<_>>()?, basis))
}

async fn heartbeat(lanes: &Lanes, identity: &GroupIdentity) -> Result<()> {
    let request = HeartbeatRequest::default()
        .with_group_id(text(&identity.group))
        .with_member_id(text(&identity.member_id))
        .with_group_instance_id(identity.instance_id.as_deref().map(text))
        .with_generation_id(identity.generation);
    let target = Target::group(&identity.group);
    lanes
        .heartbeats
        .call(&target, ANY_VERSION, |_| request, |reply| Error::check(reply.error_code))
        .await
}

async fn leave(lanes: &Lanes, identity: &GroupIdentity) -> Result<()> {
    let member = MemberIdentity::default()
        .with_member_id(text(&identity.member_id))
        .with_group_instance_id(identity.instance_id.as_deref().map(text));
    let request = LeaveGroupRequest::default()
        .with_group_id(text(&identity.group))
        .with_members(vec![member]);
    // An error for the member itself only says that it is out already.
    let read = |reply: LeaveGroupResponse| Error::check(reply.error_code);
    lanes.heartbeats.call(&Target::group(&identity.group), 3..=i16::MAX, |_| request, read).await
}

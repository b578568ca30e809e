//! The classic protocol's requests on the wire, and the leader's work between them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kafka_protocol::messages::describe_groups_response::DescribedGroupMember;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    DescribeGroupsRequest, DescribeGroupsResponse, HeartbeatRequest, JoinGroupRequest,
    JoinGroupResponse, LeaveGroupRequest, LeaveGroupResponse, SyncGroupRequest, SyncGroupResponse,
};

use super::assignor;
use super::offer::Candidate;
use super::{Peer, Reply, Request, Round, Share, codec};
use crate::cluster::{ANY_VERSION, Target, check_topic_name};
use crate::config::{Assignor, millis};
use crate::consumer::group::member::Lanes;
use crate::consumer::group::ownership::PartitionSet;
use crate::error::{Error, Result};
use crate::record::GroupIdentity;
use crate::wire::call::text;

const PROTOCOL_TYPE: &str = "consumer";

pub(super) async fn send(lanes: Lanes, request: Request) -> Reply {
    match request {
        Request::Join { identity, topics, owned } => {
            let mut member_id = None;
            let joined = join(&lanes, &identity, &topics, &owned, &mut member_id).await;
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

async fn join(
    lanes: &Lanes,
    identity: &GroupIdentity,
    topics: &BTreeSet<Arc<str>>,
    owned: &PartitionSet,
    member_id: &mut Option<String>,
) -> Result<(i32, Round)> {
    let rack = lanes.config.rack.as_deref();
    let subscription = codec::encode_subscription(topics, owned, identity.generation, rack)?;
    let protocols = lanes.config.assignors.iter().map(|assignor| {
        JoinGroupRequestProtocol::default()
            .with_name(text(assignor.name()))
            .with_metadata(subscription.clone())
    });
    let request = JoinGroupRequest::default()
        .with_group_id(text(&identity.group))
        .with_member_id(text(&identity.member_id))
        .with_group_instance_id(identity.instance_id.as_deref().map(text))
        .with_session_timeout_ms(millis(lanes.config.session_timeout))
        .with_rebalance_timeout_ms(millis(lanes.config.max_poll_interval))
        .with_protocol_type(text(PROTOCOL_TYPE))
        .with_protocols(protocols.collect());
    let read = |reply: JoinGroupResponse| {
        *member_id = Some(reply.member_id.to_string()).filter(|id| !id.is_empty());
        Error::check(reply.error_code)?;
        let members = reply.members.into_iter().map(|member| Peer {
            member_id: member.member_id.to_string(),
            instance_id: member.group_instance_id.map(|id| id.to_string()),
            subscription: member.metadata,
        });
        let assignor = reply.protocol_name.as_deref().unwrap_or_default().to_owned();
        Ok((
            reply.generation_id,
            Round { assignor, members: members.collect(), skip_assignment: reply.skip_assignment },
        ))
    };
    lanes.joins.call(&Target::group(&identity.group), 1..=i16::MAX, |_| request, read).await
}

async fn sync(lanes: &Lanes, identity: &GroupIdentity, round: Round) -> Result<Share> {
    let (cluster, assignor) = (&lanes.joins.cluster, round.assignor.clone());
    let (assignments, basis) =
        if round.members.is_empty() { Default::default() } else { lead(lanes, round).await? };
    let build = |version| {
        SyncGroupRequest::default()
            .with_group_id(text(&identity.group))
            .with_member_id(text(&identity.member_id))
            .with_group_instance_id(identity.instance_id.as_deref().map(text))
            .with_generation_id(identity.generation)
            .with_protocol_type((version >= 5).then(|| text(PROTOCOL_TYPE)))
            .with_protocol_name((version >= 5).then(|| text(&assignor)))
            .with_assignments(assignments)
    };
    let read = |reply: SyncGroupResponse| {
        Error::check(reply.error_code)?;
        codec::decode_assignment(reply.assignment, &cluster.config().limits)
    };
    let partitions =
        lanes.joins.call(&Target::group(&identity.group), ANY_VERSION, build, read).await?;
    // A reader that ends must not take the first of two rounds for its whole share.
    let is_provisional = lanes.config.stop_at.is_some()
        && assignor == Assignor::CooperativeSticky.name()
        && cluster.retry(|| awaits_another_round(lanes, &identity.group)).await?;
    Ok(Share { partitions, basis, is_provisional })
}

/// Whether a rebalance is under way, or some member has been told to give up what it joined with.
async fn awaits_another_round(lanes: &Lanes, group: &str) -> Result<bool> {
    let limits = &lanes.joins.cluster.config().limits;
    let gives_up = |member: DescribedGroupMember| -> Result<bool> {
        let claimed = codec::decode_subscription(member.member_metadata, limits)?.owned;
        Ok(!claimed.is_subset(&codec::decode_assignment(member.member_assignment, limits)?))
    };
    let read = |reply: DescribeGroupsResponse| {
        let Some(group) = reply.groups.into_iter().next() else { return Ok(false) };
        Error::check(group.error_code)?;
        let mut members = group.members.into_iter();
        Ok(&*group.group_state != "Stable"
            || members.any(|member| gives_up(member).unwrap_or(false)))
    };
    let request = DescribeGroupsRequest::default().with_groups(vec![text(group)]);
    lanes.joins.call(&Target::group(group), ANY_VERSION, |_| request, read).await
}

/// Every member's assignment, and the partition counts that it rests on.
async fn lead(
    lanes: &Lanes,
    mut round: Round,
) -> Result<(Vec<SyncGroupRequestAssignment>, BTreeMap<Arc<str>, usize>)> {
    let cluster = &lanes.joins.cluster;
    // Static members come first and by instance id, so that a restart does not shuffle the order.
    round.members.sort_by_cached_key(|peer| {
        (peer.instance_id.is_none(), peer.instance_id.clone(), peer.member_id.clone())
    });
    let read = |Peer { member_id, subscription, .. }: &Peer| {
        let decoded = codec::decode_subscription(subscription.clone(), &cluster.config().limits);
        decoded.unwrap_or_else(|error| {
            tracing::warn!(member_id, %error, "an unreadable subscription gets no partitions");
            Candidate::default()
        })
    };
    let candidates: Vec<_> = round.members.iter().map(read).collect();

    let names: BTreeSet<_> =
        candidates.iter().flat_map(|candidate| &candidate.topics).cloned().collect();
    let names: Vec<_> = names.into_iter().filter(|name| check_topic_name(name).is_ok()).collect();
    let topics = cluster.refresh(Some(&names), false).await?;
    let count = |name: &Arc<str>| {
        topics
            .get(name)
            .and_then(|topic| topic.as_ref().ok())
            .map_or(0, |topic| topic.partitions.len())
    };
    let basis = names.iter().map(|name| (name.clone(), count(name))).collect();
    if round.skip_assignment {
        return Ok((Vec::new(), basis));
    }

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
            .with_assignment(codec::encode_assignment(&share)?))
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

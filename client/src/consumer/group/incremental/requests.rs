//! The consumer group protocol's requests on the wire.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::messages::consumer_group_describe_response as described;
use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
};
use uuid::Uuid;

use super::{Answer, Assignment, Heartbeat};
use crate::cluster::{ANY_VERSION, Lane, Target};
use crate::config::millis;
use crate::consumer::group::member::Lanes;
use crate::error::{Error, ErrorCode, Result};
use crate::record::GroupIdentity;
use crate::wire::call::{text, topic_name};

/// Keeps a broker that asks for no pause at all from causing a busy loop.
const SHORTEST_INTERVAL_MS: i32 = 10;

pub(super) async fn send(lanes: Lanes, heartbeat: Heartbeat) -> Result<Answer> {
    let mut answer = beat(&lanes, &heartbeat).await?;
    if heartbeat.asks_if_complete {
        let identity = GroupIdentity { generation: answer.epoch, ..heartbeat.identity };
        answer.is_complete = match has_target_assignment(&lanes.heartbeats, &identity).await {
            Err(error) if error.is_transient() => false,
            verdict => verdict?,
        };
    }
    Ok(answer)
}

async fn beat(lanes: &Lanes, heartbeat: &Heartbeat) -> Result<Answer> {
    let Heartbeat { identity, topics, claimed, .. } = heartbeat;
    let request = ConsumerGroupHeartbeatRequest::default()
        .with_group_id(text(&identity.group))
        .with_member_id(text(&identity.member_id))
        .with_member_epoch(identity.generation)
        .with_instance_id(identity.instance_id.as_deref().map(text))
        .with_rack_id(lanes.config.rack.as_deref().map(text))
        .with_rebalance_timeout_ms(millis(lanes.config.max_poll_interval))
        .with_subscribed_topic_names(Some(topics.iter().map(|topic| topic_name(topic)).collect()))
        .with_server_assignor(lanes.config.remote_assignor.as_deref().map(text))
        .with_topic_partitions(Some(nest(claimed)));
    let read = |reply: ConsumerGroupHeartbeatResponse| {
        Error::check_explained(reply.error_code, reply.error_message.as_deref())?;
        let interval = reply.heartbeat_interval_ms.max(SHORTEST_INTERVAL_MS).unsigned_abs();
        Ok(Answer {
            epoch: reply.member_epoch,
            interval: Duration::from_millis(interval.into()),
            assignment: reply.assignment.map(|assignment| {
                flatten(assignment.topic_partitions.into_iter().map(|t| (t.topic_id, t.partitions)))
            }),
            is_complete: false,
        })
    };
    lanes.heartbeats.call(&Target::group(&identity.group), ANY_VERSION, |_| request, read).await
}

/// Whether the target assignment is computed for the group as it is now, and the member has been
/// given all of its part.
pub(in crate::consumer::group) async fn has_target_assignment(
    lane: &Lane,
    identity: &GroupIdentity,
) -> Result<bool> {
    let request =
        ConsumerGroupDescribeRequest::default().with_group_ids(vec![text(&identity.group)]);
    let partitions = |assignment: described::Assignment| {
        flatten(assignment.topic_partitions.into_iter().map(|t| (t.topic_id, t.partitions)))
    };
    let read = |reply: ConsumerGroupDescribeResponse| {
        let Some(group) = reply.groups.into_iter().next() else { return Ok(false) };
        Error::check_explained(group.error_code, group.error_message.as_deref())?;
        let ours = group.members.into_iter().find(|member| *member.member_id == identity.member_id);
        Ok([group.group_epoch, group.assignment_epoch] == [identity.generation; 2]
            && ours.is_some_and(|ours| {
                partitions(ours.assignment) == partitions(ours.target_assignment)
            }))
    };
    match lane.call(&Target::group(&identity.group), ANY_VERSION, |_| request, read).await {
        // It has migrated or was deleted, and the next heartbeat will say so.
        Err(error) if error.is(ErrorCode::GROUP_ID_NOT_FOUND) => Ok(false),
        result => result,
    }
}

fn flatten(topics: impl Iterator<Item = (Uuid, Vec<i32>)>) -> Assignment {
    topics
        .flat_map(|(id, indexes)| indexes.into_iter().map(move |index| (id.as_u128(), index)))
        .collect()
}

fn nest(assignment: &Assignment) -> Vec<TopicPartitions> {
    let mut topics = BTreeMap::<_, Vec<i32>>::new();
    for (id, index) in assignment {
        topics.entry(Uuid::from_u128(*id)).or_default().push(*index);
    }
    let topic =
        |(id, indexes)| TopicPartitions::default().with_topic_id(id).with_partitions(indexes);
    topics.into_iter().map(topic).collect()
}

//! Listing, describing and deleting groups.

use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DeleteGroupsRequest,
    DeleteGroupsResponse, DescribeGroupsRequest, DescribeGroupsResponse, ListGroupsRequest,
    ListGroupsResponse,
};

use super::{Admin, Recipient, only, partitions_of};
use crate::cluster::{ANY_VERSION, Target};
use crate::config::GroupProtocol;
use crate::error::{Error, ErrorCode, ErrorKind, Recovery, Result};
use crate::record::TopicPartition;
use crate::wire::call::text;
use crate::wire::{Layout, Limits, Value};

/// A group, as [`Admin::list_groups`] gives it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupListing {
    /// Its id.
    pub id: String,
    /// Its state as Kafka spells it, such as `Stable` or `Empty`.
    pub state: String,
    /// How the coordinator runs it: `classic`, `consumer` (KIP-848), `share` or `streams`.
    pub group_type: String,
    /// What its members are, such as `consumer` or `connect`. Empty if it only stores offsets.
    pub protocol_type: String,
}

/// A group and its members.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupDescription {
    /// Its id.
    pub id: String,
    /// Its state as Kafka spells it, such as `Stable` or `Empty`.
    pub state: String,
    /// [`GroupProtocol::Classic`] or [`GroupProtocol::Consumer`].
    pub protocol: GroupProtocol,
    /// The assignor in use. A classic group that is not stable has none.
    pub assignor: Option<String>,
    /// Its members, by id.
    pub members: Vec<MemberDescription>,
}

/// A member of a group.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemberDescription {
    /// The id that the coordinator knows it by.
    pub id: String,
    /// Its `group.instance.id`, if it is a static member.
    pub instance_id: Option<String>,
    /// Its `client.id`.
    pub client_id: String,
    /// The address that it connects from.
    pub host: String,
    /// Its partitions in order. None are known during a classic group's rebalance, or for a member
    /// that is not a consumer.
    pub assignment: Vec<TopicPartition>,
}

impl Admin {
    /// The groups of all coordinators, by id. Those that the caller may not describe are left out.
    pub async fn list_groups(&self) -> Result<Vec<GroupListing>> {
        let mut groups = self.gather(ListGroupsRequest::default(), read_listings).await?;
        groups.sort_by(|a, b| a.id.cmp(&b.id));
        groups.dedup_by(|a, b| a.id == b.id);
        Ok(groups)
    }

    /// A group of either protocol. An unknown one is an error with the code `GROUP_ID_NOT_FOUND`.
    pub async fn describe_group(&self, group: &str) -> Result<GroupDescription> {
        let coordinator = Recipient::GroupCoordinator(group.to_owned());
        let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![text(group)]);
        let described = match self.ask(&coordinator, request, read_consumer_group).await {
            Err(error)
                if error.is(ErrorCode::GROUP_ID_NOT_FOUND)
                    || error.kind() == ErrorKind::Unsupported =>
            {
                let request = DescribeGroupsRequest::default().with_groups(vec![text(group)]);
                let read = |reply| read_classic_group(reply, &self.cluster.config().limits);
                self.ask(&coordinator, request, read).await
            }
            described => described,
        };
        let mut described = described.map_err(|error| error.context(format!("group {group}")))?;
        described.members.sort_by(|a, b| a.id.cmp(&b.id));
        described.members.iter_mut().for_each(|member| member.assignment.sort());
        Ok(described)
    }

    /// Deletes a group and its offsets. One with members is an error with the code
    /// `NON_EMPTY_GROUP`.
    pub async fn delete_group(&self, group: &str) -> Result<()> {
        let request = DeleteGroupsRequest::default().with_groups_names(vec![text(group)]);
        let read = |reply: DeleteGroupsResponse| Error::check(only(reply.results)?.error_code);
        let coordinator = Target::group(group);
        let delete = || self.lane.call(&coordinator, ANY_VERSION, |_| request.clone(), read);
        let result = self.change_once(ErrorCode::GROUP_ID_NOT_FOUND, delete).await;
        result.map_err(|error| blame_group(group, error))
    }
}

/// Names the group, and says what the codes mean that only members can cause.
pub(super) fn blame_group(group: &str, error: Error) -> Error {
    let error = error.context(format!("group {group}"));
    match error.code() {
        Some(
            ErrorCode::NON_EMPTY_GROUP
            | ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC
            | ErrorCode::UNKNOWN_MEMBER_ID
            | ErrorCode::REBALANCE_IN_PROGRESS,
        ) => error
            .hint("it has members, so stop them first")
            .with_kind(ErrorKind::Refused)
            .with_recovery(Recovery::Fix),
        _ => error,
    }
}

fn read_listings(reply: ListGroupsResponse) -> Result<Vec<GroupListing>> {
    Error::check(reply.error_code)?;
    let listings = reply.groups.into_iter().map(|group| GroupListing {
        id: group.group_id.to_string(),
        state: group.group_state.to_string(),
        // A broker that names no type has only one.
        group_type: match &*group.group_type {
            "" => "classic".to_owned(),
            named => named.to_lowercase(),
        },
        protocol_type: group.protocol_type.to_string(),
    });
    Ok(listings.collect())
}

fn read_consumer_group(reply: ConsumerGroupDescribeResponse) -> Result<GroupDescription> {
    let group = only(reply.groups)?;
    Error::check_explained(group.error_code, group.error_message.as_deref())?;
    let members = group.members.iter().map(|member| MemberDescription {
        id: member.member_id.to_string(),
        instance_id: member.instance_id.as_deref().map(str::to_owned),
        client_id: member.client_id.to_string(),
        host: member.client_host.trim_start_matches('/').to_owned(),
        assignment: (member.assignment.topic_partitions.iter())
            .flat_map(|topic| partitions_of(&topic.topic_name, &topic.partitions))
            .collect(),
    });
    Ok(GroupDescription {
        id: group.group_id.to_string(),
        state: group.group_state.to_string(),
        protocol: GroupProtocol::Consumer,
        assignor: Some(group.assignor_name.to_string()).filter(|name| !name.is_empty()),
        members: members.collect(),
    })
}

fn read_classic_group(reply: DescribeGroupsResponse, limits: &Limits) -> Result<GroupDescription> {
    let group = only(reply.groups)?;
    Error::check_explained(group.error_code, group.error_message.as_deref())?;
    // This is how brokers before 4.0 deny a group.
    if &*group.group_state == "Dead" {
        return Err(Error::refused(ErrorCode::GROUP_ID_NOT_FOUND, None));
    }
    let members = group.members.iter().map(|member| MemberDescription {
        id: member.member_id.to_string(),
        instance_id: member.group_instance_id.as_deref().map(str::to_owned),
        client_id: member.client_id.to_string(),
        host: member.client_host.trim_start_matches('/').to_owned(),
        assignment: (&*group.protocol_type == "consumer")
            .then(|| read_assignment(&member.member_assignment, limits))
            .flatten()
            .unwrap_or_default(),
    });
    Ok(GroupDescription {
        id: group.group_id.to_string(),
        state: group.group_state.to_string(),
        protocol: GroupProtocol::Classic,
        assignor: Some(group.protocol_data.to_string()).filter(|name| !name.is_empty()),
        members: members.collect(),
    })
}

/// The bytes are whatever the group's leader sent, and bad ones should not hide the group. Every
/// version starts as version 0 does.
fn read_assignment(bytes: &[u8], limits: &Limits) -> Option<Vec<TopicPartition>> {
    let layout = Layout::from_name("ConsumerProtocolAssignment")?;
    let assignment = layout.decode(bytes.get(2..)?, 0, limits).ok()?;
    let mut partitions = Vec::new();
    for topic in assignment.get("AssignedPartitions")?.as_array()? {
        let name = topic.get("Topic")?.as_str()?;
        let numbers = topic.get("Partitions")?.as_array()?.iter().filter_map(Value::as_int);
        partitions.extend(numbers.map(|number| TopicPartition::new(name, number as i32)));
    }
    Some(partitions)
}

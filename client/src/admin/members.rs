//! Describing groups. Each type of group has its own request, and denies the groups of the others.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::route::{Admin, Results, only};
use crate::cluster::Target;
use crate::config::GroupProtocol;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::record::TopicPartition;
use crate::wire::consumer_protocol::{MemberSubscription, PROTOCOL_TYPE, decode_assignment};
use crate::wire::{Limits, Value};

/// Each type with its request, and that request's field for the ids.
const TYPES: [(&str, &str, &str); 5] = [
    ("consumer", "ConsumerGroupDescribe", "GroupIds"),
    ("classic", "DescribeGroups", "Groups"),
    ("share", "ShareGroupDescribe", "GroupIds"),
    ("streams", "StreamsGroupDescribe", "GroupIds"),
    // A classic group may have migrated between the first two requests, and been denied by both.
    ("consumer", "ConsumerGroupDescribe", "GroupIds"),
];

/// A group and its members.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupDescription {
    /// Its id.
    pub id: String,
    /// Its state as Kafka spells it, such as `Stable` or `Empty`.
    pub state: String,
    /// [`GroupProtocol::Classic`], or [`GroupProtocol::Consumer`] for every type in which the
    /// coordinator makes the assignment.
    pub protocol: GroupProtocol,
    /// How the coordinator runs it: `classic`, `consumer` (KIP-848), `share` or `streams`.
    pub group_type: String,
    /// A number that grows with each rebalance. A classic group does not tell its generation.
    pub epoch: Option<i32>,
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
    /// that is not a consumer. In a streams group they are the input of its active tasks.
    pub assignment: Vec<TopicPartition>,
    /// The topics that it subscribes to by name, in order. They are known when its partitions are.
    pub subscription: Vec<String>,
}

impl GroupDescription {
    /// Whether it is a share group (KIP-932), whose offsets are set and deleted by calls of their own.
    pub fn is_share_group(&self) -> bool {
        self.group_type == "share"
    }
}

impl Admin {
    /// A group of any type. An unknown one is an error with the code `GROUP_ID_NOT_FOUND`.
    #[doc(alias = "describeConsumerGroups", alias = "describeShareGroups")]
    pub async fn describe_group(&self, group: &str) -> Result<GroupDescription> {
        only(self.describe_groups([group]).await.into_values())?
    }

    /// As [`describe_group`](Self::describe_group), with a result for each group. The groups of one
    /// coordinator share their requests.
    pub async fn describe_groups(
        &self,
        groups: impl IntoIterator<Item = impl Into<String>>,
    ) -> BTreeMap<String, Result<GroupDescription>> {
        let groups = Vec::from_iter(groups.into_iter().map(Into::into));
        let results =
            self.ask_coordinators(groups, |target, ids| self.try_types(target, ids)).await;
        let name = |(id, result): (String, Result<_>)| {
            let result = result.map_err(|error| error.context(format!("group {id}")));
            (id, result)
        };
        results.into_iter().map(name).collect()
    }

    async fn try_types(
        &self,
        target: Target,
        mut ids: Vec<String>,
    ) -> Result<Results<String, GroupDescription>> {
        let mut results = Results::new();
        for (group_type, api, field) in TYPES {
            let body = Value::empty().with(field, Value::from_iter(ids.iter().cloned()));
            let reply = match self.send_value(target.clone(), api, body).await {
                Err(error) if error.kind() == ErrorKind::Unsupported => continue,
                reply => reply?,
            };
            for group in reply.elements("Groups") {
                let read = || read_group(group_type, group, &self.cluster.config().limits);
                match group.check(api).map(|()| read()) {
                    Err(error) if error.is(ErrorCode::GROUP_ID_NOT_FOUND) => {}
                    // The cluster has this type switched off.
                    Err(error) if error.kind() == ErrorKind::Unsupported => {}
                    // This is how brokers before 4.0 deny a group.
                    Ok(group) if group.state == "Dead" => {}
                    result => drop(results.insert(owned(group, "GroupId"), result)),
                }
            }
            ids.retain(|id| !results.contains_key(id));
            if ids.is_empty() {
                break;
            }
        }
        let unknown = |id| (id, Err(Error::refused(ErrorCode::GROUP_ID_NOT_FOUND, None)));
        results.extend(ids.into_iter().map(unknown));
        Ok(results)
    }
}

fn read_group(group_type: &str, group: &Value, limits: &Limits) -> GroupDescription {
    let member = |member: &Value| {
        let (subscription, assignment) = match group_type {
            "classic" => classic_interest(group, member, limits),
            "streams" => streams_interest(group, member),
            _ => consumer_interest(member),
        };
        let instance_id = member.text("InstanceId").or(member.text("GroupInstanceId"));
        MemberDescription {
            id: owned(member, "MemberId"),
            instance_id: instance_id.map(str::to_owned),
            client_id: owned(member, "ClientId"),
            host: owned(member, "ClientHost").trim_start_matches('/').to_owned(),
            assignment: Vec::from_iter(assignment),
            subscription: Vec::from_iter(subscription),
        }
    };
    let mut members = Vec::from_iter(group.elements("Members").iter().map(member));
    members.sort_by(|a, b| a.id.cmp(&b.id));
    let assignor = group.text("AssignorName").or(group.text("ProtocolData"));
    GroupDescription {
        id: owned(group, "GroupId"),
        state: owned(group, "GroupState"),
        protocol: match group_type {
            "classic" => GroupProtocol::Classic,
            _ => GroupProtocol::Consumer,
        },
        group_type: group_type.to_owned(),
        epoch: group.natural("GroupEpoch").map(|epoch| epoch as i32),
        assignor: assignor.filter(|name| !name.is_empty()).map(str::to_owned),
        members,
    }
}

/// A member's subscription and assignment.
type Interest = (BTreeSet<String>, BTreeSet<TopicPartition>);

fn consumer_interest(member: &Value) -> Interest {
    let topics = member.elements("Assignment.TopicPartitions").iter();
    let assigned = topics.flat_map(|topic| partitions(owned(topic, "TopicName"), topic));
    (names(member.elements("SubscribedTopicNames")).collect(), assigned.collect())
}

/// The bytes are whatever the members sent, and bad ones should not hide the group.
fn classic_interest(group: &Value, member: &Value, limits: &Limits) -> Interest {
    if group.text("ProtocolType") != Some(PROTOCOL_TYPE) {
        return Interest::default();
    }
    let bytes = |field| {
        Bytes::copy_from_slice(member.get(field).and_then(Value::as_bytes).unwrap_or_default())
    };
    let subscription = MemberSubscription::decode(&bytes("MemberMetadata"), limits);
    let topics = subscription.iter().flat_map(|it| &it.topics).map(|name| name.to_string());
    (topics.collect(), decode_assignment(&bytes("MemberAssignment"), limits).unwrap_or_default())
}

/// A task is one partition of every topic that its subtopology reads.
fn streams_interest(group: &Value, member: &Value) -> Interest {
    let (mut subscription, mut assignment) = Interest::default();
    for subtopology in group.elements("Topology.Subtopologies") {
        subscription.extend(names(subtopology.elements("SourceTopics")));
        let own = subtopology.elements("RepartitionSourceTopics").iter();
        let topics = names(subtopology.elements("SourceTopics"));
        for topic in topics.chain(own.map(|topic| owned(topic, "Name"))) {
            for tasks in member.elements("Assignment.ActiveTasks") {
                if tasks.get("SubtopologyId") == subtopology.get("SubtopologyId") {
                    assignment.extend(partitions(topic.clone(), tasks));
                }
            }
        }
    }
    (subscription, assignment)
}

fn partitions(topic: String, entry: &Value) -> impl Iterator<Item = TopicPartition> {
    let numbers = entry.elements("Partitions").iter().filter_map(Value::as_int);
    numbers.map(move |number| TopicPartition::new(&topic, number as i32))
}

fn names(list: &[Value]) -> impl Iterator<Item = String> {
    list.iter().filter_map(Value::as_str).map(str::to_owned)
}

fn owned(value: &Value, field: &str) -> String {
    value.text(field).unwrap_or_default().to_owned()
}

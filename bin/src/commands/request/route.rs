//! Which broker a request is meant for. Of several groups or partitions, the first decides.

use klamm::admin::{Admin, RawRequest, Recipient};
use klamm::wire::{Api, Value};

use crate::failure::Result;
use crate::lookup;
use crate::traffic::names::{index, int, list, text};

const GROUP_IDS: [&str; 5] =
    ["GroupId", "Groups[0].GroupId", "Groups[0]", "GroupIds[0]", "GroupsNames[0]"];

const TRANSACTIONAL_IDS: [&str; 4] = [
    "TransactionalId",
    "V3AndBelowTransactionalId",
    "Transactions[0].TransactionalId",
    "TransactionalIds[0]",
];

/// The resource types of a broker's settings and of its loggers.
const BROKER_RESOURCES: [i64; 2] = [4, 8];

/// Any broker will do for what the controller handles, as brokers forward it.
pub(super) async fn recipient(admin: &Admin, api: &Api, body: &Value) -> Result<Recipient> {
    let first = |paths: &[&str]| paths.iter().find_map(|path| text(body, path)).map(str::to_owned);
    let found = match api.name() {
        "Produce" => leader(admin, body.get("TopicData[0]")).await?,
        "WriteTxnMarkers" => leader(admin, body.get("Markers[0].Topics[0]")).await?,
        "Fetch"
        | "ListOffsets"
        | "DeleteRecords"
        | "OffsetForLeaderEpoch"
        | "DescribeProducers"
        | "ShareFetch"
        | "ShareAcknowledge" => leader(admin, body.get("Topics[0]")).await?,
        "DescribeConfigs" | "AlterConfigs" | "IncrementalAlterConfigs" => {
            let kind = int(body, "Resources[0].ResourceType");
            let id = text(body, "Resources[0].ResourceName").and_then(|name| name.parse().ok());
            id.filter(|_| BROKER_RESOURCES.map(Some).contains(&kind)).map(Recipient::Broker)
        }
        "TxnOffsetCommit" => first(&GROUP_IDS).map(Recipient::GroupCoordinator),
        _ => (first(&TRANSACTIONAL_IDS).map(Recipient::TransactionCoordinator))
            .or(first(&GROUP_IDS).map(Recipient::GroupCoordinator)),
    };
    Ok(found.unwrap_or_default())
}

/// `None` for a partition with no leader, so that the reply says what is wrong with it.
async fn leader(admin: &Admin, topic: Option<&Value>) -> Result<Option<Recipient>> {
    let Some(topic) = topic else { return Ok(None) };
    let entries = ["Partitions[0]", "PartitionData[0]", "PartitionIndexes[0]"];
    let partition = entries.iter().find_map(|path| topic.get(path)).and_then(index).unwrap_or(0);
    let wanted = match (text(topic, "Name").or(text(topic, "Topic")), topic.get("TopicId")) {
        (Some(name), _) => Value::empty().with("Name", name),
        (None, Some(id)) => Value::empty().with("TopicId", id.clone()).with("Name", Value::Null),
        (None, None) => return Ok(None),
    };
    let body = Value::empty().with("Topics", vec![wanted]).with("AllowAutoTopicCreation", false);
    let api = lookup::api("Metadata").map_err(anyhow::Error::msg)?;
    let reply = admin.request(RawRequest::new(api, body)).await?.body;
    let mut partitions = list(&reply, "Topics[0].Partitions").iter();
    let leader = partitions.find(|each| index(each) == Some(partition));
    let id = leader.and_then(|found| int(found, "LeaderId")).filter(|id| *id >= 0);
    Ok(id.map(|id| Recipient::Broker(id as i32)))
}

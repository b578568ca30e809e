//! What the replies so far have said about names: most requests know a topic only by its id.

use std::collections::HashMap;

use klamm::wire::Value;
use klamm_proxy::json::to_json;

/// Beyond this many topics, all are forgotten and learned anew.
const MOST_TOPICS: usize = 100_000;

#[derive(Default)]
pub(crate) struct Names {
    topics: HashMap<[u8; 16], String>,
    brokers: HashMap<String, i32>,
}

impl Names {
    pub(super) fn learn(&mut self, reply: &Value) {
        if self.topics.len() > MOST_TOPICS {
            self.topics.clear();
        }
        for topic in list(reply, "Topics") {
            if let (Some(Value::Uuid(id)), Some(name)) = (topic.get("TopicId"), text(topic, "Name"))
            {
                self.topics.insert(*id, name.to_owned());
            }
        }
        for broker in list(reply, "Brokers") {
            if let (Some(host), Some(port), Some(id)) =
                (text(broker, "Host"), int(broker, "Port"), int(broker, "NodeId"))
            {
                self.brokers.insert(format!("{host}:{port}"), id as i32);
            }
        }
    }

    pub(super) fn broker(&self, address: &str) -> Option<i32> {
        self.brokers.get(&address.replace(['[', ']'], "")).copied()
    }

    /// The topic that a struct is about: its name, or else its id.
    pub(super) fn topic(&self, entry: &Value) -> Option<String> {
        let name = ["Name", "Topic", "TopicName"].iter().find_map(|field| text(entry, field));
        match (name, entry.get("TopicId")) {
            (Some(name), _) => Some(name.to_owned()),
            (None, Some(uuid @ Value::Uuid(id))) => {
                self.topics.get(id).cloned().or_else(|| to_json(uuid).as_str().map(str::to_owned))
            }
            _ => None,
        }
    }

    /// Every partition that a message names, as `orders-0`, with the part that is about it.
    pub(super) fn partitions<'a>(&self, message: &'a Value) -> Vec<(String, &'a Value)> {
        let Some(topic) = self.topic(message) else {
            return children(message).flat_map(|child| self.partitions(child)).collect();
        };
        let entries = PARTITION_LISTS.iter().flat_map(|field| list(message, field));
        entries.filter_map(|entry| Some((format!("{topic}-{}", index(entry)?), entry))).collect()
    }
}

const PARTITION_LISTS: [&str; 6] = [
    "Partitions",
    "PartitionData",
    "PartitionIndexes",
    "PartitionResponses",
    "PartitionResult",
    "ResultsByPartition",
];

/// The number of the partition that an entry of a topic's list stands for.
pub(crate) fn index(entry: &Value) -> Option<i64> {
    let fields = ["PartitionIndex", "Partition", "Index", "PartitionId"];
    entry.as_int().or_else(|| fields.iter().find_map(|field| int(entry, field)))
}

pub(crate) fn children(value: &Value) -> impl Iterator<Item = &Value> {
    let fields = if let Value::Struct(fields) = value { &fields[..] } else { &[] };
    value.as_array().unwrap_or_default().iter().chain(fields.iter().map(|field| &field.1))
}

pub(crate) fn int(value: &Value, path: &str) -> Option<i64> {
    value.get(path)?.as_int()
}

pub(crate) fn text<'a>(value: &'a Value, path: &str) -> Option<&'a str> {
    value.get(path)?.as_str().filter(|text| !text.is_empty())
}

pub(crate) fn list<'a>(value: &'a Value, path: &str) -> &'a [Value] {
    value.get(path).and_then(Value::as_array).unwrap_or_default()
}

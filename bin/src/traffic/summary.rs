//! What matters in a request or a reply, in a few words.

use std::borrow::Cow;

use bytes::Bytes;
use klamm::ErrorCode;
use klamm::wire::{Batch, Batches, Value};

use super::expand::{expand, marker_name};
use super::names::{Names, children, index, int, list, text};
use crate::limits;

/// A list takes no further item once it is this long, and ends with the number of those left out.
const LIST_WIDTH: usize = 24;

/// Fields that are worth a word in any message that has them at its top, with that word. Those that
/// are empty or negative are left out.
const NOTABLE: &[(&str, &str)] = &[
    ("TransactionalId", ""),
    ("V3AndBelowTransactionalId", ""),
    ("GroupId", "group="),
    ("Groups[0].GroupId", "group="),
    ("ProducerId", "pid="),
    ("V3AndBelowProducerId", "pid="),
    ("Markers[0].ProducerId", "pid="),
    ("ProducerEpoch", "epoch="),
    ("V3AndBelowProducerEpoch", "epoch="),
    ("Markers[0].ProducerEpoch", "epoch="),
    ("GenerationId", "generation="),
    ("MemberEpoch", "epoch="),
    ("ProtocolName", ""),
    ("Mechanism", ""),
    ("ClientSoftwareName", ""),
    ("ClientSoftwareVersion", ""),
];

/// In the order of their numbers.
const ACKNOWLEDGE_TYPES: [&str; 5] = ["gap", "accept", "release", "reject", "renew"];

/// Lists that say what an otherwise unremarkable request is about.
const SUBJECTS: [&str; 7] =
    ["Topics", "TopicNames", "Resources", "Groups", "GroupIds", "GroupsNames", "TransactionalIds"];

pub(super) fn request(api: &str, body: &Value, names: &Names) -> String {
    let each = |about: fn(&Value) -> String| {
        few(names.partitions(body).iter().map(|(name, entry)| format!("{name}{}", about(entry))))
    };
    let particulars = match api {
        "Produce" => return produce(body, names),
        "Fetch" if int(body, "IsolationLevel") == Some(0) => {
            return words([fetch(body, names), "uncommitted".into()]);
        }
        "Fetch" => return fetch(body, names),
        "ShareFetch" | "ShareAcknowledge" => {
            let session = match int(body, "ShareSessionEpoch") {
                Some(0) => "new session",
                Some(-1) => "last of session",
                _ => "",
            };
            let wanted =
                body.get("Topics").map(|topics| names.partitions(topics)).unwrap_or_default();
            let wanted =
                wanted.iter().map(|(name, entry)| words([name.clone(), acknowledgments(entry)]));
            words([few(wanted), session.to_owned()])
        }
        "AlterShareGroupOffsets" => each(|entry| number(entry, "StartOffset", "@")),
        "ListOffsets" => each(|entry| match int(entry, "Timestamp") {
            Some(-1) => " latest".into(),
            Some(-2) => " earliest".into(),
            _ => number(entry, "Timestamp", " time="),
        }),
        "OffsetCommit" | "TxnOffsetCommit" => each(|entry| number(entry, "CommittedOffset", "@")),
        "DeleteRecords" => each(|entry| number(entry, "Offset", "@")),
        "EndTxn" if body.contains("Committed", true) => "COMMIT".into(),
        "EndTxn" => "ABORT".into(),
        "FindCoordinator" => {
            let kind = if int(body, "KeyType") == Some(1) { "transaction" } else { "group" };
            let keys = body.get("Key").into_iter().chain(list(body, "CoordinatorKeys"));
            format!("{kind} {}", few(keys.filter_map(Value::as_str).map(str::to_owned)))
        }
        "Metadata" if body.get("Topics").is_some_and(Value::is_null) => "all topics".into(),
        _ if !names.partitions(body).is_empty() => each(|_| String::new()),
        _ => few(SUBJECTS.iter().flat_map(|field| list(body, field)).filter_map(|entry| {
            let name = entry.as_str().or(text(entry, "ResourceName"));
            name.map(str::to_owned).or_else(|| names.topic(entry))
        })),
    };
    // The transactional id is in the AddOffsetsToTxn or InitProducerId before it, and is long.
    words([notable(body, usize::from(api == "TxnOffsetCommit")), particulars])
}

/// A reply's [`errors`], and what else it says. They are never both empty.
pub(super) fn outcome(api: &str, body: &Value, names: &Names) -> (String, String) {
    let mut body = Cow::Borrowed(body);
    if api == "SyncGroup" {
        expand(api, body.to_mut());
    }
    match (errors(&body, names), response(api, &body, names)) {
        (errors, rest) if errors.is_empty() && rest.is_empty() => (errors, "ok".to_owned()),
        both => both,
    }
}

fn response(api: &str, body: &Value, names: &Names) -> String {
    let mut partitions = names.partitions(body);
    let alone = partitions.len() == 1;
    partitions.retain(|(_, entry)| int(entry, "ErrorCode").unwrap_or(0) == 0);
    let offsets = |field: &str| {
        few(partitions.iter().map(|(name, entry)| match int(entry, field) {
            Some(offset @ 0..) if alone => format!("offset={offset}"),
            Some(offset @ 0..) => format!("{name}@{offset}"),
            _ if alone => "no offset".into(),
            _ => format!("{name} none"),
        }))
    };
    let summary = match api {
        "Produce" => offsets("BaseOffset"),
        "ListOffsets" => offsets("Offset"),
        "OffsetFetch" => offsets("CommittedOffset"),
        "OffsetForLeaderEpoch" => offsets("EndOffset"),
        "Fetch" if list(body, "Responses").is_empty() && int(body, "ErrorCode") == Some(0) => {
            "nothing new".into()
        }
        "Fetch" => few(partitions.iter().map(|(name, entry)| fetched(name, entry))),
        "ShareFetch" => few(partitions.iter().map(|(name, entry)| acquired(name, entry))),
        "DescribeShareGroupOffsets" => offsets("StartOffset"),
        "Metadata" => {
            let leaders = partitions
                .iter()
                .map(|(name, entry)| words([name.clone(), leader(entry, "LeaderId")]));
            words([format!("brokers={}", list(body, "Brokers").len()), few(leaders)])
        }
        "FindCoordinator" => {
            let ids = body.find_all("NodeId").into_iter().filter_map(Value::as_int);
            few(ids.filter(|id| *id >= 0).map(|id| format!("b{id}")))
        }
        "JoinGroup" if !list(body, "Members").is_empty() => {
            format!("{} leader of {}", notable(body, 0), list(body, "Members").len())
        }
        "SyncGroup" => few(partitions.into_iter().map(|(name, _)| name)),
        "ConsumerGroupHeartbeat" | "ShareGroupHeartbeat" => {
            words([notable(body, 0), few(partitions.into_iter().map(|(name, _)| name))])
        }
        _ => notable(body, 0),
    };
    let throttled = int(body, "ThrottleTimeMs").filter(|ms| *ms > 0);
    words([summary, throttled.map(|ms| format!("throttled={ms}ms")).unwrap_or_default()])
}

/// The name of each error in a reply, with where it was given. Empty if there is none.
pub(crate) fn errors(body: &Value, names: &Names) -> String {
    let mut found = Vec::new();
    collect_errors(body, "", names, &mut found);
    let mut codes: Vec<_> = found.iter().map(|(code, _)| *code).collect();
    codes.sort_unstable();
    codes.dedup();
    // The request has named the only partition already.
    let alone = names.partitions(body).len() == 1;
    let told = codes.into_iter().map(|code| {
        let places = found.iter().filter(|found| found.0 == code).map(|found| &found.1);
        let places = places.map(|(place, leader)| {
            words([if alone { String::new() } else { place.clone() }, leader.clone()])
        });
        words([code.to_string(), few(places)])
    });
    told.collect::<Vec<_>>().join("; ")
}

/// An error, the topic or partition that it is about, and the leader that it points to.
type Found = (ErrorCode, (String, String));

fn collect_errors(value: &Value, outer: &str, names: &Names, found: &mut Vec<Found>) {
    let Value::Struct(fields) = value else {
        return children(value).for_each(|child| collect_errors(child, outer, names, found));
    };
    let place = match (names.topic(value), index(value)) {
        (Some(topic), _) => topic,
        (None, Some(partition)) => format!("{outer}-{partition}"),
        (None, None) => outer.to_owned(),
    };
    for (name, field) in fields {
        match field.as_int() {
            Some(code) if code != 0 && name.ends_with("ErrorCode") => {
                let leader = number(value, "CurrentLeader.LeaderId", "leader=b");
                found.push((ErrorCode::new(code as i16), (place.clone(), leader)));
            }
            _ => collect_errors(field, &place, names, found),
        }
    }
}

fn produce(body: &Value, names: &Names) -> String {
    let mut producer = String::new();
    let partitions = names.partitions(body).into_iter().map(|(name, entry)| {
        let batches = batches(entry);
        let count: i64 = batches.iter().map(|batch| i64::from(batch.record_count())).sum();
        match batches.first().filter(|batch| batch.producer_id() >= 0) {
            Some(batch) => {
                let kind = if batch.is_transactional() { "txn " } else { "" };
                producer =
                    format!("{kind}pid={} epoch={}", batch.producer_id(), batch.producer_epoch());
                let first = i64::from(batch.base_sequence());
                format!("{name} seq={}", span(first, first + count - 1))
            }
            None => format!("{name} records={count}"),
        }
    });
    let partitions = few(partitions);
    words([producer, partitions, number(body, "Acks", "acks=")])
}

fn fetch(body: &Value, names: &Names) -> String {
    let wanted = body.get("Topics").map(|topics| names.partitions(topics)).unwrap_or_default();
    if wanted.is_empty() {
        return "unchanged".into();
    }
    few(wanted.iter().map(|(name, entry)| format!("{name}{}", number(entry, "FetchOffset", "@"))))
}

fn fetched(name: &str, entry: &Value) -> String {
    let batches = batches(entry);
    let offsets = match (batches.first(), batches.last()) {
        (Some(first), Some(last)) => {
            format!("{name}@{}", span(first.base_offset(), last.last_offset()))
        }
        _ => name.to_owned(),
    };
    let marker = match &batches[..] {
        [only] => only.marker(&limits::get()).ok().flatten().map_or("", marker_name),
        _ => "",
    };
    let held_back = int(entry, "LastStableOffset") != int(entry, "HighWatermark");
    let aborted = list(entry, "AbortedTransactions").len();
    words([
        offsets,
        marker.to_owned(),
        if held_back { number(entry, "LastStableOffset", "lso=") } else { String::new() },
        number(entry, "HighWatermark", "hw="),
        if aborted > 0 { format!("aborted={aborted}") } else { String::new() },
    ])
}

/// Only these offsets of the reply's batches are the member's.
fn acquired(name: &str, entry: &Value) -> String {
    few(list(entry, "AcquiredRecords").iter().map(|range| {
        let offsets =
            span(int(range, "FirstOffset").unwrap_or(0), int(range, "LastOffset").unwrap_or(0));
        words([format!("{name}@{offsets}"), number(range, "DeliveryCount", "delivery=")])
    }))
}

/// A batch has one type for all its offsets, or one for each.
fn acknowledgments(entry: &Value) -> String {
    let mut runs = Vec::new();
    for batch in list(entry, "AcknowledgementBatches") {
        let (mut first, types) =
            (int(batch, "FirstOffset").unwrap_or(0), list(batch, "AcknowledgeTypes"));
        for run in types.chunk_by(|one, next| one == next) {
            let last = match types.len() {
                1 => int(batch, "LastOffset").unwrap_or(first),
                _ => first.saturating_add(run.len() as i64 - 1),
            };
            let known =
                run[0].as_int().and_then(|it| ACKNOWLEDGE_TYPES.get(usize::try_from(it).ok()?));
            runs.push(format!("{}={}", known.unwrap_or(&"unknown"), span(first, last)));
            first = last.saturating_add(1);
        }
    }
    few(runs.into_iter())
}

pub(super) fn batches(entry: &Value) -> Vec<Batch> {
    let bytes = entry.get("Records").and_then(Value::as_bytes).unwrap_or_default();
    Batches::new(Bytes::copy_from_slice(bytes)).flatten().collect()
}

fn notable(body: &Value, skipped: usize) -> String {
    words(NOTABLE[skipped..].iter().map(|(field, word)| match text(body, field) {
        Some(text) => format!("{word}{text}"),
        None => number(body, field, word),
    }))
}

fn leader(entry: &Value, field: &str) -> String {
    number(entry, field, "on b")
}

/// A number after its prefix, or nothing where it is missing or negative.
fn number(value: &Value, path: &str, prefix: &str) -> String {
    int(value, path).filter(|number| *number >= 0).map_or(String::new(), |n| format!("{prefix}{n}"))
}

fn span(first: i64, last: i64) -> String {
    if first == last { first.to_string() } else { format!("{first}..{last}") }
}

pub(super) fn duration(us: i64) -> String {
    match us {
        ..99_950 => format!("{:.1}ms", us as f64 / 1e3),
        99_950..10_000_000 => format!("{:.0}ms", us as f64 / 1e3),
        _ => format!("{:.1}s", us as f64 / 1e6),
    }
}

pub(super) fn words(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}

fn few(items: impl Iterator<Item = String>) -> String {
    let mut items = items.filter(|item| !item.is_empty());
    let mut shown = items.next().unwrap_or_default();
    while shown.len() < LIST_WIDTH
        && let Some(item) = items.next()
    {
        shown = format!("{shown}, {item}");
    }
    match items.count() {
        0 => shown,
        more => format!("{shown} +{more}"),
    }
}

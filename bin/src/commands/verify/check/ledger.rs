//! Whether the ledger did what one worker would have done, with no fault and one payment at a time.
//!
//! Only the logs are asked. Each payment must end in one receipt or one dead letter. The receipts of a
//! partition are then replayed in their order, which must give their balances and the changelog's.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::anomaly::{EntryIndex, Findings, Kind};
use super::logs::{Logs, Stored};
use super::progress::final_offsets;
use crate::commands::verify::history::{Entry, Group, Topic};
use crate::commands::verify::payment::{Balance, Defect, Payment, RETRIES, Receipt};

/// A readable payment, and the readable records that the ledger made of it.
struct Trail<'l> {
    input: &'l Stored<'l>,
    payment: Payment<'l>,
    retries: Vec<&'l Stored<'l>>,
    /// Its receipts and dead letters.
    ends: Vec<&'l Stored<'l>>,
}

/// By the payment's value.
type Trails<'l> = HashMap<&'l str, Trail<'l>>;

/// By partition and account: the balance, and the line that gives it.
type Balances<'l> = BTreeMap<(i32, &'l str), (Balance, EntryIndex)>;

pub(super) fn check(entries: &[Entry], logs: &Logs<'_>, findings: &mut Findings) {
    let (trails, committed) = (follow(logs, findings), final_offsets(entries));
    for trail in logs.readable(Topic::Payments).filter_map(|input| trails.get(input.value)) {
        let end = committed.get(&(Group::Ledger, trail.input.partition));
        trail.check(end.filter(|(_, end)| trail.input.offset < *end).map(|end| end.0), findings);
    }
    check_order(logs, &trails, findings);
    let balances = replay(logs, findings);
    check_changelog(logs, &balances, findings);
}

fn follow<'l>(logs: &'l Logs<'l>, findings: &mut Findings) -> Trails<'l> {
    let mut trails = Trails::from_iter(logs.readable(Topic::Payments).filter_map(|input| {
        let payment = Payment::parse(input.value)?;
        Some((input.value, Trail { input, payment, retries: Vec::new(), ends: Vec::new() }))
    }));
    for topic in [Topic::FirstRetry, Topic::SecondRetry, Topic::Receipts, Topic::DeadLetters] {
        for record in logs.readable(topic) {
            let value = match topic {
                Topic::Receipts => read_receipt(record).map(|(receipt, _)| receipt.payment),
                _ => Some(record.value),
            };
            // A dead letter is placed by its key.
            let trail = (value.and_then(|value| trails.get_mut(value)))
                .filter(|it| topic == Topic::DeadLetters || it.input.partition == record.partition);
            match (trail, topic) {
                (Some(trail), Topic::Receipts | Topic::DeadLetters) => trail.ends.push(record),
                (Some(trail), _) => trail.retries.push(record),
                (None, _) => {
                    let what = format!("no readable payment leads to {}", record.place());
                    findings.add(Kind::UnknownRecord, what, record.evidence());
                }
            }
        }
    }
    trails
}

fn read_receipt<'l>(record: &Stored<'l>) -> Option<(Receipt<'l>, Payment<'l>)> {
    let receipt = Receipt::parse(record.value)?;
    let payment = Payment::parse(receipt.payment)?;
    (receipt.balances.len() == payment.accounts().len()).then_some((receipt, payment))
}

impl Trail<'_> {
    /// `committed` is the line which says that the group is past it. Without one it may be undone yet.
    fn check(&self, committed: Option<EntryIndex>, findings: &mut Findings) {
        let records = || self.retries.iter().chain(&self.ends);
        let is_repeated = self.retries.windows(2).any(|pair| pair[0].topic == pair[1].topic);
        let (kind, problem) = match self.ends[..] {
            [] if committed.is_none() => return,
            [] => (Kind::NotProcessedOnce, "has no receipt and no dead letter"),
            [_, _, ..] => (Kind::NotProcessedOnce, "has more than one receipt or dead letter"),
            [_] if is_repeated => (Kind::NotProcessedOnce, "is in one retry topic twice"),
            [end] if !self.may_end_in(end.topic) => (Kind::Misrouted, "took the wrong way"),
            [_] => return,
        };
        let places = Vec::from_iter(records().map(|record| record.place())).join(", ");
        let what = format!("{} at {} {problem}: [{places}]", self.input.value, self.input.place());
        let evidence = records().chain([&self.input]).flat_map(|record| record.evidence());
        findings.add(kind, what, evidence.chain(committed));
    }

    fn may_end_in(&self, topic: Topic) -> bool {
        let (retries, is_receipt) = (self.retries.len(), topic == Topic::Receipts);
        match self.payment.defect {
            None => is_receipt && retries == 0,
            Some(Defect::Invalid | Defect::Oversized) => !is_receipt && retries == 0,
            Some(Defect::Flaky) if is_receipt => {
                self.retries.first().is_none_or(|first| first.topic == Topic::FirstRetry)
            }
            Some(Defect::Flaky) => retries == RETRIES,
        }
    }
}

/// Later payments may overtake only one that is in a retry topic.
fn check_order(logs: &Logs<'_>, trails: &Trails<'_>, findings: &mut Findings) {
    let mut latest = HashMap::new();
    for record in logs.readable(Topic::Receipts) {
        let trail = read_receipt(record).and_then(|(receipt, _)| trails.get(receipt.payment));
        if let Some(Trail { input, .. }) =
            trail.filter(|it| it.retries.is_empty() && it.ends.len() == 1)
            && let Some((before, line)) = latest.insert(input.partition, (*input, record.line))
            && before.offset > input.offset
        {
            let what =
                format!("the receipt of {} follows that of {}", input.place(), before.place());
            findings.add(Kind::Reordering, what, [input.line, before.line, line, record.line]);
        }
    }
}

/// It goes on from what a wrong receipt says, so that one fault is not found in every later receipt.
fn replay<'l>(logs: &'l Logs<'l>, findings: &mut Findings) -> Balances<'l> {
    let mut balances = Balances::new();
    for record in logs.readable(Topic::Receipts) {
        let Some((receipt, payment)) = read_receipt(record) else { continue };
        let keys = Vec::from_iter(payment.accounts().into_iter().map(|it| (record.partition, it)));
        let known = || keys.iter().map(|key| balances.get(key));
        let due = payment.apply(&Vec::from_iter(known().map(|known| known?.0)));
        if due != receipt.balances {
            let (place, due) = (record.place(), serde_json::json!(due));
            let what = format!("{} at {place} should give {due}", record.value);
            let before = known().flatten().map(|(_, line)| *line);
            findings.add(Kind::WrongState, what, before.chain([record.line]));
        }
        balances.extend(keys.into_iter().zip(receipt.balances.iter().map(|it| (*it, record.line))));
    }
    balances
}

/// Only each key's last record counts, as compaction may have removed the others.
fn check_changelog(logs: &Logs<'_>, balances: &Balances<'_>, findings: &mut Findings) {
    let changes = logs.readable(Topic::Changelog);
    let last = BTreeMap::from_iter(changes.map(|it| ((it.partition, it.key.unwrap_or("")), it)));
    for key @ (partition, account) in BTreeSet::from_iter(balances.keys().chain(last.keys())) {
        let (balance, change) = (balances.get(key), last.get(key));
        // A tombstone has no value.
        let due =
            balance.and_then(|(cents, _)| *cents).map(|it| it.to_string()).unwrap_or_default();
        let held = change.map_or("", |change| change.value);
        if held != due {
            let what = format!(
                "account {account} of partition {partition} ends with {held:?} in the changelog, \
                 and with {due:?} in the receipts"
            );
            let lines = balance.map(|(_, line)| *line).into_iter().chain(change.map(|it| it.line));
            findings.add(Kind::WrongState, what, lines);
        }
    }
}

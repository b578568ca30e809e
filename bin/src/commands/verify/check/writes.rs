//! Whether the logs hold what the writers were told.

use std::collections::HashMap;

use super::anomaly::{EntryIndex, Findings, Kind};
use super::logs::{Logs, Stored};
use crate::commands::verify::history::{Entry, Event, Outcome, Topic};

pub(super) struct Write<'a> {
    pub(super) line: EntryIndex,
    pub(super) client: &'a str,
    value: &'a str,
    pub(super) topic: Topic,
    pub(super) partition: i32,
    pub(super) input: Option<i64>,
    transaction: Option<usize>,
    answer: Reported,
    offset: Option<i64>,
}

#[derive(Clone, Copy)]
struct Reported {
    outcome: Outcome,
    line: Option<EntryIndex>,
}

struct Transaction<'a> {
    name: (&'a str, u64),
    writes: Vec<usize>,
    answer: Reported,
}

#[derive(Default)]
pub(super) struct Writes<'a> {
    writes: Vec<Write<'a>>,
    by_value: HashMap<&'a str, usize>,
    transactions: Vec<Transaction<'a>>,
    by_name: HashMap<(&'a str, u64), usize>,
}

/// Where each write is stored. Of several copies, a readable one.
type Copies<'a> = HashMap<&'a str, &'a Stored<'a>>;

impl<'a> Writes<'a> {
    pub(super) fn new(entries: &'a [Entry]) -> Self {
        let mut all = Self::default();
        for (line, Entry { client, event, .. }) in entries.iter().enumerate() {
            let answer = |outcome| Reported { outcome, line: Some(line) };
            match *event {
                Event::Send { ref value, topic, partition, transaction, input } => {
                    let index = all.writes.len();
                    let transaction = transaction.map(|number| all.transaction(client, number));
                    transaction.inspect(|own| all.transactions[*own].writes.push(index));
                    all.by_value.insert(value, index);
                    all.writes.push(Write {
                        line,
                        client,
                        value,
                        topic,
                        partition,
                        input,
                        transaction,
                        answer: Reported { outcome: Outcome::Unknown, line: None },
                        offset: None,
                    });
                }
                Event::Sent { ref value, outcome, offset } => {
                    if let Some(index) = all.by_value.get(value.as_str()) {
                        let write = &mut all.writes[*index];
                        (write.answer, write.offset) = (answer(outcome), offset);
                    }
                }
                Event::Commit { transaction } => {
                    all.answer(client, transaction, answer(Outcome::Unknown));
                }
                Event::Committed { transaction, outcome } => {
                    all.answer(client, transaction, answer(outcome));
                }
                Event::Abort { transaction } => {
                    all.answer(client, transaction, answer(Outcome::Failed));
                }
                _ => {}
            }
        }
        all
    }

    /// A transaction whose commit was never asked for must have no effect.
    fn transaction(&mut self, client: &'a str, number: u64) -> usize {
        let name = (client, number);
        *self.by_name.entry(name).or_insert_with(|| {
            let answer = Reported { outcome: Outcome::Failed, line: None };
            self.transactions.push(Transaction { name, writes: Vec::new(), answer });
            self.transactions.len() - 1
        })
    }

    fn answer(&mut self, client: &'a str, number: u64, answer: Reported) {
        let index = self.transaction(client, number);
        self.transactions[index].answer = answer;
    }

    pub(super) fn of_value(&self, value: &str) -> Option<&Write<'a>> {
        self.by_value.get(value).map(|index| &self.writes[*index])
    }

    pub(super) fn of_transaction(
        &self,
        client: &'a str,
        number: u64,
    ) -> impl Iterator<Item = &Write<'a>> {
        let own = self.by_name.get(&(client, number)).map(|index| &self.transactions[*index]);
        own.into_iter().flat_map(|own| &own.writes).map(|index| &self.writes[*index])
    }

    /// The writes that their client was told count.
    pub(super) fn successful(&self) -> impl Iterator<Item = &Write<'a>> {
        self.writes.iter().filter(|write| {
            let answer =
                write.transaction.map_or(write.answer, |own| self.transactions[own].answer);
            answer.outcome == Outcome::Done
        })
    }

    pub(super) fn check(&self, logs: &Logs<'_>, findings: &mut Findings) {
        let copies = self.check_stored(logs, findings);
        for write in &self.writes {
            check_write(write, copies.get(write.value).copied(), logs, findings);
        }
        for transaction in &self.transactions {
            self.check_transaction(transaction, &copies, findings);
        }
    }

    /// Every stored record was sent there, is stored once, and follows those sent before it.
    fn check_stored<'l>(&self, logs: &'l Logs<'l>, findings: &mut Findings) -> Copies<'l> {
        let (mut copies, mut latest) = (Copies::new(), HashMap::new());
        for record in logs.records().filter(|record| !record.topic.is_written_by_ledger()) {
            let (value, place) = (record.value, record.place());
            let name = (record.topic, record.partition);
            let Some(write) = self.of_value(value).filter(|it| (it.topic, it.partition) == name)
            else {
                let what = format!("nobody sent {value} to {place}");
                findings.add(Kind::UnknownRecord, what, [record.line]);
                continue;
            };
            if let Some(first) = copies.insert(value, record) {
                let what = format!("{value} is stored at {} and at {place}", first.place());
                findings.add(Kind::Duplicate, what, [write.line, first.line, record.line]);
                copies.extend(first.is_readable().then_some((value, first)));
                continue;
            }
            // A record that its producer gave up on may land at any time.
            let has_a_place = write.transaction.is_some() || write.answer.outcome == Outcome::Done;
            if record.is_readable()
                && has_a_place
                && let Some((sent, before)) =
                    latest.insert((write.client, name), (write.line, record))
                && sent > write.line
            {
                let what = format!("{value} at {place} was sent before {}", before.value);
                findings.add(Kind::Reordering, what, [write.line, sent, before.line, record.line]);
            }
        }
        copies
    }

    fn check_transaction(
        &self,
        Transaction { name: (client, number), writes, answer }: &Transaction<'_>,
        copies: &Copies<'_>,
        findings: &mut Findings,
    ) {
        let writes = writes.iter().map(|index| &self.writes[*index]);
        let is_readable =
            |write: &&Write<'_>| copies.get(write.value).is_some_and(|copy| copy.is_readable());
        let (present, absent): (Vec<_>, Vec<_>) = writes.partition(is_readable);
        let (kind, problem) = match (answer.outcome, present.len(), absent.len()) {
            (_, 1.., 1..) => (Kind::TornTransaction, "counts only in part"),
            (Outcome::Done, _, 1..) => (Kind::LostWrite, "was reported as committed"),
            (Outcome::Failed, 1.., _) => (Kind::FailedButWritten, "should have had no effect"),
            _ => return,
        };
        let (readable, total) = (present.len(), present.len() + absent.len());
        let what = format!(
            "transaction {number} of {client} {problem}: {readable} of its {total} records are readable"
        );
        let evidence = present.first().into_iter().chain(absent.first()).flat_map(|write| {
            let stored = copies.get(write.value).into_iter().flat_map(|copy| copy.evidence());
            stored.chain([write.line])
        });
        findings.add(kind, what, evidence.chain(answer.line));
    }
}

fn check_write(
    write: &Write<'_>,
    copy: Option<&Stored<'_>>,
    logs: &Logs<'_>,
    findings: &mut Findings,
) {
    let Write { value, topic, partition, .. } = *write;
    let evidence = [write.line].into_iter().chain(write.answer.line);
    match (write.answer.outcome, copy) {
        (Outcome::Done, None) => {
            let what = format!("{value} was acknowledged, and is not in {topic}-{partition}");
            findings.add(Kind::LostWrite, what, evidence.clone());
        }
        (Outcome::Failed, Some(copy)) if copy.is_readable() => {
            let what = format!("{value} was reported as not written, and is at {}", copy.place());
            findings.add(Kind::FailedButWritten, what, evidence.clone().chain(copy.evidence()));
        }
        _ => {}
    }
    let Some(offset) = write.offset else { return };
    let holder = logs.get(topic, partition).at(offset);
    if holder.map_or(copy.is_some(), |holder| holder.value != value) {
        let held = holder.map_or("no record", |holder| holder.value);
        let what = format!("{value} was given {topic}-{partition}@{offset}, which holds {held}");
        let stored = holder.into_iter().chain(copy).map(|record| record.line);
        findings.add(Kind::OffsetConflict, what, evidence.chain(stored));
    }
}

//! The transactions that hold `read_committed` readers back.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use klamm::TopicPartition;
use klamm::admin::{Admin, OpenTransaction, Watermarks};

use super::PAUSE;
use super::group::{Group, OFFSETS_TOPIC};
use super::remedy::Remedies;
use super::report::{Finding, Report};
use crate::failure::Result;
use crate::stored::Scan;
use crate::ui::{self, Progress};

pub(super) struct Search<'a> {
    pub(super) admin: &'a Admin,
    pub(super) group: Option<&'a Group>,
    pub(super) remedies: &'a Remedies,
}

impl Search<'_> {
    pub(super) async fn check(
        &self,
        watermarks: &BTreeMap<TopicPartition, Watermarks>,
        patience: Duration,
        report: &mut Report,
    ) -> Result {
        let (started, mut found) = (Instant::now(), false);
        for (name, marks) in watermarks.iter().filter(|(_, marks)| marks.last_stable < marks.high) {
            let lasting = self.watch(name, marks.high, started, patience).await?;
            if lasting.is_empty() {
                continue;
            }
            found = true;
            for (_, marks) in self.admin.watermarks([name]).await? {
                for open in &lasting {
                    report.add(self.describe(name, open, marks).await)?;
                }
            }
        }
        if found || watermarks.is_empty() {
            return Ok(());
        }
        report.add(Finding::ok("transactions", "no transaction holds readers back".to_owned()))
    }

    /// The transactions below `end` that hang or outlast the patience. A busy partition always has
    /// some open, so young ones get time to end.
    async fn watch(
        &self,
        name: &TopicPartition,
        end: i64,
        started: Instant,
        patience: Duration,
    ) -> Result<Vec<OpenTransaction>> {
        let _spinner = Progress::spinner(format!("watching the open transactions of {name}"));
        loop {
            let has_waited = started.elapsed() >= patience;
            let mut open = self.admin.open_transactions(name).await?;
            open.retain(|open| open.first_offset < end);
            let is_old = |open: &OpenTransaction| {
                open.hanging || coordinators_start(open).is_some_and(|at| ui::age(at) >= patience)
            };
            if has_waited || open.iter().all(is_old) {
                return Ok(open);
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn describe(
        &self,
        name: &TopicPartition,
        open: &OpenTransaction,
        marks: Watermarks,
    ) -> Finding {
        let (first, producer, owner) = (open.first_offset, &open.producer, open.owner.as_ref());
        let age = ui::age(self.start(name, open, marks).await);
        let (check, kind) = match open.hanging {
            true => ("hanging_transaction", "a hanging"),
            false => ("long_transaction", "an open"),
        };
        let summary =
            format!("{name}: {kind} transaction from offset {first}, {} old", ui::duration(age));
        let whose = owner.map_or("no known transactional id".to_owned(), |owner| {
            format!("transactional id {} ({})", owner.id, owner.state)
        });
        let committed = self.group.and_then(|group| Some(group.offsets.get(name)?.offset()));
        let finding = Finding::problem(check, summary)
            .explain(format!(
                "Producer {}, epoch {}, {whose}.",
                producer.producer_id, producer.epoch
            ))
            .explain(self.effect(name, marks, committed))
            .about(name)
            .fact("first_offset", first)
            .fact("age_ms", age.as_millis() as u64)
            .fact("transactional_id", owner.map(|owner| &*owner.id))
            .fact("coordinator_state", owner.map(|owner| &*owner.state))
            .fact("producer_id", producer.producer_id)
            .fact("producer_epoch", producer.epoch)
            .fact("last_stable_offset", marks.last_stable)
            .fact("high_watermark", marks.high)
            .fact("committed_offset", committed);
        self.prescribe(finding, name, open, age)
    }

    /// The coordinator does not know when a hanging transaction began, but its first batch does.
    async fn start(&self, name: &TopicPartition, open: &OpenTransaction, marks: Watermarks) -> i64 {
        if let Some(start) = coordinators_start(open) {
            return start;
        }
        match Scan::new(self.admin, name, open.first_offset..marks.high).next().await {
            Ok(Some(batch)) if batch.max_timestamp() >= 0 => batch.max_timestamp(),
            _ => open.producer.last_timestamp,
        }
    }

    fn effect(&self, name: &TopicPartition, marks: Watermarks, committed: Option<i64>) -> String {
        let Watermarks { last_stable, high, .. } = marks;
        if name.topic() == OFFSETS_TOPIC {
            return "It holds a group's offsets, and a member that is given one of those partitions \
                    waits for it to end."
                .to_owned();
        }
        let readers = format!(
            "read_committed readers stop at the last stable offset, {last_stable}; the high watermark \
             is {high}."
        );
        let Some(id) = self.group.map(|group| &group.description.id) else { return readers };
        match committed {
            None => format!("{readers} Group {id} has committed nothing here."),
            Some(at) if at < last_stable => {
                format!("{readers} Group {id} is at {at}, not there yet.")
            }
            Some(at) => format!("{readers} Group {id} is at {at}, so it waits for this."),
        }
    }

    fn prescribe(
        &self,
        finding: Finding,
        name: &TopicPartition,
        open: &OpenTransaction,
        age: Duration,
    ) -> Finding {
        match &open.owner {
            Some(owner) if !open.hanging && owner.state == "Ongoing" => {
                let left = ui::duration(owner.timeout.saturating_sub(age));
                let finding = finding.explain(format!(
                    "Its producer may still commit, and the coordinator will abort it in {left}. To abort \
                     it now and stop that producer, run:"
                ));
                self.remedies.attach(finding, ["txn", "fence"], &[&owner.id], &["--yes"])
            }
            _ if !open.hanging => finding.explain(
                "Its outcome is decided, but the coordinator has not got the marker written. Check \
                 that the partition has enough replicas in sync.",
            ),
            owner => {
                let doubt =
                    owner.as_ref().map_or(", unless the id is hidden from this user", |_| "");
                let finding = finding.explain(format!(
                    "No coordinator has a transaction of that producer in this partition{doubt}, so no \
                     timeout will end it. To abort it, run:"
                ));
                let (partition, offset) =
                    (name.partition().to_string(), open.first_offset.to_string());
                let options = ["-p", &partition, "-o", &offset, "--yes"];
                self.remedies.attach(finding, ["txn", "abort"], &[name.topic()], &options)
            }
        }
    }
}

fn coordinators_start(open: &OpenTransaction) -> Option<i64> {
    open.owner.as_ref().filter(|_| !open.hanging)?.start_timestamp
}

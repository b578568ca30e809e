//! The transactions that hold `read_committed` readers back.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use klamm::TopicPartition;
use klamm::admin::{Admin, OpenTransaction, Watermarks};

use super::group::{ExaminedGroup, PAUSE};
use super::remedy::Remedies;
use super::report::{Finding, Report};
use crate::failure::Result;
use crate::groups::OFFSETS_TOPIC;
use crate::stored::Scan;
use crate::ui::{self, Progress};

pub(super) struct Search<'a> {
    pub(super) admin: &'a Admin,
    pub(super) group: Option<&'a ExaminedGroup>,
    pub(super) remedies: &'a Remedies,
}

impl Search<'_> {
    pub(super) async fn check(
        &self,
        watermarks: &BTreeMap<TopicPartition, Watermarks>,
        patience: Duration,
        report: &mut Report,
    ) -> Result {
        let started = Instant::now();
        let watched = self.watch(watermarks, started, patience).await;
        let is_sound = watched.values().all(|open| open.as_ref().is_ok_and(Vec::is_empty));
        if is_sound && !watermarks.is_empty() {
            let summary = "no transaction holds readers back".to_owned();
            return report.add(Finding::ok("transactions", summary));
        }
        let mut lasting = report.successes(watched)?;
        lasting.retain(|_, open| !open.is_empty());
        let now = self.admin.watermarks_by_partition(lasting.keys()).await;
        for (name, marks) in report.successes(now)? {
            for open in &lasting[&name] {
                report.add(self.describe(&name, open, marks, started.elapsed()).await)?;
            }
        }
        Ok(())
    }

    /// The transactions below the high watermarks that hang or outlast the patience. A busy partition
    /// always has some open, so young ones get time to end.
    async fn watch(
        &self,
        watermarks: &BTreeMap<TopicPartition, Watermarks>,
        started: Instant,
        patience: Duration,
    ) -> BTreeMap<TopicPartition, klamm::Result<Vec<OpenTransaction>>> {
        let _spinner = Progress::spinner("watching the open transactions");
        let is_young = |open: &OpenTransaction| {
            !open.hanging && coordinators_start(open).is_none_or(|at| ui::age(at) < patience)
        };
        let held_back = watermarks.iter().filter(|(_, marks)| marks.last_stable < marks.high);
        let mut watched = Vec::from_iter(held_back.map(|(name, _)| name.clone()));
        let mut settled = BTreeMap::new();
        loop {
            let (has_waited, names) = (started.elapsed() >= patience, std::mem::take(&mut watched));
            for (name, mut open) in self.admin.open_transactions_by_partition(names).await {
                if let Ok(open) = &mut open {
                    open.retain(|open| open.first_offset < watermarks[&name].high);
                }
                match has_waited || !open.iter().flatten().any(is_young) {
                    true => drop(settled.insert(name, open)),
                    false => watched.push(name),
                }
            }
            if watched.is_empty() {
                return settled;
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn describe(
        &self,
        name: &TopicPartition,
        open: &OpenTransaction,
        marks: Watermarks,
        watched: Duration,
    ) -> Finding {
        let (first, producer, owner) = (open.first_offset, &open.producer, open.owner.as_ref());
        let (check, kind) = match open.hanging {
            true => ("hanging_transaction", "a hanging"),
            false => ("long_transaction", "an open"),
        };
        // Only a coordinator knows an age. A record's timestamp is whatever its producer chose.
        let (age, before, after) = match coordinators_start(open) {
            Some(start) => (ui::age(start), "", "old"),
            None if open.hanging => {
                (ui::age(self.timestamp(name, open, marks).await), "stamped ", "ago")
            }
            None => (watched, "at least ", "old"),
        };
        let summary = format!(
            "{name}: {kind} transaction from offset {first}, {before}{} {after}",
            ui::duration(age)
        );
        let whose = owner.map_or("no known transactional id".to_owned(), |owner| {
            format!("transactional id {} ({})", owner.id, owner.state)
        });
        let committed = self.group.and_then(|group| group.committed(name));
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

    /// That of the transaction's first batch.
    async fn timestamp(
        &self,
        name: &TopicPartition,
        open: &OpenTransaction,
        marks: Watermarks,
    ) -> i64 {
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
                self.remedies.attach(finding, &["txn", "fence"], &[&owner.id], &["--yes"])
            }
            None if !open.hanging => finding.explain(
                "Its id may be hidden from this user, so it may well commit. To learn more, run this as a \
                 user who may describe every transactional id, the cluster and the topic \
                 __transaction_state.",
            ),
            _ if !open.hanging => finding.explain(
                "Its outcome is decided, but the coordinator has not been able to write the marker. \
                 Check that the partition has enough replicas in sync.",
            ),
            _ => {
                let finding = finding.explain(
                    "No coordinator has a transaction of that producer in this partition, so no timeout \
                     will end it. To abort it, run:",
                );
                let (partition, offset) =
                    (name.partition().to_string(), open.first_offset.to_string());
                let options = ["-p", &partition, "-o", &offset, "--yes"];
                self.remedies.attach(finding, &["txn", "abort"], &[name.topic()], &options)
            }
        }
    }
}

fn coordinators_start(open: &OpenTransaction) -> Option<i64> {
    open.owner.as_ref().filter(|_| !open.hanging)?.start_timestamp
}

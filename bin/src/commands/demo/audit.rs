//! Counting the demo's invoices.

use anyhow::ensure;
use console::style;
use klamm::{Client, ConsumerBuilder, Isolation, Offset};
use serde_json::json;

use super::billing::{self, ORDERS, PARTITIONS};
use crate::failure::Result;
use crate::ui::{Stdout, Table, counted, thousands};

pub(super) fn reader(client: &Client, isolation: Isolation) -> ConsumerBuilder {
    client.consumer().isolation(isolation).start_at(Offset::Beginning).auto_commit(false)
}

pub(super) fn partitions(topic: &str) -> impl Iterator<Item = (&str, i32)> {
    (0..PARTITIONS).map(move |partition| (topic, partition))
}

/// What one isolation level shows.
#[derive(Debug, PartialEq)]
struct Count {
    records: u64,
    /// The orders with one invoice, with several, and with none.
    once: u64,
    doubled: u64,
    lost: u64,
}

impl Count {
    async fn read(client: &Client, topic: &str, isolation: Isolation) -> Result<Self> {
        let reader = reader(client, isolation).stop_at(Offset::End);
        let (mut consumer, mut billed) = (reader.assign(partitions(topic)).await?, Vec::new());
        while let Some(records) = consumer.next().await? {
            billed.extend(records.iter().map(|record| billing::billed_order(&record)));
        }
        Ok(Self::of(&billed))
    }

    fn of(billed: &[Option<u32>]) -> Self {
        let mut invoices = vec![0; ORDERS as usize];
        for order in billed.iter().flatten().filter(|order| **order < ORDERS) {
            invoices[*order as usize] += 1;
        }
        let orders = |with: fn(u32) -> bool| invoices.iter().filter(|it| with(**it)).count() as u64;
        Self {
            records: billed.len() as u64,
            once: orders(|invoices| invoices == 1),
            doubled: orders(|invoices| invoices > 1),
            lost: orders(|invoices| invoices == 0),
        }
    }

    fn is_exact(&self) -> bool {
        self.once == u64::from(ORDERS) && self.records == self.once
    }
}

pub(super) struct Audit {
    committed: Count,
    uncommitted: Count,
}

impl Audit {
    pub(super) async fn of(client: &Client, topic: &str) -> Result<Self> {
        Ok(Self {
            committed: Count::read(client, topic, Isolation::ReadCommitted).await?,
            uncommitted: Count::read(client, topic, Isolation::ReadUncommitted).await?,
        })
    }

    /// Prints the counts, and fails if they are wrong.
    pub(super) fn report(&self, json: bool) -> Result {
        let levels = [("read_committed", &self.committed), ("read_uncommitted", &self.uncommitted)];
        let aborted = self.uncommitted.records.saturating_sub(self.committed.records);
        let mut out = Stdout::new();
        if json {
            let mut object = json!({ "orders": ORDERS, "aborted": aborted });
            for (level, Count { records, once, doubled, lost }) in levels {
                object[level] =
                    json!({ "records": records, "once": once, "doubled": doubled, "lost": lost });
            }
            out.json(&object)?;
        } else {
            let mut table =
                Table::new(&["ISOLATION", "INVOICES", "BILLED ONCE", "DOUBLED", "LOST"]);
            for (level, count) in levels {
                let [records, once, doubled, lost] =
                    [count.records, count.once, count.doubled, count.lost].map(thousands);
                table.row(&[&level, &records, &once, &doubled, &lost]);
            }
            table.print(&mut out)?;
        }
        out.flush()?;
        ensure!(self.committed.is_exact(), "not every order has exactly one committed invoice");
        ensure!(aborted > 0, "the kill left no aborted record, so it proves nothing");
        if !json {
            out.line(format_args!(
                "\n{}\nThe kill left {}, which only read_uncommitted shows.",
                style("Each order was billed exactly once.").green().bold(),
                counted(aborted, "aborted record"),
            ))?;
        }
        out.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_a_doubled_and_a_stray_invoice_each_spoil_the_count() {
        let all: Vec<_> = (0..ORDERS).map(Some).collect();
        assert!(Count::of(&all).is_exact());
        let swapped = Count::of(&[&all[1..], &[Some(7)]].concat());
        assert_eq!(swapped, Count { records: 10_000, once: 9_998, doubled: 1, lost: 1 });
        assert!(!swapped.is_exact());
        assert!(!Count::of(&[&all[..], &[None]].concat()).is_exact());
    }
}

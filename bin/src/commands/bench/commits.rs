//! A commit is a fixed cost, so the records per transaction decide the throughput.

use std::time::Instant;

use klamm::TransactionalProducer;
use serde_json::json;

use super::{Bench, Summary};
use crate::failure::Result;
use crate::ui::{self, Progress, Stdout, Table};

/// Records per transaction, where `None` is an idempotent producer with no transactions.
const SIZES: [Option<u64>; 6] = [None, Some(1), Some(10), Some(100), Some(1_000), Some(10_000)];

impl Bench {
    pub(super) async fn commits(&self, out: &mut Stdout) -> Result {
        let (count, rounds, limit) =
            (self.args.records.unwrap_or(10_000), self.args.rounds, self.args.duration);
        let method = format!(
            "{} of {} records or {limit:?}",
            ui::counted(rounds, "interleaved round"),
            ui::thousands(count)
        );
        self.state_method(format_args!("Commits: medians of {method}"));
        let idempotent = self.client.producer().build()?;
        let mut transactional = self.client.producer().transactional(&self.topic).await?;
        let mut results: Vec<_> = SIZES
            .into_iter()
            .filter(|size| size.unwrap_or(0) <= count)
            .map(|size| (size, Vec::new()))
            .collect();
        let progress = Progress::new("runs", Some((rounds + 1) * results.len() as u64));
        for _ in 0..=rounds {
            for (size, rates) in &mut results {
                let start = Instant::now();
                let written = match *size {
                    None => self.write(&idempotent, count).await.map(|()| count)?,
                    Some(size) => self.write_transactions(&mut transactional, size, count).await?,
                };
                rates.push(written as f64 / start.elapsed().as_secs_f64());
                progress.advance(1);
            }
        }
        drop(progress);

        let mut table =
            Table::new(&["RECORDS PER TRANSACTION", "RECORDS/S", "SPREAD", "MS PER TRANSACTION"]);
        for (size, rates) in results {
            let rate = Summary::of(rates);
            if self.json {
                out.json(&json!({ "measure": "commits", "records_per_transaction": size, "records_per_second": rate.json() }))?;
            }
            let name = size.map_or("none".into(), |size| ui::thousands(size).to_string());
            let millis =
                size.map_or("-".into(), |size| format!("{:.2}", 1e3 * size as f64 / rate.median));
            table.row(&[&name, &rate.rounded(), &rate.spread(), &millis]);
        }
        if self.json { out.flush() } else { table.print(out) }
    }

    /// Gives how many records it wrote before their number or the time was up.
    async fn write_transactions(
        &self,
        producer: &mut TransactionalProducer,
        size: u64,
        count: u64,
    ) -> Result<u64> {
        let (topic, start, mut written) = (producer.topic(&self.topic).await?, Instant::now(), 0);
        while written == 0 || (written + size <= count && start.elapsed() < self.args.duration) {
            let tx = producer.begin().await?;
            for number in written..written + size {
                tx.enqueue(self.record(&topic, number)).await?;
            }
            tx.commit().await?;
            written += size;
        }
        Ok(written)
    }
}

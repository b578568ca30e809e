//! Writing and reading as fast as possible.

use std::time::Instant;

use anyhow::ensure;
use cpu_time::ProcessTime;
use klamm::{Offset, Producer};
use serde_json::json;

use super::{Bench, Summary};
use crate::failure::Result;
use crate::ui::{self, Progress, Stdout, Table};

impl Bench {
    pub(super) async fn throughput(&self, out: &mut Stdout) -> Result {
        let (count, rounds) = (self.args.records.unwrap_or(200_000), self.args.rounds);
        self.state_method(format_args!(
            "Throughput: medians of {} of {} records",
            ui::counted(rounds, "round"),
            ui::thousands(count)
        ));
        let (producer, progress) =
            (self.client.producer().build()?, Progress::new("rounds", Some(rounds + 1)));
        let (mut writes, mut reads) = (Vec::new(), Vec::new());
        for _ in 0..=rounds {
            let mut consumer = self
                .client
                .consumer()
                .auto_commit(false)
                .start_at(Offset::End)
                .assign(self.partitions())
                .await?;
            // Paused, so that it costs nothing until the writing is measured.
            self.partitions().for_each(|partition| consumer.pause(partition));
            writes.push(measure(count, self.write(&producer, count)).await?);
            self.partitions().for_each(|partition| consumer.resume(partition));
            let read = async {
                let mut seen = 0;
                while seen < count
                    && let Some(records) = consumer.next().await?
                {
                    seen += records.iter().filter(|record| record.value().is_some()).count() as u64;
                }
                ensure!(seen == count, "{count} records were written, but {seen} were read");
                Ok(())
            };
            reads.push(measure(count, read).await?);
            progress.advance(1);
        }
        drop(progress);

        let mut table = Table::new(&["WORK", "RECORDS/S", "SPREAD", "MB/S", "CPU NS/RECORD"]);
        for (work, samples) in [("produce", writes), ("consume", reads)] {
            let [rate, cpu] =
                [0, 1].map(|figure| Summary::of(samples.iter().map(|sample| sample[figure])));
            if self.json {
                out.json(&json!({ "measure": work, "records_per_second": rate.json(), "cpu_ns_per_record": cpu.json() }))?;
            }
            let megabytes = format!("{:.1}", rate.median * f64::from(self.args.size) / 1e6);
            table.row(&[&work, &rate.rounded(), &rate.spread(), &megabytes, &cpu.rounded()]);
        }
        if self.json { out.flush() } else { table.print(out) }
    }

    fn partitions(&self) -> impl Iterator<Item = (&str, i32)> {
        (0..self.args.partitions).map(|partition| (&*self.topic, partition))
    }

    /// Returns when the broker has all of them.
    pub(super) async fn write(&self, producer: &Producer, count: u64) -> Result {
        let topic = producer.topic(&self.topic).await?;
        for number in 0..count {
            producer.enqueue(self.record(&topic, number)).await?;
        }
        Ok(producer.flush().await?)
    }
}

/// Records per second, and nanoseconds of this process's CPU per record.
async fn measure(count: u64, work: impl Future<Output = Result>) -> Result<[f64; 2]> {
    let (start, cpu) = (Instant::now(), ProcessTime::try_now()?);
    work.await?;
    Ok([
        count as f64 / start.elapsed().as_secs_f64(),
        cpu.try_elapsed()?.as_nanos() as f64 / count as f64,
    ])
}

//! From sending a record to its acknowledgment, at a fixed rate.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::Bench;
use crate::failure::Result;
use crate::ui::{self, Progress, Stdout, Table};

/// The resolution of the timer. The records of one tick are all due at its start.
const TICK: Duration = Duration::from_millis(1);

impl Bench {
    pub(super) async fn latency(&self, out: &mut Stdout) -> Result {
        let (rate, duration) = (self.args.rate, self.args.duration);
        self.state_method(format_args!(
            "Latency: {} records/s for {duration:?} after a warm-up",
            ui::thousands(rate.into())
        ));
        let progress = Progress::spinner("sending");
        self.send_paced(duration / 5).await?;
        let micros = self.send_paced(duration).await?;
        drop(progress);

        let [p50, p90, p99, p999, max] =
            [0.5, 0.9, 0.99, 0.999, 1.0].map(|share| micros.value_at_quantile(share));
        if self.json {
            let micros_by_name =
                json!({ "p50": p50, "p90": p90, "p99": p99, "p999": p999, "max": max });
            out.json(&json!({ "measure": "latency", "rate": rate, "records": micros.len(), "latency_us": micros_by_name }))?;
            return out.flush();
        }
        let [p50, p90, p99, p999, max] =
            [p50, p90, p99, p999, max].map(|micros| format!("{:.2}", micros as f64 / 1e3));
        let mut table = Table::new(&["P50 MS", "P90 MS", "P99 MS", "P99.9 MS", "MAX MS"]);
        table.row(&[&p50, &p90, &p99, &p999, &max]);
        table.print(out)
    }

    async fn send_paced(&self, duration: Duration) -> Result<Histogram<u64>> {
        let producer = self.client.producer().build()?;
        let (topic, rate) = (producer.topic(&self.topic).await?, f64::from(self.args.rate));
        let (mut micros, mut waits, start) = (Histogram::new(3)?, JoinSet::new(), Instant::now());
        for number in 0..(rate * duration.as_secs_f64()).ceil().max(1.0) as u64 {
            let due = start + Duration::from_millis((number as f64 * 1e3 / rate) as u64);
            if due > Instant::now() {
                sleep_until(due).await;
            }
            // A record that is late for more than the timer's sake counts from when it was due, or a
            // stall would hide the very records that it delayed.
            let sent = Instant::now().min(due + 2 * TICK);
            let delivery = producer.enqueue(self.record(&topic, number)).await?;
            waits.spawn(async move { delivery.await.map(|_| sent.elapsed().as_micros() as u64) });
            while let Some(took) = waits.try_join_next() {
                micros.record(took??)?;
            }
        }
        while let Some(took) = waits.join_next().await {
            micros.record(took??)?;
        }
        Ok(micros)
    }
}

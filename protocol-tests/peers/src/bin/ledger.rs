//! The example `ledger`, with a meter, a choice of store, and a wait that stands for a slow service.

use std::sync::{Arc, Mutex};

use klamm::service::{Context, Failure, Input, Store, Worker};
use klamm::{BoxError, Client, ConsumerHandle, Offset, RebalanceListener, Record, TopicPartition};
use peers::{Job, Meter, Outcome};

const CACHE_BYTES: usize = 64 << 20;

#[derive(serde::Deserialize)]
struct Payment {
    account: String,
    cents: i64,
}

#[derive(serde::Serialize)]
struct Receipt<'a> {
    account: &'a str,
    balance: i64,
}

#[derive(Clone)]
struct Ledger {
    job: &'static Job,
    meter: Arc<Mutex<Meter>>,
}

impl Worker for Ledger {
    async fn handle(&self, record: &Input, context: &mut Context) -> Result<(), Failure> {
        if !self.job.wait.is_zero() {
            tokio::time::sleep(self.job.wait).await;
        }
        let done = if self.job.work == "restore" { self.job.records } else { 1 };
        self.meter.lock().unwrap().add(done);
        let Payment { account, cents } = record.json().map_err(Failure::permanent)?;
        let balance = context.state().get_json(&account)?.unwrap_or(0) + cents;
        context.state().put_json(&account, &balance)?;
        let receipt = Receipt { account: &account, balance };
        context.send(Record::to(&self.job.output).key(&account).json(&receipt)?);
        Ok(())
    }
}

/// With no warm-up, the clock starts here.
impl RebalanceListener for Ledger {
    async fn assigned(&mut self, _: &ConsumerHandle, _: &[TopicPartition]) -> Result<(), BoxError> {
        self.meter.lock().unwrap().add(0);
        Ok(())
    }
}

fn main() -> Outcome {
    let job = Job::from_env();
    let ledger = Ledger { job, meter: Arc::new(Mutex::new(Meter::new(job))) };
    let store = match &*job.store {
        "disk" => Store::on_disk("balances", &job.store_folder, CACHE_BYTES),
        _ => Store::in_memory("balances"),
    };
    job.block_on(async {
        let service = Client::connect(&job.bootstrap).await?.service(&job.output, &job.output);
        let service = service.state(store).concurrency(job.tasks);
        let service = service.dead_letter_topic(format!("{}-failed", job.output));
        let service = service.consumer(|it| it.stop_at(Offset::End).listener(ledger.clone()));
        Ok(service.subscribe([&job.topic]).await?.run(ledger).await?)
    })
}

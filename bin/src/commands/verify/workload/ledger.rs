//! One instance of the ledger: a service with state, concurrency, retry topics and dead letters.

use std::collections::HashMap;
use std::time::Duration;

use fastrand::Rng;
use klamm::service::{self, Context, Failure, Input, State, Store};
use klamm::{Assignor, Record, Result};

use super::worker::{Worker, tune_producer};
use crate::commands::verify::history::{Event, Group, Topic};
use crate::commands::verify::job::SESSION_TIMEOUT;
use crate::commands::verify::journal::Journal;
use crate::commands::verify::payment::{Action, Balance, Defect, Payment, RETRIES, Receipt};

const STORE: &str = "accounts";
const CACHE_BYTES: usize = 1 << 20;
const RETRY_DELAYS: [Duration; RETRIES] = [Duration::from_millis(300), Duration::from_secs(2)];
/// More than a producer takes by default.
const OVERSIZED_BYTES: usize = 1_100_000;

pub(super) async fn run(worker: &Worker, rng: &mut Rng) -> Result<()> {
    let (job, group) = (&worker.job, Group::Ledger);
    // Its files fall behind while a seat's state is in memory.
    let on_disk = !job.is_steady && rng.u8(..4) > 0;
    let store = match on_disk {
        true => Store::on_disk(STORE, &job.folder, CACHE_BYTES),
        false => Store::in_memory(STORE),
    };
    let service = (worker.client.service(job.prefix.name(group), job.prefix.name(&job.seat)))
        .state(store)
        .concurrency(8)
        .attempts(rng.u32(1..=2))
        .retry_after(RETRY_DELAYS)
        .dead_letter_topic(job.prefix.name(Topic::DeadLetters))
        .records_per_transaction(100)
        .consumer(|consumer| worker.tune_consumer_with(consumer, Assignor::Range))
        .producer(|producer| tune_producer(producer, rng).transaction_timeout(3 * SESSION_TIMEOUT))
        .subscribe([job.prefix.name(group.input())])
        .await?;
    worker.journal.record(Event::LedgerStarted { on_disk });
    let (journal, receipts) = (worker.journal.clone(), job.prefix.name(Topic::Receipts));
    let shutdown = worker.until(|orders| orders.stopped_group == Some(group));
    service.run_until(shutdown, Ledger { journal, receipts }).await
}

struct Ledger {
    journal: Journal,
    receipts: String,
}

impl service::Worker for Ledger {
    async fn handle(&self, input: &Input, context: &mut Context) -> Result<(), Failure> {
        let (partition, offset) = (input.partition(), input.offset());
        let value = &*String::from_utf8_lossy(input.value().unwrap_or_default());
        let group = Group::Ledger;
        self.journal.record(Event::Read { group, partition, offset, value: value.into() });
        let payment = Payment::parse(value).ok_or_else(|| Failure::permanent("no payment"))?;

        let before = read_balances(&payment, context.state())?;
        // Other payments change what it has read meanwhile. One that never waits takes another path.
        if fastrand::bool() {
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..150))).await;
        }
        let balances = payment.apply(&before);
        if payment.action != Action::Audit {
            for (account, balance) in payment.accounts().into_iter().zip(&balances) {
                match balance {
                    Some(cents) => context.state().put(account, cents.to_string()),
                    None => context.state().delete(account),
                }
            }
        }
        let receipt = || Record::to(&*self.receipts).partition(partition);
        context.send(receipt().value(Receipt { payment: value, balances }.to_string()));

        // It fails last, so that there are changes and output which must not count.
        match payment.defect {
            Some(Defect::Flaky) if fastrand::u8(..4) > 0 => return Err(Failure::passing("flaky")),
            Some(Defect::Invalid) => return Err(Failure::permanent("invalid")),
            Some(Defect::Oversized) => context.send(receipt().value(vec![0; OVERSIZED_BYTES])),
            _ => {}
        }
        Ok(())
    }
}

fn read_balances(payment: &Payment<'_>, state: &mut State) -> Result<Vec<Balance>, Failure> {
    let accounts = payment.accounts().into_iter();
    let values = if payment.action == Action::Audit {
        let all = state.prefix("").collect::<Result<HashMap<_, _>>>()?;
        accounts.map(|account| all.get(account.as_bytes()).cloned()).collect()
    } else {
        accounts.map(|account| state.get(account)).collect::<Result<Vec<_>>>()?
    };
    let parse = |value: bytes::Bytes| Ok(str::from_utf8(&value)?.parse()?);
    values.into_iter().map(|value| value.map(parse).transpose()).collect()
}

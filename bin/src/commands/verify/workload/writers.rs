//! The idempotent and the transactional writer. Once told to finish, each goes on until one more
//! write has succeeded.

use std::time::Duration;

use fastrand::Rng;
use klamm::{Delivery, Recovery, Result, Transaction, TransactionalProducer, Written};
use tokio::sync::mpsc;

use super::worker::{Worker, pause, tune_producer};
use crate::commands::verify::history::{Event, Outcome, Topic};
use crate::commands::verify::job::PARTITIONS;

/// A frozen writer outlasts it now and then.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(7);

pub(super) async fn produce(worker: &Worker, rng: &mut Rng) -> Result<()> {
    let producer = tune_producer(worker.client.producer(), rng).build()?;
    // Sending does not wait for answers, so that several batches are in flight when a fault strikes.
    let (underway, mut deliveries) = mpsc::channel::<(String, Result<Delivery>, bool)>(32);
    let send = async {
        let mut partition = 0;
        loop {
            until_not_idle(worker).await;
            let is_last = worker.should_finish();
            let (value, record) = worker.announce(advance(worker, &mut partition, rng), None, None);
            let _ = underway.send((value, producer.enqueue(record).await, is_last)).await;
            pause(rng, 80).await;
        }
    };
    let hear = async {
        while let Some((value, delivery, is_last)) = deliveries.recv().await {
            match worker.record_answer(value, async { delivery?.await }.await) {
                Ok(()) if is_last => break,
                Err(error) if error.recovery() == Recovery::Rebuild => return Err(error),
                _ => {}
            }
        }
        Ok(())
    };
    tokio::select! {
        () = send => {}
        heard = hear => heard?,
    }
    worker.note(producer.close().await);
    Ok(())
}

pub(super) async fn transact(worker: &Worker, rng: &mut Rng) -> Result<()> {
    let builder = tune_producer(worker.client.producer(), rng);
    let id = worker.job.prefix.name(&worker.job.seat);
    let mut producer = builder.transaction_timeout(TRANSACTION_TIMEOUT).transactional(id).await?;
    let mut partition = 0;
    loop {
        until_not_idle(worker).await;
        let (is_last, number) = (worker.should_finish(), worker.next_number());
        let transaction = match producer.begin().await {
            Ok(transaction) => transaction,
            Err(error) => {
                worker.survive(error).await?;
                continue;
            }
        };
        let mut outcome = fill_and_end(worker, transaction, number, &mut partition, rng).await;
        if outcome == Outcome::Unknown {
            outcome = settle(worker, &mut producer, number).await?;
        }
        if is_last && outcome == Outcome::Done {
            return producer.close().await;
        }
    }
}

async fn fill_and_end(
    worker: &Worker,
    open: Transaction<'_>,
    transaction: u64,
    partition: &mut u8,
    rng: &mut Rng,
) -> Outcome {
    let mut is_whole = true;
    for _ in 0..rng.u8(1..=12) {
        let (value, record) =
            worker.announce(advance(worker, partition, rng), Some(transaction), None);
        is_whole = if rng.bool() {
            worker.record_answer(value, open.send(record).await).is_ok()
        } else {
            open.enqueue(record).await.map_err(|error| worker.outcome_of(&error)).is_ok()
        };
        if !is_whole {
            break;
        }
        pause(rng, 80).await;
    }
    if !is_whole || rng.u8(..4) == 0 {
        worker.journal.record(Event::Abort { transaction });
        // Dropping a transaction aborts it too.
        if rng.bool() {
            worker.note(open.abort().await);
        }
        return Outcome::Failed;
    }
    worker.journal.record(Event::Commit { transaction });
    let is_impatient = rng.u8(..10) == 0;
    let outcome = tokio::select! {
        biased;
        ended = open.commit() => ended.map_or_else(|error| worker.outcome_of(&error), |()| Outcome::Done),
        () = pause(rng, 5), if is_impatient => Outcome::Unknown,
    };
    worker.journal.record(Event::Committed { transaction, outcome });
    outcome
}

async fn settle(
    worker: &Worker,
    producer: &mut TransactionalProducer,
    transaction: u64,
) -> Result<Outcome> {
    let outcome = loop {
        match producer.settle().await {
            Ok(Some(klamm::TransactionOutcome::Committed)) => break Outcome::Done,
            Ok(_) => break Outcome::Failed,
            Err(error) => worker.survive(error).await?,
        }
    };
    worker.journal.record(Event::Committed { transaction, outcome });
    Ok(outcome)
}

async fn until_not_idle(worker: &Worker) {
    worker.until(|orders| !(orders.are_writers_idle && worker.job.is_steady)).await;
}

/// Half of the records are payments. With the others it goes round the partitions of the source and
/// lingers now and then, so that none waits long for a record.
fn advance(worker: &Worker, partition: &mut u8, rng: &mut Rng) -> (Topic, i32) {
    let orders = worker.orders.borrow();
    let busy = (0..PARTITIONS).filter(|partition| !orders.idle_partitions.contains(partition));
    if let Some(partition) = rng.choice(Vec::from_iter(busy)).filter(|_| rng.bool()) {
        return (Topic::Payments, partition.into());
    }
    let mut should_move = rng.u8(..4) > 0;
    while std::mem::take(&mut should_move) || orders.idle_partitions.contains(partition) {
        *partition = (*partition + 1) % orders.partitions;
    }
    (Topic::Source, (*partition).into())
}

impl Worker {
    fn record_answer(&self, value: String, answer: Result<Written>) -> Result<()> {
        let (outcome, offset) = match &answer {
            Ok(written) => (Outcome::Done, written.offset()),
            Err(error) => (self.outcome_of(error), None),
        };
        self.journal.record(Event::Sent { value, outcome, offset });
        answer.map(drop)
    }
}

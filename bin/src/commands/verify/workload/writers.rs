//! The idempotent and the transactional writer. Once told to finish, each goes on until one more
//! write has succeeded, to show that it has recovered.

use std::time::Duration;

use fastrand::Rng;
use klamm::{Delivery, Recovery, Result, Transaction, TransactionalProducer, Written};
use tokio::sync::mpsc;

use super::{PARTITIONS, Worker, pause, tune_producer};
use crate::commands::verify::history::{Event, Outcome, Topic};

/// A frozen writer outlasts it now and then.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(7);

pub(super) async fn produce(worker: &Worker, rng: &mut Rng) -> Result<()> {
    let producer = tune_producer(worker.client.producer(), rng).build()?;
    // Sending does not wait for answers, so that several batches are in flight when a fault strikes.
    let (underway, mut deliveries) = mpsc::channel::<(String, Result<Delivery>, bool)>(32);
    let send = async {
        loop {
            let is_last = worker.should_finish();
            let (value, record) = worker.announce(anywhere(rng), None, None);
            let _ = underway.send((value, producer.enqueue(record).await, is_last)).await;
            pause(rng, 160).await;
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
    loop {
        let (is_last, number) = (worker.should_finish(), worker.next_number());
        let transaction = match producer.begin().await {
            Ok(transaction) => transaction,
            Err(error) => {
                worker.survive(error).await?;
                continue;
            }
        };
        let mut outcome = fill_and_end(worker, transaction, number, rng).await;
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
    rng: &mut Rng,
) -> Outcome {
    let mut is_whole = true;
    for _ in 0..rng.u8(1..=6) {
        let (value, record) = worker.announce(anywhere(rng), Some(transaction), None);
        is_whole = if rng.bool() {
            worker.record_answer(value, open.send(record).await).is_ok()
        } else {
            open.enqueue(record).await.map_err(|error| worker.outcome_of(&error)).is_ok()
        };
        if !is_whole {
            break;
        }
        pause(rng, 160).await;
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

fn anywhere(rng: &mut Rng) -> (Topic, i32) {
    (Topic::Source, rng.i32(0..PARTITIONS))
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

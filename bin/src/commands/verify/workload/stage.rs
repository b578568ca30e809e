//! One instance of a stage of the exactly-once pipeline. It makes one output from each input.

use std::time::Duration;

use fastrand::Rng;
use klamm::{Result, Step, StepOutcome};

use super::worker::{Worker, pause, tune_producer};
use crate::commands::verify::history::{Event, Group, Outcome, Topic};
use crate::commands::verify::job::SESSION_TIMEOUT;

pub(super) async fn run(worker: &Worker, group: Group, output: Topic, rng: &mut Rng) -> Result<()> {
    let prefix = &worker.job.prefix;
    let mut processor = (worker
        .client
        .processor(prefix.name(group), prefix.name(&worker.job.seat)))
    .consumer(|consumer| worker.tune_consumer(consumer))
    // Longer than a session, so that a transaction can outlive its member.
    .producer(|producer| tune_producer(producer, rng).transaction_timeout(3 * SESSION_TIMEOUT))
    .records_per_transaction(100)
    .step_linger(Duration::from_millis(200))
    .subscribe([prefix.name(group.input())])
    .await?;
    loop {
        let next = tokio::select! {
            biased;
            () = worker.until(|orders| orders.stopped_group == Some(group)) => break,
            next = processor.next() => next,
        };
        match next {
            Ok(Some(step)) => take(worker, step, (group, output), rng).await,
            Ok(None) => panic!("it has ended, though it was given no end"),
            Err(error) => worker.survive(error).await?,
        }
    }
    worker.note(processor.close().await);
    Ok(())
}

async fn take(worker: &Worker, step: Step<'_>, (group, output): (Group, Topic), rng: &mut Rng) {
    let transaction = worker.next_number();
    let mut is_whole = true;
    for input in step.records() {
        worker.record_read(group, &input);
        let place = (output, input.partition());
        let (_, record) = worker.announce(place, Some(transaction), Some(input.offset()));
        if let Err(error) = step.enqueue(record).await {
            worker.journal.record_error(&error, false);
            is_whole = false;
            break;
        }
    }
    pause(rng, 60).await;
    if !is_whole || rng.u8(..8) == 0 {
        worker.journal.record(Event::Abort { transaction });
        // Dropping a step aborts it too.
        if rng.bool() {
            worker.note(step.abort().await);
        }
        return;
    }
    worker.journal.record(Event::Commit { transaction });
    let outcome = match step.commit().await {
        Ok(StepOutcome::Committed) => Outcome::Done,
        Ok(_) => Outcome::Failed,
        Err(error) => worker.outcome_of(&error),
    };
    worker.journal.record(Event::Committed { transaction, outcome });
}

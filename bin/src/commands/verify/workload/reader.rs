//! A plain `read_committed` member of a group, which commits what it has processed.

use std::time::Duration;

use fastrand::Rng;
use klamm::{AckMode, Records, Result};

use super::worker::{Worker, pause};
use crate::commands::verify::history::{Event, Group};

pub(super) async fn run(worker: &Worker, rng: &mut Rng) -> Result<()> {
    let (group, prefix) = (Group::Readers, &worker.job.prefix);
    let modes = [AckMode::OnNext, AckMode::InOrder, AckMode::OutOfOrder];
    let mode = rng.choice(modes).unwrap_or_default();
    let builder = worker.tune_consumer(worker.client.consumer()).group(prefix.name(group));
    let builder = builder.ack_mode(mode).auto_commit_interval(Duration::from_millis(300));
    let mut consumer = builder.subscribe([prefix.name(group.input())]).await?;
    loop {
        let next = tokio::select! {
            biased;
            () = worker.until(|orders| orders.stopped_group == Some(group)) => break,
            next = consumer.next() => next,
        };
        match next {
            Ok(Some(records)) => process(worker, &records, mode, rng).await,
            Ok(None) => panic!("it has ended, though it was given no end"),
            Err(error) => worker.survive(error).await?,
        }
    }
    worker.note(consumer.close().await);
    Ok(())
}

/// It takes its time, so that commits happen while records are in hand.
async fn process(worker: &Worker, records: &Records, mode: AckMode, rng: &mut Rng) {
    let mut records = Vec::from_iter(records);
    records.iter().for_each(|record| worker.record_read(Group::Readers, record));
    if mode == AckMode::OutOfOrder {
        rng.shuffle(&mut records);
    }
    for record in records {
        pause(rng, 8).await;
        let (partition, offset) = (record.partition(), record.offset());
        worker.journal.record(Event::Processed { partition, offset });
        if mode != AckMode::OnNext {
            record.ack();
        }
    }
}

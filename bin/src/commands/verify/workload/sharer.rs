//! A `read_committed` member of a share group, which holds several records at a time.

use std::time::Duration;

use fastrand::Rng;
use klamm::share::ShareRecord;
use klamm::wire::{Api, Limits, Value};
use klamm::{Direction, FrameEvent, Isolation, OffsetReset, Result};
use tokio::task::JoinSet;

use super::worker::Worker;
use crate::commands::verify::history::{Event, Outcome, Topic};
use crate::commands::verify::job::SHARERS;
use crate::commands::verify::journal::Journal;

const MOST_IN_HAND: usize = 100;
/// Longer than a lock in the sandbox.
const SLOW: Duration = Duration::from_secs(6);

pub(super) async fn run(worker: &Worker, rng: &mut Rng) -> Result<()> {
    worker.journal.record(Event::ShareStarted);
    let builder = worker.client.share_consumer(worker.job.prefix.name(SHARERS));
    let builder = builder.configure_group(OffsetReset::Earliest, Isolation::ReadCommitted);
    let builder = builder.whole_batches(rng.bool()).max_poll_records(50);
    let mut consumer = builder.subscribe([worker.job.prefix.name(Topic::Source)]).await?;
    let mut in_hand = JoinSet::new();
    loop {
        tokio::select! {
            biased;
            () = worker.until(|_| false) => break,
            Some(_) = in_hand.join_next() => {}
            next = consumer.next(), if in_hand.len() < MOST_IN_HAND => match next {
                Ok(record) => _ = in_hand.spawn(handle(record, worker.journal.clone(), rng.fork())),
                Err(error) => worker.survive(error).await?,
            },
        }
    }
    worker.note(consumer.close().await);
    Ok(())
}

async fn handle(record: ShareRecord, journal: Journal, mut rng: Rng) {
    let (partition, offset, delivery) =
        (record.partition(), record.offset(), record.delivery_count());
    let value = String::from_utf8_lossy(record.value().unwrap_or_default()).into_owned();
    journal.record(Event::Delivered { partition, offset, value, delivery });
    // Later deliveries are left for the faults to spend.
    match if delivery == 1 { rng.u8(..100) } else { u8::MAX } {
        0..5 => return drop(record.release()),
        5..10 => return drop(record),
        10 => tokio::time::sleep(SLOW).await,
        _ => tokio::time::sleep(Duration::from_millis(rng.u64(..30))).await,
    }
    journal.record(Event::Accept { partition, offset });
    let outcome = match record.accept().confirmed().await {
        Ok(()) => Outcome::Done,
        Err(error) if error.maybe_written() => Outcome::Unknown,
        Err(_) => Outcome::Failed,
    };
    journal.record(Event::Accepted { partition, offset, outcome });
}

/// A record can lie in a frozen member while another accepts it. So what counts as coming again is a
/// lock that was asked for after the acceptance.
pub(super) fn watcher(journal: Journal) -> impl Fn(&FrameEvent<'_>) + Send + Sync {
    let see = move |seen: &FrameEvent<'_>| {
        Api::from_key(seen.api_key).filter(|api| api.name() == "ShareFetch")?;
        let request = seen.connection << 32 | u64::from(seen.correlation_id as u32);
        if seen.direction == Direction::Request {
            journal.record(Event::ShareFetch { request });
            return Some(());
        }
        let body = seen.parse().ok()?.decode(&Limits::default()).ok()?;
        for part in body.find_all("Partitions").into_iter().filter_map(Value::as_array).flatten() {
            let partition = part.get("PartitionIndex")?.as_int()?.try_into().ok()?;
            for range in part.get("AcquiredRecords")?.as_array()? {
                let (first, last) =
                    (range.get("FirstOffset")?.as_int()?, range.get("LastOffset")?.as_int()?);
                journal.record(Event::Acquired { request, partition, first, last });
            }
        }
        Some(())
    };
    move |seen| _ = see(seen)
}

//! Counts records by key, exactly once, with the counts in memory.
//!
//! Each step writes the counts that it changed to the output, a compacted topic with as many
//! partitions as the input. Whoever gets a partition next reads its counts back from there.
//! A `klamm::service` does all of this for you, and also checks the topic.
//!
//! ```sh
//! cargo run -p klamm --example running_counts -- localhost:9092 clicks click-counts
//! ```

use std::collections::hash_map::{Entry, HashMap};
use std::time::Duration;

use klamm::{
    BoxError, Client, ConsumerHandle, Offset, RebalanceListener, Record, StepOutcome,
    TopicPartition,
};
use tokio::sync::mpsc;

type Counts = HashMap<Vec<u8>, u64>;

struct TellAssigned(mpsc::UnboundedSender<i32>);

impl RebalanceListener for TellAssigned {
    async fn assigned(
        &mut self,
        _: &ConsumerHandle,
        partitions: &[TopicPartition],
    ) -> Result<(), BoxError> {
        Ok(partitions.iter().try_for_each(|partition| self.0.send(partition.partition()))?)
    }
}

async fn restore(client: &Client, output: &str, partition: i32) -> Result<Counts, BoxError> {
    // The last owner may have left a transaction open, whose counts could still commit.
    let consumer = client.consumer().stop_at(Offset::End).open_transaction_timeout(Duration::MAX);
    let mut consumer = consumer.assign([(output, partition)]).await?;
    let mut counts = Counts::new();
    while let Some(records) = consumer.next().await? {
        for record in &records {
            let count = str::from_utf8(record.value().unwrap_or(b"0"))?.parse()?;
            counts.insert(record.key().unwrap_or_default().into(), count);
        }
    }
    Ok(counts)
}

/// Counts the records that there are now.
pub async fn run(client: &Client, input: &str, output: &str) -> Result<(), BoxError> {
    let (tell, mut assigned) = mpsc::unbounded_channel();
    let processor = client
        .processor(format!("{output}-writer"), format!("{output}-writer-1"))
        .consumer(|consumer| consumer.listener(TellAssigned(tell)).stop_at(Offset::End));
    let mut processor = processor.subscribe([input]).await?;
    let mut committed = HashMap::<i32, Counts>::new();

    while let Some(step) = processor.next().await? {
        // Another instance may have counted on while it had the partition.
        while let Ok(partition) = assigned.try_recv() {
            committed.remove(&partition);
        }
        let mut changed = HashMap::new();
        for record in step.records() {
            let (partition, key) = (record.partition(), record.key().unwrap_or_default());
            if let Entry::Vacant(unknown) = committed.entry(partition) {
                unknown.insert(restore(client, output, partition).await?);
            }
            let before = committed[&partition].get(key).copied().unwrap_or(0);
            *changed.entry((partition, key.to_vec())).or_insert(before) += 1;
        }
        for ((partition, key), count) in &changed {
            let record = Record::to(output).partition(*partition).key(key);
            step.enqueue(record.value(count.to_string())).await?;
        }
        match step.commit().await {
            Ok(StepOutcome::Committed) => {
                for ((partition, key), count) in changed {
                    committed.entry(partition).or_default().insert(key, count);
                }
            }
            // The input comes again, so its changes must not count yet.
            Ok(_) => {}
            // `next` waits for the outcome, and the output then has the right counts.
            Err(error) if error.maybe_written() => committed.clear(),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(processor.close().await?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let [_, bootstrap, input, output] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: running_counts BOOTSTRAP INPUT OUTPUT".into());
    };
    run(&Client::connect(bootstrap).await?, input, output).await
}

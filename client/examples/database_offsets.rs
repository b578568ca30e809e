//! Counts records by key in SQLite, exactly once, by keeping the offsets in the database too.
//!
//! The counts and the offset change in one database transaction, and each assignment seeks to the
//! stored offset. The group only shares out the partitions.
//!
//! ```sh
//! cargo run -p klamm --example database_offsets -- localhost:9092 clicks counts.db
//! ```

use std::sync::Arc;

use klamm::{BoxError, Client, ConsumerHandle, Offset, RebalanceListener, Records, TopicPartition};
use rusqlite::{Connection, OptionalExtension};
use tokio::sync::Mutex;

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS counts (key BLOB PRIMARY KEY, count INTEGER NOT NULL);
    CREATE TABLE IF NOT EXISTS offsets (partition TEXT PRIMARY KEY, next INTEGER NOT NULL);";

struct SeekToStored(Arc<Mutex<Connection>>);

impl RebalanceListener for SeekToStored {
    async fn assigned(
        &mut self,
        consumer: &ConsumerHandle,
        partitions: &[TopicPartition],
    ) -> Result<(), BoxError> {
        let database = self.0.lock().await;
        for partition in partitions {
            let select = "SELECT next FROM offsets WHERE partition = ?";
            let stored =
                database.query_row(select, [partition.to_string()], |row| row.get(0)).optional()?;
            consumer.seek(partition, stored.map_or(Offset::Beginning, Offset::At))?;
        }
        Ok(())
    }
}

fn store(database: &mut Connection, records: &Records) -> rusqlite::Result<()> {
    let transaction = database.transaction()?;
    for record in records {
        // The offset only moves forward, so a member that has lost the partition changes nothing
        // that the new owner has already counted.
        let advance = "INSERT INTO offsets VALUES (?1, ?2) ON CONFLICT DO UPDATE SET next = ?2 WHERE next < ?2";
        if transaction
            .execute(advance, (record.topic_partition().to_string(), record.offset() + 1))?
            == 1
        {
            let count =
                "INSERT INTO counts VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1";
            transaction.execute(count, [record.key().unwrap_or_default()])?;
        }
    }
    transaction.commit()
}

/// Counts the records that there are now.
pub async fn run(client: &Client, topic: &str, database: Connection) -> Result<(), BoxError> {
    database.execute_batch(SCHEMA)?;
    let database = Arc::new(Mutex::new(database));
    let consumer =
        client.consumer().group(format!("{topic}-counter")).auto_commit(false).stop_at(Offset::End);
    let mut consumer = consumer.listener(SeekToStored(database.clone())).subscribe([topic]).await?;
    while let Some(records) = consumer.next().await? {
        store(&mut *database.lock().await, &records)?;
    }
    Ok(consumer.close().await?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let [_, bootstrap, topic, file] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: database_offsets BOOTSTRAP TOPIC FILE".into());
    };
    run(&Client::connect(bootstrap).await?, topic, Connection::open(file)?).await
}

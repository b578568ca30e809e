//! Books each payment in SQLite once, although the handler may run twice for it.
//!
//! A Kafka transaction does not cover a database. But a record's id is the same each time that it
//! is delivered, so a unique column turns the second insert into nothing.
//!
//! ```sh
//! cargo run -p klamm --example database_deduplication -- localhost:9092 payments receipts ledger.db
//! ```

use klamm::{BoxError, Client, ConsumedRecord, Handler, Offset, Output, Record};
use rusqlite::Connection;

struct Ledger {
    database: Connection,
    receipts: String,
}

impl Handler for Ledger {
    async fn handle(
        &mut self,
        payment: ConsumedRecord<'_>,
        output: &mut Output,
    ) -> Result<(), BoxError> {
        let insert =
            "INSERT INTO payments (source, body) VALUES (?, ?) ON CONFLICT (source) DO NOTHING";
        self.database.execute(insert, (payment.id(), payment.value()))?;
        // Also when the row was there: the receipt of the earlier attempt was aborted.
        output.push(Record::to(&self.receipts).key(payment.key()).value(payment.id()));
        Ok(())
    }
}

/// Books the payments that there are now.
pub async fn run(
    client: &Client,
    payments: &str,
    receipts: &str,
    database: Connection,
) -> Result<(), BoxError> {
    database.execute(
        "CREATE TABLE IF NOT EXISTS payments (source TEXT NOT NULL UNIQUE, body BLOB)",
        (),
    )?;
    let processor = client.processor(format!("{payments}-ledger"), format!("{payments}-ledger-1"));
    let processor =
        processor.consumer(|consumer| consumer.stop_at(Offset::End)).subscribe([payments]).await?;
    Ok(processor.run(Ledger { database, receipts: receipts.into() }).await?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let [_, bootstrap, payments, receipts, file] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: database_deduplication BOOTSTRAP PAYMENTS RECEIPTS FILE".into());
    };
    run(&Client::connect(bootstrap).await?, payments, receipts, Connection::open(file)?).await
}

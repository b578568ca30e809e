//! The database boundary.

use klamm::{Isolation, Offset, Record};
use rusqlite::Connection;
use serde_json::json;

use super::common::{Conclusion, Result, Stage, times};

pub(super) const QUESTION: &str = "Does a Kafka transaction cover my database?";
pub(super) const SOURCE: &str = "client/examples/database_deduplication.rs";

const SCHEMA: &str = "
    CREATE TABLE naive (source TEXT, payment TEXT);
    CREATE TABLE keyed (source TEXT UNIQUE, payment TEXT)";

pub(super) async fn run(stage: &mut Stage) -> Result<Conclusion> {
    let payments = stage.cluster.topic("payments", 1).await?;
    let receipts = stage.cluster.topic("receipts", 1).await?;
    stage.cluster.write(&payments, 0, &["ann pays for tea"]).await?;
    let database = Connection::open_in_memory()?;
    database.execute_batch(SCHEMA)?;
    let (group, id) = (stage.cluster.group("ledger"), stage.cluster.id("ledger"));
    let builder = stage.client("ledger").await?.processor(group, id);
    let mut processor =
        builder.consumer(|it| it.stop_at(Offset::End)).subscribe([&payments]).await?;
    stage.watch(&["Produce", "TxnOffsetCommit", "EndTxn"])?;

    stage.say(
        "A processor books a payment in SQLite, and writes a receipt to Kafka. It inserts the \
         payment into two tables. `naive` takes every row. `keyed` has a UNIQUE column for the \
         record's topic, partition and offset, and ignores a conflict. The first attempt fails just \
         before the commit.",
    )?;
    let mut attempts = 0;
    while let Some(step) = processor.next().await? {
        for payment in step.records() {
            let row = (payment.id(), str::from_utf8(payment.value().unwrap_or_default())?);
            database.execute("INSERT INTO naive VALUES (?, ?)", row.clone())?;
            database.execute("INSERT INTO keyed VALUES (?, ?) ON CONFLICT DO NOTHING", row)?;
            step.enqueue(Record::to(&receipts).value("thanks, ann")).await?;
        }
        step.flush().await?;
        attempts += 1;
        if attempts == 1 {
            step.abort().await?;
            stage.cluster.wait_for_markers(&receipts).await?;
            stage.say("The payment comes again, and this time all goes well.")?;
        } else {
            step.commit().await?;
        }
    }
    processor.close().await?;
    stage.show_log(&receipts).await?;

    let (naive, keyed) = (rows(&database, "naive")?, rows(&database, "keyed")?);
    stage.show_table(&["TABLE", "SOURCE", "PAYMENT"], [&naive[..], &keyed].concat())?;
    let (naive, keyed) = (naive.len(), keyed.len());
    let sent = stage.cluster.read(&receipts, Isolation::ReadCommitted).await?.len();
    let text = format!(
        "No. After {attempts} attempts the receipt counts {}, but `naive` has the payment {}: the \
         abort undid nothing outside Kafka. `keyed` has it {}, because a record keeps its place in \
         the log however often it is delivered. Make that place a unique key, or store the offsets \
         in the database, in the same transaction as the rows.",
        times(sent),
        times(naive),
        times(keyed),
    );
    let observed =
        json!({ "attempts": attempts, "receipts": sent, "naive": naive, "keyed": keyed });
    Ok(Conclusion::new(text, observed))
}

fn rows(database: &Connection, table: &str) -> Result<Vec<Vec<String>>> {
    let mut select = database.prepare(&format!("SELECT source, payment FROM {table}"))?;
    let rows = select.query_map((), |row| Ok(vec![table.to_owned(), row.get(0)?, row.get(1)?]))?;
    Ok(rows.collect::<Result<_, _>>()?)
}

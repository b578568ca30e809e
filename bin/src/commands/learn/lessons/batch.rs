//! A record batch, byte by byte.

use anyhow::Context;
use klamm::Record;
use klamm::wire::Batches;
use serde_json::json;

use super::common::{Conclusion, Result, Stage, listed};
use crate::limits;
use crate::traffic::bytes::Labels;

pub(super) const QUESTION: &str = "What is in a record batch, and who writes it?";
pub(super) const SOURCE: &str = "client/src/wire/batch/write.rs";

pub(super) async fn run(stage: &mut Stage) -> Result<Conclusion> {
    let topic = stage.cluster.topic("orders", 1).await?;
    stage.cluster.write(&topic, 0, &["rye"]).await?;
    stage.watch(&["Produce"])?;

    stage.say("Records always travel in batches. A producer adds these to a partition:")?;
    let producer = stage.producer("shop").await?.build()?;
    producer.enqueue(Record::to(&topic).key("ann").value("tea").header("via", "web")).await?;
    producer.enqueue(Record::to(&topic).value("jam")).await?;
    producer.close().await?;
    let stored = stage.show_log(&topic).await?.pop().context("the log is empty")?;

    stage.say(
        "Here is the last batch as the broker stores it. Its header says once what the records \
         share. Each record holds only the difference from the batch's offset and time. That is a \
         zigzag varint, in which a small number of either sign takes one byte.",
    )?;
    stage.show_bytes(Labels::of_batch(&stored, 0))?;

    let (request, _) =
        stage.wiretap.accepted("shop", "Produce").pop().context("no Produce passed")?;
    let sent = request.body().find_all("Records").pop().and_then(|field| field.as_bytes());
    let sent = Batches::new(sent.unwrap_or_default().to_vec().into()).next();
    let [before, after] = [&sent.context("the Produce had no batch")??, &stored]
        .map(|it| Labels::of_batch(it, 0).runs);
    let pairs = before.iter().zip(&after).filter(|(before, after)| before.hex != after.hex);
    let changed: Vec<_> = pairs.map(|(_, after)| &after.path).collect();

    let records = stored.records(&limits::get())?;
    let in_records: usize = records.iter().map(|record| record.bytes().len()).sum();
    let (count, header) = (records.len(), stored.bytes().len().saturating_sub(in_records));
    let text = format!(
        "This batch has a header of {header} bytes, and {in_records} bytes for its {count} records. \
         The more records share a header, the less each costs. The producer writes the whole batch. \
         Compared with what was sent, the broker changed only {}. The CRC leaves out the offset and \
         the leader's epoch, so it stays valid all the way from producer to consumer.",
        listed(changed.iter().map(|field| format!("`{field}`"))),
    );
    Ok(Conclusion::new(
        text,
        json!({ "header_bytes": header, "records": count, "changed": changed }),
    ))
}

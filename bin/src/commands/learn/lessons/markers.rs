//! Markers, and why offsets don't count records.

use klamm::Isolation;
use serde_json::json;

use super::common::{Conclusion, Result, Stage, listed, write};

pub(super) const QUESTION: &str = "Why don't offsets count records?";
pub(super) const SOURCE: &str = "client/src/wire/batch/filter.rs";

pub(super) async fn run(stage: &mut Stage) -> Result<Conclusion> {
    let topic = stage.cluster.topic("orders", 1).await?;
    let (kept, regretted) = (["tea", "jam", "rye", "oil", "fig"], ["gin", "rum", "ale"]);
    stage.watch(&["InitProducerId", "AddPartitionsToTxn", "Produce", "EndTxn"])?;

    stage.say(format_args!(
        "A producer writes {} in a transaction, and commits. The records go straight to the \
         partition's leader. The commit goes to the transaction coordinator.",
        listed(kept),
    ))?;
    let mut producer =
        stage.producer("shop").await?.transactional(stage.cluster.id("shop")).await?;
    let transaction = producer.begin().await?;
    write(&transaction, &topic, &kept).await?;
    transaction.commit().await?;
    stage.cluster.wait_for_markers(&topic).await?;

    stage.say(format_args!("Then it writes {}, and aborts.", listed(regretted)))?;
    let transaction = producer.begin().await?;
    write(&transaction, &topic, &regretted).await?;
    transaction.abort().await?;

    stage.say(
        "A log is only ever appended to, so an abort removes nothing. Instead, each partition of the \
         transaction gets a marker from the coordinator, which says how the transaction ended.",
    )?;
    let batches = stage.show_log(&topic).await?;

    let markers = batches.iter().filter(|batch| batch.is_control()).count();
    let end = stage.cluster.watermarks((&topic, 0)).await?.high;
    let readable = stage.cluster.read(&topic, Isolation::ReadCommitted).await?.len();
    let all = stage.cluster.read(&topic, Isolation::ReadUncommitted).await?.len();
    let aborted = all - readable;
    let text = format!(
        "Because markers and aborted records take offsets too. This partition ends at offset {end}, \
         yet a `read_committed` consumer got {readable} records from it. The rest are {aborted} \
         aborted records and {markers} markers. Even `read_uncommitted` got only {all}, as no \
         consumer is handed a marker. So expect gaps between offsets, and never count records by \
         subtracting offsets."
    );
    let observed =
        json!({ "end": end, "readable": readable, "aborted": aborted, "markers": markers });
    Ok(Conclusion::new(text, observed))
}

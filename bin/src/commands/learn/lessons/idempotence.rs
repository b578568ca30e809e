//! A lost reply, with and without idempotence.

use anyhow::{Context, ensure};
use klamm::{Isolation, Record};
use serde_json::json;

use super::common::{Conclusion, Result, Stage, copies, times};

pub(super) const QUESTION: &str = "What happens when the reply to a write is lost?";
pub(super) const SOURCE: &str = "client/src/producer/sequence/mod.rs";

pub(super) async fn run(stage: &mut Stage) -> Result<Conclusion> {
    let topic = stage.cluster.topic("orders", 1).await?;
    stage.watch(&["InitProducerId", "Produce"])?;

    stage.say(
        "A producer with idempotence off orders tea. The broker stores it, but the proxy cuts the \
         connection in place of the reply. The producer cannot know how far its request got, so \
         it sends it again.",
    )?;
    order(stage, "careless", false, &topic, "tea").await?;
    stage.say(
        "The same happens to a default producer that orders jam. It has asked for a producer id \
         (pid), and it numbers its records (seq).",
    )?;
    let told = order(stage, "careful", true, &topic, "jam").await?;
    stage.show_log(&topic).await?;

    let stored = stage.cluster.read(&topic, Isolation::ReadCommitted).await?;
    let (tea, jam) = (copies(&stored, "tea"), copies(&stored, "jam"));
    let sent = stage.wiretap.accepted("careful", "Produce").len();
    let text = format!(
        "The producer sends it again. Without idempotence the broker takes that for a new record: \
         tea is stored {}. Jam was sent {} and is stored {}, because the broker knew the pid, epoch \
         and sequence, wrote nothing, and answered with the original offset, {told}. This covers \
         the producer's own resends only. A record that your code sends again gets a new sequence.",
        times(tea),
        times(sent),
        times(jam),
    );
    let observed = json!({ "without": tea, "with": jam, "sent": sent, "offset": told });
    Ok(Conclusion::new(text, observed))
}

/// Gives the offset that the producer was told in the end.
async fn order(
    stage: &mut Stage,
    client: &str,
    idempotence: bool,
    topic: &str,
    value: &str,
) -> Result<i64> {
    let producer = stage.producer(client).await?.idempotence(idempotence).build()?;
    let loss = stage.wiretap.lose_reply("Produce");
    let delivery = producer.enqueue(Record::to(topic).value(value)).await?;
    producer.close().await?;
    let lost = loss.wait().await?.answered().await?;
    ensure!(lost.errors().is_empty(), "the reply that was lost was a refusal; try again");
    delivery.await?.offset().context("the broker gave no offset")
}

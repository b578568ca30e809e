//! `read_committed` and the last stable offset.

use anyhow::Context;
use serde_json::json;

use super::common::{Conclusion, Result, Stage, listed, next, number, values, write};

pub(super) const QUESTION: &str = "What can a read_committed consumer see, and when?";
pub(super) const SOURCE: &str = "client/src/wire/batch/filter.rs";

pub(super) async fn run(stage: &mut Stage) -> Result<Conclusion> {
    let topic = stage.cluster.topic("orders", 1).await?;
    let mut producer =
        stage.producer("shop").await?.transactional(stage.cluster.id("shop")).await?;
    stage.watch(&["Produce", "EndTxn", "Fetch"])?;

    stage.say("A producer commits tea, aborts gin, and leaves its transaction with jam open.")?;
    let committed = producer.begin().await?;
    write(&committed, &topic, &["tea"]).await?;
    committed.commit().await?;
    stage.cluster.wait_for_markers(&topic).await?;
    let aborted = producer.begin().await?;
    write(&aborted, &topic, &["gin"]).await?;
    aborted.abort().await?;
    stage.cluster.wait_for_markers(&topic).await?;
    let open = producer.begin().await?;
    write(&open, &topic, &["jam"]).await?;
    stage.say("Somebody else adds rye, in no transaction at all.")?;
    stage.cluster.write(&topic, 0, &["rye"]).await?;
    stage.show_log_now(&(&topic, 0).into()).await?;

    stage.say("Now a `read_committed` consumer fetches from the start.")?;
    let mut consumer = stage.client("reader").await?.consumer().assign([(&topic, 0)]).await?;
    let before = values(next(&mut consumer).await?.iter());
    let fetches = stage.wiretap.accepted("reader", "Fetch");
    let fetched = fetches.first().context("the proxy saw no Fetch")?.1.body();
    let (stable, high) = (number(fetched, "LastStableOffset")?, number(fetched, "HighWatermark")?);
    let void_from = number(fetched, "FirstOffset")?;

    stage.say(format_args!(
        "The application gets {}. The broker sent gin too, with a note that this producer's \
         transaction from offset {void_from} was aborted, and the consumer dropped it. Then the \
         open transaction commits.",
        listed(&before),
    ))?;
    open.commit().await?;
    let after = values(next(&mut consumer).await?.iter());

    let text = format!(
        "It sees every record that is not aborted, but only up to the last stable offset (lso), \
         where the oldest open transaction starts. That was {stable} while the high watermark (hw) \
         was {high}, so {} came only after the commit. Rye was in no transaction and still had to \
         wait, as a partition is read in order. A producer that hangs in a transaction holds up \
         every such consumer until the transaction times out.",
        listed(&after),
    );
    let observed = json!({ "last_stable": stable, "high": high, "before": before, "after": after });
    Ok(Conclusion::new(text, observed))
}

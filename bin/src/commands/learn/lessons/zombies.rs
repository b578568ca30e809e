//! Zombies, and why a random id defeats fencing.

use anyhow::bail;
use klamm::{ErrorKind, Isolation};
use serde_json::json;

use super::common::{Conclusion, Result, Stage, copies, times, write};

pub(super) const QUESTION: &str = "Why must a transactional id stay the same after a restart?";
pub(super) const SOURCE: &str = "client/src/producer/transaction/manager/mod.rs";

pub(super) async fn run(stage: &mut Stage) -> Result<Conclusion> {
    let topic = stage.cluster.topic("invoices", 1).await?;
    stage.watch(&["InitProducerId", "Produce", "EndTxn"])?;

    stage.say(
        "A producer bills for tea, and freezes before its commit. It is taken for dead, so a \
         successor starts with the same transactional id, waits for the open transaction to be \
         aborted, and bills for tea. Then the first one wakes up, a zombie, and commits.",
    )?;
    let stable = stage.cluster.id("billing");
    let Some(refusal) = haunt(stage, [&stable, &stable], &topic, "tea").await? else {
        bail!("the coordinator let a fenced producer commit");
    };
    stage
        .say("The same happens with jam, but each instance makes up a random id when it starts.")?;
    let random = [(); 2].map(|()| format!("{stable}-{:08x}", fastrand::u32(..)));
    let unfenced = haunt(stage, [&random[0], &random[1]], &topic, "jam").await?.is_none();
    stage.show_log(&topic).await?;

    let billed = stage.cluster.read(&topic, Isolation::ReadCommitted).await?;
    let (tea, jam) = (copies(&billed, "tea"), copies(&billed, "jam"));
    let text = format!(
        "The id is how the coordinator knows whom a new producer replaces. With the same id, it \
         aborted the open transaction, raised the epoch, and told the zombie {refusal}: tea was \
         billed {}. With random ids it saw two unrelated producers, and fenced nobody: jam was \
         billed {}, and no one got an error.",
        times(tea),
        times(jam),
    );
    let observed =
        json!({ "stable": tea, "refusal": refusal, "random": jam, "unfenced": unfenced });
    Ok(Conclusion::new(text, observed))
}

/// Gives the error code with which the zombie was fenced, if it was.
async fn haunt(
    stage: &mut Stage,
    [first_id, second_id]: [&str; 2],
    topic: &str,
    invoice: &str,
) -> Result<Option<String>> {
    let mut zombie = stage.producer("zombie").await?.transactional(first_id).await?;
    let frozen = zombie.begin().await?;
    write(&frozen, topic, &[invoice]).await?;

    let mut successor = stage.producer("successor").await?.transactional(second_id).await?;
    let redone = successor.begin().await?;
    write(&redone, topic, &[invoice]).await?;
    redone.commit().await?;

    match frozen.commit().await {
        Ok(()) => Ok(None),
        Err(error) if error.kind() == ErrorKind::Fenced => {
            Ok(error.code().map(|it| it.to_string()))
        }
        Err(error) => Err(error.into()),
    }
}

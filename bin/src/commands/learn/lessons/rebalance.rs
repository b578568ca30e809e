//! A rebalance, commit on revoke, and negative acknowledgment.

use std::time::{Duration, Instant};

use anyhow::Context;
use klamm::{Consumer, TopicPartition};
use serde_json::json;

use super::common::{Conclusion, Result, Stage, listed, next, until, values};

pub(super) const QUESTION: &str = "Which records come again when a partition changes hands?";
pub(super) const SOURCE: &str = "client/src/consumer/group/rebalance.rs";

const PARTITIONS: i32 = 2;
const ORDERS: [&str; 3] = ["tea", "jam", "rye"];
const NEVER: Duration = Duration::from_secs(3600);
const HEARTBEAT: Duration = Duration::from_millis(100);
const DELAY: Duration = Duration::from_millis(200);

/// A group after its second member has joined.
struct Rebalanced {
    ann: Consumer,
    bob: Consumer,
    moved: TopicPartition,
    /// The records of that partition which Ann has finished, and which lie ahead of Bob.
    repeated: usize,
}

pub(super) async fn run(stage: &mut Stage) -> Result<Conclusion> {
    let topic = stage.cluster.topic("orders", PARTITIONS).await?;
    for partition in 0..PARTITIONS {
        stage.cluster.write(&topic, partition, &ORDERS).await?;
    }
    stage.say(format_args!(
        "Ann, alone in her group, has finished all {} records of each of {PARTITIONS} partitions. \
         Her next automatic commit is far off. Bob joins, which takes two requests because he first \
         needs a member id. Ann learns of the rebalance from a heartbeat, and commits before she \
         gives her partitions up.",
        ORDERS.len(),
    ))?;
    let apis = &["JoinGroup", "SyncGroup", "Heartbeat", "OffsetCommit", "OffsetFetch"];
    let Rebalanced { ann, mut bob, moved, repeated: with } =
        rebalance(stage, &topic, true, apis).await?;

    stage.say(
        "The same happens in another group with `commit_on_revoke(false)`. Only the offsets are shown:",
    )?;
    let careless = rebalance(stage, &topic, false, &["OffsetCommit", "OffsetFetch"]).await?;
    let without = careless.repeated;
    stage.watch(&[])?;
    tokio::try_join!(careless.ann.close(), careless.bob.close())?;

    stage.say("Back in the first group, Bob's partition gets new records.")?;
    stage.cluster.write(&topic, moved.partition(), &["oil", "fig", "ham"]).await?;
    let records = next(&mut bob).await?;
    stage.show_log_now(&moved).await?;
    stage.watch(&["Fetch", "OffsetCommit"])?;
    stage.say(format_args!(
        "Bob cannot handle fig yet, so he calls `nack` on it with a delay of {} ms, and commits. \
         Kafka has no request for that, so the consumer just rewinds. The broker sends whole \
         batches, and the consumer skips what lies before its position.",
        DELAY.as_millis(),
    ))?;
    let (first, refused) = (values(records.iter()), Instant::now());
    records.nack(1, DELAY)?;
    bob.commit_acknowledged().await?;
    let again = values(next(&mut bob).await?.iter());
    let waited = refused.elapsed().as_millis();
    stage.watch(&[])?;
    tokio::try_join!(ann.close(), bob.close())?;

    let text = format!(
        "The records after the committed offset come again, because that offset is all the new owner \
         knows. With the commit on revoke, {with} of Ann's records were left for Bob to repeat, and \
         without it {without}. A nack brings records back on purpose: Bob got {}, and {waited} ms \
         after the nack he got {} again. A partition has a single offset, so what follows a refused \
         record returns with it.",
        listed(&first),
        listed(&again),
    );
    let observed = json!({ "with": with, "without": without, "again": again, "waited_ms": waited });
    Ok(Conclusion::new(text, observed))
}

/// Shows the exchanges of these APIs from the moment that Bob starts.
async fn rebalance(
    stage: &mut Stage,
    topic: &str,
    commit_on_revoke: bool,
    apis: &'static [&'static str],
) -> Result<Rebalanced> {
    let group = stage.cluster.group(if commit_on_revoke { "audit" } else { "careless" });
    let join = async |stage: &Stage, name: &str| -> Result<Consumer> {
        let builder =
            stage.client(name).await?.consumer().group(&group).heartbeat_interval(HEARTBEAT);
        let builder = builder.auto_commit_interval(NEVER).commit_on_revoke(commit_on_revoke);
        Ok(builder.subscribe([topic]).await?)
    };
    stage.watch(&[])?;
    let (mut ann, mut finished) = (join(stage, "ann").await?, Vec::new());
    while finished.len() < ORDERS.len() * PARTITIONS as usize {
        let records = next(&mut ann).await?;
        finished.extend(records.iter().map(|record| (record.partition(), record.offset())));
        records.ack();
    }

    stage.watch(apis)?;
    let bob = join(stage, "bob").await?;
    until(async || Ok(!bob.assignment().is_empty() && !ann.assignment().is_empty())).await?;
    for kept in ann.assignment() {
        ann.position(kept).await?;
    }
    let moved = bob.assignment().pop().context("Bob has lost his partition")?;
    let start = bob.position(&moved).await?;
    let ahead = finished.iter().filter(|(at, offset)| *at == moved.partition() && *offset >= start);
    Ok(Rebalanced { repeated: ahead.count(), ann, bob, moved })
}

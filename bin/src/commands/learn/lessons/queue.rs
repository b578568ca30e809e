//! A share group: a lock, a release and a redelivery.

use std::time::Duration;

use klamm::share::{ShareConsumer, ShareRecord};
use klamm::{Isolation, OffsetReset};
use serde_json::json;

use super::common::{Conclusion, Result, Stage, number};

pub(super) const QUESTION: &str = "How can two consumers share one partition?";
pub(super) const SOURCE: &str = "client/src/share/session.rs";

pub(super) async fn run(stage: &mut Stage) -> Result<Conclusion> {
    let (topic, group) = (stage.cluster.topic("jobs", 1).await?, stage.cluster.group("workers"));
    stage.cluster.write(&topic, 0, &["tea", "jam"]).await?;
    let join = async |stage: &Stage, name| -> Result<ShareConsumer> {
        let builder = stage.client(name).await?.share_consumer(&group).max_poll_records(1);
        let builder = builder.configure_group(OffsetReset::Earliest, Isolation::ReadCommitted);
        Ok(builder.fetch_max_wait(Duration::from_millis(50)).subscribe([&topic]).await?)
    };
    let (mut ann, mut bob) = (join(stage, "ann").await?, join(stage, "bob").await?);
    stage.show_log(&topic).await?;
    stage.watch(&["ShareFetch", "ShareAcknowledge"])?;

    stage.say(
        "Ann and Bob are in one share group, and each asks for one record. A request names no offset. \
         Both get the whole batch, and the reply says which of its offsets are now locked for them.",
    )?;
    let (anns, bobs) = (ann.next().await?, bob.next().await?);
    let first = [describe(&anns), describe(&bobs)];
    let fetches = stage.wiretap.accepted("ann", "ShareFetch");
    let lock_ms = fetches
        .last()
        .map_or(Ok(0), |(_, reply)| number(reply.body(), "AcquisitionLockTimeoutMs"))?;

    stage.say("Bob accepts his record. Ann cannot handle hers, and releases it.")?;
    bobs.accept().confirmed().await?;
    anns.release().confirmed().await?;
    stage.say("Bob asks for more, and accepts that too.")?;
    let record = bob.next().await?;
    let again = describe(&record);
    record.accept().confirmed().await?;
    stage.watch(&[])?;
    tokio::try_join!(ann.close(), bob.close())?;

    let text = format!(
        "The broker keeps a state for each record, and not one offset for the partition. It locked {} \
         for Ann and {} for Bob, for {} s. After the release Bob got {}, as delivery {}, though he had \
         finished a later record. A lock that runs out does the same. So the order is lost, and a \
         record can be handled more than once.",
        first[0].0,
        first[1].0,
        lock_ms / 1_000,
        again.0,
        again.1,
    );
    Ok(Conclusion::new(text, json!({ "first": first, "again": again, "lock_ms": lock_ms })))
}

fn describe(record: &ShareRecord) -> (String, u16) {
    (String::from_utf8_lossy(record.value().unwrap_or_default()).into(), record.delivery_count())
}

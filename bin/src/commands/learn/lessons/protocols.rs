//! The two transaction protocols, side by side.

use klamm::wire::Value;
use klamm::{GroupIdentity, Offsets, TopicPartition};
use serde_json::json;

use super::common::{Conclusion, Result, Stage, listed, number, write};

pub(super) const QUESTION: &str = "How do the two transaction protocols differ?";
pub(super) const SOURCE: &str = "client/src/producer/transaction/manager/mod.rs";

const STEPS: &[&str] =
    &["AddPartitionsToTxn", "Produce", "AddOffsetsToTxn", "TxnOffsetCommit", "EndTxn"];

/// What one producer was seen to do.
struct Conduct {
    /// For each of the steps, how often it was taken and in which version.
    steps: Vec<String>,
    requests: usize,
    /// Of each of its transactions.
    epochs: Vec<i64>,
}

pub(super) async fn run(stage: &mut Stage) -> Result<Conclusion> {
    let topic = stage.cluster.topic("orders", 1).await?;
    stage.watch(STEPS)?;

    stage.say(
        "A producer uses protocol 2 (KIP-890) if ApiVersions says that the cluster has turned it \
         on. The proxy hides that from this producer, so it uses protocol 1 (KIP-98). It commits a \
         record together with a group's offset, and then another record.",
    )?;
    let greetings = stage.wiretap.proxy.on("ApiVersions").client("old").always();
    greetings.rewrite_reply(|reply| reply.set("FinalizedFeatures", Value::Array(Vec::new())));
    let old = transact(stage, "old", &topic).await?;
    stage.say("The proxy hides nothing from a second producer, which does the same work.")?;
    let new = transact(stage, "new", &topic).await?;
    stage.show_log(&topic).await?;

    let rows = STEPS.iter().zip(old.steps.into_iter().zip(new.steps));
    let rows = rows.map(|(step, (old, new))| vec![step.to_string(), old, new]);
    stage.show_table(&["ACCEPTED REQUESTS", "OLD PRODUCER", "NEW PRODUCER"], rows.collect())?;

    let text = if stage.wiretap.accepted("new", "AddPartitionsToTxn").is_empty() {
        format!(
            "Protocol 1 took {} requests and protocol 2 took {}, because under protocol 2 a write \
             adds its partition to the transaction. What matters more is the epoch. The first \
             producer's transactions had epochs {}, so a request that is delayed in the network \
             could land in the wrong one. (That is why klamm takes a new epoch whenever one goes \
             unanswered.) The second producer's had {}. Each EndTxn brings a new epoch, so the \
             broker refuses a late request.",
            old.requests,
            new.requests,
            listed(&old.epochs),
            listed(&new.epochs),
        )
    } else {
        format!(
            "This cluster cannot show it. Both producers used protocol 1, with {} and {} requests, as \
             protocol 2 needs the feature `transaction.version` of Kafka 4. \
             `klamm learn protocols --replay` has both.",
            old.requests, new.requests,
        )
    };
    let observed =
        json!({ "requests": [old.requests, new.requests], "epochs": [old.epochs, new.epochs] });
    Ok(Conclusion::new(text, observed))
}

async fn transact(stage: &mut Stage, client: &str, topic: &str) -> Result<Conduct> {
    let id = stage.cluster.id(client);
    let mut producer = stage.producer(client).await?.transactional(id).await?;
    let mut first = producer.begin().await?;
    write(&first, topic, &["tea"]).await?;
    let offsets = Offsets::from([(TopicPartition::new(topic, 0), 0.into())]);
    first.add_offsets(GroupIdentity::outside(stage.cluster.group(client)), offsets);
    first.commit().await?;
    stage.cluster.wait_for_markers(topic).await?;
    let second = producer.begin().await?;
    write(&second, topic, &["jam"]).await?;
    second.commit().await?;
    stage.cluster.wait_for_markers(topic).await?;

    let accepted = |api: &str| stage.wiretap.accepted(client, api);
    let steps = STEPS.iter().map(|api| match &accepted(api)[..] {
        [] => "-".to_owned(),
        all @ [(request, _), ..] => format!("{} of v{}", all.len(), request.frame().version()),
    });
    let ends = accepted("EndTxn");
    let epochs = ends.iter().map(|(request, _)| number(request.body(), "ProducerEpoch"));
    Ok(Conduct {
        steps: steps.collect(),
        requests: STEPS.iter().map(|api| accepted(api).len()).sum(),
        epochs: epochs.collect::<Result<_>>()?,
    })
}

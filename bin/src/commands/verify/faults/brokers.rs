//! Brokers of the sandbox that are killed or frozen, and leaders and coordinators that move. Only
//! one broker is down at a time, which is what three replicas are meant to survive.

use std::sync::Arc;

use anyhow::Result;
use fastrand::Rng;
use klamm::admin::{Admin, Recipient};
use klamm::wire::Value;
use klamm_fixtures::Sandbox;

use super::{Faults, one_of, seconds};
use crate::commands::verify::history::Topic;
use crate::commands::verify::logs::ask;

/// A coordinator is the leader of a partition of one of these.
const COORDINATORS: [&str; 2] = ["__consumer_offsets", "__transaction_state"];

pub(super) async fn strike(
    faults: &Faults<'_>,
    sandbox: &Arc<Sandbox>,
    rng: &mut Rng,
) -> Result<()> {
    let index = rng.usize(..sandbox.brokers().len());
    let (broker, time) = (&sandbox.brokers()[index], seconds(rng, 1.0, 7.0));
    let detail = format!("broker {} for {time:.1?}", broker.id());
    match rng.u8(..6) {
        0 => {
            faults.record("broker_killed", detail);
            broker.kill()?;
            faults.wait(time).await;
            let sandbox = sandbox.clone();
            tokio::task::spawn_blocking(move || sandbox.brokers()[index].restart()).await??;
        }
        1 => {
            faults.record("broker_frozen", detail);
            broker.freeze()?;
            faults.wait(time).await;
            broker.thaw()?;
        }
        2 | 3 => {
            let topic = faults.prefix.name(one_of(rng, &Topic::ALL));
            move_leaders(faults, "leaders_moved", &topic).await;
        }
        _ => move_leaders(faults, "coordinators_moved", one_of(rng, &COORDINATORS)).await,
    }
    Ok(())
}

/// The cluster may be in no state for it after the previous fault. Then there is no fault.
async fn move_leaders(faults: &Faults<'_>, kind: &str, topic: &str) {
    if let Ok(moved @ 1..) = elect_followers(faults.admin, topic).await {
        faults.record(kind, format_args!("{moved} partitions of {topic}"));
    }
}

/// Makes a follower the preferred replica of each partition, and has those elected.
async fn elect_followers(admin: &Admin, topic: &str) -> Result<usize> {
    let mut partitions = admin.describe_topic(topic).await?.partitions;
    partitions.retain(|partition| partition.in_sync_replicas.len() > 1);
    let orders = partitions.iter().map(|partition| {
        let mut replicas = partition.replicas.clone();
        let leader = replicas.iter().position(|id| Some(*id) == partition.leader);
        replicas.rotate_left(leader.map_or(0, |index| index + 1));
        let order = Value::empty().with("PartitionIndex", partition.partition);
        order.with("Replicas", Value::from_iter(replicas))
    });
    let orders = Value::empty().with("Name", topic).with("Partitions", Value::from_iter(orders));
    let reassignment = Value::empty().with("Topics", vec![orders]);
    ask(admin, "AlterPartitionReassignments", reassignment, Recipient::Any).await?;

    let numbers = Value::from_iter(partitions.iter().map(|partition| partition.partition));
    let wanted = Value::empty().with("Topic", topic).with("Partitions", numbers);
    let election = Value::empty().with("TopicPartitions", vec![wanted]);
    let reply = ask(admin, "ElectLeaders", election, Recipient::Any).await?;
    let results = reply.get("ReplicaElectionResults[0].PartitionResult").and_then(Value::as_array);
    Ok(results.into_iter().flatten().filter(|result| result.contains("ErrorCode", 0)).count())
}

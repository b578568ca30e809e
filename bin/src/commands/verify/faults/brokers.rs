//! Changes to the cluster. Partitions are added on any, and all else happens only in the sandbox.
//! Only one broker is down at a time, which is what three replicas are meant to survive.

use std::sync::Arc;

use anyhow::Result;
use fastrand::Rng;
use klamm::ErrorCode;
use klamm::admin::{Admin, Recipient};
use klamm::wire::Value;
use klamm_fixtures::{Broker, Sandbox, SandboxError};

use super::round::{Round, one_of, seconds};
use crate::commands::verify::history::Topic;
use crate::commands::verify::logs::ask;
use crate::commands::verify::patience::watch;

/// A coordinator is the leader of a partition of one of these.
const COORDINATORS: [&str; 2] = ["__consumer_offsets", "__transaction_state"];

/// More would only cost time.
const MAX_PARTITIONS: u8 = 12;

pub(super) async fn strike(round: &Round<'_>, rng: &mut Rng) -> Result<()> {
    let (sandbox, choice) = match (round.sandbox, rng.u8(..15)) {
        (_, 13..) => return add_partition(round).await,
        (None, _) => return Ok(()),
        (Some(sandbox), choice) => (sandbox, choice),
    };
    let index = rng.usize(..sandbox.brokers().len());
    let (broker, time) = (&sandbox.brokers()[index], seconds(rng, 1.0, 7.0));
    let detail = format!("broker {} for {time:.1?}", broker.id());
    match choice {
        // A partition whose only replica in sync goes down has no leader, and Kafka 4.4 then loses
        // the markers of its transactions.
        0..4 if !await_in_sync(round, 2).await? => {}
        0..2 => {
            round.record("broker_killed", detail);
            broker.kill()?;
            round.wait(time).await;
            call(sandbox, index, Broker::restart).await?;
        }
        2..4 => {
            round.record("broker_frozen", detail);
            broker.freeze()?;
            round.wait(time).await;
            broker.thaw()?;
        }
        4 => roll(round, sandbox).await?,
        5..9 => {
            let topic = round.prefix.name(one_of(rng, &Topic::ALL));
            move_leaders(round, "leaders_moved", &topic).await;
        }
        _ => move_leaders(round, "coordinators_moved", one_of(rng, &COORDINATORS)).await,
    }
    Ok(())
}

/// For a method that takes seconds, during which the other faults go on.
async fn call(
    sandbox: &Arc<Sandbox>,
    index: usize,
    method: fn(&Broker) -> Result<(), SandboxError>,
) -> Result<()> {
    let sandbox = sandbox.clone();
    Ok(tokio::task::spawn_blocking(move || method(&sandbox.brokers()[index])).await??)
}

/// Waits until each partition has this many replicas in sync, or all. Tells if the round goes on.
async fn await_in_sync(round: &Round<'_>, wanted: usize) -> Result<bool> {
    let lagging = async || {
        let topics = round.admin.list_topics().await?;
        let partitions = topics.iter().flat_map(|topic| &topic.partitions);
        Ok(partitions
            .filter(|it| it.in_sync_replicas.len() < it.replicas.len().min(wanted))
            .count())
    };
    Ok(watch(lagging, |count| *count == 0).await? == 0 && !round.time_left().is_zero())
}

/// As an operator does it: a controlled shutdown of each broker, once every replica is in sync.
async fn roll(round: &Round<'_>, sandbox: &Arc<Sandbox>) -> Result<()> {
    for (index, broker) in sandbox.brokers().iter().enumerate() {
        if !await_in_sync(round, usize::MAX).await? {
            break;
        }
        round.record("rolling_restart", format_args!("broker {}", broker.id()));
        call(sandbox, index, Broker::stop).await?;
        call(sandbox, index, Broker::restart).await?;
    }
    Ok(())
}

/// A record keeps its partition's number, so the last topic grows first.
async fn add_partition(round: &Round<'_>) -> Result<()> {
    let total = round.crew.orders().partitions + 1;
    let grow = async |topic| match round
        .admin
        .create_partitions(&round.prefix.name(topic), total.into())
        .await
    {
        Err(error) if error.code() != Some(ErrorCode::INVALID_PARTITIONS) => Err(error.into()),
        _ => Ok(()),
    };
    // The user may lack the right. But once a group can see the partition, there is no way back.
    if total > MAX_PARTITIONS || grow(Topic::Sink).await.is_err() {
        return Ok(());
    }
    for topic in [Topic::Middle, Topic::Source] {
        watch(async || grow(topic).await, |()| true).await?;
    }
    round.record("partition_added", format_args!("making {total}"));
    round.crew.order(|orders| orders.partitions = total);
    Ok(())
}

/// The cluster may be in no state for it after the previous fault. Then there is no fault.
async fn move_leaders(round: &Round<'_>, kind: &str, topic: &str) {
    if let Ok(moved @ 1..) = elect_followers(round.admin, topic).await {
        round.record(kind, format_args!("{moved} partitions of {topic}"));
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

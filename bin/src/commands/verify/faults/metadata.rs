//! Metadata from brokers that lag behind the controller.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fastrand::Rng;
use klamm::wire::Value;

use super::round::{Round, one_of, seconds};

/// Each makes a topic of a Metadata reply into what it might once have been.
type Lag = fn(&mut Value) -> Option<()>;

const LAGS: [(&str, Lag); 3] = [
    ("stale_topic_id", former_id),
    ("stale_leaders", former_leaders),
    ("stale_partition_count", fewer_partitions),
];

pub(super) async fn serve_stale(round: &Round<'_>, rng: &mut Rng) {
    let (kind, lag) = one_of(rng, &LAGS);
    // Ids have no order, so another id from every broker is a topic that was really created again.
    let may_all_lag = kind != "stale_topic_id";
    if !may_all_lag && round.brokers.len() == 1 {
        return;
    }
    let do_all_lag = rng.u8(..3) == 0 && may_all_lag;
    let broker = (!do_all_lag).then_some(one_of(rng, round.brokers));
    let changes = Arc::new(AtomicUsize::new(0));
    let counter = changes.clone();
    let rule = (round.proxy.on("Metadata"))
        .when(move |request| broker.is_none() || request.broker() == broker)
        .always()
        .rewrite_reply(move |reply| {
            if let Some(Value::Array(topics)) = reply.get_mut("Topics") {
                counter.fetch_add(topics.iter_mut().filter_map(lag).count(), Relaxed);
            }
        });
    let time = seconds(rng, 1.0, 5.0);
    round.wait(time).await;
    rule.remove();
    if changes.load(Relaxed) > 0 {
        let from = broker.map_or("every broker".to_owned(), |id| format!("broker {id}"));
        round.record(kind, format_args!("from {from} for {time:.1?}"));
    }
}

/// As if the topic had been deleted and created again before the run.
fn former_id(topic: &mut Value) -> Option<()> {
    let Value::Uuid(id) = topic.get_mut("TopicId")? else { return None };
    (*id != [0; 16]).then(|| id.reverse())
}

fn former_leaders(topic: &mut Value) -> Option<()> {
    let Value::Array(partitions) = topic.get_mut("Partitions")? else { return None };
    let changed = partitions.iter_mut().filter_map(|partition| {
        let epoch = partition.get("LeaderEpoch")?.as_int().filter(|epoch| *epoch > 0)?;
        let (leader, replicas) = (partition.get("LeaderId")?, partition.get("ReplicaNodes")?);
        let former =
            replicas.as_array()?.iter().rfind(|id| *id != leader).unwrap_or(leader).clone();
        partition.set("LeaderId", former);
        partition.set("LeaderEpoch", epoch - 1);
        Some(())
    });
    changed.reduce(|(), ()| ())
}

fn fewer_partitions(topic: &mut Value) -> Option<()> {
    let Value::Array(partitions) = topic.get_mut("Partitions")? else { return None };
    let last = partitions.len().checked_sub(1).filter(|last| *last > 0)?;
    partitions.retain(|partition| !partition.contains("PartitionIndex", last as i64));
    Some(())
}

//! Leaders, and the replicas that are in sync with them.

use klamm::TopicPartition;
use klamm::admin::{Admin, ConfigResource, TopicDescription};

use super::report::{Finding, Report};
use crate::failure::Result;
use crate::ui;

/// Gives the partitions that have a leader.
pub(super) async fn check(
    admin: &Admin,
    topics: &[TopicDescription],
    report: &mut Report,
) -> Result<Vec<TopicPartition>> {
    let (mut led, mut total) = (Vec::new(), 0);
    // An outage leaves most topics short of a replica, so their settings are asked for side by side.
    let minimums = Vec::from_iter(topics.iter().map(|topic| {
        let is_short =
            topic.partitions.iter().any(|it| it.in_sync_replicas.len() < it.replicas.len());
        is_short.then(|| tokio::spawn(min_in_sync(admin.clone(), topic.name.clone())))
    }));
    for (topic, minimum) in topics.iter().zip(minimums) {
        let minimum = match minimum {
            Some(minimum) => minimum.await?,
            None => None,
        };
        for (name, partition) in topic.topic_partitions().into_iter().zip(&topic.partitions) {
            total += 1;
            let (replicas, in_sync) = (ui::list(&partition.replicas), &partition.in_sync_replicas);
            if partition.leader.is_none() {
                let finding = Finding::problem("leader", format!("{name} has no leader"));
                let remedy =
                    format!("Nothing can read or write it. Start one of its brokers: {replicas}.");
                report.add(finding.about(&name).explain(remedy))?;
                continue;
            }
            if in_sync.len() < partition.replicas.len() {
                let summary = format!(
                    "{name} has replicas on {replicas}, and only {} in sync",
                    ui::list(in_sync)
                );
                let finding = match minimum.filter(|minimum| in_sync.len() < *minimum) {
                    Some(minimum) => Finding::problem("min_in_sync", summary)
                        .explain(format!(
                            "Its min.insync.replicas is {minimum}, so it refuses every write with acks=all. \
                             Start the missing brokers, or find out why they lag."
                        ))
                        .fact("min_insync_replicas", minimum),
                    None => Finding::note("replicas", summary),
                };
                report.add(finding.about(&name))?;
            }
            led.push(name);
        }
    }
    if led.len() == total && total > 0 {
        let partitions = ui::counted(total as u64, "partition");
        report.add(Finding::ok("leader", format!("{partitions}, each with a leader")))?;
    }
    Ok(led)
}

async fn min_in_sync(admin: Admin, topic: String) -> Option<usize> {
    let mut settings = admin.describe_configs(ConfigResource::Topic(topic)).await.ok()?;
    settings.remove("min.insync.replicas")?.value?.parse().ok()
}

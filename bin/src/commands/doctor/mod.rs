//! `klamm doctor`

mod access;
mod advice;
mod connection;
mod group;
mod remedy;
mod report;
mod transactions;

use std::collections::BTreeSet;
use std::time::Duration;

use klamm::TopicPartition;
use klamm::admin::{Admin, TopicDescription};

use self::access::Access;
use self::group::ExaminedGroup;
use self::remedy::Remedies;
use self::report::{Finding, Report};
use crate::failure::Result;
use crate::globals::Globals;
use crate::{parse, ui};

const EXAMPLES: &str = "\
It changes nothing. It exits with 1 if it finds a problem; advice and notes do not count.

Examples:
  klamm doctor                            The connection, and every partition of the cluster
  klamm doctor orders -g billing          Why is this consumer stuck?
  klamm doctor -F client.properties       Which step of connecting fails?
  klamm doctor orders --patience 2m       Where transactions last a minute by design";

/// Find what is wrong, and say what to do
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct DoctorArgs {
    /// The topic [default: those of the group, or else all]
    topic: Option<String>,
    /// The group of a consumer that seems stuck
    #[arg(short, long)]
    group: Option<String>,
    /// How long a transaction or a rebalance may last; younger ones are watched until they end
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = parse::duration)]
    patience: Duration,
}

impl DoctorArgs {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        let client = globals.builder()?.build()?;
        let mut report = Report::new(globals.json);
        if connection::check(&client, globals, &mut report).await? {
            let outcome = self.examine(&client.admin(), globals, &mut report).await;
            report.or_else(outcome, |why| Finding::problem("cluster", why))?;
        }
        report.finish()
    }

    async fn examine(&self, admin: &Admin, globals: &Globals, report: &mut Report) -> Result {
        let access = Access { admin, properties: globals.properties()? };
        if !access.check(self.topic.as_deref(), self.group.as_deref(), report).await? {
            return Ok(());
        }
        let remedies = &Remedies::new(globals);
        let group = match &self.group {
            Some(id) => ExaminedGroup::find(admin, id, self.patience, report).await?,
            None => None,
        };
        let topics = self.topics(admin, group.as_ref()).await?;
        if topics.is_empty() && self.group.is_none() {
            access.check_empty_cluster(report).await?;
        }
        let led = check_leaders(&topics, report)?;
        let mut watermarks = report.successes(admin.watermarks_by_partition(led).await)?;
        if let Some(group) = &group {
            group.check_offsets(&watermarks, remedies, report)?;
            let pending = group.partition_with_pending_offsets(admin).await?;
            watermarks.extend(report.successes(admin.watermarks_by_partition(pending).await)?);
        }
        let search = transactions::Search { admin, group: group.as_ref(), remedies };
        search.check(&watermarks, self.patience, report).await?;

        // Advice may take rights that finding a problem does not.
        let unchecked = |why| Finding::note("advice", format!("not all was looked at: {why}"));
        let outcome = advice::check_transactional_ids(admin, report).await;
        report.or_else(outcome, unchecked)?;
        let outcome = advice::check_recent_writes(admin, &topics, &watermarks, report).await;
        report.or_else(outcome, unchecked)
    }

    async fn topics(
        &self,
        admin: &Admin,
        group: Option<&ExaminedGroup>,
    ) -> Result<Vec<TopicDescription>> {
        if let Some(topic) = &self.topic {
            return Ok(vec![admin.describe_topic(topic).await?]);
        }
        let mut topics = admin.list_topics().await?;
        if self.group.is_some() {
            let read: BTreeSet<_> = group.into_iter().flat_map(ExaminedGroup::topics).collect();
            topics.retain(|topic| read.contains(&*topic.name));
        }
        Ok(topics)
    }
}

/// Gives the partitions that have a leader.
fn check_leaders(topics: &[TopicDescription], report: &mut Report) -> Result<Vec<TopicPartition>> {
    let (mut led, mut total) = (Vec::new(), 0);
    for topic in topics {
        for (name, partition) in topic.topic_partitions().into_iter().zip(&topic.partitions) {
            total += 1;
            let replicas = ui::list(&partition.replicas);
            if partition.leader.is_none() {
                let finding = Finding::problem("leader", format!("{name} has no leader"));
                let remedy =
                    format!("Nothing can read or write it. Start one of its brokers: {replicas}.");
                report.add(finding.about(&name).explain(remedy))?;
                continue;
            }
            if partition.in_sync_replicas.len() < partition.replicas.len() {
                let in_sync = ui::list(&partition.in_sync_replicas);
                let summary =
                    format!("{name} has replicas on {replicas}, and only {in_sync} in sync");
                report.add(Finding::note("replicas", summary).about(&name))?;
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

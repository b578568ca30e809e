//! `klamm doctor`

mod access;
mod advice;
mod connection;
mod group;
mod members;
mod remedy;
mod replicas;
mod report;
mod transactions;

use std::collections::BTreeSet;
use std::time::Duration;

use klamm::admin::{Admin, TopicDescription};

use self::access::Access;
use self::group::{ExaminedGroup, Scope};
use self::remedy::Remedies;
use self::report::{Finding, Report};
use crate::failure::Result;
use crate::globals::Globals;
use crate::{parse, ui};

const EXAMPLES: &str = "\
It changes nothing. It exits with 1 if it finds a problem; advice and notes do not count.

Examples:
  klamm doctor                            The connection, every partition and every group
  klamm doctor orders -g billing          Why is this consumer stuck?
  klamm doctor -F client.properties       Which step of connecting fails?
  klamm doctor orders --patience 2m       Where transactions last a minute by design";

/// Find what is wrong, and say what to do
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct DoctorArgs {
    /// The topic [default: those of the group, or else all]
    topic: Option<String>,
    /// The group of a consumer that seems stuck [default: all that read the topic]
    #[arg(short, long)]
    group: Option<String>,
    /// How long a transaction or a rebalance may last. A member may take twice as long to commit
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
        let named = match self.group {
            Some(_) => self.scope().examine(admin, self.patience, report).await?.pop(),
            None => None,
        };
        let topics = self.topics(admin, named.as_ref()).await?;
        if topics.is_empty() && self.group.is_none() {
            access.check_empty_cluster(report).await?;
        }
        let led = replicas::check(admin, &topics, report).await?;
        let mut watermarks = report.successes(admin.watermarks_by_partition(led).await)?;
        if let Some(group) = &named {
            let unsound = self.check_groups(admin, &[group], remedies, report).await?;
            report.add(group.summary(unsound == 0))?;
            let pending = group.partition_with_pending_offsets(admin).await?;
            watermarks.extend(report.successes(admin.watermarks_by_partition(pending).await)?);
        } else if self.group.is_none() {
            let outcome = self.check_every_group(admin, remedies, report).await;
            report.or_else(outcome, |why| {
                Finding::note("groups", format!("the groups were not looked at: {why}"))
            })?;
        }
        let search = transactions::Search { admin, group: named.as_ref(), remedies };
        search.check(&watermarks, self.patience, report).await?;

        // Advice may take rights that finding a problem does not.
        let unchecked = |why| Finding::note("advice", format!("not all was looked at: {why}"));
        let outcome = advice::check_transactional_ids(admin, report).await;
        report.or_else(outcome, unchecked)?;
        let outcome = advice::check_recent_writes(admin, &topics, &watermarks, report).await;
        report.or_else(outcome, unchecked)
    }

    fn scope(&self) -> Scope<'_> {
        Scope { group: self.group.as_deref(), topic: self.topic.as_deref() }
    }

    /// Gives the number of groups that have a problem.
    async fn check_groups(
        &self,
        admin: &Admin,
        groups: &[&ExaminedGroup],
        remedies: &Remedies,
        report: &mut Report,
    ) -> Result<usize> {
        let mut unsound = BTreeSet::new();
        for group in groups {
            for problem in group.problems(&self.scope(), self.patience, remedies) {
                unsound.insert(group.id());
                report.add(problem)?;
            }
        }
        for (id, problem) in members::check(admin, groups, self.patience, remedies).await {
            unsound.insert(id);
            report.add(problem)?;
        }
        Ok(unsound.len())
    }

    /// A cluster is full of groups that were given up, so one with no members is no problem here.
    async fn check_every_group(
        &self,
        admin: &Admin,
        remedies: &Remedies,
        report: &mut Report,
    ) -> Result {
        let groups = self.scope().examine(admin, self.patience, report).await?;
        let (mut empty, active): (Vec<_>, Vec<_>) =
            groups.iter().partition(|group| group.description.members.is_empty());
        let sound = active.len() - self.check_groups(admin, &active, remedies, report).await?;
        if sound > 0 {
            let summary = format!(
                "{} with members, moving or with nothing to read",
                ui::counted(sound as u64, "group")
            );
            report.add(Finding::ok("groups", summary).fact("count", sound))?;
        }
        empty.retain(|group| !group.waiting.is_empty());
        let Some(example) = empty.first().map(|group| group.id()) else { return Ok(()) };
        let summary =
            format!("groups with unread records and no member: {}, such as {example}", empty.len());
        let finding = Finding::note("empty_groups", summary).explain("`klamm lag` shows them all.");
        report.add(finding.fact("count", empty.len()).fact("example", example))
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
            topics.retain(|topic| group.is_some_and(|group| group.reads(&topic.name)));
        }
        Ok(topics)
    }
}

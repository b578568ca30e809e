//! Groups: their members and their committed offsets.

use std::time::{Duration, Instant};

use anyhow::Context;
use klamm::admin::{Admin, GroupDescription, GroupProgress, RawRequest, Recipient, Watermarks};
use klamm::wire::{Api, Value};
use klamm::{ErrorCode, TopicPartition};

use super::remedy::Remedies;
use super::report::{Finding, Report};
use crate::failure::{Result, message};
use crate::groups::{self, OFFSETS_TOPIC};
use crate::ui;

/// Between looks at something that may pass by itself.
pub(super) const PAUSE: Duration = Duration::from_millis(200);

pub(super) struct ExaminedGroup {
    pub(super) description: GroupDescription,
    pub(super) progress: GroupProgress,
    /// The partitions with a record that it could read, each with that record's time if it is known.
    pub(super) waiting: Vec<(TopicPartition, Option<i64>)>,
}

/// The groups that the doctor was asked about.
pub(super) struct Scope<'a> {
    pub(super) group: Option<&'a str>,
    pub(super) topic: Option<&'a str>,
}

impl Scope<'_> {
    /// The named group, or else every group that reads the topic, or any.
    pub(super) async fn examine(
        &self,
        admin: &Admin,
        patience: Duration,
        report: &mut Report,
    ) -> Result<Vec<ExaminedGroup>> {
        let found = self.find(admin, report).await?;
        let mut examined = self.locate(admin, found, report).await?;
        let rebalancing = examined.extract_if(.., |group| !is_settled(&group.description));
        let rebalancing = Vec::from_iter(rebalancing.map(|group| group.description));
        if !rebalancing.is_empty() {
            let settled = settle(admin, rebalancing, patience).await?;
            examined.extend(self.locate(admin, settled, report).await?);
        }
        let partitions = || examined.iter().flat_map(|group| &group.progress);
        let mut oldest = admin.oldest_unread(partitions()).await.into_iter();
        for group in &mut examined {
            for ((name, progress), oldest) in group.progress.iter().zip(oldest.by_ref()) {
                let time = match (oldest, &progress.watermarks) {
                    (Ok(Some(record)), _) if !record.held_back => Some(record.timestamp),
                    // Without the right to read, offsets must do. The last one may be a marker's.
                    (Err(_), Ok(it))
                        if progress.committed.unwrap_or(it.start) + 1 < it.last_stable =>
                    {
                        None
                    }
                    _ => continue,
                };
                group.waiting.push((name.clone(), time.filter(|time| *time >= 0)));
            }
        }
        Ok(examined)
    }

    async fn find(&self, admin: &Admin, report: &mut Report) -> Result<Vec<GroupDescription>> {
        let Some(id) = self.group else {
            let (found, failed): (Vec<_>, _) =
                groups::describe(admin, &[]).await?.into_iter().partition(Result::is_ok);
            if let Some(Err(error)) = failed.into_iter().next() {
                report.add(left_out(error))?;
            }
            return Ok(found.into_iter().flatten().collect());
        };
        match admin.describe_group(id).await {
            Err(error) if groups::is_unknown(&error) => {
                let hint = groups::similar(admin, id).await.map(|hint| format!("; {hint}"));
                let summary = format!("there is no group {id}{}", hint.unwrap_or_default());
                let finding = Finding::problem("group", summary).explain(
                    "Its name is misspelt, it is on another cluster, nothing has joined it or committed \
                     for it, or its offsets have expired.",
                );
                report.add(finding.fact("group", id)).map(|()| Vec::new())
            }
            group => Ok(vec![group?]),
        }
    }

    async fn locate(
        &self,
        admin: &Admin,
        groups: Vec<GroupDescription>,
        report: &mut Report,
    ) -> Result<Vec<ExaminedGroup>> {
        let (mut progress, mut examined) = (admin.group_progress(&groups).await, Vec::new());
        let mut failure = None;
        for description in groups {
            let mut progress = match progress.remove(&description.id).transpose() {
                // It was deleted meanwhile.
                Err(error) if groups::is_unknown(&error) => continue,
                Err(error) if self.group.is_none() => {
                    failure = Some(error);
                    continue;
                }
                progress => progress?.unwrap_or_default(),
            };
            progress.retain(|name, _| self.topic.is_none_or(|topic| topic == name.topic()));
            if self.group.is_some() || self.topic.is_none() || !progress.is_empty() {
                examined.push(ExaminedGroup { description, progress, waiting: Vec::new() });
            }
        }
        failure.map(|error| report.add(left_out(error.into()))).transpose()?;
        Ok(examined)
    }
}

/// One group that cannot be looked at must not hide the others.
fn left_out(error: anyhow::Error) -> Finding {
    Finding::note("groups", format!("not every group was looked at: {}", message(&error)))
}

pub(super) fn is_settled(group: &GroupDescription) -> bool {
    matches!(&*group.state, "Stable" | "Empty")
}

/// Each group as it is when its rebalance has ended, or the patience has.
async fn settle(
    admin: &Admin,
    mut rebalancing: Vec<GroupDescription>,
    patience: Duration,
) -> Result<Vec<GroupDescription>> {
    let (started, mut settled) = (Instant::now(), Vec::new());
    while !rebalancing.is_empty() && started.elapsed() < patience {
        tokio::time::sleep(PAUSE).await;
        for group in
            admin.describe_groups(rebalancing.drain(..).map(|it| it.id)).await.into_values()
        {
            match group {
                Ok(group) if is_settled(&group) => settled.push(group),
                Err(error) if groups::is_unknown(&error) => {}
                group => rebalancing.push(group?),
            }
        }
    }
    Ok([settled, rebalancing].concat())
}

impl ExaminedGroup {
    pub(super) fn id(&self) -> &str {
        &self.description.id
    }

    pub(super) fn reads(&self, topic: &str) -> bool {
        self.progress
            .range(TopicPartition::new(topic, 0)..)
            .next()
            .is_some_and(|it| it.0.topic() == topic)
    }

    pub(super) fn committed(&self, name: &TopicPartition) -> Option<i64> {
        self.progress.get(name)?.committed
    }

    /// What one look shows to be wrong.
    pub(super) fn problems(
        &self,
        scope: &Scope,
        patience: Duration,
        remedies: &Remedies,
    ) -> Vec<Finding> {
        let GroupDescription { id, state, members, .. } = &self.description;
        let mut problems = Vec::new();
        if !is_settled(&self.description) {
            let summary = format!("group {id} is still {state} after {}", ui::duration(patience));
            problems.push(Finding::problem("rebalance", summary).explain(
                "A rebalance waits for the slowest member. Look for one that polls rarely, has died \
                 without leaving, or keeps restarting.",
            ));
        }
        for (name, progress) in &self.progress {
            // A share group follows the start of the log by itself.
            if let (Some(offset), Ok(marks)) = (progress.committed, &progress.watermarks)
                && !(marks.start..=marks.high).contains(&offset)
                && !self.description.is_share_group()
                // Retention empties an idle partition, and takes its last marker too.
                && (scope.group.is_some() || marks.start < marks.high || offset > marks.high)
            {
                problems.push(out_of_range(id, name, offset, marks, remedies));
            }
        }
        let mut wanted = Vec::from_iter(members.iter().flat_map(|member| &member.subscription));
        wanted.sort();
        wanted.dedup();
        let has_nothing = members.iter().all(|member| member.assignment.is_empty());
        if has_nothing
            && scope.topic.is_none()
            && !wanted.is_empty()
            && !wanted.iter().any(|it| self.reads(it))
        {
            let summary =
                format!("group {id} subscribes only to what does not exist: {}", ui::list(&wanted));
            let finding = Finding::problem("subscription", summary).explain(
                "Its members wait, and may report no error. The name is misspelt, the topic was \
                 deleted or never created, or an ACL hides it.",
            );
            problems.push(finding.fact("topics", Vec::from_iter(wanted.into_iter().cloned())));
        }
        problems.into_iter().map(|finding| finding.fact("group", &**id)).collect()
    }

    pub(super) fn summary(&self, is_sound: bool) -> Finding {
        let GroupDescription { id, state, members, .. } = &self.description;
        let lag: u64 = self.progress.values().filter_map(|progress| progress.lag()).sum();
        let count = ui::counted(members.len() as u64, "member");
        let summary = format!("group {id}: {state}, {count}, lag {lag}");
        let idle = members.iter().filter(|member| member.assignment.is_empty()).count();
        let finding = if !is_sound {
            Finding::note("group", summary)
        } else if members.is_empty() && !self.waiting.is_empty() {
            Finding::note("group", summary)
                .explain("Nothing reads for it, unless a consumer assigns itself the partitions.")
        } else if idle > 0 && !self.progress.is_empty() {
            Finding::note("group", summary).explain(format!(
                "Members with no partition: {idle}. There are more members than partitions, or they \
                 subscribe to a topic that does not exist."
            ))
        } else {
            Finding::ok("group", summary)
        };
        finding.fact("group", &**id).fact("member_count", members.len()).fact("lag", lag)
    }

    /// Where the coordinator stores the group, if an open transaction has offsets of it there. A
    /// member waits for those before it starts on a partition (KIP-447).
    pub(super) async fn partition_with_pending_offsets(
        &self,
        admin: &Admin,
    ) -> Result<Option<TopicPartition>> {
        let id = &self.description.id;
        if self.description.is_share_group() {
            return Ok(None);
        }
        // A fetch of all offsets would leave out a partition's first.
        let mut topics = admin.list_topics().await?;
        let log = topics.iter().find(|topic| topic.name == OFFSETS_TOPIC);
        let Some(partitions) = log.map(|log| log.partitions.len()) else { return Ok(None) };
        topics.retain(|topic| self.reads(&topic.name));
        let topics = topics.iter().map(|topic| {
            let numbers = Value::from_iter(topic.partitions.iter().map(|it| it.partition));
            Value::empty().with("Name", &*topic.name).with("PartitionIndexes", numbers)
        });
        let body = Value::empty()
            .with("GroupId", &**id)
            .with("Topics", Value::from_iter(topics))
            .with("RequireStable", true);
        let api = Api::from_name("OffsetFetch").context("the layout table lacks OffsetFetch")?;
        let request = RawRequest::new(api, body).to(Recipient::GroupCoordinator(id.clone()));
        let reply = admin.request(request).await?.body;
        let is_pending = reply.contains("ErrorCode", ErrorCode::UNSTABLE_OFFSET_COMMIT.number());
        Ok(is_pending
            .then(|| TopicPartition::new(OFFSETS_TOPIC, storing_partition(id, partitions))))
    }
}

/// Coordinators go by Java's hash of the id.
pub(super) fn storing_partition(group: &str, partitions: usize) -> i32 {
    let step = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
    group.encode_utf16().fold(0, step).checked_abs().unwrap_or(0) % partitions.max(1) as i32
}

fn out_of_range(
    group: &str,
    name: &TopicPartition,
    offset: i64,
    marks: &Watermarks,
    remedies: &Remedies,
) -> Finding {
    let Watermarks { start, high, .. } = *marks;
    let summary = format!(
        "group {group} is at offset {offset} of {name}, which starts at {start} and ends at {high}"
    );
    let cause = match offset < start {
        true => "Records were deleted before the group committed them.",
        false => "The log was truncated, or the offset was set for another topic of this name.",
    };
    let finding = Finding::problem("committed_offset", summary)
        .explain(format!(
            "{cause} A consumer that starts there fails, or jumps to where auto.offset.reset says. To \
             read all that is left, stop the members and run:"
        ))
        .about(name)
        .fact("committed_offset", offset);
    let options = ["-p", &name.partition().to_string(), "-o", "beginning"];
    remedies.attach(finding, &["group", "seek"], &[group, name.topic()], &options)
}

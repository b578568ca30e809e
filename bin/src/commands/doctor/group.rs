//! A group's members and committed offsets.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Context;
use klamm::admin::{Admin, GroupDescription, RawRequest, Recipient, Watermarks};
use klamm::wire::{Api, Value};
use klamm::{ErrorCode, Offsets, TopicPartition};

use super::remedy::Remedies;
use super::report::{Finding, Report};
use crate::failure::Result;
use crate::ui;

/// Between looks at something that may pass by itself.
pub(super) const PAUSE: Duration = Duration::from_millis(200);
pub(super) const OFFSETS_TOPIC: &str = "__consumer_offsets";

pub(super) struct ExaminedGroup {
    pub(super) description: GroupDescription,
    pub(super) offsets: Offsets,
}

impl ExaminedGroup {
    /// Waits for a rebalance to end, and reports a group that does not exist or stays in one.
    pub(super) async fn find(
        admin: &Admin,
        id: &str,
        patience: Duration,
        report: &mut Report,
    ) -> Result<Option<Self>> {
        let started = Instant::now();
        let description = loop {
            match admin.describe_group(id).await {
                Ok(group) if matches!(&*group.state, "Stable" | "Empty") => break group,
                Ok(group) if started.elapsed() >= patience => {
                    report.add(stuck_in_rebalance(&group, patience))?;
                    break group;
                }
                Ok(_) => tokio::time::sleep(PAUSE).await,
                Err(error) if error.code() == Some(ErrorCode::GROUP_ID_NOT_FOUND) => {
                    // A reader that is stuck at its first offset may never have committed.
                    let finding =
                        Finding::note("group", format!("there is no consumer group {id}"));
                    let causes =
                        "Nothing has joined it or committed for it, or its offsets expired.";
                    return report.add(finding.explain(causes).fact("group", id)).map(|()| None);
                }
                Err(error) => return Err(error.into()),
            }
        };
        Ok(Some(Self { description, offsets: admin.group_offsets(id).await? }))
    }

    pub(super) fn topics(&self) -> impl Iterator<Item = &str> {
        let assigned = self.description.members.iter().flat_map(|member| &member.assignment);
        assigned.chain(self.offsets.keys()).map(TopicPartition::topic)
    }

    pub(super) fn check_offsets(
        &self,
        watermarks: &BTreeMap<TopicPartition, Watermarks>,
        remedies: &Remedies,
        report: &mut Report,
    ) -> Result {
        let GroupDescription { id, state, members, .. } = &self.description;
        let mut lag = 0;
        for (name, marks) in watermarks {
            let Some(offset) = self.offsets.get(name).map(|it| it.offset()) else { continue };
            lag += (marks.high - offset).max(0);
            if !(marks.start..=marks.high).contains(&offset) {
                report.add(out_of_range(id, name, offset, marks, remedies))?;
            }
        }
        let count = ui::counted(members.len() as u64, "member");
        let summary = format!("group {id}: {state}, {count}, lag {lag}");
        let idle = members.iter().filter(|member| member.assignment.is_empty()).count();
        let finding = if members.is_empty() && lag > 0 {
            Finding::note("group", summary)
                .explain("Nothing reads for it, unless a consumer assigns itself the partitions.")
        } else if idle > 0 && state == "Stable" {
            Finding::note("group", summary).explain(format!(
                "Members with no partition: {idle}. There are more members than partitions, or they \
                 subscribe to a topic that does not exist."
            ))
        } else {
            Finding::ok("group", summary)
        };
        report
            .add(finding.fact("group", &**id).fact("member_count", members.len()).fact("lag", lag))
    }

    /// Where the coordinator stores the group, if an open transaction has offsets of it there. A
    /// member waits for those before it starts on a partition (KIP-447).
    pub(super) async fn partition_with_pending_offsets(
        &self,
        admin: &Admin,
    ) -> Result<Option<TopicPartition>> {
        let id = &self.description.id;
        // A fetch of all offsets would leave out a partition's first.
        let mut topics = admin.list_topics().await?;
        let log = topics.iter().find(|topic| topic.name == OFFSETS_TOPIC);
        let Some(partitions) = log.map(|log| log.partitions.len()) else { return Ok(None) };
        topics.retain(|topic| self.topics().any(|name| name == topic.name));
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
fn storing_partition(group: &str, partitions: usize) -> i32 {
    let step = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
    group.encode_utf16().fold(0, step).checked_abs().unwrap_or(0) % partitions.max(1) as i32
}

fn stuck_in_rebalance(group: &GroupDescription, patience: Duration) -> Finding {
    let GroupDescription { id, state, .. } = group;
    let waited = ui::duration(patience);
    Finding::problem("rebalance", format!("group {id} is still {state} after {waited}"))
        .explain(
            "A rebalance waits for the slowest member. Look for one that is long between polls, that \
             died without leaving, or that keeps restarting.",
        )
        .fact("group", &**id)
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
        .fact("group", group)
        .fact("committed_offset", offset);
    let options = ["-p", &name.partition().to_string(), "-o", "beginning"];
    remedies.attach(finding, ["group", "seek"], &[group, name.topic()], &options)
}

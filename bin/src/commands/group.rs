//! `klamm group`

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{bail, ensure};
use console::style;
use klamm::admin::{Admin, GroupDescription, MemberDescription};
use klamm::{ErrorCode, GroupProtocol, Isolation, Offset, TopicPartition};
use serde_json::{Value, json};

use crate::ending::{for_each, successes};
use crate::failure::{Result, usage};
use crate::globals::Globals;
use crate::ui::{self, Rows, Stdout};
use crate::{parse, position};

const EXAMPLES: &str = "\
Examples:
  klamm group list
  klamm group describe billing
  klamm group seek billing -o beginning --dry-run     Wherever it has an offset
  klamm group seek billing orders -p 3 -o 1200
  klamm group seek billing orders -o 2026-01-31T09:00:00Z
  klamm group delete billing --topic orders --yes     Only its offsets in that topic";

/// List, describe, move and delete consumer groups
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct GroupArgs {
    #[command(subcommand)]
    action: GroupAction,
}

#[derive(clap::Subcommand)]
enum GroupAction {
    /// List the groups
    List,
    /// Show members, committed offsets and lag
    Describe {
        /// The groups
        #[arg(required = true, value_name = "GROUP")]
        groups: Vec<String>,
    },
    /// Set the committed offsets of a group that has no members
    Seek(Seek),
    /// Delete groups that have no members, with their offsets
    Delete {
        /// The groups
        #[arg(required = true, value_name = "GROUP")]
        groups: Vec<String>,
        /// Keep the groups, and delete only their offsets in this topic
        #[arg(short, long)]
        topic: Option<String>,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(clap::Args)]
struct Seek {
    /// The group, which is created if need be
    group: String,
    /// The topics [default: the partitions that the group has an offset for]
    #[arg(value_name = "TOPIC")]
    topics: Vec<String>,
    /// Only this partition of each topic; repeatable
    #[arg(short, long, value_name = "N", value_parser = parse::partition, value_delimiter = ',')]
    partition: Vec<i32>,
    /// Where to: beginning, end, N, -N (from the end), s@MILLISECONDS or an RFC 3339 time
    #[arg(short, long, value_parser = position::place, allow_negative_numbers = true)]
    offset: Offset,
    /// Show the new offsets, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl GroupArgs {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        let (admin, json) = (globals.connect().await?.admin(), globals.json);
        match self.action {
            GroupAction::List => list(&admin, json).await,
            GroupAction::Describe { groups } => {
                for_each(&groups, async |group| describe(&admin, group, json).await).await
            }
            GroupAction::Seek(seek) => seek.run(&admin, json).await,
            GroupAction::Delete { groups, topic, yes } => {
                let place = topic.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
                ui::confirm(format!("Delete the offsets of {}{place}?", groups.join(", ")), yes)?;
                for_each(&groups, async |id| delete(&admin, id, topic.as_deref(), json).await).await
            }
        }
    }
}

async fn list(admin: &Admin, json: bool) -> Result {
    let groups = admin.list_groups().await?.into_iter().map(|group| {
        json!({
            "group": group.id,
            "state": group.state,
            "type": group.group_type,
            "protocol_type": group.protocol_type,
        })
    });
    let columns = &[("GROUP", "group"), ("STATE", "state"), ("TYPE", "type")];
    Rows::new(columns, groups).print(json, "there are no groups")
}

async fn describe(admin: &Admin, id: &str, json: bool) -> Result {
    let (group, offsets) = (admin.describe_group(id).await?, admin.group_offsets(id).await?);
    let assigned = group.members.iter().flat_map(|member| &member.assignment);
    let names = BTreeSet::from_iter(assigned.chain(offsets.keys()));
    let (watermarks, outcome) = successes(admin.watermarks_by_partition(names.clone()).await);
    let committed = |name| Some(offsets.get(name)?.offset());
    let lag = |name| Some(watermarks.get(name)?.high.saturating_sub(committed(name)?).max(0));
    let protocol = match group.protocol {
        GroupProtocol::Classic => "classic",
        _ => "consumer",
    };
    let total: i64 = names.iter().copied().filter_map(lag).sum();
    let members = Vec::from_iter(group.members.iter().map(member));
    let partitions = Vec::from_iter(names.iter().map(|&name| {
        let (owner, marks) = (owner(&group, name), watermarks.get(name));
        json!({
            "topic": name.topic(),
            "partition": name.partition(),
            "committed_offset": committed(name),
            "log_start_offset": marks.map(|it| it.start),
            "last_stable_offset": marks.map(|it| it.last_stable),
            "high_watermark": marks.map(|it| it.high),
            "lag": lag(name),
            "member_id": owner.map(|member| &member.id),
        })
    }));
    let mut out = Stdout::new();
    if json {
        out.json(&json!({
            "group": id,
            "state": group.state,
            "type": protocol,
            "assignor": group.assignor,
            "lag": total,
            "members": members,
            "partitions": partitions,
        }))?;
        return outcome.and(out.flush());
    }
    let assignor = group.assignor.iter().map(|name| format!(", {name} assignor"));
    let (state, assignor) = (&group.state, assignor.collect::<String>());
    let count = ui::counted(members.len() as u64, "member");
    let more = if outcome.is_ok() { "" } else { " or more" };
    let heading =
        format!("group {id}: {state}, {count}, {protocol} protocol{assignor}, lag {total}{more}");
    out.line(style(ui::safe(&heading)).bold())?;
    outcome.and(print_tables(&mut out, members, partitions))
}

/// Member ids are too long to repeat, so the tables refer to members by number.
fn print_tables(out: &mut Stdout, mut members: Vec<Value>, mut partitions: Vec<Value>) -> Result {
    for (number, member) in (1..).zip(&mut members) {
        member["number"] = number.into();
        let held = partitions.iter_mut().filter(|it| it["member_id"] == member["member_id"]);
        held.for_each(|partition| partition["number"] = number.into());
    }
    const MEMBERS: &[(&str, &str)] = &[
        ("MEMBER", "number"),
        ("CLIENT", "client_id"),
        ("HOST", "host"),
        ("INSTANCE", "instance_id"),
        ("ID", "member_id"),
    ];
    const PARTITIONS: &[(&str, &str)] = &[
        ("TOPIC", "topic"),
        ("PARTITION", "partition"),
        ("COMMITTED", "committed_offset"),
        ("STABLE", "last_stable_offset"),
        ("END", "high_watermark"),
        ("LAG", "lag"),
        ("MEMBER", "number"),
    ];
    for (columns, rows) in [(MEMBERS, members), (PARTITIONS, partitions)] {
        if !rows.is_empty() {
            out.line("")?;
            out.flush()?;
            Rows::new(columns, rows).print(false, "")?;
        }
    }
    out.flush()
}

fn member(member: &MemberDescription) -> Value {
    let assignment = member.assignment.iter();
    let assignment =
        assignment.map(|it| json!({ "topic": it.topic(), "partition": it.partition() }));
    json!({
        "member_id": member.id,
        "instance_id": member.instance_id,
        "client_id": member.client_id,
        "host": member.host,
        "assignment": Value::from_iter(assignment),
    })
}

fn owner<'a>(group: &'a GroupDescription, name: &TopicPartition) -> Option<&'a MemberDescription> {
    group.members.iter().find(|member| member.assignment.binary_search(name).is_ok())
}

async fn delete(admin: &Admin, group: &str, topic: Option<&str>, json: bool) -> Result {
    let object = json!({ "group": group, "topic": topic, "result": "deleted" });
    let Some(topic) = topic else {
        admin.delete_group(group).await?;
        return ui::report(json, object, &format!("group {group} deleted"));
    };
    let partitions = admin.describe_topic(topic).await?.topic_partitions();
    admin.delete_group_offsets(group, partitions).await?;
    ui::report(json, object, &format!("offsets of group {group} in {topic} deleted"))
}

impl Seek {
    async fn run(self, admin: &Admin, json: bool) -> Result {
        let group = &self.group;
        if self.offset == Offset::Committed {
            return Err(usage("the group is at its stored offsets already"));
        }
        // Asked first, so that a dry run fails where the real one would.
        match admin.describe_group(group).await {
            Ok(found) => {
                ensure!(found.members.is_empty(), "group {group} has members, so stop them first")
            }
            Err(error) if error.code() == Some(ErrorCode::GROUP_ID_NOT_FOUND) => {}
            Err(error) => return Err(error.into()),
        }
        let old = admin.group_offsets(group).await?;
        let partitions = self.partitions(admin, old.keys()).await?;
        let new = self.locate(admin, &partitions).await?;
        if !self.dry_run {
            admin.set_group_offsets(group, new.clone()).await?;
        }
        let rows = new.iter().map(|(name, offset)| {
            json!({
                "group": group,
                "topic": name.topic(),
                "partition": name.partition(),
                "from": old.get(name).map(|committed| committed.offset()),
                "to": offset,
                "dry_run": self.dry_run,
            })
        });
        let columns =
            &[("TOPIC", "topic"), ("PARTITION", "partition"), ("FROM", "from"), ("TO", "to")];
        Rows::new(columns, rows).print(json, "")?;
        if self.dry_run && !json {
            ui::note("this is a dry run, so nothing was changed");
        }
        Ok(())
    }

    async fn partitions(
        &self,
        admin: &Admin,
        committed: impl Iterator<Item = &TopicPartition>,
    ) -> Result<BTreeSet<TopicPartition>> {
        let mut all = BTreeSet::from_iter(committed.filter(|_| self.topics.is_empty()).cloned());
        for topic in &self.topics {
            all.extend(admin.describe_topic(topic).await?.topic_partitions());
        }
        ensure!(!all.is_empty(), "group {} has no offsets, so name its topics", self.group);
        if self.partition.is_empty() {
            return Ok(all);
        }
        let chosen = |name| self.partition.iter().map(move |it| TopicPartition::new(name, *it));
        Ok(all.iter().map(TopicPartition::topic).flat_map(chosen).collect())
    }

    async fn locate(
        &self,
        admin: &Admin,
        partitions: &BTreeSet<TopicPartition>,
    ) -> Result<BTreeMap<TopicPartition, i64>> {
        // All offsets are set or none, so a partition with no leader ends it here.
        let (watermarks, outcome) = successes(admin.watermarks_by_partition(partitions).await);
        outcome?;
        let offsets =
            admin.list_offsets(partitions, self.offset, Isolation::ReadUncommitted).await?;
        // The next member would find such an offset out of range, and jump to either end.
        if let Offset::At(offset) = self.offset {
            for (name, marks) in watermarks {
                let (start, end) = (marks.start, marks.high);
                if !(start..=end).contains(&offset) {
                    bail!("{name} has no offset {offset}: it starts at {start} and ends at {end}");
                }
            }
        }
        Ok(offsets)
    }
}

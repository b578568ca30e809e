//! `klamm group`

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{bail, ensure};
use console::style;
use klamm::admin::{Admin, ConfigResource, GroupDescription, GroupProgress, MemberDescription};
use klamm::{Isolation, Offset, TopicPartition};
use serde_json::{Value, json};

use crate::change::{Consent, Plan};
use crate::ending::{for_each, successes};
use crate::failure::{Result, usage};
use crate::globals::Globals;
use crate::settings::{self, CHANGE_COLUMNS, Changes};
use crate::ui::{self, Rows, Stdout};
use crate::{groups, parse, position};

const EXAMPLES: &str = "\
Examples:
  klamm group list
  klamm group describe billing
  klamm group seek billing -o beginning --dry-run     In every partition that has an offset
  klamm group seek billing orders -p 3 -o 1200
  klamm group seek billing orders -o 2026-01-31T09:00:00Z
  klamm group alter jobs --config share.auto.offset.reset=earliest
  klamm group delete billing --topic orders --yes     Only its offsets in that topic";

/// List, describe, move, alter and delete consumer, share and streams groups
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
    /// Show the settings that were changed for a group
    Config {
        /// The group
        group: String,
        /// Show every setting, with where its value comes from
        #[arg(short, long)]
        all: bool,
    },
    /// Change some settings of a group, which need not exist yet
    Alter {
        /// The group
        group: String,
        #[command(flatten)]
        changes: Changes,
        #[command(flatten)]
        consent: Consent,
    },
    /// Delete groups that have no members, with their offsets
    Delete {
        /// The groups
        #[arg(required = true, value_name = "GROUP")]
        groups: Vec<String>,
        /// Keep the groups, and delete only their offsets in this topic
        #[arg(short, long)]
        topic: Option<String>,
        #[command(flatten)]
        consent: Consent,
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
    /// If the group does not exist yet, make it a share group
    #[arg(long)]
    share: bool,
    #[command(flatten)]
    consent: Consent,
}

impl GroupArgs {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        let (admin, json) = (globals.connect().await?.admin(), globals.json);
        match self.action {
            GroupAction::List => list(&admin, json).await,
            GroupAction::Describe { groups } => {
                let found = groups::describe(&admin, &groups).await?;
                for_each(found, async |group| describe(&admin, group?, json).await).await
            }
            GroupAction::Seek(seek) => seek.run(&admin, globals).await,
            GroupAction::Config { group, all } => {
                settings::show(&admin, ConfigResource::Group(group), all, json).await
            }
            GroupAction::Alter { group, changes, consent } => {
                if changes.is_empty() {
                    return Err(usage("say what to change, with --config or --reset"));
                }
                let resource = ConfigResource::Group(group.clone());
                let items =
                    changes.items(&changes.current(&admin, &resource).await?, ["group", &group])?;
                let plan = Plan {
                    columns: CHANGE_COLUMNS,
                    items,
                    question: None,
                    words: ["change", "made"],
                };
                consent.carry_out(globals, plan, changes.make(&admin, resource)).await
            }
            GroupAction::Delete { groups, topic, consent } => {
                let place = topic.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
                let question = format!("Delete the offsets of {}{place}?", groups.join(", "));
                let (goes_on, topic) = (consent.ask(globals, Some(question))?, topic.as_deref());
                for_each(&groups, async |id| delete(&admin, id, topic, goes_on, json).await).await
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

async fn progress(admin: &Admin, group: &GroupDescription) -> Result<GroupProgress> {
    let mut all = admin.group_progress(std::slice::from_ref(group)).await;
    Ok(all.remove(&group.id).transpose()?.unwrap_or_default())
}

async fn describe(admin: &Admin, group: GroupDescription, json: bool) -> Result {
    let (id, protocol, progress) = (&group.id, &group.group_type, progress(admin, &group).await?);
    let (_, outcome) = successes(progress.iter().map(|(name, it)| (name, it.watermarks.clone())));
    let total: u64 = progress.values().filter_map(|it| it.lag()).sum();
    let members = Vec::from_iter(group.members.iter().map(member));
    let partitions = Vec::from_iter(progress.iter().map(|(name, progress)| {
        let (owners, marks) = (owners(&group, name), progress.watermarks.as_ref().ok());
        json!({
            "topic": name.topic(),
            "partition": name.partition(),
            "committed_offset": progress.committed,
            "log_start_offset": marks.map(|it| it.start),
            "last_stable_offset": marks.map(|it| it.last_stable),
            "high_watermark": marks.map(|it| it.high),
            "lag": progress.lag(),
            "member_id": owners.first(),
            "member_ids": owners,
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
    }
    for partition in &mut partitions {
        let owners = partition["member_ids"].as_array().into_iter().flatten();
        let owners = owners.filter_map(|id| members.iter().find(|it| it["member_id"] == *id));
        partition["number"] = owners.map(|member| member["number"].clone()).collect();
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
        "subscription": member.subscription,
        "assignment": Value::from_iter(assignment),
    })
}

/// The members of a share group share partitions.
fn owners<'a>(group: &'a GroupDescription, name: &TopicPartition) -> Vec<&'a str> {
    let owners =
        group.members.iter().filter(|member| member.assignment.binary_search(name).is_ok());
    owners.map(|member| &*member.id).collect()
}

async fn delete(
    admin: &Admin,
    group: &str,
    topic: Option<&str>,
    goes_on: bool,
    json: bool,
) -> Result {
    match topic {
        None if goes_on => admin.delete_group(group).await?,
        None => {
            let members = admin.describe_group(group).await?.members;
            ensure!(members.is_empty(), "group {group} has members, so stop them first");
        }
        Some(topic) => {
            let partitions = admin.describe_topic(topic).await?.topic_partitions();
            match admin.describe_group(group).await?.is_share_group() {
                _ if !goes_on => {}
                true => admin.delete_share_group_offsets(group, topic).await?,
                false => admin.delete_group_offsets(group, partitions).await?,
            }
        }
    }
    let (result, words) =
        if goes_on { ("deleted", "deleted") } else { ("planned", "would be deleted") };
    let what =
        topic.map_or(format!("group {group}"), |it| format!("offsets of group {group} in {it}"));
    let object = json!({ "group": group, "topic": topic, "result": result });
    ui::report(json, object, &format!("{what} {words}"))
}

impl Seek {
    async fn run(self, admin: &Admin, globals: &Globals) -> Result {
        let group = &self.group;
        if self.offset == Offset::Committed {
            return Err(usage(
                "-o stored would change nothing, as the group is at its stored offsets already",
            ));
        }
        // Asked first, so that a dry run fails where the real one would.
        let (mut old, mut is_share_group) = (BTreeMap::new(), self.share);
        match admin.describe_group(group).await {
            Ok(found) => {
                ensure!(found.members.is_empty(), "group {group} has members, so stop them first");
                is_share_group = found.is_share_group();
                ensure!(
                    is_share_group || !self.share,
                    "group {group} is a {} group",
                    found.group_type
                );
                let progress = progress(admin, &found).await?.into_iter();
                old.extend(progress.filter_map(|(name, it)| Some((name, it.committed?))));
            }
            Err(error) if groups::is_unknown(&error) => {}
            Err(error) => return Err(error.into()),
        }
        let partitions = self.partitions(admin, old.keys()).await?;
        let new = self.locate(admin, &partitions).await?;
        match is_share_group {
            _ if !self.consent.ask(globals, None)? => {}
            true => admin.set_share_group_offsets(group, new.clone()).await?,
            false => admin.set_group_offsets(group, new.clone()).await?,
        }
        let rows = new.iter().map(|(name, offset)| {
            json!({
                "group": group,
                "topic": name.topic(),
                "partition": name.partition(),
                "from": old.get(name),
                "to": offset,
                "dry_run": self.consent.dry_run,
            })
        });
        let columns =
            &[("TOPIC", "topic"), ("PARTITION", "partition"), ("FROM", "from"), ("TO", "to")];
        Rows::new(columns, rows).print(globals.json, "")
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

//! `klamm elect`

use std::collections::BTreeMap;

use anyhow::ensure;
use klamm::admin::Election;
use serde_json::json;

use crate::change::{Consent, Plan, await_news};
use crate::failure::Result;
use crate::globals::Globals;
use crate::{parse, ui};

const EXAMPLES: &str = "\
Examples:
  klamm elect                            After a restart, give each broker its partitions back
  klamm elect orders --dry-run
  klamm elect orders -p 3 --unclean      Its in-sync replicas are gone for good";

/// Give partitions to their preferred leader, or to any live replica
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct ElectArgs {
    /// The topic [default: all]
    topic: Option<String>,
    /// Only this partition; repeatable
    #[arg(short, long, value_name = "N", value_parser = parse::partition, value_delimiter = ',')]
    #[arg(requires = "topic")]
    partition: Vec<i32>,
    /// For partitions with no leader, take a replica that is not in sync, and lose what it lacks
    #[arg(long)]
    unclean: bool,
    #[command(flatten)]
    consent: Consent,
}

impl ElectArgs {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        let admin = globals.connect().await?.admin();
        let placements = async || {
            let topics = match &self.topic {
                Some(topic) => vec![admin.describe_topic(topic).await?],
                None => admin.list_topics().await?,
            };
            let all = topics
                .into_iter()
                .flat_map(|it| it.topic_partitions().into_iter().zip(it.partitions));
            Ok::<_, klamm::Error>(BTreeMap::from_iter(all))
        };
        let mut chosen = placements().await?;
        for number in &self.partition {
            let topic = self.topic.as_deref().unwrap_or_default();
            ensure!((*number as usize) < chosen.len(), "topic {topic} has no partition {number}");
        }
        chosen.retain(|name, it| {
            let settled = if self.unclean { it.leader } else { it.replicas.first().copied() };
            (self.partition.is_empty() || self.partition.contains(&name.partition()))
                && (it.leader.is_none() || it.leader != settled)
        });
        if chosen.is_empty() {
            let leader = if self.unclean { "a leader" } else { "its preferred leader" };
            ui::note(format_args!("each partition has {leader} already"));
            return Ok(());
        }
        let items = chosen.iter().map(|(name, it)| {
            json!({
                "topic": name.topic(),
                "partition": name.partition(),
                "leader": it.leader,
                "replicas": it.replicas,
                "in_sync_replicas": it.in_sync_replicas,
            })
        });
        let plan = Plan {
            columns: &[
                ("TOPIC", "topic"),
                ("PARTITION", "partition"),
                ("OLD LEADER", "leader"),
                ("REPLICAS", "replicas"),
                ("IN SYNC", "in_sync_replicas"),
            ],
            items: items.collect(),
            question: self.unclean.then(|| {
                "Elect leaders that are not in sync, and lose for good the records that they lack?".into()
            }),
            words: ["leader", "elected"],
        };
        let work = async {
            let election = if self.unclean { Election::Unclean } else { Election::Preferred };
            let results = admin.elect_leaders(chosen.keys(), election).await;
            await_news(async || {
                let now = placements().await?;
                let mut elected = results.iter().filter(|(_, result)| matches!(result, Ok(true)));
                Ok(elected.all(|(name, _)| {
                    now.get(name).is_none_or(|it| it.leader != chosen[name].leader)
                }))
            })
            .await;
            results.into_values().map(|result| result.map(drop)).collect()
        };
        self.consent.carry_out(globals, plan, work).await
    }
}

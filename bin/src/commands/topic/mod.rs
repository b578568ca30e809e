//! `klamm topic`

mod alter;
mod purge;

use std::time::Duration;

use klamm::admin::{Admin, ConfigResource, NewTopic, PartitionDescription};
use klamm::{ErrorCode, TopicPartition};
use serde_json::json;
use tokio::time::timeout;

use crate::change::Consent;
use crate::ending::{for_each, successes};
use crate::failure::Result;
use crate::globals::Globals;
use crate::ui::{self, Rows};
use crate::{parse, settings};

const EXAMPLES: &str = "\
Examples:
  klamm topic list
  klamm topic create orders --partitions 12 --config cleanup.policy=compact
  klamm topic describe orders
  klamm topic config orders --all
  klamm topic alter orders --config retention.ms=86400000 --reset segment.ms
  klamm topic purge orders --before 2d --dry-run
  klamm topic delete orders --yes";

/// Only the controller knows of moves, and a list must not wait long for one that is down.
const MOVES_PATIENCE: Duration = Duration::from_secs(2);

/// List, describe, create, alter, purge and delete topics
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct TopicArgs {
    #[command(subcommand)]
    action: TopicAction,
}

#[derive(clap::Subcommand)]
enum TopicAction {
    /// List the topics
    List {
        /// Include Kafka's own topics
        #[arg(short, long)]
        all: bool,
    },
    /// Show each partition's leader, replicas and offsets
    Describe {
        /// The topics
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
    },
    /// Create topics, and return once they can be written to
    Create(Create),
    /// Show the settings that were changed for a topic
    Config {
        /// The topic
        name: String,
        /// Show every setting, with where its value comes from
        #[arg(short, long)]
        all: bool,
    },
    /// Change some of a topic's settings, or add partitions
    Alter(alter::Alter),
    /// Delete a topic's records, and keep the topic
    Purge(purge::Purge),
    /// Delete topics and their records
    Delete {
        /// The topics
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(clap::Args)]
struct Create {
    /// The topics
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    /// The number of partitions [default: the broker's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// The number of copies of each partition [default: the broker's]
    #[arg(long, alias = "replication-factor", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(i16).range(1..))]
    replicas: Option<i16>,
    /// A topic setting; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse::Setting)]
    config: Vec<(String, String)>,
    /// Leave a topic that exists as it is, with no error
    #[arg(long)]
    if_not_exists: bool,
}

impl TopicArgs {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        let admin = globals.connect().await?.admin();
        match self.action {
            TopicAction::List { all } => list(&admin, all, globals.json).await,
            TopicAction::Describe { names } => describe(&admin, &names, globals.json).await,
            TopicAction::Create(create) => {
                globals.name_the_cluster()?;
                for_each(&create.names, async |name| create.one(&admin, name, globals.json).await)
                    .await
            }
            TopicAction::Config { name, all } => {
                settings::show(&admin, ConfigResource::Topic(name), all, globals.json).await
            }
            TopicAction::Alter(alter) => alter.run(&admin, globals).await,
            TopicAction::Purge(purge) => purge.run(&admin, globals).await,
            TopicAction::Delete { names, consent } => {
                let question = format!("Delete {} and every record there?", names.join(", "));
                let goes_on = consent.ask(globals, Some(question))?;
                for_each(&names, async |name| {
                    if !goes_on {
                        admin.describe_topic(name).await?;
                        let object = json!({ "topic": name, "result": "planned" });
                        return ui::report(
                            globals.json,
                            object,
                            &format!("topic {name} would be deleted"),
                        );
                    }
                    admin.delete_topic(name).await?;
                    report(name, "deleted", globals.json)
                })
                .await
            }
        }
    }
}

impl Create {
    async fn one(&self, admin: &Admin, name: &str, json: bool) -> Result {
        let configure = |topic: NewTopic, (key, value): &(String, String)| topic.config(key, value);
        let mut topic = self.config.iter().fold(NewTopic::new(name), configure);
        if let Some(count) = self.partitions {
            topic = topic.partitions(count);
        }
        if let Some(count) = self.replicas {
            topic = topic.replicas(count);
        }
        let exists = |error: &klamm::Error| error.code() == Some(ErrorCode::TOPIC_ALREADY_EXISTS);
        match admin.create_topic(topic).await {
            Ok(()) => report(name, "created", json),
            Err(error) if self.if_not_exists && exists(&error) => report(name, "unchanged", json),
            Err(error) => Err(error.into()),
        }
    }
}

fn report(name: &str, result: &str, json: bool) -> Result {
    ui::report(json, json!({ "topic": name, "result": result }), &format!("topic {name} {result}"))
}

async fn list(admin: &Admin, all: bool, json: bool) -> Result {
    let topics = admin.list_topics().await?;
    // A partition with no leader keeps its last in-sync replica on the list, though that is down.
    let in_sync = |it: &PartitionDescription| it.leader.map_or(0, |_| it.in_sync_replicas.len());
    let is_short = |it: &PartitionDescription| in_sync(it) < it.replicas.len();
    // A partition that moves has both its old and its new replicas meanwhile.
    let moving = match topics.iter().flat_map(|topic| &topic.partitions).any(is_short) {
        true => timeout(MOVES_PATIENCE, admin.list_reassignments()).await.ok().and_then(Result::ok),
        false => None,
    };
    let rows = topics.iter().filter(|topic| all || !topic.internal).map(|topic| {
        let partitions = || topic.partitions.iter();
        let replicas = |it: &PartitionDescription| {
            let name = TopicPartition::new(&topic.name, it.partition);
            let adding = moving.as_ref().and_then(|all| all.get(&name)).map(|it| it.adding.len());
            it.replicas.len().saturating_sub(adding.unwrap_or(0))
        };
        json!({
            "topic": topic.name,
            "partition_count": topic.partitions.len(),
            "replication_factor": partitions().map(replicas).min(),
            "in_sync_replicas": partitions().map(in_sync).min(),
            "under_replicated_partitions": partitions().filter(|it| in_sync(it) < replicas(it)).count(),
            "offline_partitions": partitions().filter(|it| it.leader.is_none()).count(),
            "internal": topic.internal,
        })
    });
    let columns = &[
        ("TOPIC", "topic"),
        ("PARTITIONS", "partition_count"),
        ("REPLICAS", "replication_factor"),
        ("IN SYNC", "in_sync_replicas"),
        ("NO LEADER", "offline_partitions"),
    ];
    Rows::new(columns, rows).print(json, "there are no topics")
}

async fn describe(admin: &Admin, names: &[String], json: bool) -> Result {
    let mut rows = Vec::new();
    let outcome = for_each(names, async |name| {
        let topic = admin.describe_topic(name).await?;
        // That a partition has no leader is an answer here, and no failure.
        let led = topic.partitions.iter().filter(|partition| partition.leader.is_some());
        let led = led.map(|partition| (name, partition.partition));
        let (watermarks, outcome) = successes(admin.watermarks_by_partition(led).await);
        rows.extend(topic.partitions.iter().map(|partition| {
            let marks = watermarks.get(&TopicPartition::new(name, partition.partition));
            json!({
                "topic": name,
                "partition": partition.partition,
                "leader": partition.leader,
                "replicas": partition.replicas,
                "in_sync_replicas": partition.in_sync_replicas,
                "log_start_offset": marks.map(|it| it.start),
                "last_stable_offset": marks.map(|it| it.last_stable),
                "high_watermark": marks.map(|it| it.high),
            })
        }));
        outcome
    })
    .await;
    if rows.is_empty() {
        return outcome;
    }
    let columns = &[
        ("TOPIC", "topic"),
        ("PARTITION", "partition"),
        ("LEADER", "leader"),
        ("REPLICAS", "replicas"),
        ("IN SYNC", "in_sync_replicas"),
        ("START", "log_start_offset"),
        ("STABLE", "last_stable_offset"),
        ("END", "high_watermark"),
    ];
    outcome.and(Rows::new(columns, rows).print(json, ""))
}

//! `klamm topic`

use klamm::admin::{Admin, NewTopic};
use klamm::{ErrorCode, TopicPartition};
use serde_json::json;

use crate::ending::{for_each, successes};
use crate::failure::Result;
use crate::globals::Globals;
use crate::parse;
use crate::ui::{self, Rows};

const EXAMPLES: &str = "\
Examples:
  klamm topic list
  klamm topic create orders --partitions 12 --config cleanup.policy=compact
  klamm topic describe orders
  klamm topic delete orders --yes";

/// List, describe, create and delete topics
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
    /// Delete topics and their records
    Delete {
        /// The topics
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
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
                for_each(&create.names, async |name| create.one(&admin, name, globals.json).await)
                    .await
            }
            TopicAction::Delete { names, yes } => {
                ui::confirm(format!("Delete {} and every record there?", names.join(", ")), yes)?;
                for_each(&names, async |name| {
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
    let rows = topics.iter().filter(|topic| all || !topic.internal).map(|topic| {
        json!({
            "topic": topic.name,
            "partition_count": topic.partitions.len(),
            "replication_factor": topic.partitions.iter().map(|it| it.replicas.len()).max(),
            "internal": topic.internal,
        })
    });
    let columns = &[
        ("TOPIC", "topic"),
        ("PARTITIONS", "partition_count"),
        ("REPLICAS", "replication_factor"),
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

//! `klamm reassign`

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use klamm::TopicPartition;
use klamm::admin::{Admin, PartitionDescription};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::change::{Consent, Plan, await_news};
use crate::failure::Result;
use crate::globals::Globals;
use crate::ui::{self, Columns, Rows};
use crate::{json, text_file};

const EXAMPLES: &str = r#"The file is that of kafka-reassign-partitions.sh:
  {"version": 1, "partitions": [{"topic": "orders", "partition": 0, "replicas": [2, 3]}]}

Examples:
  klamm reassign start plan.json --dry-run
  klamm reassign start plan.json --wait
  klamm reassign list
  klamm reassign cancel plan.json"#;

const MOVE_COLUMNS: Columns =
    &[("TOPIC", "topic"), ("PARTITION", "partition"), ("FROM", "from"), ("TO", "to")];

/// Move partitions between brokers
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct ReassignArgs {
    #[command(subcommand)]
    action: ReassignAction,
}

#[derive(clap::Subcommand)]
enum ReassignAction {
    /// Show the moves that are under way, and how far each has come
    List,
    /// Start the moves of a file
    Start {
        /// The reassignment JSON; - reads it from stdin
        file: PathBuf,
        /// Show their progress until they are done
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        consent: Consent,
    },
    /// Stop moves, so that the partitions keep their old replicas
    Cancel {
        /// Only the partitions of this file [default: all that are moving]
        file: Option<PathBuf>,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Deserialize)]
struct File {
    version: Option<u64>,
    partitions: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    topic: String,
    partition: i32,
    replicas: Vec<i32>,
    #[serde(default)]
    log_dirs: Vec<String>,
}

type Targets = BTreeMap<TopicPartition, Vec<i32>>;

impl ReassignArgs {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        let connect = async || anyhow::Ok(globals.connect().await?.admin());
        match self.action {
            ReassignAction::List => {
                let columns = &[
                    ("TOPIC", "topic"),
                    ("PARTITION", "partition"),
                    ("REPLICAS", "replicas"),
                    ("ADDING", "adding"),
                    ("REMOVING", "removing"),
                    ("COPIED BYTES", "copied_bytes"),
                    ("OF", "total_bytes"),
                ];
                let moves = progress(&connect().await?).await?;
                Rows::new(columns, moves.into_values())
                    .print(globals.json, "no partition is moving")
            }
            ReassignAction::Start { file, wait, consent } => {
                let (targets, admin) = (read(&file)?, connect().await?);
                start(&admin, &targets, &consent, globals).await?;
                if wait && !consent.dry_run { follow(&admin, &targets).await } else { Ok(()) }
            }
            ReassignAction::Cancel { file, consent } => {
                let only = file.as_deref().map(read).transpose()?;
                cancel(&connect().await?, only, &consent, globals).await
            }
        }
    }
}

fn read(path: &Path) -> Result<Targets> {
    let text = text_file::read(path)?;
    let parse = || {
        json::check_size(text.as_bytes())?;
        let file: File = serde_json::from_str(&text).context("this is no reassignment JSON")?;
        let version = file.version.unwrap_or(1);
        ensure!(version == 1, "it has version {version}, and only version 1 is known");
        ensure!(!file.partitions.is_empty(), "it names no partition");
        let mut targets = Targets::new();
        for Entry { topic, partition, replicas, log_dirs } in file.partitions {
            let name = TopicPartition::new(topic, partition);
            ensure!(!replicas.is_empty(), "{name} has no replicas");
            ensure!(
                BTreeSet::from_iter(&replicas).len() == replicas.len(),
                "{name} has a broker twice"
            );
            ensure!(
                log_dirs.iter().all(|folder| folder == "any"),
                "{name} has log_dirs other than \"any\", and klamm does not choose a broker's disk"
            );
            ensure!(targets.insert(name.clone(), replicas).is_none(), "{name} is there twice");
        }
        Ok(targets)
    };
    parse().with_context(|| path.display().to_string())
}

async fn placements(
    admin: &Admin,
) -> klamm::Result<BTreeMap<TopicPartition, PartitionDescription>> {
    let topics = admin.list_topics().await?.into_iter();
    Ok(topics
        .flat_map(|topic| topic.topic_partitions().into_iter().zip(topic.partitions))
        .collect())
}

/// The replicas that a partition had before its move began.
fn old_replicas(replicas: &[i32], adding: &[i32]) -> Vec<i32> {
    replicas.iter().copied().filter(|broker| !adding.contains(broker)).collect()
}

fn item(name: &TopicPartition, from: &[i32], to: &[i32]) -> Value {
    json!({ "topic": name.topic(), "partition": name.partition(), "from": from, "to": to })
}

async fn start(admin: &Admin, targets: &Targets, consent: &Consent, globals: &Globals) -> Result {
    let (placed, moving) = (placements(admin).await?, admin.list_reassignments().await?);
    let live = admin.describe_cluster().await?.brokers;
    let (mut items, mut risks) = (Vec::new(), Vec::new());
    for (name, to) in targets {
        let partition =
            placed.get(name).with_context(|| format!("there is no partition {name}"))?;
        let from = old_replicas(&partition.replicas, moving.get(name).map_or(&[], |it| &it.adding));
        for id in to.iter().filter(|id| !from.contains(id)) {
            ensure!(live.iter().any(|it| it.id == *id), "{name}: no live broker has the id {id}");
        }
        risks.extend((to.len() < from.len()).then(|| format!("{name} will have fewer replicas")));
        risks.extend(moving.contains_key(name).then(|| format!("{name} is moving already")));
        items.push(item(name, &from, to));
    }
    risks.iter().for_each(ui::warning);
    let question = (!risks.is_empty()).then(|| "Start these moves?".to_owned());
    let plan = Plan { columns: MOVE_COLUMNS, items, question, words: ["move", "started"] };
    let work = async {
        let moves = targets.iter().map(|(name, to)| (name, Some(to.clone())));
        admin.reassign(moves).await.into_values().collect()
    };
    consent.carry_out(globals, plan, work).await
}

async fn cancel(
    admin: &Admin,
    only: Option<Targets>,
    consent: &Consent,
    globals: &Globals,
) -> Result {
    let mut moving = admin.list_reassignments().await?;
    moving.retain(|name, _| only.as_ref().is_none_or(|only| only.contains_key(name)));
    if moving.is_empty() {
        ui::note("no such partition is moving");
        return Ok(());
    }
    let back = |(name, it): (_, &klamm::admin::Reassignment)| {
        item(name, &it.replicas, &old_replicas(&it.replicas, &it.adding))
    };
    let items = moving.iter().map(back).collect();
    let plan = Plan { columns: MOVE_COLUMNS, items, question: None, words: ["move", "cancelled"] };
    let work = async {
        admin.reassign(moving.keys().map(|name| (name, None))).await.into_values().collect()
    };
    consent.carry_out(globals, plan, work).await
}

/// An object for each move. Its sizes are null where a broker does not tell them.
async fn progress(admin: &Admin) -> Result<BTreeMap<TopicPartition, Value>> {
    let moving = admin.list_reassignments().await?;
    if moving.is_empty() {
        return Ok(BTreeMap::new());
    }
    let (placed, mut sizes) = (placements(admin).await?, BTreeMap::new());
    for broker in BTreeSet::from_iter(moving.values().flat_map(|it| &it.replicas)) {
        sizes.insert(*broker, admin.replica_sizes(*broker, moving.keys()).await.ok());
    }
    let objects = moving.into_iter().map(|(name, it)| {
        let size = |broker: &i32| Some(*sizes.get(broker)?.as_ref()?.get(&name).unwrap_or(&0));
        let whole = placed.get(&name).and_then(|partition| size(&partition.leader?));
        let copied: Option<u64> = it.adding.iter().map(|it| Some(size(it)?.min(whole?))).sum();
        let object = json!({
            "topic": name.topic(),
            "partition": name.partition(),
            "replicas": it.replicas,
            "adding": it.adding,
            "removing": it.removing,
            "copied_bytes": copied,
            "total_bytes": whole.map(|bytes| bytes * it.adding.len() as u64),
        });
        (name, object)
    });
    Ok(objects.collect())
}

async fn follow(admin: &Admin, targets: &Targets) -> Result {
    let mut said = String::new();
    loop {
        let mut moves = progress(admin).await?;
        moves.retain(|name, _| targets.contains_key(name));
        if moves.is_empty() {
            break;
        }
        let sum = |key| moves.values().filter_map(|it| it[key].as_u64()).sum();
        let (copied, total) =
            (ui::thousands(sum("copied_bytes")), ui::counted(sum("total_bytes"), "byte"));
        let line = format!(
            "{} left, with {copied} of {total} copied",
            ui::counted(moves.len() as u64, "move")
        );
        if line != said {
            ui::note(&line);
            said = line;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let astray = async || {
        let placed = placements(admin).await?;
        let is_astray = |name: &&_| placed.get(name).is_none_or(|it| it.replicas != targets[name]);
        Ok::<_, klamm::Error>(Vec::from_iter(targets.keys().filter(is_astray)))
    };
    await_news(async || Ok(astray().await?.is_empty())).await;
    let astray = astray().await?;
    ensure!(astray.is_empty(), "the move was cancelled or replaced for {}", ui::list(astray));
    ui::note("every partition has moved");
    Ok(())
}

//! `klamm topic alter`

use std::collections::BTreeSet;

use anyhow::ensure;
use klamm::admin::{Admin, ConfigResource, ConfigSource, TopicDescription};
use klamm::{ErrorKind, Isolation, Offset};
use serde_json::json;

use crate::change::{Consent, Plan};
use crate::failure::{Result, usage};
use crate::globals::Globals;
use crate::settings::{CHANGE_COLUMNS, Changes, Settings};
use crate::ui;

/// The settings that decide which records stay, with Kafka's defaults.
const RETENTION: [(&str, &str); 3] =
    [("cleanup.policy", "delete"), ("retention.ms", "604800000"), ("retention.bytes", "-1")];

#[derive(clap::Args)]
pub(super) struct Alter {
    /// The topic
    name: String,
    #[command(flatten)]
    changes: Changes,
    /// The new number of partitions, which cannot be lower
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    #[command(flatten)]
    consent: Consent,
}

/// What a topic keeps. A limit that does not apply is the largest number.
struct Retention {
    compacts: bool,
    millis: u64,
    bytes: u64,
}

impl Alter {
    pub(super) async fn run(self, admin: &Admin, globals: &Globals) -> Result {
        if self.changes.is_empty() && self.partitions.is_none() {
            return Err(usage("say what to change, with --config, --reset or --partitions"));
        }
        let (name, resource) = (&self.name, ConfigResource::Topic(self.name.clone()));
        let current = self.changes.current(admin, &resource).await?;
        let mut items = self.changes.items(&current, ["topic", name])?;
        let topic = match admin.describe_topic(name).await {
            // The right to change a topic's settings does not include describing it.
            Err(error) if error.kind() == ErrorKind::Authorization && self.partitions.is_none() => {
                None
            }
            topic => Some(topic?),
        };
        let (mut risks, mut growth) = (Vec::new(), None);
        if let Some(topic) = &topic {
            risks.extend(self.loss(admin, topic, &current).await);
            let count = topic.partitions.len() as i32;
            growth = self.partitions.filter(|wanted| *wanted != count);
            if let Some(wanted) = growth {
                ensure!(
                    wanted > count,
                    "topic {name} has {count} partitions, and none can be removed"
                );
                items.push(
                    json!({ "topic": name, "name": "partitions", "from": count, "to": wanted }),
                );
                risks.push(
                    "with more partitions, keys will move to other partitions than their older records, \
                     and that cannot be undone"
                        .to_owned(),
                );
            }
        }
        if items.is_empty() {
            ui::note(format_args!("topic {name} has that many partitions already"));
            return Ok(());
        }
        risks.iter().for_each(ui::warning);
        let question = (!risks.is_empty()).then(|| format!("Alter topic {name}?"));
        let work = async {
            let mut results = self.changes.make(admin, resource).await;
            if let Some(total) = growth {
                results.push(match results.first() {
                    Some(Err(error)) => Err(error.clone()),
                    _ => admin.create_partitions(name, total).await,
                });
            }
            results
        };
        let plan = Plan { columns: CHANGE_COLUMNS, items, question, words: ["change", "made"] };
        self.consent.carry_out(globals, plan, work).await
    }

    /// Which of the stored records the new settings would remove, if any. In doubt, they would.
    async fn loss(
        &self,
        admin: &Admin,
        topic: &TopicDescription,
        current: &Settings,
    ) -> Option<String> {
        let before = |key: &str| current.get(key)?.value.as_deref();
        let after = |key: &str| match self.changes.iter().find(|change| change.0 == key) {
            Some((_, None))
                if current.get(key).is_some_and(|it| it.source == ConfigSource::Topic) =>
            {
                None
            }
            Some((_, Some(value))) => Some(value),
            _ => before(key),
        };
        let (old, new) = (Retention::of(before), Retention::of(after));
        let compacts = new.compacts && !old.compacts;
        if !compacts && new.millis >= old.millis && new.bytes >= old.bytes {
            return None;
        }
        let mut stored = admin.watermarks_by_partition(topic.topic_partitions()).await;
        stored.retain(|_, marks| !marks.as_ref().is_ok_and(|marks| marks.start == marks.high));
        if stored.is_empty() {
            return None;
        }
        if compacts {
            return Some("compaction will delete all but the newest record of each key".to_owned());
        }
        if new.millis < old.millis {
            let cutoff =
                jiff::Timestamp::now().as_millisecond().saturating_sub_unsigned(new.millis);
            let mut expires = stored.values().any(Result::is_err);
            if !expires {
                let place = Offset::Time(cutoff);
                let kept =
                    admin.list_offsets(stored.keys(), place, Isolation::ReadUncommitted).await;
                let is_start = |(name, first): (&_, &i64)| {
                    stored[name].as_ref().is_ok_and(|marks| *first <= marks.start)
                };
                expires = !kept.is_ok_and(|kept| kept.iter().all(is_start));
            }
            if expires {
                return Some(format!(
                    "the records from before {} will be deleted",
                    ui::time(cutoff)
                ));
            }
        }
        if new.bytes < old.bytes {
            let leaders = topic.partitions.iter().filter_map(|partition| partition.leader);
            for leader in BTreeSet::from_iter(leaders) {
                let sizes = admin.replica_sizes(leader, stored.keys()).await;
                if !sizes.is_ok_and(|sizes| sizes.values().all(|size| *size <= new.bytes)) {
                    let size = ui::counted(new.bytes, "byte");
                    return Some(format!(
                        "all but the newest {size} of a partition will be deleted"
                    ));
                }
            }
        }
        None
    }
}

impl Retention {
    fn of<'a>(setting: impl Fn(&str) -> Option<&'a str>) -> Self {
        let [policy, millis, bytes] =
            RETENTION.map(|(key, default)| setting(key).unwrap_or(default));
        let limit = |text: &str| {
            text.trim().parse().ok().filter(|_| policy.contains("delete")).unwrap_or(u64::MAX)
        };
        Self { compacts: policy.contains("compact"), millis: limit(millis), bytes: limit(bytes) }
    }
}

//! Creating the topics that a service needs, and refusing those with which it cannot be exact.

use std::sync::Arc;
use std::time::Duration;

use super::settings::ServiceSettings;
use super::state::Changelog;
use crate::admin::{Admin, ConfigResource, NewTopic};
use crate::cluster::{Cluster, TopicMetadata};
use crate::config::require;
use crate::error::{ErrorCode, ErrorKind, Result};

/// How long a retry is kept once it is due, which is Kafka's default for any record.
const RETRY_RETENTION: Duration = Duration::from_secs(7 * 24 * 3_600);

const KEYS_STAY: &str =
    "a key's state is in the partition of its records, so partitions cannot be added under it";

pub(super) struct ServiceTopics {
    /// The inputs, then the retry topics.
    pub(super) sources: Vec<Arc<str>>,
    inputs: usize,
    /// The fewest partitions that a retry topic has.
    pub(super) retry_partitions: usize,
    pub(super) changelog: Option<Arc<Changelog>>,
}

impl ServiceTopics {
    pub(super) async fn prepare(
        cluster: &Arc<Cluster>,
        settings: &ServiceSettings,
        mut inputs: Vec<Arc<str>>,
    ) -> Result<Self> {
        inputs.sort();
        inputs.dedup();
        let mut sources = cluster.require_topics(&inputs, false).await?;
        let count = sources.iter().map(|topic| topic.partitions.len()).max();
        require(count.is_some(), "a subscription needs at least one topic")?;
        let mut own = settings
            .retry_topics()
            .chain(settings.changelog())
            .chain(settings.dead_letter_topic.clone());
        if let Some(name) = own.find(|name| inputs.iter().any(|input| **input == **name)) {
            require(
                false,
                &format!("the service writes topic {name} itself, so it cannot be an input"),
            )?;
        }
        if settings.store.is_some() {
            require_alike(&sources, "state needs inputs that are partitioned alike")?;
        }
        let (count, admin) = (count.unwrap_or(1), Admin::new(cluster));
        let ensure = async |name: &str, config: Option<(&str, String)>| {
            let new = NewTopic::new(name).partitions(count as i32);
            let new = config.into_iter().fold(new, |new, (key, value)| new.config(key, value));
            ensure(cluster, &admin, name, new).await
        };

        let mut changelog = None;
        if let Some((topic, store)) = settings.changelog().zip(settings.store.clone()) {
            let found = ensure(&topic, Some(("cleanup.policy", "compact".into()))).await?;

            require_alike(&[sources[0].clone(), found.clone()], KEYS_STAY)?;
            let configs = admin.describe_configs(ConfigResource::Topic(topic.clone())).await?;
            let config = |name: &str| {
                configs.get(name).and_then(|it| it.value.as_deref()).unwrap_or_default()
            };
            let policy = config("cleanup.policy");
            require(
                policy == "compact",
                &format!(
                    "the changelog {topic} has cleanup.policy={policy}, and would lose state unless that is compact"
                ),
            )?;
            changelog = Some(Arc::new(Changelog {
                cluster: cluster.clone(),
                store,
                topic: found.name.clone(),
                topic_id: found.id,
                partitions: count,
                buffer_bytes: settings.buffer_bytes,
                tombstones_last: Duration::from_millis(
                    config("delete.retention.ms").parse().unwrap_or(0),
                ),
            }));
        }
        for (name, delay) in settings.retry_topics().zip(&settings.retry_delays) {
            let retention = (*delay + RETRY_RETENTION).as_millis().to_string();
            sources.push(ensure(&name, Some(("retention.ms", retention))).await?);
        }
        if changelog.is_some() {
            require_alike(&sources, "with state, a record must be retried in its own partition")?;
        }
        if let Some(name) = &settings.dead_letter_topic {
            ensure(name, None).await?;
        }
        let retry_partitions = sources[inputs.len()..].iter().map(|it| it.partitions.len()).min();
        let sources = sources.iter().map(|topic| topic.name.clone()).collect();
        Ok(Self {
            sources,
            inputs: inputs.len(),
            retry_partitions: retry_partitions.unwrap_or(1),
            changelog,
        })
    }

    pub(super) fn is_input(&self, topic: &str) -> bool {
        self.sources[..self.inputs].iter().any(|input| **input == *topic)
    }

    /// Fails if the topics are now known to have changed under the state.
    pub(super) fn check_unchanged(&self) -> Result<()> {
        let Some(changelog) = &self.changelog else { return Ok(()) };
        changelog.check_topic_id()?;
        let metadata = changelog.cluster.metadata();
        let mut known = self.sources.iter().filter_map(|name| metadata.topic(name));
        known.try_for_each(|topic| {
            let (name, count) = (&topic.name, changelog.partitions);
            require(
                topic.partitions.len() <= count,
                &format!("topic {name} has grown beyond {count} partitions, but {KEYS_STAY}"),
            )
        })
    }
}

/// It asks first, so that a topic that is there needs no right to create it.
async fn ensure(
    cluster: &Arc<Cluster>,
    admin: &Admin,
    name: &str,
    new: NewTopic,
) -> Result<Arc<TopicMetadata>> {
    let names = [Arc::from(name)];
    let told = cluster.retry(|| cluster.refresh(Some(&names), false)).await?;
    if told
        .values()
        .any(|topic| topic.as_ref().is_err_and(|it| it.kind() == ErrorKind::UnknownTopic))
    {
        match admin.create_topic(new).await {
            Err(error) if !error.is(ErrorCode::TOPIC_ALREADY_EXISTS) => return Err(error),
            _ => {}
        }
    }
    Ok(cluster.require_topics(&names, false).await?.swap_remove(0))
}

fn require_alike(topics: &[Arc<TopicMetadata>], reason: &str) -> Result<()> {
    topics.windows(2).try_for_each(|pair| {
        let [(a, many), (b, others)] = [0, 1].map(|it| (&pair[it].name, pair[it].partitions.len()));
        require(
            many == others,
            &format!("topic {a} has {many} partitions and {b} has {others}, but {reason}"),
        )
    })
}

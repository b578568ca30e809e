//! The cluster that a lesson runs on, and what is done there out of sight of the proxy.

use std::time::Duration;

use anyhow::Context;
use klamm::admin::{NewTopic, Watermarks};
use klamm::wire::Batch;
use klamm::{Client, Isolation, Offset, Record, RecordIter, TopicPartition};
use tokio::task::JoinSet;

use crate::failure::Result;
use crate::globals::Globals;
use crate::leftovers;
use crate::stored::Scan;

/// So long that only a flush ends a batch, which makes every run batch alike.
pub(super) const LINGER: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(10);
/// How long the members of a lesson that was cut short may take to leave.
const LEAVING: Duration = Duration::from_secs(5);

pub(super) struct Cluster {
    pub(super) globals: Globals,
    pub(super) description: String,
    pub(super) client: Client,
    /// Keeps a lesson's names apart from those of the cluster's other users.
    prefix: String,
    /// In a task of its own, so that an interrupt cannot lose track of a topic.
    creating: JoinSet<klamm::Result<String>>,
    topics: Vec<String>,
    groups: Vec<String>,
    #[cfg(unix)]
    sandbox: Option<klamm_fixtures::Sandbox>,
}

impl Cluster {
    pub(super) async fn given(globals: &Globals) -> Result<Self> {
        Ok(Self {
            client: globals.connect().await?,
            globals: globals.clone(),
            description: "your cluster".to_owned(),
            prefix: format!("learn-{:06x}-", fastrand::u32(..1 << 24)),
            creating: JoinSet::new(),
            topics: Vec::new(),
            groups: Vec::new(),
            #[cfg(unix)]
            sandbox: None,
        })
    }

    #[cfg(unix)]
    pub(super) async fn sandbox(globals: &Globals) -> Result<Self> {
        let kafka = crate::local_kafka::start(klamm_fixtures::Sandbox::builder()).await?;
        let given = Self::given(&globals.for_sandbox(kafka.bootstrap())).await?;
        let description = format!("Apache Kafka {}", kafka.kafka().version());
        Ok(Self { description, prefix: String::new(), sandbox: Some(kafka), ..given })
    }

    #[cfg(not(unix))]
    pub(super) async fn sandbox(_: &Globals) -> Result<Self> {
        anyhow::bail!("the sandbox needs Unix")
    }

    /// A transactional id, which cannot be deleted and expires by itself.
    pub(super) fn id(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    pub(super) fn group(&mut self, name: &str) -> String {
        self.groups.push(self.id(name));
        self.id(name)
    }

    pub(super) async fn topic(&mut self, name: &str, partitions: i32) -> Result<String> {
        let (admin, topic) = (self.client.admin(), self.id(name));
        self.creating.spawn(async move {
            admin.create_topic(NewTopic::new(&topic).partitions(partitions)).await.map(|()| topic)
        });
        self.finish_creating().await.map(|()| self.id(name))
    }

    async fn finish_creating(&mut self) -> Result {
        if let Some(created) = self.creating.join_next().await {
            self.topics.push(created??);
        }
        Ok(())
    }

    /// As one batch.
    pub(super) async fn write(&self, topic: &str, partition: i32, values: &[&str]) -> Result {
        let producer = self.client.producer().linger(LINGER).build()?;
        for value in values {
            producer.enqueue(Record::to(topic).partition(partition).value(*value)).await?;
        }
        Ok(producer.close().await?)
    }

    /// All the values that a consumer gets from the first partition.
    pub(super) async fn read(&self, topic: &str, isolation: Isolation) -> Result<Vec<String>> {
        let builder = self.client.consumer().isolation(isolation).auto_commit(false);
        let builder = builder.start_at(Offset::Beginning).stop_at(Offset::End);
        let (mut consumer, mut all) = (builder.assign([(topic, 0)]).await?, Vec::new());
        while let Some(records) = consumer.next().await? {
            all.extend(values(records.iter()));
        }
        Ok(all)
    }

    pub(super) async fn watermarks(
        &self,
        partition: impl Into<TopicPartition>,
    ) -> Result<Watermarks> {
        let mut marks = self.client.admin().watermarks([partition]).await?;
        Ok(marks.pop_first().context("the broker gave no watermarks")?.1)
    }

    /// A coordinator confirms a transaction's end before it writes the markers.
    pub(super) async fn wait_for_markers(&self, topic: &str) -> Result {
        until(async || self.watermarks((topic, 0)).await.map(|it| it.last_stable == it.high)).await
    }

    pub(super) async fn batches(&self, partition: &TopicPartition, end: i64) -> Result<Vec<Batch>> {
        let mut scan = Scan::new(&self.client.admin(), partition, 0..end);
        let mut batches = Vec::new();
        while let Some(batch) = scan.next().await? {
            batches.push(batch);
        }
        Ok(batches)
    }

    /// Removes all that it can, and names what stays.
    pub(super) async fn clean_up(&mut self) -> Result {
        #[cfg(unix)]
        if self.sandbox.is_some() {
            return Ok(());
        }
        let (created, admin) = (self.finish_creating().await, self.client.admin());
        let (groups, topics) = (self.groups.drain(..), self.topics.drain(..));
        created.and(leftovers::remove(&admin, groups, topics, LEAVING).await)
    }
}

/// The caller sets the deadline.
pub(super) async fn until(mut holds: impl AsyncFnMut() -> Result<bool>) -> Result {
    while !holds().await? {
        tokio::time::sleep(PAUSE).await;
    }
    Ok(())
}

pub(super) fn values(records: RecordIter<'_>) -> Vec<String> {
    records
        .map(|record| String::from_utf8_lossy(record.value().unwrap_or_default()).into())
        .collect()
}

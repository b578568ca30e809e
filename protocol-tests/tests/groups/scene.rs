//! A group, its topic, and short ways to add members and to watch them.

use std::time::Duration;

use klamm::{
    Assignor, Client, ClientBuilder, Consumer, ConsumerBuilder, ConsumerHandle, GroupProtocol,
    TopicPartition,
};
use klamm_fixtures::Proxy;
use protocol_tests::{Kafka, eventually, unique};

use crate::journal::Journal;

pub(crate) const NEVER: Duration = Duration::from_secs(3600);
pub(crate) const SOON: Duration = Duration::from_millis(100);
/// For a timeout that a test waits out. A loaded machine must not reach it by chance.
pub(crate) const SHORT: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Eager,
    Cooperative,
    Kip848,
}

pub(crate) struct Scene<'a> {
    pub(crate) kafka: &'a Kafka,
    pub(crate) kind: Kind,
    pub(crate) proxy: Proxy,
    pub(crate) topic: String,
    pub(crate) group: String,
    pub(crate) journal: Journal,
    pub(crate) partitions: i32,
}

impl<'a> Scene<'a> {
    pub(crate) async fn new(kind: Kind, partitions: i32) -> Self {
        Self::on(Kafka::shared(), kind, partitions).await
    }

    pub(crate) async fn on(kafka: &'a Kafka, kind: Kind, partitions: i32) -> Self {
        let (proxy, topic) = (kafka.proxy().await, kafka.topic(partitions).await);
        Self {
            kafka,
            kind,
            proxy,
            topic,
            group: unique("group"),
            journal: Journal::default(),
            partitions,
        }
    }

    /// Adds this many records to each partition.
    pub(crate) async fn write(&self, count: i64) {
        for partition in 0..self.partitions {
            self.kafka.write(&self.topic, partition, 0..count).await;
        }
    }

    /// A member that talks straight to the cluster.
    pub(crate) fn direct(&self, name: &'static str) -> ConsumerBuilder {
        self.member(name, Client::builder().bootstrap(self.kafka.bootstrap()))
    }

    /// A member that talks through the proxy.
    pub(crate) fn proxied(&self, name: &'static str) -> ConsumerBuilder {
        self.member(name, self.proxied_client())
    }

    pub(crate) fn proxied_client(&self) -> ClientBuilder {
        Client::builder().bootstrap(self.proxy.bootstrap())
    }

    /// It hears of rebalances quickly, and no interval commits for it.
    pub(crate) fn member(&self, name: &'static str, client: ClientBuilder) -> ConsumerBuilder {
        let member = client.client_id(name).build().unwrap().consumer().group(&self.group);
        let member = member
            .heartbeat_interval(SOON)
            .auto_commit_interval(NEVER)
            .listener(self.journal.of(name));
        match self.kind {
            Kind::Eager => member,
            Kind::Cooperative => member.assignors([Assignor::CooperativeSticky]),
            Kind::Kip848 => member.group_protocol(GroupProtocol::Consumer),
        }
    }

    pub(crate) async fn join(&self, member: ConsumerBuilder) -> Consumer {
        member.subscribe([&self.topic]).await.unwrap()
    }

    /// Joins, and waits until it has every partition.
    pub(crate) async fn join_alone(&self, member: ConsumerBuilder) -> Consumer {
        let consumer = self.join(member).await;
        self.shared_by(&[&consumer]).await;
        consumer
    }

    /// Waits until these members have the topic evenly among them.
    pub(crate) async fn shared_by(&self, members: &[&Consumer]) {
        let fair = self.partitions as usize / members.len();
        eventually("the members share the topic", async || {
            let shares: Vec<_> = members.iter().map(|member| owned(member)).collect();
            let mut all = shares.concat();
            all.sort();
            all.into_iter().eq(0..self.partitions) && shares.iter().all(|share| share.len() >= fair)
        })
        .await;
    }

    pub(crate) fn partition(&self, index: i32) -> TopicPartition {
        TopicPartition::new(&self.topic, index)
    }

    pub(crate) async fn committed(&self, partition: i32) -> Option<i64> {
        self.kafka.committed_offset(&self.group, &self.topic, partition).await
    }

    pub(crate) fn heartbeat_api(&self) -> &'static str {
        if self.kind == Kind::Kip848 { "ConsumerGroupHeartbeat" } else { "Heartbeat" }
    }

    /// Waits for more heartbeats through the proxy: time enough for what must not happen.
    pub(crate) async fn heartbeats(&self, count: usize) {
        let sent = || self.proxy.exchanges_of(self.heartbeat_api()).len();
        let wanted = sent() + count;
        eventually("heartbeats go on", async || sent() >= wanted).await;
    }

    /// The offsets in each commit that reached the proxy.
    pub(crate) fn commits(&self) -> Vec<Vec<i64>> {
        let commits = self.proxy.exchanges_of("OffsetCommit");
        let offsets =
            commits.iter().map(|commit| commit.request().body().find_all("CommittedOffset"));
        offsets
            .map(|offsets| offsets.iter().map(|offset| offset.as_int().unwrap()).collect())
            .collect()
    }
}

pub(crate) fn owned(member: &ConsumerHandle) -> Vec<i32> {
    member.assignment().iter().map(TopicPartition::partition).collect()
}

/// Reads and acknowledges exactly so many records. Gives their partitions and offsets, sorted.
pub(crate) async fn process(consumer: &mut Consumer, count: usize) -> Vec<(i32, i64)> {
    let mut seen = Vec::new();
    while seen.len() < count {
        let records = consumer.next().await.unwrap().unwrap();
        seen.extend(records.iter().map(|record| (record.partition(), record.offset())));
        records.ack();
    }
    assert_eq!(seen.len(), count, "{seen:?}");
    seen.sort();
    seen
}

pub(crate) async fn next_offset(consumer: &mut Consumer) -> i64 {
    consumer.next().await.unwrap().unwrap().iter().next().unwrap().offset()
}

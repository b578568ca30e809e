//! A topic with a share group on it.

use klamm::admin::ConfigResource;
use klamm::share::{ShareConsumer, ShareConsumerBuilder, ShareRecord};
use klamm::{Client, Isolation, OffsetReset};
use klamm_fixtures::Proxy;
use protocol_tests::{Kafka, unique, value_text};

pub(crate) struct Queue<'a> {
    pub(crate) kafka: &'a Kafka,
    pub(crate) topic: String,
    pub(crate) group: String,
    pub(crate) proxy: Proxy,
}

pub(crate) fn from_the_start(builder: ShareConsumerBuilder) -> ShareConsumerBuilder {
    builder.configure_group(OffsetReset::Earliest, Isolation::ReadCommitted)
}

/// Its value and its delivery count.
pub(crate) fn label(record: &ShareRecord) -> String {
    format!("{}#{}", value_text(record.value()), record.delivery_count())
}

impl<'a> Queue<'a> {
    /// With one partition.
    pub(crate) async fn of(
        kafka: &'a Kafka,
        values: impl IntoIterator<Item = impl ToString>,
    ) -> Self {
        let topic = kafka.topic(1).await;
        kafka.write(&topic, 0, values).await;
        Self { kafka, topic, group: unique("share"), proxy: kafka.proxy().await }
    }

    pub(crate) async fn set(&self, key: &str, value: &str) {
        let (admin, group) =
            (self.kafka.client().await.admin(), ConfigResource::Group(self.group.clone()));
        admin.alter_configs(group, [(key, Some(value))]).await.unwrap();
    }

    /// Behind the proxy.
    pub(crate) async fn client(&self) -> Client {
        Client::connect(self.proxy.bootstrap()).await.unwrap()
    }

    pub(crate) async fn builder(&self) -> ShareConsumerBuilder {
        from_the_start(self.client().await.share_consumer(&self.group))
    }

    pub(crate) async fn join(&self) -> ShareConsumer {
        self.builder().await.subscribe([&self.topic]).await.unwrap()
    }

    /// What a new member gets before a record that is written now.
    pub(crate) async fn rest(&self) -> Vec<String> {
        self.kafka.write(&self.topic, 0, ["end"]).await;
        let (mut member, mut labels) = (self.join().await, Vec::new());
        while labels.last().is_none_or(|last| last != "end#1") {
            let record = member.next().await.unwrap();
            labels.push(label(&record));
            record.accept();
        }
        member.close().await.unwrap();
        labels.pop();
        labels
    }

    /// How many acknowledgment batches of this type have been sent.
    pub(crate) fn sent(&self, kind: i8) -> usize {
        let exchanges =
            ["ShareFetch", "ShareAcknowledge"].map(|api| self.proxy.exchanges_of(api)).concat();
        let types =
            exchanges.iter().flat_map(|it| it.request().body().find_all("AcknowledgeTypes"));
        types.filter(|types| types.as_array().is_some_and(|types| types[0] == kind)).count()
    }
}

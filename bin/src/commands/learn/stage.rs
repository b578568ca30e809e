//! What a lesson works with. Whatever it shows comes after the traffic that has passed before.

use std::fmt::Display;

use klamm::wire::Batch;
use klamm::{Client, ProducerBuilder, TopicPartition};

use super::audience::Audience;
use super::beat::{Beat, LogExcerpt, Question};
use super::cluster::{Cluster, LINGER};
use super::wiretap::Wiretap;
use crate::failure::Result;
use crate::traffic::bytes::Labels;

pub(super) struct Stage {
    pub(super) cluster: Cluster,
    pub(super) wiretap: Wiretap,
    pub(super) audience: Audience,
}

impl Stage {
    pub(super) async fn open(cluster: Cluster, audience: Audience) -> Result<Self> {
        Ok(Self { wiretap: Wiretap::start(&cluster.globals).await?, cluster, audience })
    }

    /// A client behind the proxy. It has the default settings, which the lessons count on.
    pub(super) async fn client(&self, name: &str) -> Result<Client> {
        let builder = Client::builder().bootstrap(self.wiretap.proxy.bootstrap()).client_id(name);
        Ok(self.cluster.globals.traced(builder).connect().await?)
    }

    /// Its batches leave when they are flushed, and not before.
    pub(super) async fn producer(&self, name: &str) -> Result<ProducerBuilder> {
        Ok(self.client(name).await?.producer().linger(LINGER))
    }

    /// From now on, shows the exchanges of these APIs and no others.
    pub(super) fn watch(&mut self, apis: &'static [&'static str]) -> Result {
        self.catch_up()?;
        self.wiretap.watch(apis);
        Ok(())
    }

    pub(super) fn ask(&mut self, question: &str) -> Result {
        self.tell(Beat::Question(Question {
            text: question.to_owned(),
            cluster: self.cluster.description.clone(),
            date: jiff::Timestamp::now().strftime("%Y-%m-%d").to_string(),
            replay: false,
        }))
    }

    pub(super) fn say(&mut self, text: impl Display) -> Result {
        self.tell(Beat::Say { text: text.to_string() })
    }

    pub(super) fn show_bytes(&mut self, labels: Labels) -> Result {
        self.tell(Beat::Bytes { labels: labels.runs })
    }

    pub(super) fn show_table(&mut self, header: &[&str], rows: Vec<Vec<String>>) -> Result {
        self.tell(Beat::Table { header: header.iter().map(ToString::to_string).collect(), rows })
    }

    /// Shows the topic's first partition once no transaction is open in it, and gives its batches.
    pub(super) async fn show_log(&mut self, topic: &str) -> Result<Vec<Batch>> {
        self.cluster.wait_for_markers(topic).await?;
        self.show_log_now(&TopicPartition::new(topic, 0)).await
    }

    pub(super) async fn show_log_now(&mut self, partition: &TopicPartition) -> Result<Vec<Batch>> {
        let marks = self.cluster.watermarks(partition).await?;
        let batches = self.cluster.batches(partition, marks.high).await?;
        self.tell(Beat::Log(LogExcerpt::new(partition, marks, &batches)))?;
        Ok(batches)
    }

    pub(super) fn tell(&mut self, beat: Beat) -> Result {
        self.catch_up()?;
        self.audience.hear(&beat)
    }

    fn catch_up(&mut self) -> Result {
        self.wiretap.news().into_iter().try_for_each(|event| self.audience.see(event))
    }
}

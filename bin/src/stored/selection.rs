//! The flags that choose a topic, or some of its partitions.

use klamm::TopicPartition;
use klamm::admin::Admin;

use crate::failure::Result;
use crate::parse;

#[derive(clap::Args)]
pub(crate) struct Selection {
    /// The topic
    pub(crate) topic: String,
    /// Only this partition; repeatable [default: all]
    #[arg(short, long, value_name = "N", value_parser = parse::partition, value_delimiter = ',')]
    partition: Vec<i32>,
}

impl Selection {
    pub(crate) async fn partitions(&self, admin: &Admin) -> Result<Vec<TopicPartition>> {
        let topic = admin.describe_topic(&self.topic).await?;
        if self.partition.is_empty() {
            return Ok(topic.topic_partitions());
        }
        Ok(self.partition.iter().map(|number| TopicPartition::new(&self.topic, *number)).collect())
    }
}

//! Batches as a broker stores them: fetching them, finding their fates, and showing them.

mod coordinator;
pub(crate) mod describe;
mod fates;
mod pieced;
mod print;
mod scan;

use std::collections::BTreeMap;

pub(crate) use coordinator::{TRANSACTION_STATES, versioned};
pub(crate) use fates::Fates;
use klamm::TopicPartition;
use klamm::admin::{Admin, Watermarks};
use klamm::wire::Marker;
pub(crate) use pieced::Pieced;
pub(crate) use print::BatchPrinter;
pub(crate) use scan::Scan;

use crate::failure::Result;
use crate::parse;

/// What became of the records of a data batch.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Fate {
    /// They belong to no transaction.
    Plain,
    /// This marker, at this offset, ended their transaction.
    Ended(Marker, i64),
    /// The coordinator confirmed this end of their transaction, but its marker was not seen.
    Decided(Marker),
    /// Their transaction has no marker yet.
    Open,
    /// No marker was looked for, as it may be in another segment file.
    Unknown,
}

/// A topic, or some of its partitions.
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
        if self.partition.is_empty() {
            return Ok(admin.describe_topic(&self.topic).await?.topic_partitions());
        }
        Ok(self.partition.iter().map(|number| TopicPartition::new(&self.topic, *number)).collect())
    }

    pub(crate) async fn watermarks(
        &self,
        admin: &Admin,
    ) -> Result<BTreeMap<TopicPartition, Watermarks>> {
        Ok(admin.watermarks(self.partitions(admin).await?).await?)
    }
}

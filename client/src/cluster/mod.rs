//! Which broker to ask: metadata, leaders, coordinators, connections and the retry policy.

mod committed;
mod interest;
mod lane;
mod list_offsets;
mod metadata;
#[cfg(test)]
mod metadata_tests;
mod pool;
mod producers;
mod refresh;
mod retry;
mod state;
#[cfg(feature = "metrics-push")]
mod telemetry;
mod topic;

pub(crate) use interest::Interest;
pub(crate) use lane::{ANY_VERSION, Lane, Target};
pub(crate) use metadata::{Metadata, Topics};
pub(crate) use retry::{FailureStreak, Pacer};
pub(crate) use state::Cluster;
#[cfg(test)]
pub(crate) use topic::Leadership;
pub(crate) use topic::{Leader, TopicId, TopicMetadata, check_topic_name};

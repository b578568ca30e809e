//! Looking at a cluster and changing it.

mod brokers;
mod configs;
#[cfg(feature = "sasl")]
mod delegation;
mod groups;
mod hanging;
mod offsets;
mod raw;
mod route;
mod topics;
mod transactions;

pub use brokers::{BrokerDescription, BrokerVersions, ClusterDescription, Feature};
pub use configs::{ConfigEntry, ConfigResource, ConfigSource};
#[cfg(feature = "sasl")]
pub use delegation::DelegationToken;
pub use groups::{GroupDescription, GroupListing, MemberDescription, PartitionLag};
pub use hanging::OpenTransaction;
pub use offsets::Watermarks;
pub use raw::{RawReply, RawRequest};
pub use route::{Admin, Recipient};
pub use topics::{NewTopic, PartitionDescription, TopicDescription};
pub use transactions::{ProducerState, TransactionDescription, TransactionListing};

//! Looking at a cluster and changing it.

mod acls;
mod brokers;
mod configs;
#[cfg(feature = "sasl")]
mod delegation;
mod groups;
mod hanging;
mod members;
mod offsets;
mod progress;
mod quotas;
mod raw;
mod replicas;
mod route;
#[cfg(feature = "sasl")]
mod scram;
mod share;
mod topics;
mod transactions;
mod unread;

pub use acls::{Acl, AclOperation, ResourceType};
pub use brokers::{BrokerDescription, BrokerVersions, ClusterDescription, Feature};
pub use configs::{ConfigEntry, ConfigResource, ConfigSource};
#[cfg(feature = "sasl")]
pub use delegation::DelegationToken;
pub use groups::{GroupListing, PartitionLag};
pub use hanging::OpenTransaction;
pub use members::{GroupDescription, MemberDescription};
pub use offsets::Watermarks;
pub use progress::{GroupProgress, PartitionProgress};
pub use quotas::QuotaEntity;
pub use raw::{RawReply, RawRequest};
pub use replicas::{Election, Reassignment};
pub use route::{Admin, Recipient};
#[cfg(feature = "sasl")]
pub use scram::{ScramCredential, ScramMechanism};
pub use topics::{NewTopic, PartitionDescription, TopicDescription};
pub use transactions::{ProducerState, TransactionDescription, TransactionListing};
pub use unread::UnreadRecord;

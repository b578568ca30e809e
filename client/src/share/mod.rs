//! Share groups (KIP-932): a queue on a topic, with any number of consumers on each partition.
//!
//! The broker locks each record for the member that fetches it. The member then accepts, releases or
//! rejects it, and a record that is not accepted or rejected comes again. That is at least once.
//!
//! ```no_run
//! use klamm::{Isolation, OffsetReset};
//!
//! # async fn example(client: klamm::Client) -> klamm::Result<()> {
//! let jobs = client.share_consumer("workers");
//! let jobs = jobs.configure_group(OffsetReset::Earliest, Isolation::ReadCommitted);
//! let mut jobs = jobs.subscribe(["jobs"]).await?;
//! loop {
//!     let job = jobs.next().await?;
//!     println!("{:?}, delivery {}", job.value(), job.delivery_count());
//!     job.accept();
//! }
//! # }
//! ```
//!
//! A [service](crate::service::ServiceBuilder::share_group) runs a worker on such records.

mod acquired;
mod builder;
mod consumer;
mod demand;
mod group_settings;
mod locks;
mod membership;
mod messages;
mod record;
mod session;
mod state;
mod task;
#[cfg(test)]
mod tests;
mod wire;

pub use builder::ShareConsumerBuilder;
pub use consumer::ShareConsumer;
pub use record::{Confirmation, ShareRecord};

pub(crate) use messages::AckType;

//! Reading records, alone or in a group.
//!
//! Each owned partition is a `lease` around its `progress`. The `fetch` task fills the leases, the
//! application drains them through a `tap`, and the `group` task decides which leases there are and
//! commits their offsets.

mod budget;
mod builder;
mod checkpoint;
mod fetch;
mod filter;
mod group;
mod handle;
mod lease;
mod progress;
mod reader;
mod record;
mod records;
mod shared;
mod stream;
mod tap;
mod unacked;

use std::fmt;
use std::future::poll_fn;
use std::ops::Deref;
use std::time::Duration;

use tokio::sync::oneshot;

pub use builder::ConsumerBuilder;
pub use group::RebalanceListener;
pub use handle::{ConsumerHandle, PendingCommit};
pub use record::{Acknowledgment, ConsumedRecord, OwnedRecord};
pub use records::{RecordIter, Records};
pub use stream::{PartitionStream, Partitions, RecordStream};

pub(crate) use checkpoint::Checkpoint;
pub(crate) use reader::Appetite;

use crate::config::FOREVER;
use crate::error::{Error, Result};
use crate::task::lock;
use group::Command;
use tap::Tap;

/// Reads records. Fetching, heartbeats and commits go on in the background while the application
/// works. It derefs to a [`ConsumerHandle`] for all but reading.
///
/// Dropping it closes it in the background, for as long as the runtime lives.
///
/// ```no_run
/// # async fn example(client: klamm::Client) -> klamm::Result<()> {
/// let mut consumer = client.consumer().group("audit").subscribe(["orders"]).await?;
/// while let Some(records) = consumer.next().await? {
///     for record in &records {
///         println!("{}: {:?}", record.id(), record.value());
///     }
/// }
/// consumer.close().await
/// # }
/// ```
pub struct Consumer {
    handle: ConsumerHandle,
    pub(crate) tap: Tap,
}

impl Consumer {
    /// Waits for records. It gives `None` only at the end set by
    /// [`stop_at`](ConsumerBuilder::stop_at).
    ///
    /// Under [`AckMode::OnNext`](crate::AckMode::OnNext) calling it acknowledges the records of the
    /// previous call. After an error whose recovery is not `Rebuild` it can be called again, and
    /// nothing is skipped. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Option<Records>> {
        poll_fn(|context| self.tap.poll_records(context)).await
    }

    /// A handle for another task.
    pub fn handle(&self) -> ConsumerHandle {
        self.handle.clone()
    }

    /// Turns it into a stream of single records.
    pub fn into_stream(self) -> RecordStream {
        RecordStream::new(self)
    }

    /// Turns it into a stream for each partition, which follow the rebalances.
    pub fn into_partitions(self) -> Partitions {
        Partitions::new(self)
    }

    /// Commits what is acknowledged, waits for earlier commits, and leaves the group, all within the
    /// client's operation timeout. It reports a failed commit that nobody has seen.
    ///
    /// It does not wait for records that are still being worked on. Once polled, it carries on if the
    /// future is dropped.
    pub async fn close(self) -> Result<()> {
        let limit = self.shared.cluster.config().operation_timeout;
        self.close_within(limit).await
    }

    /// As [`close`](Self::close), with another deadline.
    pub async fn close_within(self, limit: Duration) -> Result<()> {
        let (reply, replied) = oneshot::channel();
        self.start_closing(limit.min(FOREVER), Some(reply));
        match replied.await {
            Ok(result) => result.and_then(|()| self.shared.take_unreported()),
            Err(_) => self.shared.state().ended.clone().map_or(Ok(()), Err),
        }
    }

    fn start_closing(&self, limit: Duration, reply: Option<oneshot::Sender<Result<()>>>) {
        if !std::mem::replace(&mut self.shared.state().closing, true) {
            self.shared.end(Error::closed("the consumer is closed"));
            let _ = lock(&self.commands).send(Command::Close(limit, reply));
        }
    }
}

impl Deref for Consumer {
    type Target = ConsumerHandle;

    fn deref(&self) -> &ConsumerHandle {
        &self.handle
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.start_closing(self.shared.cluster.config().operation_timeout, None);
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.handle.fmt(f)
    }
}

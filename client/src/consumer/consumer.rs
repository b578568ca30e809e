//! The consumer itself, which the application reads from and closes.

use std::fmt;
use std::future::poll_fn;
use std::ops::Deref;
use std::time::Duration;

use tokio::sync::oneshot;

use super::commit::CommitReply;
use super::handle::{ConsumerHandle, GroupCommand};
use super::poll::Poller;
use super::records::Records;
use crate::config::FOREVER;
use crate::error::{Error, Result};
use crate::task::lock;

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
#[doc(alias = "KafkaConsumer", alias = "StreamConsumer", alias = "BaseConsumer")]
pub struct Consumer {
    pub(super) handle: ConsumerHandle,
    pub(crate) poller: Poller,
}

impl Consumer {
    /// Waits for records. It gives `None` only at the end set by
    /// [`stop_at`](crate::ConsumerBuilder::stop_at).
    ///
    /// Under [`AckMode::OnNext`](crate::AckMode::OnNext) calling it acknowledges the records of the
    /// previous call. After an error whose recovery is not `Rebuild` it can be called again, and
    /// nothing is skipped. Dropping the future loses nothing.
    ///
    /// Partitions take turns, and each one's records are in order.
    #[doc(alias = "poll", alias = "recv")]
    pub async fn next(&mut self) -> Result<Option<Records>> {
        poll_fn(|context| self.poller.poll_records(context)).await
    }

    /// A handle for another task.
    pub fn handle(&self) -> ConsumerHandle {
        self.handle.clone()
    }

    /// Commits what is acknowledged, waits for earlier commits, and leaves the group, all within the
    /// client's operation timeout. It reports a failed commit that nobody has seen.
    ///
    /// It does not wait for records that are still being worked on. Once polled, it carries on if the
    /// future is dropped.
    pub async fn close(self) -> Result<()> {
        let limit = self.state.cluster.config().operation_timeout;
        self.close_within(limit).await
    }

    /// As [`close`](Self::close), with another deadline.
    pub async fn close_within(self, limit: Duration) -> Result<()> {
        let (reply, replied) = oneshot::channel();
        self.start_closing(limit.min(FOREVER), Some(reply));
        match replied.await {
            Ok(result) => result.and_then(|()| self.state.take_unreported()),
            Err(_) => self.state.status().ended.clone().map_or(Ok(()), Err),
        }
    }

    fn start_closing(&self, limit: Duration, reply: Option<CommitReply>) {
        if !std::mem::replace(&mut self.state.status().closing, true) {
            self.state.end(Error::closed("the consumer is closed"));
            let _ = lock(&self.commands).send(GroupCommand::Close(limit, reply));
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
        self.start_closing(self.state.cluster.config().operation_timeout, None);
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.handle.fmt(f)
    }
}

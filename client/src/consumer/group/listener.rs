//! Telling the application of rebalances.

use std::sync::Arc;

use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::membership::RebalanceStep;
use crate::consumer::handle::ConsumerHandle;
use crate::error::BoxError;
use crate::record::TopicPartition;
use crate::task::BoxFuture;

/// Hears of the partitions that a member of a group gets and gives up.
///
/// The methods run one at a time in a task of their own, while heartbeats go on. They may commit,
/// seek and pause through the handle, and wait for the result. A panic counts as an error.
///
/// They are never called with an empty list, and run whether or not the application is inside `next`.
#[doc(alias = "ConsumerRebalanceListener", alias = "ConsumerContext")]
pub trait RebalanceListener: Send + 'static {
    /// Runs before the first record of these partitions is handed out, so it can seek.
    ///
    /// An error stops the consumer, which could otherwise start from the wrong place.
    fn assigned(
        &mut self,
        consumer: &ConsumerHandle,
        partitions: &[TopicPartition],
    ) -> impl Future<Output = Result<(), BoxError>> + Send {
        let _ = (consumer, partitions);
        async { Ok(()) }
    }

    /// Runs when the records in hand are finished, while the member still owns these partitions and
    /// before the commit on revoke. It has a third of `max_poll_interval`.
    ///
    /// An error is reported by the next awaited commit, or by `close`. The rebalance goes on.
    fn revoked(
        &mut self,
        consumer: &ConsumerHandle,
        partitions: &[TopicPartition],
    ) -> impl Future<Output = Result<(), BoxError>> + Send {
        let _ = (consumer, partitions);
        async { Ok(()) }
    }

    /// Runs in place of [`revoked`](Self::revoked) when others may own the partitions already, so
    /// that nothing can be committed for them.
    fn lost(
        &mut self,
        consumer: &ConsumerHandle,
        partitions: &[TopicPartition],
    ) -> impl Future<Output = Result<(), BoxError>> + Send {
        let _ = (consumer, partitions);
        async { Ok(()) }
    }
}

trait ErasedListener: Send {
    fn call<'a>(
        &'a mut self,
        consumer: &'a ConsumerHandle,
        step: &'a RebalanceStep,
    ) -> BoxFuture<'a, Result<(), BoxError>>;
}

impl<L: RebalanceListener> ErasedListener for L {
    fn call<'a>(
        &'a mut self,
        consumer: &'a ConsumerHandle,
        step: &'a RebalanceStep,
    ) -> BoxFuture<'a, Result<(), BoxError>> {
        match step {
            RebalanceStep::Assign(partitions) => Box::pin(self.assigned(consumer, partitions)),
            RebalanceStep::Revoke(partitions) => Box::pin(self.revoked(consumer, partitions)),
            RebalanceStep::Lose(partitions) => Box::pin(self.lost(consumer, partitions)),
        }
    }
}

#[derive(Clone)]
pub(in crate::consumer) struct SharedListener(Arc<Mutex<dyn ErasedListener>>);

impl SharedListener {
    pub(in crate::consumer) fn new(listener: impl RebalanceListener) -> Self {
        Self(Arc::new(Mutex::new(listener)))
    }

    /// The task keeps a listener that blocks or panics away from the heartbeats. It ends with the future.
    pub(super) async fn call(
        &self,
        consumer: &ConsumerHandle,
        step: &RebalanceStep,
    ) -> Result<(), BoxError> {
        let (listener, consumer, step) = (self.0.clone(), consumer.clone(), step.clone());
        let call = async move { listener.lock().await.call(&consumer, &step).await };
        let mut task = JoinSet::new();
        task.spawn(call.in_current_span());
        task.join_next().await.transpose()?.unwrap_or(Ok(()))
    }
}

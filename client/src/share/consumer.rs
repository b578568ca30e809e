//! The application's handle to a member of a share group.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::demand::{Demand, Pace};
use super::record::ShareRecord;
use super::state::SharedState;
use crate::error::Result;
use crate::task::lock;

/// A member of a share group, from [`ShareConsumerBuilder::subscribe`](super::ShareConsumerBuilder::subscribe).
///
/// If it is dropped, it closes in the background, for as long as the runtime lives.
#[doc(alias = "KafkaShareConsumer")]
pub struct ShareConsumer {
    pub(super) shared: Arc<SharedState>,
    pub(super) task: JoinHandle<()>,
    pub(super) pace: Pace,
    pub(super) max_poll_records: usize,
}

impl ShareConsumer {
    /// Waits for the next record. Records come in no promised order. Dropping the future loses none.
    ///
    /// Nothing is fetched until this finds no record waiting. A fetch then takes about as many as the
    /// application has lately acknowledged in a fifth of a second, so slow work is spread over the group.
    ///
    /// The consumer can be used after an error, unless its recovery is [`Rebuild`](crate::Recovery::Rebuild).
    #[doc(alias = "poll")]
    pub async fn next(&mut self) -> Result<ShareRecord> {
        let Self { shared, pace, max_poll_records: most, .. } = self;
        poll_fn(|context| poll_record(shared, context, pace, None, (1, *most))).await
    }

    /// As [`next`](Self::next), for a caller with workers, who knows when they are done with a record.
    pub(crate) fn poll_next(
        &mut self,
        context: &mut Context<'_>,
        idle_workers: usize,
        finished: u64,
    ) -> Poll<Result<ShareRecord>> {
        let sizes = (idle_workers, self.max_poll_records);
        poll_record(&self.shared, context, &mut self.pace, Some(finished), sizes)
    }

    /// Changes the most records that a fetch takes. An application that will stop after so many more can
    /// thus leave the rest to others, with none of their deliveries spent.
    pub fn set_max_poll_records(&mut self, records: usize) {
        self.max_poll_records = records;
    }

    /// Whether the coordinator has answered lately, and the number of assigned partitions.
    pub(crate) fn standing(&self, now: Instant) -> (bool, usize) {
        let state = lock(&self.shared.state);
        (state.heard_until.is_some_and(|until| now < until), state.assigned)
    }

    /// Waits for the outcome of every acknowledgment so far. It fails if any has failed since the last
    /// flush. Dropping the future has no effect.
    #[doc(alias = "commitSync")]
    pub async fn flush(&self) -> Result<()> {
        let receipts = {
            let mut state = lock(&self.shared.state);
            state.is_urgent = true;
            Vec::from_iter(state.receipts().cloned())
        };
        self.shared.wakes_task.notify_one();
        for receipt in receipts {
            receipt.wait().await;
        }
        lock(&self.shared.state).take_failure()
    }

    /// Sends the acknowledgments, releases all other records, and leaves the group. It fails as
    /// [`flush`](Self::flush) does. Closing goes on if the future is dropped.
    pub async fn close(mut self) -> Result<()> {
        self.start_closing();
        let _ = (&mut self.task).await;
        lock(&self.shared.state).take_failure()
    }

    fn start_closing(&self) {
        lock(&self.shared.state).is_closing = true;
        self.shared.wakes_task.notify_one();
    }
}

#[inline]
fn poll_record(
    shared: &Arc<SharedState>,
    context: &mut Context<'_>,
    pace: &mut Pace,
    finished: Option<u64>,
    (idle_workers, most): (usize, usize),
) -> Poll<Result<ShareRecord>> {
    // An application that is always given records must still let the consumer's task run.
    let turn = ready!(tokio::task::coop::poll_proceed(context));
    let mut state = lock(&shared.state);
    if let Some(error) = state.ended.clone().or_else(|| state.notice.take()) {
        return Poll::Ready(Err(error));
    }
    let finished = finished.unwrap_or(state.finished);
    if let Some((origin, record)) = state.poll_record() {
        turn.made_progress();
        pace.handle_record(Instant::now, finished);
        return Poll::Ready(Ok(ShareRecord { origin, record, shared: Some(shared.clone()) }));
    }
    let demand = Demand { idle_workers, soon: pace.handle_wait(Instant::now(), finished), most };
    state.reader = Some(context.waker().clone());
    if state.demand.replace(demand).is_none() {
        shared.wakes_task.notify_one();
    }
    Poll::Pending
}

impl Drop for ShareConsumer {
    fn drop(&mut self) {
        self.start_closing();
    }
}

impl fmt::Debug for ShareConsumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShareConsumer").finish_non_exhaustive()
    }
}

//! What the application writes: a worker, which sees one record and its context.

use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use super::input::Input;
use super::state::{State, TaskState};
use crate::codec::outage::{awaits_registry, caller_retries};
use crate::error::{BoxError, Error, ErrorKind};
use crate::record::{Record, RecordList};
use crate::task::alarm;
use crate::trace::{in_span, inject};

/// Turns one input record into output and changes of state.
///
/// It may run more than once for a record, and only what goes through the [`Context`] counts exactly
/// once. So whatever else it does must be safe to repeat; see [`Input::id`]. Its future may be dropped
/// at any `await`, when its time is up or its partition has gone.
pub trait Worker: Send + Sync + 'static {
    /// After a failure, nothing that it did through the context counts.
    fn handle(
        &self,
        record: &Input,
        context: &mut Context,
    ) -> impl Future<Output = Result<(), Failure>> + Send;
}

/// Runs the worker until it ends, its time is up, or its partition has gone.
pub(super) async fn handle_within(
    worker: &impl Worker,
    input: &Input,
    context: &mut Context,
    limit: Option<Duration>,
) -> Result<(), Failure> {
    let stage = context.stage.clone();
    let limited = async {
        tokio::select! {
            biased;
            result = worker.handle(input, context) => result,
            // Boxed, and only for a worker that waits, as the future is moved about for every record.
            failure = async { Box::pin(cut_short(stage, limit)).await } => Err(failure),
        }
    };
    in_span((input.topic_partition(), input.offset()), input.headers(), caller_retries(limited))
        .await
}

async fn cut_short(stage: watch::Receiver<TaskStage>, limit: Option<Duration>) -> Failure {
    tokio::select! {
        biased;
        () = TaskStage::Closed.reached(stage) => Failure::passing("its partition has gone"),
        () = alarm(limit.map(|limit| Instant::now() + limit)) => {
            let kind = if awaits_registry() { ErrorKind::SchemaRegistry } else { ErrorKind::Timeout };
            Error::new(kind, format!("it took longer than {:?}", limit.unwrap_or_default())).into()
        }
    }
}

/// Why a worker could not handle a record. `?` makes a passing one of any error, except that a record
/// which is [undecodable](ErrorKind::Undecodable) fails for good.
///
/// An error of the [Schema Registry](ErrorKind::SchemaRegistry) counts as no attempt, even in a permanent
/// failure. The record's partition waits until the registry answers.
#[derive(Debug)]
pub struct Failure {
    pub(super) cause: BoxError,
    pub(super) is_permanent: bool,
}

impl Failure {
    /// The record can never succeed, so it becomes a dead letter at once.
    pub fn permanent(cause: impl Into<BoxError>) -> Self {
        Self { cause: cause.into(), is_permanent: true }
    }

    /// The record may succeed later, so it is tried again.
    pub fn passing(cause: impl Into<BoxError>) -> Self {
        Self { cause: cause.into(), is_permanent: false }
    }
}

impl<E: StdError + Send + Sync + 'static> From<E> for Failure {
    fn from(cause: E) -> Self {
        Self {
            is_permanent: Error::find(&cause, ErrorKind::Undecodable).is_some(),
            cause: cause.into(),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

/// How a task stands, as its workers see it. It only moves forward.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TaskStage {
    Restoring,
    Running,
    /// No more workers start, and what is finished is still committed.
    Draining,
    Closed,
}

impl TaskStage {
    pub(super) async fn reached(self, mut stage: watch::Receiver<Self>) {
        let _ = stage.wait_for(|stage| *stage >= self).await;
    }
}

/// A worker's way to the output and the state, for one record.
pub struct Context {
    pub(super) output: RecordList,
    pub(super) state: State,
    pub(super) stage: watch::Receiver<TaskStage>,
}

impl Context {
    pub(super) fn new(
        state: Option<Arc<TaskState>>,
        number: u64,
        stage: watch::Receiver<TaskStage>,
    ) -> Self {
        Self { output: RecordList::default(), state: State::new(state, number), stage }
    }

    /// Adds a record to the output, which is written once the worker has succeeded.
    pub fn send(&mut self, mut record: Record<'_>) {
        inject(&mut record);
        self.output.push(record);
    }

    /// The state of the record's partition. Using it in a service that has no
    /// [store](super::ServiceBuilder::state) stops the service.
    pub fn state(&mut self) -> &mut State {
        &mut self.state
    }

    /// Waits until the record's partition is being revoked, or the service is stopping. The worker then
    /// has the [`revoke_grace`](super::ServiceBuilder::revoke_grace) to finish. A passing failure from
    /// then on counts as no attempt.
    pub fn revoked(&self) -> impl Future<Output = ()> + Send + use<> {
        TaskStage::Draining.reached(self.stage.clone())
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("output", &self.output).finish_non_exhaustive()
    }
}

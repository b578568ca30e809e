//! How a codec and the service that runs it share a wait for the Schema Registry.
//!
//! By itself a codec keeps trying. In a worker or a handler it tries once, and leaves the waiting to
//! the caller, which can let other partitions go on and report its health.

#[cfg(feature = "schema-registry")]
use std::cell::Cell;
use std::time::Duration;

use crate::error::{Error, ErrorKind};

/// How long a record waits before it asks the registry again.
pub(crate) const OUTAGE_PAUSE: Duration = Duration::from_secs(1);

/// Whether a failure is the registry's, and so uses up none of a record's attempts.
pub(crate) fn is_outage(cause: &(dyn std::error::Error + 'static)) -> bool {
    Error::find(cause, ErrorKind::SchemaRegistry).is_some()
}

#[cfg(feature = "schema-registry")]
tokio::task_local! {
    /// How many questions to a registry are under way.
    static QUESTIONS: Cell<usize>;
}

#[inline]
pub(crate) fn caller_retries<F: Future>(work: F) -> impl Future<Output = F::Output> {
    #[cfg(feature = "schema-registry")]
    let work = QUESTIONS.scope(Cell::new(0), work);
    work
}

/// Whether the work within [`caller_retries`] is waiting for a registry just now.
pub(crate) fn awaits_registry() -> bool {
    #[cfg(feature = "schema-registry")]
    return QUESTIONS.try_with(|count| count.get() > 0).unwrap_or(false);
    #[cfg(not(feature = "schema-registry"))]
    false
}

/// Counts as a question under way until it is dropped.
#[cfg(feature = "schema-registry")]
pub(crate) struct Question(());

#[cfg(feature = "schema-registry")]
impl Question {
    /// `None` if the caller does not retry.
    pub(crate) fn begin() -> Option<Self> {
        QUESTIONS.try_with(|count| count.set(count.get() + 1)).ok().map(Self)
    }
}

#[cfg(feature = "schema-registry")]
impl Drop for Question {
    fn drop(&mut self) {
        let _ = QUESTIONS.try_with(|count| count.set(count.get().saturating_sub(1)));
    }
}

//! A setting's value that may change on disk while the client runs, such as a password.

use std::fmt;
use std::sync::{Arc, Mutex};

use super::secret::HIDDEN;
use crate::error::Result;
use crate::task::{lock, offload};

type Reread = dyn Fn() -> Result<String> + Send + Sync + std::panic::RefUnwindSafe;

/// A value that is fixed, or that a config provider reads from a file. Whoever sets up a connection
/// asks for it anew, so nothing has to watch the file. It is never printed.
#[derive(Clone)]
pub(crate) struct Rotating {
    last: Arc<Mutex<String>>,
    reread: Option<Arc<Reread>>,
}

impl Rotating {
    pub(super) fn new(
        first: String,
        reread: impl Fn() -> Result<String> + Send + Sync + std::panic::RefUnwindSafe + 'static,
    ) -> Self {
        Self { reread: Some(Arc::new(reread)), ..first.into() }
    }

    /// The value as it was last read.
    pub(crate) fn last(&self) -> String {
        lock(&self.last).clone()
    }

    /// The value as it is now, which blocks if it is in a file. A file that is being replaced may be
    /// missing or empty for a moment, so the last value stands in for one that cannot be read.
    pub(crate) fn read(&self) -> String {
        match self.reread.as_ref().map(|reread| reread()) {
            Some(Ok(value)) => *lock(&self.last) = value,
            Some(Err(error)) => tracing::warn!("{error}; the value that was last read is used"),
            None => {}
        }
        self.last()
    }

    /// The same as [`read`](Self::read), with the file read on another thread.
    pub(crate) async fn current(&self) -> String {
        if self.reread.is_none() {
            return self.last();
        }
        let this = self.clone();
        offload(move || this.read()).await
    }
}

impl From<String> for Rotating {
    fn from(value: String) -> Self {
        Self { last: Arc::new(Mutex::new(value)), reread: None }
    }
}

impl fmt::Debug for Rotating {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

//! The library for programs with no async runtime: write [`.wait()`](Wait::wait) in place of `.await`.
//!
//! ```no_run
//! use klamm::blocking::Wait;
//! use klamm::{Client, Record};
//!
//! fn main() -> klamm::Result<()> {
//!     let client = Client::connect("localhost:9092").wait()?;
//!     let producer = client.producer().build()?;
//!     producer.send(Record::to("orders").value("tea")).wait()?;
//!     producer.close().wait()
//! }
//! ```
//!
//! The clients' background work runs on one thread, which the first call starts and all clients share.
//! So heartbeats, batches and prefetching go on between calls.

use std::future::pending;
use std::sync::OnceLock;
use std::time::Duration;

use tokio::runtime::{Builder, Handle};

use crate::error::{Error, Result};

/// Blocks the calling thread on any future of this library.
///
/// On a thread of a tokio runtime it fails with the kind [`Config`](crate::ErrorKind::Config), as it
/// could stop the very tasks that it waits for. The future is then dropped before it has begun. Use
/// `.await` there, or tokio's `Handle::block_on` within `spawn_blocking`.
pub trait Wait<T>: Future<Output = Result<T>> + Sized {
    /// Waits for the result.
    #[doc(alias = "block_on")]
    fn wait(self) -> Result<T> {
        if Handle::try_current().is_ok() {
            let problem = "wait() was called on a thread of an async runtime, which it could stall";
            return Err(Error::config(problem).hint("use .await there"));
        }
        runtime()?.block_on(self)
    }

    /// Gives `None` if there is no result within `limit`. The future is then dropped, and the method
    /// that made it says what that does. A consumer's `next` loses nothing.
    #[doc(alias = "poll")]
    fn wait_timeout(self, limit: Duration) -> Result<Option<T>> {
        async { tokio::time::timeout(limit, self).await.ok().transpose() }.wait()
    }
}

impl<T, F: Future<Output = Result<T>>> Wait<T> for F {}

pub(crate) fn runtime() -> Result<&'static Handle> {
    static RUNTIME: OnceLock<std::io::Result<Handle>> = OnceLock::new();
    let start = || {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (handle, thread) = (runtime.handle().clone(), std::thread::Builder::new());
        thread.name("klamm".into()).spawn(move || runtime.block_on(pending::<()>()))?;
        Ok(handle)
    };
    let started = RUNTIME.get_or_init(start).as_ref();
    started.map_err(|cause| Error::config(format!("the client's thread cannot start: {cause}")))
}

//! The way from a transactional producer and its guard to their driver.

use std::sync::atomic::AtomicBool;

use tokio::sync::oneshot;

use super::driver::{Order, TransactionOutcome};
use crate::error::{Error, Result};
use crate::producer::sender::{Command, SenderHandle};

/// What a transactional producer shares with its guard.
pub(super) struct Link {
    pub(super) sender: SenderHandle,
    /// A commit was started and dropped, so nobody has heard how it ended.
    pub(super) commit_unheard: AtomicBool,
}

impl Link {
    /// Gives the order at once. The future only waits for the answer.
    pub(super) fn order(
        &self,
        order: Order,
    ) -> impl Future<Output = Result<Option<TransactionOutcome>>> + use<> {
        let (concerns_commit, (answer, answered)) =
            (matches!(order, Order::Commit(_) | Order::Settle), oneshot::channel());
        self.sender.command(Command::Transaction(order, answer));
        let gone = move |_| {
            let error = Error::closed("the producer's background task has ended");
            Err(error.with_maybe_written(concerns_commit))
        };
        async move { answered.await.unwrap_or_else(gone) }
    }
}

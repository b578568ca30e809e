//! The callers' hold on the sender.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tracing::Instrument;

use super::Sender;
use crate::config::FOREVER;
use crate::error::Result;
use crate::producer::Written;
use crate::producer::intake::Intake;
use crate::producer::transaction::{Answer, Driver, Order};
use crate::record::Record;

pub(crate) enum Command {
    Transaction(Order, Answer),
    Close(Duration),
}

/// When the last of these is dropped, the sender finishes its work and ends.
#[derive(Clone)]
pub(crate) struct SenderHandle {
    pub(in crate::producer) intake: Arc<Intake>,
    commands: mpsc::UnboundedSender<Command>,
}

impl SenderHandle {
    pub(in crate::producer) fn spawn(intake: Arc<Intake>, transactions: Option<Driver>) -> Self {
        let (commands, receiver) = mpsc::unbounded_channel();
        let transactional_id = transactions.as_ref().map(|driver| &*driver.id);
        let span = tracing::info_span!("producer", transactional_id);
        tokio::spawn(Sender::new(intake.clone(), receiver, transactions).run().instrument(span));
        Self { intake, commands }
    }

    /// If the sender has ended, the command's reply channel says so.
    pub(crate) fn command(&self, command: Command) {
        let _ = self.commands.send(command);
    }

    pub(crate) async fn send(&self, record: &Record<'_>) -> Result<Written> {
        self.intake.enqueue(record).await?.await
    }

    /// Returns once the sender has ended, and so every record has its outcome.
    pub(crate) async fn close(&self, limit: Duration) {
        self.command(Command::Close(limit.min(FOREVER)));
        self.commands.closed().await;
    }
}

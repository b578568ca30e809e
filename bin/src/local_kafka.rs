//! A sandbox for the commands that run their own Kafka.

use klamm_fixtures::{Sandbox, SandboxBuilder};

use crate::failure::Result;
use crate::ui::{self, Progress};

/// Starts a sandbox, with progress on standard error.
pub(crate) async fn start(builder: SandboxBuilder) -> Result<Sandbox> {
    let _spinner = Progress::spinner("Starting Apache Kafka");
    let builder = builder.on_progress(|line| ui::note(line));
    Ok(tokio::task::spawn_blocking(|| builder.start()).await??)
}

//! Ctrl-C and SIGTERM, for the commands that have something to put in order first.

use std::io;
use std::time::Duration;

use tokio::sync::watch;

use crate::ui;

/// How long putting things in order may take, say with the cluster gone or the output blocked.
const GRACE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(crate) struct Interrupt(watch::Receiver<bool>);

impl Interrupt {
    /// From now on the first signal only asks the command to end. A second one ends the process.
    pub(crate) fn catch() -> io::Result<Self> {
        let mut signal = signals()?;
        let (announce, interrupted) = watch::channel(false);
        tokio::spawn(async move {
            signal.next().await;
            announce.send_replace(true);
            let _ = tokio::time::timeout(GRACE, signal.next()).await;
            ui::error("stopped before the clean-up was done");
            std::process::exit(1);
        });
        Ok(Self(interrupted))
    }

    /// Returns once a signal has come. Cancel-safe.
    pub(crate) async fn wait(&self) {
        let _ = self.0.clone().wait_for(|interrupted| *interrupted).await;
    }

    /// The future's output, or `None` if a signal comes first.
    pub(crate) async fn unless<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.wait() => None,
            output = future => Some(output),
        }
    }
}

#[cfg(unix)]
struct Signals((tokio::signal::unix::Signal, tokio::signal::unix::Signal));

#[cfg(unix)]
fn signals() -> io::Result<Signals> {
    use tokio::signal::unix::{SignalKind, signal};
    Ok(Signals((signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)))
}

#[cfg(windows)]
struct Signals((tokio::signal::windows::CtrlC, tokio::signal::windows::CtrlBreak));

#[cfg(windows)]
fn signals() -> io::Result<Signals> {
    Ok(Signals((tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_break()?)))
}

impl Signals {
    async fn next(&mut self) {
        let (interrupt, terminate) = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

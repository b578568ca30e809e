//! Ctrl-C and SIGTERM, for the commands that have something to put in order first.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::ui;

/// How long putting things in order may take, say with the cluster gone or the output blocked.
const GRACE: Duration = Duration::from_secs(15);
/// Signals this close together are one request: `timeout` signals the process and then its group.
const TOGETHER: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(crate) struct Interrupt {
    announced: watch::Receiver<bool>,
    /// Set in the signal handler itself.
    raised: Arc<AtomicBool>,
}

impl Interrupt {
    /// From now on the first signal only asks the command to end. A later one ends the process.
    pub(crate) fn catch() -> io::Result<Self> {
        let mut signal = signals()?;
        let raised = Arc::new(AtomicBool::new(false));
        for number in [SIGINT, SIGTERM] {
            signal_hook::flag::register(number, raised.clone())?;
        }
        let (announce, announced) = watch::channel(false);
        tokio::spawn(async move {
            signal.next().await;
            announce.send_replace(true);
            let first = Instant::now();
            while timeout_at(first + TOGETHER, signal.next()).await.is_ok() {}
            let _ = timeout_at(first + GRACE, signal.next()).await;
            ui::error("stopped before the clean-up was done");
            std::process::exit(1);
        });
        Ok(Self { announced, raised })
    }

    pub(crate) fn has_come(&self) -> bool {
        self.raised.load(Ordering::SeqCst)
    }

    /// Returns once a signal has come. Cancel-safe.
    pub(crate) async fn wait(&self) {
        let _ = self.announced.clone().wait_for(|interrupted| *interrupted).await;
    }

    /// The future's output, or `None` if a signal comes before that is known.
    ///
    /// Ctrl-C also ends the other processes of a pipeline. The end of input that this causes can be
    /// seen before the signal is announced, and must not pass for the real end.
    pub(crate) async fn unless<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.wait() => None,
            output = future => (!self.has_come()).then_some(output),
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

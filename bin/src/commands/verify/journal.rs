//! Writing the history. All processes share one pipe, which puts their events in a single order.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeWriter, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::SystemTime;

use tokio::sync::broadcast;

use super::history::{Entry, Event, RunHeader};

/// A write to a pipe of up to this size is never torn, not even by SIGKILL.
const ATOMIC_BYTES: usize = if cfg!(target_os = "linux") { 4_096 } else { 512 };

/// One process's end of the pipe.
#[derive(Clone)]
pub(super) struct Journal {
    client: Arc<str>,
    pipe: Arc<Mutex<dyn Write + Send>>,
}

impl Journal {
    pub(super) fn new(client: &str, pipe: impl Write + Send + 'static) -> Self {
        Self { client: client.into(), pipe: Arc::new(Mutex::new(pipe)) }
    }

    pub(super) fn client(&self) -> &str {
        &self.client
    }

    pub(super) fn record(&self, event: Event) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let entry = Entry { at: now.as_millis() as u64, client: self.client.to_string(), event };
        let mut pipe = self.pipe.lock().unwrap_or_else(PoisonError::into_inner);
        // It fails only once the writer has stopped, and that tells why.
        let _ = pipe.write_all(format!("{entry}\n").as_bytes());
    }

    pub(super) fn record_error(&self, error: &impl Display, fatal: bool) {
        let printable = error.to_string().replace(|c: char| !c.is_ascii_graphic(), " ");
        let message = printable.chars().take(ATOMIC_BYTES / 2 - 64).collect();
        self.record(Event::Error { message, fatal });
    }
}

/// Copies the pipe into the file.
pub(super) struct HistoryWriter {
    pipe: PipeWriter,
    lines: broadcast::Sender<String>,
    copying: JoinHandle<io::Result<()>>,
}

impl HistoryWriter {
    pub(super) fn start(mut file: File, header: &RunHeader) -> io::Result<Self> {
        let (events, pipe) = io::pipe()?;
        file.write_all(header.to_line().as_bytes())?;
        let lines = broadcast::Sender::new(1 << 16);
        let followers = lines.clone();
        let copying = std::thread::spawn(move || {
            BufReader::new(events).lines().try_for_each(|line| {
                let line = line? + "\n";
                file.write_all(line.as_bytes())?;
                // Mostly nobody follows.
                let _ = followers.send(line);
                Ok(())
            })
        });
        Ok(Self { pipe, lines, copying })
    }

    /// The lines that are written from now on.
    pub(super) fn follow(&self) -> broadcast::Receiver<String> {
        self.lines.subscribe()
    }

    pub(super) fn pipe(&self) -> io::Result<PipeWriter> {
        self.pipe.try_clone()
    }

    /// Waits until every other end of the pipe is closed and the file is whole.
    pub(super) fn finish(self) -> io::Result<()> {
        drop(self.pipe);
        self.copying.join().unwrap_or_else(|_| Err(io::Error::other("the writer panicked")))
    }
}

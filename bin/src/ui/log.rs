//! The library's log on standard error.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::stderr::say;

static MUTED: AtomicBool = AtomicBool::new(false);

/// For a command whose clients fail on purpose.
pub(crate) fn mute_log() {
    MUTED.store(true, Relaxed);
}

/// Applies `-v`.
pub(crate) fn start_log(verbose: u8) {
    let level = match verbose {
        0 => LevelFilter::WARN,
        1 => LevelFilter::DEBUG,
        _ => LevelFilter::TRACE,
    };
    // Warnings about settings are shown once, when those are read.
    let filter =
        Targets::new().with_default(level).with_target("klamm::properties", LevelFilter::OFF);
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(|| LogWriter);
    tracing_subscriber::registry().with(lines).with(filter).init();
}

/// Takes each event in one write, and shows it like any other message.
struct LogWriter;

impl io::Write for LogWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        if !MUTED.load(Relaxed) {
            say("", String::from_utf8_lossy(event).trim_end());
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

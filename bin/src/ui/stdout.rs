//! Standard output.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};

use serde_json::Value;

use super::text;
use crate::failure::{Exit, Result};

/// Buffered standard output, on which a closed pipe is [`Exit::OutputClosed`].
///
/// Call [`flush`](Self::flush) before waiting and at the end: dropping flushes too, but cannot
/// report a full disk.
pub(crate) struct Stdout {
    writer: BufWriter<io::Stdout>,
    terminal: bool,
}

impl Stdout {
    pub(crate) fn new() -> Self {
        let stdout = io::stdout();
        Self { terminal: stdout.is_terminal(), writer: BufWriter::with_capacity(64 << 10, stdout) }
    }

    pub(crate) fn is_terminal(&self) -> bool {
        self.terminal
    }

    /// Whether it goes to a file. Only then can a progress bar not get among the data, as the next
    /// program in a pipe may print to the same terminal.
    pub(crate) fn is_file(&self) -> bool {
        std::fs::metadata("/dev/stdout").is_ok_and(|stdout| stdout.is_file())
    }

    /// A line as it is. Names and record bytes in it must have been through [`safe`](super::safe).
    pub(crate) fn line(&mut self, line: impl Display) -> Result {
        writeln!(self.writer, "{line}").map_err(explain)
    }

    /// One JSON object on a line of its own.
    pub(crate) fn json(&mut self, object: &Value) -> Result {
        self.json_text(object.to_string().as_bytes())?;
        self.raw(b"\n")
    }

    /// JSON, with the control characters that JSON allows escaped for a terminal.
    pub(crate) fn json_text(&mut self, json: &[u8]) -> Result {
        if self.terminal {
            return self.raw(text::safe_json(&String::from_utf8_lossy(json)).as_bytes());
        }
        self.raw(json)
    }

    /// Bytes of a record: escaped on a terminal, and exact anywhere else.
    #[inline]
    pub(crate) fn data(&mut self, bytes: &[u8]) -> Result {
        if self.terminal { self.raw(text::safe_lines(bytes).as_bytes()) } else { self.raw(bytes) }
    }

    /// Bytes that the program or the user chose.
    #[inline]
    pub(crate) fn raw(&mut self, bytes: &[u8]) -> Result {
        self.writer.write_all(bytes).map_err(explain)
    }

    pub(crate) fn flush(&mut self) -> Result {
        self.writer.flush().map_err(explain)
    }
}

fn explain(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Exit::OutputClosed.into(),
        _ => anyhow::Error::new(error).context("cannot write to standard output"),
    }
}

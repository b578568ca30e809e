//! Notes, warnings, errors and questions, which share standard error with the progress bars.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::bail;
use console::style;
use indicatif::MultiProgress;

use super::text::{safe, safe_lines};
use crate::failure::{Result, usage};

/// They leave the screen while something else is written to it.
pub(super) static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
static QUIET: AtomicBool = AtomicBool::new(false);

/// Applies `-q`.
pub(crate) fn set_quiet(quiet: bool) {
    QUIET.store(quiet, Relaxed);
}

pub(super) fn is_quiet() -> bool {
    QUIET.load(Relaxed)
}

/// A line on standard error, unless `-q` was given.
pub(crate) fn note(message: impl Display) {
    if !is_quiet() {
        say("", message);
    }
}

/// A line on standard error that keeps its colours. Names in it must have been through [`safe`].
pub(crate) fn styled_note(line: &str) {
    say(line, "");
}

pub(crate) fn warning(message: impl Display) {
    say(style("warning: ").for_stderr().yellow().bold(), message);
}

pub(crate) fn error(message: impl Display) {
    say(style("error: ").for_stderr().red().bold(), message);
}

pub(super) fn say(label: impl Display, message: impl Display) {
    let line = format!("{label}{}\n", safe_lines(&message.to_string()));
    // With standard error gone there is nobody left to tell.
    let _ = BARS.suspend(|| io::stderr().write_all(line.as_bytes()));
}

/// Fails unless the user agrees to the question on a terminal.
pub(crate) fn confirm(question: impl Display) -> Result {
    let question = question.to_string();
    if !io::stdin().is_terminal() {
        return Err(usage(format!("{question} There is no terminal to ask on; add --yes")));
    }
    write!(io::stderr(), "{} [y/N] ", safe(&question))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        bail!("not confirmed, so nothing was changed");
    }
    Ok(())
}

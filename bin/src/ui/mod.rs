//! What a command shows. Data goes through [`Stdout`], and all else to standard error.
//!
//! Colour comes from `console::style`, which is plain unless the stream is a terminal and
//! `NO_COLOR` is unset.

mod clock;
mod log;
mod progress;
mod rows;
mod stdout;
mod table;
mod text;

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::bail;
pub(crate) use clock::{age, duration};
use console::style;
pub(crate) use log::mute_log;
pub(crate) use progress::Progress;
pub(crate) use rows::{Rows, report};
pub(crate) use stdout::Stdout;
pub(crate) use table::Table;
pub(crate) use text::{counted, list, safe, safe_json, safe_lines, thousands, time};

use crate::failure::{Result, usage};

static QUIET: AtomicBool = AtomicBool::new(false);

/// Applies `-q` and `-v`.
pub(crate) fn set_verbosity(quiet: bool, verbose: u8) {
    QUIET.store(quiet, Relaxed);
    log::start(verbose);
}

fn is_quiet() -> bool {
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

fn say(label: impl Display, message: impl Display) {
    let line = format!("{label}{}\n", safe_lines(&message.to_string()));
    // With standard error gone there is nobody left to tell.
    let _ = progress::suspended(|| io::stderr().write_all(line.as_bytes()));
}

/// Fails unless `--yes` was given, or the user agrees to the question on a terminal.
pub(crate) fn confirm(question: impl Display, yes: bool) -> Result {
    if yes {
        return Ok(());
    }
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

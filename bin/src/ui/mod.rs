//! What a command shows. Data goes through [`Stdout`], and all else to standard error.
//!
//! Colour comes from `console::style`, which is plain unless the stream is a terminal and
//! `NO_COLOR` is unset.

mod clock;
mod log;
mod progress;
mod rows;
mod stderr;
mod stdout;
mod table;
mod text;

pub(crate) use clock::{age, duration};
pub(crate) use log::{mute_log, start_log};
pub(crate) use progress::Progress;
pub(crate) use rows::{Columns, Rows, report};
pub(crate) use stderr::{confirm, error, note, set_quiet, styled_note, warning};
pub(crate) use stdout::Stdout;
pub(crate) use table::Table;
pub(crate) use text::{counted, list, safe, safe_json, thousands, time};

//! Frames for people to read. `tap`, `--trace`, `decode` and `learn` all show them through
//! [`Printer`].

pub(crate) mod bytes;
pub(crate) mod diagram;
pub(crate) mod expand;
pub(crate) mod names;
mod passage;
mod printer;
pub(crate) mod recording;
mod sightings;
mod summary;
pub(crate) mod trace;
mod tree;
mod view;

pub(crate) use passage::{Passage, TrafficEvent, now_us};
pub(crate) use printer::{Printer, Sink};
pub(crate) use summary::errors;
pub(crate) use tree::WIDTH;
pub(crate) use view::{Detail, View};

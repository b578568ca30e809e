//! `--trace`: the command's own traffic, on standard error.

use std::sync::{Mutex, MutexGuard, PoisonError};

use klamm::{ClientBuilder, FrameEvent};

use super::{Detail, Passage, Printer, Sink, TrafficEvent, View, now_us};
use crate::ui;

/// One for all of the command's clients.
static PRINTER: Mutex<Option<Printer>> = Mutex::new(None);

pub(crate) fn attach(builder: ClientBuilder, detail: Detail) -> ClientBuilder {
    printer().get_or_insert_with(|| Printer::new(View::default(), detail, Sink::Stderr));
    builder.on_frame(show)
}

/// Shows the requests that the command has ended without a reply to.
pub(crate) fn finish() {
    if let Some(mut printer) = printer().take() {
        let _ = printer.finish();
    }
}

fn show(event: &FrameEvent) {
    let (time_us, frame) = (now_us(), event.parse());
    match (frame, &mut *printer()) {
        (Ok(frame), Some(printer)) => {
            let passage = Passage::new(frame).at(time_us).on(event.connection, event.broker, None);
            // Writing to standard error does not fail.
            let _ = printer.see(TrafficEvent::Frame(passage));
        }
        (Err(error), _) => ui::warning(format_args!("a frame from {}: {error}", event.broker)),
        (Ok(_), None) => {}
    }
}

fn printer() -> MutexGuard<'static, Option<Printer>> {
    PRINTER.lock().unwrap_or_else(PoisonError::into_inner)
}

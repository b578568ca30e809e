//! Progress on standard error, when that is a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::stderr::{BARS, is_quiet};
use super::text::safe;

/// A bar or a counter, which leaves the screen when it is dropped.
pub(crate) struct Progress(ProgressBar);

impl Progress {
    /// A bar towards `total`, or a running count where there is none.
    pub(crate) fn new(label: impl Into<String>, total: Option<u64>) -> Self {
        let template = match total {
            Some(_) => "{msg} {bar:40.cyan/dim} {human_pos}/{human_len}, {eta} left",
            None => "{spinner:.cyan} {msg} {human_pos} ({elapsed})",
        };
        Self::show(label.into(), total, template)
    }

    /// For a wait with nothing to count.
    pub(crate) fn spinner(label: impl Into<String>) -> Self {
        Self::show(label.into(), None, "{spinner:.cyan} {msg} ({elapsed})")
    }

    pub(crate) fn hidden() -> Self {
        Self(ProgressBar::hidden())
    }

    fn show(label: String, total: Option<u64>, template: &str) -> Self {
        if BARS.is_hidden() || is_quiet() {
            return Self::hidden();
        }
        let bar = BARS
            .add(total.map_or_else(ProgressBar::no_length, ProgressBar::new))
            .with_style(ProgressStyle::with_template(template).expect("the template is valid"))
            .with_message(safe(&label).into_owned())
            .with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(100));
        Self(bar)
    }

    /// This reads the clock, so call it for each batch and not for each record.
    pub(crate) fn advance(&self, steps: u64) {
        self.0.inc(steps);
    }
}

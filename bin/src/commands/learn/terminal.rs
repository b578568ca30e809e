//! A lesson on standard output, as text or as JSON.

use console::{Style, style};
use serde_json::json;

use super::beat::{Beat, LogExcerpt};
use crate::failure::Result;
use crate::stored::BatchPrinter;
use crate::traffic::{Printer, Sink, TrafficEvent, View, bytes};
use crate::ui::{Stdout, Table, safe};

/// Narrower than the frames' lines, to be easy to read.
const PROSE_WIDTH: usize = 88;

pub(super) struct Terminal {
    json: bool,
    out: Stdout,
    frames: Printer,
}

impl Terminal {
    pub(super) fn new(json: bool) -> Self {
        let view = View::of_lesson();
        let detail = view.detail(json);
        let frames = Printer::new(view, detail, Sink::Stdout(Stdout::new()));
        Self { json, out: Stdout::new(), frames }
    }

    pub(super) fn see(&mut self, event: TrafficEvent) -> Result {
        self.frames.see(event)?;
        self.frames.flush()
    }

    pub(super) fn hear(&mut self, beat: &Beat) -> Result {
        if !self.json && !matches!(beat, Beat::Question(_)) {
            self.out.line("")?;
        }
        let plain = Style::new();
        match beat {
            Beat::Log(log) => self.log(log)?,
            _ if self.json => self.out.json(&json!(beat))?,
            Beat::Question(question) => {
                self.prose(&question.text, &Style::new().bold())?;
                self.prose(&question.origin(), &plain.dim())?;
            }
            Beat::Say { text } => self.prose(text, &plain)?,
            Beat::Bytes { labels } => {
                bytes::rows(labels).iter().try_for_each(|row| self.out.line(row))?;
            }
            Beat::Table { header, rows } => {
                let mut table = Table::new(&Vec::from_iter(header.iter().map(String::as_str)));
                for row in rows {
                    table.row(&Vec::from_iter(row.iter().map(|cell| cell as _)));
                }
                table.print(&mut self.out)?;
            }
            Beat::Answer(answer) => {
                self.prose(&format!("Answer: {}", answer.text), &plain.green())?;
                self.out.line(format_args!("\n{}", answer.pointer()))?;
            }
        }
        self.out.flush()
    }

    fn prose(&mut self, text: &str, style: &Style) -> Result {
        let mut line = String::new();
        for word in safe(text).split_inclusive(' ') {
            if line.len() + word.trim_end().len() > PROSE_WIDTH {
                self.out.line(style.apply_to(std::mem::take(&mut line).trim_end()))?;
            }
            line += word;
        }
        self.out.line(style.apply_to(line))
    }

    fn log(&mut self, log: &LogExcerpt) -> Result {
        let LogExcerpt { topic, partition, last_stable, high_watermark: end, .. } = log;
        if !self.json {
            let heading = format!(
                "{topic}-{partition}: last stable offset {last_stable}, high watermark {end}"
            );
            self.out.line(style(heading).bold())?;
        }
        let mut printer =
            BatchPrinter::new(&mut self.out, self.json, topic, Some(*partition), 0..*end);
        for (batch, fate) in log.stored()?.fates() {
            printer.print(batch, fate)?;
        }
        printer.finish(*end).map(drop)
    }
}

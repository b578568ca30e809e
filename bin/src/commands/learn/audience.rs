//! Where a lesson goes: to standard output, and if asked for, to a page and a recording.

use std::path::{Path, PathBuf};

use anyhow::Context;
use serde_json::json;

use super::beat::Beat;
use super::terminal::Terminal;
use crate::failure::Result;
use crate::html::Page;
use crate::traffic::recording::RecordingWriter;
use crate::traffic::{Printer, TrafficEvent, View};

const UNRECORDED: &str = "cannot write the recording";

pub(super) struct Audience {
    terminal: Terminal,
    /// A lesson's page is small, so it is drawn whether or not it will be written.
    page: Page,
    drawing: Printer,
    html: Option<PathBuf>,
    recorder: Option<RecordingWriter>,
}

impl Audience {
    pub(super) fn new(json: bool, html: Option<PathBuf>) -> Self {
        let (terminal, drawing) = (Terminal::new(json), Printer::drawing(View::of_lesson()));
        Self { terminal, page: Page::new("", ""), drawing, html, recorder: None }
    }

    pub(super) fn record_to(&mut self, path: &Path) -> Result {
        let created = RecordingWriter::create(path);
        self.recorder = Some(created.with_context(|| format!("cannot write {}", path.display()))?);
        Ok(())
    }

    pub(super) fn see(&mut self, event: TrafficEvent) -> Result {
        if let Some(recorder) = &mut self.recorder {
            recorder.write(&event).context(UNRECORDED)?;
        }
        self.drawing.see(event.clone())?;
        self.page.arrows(self.drawing.take_diagram().arrows);
        self.terminal.see(event)
    }

    pub(super) fn hear(&mut self, beat: &Beat) -> Result {
        if let Some(recorder) = &mut self.recorder {
            recorder.write_other(&json!(beat)).context(UNRECORDED)?;
        }
        self.terminal.hear(beat)?;
        let page = &mut self.page;
        match beat {
            Beat::Question(question) => *page = Page::new(&question.text, &question.origin()),
            Beat::Say { text } => page.prose(text),
            Beat::Bytes { labels } => page.bytes(labels),
            Beat::Table { header, rows } => page.table(header, rows),
            Beat::Log(log) => {
                let mut flags = vec![("high watermark", log.high_watermark)];
                if log.last_stable < log.high_watermark {
                    flags.push(("last stable offset", log.last_stable));
                }
                page.strip(&format!("{}-{}", log.topic, log.partition), &log.stored()?, &flags);
            }
            Beat::Answer(answer) => page.conclude(&[&answer.text, &answer.pointer()]),
        }
        Ok(())
    }

    /// Writes the page, if one was asked for.
    pub(super) fn finish(&self) -> Result {
        self.html.as_deref().map_or(Ok(()), |path| self.page.write(path))
    }
}

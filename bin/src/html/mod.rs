//! One self-contained web page, with no script. Its templates escape all that is put into them.

mod bytes;
mod sequence;
mod strip;

use std::path::Path;

use anyhow::Context;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::failure::Result;
use crate::stored::Pieced;
use crate::traffic::bytes::ByteRun;
use crate::traffic::diagram::Arrow;
use crate::ui::{self, safe};
use sequence::Lanes;

/// Even markup that got past the escaping could neither run nor load anything.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub(crate) struct Page {
    title: String,
    subtitle: String,
    parts: Vec<Part>,
    footer: Markup,
}

enum Part {
    /// Where it starts and ends is known only when all lanes are.
    Arrow(Arrow),
    Block(Markup),
}

impl Page {
    pub(crate) fn new(title: &str, subtitle: &str) -> Self {
        let (title, subtitle) = (safe(title).into(), safe(subtitle).into());
        Self { title, subtitle, parts: Vec::new(), footer: html! {} }
    }

    pub(crate) fn arrows(&mut self, arrows: Vec<Arrow>) {
        self.parts.extend(arrows.into_iter().map(Part::Arrow));
    }

    pub(crate) fn prose(&mut self, text: &str) {
        self.parts.push(Part::Block(html! { p.prose { (with_code(text)) } }));
    }

    pub(crate) fn bytes(&mut self, runs: &[ByteRun]) {
        self.parts.push(Part::Block(html! { figure { (bytes::table(runs)) } }));
    }

    /// Each flag stands before the offset that it names.
    pub(crate) fn strip(&mut self, caption: &str, partition: &Pieced, flags: &[(&str, i64)]) {
        self.parts.push(Part::Block(strip::draw(caption, partition, flags)));
    }

    pub(crate) fn table(&mut self, header: &[String], rows: &[Vec<String>]) {
        self.parts.push(Part::Block(html! {
            figure { table.facts {
                tr { @for cell in header { th { (safe(cell)) } } }
                @for row in rows { tr { @for cell in row { td { (safe(cell)) } } } }
            } }
        }));
    }

    pub(crate) fn conclude(&mut self, paragraphs: &[&str]) {
        self.footer = html! { footer { @for text in paragraphs { p { (with_code(text)) } } } };
    }

    pub(crate) fn write(&self, path: &Path) -> Result {
        std::fs::write(path, self.render().into_string())
            .with_context(|| format!("cannot write {}", path.display()))?;
        ui::note(format_args!("Wrote {}.", path.display()));
        Ok(())
    }

    fn render(&self) -> Markup {
        let lanes = Lanes::of(self.parts.iter().filter_map(|part| match part {
            Part::Arrow(arrow) => Some(arrow),
            Part::Block(_) => None,
        }));
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    title { (self.title) }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body style={ "--lanes:" (lanes.count()) } {
                    header {
                        h1 { (self.title) }
                        p { (self.subtitle) " Click an arrow or a batch to see its bytes." }
                    }
                    main {
                        (lanes.heads())
                        @for part in &self.parts {
                            @match part {
                                Part::Arrow(arrow) => (lanes.draw(arrow)),
                                Part::Block(block) => (block),
                            }
                        }
                    }
                    (self.footer)
                }
            }
        }
    }
}

/// Sets what stands between backticks as code.
fn with_code(text: &str) -> Markup {
    html! {
        @for (index, part) in safe(text).split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

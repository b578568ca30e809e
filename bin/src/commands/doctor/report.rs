//! What the doctor finds, and how that is shown.

use std::collections::BTreeMap;

use console::Style;
use klamm::{Properties, TopicPartition};
use serde_json::{Map, Value, json};

use crate::failure::{Exit, Result, message};
use crate::ui::{self, Stdout};

const LABEL_WIDTH: usize = 9;
const TEXT_WIDTH: usize = 99 - LABEL_WIDTH;

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Ok,
    Note,
    Advice,
    Problem,
}

#[must_use]
pub(super) struct Finding {
    level: Level,
    check: &'static str,
    summary: String,
    details: Vec<String>,
    command: Option<String>,
    facts: Map<String, Value>,
}

impl Finding {
    pub(super) fn ok(check: &'static str, summary: String) -> Self {
        let (details, facts) = (Vec::new(), Map::new());
        Self { level: Level::Ok, check, summary, details, command: None, facts }
    }

    pub(super) fn note(check: &'static str, summary: String) -> Self {
        Self { level: Level::Note, ..Self::ok(check, summary) }
    }

    pub(super) fn advice(check: &'static str, summary: String) -> Self {
        Self { level: Level::Advice, ..Self::ok(check, summary) }
    }

    pub(super) fn problem(check: &'static str, summary: String) -> Self {
        Self { level: Level::Problem, ..Self::ok(check, summary) }
    }

    /// Adds a paragraph.
    pub(super) fn explain(mut self, detail: impl Into<String>) -> Self {
        self.details.push(detail.into());
        self
    }

    /// Names the settings to change, the likeliest first, each as it stands. One that the client does
    /// not have is the broker's.
    pub(super) fn blame(mut self, properties: &Properties, names: &[&str]) -> Self {
        let effective = properties.effective();
        for name in names {
            let found = effective.iter().find(|it| it.setting().name() == *name);
            self = self.explain(match found.map(|it| (it.value(), it.origin())) {
                Some((Some(value), Some(origin))) => format!("Setting: {name}={value} ({origin})"),
                Some((Some(value), None)) => format!("Setting: {name}={value} (default)"),
                Some((None, _)) => format!("Setting: {name} (not given)"),
                None => format!("Setting: {name} (on the broker)"),
            });
        }
        self.fact("settings", names)
    }

    pub(super) fn command(self, command: Option<String>) -> Self {
        Self { command, ..self }
    }

    /// Adds a key to the JSON.
    pub(super) fn fact(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.facts.insert(key.to_owned(), value.into());
        self
    }

    pub(super) fn about(self, name: &TopicPartition) -> Self {
        self.fact("topic", name.topic()).fact("partition", name.partition())
    }
}

/// Prints findings as they come.
pub(super) struct Report {
    out: Stdout,
    json: bool,
    problems: u64,
}

impl Report {
    pub(super) fn new(json: bool) -> Self {
        Self { out: Stdout::new(), json, problems: 0 }
    }

    pub(super) fn add(&mut self, finding: Finding) -> Result {
        self.problems += u64::from(finding.level == Level::Problem);
        match self.print(finding) {
            // The exit code must still tell whether there is a problem.
            Err(error) if matches!(error.downcast_ref(), Some(Exit::OutputClosed)) => Ok(()),
            printed => printed,
        }
    }

    fn print(&mut self, finding: Finding) -> Result {
        let Finding { level, check, summary, details, command, facts } = finding;
        let (label, style) = match level {
            Level::Ok => ("ok", Style::new().green()),
            Level::Note => ("note", Style::new().cyan()),
            Level::Advice => ("advice", Style::new().yellow()),
            Level::Problem => ("problem", Style::new().red().bold()),
        };
        if self.json {
            let mut object = json!({ "level": label, "check": check, "summary": summary });
            facts.into_iter().for_each(|(key, value)| object[key] = value);
            (object["details"], object["command"]) = (details.into(), command.into());
            self.out.json(&object)?;
            return self.out.flush();
        }
        let mut label = style.apply_to(label);
        for line in [summary].iter().chain(&details).flat_map(|text| wrap(&ui::safe(text))) {
            self.out.line(format_args!("{label:LABEL_WIDTH$}{line}"))?;
            label = Style::new().apply_to("");
        }
        if let Some(command) = command {
            let command = console::style(ui::safe(&command)).bold();
            self.out.line(format_args!("{label:LABEL_WIDTH$}  {command}"))?;
        }
        self.out.flush()
    }

    /// Makes a finding of a check that could not be made.
    pub(super) fn or_else(
        &mut self,
        outcome: Result,
        describe: impl Fn(String) -> Finding,
    ) -> Result {
        match outcome {
            Err(error) if !error.is::<Exit>() => self.add(describe(message(&error))),
            outcome => outcome,
        }
    }

    /// Makes one problem of the partitions that could not be looked at, and gives the others.
    pub(super) fn successes<T>(
        &mut self,
        results: BTreeMap<TopicPartition, klamm::Result<T>>,
    ) -> Result<BTreeMap<TopicPartition, T>> {
        let mut errors = results.values().filter_map(|result| result.as_ref().err());
        if let Some(first) = errors.next() {
            let finding = Finding::problem("cluster", first.to_string());
            self.add(match errors.count() as u64 {
                0 => finding,
                more => finding.explain(format!(
                    "{} could not be looked at.",
                    ui::counted(more, "more partition")
                )),
            })?;
        }
        Ok(results.into_iter().filter_map(|(name, result)| Some((name, result.ok()?))).collect())
    }

    pub(super) fn finish(self) -> Result {
        if self.problems == 0 {
            ui::note("no problem found");
            return Ok(());
        }
        ui::note(format_args!("{} found", ui::counted(self.problems, "problem")));
        Err(Exit::Reported.into())
    }
}

/// Breaks only at spaces, so that a name can be searched for and copied.
fn wrap(text: &str) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < TEXT_WIDTH => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

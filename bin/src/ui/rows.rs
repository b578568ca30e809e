//! Results that are a table for people and JSON for programs.

use std::time::Duration;

use serde_json::Value;

use super::{Stdout, Table, duration, list, note, styled_note, time};
use crate::failure::Result;

/// Each column's heading and key.
pub(crate) type Columns = &'static [(&'static str, &'static str)];

/// JSON objects, of which a table shows some keys. Each is made as it is printed, as there may be a million.
pub(crate) struct Rows<I> {
    columns: Columns,
    objects: I,
}

impl<I: IntoIterator<Item = Value>> Rows<I> {
    pub(crate) fn new(columns: Columns, objects: I) -> Self {
        Self { columns, objects }
    }

    /// Prints and flushes. With no rows, people get `if_none` on standard error.
    pub(crate) fn print(self, json: bool, if_none: &str) -> Result {
        let (mut out, mut objects) = (Stdout::new(), self.objects.into_iter().peekable());
        if json {
            objects.try_for_each(|object| out.json(&object))?;
            return out.flush();
        }
        if objects.peek().is_none() {
            note(if_none);
            return Ok(());
        }
        table(self.columns, objects).print(&mut out)
    }

    /// For a person, when standard output is for a program.
    pub(crate) fn print_on_stderr(self) {
        table(self.columns, self.objects).lines().for_each(|line| styled_note(&line));
    }
}

fn table(columns: Columns, objects: impl IntoIterator<Item = Value>) -> Table {
    let mut table = Table::new(&Vec::from_iter(columns.iter().map(|column| column.0)));
    for object in objects {
        let cells = Vec::from_iter(columns.iter().map(|(_, key)| cell(key, &object[key])));
        table.row(&Vec::from_iter(cells.iter().map(|cell| cell as _)));
    }
    table
}

/// Tells of a change: as an object with `-J`, and otherwise in words on standard error.
pub(crate) fn report(json: bool, object: Value, words: &str) -> Result {
    Rows::new(&[], json.then_some(object)).print(json, words)
}

/// A key that ends in `_ts` holds a time, and one that ends in `_ms` a length of time.
fn cell(key: &str, value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) if text.is_empty() => "-".to_owned(),
        Value::String(text) => text.clone(),
        Value::Array(items) => list(items.iter().map(|item| cell(key, item))),
        _ if key.ends_with("_ts") => time(value.as_i64().unwrap_or(-1)),
        _ if key.ends_with("_ms") => duration(Duration::from_millis(value.as_u64().unwrap_or(0))),
        Value::Bool(flag) => if *flag { "yes" } else { "no" }.to_owned(),
        other => other.to_string(),
    }
}

//! Results that are a table for people and JSON for programs.

use serde_json::Value;

use super::{Stdout, Table, list, note, time};
use crate::failure::Result;

/// JSON objects, of which a table shows some keys.
pub(crate) struct Rows {
    /// Each column's heading and key.
    columns: &'static [(&'static str, &'static str)],
    objects: Vec<Value>,
}

impl Rows {
    pub(crate) fn new(
        columns: &'static [(&'static str, &'static str)],
        objects: impl IntoIterator<Item = Value>,
    ) -> Self {
        Self { columns, objects: objects.into_iter().collect() }
    }

    /// Prints and flushes. With no rows, people get `if_none` on standard error.
    pub(crate) fn print(&self, json: bool, if_none: &str) -> Result {
        let mut out = Stdout::new();
        if json {
            self.objects.iter().try_for_each(|object| out.json(object))?;
            return out.flush();
        }
        if self.objects.is_empty() {
            note(if_none);
            return Ok(());
        }
        let mut table = Table::new(&Vec::from_iter(self.columns.iter().map(|column| column.0)));
        for object in &self.objects {
            let cells = Vec::from_iter(self.columns.iter().map(|(_, key)| cell(key, &object[key])));
            table.row(&Vec::from_iter(cells.iter().map(|cell| cell as _)));
        }
        table.print(&mut out)
    }
}

/// Tells of a change: as an object with `-J`, and otherwise in words on standard error.
pub(crate) fn report(json: bool, object: Value, words: &str) -> Result {
    Rows::new(&[], json.then_some(object)).print(json, words)
}

/// A key that ends in `_ts` holds a time.
fn cell(key: &str, value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) if text.is_empty() => "-".to_owned(),
        Value::String(text) => text.clone(),
        Value::Array(items) => list(items.iter().map(|item| cell(key, item))),
        _ if key.ends_with("_ts") => time(value.as_i64().unwrap_or(-1)),
        other => other.to_string(),
    }
}

//! A message with all its fields, as indented text.

use console::measure_text_width;
use klamm::ErrorCode;
use klamm::wire::Value;
use klamm_proxy::json::to_json;

use crate::ui::safe;

/// The columns that output is laid out for.
pub(crate) const WIDTH: usize = 100;

/// Adds a line for each field of a struct. An array or a struct that fits on its line stays there.
pub(super) fn fields(value: &Value, indent: usize, lines: &mut Vec<String>) {
    let Value::Struct(fields) = value else { return };
    for (name, value) in fields {
        part(format!("{:indent$}{name}:", ""), name, value, indent, lines);
    }
}

fn part(lead: String, name: &str, value: &Value, indent: usize, lines: &mut Vec<String>) {
    let line = format!("{lead} {}", inline(name, value));
    match value {
        _ if measure_text_width(&line) <= WIDTH => lines.push(line),
        Value::Array(elements) => {
            lines.push(lead);
            for element in elements {
                part(format!("{:indent$}  -", ""), "", element, indent + 2, lines);
            }
        }
        Value::Struct(_) if name.is_empty() => {
            // An element's first field shares the line with its dash.
            let first = lines.len();
            fields(value, indent + 2, lines);
            if let Some(line) = lines.get_mut(first) {
                line.replace_range(..lead.len(), &lead);
            }
        }
        Value::Struct(_) => {
            lines.push(lead);
            fields(value, indent + 2, lines);
        }
        _ => lines.push(line),
    }
}

fn inline(name: &str, value: &Value) -> String {
    match value {
        Value::Int(code) if name.ends_with("ErrorCode") && *code != 0 => {
            let name = ErrorCode::new(*code as i16).name().unwrap_or("unknown");
            format!("{code} ({name})")
        }
        Value::Uuid(_) => to_json(value).as_str().unwrap_or_default().to_owned(),
        Value::String(_) | Value::Bytes(_) => {
            format!("\"{}\"", safe(value.as_bytes().unwrap_or_default()))
        }
        Value::Array(elements) => format!("[{}]", joined(elements.iter().map(|it| inline("", it)))),
        Value::Struct(fields) => {
            let each = fields.iter().map(|(name, it)| format!("{name}: {}", inline(name, it)));
            format!("{{{}}}", joined(each))
        }
        _ => format!("{value:?}"),
    }
}

/// Stops once the text is too long for any line, as it will then be laid out anew.
fn joined(parts: impl Iterator<Item = String>) -> String {
    let mut text = String::new();
    for part in parts {
        if !text.is_empty() {
            text += ", ";
        }
        text += &part;
        if measure_text_width(&text) > WIDTH {
            break;
        }
    }
    text
}

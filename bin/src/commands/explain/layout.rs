//! The fields of a message at one version.

use console::style;
use klamm::wire::{Field, FieldType, Layout, Value};
use klamm_proxy::json::to_json;
use serde_json::{Value as Json, json};

use crate::failure::{Result, usage};
use crate::ui::{Stdout, Table};

/// The version that was asked for, or the newest.
pub(super) fn version(layout: &Layout, asked: Option<i16>) -> Result<i16> {
    match asked.unwrap_or(*layout.versions().end()) {
        version if layout.versions().contains(&version) => Ok(version),
        version => Err(usage(format!(
            "{} has no version {version}, only {}",
            layout.name(),
            versions(layout)
        ))),
    }
}

pub(super) fn versions(layout: &Layout) -> String {
    span(*layout.versions().start(), *layout.versions().end())
}

pub(super) fn print(layout: &Layout, version: i16, out: &mut Stdout) -> Result {
    let encoding =
        if layout.is_flexible(version) { ": compact lengths, tagged fields" } else { "" };
    out.line(format_args!("{} v{version}{encoding}", style(layout.name()).bold()))?;
    if present(layout.fields(), version).next().is_none() {
        return out.line("It has no fields.");
    }
    let mut table = Table::new(&["FIELD", "TYPE", "VERSIONS", "NOTES"]);
    add_rows(layout.fields(), layout, version, 0, &mut table);
    table.print(out)
}

pub(super) fn as_json(layout: &Layout, version: i16) -> Json {
    json!({
        "name": layout.name(),
        "version": version,
        "flexible": layout.is_flexible(version),
        "fields": fields_as_json(layout.fields(), version),
    })
}

fn add_rows(fields: &[Field], layout: &Layout, version: i16, depth: usize, table: &mut Table) {
    for field in present(fields, version) {
        let (first, last) = field.versions().into_inner();
        let first = first.max(*layout.versions().start());
        let versions =
            if last >= *layout.versions().end() { format!("{first}+") } else { span(first, last) };
        let notes = [
            field.tag().map(|tag| format!("tag {tag}")),
            field.is_nullable(version).then(|| "nullable".to_owned()),
            unusual_default(field, version).map(|default| format!("default {default:?}")),
        ];
        let notes = notes.into_iter().flatten().collect::<Vec<_>>().join(", ");
        let name = format!("{}{}", "  ".repeat(depth), field.name());
        table.row(&[&name, &type_name(field), &versions, &notes]);
        add_rows(field.fields(), layout, version, depth + 1, table);
    }
}

fn fields_as_json(fields: &[Field], version: i16) -> Json {
    let each = present(fields, version).map(|field| {
        let mut json = json!({
            "name": field.name(),
            "type": type_name(field),
            "nullable": field.is_nullable(version),
            "tag": field.tag(),
            "default": to_json(&field.default_value(version)),
        });
        if matches!(field.field_type(), FieldType::Struct(_)) {
            json["fields"] = fields_as_json(field.fields(), version);
        }
        json
    });
    each.collect()
}

/// In their order on the wire, where tagged fields come last.
fn present(fields: &[Field], version: i16) -> impl Iterator<Item = &Field> {
    let mut fields: Vec<_> = fields.iter().filter(|it| it.versions().contains(&version)).collect();
    fields.sort_by_key(|field| field.tag());
    fields.into_iter()
}

fn unusual_default(field: &Field, version: i16) -> Option<Value> {
    let default = field.default_value(version);
    matches!(default, Value::Null | Value::Bool(true) | Value::Int(..=-1 | 1..)).then_some(default)
}

fn type_name(field: &Field) -> String {
    format!("{}{}", if field.is_array() { "[]" } else { "" }, field.field_type())
}

fn span(first: i16, last: i16) -> String {
    if first == last { first.to_string() } else { format!("{first}-{last}") }
}

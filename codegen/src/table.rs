//! Turns message definitions into the Rust source of the layout table.

use std::fmt::Write;

use serde_json::Value as Json;

use crate::Result;

pub(crate) fn write(clients: &[Json], records: [(&str, &[Json]); 3]) -> Result<String> {
    let mut out =
        "use super::schema::{Api, FieldType::*, Layout, MAX, api, field, layout};\n".to_owned();

    out += "\npub(super) static APIS: &[Api] = &[\n";
    for (request, response) in pairs(clients, "request", "response")? {
        let name = text(request, "name")?.trim_end_matches("Request");
        let (key, request, response) = (&request["apiKey"], layout(request)?, layout(response)?);
        writeln!(out, "api({key}, {name:?}, {request}, {response}),")?;
    }

    out += "];\n\npub(super) static DATA: &[Layout] = &[\n";
    for message in of_type(clients, "header").chain(of_type(clients, "data")) {
        writeln!(out, "{},", layout(message)?)?;
    }

    for (name, messages) in records {
        writeln!(out, "];\n\npub(super) static {name}: &[(i16, Layout, Layout)] = &[")?;
        for (key, value) in pairs(messages, "coordinator-key", "coordinator-value")? {
            writeln!(out, "({}, {}, {}),", key["apiKey"], layout(key)?, layout(value)?)?;
        }
    }
    Ok(out + "];\n")
}

fn of_type<'a>(messages: &'a [Json], wanted: &'a str) -> impl Iterator<Item = &'a Json> {
    messages.iter().filter(move |message| message["type"] == wanted)
}

/// Each message of the first type, with the one of the second type that shares its key.
fn pairs<'a>(
    all: &'a [Json],
    first: &'a str,
    second: &'a str,
) -> Result<Vec<(&'a Json, &'a Json)>> {
    let pair = |message: &'a Json| {
        let other = of_type(all, second).find(|other| other["apiKey"] == message["apiKey"]);
        Ok((message, other.ok_or_else(|| format!("{} has no {second}", message["name"]))?))
    };
    of_type(all, first).map(pair).collect()
}

fn layout(message: &Json) -> Result<String> {
    let name = text(message, "name")?;
    let versions = range(text(message, "validVersions")?);
    let first_flexible = match text(message, "flexibleVersions")? {
        "none" => "MAX",
        open => open.trim_end_matches('+'),
    };
    let fields = fields(message, message, 1).map_err(|error| format!("{name}: {error}"))?;
    Ok(format!("layout({name:?}, {versions}, {first_flexible}, {fields})"))
}

fn fields(parent: &Json, message: &Json, depth: usize) -> Result<String> {
    let mut out = "&[\n".to_owned();
    for each in parent["fields"].as_array().ok_or("a struct has no fields")? {
        writeln!(out, "{}{},", "  ".repeat(depth), field(each, message, depth)?)?;
    }
    Ok(format!("{out}{}]", "  ".repeat(depth - 1)))
}

fn field(field: &Json, message: &Json, depth: usize) -> Result<String> {
    let name = text(field, "name")?;
    let declared = text(field, "type")?;
    let element = declared.trim_start_matches("[]");
    let kind = if element.starts_with(char::is_lowercase) {
        element[..1].to_uppercase() + &element[1..]
    } else {
        let mut shared = message["commonStructs"].as_array().into_iter().flatten();
        let definition = shared.find(|shared| shared["name"] == element).unwrap_or(field);
        format!("Struct({})", fields(definition, message, depth + 1)?)
    };
    let versions = text(field, "versions").or_else(|_| text(field, "taggedVersions"))?;

    let mut out = format!("field({name:?}, {}, {kind})", range(versions));
    if element != declared {
        out += ".array()";
    }
    if let Some(nullable) = field["nullableVersions"].as_str() {
        write!(out, ".nullable({})", range(nullable))?;
    }
    if let Some(tagged) = field["taggedVersions"].as_str() {
        if tagged != versions {
            return Err(format!("{name} is tagged in only some of its versions").into());
        }
        write!(out, ".tagged({})", field["tag"])?;
    }
    match field["flexibleVersions"].as_str() {
        None => {}
        Some("none") => out += ".never_compact()",
        Some(_) => return Err(format!("{name} has flexible versions of its own").into()),
    }
    Ok(out + &default(&field["default"]).map_err(|error| format!("{name}'s default: {error}"))?)
}

fn default(default: &Json) -> Result<String> {
    let written = default.as_str().map_or_else(|| default.to_string(), str::to_owned);
    let number: i64 = match written.as_str() {
        _ if default.is_null() => 0,
        "null" => return Ok(".or_null()".to_owned()),
        "" | "false" => 0,
        "true" => 1,
        number => match number.strip_prefix("0x") {
            Some(hex) => i64::from_str_radix(hex, 16)?,
            None => number.parse()?,
        },
    };
    Ok(if number == 0 { String::new() } else { format!(".or({number})") })
}

/// `3+`, `0-7` or `2` as its first and last version.
fn range(versions: &str) -> String {
    let (first, last) = match versions.strip_suffix('+') {
        Some(first) => (first, "MAX"),
        None => versions.split_once('-').unwrap_or((versions, versions)),
    };
    format!("{first}, {last}")
}

fn text<'a>(object: &'a Json, key: &str) -> Result<&'a str> {
    Ok(object[key].as_str().ok_or_else(|| format!("{} has no {key}", object["name"]))?)
}

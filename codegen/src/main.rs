//! Writes the layout table and the error codes of the library from Apache Kafka's jars.
//!
//! Run `cargo run -p klamm-codegen -- FOLDER_OF_JARS`. It needs `java` and `unzip`.

mod table;

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value as Json;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    let jars = std::env::args_os().nth(1).ok_or("usage: klamm-codegen FOLDER_OF_JARS")?;
    let jars = PathBuf::from(jars);
    let release = release(&jars)?;
    let read = |artifact: &str| definitions(&jars.join(format!("{artifact}-{release}.jar")));
    let table = table::write(
        &read("kafka-clients")?,
        [
            ("GROUP_RECORDS", &read("kafka-group-coordinator")?),
            ("TRANSACTION_RECORDS", &read("kafka-transaction-coordinator")?),
            ("SHARE_RECORDS", &read("kafka-share-coordinator")?),
        ],
    )?;

    let library = Path::new(env!("CARGO_MANIFEST_DIR")).join("../client/src");
    for (file, source, text) in [
        ("wire/layout/table.rs", "message definitions", table),
        ("error/codes.rs", "error codes", error_codes(&jars)?),
    ] {
        // The mark is split, or tools would take this file for a generated one.
        let mark = concat!("@", "generated");
        let head = format!("// {mark} from the {source} of Apache Kafka {release}. Do not edit.");
        fs::write(library.join(file), format!("{head}\n\n{text}"))?;
    }
    Ok(())
}

fn release(jars: &Path) -> Result<String> {
    let entries = fs::read_dir(jars).map_err(|error| format!("{}: {error}", jars.display()))?;
    let release = entries.flatten().find_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        Some(name.strip_prefix("kafka-clients-")?.strip_suffix(".jar")?.to_owned())
    });
    Ok(release.ok_or_else(|| format!("{} holds no kafka-clients jar", jars.display()))?)
}

/// The definitions in a jar that still have a version, ordered by key and name.
fn definitions(jar: &Path) -> Result<Vec<Json>> {
    let text = output(Command::new("unzip").arg("-p").arg(jar).arg("common/message/*.json"))?;
    let text: String = text.lines().map(without_comment).collect();
    let mut all: Vec<Json> =
        serde_json::Deserializer::from_str(&text).into_iter().collect::<serde_json::Result<_>>()?;
    all.retain(|message| message["validVersions"] != "none");
    all.sort_by_key(|message| (message["apiKey"].as_i64(), message["name"].to_string()));
    Ok(all)
}

fn without_comment(line: &str) -> &str {
    let outside_strings =
        |at: &usize| line[..*at].replace("\\\"", "").matches('"').count().is_multiple_of(2);
    let start = line.match_indices("//").map(|(at, _)| at).find(outside_strings);
    &line[..start.unwrap_or(line.len())]
}

fn error_codes(jars: &Path) -> Result<String> {
    let class = "org.apache.kafka.common.protocol.Errors";
    let html = output(Command::new("java").arg("-cp").arg(jars.join("*")).arg(class))?;
    let mut text = "error_codes! {\n".to_owned();
    for row in html.lines().filter_map(|line| line.strip_prefix("<tr><td>")) {
        let [name, number, retriable, ..] = row.split("</td><td>").collect::<Vec<_>>()[..] else {
            return Err(format!("cannot read the error code in {row}").into());
        };
        writeln!(text, "    {name} = {number}, retriable: {};", retriable.to_lowercase())?;
    }
    Ok(text + "}\n")
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.output().map_err(|error| format!("{command:?}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

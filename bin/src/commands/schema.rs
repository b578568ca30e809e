//! `klamm schema`

use std::path::{Path, PathBuf};

use anyhow::Context;
use klamm::schema::{Schema, SchemaFormat, SchemaRegistry};
use serde_json::{Value, json};

use crate::failure::{Result, usage};
use crate::globals::Globals;
use crate::records::{RegistryFlag, SubjectVersion};
use crate::ui::{self, Rows, Stdout};

const EXAMPLES: &str = "\
Examples:
  klamm schema list -r http://localhost:8081
  klamm schema show orders-value:2 -F client.properties
  klamm schema register orders-value order.avsc --reference shop.Money=money:1";

/// List, show and register the schemas of a Schema Registry
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct SchemaArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    registry: RegistryFlag,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the subjects, or the versions of one
    List {
        /// The subject whose versions to list
        subject: Option<String>,
    },
    /// Print a schema's text
    Show {
        /// The latest version, unless one is named
        #[arg(value_name = "SUBJECT[:VERSION]")]
        subject: SubjectVersion,
    },
    /// Add a file to a subject as its next version, unless the subject has it
    Register {
        /// The subject, such as orders-value
        subject: String,
        /// The schema
        file: PathBuf,
        /// The schema's language [default: by the file's name, .avsc, .proto or .json]
        #[arg(long, alias = "type", ignore_case = true)]
        format: Option<Format>,
        /// Where the registry has a type, an import or a $ref that the schema names; repeatable
        #[arg(long = "reference", value_name = "NAME=SUBJECT[:VERSION]", value_parser = reference)]
        references: Vec<(String, SubjectVersion)>,
    },
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Format {
    Avro,
    Protobuf,
    Json,
}

fn reference(text: &str) -> Result<(String, SubjectVersion)> {
    let (name, subject) = text.rsplit_once('=').context("expected NAME=SUBJECT[:VERSION]")?;
    Ok((name.to_owned(), subject.parse()?))
}

impl SchemaArgs {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        let registry = self.registry.registry(globals)?;
        match self.action {
            Action::List { subject: None } => {
                let mut subjects = registry.subjects().await?;
                subjects.sort();
                let rows = subjects.iter().map(|subject| json!({ "subject": subject }));
                Rows::new(&[("SUBJECT", "subject")], rows)
                    .print(globals.json, "There are no subjects.")
            }
            Action::List { subject: Some(subject) } => {
                let mut rows = Vec::new();
                for version in registry.versions(&subject).await? {
                    rows.push(describe(&registry, &subject, Some(version)).await?);
                }
                let columns = &[("VERSION", "version"), ("ID", "id"), ("FORMAT", "format")];
                Rows::new(columns, rows).print(globals.json, "It has no versions.")
            }
            Action::Show { subject: SubjectVersion { subject, version } } => {
                let (found, mut out) =
                    (describe(&registry, &subject, version).await?, Stdout::new());
                if globals.json {
                    out.json(&found)?;
                } else {
                    ui::note(format_args!(
                        "{subject}, version {}, id {}",
                        found["version"], found["id"]
                    ));
                    let text = found["schema"].as_str().unwrap_or_default();
                    text.lines()
                        .try_for_each(|line| out.data(line.as_bytes()).and(out.raw(b"\n")))?;
                }
                out.flush()
            }
            Action::Register { subject, file, format, references } => {
                let format = format_of(&file, format)?;
                let text =
                    std::fs::read_to_string(&file).with_context(|| file.display().to_string())?;
                let mut schema = Schema::new(format, text.replace("\r\n", "\n"));
                for (name, SubjectVersion { subject, version }) in references {
                    let version = registry.version(&subject, version).await?.version;
                    schema = schema.reference(name, subject, version);
                }
                let id = registry.register(&subject, &schema).await?;
                let words = format!("{subject} has this schema, with the id {id}");
                ui::report(globals.json, json!({ "subject": subject, "id": id }), &words)
            }
        }
    }
}

fn format_of(file: &Path, given: Option<Format>) -> Result<SchemaFormat> {
    let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
    Ok(match (given, extension.to_str()) {
        (Some(Format::Avro), _) | (None, Some("avsc")) => SchemaFormat::Avro,
        (Some(Format::Protobuf), _) | (None, Some("proto")) => SchemaFormat::Protobuf,
        (Some(Format::Json), _) | (None, Some("json")) => SchemaFormat::Json,
        _ => return Err(usage("the file's name does not tell its format; add --format")),
    })
}

async fn describe(registry: &SchemaRegistry, subject: &str, version: Option<u32>) -> Result<Value> {
    let found = registry.version(subject, version).await?;
    let references = found.schema.references.iter();
    let references = references
        .map(|it| json!({ "name": it.name, "subject": it.subject, "version": it.version }));
    Ok(json!({
        "subject": subject,
        "version": found.version,
        "id": found.id,
        "format": found.schema.format.to_string(),
        "references": Vec::from_iter(references),
        "schema": found.schema.text,
    }))
}

//! JSON Schema, by the crate boon.

use boon::{Compiler, Draft, SchemaIndex, Schemas, SchemeUrlLoader};
use serde_json::Value;

use super::Outcome;

/// What a relative `$ref` is resolved against, in a schema that has no `$id`.
const BASE: &str = "https://registry.invalid/";

pub(super) struct Validator {
    pub(super) title: Option<String>,
    /// Reading needs no validator, so a schema that boon refuses fails only when it is written with.
    compiled: Result<(Schemas, SchemaIndex), String>,
}

impl Validator {
    pub(super) fn new(text: &str, references: Vec<(String, String)>) -> Outcome<Self> {
        let root: Value = serde_json::from_str(text)?;
        let title = root["title"].as_str().map(str::to_owned);
        let compiled = compile(root, references);
        Ok(Self {
            title,
            compiled: compiled.map_err(|it| format!("the schema is invalid: {it:#}")),
        })
    }

    pub(super) fn write(&self, value: &Value, output: &mut Vec<u8>) -> Outcome {
        let (schemas, root) = self.compiled.as_ref().map_err(String::as_str)?;
        schemas.validate(value, *root).map_err(|error| {
            let causes = error.causes.iter().map(|cause| cause.to_string().replace('\n', " "));
            format!("it is not valid under its schema: {}", Vec::from_iter(causes).join("; "))
        })?;
        Ok(serde_json::to_writer(output, value)?)
    }
}

fn compile(
    root: Value,
    references: Vec<(String, String)>,
) -> Result<(Schemas, SchemaIndex), Box<dyn std::error::Error>> {
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    compiler.set_default_draft(Draft::V7);
    // The default loader would let a schema read files.
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    let id = root["$id"].as_str().filter(|id| id.contains("://"));
    let folder = id.and_then(|id| Some(&id[..=id.rfind('/')?])).unwrap_or(BASE).to_owned();
    for (name, text) in references {
        let url = if name.contains(':') { name } else { format!("{folder}{name}") };
        compiler.add_resource(&url, serde_json::from_str(&text)?)?;
    }
    compiler.add_resource(BASE, root)?;
    let root = compiler.compile(BASE, &mut schemas)?;
    Ok((schemas, root))
}

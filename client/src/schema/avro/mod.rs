//! Avro. The crate serde_avro_fast parses schemas, and reads and writes Rust's types. It knows nothing
//! of defaults and aliases, so resolving one schema to another is here, and so is plain JSON.

mod input;
mod json;
mod resolve;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use serde_avro_fast::de::read::SliceRead;
use serde_avro_fast::de::{DeserializerConfig, DeserializerState};
use serde_avro_fast::schema::{Name, SchemaMut};
use serde_avro_fast::ser::SerializerConfig;
use serde_core::Serialize;
use serde_core::de::DeserializeOwned;
use serde_json::Value;

use super::Outcome;

/// Of records, arrays, maps and unions in one another.
const MOST_NESTING: usize = 128;
/// Nulls and empty records take no bytes, so only a limit keeps a payload from claiming billions.
const MOST_EMPTY_ITEMS: usize = 10_000;

pub(in crate::schema) struct AvroSchema {
    frozen: serde_avro_fast::Schema,
    nodes: SchemaMut,
    /// The JSON of each named type, by its full name.
    definitions: HashMap<String, Value>,
    /// Of the text and its references. Two schemas with the same need no resolving.
    fingerprint: u64,
}

impl AvroSchema {
    pub(in crate::schema) fn new(text: &str, references: Vec<(String, String)>) -> Outcome<Self> {
        let others = references.iter().map(|(_, text)| text.as_str());
        let nodes = SchemaMut::from_schemata(text, others.clone())?;
        let (frozen, mut definitions) = (nodes.clone().freeze()?, HashMap::new());
        for text in others.chain([text]) {
            collect_definitions(&serde_json::from_str(text)?, "", &mut definitions);
        }
        // Avro's own fingerprint leaves out logical types, and so a decimal's scale.
        let mut hasher = std::hash::DefaultHasher::new();
        std::hash::Hash::hash(&format!("{:?}", nodes.nodes()), &mut hasher);
        Ok(Self { frozen, nodes, definitions, fingerprint: std::hash::Hasher::finish(&hasher) })
    }

    pub(in crate::schema) fn name(&self) -> Option<&str> {
        self.nodes.root().type_.name().map(Name::fully_qualified_name)
    }

    #[inline]
    pub(in crate::schema) fn deserialize<T: DeserializeOwned>(&self, payload: &[u8]) -> Outcome<T> {
        let mut config = DeserializerConfig::new(&self.frozen);
        (config.max_seq_size, config.allowed_depth) =
            (payload.len() + MOST_EMPTY_ITEMS, MOST_NESTING);
        let mut state = DeserializerState::with_config(SliceRead::new(payload), config);
        T::deserialize(state.deserializer()).map_err(|cause| {
            format!("it does not fit its Avro schema, or the type: {cause}").into()
        })
    }

    pub(in crate::schema) fn serialize(
        &self,
        value: &(impl Serialize + ?Sized),
        output: &mut Vec<u8>,
    ) -> Outcome {
        let mut config = SerializerConfig::new(&self.frozen);
        serde_avro_fast::to_datum(value, output, config.allow_slow_sequence_to_bytes())?;
        Ok(())
    }

    fn definition(&self, name: &Name) -> &Value {
        self.definitions.get(name.fully_qualified_name()).unwrap_or(&Value::Null)
    }
}

fn collect_definitions(schema: &Value, namespace: &str, all: &mut HashMap<String, Value>) {
    let is_named = matches!(schema["type"].as_str(), Some("record" | "error" | "enum" | "fixed"));
    match (schema, schema["name"].as_str().filter(|_| is_named)) {
        (Value::Array(variants), _) => {
            variants.iter().for_each(|variant| collect_definitions(variant, namespace, all));
        }
        (_, Some(name)) => {
            let own = schema["namespace"].as_str().unwrap_or(namespace);
            let (namespace, name) = name.rsplit_once('.').unwrap_or((own, name));
            for field in schema["fields"].as_array().into_iter().flatten() {
                collect_definitions(&field["type"], namespace, all);
            }
            all.insert(
                format!("{namespace}.{name}").trim_start_matches('.').into(),
                schema.clone(),
            );
        }
        (Value::Object(_), None) => {
            for key in ["type", "items", "values"] {
                collect_definitions(&schema[key], namespace, all);
            }
        }
        _ => {}
    }
}

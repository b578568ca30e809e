//! A schema as text, the way a registry holds it.

use std::fmt;

/// The language of a schema.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SchemaFormat {
    /// Apache Avro.
    Avro,
    /// Protocol Buffers.
    Protobuf,
    /// JSON Schema.
    Json,
}

/// The registry's name for it: `AVRO`, `PROTOBUF` or `JSON`.
impl fmt::Display for SchemaFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Avro => "AVRO",
            Self::Protobuf => "PROTOBUF",
            Self::Json => "JSON",
        })
    }
}

/// A schema's text, and the other schemas that it names.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Schema {
    /// Its language.
    pub format: SchemaFormat,
    /// What its file holds.
    pub text: String,
    /// Where the registry has the schemas that it names.
    pub references: Vec<SchemaReference>,
}

impl Schema {
    /// A schema that names no other.
    pub fn new(format: SchemaFormat, text: impl Into<String>) -> Self {
        let text = text.into().trim_start_matches('\u{feff}').to_owned();
        Self { format, text, references: Vec::new() }
    }

    /// Says which version of which subject a name in the text stands for. The name is a full type name
    /// in Avro, an imported file in Protobuf, and a `$ref` in JSON Schema.
    pub fn reference(
        mut self,
        name: impl Into<String>,
        subject: impl Into<String>,
        version: u32,
    ) -> Self {
        self.references.push(SchemaReference {
            name: name.into(),
            subject: subject.into(),
            version,
        });
        self
    }
}

/// One schema's use of another; see [`Schema::reference`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SchemaReference {
    /// What the text calls it.
    pub name: String,
    /// The subject that holds it.
    pub subject: String,
    /// Its version there.
    pub version: u32,
}

/// One version of a subject.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RegisteredSchema {
    /// Its number within the subject, from 1.
    pub version: u32,
    /// The id that records name it by.
    pub id: u32,
    /// The schema itself.
    pub schema: Schema,
    pub(super) guid: Option<uuid::Uuid>,
}

//! A schema that is parsed, together with those that it names.

use std::sync::Arc;

use super::Outcome;
use super::definition::{Schema, SchemaFormat};

pub(super) enum Compiled {
    #[cfg(feature = "avro")]
    Avro(super::avro::AvroSchema),
    #[cfg(feature = "protobuf")]
    Protobuf(super::protobuf::ProtobufSchema),
    #[cfg(feature = "json-schema")]
    Json(super::json::Validator),
    /// Its format's cargo feature is off.
    Absent(SchemaFormat),
}

impl Compiled {
    #[allow(unreachable_patterns, unused_variables, reason = "it depends on the features")]
    pub(super) fn new(schema: &Schema, references: Vec<(String, String)>) -> Outcome<Arc<Self>> {
        let text = &schema.text;
        Ok(Arc::new(match schema.format {
            #[cfg(feature = "avro")]
            SchemaFormat::Avro => Self::Avro(super::avro::AvroSchema::new(text, references)?),
            #[cfg(feature = "protobuf")]
            SchemaFormat::Protobuf => {
                Self::Protobuf(super::protobuf::ProtobufSchema::new(text, references)?)
            }
            #[cfg(feature = "json-schema")]
            SchemaFormat::Json => Self::Json(super::json::Validator::new(text, references)?),
            format => Self::Absent(format),
        }))
    }

    /// The name that the record strategies put in a subject.
    pub(super) fn record_name(&self) -> Option<String> {
        match self {
            #[cfg(feature = "avro")]
            Self::Avro(schema) => schema.name().map(str::to_owned),
            #[cfg(feature = "protobuf")]
            Self::Protobuf(schema) => schema.first_message(),
            #[cfg(feature = "json-schema")]
            Self::Json(schema) => schema.title.clone(),
            Self::Absent(_) => None,
        }
    }

    /// For a codec that cannot use it.
    #[cold]
    pub(super) fn refuse<T>(&self) -> Outcome<T> {
        let format = match self {
            #[cfg(feature = "avro")]
            Self::Avro(_) => SchemaFormat::Avro,
            #[cfg(feature = "protobuf")]
            Self::Protobuf(_) => SchemaFormat::Protobuf,
            #[cfg(feature = "json-schema")]
            Self::Json(_) => SchemaFormat::Json,
            Self::Absent(format) => {
                return Err(format!("its schema is {format}, whose cargo feature is off").into());
            }
        };
        Err(format!("its schema is {format}, and the codec is for another format").into())
    }
}

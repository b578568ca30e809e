//! Which Rust types a codec of each format reads and writes.

#[cfg(any(feature = "avro", feature = "json-schema"))]
use serde_core::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::Outcome;
use super::codec::SchemaCodec;
use super::compiled::Compiled;
use super::frame::Frame;
use super::registry::SchemaRegistry;
use crate::codec::{Decoder, Encoder, Field, FieldWriter};

/// The format of [`SchemaRegistry::avro`].
#[cfg(feature = "avro")]
#[derive(Debug)]
pub enum Avro {}

/// The format of [`SchemaRegistry::protobuf`].
#[cfg(feature = "protobuf")]
#[derive(Debug)]
pub enum Protobuf {}

/// The format of [`SchemaRegistry::json_schema`].
#[cfg(feature = "json-schema")]
#[derive(Debug)]
pub enum JsonSchema {}

/// The format of [`SchemaRegistry::any_format`].
#[derive(Debug)]
pub enum AnyFormat {}

impl SchemaRegistry {
    /// A codec for Avro, and types with serde's `Serialize` and `Deserialize`.
    #[cfg(feature = "avro")]
    pub fn avro(&self) -> SchemaCodec<Avro> {
        SchemaCodec::new(self)
    }

    /// A codec for Protobuf, and types with `Message` and `Name` of prost 0.14. `prost-build` makes the
    /// latter with `enable_type_names`. A record that holds a message of another name is an error.
    #[cfg(feature = "protobuf")]
    pub fn protobuf(&self) -> SchemaCodec<Protobuf> {
        SchemaCodec::new(self)
    }

    /// A codec for JSON Schema, and types with serde's `Serialize` and `Deserialize`. What it writes
    /// must be valid under the schema, and what it reads must fit the type.
    #[cfg(feature = "json-schema")]
    pub fn json_schema(&self) -> SchemaCodec<JsonSchema> {
        SchemaCodec::new(self)
    }

    /// A codec between `serde_json::Value` and whichever format a schema has, for programs that know no
    /// types in advance.
    pub fn any_format(&self) -> SchemaCodec<AnyFormat> {
        SchemaCodec::new(self)
    }
}

#[cfg(feature = "avro")]
impl<T: DeserializeOwned> Decoder<T> for SchemaCodec<Avro> {
    #[inline]
    async fn decode(&self, field: Field<'_>) -> Outcome<T> {
        let frame = Frame::read(field)?;
        let (writer, reader) = (self.registry.schema(frame.id).await?, self.own_schema().await?);
        match (&**writer, reader) {
            (Compiled::Avro(writer), None) => writer.deserialize(frame.payload),
            (Compiled::Avro(writer), Some(Compiled::Avro(reader))) => {
                reader.deserialize(&reader.resolve(writer, frame.payload)?)
            }
            (Compiled::Avro(_), Some(other)) | (other, _) => other.refuse(),
        }
    }
}

#[cfg(feature = "avro")]
impl<T: Serialize + Sync + ?Sized> Encoder<T> for SchemaCodec<Avro> {
    async fn encode(&self, value: &T, field: &mut FieldWriter<'_>) -> Outcome {
        let writing = self.writing_schema(field, None).await?;
        let Compiled::Avro(schema) = &*writing.schema else { return writing.schema.refuse() };
        writing.name_in(field, &[]);
        schema.serialize(value, field.bytes())
    }
}

#[cfg(feature = "protobuf")]
impl<T: prost::Message + prost::Name + Default> Decoder<T> for SchemaCodec<Protobuf> {
    async fn decode(&self, field: Field<'_>) -> Outcome<T> {
        let mut frame = Frame::read(field)?;
        let writer = self.registry.schema(frame.id).await?;
        let Compiled::Protobuf(schema) = &**writer else { return writer.refuse() };
        let (found, expected) = (schema.take_message_name(&mut frame)?, T::full_name());
        if found != expected {
            return Err(format!("it is a {found}, and not a {expected}").into());
        }
        Ok(T::decode(frame.payload)?)
    }
}

#[cfg(feature = "protobuf")]
impl<T: prost::Message + prost::Name> Encoder<T> for SchemaCodec<Protobuf> {
    async fn encode(&self, value: &T, field: &mut FieldWriter<'_>) -> Outcome {
        let name = T::full_name();
        let writing = self.writing_schema(field, Some(&name)).await?;
        let Compiled::Protobuf(schema) = &*writing.schema else { return writing.schema.refuse() };
        writing.name_in(field, schema.indexes_of(&name)?);
        Ok(value.encode(field.bytes())?)
    }
}

#[cfg(feature = "json-schema")]
impl<T: DeserializeOwned> Decoder<T> for SchemaCodec<JsonSchema> {
    async fn decode(&self, field: Field<'_>) -> Outcome<T> {
        let frame = Frame::read(field)?;
        match &**self.registry.schema(frame.id).await? {
            Compiled::Json(_) => Ok(serde_json::from_slice(frame.payload)?),
            other => other.refuse(),
        }
    }
}

#[cfg(feature = "json-schema")]
impl<T: Serialize + Sync + ?Sized> Encoder<T> for SchemaCodec<JsonSchema> {
    async fn encode(&self, value: &T, field: &mut FieldWriter<'_>) -> Outcome {
        let writing = self.writing_schema(field, None).await?;
        let Compiled::Json(schema) = &*writing.schema else { return writing.schema.refuse() };
        writing.name_in(field, &[]);
        schema.write(&serde_json::to_value(value)?, field.bytes())
    }
}

impl SchemaCodec<AnyFormat> {
    /// The full name of the Protobuf message to write. Default: the first in the schema.
    pub fn message(self, name: impl Into<String>) -> Self {
        self.with_message(name.into())
    }
}

impl Decoder<Value> for SchemaCodec<AnyFormat> {
    async fn decode(&self, field: Field<'_>) -> Outcome<Value> {
        let frame = Frame::read(field)?;
        match &**self.registry.schema(frame.id).await? {
            #[cfg(feature = "avro")]
            Compiled::Avro(schema) => schema.read_json(frame.payload),
            #[cfg(feature = "protobuf")]
            Compiled::Protobuf(schema) => schema.read_json(frame),
            #[cfg(feature = "json-schema")]
            Compiled::Json(_) => Ok(serde_json::from_slice(frame.payload)?),
            absent => absent.refuse(),
        }
    }
}

impl Encoder<Value> for SchemaCodec<AnyFormat> {
    async fn encode(&self, value: &Value, field: &mut FieldWriter<'_>) -> Outcome {
        let writing = self.writing_schema(field, self.message_name()).await?;
        match &*writing.schema {
            #[cfg(feature = "avro")]
            Compiled::Avro(schema) => {
                writing.name_in(field, &[]);
                schema.write_json(value, field.bytes())
            }
            #[cfg(feature = "protobuf")]
            Compiled::Protobuf(schema) => {
                let name = self.message_name().map(str::to_owned).or(schema.first_message());
                let name = name.ok_or("the schema has no message")?;
                writing.name_in(field, schema.indexes_of(&name)?);
                schema.write_json(&name, value, field.bytes())
            }
            #[cfg(feature = "json-schema")]
            Compiled::Json(schema) => {
                writing.name_in(field, &[]);
                schema.write(value, field.bytes())
            }
            absent => absent.refuse(),
        }
    }
}

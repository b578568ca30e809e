//! Protobuf: the messages of a schema by their indexes, and JSON by the crate prost-reflect.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;
use prost_reflect::prost_types::{DescriptorProto, FileDescriptorProto};
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, SerializeOptions};
use protox::file::{File, FileResolver, GoogleFileResolver};
use serde_json::Value;

use super::Outcome;
use super::frame::Frame;
use crate::primitive::{put_varint, take_varint};

const ROOT: &str = "the-schema.proto";
/// The parser recurses, and has no limit of its own.
const MOST_NESTING: usize = 64;

/// Confluent's registry knows these imports without a reference.
const BUILT_IN: [(&str, &str); 2] = [
    (
        "confluent/meta.proto",
        r#"syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }"#,
    ),
    (
        "confluent/type/decimal.proto",
        r#"syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"#,
    ),
];

pub(super) struct ProtobufSchema {
    /// Each message's full name, by its indexes as a record has them.
    names: HashMap<Vec<u8>, String>,
    indexes: HashMap<String, Vec<u8>>,
    /// Only JSON needs it, so generated types work even if an import is missing.
    pool: Result<DescriptorPool, String>,
}

struct Files(HashMap<String, File>);

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let built_in = BUILT_IN.iter().find(|(known, _)| *known == name);
        match (GoogleFileResolver::new().open_file(name), self.0.get(name), built_in) {
            (Err(_), Some(file), _) => Ok(file.clone()),
            (Err(_), None, Some((_, text))) => File::from_source(name, text),
            (google, ..) => google,
        }
    }
}

fn parse(name: &str, text: &str) -> Outcome<File> {
    // Some clients register a serialized descriptor, which not every registry turns into text.
    if let Ok(bytes) = BASE64_STANDARD.decode(text) {
        let file = FileDescriptorProto::decode(&bytes[..])?;
        let file = FileDescriptorProto { name: Some(name.into()), ..file };
        return Ok(File::from_file_descriptor_proto(file));
    }
    let mut depths = text.bytes().scan(0_usize, |depth, byte| {
        *depth = (*depth + usize::from(byte == b'{')).saturating_sub(usize::from(byte == b'}'));
        Some(*depth)
    });
    if depths.any(|depth| depth > MOST_NESTING) {
        return Err(format!("it is nested over {MOST_NESTING} levels deep").into());
    }
    File::from_source(name, text).map_err(|error| format!("{error:?}").into())
}

fn encode_indexes(path: &[i64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let path = if path == [0] { &[] } else { path };
    [path.len() as i64].iter().chain(path).for_each(|number| put_varint(&mut bytes, *number));
    bytes
}

impl ProtobufSchema {
    pub(super) fn new(text: &str, references: Vec<(String, String)>) -> Outcome<Self> {
        let root = parse(ROOT, text)?;
        let link = || {
            let mut files = HashMap::from([(ROOT.to_owned(), root.clone())]);
            for (name, text) in &references {
                files.insert(name.clone(), parse(name, text).map_err(|it| it.to_string())?);
            }
            let mut compiler = protox::Compiler::with_file_resolver(Files(files));
            compiler.open_file(ROOT).map_err(|error| format!("the schema is invalid: {error}"))?;
            Ok(compiler.descriptor_pool())
        };
        let mut schema = Self { names: HashMap::new(), indexes: HashMap::new(), pool: link() };
        let file = root.file_descriptor_proto();
        // Confluent's Java client counts the messages in the registered text, which has those for the
        // entries of maps only if it was made from a descriptor. Its other clients always count them.
        let is_descriptor = root.source().is_none();
        for counts_entries in [is_descriptor, !is_descriptor] {
            schema.add(&file.message_type, counts_entries, file.package(), &[]);
        }
        Ok(schema)
    }

    /// What is known already stays.
    fn add(
        &mut self,
        messages: &[DescriptorProto],
        counts_entries: bool,
        scope: &str,
        path: &[i64],
    ) {
        let is_entry = |it: &DescriptorProto| it.options.as_ref().is_some_and(|it| it.map_entry());
        for (index, message) in
            (0..).zip(messages.iter().filter(|it| counts_entries || !is_entry(it)))
        {
            let name = format!("{scope}.{}", message.name()).trim_start_matches('.').to_owned();
            let path = [path, &[index]].concat();
            self.add(&message.nested_type, counts_entries, &name, &path);
            self.names.entry(encode_indexes(&path)).or_insert(name.clone());
            self.indexes.entry(name).or_insert(encode_indexes(&path));
        }
    }

    pub(super) fn first_message(&self) -> Option<String> {
        self.names.get(&encode_indexes(&[0])).cloned()
    }

    pub(super) fn indexes_of(&self, name: &str) -> Outcome<&[u8]> {
        Ok(self.indexes.get(name).ok_or_else(|| format!("the schema has no message {name}"))?)
    }

    /// Leaves the frame's payload at the message.
    pub(super) fn take_message_name(&self, frame: &mut Frame<'_>) -> Outcome<&str> {
        let input = frame.rest_of_header.as_mut().unwrap_or(&mut frame.payload);
        let start = *input;
        let count = take_varint(input).filter(|count| (0..=MOST_NESTING as i64).contains(count));
        count
            .and_then(|count| (0..count).try_for_each(|_| take_varint(input).map(drop)))
            .ok_or("its message indexes are cut short or too many")?;
        let indexes = match &start[..start.len() - input.len()] {
            // The first message, written out in full.
            [2, 0] => &[0],
            indexes => indexes,
        };
        Ok(self.names.get(indexes).ok_or("its indexes name no message of its schema")?)
    }

    fn message(&self, name: &str) -> Outcome<MessageDescriptor> {
        let message = self.pool.as_ref().map_err(String::as_str)?.get_message_by_name(name);
        Ok(message.ok_or_else(|| format!("the schema has no message {name}"))?)
    }

    pub(super) fn read_json(&self, mut frame: Frame<'_>) -> Outcome<Value> {
        let descriptor = self.message(self.take_message_name(&mut frame)?)?;
        let options = SerializeOptions::new().use_proto_field_name(true).skip_default_fields(false);
        let message = DynamicMessage::decode(descriptor, frame.payload)?;
        Ok(message.serialize_with_options(serde_json::value::Serializer, &options)?)
    }

    pub(super) fn write_json(&self, name: &str, value: &Value, output: &mut Vec<u8>) -> Outcome {
        Ok(DynamicMessage::deserialize(self.message(name)?, value)?.encode(output)?)
    }
}

//! Keys and values behind a Schema Registry, as JSON.

use std::str::FromStr;

use anyhow::ensure;
use klamm::codec::{Decoder, Field};
use klamm::schema::{AnyFormat, SchemaCodec, SchemaRegistry, SubjectStrategy};
use klamm::{ErrorKind, Headers, Record, TopicPartition};
use serde_json::Value;

use super::RecordFields;
use crate::failure::{Result, usage};
use crate::globals::Globals;
use crate::ui::{self, counted};

const URL: &str = "schema.registry.url";
/// Further undecodable records are only counted.
const MOST_REPORTED: u64 = 10;

#[derive(clap::Args)]
#[command(next_help_heading = "Schemas")]
pub(crate) struct RegistryFlag {
    /// The Schema Registry. Its login and TLS settings have Confluent's names
    #[arg(short = 'r', long = "schema-registry", value_name = "URL", global = true)]
    url: Option<String>,
}

impl RegistryFlag {
    pub(crate) fn registry(&self, globals: &Globals) -> Result<SchemaRegistry> {
        let mut properties = globals.properties()?.clone();
        if let Some(url) = &self.url {
            properties.set(URL, url, "-r");
        }
        Ok(SchemaRegistry::from_properties(&properties)?)
    }
}

/// For commands that print records.
#[derive(clap::Args)]
#[command(next_help_heading = "Schemas")]
#[command(mut_arg("url", |it| it.help("Show keys and values that name a schema of this registry as JSON")))]
pub(crate) struct DecodingFlags {
    #[command(flatten)]
    registry: RegistryFlag,
    /// Decode keys, values or both, whatever their schema's format. It also works with schema.registry.url
    #[arg(short = 's', long = "decode", value_name = "PART")]
    parts: Vec<Part>,
}

/// In kcat's spelling.
#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
enum Part {
    #[value(name = "avro")]
    Both,
    #[value(name = "key=avro", alias = "key")]
    Key,
    #[value(name = "value=avro", alias = "value")]
    Value,
}

impl DecodingFlags {
    /// `None` if bytes are to stay as they are.
    pub(crate) fn decoding(&self, globals: &Globals) -> Result<Option<Decoding>> {
        if self.registry.url.is_none() && self.parts.is_empty() {
            return Ok(None);
        }
        let has = |part| {
            self.parts.is_empty() || self.parts.iter().any(|it| [part, Part::Both].contains(it))
        };
        let codec = self.registry.registry(globals)?.any_format();
        Ok(Some(Decoding { codec, keys: has(Part::Key), values: has(Part::Value), failures: 0 }))
    }
}

/// The JSON texts that stand for a record's bytes.
#[derive(Default)]
pub(crate) struct Decoded {
    pub(crate) key: Option<Vec<u8>>,
    pub(crate) value: Option<Vec<u8>>,
}

impl Decoded {
    #[inline]
    pub(crate) fn in_place_of<'a>(&'a self, stored: RecordFields<'a>) -> RecordFields<'a> {
        let (key, value) = (self.key.as_deref(), self.value.as_deref());
        let is_json = [key.is_some(), value.is_some()];
        RecordFields { key: key.or(stored.key), value: value.or(stored.value), is_json, ..stored }
    }
}

pub(crate) struct Decoding {
    codec: SchemaCodec<AnyFormat>,
    keys: bool,
    values: bool,
    failures: u64,
}

impl Decoding {
    /// Fails only if the registry does. What cannot be decoded is reported, and stays as it is.
    pub(crate) async fn decode(
        &mut self,
        place: (&TopicPartition, i64),
        (key, value): (Option<&[u8]>, Option<&[u8]>),
        headers: Headers<'_>,
    ) -> Result<Decoded> {
        let key = key.filter(|_| self.keys).map(|it| Field::key(place.0.topic(), it, headers));
        let value =
            value.filter(|_| self.values).map(|it| Field::value(place.0.topic(), it, headers));
        Ok(Decoded { key: self.json(place, key).await?, value: self.json(place, value).await? })
    }

    async fn json(
        &mut self,
        (name, offset): (&TopicPartition, i64),
        field: Option<Field<'_>>,
    ) -> Result<Option<Vec<u8>>> {
        let Some(field) = field.filter(|field| klamm::schema::is_framed(*field)) else {
            return Ok(None);
        };
        let cause = match self.codec.decode(field).await {
            Ok(json) => return Ok(Some(serde_json::to_vec(&json)?)),
            Err(cause) => cause,
        };
        match cause.downcast_ref::<klamm::Error>() {
            Some(error) if error.kind() == ErrorKind::SchemaRegistry => {
                return Err(error.clone().into());
            }
            _ => self.failures += 1,
        }
        if self.failures <= MOST_REPORTED {
            let noun = if field.is_key() { "key" } else { "value" };
            ui::error(format_args!(
                "{name} at offset {offset}: the {noun} cannot be decoded: {cause}"
            ));
        }
        Ok(None)
    }

    pub(crate) fn finish(self) -> Result {
        let fields = counted(self.failures, "field");
        ensure!(self.failures == 0, "{fields} could not be decoded, and stayed as stored");
        Ok(())
    }
}

/// `SUBJECT[:VERSION]`
#[derive(Clone)]
pub(crate) struct SubjectVersion {
    pub(crate) subject: String,
    pub(crate) version: Option<u32>,
}

impl FromStr for SubjectVersion {
    type Err = std::convert::Infallible;

    /// A subject's own name may have colons, as in `:.context:orders-value`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (subject, version) = match text.rsplit_once(':') {
            Some((subject, "latest")) => (subject, None),
            Some((subject, number)) => {
                number.parse().map_or((text, None), |it| (subject, Some(it)))
            }
            None => (text, None),
        };
        Ok(Self { subject: subject.to_owned(), version })
    }
}

/// For commands that write records.
#[derive(clap::Args)]
#[command(next_help_heading = "Schemas")]
pub(crate) struct EncodingFlags {
    #[command(flatten)]
    registry: RegistryFlag,
    /// Read each value as JSON, and write it in this schema's format [default version: the latest]
    #[arg(long, value_name = "SUBJECT[:VERSION]")]
    value_schema: Option<SubjectVersion>,
    /// The same for each key
    #[arg(long, value_name = "SUBJECT[:VERSION]")]
    key_schema: Option<SubjectVersion>,
    /// The full name of the value's Protobuf message [default: the schema's first]
    #[arg(long, value_name = "NAME", requires = "value_schema")]
    value_message: Option<String>,
    /// The same for the key
    #[arg(long, value_name = "NAME", requires = "key_schema")]
    key_message: Option<String>,
}

impl EncodingFlags {
    /// Checks that the schemas exist. `None` if bytes are to stay as they are.
    pub(crate) async fn encoding(&self, globals: &Globals) -> Result<Option<Encoding>> {
        if self.key_schema.is_none() && self.value_schema.is_none() {
            return match self.registry.url {
                Some(_) => Err(usage("with -r, name a schema by --value-schema or --key-schema")),
                None => Ok(None),
            };
        }
        let registry = self.registry.registry(globals)?;
        let codec = async |schema: &Option<SubjectVersion>, message: &Option<String>| {
            let Some(SubjectVersion { subject, version }) = schema else { return anyhow::Ok(None) };
            let version = registry.version(subject, *version).await?.version;
            let codec = registry.any_format().subject(SubjectStrategy::Fixed(subject.clone()));
            Ok(Some(message.iter().fold(codec.version(version), SchemaCodec::message)))
        };
        let key = codec(&self.key_schema, &self.key_message).await?;
        Ok(Some(Encoding { key, value: codec(&self.value_schema, &self.value_message).await? }))
    }
}

pub(crate) struct Encoding {
    pub(crate) key: Option<SchemaCodec<AnyFormat>>,
    pub(crate) value: Option<SchemaCodec<AnyFormat>>,
}

impl Encoding {
    /// Replaces JSON texts by their encoding. A null key or value stays null.
    pub(crate) async fn encode<'a>(&self, mut record: Record<'a>) -> Result<Record<'a>> {
        if let Some((codec, text)) = self.key.as_ref().zip(record.get_key()) {
            let key = parse("key", text)?;
            record = record.encode_key(codec, &key).await?;
        }
        if let Some((codec, text)) = self.value.as_ref().zip(record.get_value()) {
            let value = parse("value", text)?;
            record = record.encode(codec, &value).await?;
        }
        Ok(record)
    }
}

fn parse(noun: &str, text: &[u8]) -> Result<Value> {
    crate::json::check_size(text)?;
    serde_json::from_slice(text)
        .map_err(|error| super::envelope::not_json(&format!("the {noun}"), error))
}

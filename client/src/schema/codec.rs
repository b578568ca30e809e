//! A codec's settings, and how it finds the schema to write with.

use std::collections::HashMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, OnceLock};

use super::Outcome;
use super::compiled::Compiled;
use super::definition::Schema;
use super::frame::{self, SchemaId};
use super::registry::SchemaRegistry;
use super::rest::{Rest, failure, is_not_found};
use crate::codec::FieldWriter;
use crate::error::{Recovery, Result};
use crate::task::lock;

/// Topics that come and go must not make a codec grow for ever.
const MOST_SUBJECTS: usize = 10_000;

/// Under which subject a codec finds the schema for a record that it writes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "SubjectNameStrategy")]
pub enum SubjectStrategy {
    /// `TOPIC-key` or `TOPIC-value`, as Confluent's `TopicNameStrategy`.
    #[default]
    Topic,
    /// The record's full name, as `RecordNameStrategy`. In JSON Schema that is the `title`.
    Record,
    /// `TOPIC-NAME`, as `TopicRecordNameStrategy`.
    TopicRecord,
    /// This subject, whatever the topic.
    Fixed(String),
}

/// An [`Encoder`](crate::codec::Encoder) and [`Decoder`](crate::codec::Decoder) for one format, from a
/// [`SchemaRegistry`]. Clones are cheap, and share what they have looked up.
///
/// It reads each record with the schema that the record names. It writes with its own
/// [`schema`](Self::schema), or else with the version that was its subject's latest when it first asked.
#[must_use]
pub struct SchemaCodec<F> {
    pub(super) registry: SchemaRegistry,
    state: Arc<CodecState>,
    format: PhantomData<fn() -> F>,
}

#[derive(Debug, Clone, Default)]
struct CodecSettings {
    schema: Option<Schema>,
    registers: bool,
    strategy: SubjectStrategy,
    version: Option<u32>,
    id_in_header: bool,
    message: Option<String>,
}

#[derive(Default)]
struct CodecState {
    settings: CodecSettings,
    own: OnceLock<Arc<Compiled>>,
    by_subject: Mutex<HashMap<String, WritingSchema>>,
}

#[derive(Clone)]
pub(super) struct WritingSchema {
    id: SchemaId,
    id_in_header: bool,
    pub(super) schema: Arc<Compiled>,
}

impl WritingSchema {
    pub(super) fn name_in(&self, field: &mut FieldWriter<'_>, indexes: &[u8]) {
        frame::write(field, self.id, indexes, self.id_in_header);
    }
}

impl<F> SchemaCodec<F> {
    pub(super) fn new(registry: &SchemaRegistry) -> Self {
        Self { registry: registry.clone(), state: Arc::default(), format: PhantomData }
    }

    fn change(self, change: impl FnOnce(&mut CodecSettings)) -> Self {
        let mut settings = self.state.settings.clone();
        change(&mut settings);
        Self { state: Arc::new(CodecState { settings, ..CodecState::default() }), ..self }
    }

    /// The application's own schema. Records are written with it, so their subject must have it. In
    /// Avro it is also the reader's schema, to which records of other versions are resolved.
    pub fn schema(self, schema: Schema) -> Self {
        self.change(|it| it.schema = Some(schema))
    }

    /// Whether that schema is added to a subject that lacks it (`auto.register.schemas`). Default: no.
    pub fn register(self, register: bool) -> Self {
        self.change(|it| it.registers = register)
    }

    /// How the subject is named. Default: by the topic. In Avro and JSON Schema, a strategy with the
    /// record's name needs a [`schema`](Self::schema).
    pub fn subject(self, strategy: SubjectStrategy) -> Self {
        self.change(|it| it.strategy = strategy)
    }

    /// The version of the subject to write with, for a codec with no schema of its own.
    pub fn version(self, version: u32) -> Self {
        self.change(|it| it.version = Some(version))
    }

    /// Whether the schema is named in the header `__key_schema_id` or `__value_schema_id`, and not in
    /// front of the payload. Default: no. Both forms are always read.
    pub fn id_in_header(self, in_header: bool) -> Self {
        self.change(|it| it.id_in_header = in_header)
    }

    pub(super) fn with_message(self, name: String) -> Self {
        self.change(|it| it.message = Some(name))
    }

    pub(super) fn message_name(&self) -> Option<&str> {
        self.state.settings.message.as_deref()
    }

    #[inline]
    pub(super) async fn own_schema(&self) -> Result<Option<&Compiled>> {
        if self.state.settings.schema.is_some() && self.state.own.get().is_none() {
            let state = self.state.clone();
            Box::pin(self.registry.ask(move |rest| state.compile_own(rest))).await?;
        }
        Ok(self.state.own.get().map(|own| &**own))
    }

    /// `name` is the record's, where its type tells it.
    pub(super) async fn writing_schema(
        &self,
        field: &FieldWriter<'_>,
        name: Option<&str>,
    ) -> Outcome<WritingSchema> {
        let (topic, part) = (field.topic(), if field.is_key() { "key" } else { "value" });
        let record_name = async || {
            let own = self.own_schema().await?.and_then(Compiled::record_name);
            let problem = "a subject with the record's name needs a codec with a named schema";
            name.map(str::to_owned).or(own).ok_or_else(|| failure(problem, Recovery::Fix))
        };
        let subject = match &self.state.settings.strategy {
            SubjectStrategy::Topic => format!("{topic}-{part}"),
            SubjectStrategy::Record => record_name().await?,
            SubjectStrategy::TopicRecord => format!("{topic}-{}", record_name().await?),
            SubjectStrategy::Fixed(subject) => subject.clone(),
        };
        if let Some(known) = lock(&self.state.by_subject).get(&subject) {
            return Ok(known.clone());
        }
        let state = self.state.clone();
        Ok(Box::pin(self.registry.ask(move |rest| state.find(rest, &subject))).await?)
    }
}

fn compile(rest: &mut Rest, schema: &Schema, whose: &str) -> Result<Arc<Compiled>> {
    Compiled::new(schema, rest.references(schema)?).map_err(|cause| {
        failure(format!("the schema of {whose} is invalid: {cause}"), Recovery::Fix)
    })
}

impl CodecState {
    fn compile_own(&self, rest: &mut Rest) -> Result<()> {
        if let (Some(schema), None) = (&self.settings.schema, self.own.get()) {
            let _ = self.own.set(compile(rest, schema, "the codec")?);
        }
        Ok(())
    }

    fn find(&self, rest: &mut Rest, subject: &str) -> Result<WritingSchema> {
        if let Some(known) = lock(&self.by_subject).get(subject) {
            return Ok(known.clone());
        }
        self.compile_own(rest)?;
        let CodecSettings { schema, registers, version, id_in_header, .. } = &self.settings;
        let ((id, guid), schema) = match schema.as_ref().zip(self.own.get()) {
            Some((text, own)) if *registers => (rest.register(subject, text)?, own.clone()),
            Some((text, own)) => {
                let found =
                    rest.look_up(subject, text).map_err(|error| match is_not_found(&error) {
                        true => {
                            error.hint("register the schema, or let the codec do it with register")
                        }
                        false => error,
                    })?;
                ((found.id, found.guid), own.clone())
            }
            None => {
                let found = rest.version(subject, *version)?;
                ((found.id, found.guid), compile(rest, &found.schema, subject)?)
            }
        };
        // An older registry has no GUIDs, and readers take an id in the header too.
        let id = guid.filter(|_| *id_in_header).map_or(SchemaId::Number(id), SchemaId::Guid);
        let writing = WritingSchema { id, id_in_header: *id_in_header, schema };
        let mut by_subject = lock(&self.by_subject);
        if by_subject.len() >= MOST_SUBJECTS {
            by_subject.clear();
        }
        by_subject.insert(subject.to_owned(), writing.clone());
        Ok(writing)
    }
}

impl<F> Clone for SchemaCodec<F> {
    fn clone(&self) -> Self {
        Self { registry: self.registry.clone(), state: self.state.clone(), format: PhantomData }
    }
}

impl<F> fmt::Debug for SchemaCodec<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.state.settings.fmt(f)
    }
}

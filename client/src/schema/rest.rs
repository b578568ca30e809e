//! The registry's REST API. All of it blocks.

use std::collections::VecDeque;

use serde_json::{Value, json};
use ureq::http::{Method, Request, Response, Uri};

use super::definition::{RegisteredSchema, Schema, SchemaFormat};
use super::frame::SchemaId;
use crate::error::{Error, ErrorKind, Recovery, Result};
use crate::net::HttpClient;

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
/// For one schema, with those of the schemas that it names.
const MOST_REFERENCES: usize = 1_000;

pub(super) struct Rest {
    pub(super) http: HttpClient,
    /// Without logins. The one that answered last comes first.
    pub(super) urls: VecDeque<String>,
    pub(super) headers: Vec<(&'static str, String)>,
}

#[derive(Debug, PartialEq)]
enum Refusal {
    /// The registry's word that it has no such subject, version or schema. Any other 404 may be that of
    /// a gateway or a wrong URL, and says nothing about a record.
    NotFound,
    Conflict,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if *self == Self::NotFound { "not found" } else { "conflict" })
    }
}

impl std::error::Error for Refusal {}

fn refusal(error: &Error) -> Option<&Refusal> {
    std::error::Error::source(error)?.downcast_ref()
}

pub(super) fn is_not_found(error: &Error) -> bool {
    refusal(error) == Some(&Refusal::NotFound)
}

pub(super) fn failure(problem: impl Into<String>, recovery: Recovery) -> Error {
    Error::new(ErrorKind::SchemaRegistry, problem).with_recovery(recovery)
}

fn subject_path(subject: &str) -> String {
    let encoded = String::from_iter(form_urlencoded::byte_serialize(subject.as_bytes()));
    format!("subjects/{}", encoded.replace('+', "%20"))
}

impl Rest {
    pub(super) fn subjects(&mut self) -> Result<Vec<String>> {
        self.call("subjects", None, |answer| serde_json::from_value(answer).ok())
    }

    pub(super) fn versions(&mut self, subject: &str) -> Result<Vec<u32>> {
        let path = format!("{}/versions", subject_path(subject));
        self.call(&path, None, |answer| serde_json::from_value(answer).ok())
    }

    pub(super) fn version(
        &mut self,
        subject: &str,
        number: Option<u32>,
    ) -> Result<RegisteredSchema> {
        // Records and references outlive the soft deletion of their version.
        let version = number.map_or("latest".into(), |number| format!("{number}?deleted=true"));
        self.call(&format!("{}/versions/{version}", subject_path(subject)), None, read_version)
    }

    pub(super) fn look_up(&mut self, subject: &str, schema: &Schema) -> Result<RegisteredSchema> {
        self.call(&subject_path(subject), Some(schema), read_version)
    }

    /// Gives the id, and the GUID if the registry has those.
    pub(super) fn register(
        &mut self,
        subject: &str,
        schema: &Schema,
    ) -> Result<(u32, Option<uuid::Uuid>)> {
        let path = format!("{}/versions", subject_path(subject));
        match self.call(&path, Some(schema), |answer| Some((number(&answer["id"])?, guid(&answer))))
        {
            // Of two requests that make a subject at once, Apicurio refuses one, even for the same schema.
            Err(error) if refusal(&error) == Some(&Refusal::Conflict) => {
                self.look_up(subject, schema).map(|found| (found.id, found.guid)).or(Err(error))
            }
            answer => answer,
        }
    }

    pub(super) fn schema(&mut self, id: SchemaId) -> Result<Schema> {
        let kind = if matches!(id, SchemaId::Number(_)) { "ids" } else { "guids" };
        self.call(&format!("schemas/{kind}/{id}"), None, |answer| read_schema(&answer))
    }

    /// The name and the text of each schema that this one needs, at any depth.
    pub(super) fn references(&mut self, schema: &Schema) -> Result<Vec<(String, String)>> {
        let (mut wanted, mut found) = (VecDeque::from(schema.references.clone()), Vec::new());
        while let Some(reference) = wanted.pop_front() {
            if found.iter().any(|(name, _)| *name == reference.name) {
                continue;
            }
            if found.len() == MOST_REFERENCES {
                let problem = format!("a schema has over {MOST_REFERENCES} references");
                return Err(failure(problem, Recovery::Fix));
            }
            let schema = self.version(&reference.subject, Some(reference.version))?.schema;
            wanted.extend(schema.references);
            found.push((reference.name, schema.text));
        }
        Ok(found)
    }

    /// Asks each URL in turn, until one gives an answer that another would give too.
    fn call<T>(
        &mut self,
        path: &str,
        schema: Option<&Schema>,
        read: impl Fn(Value) -> Option<T>,
    ) -> Result<T> {
        let mut others = self.urls.len() - 1;
        loop {
            let url = &self.urls[0];
            let answer = self.send(&format!("{url}/{path}"), schema).and_then(|answer| {
                let problem = "it does not answer as a Schema Registry does";
                read(read_answer(answer)?).ok_or_else(|| failure(problem, Recovery::Fix))
            });
            match answer {
                Err(error) if error.recovery() == Recovery::Retry && others > 0 => others -= 1,
                answer => {
                    let place = format_args!("the Schema Registry at {url}, asked for /{path}");
                    return answer.map_err(|error| error.context(place));
                }
            }
            self.urls.rotate_left(1);
        }
    }

    fn send(&self, url: &str, schema: Option<&Schema>) -> Result<Response<Vec<u8>>> {
        let request = Request::builder()
            .method(if schema.is_some() { Method::POST } else { Method::GET })
            .uri(url)
            .header("Accept", format!("{MEDIA_TYPE}, application/json"))
            .header("Content-Type", MEDIA_TYPE);
        let request = self.headers.iter().fold(request, |all, (name, it)| all.header(*name, it));
        let request = request.body(schema.map(write_schema).unwrap_or_default());
        let request = request.map_err(|cause| failure(cause.to_string(), Recovery::Fix))?;
        let lost =
            |cause: ureq::Error| failure(cause.to_string(), Recovery::Retry).with_source(cause);
        self.http.send(request).map_err(lost)
    }
}

/// The URLs without their logins, and the first login among them.
pub(super) fn split_urls(list: &str) -> Result<(VecDeque<String>, Option<String>)> {
    let (mut urls, mut login) = (VecDeque::new(), None);
    for url in list.split(',').map(str::trim).filter(|url| !url.is_empty()) {
        // As in kcat, the scheme may be left out.
        let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        let url = url.parse::<Uri>().ok().filter(|it| !it.path().contains('@'));
        let parts =
            url.as_ref().and_then(|it| Some((it.scheme_str()?, it.authority()?, it.path())));
        let Some((scheme @ ("http" | "https"), authority, path)) = parts else {
            // It is not quoted, as it may hold a password.
            return Err(Error::config(
                "schema.registry.url must be a list of http: or https: URLs",
            ));
        };
        let (user, host) = authority.as_str().rsplit_once('@').unwrap_or(("", authority.as_str()));
        let user = percent_encoding::percent_decode_str(user).decode_utf8_lossy();
        login = login.or(Some(user.into_owned()).filter(|user| !user.is_empty()));
        urls.push_back(format!("{scheme}://{host}{}", path.trim_end_matches('/')));
    }
    if urls.is_empty() {
        return Err(Error::config("a Schema Registry needs schema.registry.url"));
    }
    Ok((urls, login))
}

fn read_answer(answer: Response<Vec<u8>>) -> Result<Value> {
    let (status, body) = (answer.status(), serde_json::from_slice(answer.body()));
    let body: Value = body.unwrap_or_default();
    if status.is_success() {
        return Ok(body);
    }
    let reason = body["message"].as_str().map(|text| format!(": {text:.1000}")).unwrap_or_default();
    let is_passing = status.is_server_error() || [408, 429].contains(&status.as_u16());
    let recovery = if is_passing { Recovery::Retry } else { Recovery::Fix };
    let error = failure(format!("it answers {status}{reason}"), recovery);
    Err(match (status.as_u16(), body["error_code"].as_u64()) {
        (404, Some(40_401..=40_403)) => error.with_source(Refusal::NotFound),
        (409, _) => error.with_source(Refusal::Conflict),
        (401 | 403, _) => error.hint("see basic.auth.user.info and bearer.auth.token"),
        _ => error,
    })
}

fn number(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

fn guid(answer: &Value) -> Option<uuid::Uuid> {
    answer["guid"].as_str()?.parse().ok()
}

fn read_version(answer: Value) -> Option<RegisteredSchema> {
    let (version, id) = (number(&answer["version"])?, number(&answer["id"])?);
    Some(RegisteredSchema { version, id, schema: read_schema(&answer)?, guid: guid(&answer) })
}

fn read_schema(answer: &Value) -> Option<Schema> {
    let format = match answer["schemaType"].as_str().unwrap_or("AVRO") {
        "AVRO" => SchemaFormat::Avro,
        "PROTOBUF" => SchemaFormat::Protobuf,
        "JSON" => SchemaFormat::Json,
        _ => return None,
    };
    let mut references = answer["references"].as_array().into_iter().flatten();
    references.try_fold(Schema::new(format, answer["schema"].as_str()?), |schema, it| {
        Some(schema.reference(
            it["name"].as_str()?,
            it["subject"].as_str()?,
            number(&it["version"])?,
        ))
    })
}

fn write_schema(Schema { format, text, references }: &Schema) -> Vec<u8> {
    let references = references.iter();
    let references =
        references.map(|it| json!({"name": it.name, "subject": it.subject, "version": it.version}));
    let references = Vec::from_iter(references);
    let body = json!({"schemaType": format.to_string(), "schema": text, "references": references});
    body.to_string().into()
}

//! A registry's client: its login, its cache, and what it does while the registry is down.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::time::{Instant, sleep};

use super::Outcome;
use super::compiled::Compiled;
use super::definition::{RegisteredSchema, Schema};
use super::frame::SchemaId;
use super::rest::{Rest, failure, is_not_found, split_urls};
use crate::codec::outage::Question;
use crate::config::{Properties, RegistryConfig, RegistryLogin, Secret};
use crate::error::{Error, Recovery, Result};
use crate::net::{Expiring, HttpClient, endpoint_tokens};
use crate::task::{lock, offload};

const MOST_CACHED: usize = 1_000;
/// How long a registry that is down is left alone.
const PAUSE: Duration = Duration::from_millis(250);
/// How long an id is taken to be unknown, so that a topic of garbage does not flood the registry.
const UNKNOWN_FOR: Duration = Duration::from_secs(5);

/// A Schema Registry, from which codecs are made. Clones are cheap, and share one cache.
///
/// While the registry is down, a call keeps trying for `default.api.timeout.ms`, and then fails with the
/// kind [`SchemaRegistry`](crate::ErrorKind::SchemaRegistry). In a service's worker or a processor's
/// handler it fails at once, and the partition waits for as long as it takes. A request goes on if its
/// future is dropped.
#[derive(Clone)]
#[doc(alias = "SchemaRegistryClient")]
pub struct SchemaRegistry(Arc<Shared>);

struct Shared {
    config: RegistryConfig,
    tokens: Option<Expiring<Secret>>,
    /// Requests take turns, so that many records that need one schema cause one.
    session: Arc<tokio::sync::Mutex<Session>>,
    cache: Mutex<BTreeMap<SchemaId, Cached>>,
    /// Most programs meet only a few schemas, and these are read with no lock.
    first_known: [OnceLock<(SchemaId, Arc<Compiled>)>; 8],
}

struct Session {
    rest: Rest,
    outage: Option<(Instant, Error)>,
}

#[derive(Clone)]
enum Cached {
    Known(Arc<Compiled>),
    Unusable { problem: String, until: Instant },
}

impl SchemaRegistry {
    /// The registry at this URL, which may hold a `user:password@`. Of several with commas between
    /// them, the first that answers is used. Nothing is sent yet.
    pub fn new(url: &str) -> Result<Self> {
        Self::from_properties(Properties::new().set("schema.registry.url", url, "the URL"))
    }

    /// The registry that `schema.registry.url` names, with the login and the TLS settings that
    /// Confluent's clients would take from these properties. It blocks while it reads key stores.
    pub fn from_properties(properties: &Properties) -> Result<Self> {
        let mut config = properties.schema_registry()?;
        let (urls, login_in_url) = split_urls(&config.urls.0)?;
        if let (RegistryLogin::InUrl, Some(login)) = (&config.login, login_in_url) {
            config.login = RegistryLogin::Basic(vec![login.into()]);
        }
        config.tls = config.tls.filter(|_| urls.iter().any(|url| url.starts_with("https:")));
        let tokens = match &config.login {
            RegistryLogin::Endpoint(endpoint) => {
                let tokens = endpoint_tokens((**endpoint).clone(), &config.client)?;
                Some(Expiring::new(tokens, &config.client))
            }
            _ => None,
        };
        let http = HttpClient::with_tls(&config.client, config.tls.as_ref())?;
        let session = Session { rest: Rest { http, urls, headers: Vec::new() }, outage: None };
        let (session, cache) = (Arc::new(session.into()), Mutex::default());
        Ok(Self(Arc::new(Shared {
            config,
            tokens,
            session,
            cache,
            first_known: Default::default(),
        })))
    }

    /// The names of all subjects.
    pub async fn subjects(&self) -> Result<Vec<String>> {
        self.ask(Rest::subjects).await
    }

    /// The numbers of a subject's versions.
    pub async fn versions(&self, subject: &str) -> Result<Vec<u32>> {
        let subject = subject.to_owned();
        self.ask(move |rest| rest.versions(&subject)).await
    }

    /// One version of a subject, or with `None` the latest.
    pub async fn version(&self, subject: &str, version: Option<u32>) -> Result<RegisteredSchema> {
        let subject = subject.to_owned();
        self.ask(move |rest| rest.version(&subject, version)).await
    }

    /// Adds a schema to a subject, unless it is there already, and gives its id.
    pub async fn register(&self, subject: &str, schema: &Schema) -> Result<u32> {
        let (subject, schema) = (subject.to_owned(), schema.clone());
        self.ask(move |rest| Ok(rest.register(&subject, &schema)?.0)).await
    }

    #[inline]
    pub(super) async fn schema(&self, id: SchemaId) -> Outcome<Cow<'_, Arc<Compiled>>> {
        let mut first = self.0.first_known.iter().map_while(OnceLock::get);
        if let Some((_, schema)) = first.find(|(known, _)| *known == id) {
            return Ok(Cow::Borrowed(schema));
        }
        let cached = match self.cached(id) {
            Some(cached) => cached,
            // Boxed, to keep the future that nearly every record needs small.
            None => Box::pin(self.fetch(id)).await?,
        };
        match cached {
            Cached::Known(schema) => Ok(Cow::Owned(schema)),
            Cached::Unusable { problem, .. } => Err(problem.into()),
        }
    }

    #[inline]
    fn cached(&self, id: SchemaId) -> Option<Cached> {
        let cached = lock(&self.0.cache).get(&id).cloned();
        cached
            .filter(|it| !matches!(it, Cached::Unusable { until, .. } if *until <= Instant::now()))
    }

    async fn fetch(&self, id: SchemaId) -> Result<Cached> {
        let this = self.clone();
        self.ask(move |rest| {
            if let Some(cached) = this.cached(id) {
                return Ok(cached);
            }
            let unusable =
                |problem| Cached::Unusable { problem, until: Instant::now() + UNKNOWN_FOR };
            let found = rest.schema(id).and_then(|it| Ok((rest.references(&it)?, it)));
            let cached = match found.map(|(references, it)| Compiled::new(&it, references)) {
                Ok(Ok(schema)) => Cached::Known(schema),
                Ok(Err(cause)) => unusable(format!("its schema, {id}, cannot be read: {cause}")),
                Err(error) if is_not_found(&error) => {
                    unusable(format!("its schema, {id}, is unknown: {error}"))
                }
                Err(error) => return Err(error),
            };
            this.remember(id, cached.clone());
            Ok(cached)
        })
        .await
    }

    fn remember(&self, id: SchemaId, cached: Cached) {
        let mut cache = lock(&self.0.cache);
        if cache.len() >= MOST_CACHED {
            // Garbage must not push out the schemas that are in use.
            cache.retain(|_, it| matches!(it, Cached::Known(_)));
        }
        if cache.len() >= MOST_CACHED {
            cache.pop_first();
        }
        if let Cached::Known(schema) = &cached {
            self.0.first_known.iter().any(|place| place.set((id, schema.clone())).is_ok());
        }
        cache.insert(id, cached);
    }

    pub(super) async fn ask<T: Send + 'static>(
        &self,
        requests: impl Fn(&mut Rest) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let (question, requests) = (Question::begin(), Arc::new(requests));
        let limit = self.0.config.client.operation_timeout;
        let deadline = Instant::now() + limit;
        loop {
            let (session, shared) = (self.0.session.clone().lock_owned().await, self.0.clone());
            // A task of its own fills the cache even for callers whose time is always up first.
            let attempt = tokio::spawn(shared.attempt(session, requests.clone())).await;
            match attempt.unwrap_or_else(|cause| Err(failure(cause.to_string(), Recovery::Fix))) {
                Err(error) if error.recovery() == Recovery::Retry && question.is_none() => {
                    if deadline <= Instant::now() {
                        return Err(error.context(format!("gave up after {limit:?}")));
                    }
                    tracing::info!(%error, "retrying");
                    sleep(PAUSE).await;
                }
                result => return result,
            }
        }
    }
}

impl Shared {
    async fn attempt<T: Send + 'static>(
        self: Arc<Self>,
        mut session: tokio::sync::OwnedMutexGuard<Session>,
        requests: Arc<impl Fn(&mut Rest) -> Result<T> + Send + Sync + 'static>,
    ) -> Result<T> {
        if let Some((_, error)) = session.outage.as_ref().filter(|(at, _)| at.elapsed() < PAUSE) {
            return Err(error.clone());
        }
        let login = self.authorization().await.map_err(|cause| {
            failure(format!("logging in to the Schema Registry: {cause}"), Recovery::Retry)
        })?;
        session.rest.headers = self.config.headers.clone();
        session.rest.headers.extend(login.map(|login| ("Authorization", login)));
        offload(move || {
            // The cause may have been a certificate that is replaced by now.
            if session.outage.take().is_some()
                && let Ok(http) =
                    HttpClient::with_tls(&self.config.client, self.config.tls.as_ref())
            {
                session.rest.http = http;
            }
            let result = requests(&mut session.rest);
            let outage = result.as_ref().err().filter(|it| it.recovery() == Recovery::Retry);
            session.outage = outage.map(|error| (Instant::now(), error.clone()));
            result
        })
        .await
    }

    async fn authorization(&self) -> Result<Option<String>> {
        Ok(match (&self.config.login, &self.tokens) {
            (_, Some(tokens)) => Some(format!("Bearer {}", tokens.current().await?.0.trim())),
            (RegistryLogin::Bearer(token), _) => Some(format!("Bearer {}", token.current().await)),
            (RegistryLogin::Basic(parts), _) => {
                let mut values = Vec::new();
                for part in parts {
                    values.push(part.current().await);
                }
                Some(format!("Basic {}", BASE64_STANDARD.encode(values.join(":"))))
            }
            _ => None,
        })
    }
}

impl fmt::Debug for SchemaRegistry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SchemaRegistry").finish_non_exhaustive()
    }
}

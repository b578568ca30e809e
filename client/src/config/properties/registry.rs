//! From Confluent's keys for a Schema Registry to the typed settings.

use super::given::{Given, Line, Property};
use super::providers::PROVIDERS;
use super::value::choose;
use super::{Properties, security};
use crate::config::{ClientConfig, Configs, Rotating, Secret, Tls, TokenEndpoint};
use crate::error::{Error, Result};

const PREFIX: &str = "schema.registry.";

pub(crate) struct RegistryConfig {
    /// They may hold a password.
    pub(crate) urls: Secret,
    pub(crate) login: RegistryLogin,
    pub(crate) headers: Vec<(&'static str, String)>,
    pub(crate) tls: Option<Tls>,
    /// For its timeouts.
    pub(crate) client: ClientConfig,
}

pub(crate) enum RegistryLogin {
    /// Or none, if the URL has none.
    InUrl,
    /// The parts, which colons join.
    Basic(Vec<Rotating>),
    Bearer(Rotating),
    Endpoint(Box<TokenEndpoint>),
}

#[derive(Clone, Copy)]
enum CredentialsSource {
    Url,
    UserInfo,
    Sasl,
    StaticToken,
    Endpoint,
    SaslEndpoint,
}

impl Properties {
    pub(crate) fn schema_registry(&self) -> Result<RegistryConfig> {
        // Confluent's clients take the keys of a login with the prefix or without it.
        let own = self.lines.iter().filter_map(|line| {
            let is_own =
                ["basic.auth.", "bearer.auth.", PROVIDERS].map(|it| line.key.starts_with(it));
            let key =
                line.key.strip_prefix(PREFIX).or(is_own.contains(&true).then_some(&line.key))?;
            Some(Line { key: key.to_owned(), ..line.clone() })
        });
        let own = Given::new(&Vec::from_iter(own));
        own.all().try_for_each(Property::require_resolved)?;
        let mut configs = Configs::default();
        self.apply(&mut configs)?;
        let text = |key| own.find(key).map(|entry| entry.value.clone());
        let headers = [
            ("target-sr-cluster", "bearer.auth.logical.cluster"),
            ("Confluent-Identity-Pool-Id", "bearer.auth.identity.pool.id"),
        ];
        Ok(RegistryConfig {
            urls: Secret(text("url").unwrap_or_default()),
            login: login(&own, self.given())?,
            headers: headers.iter().filter_map(|(name, key)| Some((*name, text(key)?))).collect(),
            tls: Some(security::tls(&own)?),
            client: configs.client,
        })
    }
}

fn credentials_source(own: &Given) -> Result<CredentialsSource> {
    use CredentialsSource as S;
    let basic = [("URL", S::Url), ("USER_INFO", S::UserInfo), ("SASL_INHERIT", S::Sasl)];
    let bearer = [
        ("STATIC_TOKEN", S::StaticToken),
        ("OAUTHBEARER", S::Endpoint),
        ("SASL_OAUTHBEARER_INHERIT", S::SaslEndpoint),
    ];
    let source = |key, choices: &[_]| Some(own.find(key)?.read(|text| choose(text, choices)));
    let stated = source("bearer.auth.credentials.source", &bearer)
        .or(source("basic.auth.credentials.source", &basic));
    // Python's client needs no source to be named.
    let implied = [
        ("bearer.auth.token", S::StaticToken),
        ("bearer.auth.issuer.endpoint.url", S::Endpoint),
        ("basic.auth.user.info", S::UserInfo),
    ];
    let implied = implied.iter().find(|(key, _)| own.find(key).is_some());
    stated.unwrap_or(Ok(implied.map_or(S::Url, |(_, source)| *source)))
}

fn login(own: &Given, kafka: &Given) -> Result<RegistryLogin> {
    let needed = |given: &Given, key| {
        let missing = || Error::config(format!("the Schema Registry's login needs {key}"));
        given.find(key).map(Property::rotating).ok_or_else(missing)
    };
    Ok(match credentials_source(own)? {
        CredentialsSource::Url => RegistryLogin::InUrl,
        CredentialsSource::UserInfo => {
            RegistryLogin::Basic(vec![needed(own, "basic.auth.user.info")?])
        }
        CredentialsSource::Sasl => RegistryLogin::Basic(vec![
            needed(kafka, "sasl.username")?,
            needed(kafka, "sasl.password")?,
        ]),
        CredentialsSource::StaticToken => RegistryLogin::Bearer(needed(own, "bearer.auth.token")?),
        CredentialsSource::Endpoint => RegistryLogin::Endpoint(Box::new(TokenEndpoint {
            url: Secret(needed(own, "bearer.auth.issuer.endpoint.url")?.last()),
            client_id: Some(needed(own, "bearer.auth.client.id")?),
            client_secret: Some(needed(own, "bearer.auth.client.secret")?),
            scope: own.find("bearer.auth.scope").map(|entry| entry.value.clone()),
            encodes_header: false,
            roots: security::tls(own)?.roots.pop(),
        })),
        CredentialsSource::SaslEndpoint => {
            let url = needed(kafka, "sasl.oauthbearer.token.endpoint.url")?.last();
            RegistryLogin::Endpoint(security::sasl_endpoint(kafka, &url)?.into())
        }
    })
}

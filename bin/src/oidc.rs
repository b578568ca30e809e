//! OAUTHBEARER tokens from an OIDC provider, by the client-credentials grant.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use klamm::{ClientBuilder, KeyStore, Properties, Token};
use serde_json::Value;
use ureq::Agent;
use ureq::http::{StatusCode, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::failure::Result;

const URL: &str = "sasl.oauthbearer.token.endpoint.url";
/// Within the time that a connection has for its whole set-up.
const PATIENCE: Duration = Duration::from_secs(7);
const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];
/// For a token that does not say.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(60);

/// Gives the client a token source, if the properties name one.
pub(crate) fn with_tokens(client: ClientBuilder, properties: &Properties) -> Result<ClientBuilder> {
    let mechanism = properties.get("sasl.mechanism").unwrap_or_default();
    let Some(url) = properties.get(URL).filter(|_| mechanism.eq_ignore_ascii_case("OAUTHBEARER"))
    else {
        return Ok(client);
    };
    let source = Arc::new(match url.strip_prefix("file:") {
        Some(path) => Source::File(path.strip_prefix("//").unwrap_or(path).to_owned()),
        None => Source::Endpoint(Endpoint::new(url, properties)?),
    });
    Ok(client.token_source(move || {
        let source = source.clone();
        async move {
            let token = tokio::task::spawn_blocking(move || source.token()).await?;
            Ok(token.map_err(|error| format!("{error:#}"))?)
        }
    }))
}

enum Source {
    File(String),
    Endpoint(Endpoint),
}

impl Source {
    fn token(&self) -> Result<Token> {
        match self {
            Self::File(path) => {
                let token = std::fs::read_to_string(path).context(format!("cannot read {path}"))?;
                Ok(Token::new(&token, time_left(&token).unwrap_or(ASSUMED_LIFETIME)))
            }
            // The rest of a URL may hold a secret.
            Self::Endpoint(endpoint) => endpoint.token().with_context(|| {
                format!("the token endpoint on {}", endpoint.url.host().unwrap_or_default())
            }),
        }
    }
}

struct Endpoint {
    agent: Agent,
    url: Uri,
    authorization: String,
    scope: Option<String>,
    secret: String,
}

impl Endpoint {
    fn new(url: &str, properties: &Properties) -> Result<Self> {
        let is_http = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https"));
        let url = url.parse().ok().filter(is_http);
        let url = url.with_context(|| format!("{URL} must be an https:, http: or file: URL"))?;
        let needed = |key, option| {
            let value = properties.get(key);
            value.with_context(|| format!("{URL} needs {key}, or a {option} in sasl.jaas.config"))
        };
        let id = needed("sasl.oauthbearer.client.id", "clientId")?;
        let secret = needed("sasl.oauthbearer.client.secret", "clientSecret")?;
        let encodes = properties.get("sasl.oauthbearer.header.urlencode").unwrap_or_default();
        let pair = [id, secret].map(|part| {
            if encodes.eq_ignore_ascii_case("true") {
                form_urlencoded::byte_serialize(part.as_bytes()).collect()
            } else {
                part.to_owned()
            }
        });
        Ok(Self {
            agent: agent(&url, properties)?,
            authorization: format!("Basic {}", BASE64_STANDARD.encode(pair.join(":"))),
            scope: properties.get("sasl.oauthbearer.scope").map(str::to_owned),
            secret: secret.to_owned(),
            url,
        })
    }

    fn token(&self) -> Result<Token> {
        let mut answer = self.ask();
        for pause in PAUSES {
            match &answer {
                Ok((status, _)) if status.is_server_error() || status.as_u16() == 429 => {}
                Err(ureq::Error::Io(_) | ureq::Error::ConnectionFailed) => {}
                _ => break,
            }
            std::thread::sleep(pause);
            answer = self.ask();
        }
        let (status, body) = answer?;
        let body: Value = serde_json::from_str(&body).unwrap_or_default();
        if !status.is_success() {
            let reasons = ["error", "error_description"].map(|field| body[field].as_str());
            let reasons = reasons.into_iter().flatten().map(|reason| format!(": {reason}"));
            let reasons = reasons.collect::<String>().replace(&self.secret, "[hidden]");
            bail!("it answers {status}{reasons}");
        }
        let token = body["access_token"].as_str().or(body["id_token"].as_str());
        let token = token.ok_or_else(|| anyhow!("its answer has no access_token"))?;
        // Some providers write the number as text.
        let stated = body["expires_in"].to_string().trim_matches('"').parse().ok();
        let lifetime = stated.map(Duration::from_secs).or_else(|| time_left(token));
        Ok(Token::new(token, lifetime.unwrap_or(ASSUMED_LIFETIME)))
    }

    fn ask(&self) -> Result<(StatusCode, String), ureq::Error> {
        let scope = self.scope.as_deref().map(|scope| ("scope", scope));
        let form = [("grant_type", "client_credentials")].into_iter().chain(scope);
        let request = self.agent.post(&self.url).header("Authorization", &self.authorization);
        let mut answer = request.header("Accept", "application/json").send_form(form)?;
        Ok((answer.status(), answer.body_mut().read_to_string()?))
    }
}

fn agent(url: &Uri, properties: &Properties) -> Result<Agent> {
    let roots: Vec<Vec<u8>> = match properties.get("https.ca.location") {
        None | Some("probe") => rustls_native_certs::load_native_certs()
            .certs
            .iter()
            .map(|root| root.to_vec())
            .collect(),
        Some(path) => {
            let password = properties.get("klamm.https.ca.password");
            password.into_iter().fold(KeyStore::file(path), KeyStore::password).certificates()?
        }
    };
    let roots = roots.iter().map(|root| Certificate::from_der(root).to_owned());
    #[allow(deprecated, reason = "the same provider as for the brokers")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut config = Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::from(roots)).build())
        .timeout_global(Some(PATIENCE))
        .http_status_as_error(false)
        .max_redirects(0);
    if matches!(url.host(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        config = config.proxy(None);
    }
    Ok(config.build().into())
}

/// Until the `exp` of a JWT.
fn time_left(token: &str) -> Option<Duration> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let expiry = serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()?;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?;
    Some(Duration::try_from_secs_f64(expiry).ok()?.saturating_sub(now))
}

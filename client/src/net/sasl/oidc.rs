//! OAUTHBEARER's tokens from a token endpoint, by the client-credentials grant (KIP-768), or from
//! a file.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;
use ureq::http::{Request, StatusCode, Uri};

use super::expiring::Fetch;
use crate::config::{ClientConfig, HIDDEN, Rotating, Secret, TokenEndpoint};
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::net::http::HttpClient;
use crate::task::offload;

const URL: &str = "sasl.oauthbearer.token.endpoint.url";
/// Between the attempts at an endpoint that is busy or cannot be reached.
const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];
/// For a token that does not say.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(60);

/// A token, and its lifetime if that came with it.
type Issued = Result<(String, Option<Duration>), BoxError>;

pub(crate) fn tokens(endpoint: TokenEndpoint, config: &ClientConfig) -> Result<Fetch<Secret>> {
    if let Some(path) = endpoint.url.0.strip_prefix("file:") {
        let path = path.strip_prefix("//").unwrap_or(path).to_owned();
        let name = format!("the token file {path}");
        return Ok(blocking(name, move || Ok((std::fs::read_to_string(&path)?, None))));
    }
    let is_http = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https"));
    let url = endpoint.url.0.parse().ok().filter(is_http);
    let url =
        url.ok_or_else(|| Error::config(format!("{URL} must be an https:, http: or file: URL")))?;
    let needed = |value: &Option<Rotating>, key, option| {
        let advice =
            format!("{URL} needs sasl.oauthbearer.{key}, or a {option} in sasl.jaas.config");
        value.clone().ok_or_else(|| Error::config(advice))
    };
    let id = needed(&endpoint.client_id, "client.id", "clientId")?;
    let secret = needed(&endpoint.client_secret, "client.secret", "clientSecret")?;
    // The rest of a URL may hold a secret.
    let name = format!("the token endpoint on {}", url.host().unwrap_or_default());
    let config = config.clone();
    Ok(blocking(name, move || {
        let http = HttpClient::new(&config, endpoint.roots.as_ref())?;
        let secret = secret.read();
        ask(&http, &request(&endpoint, &url, [&id.read(), &secret])?, &secret)
    }))
}

fn blocking(name: String, issue: impl Fn() -> Issued + Send + Sync + 'static) -> Fetch<Secret> {
    let fetch = Arc::new(move || {
        let (token, stated) = issue().map_err(|cause| {
            let error = Error::new(ErrorKind::Authentication, format!("{name}: {cause}"));
            error.hint(format_args!("see {URL}")).with_source(cause)
        })?;
        let lifetime = stated.or_else(|| time_left(&token)).unwrap_or(ASSUMED_LIFETIME);
        Ok((Secret(token), lifetime))
    });
    Box::new(move || {
        let fetch = fetch.clone();
        Box::pin(offload(move || fetch()))
    })
}

fn request(
    endpoint: &TokenEndpoint,
    url: &Uri,
    client: [&str; 2],
) -> Result<Request<Vec<u8>>, BoxError> {
    let client = client.map(|part| match endpoint.encodes_header {
        true => form_urlencoded::byte_serialize(part.as_bytes()).collect(),
        false => part.to_owned(),
    });
    let form = form_urlencoded::Serializer::new(String::new())
        .append_pair("grant_type", "client_credentials")
        .extend_pairs(endpoint.scope.iter().map(|scope| ("scope", scope)))
        .finish();
    Ok(Request::post(url)
        .header("Authorization", format!("Basic {}", BASE64_STANDARD.encode(client.join(":"))))
        .header("Content-Type", "application/x-www-form-urlencoded")
        .header("Accept", "application/json")
        .body(form.into())?)
}

fn ask(http: &HttpClient, request: &Request<Vec<u8>>, secret: &str) -> Issued {
    let is_busy = |status: StatusCode| status.is_server_error() || status.as_u16() == 429;
    let mut answer = http.send(request.clone());
    for pause in PAUSES {
        match &answer {
            Ok(answer) if is_busy(answer.status()) => {}
            Err(ureq::Error::Io(_) | ureq::Error::ConnectionFailed) => {}
            _ => break,
        }
        std::thread::sleep(pause);
        answer = http.send(request.clone());
    }
    let (head, body) = answer?.into_parts();
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    if !head.status.is_success() {
        let reasons = ["error", "error_description"].map(|field| body[field].as_str());
        let reasons: String = reasons.into_iter().flatten().map(|it| format!(": {it}")).collect();
        return Err(format!("it answers {}{}", head.status, reasons.replace(secret, HIDDEN)).into());
    }
    let token = body["access_token"].as_str().or(body["id_token"].as_str());
    // Some providers write the number as text.
    let stated = body["expires_in"].to_string().trim_matches('"').parse().ok();
    Ok((token.ok_or("its answer has no access_token")?.to_owned(), stated.map(Duration::from_secs)))
}

/// Until the `exp` of a JWT.
fn time_left(token: &str) -> Option<Duration> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let expiry = serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()?;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?;
    Some(Duration::try_from_secs_f64(expiry).ok()?.saturating_sub(now))
}

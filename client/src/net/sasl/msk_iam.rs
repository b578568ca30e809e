//! Amazon MSK's two logins by IAM. Each shows the broker a request to connect that is presigned
//! with Signature Version 4: AWS_MSK_IAM as JSON, and OAUTHBEARER as a URL that is its token.

use std::time::{Duration, SystemTime};

use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use regex_lite::Regex;
use serde_json::Value;
use tracing::dispatcher::{Dispatch, with_default};

use super::aws_credentials::{self, SigningKeys};
use super::expiring::{Expiring, Fetch};
use crate::config::{AwsIdentity, ClientConfig, SaslExchange, SaslMechanism, Secret};
use crate::error::{BoxError, Error, ErrorKind, Result};

const SIGNATURE_LIFETIME: Duration = Duration::from_secs(900);
const USER_AGENT: &str = concat!("klamm/", env!("CARGO_PKG_VERSION"));

pub(super) struct MskIam(Expiring<SigningKeys>);

impl MskIam {
    pub(super) fn new(identity: AwsIdentity, config: &ClientConfig) -> Self {
        Self(Expiring::new(keys(identity, config), config))
    }
}

impl SaslMechanism for MskIam {
    fn name(&self) -> &str {
        "AWS_MSK_IAM"
    }

    async fn authenticate(&self, broker: &mut SaslExchange<'_>) -> Result<(), BoxError> {
        let (keys, host) = (self.0.current().await?, broker.host());
        let query = presign(host, &keys)?.into_iter();
        let others = [("version", "2020_10_22"), ("host", host), ("user-agent", USER_AGENT)];
        let fields = query.chain(others.map(|(name, value)| (name, value.to_owned())));
        let message = Value::from_iter(fields.map(|(name, value)| (name.to_lowercase(), value)));
        let answer = broker.send(message.to_string()).await;
        if answer.as_ref().is_err_and(|error| error.kind() == ErrorKind::Authentication) {
            self.0.discard(&keys).await;
        }
        // All that an answer holds is an id for AWS's support.
        Ok(answer.map(drop)?)
    }
}

pub(super) fn tokens(identity: AwsIdentity, config: &ClientConfig) -> Fetch<Secret> {
    let keys = keys(identity, config);
    Box::new(move || {
        let keys = keys();
        Box::pin(async {
            let (keys, lifetime) = keys.await?;
            let host = format!("kafka.{}.amazonaws.com", keys.region);
            let query = presign(&host, &keys).map_err(|cause| {
                Error::new(ErrorKind::Authentication, format!("cannot sign for {host}: {cause}"))
            })?;
            let query = form_urlencoded::Serializer::new(String::new())
                .extend_pairs(query)
                .append_pair("User-Agent", USER_AGENT)
                .finish();
            let token = BASE64_URL_SAFE_NO_PAD.encode(format!("https://{host}/?{query}"));
            // A signature is worth nothing once its credentials have expired.
            Ok((Secret(token), lifetime.min(SIGNATURE_LIFETIME)))
        })
    })
}

fn keys(identity: AwsIdentity, config: &ClientConfig) -> Fetch<SigningKeys> {
    let (region, config) = (region_in(&config.bootstrap), config.clone());
    Box::new(move || {
        Box::pin(aws_credentials::fetch(identity.clone(), region.clone(), config.clone()))
    })
}

/// The query of the signed request. A broker's own name knows its region best.
fn presign(host: &str, keys: &SigningKeys) -> Result<Vec<(&'static str, String)>, BoxError> {
    let region = region_in(host).unwrap_or_else(|| keys.region.clone());
    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    settings.expires_in = Some(SIGNATURE_LIFETIME);
    let identity = keys.credentials.clone().into();
    let parameters = SigningParams::builder()
        .identity(&identity)
        .region(&region)
        .name("kafka-cluster")
        .time(SystemTime::now())
        .settings(settings)
        .build()?;
    let (url, headers) = ("/?Action=kafka-cluster%3AConnect", [("host", host)].into_iter());
    let request = SignableRequest::new("GET", url, headers, SignableBody::Bytes(&[]))?;
    // It would trace the request, and the session token in it.
    let signed = with_default(&Dispatch::none(), || sign(request, &parameters.into()));
    let (signed, _) = signed?.into_parts();
    let signed = signed.into_parts().1.into_iter().map(|(name, value)| (name, value.into_owned()));
    Ok([("Action", "kafka-cluster:Connect".to_owned())].into_iter().chain(signed).collect())
}

/// In a name of AWS's it is the label before the domain, whatever the cluster is called. In another
/// name it is known by its form.
fn region_in(hosts: &str) -> Option<String> {
    let patterns = [
        r"\.([a-z]+(?:-[a-z]+)+-\d+)\.(?:amazonaws\.|api\.aws)",
        r"\b((?:af|ap|ca|cn|eu|il|me|mx|sa|us|us-gov)-(?:north|south|central)?(?:east|west)?-\d)\b",
    ];
    let hosts = hosts.to_lowercase();
    let find = |pattern| Some(Regex::new(pattern).ok()?.captures(&hosts)?.get(1)?.as_str().into());
    patterns.into_iter().find_map(find)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_region_is_read_from_a_name() {
        let cases = [
            ("b-1.orders.a1b2c3.c2.kafka.eu-west-1.amazonaws.com:9098,other:1", Some("eu-west-1")),
            ("b-1.us-east-1.a1.c2.kafka.ap-southeast-2.amazonaws.com", Some("ap-southeast-2")),
            ("boot-a1.c1.kafka-serverless.us-gov-west-1.amazonaws.com", Some("us-gov-west-1")),
            ("B-2.X.C3.KAFKA.CN-NORTH-1.AMAZONAWS.COM.CN", Some("cn-north-1")),
            ("kafka-eu-central-1.example.com", Some("eu-central-1")),
            ("my-west-1.example.com", None),
            ("localhost", None),
        ];
        for (host, region) in cases {
            assert_eq!(region_in(host).as_deref(), region, "{host}");
        }
    }
}

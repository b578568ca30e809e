//! Credentials and a region from AWS's own providers, which are lent our HTTP client.

use std::error::Error as StdError;
use std::time::{Duration, SystemTime};

use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::{self, ProvideCredentials};
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use tracing::Dispatch;
use tracing::instrument::WithSubscriber;

use crate::config::{AwsIdentity, AwsRole, ClientConfig};
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::net::http::HttpClient;
use crate::task::offload;

/// How long keys that state no expiry are kept, before their file is read again.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(300);

/// What a request to AWS is signed with.
#[derive(Clone, PartialEq)]
pub(super) struct SigningKeys {
    pub(super) credentials: Credentials,
    pub(super) region: String,
}

/// Without a `region`, AWS's own chain is asked for one.
pub(super) async fn fetch(
    identity: AwsIdentity,
    region: Option<String>,
    config: ClientConfig,
) -> Result<(SigningKeys, Duration)> {
    // AWS's crates trace whole requests and answers, with the secrets in them.
    ask_providers(identity, region, config).with_subscriber(Dispatch::none()).await
}

/// They are made anew each time, as they would keep the profiles that they have read.
async fn ask_providers(
    identity: AwsIdentity,
    region: Option<String>,
    config: ClientConfig,
) -> Result<(SigningKeys, Duration)> {
    let http = lend(offload(move || HttpClient::new(&config, None)).await?);
    let mut loader = aws_config::defaults(BehaviorVersion::latest()).http_client(http.clone());
    if let Some(region) = region {
        loader = loader.region(Region::new(region));
    }
    if let AwsIdentity::Profile(name) = &identity {
        loader = loader.profile_name(name);
    }
    let sdk = loader.load().await;
    let Some(region) = sdk.region().map(Region::to_string) else {
        let problem = "bootstrap.servers names no AWS region; set AWS_REGION";
        return Err(Error::new(ErrorKind::Authentication, problem));
    };
    let credentials = match (identity, sdk.credentials_provider()) {
        (AwsIdentity::Role(role), _) => assume(*role, sdk).await,
        // In the default chain, keys in the environment would come before the profile.
        (AwsIdentity::Profile(name), _) => {
            let config = ProviderConfig::without_region().with_http_client(http);
            let profile = ProfileFileCredentialsProvider::builder()
                .configure(&config.with_region(sdk.region().cloned()));
            profile.profile_name(name).build().provide_credentials().await
        }
        (AwsIdentity::DefaultChain, Some(chain)) => chain.provide_credentials().await,
        (AwsIdentity::DefaultChain, None) => {
            Err(provider::error::CredentialsError::not_loaded_no_source())
        }
    };
    let credentials = credentials.map_err(|cause| {
        let causes = std::iter::successors(Some(&cause as &dyn StdError), |&cause| cause.source());
        let causes: String = causes.map(|cause| format!(": {cause}")).collect();
        Error::new(ErrorKind::Authentication, format!("there are no AWS credentials{causes}"))
            .hint("see AWS_ACCESS_KEY_ID and AWS_PROFILE, or awsProfileName in sasl.jaas.config")
            .with_source(cause)
    })?;
    let left = |expiry: SystemTime| expiry.duration_since(SystemTime::now()).unwrap_or_default();
    let lifetime = credentials.expiry().map_or(ASSUMED_LIFETIME, left);
    Ok((SigningKeys { credentials, region }, lifetime))
}

async fn assume(role: AwsRole, sdk: SdkConfig) -> provider::Result {
    let sdk = if role.uses_fips { sdk.into_builder().use_fips(true).build() } else { sdk };
    let mut builder =
        AssumeRoleProvider::builder(role.arn).session_name(role.session_name).configure(&sdk);
    if let Some(id) = role.external_id {
        builder = builder.external_id(id.0);
    }
    if let Some(region) = role.sts_region {
        builder = builder.region(Region::new(region));
    }
    let provider = match role.keys.map(|keys| keys.0) {
        Some((id, secret, token)) => {
            let keys = Credentials::new(id, secret, token, None, "sasl.jaas.config");
            builder.build_from_provider(keys).await
        }
        None => builder.build().await,
    };
    provider.provide_credentials().await
}

/// The providers set short timeouts, so that a machine outside AWS soon knows it.
fn lend(http: HttpClient) -> SharedHttpClient {
    http_client_fn(move |settings, _| {
        let timeouts = settings.connect_timeout().zip(settings.read_timeout());
        let limit = timeouts.map_or(Duration::MAX, |(connect, read)| connect.saturating_add(read));
        SharedHttpConnector::new(http.within(limit))
    })
}

impl HttpConnector for HttpClient {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let http = self.clone();
        let send = move || -> Result<HttpResponse, BoxError> {
            let request = request.try_into_http1x()?;
            let answer = http.send(request.map(|body| body.bytes().unwrap_or_default().into()))?;
            Ok(answer.map(SdkBody::from).try_into()?)
        };
        HttpConnectorFuture::new(async { offload(send).await.map_err(ConnectorError::io) })
    }
}

//! The handle from which everything else is built.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::admin::Admin;
use crate::cluster::Cluster;
use crate::config::{Backoff, Configs, FOREVER, Properties, Sasl, Secret, Tls, Token, setters};
use crate::consumer::ConsumerBuilder;
use crate::error::{BoxError, ErrorKind, Result};
use crate::metrics::Metrics;
use crate::net::{BrokerStream, DialStep, FrameEvent, FrameHook, Network};
use crate::processor::ProcessorBuilder;
use crate::producer::ProducerBuilder;
use crate::service::ServiceBuilder;
use crate::share::ShareConsumerBuilder;
use crate::task::offload;
use crate::wire::Limits;

/// A cluster, and the settings for talking to it. Clones are cheap, and share what they know.
///
/// ```no_run
/// # async fn example() -> klamm::Result<()> {
/// let client = klamm::Client::connect("localhost:9092").await?;
/// let producer = client.producer().build()?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client {
    cluster: Arc<Cluster>,
    defaults: Arc<Configs>,
}

impl Client {
    /// Connects with the default settings; see [`ClientBuilder::connect`].
    pub async fn connect(bootstrap: impl Into<String>) -> Result<Self> {
        Self::builder().bootstrap(bootstrap).connect().await
    }

    /// Starts from the default settings.
    pub fn builder() -> ClientBuilder {
        ClientBuilder { configs: Configs::default(), hook: None }
    }

    /// Starts building a producer.
    pub fn producer(&self) -> ProducerBuilder {
        ProducerBuilder::new(self.cluster.clone(), self.defaults.producer.clone())
    }

    /// Starts building a consumer.
    pub fn consumer(&self) -> ConsumerBuilder {
        ConsumerBuilder::new(self.cluster.clone(), self.defaults.consumer.clone())
    }

    /// Starts building a member of a [share group](crate::share).
    pub fn share_consumer(&self, group: impl Into<String>) -> ShareConsumerBuilder {
        ShareConsumerBuilder::new(
            self.cluster.clone(),
            self.defaults.consumer.clone(),
            group.into(),
        )
    }

    /// Starts building an exactly-once processor. All instances share the `group`. Each has its own
    /// `transactional_id`, and the same one after a restart, so that it fences its predecessor.
    pub fn processor(
        &self,
        group: impl Into<String>,
        transactional_id: impl Into<String>,
    ) -> ProcessorBuilder {
        ProcessorBuilder::new(
            group.into(),
            transactional_id.into(),
            self.producer(),
            self.consumer(),
        )
    }

    /// Starts building a [service](crate::service). All instances share the group. Each needs an
    /// `instance` id of its own, and the same one after a restart. It is the transactional id too, so no
    /// other service in the cluster may have it.
    pub fn service(&self, group: impl Into<String>, instance: impl Into<String>) -> ServiceBuilder {
        ServiceBuilder::new(&self.cluster, &self.defaults, group.into(), instance.into())
    }

    /// A handle for looking at the cluster and changing it.
    pub fn admin(&self) -> Admin {
        Admin::new(&self.cluster)
    }

    /// Opens a connection to `host:port` with this client's TLS and SASL done, for frames of the
    /// caller's own. The caller [renews its login](BrokerStream::renew_login).
    /// `on_step` hears of each step as it begins, and after
    /// an error the last that it heard of is the one that failed. That can be `Tls` a second time, as
    /// TLS 1.3 tells of a refused client certificate only in place of the first reply.
    pub async fn dial(&self, address: &str, on_step: impl FnMut(DialStep)) -> Result<BrokerStream> {
        BrokerStream::dial(address, self.cluster.network(), on_step).await
    }

    /// What this client, and everything built from it, has done so far.
    pub fn metrics(&self) -> Metrics {
        self.cluster.meters().snapshot()
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("bootstrap", &self.cluster.config().bootstrap)
            .finish_non_exhaustive()
    }
}

/// A client's settings, from [`Client::builder`].
#[derive(Clone)]
#[must_use]
#[doc(alias = "ClientConfig")]
pub struct ClientBuilder {
    configs: Configs,
    hook: Option<FrameHook>,
}

impl ClientBuilder {
    /// Takes over what the properties give, also as the settings that producers, consumers and
    /// processors start from. A bad value or a contradiction is an error that names its line. The
    /// [warnings](Properties::warnings) are logged, with the target `klamm::properties`, and so is
    /// each [setting that has no effect](Properties::without_effect), at the level `INFO`.
    pub fn properties(mut self, properties: &Properties) -> Result<Self> {
        for note in properties.apply(&mut self.configs)? {
            tracing::info!("{note}");
        }
        for warning in properties.warnings() {
            tracing::warn!(target: "klamm::properties", "{warning}");
        }
        Ok(self)
    }

    /// The brokers to ask first, as `host:port,host:port` (`bootstrap.servers`). Required.
    pub fn bootstrap(mut self, addresses: impl Into<String>) -> Self {
        self.configs.client.bootstrap = addresses.into();
        self
    }

    /// The name that brokers log and apply quotas to (`client.id`). Default: `klamm`.
    pub fn client_id(mut self, id: impl Into<String>) -> Self {
        self.configs.client.client_id = id.into();
        self
    }

    setters! { configs.client:
        /// How long setting up one connection may take, from the name look-up to the login
        /// (`socket.connection.setup.timeout.ms`). Default: 8 s.
        ///
        /// Every address of a host name is tried, in the resolver's order. The next one is started if
        /// an address has not accepted the connection after 250 ms, or has not answered a second after
        /// accepting it. The first at which Kafka answers is kept. Other brokers are tried beside a
        /// slow one.
        connect_timeout: Duration;
        /// How long a connection may be unused before it is closed (`connections.max.idle.ms`).
        /// Default: 3 min, which is less than NATs and load balancers commonly allow.
        ///
        /// Before it uses a connection that has been quiet for 10 s, the client checks it with an
        /// ApiVersions request. Before a JoinGroup or SyncGroup it does so after 1 s. If no answer
        /// comes within a quarter of `connect_timeout`, the request goes out on a new connection, and
        /// its caller sees no error.
        connections_max_idle: Duration;
        /// Whether TCP probes a connection that has been quiet for 15 s, which keeps a NAT from
        /// forgetting it and finds a dead peer (`socket.keepalive.enable`). Default: yes.
        ///
        /// On Linux, macOS, FreeBSD and Windows, a request that waits on a dead connection then ends
        /// after 30 s.
        tcp_keepalive: bool;
        /// Whether a build with the feature `metrics-push` sends its metrics to brokers that subscribe to
        /// them (`enable.metrics.push`, KIP-714). Default: yes.
        push_metrics: bool;
        /// The size of a socket's send buffer (`send.buffer.bytes`). Default: 0, with which the
        /// system tunes it.
        socket_send_buffer_bytes: usize;
        /// The size of a socket's receive buffer (`receive.buffer.bytes`). Default: 0, with which
        /// the system tunes it.
        ///
        /// A small fixed size, here or for sending, limits the throughput over a long distance.
        socket_receive_buffer_bytes: usize;
        /// How long one request waits for its reply before the connection is given up
        /// (`request.timeout.ms`). A pause for a quota does not count. Default: 30 s.
        ///
        /// A broker enforces a quota by not reading from a connection for a time that its reply states
        /// (KIP-219). The client sends nothing during that pause, and excuses up to 10 minutes for one
        /// pause. The pause does count towards `operation_timeout`. A producer with `acks=0` gets no
        /// replies, so it cannot tell a quota from a broker that hangs.
        request_timeout: Duration;
        /// How long an operation such as a commit, a look-up or an admin call is tried
        /// (`default.api.timeout.ms`). Default: 60 s.
        operation_timeout: Duration;
        /// How long a topic may be denied before that is an error. Default: 3 s, as news of a new
        /// topic takes a moment to reach every broker.
        unknown_topic_timeout: Duration;
        /// How often metadata is asked for when nothing is wrong (`metadata.max.age.ms`), which is
        /// how late new partitions and topics may be noticed. Default: 60 s.
        metadata_max_age: Duration;
        /// How long a topic that nothing writes to or reads is remembered (`metadata.max.idle.ms`).
        /// Default: 5 min.
        metadata_max_idle: Duration;
        /// Bounds on what a broker's replies may make the client allocate.
        limits: Limits;
    }

    /// The wait after a first failure, which doubles up to `longest` (`retry.backoff.ms`,
    /// `retry.backoff.max.ms`). Default: 50 ms and 1 s.
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.configs.client.backoff =
            Backoff { first: first.min(FOREVER), longest: longest.min(FOREVER) };
        self
    }

    /// Connects over TLS (`security.protocol` `SSL`, or `SASL_SSL` with [`sasl`](Self::sasl)).
    pub fn tls(mut self, tls: Tls) -> Self {
        self.configs.client.tls = Some(tls);
        self
    }

    /// Logs in on every connection, and again before the broker ends the session (KIP-368).
    ///
    /// For that, a connection lets its requests finish and holds new ones back, so none of them fails.
    pub fn sasl(mut self, sasl: Sasl) -> Self {
        self.configs.client.sasl = Some(sasl);
        self
    }

    /// Where OAUTHBEARER gets its tokens. All connections share a token, and the first login after
    /// four fifths of its life asks for the next. The time it takes counts against `connect_timeout`.
    pub fn token_source<F>(mut self, fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Token, BoxError>> + Send + 'static,
    {
        self.configs.client.token_source = Some(Secret(Arc::new(move || Box::pin(fetch()))));
        self
    }

    /// Shows every frame to a function. It runs in the connection's task, so it should be quick.
    ///
    /// Credentials in the frames are replaced by `[hidden]`.
    pub fn on_frame(mut self, hook: impl Fn(&FrameEvent<'_>) + Send + Sync + 'static) -> Self {
        self.hook = Some(Arc::new(hook));
        self
    }

    /// Checks the settings, and asks for the cluster's brokers. Each bootstrap address is tried once,
    /// so a wrong one is a quick error. Dropping the future has no effect.
    pub async fn connect(self) -> Result<Client> {
        // Reading key stores blocks, and decrypting them is slow on purpose.
        let has_stores = self.configs.client.tls.is_some();
        let client = if has_stores { offload(|| self.build()).await } else { self.build() }?;
        let attempt = || async {
            match client.cluster.refresh(Some(&[]), false).await {
                // A broker that answers with a code is the right one, and may just be starting.
                Err(error) if error.code().is_some() => Err(error),
                result => Ok(result),
            }
        };
        let first = client.cluster.retry(attempt).await.and_then(|result| result);
        first.map_err(|error| {
            let bootstrap = &client.cluster.config().bootstrap;
            match error.kind() {
                ErrorKind::Authentication => error,
                _ => error.context(format!("no Kafka broker answers at {bootstrap}")),
            }
        })?;
        Ok(client)
    }

    /// Checks the settings, and leaves connecting to the first operation, which keeps trying for the
    /// operation timeout. For a service that may start before its cluster does.
    ///
    /// With TLS this blocks while it reads and decrypts the key stores, which
    /// [`connect`](Self::connect) does on another thread.
    pub fn build(self) -> Result<Client> {
        self.configs.client.validate()?;
        let cluster = Cluster::new(Network::new(self.configs.client.clone(), self.hook)?)?;
        Ok(Client { cluster, defaults: Arc::new(self.configs) })
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder").field("configs", &self.configs).finish_non_exhaustive()
    }
}

//! The brokers that tests share.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, Once};

use klamm::admin::NewTopic;
use klamm::{Client, GroupProtocol};
use klamm_fixtures::{Proxy, Sandbox, SandboxBuilder};
use tracing_subscriber::filter::LevelFilter;

/// Those that the release under test has.
pub const GROUP_PROTOCOLS: &[GroupProtocol] = if cfg!(kafka_3) {
    &[GroupProtocol::Classic]
} else {
    &[GroupProtocol::Classic, GroupProtocol::Consumer]
};

/// A name for a topic, a group or a transactional id that no other test uses.
pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("{prefix}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A running cluster.
pub struct Kafka {
    /// Its processes.
    pub sandbox: Sandbox,
    /// The transaction protocol that it was started with, if one was asked for.
    pub transaction_protocol: Option<u8>,
}

impl Kafka {
    /// A cluster of the caller's own, for a test that harms it or needs other settings.
    pub fn start(sandbox: SandboxBuilder) -> Self {
        static LOGGING: Once = Once::new();
        LOGGING.call_once(|| {
            let level = std::env::var("KLAMM_LOG")
                .map_or(LevelFilter::INFO, |level| level.parse().unwrap());
            tracing_subscriber::fmt().with_max_level(level).with_test_writer().init();
        });
        Self { sandbox: sandbox.start().unwrap(), transaction_protocol: None }
    }

    /// The shared broker, with the newest transaction protocol of its release.
    pub fn shared() -> &'static Self {
        Self::with_transaction_protocol(if cfg!(kafka_3) { 1 } else { 2 })
    }

    /// The shared broker for transaction protocol 1 or 2.
    pub fn with_transaction_protocol(protocol: u8) -> &'static Self {
        fn start(protocol: u8) -> Kafka {
            let sandbox = Sandbox::builder().transaction_version(protocol);
            Kafka { transaction_protocol: Some(protocol), ..Kafka::start(sandbox) }
        }
        static SHARED: [LazyLock<Kafka>; 2] =
            [LazyLock::new(|| start(1)), LazyLock::new(|| start(2))];
        &SHARED[usize::from(protocol - 1)]
    }

    /// Its addresses.
    pub fn bootstrap(&self) -> &str {
        self.sandbox.bootstrap()
    }

    /// A client with the default settings.
    pub async fn client(&self) -> Client {
        Client::connect(self.bootstrap()).await.unwrap()
    }

    /// A proxy of the caller's own in front of it.
    pub async fn proxy(&self) -> Proxy {
        Proxy::start(self.bootstrap()).await.unwrap()
    }

    /// A new, empty topic.
    pub async fn topic(&self, partitions: i32) -> String {
        self.topic_with(partitions, &[]).await
    }

    /// A new, empty topic with these settings.
    pub async fn topic_with(&self, partitions: i32, configs: &[(&str, &str)]) -> String {
        let name = unique("topic");
        let topic = configs
            .iter()
            .fold(NewTopic::new(&name), |topic, (key, value)| topic.config(*key, *value));
        self.client().await.admin().create_topic(topic.partitions(partitions)).await.unwrap();
        name
    }
}

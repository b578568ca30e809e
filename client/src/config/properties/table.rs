//! Every setting that properties can give: its names, its default, its meaning and where it goes.

use std::fmt;

use super::value::{FromText, Parsed, offset_store, or_forever, or_system};
use crate::config::Configs;

/// A key that [`Properties`](crate::Properties) understands.
pub struct Setting {
    pub(super) scope: &'static str,
    pub(super) name: &'static str,
    pub(super) aliases: &'static [&'static str],
    pub(super) default: &'static str,
    pub(super) description: &'static str,
    pub(super) store: Option<StoreValue>,
}

type StoreValue = fn(&mut Configs, &str) -> Parsed<()>;

impl Setting {
    /// Every setting, those of one scope together.
    pub fn all() -> &'static [Self] {
        SETTINGS
    }

    /// The setting with this name or alias. librdkafka's prefix `topic.` may stand in front.
    pub fn find(key: &str) -> Option<&'static Self> {
        let named = |key| SETTINGS.iter().find(|setting| setting.names().any(|name| name == key));
        named(key).or_else(|| named(key.strip_prefix("topic.")?))
    }

    /// The name or alias that a misspelt key was likely meant to be.
    pub fn suggest(key: &str) -> Option<&'static str> {
        let key = key.to_lowercase().replace(['_', '-'], ".");
        let names = SETTINGS.iter().flat_map(Self::names);
        let nearest = names.map(|name| (edits_between(&key, name), name)).min();
        nearest.filter(|(edits, name)| *edits <= name.len().div_ceil(5)).map(|(_, name)| name)
    }

    /// Java's name, or else librdkafka's. One that neither has starts with `klamm.`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its other names. One that ends in `kbytes` counts in units of 1024 bytes.
    pub fn aliases(&self) -> &'static [&'static str] {
        self.aliases
    }

    /// What it is for: `client`, `producer`, `consumer`, `group`, `security`, `TLS` or `SASL`.
    pub fn scope(&self) -> &'static str {
        self.scope
    }

    /// The value that holds if none is given.
    pub fn default_value(&self) -> Option<&'static str> {
        Some(self.default).filter(|default| !default.is_empty())
    }

    /// Its meaning, in one line.
    pub fn description(&self) -> &'static str {
        self.description.trim_start()
    }

    /// Whether its value must not be shown.
    pub fn is_secret(&self) -> bool {
        // PEM text often holds the key beside the certificates.
        let endings = [".password", ".secret", ".config", ".pem", ".cmd"];
        self.names().any(|name| endings.iter().any(|ending| name.ends_with(ending)))
    }

    pub(super) fn is_for_security(&self) -> bool {
        ["security", "TLS", "SASL"].contains(&self.scope)
    }

    fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }
}

impl fmt::Debug for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// Levenshtein's distance. A crate for it would add to the default build.
fn edits_between(from: &str, to: &str) -> usize {
    let mut row: Vec<usize> = (0..=to.len()).collect();
    for old in from.bytes() {
        let mut diagonal = row[0];
        row[0] += 1;
        for (index, new) in to.bytes().enumerate() {
            let replace = diagonal + usize::from(old != new);
            diagonal = row[index + 1];
            row[index + 1] = replace.min(diagonal + 1).min(row[index] + 1);
        }
    }
    row[to.len()]
}

/// A row without a target is read by name, together with the others that it depends on. If nothing
/// reads it, it is reported as having no effect.
macro_rules! settings {
    ($($scope:literal {$(
        #[doc = $description:literal]
        $name:literal $(| $alias:literal)* $(= $default:literal)?
            $(=> $($field:ident).+ $(by $read:ident)?)?;
    )+})+) => {
        static SETTINGS: &[Setting] = &[$($(Setting {
            scope: $scope,
            name: $name,
            aliases: &[$($alias),*],
            default: concat!($($default)?),
            description: $description,
            store: settings!(@store $($($field).+ $(by $read)?)?),
        },)+)+];
    };
    (@store) => { None };
    (@store $($field:ident).+ $(by $read:ident)?) => {
        Some(|configs, text| {
            configs.$($field).+ = settings!(@read $($read)?)(text)?;
            Ok(())
        })
    };
    (@read) => { FromText::read };
    (@read $read:ident) => { $read };
}

settings! {
    "client" {
        /// The brokers to ask first, as `host:port,host:port`.
        "bootstrap.servers" | "metadata.broker.list" => client.bootstrap;
        /// The names of the providers that resolve placeholders such as `${env:POD}`.
        "config.providers";
        /// The name that brokers log and apply quotas to.
        "client.id" = "klamm" => client.client_id;
        /// How long setting up one connection may take, from the name look-up to the login.
        "socket.connection.setup.timeout.ms" = "8000" => client.connect_timeout;
        /// How long a connection may be unused before it is closed; 0 or -1 for no limit.
        "connections.max.idle.ms" = "180000" => client.connections_max_idle by or_forever;
        /// Whether TCP probes a connection that has been quiet for 15 s.
        "socket.keepalive.enable" = "true" => client.tcp_keepalive;
        /// Whether a build with the feature `metrics-push` sends its metrics to brokers that ask for them.
        "enable.metrics.push" = "true" => client.push_metrics;
        /// The size of a socket's send buffer; with 0 or -1 the system tunes it.
        "send.buffer.bytes" | "socket.send.buffer.bytes" = "0"
            => client.socket_send_buffer_bytes by or_system;
        /// The size of a socket's receive buffer; with 0 or -1 the system tunes it.
        "receive.buffer.bytes" | "socket.receive.buffer.bytes" = "0"
            => client.socket_receive_buffer_bytes by or_system;
        /// How long a request waits for its reply before the connection is given up.
        "request.timeout.ms" | "socket.timeout.ms" = "30000" => client.request_timeout;
        /// How long a commit, a look-up or an admin call is tried.
        "default.api.timeout.ms" = "60000" => client.operation_timeout;
        /// How long brokers may report a topic as unknown before that is an error.
        "topic.metadata.propagation.max.ms" = "3000" => client.unknown_topic_timeout;
        /// How often metadata is asked for when nothing is wrong. -1 is never, and so is 0 under librdkafka's name.
        "metadata.max.age.ms" | "topic.metadata.refresh.interval.ms" = "60000"
            => client.metadata_max_age by or_forever;
        /// How long a topic that nothing writes to or reads is remembered.
        "metadata.max.idle.ms" = "300000" => client.metadata_max_idle;
        /// The wait after a first failure, which doubles with each further one.
        "retry.backoff.ms" = "50" => client.backoff.first;
        /// The longest wait after a failure.
        "retry.backoff.max.ms" = "1000" => client.backoff.longest;
        /// The largest reply.
        "receive.message.max.bytes" = "134217728" => client.limits.frame_bytes;
        /// The most array elements in one reply.
        "klamm.max.elements" = "1000000" => client.limits.elements;
        /// The largest size of one batch after decompression.
        "klamm.max.decompressed.bytes" = "134217728" => client.limits.decompressed_bytes;
    }
    "producer" {
        /// The id of a transactional producer, for the application to read and pass on.
        "transactional.id";
        /// Whether the broker can recognise a resend. Off if not given and another setting rules it out.
        "enable.idempotence" = "true" => producer.idempotence;
        /// How many replicas must have a record: `all` (or `-1`), `1` or `0`.
        "acks" | "request.required.acks" = "all" => producer.acks;
        /// How many requests may await a reply from one broker. The default grows with the round trip.
        "max.in.flight.requests.per.connection" | "max.in.flight" = "5" => producer.max_in_flight;
        /// How often a batch is sent again, within the delivery timeout.
        "retries" | "message.send.max.retries" = "4294967295" => producer.retries;
        /// How long a batch waits for more records.
        "linger.ms" | "queue.buffering.max.ms" = "5" => producer.linger;
        /// The bytes at which a batch is full, before compression. The default grows with the round trip.
        "batch.size" = "262144" => producer.batch_bytes;
        /// The most bytes of batches in a request, and so the largest record.
        "max.request.size" | "message.max.bytes" = "1048576" => producer.max_request_bytes;
        /// The bytes for batches that are not yet acknowledged.
        "buffer.memory" | "queue.buffering.max.kbytes" = "33554432" => producer.buffer_bytes;
        /// How long a record waits for room in a full buffer.
        "max.block.ms" = "60000" => producer.buffer_timeout;
        /// How long a batch is tried, from its first record; 0 for no limit.
        "delivery.timeout.ms" | "message.timeout.ms" = "120000"
            => producer.delivery_timeout by or_forever;
        /// How long a transaction may stay open. If not given, 60 s, or 10 s for a processor or a service.
        "transaction.timeout.ms" => producer.transaction_timeout;
        /// The codec for batches: `none`, `gzip`, `snappy`, `lz4` or `zstd`.
        "compression.type" | "compression.codec" = "none" => producer.compression;
        /// How keys choose partitions: one of librdkafka's names, or one of Java's classes.
        "partitioner" | "partitioner.class" = "murmur2_random" => producer.partitioner;
        /// Whether records are spread as if they had no key, where no `partitioner` is given.
        "partitioner.ignore.keys" = "false";
        /// Whether a producer asks the broker to create a missing topic.
        "allow.auto.create.topics" = "false" => producer.create_topics;
    }
    "consumer" {
        /// Which records of transactions are seen: `read_committed` or `read_uncommitted`.
        "isolation.level" = "read_committed" => consumer.isolation;
        /// Where to read without a valid offset: `earliest`, `latest`, `none`, or a time back such as `by_duration:PT1H`.
        "auto.offset.reset" = "earliest";
        /// Where each partition starts: `stored`, `beginning`, `end`, `N`, `-N` or `s@MILLISECONDS`.
        "klamm.start.at" = "stored" => consumer.start_at;
        /// Where reading ends, in the same forms.
        "klamm.stop.at" => consumer.stop_at;
        /// How long a consumer that is to stop waits for an open transaction in its way.
        "klamm.open.transaction.timeout.ms" = "5000" => consumer.open_transaction_timeout;
        /// Whether each batch's checksum is checked.
        "check.crcs" = "true" => consumer.check_crcs;
        /// The client's rack, so that the cluster can send it to a replica nearby.
        "client.rack" => consumer.rack;
        /// The bytes for fetched batches that wait for the application.
        "klamm.fetch.buffer.bytes" | "queued.max.messages.kbytes" = "33554432"
            => consumer.buffer_bytes;
        /// How many bytes a broker waits for before it answers.
        "fetch.min.bytes" = "1" => consumer.fetch_min_bytes;
        /// The most bytes in a reply, if the buffer has room for them. The default grows with the round trip.
        "fetch.max.bytes" = "4194304" => consumer.fetch_max_bytes;
        /// The most bytes of one partition in a reply. The default grows with the round trip.
        "max.partition.fetch.bytes" | "fetch.message.max.bytes" = "1048576"
            => consumer.partition_fetch_bytes;
        /// How long a broker waits for `fetch.min.bytes`.
        "fetch.max.wait.ms" | "fetch.wait.max.ms" = "500" => consumer.fetch_max_wait;
        /// The most records from one call.
        "max.poll.records" = "500" => consumer.max_poll_records;
        /// The bytes after which one call adds no more records.
        "klamm.max.poll.bytes" = "4194304" => consumer.max_poll_bytes;
        /// Whether a subscription waits for topics that do not exist.
        "klamm.allow.missing.topics" = "false" => consumer.allow_missing_topics;
    }
    "group" {
        /// The group that stores the offsets and shares out the partitions.
        "group.id" => consumer.group;
        /// Makes the member static: a successor with this id takes over without a rebalance.
        "group.instance.id" => consumer.instance_id;
        /// How the group agrees on its partitions: `classic`, or `consumer` for KIP-848.
        "group.protocol" = "classic" => consumer.group_protocol;
        /// The assignors for a classic group: `range`, `roundrobin`, `sticky`, `cooperative-sticky`, or Java's classes.
        "partition.assignment.strategy" = "range,cooperative-sticky" => consumer.assignors;
        /// The broker's assignor under KIP-848.
        "group.remote.assignor" => consumer.remote_assignor;
        /// How long the group waits for a heartbeat before it moves the member's partitions.
        "session.timeout.ms" = "45000" => consumer.session_timeout;
        /// The time between heartbeats in a classic group. If not given, 3 s or a third of a shorter session.
        "heartbeat.interval.ms" => consumer.heartbeat_interval;
        /// How long the application may go without asking for records before the member leaves.
        "max.poll.interval.ms" = "300000" => consumer.max_poll_interval;
        /// How long a rebalance waits for records that are being worked on.
        "klamm.revoke.timeout.ms" = "30000" => consumer.revoke_timeout;
        /// Whether closing leaves the group. If not given, all but a static member do.
        "klamm.leave.on.close" => consumer.leave_on_close;
        /// Whether what is acknowledged is committed at intervals.
        "enable.auto.commit" | "auto.commit.enable" = "true" => consumer.auto_commit;
        /// That interval.
        "auto.commit.interval.ms" = "5000" => consumer.auto_commit_interval;
        /// With `false`, a record counts as processed only once it is acknowledged, as with `in_order`.
        "enable.auto.offset.store" = "true" => consumer.ack_mode by offset_store;
        /// When a record counts as processed: `on_next`, `in_order` or `out_of_order`.
        "klamm.ack.mode" = "on_next" => consumer.ack_mode;
        /// Whether what is acknowledged is committed before a partition moves.
        "klamm.commit.on.revoke" = "true" => consumer.commit_on_revoke;
    }
    "security" {
        /// `PLAINTEXT`, `SSL`, `SASL_PLAINTEXT` or `SASL_SSL`.
        "security.protocol" = "PLAINTEXT";
    }
    "TLS" {
        /// The CAs to trust, as a PEM, JKS or PKCS#12 file or a folder of them. If not given, the system's.
        "ssl.truststore.location" | "ssl.ca.location";
        /// The CAs to trust, as PEM text.
        "ssl.truststore.certificates" | "ssl.ca.pem";
        /// The trust store's password.
        "ssl.truststore.password";
        /// The client's certificate and key, as a PEM, JKS or PKCS#12 file.
        "ssl.keystore.location";
        /// The key store's password.
        "ssl.keystore.password";
        /// The client's certificate chain, as a file.
        "ssl.certificate.location";
        /// The client's certificate chain, as PEM text.
        "ssl.keystore.certificate.chain" | "ssl.certificate.pem";
        /// The client's key, as a file.
        "ssl.key.location";
        /// The client's key, as PEM text.
        "ssl.keystore.key" | "ssl.key.pem";
        /// The password of the client's key. If not given, the key store's.
        "ssl.key.password";
        /// `https` checks that the certificate names the broker's host; `none` or an empty value does not.
        "ssl.endpoint.identification.algorithm" = "https";
        /// With `false`, any certificate is accepted.
        "enable.ssl.certificate.verification" = "true";
        /// The TLS versions to offer.
        "ssl.enabled.protocols" = "TLSv1.2,TLSv1.3";
        /// The cipher suites to offer, by their IANA names. If not given, all of the provider's.
        "ssl.cipher.suites";
    }
    "SASL" {
        /// `PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512`, `OAUTHBEARER`, `GSSAPI` or `AWS_MSK_IAM`.
        "sasl.mechanism" | "sasl.mechanisms";
        /// Java's login module, whose options stand for the settings below.
        "sasl.jaas.config";
        /// The user for PLAIN and SCRAM.
        "sasl.username";
        /// That user's password.
        "sasl.password";
        /// SASL extensions for OAUTHBEARER, as `name=value,name=value`. A comma in a value is written `\,`.
        "sasl.oauthbearer.extensions";
        /// The claims of an unsigned token, for tests: `principal=NAME lifeSeconds=3600`.
        "sasl.oauthbearer.config";
        /// Where OAUTHBEARER's tokens are fetched, as an `https:`, `http:` or `file:` URL.
        "sasl.oauthbearer.token.endpoint.url";
        /// The OIDC client's id.
        "sasl.oauthbearer.client.id" | "sasl.oauthbearer.client.credentials.client.id";
        /// The OIDC client's secret.
        "sasl.oauthbearer.client.secret" | "sasl.oauthbearer.client.credentials.client.secret";
        /// The scope to ask the token endpoint for.
        "sasl.oauthbearer.scope";
        /// Whether the client's id and secret are URL-encoded for the token endpoint.
        "sasl.oauthbearer.header.urlencode" = "false";
        /// The CAs to trust for the token endpoint, as a file. If not given, the system's.
        "https.ca.location";
        /// That file's password.
        "klamm.https.ca.password";
        /// The CAs to trust for the token endpoint, as PEM text.
        "https.ca.pem";
        /// With AWS's `IAMOAuthBearerLoginCallbackHandler`, OAUTHBEARER's tokens are those of MSK.
        "sasl.login.callback.handler.class";
        /// The first part of the brokers' Kerberos principals.
        "sasl.kerberos.service.name" = "kafka";
        /// The client's principal. If not given, the ticket cache's, or `kafkaclient` with a keytab.
        "sasl.kerberos.principal";
        /// The keytab from which `kinit` gets a ticket when the cache has none.
        "sasl.kerberos.keytab";
        /// That program, or a line for the shell that gets the ticket.
        "sasl.kerberos.kinit.cmd" = "kinit";
    }
}

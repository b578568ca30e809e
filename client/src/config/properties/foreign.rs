//! The keys of other clients that have no row in the table. A `*` stands for any text.

/// These tune what klamm does differently or not at all, or are meant for other parts of an application.
const WITHOUT_EFFECT: &str = "\
    *serializer* *.serde* *schema.registry.* basic.auth.* bearer.auth.* auto.register.schemas \
    use.latest.version specific.* *.subject.name.strategy interceptor.classes config.providers.* \
    metric.reporters metrics.* auto.include.jmx.reporter client.dns.lookup \
    reconnect.backoff.ms reconnect.backoff.max.ms reconnect.backoff.jitter.ms \
    socket.connection.setup.timeout.max.ms metadata.recovery.* \
    metadata.cluster.check.enable exclude.internal.topics internal.* share.* \
    partitioner.adaptive.partitioning.enable partitioner.availability.timeout.ms compression.*level \
    bootstrap.controllers bootstrap.resolve.timeout.ms application.id \
    builtin.features debug log_level log.* enabled_events statistics.interval.ms enable.random.seed \
    message.copy.max.bytes topic.metadata.refresh.fast.* topic.metadata.refresh.sparse \
    metadata.request.timeout.ms socket.blocking.max.ms \
    socket.nagle.disable socket.max.fails \
    broker.address.* api.version.* broker.version.fallback group.protocol.type \
    coordinator.query.interval.ms queued.min.messages fetch.error.backoff.ms fetch.queue.backoff.ms \
    offset.store.* enable.partition.eof enable.gapless.guarantee transaction.two.phase.commit.enable topic.blacklist \
    queue.buffering.max.messages \
    queue.buffering.backpressure.threshold batch.num.messages delivery.report.only.error \
    sticky.partitioning.linger.ms queuing.strategy produce.offset.report consume.callback.max.messages \
    client.software.* go.* dotnet.* \
    ssl.protocol ssl.truststore.type ssl.keystore.type ssl.keymanager.algorithm \
    ssl.trustmanager.algorithm ssl.secure.random.implementation ssl.client.auth \
    ssl.ca.certificate.stores sasl.kerberos.min.time.* sasl.kerberos.ticket.* \
    sasl.login.refresh.* sasl.login.retry.* \
    sasl.login.*.timeout.ms sasl.oauthbearer.method sasl.oauthbearer.jwks.* sasl.oauthbearer.expected.* \
    sasl.oauthbearer.*.claim.name sasl.oauthbearer.clock.skew.seconds \
    sasl.oauthbearer.jwt.validator.class enable.sasl.oauthbearer.unsecure.jwt";

/// Leaving one of these out would make a connection weaker, or a login another.
const REFUSED_FOR_TLS: &str = "ssl.crl.location ssl.curves.list ssl.sigalgs.list ssl.named.groups \
    ssl.provider ssl.providers ssl.engine.* security.providers";
const REFUSED_FOR_SASL: &str = "sasl.login.class sasl.*.callback.handler.class \
    sasl.oauthbearer.assertion.* sasl.oauthbearer.grant.type sasl.oauthbearer.jwt.retriever.class \
    sasl.oauthbearer.metadata.authentication.type";

pub(super) const ALL: [&str; 3] = [WITHOUT_EFFECT, REFUSED_FOR_TLS, REFUSED_FOR_SASL];

/// Values of the refused keys that ask for just what klamm does.
const HARMLESS: &str = "org.apache.kafka.*.OAuthBearerLoginCallbackHandler \
    org.apache.kafka.*.DefaultJwtRetriever org.apache.kafka.*.ClientCredentialsJwtRetriever \
    org.apache.kafka.*.FileJwtRetriever software.amazon.msk.auth.iam.IAMClientCallbackHandler \
    software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler client_credentials none";

/// librdkafka's prefix `topic.` may stand in front.
pub(super) fn is_known(key: &str) -> bool {
    let unprefixed = key.strip_prefix("topic.").unwrap_or(key);
    ALL.iter().any(|keys| matches(keys, key) || matches(keys, unprefixed))
}

pub(super) fn is_for_registry(key: &str) -> bool {
    matches("schema.registry.* basic.auth.* bearer.auth.*", key)
}

pub(super) fn is_refused(key: &str, value: &str, tls: bool, sasl: bool) -> bool {
    let applies = tls && matches(REFUSED_FOR_TLS, key) || sasl && matches(REFUSED_FOR_SASL, key);
    applies && !value.is_empty() && !matches(HARMLESS, value)
}

fn matches(patterns: &str, text: &str) -> bool {
    patterns.split(' ').any(|pattern| fits(pattern, text))
}

fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    text.strip_prefix(start).is_some_and(|text| {
        (0..=text.len()).filter_map(|skip| text.get(skip..)).any(|end| fits(rest, end))
    })
}

//! Share groups.

#[cfg(not(before_kafka_4_2))]
mod faults;
#[cfg(not(before_kafka_4_2))]
mod queue;
#[cfg(not(before_kafka_4_2))]
mod records;
#[cfg(not(before_kafka_4_2))]
mod service;

use klamm::ErrorKind;
use klamm::wire::Value;
use protocol_tests::{Kafka, on_kafka, unique};

on_kafka!(a_cluster_without_share_groups_names_what_it_needs);

async fn a_cluster_without_share_groups_names_what_it_needs(kafka: &Kafka) {
    let (topic, proxy) = (kafka.topic(1).await, kafka.proxy().await);
    let refusal = async || {
        let client = klamm::Client::connect(proxy.bootstrap()).await.unwrap();
        let error = client.share_consumer(unique("group")).subscribe([&topic]).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
        error.to_string()
    };
    if cfg!(before_kafka_4_2) {
        return assert!(refusal().await.contains("Kafka 4."));
    }
    // That is how a broker answers while the feature is off.
    proxy.on("ShareGroupHeartbeat").refuse(klamm::ErrorCode::UNSUPPORTED_VERSION);
    assert!(refusal().await.contains("share.version=1"));
    proxy.on("ApiVersions").always().rewrite_reply(|body| {
        if let Some(Value::Array(apis)) = body.get_mut("ApiKeys") {
            apis.retain(|api| api["ApiKey"].as_int() < Some(76));
        }
    });
    assert!(refusal().await.contains("it needs Kafka 4.1 or later"));
}

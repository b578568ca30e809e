use klamm::admin::{ConfigResource, ConfigSource};
use klamm::wire::Api;
use protocol_tests::{Kafka, eventually, on_kafka, under_both_transaction_protocols};

on_kafka!(the_cluster_names_its_brokers, a_brokers_own_setting_overrides_that_of_all);
under_both_transaction_protocols!(a_broker_tells_its_versions_and_features);

async fn the_cluster_names_its_brokers(kafka: &Kafka) {
    let cluster = kafka.client().await.admin().describe_cluster().await.unwrap();
    assert_eq!(cluster.id.len(), 22);
    let brokers: Vec<_> = cluster.brokers.iter().map(|it| (it.id, &*it.address)).collect();
    assert_eq!(brokers, [(1, kafka.bootstrap())]);
}

async fn a_broker_tells_its_versions_and_features(kafka: &Kafka) {
    let versions = kafka.client().await.admin().broker_versions(1).await.unwrap();
    assert!(versions.apis[&Api::from_name("Fetch").unwrap().key()].contains(&12));
    let feature = &versions.features["metadata.version"];
    assert!(feature.level > 0 && feature.supported.contains(&feature.level));
    let transactions = versions.features.get("transaction.version").map_or(1, |it| it.level);
    assert_eq!(Some(transactions), kafka.transaction_protocol.map(i16::from));
}

async fn a_brokers_own_setting_overrides_that_of_all(kafka: &Kafka) {
    const KEY: &str = "log.cleaner.backoff.ms";
    let admin = kafka.client().await.admin();
    let configs = admin.describe_configs(ConfigResource::Broker(1)).await.unwrap();
    let id = &configs["node.id"];
    assert_eq!(
        (id.value.as_deref(), id.source, id.read_only),
        (Some("1"), ConfigSource::File, true)
    );
    assert!(configs["ssl.key.password"].sensitive);

    for (resource, value, source) in [
        (ConfigResource::AllBrokers, "16000", ConfigSource::AllBrokers),
        (ConfigResource::Broker(1), "17000", ConfigSource::Broker),
    ] {
        admin.alter_configs(resource, [(KEY, Some(value))]).await.unwrap();
        eventually("the change shows", async || {
            let configs = admin.describe_configs(ConfigResource::Broker(1)).await.unwrap();
            (configs[KEY].value.as_deref(), configs[KEY].source) == (Some(value), source)
        })
        .await;
    }
}

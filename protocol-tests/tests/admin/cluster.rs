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

/// An application may spawn these calls.
#[test]
fn every_call_can_move_between_threads() {
    fn is_send(_: impl Send) {}
    let admin = klamm::Client::builder().bootstrap("localhost:1").build().unwrap().admin();
    let (name, all) = (("t", 0), [("t", 0)]);
    let topic = || klamm::admin::ConfigResource::Topic("t".into());
    let api = klamm::wire::Api::from_name("Metadata").unwrap();
    is_send(async {
        let _ = admin.describe_cluster().await;
        let _ = admin.broker_versions(1).await;
        let _ = admin.list_topics().await;
        let _ = admin.describe_topic("t").await;
        let _ = admin.create_topic(klamm::admin::NewTopic::new("t")).await;
        let _ = admin.create_partitions("t", 2).await;
        let _ = admin.delete_topic("t").await;
        let _ = admin.describe_configs(topic()).await;
        let _ = admin.alter_configs(topic(), [("k", None)]).await;
        let _ = admin.list_offsets(all, klamm::Offset::End, klamm::Isolation::ReadCommitted).await;
        let _ = admin.watermarks(all).await;
        let _ = admin.watermarks_by_partition(all).await;
        let _ = admin.delete_records(name, klamm::Offset::End).await;
        let _ = admin.list_groups().await;
        let _ = admin.group_lag("g").await;
        let _ = admin.set_group_offsets("g", [(name, 0)]).await;
        let _ = admin.delete_group_offsets("g", all).await;
        let _ = admin.delete_group("g").await;
        let _ = admin.list_transactions().await;
        let _ = admin.fence_producer("x").await;
        let _ = admin.describe_producers(name).await;
        let _ = admin.producers_by_partition(all).await;
        let _ = admin.open_transactions_by_partition(all).await;
        let _ = admin.abort_hanging_transaction(name, 0).await;
        let _ =
            admin.request(klamm::admin::RawRequest::new(api, klamm::wire::Value::empty())).await;
    });
}

use klamm::admin::{ConfigResource, ConfigSource};
use klamm::{Client, ErrorCode, ErrorKind, Offset};
use protocol_tests::{Kafka, eventually, on_kafka};

on_kafka!(
    new_partitions_can_be_written_at_once,
    growing_a_topic_survives_a_lost_reply,
    a_refusal_after_a_lost_reply_leaves_the_change_in_doubt,
    a_setting_is_changed_and_reset,
    one_bad_setting_changes_nothing,
    records_are_deleted_up_to_a_place,
    a_negative_offset_deletes_nothing,
);

async fn new_partitions_can_be_written_at_once(kafka: &Kafka) {
    let (admin, topic) = (kafka.client().await.admin(), kafka.topic(1).await);
    admin.create_partitions(&topic, 3).await.unwrap();
    assert_eq!(admin.describe_topic(&topic).await.unwrap().partitions.len(), 3);
    kafka.write(&topic, 2, ["new"]).await;
    assert_eq!(kafka.end_offset(&topic, 2).await, 1);

    let error = admin.create_partitions(&topic, 2).await.unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::INVALID_PARTITIONS));
}

async fn growing_a_topic_survives_a_lost_reply(kafka: &Kafka) {
    let (proxy, topic) = (kafka.proxy().await, kafka.topic(1).await);
    let lost = proxy.on("CreatePartitions").cut_reply();
    let admin = Client::connect(proxy.bootstrap()).await.unwrap().admin();
    admin.create_partitions(&topic, 2).await.unwrap();
    lost.wait().await.unwrap();
    assert_eq!(admin.describe_topic(&topic).await.unwrap().partitions.len(), 2);
}

async fn a_refusal_after_a_lost_reply_leaves_the_change_in_doubt(kafka: &Kafka) {
    let (proxy, topic) = (kafka.proxy().await, kafka.topic(1).await);
    let admin = Client::connect(proxy.bootstrap()).await.unwrap().admin();
    for is_lost in [false, true] {
        let lost = is_lost.then(|| proxy.on("CreatePartitions").cut_reply());
        proxy.on("CreatePartitions").refuse(ErrorCode::POLICY_VIOLATION);
        let error = admin.create_partitions(&topic, 2).await.unwrap_err();
        assert_eq!(error.code(), Some(ErrorCode::POLICY_VIOLATION));
        assert_eq!(error.maybe_written(), lost.is_some_and(|lost| lost.fired() == 1));
    }
}

async fn a_setting_is_changed_and_reset(kafka: &Kafka) {
    let admin = kafka.client().await.admin();
    let topic = ConfigResource::Topic(kafka.topic_with(1, &[("segment.ms", "7000")]).await);
    for (change, value, source) in
        [(Some("5000"), "5000", ConfigSource::Topic), (None, "604800000", ConfigSource::Default)]
    {
        admin.alter_configs(topic.clone(), [("retention.ms", change)]).await.unwrap();
        eventually("the change shows", async || {
            let configs = admin.describe_configs(topic.clone()).await.unwrap();
            assert_eq!(configs["segment.ms"].value.as_deref(), Some("7000"));
            let entry = &configs["retention.ms"];
            (entry.value.as_deref(), entry.source) == (Some(value), source)
        })
        .await;
    }
}

async fn one_bad_setting_changes_nothing(kafka: &Kafka) {
    let (admin, topic) =
        (kafka.client().await.admin(), ConfigResource::Topic(kafka.topic(1).await));
    let changes = [("retention.ms", Some("5000")), ("cleanup.policy", Some("shred"))];
    let error = admin.alter_configs(topic.clone(), changes).await.unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::INVALID_CONFIG));
    assert!(error.to_string().contains("shred"), "{error}");
    let configs = admin.describe_configs(topic).await.unwrap();
    assert_eq!(configs["retention.ms"].source, ConfigSource::Default);
}

async fn records_are_deleted_up_to_a_place(kafka: &Kafka) {
    let (admin, topic) = (kafka.client().await.admin(), kafka.topic(1).await);
    kafka.write(&topic, 0, 0..5).await;
    assert_eq!(admin.delete_records((&topic, 0), Offset::At(2)).await.unwrap(), 2);
    assert_eq!(kafka.all_values(&topic).await, ["2", "3", "4"]);
    assert_eq!(admin.delete_records((&topic, 0), Offset::BeforeEnd(1)).await.unwrap(), 4);

    let error = admin.delete_records((&topic, 0), Offset::At(6)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OffsetOutOfRange);
    assert_eq!(kafka.all_values(&topic).await, ["4"]);
}

async fn a_negative_offset_deletes_nothing(kafka: &Kafka) {
    let (admin, topic) = (kafka.client().await.admin(), kafka.topic(1).await);
    kafka.write(&topic, 0, ["kept"]).await;
    let error = admin.delete_records((&topic, 0), Offset::At(-1)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert_eq!(kafka.all_values(&topic).await, ["kept"]);
}

#[tokio::test]
async fn a_silent_leader_costs_only_the_results_of_its_own_partitions() {
    let kafka = Kafka::start(klamm_fixtures::Sandbox::builder().brokers(2));
    let (proxy, topic) = (kafka.proxy().await, kafka.topic(4).await);
    let silence = proxy.on("ListOffsets").broker(1).always().drop_request();
    let client = Client::builder().operation_timeout(std::time::Duration::from_secs(8));
    let admin = client.bootstrap(proxy.bootstrap()).connect().await.unwrap().admin();
    let described = admin.describe_topic(&topic).await.unwrap();

    let results = admin.watermarks_by_partition(described.topic_partitions()).await;
    for (partition, result) in described.partitions.iter().zip(results.into_values()) {
        let failure = result.err().map(|error| error.kind());
        assert_eq!(failure, (partition.leader == Some(1)).then_some(ErrorKind::Timeout));
    }
    assert!(silence.fired() > 0);
}

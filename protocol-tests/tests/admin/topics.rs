use klamm::ErrorCode;
use protocol_tests::{Kafka, on_kafka};

on_kafka!(new_partitions_can_be_written_at_once);

async fn new_partitions_can_be_written_at_once(kafka: &Kafka) {
    let (admin, topic) = (kafka.client().await.admin(), kafka.topic(1).await);
    admin.create_partitions(&topic, 3).await.unwrap();
    assert_eq!(admin.describe_topic(&topic).await.unwrap().partitions.len(), 3);
    kafka.write(&topic, 2, ["new"]).await;
    assert_eq!(kafka.end_offset(&topic, 2).await, 1);

    let error = admin.create_partitions(&topic, 2).await.unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::INVALID_PARTITIONS));
}

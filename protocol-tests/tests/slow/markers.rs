//! The marker of a partition that has no leader when its transaction ends.

use klamm::Record;
use klamm::admin::NewTopic;
use klamm_fixtures::Sandbox;
use protocol_tests::{Kafka, eventually};

#[tokio::test]
async fn kafka_4_4_loses_the_abort_marker_of_a_partition_without_a_leader() {
    let kafka = Kafka::start(Sandbox::builder().brokers(2));
    let client = kafka.client().await;
    let admin = client.admin();
    admin.create_topic(NewTopic::new("orders").partitions(1).replicas(1)).await.unwrap();
    let leader = async || admin.describe_topic("orders").await.unwrap().partitions[0].leader;
    let broker = kafka.sandbox.broker(leader().await.unwrap()).unwrap();

    let mut producer = client.producer().transactional("billing").await.unwrap();
    let tx = producer.begin().await.unwrap();
    tx.send(Record::to("orders").value("aborted")).await.unwrap();
    broker.stop().unwrap();
    eventually("the partition has no leader", async || leader().await.is_none()).await;
    tx.abort().await.unwrap();
    broker.restart().unwrap();

    let tx = producer.begin().await.unwrap();
    tx.send(Record::to("orders").value("committed")).await.unwrap();
    tx.commit().await.unwrap();

    // The coordinator says so when it takes the partition for a deleted one.
    let skipped = (kafka.sandbox.brokers().iter())
        .any(|broker| broker.output().contains("Couldn't find leader endpoint"));
    assert_eq!(skipped, !cfg!(before_kafka_4_4));
    let expected: &[&str] = if skipped { &["aborted", "committed"] } else { &["committed"] };
    assert_eq!(kafka.committed_values("orders").await, expected);
}

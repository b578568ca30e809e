use std::time::Duration;

use klamm::admin::NewTopic;
use klamm::{Client, Error, ErrorCode, ErrorKind, Record};
use protocol_tests::{Kafka, on_kafka, unique};

on_kafka!(
    an_unknown_topic_is_named_by_whoever_needs_it,
    a_partition_or_a_name_that_cannot_exist_is_refused,
    a_dead_address_is_passed_over_or_named,
    a_topic_is_created_described_and_deleted,
);

#[track_caller]
fn assert_names(error: &Error, kind: ErrorKind, name: &str) {
    assert!(error.kind() == kind && error.to_string().contains(name), "{error:?}");
}

async fn an_unknown_topic_is_named_by_whoever_needs_it(kafka: &Kafka) {
    let client =
        Client::builder().bootstrap(kafka.bootstrap()).unknown_topic_timeout(Duration::ZERO);
    let (client, missing) = (client.connect().await.unwrap(), unique("missing"));
    let errors = [
        client.producer().build().unwrap().send(Record::to(&missing)).await.unwrap_err(),
        client.consumer().assign([(&missing, 0)]).await.unwrap_err(),
        client.consumer().group("g").subscribe([&missing]).await.unwrap_err(),
        client.processor("g", unique("tx")).subscribe([&missing]).await.unwrap_err(),
        client.admin().describe_topic(&missing).await.unwrap_err(),
        client.admin().delete_topic(&missing).await.unwrap_err(),
    ];
    errors.iter().for_each(|error| assert_names(error, ErrorKind::UnknownTopic, &missing));
}

async fn a_partition_or_a_name_that_cannot_exist_is_refused(kafka: &Kafka) {
    let (client, topic) = (kafka.client().await, kafka.topic(2).await);
    let producer = client.producer().build().unwrap();
    for partition in [2, -1] {
        let name = format!("{topic}-{partition}");
        let written = producer.send(Record::to(&topic).partition(partition)).await;
        assert_names(&written.unwrap_err(), ErrorKind::InvalidInput, &name);
        assert_names(
            &client.consumer().assign([(&topic, partition)]).await.unwrap_err(),
            ErrorKind::InvalidInput,
            &name,
        );
    }
    assert_names(
        &producer.send(Record::to("no spaces")).await.unwrap_err(),
        ErrorKind::InvalidInput,
        "no spaces",
    );
    assert_eq!(producer.send(Record::to(&topic).partition(1)).await.unwrap().offset(), Some(0));
}

async fn a_dead_address_is_passed_over_or_named(kafka: &Kafka) {
    // Bound but not listening: it refuses connections, and no other test can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let dead = socket.local_addr().unwrap().to_string();
    assert_names(&Client::connect(&dead).await.unwrap_err(), ErrorKind::Connection, &dead);
    Client::connect(format!("{dead},{}", kafka.bootstrap())).await.unwrap();

    let patient = Client::builder()
        .bootstrap(&dead)
        .operation_timeout(Duration::from_millis(300))
        .build()
        .unwrap();
    assert_eq!(patient.admin().list_topics().await.unwrap_err().kind(), ErrorKind::Timeout);
}

async fn a_topic_is_created_described_and_deleted(kafka: &Kafka) {
    let (admin, name) = (kafka.client().await.admin(), unique("topic"));
    admin.create_topic(NewTopic::new(&name).partitions(3)).await.unwrap();
    let again = admin.create_topic(NewTopic::new(&name)).await.unwrap_err();
    assert_eq!(again.code(), Some(ErrorCode::TOPIC_ALREADY_EXISTS));
    let leaders: Vec<_> = admin
        .describe_topic(&name)
        .await
        .unwrap()
        .partitions
        .iter()
        .map(|partition| partition.leader)
        .collect();
    assert_eq!(leaders, [Some(1); 3]);

    admin.delete_topic(&name).await.unwrap();
    let is_listed =
        async || admin.list_topics().await.unwrap().iter().any(|topic| topic.name == name);
    protocol_tests::eventually("the topic is gone", async || !is_listed().await).await;
}

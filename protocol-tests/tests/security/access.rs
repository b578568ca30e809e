//! A missing ACL is an error that names what was denied, and is not retried.

use klamm::admin::RawRequest;
use klamm::wire::{Api, Value};
use klamm::{Client, ConsumerBuilder, Error, ErrorCode, ErrorKind, Record};
use klamm_fixtures::{Listener, Mechanism, User};
use protocol_tests::{PATIENCE, eventually, unique, within};

use crate::support::{assert_says, from_text, kafka, security};

const READ: i8 = 3;
const DESCRIBE: i8 = 8;

async fn client_without_rights() -> Client {
    let user = User::WITHOUT_RIGHTS;
    let file = security().client_properties(Listener::SaslPlaintext, Mechanism::Plain, user);
    let client = from_text(&format!("{file}\ndelivery.timeout.ms=0"));
    client.operation_timeout(2 * PATIENCE).connect().await.unwrap()
}

/// A topic with a record, on which that client may do one thing.
async fn topic_that_allows(operation: i8, client: &Client) -> String {
    let topic = kafka().topic(1).await;
    kafka().write(&topic, 0, ["x"]).await;
    let acl = Value::empty()
        .with("ResourceType", 2)
        .with("ResourceName", &*topic)
        .with("ResourcePatternType", 3)
        .with("Principal", format!("User:{}", User::WITHOUT_RIGHTS.name()))
        .with("Host", "*")
        .with("Operation", operation)
        .with("PermissionType", 3);
    let body = Value::empty().with("Creations", Value::from_iter([acl]));
    let request = RawRequest::new(Api::from_name("CreateAcls").unwrap(), body);
    kafka().client().await.admin().request(request).await.unwrap();
    eventually("the ACL holds", async || client.admin().describe_topic(&topic).await.is_ok()).await;
    topic
}

async fn first_read(consumer: ConsumerBuilder, topic: &str) -> Error {
    within(async { consumer.subscribe([topic]).await?.next().await.map(drop) }).await.unwrap_err()
}

#[tokio::test]
async fn a_topic_that_may_not_be_seen() {
    let (client, topic) = (client_without_rights().await, kafka().topic(1).await);
    let producer = client.producer().build().unwrap();
    let error = within(producer.send(Record::to(&topic).value("x"))).await.unwrap_err();
    assert_says(&error, ErrorKind::Authorization, &topic);
    assert_says(&first_read(client.consumer(), &topic).await, ErrorKind::Authorization, &topic);
}

#[tokio::test]
async fn a_topic_that_may_not_be_written() {
    let client = client_without_rights().await;
    let topic = topic_that_allows(DESCRIBE, &client).await;
    // Whoever may write nowhere is denied a producer id already.
    for (idempotence, denied) in [(true, "CLUSTER_AUTHORIZATION"), (false, "TOPIC_AUTHORIZATION")] {
        let producer = client.producer().idempotence(idempotence).build().unwrap();
        let error = within(producer.send(Record::to(&topic).value("y"))).await.unwrap_err();
        assert_says(&error, ErrorKind::Authorization, denied);
        assert!(!error.maybe_written());
    }
    assert_eq!(kafka().all_values(&topic).await, ["x"]);
}

#[tokio::test]
async fn a_topic_that_may_not_be_read() {
    let client = client_without_rights().await;
    let topic = topic_that_allows(DESCRIBE, &client).await;
    assert_says(&first_read(client.consumer(), &topic).await, ErrorKind::Authorization, &topic);
}

#[tokio::test]
async fn a_transactional_id_that_may_not_be_used() {
    let (client, id) = (client_without_rights().await, unique("writer"));
    let error = within(client.producer().transactional(&id)).await.unwrap_err();
    assert_says(&error, ErrorKind::Authorization, &id);
    assert_eq!(error.code(), Some(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED));
}

#[tokio::test]
async fn a_group_that_may_not_be_joined() {
    let (client, group) = (client_without_rights().await, unique("group"));
    let topic = topic_that_allows(READ, &client).await;
    for &protocol in protocol_tests::GROUP_PROTOCOLS {
        let consumer = client.consumer().group(&group).group_protocol(protocol);
        let error = first_read(consumer, &topic).await;
        assert_says(&error, ErrorKind::Authorization, &group);
        assert_eq!(error.code(), Some(ErrorCode::GROUP_AUTHORIZATION_FAILED));
    }
}

//! A call needs no more rights than Apache's client needs, and what ACLs hide proves nothing.

use klamm::admin::{ConfigResource, NewTopic};
use klamm::{Client, ErrorKind, Record};
use protocol_tests::{Kafka, eventually, unique, within};

#[tokio::test]
async fn a_topic_is_created_by_a_user_who_may_not_describe_it() {
    let (kafka, topic) = (Kafka::with_authorizer(), unique("topic"));
    kafka.add_acl(&format!("allow create topic {topic}")).await;
    let admin = kafka.restricted_client().await.admin();
    within(admin.create_topic(NewTopic::new(&topic))).await.unwrap();
    assert_eq!(admin.describe_topic(&topic).await.unwrap_err().kind(), ErrorKind::Authorization);
    kafka.write(&topic, 0, ["it exists"]).await;
}

#[tokio::test]
async fn settings_are_changed_and_read_by_a_user_who_may_not_describe_the_topic() {
    let kafka = Kafka::with_authorizer();
    let (topic, absent) = (kafka.topic(1).await, unique("absent"));
    kafka.add_acl(&format!("allow alter-configs topic {topic}")).await;
    kafka.add_acl(&format!("allow alter-configs topic {absent}")).await;
    let admin = kafka.restricted_client().await.admin();
    assert_eq!(admin.describe_topic(&topic).await.unwrap_err().kind(), ErrorKind::Authorization);

    let topic = ConfigResource::Topic(topic);
    admin.alter_configs(topic.clone(), [("retention.ms", Some("5000"))]).await.unwrap();
    eventually("the change shows", async || {
        let configs = admin.describe_configs(topic.clone()).await.unwrap();
        configs["retention.ms"].value.as_deref() == Some("5000")
    })
    .await;
    let error = admin.describe_configs(ConfigResource::Topic(absent)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnknownTopic);
}

#[tokio::test]
async fn partitions_are_added_and_offsets_set_where_describing_is_denied() {
    let kafka = Kafka::with_authorizer();
    let (topic, group) = (kafka.topic(1).await, unique("group"));
    for acl in ["allow alter", "allow read", "deny describe"] {
        kafka.add_acl(&format!("{acl} topic {topic}")).await;
    }
    kafka.add_acl(&format!("allow read group {group}")).await;
    kafka.add_acl(&format!("allow delete group {group}")).await;
    let admin = kafka.restricted_client().await.admin();
    assert_eq!(admin.describe_topic(&topic).await.unwrap_err().kind(), ErrorKind::Authorization);

    admin.create_partitions(&topic, 2).await.unwrap();
    admin.set_group_offsets(&group, [((&topic, 0), 0), ((&topic, 1), 0)]).await.unwrap();
    admin.delete_group_offsets(&group, [(&topic, 0)]).await.unwrap();
    assert_eq!(kafka.committed_offset(&group, &topic, 0).await, None);
    assert_eq!(kafka.committed_offset(&group, &topic, 1).await, Some(0));
}

#[tokio::test]
async fn a_transaction_whose_id_is_hidden_does_not_hang() {
    let kafka = Kafka::with_authorizer();
    let (topic, id) = (kafka.topic(1).await, unique("secret"));
    let mut producer = kafka.client().await.producer().transactional(&id).await.unwrap();
    let tx = producer.begin().await.unwrap();
    tx.send(Record::to(&topic).value("live")).await.unwrap();
    let admin = kafka.restricted_client().await.admin();

    // Each step adds what might pass for the right to see every id.
    for acls in [
        &[&*format!("allow read topic {topic}")][..],
        &["allow alter cluster kafka-cluster", "allow describe topic __transaction_state"],
        &["deny describe transactional-id secret-*", "allow describe transactional-id *"],
    ] {
        for acl in acls {
            kafka.add_acl(acl).await;
        }
        let [open] = &admin.open_transactions((&topic, 0)).await.unwrap()[..] else { panic!() };
        assert_eq!((open.hanging, &open.owner), (false, &None), "after {acls:?}");
        let error = admin.abort_hanging_transaction((&topic, 0), 0).await.unwrap_err();
        assert!(error.to_string().contains("may be hidden"), "{error}");
    }
    tx.commit().await.unwrap();
    assert_eq!(kafka.committed_values(&topic).await, ["live"]);
}

#[tokio::test]
async fn a_transaction_with_no_id_hangs_for_a_user_who_sees_every_id() {
    for kafka in [Kafka::shared(), Kafka::with_authorizer()] {
        let (topic, id) = (kafka.topic(1).await, unique("tx"));
        let mut producer = kafka.client().await.producer().transactional(&id).await.unwrap();
        let tx = producer.begin().await.unwrap();
        tx.send(Record::to(&topic).value("orphan")).await.unwrap();

        // As after the id has expired.
        let proxy = kafka.proxy().await;
        let forgotten = proxy.on("ListTransactions").always().rewrite_reply(|body| {
            body["TransactionStates"] = klamm::wire::Value::Array(Vec::new());
        });
        let admin = Client::connect(proxy.bootstrap()).await.unwrap().admin();
        let [open] = &admin.open_transactions((&topic, 0)).await.unwrap()[..] else { panic!() };
        assert_eq!((open.hanging, &open.owner), (true, &None));
        assert!(forgotten.fired() > 0);
        tx.abort().await.unwrap();
    }
}

use klamm::{Client, Consumer, ErrorCode, ErrorKind, GroupProtocol, Recovery, TopicPartition};
use protocol_tests::{Kafka, on_kafka, under_both_group_protocols, unique};

under_both_group_protocols!(
    a_group_shows_its_members_and_their_partitions,
    a_group_with_members_is_not_changed,
);
on_kafka!(
    offsets_are_set_and_deleted,
    an_unknown_group_is_an_error,
    bad_offsets_are_refused,
    a_listing_waits_for_a_loading_coordinator,
);

/// A member that holds all partitions of a topic with a record in it.
async fn member(kafka: &Kafka, protocol: GroupProtocol, group: &str, topic: &str) -> Consumer {
    kafka.write(topic, 0, ["a"]).await;
    let client = Client::builder().bootstrap(kafka.bootstrap()).client_id("reader");
    let consumer = client.connect().await.unwrap().consumer().group(group).instance_id("first");
    let consumer = consumer.group_protocol(protocol).leave_on_close(true);
    let mut consumer = consumer.subscribe([topic]).await.unwrap();
    consumer.next().await.unwrap();
    consumer
}

async fn a_group_shows_its_members_and_their_partitions(kafka: &Kafka, protocol: GroupProtocol) {
    let (admin, topic, id) = (kafka.client().await.admin(), kafka.topic(2).await, unique("group"));
    let _member = member(kafka, protocol, &id, &topic).await;
    let partitions = [TopicPartition::new(&topic, 0), TopicPartition::new(&topic, 1)];

    let group = admin.describe_group(&id).await.unwrap();
    assert_eq!((&*group.state, group.protocol), ("Stable", protocol));
    assert!(group.assignor.is_some());
    let [member] = &group.members[..] else { panic!("{group:?}") };
    assert_eq!((&*member.client_id, &*member.host), ("reader", "127.0.0.1"));
    assert_eq!(member.instance_id.as_deref(), Some("first"));
    assert_eq!(member.assignment, partitions);

    let listed = admin.list_groups().await.unwrap().into_iter().find(|it| it.id == id).unwrap();
    assert_eq!(listed.group_type, format!("{protocol:?}").to_lowercase());
    assert!(admin.group_lag(&id).await.unwrap().into_keys().eq(partitions));
}

async fn a_group_with_members_is_not_changed(kafka: &Kafka, protocol: GroupProtocol) {
    let (admin, topic, id) = (kafka.client().await.admin(), kafka.topic(1).await, unique("group"));
    let member = member(kafka, protocol, &id, &topic).await;
    for refused in [
        admin.set_group_offsets(&id, [((&topic, 0), 0)]).await,
        admin.delete_group_offsets(&id, [(&topic, 0)]).await,
        admin.delete_group(&id).await,
    ] {
        let error = refused.unwrap_err();
        assert_eq!((error.kind(), error.recovery()), (ErrorKind::Refused, Recovery::Fix));
        assert!(error.to_string().contains("it has members"), "{error}");
    }

    member.close().await.unwrap();
    admin.delete_group(&id).await.unwrap();
    assert!(admin.list_groups().await.unwrap().iter().all(|group| group.id != id));
}

async fn offsets_are_set_and_deleted(kafka: &Kafka) {
    let (admin, topic, id) = (kafka.client().await.admin(), kafka.topic(2).await, unique("group"));
    kafka.write(&topic, 0, 0..5).await;
    admin.set_group_offsets(&id, [((&topic, 0), 2), ((&topic, 1), 0)]).await.unwrap();
    let lags = async || {
        let lags = admin.group_lag(&id).await.unwrap().into_values();
        lags.map(|lag| (lag.committed, lag.lag())).collect::<Vec<_>>()
    };
    assert_eq!(lags().await, [(Some(2), Some(3)), (Some(0), Some(0))]);

    admin.delete_group_offsets(&id, [(&topic, 1)]).await.unwrap();
    assert_eq!(lags().await, [(Some(2), Some(3))]);
}

async fn an_unknown_group_is_an_error(kafka: &Kafka) {
    let (admin, id) = (kafka.client().await.admin(), unique("absent"));
    for error in
        [admin.describe_group(&id).await.unwrap_err(), admin.delete_group(&id).await.unwrap_err()]
    {
        assert_eq!(error.code(), Some(ErrorCode::GROUP_ID_NOT_FOUND));
        assert!(error.to_string().contains(&id), "{error}");
    }
}

async fn bad_offsets_are_refused(kafka: &Kafka) {
    let (admin, topic, id) = (kafka.client().await.admin(), kafka.topic(2).await, unique("group"));
    for bad in [((&topic, 1), -2), ((&topic, 2), 0)] {
        let error = admin.set_group_offsets(&id, [((&topic, 0), 0), bad]).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
    }
    assert!(admin.group_offsets(&id).await.unwrap().is_empty());
}

async fn a_listing_waits_for_a_loading_coordinator(kafka: &Kafka) {
    let (proxy, topic, id) = (kafka.proxy().await, kafka.topic(1).await, unique("group"));
    let admin = Client::connect(proxy.bootstrap()).await.unwrap().admin();
    admin.set_group_offsets(&id, [((&topic, 0), 0)]).await.unwrap();
    let loading = proxy.on("ListGroups").refuse(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
    assert!(admin.list_groups().await.unwrap().iter().any(|group| group.id == id));
    loading.wait().await.unwrap();
}

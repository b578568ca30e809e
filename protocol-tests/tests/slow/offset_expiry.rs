//! Groups on quiet topics, for longer than the broker keeps offsets.

use std::sync::LazyLock;
use std::time::Duration;

use klamm::{CommittedOffset, GroupProtocol, Offset, ProcessorBuilder, handler_fn};
use klamm_fixtures::Sandbox;
use protocol_tests::{GROUP_PROTOCOLS, Kafka, PATIENCE, eventually, unique};

static FORGETFUL: LazyLock<Kafka> = LazyLock::new(|| {
    let sandbox = Sandbox::builder().set("offsets.retention.minutes", "1");
    Kafka::start(sandbox.set("offsets.retention.check.interval.ms", "200"))
});

/// Commits an offset that nobody looks after, and waits for the broker to expire it.
async fn outlast_the_retention(kafka: &Kafka) {
    let (group, topic) = (unique("canary"), kafka.topic(1).await);
    let admin = kafka.client().await.admin();
    admin.set_group_offsets(&group, [((&topic, 0), 0)]).await.unwrap();
    let expiry = async {
        while kafka.committed_offset(&group, &topic, 0).await.is_some() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::time::timeout(PATIENCE, expiry).await.expect("the broker expires no offsets");
}

/// The broker looks for expired offsets many times in this while.
async fn let_the_broker_look() {
    tokio::time::sleep(Duration::from_secs(2)).await;
}

async fn pipe_idle_and_pipe_again(kafka: &Kafka, protocol: GroupProtocol) {
    let (input, output, group) = (kafka.topic(1).await, kafka.topic(1).await, unique("group"));
    kafka.write(&input, 0, 1..=5).await;
    let (proxy, topic) = (kafka.proxy().await, output.as_str());
    let client = klamm::Client::connect(proxy.bootstrap()).await.unwrap();
    let builder = || client.processor(&group, &group).consumer(|it| it.group_protocol(protocol));
    let start = async |builder: ProcessorBuilder| builder.subscribe([&input]).await.unwrap();
    let forward = || {
        handler_fn(move |record, output| {
            output.push(record.forward(topic));
            Ok(())
        })
    };

    // It is dropped and not closed, so only what it did while it was idle can save the offset.
    let idle = async {
        let is_done = async || kafka.committed_offset(&group, &input, 0).await == Some(5);
        eventually("the input is done", is_done).await;
        outlast_the_retention(kafka).await;
    };
    tokio::select! {
        ended = start(builder()).await.run(forward()) => panic!("it ended: {ended:?}"),
        () = idle => {}
    }
    let is_empty = async || match client.admin().describe_group(&group).await {
        Ok(described) => described.members.is_empty(),
        // It goes with its last offset.
        Err(error) => error.code() == Some(klamm::ErrorCode::GROUP_ID_NOT_FOUND),
    };
    eventually("the group is empty", is_empty).await;
    let_the_broker_look().await;

    let again = start(builder().consumer(|consumer| consumer.stop_at(Offset::End))).await;
    again.run(forward()).await.unwrap();
    assert_eq!(kafka.committed_values(&output).await, ["1", "2", "3", "4", "5"]);
    assert!(proxy.exchanges_of("OffsetCommit").is_empty());
}

#[tokio::test]
async fn an_idle_processor_repeats_nothing_after_a_restart_in_a_classic_group() {
    pipe_idle_and_pipe_again(&FORGETFUL, GroupProtocol::Classic).await;
}

#[tokio::test]
#[cfg_attr(kafka_3, ignore = "needs Kafka 4")]
async fn an_idle_processor_repeats_nothing_after_a_restart_under_kip_848() {
    pipe_idle_and_pipe_again(&FORGETFUL, GroupProtocol::Consumer).await;
}

#[tokio::test]
async fn idle_members_keep_their_offsets_and_notes() {
    let (kafka, mut members) = (&*FORGETFUL, Vec::new());
    let (client, topic) = (kafka.client().await, kafka.topic(1).await);
    kafka.write(&topic, 0, 0..3).await;
    let noted = CommittedOffset::new(3).with_metadata("note");
    for protocol in GROUP_PROTOCOLS {
        let group = unique("group");
        client.admin().set_group_offsets(&group, [((&topic, 0), noted.clone())]).await.unwrap();
        let member = client.consumer().group(&group).group_protocol(*protocol);
        members.push((member.subscribe([&topic]).await.unwrap(), group));
    }
    outlast_the_retention(kafka).await;
    for (member, group) in members {
        member.close().await.unwrap();
        let_the_broker_look().await;
        let stored = client.admin().group_offsets(&group).await.unwrap();
        let stored = Vec::from_iter(stored.values().map(|it| (it.offset(), it.metadata())));
        assert_eq!(stored, [(3, "note")]);
    }
}

#[tokio::test]
async fn an_idle_assigned_consumer_keeps_its_own_offsets_and_no_others() {
    let (kafka, group) = (&*FORGETFUL, unique("group"));
    let (client, topic) = (kafka.client().await, kafka.topic(2).await);
    let consumer = client.consumer().group(&group).auto_commit(false);
    let consumer = consumer.assign([(&topic, 0), (&topic, 1)]).await.unwrap();
    // An offset that it only finds later would be its own starting point.
    consumer.position((&topic, 1)).await.unwrap();
    consumer.commit_offsets([((&topic, 0), 7), ((&topic, 1), 7)]).await.unwrap();
    client.admin().set_group_offsets(&group, [((&topic, 1), 2)]).await.unwrap();
    outlast_the_retention(kafka).await;
    let has_expired = async || kafka.committed_offset(&group, &topic, 1).await.is_none();
    eventually("the other's offset expires", has_expired).await;
    assert_eq!(kafka.committed_offset(&group, &topic, 0).await, Some(7));
}

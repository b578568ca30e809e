//! A group that moves between the classic protocol and KIP-848 while it runs.
//!
//! The first KIP-848 member converts the group, and the coordinator then assigns for the classic
//! members too. When the last one leaves, the group is classic again.

use klamm::{Assignor, Client, ConsumerBuilder, ErrorCode, GroupProtocol, Offset};
use klamm_fixtures::Sandbox;
use protocol_tests::{Kafka, eventually, on_kafka, within};

use crate::scene::{Kind, Scene, owned, process};

on_kafka!(
    #[cfg_attr(kafka_3, ignore = "needs Kafka 4")]
    members_go_on_while_the_group_migrates_there_and_back,
    #[cfg_attr(kafka_3, ignore = "needs Kafka 4")]
    a_cooperative_reader_with_an_end_gets_its_whole_assignment,
    #[cfg_attr(kafka_3, ignore = "needs Kafka 4")]
    an_eager_reader_with_an_end_gets_its_whole_assignment,
    #[cfg_attr(kafka_3, ignore = "needs Kafka 4")]
    a_migration_between_a_join_and_its_sync_is_survived,
    #[cfg_attr(kafka_3, ignore = "needs Kafka 4")]
    a_group_that_migrates_while_it_is_described_is_found,
    #[cfg_attr(kafka_3, ignore = "needs Kafka 4")]
    a_static_member_changes_protocol_with_each_restart,
);

fn kip_848(member: ConsumerBuilder) -> ConsumerBuilder {
    member.group_protocol(GroupProtocol::Consumer)
}

async fn becomes(scene: &Scene<'_>, protocol: GroupProtocol) {
    let admin = scene.kafka.client().await.admin();
    let has_it = async || admin.describe_group(&scene.group).await.unwrap().protocol == protocol;
    eventually("the group has migrated", has_it).await;
}

async fn members_go_on_while_the_group_migrates_there_and_back(kafka: &Kafka) {
    for kind in [Kind::Eager, Kind::Cooperative] {
        let mut scene = Scene::on(kafka, kind, 6).await;
        let a = scene.join_alone(scene.direct("a")).await;
        let b = scene.join(scene.direct("b")).await;
        scene.shared_by(&[&a, &b]).await;

        let c = scene.join(kip_848(scene.direct("c"))).await;
        scene.shared_by(&[&a, &b, &c]).await;
        becomes(&scene, GroupProtocol::Consumer).await;
        scene.partitions = 12;
        kafka.client().await.admin().create_partitions(&scene.topic, 12).await.unwrap();
        scene.shared_by(&[&a, &b, &c]).await;

        c.close().await.unwrap();
        scene.shared_by(&[&a, &b]).await;
        becomes(&scene, GroupProtocol::Classic).await;
        scene.journal.assert_one_owner_at_a_time();
    }
}

/// Its first assignment is empty, as the other member has yet to revoke.
async fn read_to_the_end(kafka: &Kafka, kind: Kind) {
    let scene = Scene::on(kafka, kind, 2).await;
    scene.write(3).await;
    let _idle = scene.join_alone(kip_848(scene.proxied("idle"))).await;
    let unaware = scene.proxy.on("ConsumerGroupHeartbeat").hold_request();
    unaware.wait().await.unwrap();

    let mut reader = scene.join(scene.proxied("reader").stop_at(Offset::End)).await;
    let let_go = async {
        scene.proxy.wait_for(|exchange| exchange.request().api() == "Heartbeat").await.unwrap();
        unaware.release();
    };
    tokio::join!(process(&mut reader, 3), let_go);
    assert!(reader.next().await.unwrap().is_none());
    becomes(&scene, GroupProtocol::Consumer).await;
}

async fn a_cooperative_reader_with_an_end_gets_its_whole_assignment(kafka: &Kafka) {
    read_to_the_end(kafka, Kind::Cooperative).await;
}

async fn an_eager_reader_with_an_end_gets_its_whole_assignment(kafka: &Kafka) {
    read_to_the_end(kafka, Kind::Eager).await;
}

/// The join named the group's assignor, but a migrated group expects each member's first choice.
async fn a_migration_between_a_join_and_its_sync_is_survived(kafka: &Kafka) {
    let scene = Scene::on(kafka, Kind::Eager, 3).await;
    let a = scene.join_alone(scene.direct("a").assignors([Assignor::Range])).await;
    let sync = scene.proxy.on("SyncGroup").hold_request();
    let b = scene.proxied("b").assignors([Assignor::RoundRobin, Assignor::Range]);
    let b = scene.join(b).await;
    let held = sync.wait().await.unwrap();
    eventually("the leader has assigned", async || matches!(owned(&a).len(), 1 | 2)).await;

    let c = scene.join(kip_848(scene.direct("c"))).await;
    becomes(&scene, GroupProtocol::Consumer).await;
    sync.release();
    assert_eq!(held.answered().await.unwrap().errors(), [ErrorCode::INCONSISTENT_GROUP_PROTOCOL]);
    scene.shared_by(&[&a, &b, &c]).await;
}

async fn a_group_that_migrates_while_it_is_described_is_found(kafka: &Kafka) {
    let scene = Scene::on(kafka, Kind::Eager, 1).await;
    let _classic = scene.join_alone(scene.direct("classic")).await;
    let admin = Client::connect(scene.proxy.bootstrap()).await.unwrap().admin();
    let as_classic = scene.proxy.on("DescribeGroups").hold_request();
    let migrate = async {
        as_classic.wait().await.unwrap();
        let new = scene.join(kip_848(scene.direct("new"))).await;
        becomes(&scene, GroupProtocol::Consumer).await;
        as_classic.release();
        new
    };
    let (described, _new) = tokio::join!(admin.describe_group(&scene.group), migrate);
    assert_eq!(described.unwrap().protocol, GroupProtocol::Consumer);
}

async fn a_static_member_changes_protocol_with_each_restart(kafka: &Kafka) {
    let scene = Scene::on(kafka, Kind::Cooperative, 2).await;
    let other = scene.join_alone(scene.direct("other")).await;
    let run = async |member: ConsumerBuilder, protocol| {
        let member = scene.join(member.group_protocol(protocol).instance_id("one")).await;
        scene.shared_by(&[&other, &member]).await;
        becomes(&scene, protocol).await;
        member.close().await.unwrap();
    };
    run(scene.direct("first"), GroupProtocol::Classic).await;
    run(scene.direct("second"), GroupProtocol::Consumer).await;
    run(scene.direct("third"), GroupProtocol::Classic).await;
    scene.journal.assert_one_owner_at_a_time();
}

#[tokio::test]
#[cfg_attr(before_kafka_4_4, ignore = "needs the broker to refuse a classic member too")]
async fn a_migration_that_the_broker_forbids_is_a_clear_error() {
    let kafka = Kafka::start(Sandbox::builder().set("group.consumer.migration.policy", "disabled"));
    within(async {
        let scene = Scene::on(&kafka, Kind::Eager, 1).await;
        let _classic = scene.join_alone(scene.direct("classic")).await;
        let error = scene.join(kip_848(scene.direct("new"))).await.next().await.unwrap_err();
        assert_eq!(error.code(), Some(ErrorCode::GROUP_ID_NOT_FOUND));

        let scene = Scene::on(&kafka, Kind::Eager, 1).await;
        let _new = scene.join_alone(kip_848(scene.direct("new"))).await;
        let error = scene.join(scene.direct("classic")).await.next().await.unwrap_err();
        assert!(error.to_string().contains("group.consumer.migration.policy"), "{error}");
    })
    .await;
}

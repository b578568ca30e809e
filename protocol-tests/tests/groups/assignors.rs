//! How the partitions are shared out.

use klamm::{Assignor, ErrorCode, Recovery};
use protocol_tests::{Kafka, eventually, on_kafka};

use crate::journal::Event::{Assigned, Revoked};
use crate::scene::{Kind, SOON, Scene, owned};

on_kafka!(
    range_gives_runs,
    round_robin_deals_in_turn,
    members_must_have_an_assignor_in_common,
    a_session_timeout_that_the_broker_refuses_is_named,
    #[cfg_attr(kafka_3, ignore = "needs Kafka 4")]
    the_broker_uses_the_assignor_that_is_asked_for,
    #[cfg_attr(kafka_3, ignore = "needs Kafka 4")]
    an_assignor_that_the_broker_lacks_is_an_error,
);
in_groups!([cooperative = Cooperative, kip_848 = Kip848]: a_newcomer_takes_only_its_share);
in_groups!([eager = Eager, cooperative = Cooperative]: a_member_with_an_unreadable_subscription_gets_nothing_and_harms_nobody);

async fn shares_under(kafka: &Kafka, assignor: Assignor) -> [Vec<i32>; 2] {
    let scene = Scene::on(kafka, Kind::Eager, 5).await;
    let a = scene.join(scene.direct("a").assignors([assignor])).await;
    let b = scene.join(scene.direct("b").assignors([Assignor::CooperativeSticky, assignor])).await;
    scene.shared_by(&[&a, &b]).await;
    [owned(&a), owned(&b)]
}

async fn range_gives_runs(kafka: &Kafka) {
    assert_eq!(shares_under(kafka, Assignor::Range).await, [vec![0, 1, 2], vec![3, 4]]);
}

async fn round_robin_deals_in_turn(kafka: &Kafka) {
    assert_eq!(shares_under(kafka, Assignor::RoundRobin).await, [vec![0, 2, 4], vec![1, 3]]);
}

async fn a_newcomer_takes_only_its_share(kind: Kind) {
    let scene = Scene::new(kind, 6).await;
    let a = scene.join_alone(scene.direct("a")).await;
    let b = scene.join(scene.direct("b")).await;
    scene.shared_by(&[&a, &b]).await;
    let c = scene.join(scene.direct("c")).await;
    scene.shared_by(&[&a, &b, &c]).await;
    assert_eq!(scene.journal.events("a"), [(Assigned, 6), (Revoked, 3), (Revoked, 1)]);
    assert_eq!(scene.journal.events("b"), [(Assigned, 3), (Revoked, 1)]);
    scene.journal.assert_one_owner_at_a_time();
}

async fn members_must_have_an_assignor_in_common(kafka: &Kafka) {
    let scene = Scene::on(kafka, Kind::Eager, 1).await;
    let _a = scene.join_alone(scene.direct("a")).await;
    let mut b = scene.join(scene.direct("b").assignors([Assignor::RoundRobin])).await;
    let error = b.next().await.unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::INCONSISTENT_GROUP_PROTOCOL));
    assert!(error.to_string().contains("partition.assignment.strategy"), "{error}");
}

async fn a_session_timeout_that_the_broker_refuses_is_named(kafka: &Kafka) {
    let scene = Scene::on(kafka, Kind::Eager, 1).await;
    let error =
        scene.join(scene.direct("a").session_timeout(SOON * 2)).await.next().await.unwrap_err();
    assert!(error.to_string().contains("group.min.session.timeout.ms"), "{error}");
}

async fn the_broker_uses_the_assignor_that_is_asked_for(kafka: &Kafka) {
    let scene = Scene::on(kafka, Kind::Kip848, 1).await;
    scene.write(1).await;
    let member = scene.proxied("a").remote_assignor("range").stop_at(klamm::Offset::End);
    let _member = scene.join_alone(member).await;
    let described = scene.proxy.exchanges_of("ConsumerGroupDescribe").pop().unwrap();
    assert!(described.answered().await.unwrap().body().contains("AssignorName", "range"));
}

async fn an_assignor_that_the_broker_lacks_is_an_error(kafka: &Kafka) {
    let scene = Scene::on(kafka, Kind::Kip848, 1).await;
    let error =
        scene.join(scene.direct("a").remote_assignor("dice")).await.next().await.unwrap_err();
    assert_eq!(
        (error.code(), error.recovery()),
        (Some(ErrorCode::UNSUPPORTED_ASSIGNOR), Recovery::Rebuild)
    );
}

async fn a_member_with_an_unreadable_subscription_gets_nothing_and_harms_nobody(kind: Kind) {
    let scene = Scene::new(kind, 2).await;
    let leader = scene.join_alone(scene.proxied("leader")).await;
    // Spoiled on its way to the leader, as older brokers fail the whole group if they see it.
    let spoiling = scene.proxy.on("JoinGroup").always().rewrite_reply(|body| {
        let ids = Vec::from_iter(body["Members"].find_all("MemberId").into_iter().cloned());
        let leader = body["Leader"].clone();
        for (subscription, id) in body.find_all_mut("Metadata").into_iter().zip(ids) {
            if id != leader {
                // Version 0, and two billion topics.
                *subscription = vec![0_u8, 0, 0x7f, 0xff, 0xff, 0xff].into();
            }
        }
    });
    let garbled = scene.join(scene.direct("garbled")).await;
    eventually("it has joined", async || garbled.group_identity().is_some()).await;
    scene.heartbeats(3).await;
    scene.shared_by(&[&leader]).await;
    assert!(spoiling.fired() > 0 && owned(&garbled).is_empty());
}

//! How the partitions are shared out.

use klamm::wire::Value;
use klamm::{Assignor, ErrorCode, Recovery};
use protocol_tests::{Kafka, eventually, on_kafka};

use crate::journal::Event::{Assigned, Revoked};
use crate::scene::{Kind, SOON, Scene, owned};

on_kafka!(
    range_gives_runs,
    round_robin_deals_in_turn,
    members_must_have_an_assignor_in_common,
    a_session_timeout_that_the_broker_refuses_is_named,
    a_subscription_is_read_as_far_as_it_goes,
    an_eager_subscription_has_only_the_fields_that_kafka_go_accepts,
    a_generation_reaches_the_leader_in_the_user_data_too,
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

/// A subscription that says `version`, with the scene's topic and then these bytes.
fn subscription(scene: &Scene<'_>, version: u8, rest: &[u8]) -> Vec<u8> {
    [&[0, version, 0, 0, 0, 1, 0, scene.topic.len() as u8], scene.topic.as_bytes(), rest].concat()
}

async fn a_subscription_is_read_as_far_as_it_goes(kafka: &Kafka) {
    let no_user_data = [0xff; 4];
    // After the fields of version 3: nothing owned, no generation and no rack.
    let of_the_future = [&no_user_data[..], &[0; 4], &[0xff; 6], b"unknown"].concat();
    // The first is what kafka-go writes.
    for (version, rest) in [(1, &no_user_data[..]), (9, &of_the_future)] {
        let scene = Scene::on(kafka, Kind::Eager, 2).await;
        let leader = scene.join_alone(scene.direct("leader")).await;
        let bytes = subscription(&scene, version, rest);
        let foreign = scene.proxy.on("JoinGroup").always().rewrite_request(move |body| {
            *body.find_all_mut("Metadata")[0] = bytes.clone().into();
        });
        let other = scene.join(scene.proxied("other").assignors([Assignor::Range])).await;
        scene.shared_by(&[&leader, &other]).await;
        assert!(foreign.fired() > 0);
    }
}

/// As the leader, kafka-go fails the whole group if any bytes follow the user data.
async fn an_eager_subscription_has_only_the_fields_that_kafka_go_accepts(kafka: &Kafka) {
    let scene = Scene::on(kafka, Kind::Eager, 1).await;
    let _member = scene.join_alone(scene.proxied("a")).await;
    let join = scene.proxy.exchanges_of("JoinGroup").pop().unwrap();
    let no_generation = [0, 0, 0, 4, 0xff, 0xff, 0xff, 0xff];
    let expected = Value::from(subscription(&scene, 0, &no_generation));
    assert_eq!(*join.request().body().find_all("Metadata")[0], expected);
}

/// Java before 3.4 writes and reads version 1, which has no field for the generation.
async fn a_generation_reaches_the_leader_in_the_user_data_too(kafka: &Kafka) {
    let scene = Scene::on(kafka, Kind::Cooperative, 1).await;
    let as_version_1 =
        scene.proxy.on("JoinGroup").client("owner").always().rewrite_request(|body| {
            let metadata = body.find_all_mut("Metadata").remove(0);
            *metadata = [&[0, 1], &metadata.as_bytes().unwrap()[2..]].concat().into();
        });
    let owner = scene.join_alone(scene.proxied("owner")).await;

    // No user data, the topic's partition 0 as owned, and generation 0.
    let topic = &subscription(&scene, 0, &[0, 0, 0, 1, 0, 0, 0, 0])[2..];
    let claim = subscription(&scene, 2, &[&[0xff; 4], topic, &[0; 4]].concat());
    let stale = scene.proxy.on("JoinGroup").client("returning").times(2);
    let stale = stale.rewrite_request(move |body| {
        *body.find_all_mut("Metadata")[0] = claim.clone().into();
    });
    let returning = scene.join(scene.proxied("returning")).await;
    eventually("it has joined", async || returning.group_identity().is_some()).await;
    scene.heartbeats(10).await;
    assert_eq!((owned(&owner), owned(&returning)), (vec![0], vec![]));
    assert_eq!(scene.journal.events("owner"), [(Assigned, 1)]);
    assert!(as_version_1.fired() > 2 && stale.fired() == 2);
}

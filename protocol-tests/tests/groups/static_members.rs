//! Members with a `group.instance.id`.

use std::future::poll_fn;
use std::pin::Pin;

use futures_core::Stream;
use klamm::wire::Value;
use klamm::{ErrorCode, ErrorKind, Offset, Recovery};
use klamm_fixtures::proxy::Outage;
use protocol_tests::{Kafka, eventually};

use crate::journal::Event::{Assigned, Lost};
use crate::scene::{Kind, NEVER, SHORT, SOON, Scene, next_offset, owned, process};

in_groups!(
    a_successor_takes_over_without_a_rebalance,
    a_member_that_leaves_on_close_frees_its_partitions_at_once,
    a_successor_with_other_topics_gets_those,
    a_successor_with_one_more_topic_gets_it,
    partitions_that_are_added_between_two_runs_are_read,
    a_static_member_that_was_cut_off_comes_back,
);
in_groups!([eager = Eager, cooperative = Cooperative]: a_successor_fences_a_running_member);
in_groups!([eager = Eager]: a_successor_that_is_not_told_that_it_leads_still_notices_new_partitions);
in_groups!([kip_848 = Kip848]: a_successor_waits_for_the_instance_id_to_be_released, a_successor_that_waits_long_says_why);

async fn a_successor_takes_over_without_a_rebalance(kind: Kind) {
    let scene = Scene::new(kind, 2).await;
    let first = scene.join_alone(scene.direct("first").instance_id("one")).await;
    let other = scene.join(scene.proxied("other").instance_id("two")).await;
    scene.shared_by(&[&first, &other]).await;
    let share = owned(&first);
    first.close().await.unwrap();
    scene.heartbeats(3).await;

    let successor = scene.join(scene.direct("successor").instance_id("one")).await;
    scene.shared_by(&[&successor, &other]).await;
    scene.heartbeats(3).await;
    assert_eq!(owned(&successor), share);
    assert_eq!(scene.journal.events("other"), [(Assigned, 1)]);
}

async fn a_member_that_leaves_on_close_frees_its_partitions_at_once(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    let member =
        scene.proxied("a").instance_id("one").leave_on_close(true).session_timeout(NEVER / 4);
    scene.join_alone(member).await.close().await.unwrap();
    if kind == Kind::Kip848 {
        let farewell = scene.proxy.exchanges_of(scene.heartbeat_api()).pop().unwrap();
        assert_eq!(farewell.answer().unwrap().body()["MemberEpoch"], -1);
    }
    scene.join_alone(scene.direct("b")).await;
}

async fn a_successor_with_other_topics_gets_those(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    scene.write(1).await;
    scene.join_alone(scene.direct("first").instance_id("one")).await.close().await.unwrap();
    let topic = scene.kafka.topic(1).await;
    scene.kafka.write(&topic, 0, ["new"]).await;

    let mut successor =
        scene.direct("successor").instance_id("one").subscribe([&topic]).await.unwrap();
    assert_eq!(successor.next().await.unwrap().unwrap().iter().next().unwrap().topic(), topic);
}

/// In a classic group the successor is a follower, whose return the leader does not hear of.
async fn a_successor_with_one_more_topic_gets_it(kind: Kind) {
    let (scene, added) = (Scene::new(kind, 2).await, Kafka::shared().topic(1).await);
    let leader = scene.join_alone(scene.direct("leader")).await;
    let first = scene.join(scene.direct("first").instance_id("one")).await;
    scene.shared_by(&[&leader, &first]).await;
    first.close().await.unwrap();

    let successor = scene.direct("successor").instance_id("one");
    let successor = successor.subscribe([&scene.topic, &added]).await.unwrap();
    let has_it = async || successor.assignment().iter().any(|name| name.topic() == added);
    eventually("the successor has the added topic", has_it).await;
}

async fn partitions_that_are_added_between_two_runs_are_read(kind: Kind) {
    let mut scene = Scene::new(kind, 1).await;
    scene.join_alone(scene.direct("first").instance_id("one")).await.close().await.unwrap();
    scene.partitions = 3;
    scene.kafka.client().await.admin().create_partitions(&scene.topic, 3).await.unwrap();
    scene.write(1).await;

    let successor = scene.direct("successor").instance_id("one").stop_at(Offset::End);
    let mut successor = scene.join(successor).await;
    assert_eq!(process(&mut successor, 3).await, [(0, 0), (1, 0), (2, 0)]);
    assert!(successor.next().await.unwrap().is_none());
}

/// Before JoinGroup version 9, a leader that returns is told that its former self leads.
async fn a_successor_that_is_not_told_that_it_leads_still_notices_new_partitions(kind: Kind) {
    let mut scene = Scene::new(kind, 1).await;
    scene.join_alone(scene.direct("first").instance_id("one")).await.close().await.unwrap();
    let as_of_old = scene.proxy.on("JoinGroup").rewrite_reply(|body| {
        *body.find_all_mut("Leader")[0] = "former".into();
        body.find_all_mut("SkipAssignment").into_iter().for_each(|skip| *skip = false.into());
        *body.find_all_mut("Members")[0] = Vec::<Value>::new().into();
    });
    let successor = scene.member("successor", scene.proxied_client().metadata_max_age(SOON));
    let successor = scene.join_alone(successor.instance_id("one")).await;
    assert_eq!((as_of_old.fired(), scene.proxy.exchanges_of("JoinGroup").len()), (1, 1));

    scene.partitions = 2;
    scene.kafka.client().await.admin().create_partitions(&scene.topic, 2).await.unwrap();
    scene.shared_by(&[&successor]).await;
}

async fn a_static_member_that_was_cut_off_comes_back(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    let _member =
        scene.join_alone(scene.proxied("a").instance_id("one").session_timeout(SHORT)).await;
    scene.proxy.outage(Outage::Refuse);
    scene.journal.expect("a", &[(Assigned, 1), (Lost, 1)]).await;
    scene.proxy.heal();
    scene.journal.expect("a", &[(Assigned, 1), (Lost, 1), (Assigned, 1)]).await;
}

async fn a_successor_fences_a_running_member(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    scene.write(3).await;
    let mut zombie =
        scene.join(scene.direct("zombie").instance_id("one").leave_on_close(true)).await;
    process(&mut zombie, 3).await;
    let mut successor = scene.join(scene.proxied("successor").instance_id("one")).await;
    assert_eq!(next_offset(&mut successor).await, 0);

    let error = zombie.next().await.unwrap_err();
    assert_eq!((error.kind(), error.recovery()), (ErrorKind::Fenced, Recovery::Rebuild));
    // A stream that repeated the error would make a loop that only logs errors spin.
    let mut zombie = zombie.into_stream();
    let mut next = async || poll_fn(|context| Pin::new(&mut zombie).poll_next(context)).await;
    assert_eq!(next().await.unwrap().unwrap_err().kind(), ErrorKind::Fenced);
    assert!(next().await.is_none());
    assert_eq!(zombie.close().await.unwrap_err().kind(), ErrorKind::Fenced);
    scene.heartbeats(3).await;
    assert_eq!(scene.journal.events("zombie"), [(Assigned, 1), (Lost, 1)]);
    assert_eq!(scene.journal.events("successor"), [(Assigned, 1)]);
    assert_eq!(scene.committed(0).await, None);
}

async fn a_successor_waits_for_the_instance_id_to_be_released(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    let first = scene.join_alone(scene.direct("first").instance_id("one")).await;
    let successor = scene.join(scene.proxied("successor").instance_id("one")).await;
    let refused = scene.proxy.wait_for(|exchange| {
        exchange
            .answer()
            .is_some_and(|answer| answer.errors() == [ErrorCode::UNRELEASED_INSTANCE_ID])
    });
    refused.await.unwrap();
    assert_eq!((owned(&first), owned(&successor)), (vec![0], vec![]));

    first.close().await.unwrap();
    scene.shared_by(&[&successor]).await;
    scene.journal.assert_one_owner_at_a_time();
}

async fn a_successor_that_waits_long_says_why(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    let first = scene.join_alone(scene.direct("first").instance_id("one")).await;
    let successor = scene.member("successor", scene.proxied_client().operation_timeout(SHORT));
    let error = scene.join(successor.instance_id("one")).await.next().await.unwrap_err();
    assert_eq!((error.kind(), error.recovery()), (ErrorKind::Timeout, Recovery::Retry));
    assert!(error.to_string().contains("UNRELEASED_INSTANCE_ID"), "{error}");
    // The leaves between its joins are refused, and do the running member no harm.
    assert_eq!((owned(&first), scene.journal.events("first")), (vec![0], vec![(Assigned, 1)]));
}

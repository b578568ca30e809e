//! Members with a `group.instance.id`.

use std::future::poll_fn;
use std::pin::Pin;

use futures_core::Stream;
use klamm::{ErrorCode, ErrorKind, Recovery};
use klamm_fixtures::proxy::Outage;

use crate::journal::Event::{Assigned, Lost};
use crate::scene::{Kind, NEVER, SHORT, Scene, next_offset, owned, process};

in_groups!(
    a_successor_takes_over_without_a_rebalance,
    a_member_that_leaves_on_close_frees_its_partitions_at_once,
    a_successor_with_other_topics_gets_those,
    a_static_member_that_was_cut_off_comes_back,
);
in_groups!([eager = Eager, cooperative = Cooperative]: a_successor_fences_a_running_member);
in_groups!([kip_848 = Kip848]: a_successor_waits_for_the_instance_id_to_be_released);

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

//! A coordinator that moves, restarts, is slow to find, or lacks the protocol.

use klamm::{ErrorCode, ErrorKind, Offset, Recovery};
use klamm_fixtures::Sandbox;
use klamm_fixtures::proxy::Outage;
use protocol_tests::{Kafka, eventually, within};

use crate::journal::Event::Assigned;
use crate::scene::{Kind, SHORT, SOON, Scene, next_offset, process};

under_both_protocols!(
    a_member_follows_its_coordinator_without_a_rebalance,
    heartbeats_go_on_when_a_commit_that_shared_their_look_up_is_dropped,
    a_lasting_outage_is_reported_and_survived,
    a_refusal_for_good_stops_the_consumer,
    an_unexplained_failure_of_the_coordinator_is_retried,
);

async fn a_member_follows_its_coordinator_without_a_rebalance(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    let _member = scene.join_alone(scene.proxied("a")).await;
    scene.proxy.clear();
    let heartbeat = || scene.proxy.on(scene.heartbeat_api());
    let faults = [
        heartbeat().refuse(ErrorCode::NOT_COORDINATOR),
        heartbeat().refuse(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
        heartbeat().cut_reply(),
        scene.proxy.on("FindCoordinator").refuse(ErrorCode::COORDINATOR_NOT_AVAILABLE),
    ];
    scene.heartbeats(6).await;
    assert!(faults.iter().all(|fault| fault.fired() == 1));
    assert_eq!(scene.journal.events("a"), [(Assigned, 1)]);
}

async fn heartbeats_go_on_when_a_commit_that_shared_their_look_up_is_dropped(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    let member = scene.join_alone(scene.proxied("a")).await;
    member.position(scene.partition(0)).await.unwrap();
    let look_up = scene.proxy.on("FindCoordinator").hold_reply();
    scene.proxy.on(scene.heartbeat_api()).refuse(ErrorCode::NOT_COORDINATOR);
    look_up.wait().await.unwrap();
    let commit = member.commit_offsets([(scene.partition(0), 4)]);
    assert!(tokio::time::timeout(SOON, commit).await.is_err());

    look_up.release();
    scene.heartbeats(3).await;
    eventually("the commit lands", async || scene.committed(0).await == Some(4)).await;
    assert_eq!(scene.journal.events("a"), [(Assigned, 1)]);
}

async fn a_lasting_outage_is_reported_and_survived(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    let member = scene.member("a", scene.proxied_client().operation_timeout(SHORT));
    let mut member = scene.join_alone(member).await;
    scene.proxy.outage(Outage::Refuse);
    let error = member.next().await.unwrap_err();
    assert_eq!((error.kind(), error.recovery()), (ErrorKind::Timeout, Recovery::Retry));

    scene.proxy.heal();
    scene.write(1).await;
    while let Err(error) = member.next().await {
        assert_eq!(error.recovery(), Recovery::Retry);
    }
}

async fn a_refusal_for_good_stops_the_consumer(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    let mut member = scene.join_alone(scene.proxied("a")).await;
    scene.proxy.on(scene.heartbeat_api()).refuse(ErrorCode::GROUP_AUTHORIZATION_FAILED);
    let error = member.next().await.unwrap_err();
    assert_eq!((error.kind(), error.recovery()), (ErrorKind::Authorization, Recovery::Rebuild));
    assert!(error.to_string().contains(&scene.group), "{error}");
}

async fn an_unexplained_failure_of_the_coordinator_is_retried(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    let apis: &[_] = match kind {
        Kind::Kip848 => &["ConsumerGroupHeartbeat"],
        _ => &["JoinGroup", "SyncGroup", "Heartbeat"],
    };
    let fail = |api: &&str| scene.proxy.on(api).refuse(ErrorCode::UNKNOWN_SERVER_ERROR);
    let faults = Vec::from_iter(apis.iter().map(fail));
    let mut member = scene.join(scene.proxied("a")).await;
    scene.write(1).await;
    process(&mut member, 1).await;
    scene.heartbeats(3).await;
    assert!(faults.iter().all(|fault| fault.fired() == 1));
    assert_eq!(scene.journal.events("a"), [(Assigned, 1)]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn groups_outlive_the_broker_that_coordinates_them() {
    let kafka = Kafka::start(
        Sandbox::builder()
            .brokers(3)
            .set("offsets.topic.num.partitions", "1")
            .set("group.consumer.session.timeout.ms", "45000"),
    );
    within(async {
        let mut groups = Vec::new();
        let newest = (!cfg!(kafka_3)).then_some(Kind::Kip848);
        for kind in [Kind::Eager, Kind::Cooperative].into_iter().chain(newest) {
            let scene = Scene::on(&kafka, kind, 1).await;
            scene.write(5).await;
            let mut member = scene.join(scene.proxied("a")).await;
            process(&mut member, 5).await;
            groups.push((scene, member));
        }
        let coordinator =
            groups[0].0.proxy.exchanges_of("SyncGroup")[0].request().broker().unwrap();
        kafka.sandbox.broker(coordinator).unwrap().kill().unwrap();

        for (scene, mut member) in groups {
            member.commit_acknowledged().await.unwrap();
            assert_eq!(scene.committed(0).await, Some(5));
            scene.write(1).await;
            assert_eq!(next_offset(&mut member).await, 5);
            assert_eq!(scene.journal.events("a"), [(Assigned, 1)]);
            member.close().await.unwrap();
        }
    })
    .await;
}

#[tokio::test]
async fn a_protocol_that_the_broker_lacks_is_a_clear_error() {
    let kafka =
        Kafka::start(Sandbox::builder().set("group.coordinator.rebalance.protocols", "classic"));
    within(async {
        let scene = Scene::on(&kafka, Kind::Kip848, 1).await;
        let error = scene.join(scene.direct("a")).await.next().await.unwrap_err();
        assert_eq!((error.kind(), error.recovery()), (ErrorKind::Unsupported, Recovery::Rebuild));
        assert!(error.to_string().contains("group.protocol=consumer"), "{error}");
    })
    .await;
}

#[tokio::test]
#[cfg_attr(before_kafka_4_4, ignore = "needs group.consumer.assignment.interval.ms")]
async fn a_reader_with_an_end_waits_for_an_assignment_that_is_not_computed_yet() {
    let kafka =
        Kafka::start(Sandbox::builder().set("group.consumer.assignment.interval.ms", "10000"));
    within(async {
        let (scene, other_topic) = (Scene::on(&kafka, Kind::Kip848, 1).await, kafka.topic(1).await);
        scene.write(3).await;
        let earlier = scene.direct("earlier").subscribe([other_topic]).await.unwrap();
        eventually("the interval starts", async || !earlier.assignment().is_empty()).await;

        let mut reader = scene.join(scene.proxied("reader").stop_at(Offset::End)).await;
        process(&mut reader, 3).await;
        assert!(reader.next().await.unwrap().is_none());
        let first = scene.proxy.exchanges_of(scene.heartbeat_api())[0].answered().await.unwrap();
        assert!(
            first.errors().is_empty() && first.body().find_all("TopicId").is_empty(),
            "{first:?}"
        );
    })
    .await;
}

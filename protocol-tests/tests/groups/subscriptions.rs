//! Patterns, and topics and partitions that come and go.

use klamm::admin::NewTopic;
use klamm::{Client, ConsumerBuilder, ErrorKind, Offset};
use protocol_tests::{eventually, unique};

use crate::scene::{Kind, SOON, Scene, process};

in_groups!(
    a_pattern_finds_the_topics_that_match_now_and_later,
    a_missing_topic_is_an_error_unless_it_is_awaited,
    new_partitions_get_an_owner,
    a_deleted_topic_is_given_up_and_the_others_go_on,
    a_topic_that_is_created_again_with_more_partitions_is_assigned_whole,
    a_reader_with_an_end_waits_for_its_share,
    a_reader_with_an_end_and_no_share_ends,
    a_member_can_wait_for_its_assignment,
);

/// A member that asks for metadata often.
fn watchful(scene: &Scene<'_>, name: &'static str) -> ConsumerBuilder {
    scene.member(name, Client::builder().bootstrap(scene.kafka.bootstrap()).metadata_max_age(SOON))
}

async fn create(scene: &Scene<'_>, name: &str) {
    scene
        .kafka
        .client()
        .await
        .admin()
        .create_topic(NewTopic::new(name).partitions(1))
        .await
        .unwrap();
    scene.kafka.write(name, 0, [name]).await;
}

async fn a_pattern_finds_the_topics_that_match_now_and_later(kind: Kind) {
    let (scene, prefix) = (Scene::new(kind, 1).await, unique("pattern"));
    let mut member =
        watchful(&scene, "a").subscribe_pattern(&format!(r"{prefix}\.\d")).await.unwrap();
    create(&scene, &format!("{prefix}.1-longer")).await;
    for name in [format!("{prefix}.1"), format!("{prefix}.2")] {
        create(&scene, &name).await;
        let records = member.next().await.unwrap().unwrap();
        assert_eq!(Vec::from_iter(records.iter().map(|record| record.topic())), [name]);
        records.ack();
    }
    assert_eq!(member.assignment().len(), 2);

    let error = scene.direct("b").subscribe_pattern("(").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
}

async fn a_missing_topic_is_an_error_unless_it_is_awaited(kind: Kind) {
    let (scene, later) = (Scene::new(kind, 1).await, unique("later"));
    let hasty = scene.member("hasty", scene.proxied_client().unknown_topic_timeout(SOON));
    assert_eq!(hasty.subscribe([&later]).await.unwrap_err().kind(), ErrorKind::UnknownTopic);

    let mut member =
        scene.direct("a").allow_missing_topics(true).subscribe([&later]).await.unwrap();
    eventually("it has joined", async || member.group_identity().is_some()).await;
    create(&scene, &later).await;
    assert_eq!(process(&mut member, 1).await, [(0, 0)]);
}

async fn new_partitions_get_an_owner(kind: Kind) {
    let mut scene = Scene::new(kind, 2).await;
    let (a, b) = (scene.join(watchful(&scene, "a")).await, scene.join(watchful(&scene, "b")).await);
    scene.shared_by(&[&a, &b]).await;
    scene.partitions = 6;
    scene.kafka.client().await.admin().create_partitions(&scene.topic, 6).await.unwrap();
    scene.shared_by(&[&a, &b]).await;
    scene.journal.assert_one_owner_at_a_time();
}

async fn a_deleted_topic_is_given_up_and_the_others_go_on(kind: Kind) {
    let (scene, doomed) = (Scene::new(kind, 1).await, unique("doomed"));
    create(&scene, &doomed).await;
    let mut member = watchful(&scene, "a")
        .subscribe_pattern(&format!("{doomed}|{}", scene.topic))
        .await
        .unwrap();
    scene.write(1).await;
    process(&mut member, 2).await;

    scene.kafka.client().await.admin().delete_topic(&doomed).await.unwrap();
    eventually("only the other is left", async || member.assignment() == [scene.partition(0)])
        .await;
    scene.write(1).await;
    assert_eq!(process(&mut member, 1).await, [(0, 1)]);
}

async fn a_topic_that_is_created_again_with_more_partitions_is_assigned_whole(kind: Kind) {
    let mut scene = Scene::new(kind, 2).await;
    let (a, b) = (scene.join(watchful(&scene, "a")).await, scene.join(watchful(&scene, "b")).await);
    scene.shared_by(&[&a, &b]).await;
    let admin = scene.kafka.client().await.admin();
    admin.delete_topic(&scene.topic).await.unwrap();
    scene.partitions = 4;
    admin.create_topic(NewTopic::new(&scene.topic).partitions(4)).await.unwrap();
    scene.shared_by(&[&a, &b]).await;
}

async fn a_reader_with_an_end_waits_for_its_share(kind: Kind) {
    let scene = Scene::new(kind, 2).await;
    scene.write(3).await;
    let _idle = scene.join_alone(scene.direct("idle")).await;
    let mut reader = scene.join(scene.direct("reader").stop_at(Offset::End)).await;
    process(&mut reader, 3).await;
    assert!(reader.next().await.unwrap().is_none());
}

async fn a_reader_with_an_end_and_no_share_ends(kind: Kind) {
    let scene = Scene::new(kind, 1).await;
    scene.write(3).await;
    // An instance id puts it first in line.
    let _idle = scene.join_alone(scene.direct("idle").instance_id("first")).await;
    let mut reader = scene.join(scene.direct("reader").stop_at(Offset::End)).await;
    assert!(reader.next().await.unwrap().is_none());
}

async fn a_member_can_wait_for_its_assignment(kind: Kind) {
    let scene = Scene::new(kind, 2).await;
    let member = scene.join(scene.direct("a")).await;
    let assigned = member.wait_for_assignment().await.unwrap();
    assert_eq!(assigned, [scene.partition(0), scene.partition(1)]);

    let handle = member.handle();
    member.close().await.unwrap();
    assert_eq!(handle.wait_for_assignment().await.unwrap_err().kind(), ErrorKind::Closed);
}

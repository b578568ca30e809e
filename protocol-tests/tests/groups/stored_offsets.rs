//! What becomes of an offset after its commit: it ages, and its topic can go.

use klamm::admin::NewTopic;
use klamm::{CommittedOffset, ErrorCode, ErrorKind};
use klamm_fixtures::Proxy;
use protocol_tests::{Kafka, eventually, on_kafka};

use crate::scene::{Kind, Scene, process};

under_both_protocols!(closing_renews_an_offset_that_was_only_read);
on_kafka!(
    an_offset_that_someone_else_has_changed_is_not_renewed,
    a_consumer_that_never_commits_renews_nothing,
    a_deleted_topic_does_not_keep_the_others_from_their_commit,
    a_retried_commit_does_not_reach_a_topic_that_was_created_again,
    a_first_commit_does_not_reach_a_topic_that_was_created_again_unnoticed,
);

/// A group at the end of three records, with a note.
async fn caught_up(kind: Kind) -> Scene<'static> {
    let scene = Scene::new(kind, 1).await;
    scene.write(3).await;
    set_offset(&scene, 3).await;
    scene
}

async fn set_offset(scene: &Scene<'_>, offset: i64) {
    let offsets = [(scene.partition(0), CommittedOffset::new(offset).with_metadata("note"))];
    scene.kafka.client().await.admin().set_group_offsets(&scene.group, offsets).await.unwrap();
}

/// A job that runs for a moment each day would otherwise lose the offsets of its quiet partitions.
async fn closing_renews_an_offset_that_was_only_read(kind: Kind) {
    let scene = caught_up(kind).await;
    let member = scene.join_alone(scene.proxied("a")).await;
    assert_eq!(member.position(scene.partition(0)).await.unwrap(), 3);
    member.close().await.unwrap();
    let commits = scene.proxy.exchanges_of("OffsetCommit");
    assert_eq!(scene.commits().last(), Some(&vec![3]));
    assert!(commits.iter().all(|it| it.request().body().contains("CommittedMetadata", "note")));
}

async fn assigned(scene: &Scene<'_>, auto_commit: bool) -> klamm::Consumer {
    let consumer = scene.proxied_client().build().unwrap().consumer().group(&scene.group);
    let consumer = consumer.auto_commit(auto_commit).assign([scene.partition(0)]).await.unwrap();
    consumer.position(scene.partition(0)).await.unwrap();
    consumer
}

async fn an_offset_that_someone_else_has_changed_is_not_renewed(_: &Kafka) {
    let scene = caught_up(Kind::Eager).await;
    let consumer = assigned(&scene, true).await;
    set_offset(&scene, 1).await;
    consumer.close().await.unwrap();
    assert!(scene.proxy.exchanges_of("OffsetFetch").len() > 1, "no renewal was considered");
    assert_eq!(scene.committed(0).await, Some(1));
}

async fn a_consumer_that_never_commits_renews_nothing(_: &Kafka) {
    let scene = caught_up(Kind::Eager).await;
    assigned(&scene, false).await.close().await.unwrap();
    assert!(scene.commits().is_empty());
}

async fn create_again(kafka: &Kafka, topic: &str) {
    let admin = kafka.client().await.admin();
    admin.delete_topic(topic).await.unwrap();
    let is_created = async || admin.create_topic(NewTopic::new(topic)).await.is_ok();
    eventually("the topic is created again", is_created).await;
    kafka.write(topic, 0, ["new"; 5]).await;
}

/// As a broker from before commits could name their topics by id.
fn hide_topic_ids(proxy: &Proxy) {
    proxy.on("ApiVersions").always().rewrite_reply(|body| {
        for apis in body.find_all_mut("ApiKeys") {
            let klamm::wire::Value::Array(apis) = apis else { continue };
            apis.iter_mut()
                .filter(|api| api["ApiKey"] == 8 && api["MaxVersion"].as_int() > Some(9))
                .for_each(|api| api.set("MaxVersion", 9));
        }
    });
}

/// Has read the topic, and fetches no more, so it does not hear what becomes of it.
async fn done_reading(scene: &Scene<'_>) -> klamm::Consumer {
    scene.write(3).await;
    let consumer = scene.proxied_client().unknown_topic_timeout(protocol_tests::PATIENCE);
    let consumer = consumer.build().unwrap().consumer().group(&scene.group).auto_commit(false);
    let mut consumer =
        consumer.stop_at(klamm::Offset::End).assign([scene.partition(0)]).await.unwrap();
    process(&mut consumer, 3).await;
    consumer
}

async fn a_retried_commit_does_not_reach_a_topic_that_was_created_again(kafka: &Kafka) {
    for by_name in [false, true] {
        let scene = Scene::new(Kind::Eager, 1).await;
        if by_name {
            hide_topic_ids(&scene.proxy);
        }
        let mut consumer = done_reading(&scene).await;
        let refusal =
            scene.proxy.on("OffsetCommit").always().refuse(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
        let commit = consumer.commit_in_background();
        refusal.wait().await.unwrap();
        create_again(kafka, &scene.topic).await;
        refusal.remove();
        commit.await.unwrap();
        assert_eq!(scene.committed(0).await.unwrap_or(0), 0);
        assert_eq!(consumer.next().await.unwrap_err().kind(), ErrorKind::TopicRecreated);
    }
}

async fn a_first_commit_does_not_reach_a_topic_that_was_created_again_unnoticed(kafka: &Kafka) {
    let scene = Scene::new(Kind::Eager, 1).await;
    let consumer = done_reading(&scene).await;
    create_again(kafka, &scene.topic).await;
    // A broker that takes no topic ids leaves a gap of a second, in which metadata is trusted.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    let committed = consumer.commit_offsets([(scene.partition(0), 3)]).await;
    assert_eq!(scene.committed(0).await, None);
    assert_eq!(committed.unwrap_err().kind(), ErrorKind::TopicRecreated);
}

async fn a_deleted_topic_does_not_keep_the_others_from_their_commit(kafka: &Kafka) {
    let (scene, doomed) = (Scene::new(Kind::Eager, 1).await, kafka.topic(1).await);
    hide_topic_ids(&scene.proxy);
    let consumer = scene.proxied_client().build().unwrap().consumer().group(&scene.group);
    let partitions = [scene.partition(0), (&doomed, 0).into()];
    let consumer = consumer.auto_commit(false).assign(partitions.clone()).await.unwrap();
    kafka.client().await.admin().delete_topic(&doomed).await.unwrap();
    let is_missed = async || consumer.commit_offsets([(&partitions[1], 0)]).await.is_err();
    eventually("the topic is missed", is_missed).await;

    let error = consumer.commit_offsets(partitions.map(|name| (name, 4))).await.unwrap_err();
    assert_eq!((error.kind(), scene.committed(0).await), (ErrorKind::UnknownTopic, Some(4)));
}

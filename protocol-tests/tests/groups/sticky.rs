//! Java's eager `StickyAssignor`, whose members tell the leader in their user data what they had.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Stdio;

use klamm::{Client, Consumer, Properties, TopicPartition};
use protocol_tests::{eventually, within};
use tokio::process::{Child, Command};

use crate::scene::{Kind, Scene};

const STRATEGY: &str =
    "partition.assignment.strategy=org.apache.kafka.clients.consumer.StickyAssignor";
const PARTITIONS: usize = 24;

fn java(scene: &Scene<'_>) -> Child {
    let mut java =
        Command::from(scene.kafka.sandbox.tool("org.apache.kafka.tools.consumer.ConsoleConsumer"));
    java.args(["--bootstrap-server", scene.kafka.bootstrap()]);
    java.args(["--group", &scene.group, "--topic", &scene.topic]);
    for property in [STRATEGY, "heartbeat.interval.ms=100", "client.id=java"] {
        java.args(["--consumer-property", property]);
    }
    java.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    java.kill_on_drop(true).spawn().unwrap()
}

async fn klamm(scene: &Scene<'_>, name: &'static str) -> Consumer {
    let client = Client::builder().properties(&Properties::parse(STRATEGY).unwrap()).unwrap();
    scene.join(scene.member(name, client.bootstrap(scene.proxy.bootstrap()))).await
}

/// The partitions of each client, once so many have equal parts.
async fn assignment(scene: &Scene<'_>, count: usize) -> BTreeMap<String, BTreeSet<TopicPartition>> {
    let (admin, mut parts) = (scene.kafka.client().await.admin(), BTreeMap::new());
    eventually("the members have equal parts", async || {
        let Ok(group) = admin.describe_group(&scene.group).await else { return false };
        let members = group.members.into_iter();
        parts = members.map(|it| (it.client_id, BTreeSet::from_iter(it.assignment))).collect();
        parts.len() == count && parts.values().all(|part| part.len() == PARTITIONS / count)
    })
    .await;
    assert_eq!(BTreeSet::from_iter(parts.values().flatten()).len(), PARTITIONS);
    parts
}

async fn members_keep_their_partitions(klamm_leads: bool) {
    let scene = Scene::new(Kind::Eager, PARTITIONS as i32).await;
    let (_java, _first);
    if klamm_leads {
        _first = klamm(&scene, "first").await;
        assignment(&scene, 1).await;
        _java = java(&scene);
    } else {
        _java = java(&scene);
        assignment(&scene, 1).await;
        _first = klamm(&scene, "first").await;
    }
    let before = assignment(&scene, 2).await;
    let second = klamm(&scene, "second").await;
    let during = assignment(&scene, 3).await;
    second.close().await.unwrap();
    let after = assignment(&scene, 2).await;
    for name in ["java", "first"] {
        assert!(during[name].is_subset(&before[name]), "{before:?}, then {during:?}");
        assert!(during[name].is_subset(&after[name]), "{during:?}, then {after:?}");
    }
    let join = scene.proxy.exchanges_of("JoinGroup").pop().unwrap();
    let answer = join.answer().unwrap().body();
    assert_eq!(answer["ProtocolName"].as_str(), Some("sticky"));
    assert_eq!(answer["Leader"] == answer["MemberId"], klamm_leads);
}

#[tokio::test]
async fn members_keep_their_partitions_when_klamm_leads_java() {
    within(members_keep_their_partitions(true)).await;
}

#[tokio::test]
async fn members_keep_their_partitions_when_java_leads_klamm() {
    within(members_keep_their_partitions(false)).await;
}

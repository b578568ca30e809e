//! Incidents of a group, each beside a healthy group that looks much the same.

use std::time::Duration;

use klamm::{Consumer, ConsumerBuilder, GroupProtocol, TopicPartition};
use klamm_fixtures::Proxy;
use protocol_tests::{GROUP_PROTOCOLS, Kafka};
use serde_json::json;
use tokio::task::JoinHandle;

use crate::access::{new_user, secured};
use crate::doctor::{assert_facts, finding, printed_command};
use crate::harness::{Ended, KAFKA, eventually, klamm, offline, topic, unique};
use crate::records::{numbers, topic_with};
use crate::staging::{admin, begin, block_on, client, end, member, write};

/// Far longer than a healthy group needs to show it, so that the verdict does not depend on time.
const WAITS: &str = "--patience 50s";
const HURRIES: &str = "--patience 200ms";

fn doctor(words: &str) -> Ended {
    klamm(&format!("doctor {words} -J")).run()
}

#[track_caller]
fn assert_healthy(group: &str, flags: &str) {
    assert_eq!(finding(&doctor(&format!("-g {group} {flags}")).exited(0), "group")["level"], "ok");
}

fn join(consumer: ConsumerBuilder, topic: &str) -> Consumer {
    block_on(async {
        let consumer = consumer.subscribe([topic]).await.unwrap();
        consumer.wait_for_assignment().await.unwrap();
        consumer
    })
}

/// A member that takes a while for each record, until this is dropped.
struct Worker(JoinHandle<()>);

impl Worker {
    fn start(mut consumer: Consumer, each: Duration) -> Self {
        let work = async move {
            while let Some(records) = consumer.next().await.unwrap() {
                tokio::time::sleep(each * records.len() as u32).await;
            }
        };
        block_on(async { Self(tokio::spawn(work)) })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.0.abort();
    }
}

fn eager(group: &str) -> ConsumerBuilder {
    client()
        .consumer()
        .group(group)
        .max_poll_records(1)
        .auto_commit_interval(Duration::from_millis(50))
}

#[test]
fn a_member_that_heartbeats_and_reads_nothing_is_a_problem() {
    for &protocol in GROUP_PROTOCOLS {
        let (topic, group) = (topic_with("done\npoison\nbehind\n"), unique("group"));
        klamm(&format!("group seek {group} {topic} -o 1")).succeeds();
        let _hung = join(client().consumer().group(&group).group_protocol(protocol), &topic);
        for scope in [format!("-g {group}"), topic.clone()] {
            let stalled = finding(&doctor(&format!("{scope} {HURRIES}")).exited(1), "stalled");
            let facts = json!({ "group": group, "topic": topic, "committed_offset": 1, "lag": 2, "client_id": "klamm" });
            assert_facts(&stalled, facts);
            assert!(
                stalled["behind_ms"].as_u64() > Some(0)
                    && stalled["watched_ms"].as_u64() >= Some(400)
            );
        }
        let next =
            printed_command(klamm(&format!("doctor -g {group} {HURRIES} -X group.id={group}")));
        assert_eq!(next.succeeds().json()[0]["payload"], "poison");
        assert_eq!(klamm(&format!("lag {group} -J")).succeeds().json()[0]["committed"], 1);
    }
}

#[test]
fn a_member_that_hangs_before_its_first_commit_is_a_problem() {
    let (topic, group) = (topic_with("a\n"), unique("group"));
    let _hung = member(&group, &topic);
    let stalled = finding(&doctor(&format!("-g {group} {HURRIES}")).exited(1), "stalled");
    assert_facts(&stalled, json!({ "committed_offset": null, "lag": 1 }));
}

#[test]
fn a_group_that_cannot_be_looked_at_does_not_hide_a_stalled_one() {
    let (topic, group, other) = (topic_with("a\n"), unique("group"), unique("group"));
    klamm(&format!("group seek {other} {topic} -o 0")).succeeds();
    let (_hung, proxy) =
        (member(&group, &topic), block_on(Proxy::start(KAFKA.bootstrap())).unwrap());
    proxy.on("OffsetFetch").always().rewrite_reply(move |body| {
        if let Some(klamm::wire::Value::Array(groups)) = body.get_mut("Groups") {
            for group in groups.iter_mut().filter(|group| group["GroupId"] == &*other) {
                group["ErrorCode"] = klamm::ErrorCode::GROUP_AUTHORIZATION_FAILED.number().into();
            }
        }
    });
    let found =
        offline(&format!("doctor {topic} {HURRIES} -J -b {}", proxy.bootstrap())).run().exited(1);
    assert_eq!(finding(&found, "stalled")["group"], group);
    assert!(found.text().contains("not every group was looked at"), "{}", found.text());
}

#[test]
fn an_idle_member_is_healthy_though_markers_and_aborted_records_give_it_lag() {
    let (empty, topic, id) = (topic(1), topic(1), unique("tx"));
    let _idle = join(client().consumer().group(&empty), &empty);
    assert_healthy(&empty, HURRIES);

    end(&topic, begin(&topic, &id, &["a"]), true);
    end(&topic, begin(&topic, &id, &["b", "c"]), false);
    klamm(&format!("group seek {topic} {topic} -o 1")).succeeds();
    let _idle = join(client().consumer().group(&topic).auto_commit(false), &topic);
    assert_facts(
        &finding(&doctor(&format!("-g {topic} {HURRIES}")).exited(0), "group"),
        json!({ "level": "ok", "lag": 4 }),
    );
}

#[test]
fn a_member_that_started_at_the_end_and_commits_only_where_it_has_read_is_healthy() {
    let (topic, group) = (topic(2), unique("group"));
    klamm(&format!("produce {topic} -p 1")).input("old\n").succeeds();
    klamm(&format!("group seek {group} {topic} -p 0 -o end")).succeeds();
    let _idle = join(client().consumer().group(&group).auto_commit(false), &topic);
    assert_healthy(&group, HURRIES);
}

#[test]
fn a_slow_member_that_commits_every_five_seconds_is_healthy_by_default() {
    let (topic, group) = (topic_with(numbers(0..5000)), unique("group"));
    let consumer = client().consumer().group(&group).max_poll_records(1);
    let _slow = Worker::start(
        join(consumer.auto_commit_interval(Duration::from_secs(5)), &topic),
        Duration::from_millis(100),
    );
    assert_healthy(&group, "");
}

#[test]
fn a_partition_that_waits_is_a_problem_only_if_its_member_is_not_busy_with_another() {
    let (topic, group) = (topic(2), unique("group"));
    klamm(&format!("produce {topic} -p 0")).input(numbers(0..5000)).succeeds();
    klamm(&format!("produce {topic} -p 1")).input("waits\n").succeeds();
    klamm(&format!("group seek {group} {topic} -o 0")).succeeds();
    let consumer = join(eager(&group), &topic);
    let handle = consumer.handle();
    handle.pause((&topic, 1));
    let _busy = Worker::start(consumer, Duration::from_millis(100));
    assert_healthy(&group, WAITS);

    handle.seek((&topic, 0), klamm::Offset::At(4999)).unwrap();
    let offsets = || block_on(admin().group_offsets(&group)).unwrap();
    eventually("it is through", || offsets()[&TopicPartition::new(&topic, 0)].offset() == 5000);
    let stalled = finding(&doctor(&format!("-g {group} {HURRIES}")).exited(1), "stalled");
    assert_facts(&stalled, json!({ "partition": 1, "partition_count": 1 }));
}

#[test]
fn a_member_behind_a_young_transaction_is_healthy() {
    let (topic, group) = (topic(1), unique("group"));
    klamm(&format!("group seek {group} {topic} -o 0")).succeeds();
    let (tx, _waiting) = (begin(&topic, &unique("tx"), &["a"]), join(eager(&group), &topic));
    write(&topic, &["behind"]);
    let mut doctor = klamm(&format!("doctor -g {group} {WAITS}")).spawn();
    while !doctor.line().contains("Stable") {}
    end(&topic, tx, true);
    doctor.wait().exited(0);
}

#[test]
fn a_misspelt_group_is_a_problem_and_one_that_is_stopped_is_not() {
    let (topic, group) = (topic_with("a\n"), unique("invoicing"));
    klamm(&format!("group seek {group} {topic} -o 0")).succeeds();
    let found = finding(&doctor(&format!("-g {}", group.replace("oi", "io"))).exited(1), "group");
    assert!(
        found["summary"].as_str().unwrap().contains(&format!("did you mean {group}")),
        "{found}"
    );
    assert_eq!(finding(&doctor(&format!("-g {group}")).exited(0), "group")["level"], "note");
    assert_eq!(finding(&doctor(&topic).exited(0), "empty_groups")["example"], group);
}

#[test]
fn a_subscription_to_nothing_is_a_problem_and_a_spare_member_is_not() {
    let (topic, lost, spare) = (topic(1), unique("group"), unique("group"));
    let is_stable = |group: &str, members| {
        block_on(admin().describe_group(group))
            .is_ok_and(|it| it.state == "Stable" && it.members.len() == members)
    };
    let consumer = |group: &str| client().consumer().group(group).allow_missing_topics(true);
    let _lost = block_on(consumer(&lost).subscribe([format!("{topic}x")])).unwrap();
    let _both = [(); 2].map(|()| {
        Worker::start(block_on(consumer(&spare).subscribe([&topic])).unwrap(), Duration::ZERO)
    });
    eventually("all have joined", || is_stable(&lost, 1) && is_stable(&spare, 2));
    let found = finding(&doctor(&format!("-g {lost}")).exited(1), "subscription");
    assert_eq!(found["topics"], json!([format!("{topic}x")]));
    assert_eq!(
        finding(&doctor(&format!("-g {spare} {WAITS}")).exited(0), "group")["level"],
        "note"
    );
}

#[test]
fn a_group_that_keeps_rebalancing_is_a_problem_and_one_restart_is_not() {
    for &protocol in GROUP_PROTOCOLS {
        let (topic, group) = (topic(1), unique("group"));
        let start = || join(client().consumer().group(&group).group_protocol(protocol), &topic);
        let restart = |member: Consumer| {
            block_on(member.close()).unwrap();
            start()
        };
        let member = restart(start());
        assert_healthy(&group, WAITS);
        let _member = (0..8).fold(member, |member, _| restart(member));
        let storm = finding(&doctor(&format!("-g {group}")).exited(1), "rebalance_rate");
        // Ten joins and nine leaves. A new KIP-848 group may count its creation too.
        assert!((19..=20).contains(&storm["rebalances"].as_u64().unwrap()), "{storm}");
    }
}

#[test]
fn a_user_who_may_not_read_the_history_sees_the_rebalances_as_they_happen() {
    let (kafka, (user, login)) = (Kafka::with_authorizer(), new_user());
    let topic = block_on(kafka.topic(1));
    let rights = format!(
        "--allow-principal User:{user} --operation Describe --topic {topic} --group {topic}"
    );
    secured(&format!("acl create {rights} --yes")).succeeds();
    let consumer =
        block_on(kafka.client()).consumer().group(&topic).group_protocol(GroupProtocol::Classic);
    let steady = Worker::start(
        join(consumer.clone().heartbeat_interval(Duration::from_millis(50)), &topic),
        Duration::ZERO,
    );
    let doctor =
        |patience| offline(&format!("doctor -g {topic} --patience {patience} -J {login}")).run();
    doctor("300ms").exited(0);

    let topic_name = topic.clone();
    let flapping = async move {
        loop {
            let member = consumer.clone().subscribe([&topic_name]).await.unwrap();
            tokio::time::sleep(Duration::from_millis(300)).await;
            member.close().await.unwrap();
        }
    };
    let _flapping = block_on(async { Worker(tokio::spawn(flapping)) });
    assert!(
        finding(&doctor("5s").exited(1), "rebalance_rate")["within_ms"].as_u64() < Some(60_000)
    );
    drop(steady);
}

//! One group with Apache's Java consumer, or with librdkafka in `kcat`.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use klamm::{Assignor, Consumer, ConsumerBuilder};
use protocol_tests::{eventually, within};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::scene::{Kind, Scene, owned, process};

#[derive(Clone, Copy)]
enum Peer {
    Java,
    Librdkafka,
}

/// A consumer in another process, which prints each record's value.
struct Foreign {
    _process: Child,
    values: Arc<Mutex<Vec<String>>>,
}

impl Foreign {
    fn start(peer: Peer, scene: &Scene<'_>, assignor: Option<Assignor>) -> Self {
        let mut command = match peer {
            Peer::Java => java(scene, assignor),
            Peer::Librdkafka => kcat(scene, assignor.unwrap()),
        };
        let command = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.kill_on_drop(true).spawn().expect("java and kcat are installed");
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let values = Arc::<Mutex<Vec<_>>>::default();
        let printed = values.clone();
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                printed.lock().unwrap().push(line);
            }
        });
        Self { _process: process, values }
    }

    /// The partitions from which it has read the records of a round.
    fn read_in(&self, round: usize) -> BTreeSet<i32> {
        let (values, prefix) = (self.values.lock().unwrap(), format!("{round}/"));
        values.iter().filter_map(|value| value.strip_prefix(&prefix)?.parse().ok()).collect()
    }
}

fn java(scene: &Scene<'_>, assignor: Option<Assignor>) -> Command {
    let mut java =
        Command::from(scene.kafka.sandbox.tool("org.apache.kafka.tools.consumer.ConsoleConsumer"));
    java.args(["--bootstrap-server", scene.kafka.bootstrap(), "--from-beginning"]);
    java.args(["--group", &scene.group, "--topic", &scene.topic]);
    let class = assignor.map(|assignor| match assignor {
        Assignor::Range => "RangeAssignor",
        Assignor::RoundRobin => "RoundRobinAssignor",
        _ => "CooperativeStickyAssignor",
    });
    let properties = class.map_or(vec!["group.protocol=consumer".to_owned()], |class| {
        let strategy =
            format!("partition.assignment.strategy=org.apache.kafka.clients.consumer.{class}");
        vec![strategy, "heartbeat.interval.ms=100".to_owned()]
    });
    java.args(properties.iter().flat_map(|property| ["--consumer-property", property]));
    java
}

fn kcat(scene: &Scene<'_>, assignor: Assignor) -> Command {
    let strategy = match assignor {
        Assignor::Range => "range",
        Assignor::RoundRobin => "roundrobin",
        _ => "cooperative-sticky",
    };
    let mut kcat = Command::from(klamm_fixtures::kcat().unwrap());
    kcat.args(["-u", "-b", scene.kafka.bootstrap(), "-X", "auto.offset.reset=earliest"]);
    kcat.args([
        "-X",
        "heartbeat.interval.ms=100",
        "-X",
        &format!("partition.assignment.strategy={strategy}"),
    ]);
    kcat.args(["-G", &scene.group, &scene.topic]);
    kcat
}

async fn write_round(scene: &Scene<'_>, round: usize) {
    for partition in 0..scene.partitions {
        scene.kafka.write(&scene.topic, partition, [format!("{round}/{partition}")]).await;
    }
}

/// Checks that a new record in each partition goes to exactly one of the two.
async fn assert_halves(scene: &Scene<'_>, ours: &mut Consumer, theirs: &Foreign, round: usize) {
    eventually("klamm has half", async || owned(ours).len() == 2).await;
    write_round(scene, round).await;
    let mut read = BTreeSet::new();
    while read.len() < 2 {
        let records = ours.next().await.unwrap().unwrap();
        read.extend(
            records
                .iter()
                .filter(|record| record.offset() == round as i64)
                .map(|record| record.partition()),
        );
        records.ack();
    }
    let rest: BTreeSet<_> = (0..4).filter(|partition| !read.contains(partition)).collect();
    eventually("the other has read the rest", async || theirs.read_in(round).is_superset(&rest))
        .await;
    assert_eq!((theirs.read_in(round), owned(ours)), (rest, Vec::from_iter(read)));
}

fn was_leader(scene: &Scene<'_>) -> bool {
    let join = scene.proxy.exchanges_of("JoinGroup").pop().unwrap();
    let answer = join.answer().unwrap().body();
    answer["Leader"] == answer["MemberId"]
}

/// klamm is first and so leads, then it leaves and comes back as a follower. No assignor means KIP-848.
async fn share_a_group(peer: Peer, assignor: Option<Assignor>) {
    let scene = Scene::new(if assignor.is_some() { Kind::Eager } else { Kind::Kip848 }, 4).await;
    let member = || -> ConsumerBuilder {
        scene.proxied("klamm").assignors([assignor.unwrap_or(Assignor::Range)])
    };
    let mut ours = scene.join(member()).await;
    write_round(&scene, 0).await;
    process(&mut ours, 4).await;

    let theirs = Foreign::start(peer, &scene, assignor);
    assert_halves(&scene, &mut ours, &theirs, 1).await;
    assert!(assignor.is_none() || was_leader(&scene));
    ours.close().await.unwrap();
    write_round(&scene, 2).await;
    eventually("the other has all", async || theirs.read_in(2).len() == 4).await;
    assert_eq!(
        (theirs.read_in(0).len(), theirs.read_in(1).len()),
        (0, 2),
        "it starts at klamm's commits"
    );

    let mut ours = scene.join(member()).await;
    assert_halves(&scene, &mut ours, &theirs, 3).await;
    assert!(assignor.is_none() || !was_leader(&scene));
}

macro_rules! sharing {
    ($($(#[$attribute:meta])? $name:ident: $peer:ident, $assignor:expr;)+) => {$(
        #[tokio::test]
        $(#[$attribute])?
        async fn $name() {
            within(share_a_group(Peer::$peer, $assignor)).await;
        }
    )+};
}

sharing! {
    shares_with_java_by_range: Java, Some(Assignor::Range);
    shares_with_java_by_round_robin: Java, Some(Assignor::RoundRobin);
    shares_with_java_cooperatively: Java, Some(Assignor::CooperativeSticky);
    #[cfg_attr(kafka_3, ignore = "needs Kafka 4")]
    shares_with_java_under_kip_848: Java, None;
    shares_with_librdkafka_by_range: Librdkafka, Some(Assignor::Range);
    shares_with_librdkafka_by_round_robin: Librdkafka, Some(Assignor::RoundRobin);
    shares_with_librdkafka_cooperatively: Librdkafka, Some(Assignor::CooperativeSticky);
}

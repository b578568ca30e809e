//! The commands that look at many partitions, where some are offline, slow or numerous.

use std::time::Duration;

use klamm::admin::NewTopic;
use klamm::wire::Value as Wire;
use klamm::{Record, TopicPartition};
use klamm_fixtures::Sandbox;
use klamm_proxy::Proxy;
use protocol_tests::Kafka;
use serde_json::Value;

use crate::harness::{KAFKA, eventually, offline, topic, unique};
use crate::staging::{block_on, client, write};

fn column(objects: &[Value], key: &str) -> Vec<i64> {
    objects.iter().filter_map(|object| object[key].as_i64()).collect()
}

#[test]
fn a_partition_with_no_leader_is_named_and_the_rest_is_shown_at_once() {
    let kafka = Kafka::start(Sandbox::builder().brokers(2));
    let admin = block_on(kafka.client()).admin();
    let describe = || block_on(admin.describe_topic("orders")).unwrap().partitions;
    block_on(async {
        admin.create_topic(NewTopic::new("orders").partitions(2).replicas(1)).await.unwrap();
        kafka.write("orders", 0, ["a"]).await;
        kafka.write("orders", 1, ["b"]).await;
        admin.set_group_offsets("billing", [(("orders", 0), 0), (("orders", 1), 0)]).await.unwrap();
    });
    let is_in_sync = |it: &klamm::admin::PartitionDescription| it.in_sync_replicas.len() == 2;
    eventually("the offsets have a second copy", || {
        let log = block_on(admin.describe_topic("__consumer_offsets")).unwrap();
        log.partitions.iter().all(is_in_sync)
    });
    let [lost, left] = [0, 1].map(|index| describe()[index].leader.unwrap());
    kafka.sandbox.broker(lost).unwrap().kill().unwrap();
    eventually("the partition has no leader", || describe()[0].leader.is_none());

    // With this timeout, a command that waits for a leader fails the test.
    let address = kafka.sandbox.broker(left).unwrap().address();
    let klamm =
        |words: &str| offline(&format!("{words} -J -b {address} -X default.api.timeout.ms=900000"));
    let shown = |words: &str| klamm(words).fails(1, "orders-0").said("no leader").json();
    for command in ["count orders", "log orders", "log orders -o -1", "txn producers orders"] {
        assert_eq!(column(&shown(command), "partition"), [1], "{command}");
    }
    let group = shown("group describe billing").remove(0);
    let partitions = group["partitions"].as_array().unwrap();
    assert_eq!(column(partitions, "committed_offset"), [0, 0]);
    assert_eq!((column(partitions, "lag"), &group["lag"]), (vec![1], &1.into()));
    shown("group seek billing -o end");
    shown("txn abort orders --yes");
    assert_eq!(column(&klamm("topic describe orders").succeeds().json(), "high_watermark"), [1]);
}

fn empty_the_records(body: &mut Wire) {
    body.find_all_mut("Records").into_iter().for_each(|records| *records = Wire::Bytes(Vec::new()));
}

/// A broker answers so when a read from tiered storage is slow, or over its quota.
#[test]
fn a_fetch_that_comes_back_empty_is_not_the_end() {
    let topic = topic(1);
    let large = "x".repeat(700_000);
    (0..3).for_each(|_| write(&topic, &[&large]));
    let proxy = block_on(Proxy::start(KAFKA.bootstrap())).unwrap();
    let klamm = |command: &str| offline(&format!("{command} {topic} -J -b {}", proxy.bootstrap()));
    for (command, key, all) in [("count", "readable", &[3][..]), ("log", "offset", &[0, 1, 2])] {
        let emptied = proxy.on("Fetch").skip(1).times(2).rewrite_reply(empty_the_records);
        assert_eq!(column(&klamm(command).succeeds().json(), key), all);
        assert_eq!(emptied.fired(), 2);
    }

    proxy.on("Fetch").always().rewrite_reply(empty_the_records);
    for command in ["count -X default.api.timeout.ms=3000", "log -X default.api.timeout.ms=3000"] {
        assert_eq!(klamm(command).fails(1, "sends no records").text(), "");
    }
}

#[test]
fn the_number_of_requests_does_not_grow_with_the_partitions() {
    const PARTITIONS: i32 = 60;
    let topic = topic(PARTITIONS as u32);
    let producer = client().producer().transaction_timeout(Duration::from_secs(600));
    let open = block_on(async {
        let tx = producer.transactional(unique("tx")).await.unwrap().begin_owned().await.unwrap();
        for partition in 0..PARTITIONS {
            tx.enqueue(Record::to(&topic).partition(partition).value("v")).await.unwrap();
        }
        tx.flush().await.unwrap();
        tx
    });
    let all = Vec::from_iter(0..i64::from(PARTITIONS));
    for (command, code, partitions) in [
        ("count", 0, &all[..]),
        ("log", 0, &all),
        ("log -o -1", 0, &all),
        ("topic describe", 0, &all),
        ("txn producers", 0, &all),
        ("txn abort --yes", 1, &[]),
        ("doctor --patience 0s", 1, &all),
    ] {
        let proxy = block_on(Proxy::start(KAFKA.bootstrap())).unwrap();
        let shown = offline(&format!("{command} {topic} -J -b {}", proxy.bootstrap())).run();
        assert_eq!(column(&shown.exited(code).json(), "partition"), partitions, "{command}");
        let requests = proxy.exchanges().into_iter().map(|it| it.request().frame().api_name());
        let requests = Vec::from_iter(requests);
        // Doctor also looks at the groups, of which other tests leave every type.
        let most = if command.starts_with("doctor") { 80 } else { 40 };
        assert!(requests.len() < most, "{command}: {requests:?}");
    }
    block_on(open.abort()).1.unwrap();
}

#[test]
fn partitions_that_share_fetches_are_each_read_whole_and_in_order() {
    let topic = topic(12);
    let producer = client().producer();
    block_on(async {
        let (producer, large) = (producer.build().unwrap(), "x".repeat(400_000));
        for index in 0..48 {
            let record = Record::to(&topic).partition(index % 12).value(&*large);
            producer.send(record).await.unwrap();
        }
    });
    let klamm = |command| offline(&format!("{command} {topic} -b {}", KAFKA.bootstrap()));
    assert_eq!(column(&klamm("count -J").succeeds().json(), "readable"), [4; 12]);
    let shown = klamm("log").succeeds();
    let firsts = shown.lines().into_iter().filter(|line| !line.starts_with("batch"));
    let firsts = firsts.map(|line| line.split_whitespace().next().unwrap().to_owned());
    let of = |partition| {
        let heading = format!("{}:", TopicPartition::new(&topic, partition));
        [heading].into_iter().chain((0..4).map(|offset| offset.to_string()))
    };
    assert_eq!(Vec::from_iter(firsts), Vec::from_iter((0..12).flat_map(of)));
}

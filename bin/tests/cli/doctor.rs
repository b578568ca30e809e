use std::process::Command;
use std::time::Duration;

use klamm::{GroupIdentity, Offset, Offsets, Partitioner, Record, TopicPartition};
use klamm_fixtures::Proxy;
use serde_json::{Value, json};
use tokio::net::TcpSocket;

use crate::harness::{Ended, KAFKA, Klamm, klamm, offline, topic, unique};
use crate::released::assert_keys;
use crate::staging::{Hanging, admin, begin, block_on, client, end, member, write};

/// The one finding of this check.
#[track_caller]
pub(crate) fn finding(ended: &Ended, check: &str) -> Value {
    let mut found = Vec::from_iter(ended.json().into_iter().filter(|it| it["check"] == check));
    assert_eq!(found.len(), 1, "{check} in {}", ended.text());
    found.remove(0)
}

#[track_caller]
pub(crate) fn assert_facts(finding: &Value, facts: Value) {
    for (key, value) in facts.as_object().unwrap() {
        assert_eq!(&finding[key], value, "{key} in {finding}");
    }
}

/// Gives a shell the line that a reader of the text would copy.
pub(crate) fn printed_command(doctor: Klamm) -> Klamm {
    let shown = doctor.run().exited(1);
    let is_command = |line: &&str| line.trim_start().starts_with(env!("CARGO_BIN_EXE_klamm"));
    let mut shell = Command::new("sh");
    let command = shown.lines().into_iter().find(is_command);
    shell.args(["-c", command.unwrap_or_else(|| panic!("no command in {}", shown.text()))]);
    Klamm::from(shell)
}

fn run_printed_command(doctor: Klamm) {
    printed_command(doctor).succeeds();
}

#[test]
fn a_healthy_topic_and_group_have_no_problem() {
    let (topic, group) = (topic(1), unique("group"));
    end(&topic, begin(&topic, &unique("tx"), &["a"]), true);
    end(&topic, begin(&topic, &unique("tx"), &["b"]), false);
    let member = member(&group, &topic);
    block_on(member.commit_offsets([((&topic, 0), 1)])).unwrap();
    let found = klamm(&format!("doctor -g {group} -J")).succeeds().said("no problem found");
    assert_eq!(finding(&found, "bootstrap")["passed_steps"], json!(["name", "TCP", "Kafka"]));
    assert_keys("doctor, healthy", &["broker", "group"].map(|check| finding(&found, check)));
    for check in ["broker", "leader", "group", "transactions"] {
        assert_eq!(finding(&found, check)["level"], "ok");
    }
}

#[test]
fn a_transaction_that_ends_in_time_is_no_problem() {
    let topic = topic(1);
    let tx = begin(&topic, &unique("tx"), &["a"]);
    let proxy = block_on(Proxy::start(KAFKA.bootstrap())).unwrap();
    let seen = proxy.on("DescribeTransactions").delay_reply(Duration::ZERO);
    let doctor =
        offline(&format!("doctor {topic} --patience 10m -b {}", proxy.bootstrap())).spawn();
    block_on(seen.wait()).unwrap();
    end(&topic, tx, true);
    doctor.wait().exited(0);
}

#[test]
fn a_long_transaction_is_named_and_the_printed_command_frees_the_reader() {
    // The command must survive a shell, and the id must not pass for a flag.
    let (topic, group, id) = (topic(1), unique("group"), unique("-it's $odd"));
    write(&topic, &["before"]);
    let _tx = begin(&topic, &id, &["open"]);
    write(&topic, &["behind"]);
    klamm(&format!("group seek {group} {topic} -o 1")).succeeds();

    let found = klamm(&format!("doctor -g {group} --patience 300ms -J")).run().exited(1);
    let long = finding(&found, "long_transaction");
    let facts = json!({
        "transactional_id": id, "topic": topic, "partition": 0, "first_offset": 1, "committed_offset": 1,
        "last_stable_offset": 1, "high_watermark": 3, "coordinator_state": "Ongoing",
    });
    assert_facts(&long, facts);
    assert_keys("doctor, long_transaction", std::slice::from_ref(&long));
    assert!(long["age_ms"].as_u64().unwrap() >= 300);

    run_printed_command(klamm(&format!("doctor {topic} --patience 0s -X client.id=me")));
    let read = klamm(&format!("consume {topic} -e")).succeeds();
    assert_eq!(read.lines(), ["before", "behind"]);
    klamm(&format!("doctor {topic}")).succeeds();
}

#[test]
fn a_hanging_transaction_is_named_and_the_printed_command_frees_the_reader() {
    let hanging = Hanging::stage();
    let doctor =
        format!("doctor {} --patience 10m -b {}", hanging.topic, hanging.kafka.bootstrap());
    let found = finding(&offline(&format!("{doctor} -J")).run().exited(1), "hanging_transaction");
    let facts = json!({
        "transactional_id": hanging.id, "partition": 0, "first_offset": hanging.offset,
        "coordinator_state": "CompleteAbort",
    });
    assert_facts(&found, facts);
    assert_keys("doctor, hanging_transaction", std::slice::from_ref(&found));
    assert!((1..600_000).contains(&found["age_ms"].as_u64().unwrap()));

    run_printed_command(offline(&doctor));
    hanging.assert_freed();
    offline(&doctor).succeeds();
}

#[test]
fn offsets_that_wait_in_a_transaction_are_found() {
    let (input, output, group, id) = (topic(1), topic(1), unique("group"), unique("tx"));
    klamm(&format!("group seek {group} {input} -o 0")).succeeds();
    let proxy = block_on(Proxy::start(KAFKA.bootstrap())).unwrap();
    let hold = proxy.on("EndTxn").hold_request();
    let (commit, _) = block_on(async {
        let client = klamm::Client::connect(proxy.bootstrap()).await.unwrap();
        let producer = client.producer().transactional(&id).await.unwrap();
        let mut tx = producer.begin_owned().await.unwrap();
        tx.send(Record::to(&output).value("a")).await.unwrap();
        let offsets = Offsets::from([(TopicPartition::new(&input, 0), 0.into())]);
        tx.add_offsets(GroupIdentity::outside(&group), offsets);
        (tokio::spawn(tx.commit()), hold.wait().await.unwrap())
    });
    let found = klamm(&format!("doctor -g {group} --patience 0s -J")).run().exited(1);
    let is_ours = |it: &Value| it["transactional_id"] == id && it["topic"] == "__consumer_offsets";
    assert!(found.json().iter().any(is_ours), "{}", found.text());
    hold.release();
    block_on(commit).unwrap().1.unwrap();
}

#[test]
fn a_committed_offset_that_was_deleted_is_a_problem_with_a_remedy() {
    let (topic, group) = (topic(1), unique("group"));
    write(&topic, &["a", "b", "c"]);
    klamm(&format!("group seek {group} {topic} -o 1")).succeeds();
    block_on(admin().delete_records((&topic, 0), Offset::At(2))).unwrap();
    let found = klamm(&format!("doctor -g {group} -J")).run().exited(1);
    assert_keys("doctor, committed_offset", &[finding(&found, "committed_offset")]);
    run_printed_command(klamm(&format!("doctor -g {group}")));
    let found = klamm(&format!("doctor -g {group} -J")).succeeds();
    assert_facts(
        &finding(&found, "group"),
        json!({ "level": "note", "lag": 1, "member_count": 0 }),
    );
}

#[test]
fn a_lost_leader_and_an_endless_rebalance_are_problems() {
    let (topic, group) = (topic(1), unique("group"));
    klamm(&format!("group seek {group} {topic} -o 0")).succeeds();
    let proxy = block_on(Proxy::start(KAFKA.bootstrap())).unwrap();
    proxy.on("Metadata").always().rewrite_reply(|body| {
        body.find_all_mut("LeaderId").into_iter().for_each(|leader| *leader = (-1).into());
    });
    proxy.on("DescribeGroups").always().rewrite_reply(|body| {
        body["Groups[0].GroupState"] = "PreparingRebalance".into();
    });
    let doctor = format!("doctor -g {group} --patience 100ms -J -b {}", proxy.bootstrap());
    let found = offline(&doctor).fails(1, "2 problems");
    assert_facts(&finding(&found, "leader"), json!({ "level": "problem", "topic": topic }));
    assert_eq!(finding(&found, "rebalance")["group"], group);
    assert_keys("doctor, outage", &["leader", "rebalance"].map(|check| finding(&found, check)));
}

#[test]
fn an_unknown_topic_is_a_problem() {
    let found = klamm("doctor no-such-topic").run().exited(1);
    assert!(found.text().contains("no-such-topic does not exist"), "{}", found.text());
    assert_eq!(crate::harness::exit_code_unread("doctor no-such-topic"), Some(1));
}

#[test]
fn a_closed_port_is_found_as_a_bootstrap_address_and_as_an_advertised_one() {
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = closed.local_addr().unwrap();
    let refused = json!({ "address": address, "passed_steps": ["name"], "failed_step": "TCP" });
    let found = offline(&format!("doctor -J -b {address}")).run().exited(1);
    assert_facts(&finding(&found, "bootstrap"), refused.clone());

    let proxy = block_on(Proxy::start(KAFKA.bootstrap())).unwrap();
    let misdirect = proxy.on("Metadata").always();
    misdirect.rewrite_reply(move |body| body["Brokers[0].Port"] = address.port().into());
    let found = offline(&format!("doctor -J -b {}", proxy.bootstrap())).run().exited(1);
    assert_eq!(finding(&found, "bootstrap")["level"], "ok");
    assert_facts(&finding(&found, "broker"), refused);
    assert_keys("doctor, unreachable", &[finding(&found, "broker")]);
    assert!(found.text().contains("advertised.listeners"));
}

fn write_keys(topic: &str, partitioner: Partitioner, idempotence: bool) {
    let producer = client().producer().partitioner(partitioner).idempotence(idempotence);
    block_on(async {
        let producer = producer.build().unwrap();
        for key in 0..60 {
            producer.enqueue(Record::to(topic).key(key.to_string()).value("v")).await.unwrap();
        }
        producer.close().await.unwrap();
    });
}

#[test]
fn risky_habits_get_advice_and_exit_with_0() {
    let (mixed, custom) = (topic(3), topic(3));
    let advice_on = |topic: &str| {
        let found = klamm(&format!("doctor {topic} -J")).succeeds().json();
        let advice = found.iter().filter(|it| it["level"] == "advice" && it["topic"] == topic);
        Value::from_iter(advice.map(|it| it["check"].clone()))
    };
    write_keys(&mixed, Partitioner::Murmur2, true);
    assert_eq!(advice_on(&mixed), json!([]));
    write_keys(&mixed, Partitioner::Crc32, false);
    assert_eq!(advice_on(&mixed), json!(["two_hashes", "no_idempotence"]));
    write_keys(&custom, Partitioner::custom(|_, key, count| i32::from(key[0]) % count), true);
    assert_eq!(advice_on(&custom), json!([]));

    let id = "app-3f2b8c1e-9d4a-4f6b-8a7c-0e1d2c3b4a59";
    block_on(client().producer().transactional(id)).unwrap();
    let found = klamm(&format!("doctor {mixed} -J")).succeeds();
    let advice = ["generated_ids", "two_hashes", "no_idempotence"].map(|it| finding(&found, it));
    assert_keys("doctor, advice", &advice);
    assert_eq!(finding(&found, "generated_ids")["level"], "advice");
}

use crate::harness::{eventually, exit_code_unread, klamm, topic, unique};

fn exists(name: &str) -> bool {
    klamm("topic list -J").succeeds().json().iter().any(|topic| topic["topic"] == name)
}

#[test]
fn a_topic_is_created_described_and_deleted() {
    let name = topic(2);
    assert!(exists(&name));
    let partitions = klamm(&format!("topic describe {name} -J")).succeeds().json();
    assert_eq!(partitions.len(), 2);
    assert_eq!(
        (&partitions[1]["leader"], &partitions[1]["high_watermark"]),
        (&1.into(), &0.into())
    );
    let table = klamm(&format!("topic describe {name}")).succeeds();
    assert_eq!(table.lines().iter().map(|line| line.len()).min(), Some(table.lines()[0].len()));

    klamm(&format!("topic delete {name} --yes")).succeeds();
    eventually("the topic is gone", || !exists(&name));
}

#[test]
fn deleting_needs_a_terminal_or_yes() {
    let name = topic(1);
    klamm(&format!("topic delete {name}")).fails(2, "--yes");
    assert!(exists(&name));
}

#[test]
fn one_failure_among_several_topics_exits_with_1_and_spares_the_rest() {
    let (old, new) = (topic(1), unique("topic"));
    klamm(&format!("topic create {old} {new}")).fails(1, "TOPIC_ALREADY_EXISTS");
    assert!(exists(&new));
    klamm(&format!("topic create {old} --if-not-exists")).succeeds();
}

#[test]
fn refusals_name_their_cause() {
    klamm("topic describe no-such-topic").fails(1, "no-such-topic");
    klamm("topic create refused --config no.such.setting=1").fails(1, "no.such.setting");
    klamm("topic create refused --replicas 3").fails(1, "INVALID_REPLICATION_FACTOR");
    klamm("topic create refused --partitions 0").fails(2, "--partitions");
}

#[test]
fn a_closed_pipe_leaves_no_topic_undeleted() {
    let names = [topic(1), topic(1)];
    assert_eq!(exit_code_unread(&format!("topic delete -J --yes {}", names.join(" "))), Some(0));
    eventually("both are gone", || !names.iter().any(|name| exists(name)));
}

//! Agreement with Apache's console tools and with kcat.

use klamm_fixtures::Sandbox;

use crate::harness::{KAFKA, Klamm, klamm, topic, unique};
use crate::records::{numbers, read, read_uncommitted};

pub(crate) fn apache(class: &str, words: &str) -> Klamm {
    apache_on(&KAFKA, class, words)
}

pub(crate) fn apache_on(kafka: &Sandbox, class: &str, words: &str) -> Klamm {
    let mut tool = kafka.tool(&format!("org.apache.kafka.tools.{class}"));
    tool.args(["--bootstrap-server", kafka.bootstrap()]).args(words.split_whitespace());
    Klamm::from(tool)
}

pub(crate) fn kcat(words: &str) -> Klamm {
    let mut kcat = klamm_fixtures::kcat().unwrap();
    kcat.args(["-q", "-b", KAFKA.bootstrap()]).args(words.split_whitespace());
    Klamm::from(kcat)
}

#[test]
fn apaches_consumer_reads_what_was_committed_and_not_what_was_aborted() {
    let (topic, id) = (topic(1), unique("id"));
    for (lines, flags) in [(0..5, ""), (100..103, "--abort"), (5..10, "--per-transaction 2")] {
        let produce = klamm(&format!("produce {topic} --transactional-id {id} {flags}"));
        produce.input(numbers(lines)).succeeds();
    }
    assert!(read_uncommitted(&topic).contains(&numbers(100..103)));
    let flags = "--from-beginning --isolation-level read_committed --max-messages 10";
    let seen = apache("consumer.ConsoleConsumer", &format!("--topic {topic} {flags}")).succeeds();
    assert_eq!(seen.text(), numbers(0..10));
}

#[test]
fn what_apaches_producer_wrote_is_read() {
    let topic = topic(1);
    let flags = "--property parse.key=true --property parse.headers=true";
    let producer = apache("ConsoleProducer", &format!("--topic {topic} {flags}"));
    producer.input("via:java\t7\ttea\na:1,b:2\t8\tcake\n").succeeds();
    assert_eq!(read(&format!("{topic} -f %h|%k|%s;")), "via=java|7|tea;a=1,b=2|8|cake;");
}

#[test]
fn kcats_flags_write_and_print_the_same() {
    let (ours, theirs) = (topic(1), topic(1));
    for flags in ["-K: -H a=1 -H null -H empty=", "-K: -Z -k fixed", r"-D \x3a"] {
        let input = "a:1\nno key\n:no name\nno value:\nx:y:z";
        klamm(&format!("produce {ours} {flags}")).input(input).succeeds();
        kcat(&format!("-P -t {theirs} {flags}")).input(input).succeeds();
    }
    let all = r"-f %k|%K|%s|%S|%h|%p|%o|%%\x41\t\n";
    assert_eq!(read(&format!("{ours} {all}")), read(&format!("{theirs} {all}")));
    for flags in [all, "-f %R", r"-f %t@%T\n", "", r"-K \t", "-D ;", "-o 3 -c 2", "-o -4", "-o end"]
    {
        let expected = kcat(&format!("-C -e -t {ours} {flags}")).succeeds();
        let printed = klamm(&format!("consume -e {ours} {flags}")).succeeds();
        assert_eq!(printed.stdout, expected.stdout, "{flags}");
    }

    let dump = kcat(&format!("-C -e -t {ours} -J")).succeeds();
    let objects = klamm(&format!("consume {ours} -e -J")).succeeds().json();
    assert_eq!(objects.len(), dump.json().len());
    for (ours, mut theirs) in objects.iter().zip(dump.json()) {
        let fields = theirs.as_object_mut().unwrap();
        fields.retain(|name, _| !["tstype", "broker"].contains(&name.as_str()));
        fields.entry("headers").or_insert(serde_json::json!([]));
        assert_eq!(*ours, theirs);
    }
    let copy = topic(1);
    klamm(&format!("produce {copy} -J")).input(dump.stdout).succeeds();
    assert_eq!(read(&format!("{copy} {all}")), read(&format!("{ours} {all}")));
}

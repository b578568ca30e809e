//! Topics behind a real Schema Registry.

use std::sync::LazyLock;

use klamm_fixtures::Registry;
use serde_json::json;

use crate::harness::{Klamm, klamm, topic, unique};
use crate::records::{file_with, read};

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| Registry::start().unwrap());

const ORDER: &str = r#"{"type": "record", "name": "Order", "fields": [{"name": "item", "type": "string"},
    {"name": "note", "type": ["null", "string"], "default": null}]}"#;

fn with_registry(words: &str) -> Klamm {
    klamm(&format!("{words} -r {}", REGISTRY.url()))
}

fn subject_with(format: &str, text: &str, flags: &str) -> String {
    let subject = unique("subject");
    with_registry(&format!("schema register {subject} --format {format} {flags}"))
        .arg(file_with(text))
        .succeeds();
    subject
}

#[test]
fn json_lines_go_into_each_format_and_come_back() {
    let proto = "syntax = \"proto3\"; message Other {} message Order { string item = 1; }";
    let schema = r#"{"$schema": "http://json-schema.org/draft-07/schema#", "required": ["item"]}"#;
    for (format, text, flags, printed) in [
        ("avro", ORDER, "", r#"{"item":"tea","note":null}"#),
        ("protobuf", proto, "--value-message Order", r#"{"item":"tea"}"#),
        ("json", schema, "", r#"{"item":"tea"}"#),
    ] {
        let (topic, subject) = (topic(1), subject_with(format, text, ""));
        let produce =
            || with_registry(&format!("produce {topic} --value-schema {subject}:1 {flags}"));
        produce().input("\u{feff}{\"item\": \"tea\"}\r\n\r\n").succeeds();
        produce().input("{\"name\": 1}").fails(1, "line 1: the value cannot be encoded");
        produce().input("tea").fails(1, "the value is not JSON");
        klamm(&format!("produce {topic}")).input("plain").succeeds();
        assert_eq!(
            with_registry(&format!("consume {topic} -e")).succeeds().lines(),
            [printed, "plain"]
        );
        assert!(with_registry(&format!("log {topic}")).succeeds().text().contains(printed));
        let logged = with_registry(&format!("log {topic} -J")).succeeds().json();
        assert_eq!([&logged[0]["payload"]["item"], &logged[1]["payload"]], ["tea", "plain"]);
    }
}

#[test]
fn only_a_flag_turns_decoding_on_and_a_dump_can_be_loaded_again() {
    let (source, copy) = (topic(1), topic(1));
    let (key, value) = (subject_with("avro", r#""long""#, ""), subject_with("avro", ORDER, ""));
    let schemas = format!("--key-schema {key} --value-schema {value}");
    let lines = "1|{\"item\": \"tea\", \"note\": \"hot\"}\n2|\n";
    with_registry(&format!("produce {source} -K| -Z {schemas}")).input(lines).succeeds();
    let setting = format!("{source} -X schema.registry.url={} -f %k;%s;", REGISTRY.url());
    assert!(read(&setting).contains("\u{2};\0"));
    assert_eq!(read(&format!("{setting} -s avro")), r#"1;{"item":"tea","note":"hot"};2;;"#);
    assert!(read(&format!("{setting} -s key=avro")).starts_with("1;\0"));
    assert!(read(&format!("{setting} -s value=avro --grep note.:.hot")).contains("\u{2};{"));

    let dump = with_registry(&format!("consume {source} -e -J")).succeeds();
    let [first, second] = &dump.json()[..] else { panic!("{}", dump.text()) };
    assert_eq!(
        [&first["key"], &first["payload"]["note"], &second["payload"]],
        [&json!(1), &json!("hot"), &json!(null)]
    );
    with_registry(&format!("produce {copy} -J {schemas}")).input(dump.stdout).succeeds();
    assert_eq!(read(&format!("{copy} -f %k%s%S")), read(&format!("{source} -f %k%s%S")));
    klamm(&format!("consume {source} -s avro")).fails(2, "needs schema.registry.url");
    with_registry(&format!("produce {copy}")).fails(2, "--value-schema");
    with_registry(&format!("produce {copy} --value-schema nobody")).fails(1, "404");
}

#[test]
fn what_cannot_be_decoded_is_named_and_the_rest_is_printed() {
    let (topic, subject) = (topic(1), subject_with("avro", ORDER, ""));
    let produce = || with_registry(&format!("produce {topic} --value-schema {subject}"));
    klamm(&format!("produce {topic}")).input("\0\x7f\0\0\0lost\n\0\0\0\0\0\0\0\x07").succeeds();
    produce().input(r#"{"item": "tea"}"#).succeeds();
    let ended = with_registry(&format!("consume {topic} -e"))
        .fails(1, "at offset 0: the value cannot be decoded");
    let ended = ended.said("2130706432, is unknown").said("1 field could not");
    assert_eq!(
        ended.lines(),
        ["\0\x7f\0\0\0lost", "\0\0\0\0\0\0\0\x07", r#"{"item":"tea","note":null}"#]
    );
    let down = format!("consume {topic} -e -r 127.0.0.1:1 -X default.api.timeout.ms=2000");
    assert_eq!(klamm(&down).fails(1, "the Schema Registry at http://127.0.0.1:1").text(), "");
}

#[test]
fn subjects_are_listed_shown_and_given_references() {
    let order = subject_with("avro", &format!("\u{feff}{}", ORDER.replace('\n', "\r\n")), "");
    let text =
        r#"{"type": "record", "name": "Basket", "fields": [{"name": "order", "type": "Order"}]}"#;
    let basket = subject_with("avro", text, &format!("--reference Order={order}"));
    assert!(with_registry("schema list").succeeds().lines().contains(&&*basket));
    assert_eq!(
        with_registry(&format!("schema list {order} -J")).succeeds().json()[0]["version"],
        1
    );
    assert_eq!(
        with_registry(&format!("schema show {order}:1")).succeeds().text().trim_end(),
        ORDER
    );
    let shown = with_registry(&format!("schema show {basket} -J")).succeeds().json();
    assert_eq!(shown[0]["references"], json!([{"name": "Order", "subject": order, "version": 1}]));
    with_registry("schema register any").arg(file_with(ORDER)).fails(2, "--format");
    with_registry("schema register any --format avro").arg(file_with("{")).fails(1, "it answers 4");
}

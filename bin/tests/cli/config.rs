use serde_json::json;

use crate::harness::{KAFKA, klamm, offline, topic, unique};
use crate::records::{file_with, read, read_uncommitted};

#[test]
fn flags_beat_x_which_beats_variables_which_beat_the_file() {
    let file = file_with("bootstrap.servers=127.0.0.1:1\nclient.id=file\nlinger.ms=1\nretries=1\n");
    let config = offline("-X client.id=x -b 127.0.0.1:4 config -X bootstrap.servers=127.0.0.1:3");
    let config = config.arg("-JF").arg(&file).arg("--given").env("KLAMM_CLIENT_ID", "variable");
    let shown = config.env("KLAMM_LINGER_MS", "2").env("KLAMM_CACHE_DIR", "unused").succeeds();
    let row = |name, value, origin| json!({ "name": name, "value": value, "origin": origin });
    let expected = [
        row("bootstrap.servers", "127.0.0.1:4", "-b"),
        row("client.id", "x", "-X"),
        row("retries", "1", &format!("{}, line 4", file.display())),
        row("linger.ms", "2", "KLAMM_LINGER_MS"),
    ];
    assert_eq!((shown.json(), shown.stderr.as_str()), (expected.into(), ""));
}

#[test]
fn secrets_are_not_shown() {
    let shown =
        offline("config -X sasl.password=hunter2").env("KLAMM_SSL_KEY_PASSWORD", "hunter2").run();
    assert!(shown.text().contains("[hidden]"));
    assert!(!shown.text().contains("hunter2") && !shown.stderr.contains("hunter2"));
}

#[test]
fn a_bad_setting_is_wrong_usage_and_names_its_source() {
    offline("config").env("KLAMM_LINGER_MS", "soon").fails(2, "KLAMM_LINGER_MS");
    klamm("topic list -X acks=1 -X enable.idempotence=true").fails(2, "acks");
    klamm("topic list -F no-such.properties").fails(2, "no-such.properties");
    let warned = klamm("topic list -X lingr.ms=5").succeeds();
    assert_eq!(warned.stderr.matches("did you mean linger.ms").count(), 1);
}

#[test]
fn settings_reach_the_commands_and_flags_beat_them() {
    let (topic, id) = (topic(1), unique("id"));
    let produce = offline(&format!("produce {topic} -X transactional.id={id} --abort"));
    produce.env("KLAMM_BOOTSTRAP_SERVERS", KAFKA.bootstrap()).input("void\n").succeeds();
    assert_eq!(read_uncommitted(&topic), "void\n");
    let uncommitted = format!("{topic} -X isolation.level=read_uncommitted");
    assert_eq!(read(&uncommitted), "void\n");
    assert_eq!(read(&format!("{uncommitted} --isolation-level read_committed")), "");
    assert_eq!(read(&format!("{uncommitted} -X auto.offset.reset=latest")), "");
}

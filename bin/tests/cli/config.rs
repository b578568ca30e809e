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

const ENV_PROVIDER: &str = "config.providers=env
    config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider\n";

#[test]
fn each_instance_gets_its_own_transactional_id_from_a_placeholder() {
    let (topic, id) = (topic(1), unique("id"));
    let file = file_with(format!("{ENV_PROVIDER}transactional.id={id}-${{env:POD}}"));
    let produce = || klamm(&format!("produce {topic} -F")).arg(&file).input("x\n");
    for pod in ["a", "b"] {
        produce().env("POD", pod).succeeds();
        klamm(&format!("txn describe {id}-{pod}")).succeeds();
    }
    produce().fails(2, "line 3: transactional.id: ${env:POD}: there is no such variable");
    produce().env("POD", "").fails(2, "${env:POD} is empty");
    produce().arg("-Xconfig.providers=").env("POD", "c").fails(2, "not in config.providers");
    assert_eq!(read(&topic), "x\nx\n");
}

#[test]
fn a_placeholder_without_a_value_does_not_fall_back_on_the_default_broker() {
    let file = file_with(format!("{ENV_PROVIDER}bootstrap.servers=${{env:BROKERS}}"));
    offline("config -F").arg(&file).fails(2, "${env:BROKERS}: there is no such variable");
}

#[test]
fn resolved_values_are_shown_unless_they_are_secret() {
    let login = "PlainLoginModule required username='${env:POD}' password='${env:PASSWORD}';";
    let file = file_with(format!("{ENV_PROVIDER}client.id=${{env:POD}}\nsasl.jaas.config={login}"));
    let config = offline("config -vv -J -F").arg(&file).env("POD", "pod-7");
    let shown = config.env("PASSWORD", "hunter2").succeeds();
    let value = |name| shown.json().iter().find(|it| it["name"] == name).unwrap()["value"].clone();
    assert_eq!(
        ["client.id", "sasl.username", "sasl.password"].map(value),
        ["pod-7", "pod-7", "[hidden]"]
    );
    assert!(!shown.text().contains("hunter2") && !shown.stderr.contains("hunter2"));
    assert!(!shown.stderr.contains("config.providers"), "{}", shown.stderr);
}

#[test]
fn a_file_that_is_shared_with_java_producers_and_consumers_works() {
    let file = file_with(
        "partition.assignment.strategy=org.apache.kafka.clients.consumer.StickyAssignor
         auto.offset.reset=by_duration:PT1H\npartitioner.class=com.acme.ByRegion",
    );
    let topic = topic(1);
    klamm(&format!("produce {topic}")).input("x\n").succeeds();
    klamm("topic list -F").arg(&file).succeeds();
    let consume = klamm(&format!("consume {topic} -e -g {} -F", unique("group")));
    assert_eq!(consume.arg(&file).succeeds().text(), "x\n");
    let produce = klamm(&format!("produce {topic} -F")).arg(&file);
    produce.input("y\n").fails(2, "line 3: klamm cannot honour partitioner.class");
}

//! `doctor` on a cluster that it cannot use: the step that fails, and the setting to change.

use klamm_fixtures::{Listener, Mechanism, Proxy, User};
use protocol_tests::Kafka;
use serde_json::{Value, json};
use tokio::net::TcpSocket;

use crate::doctor::finding;
use crate::harness::{Ended, KAFKA, offline, unique};
use crate::records::file_with;
use crate::staging::block_on;

fn doctor(file: &str, words: &str) -> Ended {
    let file = file_with(file);
    offline(&format!("doctor -J {words} -F")).arg(&file).run()
}

fn file_for(listener: Listener) -> String {
    let security = Kafka::with_authorizer().sandbox.security().unwrap();
    security.client_properties(listener, Mechanism::ScramSha512, User::ADMIN)
}

/// The setting must be the first that is named, in the JSON and in the text.
#[track_caller]
fn assert_blames(found: Ended, check: &str, step: &str, setting: &str) -> Value {
    let finding = finding(&found.exited(1), check);
    assert_eq!([&finding["failed_step"], &finding["settings"][0]], [step, setting], "{finding}");
    assert!(finding["details"].to_string().contains(setting), "{finding}");
    finding
}

#[test]
fn a_name_that_does_not_resolve_blames_the_bootstrap_address() {
    let found = doctor("\nbootstrap.servers=kafka.invalid:9092", "");
    let finding = assert_blames(found, "bootstrap", "name", "bootstrap.servers");
    assert!(finding["details"].to_string().contains("line 2"), "{finding}");
}

#[test]
fn a_closed_port_blames_the_bootstrap_address() {
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let both = format!("bootstrap.servers={},{}", closed.local_addr().unwrap(), KAFKA.bootstrap());
    let found = doctor(&both, &unique("topic")).exited(1).json();
    assert_eq!([&found[0]["failed_step"], &found[0]["settings"][0]], ["TCP", "bootstrap.servers"]);
    assert_eq!(found[1]["level"], "ok");
}

#[test]
fn each_failure_of_tls_blames_its_own_setting() {
    let kafka = Kafka::with_authorizer();
    let security = kafka.sandbox.security().unwrap();
    let other_ca = format!("-X ssl.ca.location={}", security.unrelated_ca_certificate().display());
    let mutual = format!("-b {}", security.bootstrap(Listener::MutualTls));
    for (listener, flags, setting) in [
        (Listener::Ssl, &*other_ca, "ssl.truststore.location"),
        (Listener::WrongHostName, "", "bootstrap.servers"),
        (Listener::Ssl, &mutual, "ssl.keystore.location"),
        (Listener::Ssl, &format!("-b {}", kafka.bootstrap()), "security.protocol"),
    ] {
        assert_blames(doctor(&file_for(listener), flags), "bootstrap", "TLS", setting);
    }
    let plain = doctor(&file_for(Listener::Ssl), "-X security.protocol=PLAINTEXT");
    assert_blames(plain, "bootstrap", "Kafka", "security.protocol");
}

#[test]
fn each_failure_of_sasl_blames_its_own_setting() {
    let file = file_for(Listener::SaslPlaintext);
    let no_sasl = format!("-b {}", Kafka::with_authorizer().bootstrap());
    for (flags, setting) in [
        ("-X sasl.password=hunter2", "sasl.password"),
        (&no_sasl, "security.protocol"),
        ("-X security.protocol=PLAINTEXT", "security.protocol"),
    ] {
        let finding = assert_blames(doctor(&file, flags), "bootstrap", "SASL", setting);
        assert!(!finding.to_string().contains("hunter2"));
    }

    let security = Kafka::with_authorizer().sandbox.security().unwrap();
    let proxy = block_on(Proxy::start(security.bootstrap(Listener::SaslPlaintext))).unwrap();
    let handshakes = proxy.on("SaslHandshake").always();
    let renamed = handshakes.rewrite_request(|request| request.set("Mechanism", "OTHER"));
    let found = doctor(&file, &format!("-b {}", proxy.bootstrap()));
    assert_blames(found, "bootstrap", "SASL", "sasl.mechanism");
    assert!(renamed.fired() > 0);
}

#[test]
fn an_advertised_name_that_does_not_resolve_blames_the_brokers_setting() {
    let proxy = block_on(Proxy::start(KAFKA.bootstrap())).unwrap();
    let metadata = proxy.on("Metadata").always();
    metadata.rewrite_reply(|body| body["Brokers[0].Host"] = "kafka.invalid".into());
    let found = doctor("", &format!("-b {}", proxy.bootstrap()));
    let finding = assert_blames(found, "broker", "name", "advertised.listeners");
    assert!(finding["summary"].to_string().contains("advertises kafka.invalid"), "{finding}");
}

#[test]
fn a_missing_acl_is_named_with_its_resource() {
    let kafka = Kafka::with_authorizer();
    let (topic, group, id) = (block_on(kafka.topic(1)), unique("group"), unique("tx"));
    let file = format!("{}\ntransactional.id={id}", kafka.restricted_properties());
    crate::access::secured(&format!("group seek {group} {topic} -o 0")).succeeds();
    let about = |level: &str| {
        let found =
            doctor(&file, &format!("{topic} -g {group}")).exited(i32::from(level == "problem"));
        let acls =
            found.json().into_iter().filter(|it| it["check"] == "acl" && it["level"] == level);
        Vec::from_iter(acls)
    };
    let problems = about("problem");
    let resources = Value::from_iter(problems.iter().map(|it| json!([it["resource"], it["name"]])));
    assert_eq!(resources, json!([["topic", topic], ["group", group], ["transactional-id", id]]));
    assert!(problems.iter().all(|it| it["failed_step"] == "ACL"), "{problems:?}");
    let grant = format!("--allow-principal User:{} --operation Read", User::WITHOUT_RIGHTS.name());
    assert!(problems[1]["details"].to_string().contains(&grant), "{problems:?}");

    block_on(kafka.add_acl(&format!("allow write topic {topic}")));
    block_on(kafka.add_acl(&format!("allow read group {group}")));
    block_on(kafka.add_acl(&format!("allow write transactional-id {id}")));
    // Whoever looks into a group need not be the user that it reads as.
    assert_eq!(about("note")[0]["operations"], json!(["Read"]));
}

#[test]
fn a_user_who_may_see_nothing_is_not_told_that_all_is_well() {
    let kafka = Kafka::start(klamm_fixtures::Sandbox::builder().security(true));
    block_on(kafka.topic(1));
    let found = doctor(&kafka.restricted_properties(), "").exited(1);
    assert_eq!(finding(&found, "acl")["failed_step"], "ACL");
}

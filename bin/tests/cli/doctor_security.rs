use klamm_fixtures::{Listener, Mechanism, Sandbox, User};
use serde_json::json;

use crate::doctor::finding;
use crate::harness::{klamm, offline, topic, unique};
use crate::staging::{begin, end};

#[test]
fn each_step_of_a_secure_connection_is_told_apart() {
    let kafka = Sandbox::builder().security(true).start().unwrap();
    let security = kafka.security().unwrap();
    let file = kafka.broker(1).unwrap().log_dir().with_file_name("client.properties");
    let doctor = |listener, flags: &str| {
        let properties = security.client_properties(listener, Mechanism::ScramSha512, User::ADMIN);
        std::fs::write(&file, properties).unwrap();
        offline(&format!("doctor -J {flags} -F")).arg(&file).run()
    };
    let healthy = doctor(Listener::SaslSsl, "").exited(0);
    let steps = json!(["name", "TCP", "TLS", "Kafka", "SASL"]);
    assert_eq!(finding(&healthy, "broker")["passed_steps"], steps);

    for (listener, flags, step) in [
        (Listener::ExpiredCertificate, "", "TLS"),
        (Listener::WrongHostName, "", "TLS"),
        (Listener::Ssl, "-X security.protocol=PLAINTEXT", "Kafka"),
        (Listener::SaslSsl, "-X sasl.password=not-the-secret", "SASL"),
    ] {
        let found = doctor(listener, flags).exited(1);
        assert_eq!(finding(&found, "bootstrap")["failed_step"], step, "{}", found.text());
        assert!(!found.text().contains("not-the-secret"));
    }
}

#[test]
fn a_printed_command_holds_no_secret() {
    let topic = topic(1);
    let tx = begin(&topic, &unique("tx"), &["open"]);
    let flags = "--patience 0s -X sasl.password=hunter2 -X sasl.pasword=hunter2";
    let found = klamm(&format!("doctor {topic} {flags}")).run().exited(1);
    assert!(found.text().contains("Add your -X sasl.password"), "{}", found.text());
    assert!(!found.text().contains("hunter2") && !found.stderr.contains("hunter2"));
    end(&topic, tx, false);
}

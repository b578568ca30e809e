use klamm::Record;
use klamm_fixtures::{Listener, Mechanism, Sandbox, User};
use protocol_tests::Kafka;
use serde_json::json;

use crate::doctor::finding;
use crate::harness::{klamm, offline, topic, unique};
use crate::staging::{begin, block_on, end};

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

#[test]
fn a_transaction_whose_id_is_hidden_is_not_said_to_hang_and_is_aborted_only_by_force() {
    let kafka = Kafka::with_authorizer();
    let (topic, _tx) = block_on(async {
        let (topic, client) = (kafka.topic(1).await, kafka.client().await);
        kafka.add_acl(&format!("allow read topic {topic}")).await;
        kafka.add_acl("allow alter cluster kafka-cluster").await;
        let producer = client.producer().transactional(unique("tx")).await.unwrap();
        let tx = producer.begin_owned().await.unwrap();
        // An old timestamp, as `pipe` keeps them, says nothing of the transaction's age.
        tx.send(Record::to(&topic).timestamp(1_000_000).value("live")).await.unwrap();
        (topic, tx)
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, kafka.restricted_properties()).unwrap();
    let klamm = |words: &str| offline(&format!("{words} {topic} -J -F")).arg(file.path());

    let long = finding(&klamm("doctor --patience 300ms").run().exited(1), "long_transaction");
    assert!(long["command"].is_null() && long["transactional_id"].is_null(), "{long}");
    assert!((300..600_000).contains(&long["age_ms"].as_u64().unwrap()), "{long}");
    klamm("txn abort --yes").fails(1, "may be hidden");
    klamm("txn abort --yes --force").fails(2, "--offset");
    assert_eq!(klamm("count").succeeds().json()[0]["open"], 1);

    klamm("txn abort --yes --force -p 0 -o 0").succeeds();
    assert_eq!(klamm("count").succeeds().json()[0]["aborted"], 1);
}

//! One file, unchanged, for klamm and for the client that it was written for. One test runs `kcat`.

use std::path::Path;
use std::process::Command;

use klamm::{Properties, Record};
use klamm_fixtures::{Listener, User};
use protocol_tests::within;

use crate::support::{Folder, kafka, patient, run, security};

/// A new topic, with a record that was written under the file's settings.
async fn written_with(file: &Path) -> String {
    let (topic, properties) = (kafka().topic(1).await, Properties::from_file(file).unwrap());
    assert_eq!(properties.warnings(), [""; 0]);
    let client = patient().properties(&properties).unwrap().connect().await.unwrap();
    let producer = client.producer().build().unwrap();
    within(producer.send(Record::to(&topic).value("hello"))).await.unwrap();
    topic
}

#[tokio::test]
async fn a_file_for_apaches_console_consumer() {
    let (security, folder) = (security(), Folder::new());
    let (bootstrap, store_password) =
        (security.bootstrap(Listener::SaslSsl), security.store_password());
    let text = format!(
        r#"# Production
bootstrap.servers = SASL_SSL://{bootstrap}
security.protocol : SASL_SSL
ssl.truststore.location={}
ssl.truststore.password={store_password}
ssl.keystore.location={}
ssl.keystore.type=PKCS12
ssl.keystore.password={store_password}
sasl.mechanism=SCRAM-SHA-512
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
    username='{}' \
    password="{}";
client.dns.lookup=use_all_dns_ips
schema.registry.url=http://127.0.0.1:8081
"#,
        security.trust_store().display(),
        security.key_store().display(),
        User::ADMIN.name(),
        User::ADMIN.password(),
    );
    let file = folder.write("client.properties", text.replace('\n', "\r\n"));
    let topic = written_with(&file).await;

    let mut consumer = kafka().sandbox.tool("org.apache.kafka.tools.consumer.ConsoleConsumer");
    consumer.args(["--bootstrap-server", bootstrap, "--topic", &topic, "--from-beginning"]);
    consumer.args(["--max-messages", "1", "--timeout-ms", "100000", "--consumer.config"]).arg(file);
    assert_eq!(run(&mut consumer).lines().last(), Some("hello"));
}

#[tokio::test]
async fn a_file_for_kcat() {
    let (security, folder) = (security(), Folder::new());
    // Only a reader that takes the backslash as it stands opens this key.
    let (key, password) = (folder.0.join("client.key"), r"a\tb=;# c");
    let mut encrypt = Command::new("openssl");
    encrypt.args(["pkcs8", "-topk8", "-passout", &format!("pass:{password}"), "-in"]);
    run(encrypt.arg(security.client_key()).arg("-out").arg(&key));
    // PLAIN, because Kafka 4 refuses the SCRAM of Debian's librdkafka 2.0.
    let text = format!(
        "metadata.broker.list={}\nsecurity.protocol=sasl_ssl\nssl.ca.location={}\n\
         ssl.certificate.location={}\nssl.key.location={}\nssl.key.password={password}\n\
         sasl.mechanisms=PLAIN\nsasl.username={}\nsasl.password={}\n\
         fetch.wait.max.ms=50\nsocket.keepalive.enable=true\ntopic.auto.offset.reset=smallest\n",
        security.bootstrap(Listener::SaslSsl),
        security.ca_certificate().display(),
        security.client_certificate().display(),
        key.display(),
        User::ADMIN.name(),
        User::ADMIN.password(),
    );
    let file = folder.write("kcat.conf", text);
    let topic = written_with(&file).await;

    let mut kcat = klamm_fixtures::kcat().unwrap();
    kcat.arg("-F").arg(file).args(["-C", "-e", "-m", "60", "-t", &topic]);
    assert_eq!(run(&mut kcat), "hello\n");
}

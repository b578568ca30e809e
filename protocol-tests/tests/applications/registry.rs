//! The registry's client: its logins, its cache, and outages.

use std::process::Command;
use std::time::Duration;

use klamm::schema::{Avro, Schema, SchemaCodec, SchemaFormat, SchemaRegistry};
use klamm::service::{Context, Failure, Input, Store, Worker};
use klamm::{BoxError, ConsumedRecord, ErrorKind, Handler, Offset, Output, Properties, Record};
use protocol_tests::{Kafka, eventually, on_kafka, unique};

use crate::gateway::Gateway;
use crate::support::{folder, read, registry, run, send};

on_kafka!(
    logins_take_confluents_settings,
    tls_checks_the_server_and_presents_a_certificate,
    a_schema_is_asked_for_once_also_by_its_guid,
    a_service_waits_out_an_outage_and_only_bad_records_become_dead_letters,
    a_handler_waits_out_an_outage_and_only_bad_records_become_dead_letters,
);

fn longs() -> SchemaCodec<Avro> {
    let text = r#"{"type": "record", "name": "Count", "fields": [{"name": "n", "type": "long"}]}"#;
    registry().avro().schema(Schema::new(SchemaFormat::Avro, text)).register(true)
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Count {
    n: i64,
}

fn with_settings(text: &str) -> SchemaRegistry {
    let properties = Properties::parse(text).unwrap();
    assert_eq!(properties.warnings(), [""; 0]);
    SchemaRegistry::from_properties(&properties).unwrap()
}

async fn logins_take_confluents_settings(_: &Kafka) {
    let gateway = Gateway::start(None);
    let url = format!("schema.registry.url={}\n", gateway.url);
    let (basic, bearer) = ("Basic YW5uOnBAc3M=", "Bearer t0ken");
    for (login, settings) in [
        (basic, url.replace("//", "//ann:p%40ss@")),
        (
            basic,
            format!("{url}basic.auth.credentials.source=USER_INFO\nbasic.auth.user.info=ann:p@ss"),
        ),
        (basic, format!("{url}schema.registry.basic.auth.user.info=ann:p@ss")),
        (
            basic,
            format!(
                "{url}basic.auth.credentials.source=SASL_INHERIT\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=ann\nsasl.password=p@ss"
            ),
        ),
        (
            bearer,
            format!("{url}bearer.auth.credentials.source=STATIC_TOKEN\nbearer.auth.token=t0ken"),
        ),
        (
            bearer,
            format!(
                "schema.registry.url=http://127.0.0.1:1,{}\nbearer.auth.token=t0ken",
                gateway.url
            ),
        ),
    ] {
        gateway.state().login = Some(login);
        with_settings(&settings).subjects().await.expect(&settings);
        gateway.state().login = Some("another");
        let error = with_settings(&settings).subjects().await.unwrap_err();
        let text = format!("{error} {error:?}");
        assert!(text.contains("401") && text.contains("basic.auth.user.info"), "{text}");
        assert!(["p@ss", "p%40ss", "t0ken"].iter().all(|secret| !text.contains(secret)), "{text}");
    }
}

async fn tls_checks_the_server_and_presents_a_certificate(_: &Kafka) {
    let folder = folder("certificates");
    for name in ["server", "client"] {
        let words = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key \
             -out {name}.pem -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        );
        run(Command::new("openssl").args(words.split(' ')).current_dir(&folder));
    }
    let words =
        "pkcs12 -export -in client.pem -inkey client.key -out client.p12 -passout pass:secret";
    run(Command::new("openssl").args(words.split(' ')).current_dir(&folder));
    let (url, folder) = (Gateway::start(Some(&folder)).url, folder.display());
    let ask = async |settings: &[&str]| {
        let lines = settings
            .iter()
            .map(|line| format!("schema.registry.ssl.{line}\n").replace('~', &folder.to_string()));
        let text = format!(
            "schema.registry.url={url}\ndefault.api.timeout.ms=1\n{}",
            String::from_iter(lines)
        );
        with_settings(&text).subjects().await
    };
    let (trust, pem) = (
        "ca.location=~/server.pem",
        ["certificate.location=~/client.pem", "key.location=~/client.key"],
    );
    ask(&[trust, pem[0], pem[1]]).await.unwrap();
    ask(&[
        "truststore.location=~/server.pem",
        "truststore.type=PEM",
        "keystore.location=~/client.p12",
        "keystore.password=secret",
    ])
    .await
    .unwrap();
    assert_eq!(ask(&[trust]).await.unwrap_err().kind(), ErrorKind::SchemaRegistry);
    let untrusted = ask(&["ca.location=~/client.pem", pem[0], pem[1]]).await.unwrap_err();
    assert!(untrusted.to_string().contains("certificate"), "{untrusted}");
}

/// This registry has no GUIDs, so the gateway turns the question into one for the id.
async fn a_schema_is_asked_for_once_also_by_its_guid(kafka: &Kafka) {
    let (topic, gateway) = (kafka.topic(1).await, Gateway::start(None));
    let framed = Record::to(&topic).encode(&longs(), &Count { n: 1 }).await.unwrap();
    let id = u32::from_be_bytes(framed.get_value().unwrap()[1..5].try_into().unwrap());
    gateway.state().rewrite =
        Some(("guids/01010101-0101-0101-0101-010101010101".into(), format!("ids/{id}")));
    let by_guid = Record::to(&topic).header("__value_schema_id", vec![1; 17]).value(vec![2]);
    send(kafka, vec![[framed, by_guid]; 50].concat()).await;
    let (codec, mut decoding) =
        (SchemaRegistry::new(&gateway.url).unwrap().avro(), tokio::task::JoinSet::new());
    for (record, codec) in read(kafka, &topic).await.into_iter().zip(std::iter::repeat(codec)) {
        decoding.spawn(async move { record.decode::<Count>(&codec).await.unwrap().unwrap().n });
    }
    assert_eq!(decoding.join_all().await, [1; 100]);
    assert_eq!(gateway.state().requests, 2);
}

/// Writes each count as text. As a worker it writes their sum so far, which it keeps as Avro.
struct Adder {
    output: String,
    reading: SchemaCodec<Avro>,
}

impl Worker for Adder {
    async fn handle(&self, record: &Input, context: &mut Context) -> Result<(), Failure> {
        let count: Option<Count> =
            record.decode(&self.reading).await.map_err(Failure::permanent)?;
        let before: Option<Count> = context.state().get_with(&self.reading, "sum").await?;
        let n = count.into_iter().chain(before).map(|it| it.n).sum();
        context.state().put_with(&longs(), "sum", &Count { n }).await?;
        context.send(Record::to(&self.output).value(n.to_string()));
        Ok(())
    }
}

impl Handler for Adder {
    async fn handle(
        &mut self,
        record: ConsumedRecord<'_>,
        output: &mut Output,
    ) -> Result<(), BoxError> {
        let count: Count = record.decode(&self.reading).await?.ok_or("null")?;
        output.push(Record::to(&self.output).value(count.n.to_string()));
        Ok(())
    }
}

/// The input is 1, nonsense and 2, and the registry is down.
async fn outage(kafka: &Kafka) -> (Gateway, Adder, [String; 3]) {
    let topics = [kafka.topic(1).await, kafka.topic(1).await, kafka.topic(1).await];
    let count = async |n| Record::to(&topics[0]).encode(&longs(), &Count { n }).await.unwrap();
    send(kafka, [count(1).await, Record::to(&topics[0]).value("nonsense"), count(2).await]).await;
    let gateway = Gateway::start(None);
    gateway.state().is_down = true;
    let reading = SchemaRegistry::new(&gateway.url).unwrap().avro();
    (gateway, Adder { output: topics[1].clone(), reading }, topics)
}

async fn a_service_waits_out_an_outage_and_only_bad_records_become_dead_letters(kafka: &Kafka) {
    let (gateway, adder, [input, output, failed]) = outage(kafka).await;
    let service = kafka.client().await.service(unique("group"), unique("id")).attempts(1);
    let service = service.state(Store::in_memory("sums")).dead_letter_topic(&failed);
    let service = service.subscribe([input]).await.unwrap();
    let (health, running) = (service.health(), tokio::spawn(service.run(adder)));
    eventually("it has asked three times", async || gateway.state().requests >= 3).await;
    let report = health.report();
    assert!(!report.is_ready && report.is_connected && report.assigned == 1, "{report:?}");

    gateway.state().is_down = false;
    eventually("it is ready", async || health.report().is_ready).await;
    eventually("all is handled", async || kafka.committed_values(&output).await.len() == 2).await;
    assert_eq!(kafka.committed_values(&output).await, ["1", "3"]);
    assert_eq!(kafka.committed_values(&failed).await, ["nonsense"]);
    running.abort();
}

async fn a_handler_waits_out_an_outage_and_only_bad_records_become_dead_letters(kafka: &Kafka) {
    let (gateway, adder, [input, output, failed]) = outage(kafka).await;
    let processor = kafka.client().await.processor(unique("group"), unique("id"));
    let processor =
        processor.handler_backoff(Duration::ZERO, Duration::ZERO).dead_letter_topic(&failed);
    let processor =
        processor.consumer(|it| it.stop_at(Offset::End)).subscribe([input]).await.unwrap();
    let running = tokio::spawn(processor.run(adder));
    eventually("it has asked more often than it has attempts", async || {
        gateway.state().requests >= 5
    })
    .await;
    gateway.state().is_down = false;
    running.await.unwrap().unwrap();
    assert_eq!(kafka.committed_values(&output).await, ["1", "2"]);
    assert_eq!(kafka.committed_values(&failed).await, ["nonsense"]);
}

#[tokio::test]
async fn a_registration_that_loses_a_race_finds_its_schema_and_a_true_conflict_is_an_error() {
    let (gateway, subject) = (Gateway::start(None), unique("subject"));
    let (client, schema) =
        (SchemaRegistry::new(&gateway.url).unwrap(), |text| Schema::new(SchemaFormat::Avro, text));
    gateway.state().loses_race = true;
    let id = client.register(&subject, &schema(r#""long""#)).await.unwrap();
    assert!(!gateway.state().loses_race);
    assert_eq!(registry().register(&subject, &schema(r#""long""#)).await.unwrap(), id);

    gateway.state().loses_race = true;
    let error = client.register(&subject, &schema("no schema")).await.unwrap_err();
    assert!(error.to_string().contains("409"), "{error}");
}

//! What properties make a client do, and the page that lists them.

use klamm::{Client, ErrorKind, Properties, Record, Setting};
use protocol_tests::{unique, within};
use tracing_subscriber::util::SubscriberInitExt;

use crate::secrets::Printed;
use crate::support::{assert_says, kafka, patient};

#[tokio::test]
async fn weaker_acks_alone_warn_and_leave_the_producer_untracked() {
    let (topic, properties) = (kafka().topic(1).await, Properties::parse("acks=1").unwrap());
    let [warning] = &properties.warnings()[..] else { panic!("one warning is due") };
    assert!(warning.contains("acks") && warning.contains("enable.idempotence"), "{warning}");
    let client = patient().bootstrap(kafka().bootstrap()).properties(&properties).unwrap();
    let client = client.connect().await.unwrap();
    client.producer().build().unwrap().send(Record::to(&topic).value("x")).await.unwrap();
    assert!(client.admin().describe_producers((&topic, 0)).await.unwrap().is_empty());

    let error = client.producer().transactional("t").await.unwrap_err();
    assert_says(&error, ErrorKind::Config, "enable.idempotence");
}

#[test]
fn weaker_acks_with_idempotence_are_refused_before_any_connection() {
    let properties = Properties::parse("enable.idempotence=true\nacks=1").unwrap();
    let error = Client::builder().properties(&properties).unwrap_err();
    assert_says(&error, ErrorKind::Config, "enable.idempotence=true needs acks=all");
    assert_says(&error, ErrorKind::Config, "line 2");
}

#[tokio::test]
async fn producers_and_consumers_start_from_the_properties() {
    let (topic, group) = (kafka().topic(1).await, unique("group"));
    kafka().write(&topic, 0, ["a", "b"]).await;
    let text = format!("group.id={group}\nmax.poll.records=1\nmessage.max.bytes=100");
    let client = patient().bootstrap(kafka().bootstrap());
    let client = client.properties(&Properties::parse(text).unwrap()).unwrap().build().unwrap();

    let producer = client.producer().build().unwrap();
    let error = producer.send(Record::to(&topic).value("x".repeat(200))).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::RecordTooLarge);
    let mut consumer = client.consumer().subscribe([&topic]).await.unwrap();
    assert_eq!(within(consumer.next()).await.unwrap().unwrap().len(), 1);
    assert_eq!(client.admin().describe_group(&group).await.unwrap().members.len(), 1);
}

#[test]
fn the_log_names_a_setting_that_has_no_effect() {
    let printed = Printed::default();
    let log = tracing_subscriber::fmt().with_writer({
        let printed = printed.clone();
        move || printed.clone()
    });
    let _logging = log.finish().set_default();
    let properties = Properties::parse("linger.ms=1\nreconnect.backoff.ms=5").unwrap();
    let _ = Client::builder().properties(&properties).unwrap();
    let printed = String::from_utf8(printed.0.lock().unwrap().clone()).unwrap();
    assert!(printed.contains("line 2: reconnect.backoff.ms has no effect"), "{printed}");
    assert!(!printed.contains("linger.ms"), "{printed}");
}

#[test]
fn the_reference_lists_each_setting_as_the_code_has_it() {
    let row = |setting: &Setting| {
        let names = std::iter::once(setting.name()).chain(setting.aliases().iter().copied());
        let names: Vec<_> = names.map(|name| format!("`{name}`")).collect();
        let default =
            setting.default_value().map(|value| format!("`{value}` ")).unwrap_or_default();
        format!("| {} | {default}| {} |", names.join(", "), setting.description())
    };
    let (_, reference) =
        include_str!("../../../docs/settings.md").split_once("## Reference").unwrap();
    let listed: Vec<_> = reference.lines().filter(|line| line.starts_with("| `")).collect();
    for (index, setting) in Setting::all().iter().enumerate() {
        assert_eq!(listed.get(index), Some(&&*row(setting)));
    }
    assert_eq!(listed.len(), Setting::all().len());
}

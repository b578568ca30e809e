//! The library from threads with no async runtime.

use std::time::{Duration, Instant};

use klamm::admin::NewTopic;
use klamm::blocking::Wait;
use klamm::{Client, ErrorKind, Offset, Record, handler_fn};
use protocol_tests::{Kafka, PATIENCE, unique, value_text};

fn client_and_topics() -> klamm::Result<(Client, [String; 2])> {
    let client = Client::connect(Kafka::shared().bootstrap()).wait()?;
    let topics = [unique("topic"), unique("topic")];
    for topic in &topics {
        client.admin().create_topic(NewTopic::new(topic).partitions(1)).wait()?;
    }
    Ok((client, topics))
}

/// Makes no call that could drive the client.
fn idle_until(what: &str, holds: impl Fn() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn a_whole_pipeline_runs_with_no_runtime() -> klamm::Result<()> {
    let (client, [input, output]) = client_and_topics()?;
    client.producer().build()?.send(Record::to(&input).value("plain")).wait()?;
    let mut producer = client.producer().transactional(unique("id")).wait()?;
    for value in ["aborted", "dropped", "committed"] {
        let transaction = producer.begin().wait()?;
        transaction.send(Record::to(&input).value(value)).wait()?;
        match value {
            "aborted" => transaction.abort().wait()?,
            "committed" => transaction.commit().wait()?,
            _ => drop(transaction),
        }
    }
    producer.close().wait()?;

    let processor =
        client.processor(unique("group"), unique("id")).consumer(|it| it.stop_at(Offset::End));
    let topic = output.clone();
    let shout = handler_fn(move |record, output| {
        output.push(Record::to(&topic).value(value_text(record.value()).to_uppercase()));
        Ok(())
    });
    processor.subscribe([&input]).wait()?.run(shout).wait()?;

    let group = unique("group");
    let (mut consumer, mut values) =
        (client.consumer().group(&group).subscribe([&output]).wait()?, Vec::new());
    while values.len() < 2 {
        let records = consumer.next().wait()?.unwrap();
        values.extend(records.iter().map(|record| value_text(record.value())));
        records.ack();
    }
    assert_eq!(values, ["PLAIN", "COMMITTED"]);
    assert!(consumer.next().wait_timeout(Duration::from_millis(10))?.is_none());
    consumer.close().wait()?;
    assert_eq!(client.admin().group_offsets(&group).wait()?.len(), 1);
    Ok(())
}

#[test]
fn batches_and_heartbeats_go_on_between_calls() -> klamm::Result<()> {
    let (client, [topic, _]) = client_and_topics()?;
    let producer = client.producer().build()?;
    let _delivery = producer.enqueue(Record::to(&topic).value("tea")).wait()?;
    idle_until("the batch is acknowledged", || client.metrics().records_produced == 1);

    let consumer =
        client.consumer().group(unique("group")).heartbeat_interval(Duration::from_millis(50));
    let mut consumer = consumer.subscribe([&topic]).wait()?;
    let records = consumer.next().wait()?;
    let before = client.metrics().request_latency.count;
    idle_until("ten heartbeats are answered", || {
        client.metrics().request_latency.count > before + 10
    });
    // Away from the client's thread, and with no call to close them.
    drop((records, consumer, producer, client));
    Ok(())
}

#[tokio::test]
async fn a_call_from_async_code_is_refused() {
    let client = Kafka::shared().client().await;
    let error = client.admin().list_topics().wait().unwrap_err();
    assert!(error.kind() == ErrorKind::Config && error.to_string().contains(".await"), "{error}");
}

//! A Kafka transaction ends at the database, and what can be done about that.

use klamm::admin::NewTopic;
use klamm::{Client, ErrorCode, Offset, Record, handler_fn};
use protocol_tests::{Kafka, on_kafka, under_both_transaction_protocols, unique};
use rusqlite::Connection;

use crate::pipeline::Pipeline;

#[allow(dead_code, unreachable_pub, reason = "it is also a program")]
#[path = "../../../client/examples/database_deduplication.rs"]
mod deduplication_example;
#[allow(dead_code, unreachable_pub, reason = "it is also a program")]
#[path = "../../../client/examples/database_offsets.rs"]
mod offsets_example;

under_both_transaction_protocols!(
    a_second_attempt_inserts_a_second_row,
    a_unique_record_id_keeps_it_to_one_row
);
on_kafka!(
    the_deduplication_example_survives_a_rewind,
    the_offsets_example_resumes_from_the_database
);

/// Connections with the same name share one database, for as long as any is open.
fn open(name: &str) -> Connection {
    Connection::open(format!("file:{name}?mode=memory&cache=shared")).unwrap()
}

fn column(database: &Connection, query: &str) -> Vec<String> {
    database
        .prepare(query)
        .unwrap()
        .query_map((), |row| row.get(0))
        .unwrap()
        .map(Result::unwrap)
        .collect()
}

/// The rows after a handler that inserts one and then fails on its first attempt.
async fn insert_and_fail_once(kafka: &Kafka, topic: &str, constraint: &str) -> Vec<String> {
    let (client, mut database, mut attempts) = (kafka.client().await, open(&unique("database")), 0);
    client.admin().create_topic(NewTopic::new(topic).partitions(1)).await.unwrap();
    kafka.write(topic, 0, ["payment"]).await;
    database.execute(&format!("CREATE TABLE rows (source TEXT {constraint})"), ()).unwrap();

    let (writer, count) = (&mut database, &mut attempts);
    let handler = handler_fn(move |record, _| {
        writer.execute("INSERT OR IGNORE INTO rows VALUES (?)", [record.id()])?;
        *count += 1;
        if *count == 1 { Err("after the insert".into()) } else { Ok(()) }
    });
    let processor = client
        .processor(unique("group"), unique("tx"))
        .consumer(|consumer| consumer.stop_at(Offset::End));
    processor.subscribe([topic]).await.unwrap().run(handler).await.unwrap();
    assert_eq!(attempts, 2);
    column(&database, "SELECT source FROM rows")
}

async fn a_second_attempt_inserts_a_second_row(kafka: &Kafka) {
    assert_eq!(insert_and_fail_once(kafka, "db.naive", "").await, ["db.naive-0-0"; 2]);
}

async fn a_unique_record_id_keeps_it_to_one_row(kafka: &Kafka) {
    assert_eq!(insert_and_fail_once(kafka, "db.idempotent", "UNIQUE").await, ["db.idempotent-0-0"]);
}

async fn the_deduplication_example_survives_a_rewind(kafka: &Kafka) {
    let (proxy, pipeline, name) =
        (kafka.proxy().await, Pipeline::with_input(kafka, ["a", "b"]).await, unique("database"));
    let (client, database) = (Client::connect(proxy.bootstrap()).await.unwrap(), open(&name));
    let refused = proxy.on("TxnOffsetCommit").refuse(ErrorCode::ILLEGAL_GENERATION);
    deduplication_example::run(&client, &pipeline.input, &pipeline.output, open(&name))
        .await
        .unwrap();

    let ids = [0, 1].map(|offset| format!("{}-0-{offset}", pipeline.input));
    assert_eq!((refused.fired(), kafka.all_values(&pipeline.output).await.len()), (1, 4));
    assert_eq!(column(&database, "SELECT source FROM payments ORDER BY source"), ids);
    assert_eq!(pipeline.visible().await, ids);
}

async fn the_offsets_example_resumes_from_the_database(kafka: &Kafka) {
    let (client, topic, name) = (kafka.client().await, kafka.topic(3).await, unique("database"));
    let (producer, database) = (client.producer().build().unwrap(), open(&name));
    for keys in [["a", "b", "a"], ["b", "c", "a"]] {
        for key in keys {
            producer.send(Record::to(&topic).key(key)).await.unwrap();
        }
        offsets_example::run(&client, &topic, open(&name)).await.unwrap();
    }
    assert_eq!(
        column(&database, "SELECT CAST(key AS TEXT) || count FROM counts ORDER BY key"),
        ["a3", "b2", "c1"]
    );
    assert_eq!(client.metrics().records_consumed, 6, "the second run did not seek");
    assert!(client.admin().group_offsets(&format!("{topic}-counter")).await.unwrap().is_empty());
}

//! State in memory, kept exact through rewinds and restarts.

use std::collections::BTreeMap;

use klamm::{Client, ErrorCode, Isolation, Record};
use protocol_tests::{Kafka, under_both_transaction_protocols, value_text};

#[allow(dead_code, unreachable_pub, reason = "it is also a program")]
#[path = "../../../client/examples/running_counts.rs"]
mod counts_example;

under_both_transaction_protocols!(the_counts_example_survives_rewinds_and_a_restart);

async fn the_counts_example_survives_rewinds_and_a_restart(kafka: &Kafka) {
    let (proxy, input, output) = (kafka.proxy().await, kafka.topic(3).await, kafka.topic(3).await);
    let client = Client::connect(proxy.bootstrap()).await.unwrap();
    let producer = client.producer().build().unwrap();
    for keys in [["a", "b", "a"], ["b", "c", "a"]] {
        for key in keys {
            producer.send(Record::to(&input).key(key)).await.unwrap();
        }
        let refused = proxy.on("TxnOffsetCommit").refuse(ErrorCode::ILLEGAL_GENERATION);
        counts_example::run(&client, &input, &output).await.unwrap();
        assert_eq!(refused.fired(), 1);
    }
    let written = kafka.read(&output, Isolation::ReadCommitted).await;
    let latest: BTreeMap<_, _> =
        written.iter().map(|count| (value_text(count.key()), value_text(count.value()))).collect();
    let latest: Vec<_> = latest.iter().map(|(key, count)| format!("{key}{count}")).collect();
    assert_eq!(latest, ["a3", "b2", "c1"]);
}

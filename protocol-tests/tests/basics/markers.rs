use std::time::Duration;

use klamm::{ErrorKind, Offset, Record, TopicPartition};
use protocol_tests::{Kafka, eventually, under_both_transaction_protocols, unique};

under_both_transaction_protocols!(
    markers_take_offsets_and_a_group_moves_over_them,
    a_record_that_is_still_buffered_at_an_abort_never_reaches_the_log,
    a_commit_does_not_wait_out_the_linger_time,
    the_requests_are_those_of_the_finalized_protocol,
);

const HOUR: Duration = Duration::from_secs(3_600);

async fn markers_take_offsets_and_a_group_moves_over_them(kafka: &Kafka) {
    let (client, topic) = (kafka.client().await, kafka.topic(1).await);
    let mut producer = client.producer().transactional(unique("tx")).await.unwrap();

    let tx = producer.begin().await.unwrap();
    for offset in 0..5 {
        assert_eq!(tx.send(Record::to(&topic).value("kept")).await.unwrap().offset(), Some(offset));
    }
    tx.commit().await.unwrap();
    eventually("the commit marker is written", async || kafka.end_offset(&topic, 0).await == 6)
        .await;
    assert_eq!(kafka.committed_values(&topic).await, ["kept"; 5]);

    let tx = producer.begin().await.unwrap();
    for offset in 6..9 {
        assert_eq!(tx.send(Record::to(&topic).value("void")).await.unwrap().offset(), Some(offset));
    }
    tx.abort().await.unwrap();
    eventually("the abort marker is written", async || kafka.end_offset(&topic, 0).await == 10)
        .await;
    assert_eq!(kafka.committed_values(&topic).await, ["kept"; 5]);
    assert_eq!(kafka.all_values(&topic).await, [&["kept"; 5][..], &["void"; 3]].concat());

    let group = unique("group");
    let mut member =
        client.consumer().group(&group).stop_at(Offset::End).subscribe([&topic]).await.unwrap();
    let mut count = 0;
    while let Some(records) = member.next().await.unwrap() {
        count += records.len();
    }
    member.commit_acknowledged().await.unwrap();
    assert_eq!((count, kafka.committed_offset(&group, &topic, 0).await), (5, Some(10)));
    assert_eq!(member.lag(), [(TopicPartition::new(&topic, 0), 0)].into());
    member.close().await.unwrap();
}

async fn a_record_that_is_still_buffered_at_an_abort_never_reaches_the_log(kafka: &Kafka) {
    let (client, topic) = (kafka.client().await, kafka.topic(1).await);
    let producer = client.producer().linger(HOUR).delivery_timeout(2 * HOUR);
    let mut producer = producer.transactional(unique("tx")).await.unwrap();

    let tx = producer.begin().await.unwrap();
    let delivery = tx.enqueue(Record::to(&topic).value("buffered")).await.unwrap();
    tx.abort().await.unwrap();
    let error = delivery.await.unwrap_err();
    assert_eq!((error.kind(), error.maybe_written()), (ErrorKind::TransactionAborted, false));
    assert!(error.to_string().contains("transaction aborted"));

    let tx = producer.begin().await.unwrap();
    tx.enqueue(Record::to(&topic).value("next")).await.unwrap();
    tx.commit().await.unwrap();
    assert_eq!(kafka.all_values(&topic).await, ["next"]);
}

async fn a_commit_does_not_wait_out_the_linger_time(kafka: &Kafka) {
    let (client, topic) = (kafka.client().await, kafka.topic(3).await);
    let producer = client.producer().linger(HOUR).delivery_timeout(2 * HOUR);
    let mut producer = producer.transactional(unique("tx")).await.unwrap();
    for _ in 0..3 {
        let tx = producer.begin().await.unwrap();
        for partition in 0..3 {
            tx.enqueue(Record::to(&topic).partition(partition).value("x")).await.unwrap();
        }
        tx.commit().await.unwrap();
    }
    assert_eq!(kafka.committed_values(&topic).await.len(), 9);
}

async fn the_requests_are_those_of_the_finalized_protocol(kafka: &Kafka) {
    let (proxy, topic) = (kafka.proxy().await, kafka.topic(1).await);
    let client = klamm::Client::connect(proxy.bootstrap()).await.unwrap();
    let mut producer = client.producer().transactional(unique("tx")).await.unwrap();
    let mut tx = producer.begin().await.unwrap();
    tx.enqueue(Record::to(&topic).value("x")).await.unwrap();
    tx.add_offsets(klamm::GroupIdentity::outside(unique("group")), [((&topic, 0), 1)]);
    tx.commit().await.unwrap();

    let apis = ["AddPartitionsToTxn", "Produce", "AddOffsetsToTxn", "TxnOffsetCommit", "EndTxn"];
    let versions = apis.map(|api| {
        proxy.exchanges_of(api).first().map(|exchange| exchange.request().frame().version())
    });
    match kafka.transaction_protocol {
        Some(1) => assert_eq!(versions, [Some(3), Some(11), Some(4), Some(4), Some(4)]),
        _ => {
            // Version 6 of TxnOffsetCommit names topics by id, and not every release has it.
            let exchanges = proxy.exchanges_of("ApiVersions");
            let offered = &exchanges[0].reply().unwrap().body()["ApiKeys"];
            let key = klamm::wire::Api::from_name("TxnOffsetCommit").unwrap().key();
            let mut offered = offered.as_array().unwrap().iter();
            let offered = offered.find(|api| api["ApiKey"].as_int() == Some(key.into())).unwrap();
            let newest = offered["MaxVersion"].as_int().unwrap().min(6) as i16;
            assert_eq!(versions, [None, Some(12), None, Some(newest), Some(5)]);
        }
    }
}

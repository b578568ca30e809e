use std::time::Duration;

use klamm::{Client, ErrorCode, ErrorKind, Record, TopicPartition};
use protocol_tests::{
    Kafka, eventually, on_kafka, under_both_transaction_protocols, unique, within,
};

under_both_transaction_protocols!(
    an_open_transaction_is_seen_by_its_leader_and_its_coordinator,
    fencing_aborts_a_transaction_and_stops_its_producer,
    a_transaction_that_may_still_commit_gets_no_marker,
);
on_kafka!(
    fencing_an_unknown_id_does_not_create_it,
    a_transaction_that_ends_while_it_is_looked_at_does_not_hang,
);

async fn an_open_transaction_is_seen_by_its_leader_and_its_coordinator(kafka: &Kafka) {
    let (client, topic, id) = (kafka.client().await, kafka.topic(1).await, unique("tx"));
    let (admin, partition) = (client.admin(), TopicPartition::new(&topic, 0));
    kafka.write(&topic, 0, ["before"]).await;
    let producer = client.producer().transaction_timeout(Duration::from_secs(200));
    let mut producer = producer.transactional(&id).await.unwrap();
    let tx = producer.begin().await.unwrap();
    tx.send(Record::to(&topic).value("open")).await.unwrap();

    let known = admin.describe_transaction(&id).await.unwrap();
    assert_eq!((&*known.state, known.timeout.as_secs()), ("Ongoing", 200));
    assert_eq!(known.partitions, std::slice::from_ref(&partition));
    let listed = admin.list_transactions().await.unwrap().into_iter().find(|it| it.id == id);
    assert_eq!(listed.unwrap().producer_id, known.producer_id);

    let [open] = &admin.open_transactions(&partition).await.unwrap()[..] else { panic!() };
    assert_eq!((open.first_offset, open.hanging, open.producer.epoch), (1, false, known.epoch));
    assert_eq!(open.owner, Some(known));
    let marks = admin.watermarks([&partition]).await.unwrap()[&partition];
    assert_eq!((marks.start, marks.last_stable, marks.high), (0, 1, 2));
}

async fn fencing_aborts_a_transaction_and_stops_its_producer(kafka: &Kafka) {
    let (client, topic, id) = (kafka.client().await, kafka.topic(1).await, unique("tx"));
    let mut producer = client.producer().transactional(&id).await.unwrap();
    let tx = producer.begin().await.unwrap();
    tx.send(Record::to(&topic).value("open")).await.unwrap();

    client.admin().fence_producer(&id).await.unwrap();
    assert_eq!(client.admin().open_transactions((&topic, 0)).await.unwrap(), []);
    assert_eq!(tx.commit().await.unwrap_err().kind(), ErrorKind::Fenced);
    assert!(kafka.committed_values(&topic).await.is_empty());
}

async fn a_transaction_that_may_still_commit_gets_no_marker(kafka: &Kafka) {
    let (client, topic, id) = (kafka.client().await, kafka.topic(1).await, unique("tx"));
    let mut producer = client.producer().transactional(&id).await.unwrap();
    let tx = producer.begin().await.unwrap();
    tx.send(Record::to(&topic).value("slow")).await.unwrap();

    for (offset, cause) in [(0, "does not hang"), (1, "no open transaction starts at offset 1")] {
        let error = client.admin().abort_hanging_transaction((&topic, 0), offset).await;
        assert!(error.as_ref().unwrap_err().to_string().contains(cause), "{error:?}");
    }
    tx.commit().await.unwrap();
    assert_eq!(kafka.committed_values(&topic).await, ["slow"]);
}

async fn fencing_an_unknown_id_does_not_create_it(kafka: &Kafka) {
    let (admin, id) = (kafka.client().await.admin(), unique("absent"));
    let error = admin.fence_producer(&id).await.unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND));
    assert!(admin.list_transactions().await.unwrap().iter().all(|listed| listed.id != id));
}

async fn a_transaction_that_ends_while_it_is_looked_at_does_not_hang(kafka: &Kafka) {
    let (client, topic, id) = (kafka.client().await, kafka.topic(1).await, unique("tx"));
    let mut producer = client.producer().transactional(&id).await.unwrap();
    let tx = producer.begin().await.unwrap();
    tx.send(Record::to(&topic).value("brief")).await.unwrap();

    let proxy = kafka.proxy().await;
    let stale = proxy.on("DescribeProducers").hold_reply();
    let admin = Client::connect(proxy.bootstrap()).await.unwrap().admin();
    let commit = async {
        stale.wait().await.unwrap();
        tx.commit().await.unwrap();
        eventually("the commit is complete", async || {
            client.admin().describe_transaction(&id).await.unwrap().state == "CompleteCommit"
        })
        .await;
        stale.release();
    };
    let (open, ()) = tokio::join!(admin.open_transactions((&topic, 0)), commit);
    assert_eq!(open.unwrap(), []);
}

#[tokio::test]
async fn only_a_marker_ends_a_hanging_transaction() {
    within(async {
        let kafka = Kafka::unverifying();
        let (admin, topic, id) = (kafka.client().await.admin(), kafka.topic(1).await, unique("tx"));
        let offset = kafka.hang_a_transaction(&topic, &id).await;
        kafka.write(&topic, 0, ["held back"]).await;

        admin.fence_producer(&id).await.unwrap();
        let [open] = &admin.open_transactions((&topic, 0)).await.unwrap()[..] else { panic!() };
        assert_eq!((open.first_offset, open.hanging), (offset, true));
        assert_eq!(open.owner.as_ref().unwrap().id, id);

        admin.abort_hanging_transaction((&topic, 0), offset).await.unwrap();
        assert_eq!(kafka.committed_values(&topic).await, ["held back"]);
    })
    .await;
}

use klamm::{ErrorKind, Record, Recovery, TransactionalProducer};
use protocol_tests::{Kafka, under_both_transaction_protocols, unique};

under_both_transaction_protocols!(
    a_successor_fences_a_commit,
    a_successor_fences_a_write,
    different_ids_fence_nobody,
);

async fn commit_one(producer: &mut TransactionalProducer, topic: &str, value: &str) {
    let tx = producer.begin().await.unwrap();
    tx.enqueue(Record::to(topic).value(value)).await.unwrap();
    tx.commit().await.unwrap();
}

/// The coordinator refuses a commit with PRODUCER_FENCED, and a leader refuses a write with
/// INVALID_PRODUCER_EPOCH. The application sees one kind.
async fn fence(kafka: &Kafka, writes_again: bool) {
    let (client, topic, id) = (kafka.client().await, kafka.topic(1).await, unique("tx"));
    let mut zombie = client.producer().transactional(&id).await.unwrap();
    let tx = zombie.begin().await.unwrap();
    tx.send(Record::to(&topic).value("zombie")).await.unwrap();

    let mut successor = client.producer().transactional(&id).await.unwrap();
    if writes_again {
        assert_eq!(
            tx.send(Record::to(&topic).value("zombie")).await.unwrap_err().kind(),
            ErrorKind::Fenced
        );
    }
    let error = tx.commit().await.unwrap_err();
    assert_eq!(
        (error.kind(), error.recovery(), error.maybe_written()),
        (ErrorKind::Fenced, Recovery::Rebuild, false)
    );
    assert_eq!(zombie.begin().await.unwrap_err().kind(), ErrorKind::Fenced);

    commit_one(&mut successor, &topic, "successor").await;
    assert_eq!(kafka.committed_values(&topic).await, ["successor"]);
}

async fn a_successor_fences_a_commit(kafka: &Kafka) {
    fence(kafka, false).await;
}

async fn a_successor_fences_a_write(kafka: &Kafka) {
    fence(kafka, true).await;
}

async fn different_ids_fence_nobody(kafka: &Kafka) {
    let (client, topic) = (kafka.client().await, kafka.topic(1).await);
    let mut zombie = client.producer().transactional(unique("random")).await.unwrap();
    let tx = zombie.begin().await.unwrap();
    tx.send(Record::to(&topic).value("zombie")).await.unwrap();

    let mut successor = client.producer().transactional(unique("random")).await.unwrap();
    tx.commit().await.unwrap();
    commit_one(&mut successor, &topic, "successor").await;
    assert_eq!(kafka.committed_values(&topic).await, ["zombie", "successor"]);
}

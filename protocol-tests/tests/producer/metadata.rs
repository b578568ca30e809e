//! Metadata that is stale, shared, or no longer needed.

use std::time::Duration;

use klamm::wire::Value;
use klamm::{ErrorKind, Isolation, Offset, Producer, Record};
use protocol_tests::{Kafka, eventually, on_kafka, under_both_transaction_protocols};

use crate::rig::{HOUR, Rig, SHORT};

const OFTEN: Duration = Duration::from_millis(100);

on_kafka!(
    a_topic_heals_after_a_lagging_broker_named_its_former_id,
    a_topic_heals_after_a_failover_to_another_cluster_and_back,
    a_topic_heals_after_its_epochs_restart_on_a_broker_without_topic_ids,
    a_partition_that_the_cluster_no_longer_has_is_forgotten,
    the_producers_of_a_client_share_their_refreshes,
    an_idle_topic_is_forgotten_and_its_next_record_is_not_taken_for_a_resend,
);
under_both_transaction_protocols!(a_transactional_producer_forgets_an_idle_topic);

async fn watchful(kafka: &Kafka) -> (Rig<'_>, Producer) {
    let rig =
        Rig::with(kafka, 1, |client| client.metadata_max_age(OFTEN).operation_timeout(5 * SHORT))
            .await;
    let producer = rig.lingering().build().unwrap();
    producer.topic(&rig.topic).await.unwrap();
    (rig, producer)
}

/// Changes five Metadata replies in a row, which is enough for the client to believe them.
async fn mislead(rig: &Rig<'_>, edit: impl Fn(&mut Value) + Send + Sync + 'static) {
    let lie = rig.proxy.on("Metadata").times(5).rewrite_reply(edit);
    lie.wait_times(5).await.unwrap();
}

fn set_all(reply: &mut Value, field: &str, value: Value) {
    reply.find_all_mut(field).into_iter().for_each(|found| *found = value.clone());
}

async fn assert_heals(kafka: &Kafka, rig: &Rig<'_>, producer: &Producer) {
    kafka.client().await.admin().create_partitions(&rig.topic, 2).await.unwrap();
    eventually("the producer knows the new partition", async || {
        producer.enqueue(rig.record("x").partition(1)).await.is_ok()
    })
    .await;
    producer.flush().await.unwrap();
    // The leader refuses this under any epoch but its own.
    let (admin, partition) = (rig.client.admin(), [(&rig.topic, 0)]);
    admin.list_offsets(partition, Offset::End, Isolation::ReadUncommitted).await.unwrap();
}

async fn a_topic_heals_after_a_lagging_broker_named_its_former_id(kafka: &Kafka) {
    let (rig, producer) = watchful(kafka).await;
    mislead(&rig, |reply| set_all(reply, "TopicId", Value::Uuid([7; 16]))).await;
    assert_heals(kafka, &rig, &producer).await;
}

async fn a_topic_heals_after_a_failover_to_another_cluster_and_back(kafka: &Kafka) {
    let (rig, producer) = watchful(kafka).await;
    mislead(&rig, |reply| {
        reply.set("ClusterId", "standby");
        set_all(reply, "TopicId", Value::Uuid([7; 16]));
        set_all(reply, "LeaderEpoch", 9.into());
    })
    .await;
    assert_heals(kafka, &rig, &producer).await;
}

async fn a_topic_heals_after_its_epochs_restart_on_a_broker_without_topic_ids(kafka: &Kafka) {
    let rig =
        Rig::with(kafka, 1, |client| client.metadata_max_age(OFTEN).operation_timeout(5 * SHORT))
            .await;
    let before = rig.proxy.on("Metadata").always().rewrite_reply(|reply| {
        set_all(reply, "TopicId", Value::Uuid([0; 16]));
        set_all(reply, "LeaderEpoch", 9.into());
    });
    let without_ids = |reply: &mut Value| set_all(reply, "TopicId", Value::Uuid([0; 16]));
    rig.proxy.on("Metadata").always().rewrite_reply(without_ids);
    let producer = rig.lingering().build().unwrap();
    producer.topic(&rig.topic).await.unwrap();
    before.wait().await.unwrap();
    before.remove();
    assert_heals(kafka, &rig, &producer).await;
}

async fn a_partition_that_the_cluster_no_longer_has_is_forgotten(kafka: &Kafka) {
    let (rig, producer) = watchful(kafka).await;
    mislead(&rig, |reply| {
        if let Some(Value::Array(partitions)) = reply.get_mut("Topics[0].Partitions") {
            partitions.push(partitions[0].clone().with("PartitionIndex", 1));
        }
    })
    .await;
    let enqueue = async || producer.enqueue(rig.record("x").partition(1)).await;
    enqueue().await.unwrap();
    eventually("the partition is refused", async || {
        enqueue().await.is_err_and(|error| error.kind() == ErrorKind::InvalidInput)
    })
    .await;
}

async fn the_producers_of_a_client_share_their_refreshes(kafka: &Kafka) {
    let ((rig, _first), other) = (watchful(kafka).await, kafka.topic(1).await);
    let second = rig.producer();
    second.topic(&other).await.unwrap();
    let names_both = async || {
        let requests = rig.proxy.exchanges_of("Metadata");
        requests.iter().any(|exchange| exchange.request().body().find_all("Name").len() == 2)
    };
    eventually("one request asks about both topics", names_both).await;
}

async fn forgetful(kafka: &Kafka) -> Rig<'_> {
    let idle = Duration::from_secs(1);
    Rig::with(kafka, 1, |client| client.metadata_max_age(OFTEN).metadata_max_idle(idle)).await
}

/// Whether the latest refreshes ask about the busy topic alone.
fn is_forgotten(rig: &Rig<'_>) -> bool {
    let requests = rig.proxy.exchanges_of("Metadata");
    let mut latest = requests.iter().rev().take(3);
    latest.all(|exchange| !exchange.request().body().contains("Name", &*rig.topic))
}

async fn an_idle_topic_is_forgotten_and_its_next_record_is_not_taken_for_a_resend(kafka: &Kafka) {
    let (rig, busy) = (forgetful(kafka).await, kafka.topic(1).await);
    let producer = rig.client.producer().delivery_timeout(HOUR).build().unwrap();
    let handle = producer.topic(&rig.topic).await.unwrap();
    producer.send(Record::to(&handle).value("before")).await.unwrap();
    eventually("the idle topic is forgotten", async || {
        producer.send(Record::to(&busy).value("x")).await.unwrap();
        is_forgotten(&rig)
    })
    .await;
    // Another topic takes its place in the producer, where the handle still points.
    producer.send(Record::to(&kafka.topic(1).await).value("other")).await.unwrap();
    producer.send(Record::to(&handle).value("after")).await.unwrap();
    assert_eq!(rig.stored().await, ["before", "after"]);
}

async fn a_transactional_producer_forgets_an_idle_topic(kafka: &Kafka) {
    let (rig, busy) = (forgetful(kafka).await, kafka.topic(1).await);
    let mut producer = rig.transactional().await;
    rig.commit_one(&mut producer, "before").await;
    eventually("the idle topic is forgotten", async || {
        let tx = producer.begin().await.unwrap();
        tx.enqueue(Record::to(&busy).value("x")).await.unwrap();
        tx.commit().await.unwrap();
        is_forgotten(&rig)
    })
    .await;
    rig.commit_one(&mut producer, "after").await;
    assert_eq!(rig.stored().await, ["before", "after"]);
}

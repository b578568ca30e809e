//! Attempts, retry topics and dead letters.

use std::time::Duration;

use klamm::service::{Context, Failure, Input, ServiceBuilder, Store, Worker, resend};
use klamm::{Client, ErrorKind, Isolation, Offset, Record};
use protocol_tests::{Kafka, eventually, on_kafka, under_both_transaction_protocols, value_text};

use crate::rig::{HOUR, Rig};

under_both_transaction_protocols!(
    a_failure_leaves_no_output_and_no_state_and_costs_no_abort,
    what_can_never_be_written_is_a_dead_letter_and_changes_no_state,
);
on_kafka!(
    a_retry_topic_lets_the_partition_go_on_and_outlasts_a_restart,
    a_dead_letter_names_its_origin_after_retries_and_can_be_sent_back,
    without_a_dead_letter_topic_it_commits_up_to_the_failure_and_stops,
    an_attempt_that_takes_too_long_is_a_passing_failure,
    a_stranger_in_a_retry_topic_stops_the_service,
    records_that_only_built_on_a_refused_change_run_again,
    output_for_a_partition_that_shows_up_late_is_no_dead_letter,
);

fn counting(rig: &Rig<'_>, client: &Client) -> ServiceBuilder {
    rig.builder(client, "1").state(Store::in_memory("counts")).dead_letter_topic(rig.dead_topic())
}

async fn a_failure_leaves_no_output_and_no_state_and_costs_no_abort(kafka: &Kafka) {
    let (rig, client) = (Rig::new(kafka, 1).await, kafka.client().await);
    rig.write(["a", "a:bad", "b:flaky", "b", "c:down", "a"]).await;
    rig.run_to_end(counting(&rig, &client)).await.unwrap();
    assert_eq!(rig.visible().await, ["a=1", "b=1", "b=2", "a=2"]);
    assert_eq!(
        rig.dead_letters().await,
        [("a".into(), "it is bad".into()), ("c".into(), "it is down".into())]
    );
    assert_eq!([rig.runs_of("a"), rig.runs_of("b"), rig.runs_of("c")], [3, 4, 3]);
    assert_eq!(client.metrics().transactions_aborted, 0);
}

async fn what_can_never_be_written_is_a_dead_letter_and_changes_no_state(kafka: &Kafka) {
    let (rig, client) = (Rig::new(kafka, 1).await, kafka.client().await);
    rig.write(["a", "a:large", "a", "a:large state", "a"]).await;
    // The first limit is the topic's, and the second the producer's.
    for (most, count) in [(4 << 20, 1), (1 << 20, 2)] {
        let builder = counting(&rig, &client).producer(|it| it.max_request_bytes(most));
        rig.run_to_end(builder).await.unwrap();
        let expected = (1..=3 * count).map(|count| format!("a={count}"));
        assert_eq!(rig.visible().await, Vec::from_iter(expected));
        assert_eq!(rig.dead_letters().await.len(), 2 * count);
        rig.write(["a", "a:large", "a", "a:large state", "a"]).await;
    }
}

async fn a_retry_topic_lets_the_partition_go_on_and_outlasts_a_restart(kafka: &Kafka) {
    let (rig, client) = (Rig::new(kafka, 1).await, kafka.client().await);
    let builder = || counting(&rig, &client).retry_after([Duration::ZERO, Duration::from_secs(3)]);
    rig.write(["a:flaky", "b", "c"]).await;
    let first = rig.spawn(builder()).await;
    let retries = || format!("{}-retry-2", rig.group);
    eventually("it waits for its second retry", async || {
        kafka.committed_values(&retries()).await.len() == 1
    })
    .await;
    first.stop().await.unwrap();
    assert_eq!(rig.visible().await[..2], ["b=1", "c=1"]);

    let second = rig.spawn(builder()).await;
    assert_eq!(rig.await_output(3).await, ["b=1", "c=1", "a=1"]);
    second.stop().await.unwrap();
    let retry = &kafka.read(&retries(), Isolation::ReadCommitted).await[0];
    let due: i64 =
        value_text(retry.headers().get("klamm.retry")).split(' ').nth(1).unwrap().parse().unwrap();
    let handled = kafka.read(&rig.output, Isolation::ReadCommitted).await[2].timestamp();
    assert!(handled >= due && rig.runs_of("a") == 3, "handled at {handled}, due at {due}");
}

async fn a_dead_letter_names_its_origin_after_retries_and_can_be_sent_back(kafka: &Kafka) {
    let (rig, client) = (Rig::new(kafka, 2).await, kafka.client().await);
    rig.write(["b", "b:down"]).await;
    let service = rig.spawn(counting(&rig, &client).retry_after([Duration::ZERO; 2])).await;
    eventually("there is a dead letter", async || rig.dead_letters().await.len() == 1).await;
    service.stop().await.unwrap();

    let mut letters =
        client.consumer().stop_at(Offset::End).subscribe([rig.dead_topic()]).await.unwrap();
    let letters = letters.next().await.unwrap().unwrap();
    let letter = letters.iter().next().unwrap();
    let names = Vec::from_iter(letter.headers().iter().map(|header| header.name()));
    assert_eq!(names, ["own", "klamm.source", "klamm.error"]);
    assert_eq!(value_text(letter.headers().get("klamm.source")), format!("{}-1-1", rig.input));

    client.producer().build().unwrap().send(resend(letter).unwrap()).await.unwrap();
    let input = kafka.read(&rig.input, Isolation::ReadCommitted).await;
    let [_, first, again] = &input[..] else { panic!("{input:?}") };
    assert_eq!(format!("{first:?}").replace("-1-1 ", "-1-2 "), format!("{again:?}"));
}

async fn without_a_dead_letter_topic_it_commits_up_to_the_failure_and_stops(kafka: &Kafka) {
    let (rig, client) = (Rig::new(kafka, 1).await, kafka.client().await);
    rig.write(["a:!", "b:bad!", "c:!"]).await;
    let error = rig.run_to_end(rig.builder(&client, "1")).await.unwrap_err();
    assert_eq!((error.kind(), error.offset()), (ErrorKind::Application, Some(1)));
    assert_eq!(rig.visible().await, ["a"]);
    let is_there = async || kafka.committed_offset(&rig.group, &rig.input, 0).await == Some(1);
    eventually("the group stands at the failure", is_there).await;
}

async fn an_attempt_that_takes_too_long_is_a_passing_failure(kafka: &Kafka) {
    let (rig, client) = (Rig::new(kafka, 1).await, kafka.client().await);
    rig.write(["a:stuck", "a"]).await;
    rig.run_to_end(counting(&rig, &client).time_limit(Duration::from_millis(50))).await.unwrap();
    assert_eq!((rig.visible().await, rig.runs_of("a")), (vec!["a=1".into(), "a=2".into()], 3));
}

async fn a_stranger_in_a_retry_topic_stops_the_service(kafka: &Kafka) {
    let (rig, client) = (Rig::new(kafka, 1).await, kafka.client().await);
    let (service, topic) = (
        rig.spawn(counting(&rig, &client).retry_after([HOUR])).await,
        format!("{}-retry-1", rig.group),
    );
    client.producer().build().unwrap().send(Record::to(&topic).value("stranger")).await.unwrap();
    let error = service.task.await.unwrap().unwrap_err();
    assert_eq!((error.topic_partition(), error.offset()), (Some((&*topic, 0)), Some(0)));
    assert_eq!(kafka.committed_offset(&rig.group, &topic, 0).await.unwrap_or(0), 0);
}

async fn records_that_only_built_on_a_refused_change_run_again(kafka: &Kafka) {
    let (rig, client) = (Rig::new(kafka, 1).await, kafka.client().await);
    // Nothing can be committed until the first has succeeded, so all are in one step.
    rig.write(["a:flaky", "b:large state", "c:copy", "d:copy"]).await;
    rig.run_to_end(counting(&rig, &client).buffer_bytes(64 << 20)).await.unwrap();
    assert_eq!(rig.visible().await, ["a=1", "c=1", "d=1"]);
    assert!(rig.dead_letters().await.len() == 1 && rig.runs_of("d") > 1);
}

struct ToSecondPartition(String);

impl Worker for ToSecondPartition {
    async fn handle(&self, record: &Input, context: &mut Context) -> Result<(), Failure> {
        context.send(Record::to(&self.0).partition(1).value(record.key()));
        Ok(())
    }
}

async fn output_for_a_partition_that_shows_up_late_is_no_dead_letter(kafka: &Kafka) {
    let (rig, client) = (Rig::new(kafka, 1).await, kafka.client().await);
    rig.write(["a"]).await;
    let service =
        rig.subscribe(counting(&rig, &client).consumer(|it| it.stop_at(Offset::End))).await;
    let grow = async {
        eventually("a step has failed", async || client.metrics().transactions_aborted > 0).await;
        kafka.client().await.admin().create_partitions(&rig.output, 2).await.unwrap();
    };
    tokio::join!(service.run(ToSecondPartition(rig.output.clone())), grow).0.unwrap();
    assert_eq!((rig.visible().await, rig.dead_letters().await), (vec!["a".into()], Vec::new()));
}

//! Processors on a cluster that throttles them, refuses their output, or forgets their offsets.

use std::time::Duration;

use klamm::admin::{NewTopic, RawRequest};
use klamm::wire::{Api, Value};
use klamm::{
    BoxError, Client, ConsumerHandle, ErrorCode, ErrorKind, Isolation, RebalanceListener, Record,
    StepOutcome, TopicPartition, handler_fn,
};
use protocol_tests::{
    Kafka, eventually, on_kafka, under_both_transaction_protocols, unique, value_text,
};

use crate::pipeline::Pipeline;

under_both_transaction_protocols!(
    #[cfg_attr(
        before_kafka_3_6,
        ignore = "needs Kafka 3.6 to abort while a quota holds up writes"
    )]
    steps_shrink_until_they_fit_a_quota,
    input_whose_output_is_refused_becomes_a_dead_letter,
    a_step_commits_no_offset_to_a_topic_that_was_created_again,
);
on_kafka!(
    output_for_a_partition_that_shows_up_late_is_no_dead_letter,
    a_dead_letter_that_is_refused_too_stops_the_processor,
    closing_renews_an_offset_in_a_transaction,
    a_plain_commit_covers_nothing_of_the_open_step,
    an_offset_that_has_vanished_is_an_error_and_no_fresh_start,
);

async fn limit_bytes_per_second(kafka: &Kafka, client_id: &str, rate: f64) {
    let entity = Value::empty().with("EntityType", "client-id").with("EntityName", client_id);
    let change = Value::empty().with("Key", "producer_byte_rate").with("Value", rate);
    let entry = Value::empty().with("Entity", vec![entity]).with("Ops", vec![change]);
    let body = Value::empty().with("Entries", vec![entry]);
    let request = RawRequest::new(Api::from_name("AlterClientQuotas").unwrap(), body);
    let reply = kafka.client().await.admin().request(request).await.unwrap().body;
    assert!(reply.contains("ErrorCode", 0), "{reply:?}");
}

async fn steps_shrink_until_they_fit_a_quota(kafka: &Kafka) {
    // A broker lets ten seconds' worth through at once, and the input is thirty seconds' worth.
    let (id, values) =
        (unique("throttled"), Vec::from_iter((0..3_000).map(|n| format!("{n:1000}"))));
    limit_bytes_per_second(kafka, &id, 100_000.0).await;
    let pipeline = Pipeline::with_input(kafka, &values).await;
    let client = Client::builder().bootstrap(kafka.bootstrap()).client_id(id).build().unwrap();
    let processor = pipeline.processor(&client).records_per_transaction(3_000);
    let processor = processor.step_linger(Duration::from_secs(1)).producer(|producer| {
        producer.transaction_timeout(Duration::from_secs(3)).batch_bytes(16_000)
    });
    let mut processor = processor.subscribe([&pipeline.input]).await.unwrap();
    let mut steps = Vec::new();
    while steps.last().is_none_or(|(_, outcome)| *outcome == StepOutcome::Rewound) {
        let step = processor.next().await.unwrap().unwrap();
        for record in step.records() {
            step.enqueue(record.forward(&pipeline.output)).await.unwrap();
        }
        steps.push((step.record_count(), step.commit().await.unwrap()));
    }
    assert!(steps.len() > 1 && client.metrics().throttling.count > 0, "{steps:?}");
    assert!(steps.is_sorted_by(|earlier, later| later.0 < earlier.0 || later.0 == 1), "{steps:?}");
    assert_eq!(pipeline.visible().await, values[..steps[steps.len() - 1].0]);
}

async fn input_whose_output_is_refused_becomes_a_dead_letter(kafka: &Kafka) {
    let words = ["a", "large", "b", "huge", "c", "keyless", "d", "nowhere", "e"];
    let (mut pipeline, dead) = (Pipeline::with_input(kafka, words).await, kafka.topic(1).await);
    let picky = [("max.message.bytes", "1000"), ("cleanup.policy", "compact")];
    pipeline.output = kafka.topic_with(1, &picky).await;
    let handler = handler_fn(|record, output| {
        let sound = || Record::to(&pipeline.output).key(record.value()).value(record.value());
        // It must go with the record that is refused.
        output.push(sound());
        match &*value_text(record.value()) {
            "large" => output.push(sound().value(vec![0; 2_000])),
            "huge" => output.push(sound().value(vec![0; 2 << 20])),
            "keyless" => output.push(Record::to(&pipeline.output).value("no key")),
            "nowhere" => output.push(sound().partition(7)),
            _ => {}
        }
        Ok(())
    });
    let processor = pipeline.processor(&kafka.client().await).dead_letter_topic(&dead);
    processor.subscribe([&pipeline.input]).await.unwrap().run(handler).await.unwrap();

    assert_eq!(pipeline.visible().await, ["a", "b", "c", "d", "e"]);
    let letters = kafka.read(&dead, Isolation::ReadCommitted).await;
    assert_eq!(protocol_tests::texts(&letters), ["large", "huge", "keyless", "nowhere"]);
    let causes = ["MESSAGE_TOO_LARGE", "max.request.size", "INVALID_RECORD", "no partition 7"];
    for (letter, cause) in letters.iter().zip(causes) {
        let error = value_text(letter.headers().get("klamm.error"));
        assert!(error.contains(cause), "{error}");
    }
}

async fn output_for_a_partition_that_shows_up_late_is_no_dead_letter(kafka: &Kafka) {
    let (pipeline, dead) = (Pipeline::with_input(kafka, ["a"]).await, kafka.topic(1).await);
    let (client, output) = (kafka.client().await, kafka.topic(1).await);
    let handler = handler_fn(|record, out| {
        out.push(Record::to(&output).partition(1).value(record.value()));
        Ok(())
    });
    let processor = pipeline.processor(&client).dead_letter_topic(&dead);
    let processor = processor.subscribe([&pipeline.input]).await.unwrap();
    let grow = async {
        let has_failed = async || client.metrics().transactions_aborted > 0;
        protocol_tests::eventually("a step has failed", has_failed).await;
        kafka.client().await.admin().create_partitions(&output, 2).await.unwrap();
    };
    tokio::join!(processor.run(handler), grow).0.unwrap();
    assert_eq!(protocol_tests::texts(&kafka.read(&output, Isolation::ReadCommitted).await), ["a"]);
    assert!(kafka.read(&dead, Isolation::ReadCommitted).await.is_empty());
}

async fn a_dead_letter_that_is_refused_too_stops_the_processor(kafka: &Kafka) {
    let pipeline = Pipeline::with_input(kafka, ["x".repeat(2_000)]).await;
    let small = kafka.topic_with(1, &[("max.message.bytes", "1000")]).await;
    let handler = handler_fn(|record, output| {
        output.push(record.forward(&small));
        Ok(())
    });
    let processor = pipeline.processor(&kafka.client().await).dead_letter_topic(&small);
    let processor = processor.subscribe([&pipeline.input]).await.unwrap();
    let error = processor.run(handler).await.unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::MESSAGE_TOO_LARGE));
    assert_eq!(kafka.committed_offset(&pipeline.group, &pipeline.input, 0).await.unwrap_or(0), 0);
}

async fn a_step_commits_no_offset_to_a_topic_that_was_created_again(kafka: &Kafka) {
    let (proxy, pipeline) = (kafka.proxy().await, Pipeline::with_input(kafka, ["a", "b"]).await);
    let client = Client::connect(proxy.bootstrap()).await.unwrap();
    let processor = pipeline.processor(&client).records_per_transaction(2);
    let processor = processor.step_linger(protocol_tests::PATIENCE);
    let processor = processor.producer(|it| it.transaction_timeout(protocol_tests::PATIENCE));
    let mut processor = processor.subscribe([&pipeline.input]).await.unwrap();
    let step = processor.next().await.unwrap().unwrap();
    pipeline.shout_all(&step).await;

    let refusal =
        proxy.on("TxnOffsetCommit").always().refuse(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
    let create_again = async {
        refusal.wait().await.unwrap();
        let admin = kafka.client().await.admin();
        admin.delete_topic(&pipeline.input).await.unwrap();
        let is_created = async || admin.create_topic(NewTopic::new(&pipeline.input)).await.is_ok();
        eventually("the topic is created again", is_created).await;
        refusal.remove();
    };
    let (outcome, ()) = tokio::join!(step.commit(), create_again);
    assert_eq!(outcome.unwrap(), StepOutcome::Rewound);
    assert_eq!(kafka.committed_offset(&pipeline.group, &pipeline.input, 0).await, None);
}

async fn closing_renews_an_offset_in_a_transaction(kafka: &Kafka) {
    let (proxy, pipeline) = (kafka.proxy().await, Pipeline::with_input(kafka, ["a"]).await);
    let client = Client::connect(proxy.bootstrap()).await.unwrap();
    let offsets = [((&pipeline.input, 0), 1)];
    kafka.client().await.admin().set_group_offsets(&pipeline.group, offsets).await.unwrap();
    let mut processor = pipeline.processor(&client).subscribe([&pipeline.input]).await.unwrap();
    assert!(processor.next().await.unwrap().is_none());
    processor.close().await.unwrap();

    let commits = proxy.exchanges_of("TxnOffsetCommit");
    assert!(commits.iter().any(|it| it.request().body().contains("CommittedOffset", 1)));
    assert!(proxy.exchanges_of("OffsetCommit").is_empty());
}

async fn an_offset_that_has_vanished_is_an_error_and_no_fresh_start(kafka: &Kafka) {
    let (proxy, pipeline) = (kafka.proxy().await, Pipeline::with_input(kafka, ["a"]).await);
    let processor = Client::connect(proxy.bootstrap()).await.unwrap();
    let processor = processor.processor(&pipeline.group, unique("tx"));
    let processor = processor.consumer(|consumer| consumer.session_timeout(Duration::from_secs(3)));
    let mut processor = processor.subscribe([&pipeline.input]).await.unwrap();
    processor.next().await.unwrap().unwrap().commit().await.unwrap();

    let silenced = ["Heartbeat", "JoinGroup"].map(|api| proxy.on(api).always().cut_request());
    let admin = kafka.client().await.admin();
    eventually("the group is deleted", async || admin.delete_group(&pipeline.group).await.is_ok())
        .await;
    eventually("the partition is lost", async || processor.assignment().is_empty()).await;
    silenced.iter().for_each(|rule| rule.remove());
    for _ in 0..2 {
        let error = processor.next().await.unwrap_err();
        assert_eq!((error.kind(), error.offset()), (ErrorKind::OffsetOutOfRange, Some(1)));
        assert!(error.to_string().contains("expired"), "{error}");
    }
}

async fn a_plain_commit_covers_nothing_of_the_open_step(kafka: &Kafka) {
    struct Lend(tokio::sync::mpsc::UnboundedSender<ConsumerHandle>);

    impl RebalanceListener for Lend {
        async fn assigned(
            &mut self,
            handle: &ConsumerHandle,
            _: &[TopicPartition],
        ) -> Result<(), BoxError> {
            Ok(self.0.send(handle.clone())?)
        }
    }

    let (pipeline, (lend, mut lent)) =
        (Pipeline::with_input(kafka, ["a"]).await, tokio::sync::mpsc::unbounded_channel());
    let processor =
        pipeline.processor(&kafka.client().await).consumer(|it| it.listener(Lend(lend)));
    let mut processor = processor.subscribe([&pipeline.input]).await.unwrap();
    let step = processor.next().await.unwrap().unwrap();
    lent.recv().await.unwrap().commit_acknowledged().await.unwrap();
    assert_eq!(kafka.committed_offset(&pipeline.group, &pipeline.input, 0).await, Some(0));
    step.abort().await.unwrap();
    assert_eq!(processor.next().await.unwrap().unwrap().record_count(), 1);
}

use std::sync::{Arc, Mutex};
use std::time::Duration;

use klamm::{BoxError, ConsumedRecord, ErrorKind, Handler, Isolation, Output, Record, handler_fn};
use protocol_tests::{
    Kafka, eventually, on_kafka, under_both_transaction_protocols, unique, value_text,
};

use crate::pipeline::Pipeline;

under_both_transaction_protocols!(
    a_handler_needs_no_transaction_code,
    a_record_that_fails_once_runs_twice_and_is_seen_once,
    a_record_that_keeps_failing_becomes_a_dead_letter_with_its_offset,
);
on_kafka!(
    without_a_dead_letter_topic_it_stops_at_the_failing_record,
    a_spawned_processor_stops_gracefully_in_the_middle_of_a_step,
    the_output_of_a_record_that_its_handler_puts_off_is_discarded,
    a_slow_handler_commits_what_it_has_when_the_time_is_up,
);

/// Upper-cases each word after writing down that it ran, and then fails if `fails` says so for the
/// word and the number of its run.
fn shouting(
    pipeline: &Pipeline<'_>,
    fails: fn(&str, usize) -> bool,
) -> (impl Handler + use<>, Arc<Mutex<Vec<String>>>) {
    let (runs, topic) = (Arc::new(Mutex::new(Vec::new())), pipeline.output.clone());
    let seen = runs.clone();
    let handler = handler_fn(move |record, output| {
        let (word, mut runs) = (value_text(record.value()), seen.lock().unwrap());
        output.push(Record::to(&topic).value(word.to_uppercase()));
        runs.push(word.clone());
        let run = runs.iter().filter(|seen| **seen == word).count();
        if fails(&word, run) { Err(format!("cannot take {word}").into()) } else { Ok(()) }
    });
    (handler, runs)
}

async fn a_handler_needs_no_transaction_code(kafka: &Kafka) {
    let pipeline = Pipeline::with_input(kafka, ["alpha", "beta", "gamma"]).await;
    let processor = pipeline.processor(&kafka.client().await).records_per_transaction(1);
    processor
        .subscribe([&pipeline.input])
        .await
        .unwrap()
        .run(shouting(&pipeline, |_, _| false).0)
        .await
        .unwrap();
    assert_eq!(pipeline.visible().await, ["ALPHA", "BETA", "GAMMA"]);
    assert_eq!(pipeline.visible_offsets().await, [0, 2, 4]);
}

async fn a_record_that_fails_once_runs_twice_and_is_seen_once(kafka: &Kafka) {
    let pipeline = Pipeline::with_input(kafka, ["gamma", "delta", "epsilon"]).await;
    let (handler, runs) = shouting(&pipeline, |word, run| word == "delta" && run == 1);
    pipeline
        .processor(&kafka.client().await)
        .subscribe([&pipeline.input])
        .await
        .unwrap()
        .run(handler)
        .await
        .unwrap();
    assert_eq!(*runs.lock().unwrap(), ["gamma", "delta", "delta", "epsilon"]);
    assert_eq!(pipeline.visible().await, ["GAMMA", "DELTA", "EPSILON"]);
}

async fn a_record_that_keeps_failing_becomes_a_dead_letter_with_its_offset(kafka: &Kafka) {
    let (proxy, dead) = (kafka.proxy().await, kafka.topic(1).await);
    let pipeline = Pipeline::with_input(kafka, ["a", "poison", "b"]).await;
    let (handler, runs) = shouting(&pipeline, |word, _| word == "poison");
    let client = klamm::Client::connect(proxy.bootstrap()).await.unwrap();
    let processor = pipeline.processor(&client).dead_letter_topic(&dead).handler_attempts(2);
    // The first transaction with the dead letter loses its offsets, so the letter must go with them.
    let refused = proxy
        .on("TxnOffsetCommit")
        .with("CommittedOffset", 3)
        .refuse(klamm::ErrorCode::ILLEGAL_GENERATION);
    processor.subscribe([&pipeline.input]).await.unwrap().run(handler).await.unwrap();

    assert_eq!(refused.fired(), 1);
    assert_eq!(runs.lock().unwrap()[..3], ["a", "poison", "poison"]);
    assert_eq!(pipeline.visible().await, ["A", "B"]);
    assert_eq!(kafka.all_values(&dead).await, ["poison", "poison"]);
    let [letter] = &kafka.read(&dead, Isolation::ReadCommitted).await[..] else {
        panic!("not one dead letter")
    };
    assert_eq!(value_text(letter.headers().get("klamm.source")), format!("{}-0-1", pipeline.input));
    assert_eq!(value_text(letter.headers().get("klamm.error")), "cannot take poison");
    pipeline.await_committed_offset(3).await;
}

async fn without_a_dead_letter_topic_it_stops_at_the_failing_record(kafka: &Kafka) {
    let pipeline = Pipeline::with_input(kafka, ["a", "poison", "b"]).await;
    let (handler, runs) = shouting(&pipeline, |word, _| word == "poison");
    let processor =
        pipeline.processor(&kafka.client().await).subscribe([&pipeline.input]).await.unwrap();
    let error = processor.run(handler).await.unwrap_err();

    assert_eq!(
        (error.kind(), error.topic_partition(), error.offset()),
        (ErrorKind::Application, Some((&*pipeline.input, 0)), Some(1))
    );
    assert_eq!(error.application_error().unwrap().to_string(), "cannot take poison");
    assert_eq!(*runs.lock().unwrap(), ["a", "poison", "poison", "poison"]);
    assert_eq!(pipeline.visible().await, ["A"]);
    pipeline.await_committed_offset(1).await;
}

async fn a_spawned_processor_stops_gracefully_in_the_middle_of_a_step(kafka: &Kafka) {
    let pipeline = Pipeline::with_input(kafka, 0..10).await;
    let processor = kafka.client().await.processor(&pipeline.group, unique("tx"));
    let processor = processor.subscribe([&pipeline.input]).await.unwrap();
    let (stopper, topic) = (processor.stopper(), pipeline.output.clone());
    let running = tokio::spawn(processor.run(handler_fn(move |record, output| {
        output.push(record.forward(&topic));
        if record.offset() == 2 {
            stopper.stop();
        }
        Ok(())
    })));
    running.await.unwrap().unwrap();
    assert_eq!(pipeline.visible().await, ["0", "1", "2"]);
    pipeline.await_committed_offset(3).await;
}

async fn a_slow_handler_commits_what_it_has_when_the_time_is_up(kafka: &Kafka) {
    const TIME: Duration = Duration::from_millis(20);
    struct Slow(String);

    impl Handler for Slow {
        async fn handle(
            &mut self,
            record: ConsumedRecord<'_>,
            output: &mut Output,
        ) -> Result<(), BoxError> {
            tokio::time::sleep(TIME).await;
            output.push(record.forward(&self.0));
            Ok(())
        }
    }

    let (client, pipeline) =
        (kafka.client().await, Pipeline::with_input(kafka, ["a", "b", "c"]).await);
    let processor = pipeline
        .processor(&client)
        .time_per_transaction(TIME)
        .subscribe([&pipeline.input])
        .await
        .unwrap();
    processor.run(Slow(pipeline.output.clone())).await.unwrap();
    eventually("the last marker is written", async || {
        kafka.end_offset(&pipeline.output, 0).await == 6
    })
    .await;
    assert_eq!(pipeline.visible_offsets().await, [0, 2, 4]);
}

async fn the_output_of_a_record_that_its_handler_puts_off_is_discarded(kafka: &Kafka) {
    let pipeline = Pipeline::with_input(kafka, ["a", "b", "c"]).await;
    let processor = pipeline.processor(&kafka.client().await).subscribe([&pipeline.input]);
    let mut runs = Vec::new();
    let handler = handler_fn(|record, output| {
        output.push(pipeline.shout(&record));
        runs.push(record.offset());
        if runs == [0, 1] {
            record.nack(Duration::ZERO);
        }
        Ok(())
    });
    processor.await.unwrap().run(handler).await.unwrap();
    assert_eq!(runs, [0, 1, 1, 2]);
    assert_eq!(pipeline.visible().await, ["A", "B", "C"]);
}

use std::time::Duration;

use klamm::{Client, ErrorKind, Isolation, Offset, Properties, Record, StepOutcome};
use protocol_tests::{Kafka, on_kafka, under_both_transaction_protocols, unique};

use crate::pipeline::Pipeline;

under_both_transaction_protocols!(
    each_record_gets_its_own_transaction,
    a_step_that_fails_runs_again_and_is_seen_once,
    a_successor_aborts_the_open_step_and_does_it_again,
    a_commit_whose_answer_is_lost_is_settled_by_the_next_step,
    a_step_that_outlives_the_transaction_timeout_is_rewound,
    dropping_next_or_commit_at_any_poll_loses_and_doubles_nothing,
);
on_kafka!(
    acknowledging_in_a_step_cannot_lose_or_double_its_input,
    a_step_with_a_record_that_is_put_off_is_rewound,
    settling_tells_what_became_of_a_dropped_step_or_commit,
    steps_are_sized_by_records_bytes_and_linger,
    offsets_move_over_aborted_input_at_the_end,
    a_step_that_can_never_commit_is_an_error_and_loses_nothing,
    the_defaults_make_a_restart_quick_and_a_close_leave,
    a_processor_tells_its_lag_and_can_stay_in_its_group,
    settings_that_would_break_exactly_once_are_refused,
);

async fn each_record_gets_its_own_transaction(kafka: &Kafka) {
    let pipeline = Pipeline::with_input(kafka, ["alpha", "beta", "gamma"]).await;
    let processor = pipeline.processor(&kafka.client().await).records_per_transaction(1);
    let mut words = processor.subscribe([&pipeline.input]).await.unwrap();
    while let Some(step) = words.next().await.unwrap() {
        for word in step.records() {
            step.enqueue(pipeline.shout(&word)).await.unwrap();
        }
        assert_eq!(step.commit().await.unwrap(), StepOutcome::Committed);
    }
    assert_eq!(pipeline.visible().await, ["ALPHA", "BETA", "GAMMA"]);
    assert_eq!(pipeline.visible_offsets().await, [0, 2, 4]);
    pipeline.await_committed_offset(3).await;
}

async fn a_step_that_fails_runs_again_and_is_seen_once(kafka: &Kafka) {
    let pipeline = Pipeline::with_input(kafka, ["delta"]).await;
    let mut words =
        pipeline.processor(&kafka.client().await).subscribe([&pipeline.input]).await.unwrap();
    let mut runs = 0;
    while let Some(step) = words.next().await.unwrap() {
        pipeline.shout_all(&step).await;
        runs += 1;
        if runs > 1 {
            step.commit().await.unwrap();
        }
    }
    assert_eq!((runs, pipeline.visible().await), (2, vec!["DELTA".into()]));
    assert_eq!(kafka.all_values(&pipeline.output).await, ["DELTA", "DELTA"]);
}

async fn a_successor_aborts_the_open_step_and_does_it_again(kafka: &Kafka) {
    let (client, pipeline) = (kafka.client().await, Pipeline::with_input(kafka, ["a", "b"]).await);
    let mut zombie = pipeline.processor(&client).subscribe([&pipeline.input]).await.unwrap();
    let stale = zombie.next().await.unwrap().unwrap();
    pipeline.shout_all(&stale).await;

    let mut successor = pipeline.processor(&client).subscribe([&pipeline.input]).await.unwrap();
    let step = successor.next().await.unwrap().unwrap();
    pipeline.shout_all(&step).await;
    assert_eq!(stale.commit().await.unwrap_err().kind(), ErrorKind::Fenced);
    step.commit().await.unwrap();
    assert_eq!(pipeline.visible().await, ["A", "B"]);
}

async fn a_commit_whose_answer_is_lost_is_settled_by_the_next_step(kafka: &Kafka) {
    let (proxy, pipeline) = (kafka.proxy().await, Pipeline::with_input(kafka, ["a", "b"]).await);
    let client =
        Client::builder().bootstrap(proxy.bootstrap()).operation_timeout(Duration::from_secs(5));
    let processor = pipeline.processor(&client.connect().await.unwrap()).records_per_transaction(1);
    let mut words = processor.subscribe([&pipeline.input]).await.unwrap();

    let step = words.next().await.unwrap().unwrap();
    pipeline.shout_all(&step).await;
    let lost = proxy.on("EndTxn").always().cut_reply();
    assert!(step.commit().await.unwrap_err().maybe_written());
    assert!(lost.fired() > 0);
    lost.remove();

    while let Some(step) = words.next().await.unwrap() {
        pipeline.shout_all(&step).await;
        step.commit().await.unwrap();
    }
    assert_eq!(kafka.all_values(&pipeline.output).await, ["A", "B"]);
}

async fn a_step_that_outlives_the_transaction_timeout_is_rewound(kafka: &Kafka) {
    let (client, pipeline) = (kafka.client().await, Pipeline::with_input(kafka, ["slow"]).await);
    let processor = pipeline
        .processor(&client)
        .producer(|producer| producer.transaction_timeout(Duration::from_secs(5)));
    let mut words = processor.subscribe([&pipeline.input]).await.unwrap();

    let step = words.next().await.unwrap().unwrap();
    pipeline.shout_all(&step).await;
    protocol_tests::eventually("the abort marker is written", async || {
        kafka.end_offset(&pipeline.output, 0).await == 2
    })
    .await;
    step.enqueue(Record::to(&pipeline.output).value("late")).await.unwrap();
    assert_eq!(step.commit().await.unwrap(), StepOutcome::Rewound);

    let step = words.next().await.unwrap().unwrap();
    pipeline.shout_all(&step).await;
    step.commit().await.unwrap();
    assert_eq!(pipeline.visible().await, ["SLOW"]);
}

/// Gives up on the future when it is still not ready at its poll number `polls`.
async fn for_polls<T>(mut polls: usize, future: impl Future<Output = T>) -> Option<T> {
    let mut future = std::pin::pin!(future);
    std::future::poll_fn(|context| match future.as_mut().poll(context) {
        std::task::Poll::Pending if polls == 0 => std::task::Poll::Ready(None),
        poll => {
            polls = polls.saturating_sub(1);
            poll.map(Some)
        }
    })
    .await
}

async fn dropping_next_or_commit_at_any_poll_loses_and_doubles_nothing(kafka: &Kafka) {
    let pipeline = Pipeline::with_input(kafka, 0..24).await;
    let processor = pipeline.processor(&kafka.client().await).records_per_transaction(2);
    let mut numbers = processor.subscribe([&pipeline.input]).await.unwrap();
    let (mut random, mut dropped) = (fastrand::Rng::with_seed(1), [0; 2]);
    loop {
        let Some(next) = for_polls(random.usize(..5), numbers.next()).await else {
            dropped[0] += 1;
            continue;
        };
        let Some(step) = next.unwrap() else { break };
        pipeline.shout_all(&step).await;
        match for_polls(random.usize(..2), step.commit()).await {
            Some(outcome) => assert_eq!(outcome.unwrap(), StepOutcome::Committed),
            None => dropped[1] += 1,
        }
    }
    numbers.close().await.unwrap();
    assert!(dropped[0] > 0 && dropped[1] > 0, "{dropped:?}");
    assert_eq!(
        pipeline.visible().await,
        (0..24).map(|number| number.to_string()).collect::<Vec<_>>()
    );
}

async fn steps_are_sized_by_records_bytes_and_linger(kafka: &Kafka) {
    let (client, pipeline) =
        (kafka.client().await, Pipeline::with_input(kafka, vec!["x".repeat(100); 10]).await);
    let sized = [
        pipeline.processor(&client).records_per_transaction(4),
        pipeline.processor(&client).bytes_per_transaction(250),
    ];
    for (processor, count) in sized.into_iter().zip([4, 3]) {
        let mut processor = processor.subscribe([&pipeline.input]).await.unwrap();
        assert_eq!(processor.next().await.unwrap().unwrap().record_count(), count);
        processor.close().await.unwrap();
    }

    let patient = client
        .processor(&pipeline.group, unique("tx"))
        .records_per_transaction(12)
        .step_linger(protocol_tests::PATIENCE);
    let mut patient = patient.subscribe([&pipeline.input]).await.unwrap();
    let before = client.metrics().records_consumed;
    let write_late = async {
        protocol_tests::eventually("the first records are in hand", async || {
            client.metrics().records_consumed == before + 10
        })
        .await;
        kafka.write(&pipeline.input, 0, ["late"; 5]).await;
    };
    let (step, ()) = tokio::join!(patient.next(), write_late);
    assert_eq!(step.unwrap().unwrap().record_count(), 12);
}

async fn offsets_move_over_aborted_input_at_the_end(kafka: &Kafka) {
    let (client, pipeline) = (kafka.client().await, Pipeline::with_input(kafka, [""; 0]).await);
    let mut producer = client.producer().transactional(unique("tx")).await.unwrap();
    let tx = producer.begin().await.unwrap();
    tx.send(Record::to(&pipeline.input).value("void")).await.unwrap();
    tx.abort().await.unwrap();
    protocol_tests::eventually("the marker is written", async || {
        kafka.end_offset(&pipeline.input, 0).await == 2
    })
    .await;

    let mut processor = pipeline.processor(&client).subscribe([&pipeline.input]).await.unwrap();
    assert!(processor.next().await.unwrap().is_none());
    processor.close().await.unwrap();
    pipeline.await_committed_offset(2).await;
}

async fn a_step_that_can_never_commit_is_an_error_and_loses_nothing(kafka: &Kafka) {
    let (client, pipeline) =
        (kafka.client().await, Pipeline::with_input(kafka, ["x".repeat(2_000)]).await);
    let small = kafka.topic_with(1, &[("max.message.bytes", "1000")]).await;
    let mut processor = pipeline.processor(&client).subscribe([&pipeline.input]).await.unwrap();
    for _ in 0..2 {
        let step = processor.next().await.unwrap().unwrap();
        step.enqueue(step.records().next().unwrap().forward(&small)).await.unwrap();
        let error = step.commit().await.unwrap_err();
        assert_eq!(
            (error.code(), error.recovery()),
            (Some(klamm::ErrorCode::MESSAGE_TOO_LARGE), klamm::Recovery::Fix)
        );
    }
    processor.close().await.unwrap();
    assert_eq!(kafka.committed_offset(&pipeline.group, &pipeline.input, 0).await.unwrap_or(0), 0);
}

async fn the_defaults_make_a_restart_quick_and_a_close_leave(kafka: &Kafka) {
    let (proxy, pipeline) = (kafka.proxy().await, Pipeline::with_input(kafka, ["a"]).await);
    let (client, id) = (Client::connect(proxy.bootstrap()).await.unwrap(), unique("tx"));
    let mut processor =
        client.processor(&pipeline.group, &id).subscribe([&pipeline.input]).await.unwrap();
    processor.next().await.unwrap().unwrap().commit().await.unwrap();
    processor.close().await.unwrap();

    let first = |api| proxy.exchanges_of(api).remove(0);
    assert!(first("InitProducerId").request().body().contains("TransactionTimeoutMs", 10_000));
    assert!(first("JoinGroup").request().body().contains("GroupInstanceId", id.as_str()));
    assert!(first("OffsetFetch").request().body().contains("RequireStable", true));
    assert!(first("InitProducerId").request().instant() < first("OffsetFetch").request().instant());
    assert_eq!(first("LeaveGroup").answer().unwrap().errors(), []);
    assert!(proxy.exchanges_of("OffsetCommit").is_empty());
}

async fn a_processor_tells_its_lag_and_can_stay_in_its_group(kafka: &Kafka) {
    let (proxy, pipeline) =
        (kafka.proxy().await, Pipeline::with_input(kafka, ["a", "b", "c"]).await);
    let settings = Properties::parse("klamm.leave.on.close=false").unwrap();
    let client = Client::builder().bootstrap(proxy.bootstrap()).properties(&settings).unwrap();
    let processor = pipeline.processor(&client.connect().await.unwrap()).records_per_transaction(1);
    let mut processor = processor.subscribe([&pipeline.input]).await.unwrap();
    processor.next().await.unwrap().unwrap().commit().await.unwrap();
    assert_eq!(Vec::from_iter(processor.lag().into_values()), [2]);
    processor.close().await.unwrap();
    assert!(proxy.exchanges_of("LeaveGroup").is_empty());
}

async fn settings_that_would_break_exactly_once_are_refused(kafka: &Kafka) {
    let (client, pipeline) = (kafka.client().await, Pipeline::with_input(kafka, ["a"]).await);
    let refused = [
        (
            pipeline
                .processor(&client)
                .consumer(|consumer| consumer.isolation(Isolation::ReadUncommitted)),
            "isolation.level",
        ),
        (
            pipeline.processor(&client).consumer(|consumer| consumer.start_at(Offset::Beginning)),
            "committed offsets",
        ),
        (
            pipeline.processor(&client).producer(|producer| producer.idempotence(false)),
            "enable.idempotence",
        ),
    ];
    for (processor, named) in refused {
        let error = processor.subscribe([&pipeline.input]).await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::Config && error.to_string().contains(named),
            "{error:?}"
        );
    }
}

async fn acknowledging_in_a_step_cannot_lose_or_double_its_input(kafka: &Kafka) {
    let (client, pipeline) = (kafka.client().await, Pipeline::with_input(kafka, ["a", "b"]).await);
    let processor = pipeline
        .processor(&client)
        .records_per_transaction(2)
        .step_linger(protocol_tests::PATIENCE);
    let mut words = processor.subscribe([&pipeline.input]).await.unwrap();

    let step = words.next().await.unwrap().unwrap();
    let records: Vec<_> = step.records().collect();
    records[0].ack();
    assert!(records[1].nack(Duration::ZERO));
    step.abort().await.unwrap();

    let step = words.next().await.unwrap().unwrap();
    let kept = step.records().next().unwrap().into_owned();
    pipeline.shout_all(&step).await;
    step.commit().await.unwrap();
    assert!(!kept.nack(Duration::ZERO));
    assert!(words.next().await.unwrap().is_none());
    assert_eq!(pipeline.visible().await, ["A", "B"]);
}

async fn a_step_with_a_record_that_is_put_off_is_rewound(kafka: &Kafka) {
    let (client, pipeline) = (kafka.client().await, Pipeline::with_input(kafka, ["a", "b"]).await);
    let processor = pipeline
        .processor(&client)
        .records_per_transaction(2)
        .step_linger(protocol_tests::PATIENCE);
    let mut words = processor.subscribe([&pipeline.input]).await.unwrap();
    for as_owned in [false, true] {
        let step = words.next().await.unwrap().unwrap();
        pipeline.shout_all(&step).await;
        let (last, now) = (step.records().last().unwrap(), Duration::ZERO);
        assert!(if as_owned { last.into_owned().nack(now) } else { last.nack(now) });
        assert_eq!(step.commit().await.unwrap(), StepOutcome::Rewound);
    }
    while let Some(step) = words.next().await.unwrap() {
        pipeline.shout_all(&step).await;
        step.commit().await.unwrap();
    }
    assert_eq!(pipeline.visible().await, ["A", "B"]);
}

async fn settling_tells_what_became_of_a_dropped_step_or_commit(kafka: &Kafka) {
    let (proxy, pipeline) = (kafka.proxy().await, Pipeline::with_input(kafka, ["a"]).await);
    let client = Client::connect(proxy.bootstrap()).await.unwrap();
    let mut words = pipeline.processor(&client).subscribe([&pipeline.input]).await.unwrap();
    drop(words.next().await.unwrap().unwrap());
    assert_eq!(words.settle().await.unwrap(), Some(StepOutcome::Rewound));

    for outcome in [StepOutcome::Rewound, StepOutcome::Committed] {
        let step = words.next().await.unwrap().unwrap();
        pipeline.shout_all(&step).await;
        if outcome == StepOutcome::Rewound {
            step.records().next().unwrap().nack(Duration::ZERO);
        }
        let held = proxy.on("EndTxn").hold_request();
        tokio::select! {
            ended = step.commit() => panic!("it did not wait: {ended:?}"),
            _ = held.wait() => held.release(),
        }
        assert_eq!(words.settle().await.unwrap(), Some(outcome));
    }
    assert_eq!(words.settle().await.unwrap(), None);
    assert_eq!(pipeline.visible().await, ["A"]);
}

//! Partitions that move while a step is open.

use std::time::Duration;

use klamm::{Client, ErrorCode, GroupProtocol, Processor, StepOutcome};
use klamm_fixtures::Proxy;
use protocol_tests::{Kafka, eventually, unique};

use crate::pipeline::Pipeline;

/// Runs each test under every pair of a transaction protocol and a group protocol.
macro_rules! under_all_protocols {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            under_all_protocols!(@one $name, classic_1, Classic, 1);
            under_all_protocols!(@one $name, classic_2, Classic, 2, kafka_3);
            under_all_protocols!(@one $name, kip_848_1, Consumer, 1, kafka_3);
            under_all_protocols!(@one $name, kip_848_2, Consumer, 2, kafka_3);
        }
    )+};
    (@one $name:ident, $test:ident, $group:ident, $transaction:literal $(, $too_old:meta)?) => {
        #[tokio::test]
        $(#[cfg_attr($too_old, ignore = "needs Kafka 4")])?
        async fn $test() {
            let kafka = protocol_tests::Kafka::with_transaction_protocol($transaction);
            protocol_tests::within(super::$name(kafka, klamm::GroupProtocol::$group)).await;
        }
    };
}

under_all_protocols!(
    the_next_owner_waits_for_offsets_that_a_transaction_still_holds,
    a_step_aborts_if_its_partition_was_lost_although_the_member_is_back,
    a_rebalance_waits_for_the_open_step,
);

const HEARTBEATS: [&str; 2] = ["Heartbeat", "ConsumerGroupHeartbeat"];

async fn start(pipeline: &Pipeline<'_>, proxy: &Proxy, protocol: GroupProtocol) -> Processor {
    let processor =
        Client::connect(proxy.bootstrap()).await.unwrap().processor(&pipeline.group, unique("tx"));
    let (session, heartbeat) = (Duration::from_secs(4), Duration::from_millis(100));
    let processor = processor.consumer(|consumer| {
        consumer.group_protocol(protocol).session_timeout(session).heartbeat_interval(heartbeat)
    });
    let processor =
        processor.producer(|producer| producer.transaction_timeout(protocol_tests::PATIENCE));
    processor.subscribe([&pipeline.input]).await.unwrap()
}

fn answers_with(proxy: &Proxy, api: &str, code: ErrorCode) -> bool {
    proxy
        .exchanges_of(api)
        .iter()
        .any(|exchange| exchange.answer().is_some_and(|answer| answer.errors().contains(&code)))
}

async fn the_next_owner_waits_for_offsets_that_a_transaction_still_holds(
    kafka: &Kafka,
    protocol: GroupProtocol,
) {
    let (pipeline, first_proxy, second_proxy) =
        (Pipeline::with_input(kafka, ["a", "b"]).await, kafka.proxy().await, kafka.proxy().await);
    let mut first = start(&pipeline, &first_proxy, protocol).await;
    let step = first.next().await.unwrap().unwrap();
    pipeline.shout_all(&step).await;
    let held = first_proxy.on("EndTxn").hold_request();

    let take_over = async {
        held.wait().await.unwrap();
        let _silenced = [HEARTBEATS[0], HEARTBEATS[1], "JoinGroup"]
            .map(|api| first_proxy.on(api).always().cut_request());
        let mut second = start(&pipeline, &second_proxy, protocol).await;
        kafka.write(&pipeline.input, 0, ["c"]).await;
        let release = async {
            let waits = async || {
                answers_with(&second_proxy, "OffsetFetch", ErrorCode::UNSTABLE_OFFSET_COMMIT)
            };
            eventually("the second owner finds the offsets unstable", waits).await;
            held.release();
        };
        let (step, ()) = tokio::join!(second.next(), release);
        let step = step.unwrap().unwrap();
        pipeline.shout_all(&step).await;
        step.commit().await.unwrap()
    };
    let (committed, taken_over) = tokio::join!(step.commit(), take_over);
    assert_eq!((committed.unwrap(), taken_over), (StepOutcome::Committed, StepOutcome::Committed));
    assert_eq!(kafka.all_values(&pipeline.output).await, ["A", "B", "C"]);
}

async fn a_step_aborts_if_its_partition_was_lost_although_the_member_is_back(
    kafka: &Kafka,
    protocol: GroupProtocol,
) {
    let (pipeline, first_proxy, second_proxy) =
        (Pipeline::with_input(kafka, ["a", "b"]).await, kafka.proxy().await, kafka.proxy().await);
    let mut first = start(&pipeline, &first_proxy, protocol).await;
    let stale = first.next().await.unwrap().unwrap();
    pipeline.shout_all(&stale).await;

    let silenced = [HEARTBEATS[0], HEARTBEATS[1], "JoinGroup"]
        .map(|api| first_proxy.on(api).always().cut_request());
    let mut second = start(&pipeline, &second_proxy, protocol).await;
    let step = second.next().await.unwrap().unwrap();
    pipeline.shout_all(&step).await;
    assert_eq!(step.commit().await.unwrap(), StepOutcome::Committed);
    second.close().await.unwrap();

    // Asking for the partition's offset again shows that the member has it, in a current generation.
    first_proxy.clear();
    silenced.iter().for_each(|rule| rule.remove());
    first_proxy.wait_for(|exchange| exchange.request().api() == "OffsetFetch").await.unwrap();
    stale.enqueue(klamm::Record::to(&pipeline.output).value("late")).await.unwrap();
    assert_eq!(stale.commit().await.unwrap(), StepOutcome::Rewound);

    kafka.write(&pipeline.input, 0, ["c"]).await;
    let step = first.next().await.unwrap().unwrap();
    pipeline.shout_all(&step).await;
    step.commit().await.unwrap();
    assert_eq!(pipeline.visible().await, ["A", "B", "C"]);
}

async fn a_rebalance_waits_for_the_open_step(kafka: &Kafka, protocol: GroupProtocol) {
    let (input, output, proxy) = (kafka.topic(2).await, kafka.topic(1).await, kafka.proxy().await);
    kafka.write(&input, 0, ["a"]).await;
    kafka.write(&input, 1, ["b"]).await;
    let pipeline = Pipeline { kafka, input, output, group: unique("group") };
    let client = kafka.client().await;
    let first = client
        .processor(&pipeline.group, unique("tx"))
        .records_per_transaction(2)
        .step_linger(protocol_tests::PATIENCE);
    let first = first.consumer(|consumer| {
        consumer.group_protocol(protocol).heartbeat_interval(Duration::from_millis(100))
    });
    let mut first = first.subscribe([&pipeline.input]).await.unwrap();
    let step = first.next().await.unwrap().unwrap();
    pipeline.shout_all(&step).await;

    let second = start(&pipeline, &proxy, protocol).await;
    eventually("the first member starts to give a partition up", async || {
        client.metrics().handovers == 2
    })
    .await;
    assert_eq!(second.assignment(), []);
    assert_eq!(step.commit().await.unwrap(), StepOutcome::Committed);
    eventually("each has a partition", async || {
        (first.assignment().len(), second.assignment().len()) == (1, 1)
    })
    .await;
    assert_eq!(kafka.all_values(&pipeline.output).await.len(), 2);
}

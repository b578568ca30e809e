//! What the client does about an error code, for each API.

use klamm::{ErrorCode as C, Isolation, Offset, Recovery};
use protocol_tests::{Kafka, eventually, on_kafka, unique};

use crate::rig::{HOUR, Rig};

on_kafka!(
    a_produce_asks_for_metadata_only_when_the_leader_may_have_moved,
    a_coordinator_is_looked_up_again_only_when_it_may_have_moved,
    an_unknown_server_error_is_retried_where_a_request_only_reads,
    a_code_that_no_retry_mends_fails_at_once,
);

async fn a_produce_asks_for_metadata_only_when_the_leader_may_have_moved(kafka: &Kafka) {
    let rig = Rig::with(kafka, 1, |client| client.metadata_max_age(HOUR)).await;
    let producer = rig.producer();
    producer.send(rig.record("warm-up")).await.unwrap();
    for (code, has_moved) in [
        (C::NOT_ENOUGH_REPLICAS, false),
        (C::CORRUPT_MESSAGE, false),
        (C::NOT_COORDINATOR, false),
        (C::NOT_LEADER_OR_FOLLOWER, true),
        (C::KAFKA_STORAGE_ERROR, true),
        (C::UNKNOWN_TOPIC_OR_PARTITION, true),
        (C::REQUEST_TIMED_OUT, true),
    ] {
        rig.proxy.clear();
        let refusal = rig.proxy.on("Produce").times(2).refuse(code);
        producer.send(rig.record(code)).await.unwrap();
        assert_eq!(refusal.fired(), 2);
        let has_asked = async || rig.proxy.exchanges_of("Metadata").is_empty() != has_moved;
        assert!(has_moved || has_asked().await, "{code}");
        eventually(&format!("{code} brings a refresh"), has_asked).await;
    }
}

async fn a_coordinator_is_looked_up_again_only_when_it_may_have_moved(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    let mut producer = rig.transactional().await;
    for (code, has_moved) in [
        (C::COORDINATOR_LOAD_IN_PROGRESS, false),
        (C::CONCURRENT_TRANSACTIONS, false),
        (C::NOT_COORDINATOR, true),
        (C::COORDINATOR_NOT_AVAILABLE, true),
        (C::REQUEST_TIMED_OUT, true),
    ] {
        rig.proxy.clear();
        let refusal = rig.proxy.on("EndTxn").refuse(code);
        rig.commit_one(&mut producer, code).await;
        let look_ups = rig.proxy.exchanges_of("FindCoordinator").len();
        assert_eq!((refusal.fired(), look_ups), (1, usize::from(has_moved)), "{code}");
    }
}

async fn an_unknown_server_error_is_retried_where_a_request_only_reads(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    kafka.write(&rig.topic, 0, ["x"]).await;
    let refusals = ["Metadata", "FindCoordinator", "OffsetFetch", "ListOffsets", "Fetch"]
        .map(|api| rig.proxy.on(api).refuse(C::UNKNOWN_SERVER_ERROR));
    let consumer = rig.client.consumer().group(unique("group")).stop_at(Offset::End);
    let mut stream = consumer.assign([(&rig.topic, 0)]).await.unwrap().into_stream();
    assert_eq!(stream.try_next().await.unwrap().unwrap().value(), Some(&b"x"[..]));
    assert_eq!(refusals.map(|refusal| refusal.fired()), [1; 5]);
}

async fn a_code_that_no_retry_mends_fails_at_once(kafka: &Kafka) {
    let rig = Rig::new(kafka, 1).await;
    kafka.write(&rig.topic, 0, ["x"]).await;

    rig.proxy.on("Produce").refuse(C::UNKNOWN_SERVER_ERROR);
    let of_produce = rig.producer().send(rig.record("y")).await.unwrap_err();
    assert!(of_produce.maybe_written());

    rig.proxy.on("ListOffsets").refuse(C::TOPIC_AUTHORIZATION_FAILED);
    let (admin, partition) = (rig.client.admin(), [(&rig.topic, 0)]);
    let ends = admin.list_offsets(partition, Offset::End, Isolation::ReadUncommitted);
    let of_list = ends.await.unwrap_err();

    rig.proxy.on("Fetch").always().refuse(C::CORRUPT_MESSAGE);
    let consumer = rig.client.consumer().start_at(Offset::Beginning).assign(partition).await;
    let of_fetch = consumer.unwrap().into_stream().try_next().await.unwrap_err();

    for (error, api) in [(of_produce, "Produce"), (of_list, "ListOffsets"), (of_fetch, "Fetch")] {
        assert_eq!((error.api(), error.recovery()), (Some(api), Recovery::Fix), "{error:?}");
    }
}

//! Late, lost and damaged replies.

use std::time::Duration;

use klamm::{Client, Compression, ErrorCode, ErrorKind, Offset, OffsetReset, Record, Recovery};
use klamm_fixtures::proxy::{Exchange, Message, Outage};
use protocol_tests::{Kafka, eventually, on_kafka};

use crate::support::*;

on_kafka!(
    a_seek_wins_over_a_late_offset_lookup,
    a_seek_wins_over_a_late_fetch,
    a_lost_connection_during_an_epoch_check_resets_nothing,
    a_session_spares_the_partitions_without_news,
    without_a_session_every_fetch_is_full_and_waits,
    an_evicted_session_is_replaced,
    a_damaged_batch_is_an_error_and_is_fetched_again,
    a_batch_that_cannot_be_decompressed_is_passed_only_by_a_seek,
    a_lasting_outage_is_reported_and_reading_goes_on_after_it,
    a_refusal_is_reported_and_skips_nothing,
    a_passing_failure_of_the_broker_is_retried_unseen,
    an_empty_reply_below_the_end_is_not_the_end,
);

/// With this a fetch is never abandoned, so its late reply reaches the consumer.
const BRIEF: Duration = Duration::from_millis(20);

fn checks_epoch(request: &Message) -> bool {
    request.body().contains("LastFetchedEpoch", 0)
}

async fn a_seek_wins_over_a_late_offset_lookup(kafka: &Kafka) {
    let ((proxy, client), topic) = (proxied(kafka).await, filled(kafka, 1, 10).await);
    for (place, first) in [(Offset::At(7), 7), (Offset::BeforeEnd(2), 8)] {
        let hold = proxy.on("ListOffsets").hold_reply();
        let mut consumer = client.consumer().subscribe([&topic]).await.unwrap();
        hold.wait().await.unwrap();
        consumer.seek((&topic, 0), place).unwrap();
        hold.release();
        assert_eq!(offsets(&next(&mut consumer).await), Vec::from_iter(first..10));
        assert_silent(&mut consumer).await;
    }
}

async fn a_seek_wins_over_a_late_fetch(kafka: &Kafka) {
    let ((proxy, client), topic) = (proxied(kafka).await, kafka.topic(1).await);
    kafka.write(&topic, 0, 0..5).await;
    kafka.write(&topic, 0, 5..10).await;
    let hold = proxy.on("Fetch").hold_reply();
    let builder = client.consumer().fetch_max_wait(BRIEF).start_at(Offset::At(5));
    let mut consumer = builder.subscribe([&topic]).await.unwrap();
    hold.wait().await.unwrap();
    consumer.seek((&topic, 0), Offset::At(2)).unwrap();
    hold.release();
    assert_eq!(offsets(&next(&mut consumer).await), Vec::from_iter(2..10));
    assert_silent(&mut consumer).await;
}

async fn a_lost_connection_during_an_epoch_check_resets_nothing(kafka: &Kafka) {
    let ((proxy, client), topic) = (proxied(kafka).await, filled(kafka, 1, 3).await);
    let cut = proxy.on("Fetch").when(checks_epoch).times(3).cut_reply();
    let builder = client.consumer().fetch_max_wait(BRIEF).offset_reset(OffsetReset::Latest);
    let mut consumer = builder.start_at(Offset::At(0)).subscribe([&topic]).await.unwrap();
    cut.wait().await.unwrap();
    kafka.write(&topic, 0, 3..6).await;
    cut.wait_times(3).await.unwrap();
    assert_eq!(values(&mut consumer, 6).await, ["0", "1", "2", "3", "4", "5"]);
    assert!(proxy.exchanges_of("ListOffsets").is_empty());
}

fn partitions_named(fetch: &Exchange) -> usize {
    fetch.request().body().find_all("FetchOffset").len()
}

async fn a_session_spares_the_partitions_without_news(kafka: &Kafka) {
    let ((proxy, client), topic) = (proxied(kafka).await, kafka.topic(5).await);
    let builder = client.consumer().fetch_max_wait(BRIEF);
    let mut consumer = builder.subscribe([&topic]).await.unwrap();
    prefetched(&consumer, 5).await;
    proxy.clear();
    kafka.write(&topic, 3, ["news"]).await;
    assert_eq!(values(&mut consumer, 1).await, ["news"]);
    assert_eq!(partitions_named(&fetching_from(&proxy, 1).await), 1);
    assert_eq!(proxy.exchanges_of("Fetch").iter().map(partitions_named).sum::<usize>(), 1);
}

async fn without_a_session_every_fetch_is_full_and_waits(kafka: &Kafka) {
    let ((proxy, client), topic) = (proxied(kafka).await, filled(kafka, 3, 1).await);
    let sessionless =
        proxy.on("Fetch").always().rewrite_request(|body| body.set("SessionEpoch", -1));
    let wait = Duration::from_millis(60);
    let mut consumer = client.consumer().fetch_max_wait(wait).subscribe([&topic]).await.unwrap();
    values(&mut consumer, 3).await;
    let first_idle = sessionless.fired() + 1;
    sessionless.wait_times(first_idle + 4).await.unwrap();
    for pair in sessionless.exchanges()[first_idle..].windows(2) {
        assert_eq!(pair[0].answer().unwrap().body()["SessionId"], 0);
        assert_eq!(partitions_named(&pair[1]), 3);
        assert!(pair[1].request().instant() - pair[0].request().instant() >= wait / 2);
    }
    kafka.write(&topic, 1, ["later"]).await;
    assert_eq!(values(&mut consumer, 1).await, ["later"]);
}

async fn an_evicted_session_is_replaced(kafka: &Kafka) {
    let ((proxy, client), topic) = (proxied(kafka).await, filled(kafka, 2, 1).await);
    let mut consumer = client.consumer().fetch_max_wait(BRIEF).subscribe([&topic]).await.unwrap();
    values(&mut consumer, 2).await;
    let evictions = [
        ("SessionId", ErrorCode::FETCH_SESSION_ID_NOT_FOUND),
        ("SessionEpoch", ErrorCode::INVALID_FETCH_SESSION_EPOCH),
    ];
    for (field, code) in evictions {
        let eviction = proxy.on("Fetch").rewrite_request(move |body| body.set(field, 999_999));
        assert_eq!(eviction.wait().await.unwrap().answered().await.unwrap().errors(), [code]);
        let renewal = proxy.on("Fetch").with("SessionEpoch", 1).delay_request(Duration::ZERO);
        kafka.write(&topic, 1, [field]).await;
        assert_eq!(values(&mut consumer, 1).await, [field]);
        renewal.wait().await.unwrap();
    }
}

async fn a_damaged_batch_is_an_error_and_is_fetched_again(kafka: &Kafka) {
    let ((proxy, client), topic) = (proxied(kafka).await, filled(kafka, 1, 2).await);
    kafka.write(&topic, 0, ["2", "3"]).await;
    let damage = proxy.on("Fetch").rewrite_reply(damage_last_byte);
    let mut consumer = client.consumer().subscribe([&topic]).await.unwrap();
    assert_eq!(values(&mut consumer, 2).await, ["0", "1"]);
    let error = failure(&mut consumer).await;
    assert_eq!(
        (error.kind(), error.topic_partition(), error.offset(), damage.fired()),
        (ErrorKind::CorruptBatch, Some((&*topic, 0)), Some(2), 1)
    );
    assert!(error.to_string().contains("CRC"), "{error}");
    assert_eq!(values(&mut consumer, 2).await, ["2", "3"]);
}

async fn a_batch_that_cannot_be_decompressed_is_passed_only_by_a_seek(kafka: &Kafka) {
    let ((proxy, client), topic) = (proxied(kafka).await, kafka.topic(1).await);
    let producer = client.producer().compression(Compression::Gzip).build().unwrap();
    producer.send(Record::to(&topic).value("x".repeat(1_000))).await.unwrap();
    kafka.write(&topic, 0, ["sound"]).await;
    // The compressed bytes start after the batch's header of 61.
    let damage = proxy.on("Fetch").with("FetchOffset", 0).always();
    let damage = damage.rewrite_reply(|body| edit_batches(body, |bytes| bytes[61] ^= 0xff));
    let mut consumer = client.consumer().check_crcs(false).subscribe([&topic]).await.unwrap();
    for _ in 0..2 {
        let error = failure(&mut consumer).await;
        assert_eq!(
            (error.kind(), error.topic_partition(), error.offset()),
            (ErrorKind::CorruptBatch, Some((&*topic, 0)), Some(0))
        );
    }
    assert_eq!((damage.fired(), consumer.position((&topic, 0)).await.unwrap()), (2, 0));
    consumer.seek((&topic, 0), Offset::At(1)).unwrap();
    assert_eq!(values(&mut consumer, 1).await, ["sound"]);
}

async fn a_lasting_outage_is_reported_and_reading_goes_on_after_it(kafka: &Kafka) {
    let (proxy, topic) = (kafka.proxy().await, filled(kafka, 1, 1).await);
    let client = Client::builder().bootstrap(proxy.bootstrap());
    let client = client.operation_timeout(Duration::from_secs(3)).connect().await.unwrap();
    let mut consumer = client.consumer().subscribe([&topic]).await.unwrap();
    values(&mut consumer, 1).await;
    proxy.outage(Outage::Refuse);
    kafka.write(&topic, 0, ["during"]).await;
    let error = failure(&mut consumer).await;
    assert_eq!((error.kind(), error.recovery()), (ErrorKind::Timeout, Recovery::Retry));
    assert_eq!(error.topic_partition(), Some((&*topic, 0)));
    assert!(proxy.connections() < 100, "{} connections", proxy.connections());
    proxy.heal();
    assert_eq!(values(&mut consumer, 1).await, ["during"]);
}

async fn a_refusal_is_reported_and_skips_nothing(kafka: &Kafka) {
    let ((proxy, client), topic) = (proxied(kafka).await, filled(kafka, 1, 2).await);
    let refusal = proxy.on("Fetch").replace_error(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    let mut consumer = client.consumer().subscribe([&topic]).await.unwrap();
    eventually("the fetch is refused", async || refusal.fired() == 1).await;
    // However late the application asks, the failure comes before the records that follow it.
    tokio::time::sleep(MOMENT).await;
    assert_eq!(failure(&mut consumer).await.kind(), ErrorKind::Authorization);
    assert_eq!(values(&mut consumer, 2).await, ["0", "1"]);
}

async fn a_passing_failure_of_the_broker_is_retried_unseen(kafka: &Kafka) {
    let ((proxy, client), topic) = (proxied(kafka).await, filled(kafka, 1, 2).await);
    let codes = [
        ErrorCode::UNKNOWN_SERVER_ERROR,
        ErrorCode::KAFKA_STORAGE_ERROR,
        ErrorCode::OFFSET_NOT_AVAILABLE,
        ErrorCode::UNKNOWN_LEADER_EPOCH,
    ];
    let refusals = codes.map(|code| proxy.on("Fetch").refuse(code));
    assert_eq!(read_to_end(client.consumer(), &topic).await, [0, 1]);
    assert!(refusals.iter().all(|refusal| refusal.fired() == 1));
}

/// A broker answers so while a read from tiered storage is slow, and when a quota is used up.
async fn an_empty_reply_below_the_end_is_not_the_end(kafka: &Kafka) {
    let ((proxy, client), topic) = (proxied(kafka).await, filled(kafka, 1, 2).await);
    let emptied = proxy.on("Fetch").times(3).rewrite_reply(|body| edit_batches(body, Vec::clear));
    assert_eq!(read_to_end(client.consumer(), &topic).await, [0, 1]);
    assert_eq!(emptied.fired(), 3);
}

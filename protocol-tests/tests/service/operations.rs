//! Health, outages and stopping.

use std::time::{Duration, Instant};

use klamm::service::{HealthReport, Store};
use klamm::{Client, ErrorKind};
use klamm_fixtures::Sandbox;
use klamm_fixtures::proxy::Outage;
use protocol_tests::{Kafka, eventually, on_kafka, within};

use crate::rig::{HOUR, Rig};

on_kafka!(
    it_rides_out_an_outage_that_outlasts_its_timeouts,
    a_successor_fences_it,
    state_without_a_store_stops_it_and_makes_no_dead_letter,
);

/// `--nocapture` shows how long each took.
#[tokio::test]
async fn with_the_broker_frozen_health_turns_bad_and_a_stop_ends_in_time_and_loses_nothing() {
    let kafka = &Kafka::start(Sandbox::builder().set("broker.session.timeout.ms", "600000"));
    let (rig, proxy) = (Rig::new(kafka, 1).await, kafka.proxy().await);
    // Nothing but the stop's own deadline can end its waits.
    let client = Client::builder().bootstrap(proxy.bootstrap()).request_timeout(HOUR);
    let client = client.operation_timeout(HOUR).build().unwrap();
    let counting = |client| rig.builder(client, "1").state(Store::in_memory("counts"));
    let builder = counting(&client).producer(|it| it.delivery_timeout(2 * HOUR));
    let service = rig.spawn(builder.stop_timeout(Duration::from_secs(5))).await;
    service.await_partitions(1).await;
    let (health, commit) = (service.health.clone(), proxy.on("EndTxn").hold_reply());
    rig.write(["a", "a"]).await;
    commit.wait().await.unwrap();

    let (broker, frozen) = (&kafka.sandbox.brokers()[0], Instant::now());
    broker.freeze().unwrap();
    eventually("it is not connected", async || !health.report().is_connected).await;
    assert!(!health.report().is_ready && health.report().lag_time > Duration::from_secs(5));
    let (noticed, stopped) = (frozen.elapsed(), Instant::now());
    assert_eq!(within(service.stop()).await.unwrap_err().kind(), ErrorKind::Timeout);
    println!("health turned bad after {noticed:.2?}, and the stop took {:.3?}", stopped.elapsed());
    assert_eq!(health.report(), HealthReport::default());

    broker.thaw().unwrap();
    rig.write(["a"]).await;
    within(rig.run_to_end(counting(&kafka.client().await))).await.unwrap();
    assert_eq!(rig.visible().await, ["a=1", "a=2", "a=3"]);
}

async fn it_rides_out_an_outage_that_outlasts_its_timeouts(kafka: &Kafka) {
    let (rig, proxy) = (Rig::new(kafka, 1).await, kafka.proxy().await);
    let client =
        Client::builder().bootstrap(proxy.bootstrap()).operation_timeout(Duration::from_secs(3));
    let builder = rig.builder(&client.build().unwrap(), "1").state(Store::in_memory("counts"));
    let service =
        rig.spawn(builder.consumer(|it| it.session_timeout(Duration::from_secs(5)))).await;
    let commit = proxy.on("EndTxn").drop_reply();
    rig.write(["a"]).await;
    commit.wait().await.unwrap();
    proxy.outage(Outage::Refuse);
    rig.write(["a"]).await;
    eventually("its partition is lost", async || service.health.report().assigned == 0).await;
    proxy.heal();
    assert_eq!(rig.await_output(2).await, ["a=1", "a=2"]);
    eventually("it tells of progress", async || service.health.report().last_progress.is_some())
        .await;
    service.stop().await.unwrap();
    assert_eq!(rig.visible().await.len(), 2);
}

async fn a_successor_fences_it(kafka: &Kafka) {
    let (rig, client) = (Rig::new(kafka, 1).await, kafka.client().await);
    let zombie = rig.spawn(rig.builder(&client, "1")).await;
    zombie.await_partitions(1).await;
    let _successor = rig.subscribe(rig.builder(&client, "1")).await;
    assert_eq!(zombie.task.await.unwrap().unwrap_err().kind(), ErrorKind::Fenced);
}

async fn state_without_a_store_stops_it_and_makes_no_dead_letter(kafka: &Kafka) {
    let (rig, client) = (Rig::new(kafka, 1).await, kafka.client().await);
    rig.write(["a"]).await;
    let builder = rig.builder(&client, "1").dead_letter_topic(rig.dead_topic());
    assert_eq!(rig.run_to_end(builder).await.unwrap_err().kind(), ErrorKind::Config);
    assert_eq!(rig.dead_letters().await, []);
}

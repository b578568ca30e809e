//! Which transaction protocol is spoken.

use std::time::Duration;

use klamm::wire::Value;
use klamm::{ErrorCode, TransactionalProducer};
use klamm_fixtures::Sandbox;
use protocol_tests::{Kafka, unique, within};

use crate::rig::{Rig, administer, one};

/// Returns once the client has certainly heard of the new level.
async fn set_level(kafka: &Kafka, rig: &Rig<'_>, level: i16, upgrade_type: i8) {
    let update = Value::empty().with("Feature", "transaction.version");
    let update = update.with("MaxVersionLevel", level).with("UpgradeType", i16::from(upgrade_type));
    administer(kafka, "UpdateFeatures", Value::empty().with("FeatureUpdates", one(update))).await;
    let tells_level = |feature: &Value| {
        feature["Name"] == "transaction.version" && feature["MaxVersionLevel"] == level
    };
    for _ in 0..3 {
        rig.proxy.clear();
        let told = rig.proxy.wait_for(|exchange| {
            let features = exchange.reply().and_then(|reply| reply.body().get("FinalizedFeatures"));
            features.and_then(Value::as_array).is_some_and(|all| all.iter().any(tells_level))
        });
        told.await.unwrap();
    }
}

/// Commits a record and an offset, with `meanwhile` in the middle, and checks the requests after it.
async fn commit_under(
    protocol: u8,
    rig: &Rig<'_>,
    producer: &mut TransactionalProducer,
    meanwhile: impl Future<Output = ()>,
) {
    let mut tx = rig.begin_with(producer, "before").await;
    meanwhile.await;
    rig.proxy.clear();
    tx.enqueue(rig.record("after").partition(1)).await.unwrap();
    rig.add_offset(&mut tx, &unique("group"), 1);
    tx.commit().await.unwrap();

    let version = |api| Some(rig.proxy.exchanges_of(api).last()?.request().frame().version());
    for (api, first_of_protocol_2) in [("Produce", 12), ("TxnOffsetCommit", 5), ("EndTxn", 5)] {
        assert_eq!(version(api).unwrap() >= first_of_protocol_2, protocol == 2, "{api}");
    }
    for api in ["AddPartitionsToTxn", "AddOffsetsToTxn"] {
        assert_eq!(version(api).is_some(), protocol == 1, "{api}");
    }
}

#[tokio::test]
#[cfg_attr(kafka_3, ignore = "needs Kafka 4")]
async fn the_protocol_follows_the_finalized_level_between_transactions() {
    let kafka = Kafka::start(Sandbox::builder().transaction_version(1));
    within(async {
        let often = Duration::from_millis(100);
        let rig = Rig::with(&kafka, 2, |client| client.metadata_max_age(often)).await;
        let mut producer = rig.transactional().await;
        commit_under(1, &rig, &mut producer, set_level(&kafka, &rig, 2, 1)).await;
        commit_under(2, &rig, &mut producer, set_level(&kafka, &rig, 1, 2)).await;
        commit_under(1, &rig, &mut producer, async {}).await;
        assert_eq!(rig.stored().await, [["before"; 3], ["after"; 3]].concat());
    })
    .await;
}

#[tokio::test]
#[cfg_attr(kafka_3, ignore = "needs Kafka 4")]
async fn a_wait_for_markers_ends_whatever_the_coordinator_says() {
    let rig = Rig::new(Kafka::shared(), 1).await;
    within(async {
        let mut producer = rig.transactional().await;
        let question = || rig.proxy.on("DescribeTransactions");
        let refused = question().refuse(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED);
        let never_done = question().always().rewrite_reply(|body| {
            for state in body.find_all_mut("TransactionState") {
                *state = "PrepareCommit".into();
            }
        });
        // Only a transaction that follows the last one closely asks.
        let mut count = 0;
        while refused.fired() == 0 || never_done.fired() < 3 {
            rig.begin_with(&mut producer, "close behind").await.commit().await.unwrap();
            count += 1;
        }
        assert_eq!(rig.stored().await, vec!["close behind"; count]);
    })
    .await;
}

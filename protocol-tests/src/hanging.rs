//! Staging a transaction that really hangs.

use std::sync::LazyLock;

use klamm::admin::{RawRequest, Recipient};
use klamm::wire::{Api, Value};
use klamm::{Client, Record};
use klamm_fixtures::Sandbox;

use crate::{Kafka, eventually};

impl Kafka {
    /// A shared broker that, like those before Kafka 3.6, takes a transactional write without asking
    /// the coordinator.
    pub fn unverifying() -> &'static Self {
        static SHARED: LazyLock<Kafka> = LazyLock::new(|| {
            let sandbox = Sandbox::builder().transaction_version(1);
            Kafka::start(sandbox.set("transaction.partition.verification.enable", "false"))
        });
        &SHARED
    }

    /// Makes a write to partition 0 arrive after its transaction's abort marker, where it opens a
    /// transaction that no coordinator knows. Gives its offset.
    pub async fn hang_a_transaction(&self, topic: &str, id: &str) -> i64 {
        let (proxy, admin) = (self.proxy().await, self.client().await.admin());
        let hold = proxy.on("Produce").hold_request();
        let client = Client::connect(proxy.bootstrap()).await.unwrap();
        let mut producer = client.producer().transactional(id).await.unwrap();
        let tx = producer.begin().await.unwrap();
        let late = tx.enqueue(Record::to(topic).partition(0).value("late")).await.unwrap();
        hold.wait().await.unwrap();

        // klamm waits for its writes before it aborts, so this plays a client that does not.
        let known = admin.describe_transaction(id).await.unwrap();
        let abort = Value::empty()
            .with("TransactionalId", id)
            .with("ProducerId", known.producer_id)
            .with("ProducerEpoch", known.epoch)
            .with("Committed", false);
        let abort = RawRequest::new(Api::from_name("EndTxn").unwrap(), abort).version(3);
        let reply = admin.request(abort.to(Recipient::TransactionCoordinator(id.into()))).await;
        assert_eq!(reply.unwrap().body["ErrorCode"], 0);
        eventually("the abort is complete", async || {
            admin.describe_transaction(id).await.unwrap().state == "CompleteAbort"
        })
        .await;

        hold.release();
        late.await.unwrap();
        self.end_offset(topic, 0).await - 1
    }
}

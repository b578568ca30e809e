//! Groups whose brokers are restarted one by one.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use klamm::{Assignor, BoxError, ConsumerHandle, GroupProtocol, RebalanceListener, TopicPartition};
use klamm_fixtures::Sandbox;
use protocol_tests::{GROUP_PROTOCOLS, Kafka, eventually, unique, within};

struct Counter(Arc<AtomicUsize>);

impl RebalanceListener for Counter {
    async fn assigned(&mut self, _: &ConsumerHandle, _: &[TopicPartition]) -> Result<(), BoxError> {
        self.0.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }
}

/// Every broker stops once, so the coordinator moves at least once.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn members_keep_their_partitions_and_commit_through_a_rolling_restart() {
    let sandbox = Sandbox::builder().brokers(3).set("group.consumer.session.timeout.ms", "45000");
    let kafka = Kafka::start(sandbox);
    let (topic, client) = (kafka.topic(1).await, kafka.client().await);
    let (assignments, mut members) = (Arc::<AtomicUsize>::default(), Vec::new());
    for protocol in GROUP_PROTOCOLS {
        for is_static in [false, true] {
            let mut member = client.consumer().group(unique("group")).group_protocol(*protocol);
            if is_static {
                member = member.instance_id("one");
            } else if *protocol == GroupProtocol::Classic {
                member = member.assignors([Assignor::CooperativeSticky]);
            }
            let member = member.listener(Counter(assignments.clone())).subscribe([&topic]);
            members.push(member.await.unwrap());
        }
    }
    let count = || assignments.load(Ordering::Relaxed);
    eventually("all have the partition", async || count() == members.len()).await;

    for (offset, broker) in kafka.sandbox.brokers().iter().enumerate() {
        broker.stop().unwrap();
        kafka.write(&topic, 0, [offset]).await;
        for member in &mut members {
            let records = within(member.next()).await.unwrap().unwrap();
            assert_eq!(records.iter().next().unwrap().offset(), offset as i64);
            member.commit(&records).await.unwrap();
        }
        broker.restart().unwrap();
    }
    assert_eq!(count(), members.len(), "a member was assigned its partition again");
}

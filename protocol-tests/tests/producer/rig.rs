//! A client behind a proxy of its own, with a topic of its own.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use klamm::admin::RawRequest;
use klamm::wire::{Api, Batch, Batches, Value};
use klamm::{
    Client, ClientBuilder, Delivery, Error, GroupIdentity, Offsets, Producer, ProducerBuilder,
    Record, TopicPartition, Transaction, TransactionalProducer,
};
use klamm_fixtures::proxy::{Exchange, Proxy};
use protocol_tests::{Kafka, unique};

/// For a deadline that a test waits out. What should succeed must do so in that time too.
pub(crate) const SHORT: Duration = Duration::from_secs(3);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) struct Rig<'a> {
    kafka: &'a Kafka,
    pub(crate) proxy: Proxy,
    pub(crate) client: Client,
    pub(crate) topic: String,
}

impl<'a> Rig<'a> {
    pub(crate) async fn new(kafka: &'a Kafka, partitions: i32) -> Self {
        Self::with(kafka, partitions, |client| client).await
    }

    /// Its client gives up an operation after [`SHORT`].
    pub(crate) async fn impatient(kafka: &'a Kafka) -> Self {
        // A cluster's first transaction takes longer.
        kafka.client().await.producer().transactional(unique("warm-up")).await.unwrap();
        Self::with(kafka, 1, |client| client.operation_timeout(SHORT)).await
    }

    pub(crate) async fn with(
        kafka: &'a Kafka,
        partitions: i32,
        change: impl FnOnce(ClientBuilder) -> ClientBuilder,
    ) -> Self {
        let (proxy, topic) = (kafka.proxy().await, kafka.topic(partitions).await);
        // With every leader up, the only errors are those that the test stages.
        let probe = kafka.client().await.admin();
        let all = (0..partitions).map(|partition| (&topic, partition));
        probe.list_offsets(all, klamm::Offset::End, Default::default()).await.unwrap();
        let client = Client::builder().bootstrap(proxy.bootstrap());
        let client = client.backoff(Duration::from_millis(10), Duration::from_millis(100));
        Self { kafka, client: change(client).connect().await.unwrap(), proxy, topic }
    }

    pub(crate) fn producer(&self) -> Producer {
        self.client.producer().build().unwrap()
    }

    /// Its batches go only when they are full or hurried.
    pub(crate) fn lingering(&self) -> ProducerBuilder {
        self.client.producer().linger(HOUR).delivery_timeout(2 * HOUR)
    }

    pub(crate) async fn transactional(&self) -> TransactionalProducer {
        self.client.producer().transactional(unique("tx")).await.unwrap()
    }

    /// A record for partition 0.
    pub(crate) fn record(&self, value: impl ToString) -> Record<'_> {
        Record::to(&self.topic).partition(0).value(value.to_string())
    }

    pub(crate) async fn enqueue_all(
        &self,
        producer: &Producer,
        values: impl IntoIterator<Item = impl ToString>,
    ) -> Vec<Delivery> {
        let mut deliveries = Vec::new();
        for value in values {
            deliveries.push(without_yielding(producer.enqueue(self.record(value))).await.unwrap());
        }
        deliveries
    }

    /// An open transaction whose one record the broker has.
    pub(crate) async fn begin_with<'p>(
        &self,
        producer: &'p mut TransactionalProducer,
        value: impl ToString,
    ) -> Transaction<'p> {
        let tx = producer.begin().await.unwrap();
        tx.send(self.record(value)).await.unwrap();
        tx
    }

    pub(crate) async fn commit_one(
        &self,
        producer: &mut TransactionalProducer,
        value: impl ToString,
    ) {
        self.begin_with(producer, value).await.commit().await.unwrap();
    }

    pub(crate) fn add_offset(&self, tx: &mut Transaction<'_>, group: &str, offset: i64) {
        let offsets = Offsets::from([(TopicPartition::new(&self.topic, 0), offset.into())]);
        tx.add_offsets(GroupIdentity::outside(group), offsets);
    }

    /// What a `read_committed` reader gets, once no transaction is open.
    pub(crate) async fn stored(&self) -> Vec<String> {
        self.kafka.committed_values(&self.topic).await
    }

    /// Every batch that the client has sent, in order.
    pub(crate) fn sent(&self) -> Vec<Batch> {
        self.proxy.exchanges_of("Produce").iter().flat_map(batches).collect()
    }

    /// The epoch and first sequence of each of those.
    pub(crate) fn stamps(&self) -> Vec<(i16, i32)> {
        self.sent().iter().map(|batch| (batch.producer_epoch(), batch.base_sequence())).collect()
    }
}

/// Skips the turn that an enqueue gives the sender after a full batch, so that batches pile up.
pub(crate) async fn without_yielding<T>(enqueue: impl Future<Output = T>) -> T {
    let mut enqueue = pin!(enqueue);
    match enqueue.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => enqueue.await,
    }
}

pub(crate) fn batches(produce: &Exchange) -> Vec<Batch> {
    let fields = produce.request().body().find_all("Records");
    let read = |field: &Value| Batches::new(field.as_bytes().unwrap().to_vec().into());
    fields.into_iter().flat_map(read).map(Result::unwrap).collect()
}

pub(crate) async fn offsets(deliveries: Vec<Delivery>) -> Vec<i64> {
    let mut offsets = Vec::new();
    for delivery in deliveries {
        offsets.push(delivery.await.unwrap().offset().unwrap());
    }
    offsets
}

pub(crate) fn numbers(range: std::ops::Range<usize>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

#[track_caller]
pub(crate) fn assert_mentions(error: &Error, text: &str) {
    assert!(error.to_string().contains(text), "{text:?} is not in {error:?}");
}

/// Changes the cluster with one raw request, which must succeed.
pub(crate) async fn administer(kafka: &Kafka, api: &str, body: Value) {
    let request = RawRequest::new(Api::from_name(api).unwrap(), body).version(1);
    let reply = kafka.client().await.admin().request(request).await.unwrap().body;
    assert!(reply.find_all("ErrorCode").iter().all(|code| **code == 0), "{reply:?}");
}

/// An array of one element.
pub(crate) fn one(element: Value) -> Value {
    Value::from_iter([element])
}

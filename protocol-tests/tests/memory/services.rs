//! What a service holds when a key is stuck, and when its store is far larger than its cache.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use klamm::service::{Context, Failure, Input, ServiceBuilder, Store, Worker};
use klamm::{Offset, Record};
use protocol_tests::{Kafka, eventually, unique};
use tokio::sync::Notify;

use crate::{MIB, alone, peak_growth};

const RECORDS: usize = 80_000;
const VALUE: [u8; 1_000] = [b'x'; 1_000];
/// For the service, its consumer and its producer alike.
const BUFFER: usize = 2 * MIB;

/// Keeps each value under its key, and passes it on.
#[derive(Clone)]
struct Keeper {
    output: String,
    handled: Arc<AtomicUsize>,
    /// The first record waits for this, if it is there.
    release: Option<Arc<Notify>>,
}

impl Worker for Keeper {
    async fn handle(&self, record: &Input, context: &mut Context) -> Result<(), Failure> {
        if let Some(release) = self.release.as_ref().filter(|_| record.offset() == 0) {
            release.notified().await;
        } else if self.release.is_none() {
            let before = context.state().get(record.key().unwrap())?;
            assert_eq!(before.is_some(), record.offset() >= RECORDS as i64, "{}", record.id());
            context.state().put(record.key().unwrap(), record.value().unwrap());
        }
        context.send(record.forward(&self.output));
        self.handled.fetch_add(1, Relaxed);
        Ok(())
    }
}

/// Each key once, in no order.
async fn write(kafka: &Kafka, topic: &str, count: usize) {
    let producer = kafka.client().await.producer().build().unwrap();
    for key in (0..count).map(|number| (number * 7_919 % RECORDS).to_string()) {
        producer.enqueue(Record::to(topic).key(key).value(&VALUE[..])).await.unwrap();
    }
    producer.close().await.unwrap();
}

async fn service(kafka: &Kafka, group: &str) -> ServiceBuilder {
    let service = kafka.client().await.service(group, group).buffer_bytes(BUFFER).concurrency(8);
    let service = service.producer(|producer| producer.buffer_bytes(BUFFER));
    service.consumer(|consumer| consumer.buffer_bytes(BUFFER).stop_at(Offset::End))
}

#[track_caller]
fn assert_within(what: &str, peak: usize, bound: usize) {
    println!("{what}: the heap grew by {:.1} of {} MiB", peak as f64 / MIB as f64, bound / MIB);
    assert!(peak <= bound, "{what} took {peak} bytes");
}

#[test]
fn a_stuck_key_with_80_mb_behind_it_keeps_a_service_within_its_buffers() {
    alone(async |kafka| {
        let (input, output, release) = (kafka.topic(1).await, kafka.topic(1).await, Arc::default());
        let keeper =
            Keeper { output, handled: Arc::default(), release: Some(Arc::clone(&release)) };
        write(kafka, &input, RECORDS).await;
        let peak = peak_growth(async {
            let service = service(kafka, &unique("stuck")).await.subscribe([&input]).await.unwrap();
            let health = service.health();
            let stuck = async {
                // The age of the stuck record shows that the others have had time to pile up.
                eventually("it reads", async || !health.report().lag_time.is_zero()).await;
                let later = health.report().lag_time + std::time::Duration::from_secs(3);
                eventually("it stands", async || health.report().lag_time > later).await;
                assert_eq!(health.report().last_progress, None);
                release.notify_one();
            };
            tokio::join!(service.run(keeper.clone()), stuck).0.unwrap();
        });
        assert_within("a stuck key", peak.await, 4 * BUFFER);
        assert_eq!(keeper.handled.load(Relaxed), RECORDS);
    });
}

#[test]
fn a_store_on_disk_ten_times_its_cache_is_written_opened_and_rebuilt_within_its_bounds() {
    const CACHE: usize = RECORDS * VALUE.len() / 10;
    alone(async |kafka| {
        let (input, output, group) = (kafka.topic(1).await, kafka.topic(1).await, unique("large"));
        let keeper = Keeper { output, handled: Arc::default(), release: None };
        let folder =
            Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("large-{}", std::process::id()));
        for (what, count, is_lost) in
            [("writing", RECORDS, false), ("opening", 1_000, false), ("rebuilding", 1_000, true)]
        {
            write(kafka, &input, count).await;
            if is_lost {
                std::fs::remove_dir_all(&folder).unwrap();
            }
            let peak = peak_growth(async {
                let service =
                    service(kafka, &group).await.state(Store::on_disk("all", &folder, CACHE));
                service.subscribe([&input]).await.unwrap().run(keeper.clone()).await.unwrap();
            });
            assert_within(what, peak.await, CACHE + 4 * BUFFER);
        }
        std::fs::remove_dir_all(&folder).unwrap();
        assert_eq!(keeper.handled.load(Relaxed), RECORDS + 2_000);
    });
}

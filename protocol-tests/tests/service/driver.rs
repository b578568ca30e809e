//! The test driver, which needs no broker.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use klamm::Record;
use klamm::service::{Context, Failure, Input, Store, TestDriver, Worker};
use protocol_tests::value_text;

#[tokio::test]
async fn retries_come_by_its_own_clock_and_look_like_the_first_time() {
    struct Down(AtomicU32);

    impl Worker for Down {
        async fn handle(&self, record: &Input, _: &mut Context) -> Result<(), Failure> {
            assert_eq!((record.id(), record.timestamp()), ("in-3-0".into(), 7));
            assert_eq!(record.headers().iter().count(), 1);
            Err(Failure::passing(format!("attempt {}", self.0.fetch_add(1, Relaxed) + 1)))
        }
    }

    let delays = [10, 300].map(Duration::from_secs);
    let mut driver =
        TestDriver::new(|it| it.retry_after(delays).dead_letter_topic("dead"), Down(0.into()))
            .unwrap();
    driver
        .send(Record::to("in").partition(3).timestamp(7).header("klamm.error", "own"))
        .await
        .unwrap();
    driver.advance(Duration::from_secs(309)).await.unwrap();
    let [retry] = driver.output("test-retry-2") else { panic!("{driver:?}") };
    assert_eq!(
        (retry.partition(), &*value_text(retry.headers().get("klamm.retry"))),
        (3, "1 310000 7")
    );
    assert!(driver.output("dead").is_empty());
    driver.advance(Duration::from_secs(1)).await.unwrap();
    assert_eq!(value_text(driver.output("dead")[0].headers().get("klamm.error")), "attempt 3");
}

#[tokio::test]
async fn a_range_sees_the_committed_state_under_the_records_own_changes() {
    struct Edit;

    impl Worker for Edit {
        async fn handle(&self, record: &Input, context: &mut Context) -> Result<(), Failure> {
            let (puts, deletes): (Vec<&str>, Vec<&str>) = record.json()?;
            let state = context.state();
            puts.iter().for_each(|key| state.put(key, record.offset().to_string()));
            deletes.iter().for_each(|key| state.delete(key));
            assert_eq!(state.range("z".."a").count(), 0);
            assert_eq!((state.prefix("").count(), state.prefix("e").count()), (5, 1));
            let seen =
                state.range("b".."f").map(|entry| entry.map(|(key, value)| [key, value].concat()));
            let seen = seen.collect::<Result<Vec<_>, _>>()?.concat();
            context.send(Record::to("out").value(seen));
            Ok(())
        }
    }

    let mut driver = TestDriver::new(|it| it.state(Store::in_memory("keys")), Edit).unwrap();
    for edits in [r#"[["a","b","c","e","f"],[]]"#, r#"[["d","e"],["c","x"]]"#] {
        driver.send(Record::to("in").value(edits)).await.unwrap();
    }
    let seen = Vec::from_iter(driver.output("out").iter().map(|it| value_text(it.value())));
    assert_eq!(seen, ["b0c0e0", "b0d1e1"]);
}

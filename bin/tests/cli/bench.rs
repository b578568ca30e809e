use crate::harness::{eventually, klamm};
use crate::released::assert_keys;

#[test]
fn every_measure_is_reported_and_the_topic_is_removed() {
    let lines =
        klamm("bench -J --partitions 2 --records 100 --rounds 1 --rate 200 --duration 100ms")
            .succeeds()
            .json();
    assert_keys("bench", &lines);
    let measures: Vec<_> = lines.iter().map(|line| line["measure"].as_str().unwrap()).collect();
    assert_eq!(
        measures,
        ["produce", "consume", "latency", "commits", "commits", "commits", "commits"]
    );
    assert_eq!(lines[2]["records"], 20);
    assert_eq!(lines[6]["records_per_transaction"], 100);
    assert!(lines[6]["records_per_second"]["median"].as_f64().unwrap() > 0.0);
    eventually("its topic is gone", || {
        !klamm("topic list").succeeds().text().contains("klamm-bench")
    });
}

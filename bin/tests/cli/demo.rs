use serde_json::json;

use crate::harness::{klamm, offline};
use crate::released::assert_keys;

#[test]
fn with_no_arguments_it_bills_each_order_once_on_a_broker_of_its_own() {
    let demo = offline("demo").env("KLAMM_SECURITY_PROTOCOL", "SSL").succeeds().said("SIGKILL");
    let committed: Vec<_> = demo.lines()[1].split_whitespace().collect();
    assert_eq!(committed, ["read_committed", "10,000", "10,000", "0", "0"]);
}

#[test]
fn on_a_given_cluster_the_kill_leaves_aborted_records() {
    let counts = &klamm("demo -J").succeeds().json()[0];
    assert_keys("demo", std::slice::from_ref(counts));
    let exact = json!({ "records": 10_000, "once": 10_000, "doubled": 0, "lost": 0 });
    assert_eq!(counts["read_committed"], exact);
    assert!(counts["aborted"].as_u64().unwrap() > 0);
    assert_eq!(counts["read_uncommitted"]["doubled"], counts["aborted"]);
}

use klamm::ErrorKind;
use serde_json::json;

use crate::harness::{klamm, offline, topic, unique};
use crate::released::assert_keys;
use crate::staging::{Hanging, begin, block_on, end, write};

#[test]
fn an_open_transaction_is_listed_and_described() {
    let (topic, id) = (topic(1), unique("tx"));
    write(&topic, &["before"]);
    let tx = begin(&topic, &id, &["a", "b"]);
    let listed = |state| {
        let ids = klamm(&format!("txn list --state {state} -J")).succeeds().json();
        ids.iter().any(|it| it["transactional_id"] == id)
    };
    assert!(listed("ongoing") && !listed("Empty"));

    let known = klamm(&format!("txn describe {id} -J")).succeeds().json().remove(0);
    assert_eq!(known["partitions"], json!([{ "topic": topic, "partition": 0 }]));
    assert!(klamm(&format!("txn describe {id}")).succeeds().text().contains("timeout     10m"));
    let producers = klamm(&format!("txn producers {topic} -J")).succeeds().json();
    let ours = producers.iter().find(|it| it["producer_id"] == known["producer_id"]).unwrap();
    assert_eq!((&ours["open_transaction_offset"], &ours["last_sequence"]), (&json!(1), &json!(1)));
    end(&topic, tx, true);
}

#[test]
fn a_running_transaction_is_fenced_and_never_aborted_in_one_partition() {
    let (topic, id) = (topic(1), unique("tx"));
    let tx = begin(&topic, &id, &["a"]);
    klamm(&format!("txn abort {topic} --yes")).fails(1, "klamm txn fence");
    klamm(&format!("txn fence {id}")).fails(2, "--yes");
    assert_eq!(klamm(&format!("count {topic} -J")).succeeds().json()[0]["open"], 1);

    klamm(&format!("txn fence no-such-id {id} --yes")).fails(1, "TRANSACTIONAL_ID_NOT_FOUND");
    assert_eq!(klamm(&format!("count {topic} -J")).succeeds().json()[0]["aborted"], 1);
    assert_eq!(block_on(tx.commit()).1.unwrap_err().kind(), ErrorKind::Fenced);
}

#[test]
fn a_hanging_transaction_is_aborted_once_that_is_confirmed() {
    let hanging = Hanging::stage();
    let abort = format!("txn abort {} -b {}", hanging.topic, hanging.kafka.bootstrap());
    offline(&abort).fails(2, "--yes");
    offline(&format!("{abort} -o 99 --yes")).fails(1, "no such transaction");
    let aborted = offline(&format!("{abort} --yes -J")).succeeds().json();
    assert_keys("txn abort", &aborted);
    assert_eq!(aborted[0]["first_offset"], hanging.offset);
    hanging.assert_freed();
}

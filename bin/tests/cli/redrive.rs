use serde_json::json;

use crate::apache::kcat;
use crate::harness::{Klamm, eventually, klamm, topic, unique};
use crate::records::{read, topic_with};
use crate::staging::{block_on, client};

fn redrive(letters: &str, group: &str, flags: &str) -> Klamm {
    klamm(&format!("redrive {letters} -g {group} --transactional-id {group} {flags}"))
}

#[test]
fn the_chosen_letters_go_back_once_as_they_were() {
    let (input, letters, group) = (topic(2), topic(1), unique("group"));
    klamm(&format!("produce {input} -p 1 -K: -H via=web"))
        .input("7:tea\n8:cake\n9:tart\n")
        .succeeds();
    let failing = client().processor(unique("group"), unique("tx")).handler_attempts(1);
    let processor = block_on(failing.dead_letter_topic(&letters).subscribe([&input])).unwrap();
    let stopper = processor.stopper();
    let handler = klamm::handler_fn(|_, _| Err("the till is closed".into()));
    let running = block_on(async { (tokio::spawn(processor.run(handler)),) }).0;
    eventually("all are dead letters", || read(&letters).lines().count() == 3);
    stopper.stop();
    block_on(running).unwrap().unwrap();
    let sent_back =
        || kcat(&format!(r"-C -e -t {input} -p 1 -o 3 -f %k:%s:%h\n")).succeeds().text().to_owned();

    let plan = redrive(&letters, &group, "--grep ^t --dry-run -J").succeeds().json();
    assert_eq!(plan.len(), 2);
    assert_eq!((&plan[0]["to_topic"], &plan[0]["to_partition"]), (&json!(input), &json!(1)));
    assert_eq!(sent_back(), "");
    for read in ["3 records read, 2 committed", "0 records read"] {
        redrive(&letters, &group, "--grep ^t").succeeds().said(read);
        assert_eq!(sent_back(), "7:tea:via=web\n9:tart:via=web\n");
    }
    redrive(&letters, &group, "--dry-run").succeeds().said("0 letters");
    redrive(&letters, &unique("group"), "--key 8 --since 1h --header via=web").succeeds();
    assert!(sent_back().ends_with("tart:via=web\n8:cake:via=web\n"));
}

#[test]
fn a_record_that_is_no_letter_stops_it_and_is_not_passed_over() {
    let (letters, group) = (topic_with("stray\n"), unique("group"));
    for flags in ["--dry-run", "", ""] {
        redrive(&letters, &group, flags).fails(1, "no dead letter").said("offset 0");
    }
    redrive(&letters, &group, "--header klamm.source")
        .succeeds()
        .said("1 record read, 0 committed");
    klamm(&format!("redrive {letters} -g {group}")).fails(2, "--transactional-id");
}

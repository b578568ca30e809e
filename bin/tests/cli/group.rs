use serde_json::{Value, json};

use crate::harness::{klamm, topic, unique};
use crate::staging::{block_on, member, write};

fn describe(group: &str) -> Value {
    klamm(&format!("group describe {group} -J")).succeeds().json().remove(0)
}

fn committed(group: &str) -> Value {
    describe(group)["partitions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["committed_offset"].clone())
        .collect()
}

#[test]
fn seeking_moves_offsets_and_a_dry_run_does_not() {
    let (topic, group) = (topic(2), unique("group"));
    write(&topic, &["a", "b", "c"]);
    klamm(&format!("group seek {group} {topic} -o beginning")).succeeds();
    assert_eq!((committed(&group), &describe(&group)["lag"]), (json!([0, 0]), &json!(3)));

    let plan = klamm(&format!("group seek {group} -o -1 --dry-run -J")).succeeds().json();
    assert_eq!((&plan[0]["from"], &plan[0]["to"]), (&json!(0), &json!(2)));
    assert_eq!(committed(&group), json!([0, 0]));

    klamm(&format!("group seek {group} -p 0 -o 1")).succeeds();
    assert_eq!(committed(&group), json!([1, 0]));
    klamm(&format!("group seek {group} -o 2999-01-01T00:00:00Z")).succeeds();
    assert_eq!(committed(&group), json!([3, 0]));
}

#[test]
fn a_seek_that_cannot_be_right_changes_nothing() {
    let (topic, group) = (topic(2), unique("group"));
    write(&topic, &["a", "b"]);
    klamm(&format!("group seek {group} -o end")).fails(1, "name its topics");
    klamm(&format!("group seek {group} {topic} -o 2")).fails(1, "-1 has no offset 2");
    klamm(&format!("group seek {group} {topic} -p 2 -o end")).fails(1, "only 2 partitions");
    klamm(&format!("group seek {group} {topic} -o stored")).fails(2, "stored");
    klamm(&format!("group describe {group}")).fails(1, "GROUP_ID_NOT_FOUND");
}

#[test]
fn a_member_is_shown_and_protects_its_group() {
    let (topic, group) = (topic(1), unique("group"));
    write(&topic, &["a"]);
    let member = member(&group, &topic);
    let described = describe(&group);
    assert_eq!(described["members"][0]["assignment"], json!([{ "topic": topic, "partition": 0 }]));
    assert_eq!(described["partitions"][0]["member_id"], described["members"][0]["member_id"]);
    let table = klamm(&format!("group describe {group}")).succeeds();
    assert!(table.lines()[0].contains("Stable, 1 member"), "{}", table.text());
    assert!(table.text().ends_with(" 1\n"), "{}", table.text());

    klamm(&format!("group seek {group} {topic} -o end --dry-run")).fails(1, "has members");
    klamm(&format!("group delete {group} --yes")).fails(1, "has members");
    block_on(member.close()).unwrap();
}

#[test]
fn offsets_and_groups_are_deleted_once_that_is_confirmed() {
    let (kept, dropped, group) = (topic(1), topic(2), unique("group"));
    let is_listed =
        || klamm("group list -J").succeeds().json().iter().any(|it| it["group"] == group);
    klamm(&format!("group seek {group} {kept} {dropped} -o end")).succeeds();
    klamm(&format!("group delete {group} --topic {dropped} --yes")).succeeds();
    assert_eq!(committed(&group), json!([0]));

    klamm(&format!("group delete {group}")).fails(2, "--yes");
    assert!(is_listed());
    klamm(&format!("group delete {group} --yes")).succeeds();
    assert!(!is_listed());
}

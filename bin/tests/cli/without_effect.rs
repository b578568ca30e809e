use crate::harness::offline;

#[test]
fn config_names_each_setting_that_has_no_effect_once() {
    let settings = "-X linger.ms=1 -X debug=all -X ssl.ca.location=a -X ssl.key.location=b";
    let shown = offline(&format!("config {settings}")).succeeds();
    for key in ["debug", "ssl.ca.location", "ssl.key.location"] {
        let said = shown.stderr.matches(&format!("-X: {key} has no effect")).count();
        assert_eq!(said, 1, "{}", shown.stderr);
    }
    assert!(!shown.stderr.contains("linger.ms"));
}

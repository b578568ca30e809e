use crate::harness::{KAFKA, klamm};

#[test]
fn brokers_come_with_their_features_and_versions() {
    let [broker] = &klamm("cluster -J").succeeds().json()[..] else { panic!() };
    assert_eq!((&broker["broker"], &broker["address"]), (&1.into(), &KAFKA.bootstrap().into()));
    assert!(broker["features"]["metadata.version"]["level"].as_i64().unwrap() > 20);
    assert_eq!(broker["apis"]["Fetch"]["api_key"], 1);

    let shown = klamm("cluster --apis").succeeds();
    for words in [KAFKA.bootstrap(), "metadata.version", "InitProducerId"] {
        assert!(shown.text().contains(words), "{}", shown.text());
    }
}

use klamm::wire::Api;
use klamm::{ErrorCode, Setting};

use crate::harness::offline;

fn explain(words: &str) -> String {
    let text = offline(&format!("explain {words}")).succeeds().text().to_owned();
    assert!(text.lines().all(|line| line.chars().count() <= 100), "too wide:\n{text}");
    text
}

#[test]
fn every_api_shows_the_fields_of_the_version_asked_for() {
    for api in Api::all() {
        for version in [api.versions().start(), api.versions().end()] {
            let text = explain(&format!("{} --api-version {version}", api.name()));
            let (request, response) = text.split_once(api.response().name()).unwrap();
            for (text, layout) in [(request, api.request()), (response, api.response())] {
                let shown = |name| text.lines().any(|line| line.split(' ').next() == Some(name));
                for field in layout.fields() {
                    assert_eq!(shown(field.name()), field.versions().contains(version), "{text}");
                }
            }
        }
    }
    let fetch = offline("explain fetch -J --api-version 12").succeeds().json().remove(0);
    let last = fetch["request"]["fields"].as_array().unwrap().last().unwrap();
    assert_eq!(
        (&fetch["api_key"], &last["name"], &last["tag"]),
        (&1.into(), &"ClusterId".into(), &0.into())
    );
    assert!(explain("OffsetCommitValue --api-version 1").contains("expireTimestamp"));
}

#[test]
fn an_error_code_is_found_by_name_or_number() {
    assert!(explain("90").starts_with("PRODUCER_FENCED: error code 90, not retriable\n  Meaning"));
    assert_eq!(explain("producer-fenced"), explain("90"));
    assert!(explain("-1").starts_with("UNKNOWN_SERVER_ERROR"));
    let codes = offline("explain errors -J").succeeds().json();
    assert_eq!(codes.len(), ErrorCode::all().count());
    let concurrent = codes.iter().find(|code| code["code"] == 51).unwrap();
    assert!(
        concurrent["retriable"] == true
            && concurrent["klamm"].as_str().unwrap().contains("Retries")
    );
}

#[test]
fn every_setting_is_found_under_each_of_its_names() {
    for setting in Setting::all() {
        for name in setting.aliases().iter().chain([&setting.name()]) {
            assert!(explain(name).starts_with(&format!("{}: ", setting.name())), "{name}");
        }
    }
    assert_eq!(explain("settings").lines().count(), Setting::all().len() + 1);
    assert_eq!(explain("apis").lines().count(), Api::all().count() + 1);
}

#[test]
fn a_near_miss_gets_a_suggestion() {
    offline("explain EndTx").fails(1, "did you mean EndTxn");
    offline("explain NOT_LEADER").fails(1, "NOT_LEADER_OR_FOLLOWER");
    offline("explain lingr.ms").fails(1, "did you mean linger.ms?");
    offline("explain 9999").fails(1, "no error code has the number 9999");
    offline("explain Produce --api-version 2").fails(2, "has no version 2, only 3-");
    offline("explain acks --api-version 2").fails(2, "acks has no versions");
}

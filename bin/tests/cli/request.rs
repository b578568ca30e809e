use klamm::wire::Api;
use serde_json::{Value, json};

use crate::harness::{klamm, offline, topic, unique};

fn request(words: &str, body: &Value) -> Value {
    klamm(&format!("request {words}")).arg(body.to_string()).succeeds().json().remove(0)
}

#[test]
fn every_api_that_the_broker_offers_answers_and_the_others_are_refused_by_name() {
    let offers = request("ApiVersions --check", &json!({}));
    let offered = |api: &Api| {
        offers["ApiKeys"].as_array().unwrap().iter().any(|it| it["ApiKey"] == api.key())
    };
    let mut answered = 0;
    for api in Api::all() {
        // Most defaults ask for nothing. These would name a node, or get no answer.
        let body = match api.name() {
            "AddPartitionsToTxn" => json!({"V3AndBelowTransactionalId": "none"}),
            "OffsetFetch" => json!({"Groups": [{"GroupId": "none"}]}),
            "UnregisterBroker" => json!({"BrokerId": 999}),
            "UnregisterController" => json!({"ControllerId": 999}),
            _ => json!({}),
        };
        let command = klamm(&format!("request {}", api.name())).arg(body.to_string());
        if offered(api) {
            let reply = command.succeeds().json().remove(0);
            let fields = api.response().fields();
            let known = |name: &String| fields.iter().any(|field| field.name() == name);
            assert!(reply.as_object().unwrap().keys().all(known), "{api:?}: {reply}");
            answered += 1;
        } else {
            command.fails(1, api.name());
        }
    }
    assert!(answered > 60, "only {answered} answered");
}

#[test]
fn the_version_follows_the_fields_unless_it_is_given() {
    let name = topic(1);
    let partitions = json!([{"PartitionMaxBytes": 1000}]);
    let by_name = json!({"Topics": [{"Topic": name, "Partitions": partitions}]});
    let fetch =
        klamm("request fetch --trace -").input(by_name.to_string()).succeeds().said("Fetch v12");
    assert_eq!(fetch.json()[0]["Responses"][0]["Partitions"][0]["HighWatermark"], 0);

    let topics = json!({"Topics": [{"Name": name}]});
    assert_eq!(request("Metadata --api-version 1", &topics)["Topics"][0].get("TopicId"), None);
    let id = &request("3", &topics)["Topics"][0]["TopicId"];
    let by_id =
        request("Fetch --check", &json!({"Topics": [{"TopicId": id, "Partitions": partitions}]}));
    assert_eq!(&by_id["Responses"][0]["TopicId"], id);
}

#[test]
fn an_error_code_is_named_and_fails_only_with_check() {
    let body = r#"{"Topics":[{"Name":"nowhere","Partitions":[{"PartitionIndex":3}]}]}"#;
    let reply =
        klamm("request ListOffsets").arg(body).succeeds().said("UNKNOWN_TOPIC_OR_PARTITION");
    assert_eq!(reply.json()[0]["Topics"][0]["Partitions"][0]["ErrorCode"], 3);
    klamm("request ListOffsets --check").arg(body).fails(1, "UNKNOWN_TOPIC_OR_PARTITION");
    klamm("request ApiVersions --broker 7").fails(1, "no live broker has the id 7");
}

#[test]
fn a_wrong_body_is_named_before_any_broker_is_asked() {
    for (words, cause) in [
        ("Metdata", "did you mean Metadata?"),
        (r#"Metadata {"Topics":"#, "line 1 column 10"),
        (
            r#"Metadata {"Topics":[{"Nme":"a"}]}"#,
            r#"Topics[0] has no field "Nme", only TopicId, Name"#,
        ),
        (r#"Metadata {"Topics":[{"TopicId":"7"}]}"#, "Topics[0].TopicId is not a uuid"),
        (r#"Produce {"Acks":70000}"#, "Acks has 16 bits and cannot hold 70000"),
        (r#"Produce {"TopicData":[{"Name":7}]}"#, "TopicData[0].Name must be of type string"),
        (r#"Produce --api-version 13 {"TopicData":[{"Name":"a"}]}"#, r#"has no field "Name""#),
        ("Produce --api-version 99", "no known version 99"),
        ("Produce []", "must be a struct, not an array"),
    ] {
        offline(&format!("request {words}")).fails(2, cause);
    }
}

#[test]
fn in_a_request_that_only_reads_a_filter_that_is_left_out_matches_everything() {
    let (name, group) = (topic(1), unique("group"));
    klamm(&format!("group seek {group} {name} -o 0")).succeeds();
    klamm(&format!("quota set --user {name} producer_byte_rate=1000")).succeeds();
    for (api, body) in [
        ("Metadata", json!({})),
        ("DescribeLogDirs", json!({})),
        ("OffsetFetch", json!({"GroupId": group})),
        ("OffsetFetch --api-version 8", json!({"Groups": [{"GroupId": group}]})),
        ("DescribeClientQuotas", json!({"Components": [{"EntityType": "user"}]})),
    ] {
        assert!(request(api, &body).to_string().contains(&format!("{name:?}")), "{api}");
    }
    assert_eq!(request("Metadata", &json!({"Topics": []}))["Topics"], json!([]));
    assert_eq!(request("ElectLeaders", &json!({}))["ReplicaElectionResults"], json!([]));
}

#[test]
fn a_change_that_fails_in_part_exits_with_1() {
    let name = topic(2);
    klamm(&format!("produce {name} -p 0")).input("a\n").succeeds();
    let partitions = [0, 1].map(|index| json!({"PartitionIndex": index, "Offset": 1}));
    let body = json!({"Topics": [{"Name": name, "Partitions": partitions}]});
    let reply =
        klamm("request DeleteRecords").arg(body.to_string()).fails(1, "OFFSET_OUT_OF_RANGE");
    assert!(reply.text().contains(r#""LowWatermark":1"#), "{}", reply.text());
}

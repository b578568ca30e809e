//! `acl`, `user` and `quota`.

use klamm_fixtures::Listener;
use protocol_tests::Kafka;
use serde_json::{Value, json};

use crate::apache::{apache, apache_on};
use crate::harness::{Klamm, klamm, offline, unique};
use crate::records::file_with;
use crate::staging::block_on;

/// `klamm` as an administrator of the broker that has ACLs.
pub(crate) fn secured(words: &str) -> Klamm {
    offline(&format!("-b {} {words}", Kafka::with_authorizer().bootstrap()))
}

/// The flags that log in there with SCRAM.
pub(crate) fn login(user: &str, password: &str) -> String {
    let security = Kafka::with_authorizer().sandbox.security().unwrap();
    format!(
        "-b {} -X security.protocol=SASL_PLAINTEXT -X sasl.mechanism=SCRAM-SHA-512 \
         -X sasl.username={user} -X sasl.password={password}",
        security.bootstrap(Listener::SaslPlaintext)
    )
}

/// A new user with no rights, and the flags that log in as that.
pub(crate) fn new_user() -> (String, String) {
    let user = unique("user");
    secured(&format!("user set {user} --yes")).input("secret").succeeds();
    let flags = login(&user, "secret");
    (user, flags)
}

fn acls(filter: &str) -> Vec<String> {
    let acls = secured(&format!("acl list {filter} -J")).succeeds().json();
    let words = |acl: &Value| {
        ["permission", "operation", "resource_type", "pattern_type", "name", "host"]
            .map(|key| acl[key].as_str().unwrap())
            .join(" ")
    };
    acls.iter().map(words).collect()
}

#[test]
fn the_shorthands_make_the_acls_that_apaches_tool_makes_and_they_suffice() {
    let kafka = Kafka::with_authorizer();
    let (topic, (ours, login), theirs) = (block_on(kafka.topic(1)), new_user(), unique("user"));
    let rights =
        format!("--producer --consumer --topic {topic} --group {topic} --transactional-id {topic}");
    let create = format!("acl create --allow-principal User:{ours} {rights}");
    let produce =
        || offline(&format!("produce {topic} --transactional-id {topic} {login}")).input("a");
    secured(&create).fails(2, "--yes").said("7 ACLs");
    assert_eq!(secured(&format!("{create} --dry-run -J")).succeeds().json().len(), 7);
    produce().fails(1, "AUTHORIZATION_FAILED");

    secured(&format!("{create} --yes")).succeeds();
    produce().succeeds();
    assert_eq!(
        offline(&format!("consume {topic} -g {topic} -c 1 {login}")).succeeds().text(),
        "a\n"
    );
    let add = format!("--add --allow-principal User:{theirs} {rights}");
    apache_on(&kafka.sandbox, "AclCommand", &add).succeeds();
    let listed =
        apache_on(&kafka.sandbox, "AclCommand", &format!("--list --topic {topic}")).succeeds();
    assert_eq!(listed.text().matches(&format!("User:{ours},")).count(), 4, "{}", listed.text());
    assert_eq!(
        acls(&format!("--principal User:{ours}")),
        acls(&format!("--principal User:{theirs}"))
    );

    let delete = format!("acl delete --allow-principal User:{ours} --producer --topic {topic}");
    secured(&delete).fails(2, "--yes");
    secured(&format!("{delete} --yes")).succeeds().said("3 ACLs deleted");
    produce().fails(1, "AUTHORIZATION_FAILED");
    secured(&format!("{delete} --yes")).fails(1, "no ACL matches");
    assert_eq!(acls(&format!("--principal User:{theirs}")).len(), 7);
}

#[test]
fn filters_tell_patterns_permissions_and_hosts_apart() {
    let (name, who) = (unique("acl") + ".", format!("User:{}", unique("user")));
    for flags in [
        format!("--allow-principal {who} --topic {name} --prefixed --operation read"),
        format!(
            "--deny-principal {who} --deny-host 127.0.0.9 --topic {name}a --operation describe-configs"
        ),
        format!("--allow-principal {who} --group {name}a"),
    ] {
        secured(&format!("acl create {flags} --yes")).succeeds();
    }
    let prefixed = format!("allow Read Topic prefixed {name} *");
    let denied = format!("deny DescribeConfigs Topic literal {name}a 127.0.0.9");
    assert_eq!(acls(&format!("--topic {name}a")), [&*denied]);
    assert_eq!(acls(&format!("--topic {name} --prefixed")), [&*prefixed]);
    assert_eq!(
        acls(&format!("--topic {name}a --resource-pattern-type match")),
        [&*prefixed, &denied]
    );
    assert_eq!(acls(&format!("--deny-principal {who}")), [&*denied]);
    assert_eq!(acls(&format!("--deny-principal {who} --deny-host 127.0.0.8")).len(), 0);

    // In a request that only reads, the filters that are left out match everything.
    let reply =
        secured("request DescribeAcls --check").arg(json!({ "PrincipalFilter": who }).to_string());
    assert_eq!(reply.succeeds().json()[0]["Resources"].as_array().unwrap().len(), 3);
    secured("request DeleteAcls")
        .arg(json!({ "Filters": [{ "PrincipalFilter": who }] }).to_string())
        .run();
    assert_eq!(acls(&format!("--principal {who}")).len(), 3);

    secured(&format!("acl delete --principal {who} --yes")).succeeds();
    assert_eq!(acls(&format!("--principal {who}")).len(), 0);
}

#[test]
fn an_acl_that_could_never_hold_is_refused() {
    for (words, cause) in [
        ("create --topic a", "say whom"),
        ("create --allow-principal User:a", "name a resource"),
        ("create --allow-principal alice --topic a", "User:billing"),
        ("create --allow-principal User:a --topic a*", "--prefixed"),
        ("create --allow-principal User:a --group a --operation Write", "no operation Write"),
        ("create --allow-principal User:a --topic a --operation Raed", "none of"),
        ("create --allow-principal User:a --topic a --group a --producer", "no right to the Group"),
        (
            "create --allow-principal User:a --topic a --resource-pattern-type match",
            "either literal",
        ),
        ("delete --operation Read", "name the resource or the principal"),
    ] {
        offline(&format!("acl {words} --yes")).fails(2, cause);
    }
    klamm("acl list").fails(1, "authorizer");
}

#[test]
fn a_password_works_however_its_file_was_saved_until_it_is_replaced_or_deleted() {
    let (kafka, user) = (Kafka::with_authorizer(), unique("user"));
    let logs_in =
        |password| offline(&format!("topic list {}", login(&user, password))).run().code == Some(0);
    secured(&format!("user set {user}")).input("größe").fails(2, "--yes");
    secured(&format!("user set {user} --yes")).input("\n").fails(1, "empty");
    secured(&format!("user set {user} --yes")).input("a\nb\n").fails(1, "more than one line");
    assert!(!logs_in("größe"));

    let set = secured(&format!("user set {user} --yes --trace -v --password-file"));
    let set = set.arg(file_with("\u{feff}größe\r\n")).succeeds();
    assert!(!set.stderr.contains("größe") && !set.text().contains("größe") && logs_in("größe"));
    let java = file_with(format!(
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-256\nsasl.jaas.config=\
         org.apache.kafka.common.security.scram.ScramLoginModule required \
         username=\"{user}\" password=\"gr\\u00f6\\u00dfe\";"
    ));
    let mut topics = kafka.sandbox.tool("org.apache.kafka.tools.TopicCommand");
    let brokers = kafka.sandbox.security().unwrap().bootstrap(Listener::SaslPlaintext);
    topics.args(["--list", "--bootstrap-server", brokers, "--command-config"]).arg(java);
    Klamm::from(topics).succeeds();
    let theirs =
        apache_on(&kafka.sandbox, "ConfigCommand", &format!("--describe --user {user}")).succeeds();
    assert!(theirs.text().contains("SCRAM-SHA-512=iterations=8192"), "{}", theirs.text());

    secured(&format!("user set {user} --yes --iterations 4096")).input("second\n").succeeds();
    crate::harness::eventually("the new password works", || logs_in("second"));
    assert!(!logs_in("größe"));
    secured(&format!("user delete {user} --mechanism SCRAM-SHA-256 --yes")).succeeds();
    let mut listed = secured("user list -J").succeeds().json();
    listed.retain(|it| it["user"] == user);
    assert_eq!(listed, [json!({ "user": user, "mechanism": "SCRAM-SHA-512", "iterations": 4096 })]);
    secured(&format!("user delete {user} --yes")).succeeds();
    crate::harness::eventually("the password is refused", || !logs_in("second"));
    secured(&format!("user delete {user} --yes")).fails(1, "has no SCRAM password");
}

#[test]
fn quotas_are_set_listed_and_deleted_for_each_entity_alone() {
    let user = unique("user");
    let listed = || {
        let quotas = klamm(&format!("quota list --user {user} -J")).succeeds().json();
        Value::from_iter(quotas.iter().map(|it| json!([it["client_id"], it["name"], it["value"]])))
    };
    klamm(&format!("quota set --user {user} producer_byte_rate=1024 --dry-run")).succeeds();
    assert_eq!(listed(), json!([]));
    klamm(&format!("quota set --user {user} producer_byte_rate=1024 request_percentage=2.5"))
        .succeeds();
    klamm(&format!("quota set --user {user} --default-client-id consumer_byte_rate=2048"))
        .succeeds();
    let theirs = apache("ConfigCommand", &format!("--describe --user {user}")).succeeds();
    assert!(theirs.text().contains("producer_byte_rate=1024"), "{}", theirs.text());

    klamm(&format!("quota delete --user {user} producer_byte_rate")).succeeds();
    let default = json!(["<default>", "consumer_byte_rate", 2048]);
    assert_eq!(listed(), json!([default, [null, "request_percentage", 2.5]]));
    klamm(&format!("quota delete --user {user}")).succeeds();
    assert_eq!(listed(), json!([default]));

    klamm(&format!("quota delete --user {user}")).fails(1, "has no quota");
    klamm(&format!("quota set --user {user} produce_rate=1")).fails(1, "produce_rate");
    klamm(&format!("quota set --user {user} producer_byte_rate=1MB")).fails(2, "a number above 0");
    klamm("quota set producer_byte_rate=1").fails(2, "whose quota");
}

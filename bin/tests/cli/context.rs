use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::apache::kcat;
use crate::harness::{KAFKA, Klamm, offline, unique};

/// A user's configuration folder.
pub(crate) struct Home(TempDir);

impl Home {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn klamm(&self, words: &str) -> Klamm {
        offline(words).env("XDG_CONFIG_HOME", self.0.path())
    }

    fn file(&self) -> PathBuf {
        self.0.path().join("klamm/contexts.json")
    }
}

/// The settings that are given, by name.
fn given(config: Klamm) -> Value {
    let settings = config.arg("config").arg("--given").arg("-J").succeeds().json();
    settings.iter().map(|it| (it["name"].as_str().unwrap(), it["value"].clone())).collect()
}

#[test]
fn a_command_acts_on_the_current_context_and_names_it() {
    let (home, topic) = (Home::new(), unique("topic"));
    home.klamm(&format!("context add here -b {}", KAFKA.bootstrap())).succeeds();
    home.klamm("context add there -b 127.0.0.1:1").succeeds();
    home.klamm("context use here").succeeds();
    let named = format!("{} (context here)", KAFKA.bootstrap());
    home.klamm(&format!("topic create {topic}")).succeeds().said(&named);
    home.klamm(&format!("produce {topic}")).input("a\n").succeeds().said(&named);
    home.klamm(&format!("topic delete {topic}")).fails(2, &named);
    assert_eq!(kcat(&format!("-C -e -t {topic}")).succeeds().text(), "a\n");
    home.klamm("topic list --context there").fails(1, "127.0.0.1:1");

    let listed = home.klamm("context list -J").succeeds().json();
    assert_eq!(
        Value::from_iter(listed.iter().map(|it| it["current"].clone())),
        json!([true, false])
    );
    home.klamm("context remove here").succeeds();
    assert_eq!(given(home.klamm("")), json!({}));
}

#[test]
fn its_settings_never_go_to_other_brokers() {
    let home = Home::new();
    home.klamm("context add prod -b prod:1 -X client.id=saved").succeeds();
    home.klamm("context use prod").succeeds();
    let file = home.0.path().join("other.properties");
    fs::write(&file, "bootstrap.servers=other:1").unwrap();
    let variables = |klamm: Klamm| klamm.env("KLAMM_BOOTSTRAP_SERVERS", "other:1");
    for other in [
        home.klamm("-b other:1"),
        home.klamm("-X metadata.broker.list=other:1"),
        home.klamm("-F").arg(&file),
        variables(home.klamm("")),
    ] {
        assert_eq!(given(other), json!({ "bootstrap.servers": "other:1" }));
    }

    // Nor do those of variables that describe another cluster come to its brokers.
    let saved = json!({ "bootstrap.servers": "prod:1", "client.id": "saved" });
    assert_eq!(given(variables(home.klamm("--context prod")).env("KLAMM_LINGER_MS", "7")), saved);
    assert_eq!(given(home.klamm("--context prod").env("KLAMM_CLIENT_ID", "variable")), saved);
    assert_eq!(given(home.klamm("").env("KLAMM_CLIENT_ID", "variable"))["client.id"], "variable");
    assert_eq!(given(home.klamm("--context prod -X client.id=flag"))["client.id"], "flag");
}

#[test]
fn its_file_is_private_and_holds_only_the_secrets_of_the_command_line() {
    let home = Home::new();
    let file = home.0.path().join("client.properties");
    fs::write(&file, "bootstrap.servers=prod:1\nsasl.password=from-the-file").unwrap();
    let add = home.klamm("context add prod -X ssl.key.password=from-a-flag -F").arg(&file);
    add.env("KLAMM_SASL_PASSWORD", "from-a-variable").succeeds().said("saved unencrypted");

    let saved = fs::read_to_string(home.file()).unwrap();
    assert_eq!(saved.matches("from-").count(), 1, "{saved}");
    assert_eq!(serde_json::from_str::<Value>(&saved).unwrap()["version"], 1);
    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&home.file()), mode(home.file().parent().unwrap())), (0o600, 0o700));
    for words in ["context list", "context list -J"] {
        let listed = home.klamm(words).succeeds();
        assert!(listed.text().contains("prod:1") && !listed.text().contains("from-"));
    }

    fs::write(home.file(), format!("\u{feff}{}", saved.replace('\n', "\r\n"))).unwrap();
    assert_eq!(given(home.klamm("--context prod"))["bootstrap.servers"], "prod:1");
}

#[test]
fn mistakes_are_named_and_change_nothing() {
    let home = Home::new();
    home.klamm("context add empty -X client.id=a").fails(2, "needs brokers");
    home.klamm("context add lost -F no-such-file").fails(2, "no-such-file");
    home.klamm("context add production -b prod:1").succeeds();
    home.klamm("context add production -b other:1").fails(1, "--replace");
    for words in ["context use prodution", "context remove prodution", "lag --context prodution"] {
        home.klamm(words).fails(2, "did you mean production?");
    }
    assert_eq!(given(home.klamm("--context production"))["bootstrap.servers"], "prod:1");

    for (text, cause) in [("{", "EOF"), (r#"{"version": 2}"#, "it has version 2")] {
        fs::write(home.file(), text).unwrap();
        home.klamm("context add other -b other:1").fails(1, cause).said("contexts.json");
        assert_eq!(fs::read_to_string(home.file()).unwrap(), text);
        home.klamm("config -b other:1").succeeds();
    }
}

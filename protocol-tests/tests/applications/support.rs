//! The shared registry, and Python with Confluent's client.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use klamm::schema::SchemaRegistry;
use klamm::{Isolation, OwnedRecord, Record};
use klamm_fixtures::Registry;
use protocol_tests::Kafka;

pub(crate) const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/applications");
pub(crate) static REGISTRY: LazyLock<Registry> = LazyLock::new(|| Registry::start().unwrap());

pub(crate) fn registry() -> SchemaRegistry {
    SchemaRegistry::new(REGISTRY.url()).unwrap()
}

/// An empty folder.
pub(crate) fn folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("applications").join(name);
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// Gives its standard output.
#[track_caller]
pub(crate) fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// With the requirements, and the classes that protoc makes of the schemas.
pub(crate) fn python() -> Command {
    static HOME: LazyLock<PathBuf> = LazyLock::new(|| {
        let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("python");
        let python = || Command::new(home.join("bin/python"));
        if !home.join("bin/pip").exists() {
            run(Command::new("python3").args(["-m", "venv"]).arg(&home));
        }
        run(python().args(["-m", "pip", "install", "-r", &format!("{SOURCES}/requirements.txt")]));
        let output = format!("--python_out={}", home.display());
        let protoc = ["-m", "grpc_tools.protoc", "-I.", &output, "money.proto", "order.proto"];
        run(python().args(protoc).current_dir(format!("{SOURCES}/schemas")));
        home
    });
    let mut python = Command::new(HOME.join("bin/python"));
    python.env("PYTHONPATH", &*HOME);
    python
}

pub(crate) async fn send(kafka: &Kafka, records: impl IntoIterator<Item = Record<'_>>) {
    let producer = kafka.client().await.producer().build().unwrap();
    for record in records {
        producer.enqueue(record).await.unwrap();
    }
    producer.close().await.unwrap();
}

pub(crate) async fn read(kafka: &Kafka, topic: &str) -> Vec<OwnedRecord> {
    kafka.read(topic, Isolation::ReadCommitted).await
}

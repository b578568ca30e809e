use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use klamm::{Client, ClientBuilder, Error, ErrorKind, Properties};
use klamm_fixtures::{Listener, Mechanism, Sandbox, Security, User};
use protocol_tests::{Kafka, PATIENCE, unique, within};

pub(crate) fn kafka() -> &'static Kafka {
    static KAFKA: LazyLock<Kafka> = LazyLock::new(|| {
        Kafka::start(Sandbox::builder().security(true).set("delegation.token.secret.key", "key"))
    });
    &KAFKA
}

pub(crate) fn security() -> &'static Security {
    kafka().sandbox.security().unwrap()
}

/// A broker's first handshakes are slow on a loaded machine.
pub(crate) fn patient() -> ClientBuilder {
    Client::builder().connect_timeout(PATIENCE / 2)
}

/// A client of a listener, with no security yet.
pub(crate) fn on(listener: Listener) -> ClientBuilder {
    patient().bootstrap(security().bootstrap(listener))
}

pub(crate) fn from_text(properties: &str) -> ClientBuilder {
    let properties = Properties::parse(properties).unwrap();
    assert_eq!(properties.warnings(), [""; 0]);
    patient().properties(&properties).unwrap()
}

/// The Java client's file for a user who may do everything.
pub(crate) fn java_file(listener: Listener, mechanism: Mechanism) -> String {
    security().client_properties(listener, mechanism, User::ADMIN)
}

#[track_caller]
pub(crate) fn assert_says(error: &Error, kind: ErrorKind, words: &str) {
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

/// What an operation of this client fails with. A failure that is retried would hang the test.
pub(crate) async fn refusal(builder: ClientBuilder) -> Error {
    let client = builder.operation_timeout(2 * PATIENCE).build().unwrap();
    let error = within(client.admin().list_topics()).await.unwrap_err();
    assert_eq!(client.metrics().retries, 0, "{error:?}");
    error
}

/// Gives its standard output.
#[track_caller]
pub(crate) fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A folder that goes when it is dropped.
pub(crate) struct Folder(pub(crate) PathBuf);

impl Folder {
    pub(crate) fn new() -> Self {
        let name = unique(&format!("security-{}", std::process::id()));
        let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
        std::fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.0.join(name), content).unwrap();
        self.0.join(name)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;

use klamm_fixtures::{Listener, Mechanism, Proxy, Sandbox, User};
use serde_json::Value;

use crate::harness::{KAFKA, Klamm, Running, Signal, eventually, klamm, offline, topic};

/// A running tap. Its output goes to files, so that it never waits for the test.
pub(crate) struct Tap {
    pub(crate) address: String,
    running: Running,
    folder: tempfile::TempDir,
}

/// What a tap has left behind.
pub(crate) struct Tapped(tempfile::TempDir);

impl Tap {
    pub(crate) fn start(words: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"exec "$0" tap --record recording "$@" >out 2>err"#]);
        shell.arg(env!("CARGO_BIN_EXE_klamm")).args(words.split_whitespace()).current_dir(&folder);
        let running = Klamm::from(shell).spawn();
        let said = || fs::read_to_string(folder.path().join("err")).unwrap_or_default();
        eventually("the tap said where it listens", || said().ends_with('\n'));
        let said = said();
        let (_, addresses) = said.split_once("bootstrap.servers=").expect(&said);
        Self { address: addresses.lines().next().unwrap().to_owned(), running, folder }
    }

    fn on_shared_broker(words: &str) -> Self {
        Self::start(&format!("-b {} {words}", KAFKA.bootstrap()))
    }

    fn klamm(&self, words: &str) -> Klamm {
        offline(&format!("-b {} {words}", self.address))
    }

    pub(crate) fn stop(self) -> Tapped {
        self.running.signal(Signal::INT);
        self.running.wait().exited(0);
        Tapped(self.folder)
    }
}

impl Tapped {
    pub(crate) fn recording(&self) -> PathBuf {
        self.0.path().join("recording")
    }

    pub(crate) fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.path().join(file)).unwrap()
    }

    pub(crate) fn frames(&self) -> Vec<Value> {
        self.read("out").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

fn kcat(address: &str, words: &str) -> Klamm {
    let mut kcat = klamm_fixtures::kcat().unwrap();
    kcat.args(["-b", address, "-m", "60", "-X", "api.version.request.timeout.ms=60000"])
        .args(words.split_whitespace());
    Klamm::from(kcat)
}

/// Sends a frame and gives the reply, or nothing if the connection closes.
fn exchange(address: &str, frame: &[u8]) -> Vec<u8> {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat()).unwrap();
    let mut size = [0; 4];
    let mut reply = Vec::new();
    if stream.read_exact(&mut size).is_ok() {
        stream.take(u32::from_be_bytes(size).into()).read_to_end(&mut reply).unwrap();
    }
    reply
}

#[test]
fn it_listens_on_loopback_and_its_recording_replays_as_it_printed() {
    let (name, tap) = (topic(1), Tap::on_shared_broker(""));
    assert!(tap.address.starts_with("127.0.0.1:"));
    let produce = format!("-P -t {name} -X enable.idempotence=true -X linger.ms=1000");
    kcat(&tap.address, &produce).input("a\nb\nc\n").succeeds();
    kcat(&tap.address, &format!("-P -t {name} -X acks=0")).input("d\n").succeeds();
    kcat(&tap.address, &format!("-C -t {name} -c 4")).succeeds();
    let tapped = tap.stop();

    let printed = tapped.read("out");
    for part in [
        format!("epoch=0 {name}-0 seq=0..2 → offset=0"),
        format!("{name}-0 records=1 acks=0 → no reply wanted"),
        format!("{name}-0@0 → {name}-0@0.."),
    ] {
        assert!(printed.contains(&part), "{part:?} is not in:\n{printed}");
    }
    assert_eq!(offline("decode").arg(tapped.recording()).succeeds().text(), printed);
}

#[test]
fn filters_choose_what_is_shown_and_the_recording_keeps_all() {
    let tap = Tap::on_shared_broker("-J --api metadata,ListGroups --client-id wanted");
    for client in ["wanted", "other"] {
        kcat(&tap.address, &format!("-L -X client.id={client}")).succeeds();
    }
    let tapped = tap.stop();
    let frames = tapped.frames();
    assert!(frames.iter().all(|it| it["api"] == "Metadata" && it["client_id"] == "wanted"));
    assert_eq!(frames[0]["direction"], "request");
    assert!(frames.iter().any(|it| it["body"]["Brokers"][0]["NodeId"] == 1));

    let rest = offline("decode -J --skip Metadata --client-id other").arg(tapped.recording());
    let rest = rest.succeeds().json();
    assert!(!rest.is_empty() && rest.iter().all(|it| it["api"] == "ApiVersions"));
}

#[test]
fn what_it_cannot_decode_is_passed_on_and_said() {
    let tap = Tap::on_shared_broker("");
    let future_version = [0, 18, 0, 99, 0, 0, 0, 7, 0, 2, 0x1b, b'c', 0, 42];
    assert_eq!(exchange(&tap.address, &future_version)[..6], [0, 0, 0, 7, 0, 35]);
    assert_eq!(exchange(&tap.address, &[3, 0xe7, 0, 0, 0, 0, 0, 8, 0xff, 0xff]), b"");
    assert_eq!(exchange(&tap.address, &[9]), b"");
    tap.klamm("request ApiVersions").succeeds();
    let tapped = tap.stop();

    let printed = tapped.read("out");
    assert!(printed.contains("has no known version 99") && printed.contains("UNSUPPORTED_VERSION"));
    assert!(printed.contains("API 999 v0 no API has the key 999 → no reply"), "{printed}");
    assert!(printed.contains(r"is \x1bc to") && !printed.contains('\x1b'));
    assert!(tapped.read("err").contains("passed on 1 bytes unread"));
}

#[tokio::test(flavor = "multi_thread")]
async fn errors_shows_a_refusal_and_a_lost_reply_and_nothing_else() {
    let faults = Proxy::start(KAFKA.bootstrap()).await.unwrap();
    let tap = Tap::start(&format!("-b {} --errors", faults.bootstrap()));
    let cut = faults.on("ListTransactions").cut_reply();
    tap.klamm("request ListTransactions").run().exited(1);
    cut.wait().await.unwrap();
    tap.klamm(r#"request DeleteTopics {"TopicNames":["absent"]}"#).succeeds();

    let printed = tap.stop().read("out");
    let exchanges: Vec<_> = printed.lines().filter(|line| line.contains('→')).collect();
    let has = |end: &str| exchanges.iter().any(|line| line.contains(end));
    assert!(has("ListTransactions") && has("→ no reply"), "{printed}");
    assert!(has("absent → UNKNOWN_TOPIC_OR_PARTITION") && exchanges.len() == 2, "{printed}");
}

#[test]
fn it_logs_in_upstream_and_no_credential_is_shown_or_recorded() {
    let sandbox = Sandbox::builder().security(true).start().unwrap();
    let (security, password) = (sandbox.security().unwrap(), User::ADMIN.password());
    let mut settings = tempfile::NamedTempFile::new().unwrap();
    let file = settings.path().display().to_string();
    let secure = security.client_properties(Listener::SaslSsl, Mechanism::Plain, User::ADMIN);
    writeln!(settings, "{secure}\nsocket.connection.setup.timeout.ms=60000").unwrap();

    let tap = Tap::start(&format!("-F {file} --bodies"));
    kcat(&tap.address, "-P -t secured").input("through TLS\n").succeeds();
    let scram = r#"{"Upsertions":[{"Name":"u","Mechanism":1,"SaltedPassword":"hunter2"}]}"#;
    let traced = tap.klamm("request AlterUserScramCredentials --trace -J").arg(scram).succeeds();
    assert!(traced.stderr.contains("[hidden]") && !traced.stderr.contains("hunter2"));
    let logged_in = tap.stop();
    assert!(logged_in.read("out").contains("through TLS"));

    // A client may also bring its own login.
    let tap = Tap::start(&format!("-b {} --bodies", security.bootstrap(Listener::SaslPlaintext)));
    let login = "-X security.protocol=SASL_PLAINTEXT -X sasl.mechanism=PLAIN";
    let user = format!("-X sasl.username={} -X sasl.password={password}", User::ADMIN.name());
    kcat(&tap.address, &format!("-L {login} {user}")).succeeds();

    for tapped in [logged_in, tap.stop()] {
        let replayed = offline("decode --bodies").arg(tapped.recording()).succeeds();
        assert!(replayed.text().contains("[hidden]"));
        for text in [recorded_bytes(&tapped), tapped.read("out"), tapped.read("err")] {
            assert!(!text.contains(password) && !text.contains("hunter2"), "{text}");
        }
    }
    let wrong = offline(&format!("tap -F {file} -X sasl.password=wrong"));
    wrong.fails(1, "SASL_AUTHENTICATION_FAILED");
}

/// Read without `decode`, which would mask them anew.
fn recorded_bytes(tapped: &Tapped) -> String {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let frame = |line: &str| {
        let event: Value = serde_json::from_str(line).unwrap();
        BASE64_STANDARD.decode(event["frame"].as_str().unwrap_or("")).unwrap()
    };
    let bytes: Vec<u8> = tapped.read("recording").lines().flat_map(frame).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

#[test]
fn mistakes_are_named_before_it_starts() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let mut earlier = tempfile::NamedTempFile::new().unwrap();
    earlier.write_all(b"kept").unwrap();
    let tap = klamm(&format!("tap --listen {address} --record")).arg(earlier.path());
    tap.fails(1, &format!("cannot listen on {address}"));
    assert_eq!(fs::read(earlier.path()).unwrap(), b"kept");

    klamm("tap --record").arg(earlier.path().join("below")).fails(1, "cannot write");
    klamm("tap --listen 70000").fails(2, "not PORT or HOST:PORT");
    klamm("tap --api Prodcue").fails(2, "did you mean Produce?");
    drop(taken);
    offline(&format!("tap -b {address}")).fails(1, &address);
}

#[test]
fn trace_shows_a_commands_own_exchanges_on_stderr() {
    let name = topic(1);
    let traced = klamm(&format!("topic describe {name} --trace")).succeeds();
    let traced = traced.said(&format!("{name}-0 latest → offset=0")).said("ApiVersions");
    assert_eq!(traced.text(), klamm(&format!("topic describe {name}")).succeeds().text());
    klamm(&format!("topic describe {name} --trace -v")).succeeds().said("  IsolationLevel: 1");
}

#[test]
fn it_logs_in_again_before_a_session_ends_and_no_connection_is_cut() {
    let kafka = protocol_tests::Kafka::with_authorizer();
    let security = kafka.sandbox.security().unwrap();
    let login = security.client_properties(Listener::ShortSessions, Mechanism::Plain, User::ADMIN);
    let tap = Tap::start(&format!("-F {} -J", crate::records::file_with(login).display()));
    let (topic, mut stream) =
        (crate::staging::block_on(kafka.topic(1)), TcpStream::connect(&tap.address).unwrap());
    let mut unanswered = tap.klamm(&format!("produce {topic} -X acks=0")).spawn();
    let (started, mut count) = (std::time::Instant::now(), 0);
    // The sessions last 2 s, so a connection that is still there after 5 s has had three.
    eventually("three sessions have passed", || {
        stream.write_all(&[0, 0, 0, 14, 0, 3, 0, 1, 0, 0, 0, 7, 255, 255, 0, 0, 0, 0]).unwrap();
        let mut size = [0; 4];
        stream.read_exact(&mut size).expect("the connection was cut");
        stream.read_exact(&mut vec![0; u32::from_be_bytes(size) as usize]).unwrap();
        unanswered.write("a\n");
        count += 1;
        started.elapsed().as_secs() >= 5
    });
    unanswered.close_stdin();
    unanswered.wait().exited(0);
    eventually("no record was lost", || {
        crate::staging::block_on(kafka.end_offset(&topic, 0)) == count
    });
    assert!(!tap.stop().read("out").contains("SaslHandshake"));
}

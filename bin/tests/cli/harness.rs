//! Running the binary, and the broker that the tests share.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use klamm_fixtures::Sandbox;
pub(crate) use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use serde_json::Value;

/// Far longer than any test needs, even on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) static KAFKA: LazyLock<Sandbox> = LazyLock::new(|| Sandbox::builder().start().unwrap());

/// Whether the release under test is this one or a later one.
pub(crate) fn has_kafka(release: [u32; 2]) -> bool {
    let parts = KAFKA.kafka().version().split('.').map(|part| part.parse().unwrap_or(0));
    parts.take(2).ge(release)
}

/// A name that no other test uses.
pub(crate) fn unique(prefix: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("{prefix}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A new, empty topic.
pub(crate) fn topic(partitions: u32) -> String {
    let name = unique("topic");
    klamm(&format!("topic create {name} --partitions {partitions}")).succeeds();
    name
}

/// Asks until `holds` does, and fails the test with `what` if it never does.
#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened that {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// `klamm` with these space-separated arguments, on the shared broker.
pub(crate) fn klamm(words: &str) -> Klamm {
    offline(&format!("-b {} {words}", KAFKA.bootstrap()))
}

/// `klamm` with these space-separated arguments and no others.
pub(crate) fn offline(words: &str) -> Klamm {
    let mut command = Command::new(env!("CARGO_BIN_EXE_klamm"));
    // The contexts of whoever runs the tests must not count.
    command.args(words.split_whitespace()).env("XDG_CONFIG_HOME", env!("CARGO_TARGET_TMPDIR"));
    Klamm::from(command)
}

/// A command that has not started yet.
#[must_use]
pub(crate) struct Klamm {
    command: Command,
    input: Vec<u8>,
}

impl From<Command> for Klamm {
    fn from(mut command: Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { command, input: Vec::new() }
    }
}

impl Klamm {
    /// One more argument, which may hold spaces.
    pub(crate) fn arg(mut self, arg: impl AsRef<std::ffi::OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// All of its standard input.
    pub(crate) fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = bytes.into();
        self
    }

    /// Starts it, with standard input left open.
    pub(crate) fn spawn(mut self) -> Running {
        let mut child = self.command.spawn().unwrap();
        let (send, lines) = mpsc::sync_channel(0);
        let mut stdout = BufReader::new(child.stdout.take().unwrap());
        thread::spawn(move || {
            loop {
                let mut line = Vec::new();
                if stdout.read_until(b'\n', &mut line).unwrap() == 0 || send.send(line).is_err() {
                    break;
                }
            }
        });
        let said = Arc::new(Mutex::new(String::new()));
        let (stderr, so_far) = (BufReader::new(child.stderr.take().unwrap()), said.clone());
        let listener = thread::spawn(move || {
            for line in stderr.lines() {
                *so_far.lock().unwrap() += &(line.unwrap() + "\n");
            }
        });
        Running {
            stdin: child.stdin.take(),
            child,
            lines: Some(lines),
            said,
            listener: Some(listener),
        }
    }

    /// Runs it to its end.
    pub(crate) fn run(mut self) -> Ended {
        let input = std::mem::take(&mut self.input);
        let mut running = self.spawn();
        let mut stdin = running.stdin.take().unwrap();
        // A command that fails may leave its input unread.
        thread::spawn(move || stdin.write_all(&input));
        running.wait()
    }

    #[track_caller]
    pub(crate) fn succeeds(self) -> Ended {
        self.run().exited(0)
    }

    /// Expects this exit code, and these words on standard error.
    #[track_caller]
    pub(crate) fn fails(self, code: i32, words: &str) -> Ended {
        self.run().exited(code).said(words)
    }
}

/// A running command, which is killed when this is dropped.
pub(crate) struct Running {
    child: Child,
    stdin: Option<ChildStdin>,
    lines: Option<mpsc::Receiver<Vec<u8>>>,
    said: Arc<Mutex<String>>,
    listener: Option<JoinHandle<()>>,
}

impl Running {
    pub(crate) fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.stdin.as_mut().unwrap().write_all(bytes.as_ref()).unwrap();
    }

    pub(crate) fn close_stdin(&mut self) {
        self.stdin = None;
    }

    /// Closes the pipe once the next line has come, as `head` does.
    pub(crate) fn close_stdout(&mut self) {
        self.lines = None;
    }

    /// The next line of standard output.
    #[track_caller]
    pub(crate) fn line(&mut self) -> String {
        match self.lines.as_ref().unwrap().recv_timeout(PATIENCE) {
            Ok(line) => String::from_utf8_lossy(&line).trim_end_matches('\n').to_owned(),
            Err(error) => {
                let _ = self.child.kill();
                panic!("no line came ({error}): {}", self.all_said())
            }
        }
    }

    /// Waits for these words on standard error.
    #[track_caller]
    pub(crate) fn wait_until_said(&self, words: &str) {
        eventually(&format!("it said {words:?}"), || self.said.lock().unwrap().contains(words));
    }

    fn all_said(&mut self) -> String {
        self.listener.take().unwrap().join().unwrap();
        self.said.lock().unwrap().clone()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for its end, with standard input as it is.
    pub(crate) fn wait(mut self) -> Ended {
        let mut stdout = Vec::new();
        while let Some(Ok(line)) = self.lines.as_ref().map(|lines| lines.recv_timeout(PATIENCE)) {
            stdout.extend(line);
        }
        eventually("the command ended", || self.child.try_wait().unwrap().is_some());
        let stderr = self.all_said();
        Ended { code: self.child.wait().unwrap().code(), stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// What a command left behind. `code` is `None` if a signal killed it.
pub(crate) struct Ended {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

impl Ended {
    #[track_caller]
    pub(crate) fn exited(self, code: i32) -> Self {
        let stdout = String::from_utf8_lossy(&self.stdout[..self.stdout.len().min(4000)]);
        assert_eq!(self.code, Some(code), "stdout: {stdout}\nstderr: {}", self.stderr);
        self
    }

    /// Expects these words on standard error.
    #[track_caller]
    pub(crate) fn said(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "{words:?} is not in: {}", self.stderr);
        self
    }

    pub(crate) fn text(&self) -> &str {
        str::from_utf8(&self.stdout).unwrap()
    }

    pub(crate) fn lines(&self) -> Vec<&str> {
        self.text().lines().collect()
    }

    /// The object on each line.
    pub(crate) fn json(&self) -> Vec<Value> {
        self.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// The exit code of a command on the shared broker whose output nobody reads.
pub(crate) fn exit_code_unread(words: &str) -> Option<i32> {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = Command::new(env!("CARGO_BIN_EXE_klamm"));
    command.args(words.split(' ')).args(["-b", KAFKA.bootstrap()]);
    command.stdout(writer).output().unwrap().status.code()
}

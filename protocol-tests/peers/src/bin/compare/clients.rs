//! Building each client's program, and starting it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use klamm_fixtures::Kafka;
use peers::Outcome;

use crate::rows::Row;

const FOLDER: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Clone, Copy, PartialEq)]
pub struct Client {
    pub name: &'static str,
    program: &'static str,
    /// Tokio's threads. Each async client runs both ways, as neither is always the better one.
    pub threads: usize,
}

const fn client(name: &'static str, program: &'static str, threads: usize) -> Client {
    Client { name, program, threads }
}

pub const CLIENTS: &[Client] = &[
    client("klamm", "klamm", 1),
    client("klamm", "klamm", 2),
    client("klamm, zstd-c", "klamm-zstd-c", 0),
    client("klamm, metrics", "klamm-metrics", 0),
    client("klamm, Avro crate alone", "avro alone", 0),
    client("rdkafka", "rdkafka", 0),
    client("confluent-kafka", "confluent", 1),
    client("confluent-kafka", "confluent", 2),
    client("krafka", "krafka", 1),
    client("krafka", "krafka", 2),
    client("franz-go", "franz", 0),
    client("Java", "Peer", 0),
    client("Kafka Streams", "Ledger", 0),
    client("Kafka Streams, cached", "Ledger cached", 0),
    client("floor", "floor", 0),
];

pub fn headings() -> Vec<String> {
    let mut headings: Vec<_> = CLIENTS.iter().map(Client::heading).collect();
    headings.dedup();
    headings
}

fn programs() -> Outcome<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(""))
}

/// Kafka's jars, those of Kafka Streams, and our classes.
fn class_path(kafka: &Kafka) -> Outcome<OsString> {
    let ours = [format!("{FOLDER}/target/maven/dependency/*").into(), programs()?];
    Ok(std::env::join_paths(std::env::split_paths(kafka.class_path()).chain(ours))?)
}

impl Client {
    pub fn label(&self) -> String {
        match self.threads {
            0 => self.name.into(),
            1 => format!("{}, 1 thread", self.name),
            threads => format!("{}, {threads} threads", self.name),
        }
    }

    /// Its column in a table. A rival has one for both runtimes.
    pub fn heading(&self) -> String {
        if self.is_rival() { self.name.into() } else { self.label() }
    }

    pub fn is_rival(&self) -> bool {
        !self.name.starts_with("klamm") && self.name != "floor"
    }

    pub fn takes_part_in(&self, row: &Row) -> bool {
        match self.name {
            "klamm" => true,
            "Kafka Streams" => row.is_ledger() && !row.alone,
            "Kafka Streams, cached" => row.work == "ledger" && !row.alone,
            _ if row.is_ledger() => false,
            "klamm, Avro crate alone" => row.is_avro,
            "klamm, metrics" => row.name.ends_with("12 partitions"),
            "klamm, zstd-c" => row.codec == "zstd",
            "floor" => {
                let is_plain = row.codec == "none" && row.aborted_tenths == 0 && !row.alone;
                is_plain
                    && row.is_direct()
                    && !row.has_keys
                    && ["produce", "consume"].contains(&row.work)
            }
            "rdkafka" | "confluent-kafka" if row.is_shared() => false,
            _ => !row.alone,
        }
    }

    fn is_java(&self) -> bool {
        self.program.starts_with(char::is_uppercase)
    }

    /// Those in Rust are built together with this program.
    pub fn build(&self, kafka: &Kafka) -> Outcome {
        let run = |command: &mut Command| match command.status()?.success() {
            true => Ok(()),
            false => Err(format!("{} did not build", self.name).into()),
        };
        if self.program == "franz" {
            let (mut go, program) = (Command::new("go"), programs()?.join("franz"));
            run(go.current_dir(format!("{FOLDER}/go")).args(["build", "-o"]).arg(program))
        } else if self.is_java() {
            let (mut javac, folder) = (Command::new("javac"), format!("{FOLDER}/java"));
            run(Command::new("mvn").current_dir(&folder).args(["--batch-mode", "--quiet"]))?;
            javac.current_dir(folder).args(["-proc:none", "-cp"]).arg(class_path(kafka)?);
            run(javac.arg("-d").arg(programs()?).args(["Ledger.java", "Meter.java", "Peer.java"]))
        } else {
            Ok(())
        }
    }

    /// A program that hangs is ended, and so fails its run.
    pub fn command(&self, kafka: &Kafka, row: &Row) -> Outcome<Command> {
        let mut command = Command::new("timeout");
        command.args(["--verbose", "--foreground", "--signal=KILL", "300"]);
        if self.is_java() {
            // A ledger needs room for its state.
            let heap = if row.is_ledger() { "-Xmx1g" } else { "-Xmx256m" };
            command.args(["java", "-XX:+UseParallelGC", heap, "-cp"]);
            command.arg(class_path(kafka)?).args(self.program.split(' '));
        } else {
            let mut words = self.program.split(' ');
            let own = words.next().unwrap_or_default();
            command.arg(programs()?.join(row.program().unwrap_or(own))).args(words);
        }
        Ok(command)
    }
}

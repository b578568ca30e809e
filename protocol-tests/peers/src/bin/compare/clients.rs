//! Building each client's program, and starting it.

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
    client("rdkafka", "rdkafka", 0),
    client("confluent-kafka", "confluent", 1),
    client("confluent-kafka", "confluent", 2),
    client("krafka", "krafka", 1),
    client("krafka", "krafka", 2),
    client("franz-go", "franz", 0),
    client("Java", "Peer", 0),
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
            "klamm, zstd-c" => row.codec == "zstd",
            "floor" => {
                let is_plain = row.codec == "none" && row.aborted_tenths == 0 && !row.alone;
                is_plain && ["produce", "consume"].contains(&row.work)
            }
            _ => !row.alone,
        }
    }

    /// Those in Rust are built together with this program.
    pub fn build(&self, kafka: &Kafka) -> Outcome {
        let mut command;
        match self.program {
            "franz" => {
                command = Command::new("go");
                command
                    .current_dir(format!("{FOLDER}/go"))
                    .args(["build", "-o"])
                    .arg(programs()?.join("franz"));
            }
            "Peer" => {
                command = Command::new("javac");
                command
                    .args(["-Xlint:all,-path", "-proc:none", "-Werror", "-cp"])
                    .arg(kafka.class_path());
                command.arg("-d").arg(programs()?).arg(format!("{FOLDER}/java/Peer.java"));
            }
            _ => return Ok(()),
        }
        if command.status()?.success() {
            Ok(())
        } else {
            Err(format!("{} did not build", self.name).into())
        }
    }

    /// A program that hangs is ended, and so fails its run.
    pub fn command(&self, kafka: &Kafka) -> Outcome<Command> {
        let mut command = Command::new("timeout");
        command.args(["--verbose", "--foreground", "--signal=KILL", "120"]);
        if self.program == "Peer" {
            let jars = std::env::split_paths(kafka.class_path());
            let class_path = std::env::join_paths(jars.chain([programs()?]))?;
            command.args(["java", "-XX:+UseParallelGC", "-Xmx256m", "-cp"]);
            command.arg(class_path).arg("Peer");
        } else {
            command.arg(programs()?.join(self.program));
        }
        Ok(command)
    }
}

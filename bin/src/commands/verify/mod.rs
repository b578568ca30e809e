//! `klamm verify`: a `workload` runs under `faults` and writes a `history`, which `check` judges.

mod check;
mod crew;
mod drain;
mod faults;
mod history;
mod job;
mod journal;
mod logs;
mod patience;
mod payment;
mod report;
mod run;
mod workload;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use klamm::Client;
use klamm_fixtures::Sandbox;
use klamm_proxy::Proxy;

use crate::failure::{Exit, Result, usage};
use crate::globals::Globals;
use crate::interrupt::Interrupt;
use crate::local_kafka;
use crate::{parse, ui};
use faults::Connections;
use history::{GroupProtocol, History, RunHeader};
use job::{Job, Prefix, Workload};
use run::Verification;

const EXAMPLES: &str = "\
Examples:
  klamm verify --sandbox --duration 5m --seed 7     Three brokers, and every kind of fault
  klamm verify -b kafka:9092                        Faults only in its own clients and connections
  klamm verify --check run.jsonl                    Checks a saved history again

It exits with 1 if it finds an anomaly.";

/// Run a transactional workload under faults, and check its history
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Start a cluster of its own, and inject broker faults too
    #[arg(long)]
    sandbox: bool,
    /// How long the faults go on
    #[arg(long, default_value = "60s", value_parser = parse::duration)]
    duration: Duration,
    /// Chooses the faults and the protocols [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The number of brokers in the sandbox
    #[arg(long, value_name = "N", default_value_t = 3, requires = "sandbox")]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=32))]
    brokers: u8,
    /// The sandbox's transaction protocol: 1 (KIP-98) or 2 (KIP-890) [default: by the seed]
    #[arg(long, value_name = "1|2", requires = "sandbox")]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=2))]
    transaction_version: Option<u8>,
    /// The group protocol [default: by the seed, if the cluster has both]
    #[arg(long, value_name = "PROTOCOL")]
    group_protocol: Option<GroupProtocol>,
    /// Where to write the history [default: a temporary file, which stays if something is wrong]
    #[arg(long, value_name = "FILE")]
    history: Option<PathBuf>,
    /// Run nothing, and check this saved history
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["sandbox", "duration", "seed", "group_protocol", "history"])]
    check: Option<PathBuf>,
    /// Be one of a run's clients
    #[arg(long, hide = true)]
    worker: bool,
}

impl Args {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        if self.worker {
            return workload::run().await;
        }
        if let Some(path) = &self.check {
            return judge(path, globals);
        }
        if self.sandbox && globals.names_a_cluster() {
            return Err(usage(
                "--sandbox starts a cluster of its own, so it cannot go with -b or -F",
            ));
        }
        if self.duration > Duration::from_secs(7 * 24 * 3_600) {
            return Err(usage("--duration is at most a week"));
        }
        let interrupt = Interrupt::catch()?;
        let prefix = Prefix(format!("klamm-verify-{:012x}", fastrand::u64(..1 << 48)));
        let temporary = std::env::temp_dir().join(prefix.name("history.jsonl"));
        let path = self.history.as_ref().unwrap_or(&temporary);

        let run =
            interrupt.unless(self.prepare(prefix, globals)).await.context("interrupted")??;
        let file = if self.history.is_some() { File::create(path) } else { File::create_new(path) };
        let file = file.with_context(|| format!("cannot write the history {}", path.display()))?;
        ui::note(&run.header);
        let recorded = run.record(file, &interrupt).await;
        drop(run);
        let verdict = recorded.and_then(|()| judge(path, globals));
        if verdict.is_ok() && self.history.is_none() {
            std::fs::remove_file(path)?;
        } else {
            ui::note(format_args!("The history is in {}", path.display()));
        }
        verdict
    }

    async fn prepare(&self, prefix: Prefix, globals: &Globals) -> Result<Verification> {
        // The lowest bits choose the protocols, so that any eight seeds in a row cover them all.
        let seed = self.seed.unwrap_or_else(|| fastrand::u32(..).into());
        let bit = |index: u8| seed >> index & 1 == 1;
        let sandbox = if self.sandbox { Some(self.start_sandbox(bit(0)).await?) } else { None };
        let client = match &sandbox {
            Some(sandbox) => Client::connect(sandbox.bootstrap()).await?,
            None => globals.connect().await?,
        };
        let admin = client.admin();
        let brokers = admin.describe_cluster().await?.brokers;
        let first = brokers.first().context("the cluster lists no broker")?;
        let features = admin.broker_versions(first.id).await?.features;
        let level = |name: &str| features.get(name).map_or(0, |feature| feature.level);
        let group_protocol = match (self.group_protocol, level("group.version") > 0) {
            (Some(GroupProtocol::Consumer), false) => {
                return Err(usage("the cluster lacks the group protocol \"consumer\" (KIP-848)"));
            }
            (None, true) if bit(1) => GroupProtocol::Consumer,
            (wanted, _) => wanted.unwrap_or(GroupProtocol::Classic),
        };
        let header = RunHeader {
            seed,
            prefix: prefix.0.clone(),
            seconds: self.duration.as_secs(),
            brokers: brokers.len(),
            transaction_version: if level("transaction.version") >= 2 { 2 } else { 1 },
            group_protocol,
            cooperative: bit(2) || group_protocol == GroupProtocol::Consumer,
        };

        let addresses = Vec::from_iter(brokers.iter().map(|broker| broker.address.as_str()));
        // Brokers that cannot be reached are what the run is about.
        let mut proxy = Proxy::builder(&addresses.join(",")).record(false).on_problem(|_| {});
        if sandbox.is_none() {
            // The workers speak plaintext to the proxy, which does any TLS and SASL for them.
            proxy = proxy.connect_with(move |address| {
                let client = client.clone();
                async move { client.dial(&address, drop).await.map_err(std::io::Error::other) }
            });
        }
        let connections = Connections::default();
        let proxy = connections.start_proxy(proxy).await?;
        let job = Job {
            bootstrap: proxy.bootstrap().to_owned(),
            prefix,
            workload: Workload::Producer,
            seat: String::new(),
            is_steady: false,
            folder: PathBuf::new(),
            payments_id: [0; 16],
            name: String::new(),
            group_protocol,
            cooperative: header.cooperative,
            has_share_groups: level("share.version") > 0,
            verbose: globals.verbose,
            seed,
        };
        let brokers = brokers.iter().map(|broker| broker.id).collect();
        Ok(Verification {
            header,
            duration: self.duration,
            job,
            admin,
            sandbox,
            brokers,
            proxy,
            connections,
        })
    }

    async fn start_sandbox(&self, prefers_first_protocol: bool) -> Result<Arc<Sandbox>> {
        let mut builder = faults::configure(Sandbox::builder().brokers(self.brokers.into()));
        // Otherwise the release's own, as Kafka 3 has only the first.
        if let Some(version) = self.transaction_version.or(prefers_first_protocol.then_some(1)) {
            builder = builder.transaction_version(version);
        }
        local_kafka::start(builder).await.map(Arc::new)
    }
}

fn judge(path: &Path, globals: &Globals) -> Result {
    let history = History::load(path)?;
    let anomalies = check::check(&history.entries);
    let printed = report::print(&history, &anomalies, globals.json);
    // Not even a closed pipe makes an anomaly a success.
    if anomalies.is_empty() { printed } else { Err(Exit::Reported.into()) }
}

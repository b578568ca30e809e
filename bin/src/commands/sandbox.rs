//! `klamm sandbox`

use std::path::PathBuf;

use klamm_fixtures::{Sandbox, SandboxBuilder};
use serde_json::json;

use crate::client_files::ClientFiles;
use crate::failure::Result;
use crate::globals::Globals;
use crate::interrupt::Interrupt;
use crate::ui::{self, Stdout};
use crate::{local_kafka, parse};

const EXAMPLES: &str = "\
Examples:
  klamm sandbox --port 9092                     Where the other commands look by default
  klamm sandbox --brokers 3 --kafka 4.0.1
  klamm sandbox --set auto.create.topics.enable=false
  klamm sandbox --security clients              With TLS, SASL and files for -F

It prints bootstrap.servers=... when it is ready, and removes everything on Ctrl-C or SIGTERM.";

/// Run real Apache Kafka on loopback
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct SandboxArgs {
    /// The port of the first broker; the others, and then the listeners of --security, take the next
    /// ones [default: free ports]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// The number of brokers
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=32))]
    brokers: u8,
    /// The Kafka release, such as 4.0.1
    #[arg(long, value_name = "VERSION")]
    kafka: Option<String>,
    /// The transaction protocol: 1 (KIP-98) or 2 (KIP-890) [default: the release's own]
    #[arg(long, value_name = "1|2", value_parser = clap::value_parser!(u8).range(1..=2))]
    transaction_version: Option<u8>,
    /// A server property; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse::Setting)]
    set: Vec<(String, String)>,
    /// Keep Kafka's own timeouts and thread pools, as benchmarks should
    #[arg(long)]
    stock_timings: bool,
    /// Also open TLS and SASL listeners, and write a properties file for each into DIR
    #[arg(long, value_name = "DIR")]
    security: Option<PathBuf>,
}

impl SandboxArgs {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        let interrupt = Interrupt::catch()?;
        let Some(sandbox) =
            interrupt.unless(local_kafka::start(self.builder())).await.transpose()?
        else {
            return Ok(());
        };
        let secured = sandbox.security().zip(self.security.as_deref());
        let _files =
            secured.map(|(security, dir)| ClientFiles::write(security, dir)).transpose()?;
        let (bootstrap, version) = (sandbox.bootstrap(), sandbox.kafka().version());
        let mut out = Stdout::new();
        if globals.json {
            out.json(&json!({ "bootstrap_servers": bootstrap, "kafka_version": version }))?;
        } else {
            out.line(format_args!("bootstrap.servers={bootstrap}"))?;
        }
        out.flush()?;
        ui::note(format_args!("Kafka {version} is running. Ctrl-C stops it and removes its data."));
        if let Some(dir) = &self.security {
            ui::note(format_args!("{} has a file for -F for each secure listener.", dir.display()));
        }
        interrupt.wait().await;
        Ok(())
    }

    fn builder(&self) -> SandboxBuilder {
        let mut builder =
            Sandbox::builder().brokers(self.brokers.into()).stock_timings(self.stock_timings);
        builder = builder.security(self.security.is_some());
        if let Some(port) = self.port {
            builder = builder.port(port);
        }
        if let Some(version) = &self.kafka {
            builder = builder.kafka_version(version);
        }
        if let Some(version) = self.transaction_version {
            builder = builder.transaction_version(version);
        }
        self.set.iter().fold(builder, |builder, (key, value)| builder.set(key, value))
    }
}

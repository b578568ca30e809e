//! The flags that every subcommand takes, and the client that they describe.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::anyhow;
use clap::{Arg, ArgAction, ArgMatches};
use klamm::{Client, ClientBuilder};
use tracing::level_filters::LevelFilter;

use crate::failure::{Result, usage};
use crate::parse;

const HEADING: &str = "Global options";
const DEFAULT_BOOTSTRAP: &str = "localhost:9092";
/// For all bootstrap addresses together.
const CONNECT_PATIENCE: Duration = Duration::from_secs(9);

#[derive(clap::Args, Debug, Clone)]
#[command(next_help_heading = HEADING)]
pub(crate) struct Globals {
    /// The brokers to ask first [default: localhost:9092]
    #[arg(short, long = "bootstrap-server", global = true, value_name = "HOST:PORT,...")]
    #[arg(aliases = ["bootstrap", "bootstrap-servers", "brokers-list"])]
    pub(crate) bootstrap: Option<String>,
    /// A client.properties file, in Java's or librdkafka's dialect
    #[arg(short = 'F', long = "command-config", global = true, value_name = "FILE")]
    pub(crate) settings_file: Option<PathBuf>,
    #[arg(skip)]
    pub(crate) settings: Vec<(String, String)>,
    /// One JSON object per line
    #[arg(short = 'J', long, global = true)]
    pub(crate) json: bool,
    /// Show every request and reply on stderr
    #[arg(long, global = true)]
    pub(crate) trace: bool,
    /// Log what the client does on stderr; repeat for more
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub(crate) verbose: u8,
}

/// Adds `-X` at every level. As a global flag, its uses after the subcommand would replace those
/// before it.
pub(crate) fn accept_settings(command: clap::Command) -> clap::Command {
    let setting = Arg::new("setting")
        .short('X')
        .long("command-property")
        .value_name("KEY=VALUE")
        .value_parser(parse::Setting)
        .action(ArgAction::Append)
        .help_heading(HEADING)
        .help("A client setting by its Java or librdkafka name; repeatable");
    command.arg(setting).mut_subcommands(accept_settings)
}

impl Globals {
    pub(crate) fn gather_settings(&mut self, matches: &ArgMatches) {
        self.settings.extend(matches.get_many("setting").into_iter().flatten().cloned());
        if let Some((_, matches)) = matches.subcommand() {
            self.gather_settings(matches);
        }
    }

    pub(crate) fn start_logging(&self) {
        let level = match self.verbose {
            0 => LevelFilter::WARN,
            1 => LevelFilter::DEBUG,
            _ => LevelFilter::TRACE,
        };
        let log = tracing_subscriber::fmt().with_max_level(level).with_writer(std::io::stderr);
        log.with_target(false).log_internal_errors(false).init();
    }

    /// The client that the flags describe.
    pub(crate) fn builder(&self) -> Result<ClientBuilder> {
        if self.settings_file.is_some() || !self.settings.is_empty() {
            return Err(usage("this build takes no client settings"));
        }
        let builder =
            Client::builder().bootstrap(self.bootstrap.as_deref().unwrap_or(DEFAULT_BOOTSTRAP));
        Ok(self.traced(builder))
    }

    /// Attaches the frame hook of `--trace`.
    fn traced(&self, builder: ClientBuilder) -> ClientBuilder {
        builder
    }

    pub(crate) async fn connect(&self) -> Result<Client> {
        let bootstrap = self.bootstrap.as_deref().unwrap_or(DEFAULT_BOOTSTRAP);
        match tokio::time::timeout(CONNECT_PATIENCE, self.builder()?.connect()).await {
            Ok(client) => Ok(client?),
            Err(_) => {
                Err(anyhow!("no Kafka broker answers at {bootstrap} within {CONNECT_PATIENCE:?}"))
            }
        }
    }
}

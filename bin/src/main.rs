//! The `klamm` command. Each subcommand is a module of [`commands`].

#[cfg(unix)]
mod client_files;
mod commands;
mod ending;
mod failure;
mod globals;
mod html;
mod interrupt;
mod json;
mod local_kafka;
mod lookup;
mod oidc;
mod parse;
mod position;
mod records;
mod stored;
mod traffic;
mod ui;
mod upstream;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::commands::Command;
use crate::failure::Result;
use crate::globals::Globals;

const EXAMPLES: &str = "\
Examples:
  klamm demo                                  Watch a pipeline survive SIGKILL, exactly once
  klamm learn markers                         See on the wire why offsets don't count records
  klamm sandbox --port 9092                   Run Apache Kafka on loopback
  klamm topic create orders --partitions 3
  seq 5 | klamm produce orders
  klamm consume orders -e

`klamm COMMAND --help` has each command's flags and examples.";

/// Write, read, copy and debug Apache Kafka topics, exactly once
#[derive(Parser)]
#[command(name = "klamm", version, max_term_width = 100, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

impl Cli {
    fn definition() -> clap::Command {
        globals::accept_settings(Self::command())
    }

    fn from_command_line() -> Self {
        let matches = Self::definition().get_matches();
        let mut cli = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        cli.globals.gather_settings(&matches);
        cli
    }

    fn run(self) -> Result {
        ui::set_verbosity(self.globals.quiet, self.globals.verbose);
        // The command runs on this thread and may block on a pipe or a terminal. The workers keep
        // heartbeats and signals going meanwhile.
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let result = runtime.block_on(self.command.run(&self.globals));
        traffic::trace::finish();
        // A read of standard input cannot be cancelled, so it is not waited for.
        runtime.shutdown_background();
        result
    }
}

fn main() -> ExitCode {
    ending::exit_code(Cli::from_command_line().run())
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_flags_clash() {
        super::Cli::definition().debug_assert();
    }
}

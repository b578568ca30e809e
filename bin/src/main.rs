//! The `klamm` command. Each subcommand is a module of [`commands`].

mod change;
#[cfg(unix)]
mod client_files;
mod commands;
mod contexts;
mod ending;
mod failure;
mod globals;
mod groups;
mod html;
mod interrupt;
mod json;
mod kcat;
mod leftovers;
mod limits;
#[cfg(unix)]
mod local_kafka;
mod lookup;
#[cfg(all(test, unix))]
mod manual_tests;
mod parse;
mod position;
mod records;
mod settings;
mod stored;
mod text_file;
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
  klamm lag                                   Which groups are behind, and by how long?
  klamm doctor -g billing                     Why is this one stuck?

`klamm COMMAND --help` has each command's flags and examples.";

/// Write, read, copy and debug Apache Kafka topics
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
        let matches = Self::definition()
            .try_get_matches()
            .unwrap_or_else(|error| kcat::with_tip(error).exit());
        let mut cli = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        cli.globals.gather_settings(&matches);
        cli.globals.context_use = cli.command.context_use();
        cli
    }

    fn run(self) -> Result {
        ui::set_quiet(self.globals.quiet);
        ui::start_log(self.globals.verbose);
        // The command runs on this thread and may block on a pipe or a terminal. The workers keep
        // heartbeats and signals going meanwhile.
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let result = runtime.block_on(self.command.run(&self.globals, Self::definition));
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
    use clap::{Arg, ArgAction, Command};

    use super::Cli;

    #[test]
    fn no_two_flags_clash() {
        Cli::definition().debug_assert();
    }

    /// Every way to write an argument. A positional one goes by its place, as `#1`.
    fn spellings(command: &Command, arg: &Arg) -> Vec<String> {
        let shorts =
            arg.get_short().into_iter().chain(arg.get_all_short_aliases().unwrap_or_default());
        let longs = arg.get_long().into_iter().chain(arg.get_all_aliases().unwrap_or_default());
        let place = command.get_positionals().position(|it| it.get_id() == arg.get_id());
        (shorts.map(|short| format!("-{short}")).chain(longs.map(|long| format!("--{long}"))))
            .chain(place.map(|index| format!("#{}", index + 1)))
            .collect()
    }

    fn accepts(arg: &Arg, value: &str) -> bool {
        let alone = Arg::new("it").long("it").value_parser(arg.get_value_parser().clone());
        Command::new("").arg(alone).try_get_matches_from(["", &format!("--it={value}")]).is_ok()
    }

    #[cfg(unix)]
    #[test]
    fn every_released_command_flag_and_value_is_still_taken() {
        let mut klamm = Cli::definition();
        klamm.build();
        let released = include_str!("../tests/released/flags.txt").lines();
        for line in released.filter(|line| line.starts_with("klamm")) {
            let mut parts = line.split('|').map(|part| Vec::from_iter(part.split_whitespace()));
            let path = parts.next().unwrap();
            let command = path[1..].iter().try_fold(&klamm, |above, it| above.find_subcommand(it));
            let command = command.unwrap_or_else(|| panic!("the command is gone: {line}"));
            let Some(names) = parts.next() else { continue };
            let has_all_names = |arg: &&Arg| {
                names.iter().all(|name| spellings(command, arg).iter().any(|it| it == name))
            };
            let arg = command.get_arguments().find(has_all_names);
            let arg = arg.unwrap_or_else(|| panic!("a name is gone: {line}"));
            let takes = match arg.get_action() {
                ArgAction::Append => &["value", "values"][..],
                ArgAction::Set => &["value"],
                _ => &["switch"],
            };
            assert!(takes.contains(&parts.next().unwrap()[0]), "it takes another number: {line}");
            for value in parts.flatten() {
                assert!(accepts(arg, value), "the value {value} is refused: {line}");
            }
        }
    }
}

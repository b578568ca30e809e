//! Every command line in the manual and in `--help` is one that `klamm` takes.

use std::path::Path;

use clap::Command;

use crate::Cli;

/// The arguments of each `klamm` in a line of shell.
fn invocations(line: &str) -> Vec<Vec<String>> {
    let words = shlex::split(line).unwrap_or_else(|| panic!("not a line of shell: {line}"));
    let calls = words.split(|word| ["|", "&&", "&"].contains(&&**word)).map(|call| {
        let call = call.iter().skip_while(|word| word.contains('='));
        Vec::from_iter(call.take_while(|word| !word.starts_with(['<', '>'])).cloned())
    });
    calls.filter(|call| call.first().is_some_and(|name| name == "klamm")).collect()
}

fn assert_taken(lines: &[String]) {
    let calls = Vec::from_iter(lines.iter().flat_map(|line| invocations(line)));
    assert!(calls.len() > 50, "only {} commands were found", calls.len());
    let mut klamm = Cli::definition();
    let refusal = |call: &Vec<String>| {
        klamm.try_get_matches_from_mut(call).err().map(|error| format!("{call:?}: {error}"))
    };
    assert_eq!(calls.iter().filter_map(refusal).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_commands_of_the_manual_are_taken() {
    let (folder, mut lines) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs"), Vec::new());
    let files = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    for page in files.filter(|path| path.extension().is_some_and(|it| it == "md")) {
        let text = std::fs::read_to_string(page).unwrap();
        for block in text.split("```").skip(1).step_by(2) {
            let prompt = match block.lines().next() {
                Some("sh") => "",
                Some("console") => "$ ",
                _ => continue,
            };
            lines.extend(block.lines().filter_map(|it| it.strip_prefix(prompt)).map(String::from));
        }
    }
    assert_taken(&lines);
}

/// An example ends where the gap before its remark starts.
fn examples(command: &Command) -> Vec<String> {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let own = help.lines().skip_while(|line| *line != "Examples:").skip(1);
    let own = own.map_while(|line| line.strip_prefix("  ")?.split("  ").next()).map(String::from);
    own.chain(command.get_subcommands().flat_map(examples)).collect()
}

#[test]
fn the_examples_of_each_help_are_taken() {
    assert_taken(&examples(&Cli::definition()));
}

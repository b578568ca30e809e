//! What to type in place of the kcat flags that a command does not take.

use clap::error::{ContextKind, ContextValue, ErrorKind};

/// Adds a tip to the refusal of one of kcat's flags.
pub(crate) fn with_tip(mut error: clap::Error) -> clap::Error {
    if error.kind() == ErrorKind::UnknownArgument
        && let Some(ContextValue::String(flag)) = error.get(ContextKind::InvalidArg)
        && let Some(tip) = tip(flag)
    {
        let tip = format!("for kcat's {flag}, {tip}");
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

fn tip(flag: &str) -> Option<&'static str> {
    Some(match flag {
        "-C" | "-o" | "-e" | "-f" | "-u" | "-s" | "-r" => {
            "type `klamm consume TOPIC` and then its flags"
        }
        "-P" | "-z" | "-k" | "-H" | "-l" => "type `klamm produce TOPIC` and then its flags",
        "-t" | "-p" | "-D" | "-K" | "-c" | "-Z" => {
            "type `klamm consume TOPIC` or `klamm produce TOPIC`, and then its flags"
        }
        "-G" => "type `klamm consume TOPIC -g GROUP`",
        "-L" => "type `klamm cluster`, `klamm topic list` or `klamm topic describe TOPIC`",
        "-Q" => r"type `klamm consume TOPIC -p N -o s@MILLISECONDS -c 1 -f '%o\n'`",
        "-O" => r"type `klamm consume TOPIC -f '%o:%k:%s\n'`",
        "-T" => "type `tee /dev/stderr | klamm produce TOPIC`",
        "-m" => "type `-X default.api.timeout.ms=MILLISECONDS`",
        "-d" => "type `-v` for the client's log, or `--trace` for its requests",
        "-E" => "leave it out, as klamm retries what can be retried",
        "-V" => "type `klamm --version`",
        _ => return None,
    })
}

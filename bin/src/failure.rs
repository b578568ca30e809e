//! The ways in which a command fails.

use std::fmt;

pub(crate) type Result<T = (), E = anyhow::Error> = std::result::Result<T, E>;

/// The endings that differ from a message and exit code 1.
#[derive(Debug)]
pub(crate) enum Exit {
    /// The command line is wrong: exit code 2.
    Usage(String),
    /// The output has already said what is wrong: exit code 1 and no further message.
    Reported,
    /// Nobody reads standard output any more: exit code 0 and no message.
    OutputClosed,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Usage(message) => message,
            Self::Reported => "the command found a problem",
            Self::OutputClosed => "standard output is closed",
        })
    }
}

impl std::error::Error for Exit {}

pub(crate) fn usage(message: impl Into<String>) -> anyhow::Error {
    Exit::Usage(message.into()).into()
}

/// The error with its causes. The library's messages already tell theirs.
pub(crate) fn message(error: &anyhow::Error) -> String {
    let mut parts = Vec::new();
    for cause in error.chain() {
        parts.push(cause.to_string());
        if cause.is::<klamm::Error>() {
            break;
        }
    }
    parts.join(": ")
}

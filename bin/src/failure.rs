//! How a command fails, and the exit code of each way.

use std::fmt;
use std::process::ExitCode;

use crate::ui;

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

/// Does the work for every item although some fail, and fails if any did.
pub(crate) async fn for_each<T>(
    items: impl IntoIterator<Item = T>,
    mut work: impl AsyncFnMut(T) -> Result,
) -> Result {
    let mut outcome = Ok(());
    for item in items {
        match work(item).await {
            Ok(()) => {}
            Err(error) if error.is::<Exit>() => return outcome.and(Err(error)),
            Err(error) => {
                ui::error(format_args!("{error:#}"));
                outcome = Err(Exit::Reported.into());
            }
        }
    }
    outcome
}

/// Reports how a command ended.
pub(crate) fn exit_code(result: Result) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    let bad_setting =
        error.downcast_ref().map(klamm::Error::kind) == Some(klamm::ErrorKind::Config);
    let code = match error.downcast_ref() {
        Some(Exit::OutputClosed) => return ExitCode::SUCCESS,
        Some(Exit::Reported) => return ExitCode::FAILURE,
        Some(Exit::Usage(_)) => 2,
        None if bad_setting => 2,
        None => 1,
    };
    ui::error(format_args!("{error:#}"));
    ExitCode::from(code)
}

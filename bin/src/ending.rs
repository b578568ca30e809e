//! Telling the user of failures, and the exit code for each.

use std::process::ExitCode;

use crate::failure::{Exit, Result};
use crate::ui;

/// Does the work for every item although some fail, and fails if any did.
pub(crate) async fn for_each<T>(
    items: impl IntoIterator<Item = T>,
    mut work: impl AsyncFnMut(T) -> Result,
) -> Result {
    let mut outcome = Ok(());
    for item in items {
        match work(item).await {
            Ok(()) => {}
            // That nobody reads the reports is no reason to leave changes undone.
            Err(error) if matches!(error.downcast_ref(), Some(Exit::OutputClosed)) => {}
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

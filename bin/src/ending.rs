//! Telling the user of failures, and the exit code for each.

use std::collections::BTreeMap;
use std::process::ExitCode;

use crate::failure::{Exit, Result, message};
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
            Err(error) if matches!(error.downcast_ref(), Some(Exit::Reported)) => {
                outcome = Err(error)
            }
            Err(error) if error.is::<Exit>() => return outcome.and(Err(error)),
            Err(error) => {
                ui::error(message(&error));
                outcome = Err(Exit::Reported.into());
            }
        }
    }
    outcome
}

/// Reports the items that failed. Gives the others, and the outcome for when those are dealt with.
pub(crate) fn successes<K: Ord, T, E: Into<anyhow::Error>>(
    results: impl IntoIterator<Item = (K, Result<T, E>)>,
) -> (BTreeMap<K, T>, Result) {
    let (mut values, mut outcome) = (BTreeMap::new(), Ok(()));
    for (item, result) in results {
        match result {
            Ok(value) => drop(values.insert(item, value)),
            Err(error) => {
                ui::error(message(&error.into()));
                outcome = Err(Exit::Reported.into());
            }
        }
    }
    (values, outcome)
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
    ui::error(message(&error));
    ExitCode::from(code)
}

//! Waiting that tells a slow machine from a run that is stuck.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};

/// How long nothing at all may move while there is no fault. Far more than any timeout in the run.
pub(super) const PATIENCE: Duration = Duration::from_secs(100);
const INTERVAL: Duration = Duration::from_millis(200);

/// Asks until the answer is the wanted one or has stood still for too long, and gives the last.
pub(super) async fn watch<T: PartialEq>(
    ask: impl AsyncFn() -> Result<T>,
    is_wanted: impl Fn(&T) -> bool,
) -> Result<T> {
    let (mut latest, mut stillness) = (None, Duration::ZERO);
    loop {
        let asked = Instant::now();
        match ask().await {
            Ok(answer) if is_wanted(&answer) => return Ok(answer),
            Ok(answer) if latest.as_ref() != Some(&answer) => {
                (latest, stillness) = (Some(answer), Duration::ZERO);
            }
            answer if stillness > PATIENCE => return answer,
            // The time that an answer takes is the machine's, and does not count.
            Ok(_) => stillness += INTERVAL,
            Err(_) => stillness += INTERVAL + asked.elapsed(),
        }
        sleep(INTERVAL).await;
    }
}

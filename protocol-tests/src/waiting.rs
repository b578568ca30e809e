//! Waiting for conditions, with a deadline that only a hang reaches.

use std::time::Duration;

/// Far longer than any test needs, even on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Fails the test if the future hangs.
pub async fn within<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("the test hangs")
}

/// Asks until `holds` does, and fails the test with `what` if it never does.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let asking = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    assert!(
        tokio::time::timeout(PATIENCE / 2, asking).await.is_ok(),
        "it never happened that {what}"
    );
}

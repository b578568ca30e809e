//! The signals by which a process is told to stop.

/// Waits for SIGINT or SIGTERM, or on Windows for Ctrl-C. From its first poll on, those no longer end
/// the process by themselves. If they cannot be listened for, it logs that and waits for ever.
pub async fn shutdown_signal() {
    #[cfg(unix)]
    let terminated = async {
        use tokio::signal::unix::{SignalKind, signal};
        signal(SignalKind::terminate())?.recv().await;
        Ok(())
    };
    #[cfg(not(unix))]
    let terminated = std::future::pending();
    let heard = tokio::select! {
        heard = tokio::signal::ctrl_c() => heard,
        heard = terminated => heard,
    };
    if let Err(error) = heard {
        tracing::error!(%error, "signals cannot be listened for");
        std::future::pending().await
    }
}

//! Carrying out a handover: the leases, the listener and the commit, in their order.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::content::Content;
use super::listener::Listener;
use super::membership::RebalanceStep;
use crate::consumer::ConsumerHandle;
use crate::consumer::lease::Lease;
use crate::consumer::progress::Stage;
use crate::error::{Error, Result};
use crate::task::until;

/// Changes the leases at once. The future does the rest, and its error ends the consumer.
pub(super) fn start(
    consumer: ConsumerHandle,
    listener: Option<Listener>,
    handover: RebalanceStep,
) -> impl Future<Output = Result<()>> {
    tracing::info!(?handover, "rebalance");
    let shared = consumer.shared.clone();
    shared.signals.meters.handovers.add(1);
    let leases = match &handover {
        RebalanceStep::Assign(partitions) => shared.acquire(partitions),
        RebalanceStep::Revoke(partitions) => {
            let leases: Vec<_> = partitions.iter().filter_map(|name| shared.lease(name)).collect();
            shared.advance(&leases, Stage::Draining);
            leases
        }
        RebalanceStep::Lose(_) => Vec::new(),
    };
    async move {
        // The group waits this long for a revoke: a third each is for the records and the listener.
        let interval = shared.config.max_poll_interval;
        let tell = |limit| tell(&consumer, listener.as_ref(), &handover, limit);
        match handover {
            RebalanceStep::Assign(_) => {
                tell(interval).await?;
                shared.advance(&leases, Stage::Flowing);
            }
            RebalanceStep::Revoke(_) => {
                wait_for_application(&consumer, &leases).await;
                // If they were lost meanwhile, the next handover says so.
                if !leases.iter().any(|lease| lease.is_gone()) {
                    tell(interval / 3).await.unwrap_or_else(|error| shared.keep_unreported(error));
                    commit(&consumer, &leases, interval / 4).await;
                }
                shared.advance(&leases, Stage::Gone);
            }
            RebalanceStep::Lose(_) => {
                tell(interval).await.unwrap_or_else(|error| shared.keep_unreported(error))
            }
        }
        Ok(())
    }
}

async fn tell(
    consumer: &ConsumerHandle,
    listener: Option<&Listener>,
    handover: &RebalanceStep,
    limit: Duration,
) -> Result<()> {
    let Some(listener) = listener else { return Ok(()) };
    let told = timeout(limit, listener.call(consumer, handover)).await;
    let told = told.unwrap_or_else(|_| Err(format!("it did not return within {limit:?}").into()));
    told.map_err(|cause| Error::application("the rebalance listener failed", cause))
}

async fn wait_for_application(consumer: &ConsumerHandle, leases: &[Arc<Lease>]) {
    let (shared, limit) = (&consumer.shared, consumer.shared.config.revoke_timeout());
    // An application that is closing the consumer may well hold records while it waits for that.
    let is_done =
        || (shared.state().closing || !leases.iter().any(|lease| lease.is_in_use())).then_some(());
    if timeout(limit, until(&shared.signals.changed, is_done)).await.is_err() {
        tracing::warn!(
            ?limit,
            "records are still being worked on, and will go to the next owner as well"
        );
    }
}

/// Earlier commits are always waited for: one that landed after the release could undo the next owner's.
async fn commit(consumer: &ConsumerHandle, leases: &[Arc<Lease>], limit: Duration) {
    let shared = &consumer.shared;
    let wanted = shared.config.commits_unasked()
        && (shared.config.commit_on_revoke || shared.state().closing);
    let content = Content::Released(if wanted { leases.to_vec() } else { Vec::new() });
    let result = match timeout(limit, consumer.request(content)).await {
        Ok(result) => result,
        Err(_) => Err(Error::gave_up(limit, None)
            .context("the commit before a rebalance")
            .with_maybe_written(true)),
    };
    result.unwrap_or_else(|error| shared.keep_unreported(error));
}

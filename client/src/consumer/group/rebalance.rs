//! Assigning, revoking and losing partitions: the leases, the listener and the commit, in their order.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::listener::SharedListener;
use super::membership::RebalanceStep;
use crate::consumer::commit::CommitScope;
use crate::consumer::handle::ConsumerHandle;
use crate::consumer::partition::{Lease, Stage};
use crate::error::{Error, Result};
use crate::task::until;

/// Changes the leases at once. The future does the rest, and its error ends the consumer.
pub(super) fn start(
    consumer: ConsumerHandle,
    listener: Option<SharedListener>,
    step: RebalanceStep,
) -> impl Future<Output = Result<()>> {
    tracing::info!(?step, "rebalance");
    let state = consumer.state.clone();
    state.signals.meters.handovers.add(1);
    let leases = match &step {
        RebalanceStep::Assign(partitions) => state.assign(partitions),
        RebalanceStep::Revoke(partitions) => {
            let leases: Vec<_> = partitions.iter().filter_map(|name| state.lease(name)).collect();
            state.advance(&leases, Stage::Revoking);
            leases
        }
        RebalanceStep::Lose(_) => Vec::new(),
    };
    async move {
        // The group waits this long for a revoke: a third each is for the records and the listener.
        let interval = state.config.max_poll_interval;
        let tell = |limit| tell(&consumer, listener.as_ref(), &step, limit);
        match step {
            RebalanceStep::Assign(_) => {
                tell(interval).await?;
                state.advance(&leases, Stage::Owned);
            }
            RebalanceStep::Revoke(_) => {
                wait_for_application(&consumer, &leases).await;
                // If they were lost meanwhile, the next step says so.
                if !leases.iter().any(|lease| lease.is_released()) {
                    tell(interval / 3).await.unwrap_or_else(|error| state.keep_unreported(error));
                    commit(&consumer, &leases, interval / 4).await;
                }
                state.advance(&leases, Stage::Released);
            }
            RebalanceStep::Lose(_) => {
                tell(interval).await.unwrap_or_else(|error| state.keep_unreported(error))
            }
        }
        Ok(())
    }
}

async fn tell(
    consumer: &ConsumerHandle,
    listener: Option<&SharedListener>,
    step: &RebalanceStep,
    limit: Duration,
) -> Result<()> {
    let Some(listener) = listener else { return Ok(()) };
    let told = timeout(limit, listener.call(consumer, step)).await;
    let told = told.unwrap_or_else(|_| Err(format!("it did not return within {limit:?}").into()));
    told.map_err(|cause| Error::application("the rebalance listener failed", cause))
}

async fn wait_for_application(consumer: &ConsumerHandle, leases: &[Arc<Lease>]) {
    let (state, limit) = (&consumer.state, consumer.state.config.revoke_timeout());
    // An application that is closing the consumer may well hold records while it waits for that.
    let is_done =
        || (state.status().closing || !leases.iter().any(|lease| lease.is_in_use())).then_some(());
    if timeout(limit, until(&state.signals.changed, is_done)).await.is_err() {
        tracing::warn!(
            ?limit,
            "records are still being worked on, and will go to the next owner as well"
        );
    }
}

/// Earlier commits are always waited for: one that landed after the release could undo the next owner's.
async fn commit(consumer: &ConsumerHandle, leases: &[Arc<Lease>], limit: Duration) {
    let (state, is_closing) = (&consumer.state, consumer.state.status().closing);
    let wanted = state.config.commits_unasked() && (state.config.commit_on_revoke || is_closing);
    let commits = async {
        let leases = if wanted { leases.to_vec() } else { Vec::new() };
        consumer.request(CommitScope::Revoked(leases)).await?;
        // Once the group is empty, nothing but their age keeps its offsets.
        if is_closing { consumer.request(CommitScope::Renewal).await } else { Ok(()) }
    };
    let late = |_| Error::gave_up(limit, None).context("the commit before a rebalance");
    let result = timeout(limit, commits).await.map_err(late);
    let result = result.unwrap_or_else(|late| Err(late.with_maybe_written(true)));
    result.unwrap_or_else(|error| state.keep_unreported(error));
}

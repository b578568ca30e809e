//! The task that keeps a consumer in its group and commits its offsets.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::Instant;

use super::driver::MemberDriver;
use super::listener::SharedListener;
use super::membership::Subscription;
use crate::consumer::commit::{CommitReply, Committer};
use crate::consumer::handle::{ConsumerHandle, GroupCommand};
use crate::consumer::partition::Stage;
use crate::consumer::state::EndsConsumer;
use crate::error::{Error, ErrorKind};
use crate::task::{alarm, earliest};

struct Closing {
    limit: Duration,
    deadline: Instant,
    reply: Option<CommitReply>,
}

/// Without a subscription there is no membership, and the task only commits.
pub(in crate::consumer) async fn run(
    consumer: ConsumerHandle,
    mut commands: mpsc::UnboundedReceiver<GroupCommand>,
    subscription: Option<(Subscription, BTreeSet<Arc<str>>)>,
    listener: Option<SharedListener>,
) {
    let mut driver = subscription.map(|(subscription, existing)| {
        MemberDriver::new(consumer.clone(), subscription, existing, listener)
    });
    let state = consumer.state;
    let _guard = EndsConsumer(state.clone());
    let mut committer = Committer::new(Instant::now(), state.clone(), driver.is_some());
    let mut closing = None::<Closing>;
    let result = loop {
        let now = Instant::now();
        let membership_wakes = driver.as_mut().and_then(|driver| {
            driver.advance(now, || {
                committer.cancel(&Error::new(ErrorKind::Rebalanced, "the partitions were lost"))
            })
        });
        let commits_wake = committer.advance(now);
        if let Some(Closing { limit, deadline, .. }) = closing {
            let is_committed = committer.is_idle();
            if is_committed && driver.as_ref().is_none_or(MemberDriver::has_left) {
                break Ok(());
            }
            if now >= deadline {
                let doing = if is_committed { "leaving the group" } else { "committing offsets" };
                let error = Error::gave_up(limit, None).with_maybe_written(true);
                break Err(error.context(format!("{doing} on close")));
            }
        }
        let deadline = closing.as_ref().map(|closing| closing.deadline);
        // Not biased, so that a flood of commits cannot keep the heartbeats waiting.
        tokio::select! {
            Some(command) = commands.recv() => match command {
                GroupCommand::Commit(scope, reply) => committer.push(scope, Some(reply)),
                GroupCommand::Close(limit, reply) => {
                    closing = Some(Closing { limit, deadline: Instant::now() + limit, reply });
                    committer.close();
                }
            },
            is_stale = committer.next_reply() => {
                if is_stale && let Some(driver) = &mut driver {
                    driver.handle_stale_commit();
                }
            }
            () = next_event(&mut driver) => {}
            () = state.polled_again.notified() => {}
            () = alarm(earliest([membership_wakes, commits_wake, deadline])) => {}
        }
    };
    state.advance(&state.leases(), Stage::Released);
    if let Some(reply) = closing.and_then(|closing| closing.reply) {
        let _ = reply.send(result);
    }
}

async fn next_event(driver: &mut Option<MemberDriver>) {
    match driver {
        Some(driver) => driver.next_event().await,
        None => std::future::pending().await,
    }
}

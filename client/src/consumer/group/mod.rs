//! The task that keeps a consumer in its group and commits its offsets.
//!
//! `membership` decides which partitions the member should have, and the `driver` does its I/O and
//! carries out one `handover` at a time. `commits` keeps the order of commits, and the `committer`
//! sends their `content`.

mod commits;
mod committer;
mod content;
mod driver;
mod handover;
mod listener;
mod membership;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::Instant;

pub use listener::RebalanceListener;

pub(super) use content::Content;
pub(super) use listener::Listener;
pub(super) use membership::Subscription;

use super::ConsumerHandle;
use super::progress::Stage;
use super::shared::EndsConsumer;
use crate::error::{Error, ErrorKind};
use crate::task::{alarm, earliest};
use committer::{Committer, Waiter};
use driver::Driver;

pub(super) enum Command {
    Commit(Content, Waiter),
    Close(Duration, Option<Waiter>),
}

/// The way into the task. Unbounded, as commits merge or expire as soon as the task takes them. The
/// lock lets a caller acknowledge records and ask for their commit with no revoke in between.
pub(super) type Commands = Arc<Mutex<mpsc::UnboundedSender<Command>>>;

struct Closing {
    limit: Duration,
    deadline: Instant,
    reply: Option<Waiter>,
}

/// Without a subscription there is no membership, and the task only commits.
pub(super) async fn run(
    consumer: ConsumerHandle,
    mut commands: mpsc::UnboundedReceiver<Command>,
    subscription: Option<(Subscription, BTreeSet<Arc<str>>)>,
    listener: Option<Listener>,
) {
    let mut driver = subscription.map(|(subscription, existing)| {
        Driver::new(consumer.clone(), subscription, existing, listener)
    });
    let shared = consumer.shared;
    let _guard = EndsConsumer(shared.clone());
    let mut committer = Committer::new(Instant::now(), shared.clone(), driver.is_some());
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
            if is_committed && driver.as_ref().is_none_or(Driver::has_left) {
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
                Command::Commit(content, reply) => committer.push(Instant::now(), content, Some(reply)),
                Command::Close(limit, reply) => {
                    closing = Some(Closing { limit, deadline: Instant::now() + limit, reply });
                    committer.close(Instant::now());
                }
            },
            is_outdated = committer.next_reply() => {
                if is_outdated && let Some(driver) = &mut driver {
                    driver.hasten_heartbeat();
                }
            }
            () = next_event(&mut driver) => {}
            () = shared.asked_again.notified() => {}
            () = alarm(earliest([membership_wakes, commits_wake, deadline])) => {}
        }
    };
    shared.advance(&shared.leases(), Stage::Gone);
    if let Some(reply) = closing.and_then(|closing| closing.reply) {
        let _ = reply.send(result);
    }
}

async fn next_event(driver: &mut Option<Driver>) {
    match driver {
        Some(driver) => driver.next_event().await,
        None => std::future::pending().await,
    }
}

//! The fetcher's own notes on one partition.

use std::sync::Arc;

use tokio::time::Instant;

use super::route::Route;
use crate::cluster::{Leader, Pacer, TopicId, Trouble};
use crate::config::ClientConfig;
use crate::consumer::lease::Lease;
use crate::consumer::progress::Progress;
use crate::error::Error;

pub(super) struct Feed {
    pub(super) lease: Arc<Lease>,
    pub(super) pacer: Pacer,
    pub(super) leader: Option<Leader>,
    pub(super) route: Route,
    /// The topic id that the position belongs to.
    topic_id: Option<TopicId>,
    pub(super) looking_up: bool,
    pub(super) last_served: Option<Instant>,
    /// Since when the cluster has denied the topic.
    pub(super) denied_since: Option<Instant>,
    trouble: Trouble,
}

impl Feed {
    pub(super) fn new(lease: Arc<Lease>) -> Self {
        Self {
            lease,
            pacer: Pacer::default(),
            leader: None,
            route: Route::default(),
            topic_id: None,
            looking_up: false,
            last_served: None,
            denied_since: None,
            trouble: Trouble::default(),
        }
    }

    /// Takes in the current leader. Tells whether the topic turned out to be a new one.
    pub(super) fn follow(&mut self, leader: Option<Leader>) -> bool {
        if leader == self.leader {
            return false;
        }
        (self.leader, self.route) = (leader, Route::Leader);
        self.pacer.reset();
        let id = self.leader.as_ref().map(|leader| leader.topic_id).filter(|id| *id != 0);
        let is_new = id.is_some_and(|id| self.topic_id.replace(id).is_some_and(|old| old != id));
        if is_new {
            self.lease.progress().handle_new_topic();
            self.lease.signals.changed.notify_waiters();
        }
        is_new
    }

    pub(super) fn succeed(&mut self) {
        self.pacer.reset();
        self.trouble.clear();
    }

    /// Backs off. The application hears of a transient failure only if it lasts.
    pub(super) fn fail(
        &mut self,
        now: Instant,
        config: &ClientConfig,
        progress: &mut Progress,
        error: Error,
    ) {
        self.pacer.fail(now, config.backoff);
        if !error.is_transient() {
            progress.report(error);
        } else if let Some(lasting) = self.trouble.note(now, config.operation_timeout, error) {
            progress.report(lasting);
        }
    }
}

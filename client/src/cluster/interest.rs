//! Keeping topics' metadata fresh: the guard that says which, and the task that asks.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::watch;
use tokio::time::Instant;
use tracing::Instrument;

use super::metadata::Topics;
use super::state::Cluster;
use crate::task::alarm;

/// While it lives, its topics are refreshed and not forgotten.
pub(crate) struct Interest {
    cluster: Arc<Cluster>,
    names: BTreeSet<Arc<str>>,
    in_all: bool,
    answers: watch::Receiver<()>,
}

impl Cluster {
    /// An interest in no topic yet.
    pub(crate) fn interest(self: &Arc<Self>) -> Interest {
        let answers = self.answers.subscribe();
        Interest { cluster: self.clone(), names: BTreeSet::new(), in_all: false, answers }
    }

    /// Says that what is known of the topic may be out of date. Saying it often costs nothing.
    pub(crate) fn doubt(&self, topic: &str) {
        self.raise_doubt(Some(topic), false);
    }

    /// As [`doubt`](Self::doubt), and the broker is asked to create the topic if it is missing.
    pub(crate) fn doubt_and_create(&self, topic: &str) {
        self.raise_doubt(Some(topic), true);
    }

    fn raise_doubt(&self, topic: Option<&str>, create: bool) {
        if self.metadata().handle_doubt(Instant::now(), topic, create) {
            self.refresh_is_due.notify_one();
        }
    }
}

impl Interest {
    pub(crate) fn add(&mut self, name: &Arc<str>) {
        if self.names.insert(name.clone()) {
            self.cluster.metadata().handle_interest(Instant::now(), Some(name));
            self.cluster.refresh_is_due.notify_one();
        }
    }

    pub(crate) fn remove(&mut self, name: &Arc<str>) {
        if self.names.remove(name) {
            self.cluster.metadata().handle_interest_ended(Instant::now(), Some(name));
            self.cluster.refresh_is_due.notify_one();
        }
    }

    /// Replaces the named topics. If that adds one, [`changed`](Self::changed) returns at once, as
    /// the cache may know it already.
    pub(crate) fn set_topics(&mut self, names: impl IntoIterator<Item = Arc<str>>) {
        let names = BTreeSet::from_iter(names);
        if !names.is_subset(&self.names) {
            self.answers.mark_changed();
        }
        (&self.names - &names).iter().for_each(|name| self.remove(name));
        names.iter().for_each(|name| self.add(name));
    }

    /// Extends it to every topic of the cluster, for a pattern.
    pub(crate) fn add_all(&mut self) {
        if !std::mem::replace(&mut self.in_all, true) {
            self.cluster.metadata().handle_interest(Instant::now(), None);
            self.cluster.refresh_is_due.notify_one();
            self.answers.mark_changed();
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.in_all && self.names.is_empty()
    }

    /// Doubts every topic of this interest.
    pub(crate) fn doubt(&self) {
        match self.in_all {
            true => self.cluster.raise_doubt(None, false),
            false => self.names.iter().for_each(|name| self.cluster.doubt(name)),
        }
    }

    /// Its topics as they are known now. One that no answer has spoken of is left out.
    pub(crate) fn topics(&self) -> Topics {
        self.cluster.metadata().topics((!self.in_all).then(|| self.names.iter()))
    }

    /// Waits until a refresh has been answered or has failed since the last call. It may have been
    /// about another's topics. Dropping the future loses nothing.
    pub(crate) async fn changed(&mut self) {
        // It starts here, so that another runtime takes over if the one that ran it has ended.
        if !self.is_empty() && !self.cluster.has_refresher.swap(true, SeqCst) {
            let span = tracing::info_span!(parent: None, "metadata");
            tokio::spawn(Refresher(self.cluster.clone()).run().instrument(span));
        }
        let _ = self.answers.changed().await;
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        self.set_topics([]);
        if self.in_all {
            self.cluster.metadata().handle_interest_ended(Instant::now(), None);
            self.cluster.refresh_is_due.notify_one();
        }
    }
}

/// The client's one task. It runs while anyone has an interest, and asks one question at a time.
struct Refresher(Arc<Cluster>);

impl Refresher {
    async fn run(self) {
        let cluster = &self.0;
        loop {
            let Some(due) = cluster.metadata().wake_at() else { return };
            let Some(query) = cluster.metadata().poll_query(Instant::now()) else {
                tokio::select! {
                    () = cluster.refresh_is_due.notified() => {}
                    () = alarm(Some(due)) => {}
                }
                continue;
            };
            if let Err(error) = cluster.refresh(query.names.as_deref(), query.create).await {
                tracing::debug!(%error, "no metadata came");
                cluster.metadata().handle_failure(Instant::now(), &query, error);
                cluster.answers.send_replace(());
            }
        }
    }
}

impl Drop for Refresher {
    fn drop(&mut self) {
        self.0.has_refresher.store(false, SeqCst);
        self.0.answers.send_replace(());
    }
}

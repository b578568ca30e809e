//! The task that does the I/O of the membership and of the sessions.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::membership::{HeartbeatReply, ShareMembership};
use super::messages::{OPEN, Purpose, SessionReply, SessionRequest};
use super::session::Session;
use super::state::SharedState;
use super::wire::ShareClient;
use crate::cluster::{Cluster, FailureStreak, Interest};
use crate::error::{Error, ErrorKind, Recovery, Result};
use crate::net::Connection;
use crate::record::TopicPartition;
use crate::task::{SILENCE_LIMIT, Underway, alarm, earliest, lock};

enum ShareEvent {
    Heartbeat(Result<HeartbeatReply>),
    Reply(i32, Result<SessionReply>),
}

pub(super) struct ShareTask {
    client: Arc<ShareClient>,
    cluster: Arc<Cluster>,
    shared: Arc<SharedState>,
    membership: ShareMembership,
    interest: Interest,
    /// Each session stays on the connection that opened it.
    connections: HashMap<i32, Connection>,
    underway: Underway<ShareEvent>,
    /// By broker, and without one for the coordinator.
    streaks: BTreeMap<Option<i32>, FailureStreak>,
    joined: Option<oneshot::Sender<Result<()>>>,
}

impl ShareTask {
    pub(super) fn new(
        client: ShareClient,
        shared: Arc<SharedState>,
        joined: oneshot::Sender<Result<()>>,
    ) -> Self {
        let cluster = client.sessions.cluster.clone();
        let (mut interest, (connections, underway, streaks)) =
            (cluster.interest(), Default::default());
        interest.set_topics(client.topics.iter().cloned());
        let membership = ShareMembership::new(Instant::now(), cluster.config().backoff);
        let (client, joined) = (client.into(), Some(joined));
        Self {
            client,
            cluster,
            shared,
            membership,
            interest,
            connections,
            underway,
            streaks,
            joined,
        }
    }

    pub(super) async fn run(mut self) {
        let mut deadline = None;
        while !self.membership.has_left {
            let now = Instant::now();
            let (requests, wake_at, is_closing, is_done) = {
                let mut state = lock(&self.shared.state);
                let requests = state.poll_requests(now);
                let is_done = state.is_closing && state.sessions.values().all(|it| !it.is_open());
                (requests, state.wake_at(now), state.is_closing, is_done)
            };
            if is_closing
                && *deadline.get_or_insert(now + self.cluster.config().operation_timeout) <= now
            {
                break;
            }
            requests.into_iter().for_each(|(broker, request)| self.send(broker, request));
            if let Some(epoch) = self.membership.poll_heartbeat(now, is_done) {
                let client = self.client.clone();
                self.underway
                    .start(async move { ShareEvent::Heartbeat(client.heartbeat(epoch).await) });
            }
            tokio::select! {
                biased;
                event = self.underway.next() => self.handle(event),
                broker = first_closed(&self.connections) => {
                    self.connections.remove(&broker);
                    lock(&self.shared.state).sessions.entry(broker).and_modify(Session::handle_ended);
                }
                () = self.shared.wakes_task.notified() => {}
                () = self.interest.changed() => self.follow_leaders(),
                () = alarm(earliest([wake_at, self.membership.wake_at(), deadline])) => {}
            }
        }
    }

    fn send(&mut self, broker: i32, request: SessionRequest) {
        if request.epoch == OPEN {
            let address = self.cluster.metadata().broker(broker).cloned();
            self.connections.remove(&broker);
            self.connections
                .extend(address.map(|it| (broker, self.client.sessions.connection(&it))));
        }
        let (client, connection) = (self.client.clone(), self.connections.get(&broker).cloned());
        let (started, cluster) = (Instant::now(), self.cluster.clone());
        self.underway.start(async move {
            let is_timed = request.purpose == Purpose::Acknowledge;
            let reply = match connection {
                Some(connection) => client.send(&connection, request).await,
                None => Err(Error::new(
                    ErrorKind::Connection,
                    format!("there is no connection to broker {broker}"),
                )),
            };
            if is_timed && reply.is_ok() {
                cluster.meters().commit_latency.record(started.elapsed());
            }
            ShareEvent::Reply(broker, reply)
        });
    }

    fn handle(&mut self, event: ShareEvent) {
        let now = Instant::now();
        match event {
            ShareEvent::Heartbeat(reply) => self.handle_heartbeat(now, reply),
            ShareEvent::Reply(broker, reply) => {
                let errors = match &reply {
                    Ok(reply) => {
                        let state = lock(&self.shared.state);
                        let named = |id, error| Some(state.names.get(id)?.blame(error));
                        reply
                            .partitions
                            .iter()
                            .filter_map(|it| named(&it.id, it.fetch_error.clone()?))
                            .collect()
                    }
                    Err(error) => vec![error.clone()],
                };
                if errors.is_empty() {
                    self.streaks.remove(&Some(broker));
                }
                errors.into_iter().for_each(|error| self.report(now, Some(broker), error));
                lock(&self.shared.state).handle_reply(now, broker, reply);
            }
        }
    }

    fn handle_heartbeat(&mut self, now: Instant, reply: Result<HeartbeatReply>) {
        if let Ok(reply) = &reply {
            lock(&self.shared.state).heard_until =
                Some(now + SILENCE_LIMIT.max(3 * reply.interval));
            self.streaks.remove(&None);
            self.joined.take().map(|joined| joined.send(Ok(())));
        }
        let before = self.membership.assignment.clone();
        match self.membership.handle_reply(now, reply) {
            Ok(()) => {}
            Err(error) if error.is_transient() => self.report(now, None, error),
            Err(error) => self.stop(error),
        }
        if before != self.membership.assignment {
            tracing::info!(partitions = self.membership.assignment.len(), "rebalance");
            self.cluster.meters().handovers.add(1);
        }
        self.follow_leaders();
    }

    /// The application hears of a passing failure only if it lasts.
    fn report(&mut self, now: Instant, broker: Option<i32>, error: Error) {
        if broker.is_some() && error.needs_metadata() {
            self.interest.doubt();
        }
        let lasting = match error.is_transient() {
            true => {
                self.cluster.note_retry(&error);
                let limit = self.cluster.config().operation_timeout;
                self.streaks.entry(broker).or_default().note(now, limit, error)
            }
            false => Some(error),
        };
        match lasting {
            Some(error) if self.joined.is_some() => self.stop(error),
            Some(error) => {
                let mut state = lock(&self.shared.state);
                state.notice = Some(error);
                state.wake_reader();
            }
            None => {}
        }
    }

    fn stop(&mut self, error: Error) {
        self.joined.take().map(|joined| joined.send(Err(error.clone())));
        let mut state = lock(&self.shared.state);
        if state.ended.is_none() {
            tracing::error!(%error, "the share consumer has stopped");
            (state.ended, state.is_closing) = (Some(error.with_recovery(Recovery::Rebuild)), true);
            state.wake_reader();
        }
    }

    fn follow_leaders(&mut self) {
        let (metadata, assignment) = (self.cluster.metadata(), &self.membership.assignment);
        let topics = self.client.topics.iter().filter_map(|name| metadata.topic(name));
        let names: HashMap<_, _> = topics.map(|topic| (topic.id, &topic.name)).collect();
        let leaders = Vec::from_iter(assignment.iter().filter_map(|id| {
            let name = TopicPartition::of(names.get(&id.0)?, id.1);
            Some((metadata.leader(&name)?.broker, *id, name))
        }));
        drop(metadata);
        if leaders.len() < assignment.len() {
            self.interest.doubt();
        }
        let mut state = lock(&self.shared.state);
        state.assigned = assignment.len();
        state.handle_leaders(leaders);
    }
}

async fn first_closed(connections: &HashMap<i32, Connection>) -> i32 {
    let mut all = Underway::default();
    for (&broker, connection) in connections {
        let connection = connection.clone();
        all.start(async move { (connection.closed().await, broker).1 });
    }
    all.next().await
}

/// However the task ends, nobody is left waiting.
impl Drop for ShareTask {
    fn drop(&mut self) {
        let (mut state, now) = (lock(&self.shared.state), Instant::now());
        let error =
            state.ended.get_or_insert(Error::closed("the share consumer is closed")).clone();
        state.sessions.values_mut().for_each(|session| session.handle_abandoned(now, &error));
        state.wake_reader();
    }
}

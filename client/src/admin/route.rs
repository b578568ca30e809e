//! The one way in which an admin call reaches brokers: its items are split by broker, the brokers
//! are asked side by side, and each item is retried until it has a result of its own.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::Request;
use tokio::time::Instant;

use crate::cluster::{ANY_VERSION, Cluster, Lane, Target};
use crate::config::Address;
use crate::error::{Error, ErrorCode, ErrorKind, Recovery, Result};
use crate::record::TopicPartition;
use crate::task::{join_all, lock};
use crate::wire::call::text;

/// Each group can have thousands of offsets, and a reply may hold only so many elements.
const GROUPS_PER_REQUEST: usize = 100;

/// Looks at a cluster and changes it, from [`Client::admin`](crate::Client::admin).
///
/// Each call is tried for the client's operation timeout. If its future is dropped, a change may
/// still be made.
///
/// If a reply is lost and the retry finds the change already made, such as a topic that now exists, the
/// call succeeds. A call needs no more rights than it does in Apache's admin client.
#[derive(Clone)]
#[doc(alias = "AdminClient")]
pub struct Admin {
    pub(super) cluster: Arc<Cluster>,
    pub(super) lane: Lane,
}

/// The broker that a [`RawRequest`](crate::admin::RawRequest) goes to.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Recipient {
    /// Whichever answers first.
    #[default]
    Any,
    /// The one with this id.
    Broker(i32),
    /// The leader of this partition.
    Leader(TopicPartition),
    /// The coordinator of this group.
    GroupCoordinator(String),
    /// The coordinator of this transactional id.
    TransactionCoordinator(String),
}

pub(super) type Results<K, T> = BTreeMap<K, Result<T>>;

/// What becomes of a partition that has no leader.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Leaderless {
    Wait,
    Fail,
}

impl Admin {
    pub(crate) fn new(cluster: &Arc<Cluster>) -> Self {
        Self { cluster: cluster.clone(), lane: cluster.lane() }
    }

    /// A result for each item. `ask` makes one attempt at the items of one broker.
    pub(super) async fn split<K: Ord + Clone, T, F: Future<Output = Result<Results<K, T>>>>(
        &self,
        items: BTreeMap<K, Recipient>,
        leaderless: Leaderless,
        ask: impl Fn(Target, Vec<K>) -> F,
    ) -> Results<K, T> {
        let is_retried = |error: &Error| {
            let has_no_leader = error.is(ErrorCode::LEADER_NOT_AVAILABLE) && error.api().is_none();
            error.is_transient() && !(has_no_leader && leaderless == Leaderless::Fail)
        };
        // They are kept outside the attempts, as the deadline may cut one short.
        let (results, started) = (Mutex::new(Results::new()), Instant::now());
        let attempt = || async {
            let mut pending = items.clone();
            pending.retain(|item, _| {
                lock(&results).get(item).is_none_or(|last| last.as_ref().is_err_and(is_retried))
            });
            self.attempt(pending, started, &ask, &results).await;
            let results = lock(&results);
            let mut errors = results.values().filter_map(|result| result.as_ref().err());
            errors.find(|error| is_retried(error)).cloned().map_or(Ok(()), Err)
        };
        let _ = self.cluster.retry(attempt).await;

        let (mut results, limit) = (lock(&results), self.cluster.config().operation_timeout);
        let conclude = |(item, recipient)| {
            let result = match results.remove(&item) {
                None => Err(Error::gave_up(limit, None)),
                Some(Err(last)) if is_retried(&last) => Err(Error::gave_up(limit, Some(last))),
                Some(result) => result,
            };
            match recipient {
                Recipient::Leader(name) => (item, result.map_err(|error| name.blame(error))),
                _ => (item, result),
            }
        };
        items.into_iter().map(conclude).collect()
    }

    /// One round of [`split`](Self::split), which replaces each item's entry in `results`.
    async fn attempt<K: Ord + Clone, T, F: Future<Output = Result<Results<K, T>>>>(
        &self,
        items: BTreeMap<K, Recipient>,
        started: Instant,
        ask: &impl Fn(Target, Vec<K>) -> F,
        results: &Mutex<Results<K, T>>,
    ) {
        // News of a new topic takes a moment to reach every broker, but no longer than this.
        let is_late = started.elapsed() >= self.cluster.config().unknown_topic_timeout;
        let believe = |error: Error| match error.kind() {
            ErrorKind::UnknownTopic if is_late => error.with_recovery(Recovery::Fix),
            _ => error,
        };
        let is_retry = !lock(results).is_empty();
        let targets = self.find(Vec::from_iter(items.values()), is_retry).await;
        let mut by_broker = Vec::<(Target, Vec<K>)>::new();
        for (item, target) in items.keys().cloned().zip(targets) {
            let shared = by_broker.iter_mut().find(|(other, _)| {
                matches!((other, &target), (Target::Broker(one), Ok(Target::Broker(two))) if one == two)
            });
            match (target, shared) {
                (Err(error), _) => drop(lock(results).insert(item, Err(believe(error)))),
                (Ok(_), Some((_, others))) => others.push(item),
                (Ok(target), None) => by_broker.push((target, vec![item])),
            }
        }
        let ask_one = |(target, asked): (Target, Vec<K>)| async {
            let mut answers = ask(target, asked.clone()).await;
            for item in asked {
                let result = match &mut answers {
                    Ok(answers) => only(answers.remove(&item)).and_then(|result| result),
                    Err(error) => Err(error.clone()),
                };
                // A leader that denies its partition may only lag, so the metadata decides.
                let is_led = matches!(items.get(&item), Some(Recipient::Leader(_)));
                lock(results).insert(item, if is_led { result } else { result.map_err(believe) });
            }
        };
        join_all(Vec::from_iter(by_broker.into_iter().map(ask_one))).await;
    }

    /// Where each recipient is. With `anew`, the cached leaders and brokers are not trusted.
    async fn find(&self, recipients: Vec<&Recipient>, anew: bool) -> Vec<Result<Target>> {
        let (mut partitions, mut lacks_broker) = (Vec::new(), false);
        for recipient in &recipients {
            match recipient {
                Recipient::Leader(name) => {
                    if anew {
                        self.cluster.doubt(name.topic());
                    }
                    partitions.push(name);
                }
                Recipient::Broker(id) => {
                    lacks_broker |= anew || self.cluster.metadata().broker(*id).is_none();
                }
                _ => {}
            }
        }
        let leaders = self.cluster.leaders(partitions).await;
        let brokers = match lacks_broker {
            true => self.cluster.refresh(Some(&[]), false).await.map(drop),
            false => Ok(()),
        };
        let coordinators = self.group_coordinators(&recipients, anew).await;
        let target = |recipient: &Recipient| match recipient {
            Recipient::Any => Ok(Target::Any),
            Recipient::Broker(id) => brokers.clone().and_then(|()| self.broker(*id)),
            Recipient::Leader(name) => {
                Ok(Target::Broker(only(leaders.get(name))?.clone()?.address))
            }
            Recipient::GroupCoordinator(id) => {
                coordinators.get(id).cloned().unwrap_or_else(|| Ok(Target::group(id)))
            }
            Recipient::TransactionCoordinator(id) => Ok(Target::transaction(id)),
        };
        recipients.into_iter().map(target).collect()
    }

    /// Finds the coordinators of several groups in one request (KIP-699), so that those of one broker
    /// can share theirs too. A group that is left out is looked up by itself.
    async fn group_coordinators(
        &self,
        recipients: &[&Recipient],
        anew: bool,
    ) -> Results<String, Target> {
        let mut ids = Vec::new();
        for recipient in recipients {
            let Recipient::GroupCoordinator(id) = recipient else { continue };
            if anew && let Target::Coordinator(coordinator) = Target::group(id) {
                self.cluster.forget_coordinator(&coordinator);
            }
            ids.push(id);
        }
        if ids.len() < 2 {
            return Results::new();
        }
        let keys = ids.iter().map(|id| text(id)).collect();
        let request = FindCoordinatorRequest::default().with_coordinator_keys(keys);
        let read = |reply: FindCoordinatorResponse| {
            let found = reply.coordinators.iter().map(|it| {
                let address = Error::check_explained(it.error_code, it.error_message.as_deref())
                    .and_then(|()| Address::advertised(&it.host, it.port))
                    .map_err(|error| error.with_api("FindCoordinator"));
                (it.key.to_string(), address.map(Target::Broker))
            });
            Ok(Results::from_iter(found))
        };
        match self.cluster.directory().call(&Target::Any, 4..=i16::MAX, |_| request, read).await {
            Ok(found) => found,
            Err(error) if error.kind() == ErrorKind::Unsupported => Results::new(),
            Err(error) => ids.into_iter().map(|id| (id.clone(), Err(error.clone()))).collect(),
        }
    }

    fn broker(&self, id: i32) -> Result<Target> {
        let metadata = self.cluster.metadata();
        metadata.broker(id).cloned().map(Target::Broker).ok_or_else(|| {
            let known = Vec::from_iter(metadata.brokers().map(|(id, _)| id.to_string())).join(", ");
            Error::invalid_input(format!("no live broker has the id {id}, only {known}"))
        })
    }

    /// [`split`](Self::split) for partitions, each of which goes to its leader.
    pub(super) async fn ask_leaders<T, F: Future<Output = Result<Results<TopicPartition, T>>>>(
        &self,
        partitions: Vec<TopicPartition>,
        leaderless: Leaderless,
        ask: impl Fn(Target, Vec<TopicPartition>) -> F,
    ) -> Results<TopicPartition, T> {
        let led = |name: TopicPartition| (name.clone(), Recipient::Leader(name));
        self.split(BTreeMap::from_iter(partitions.into_iter().map(led)), leaderless, ask).await
    }

    /// [`split`](Self::split) for groups, each of which goes to its coordinator.
    pub(super) async fn ask_coordinators<T, F: Future<Output = Result<Results<String, T>>>>(
        &self,
        groups: Vec<String>,
        ask: impl Fn(Target, Vec<String>) -> F,
    ) -> Results<String, T> {
        let ask = &ask;
        let in_portions = |target: Target, ids: Vec<String>| async move {
            let portions =
                ids.chunks(GROUPS_PER_REQUEST).map(|it| ask(target.clone(), it.to_vec()));
            let mut results = Results::new();
            for portion in join_all(Vec::from_iter(portions)).await {
                results.extend(portion?);
            }
            Ok(results)
        };
        let coordinated = |id: String| (id.clone(), Recipient::GroupCoordinator(id));
        let groups = BTreeMap::from_iter(groups.into_iter().map(coordinated));
        self.split(groups, Leaderless::Wait, in_portions).await
    }

    /// Joins the answers of all live brokers. One failure starts it over, since what that broker
    /// coordinated may have moved to one that has answered already.
    pub(super) async fn ask_all<R: Request + Clone, T>(
        &self,
        request: R,
        read: fn(R::Response) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let request = &request;
        let ask = |target, ids: Vec<i32>| async move {
            // Brokers that advertise the same address share one answer.
            let mut answer = self.send(target, request, read).await?;
            Ok(Results::from_iter(ids.into_iter().map(|id| (id, Ok(std::mem::take(&mut answer))))))
        };
        let attempt = || async {
            self.cluster.refresh(Some(&[]), false).await?;
            let mut brokers = BTreeMap::new();
            for (id, _) in self.cluster.metadata().brokers() {
                brokers.insert(id, Recipient::Broker(id));
            }
            let results = Mutex::default();
            self.attempt(brokers, Instant::now(), &ask, &results).await;
            all(std::mem::take(&mut *lock(&results)))
        };
        Ok(self.cluster.retry(attempt).await?.into_values().flatten().collect())
    }

    /// [`split`](Self::split) for one item.
    pub(super) async fn retry<T, F: Future<Output = Result<T>>>(
        &self,
        recipient: Recipient,
        attempt: impl Fn(Target) -> F,
    ) -> Result<T> {
        let ask = |target, _| async { Ok(Results::from([((), attempt(target).await)])) };
        let results = self.split(BTreeMap::from([((), recipient)]), Leaderless::Wait, ask).await;
        only(results.into_values())?
    }

    /// Retries a request that changes nothing.
    pub(super) async fn ask<R: Request + Clone, T>(
        &self,
        recipient: Recipient,
        request: R,
        read: impl Fn(R::Response) -> Result<T>,
    ) -> Result<T> {
        self.retry(recipient, |target| self.send(target, &request, &read)).await
    }

    /// Retries a change. Once an attempt has gone unanswered, any failure is `maybe_written`.
    pub(super) async fn change<T, F: Future<Output = Result<T>>>(
        &self,
        recipient: Recipient,
        attempt: impl Fn(Target) -> F,
    ) -> Result<T> {
        let in_doubt = AtomicBool::new(false);
        let attempt = |target| async {
            // It stays set if the deadline cuts the attempt short.
            let was_in_doubt = in_doubt.swap(true, Relaxed);
            let mut result = attempt(target).await;
            // With ZooKeeper, a broker does not pass a change on to the controller.
            if result.as_ref().is_err_and(|error| error.is(ErrorCode::NOT_CONTROLLER))
                && let Some(controller) = self.controller().await
            {
                result = attempt(controller).await;
            }
            let is_in_doubt = result.as_ref().is_err_and(Error::went_unanswered);
            in_doubt.store(was_in_doubt || is_in_doubt, Relaxed);
            result
        };
        let result = self.retry(recipient, attempt).await;
        result.map_err(|error| error.with_maybe_written(in_doubt.into_inner()))
    }

    /// A change that the controller makes, whose reply has a result for each item. It must be harmless
    /// to repeat.
    pub(super) async fn change_each<R: Request + Clone, K: Ord, T>(
        &self,
        items: Vec<K>,
        request: R,
        read: impl Fn(&[K], R::Response) -> Result<Results<K, T>>,
    ) -> Results<K, T> {
        if items.is_empty() {
            return Results::new();
        }
        let read = |reply| {
            let results = read(&items, reply)?;
            // A request that did not reach the controller has the same code for every item.
            let is_lost = |error: &&Error| {
                error.is(ErrorCode::NOT_CONTROLLER) || error.is(ErrorCode::REQUEST_TIMED_OUT)
            };
            let lost = results.values().filter_map(|it| it.as_ref().err()).find(is_lost).cloned();
            lost.map_or(Ok(results), Err)
        };
        let mut results =
            self.change(Recipient::Any, |target| self.send(target, &request, &read)).await;
        let conclude = |item| {
            let results = results.as_mut().map_err(|error| error.clone());
            let result = results.and_then(|results| only(results.remove(&item))?);
            (item, result)
        };
        items.into_iter().map(conclude).collect()
    }

    async fn controller(&self) -> Option<Target> {
        let (_, reply) = self.cluster.refresh_with_reply(Some(&[]), false).await.ok()?;
        self.broker(reply.controller_id.0).ok()
    }

    /// One attempt at a request that is the same in every version.
    pub(super) async fn send<R: Request + Clone, T>(
        &self,
        target: Target,
        request: &R,
        read: impl FnOnce(R::Response) -> Result<T>,
    ) -> Result<T> {
        self.lane.call(&target, ANY_VERSION, |_| request.clone(), read).await
    }
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin").finish_non_exhaustive()
    }
}

/// For a change that the cluster refuses with `done` once it is made. After an attempt that got no
/// answer, that refusal means that the attempt worked.
pub(super) fn unless_done(result: Result<()>, done: ErrorCode) -> Result<()> {
    result
        .or_else(|error| if error.is(done) && error.maybe_written() { Ok(()) } else { Err(error) })
}

/// Every item's value, or the first failure.
pub(super) fn all<K: Ord, T>(results: Results<K, T>) -> Result<BTreeMap<K, T>> {
    results.into_iter().map(|(item, result)| Ok((item, result?))).collect()
}

/// The result in a reply to a request about one thing.
pub(super) fn only<T>(results: impl IntoIterator<Item = T>) -> Result<T> {
    results.into_iter().next().ok_or_else(|| Error::protocol("the reply has no result"))
}

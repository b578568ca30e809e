//! Getting a request to the right broker, and trying again.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use kafka_protocol::protocol::Request;

use super::Admin;
use crate::cluster::{ANY_VERSION, Coordinator, Target};
use crate::error::{Error, ErrorCode, Recovery, Result};
use crate::record::TopicPartition;

/// The broker that a [`RawRequest`](super::RawRequest) goes to.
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

impl Admin {
    /// One attempt at a request that is the same in every version.
    pub(super) async fn call<R: Request + Clone, T>(
        &self,
        recipient: &Recipient,
        request: &R,
        read: impl Fn(R::Response) -> Result<T>,
    ) -> Result<T> {
        self.lane.call(&self.find(recipient).await?, ANY_VERSION, |_| request.clone(), read).await
    }

    /// Retries a request that changes nothing.
    pub(super) async fn ask<R: Request + Clone, T>(
        &self,
        recipient: &Recipient,
        request: R,
        read: impl Fn(R::Response) -> Result<T>,
    ) -> Result<T> {
        self.cluster.retry(|| self.call(recipient, &request, &read)).await
    }

    /// Retries a change. Once an attempt has gone unanswered, any failure is `maybe_written`.
    pub(super) async fn change<T, F: Future<Output = Result<T>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T> {
        let in_doubt = AtomicBool::new(false);
        let attempt = || async {
            // It stays set if the deadline cuts the attempt short.
            let was_in_doubt = in_doubt.swap(true, Relaxed);
            let result = attempt().await;
            let is_in_doubt = result.as_ref().is_err_and(Error::went_unanswered);
            in_doubt.store(was_in_doubt || is_in_doubt, Relaxed);
            result
        };
        let result = self.cluster.retry(attempt).await;
        result.map_err(|error| error.with_maybe_written(in_doubt.into_inner()))
    }

    /// Retries a change that the cluster refuses with `done` once it is made. After an attempt that
    /// got no answer, that refusal means that the attempt worked.
    pub(super) async fn change_once<F: Future<Output = Result<()>>>(
        &self,
        done: ErrorCode,
        attempt: impl Fn() -> F,
    ) -> Result<()> {
        let attempt = || async {
            attempt().await.map_err(|error| {
                if error.is(done) { error.with_recovery(Recovery::Fix) } else { error }
            })
        };
        match self.change(attempt).await {
            Err(error) if error.is(done) && error.maybe_written() => Ok(()),
            result => result,
        }
    }

    /// Joins the answers of all live brokers. One failure starts it over, so no part is missing.
    pub(super) async fn gather<R: Request + Clone, T>(
        &self,
        request: R,
        read: fn(R::Response) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let attempt = || async {
            self.cluster.refresh(Some(&[]), false).await?;
            let brokers: Vec<_> =
                self.cluster.metadata().brokers().map(|(_, address)| address.clone()).collect();
            let mut all = Vec::new();
            for broker in brokers.into_iter().map(Target::Broker) {
                all.extend(self.lane.call(&broker, ANY_VERSION, |_| request.clone(), read).await?);
            }
            Ok(all)
        };
        self.cluster.retry(attempt).await
    }

    /// One attempt. It asks anew, as nothing here reads the codes that tell of a move.
    pub(super) async fn find(&self, recipient: &Recipient) -> Result<Target> {
        let coordinator = match recipient {
            Recipient::Any => return Ok(Target::Any),
            Recipient::Broker(id) => return self.find_broker(*id).await,
            Recipient::Leader(name) => {
                return self.cluster.find_leader(name).await.map_err(|error| name.blame(error));
            }
            Recipient::GroupCoordinator(id) => Coordinator::Group(id.as_str().into()),
            Recipient::TransactionCoordinator(id) => Coordinator::Transaction(id.as_str().into()),
        };
        self.cluster.forget_coordinator(&coordinator);
        Ok(Target::Coordinator(coordinator))
    }

    async fn find_broker(&self, id: i32) -> Result<Target> {
        self.cluster.refresh(Some(&[]), false).await?;
        let metadata = self.cluster.metadata();
        metadata.broker(id).cloned().map(Target::Broker).ok_or_else(|| {
            let known: Vec<_> = metadata.brokers().map(|(id, _)| id.to_string()).collect();
            Error::invalid_input(format!(
                "no live broker has the id {id}, only {}",
                known.join(", ")
            ))
        })
    }
}

//! The conversation with one broker: one fetch at a time, on a connection of its own.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::FetchResponse;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::demand::{Demand, Question, SHORT_WAIT};
use super::request::{self, Terms};
use super::session::Session;
use crate::cluster::{Lane, Target};
use crate::config::Address;
use crate::consumer::lease::Lease;
use crate::consumer::progress::Version;
use crate::consumer::shared::Shared;
use crate::error::{Error, Result};
use crate::record::TopicPartition;

/// A fetch that is younger than this may be about to return anyway.
const GRACE: Duration = Duration::from_millis(20);

pub(super) type Questions = HashMap<TopicPartition, Question>;

pub(super) struct Broker {
    pub(super) session: Session,
    lane: Lane,
    last_asked: Option<Instant>,
    pending: Option<Pending>,
}

struct Pending {
    questions: Questions,
    /// Until when the broker may keep it for want of records.
    parked_until: Instant,
    /// Dropping it ends the wait for the reply.
    _interest: oneshot::Sender<()>,
}

impl Broker {
    pub(super) fn new(shared: &Shared) -> Self {
        Self { session: Session::default(), lane: lane(shared), last_asked: None, pending: None }
    }

    /// Whether the fetch under way speaks for the partition as it is now.
    pub(super) fn is_asking_for(&self, lease: &Arc<Lease>, version: Version) -> bool {
        let asked = self.pending.as_ref().and_then(|pending| pending.questions.get(&lease.name));
        asked.is_some_and(|asked| Arc::ptr_eq(&asked.lease, lease) && asked.version == version)
    }

    /// When to send this demand. `None` means after the reply that is awaited.
    pub(super) fn due(&self, now: Instant, demand: &Demand) -> Option<Instant> {
        let Some(last_asked) = self.last_asked else { return Some(now) };
        match &self.pending {
            // A seek, a rewind or a new partition must not wait out a long poll of idle partitions.
            Some(pending) => Some(now.max(last_asked + GRACE))
                .filter(|due| demand.is_urgent && *due + SHORT_WAIT < pending.parked_until),
            None if demand.is_only_a_check() => Some(last_asked + SHORT_WAIT),
            None => Some(now),
        }
    }

    /// Starts a fetch. The future gives `None` if a later one takes its place.
    pub(super) fn ask(
        &mut self,
        now: Instant,
        shared: &Arc<Shared>,
        address: Address,
        mut demand: Demand,
        max_bytes: usize,
    ) -> impl Future<Output = Option<Result<FetchResponse>>> + use<> {
        // A broker answers a connection in order, so only a new one gets past the old fetch.
        if self.pending.is_some() {
            self.lane = lane(shared);
            self.session.restart();
        }
        let wait = demand.patience(now).min(shared.config.fetch_max_wait);
        let terms = Terms {
            wait,
            max_bytes,
            // No one partition may take most of a small buffer.
            partition_bytes: shared
                .config
                .partition_fetch_bytes
                .min(shared.signals.budget.share(2)),
            names_rack: !demand.shuns_followers,
        };
        // Those that have waited longest go first, as a full reply has nothing for the last ones.
        demand.questions.sort_by_key(|question| question.last_served);
        let wants = demand.questions.iter().map(|asked| (asked.lease.name.clone(), asked.want));
        let plan = self.session.plan(wants.collect());
        let versions = request::versions(demand.questions.iter().map(|asked| &asked.want));

        let (interest, abandoned) = oneshot::channel();
        let named = demand.questions.into_iter().map(|asked| (asked.lease.name.clone(), asked));
        self.last_asked = Some(now);
        self.pending = Some(Pending {
            questions: named.collect(),
            parked_until: if demand.has_backlog { now } else { now + wait },
            _interest: interest,
        });
        let (lane, shared, target) = (self.lane.clone(), shared.clone(), Target::Broker(address));
        async move {
            let build = |version| request::build(&shared.config, &plan, terms, version);
            let read = |reply: FetchResponse| Error::check(reply.error_code).map(|()| reply);
            tokio::select! {
                biased;
                _ = abandoned => None,
                reply = lane.call(&target, versions, build, read) => Some(reply),
            }
        }
    }

    /// Ends the fetch under way, and gives what it asked.
    pub(super) fn handle_reply(&mut self, reply: &Result<FetchResponse>) -> Questions {
        match reply {
            Ok(reply) => self.session.handle_reply(reply.session_id),
            Err(_) => self.session.restart(),
        }
        self.pending.take().map(|pending| pending.questions).unwrap_or_default()
    }
}

fn lane(shared: &Shared) -> Lane {
    let timeout = shared.cluster.config().request_timeout + shared.config.fetch_max_wait;
    shared.cluster.lane().with_timeout(timeout)
}

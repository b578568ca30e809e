//! The partitions that the producer writes to, each with its sequencer and its leader.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use tokio::time::Instant;

use crate::cluster::Leader;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::producer::batch::Outgoing;
use crate::producer::buffer::Slot;
use crate::producer::delivery::Ack;
use crate::producer::intake::Intake;
use crate::producer::sequence::{Rules, Sequencer};
use crate::record::{Compression, TopicPartition};
use crate::task::earliest;
use crate::wire::batch::Identity;

pub(super) struct Route {
    pub(super) name: TopicPartition,
    pub(super) sequencer: Sequencer<Outgoing>,
    pub(super) leader: Option<Leader>,
    /// The latest failure, which explains a timeout.
    pub(super) trouble: Option<Error>,
}

pub(super) struct Routes {
    intake: Arc<Intake>,
    rules: Rules,
    /// Those with a batch in the buffer or in line.
    pub(super) active: BTreeMap<Slot, Route>,
    /// The others, which keep their sequences.
    idle: HashMap<Slot, Route>,
    /// Those that something has happened to. Only they are looked after, as thousands may be active.
    stirred: BTreeSet<Slot>,
    /// No delivery deadline passes before this, and no back-off ends.
    next_review: Option<Instant>,
}

impl Routes {
    pub(super) fn new(intake: Arc<Intake>, rules: Rules) -> Self {
        let (active, idle, stirred) = Default::default();
        Self { intake, rules, active, idle, stirred, next_review: None }
    }

    /// Whether no batch that the sender has noticed is buffered or in flight.
    pub(super) fn is_drained(&self) -> bool {
        self.active.is_empty()
    }

    /// Takes notice of the partitions that have got a batch.
    pub(super) fn activate(&mut self) {
        for (slot, name) in self.intake.buffer().take_woken() {
            let sequencer = || Sequencer::new(self.rules);
            let new = || Route { name, sequencer: sequencer(), leader: None, trouble: None };
            self.active.entry(slot).or_insert_with(|| self.idle.remove(&slot).unwrap_or_else(new));
            self.stirred.insert(slot);
        }
    }

    /// An active route, for the caller to change.
    pub(super) fn stir(&mut self, slot: Slot) -> Option<&mut Route> {
        self.active.get_mut(&slot).inspect(|_| _ = self.stirred.insert(slot))
    }

    pub(super) fn stir_all(&mut self) {
        self.stirred.extend(self.active.keys());
    }

    fn stirred(&self) -> impl Iterator<Item = (&Slot, &Route)> {
        self.stirred.iter().filter_map(|slot| self.active.get_key_value(slot))
    }

    fn change_stirred(&mut self, mut change: impl FnMut(Slot, &mut Route)) {
        for slot in &self.stirred {
            self.active.get_mut(slot).into_iter().for_each(|route| change(*slot, route));
        }
    }

    pub(super) fn retire(&mut self) {
        let buffer = self.intake.buffer();
        let is_idle = |(slot, route): &(&Slot, &Route)| {
            route.sequencer.is_idle() && buffer.oldest(**slot).is_none()
        };
        let slots: Vec<Slot> = self.stirred().filter(is_idle).map(|(slot, _)| *slot).collect();
        for (slot, route) in slots.iter().filter_map(|slot| self.active.remove_entry(slot)) {
            self.idle.insert(slot, Route { trouble: None, ..route });
        }
    }

    /// Takes each leader from the cluster's metadata. Tells whether all have one.
    pub(super) fn find_leaders(&mut self) -> bool {
        let intake = self.intake.clone();
        let metadata = intake.cluster.metadata();
        self.change_stirred(|_, route| {
            let leader = metadata.leader(&route.name);
            if leader.is_none() && route.trouble.is_none() {
                route.trouble = Some(Error::refused(ErrorCode::LEADER_NOT_AVAILABLE, None));
            }
            if leader != route.leader {
                route.sequencer.handle_leader_change();
                route.leader = leader;
            }
        });
        self.stirred().all(|(_, route)| route.leader.is_some())
    }

    /// The topics that have batches waiting, and that a broker has denied.
    pub(super) fn missing_topics(&self) -> Vec<Arc<str>> {
        let is_missing = |route: &&Route| {
            route.trouble.as_ref().is_some_and(|error| error.kind() == ErrorKind::UnknownTopic)
        };
        let routes = self.active.values().filter(is_missing);
        let mut names: Vec<_> = routes.map(|route| route.name.topic.clone()).collect();
        names.dedup();
        names
    }

    /// Remembers a failure that may pass. One that will not, such as a refused login, fails the batches.
    pub(super) fn handle_trouble(&mut self, concerns: impl Fn(&Route) -> bool, error: Error) {
        let error = error.with_maybe_written(false);
        if !error.is_transient() {
            return self.cancel(concerns, &error);
        }
        self.intake.cluster.note_retry(&error);
        for route in self.active.values_mut().filter(|route| concerns(route)) {
            route.trouble = Some(error.clone());
        }
    }

    /// Fails the batches whose delivery timeout has passed, wherever they are.
    pub(super) fn expire(&mut self, now: Instant) {
        if self.next_review.take_if(|due| *due <= now).is_some() {
            self.stir_all();
        }
        let intake = self.intake.clone();
        let (limit, mut buffer) = (intake.config.delivery_timeout, intake.buffer());
        self.change_stirred(|slot, route| {
            // In line, they fail in order and by the same way as any other batch.
            while let Some(draft) = buffer.take_if(slot, |draft| draft.opened + limit <= now) {
                route.sequencer.push(draft.seal(Compression::None), now);
            }
            let cause = || Error::gave_up(limit, route.trouble.clone());
            route.sequencer.expire(now, || cause().hint("see delivery.timeout.ms"));
        });
    }

    /// Fails every batch of these partitions, wherever it is.
    pub(super) fn cancel(&mut self, concerns: impl Fn(&Route) -> bool, error: &Error) {
        self.activate();
        let mut buffer = self.intake.buffer();
        for (slot, route) in self.active.iter_mut().filter(|(_, route)| concerns(route)) {
            while let Some(draft) = buffer.take(*slot) {
                route.sequencer.push(draft.seal(Compression::None), Instant::now());
            }
            route.sequencer.cancel(error);
            self.stirred.insert(*slot);
        }
    }

    pub(super) fn take_resolved(&mut self) -> Vec<(Outgoing, Result<Ack>)> {
        let mut resolved = Vec::new();
        self.change_stirred(|_, route| {
            while let Some((outgoing, outcome)) = route.sequencer.poll_resolved() {
                resolved.push((outgoing, outcome.map_err(|error| route.name.blame(error))));
            }
        });
        resolved
    }

    /// Whether some partition can go no further under that identity.
    pub(super) fn has_spoiled(&self, identity: Identity) -> bool {
        self.stirred().any(|(_, route)| route.sequencer.has_spoiled(identity))
    }

    /// Leaves the stirred routes to rest, and says when time alone will stir some.
    pub(super) fn settle(&mut self, now: Instant) -> Option<Instant> {
        let (limit, buffer) = (self.intake.config.delivery_timeout, self.intake.buffer());
        let times = self.stirred().flat_map(|(slot, route)| {
            [route.sequencer.wake_at(now), buffer.oldest(*slot).map(|draft| draft.opened + limit)]
        });
        self.next_review = earliest(times.chain([self.next_review])).filter(|_| !self.is_drained());
        self.stirred.clear();
        self.next_review
    }
}

//! A model of a classic coordinator, for the simulation. It also does the leader's assigning.

use super::offer::Candidate;
use super::*;
use crate::consumer::group::simulation::{self, Coordinator, PARTITIONS, SESSION, TOPIC, Ticket};

#[derive(PartialEq)]
enum State {
    AwaitsJoins,
    AwaitsLeader,
    Stable,
}

struct Seat {
    heard: Instant,
    candidate: Candidate,
    share: PartitionSet,
    /// A join or a sync that is being held, which keeps the session alive.
    held: Option<Ticket>,
}

struct Model {
    assignor: Assignor,
    state: State,
    generation: i32,
    /// The first one leads.
    seats: BTreeMap<String, Seat>,
    replies: Vec<(Ticket, Reply)>,
}

fn refusal<T>(code: ErrorCode) -> Result<T> {
    Err(Error::refused(code, None))
}

impl Model {
    fn new(assignor: Assignor) -> Self {
        Self {
            assignor,
            state: State::Stable,
            generation: 0,
            seats: [].into(),
            replies: Vec::new(),
        }
    }

    fn release(&mut self, now: Instant, reply: impl Fn(&Seat) -> Reply) {
        for seat in self.seats.values_mut() {
            if let Some(ticket) = seat.held.take() {
                seat.heard = now;
                self.replies.push((ticket, reply(seat)));
            }
        }
    }

    fn rebalance(&mut self, now: Instant) {
        if std::mem::replace(&mut self.state, State::AwaitsJoins) == State::AwaitsLeader {
            self.release(now, |_| Reply::Sync(refusal(ErrorCode::REBALANCE_IN_PROGRESS)));
        }
    }

    fn admit(&mut self, now: Instant, identity: &GroupIdentity) -> Result<&mut Seat> {
        let Some(seat) = self.seats.get_mut(&identity.member_id) else {
            return refusal(ErrorCode::UNKNOWN_MEMBER_ID);
        };
        if identity.generation != self.generation {
            return refusal(ErrorCode::ILLEGAL_GENERATION);
        }
        seat.heard = now;
        if self.state == State::AwaitsJoins {
            refusal(ErrorCode::REBALANCE_IN_PROGRESS)
        } else {
            Ok(seat)
        }
    }

    fn join(
        &mut self,
        now: Instant,
        ticket: Ticket,
        id: String,
        candidate: Candidate,
    ) -> Option<Reply> {
        if id.is_empty() {
            let id = format!("{ticket:05}");
            self.seats
                .insert(id.clone(), Seat { heard: now, candidate, share: [].into(), held: None });
            self.rebalance(now);
            return Some(Reply::Join(Some(id), refusal(ErrorCode::MEMBER_ID_REQUIRED)));
        }
        if !self.seats.contains_key(&id) {
            return Some(Reply::Join(Some(id), refusal(ErrorCode::UNKNOWN_MEMBER_ID)));
        }
        self.rebalance(now);
        self.seats.insert(id, Seat { heard: now, candidate, share: [].into(), held: Some(ticket) });
        None
    }

    fn sync(&mut self, now: Instant, ticket: Ticket, identity: &GroupIdentity) -> Option<Reply> {
        match self.admit(now, identity) {
            Ok(seat) => seat.held = Some(ticket),
            Err(error) => return Some(Reply::Sync(Err(error))),
        }
        if self.state == State::AwaitsLeader
            && self.seats.keys().next() == Some(&identity.member_id)
        {
            let candidates: Vec<_> =
                self.seats.values().map(|seat| seat.candidate.clone()).collect();
            let shares =
                assignor::assign(self.assignor, &candidates, &[(TOPIC.into(), PARTITIONS)].into());
            self.seats.values_mut().zip(shares).for_each(|(seat, share)| seat.share = share);
            self.state = State::Stable;
        }
        if self.state == State::Stable {
            self.release(now, |seat| {
                Reply::Sync(Ok(Share { partitions: seat.share.clone(), ..Share::default() }))
            });
        }
        None
    }
}

impl Coordinator for Model {
    type Machine = Classic;

    fn failure(request: &Request, error: Error) -> Reply {
        match request {
            Request::Join(..) => Reply::Join(None, Err(error)),
            Request::Sync(..) => Reply::Sync(Err(error)),
            Request::Heartbeat(identity) => Reply::Heartbeat(identity.clone(), Err(error)),
            Request::Leave(_) => Reply::Leave(Err(error)),
        }
    }

    fn handle(&mut self, now: Instant, ticket: Ticket, request: Request) {
        let reply = match request {
            Request::Join(identity, candidate) => {
                self.join(now, ticket, identity.member_id, candidate)
            }
            Request::Sync(identity, _) => self.sync(now, ticket, &identity),
            Request::Heartbeat(identity) => {
                let result = self.admit(now, &identity).map(drop);
                Some(Reply::Heartbeat(identity, result))
            }
            Request::Leave(identity) => {
                if self.seats.remove(&identity.member_id).is_some() {
                    self.rebalance(now);
                }
                Some(Reply::Leave(Ok(())))
            }
        };
        self.replies.extend(reply.map(|reply| (ticket, reply)));
    }

    fn poll(&mut self, now: Instant) -> Vec<(Ticket, Reply)> {
        let before = self.seats.len();
        self.seats.retain(|_, seat| seat.held.is_some() || now < seat.heard + SESSION);
        if self.seats.len() < before {
            self.rebalance(now);
        }
        if self.state == State::AwaitsJoins && self.seats.values().all(|seat| seat.held.is_some()) {
            let generation = self.generation + 1;
            (self.state, self.generation) = (State::AwaitsLeader, generation);
            self.release(now, |_| Reply::Join(None, Ok((generation, Round::default()))));
        }
        std::mem::take(&mut self.replies)
    }
}

fn check(assignor: Assignor) {
    let config = ConsumerConfig { assignors: vec![assignor], ..ConsumerConfig::default() };
    simulation::check(config, || Model::new(assignor));
}

#[test]
fn eager_members_never_share_a_partition_and_always_settle() {
    check(Assignor::Range);
}

#[test]
fn cooperative_members_never_share_a_partition_and_always_settle() {
    check(Assignor::CooperativeSticky);
}

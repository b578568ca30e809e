//! A model of a KIP-848 coordinator, for the simulation.

use std::collections::BTreeMap;

use super::*;
use crate::consumer::group::simulation::{self, Coordinator, PARTITIONS, SESSION, TOPIC, Ticket};

const TOPIC_ID: TopicId = 1;

struct Seat {
    heard: Instant,
    epoch: i32,
    previous_epoch: i32,
    assigned: Assignment,
    /// Taken away, and still claimed.
    revoking: Assignment,
}

#[derive(Default)]
struct Model {
    epoch: i32,
    seats: BTreeMap<String, Seat>,
    replies: Vec<(Ticket, Result<Answer>)>,
}

impl Model {
    fn answer(&mut self, now: Instant, heartbeat: Heartbeat) -> Result<Answer, ErrorCode> {
        let Heartbeat {
            identity: GroupIdentity { member_id, generation: epoch, .. }, claimed, ..
        } = heartbeat;
        let mut seat = match self.seats.remove(&member_id) {
            Some(seat) => seat,
            None if epoch == JOIN => {
                self.epoch += 1;
                Seat {
                    heard: now,
                    epoch,
                    previous_epoch: epoch,
                    assigned: [].into(),
                    revoking: [].into(),
                }
            }
            None => return Err(ErrorCode::UNKNOWN_MEMBER_ID),
        };
        let answer = |epoch, assignment| Answer {
            epoch,
            interval: SESSION / 6,
            assignment,
            is_complete: false,
        };
        if epoch < JOIN {
            self.epoch += 1;
            return Ok(answer(epoch, None));
        }
        assert!(epoch != JOIN || claimed.is_empty());
        let missed_a_reply = epoch == seat.previous_epoch && claimed.is_subset(&seat.assigned);
        let result = if epoch == seat.epoch || missed_a_reply {
            seat.heard = now;
            self.reconcile(&member_id, &mut seat, &claimed);
            Ok(answer(seat.epoch, Some(seat.assigned.clone())))
        } else {
            Err(ErrorCode::FENCED_MEMBER_EPOCH)
        };
        self.seats.insert(member_id, seat);
        result
    }

    /// The seat is out of `seats` meanwhile.
    fn reconcile(&self, member_id: &String, seat: &mut Seat, claimed: &Assignment) {
        if !seat.revoking.is_disjoint(claimed) {
            return;
        }
        let rank = self.seats.keys().filter(|other| *other < member_id).count();
        let dealt = (rank..PARTITIONS).step_by(self.seats.len() + 1);
        let mut target: Assignment = dealt.map(|index| (TOPIC_ID, index as i32)).collect();
        seat.revoking = &seat.assigned - &target;
        if seat.revoking.is_disjoint(claimed) {
            for other in self.seats.values() {
                target = &target - &(&other.assigned | &other.revoking);
            }
            (seat.assigned, seat.revoking) = (target, Assignment::new());
            if seat.epoch != self.epoch {
                (seat.previous_epoch, seat.epoch) = (seat.epoch, self.epoch);
            }
        } else {
            seat.assigned = &seat.assigned & &target;
        }
    }
}

impl Coordinator for Model {
    type Machine = Incremental;

    fn machine(member: Member, config: &ConsumerConfig) -> Incremental {
        Incremental { names: [(TOPIC_ID, TOPIC.into())].into(), ..Incremental::new(member, config) }
    }

    fn failure(_: &Heartbeat, error: Error) -> Result<Answer> {
        Err(error)
    }

    fn handle(&mut self, now: Instant, ticket: Ticket, heartbeat: Heartbeat) {
        let answer = self.answer(now, heartbeat).map_err(|code| Error::refused(code, None));
        self.replies.push((ticket, answer));
    }

    fn poll(&mut self, now: Instant) -> Vec<(Ticket, Result<Answer>)> {
        let before = self.seats.len();
        self.seats.retain(|_, seat| now < seat.heard + SESSION);
        self.epoch += i32::from(self.seats.len() < before);
        std::mem::take(&mut self.replies)
    }
}

#[test]
fn members_never_share_a_partition_and_always_settle() {
    simulation::check(ConsumerConfig::default(), Model::default);
}

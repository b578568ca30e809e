//! The transaction machine and its sequencers against a model of the cluster, under seeded faults.

mod cluster;

use fastrand::Rng;

use super::*;
use crate::error::{ErrorCode, ErrorKind};
use crate::producer::delivery::Ack;
use crate::producer::model::{Coverage, Network, Records};
use crate::producer::sequence::{ProducerMode, SequenceRules, Sequencer, Ticket};
use crate::wire::batch::Stamp;
use cluster::{Cluster, GROUP};

const TICK: Duration = Duration::from_millis(10);
const TIMEOUT: Duration = Duration::from_millis(400);
const BACKOFF: Backoff = Backoff { first: Duration::ZERO, longest: Duration::ZERO };
const RULES: SequenceRules = SequenceRules {
    mode: ProducerMode::Transactional,
    window: 5,
    retries: u32::MAX,
    backoff: BACKOFF,
};

/// One transaction, as the application sees it.
#[derive(Debug, Default)]
struct Story {
    content: [Vec<u32>; GROUP + 1],
    asked_to_commit: bool,
    /// What it was told, first to last.
    reports: Vec<Result<()>>,
}

struct World<'a> {
    rng: Rng,
    now: Instant,
    protocol: TransactionProtocol,
    manager: TransactionManager,
    sequencers: [Sequencer<Records>; GROUP],
    produces: Network<(usize, Ticket, Stamp, Records), Ack>,
    requests: Network<(Option<i16>, TransactionRequest), Option<Identity>>,
    cluster: Cluster,
    numbers: u32,
    stories: Vec<Story>,
    seen: &'a mut Coverage,
}

fn name(index: usize) -> TopicPartition {
    TopicPartition::new("t", index as i32)
}

impl<'a> World<'a> {
    fn new(seed: u64, protocol: TransactionProtocol, seen: &'a mut Coverage) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            now: Instant::now(),
            protocol,
            manager: TransactionManager::new(protocol, TIMEOUT, BACKOFF),
            sequencers: [(); GROUP].map(|()| Sequencer::new(RULES)),
            produces: Network::new(),
            requests: Network::new(),
            cluster: Cluster::default(),
            numbers: 0,
            stories: Vec::new(),
            seen,
        }
    }

    fn step(&mut self, faults: u8) {
        self.now += TICK;
        self.act_as_application(faults);
        self.finish_batches();
        self.send();
        self.deliver(faults);
        // The coordinator aborts after the timeout, and an operator can at the worst moment.
        let is_worst_moment =
            faults > 0 && matches!(self.manager.state, TransactionState::Committing);
        let may_abort = is_worst_moment || self.manager.has_expired(self.now);
        if may_abort && self.cluster.is_ongoing() && self.rng.u8(..4) == 0 {
            self.cluster.fence();
        }
        if let Some(outcome) = self.manager.poll_ended() {
            self.stories.last_mut().unwrap().reports.push(outcome.clone());
        }
    }

    fn act_as_application(&mut self, faults: u8) {
        match (self.manager.state.clone(), self.rng.u8(..20)) {
            (TransactionState::Failed(error), _) => self.restart(&error),
            (TransactionState::Ready, _) => {
                assert!(self.manager.handle_begin(self.protocol));
                self.stories.push(Story::default());
            }
            (TransactionState::Open, 0) if faults > 0 => self.manager.handle_abandon(),
            (TransactionState::Open, 0..5) => self.commit(),
            // A slow application rightly meets the timeout, which would pass for a failure to heal.
            (TransactionState::Open, _)
                if faults == 0 && self.manager.has_expired(self.now + TIMEOUT / 2) =>
            {
                self.commit()
            }
            (TransactionState::Open, _) => {
                let (index, records) = (self.rng.usize(..GROUP), self.numbers..self.numbers + 2);
                self.numbers = records.end;
                self.stories.last_mut().unwrap().content[index].extend(records.clone());
                self.sequencers[index].handle_batch(records, self.now + TIMEOUT * 3 / 4);
            }
            (TransactionState::Flushing, 0) | (TransactionState::Committing, 0..5)
                if faults > 0 =>
            {
                let report = Err(self.manager.handle_commit_timeout(TICK));
                self.stories.last_mut().unwrap().reports.push(report);
            }
            _ => {}
        }
    }

    fn commit(&mut self) {
        let (story, mut offsets) = (self.stories.last_mut().unwrap(), Offsets::new());
        if self.rng.bool() {
            offsets.insert(name(0), i64::from(self.numbers).into());
            story.content[GROUP].push(self.numbers);
            self.numbers += 1;
        }
        story.asked_to_commit = true;
        self.manager.sends_offsets_early = self.rng.bool();
        self.manager.handle_commit(vec![(GroupIdentity::outside("g"), offsets)]);
    }

    fn restart(&mut self, error: &Error) {
        assert!(self.cluster.has_fenced, "it stopped for no reason: {error:?}");
        self.seen.note("fenced", error.kind() == ErrorKind::Fenced);
        self.manager = TransactionManager::new(self.protocol, TIMEOUT, BACKOFF);
        self.sequencers = [(); GROUP].map(|()| Sequencer::new(RULES));
        self.produces.hang_up();
        self.requests.hang_up();
    }

    fn finish_batches(&mut self) {
        for sequencer in &mut self.sequencers {
            sequencer.handle_time(self.now, || Error::timeout("expired"));
            while let Some((_, outcome)) = sequencer.poll_resolved() {
                outcome.err().into_iter().for_each(|error| self.manager.handle_abort(error));
            }
        }
        self.manager.handle_time(self.now);
        let Some(rejection) = self.manager.rejection() else { return };
        for sequencer in self.sequencers.iter_mut().filter(|sequencer| !sequencer.is_idle()) {
            sequencer.handle_cancel(&rejection);
            while sequencer.poll_resolved().is_some() {}
        }
        let is_spoiled = |identity| self.sequencers.iter().any(|each| each.has_spoiled(identity));
        if self.manager.is_in_transaction() && self.manager.identity().is_some_and(is_spoiled) {
            self.manager.handle_sequence_hole();
        }
    }

    fn send(&mut self) {
        let (now, identity) = (self.now, self.manager.identity());
        for (index, sequencer) in self.sequencers.iter_mut().enumerate() {
            while sequencer.peek(now, identity).is_some()
                && self.manager.poll_admission(&name(index))
            {
                let (ticket, stamp, records) = sequencer.poll_attempt(now, identity).unwrap();
                self.produces.send((index, ticket, stamp.unwrap(), records.clone()));
                self.manager.handle_produce_sent(now);
            }
        }
        let drained = self.sequencers.iter().all(Sequencer::is_idle);
        if let Some(request) = self.manager.poll_request(now, drained) {
            self.seen.note(
                "a new epoch after a doubt",
                request == TransactionRequest::Init && identity.is_some(),
            );
            self.requests.send((identity.map(|identity| identity.epoch), request));
        }
    }

    fn deliver(&mut self, faults: u8) {
        use ErrorCode as C;
        let (protocol, cluster, seen) = (self.protocol, &mut self.cluster, &mut *self.seen);
        let refusals = [C::NOT_LEADER_OR_FOLLOWER, C::CONCURRENT_TRANSACTIONS, C::INVALID_RECORD];
        self.produces.step(
            &mut self.rng,
            faults,
            &refusals,
            |(index, _, stamp, records), stray| {
                let reply = cluster.produce(protocol, *index, *stamp, records.clone());
                seen.note("a stray batch is refused", stray && reply.is_err());
                reply
            },
        );
        let refusals = [C::NOT_COORDINATOR, C::CONCURRENT_TRANSACTIONS];
        self.requests.step(&mut self.rng, faults, &refusals, |(epoch, request), stray| {
            let (reply, is_end) = (
                cluster.coordinate(protocol, *epoch, request),
                matches!(request, TransactionRequest::End { .. }),
            );
            seen.note("a stray end is refused", stray && is_end && reply.is_err());
            seen.note("a stray end is taken", stray && is_end && reply.is_ok());
            // Its own first InitProducerId fences only those before it.
            cluster.has_fenced &= stray || epoch.is_some();
            reply
        });

        if let Some(((index, ticket, ..), reply)) = self.produces.receive(&mut self.rng) {
            reply.as_ref().err().inspect(|error| self.manager.handle_produce_error(error));
            self.sequencers[index].handle_reply(self.now, ticket, reply);
        }
        if let Some((_, reply)) = self.requests.receive(&mut self.rng) {
            self.manager.handle_reply(self.now, reply);
        }
    }

    fn deliver_strays(&mut self) {
        for (index, _, stamp, records) in self.produces.take_strays() {
            let _ = self.cluster.produce(self.protocol, index, stamp, records);
        }
        for (epoch, request) in self.requests.take_strays() {
            let _ = self.cluster.coordinate(self.protocol, epoch, &request);
        }
    }

    fn check(self) {
        let has_content = |content: &[Vec<u32>]| content.iter().any(|part| !part.is_empty());
        // Each commit holds all of one transaction, in order, and nothing of any other.
        for commit in self.cluster.commits.iter().filter(|commit| has_content(&commit[..])) {
            let is_it = |story: &Story| story.asked_to_commit && story.content == *commit;
            assert!(self.stories.iter().any(is_it), "nobody asked to commit {commit:?}");
        }
        for story in self.stories.iter().filter(|story| has_content(&story.content)) {
            let commits = self.cluster.commits.iter().filter(|it| **it == story.content).count();
            assert!(commits <= 1, "doubled: {story:?}");
            for report in &story.reports {
                match report {
                    Ok(()) => assert_eq!(commits, 1, "lost: {story:?}"),
                    Err(error) if error.maybe_written() => {
                        self.seen.note("unknown, and committed", commits == 1);
                        self.seen.note("unknown, and aborted", commits == 0);
                    }
                    Err(error) => {
                        assert_eq!(commits, 0, "committed after all: {story:?}");
                        self.seen.note("a failed commit", story.asked_to_commit);
                        self.seen
                            .note("a timeout", error.to_string().contains("transaction.timeout"));
                    }
                }
            }
        }
    }
}

fn run(protocol: TransactionProtocol) -> Coverage {
    let mut seen = Coverage::default();
    for seed in 0..300 {
        println!("seed {seed}");
        let mut world = World::new(seed, protocol, &mut seen);
        let faults = world.rng.u8(2..70);
        (0..400).for_each(|_| world.step(faults));
        world.deliver_strays();
        (0..100).for_each(|_| world.step(0));

        let healed = world.stories.len();
        (0..100).for_each(|_| world.step(0));
        let reports = Vec::from_iter(world.stories[healed..].iter().flat_map(|it| &it.reports));
        assert!(!reports.is_empty() && reports.iter().all(|it| it.is_ok()), "{reports:?}");
        world.check();
    }
    seen.assert_has(&[
        "a failed commit",
        "a stray batch is refused",
        "a stray end is refused",
        "a stray end is taken",
        "a timeout",
        "fenced",
        "unknown, and aborted",
        "unknown, and committed",
    ]);
    seen
}

#[test]
fn under_protocol_1_every_outcome_is_true_and_all_heals() {
    run(TransactionProtocol::V1).assert_has(&["a new epoch after a doubt"]);
}

#[test]
fn under_protocol_2_every_outcome_is_true_and_all_heals() {
    run(TransactionProtocol::V2);
}

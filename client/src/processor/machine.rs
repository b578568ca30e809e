//! The rules of a processor's steps: how much input each takes, and what its end means.
//!
//! ```text
//! Gathering ─► Open ─► Committing ─► Gathering, with the input done
//!     └─────────┴──────────┴───────► Gathering, with the input rewound
//! ```
//!
//! A step's input is fixed before the application starts on it. So the limits of time work through the
//! next step, which takes as many records as the last one's pace allows.

use std::time::Duration;

use tokio::time::Instant;

use super::settings::ProcessorSettings;
use super::sizing::{StepSizer, records_within};
use crate::consumer::{PollLimit, RenewalTimer};
use crate::error::{Error, ErrorKind, Recovery};

/// Aborts that may pass, and that no smaller step can avoid, are errors only when they keep coming.
const TOLERATED_ABORTS: u32 = 3;

/// Without this wait, a step would hold one large batch at most.
const DECODING_WAIT: Duration = Duration::from_millis(100);

/// How a step ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StepOutcome {
    /// Its output is visible, and its input is done.
    Committed,
    /// Its output is void, and its input comes again, here or to another instance.
    Rewound,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum StepAction {
    /// Find out how the last step ended.
    Settle,
    /// Commit, in a step without input, the offsets that might expire.
    RenewOffsets,
    /// Take up to this much more input.
    Poll(PollLimit),
    /// Open a step for the input in hand.
    Open,
    /// There is no more input.
    End,
}

/// `C` is the offsets that a step commits.
enum StepPhase<C> {
    /// The application has not seen the input. `since` is when the first came.
    Gathering {
        room: PollLimit,
        since: Option<Instant>,
        is_at_end: bool,
    },
    Open,
    Committing(C),
}

pub(super) struct StepMachine<C> {
    most: PollLimit,
    linger: Duration,
    work_time: Duration,

    phase: StepPhase<C>,
    /// Until when to wait for a batch that another thread is decoding.
    decoded_by: Option<Instant>,
    /// When the step was opened, and its number of records.
    step: (Instant, usize),
    /// The records that the application can work through in its time.
    workable: usize,
    sizer: StepSizer,
    aborts_in_a_row: u32,
    renewal: RenewalTimer,
}

impl<C> StepMachine<C> {
    pub(super) fn new(
        now: Instant,
        settings: &ProcessorSettings,
        transaction_timeout: Duration,
    ) -> Self {
        let most = PollLimit {
            records: settings.records_per_transaction,
            bytes: settings.bytes_per_transaction,
        };
        Self {
            most,
            linger: settings.step_linger,
            work_time: settings.time_per_transaction,
            phase: StepPhase::Gathering { room: most, since: None, is_at_end: false },
            decoded_by: None,
            step: (now, 0),
            workable: most.records,
            sizer: StepSizer::new(most.records, transaction_timeout),
            aborts_in_a_row: 0,
            renewal: RenewalTimer::new(now),
        }
    }

    pub(super) fn is_in_step(&self) -> bool {
        !matches!(self.phase, StepPhase::Gathering { .. })
    }

    /// Whether only the coordinator can say how the step ends.
    pub(super) fn may_commit(&self) -> bool {
        matches!(self.phase, StepPhase::Committing(_))
    }

    pub(super) fn has_input(&self) -> bool {
        self.step.1 > 0
    }

    pub(super) fn poll_action(&mut self, now: Instant) -> StepAction {
        let is_due = self.wake_at().is_some_and(|due| due <= now);
        let StepPhase::Gathering { room, since, is_at_end } = &mut self.phase else {
            return StepAction::Settle;
        };
        match *since {
            Some(_) if *is_at_end || room.is_reached() || is_due => StepAction::Open,
            // A seek or a rebalance may bring more, so the end is told once and then looked for again.
            None if std::mem::take(is_at_end) => StepAction::End,
            None if is_due => {
                self.renewal.handle_started(now);
                StepAction::RenewOffsets
            }
            _ => StepAction::Poll(*room),
        }
    }

    pub(super) fn wake_at(&self) -> Option<Instant> {
        let StepPhase::Gathering { since, .. } = self.phase else { return None };
        since.map_or(Some(self.renewal.due()), |since| {
            self.decoded_by.max(Some(since + self.linger))
        })
    }

    /// A poll has added records, and left this much room.
    pub(super) fn handle_records(&mut self, now: Instant, left: PollLimit, is_decoding: bool) {
        self.decoded_by = is_decoding.then(|| now + DECODING_WAIT);
        if let StepPhase::Gathering { room, since, .. } = &mut self.phase {
            (*room, *since) = (left, since.or(Some(now)));
        }
    }

    pub(super) fn handle_renewal_failed(&mut self, now: Instant) {
        self.renewal.handle_failed(now);
    }

    pub(super) fn handle_end_of_input(&mut self) {
        if let StepPhase::Gathering { is_at_end, .. } = &mut self.phase {
            *is_at_end = true;
        }
    }

    pub(super) fn handle_opened(&mut self, now: Instant, records: usize) {
        (self.phase, self.step) = (StepPhase::Open, (now, records));
    }

    /// The application has finished so many of the step's records.
    pub(super) fn handle_work_done(&mut self, now: Instant, records: usize) {
        if records > 0 {
            self.step.1 = records;
            self.workable = records_within(self.work_time, records, now - self.step.0);
        }
    }

    pub(super) fn handle_commit_started(&mut self, offsets: C) {
        self.phase = StepPhase::Committing(offsets);
    }

    /// The commit has certainly failed. Tells whether the application need not hear of it.
    pub(super) fn handle_abort(&mut self, now: Instant, error: &Error, has_moved: bool) -> bool {
        let is_rebalance =
            has_moved || error.code().map(ErrorKind::of) == Some(ErrorKind::Rebalanced);
        let may_pass = error.recovery() == Recovery::Retry;
        let (opened, records) = self.step;
        let is_too_large = may_pass && self.sizer.handle_abort(records, now - opened);
        if !is_too_large && !is_rebalance && records > 0 {
            self.aborts_in_a_row += 1;
        }
        let is_tolerated = is_too_large || (may_pass && self.aborts_in_a_row <= TOLERATED_ABORTS);
        error.kind() == ErrorKind::TransactionAborted && (is_rebalance || is_tolerated)
    }

    /// Ends the step, or drops what was gathered. Gives the offsets if the input is done.
    pub(super) fn handle_outcome(&mut self, now: Instant, outcome: StepOutcome) -> Option<C> {
        let is_done = outcome == StepOutcome::Committed && self.may_commit();
        if is_done && self.has_input() {
            self.aborts_in_a_row = 0;
            self.sizer.handle_commit(self.step.1, now - self.step.0);
        }
        let room = PollLimit { records: self.workable.min(self.sizer.records()), ..self.most };
        let gathering = StepPhase::Gathering { room, since: None, is_at_end: false };
        match std::mem::replace(&mut self.phase, gathering) {
            StepPhase::Committing(offsets) if is_done => Some(offsets),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(10);

    fn machine(now: Instant) -> StepMachine<usize> {
        StepMachine::new(now, &ProcessorSettings::default(), TIMEOUT)
    }

    /// Opens a full step, and gives its size.
    fn open(machine: &mut StepMachine<usize>, now: Instant) -> usize {
        let mut size = 0;
        loop {
            match machine.poll_action(now) {
                StepAction::Poll(room) => {
                    size = room.records;
                    machine.handle_records(now, PollLimit { records: 0, ..room }, false);
                }
                StepAction::RenewOffsets => assert_eq!(size, 0, "a renewal would commit the input"),
                StepAction::Open => break machine.handle_opened(now, size),
                action => panic!("{action:?}"),
            }
        }
        size
    }

    fn timed_out() -> Error {
        Error::new(ErrorKind::TransactionAborted, "it stayed open too long")
    }

    #[test]
    fn slow_work_shrinks_the_steps_and_quick_work_grows_them_back() {
        let mut now = Instant::now();
        let mut machine = machine(now);
        for (size, millis) in [(1_000, 20_000), (50, 90_000), (1, 10), (100, 0), (1_000, 0)] {
            assert_eq!(open(&mut machine, now), size);
            now += Duration::from_millis(millis);
            machine.handle_work_done(now, size);
            machine.handle_outcome(now, StepOutcome::Rewound);
        }
    }

    #[test]
    fn steps_settle_on_a_size_that_the_cluster_takes_in_time() {
        for seed in 0..300 {
            let (mut random, mut now) = (fastrand::Rng::with_seed(seed), Instant::now());
            let fixed = Duration::from_millis(random.u64(..2_000));
            let per_record = Duration::from_micros(random.u64(..1 << random.clone().u32(..23)));
            let (mut machine, mut aborts, mut size) = (machine(now), 0, 0);
            for _ in 0..100 {
                size = open(&mut machine, now);
                machine.handle_work_done(now, size);
                machine.handle_commit_started(size);
                assert_eq!(machine.poll_action(now), StepAction::Settle, "seed {seed}");
                let needed = fixed + per_record * size as u32;
                now += needed.min(TIMEOUT);
                if needed < TIMEOUT {
                    assert_eq!(machine.handle_outcome(now, StepOutcome::Committed), Some(size));
                } else {
                    aborts += 1;
                    assert!(machine.handle_abort(now, &timed_out(), false), "seed {seed}");
                    assert_eq!(machine.handle_outcome(now, StepOutcome::Rewound), None);
                }
            }
            let wastes_time = fixed + per_record * (size as u32 + 1) < TIMEOUT / 4 && size < 1_000;
            assert!(aborts <= 5 && !wastes_time, "seed {seed}: {aborts} aborts, then {size}");
        }
    }

    #[test]
    fn aborts_that_no_smaller_step_avoids_are_an_error_at_last() {
        let mut now = Instant::now();
        let (mut machine, mut sizes) = (machine(now), Vec::new());
        loop {
            sizes.push(open(&mut machine, now));
            now += TIMEOUT;
            if !machine.handle_abort(now, &timed_out(), false) {
                break;
            }
            machine.handle_outcome(now, StepOutcome::Rewound);
        }
        assert_eq!(sizes, [1_000, 250, 62, 15, 3, 1, 1, 1, 1]);
    }

    #[test]
    fn a_step_waits_for_the_batch_that_is_being_decoded() {
        let (now, room) = (Instant::now(), PollLimit { records: 1, bytes: 1 });
        let mut machine = machine(now);
        machine.handle_records(now, room, true);
        assert_eq!(machine.poll_action(now), StepAction::Poll(room));
        machine.handle_records(now, room, false);
        assert_eq!(machine.poll_action(now), StepAction::Open);
    }

    #[test]
    fn an_idle_processor_wakes_to_renew_its_offsets() {
        let mut machine = machine(Instant::now());
        let due = machine.wake_at().unwrap();
        assert_eq!(machine.poll_action(due), StepAction::RenewOffsets);
        assert!(matches!(machine.poll_action(due), StepAction::Poll(_)));
        assert_eq!(machine.wake_at(), Some(due + Duration::from_secs(15)));
        machine.handle_renewal_failed(due);
        assert_eq!(machine.poll_action(due + Duration::from_secs(2)), StepAction::RenewOffsets);
    }
}

//! The processes of the workload, as their parent sees them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::history::{Event, Group};
use super::job::{Job, Orders, PARTITIONS, Workload};
use super::journal::Journal;
use super::patience::PATIENCE;

/// A place in the workload, which one process after another fills.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Seat {
    pub(super) workload: Workload,
    pub(super) number: u8,
}

impl Seat {
    /// Its process is never killed, so what it holds at the end shows whether the client leaks.
    pub(super) const STEADY: u8 = 1;
    pub(super) const RESTLESS: u8 = 2;
    /// Empty at first. Members of a group come and go here.
    pub(super) const SPARE: u8 = 3;

    fn name(self) -> String {
        let workload = match self.workload {
            Workload::Producer => "producer",
            Workload::Transactor => "transactor",
            Workload::Member(Group::Readers) => "reader",
            Workload::Member(Group::First) => "first",
            Workload::Member(Group::Second) => "second",
            Workload::Member(Group::Ledger) => "ledger",
            Workload::Sharer => "sharer",
        };
        format!("{workload}-{}", self.number)
    }
}

/// Dropping it kills it.
pub(super) struct Process {
    pub(super) name: String,
    child: Child,
    journal: Journal,
    may_end: bool,
}

impl Process {
    pub(super) fn signal(&self, signal: Signal) {
        // The id cannot have been reused: nothing waits for a process that may still get a signal.
        let _ = kill_process(Pid::from_child(&self.child), signal);
    }

    fn tell(&mut self, message: &impl Serialize) {
        let line = serde_json::json!(message);
        // If it is dead, that is noticed when it is dropped.
        let _ = self.child.stdin.as_mut().map(|input| writeln!(input, "{line}"));
    }

    /// Asks it to close its client, and waits for that as long as it is worth it.
    pub(super) fn finish(mut self, orders: Orders) -> impl Future<Output = ()> {
        self.tell(&Orders { finish: true, ..orders });
        self.may_end = true;
        let deadline = Instant::now() + PATIENCE;
        async move {
            while self.child.try_wait().is_ok_and(|status| status.is_none()) {
                if Instant::now() > deadline {
                    return self.journal.record(Event::Hung { process: self.name.clone() });
                }
                sleep(Duration::from_millis(20)).await;
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(Some(status)) = self.child.try_wait()
            && !(self.may_end && status.success())
        {
            let (process, status) = (self.name.clone(), status.to_string());
            self.journal.record(Event::Crashed { process, status });
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(super) struct Crew {
    /// What all jobs have in common.
    template: Job,
    journal: Journal,
    pipe: PipeWriter,
    seated: RefCell<BTreeMap<Seat, Process>>,
    started: Cell<u64>,
    orders: RefCell<Orders>,
}

impl Crew {
    pub(super) fn start(template: Job, journal: Journal, pipe: PipeWriter) -> Result<Self> {
        let orders = RefCell::new(Orders { partitions: PARTITIONS, ..Orders::default() });
        let (seated, started) = Default::default();
        let crew = Self { template, journal, pipe, seated, started, orders };
        for workload in crew.workloads() {
            crew.fill(Seat { workload, number: Seat::STEADY })?;
            crew.fill(Seat { workload, number: Seat::RESTLESS })?;
        }
        Ok(crew)
    }

    /// Those that the cluster can run.
    pub(super) fn workloads(&self) -> impl Iterator<Item = Workload> {
        Workload::ALL
            .into_iter()
            .filter(|it| *it != Workload::Sharer || self.template.has_share_groups)
    }

    /// Starts a process, and gives its name.
    pub(super) fn fill(&self, seat: Seat) -> Result<String> {
        self.started.set(self.started.get() + 1);
        let name = format!("{}.{}", seat.name(), self.started.get());
        let job = Job {
            workload: seat.workload,
            seat: seat.name(),
            is_steady: seat.number == Seat::STEADY,
            folder: self.folder(seat),
            name: name.clone(),
            seed: self.template.seed.wrapping_add(self.started.get()),
            ..self.template.clone()
        };
        let child = Command::new(std::env::current_exe()?)
            .args(["verify", "--worker"])
            .args(vec!["-v"; job.verbose.into()])
            // Its warnings are what the faults are meant to cause.
            .stderr(if job.verbose > 0 { Stdio::inherit() } else { Stdio::null() })
            .stdin(Stdio::piped())
            .stdout(self.pipe.try_clone()?)
            // Ctrl-C is for the parent. And the system ends a frozen group whose parent has died.
            .process_group(0)
            .spawn()
            .context("cannot start a client's process")?;
        let journal = self.journal.clone();
        let mut process = Process { name: name.clone(), child, journal, may_end: false };
        process.tell(&job);
        self.seat(seat, process);
        Ok(name)
    }

    pub(super) fn seat(&self, seat: Seat, mut process: Process) {
        process.tell(&self.orders());
        self.seated.borrow_mut().insert(seat, process);
    }

    pub(super) fn folder(&self, seat: Seat) -> PathBuf {
        self.template.folder.join(seat.name())
    }

    pub(super) fn orders(&self) -> Orders {
        self.orders.borrow().clone()
    }

    /// A process that is out of its seat hears of it when it is back.
    pub(super) fn order(&self, change: impl FnOnce(&mut Orders)) {
        change(&mut self.orders.borrow_mut());
        self.seated.borrow_mut().values_mut().for_each(|process| process.tell(&self.orders()));
    }

    pub(super) fn names(&self, workloads: &[Workload]) -> Vec<String> {
        let seated = self.seated.borrow();
        let wanted = seated.iter().filter(|(seat, _)| workloads.contains(&seat.workload));
        wanted.map(|(_, process)| process.name.clone()).collect()
    }

    pub(super) fn take(&self, seat: Seat) -> Option<Process> {
        self.seated.borrow_mut().remove(&seat)
    }

    /// Has these workloads finish side by side.
    pub(super) async fn finish(&self, workloads: &[Workload]) {
        let mut seats = Vec::from_iter(self.seated.borrow().keys().copied());
        seats.retain(|seat| workloads.contains(&seat.workload));
        let processes = seats.into_iter().filter_map(|seat| self.take(seat));
        for ending in Vec::from_iter(processes.map(|process| process.finish(self.orders()))) {
            ending.await;
        }
    }
}

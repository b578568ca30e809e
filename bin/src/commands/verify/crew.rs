//! The processes of the workload, as their parent sees them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::{Instant, sleep};

use super::history::{Event, Group};
use super::journal::Journal;
use super::patience::PATIENCE;
use super::workload::{Job, Role};

/// A place in the workload, which one process after another fills.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Seat {
    pub(super) role: Role,
    pub(super) number: u8,
}

impl Seat {
    /// Its process is never killed, so what it holds at the end shows whether the client leaks.
    pub(super) const STEADY: u8 = 1;
    pub(super) const RESTLESS: u8 = 2;
    /// Empty at first. Members of a group come and go here.
    pub(super) const SPARE: u8 = 3;

    fn name(self) -> String {
        let role = match self.role {
            Role::Producer => "producer",
            Role::Transactor => "transactor",
            Role::Member(Group::Readers) => "reader",
            Role::Member(Group::First) => "first",
            Role::Member(Group::Second) => "second",
        };
        format!("{role}-{}", self.number)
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

    fn tell(&mut self, line: &str) {
        // If it is dead, that is noticed when it is dropped.
        let _ = self.child.stdin.as_mut().map(|input| writeln!(input, "{line}"));
    }

    /// Asks it to close its client, and waits for that as long as it is worth it.
    pub(super) fn finish(mut self) -> impl Future<Output = ()> {
        self.tell("finish");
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
}

impl Crew {
    pub(super) fn start(template: Job, journal: Journal, pipe: PipeWriter) -> Result<Self> {
        let crew = Self { template, journal, pipe, seated: RefCell::default(), started: 0.into() };
        for role in Role::ALL {
            crew.fill(Seat { role, number: Seat::STEADY })?;
            crew.fill(Seat { role, number: Seat::RESTLESS })?;
        }
        Ok(crew)
    }

    /// Starts a process, and gives its name.
    pub(super) fn fill(&self, seat: Seat) -> Result<String> {
        self.started.set(self.started.get() + 1);
        let name = format!("{}.{}", seat.name(), self.started.get());
        let job = Job {
            role: seat.role,
            seat: seat.name(),
            is_steady: seat.number == Seat::STEADY,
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
        process.tell(&serde_json::to_string(&job)?);
        self.seat(seat, process);
        Ok(name)
    }

    pub(super) fn seat(&self, seat: Seat, process: Process) {
        self.seated.borrow_mut().insert(seat, process);
    }

    pub(super) fn take(&self, seat: Seat) -> Option<Process> {
        self.seated.borrow_mut().remove(&seat)
    }

    pub(super) fn take_all(&self, roles: &[Role]) -> Vec<Process> {
        let mut seats = Vec::from_iter(self.seated.borrow().keys().copied());
        seats.retain(|seat| roles.contains(&seat.role));
        seats.into_iter().filter_map(|seat| self.take(seat)).collect()
    }
}

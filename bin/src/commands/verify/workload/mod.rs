//! The clients under test. Each is a process of its own, so that it can be killed and frozen.
//!
//! It writes its events to standard output. On standard input it gets its job, and then its
//! orders. The end of that input means that its parent is gone.

mod ledger;
mod offsets;
mod reader;
mod sharer;
mod stage;
mod usage;
mod worker;
mod writers;

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use klamm::{Client, Recovery};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::history::Group;
use super::job::{Job, OPERATION_TIMEOUT, Orders, REQUEST_TIMEOUT, Workload};
use super::journal::Journal;
use worker::{Worker, pause};

/// Short, so that added partitions are found soon, and stale metadata reaches every client.
const METADATA_MAX_AGE: Duration = Duration::from_secs(3);
const CONNECTIONS_MAX_IDLE: Duration = Duration::from_secs(3);

pub(super) async fn run() -> Result<()> {
    let job: Job = hear_from_parent()?;
    let journal = Journal::new(&job.name, std::io::stdout());
    end_on_panic(journal.clone());
    let mut client = Client::builder()
        .connections_max_idle(CONNECTIONS_MAX_IDLE)
        .metadata_max_age(METADATA_MAX_AGE)
        .bootstrap(&job.bootstrap)
        .client_id(&job.name)
        .connect_timeout(2 * REQUEST_TIMEOUT)
        .request_timeout(REQUEST_TIMEOUT)
        .operation_timeout(OPERATION_TIMEOUT);
    client = match job.workload {
        Workload::LEDGER => client.on_frame(offsets::ledger_watcher(&job, journal.clone())),
        Workload::Member(group) => client.on_frame(offsets::watcher(group, journal.clone())),
        Workload::Sharer => client.on_frame(sharer::watcher(journal.clone())),
        _ => client,
    };
    let (orders, mut rng) = (listen_to_parent()?, Rng::with_seed(job.seed));
    if job.is_steady {
        tokio::spawn(usage::report(journal.clone(), orders.clone()));
    }
    let worker = Worker { job, client: client.build()?, journal, orders, numbers: 0.into() };
    loop {
        let ended = match worker.job.workload {
            Workload::Producer => writers::produce(&worker, &mut rng).await,
            Workload::Transactor => writers::transact(&worker, &mut rng).await,
            Workload::Sharer => sharer::run(&worker, &mut rng).await,
            Workload::Member(group) => {
                worker.until(|orders| orders.stopped_group != Some(group)).await;
                match group.output() {
                    None if group == Group::Ledger => ledger::run(&worker, &mut rng).await,
                    None => reader::run(&worker, &mut rng).await,
                    Some(output) => stage::run(&worker, group, output, &mut rng).await,
                }
            }
        };
        match ended {
            Ok(()) if worker.should_finish() => return Ok(()),
            Ok(()) => {}
            Err(error) => {
                worker.journal.record_error(&error, error.recovery() != Recovery::Retry);
                pause(&mut rng, 1_000).await;
            }
        }
    }
}

/// A panic in one of the client's background tasks would otherwise pass unnoticed.
fn end_on_panic(journal: Journal) {
    std::panic::set_hook(Box::new(move |panic| {
        journal.record_error(panic, true);
        std::process::exit(101);
    }));
}

fn hear_from_parent<T: DeserializeOwned>() -> Result<T> {
    let line = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(serde_json::from_str(&line)?)
}

fn listen_to_parent() -> Result<watch::Receiver<Orders>> {
    // A frozen process would not notice the end of its input.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL));
    let (sender, orders) = watch::channel(hear_from_parent()?);
    std::thread::spawn(move || {
        while let Ok(orders) = hear_from_parent() {
            sender.send_replace(orders);
        }
        std::process::exit(1);
    });
    Ok(orders)
}

//! What a client's process holds, so that a long run shows whether it leaks.

use std::fs;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::commands::verify::history::{Event, Usage};
use crate::commands::verify::job::Orders;
use crate::commands::verify::journal::Journal;

/// Also the time that a client has to warm up before its first sample.
const INTERVAL: Duration = Duration::from_secs(5);

pub(super) async fn report(journal: Journal, orders: watch::Receiver<Orders>) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        if orders.borrow().finish {
            return;
        }
        let tasks = Handle::current().metrics().num_alive_tasks() as u64;
        journal.record(Event::Usage(Usage { memory_kib: memory_kib(), tasks, sockets: sockets() }));
    }
}

/// Resident memory that no file backs, which leaves out the program's code. Only Linux tells.
fn memory_kib() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
    line.split_whitespace().next()?.parse().ok()
}

fn sockets() -> Option<u64> {
    let files = fs::read_dir("/proc/self/fd").ok()?;
    let targets = files.filter_map(|file| fs::read_link(file.ok()?.path()).ok());
    Some(targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count() as u64)
}

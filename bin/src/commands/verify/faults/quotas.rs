//! A real quota on one client. Only in the sandbox, as a quota is a setting of the cluster.

use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use klamm::admin::{Admin, Recipient};
use klamm::wire::Value;
use tokio::time::{sleep, sleep_until};

use super::round::{Round, one_of, seconds};
use crate::commands::verify::history::Group;
use crate::commands::verify::job::Workload;
use crate::commands::verify::logs::ask;
use crate::commands::verify::patience::watch;

/// A short memory keeps throttles to seconds. One window is also the longest throttle of the
/// request quota, and is longer than the clients' request timeout.
pub(super) const SETTINGS: [(&str, &str); 2] =
    [("quota.window.num", "2"), ("quota.window.size.seconds", "3")];

pub(super) async fn throttle(round: &Round<'_>, rng: &mut Rng) -> Result<()> {
    let workload = one_of(rng, &Workload::ALL);
    let (Some(_), Some(client)) = (round.sandbox, rng.choice(round.crew.names(&[workload]))) else {
        return Ok(());
    };
    let bytes = f64::from(rng.u16(300..900));
    let (key, limit) = match (workload, rng.u8(..3)) {
        (_, 0) => ("request_percentage", 0.02),
        (Workload::Member(Group::Readers) | Workload::Sharer, _) | (Workload::Member(_), 1) => {
            ("consumer_byte_rate", bytes)
        }
        _ => ("producer_byte_rate", bytes),
    };
    round.connections.watch_throttles_of(Some(&client));
    // If that fails, the client is not throttled, and there is no fault.
    let _ = alter_quota(round.admin, &client, key, Some(limit)).await;
    let start = Instant::now();
    round.wait(seconds(rng, 3.0, 8.0)).await;
    watch(async || alter_quota(round.admin, &client, key, None).await, |()| true).await?;

    // The brokers take a moment to hear of it, and a connection that they have muted stays so.
    sleep(Duration::from_millis(500)).await;
    while let Some(end) = round.connections.throttled_until().filter(|end| *end > Instant::now()) {
        sleep_until(end.into()).await;
    }
    if round.connections.throttled_until().is_some() {
        round
            .record("quota", format_args!("{key}={limit} on {client} for {:.1?}", start.elapsed()));
    }
    round.connections.watch_throttles_of(None);
    Ok(())
}

async fn alter_quota(admin: &Admin, client: &str, key: &str, limit: Option<f64>) -> Result<()> {
    let entity = Value::empty().with("EntityType", "client-id").with("EntityName", client);
    let change = Value::empty().with("Key", key).with("Remove", limit.is_none());
    let change = change.with("Value", Value::Float(limit.unwrap_or_default()));
    let entry = Value::empty().with("Entity", vec![entity]).with("Ops", vec![change]);
    let request = Value::empty().with("Entries", vec![entry]);
    let reply = ask(admin, "AlterClientQuotas", request, Recipient::Any).await?;
    anyhow::ensure!(reply.contains("ErrorCode", 0), "cannot alter a quota: {reply:?}");
    Ok(())
}

//! The faults. Several lanes run side by side, each with one fault at a time and its own random
//! numbers. So a seed fixes each lane's choices, while their timing depends on the machine.

mod brokers;
mod clients;
mod connections;
mod expiry;
mod metadata;
mod network;
mod quotas;
mod round;
mod stores;

use anyhow::Result;
use fastrand::Rng;
use klamm_fixtures::SandboxBuilder;

pub(super) use connections::Connections;
pub(super) use round::Round;
use round::seconds;

/// Every lost connection spends a delivery of the records in hand. Short locks need renewing.
const SHARE_SETTINGS: [(&str, &str); 3] = [
    ("group.share.delivery.count.limit", "10"),
    ("group.share.record.lock.duration.ms", "4000"),
    ("group.share.min.record.lock.duration.ms", "1000"),
];

/// Gives a sandbox timers that are short enough for a round to outlast them.
pub(super) fn configure(sandbox: SandboxBuilder) -> SandboxBuilder {
    let settings = expiry::SETTINGS.into_iter().chain(quotas::SETTINGS).chain(SHARE_SETTINGS);
    settings.fold(sandbox, |sandbox, (key, value)| sandbox.set(key, value))
}

/// Returns when the round's time is up and every fault has been undone.
pub(super) async fn run(round: &Round<'_>, rng: &mut Rng) -> Result<()> {
    let network = async |round: &Round<'_>, rng: &mut Rng| {
        network::strike(round, rng).await;
        Ok(())
    };
    let lasting = async |round: &Round<'_>, rng: &mut Rng| {
        match rng.u8(..5) {
            0 => network::slow_down_broker(round, rng).await,
            1 => network::drop_idle_connections(round),
            _ => metadata::serve_stale(round, rng).await,
        }
        Ok(())
    };
    tokio::try_join!(
        lane(round, rng.fork(), 1.0, network),
        lane(round, rng.fork(), 2.0, network),
        lane(round, rng.fork(), 2.0, lasting),
        lane(round, rng.fork(), 4.0, clients::strike),
        lane(round, rng.fork(), 12.0, brokers::strike),
        lane(round, rng.fork(), 12.0, quotas::throttle),
        expiry::idle_and_restart(round, rng.fork()),
        lane(round, rng.fork(), 4.0, clients::strike_ledger),
    )?;
    Ok(())
}

async fn lane(
    round: &Round<'_>,
    mut rng: Rng,
    longest_calm: f64,
    strike: impl AsyncFn(&Round<'_>, &mut Rng) -> Result<()>,
) -> Result<()> {
    loop {
        round.wait(seconds(&mut rng, longest_calm / 4.0, longest_calm)).await;
        if round.time_left().is_zero() {
            return Ok(());
        }
        strike(round, &mut rng.fork()).await?;
    }
}

//! Clients that are killed or frozen, and members that join and leave.

use anyhow::Result;
use fastrand::Rng;
use rustix::process::Signal;

use super::round::{Round, one_of, seconds};
use super::{network, stores};
use crate::commands::verify::crew::Seat;
use crate::commands::verify::history::Group;
use crate::commands::verify::job::{SESSION_TIMEOUT, Workload};

pub(super) async fn strike(round: &Round<'_>, rng: &mut Rng) -> Result<()> {
    let workloads = round.crew.workloads().filter(|workload| *workload != Workload::LEDGER);
    let workload = one_of(rng, &Vec::from_iter(workloads));
    let group = one_of(rng, &[Group::Readers, Group::First, Group::Second]);
    match rng.u8(..9) {
        0..2 => come_or_go(round, group).await,
        2 => strand_commit(round, one_of(rng, &[Group::First, Group::Second]), rng).await,
        _ => kill_or_freeze(round, workload, rng).await,
    }
}

/// The ledger has a lane to itself, as only a start or a rebalance makes it restore its state.
pub(super) async fn strike_ledger(round: &Round<'_>, rng: &mut Rng) -> Result<()> {
    match rng.u8(..9) {
        0..2 => come_or_go(round, Group::Ledger).await,
        2 => strand_commit(round, Group::Ledger, rng).await,
        _ => kill_or_freeze(round, Workload::LEDGER, rng).await,
    }
}

async fn kill_or_freeze(round: &Round<'_>, workload: Workload, rng: &mut Rng) -> Result<()> {
    let seat = |number| Seat { workload, number };
    match rng.u8(..6) {
        0..2 => freeze(round, seat(one_of(rng, &[Seat::STEADY, Seat::RESTLESS])), rng).await,
        2 => make_zombie(round, seat(Seat::RESTLESS), rng).await?,
        _ => kill(round, seat(Seat::RESTLESS), rng).await?,
    }
    Ok(())
}

async fn kill(round: &Round<'_>, seat: Seat, rng: &mut Rng) -> Result<()> {
    if let Some(process) = round.crew.take(seat) {
        round.record("client_killed", &process.name);
    }
    stores::harm(round, &round.crew.folder(seat), rng)?;
    round.wait(seconds(rng, 0.0, 2.0)).await;
    round.crew.fill(seat).map(drop)
}

async fn freeze(round: &Round<'_>, seat: Seat, rng: &mut Rng) {
    let Some(process) = round.crew.take(seat) else { return };
    let time = seconds(rng, 1.0, SESSION_TIMEOUT.as_secs_f64() + 4.0);
    round.record("client_frozen", format_args!("{} for {time:.1?}", process.name));
    process.signal(Signal::STOP);
    round.wait(time).await;
    process.signal(Signal::CONT);
    round.crew.seat(seat, process);
}

/// A client wakes up in the middle of its work, while its successor runs with the same ids.
async fn make_zombie(round: &Round<'_>, seat: Seat, rng: &mut Rng) -> Result<()> {
    let Some(zombie) = round.crew.take(seat) else { return Ok(()) };
    zombie.signal(Signal::STOP);
    let successor = round.crew.fill(seat)?;
    round.record("client_zombie", format_args!("{} beside {successor}", zombie.name));
    round.wait(seconds(rng, 0.5, 3.0)).await;
    zombie.signal(Signal::CONT);
    round.wait(seconds(rng, 0.5, 2.0)).await;
    Ok(())
}

async fn come_or_go(round: &Round<'_>, group: Group) -> Result<()> {
    let seat = Seat { workload: Workload::Member(group), number: Seat::SPARE };
    match round.crew.take(seat) {
        Some(member) => {
            round.record("member_left", &member.name);
            member.finish(round.crew.orders()).await;
        }
        None => round.record("member_joined", round.crew.fill(seat)?),
    }
    Ok(())
}

/// A member dies with its commit on the way, which arrives only after its partitions have moved.
async fn strand_commit(round: &Round<'_>, group: Group, rng: &mut Rng) -> Result<()> {
    let seat = Seat { workload: Workload::Member(group), number: Seat::RESTLESS };
    let Some(process) = round.crew.take(seat) else { return Ok(()) };
    let commit =
        round.proxy.on("EndTxn").client(&process.name).with("Committed", true).hold_request();
    if network::has_struck(round, "commit_stranded", &commit).await {
        drop(process);
        round.wait(SESSION_TIMEOUT + seconds(rng, 2.0, 4.0)).await;
        commit.release();
        round.wait(seconds(rng, 0.2, 1.0)).await;
        round.crew.fill(seat)?;
    } else {
        commit.release();
        round.crew.seat(seat, process);
    }
    Ok(())
}

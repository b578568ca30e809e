//! Clients that are killed or frozen, and members that join and leave.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use rustix::process::Signal;

use super::{Faults, network, one_of, seconds};
use crate::commands::verify::crew::Seat;
use crate::commands::verify::history::Group;
use crate::commands::verify::workload::{Role, SESSION_TIMEOUT};

pub(super) async fn strike(faults: &Faults<'_>, rng: &mut Rng) -> Result<()> {
    let role = one_of(rng, &Role::ALL);
    let restless = Seat { role, number: Seat::RESTLESS };
    match rng.u8(..9) {
        0..2 => {
            freeze(faults, Seat { role, number: one_of(rng, &[Seat::STEADY, Seat::RESTLESS]) }, rng)
                .await
        }
        2 => make_zombie(faults, restless, rng).await?,
        3..5 => come_or_go(faults, one_of(rng, &Group::ALL)).await?,
        5 => strand_commit(faults, rng).await?,
        _ => kill(faults, restless, seconds(rng, 0.0, 2.0)).await?,
    }
    Ok(())
}

async fn kill(faults: &Faults<'_>, seat: Seat, absence: Duration) -> Result<()> {
    if let Some(process) = faults.crew.take(seat) {
        faults.record("client_killed", &process.name);
    }
    faults.wait(absence).await;
    faults.crew.fill(seat).map(drop)
}

async fn freeze(faults: &Faults<'_>, seat: Seat, rng: &mut Rng) {
    let Some(process) = faults.crew.take(seat) else { return };
    let time = seconds(rng, 1.0, SESSION_TIMEOUT.as_secs_f64() + 4.0);
    faults.record("client_frozen", format_args!("{} for {time:.1?}", process.name));
    process.signal(Signal::STOP);
    faults.wait(time).await;
    process.signal(Signal::CONT);
    faults.crew.seat(seat, process);
}

/// A client wakes up in the middle of its work, while its successor runs with the same ids.
async fn make_zombie(faults: &Faults<'_>, seat: Seat, rng: &mut Rng) -> Result<()> {
    let Some(zombie) = faults.crew.take(seat) else { return Ok(()) };
    zombie.signal(Signal::STOP);
    let successor = faults.crew.fill(seat)?;
    faults.record("client_zombie", format_args!("{} beside {successor}", zombie.name));
    faults.wait(seconds(rng, 0.5, 3.0)).await;
    zombie.signal(Signal::CONT);
    faults.wait(seconds(rng, 0.5, 2.0)).await;
    Ok(())
}

async fn come_or_go(faults: &Faults<'_>, group: Group) -> Result<()> {
    let seat = Seat { role: Role::Member(group), number: Seat::SPARE };
    match faults.crew.take(seat) {
        Some(member) => {
            faults.record("member_left", &member.name);
            member.finish().await;
        }
        None => faults.record("member_joined", faults.crew.fill(seat)?),
    }
    Ok(())
}

/// A stage dies with its commit on the way, which arrives only after its partitions have moved.
async fn strand_commit(faults: &Faults<'_>, rng: &mut Rng) -> Result<()> {
    let role = Role::Member(one_of(rng, &[Group::First, Group::Second]));
    let seat = Seat { role, number: Seat::RESTLESS };
    let Some(process) = faults.crew.take(seat) else { return Ok(()) };
    let commit =
        faults.proxy.on("EndTxn").client(&process.name).with("Committed", true).hold_request();
    if network::has_struck(faults, "commit_stranded", &commit).await {
        drop(process);
        faults.wait(SESSION_TIMEOUT + seconds(rng, 2.0, 4.0)).await;
        commit.release();
        faults.wait(seconds(rng, 0.2, 1.0)).await;
        faults.crew.fill(seat)?;
    } else {
        commit.release();
        faults.crew.seat(seat, process);
    }
    Ok(())
}

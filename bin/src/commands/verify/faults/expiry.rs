//! Idle times that outlast what a broker remembers: producer ids, transactional ids and offsets.
//!
//! A coordinator keeps the offsets of a topic while a member subscribes to it. Once the group is
//! empty, a classic group's expire `offsets.retention.minutes` later, but those of a KIP-848 group
//! count from their commit, so old ones go at once. Hence the restart of a group after the idle time.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use tokio::time::{sleep, timeout};

use super::round::{Round, one_of};
use crate::commands::verify::history::Group;
use crate::commands::verify::job::SESSION_TIMEOUT;

/// A producer id must outlast any resend that the faults delay, or the broker doubles it.
pub(super) const SETTINGS: [(&str, &str); 6] = [
    ("offsets.retention.minutes", "1"),
    ("offsets.retention.check.interval.ms", "500"),
    ("producer.id.expiration.ms", "60000"),
    ("producer.id.expiration.check.interval.ms", "1000"),
    ("transactional.id.expiration.ms", "30000"),
    ("transaction.remove.expired.transaction.cleanup.interval.ms", "1000"),
];

const WRITERS_IDLE: Duration = Duration::from_secs(40);
/// The retention, and time for the groups to commit the last records.
const PARTITIONS_IDLE: Duration = Duration::from_secs(75);
/// A few of the coordinator's checks.
const GROUP_EMPTY: Duration = Duration::from_secs(2);

/// The other partitions and writers go on meanwhile, so that the other faults have work to strike.
pub(super) async fn idle_and_restart(round: &Round<'_>, mut rng: Rng) -> Result<()> {
    if round.time_left() < PARTITIONS_IDLE {
        return Ok(());
    }
    let crew = round.crew;
    let mut idle = Vec::from([(); 2].map(|()| rng.u8(..crew.orders().partitions)));
    idle.dedup();
    crew.order(|orders| (orders.idle_partitions, orders.are_writers_idle) = (idle.clone(), true));
    sleep(WRITERS_IDLE).await;
    round.record("writers_idle", format_args!("for {WRITERS_IDLE:?}"));
    crew.order(|orders| orders.are_writers_idle = false);

    sleep(PARTITIONS_IDLE - WRITERS_IDLE).await;
    round.record("partitions_idle", format_args!("{idle:?} for {PARTITIONS_IDLE:?}"));
    // Only one, since a restart would also hide a member that has stalled.
    restart(round, one_of(&mut rng, &Group::ALL)).await;
    crew.order(|orders| orders.idle_partitions.clear());
    Ok(())
}

async fn restart(round: &Round<'_>, group: Group) {
    let name = round.prefix.name(group);
    let emptied = async {
        while !round.admin.describe_group(&name).await.is_ok_and(|it| it.members.is_empty()) {
            sleep(Duration::from_millis(200)).await;
        }
    };
    round.crew.order(|orders| orders.stopped_group = Some(group));
    // A member that is frozen or killed, or whose leave is lost, stays for a session.
    if timeout(2 * SESSION_TIMEOUT, emptied).await.is_ok() {
        round.record("group_restarted", group);
        sleep(GROUP_EMPTY).await;
    }
    round.crew.order(|orders| orders.stopped_group = None);
}

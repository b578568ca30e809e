//! Being a member of a share group. There is one request, the heartbeat, and nothing is ever revoked:
//! the assignment only says where to fetch.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::messages::PartitionId;
use crate::config::Backoff;
use crate::error::{Action, ErrorCode, ErrorKind, Result};

const JOIN: i32 = 0;
const LEAVE: i32 = -1;
/// No broker is asked more often than this.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct HeartbeatReply {
    pub(super) epoch: i32,
    pub(super) interval: Duration,
    pub(super) assignment: Option<BTreeSet<PartitionId>>,
}

pub(super) struct ShareMembership {
    backoff: Backoff,
    epoch: i32,
    pub(super) assignment: BTreeSet<PartitionId>,
    /// None while a heartbeat is under way, and after leaving.
    due: Option<Instant>,
    failures: u32,
    /// A new group gets its partitions only once their state is stored, and hears of it in a later
    /// heartbeat. So those come quickly at first, and then ever less often.
    early_interval: Duration,
    pub(super) has_left: bool,
}

impl ShareMembership {
    pub(super) fn new(now: Instant, backoff: Backoff) -> Self {
        let (assignment, early_interval) = (BTreeSet::new(), SHORTEST_INTERVAL);
        Self {
            backoff,
            epoch: JOIN,
            assignment,
            due: Some(now),
            failures: 0,
            early_interval,
            has_left: false,
        }
    }

    /// The epoch of the heartbeat to send.
    pub(super) fn poll_heartbeat(&mut self, now: Instant, leaves: bool) -> Option<i32> {
        self.due.take_if(|due| *due <= now || leaves)?;
        self.epoch = if leaves { LEAVE } else { self.epoch };
        Some(self.epoch)
    }

    pub(super) fn wake_at(&self) -> Option<Instant> {
        self.due
    }

    /// An error that is not transient ends the membership.
    pub(super) fn handle_reply(
        &mut self,
        now: Instant,
        reply: Result<HeartbeatReply>,
    ) -> Result<()> {
        // If the coordinator has not heard it, the member's session runs out, which holds nobody up.
        if self.epoch == LEAVE {
            self.has_left = true;
            return Ok(());
        }
        let error = match reply {
            Ok(HeartbeatReply { epoch, interval, assignment }) => {
                (self.epoch, self.failures) = (epoch.max(JOIN), 0);
                assignment.into_iter().for_each(|assignment| self.assignment = assignment);
                let interval = interval.max(SHORTEST_INTERVAL);
                self.due = Some(now + interval.min(self.early_interval));
                self.early_interval = (self.early_interval * 3 / 2).min(interval);
                return Ok(());
            }
            Err(error) => error,
        };
        self.failures = self.failures.saturating_add(1);
        self.due = Some(now + self.backoff.after(self.failures));
        // A join makes the group, unless one of another type has its id.
        let is_deleted = error.is(ErrorCode::GROUP_ID_NOT_FOUND) && self.epoch != JOIN;
        if is_deleted || error.action() == Action::Rejoin {
            tracing::warn!(%error, "the group has gone on without this member");
            (self.epoch, self.assignment, self.early_interval) =
                (JOIN, BTreeSet::new(), SHORTEST_INTERVAL);
            return Ok(());
        }
        Err(match error.kind() {
            ErrorKind::Unsupported => error.hint(
                "share groups need the cluster's feature share.version=1, which is the default from Kafka 4.2",
            ),
            _ => error,
        })
    }
}

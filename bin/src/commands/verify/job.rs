//! What a run tells the processes of its clients.

use std::path::PathBuf;
use std::time::Duration;

use klamm::TopicPartition;
use serde::{Deserialize, Serialize};

use super::history::{Group, GroupProtocol, Topic};

/// At the start. The pipeline's topics get more during a run.
pub(super) const PARTITIONS: u8 = 4;

/// The last word of the share group's name.
pub(super) const SHARERS: &str = "sharers";

// Short, so that a fault of a few seconds drives the client to its limits.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
pub(super) const OPERATION_TIMEOUT: Duration = Duration::from_secs(5);
/// The least that a broker allows by default.
pub(super) const SESSION_TIMEOUT: Duration = Duration::from_secs(6);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Workload {
    Producer,
    Transactor,
    Member(Group),
    Sharer,
}

impl Workload {
    pub(super) const WRITERS: [Self; 2] = [Self::Producer, Self::Transactor];
    pub(super) const LEDGER: Self = Self::Member(Group::Ledger);
    pub(super) const ALL: [Self; 7] = [
        Self::Producer,
        Self::Transactor,
        Self::Member(Group::Readers),
        Self::Member(Group::First),
        Self::Member(Group::Second),
        Self::LEDGER,
        Self::Sharer,
    ];
}

/// The start of the names of a run's topics, groups and transactional ids.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Prefix(pub(super) String);

impl Prefix {
    pub(super) fn name(&self, what: impl std::fmt::Display) -> String {
        format!("{}-{what}", self.0)
    }

    pub(super) fn partitions(&self, topic: Topic, count: u8) -> Vec<TopicPartition> {
        (0..count).map(|index| TopicPartition::new(self.name(topic), index.into())).collect()
    }
}

/// What a process is told when it starts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Job {
    pub(super) bootstrap: String,
    pub(super) prefix: Prefix,
    pub(super) workload: Workload,
    /// The same for a process and its successors, which thus fence it.
    pub(super) seat: String,
    pub(super) is_steady: bool,
    /// For the seat's stores on disk.
    pub(super) folder: PathBuf,
    /// Newer requests name a topic by its id alone.
    pub(super) payments_id: [u8; 16],
    /// Unique in the run. It is also the client id.
    pub(super) name: String,
    pub(super) group_protocol: GroupProtocol,
    pub(super) cooperative: bool,
    pub(super) has_share_groups: bool,
    pub(super) verbose: u8,
    pub(super) seed: u64,
}

/// What a process is told after its job, and again whenever it changes.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Orders {
    /// How many each topic of the pipeline has.
    pub(super) partitions: u8,
    /// Nobody writes to these.
    pub(super) idle_partitions: Vec<u8>,
    /// The steady writers keep their producers, and send nothing.
    pub(super) are_writers_idle: bool,
    /// Its members close their consumers, and build new ones afterwards.
    pub(super) stopped_group: Option<Group>,
    pub(super) finish: bool,
}

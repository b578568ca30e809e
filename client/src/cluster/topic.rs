//! What is believed of one topic, when brokers disagree.
//!
//! Brokers learn of a change one after the other, so an answer may be older than the cache. The
//! cache may be the one that is wrong, too: it came from such an answer, or the cluster was restored
//! from a backup. So a single answer only moves it forward, and one that brokers agree on moves it anywhere.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::config::Address;
use crate::error::{Error, ErrorCode, Result};
use crate::record::TopicPartition;

/// How many answers in a row overrule the cache. Each is asked of another broker than the one before,
/// if another can be reached.
pub(super) const REPEATS: u32 = 3;

/// How long a broker must insist to be believed when no other seconds it. One that is cut off from the
/// rest is fenced long before, and one that is left alone soon lists no other.
const LONE_WITNESS_TIME: Duration = Duration::from_secs(30);

/// Zero where a broker does not tell it.
pub(crate) type TopicId = u128;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Leader {
    pub(crate) broker: i32,
    pub(crate) address: Address,
    pub(crate) epoch: i32,
    pub(crate) topic_id: TopicId,
}

/// The broker, or -1, that leads a partition in an epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Leadership {
    pub(crate) broker: i32,
    pub(crate) epoch: i32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct TopicMetadata {
    pub(crate) name: Arc<str>,
    pub(crate) id: TopicId,
    pub(crate) internal: bool,
    pub(crate) partitions: Vec<Leadership>,
}

impl TopicMetadata {
    pub(crate) fn partition_names(&self) -> impl Iterator<Item = TopicPartition> {
        (0..self.partitions.len() as i32).map(|partition| TopicPartition::of(&self.name, partition))
    }

    pub(super) fn check_partition(&self, name: &TopicPartition) -> Result<()> {
        let count = self.partitions.len();
        if (name.partition as usize) < count {
            return Ok(());
        }
        let problem = format!("topic {} has only {count} partitions", self.name);
        Err(name.blame(Error::invalid_input(problem)))
    }
}

/// Refuses what no broker would take as a topic's name.
pub(crate) fn check_topic_name(name: &str) -> Result<()> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if (1..=249).contains(&name.len()) && name.bytes().all(is_legal) && name != "." && name != ".."
    {
        return Ok(());
    }
    Err(Error::invalid_input(format!(
        "{name:?} is not a topic name: use 1 to 249 ASCII letters, digits, '.', '_' and '-'"
    )))
}

pub(super) fn unknown_topic(name: &str) -> Error {
    Error::refused(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, None)
        .context(format!("topic {name} does not exist"))
}

#[derive(Debug)]
pub(super) struct CachedTopic {
    pub(super) metadata: Arc<TopicMetadata>,
    /// The id that the topic had before it was created again.
    former_id: Option<TopicId>,
    dispute: Option<Dispute>,
}

/// Whose word an answer is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Witness {
    /// A bootstrap address, which may be a second name of any broker.
    Unknown,
    Broker(i32),
    /// Several brokers, or the only one.
    Cluster,
}

/// The answers in a row that have contradicted the cache.
#[derive(Debug, Clone, Copy)]
struct Dispute {
    id: TopicId,
    answers: u32,
    witness: Witness,
    since: Instant,
}

impl Dispute {
    fn add(&mut self, witness: Witness) {
        self.answers += 1;
        self.witness = match (self.witness, witness) {
            (Witness::Unknown, other) | (other, Witness::Unknown) => other,
            (first, second) if first == second => first,
            _ => Witness::Cluster,
        };
    }

    fn is_confirmed(&self, now: Instant) -> bool {
        self.answers >= REPEATS
            && (self.witness == Witness::Cluster || now >= self.since + LONE_WITNESS_TIME)
    }
}

impl CachedTopic {
    pub(super) fn new(told: TopicMetadata) -> Self {
        Self { metadata: Arc::new(told), former_id: None, dispute: None }
    }

    pub(super) fn is_disputed(&self) -> bool {
        self.dispute.is_some()
    }

    /// Whether the latest answer gave an id never seen before. Ids have no order, so it may be a new
    /// topic's or a long deleted one's, and a consumer that followed it would start over.
    pub(super) fn has_unconfirmed_id(&self) -> bool {
        self.dispute.is_some_and(|dispute| self.is_new(dispute.id))
    }

    fn is_new(&self, id: TopicId) -> bool {
        id != self.metadata.id && Some(id) != self.former_id
    }

    /// Takes in one broker's answer. `lag` is how long brokers may be behind in the normal way.
    pub(super) fn handle_answer(
        &mut self,
        now: Instant,
        lag: Duration,
        witness: Witness,
        mut told: TopicMetadata,
    ) {
        let known = self.metadata.clone();
        told.name = known.name.clone();
        // During an upgrade, only some brokers tell ids.
        let is_same_topic = told.id == known.id || told.id == 0 || known.id == 0;
        let id = if is_same_topic { known.id } else { told.id };
        let merged = is_same_topic.then(|| newest_of(&known, &told));
        if merged.as_ref().is_some_and(|merged| merged.partitions == told.partitions) {
            self.dispute = None;
        } else {
            let earlier = self.dispute.filter(|dispute| dispute.id == id);
            let mut dispute = earlier.unwrap_or(Dispute { id, answers: 0, witness, since: now });
            dispute.add(witness);
            if dispute.is_confirmed(now) && (self.is_new(id) || now >= dispute.since + lag) {
                let former_id = if is_same_topic { self.former_id } else { Some(known.id) };
                *self = Self { former_id, ..Self::new(told) };
                return;
            }
            self.dispute = Some(dispute);
        }
        if let Some(merged) = merged.filter(|merged| *merged != *known) {
            self.metadata = Arc::new(merged);
        }
    }
}

/// Each partition as of its later epoch. Where a broker tells no epoch, its word counts.
fn newest_of(known: &TopicMetadata, told: &TopicMetadata) -> TopicMetadata {
    let mut merged = TopicMetadata { id: told.id.max(known.id), ..told.clone() };
    for (index, known) in known.partitions.iter().enumerate() {
        match merged.partitions.get_mut(index) {
            Some(told) if (0..known.epoch).contains(&told.epoch) => *told = *known,
            Some(_) => {}
            None => merged.partitions.push(*known),
        }
    }
    merged
}

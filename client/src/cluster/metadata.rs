//! The cached view of brokers, topics and leaders, which only moves forward.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::config::Address;
use crate::record::TopicPartition;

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
}

#[derive(Debug, Default)]
pub(crate) struct Metadata {
    brokers: BTreeMap<i32, Address>,
    topics: HashMap<Arc<str>, Arc<TopicMetadata>>,
    /// The id that a topic had before it was created again. A lagging broker may still report it.
    former_ids: HashMap<Arc<str>, TopicId>,
}

impl Metadata {
    pub(crate) fn brokers(&self) -> impl Iterator<Item = (i32, &Address)> {
        self.brokers.iter().map(|(id, address)| (*id, address))
    }

    pub(crate) fn broker(&self, id: i32) -> Option<&Address> {
        self.brokers.get(&id)
    }

    pub(crate) fn topic(&self, name: &str) -> Option<&Arc<TopicMetadata>> {
        self.topics.get(name)
    }

    pub(crate) fn leader(&self, partition: &TopicPartition) -> Option<Leader> {
        let topic = self.topic(partition.topic())?;
        let Leadership { broker, epoch } =
            *topic.partitions.get(usize::try_from(partition.partition).ok()?)?;
        Some(Leader { broker, epoch, address: self.broker(broker)?.clone(), topic_id: topic.id })
    }

    pub(super) fn set_brokers(&mut self, brokers: BTreeMap<i32, Address>) {
        self.brokers = brokers;
    }

    /// Takes in a broker that a Produce or Fetch reply names (KIP-951).
    pub(crate) fn learn_broker(&mut self, id: i32, host: &str, port: i32) {
        if let Ok(address) = Address::advertised(host, port) {
            self.brokers.insert(id, address);
        }
    }

    /// Takes in a leader that a Produce or Fetch reply names (KIP-951). Tells whether it was news.
    pub(crate) fn learn_leader(
        &mut self,
        partition: &TopicPartition,
        broker: i32,
        epoch: i32,
    ) -> bool {
        let index = partition.partition as usize;
        let Some(topic) = self.topics.get_mut(partition.topic()) else { return false };
        let is_news =
            broker >= 0 && topic.partitions.get(index).is_some_and(|known| epoch > known.epoch);
        if is_news {
            Arc::make_mut(topic).partitions[index] = Leadership { broker, epoch };
        }
        is_news
    }

    /// Merges what one broker says of a topic with what is known, as that broker may lag.
    pub(super) fn learn_topic(&mut self, mut told: TopicMetadata) -> Arc<TopicMetadata> {
        if let Some(known) = self.topics.get(&told.name) {
            told.name = known.name.clone();
            if self.former_ids.get(&told.name) == Some(&told.id) {
                return known.clone();
            }
            // Epochs start again in a new topic, so they compare only within one id.
            if told.id == known.id {
                for (index, known) in known.partitions.iter().enumerate() {
                    match told.partitions.get_mut(index) {
                        Some(told) if (0..known.epoch).contains(&told.epoch) => *told = *known,
                        Some(_) => {}
                        None => told.partitions.push(*known),
                    }
                }
            } else if known.id != 0 {
                self.former_ids.insert(told.name.clone(), known.id);
            }
        }
        let topic = Arc::new(told);
        self.topics.insert(topic.name.clone(), topic.clone());
        topic
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn topic(id: TopicId, leaders: &[(i32, i32)]) -> TopicMetadata {
        let partitions = leaders.iter().map(|&(broker, epoch)| Leadership { broker, epoch });
        TopicMetadata { name: "t".into(), id, internal: false, partitions: partitions.collect() }
    }

    #[test]
    fn a_lagging_broker_takes_back_neither_a_leader_nor_a_partition() {
        let mut metadata = Metadata::default();
        metadata.learn_topic(topic(1, &[(1, 5), (1, 5), (1, 0)]));
        let merged = metadata.learn_topic(topic(1, &[(2, 4), (2, 6)]));
        assert_eq!(*merged, topic(1, &[(1, 5), (2, 6), (1, 0)]));
    }

    #[test]
    fn a_new_topic_id_resets_the_epochs_and_the_old_one_stays_gone() {
        let mut metadata = Metadata::default();
        metadata.learn_topic(topic(1, &[(1, 5), (1, 5)]));
        assert_eq!(*metadata.learn_topic(topic(2, &[(2, 0)])), topic(2, &[(2, 0)]));
        assert_eq!(*metadata.learn_topic(topic(1, &[(1, 5), (1, 5)])), topic(2, &[(2, 0)]));
    }

    #[test]
    fn a_leader_hint_counts_only_with_a_later_epoch() {
        let mut metadata = Metadata::default();
        metadata.learn_topic(topic(1, &[(1, 5)]));
        assert!(!metadata.learn_leader(&("t", 0).into(), 2, 5));
        assert!(metadata.learn_leader(&("t", 0).into(), 2, 6));
        assert_eq!(**metadata.topic("t").unwrap(), topic(1, &[(2, 6)]));
    }
}

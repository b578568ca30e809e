//! Listeners that note every change of assignment in a group, and one that does what a test says.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use klamm::{BoxError, ConsumerHandle, RebalanceListener, TopicPartition};
use protocol_tests::eventually;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Event {
    Assigned,
    Revoked,
    Lost,
}

#[derive(Debug)]
struct Entry {
    member: &'static str,
    event: Event,
    partitions: Vec<TopicPartition>,
}

#[derive(Clone, Default)]
pub(crate) struct Journal(Arc<Mutex<Vec<Entry>>>);

impl Journal {
    pub(crate) fn of(&self, member: &'static str) -> impl RebalanceListener + use<> {
        let journal = self.clone();
        Hook(move |event, _, partitions| {
            journal.0.lock().unwrap().push(Entry { member, event, partitions });
            async { Ok(()) }
        })
    }

    /// What a member was told, with how many partitions each time.
    pub(crate) fn events(&self, member: &str) -> Vec<(Event, usize)> {
        let entries = self.0.lock().unwrap();
        let its_own = entries.iter().filter(|entry| entry.member == member);
        its_own.map(|entry| (entry.event, entry.partitions.len())).collect()
    }

    pub(crate) async fn expect(&self, member: &str, wanted: &[(Event, usize)]) {
        eventually("the listener is told", async || self.events(member).len() >= wanted.len())
            .await;
        assert_eq!(self.events(member), wanted);
    }

    pub(crate) fn assert_one_owner_at_a_time(&self) {
        let (entries, mut owners) = (self.0.lock().unwrap(), BTreeMap::new());
        assert!(!entries.is_empty());
        for Entry { member, event, partitions } in entries.iter() {
            for partition in partitions {
                match event {
                    Event::Assigned => {
                        assert_eq!(owners.insert(partition, member), None, "{entries:?}")
                    }
                    _ => assert_eq!(owners.remove(partition), Some(member), "{entries:?}"),
                }
            }
        }
    }
}

type Outcome = Result<(), BoxError>;

/// A listener that is one function.
struct Hook<F>(F);

pub(crate) fn hook<F, R>(function: F) -> impl RebalanceListener
where
    F: FnMut(Event, ConsumerHandle, Vec<TopicPartition>) -> R + Send + 'static,
    R: Future<Output = Outcome> + Send,
{
    Hook(function)
}

impl<F, R> RebalanceListener for Hook<F>
where
    F: FnMut(Event, ConsumerHandle, Vec<TopicPartition>) -> R + Send + 'static,
    R: Future<Output = Outcome> + Send,
{
    async fn assigned(&mut self, consumer: &ConsumerHandle, names: &[TopicPartition]) -> Outcome {
        self.0(Event::Assigned, consumer.clone(), names.to_vec()).await
    }

    async fn revoked(&mut self, consumer: &ConsumerHandle, names: &[TopicPartition]) -> Outcome {
        self.0(Event::Revoked, consumer.clone(), names.to_vec()).await
    }

    async fn lost(&mut self, consumer: &ConsumerHandle, names: &[TopicPartition]) -> Outcome {
        self.0(Event::Lost, consumer.clone(), names.to_vec()).await
    }
}

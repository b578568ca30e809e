//! The end of a run: the writers finish, then each group in turn as soon as it has caught up.
//!
//! Nothing here passes judgement. Where waiting is in vain it moves on, and the checker finds what
//! was left undone.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use klamm::admin::Admin;
use klamm::{Offsets, TopicPartition};

use super::check::{Acceptances, Logs};
use super::crew::Crew;
use super::history::{Entry, Event, Group, Topic};
use super::job::{PARTITIONS, Prefix, Workload};
use super::journal::Journal;
use super::logs;
use super::patience::watch;

pub(super) struct Drain<'a> {
    pub(super) admin: &'a Admin,
    pub(super) crew: &'a Crew,
    pub(super) prefix: &'a Prefix,
    pub(super) journal: &'a Journal,
    pub(super) acceptances: Arc<Mutex<Acceptances>>,
}

impl Drain<'_> {
    pub(super) async fn run(&self) -> Result<()> {
        self.crew.finish(&Workload::WRITERS).await;
        for topic in Topic::ALL {
            let entries = self.read_settled(topic).await?;
            let logs = Logs::new(&entries);
            let ends = logs.readable_ends(topic);
            if topic == Topic::Source && self.crew.workloads().any(|it| it == Workload::Sharer) {
                let missing =
                    async || Ok(self.acceptances.lock().map_or(0, |it| it.count_missing(&logs)));
                watch(missing, |missing| *missing == 0).await?;
                self.crew.finish(&[Workload::Sharer]).await;
            }
            for group in
                Group::ALL.into_iter().filter(|group| group.subscription().contains(&topic))
            {
                self.drain(group, topic, &ends).await?;
            }
            entries.into_iter().for_each(|entry| self.journal.record(entry.event));
        }
        self.journal.record(Event::Finished);
        Ok(())
    }

    /// The topic's log, once its transactions have ended.
    async fn read_settled(&self, topic: Topic) -> Result<Vec<Entry>> {
        let count = if topic.is_of_pipeline() { self.crew.orders().partitions } else { PARTITIONS };
        let partitions = self.prefix.partitions(topic, count);
        let marks = async || Ok(self.admin.watermarks(&partitions).await?);
        watch(marks, |marks| marks.values().all(|mark| mark.last_stable == mark.high)).await?;
        let mut entries = Vec::new();
        for partition in &partitions {
            let events = watch(async || logs::read(self.admin, topic, partition).await, |_| true);
            let entry = |event| Entry { at: 0, client: String::new(), event };
            entries.extend(events.await?.into_iter().map(entry));
        }
        Ok(entries)
    }

    async fn drain(&self, group: Group, topic: Topic, ends: &[(i32, i64)]) -> Result<()> {
        let (group_id, name) = (self.prefix.name(group), self.prefix.name(topic));
        let has_caught_up = |offsets: &Offsets| {
            ends.iter().all(|(partition, end)| {
                let committed = offsets.get(&TopicPartition::new(&name, *partition));
                committed.map_or(0, |committed| committed.offset()) >= *end
            })
        };
        let offsets = watch(async || Ok(self.admin.group_offsets(&group_id).await?), has_caught_up);
        for (place, committed) in offsets.await? {
            if topic == group.input() && place.topic() == name {
                let (partition, offset) = (place.partition(), committed.offset());
                self.journal.record(Event::FinalOffset { group, partition, offset });
            }
        }
        if group.subscription().last() == Some(&topic) {
            self.crew.finish(&[Workload::Member(group)]).await;
        }
        Ok(())
    }
}

//! Habits that work until something fails.

use std::collections::BTreeMap;
use std::time::Duration;

use klamm::admin::{Admin, TopicDescription, Watermarks};
use klamm::wire::Batch;
use klamm::{Partitioner, TopicPartition};

use super::report::{Finding, Report};
use crate::failure::Result;
use crate::limits;
use crate::stored::{Scan, scan_all};
use crate::ui;

// A sample of the newest writes, small enough for a large cluster.
const SAMPLED_PARTITIONS: usize = 200;
const SAMPLED_OFFSETS: i64 = 500;
const SAMPLED_BYTES: usize = 1 << 20;
const RECENT: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) async fn check_transactional_ids(admin: &Admin, report: &mut Report) -> Result {
    let listed = admin.list_transactions().await?;
    let mut families = BTreeMap::<&str, Vec<&str>>::new();
    for id in listed.iter().map(|listing| &*listing.id) {
        if let Some(prefix) = before_generated_part(id) {
            families.entry(prefix).or_default().push(id);
        }
    }
    let Some(largest) = families.values().max_by_key(|ids| ids.len()) else { return Ok(()) };
    let (count, example) = (families.values().map(Vec::len).sum::<usize>(), largest[0]);
    let summary =
        format!("transactional ids that look generated at each start: {count}, such as {example}");
    let finding = Finding::advice("generated_ids", summary).explain(
        "A new id does not fence the old one, so after a crash its open transaction holds readers \
         back until it times out. Give each instance an id that survives a restart.",
    );
    report.add(finding.fact("count", count).fact("example", example))
}

/// What comes before a part that looks like a uuid, a hash or a time.
fn before_generated_part(id: &str) -> Option<&str> {
    let mut start = 0;
    for part in id.split_inclusive(|c: char| !c.is_ascii_hexdigit()) {
        let digits = part.trim_end_matches(|c: char| !c.is_ascii_hexdigit());
        if digits.len() >= 8 && digits.contains(|c: char| c.is_ascii_digit()) {
            return Some(&id[..start]);
        }
        start += part.len();
    }
    None
}

pub(super) async fn check_recent_writes(
    admin: &Admin,
    topics: &[TopicDescription],
    watermarks: &BTreeMap<TopicPartition, Watermarks>,
    report: &mut Report,
) -> Result {
    let (mut samples, mut scans, mut sampled) = (Vec::new(), Vec::new(), Vec::new());
    let mut topics = topics.iter().filter(|topic| !topic.internal);
    while scans.len() < SAMPLED_PARTITIONS
        && let Some(topic) = topics.next()
    {
        for name in topic.topic_partitions() {
            if let Some(marks) = watermarks.get(&name).filter(|it| it.start < it.high) {
                let newest = marks.start.max(marks.high - SAMPLED_OFFSETS)..marks.high;
                scans.push(Scan::new(admin, &name, newest));
                sampled.push((name, samples.len(), 0));
            }
        }
        let partitions = topic.partitions.len() as i32;
        samples.push((&*topic.name, Sample { partitions, ..Sample::default() }));
    }
    let outcomes = scan_all(scans, |index, batch| {
        let (name, topic, bytes) = &mut sampled[index];
        *bytes += batch.bytes().len();
        samples[*topic].1.add(name, batch).map(|()| *bytes < SAMPLED_BYTES)
    })
    .await;
    for (topic, sample) in samples {
        let findings = [sample.two_hashes(topic), sample.no_idempotence(topic)];
        findings.into_iter().flatten().try_for_each(|it| report.add(it.fact("topic", topic)))?;
    }
    if let Some(topic) = topics.next() {
        let summary = format!("writes were not sampled from topic {} on", topic.name);
        report.add(Finding::note("advice", summary).explain("Name a topic to sample it."))?;
    }
    outcomes.into_iter().collect()
}

#[derive(Default)]
struct Sample {
    partitions: i32,
    /// Keyed records by the hash that explains their partition. Where both do, none is counted.
    murmur2: u64,
    crc32: u64,
    neither: u64,
    recent: u64,
    recent_without_id: u64,
}

impl Sample {
    fn add(&mut self, name: &TopicPartition, batch: &Batch) -> Result {
        if batch.is_control() {
            return Ok(());
        }
        let records = batch.records(&limits::get())?;
        if ui::age(batch.max_timestamp()) < RECENT {
            self.recent += records.len() as u64;
            self.recent_without_id +=
                if batch.producer_id() < 0 { records.len() as u64 } else { 0 };
        }
        for key in records.iter().filter_map(|record| record.key()).filter(|key| !key.is_empty()) {
            let explains = |hash: Partitioner| {
                hash.partition(name.topic(), key, self.partitions) == Some(name.partition())
            };
            match [Partitioner::Murmur2, Partitioner::Crc32].map(explains) {
                [true, true] => {}
                [true, false] => self.murmur2 += 1,
                [false, true] => self.crc32 += 1,
                [false, false] => self.neither += 1,
            }
        }
        Ok(())
    }

    /// Keys placed in some third way match each hash by chance, but at least as often match neither.
    fn two_hashes(&self, topic: &str) -> Option<Finding> {
        let Self { murmur2, crc32, neither, .. } = *self;
        (murmur2.min(crc32) > 10 * neither).then(|| {
            Finding::advice("two_hashes", format!("{topic}: keys are placed by two different hashes"))
                .explain(format!(
                    "Of the newest records, {murmur2} follow murmur2, as Java and klamm do, and \
                     {crc32} follow CRC-32, as librdkafka does. So one key can be in two partitions, \
                     in no order. A producer that changes its hash moves its keys, so keep the hash \
                     that this topic started with. In the other producers, set \
                     partitioner=consistent_random for CRC-32, or murmur2_random for murmur2. The \
                     Java client needs a partitioner.class of your own for CRC-32."
                ))
                .fact("murmur2", murmur2)
                .fact("crc32", crc32)
        })
    }

    fn no_idempotence(&self, topic: &str) -> Option<Finding> {
        let Self { recent, recent_without_id: bare, .. } = *self;
        (bare > 0).then(|| {
            let summary = format!("{topic}: recent records written with no idempotence: {bare} of {recent}");
            Finding::advice("no_idempotence", summary)
                .explain("A retry can repeat or reorder them. Set enable.idempotence=true in their producer.")
                .fact("records", bare)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uuids_hashes_and_times_look_generated_and_names_do_not() {
        for (id, prefix) in [
            ("app-3f2b8c1e-9d4a-4f6b-8a7c-0e1d2c3b4a59", Some("app-")),
            ("größe_1767225600000", Some("größe_")),
            ("worker-7d9f8b6c5-x2k4q", Some("worker-")),
            ("billing-eu-west-1-42", None),
            ("deadbeef-facade", None),
        ] {
            assert_eq!(before_generated_part(id), prefix, "{id}");
        }
    }
}

//! Members that heartbeat and get nowhere, and groups that never stop rebalancing. Neither shows in one
//! look at a group, which is `Stable` most of the time in both cases.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use klamm::admin::{Admin, GroupDescription, GroupProgress, MemberDescription};
use klamm::{Isolation, Offset, TopicPartition};

use super::group::{ExaminedGroup, PAUSE, is_settled, storing_partition};
use super::remedy::Remedies;
use super::report::Finding;
use crate::failure::Result;
use crate::groups::OFFSETS_TOPIC;
use crate::limits;
use crate::stored::{Scan, rebalance_of, scan_all};
use crate::ui::{self, Progress};

const HISTORY: Duration = Duration::from_secs(60);
/// How much of the coordinators' log is read for it, over all partitions.
const HISTORY_OFFSETS: i64 = 500_000;

/// The problems, each with the id of its group.
pub(super) async fn check<'a>(
    admin: &Admin,
    groups: &[&'a ExaminedGroup],
    patience: Duration,
    remedies: &Remedies,
) -> Vec<(&'a str, Finding)> {
    let history = rebalances(admin, groups).await.ok();
    let (mut problems, mut watches) = (Vec::new(), Vec::new());
    for group in groups {
        let count = history.as_ref().and_then(|all| all.get(group.id())).map_or(0, BTreeSet::len);
        // Restarting a member takes two rebalances, and twice that where they are cooperative.
        if count > (4 * group.description.members.len()).max(10) {
            problems.push((group.id(), storm(group, count, HISTORY)));
        } else if !group.description.members.is_empty() {
            watches.push(Watch::new(group));
        }
    }
    // Most consumers commit every 5 s, which is the default patience too.
    let (started, limit) = (Instant::now(), patience.saturating_mul(2));
    let _spinner = Progress::spinner("watching the groups");
    loop {
        // Where the history cannot be read, rebalances must be seen as they happen.
        let watches_all = history.is_none() && started.elapsed() < patience;
        let is_open = |watch: &&mut Watch| watches_all || !watch.suspects.is_empty();
        let open = Vec::from_iter(watches.iter_mut().filter(is_open));
        if open.is_empty() || started.elapsed() >= limit {
            break;
        }
        tokio::time::sleep(PAUSE).await;
        let mut described = admin.describe_groups(open.iter().map(|it| it.group.id())).await;
        let now = Vec::from_iter(described.values().flatten().cloned());
        let mut progress = admin.group_progress(&now).await;
        for watch in open {
            match (described.remove(watch.group.id()), progress.remove(watch.group.id())) {
                (Some(Ok(description)), Some(Ok(progress))) => watch.see(description, progress),
                _ => watch.suspects.clear(),
            }
        }
    }
    for watch in watches.iter().filter(|_| !limit.is_zero()) {
        let group = watch.group;
        if history.is_none() && watch.rebalances > (2 * watch.description.members.len()).max(3) {
            problems.push((group.id(), storm(group, watch.rebalances, started.elapsed())));
            continue;
        }
        let stalls = watch.suspects.iter().map(|it| stall(group, it, started.elapsed(), remedies));
        problems.extend(stalls.map(|finding| (group.id(), finding)));
    }
    problems
}

/// The generations or epochs that each group has had of late, from the log of its coordinator.
async fn rebalances(
    admin: &Admin,
    groups: &[&ExaminedGroup],
) -> Result<BTreeMap<String, BTreeSet<i64>>> {
    let mut generations = BTreeMap::<_, BTreeSet<_>>::new();
    if groups.is_empty() {
        return Ok(generations);
    }
    let count = admin.describe_topic(OFFSETS_TOPIC).await?.partitions.len();
    let stores = groups
        .iter()
        .map(|it| TopicPartition::new(OFFSETS_TOPIC, storing_partition(it.id(), count)));
    let stores = BTreeSet::from_iter(stores);
    let since = jiff::Timestamp::now().as_millisecond() - HISTORY.as_millis() as i64;
    let starts =
        admin.list_offsets(&stores, Offset::Time(since), Isolation::ReadUncommitted).await?;
    let ends = admin.list_offsets(&stores, Offset::End, Isolation::ReadUncommitted).await?;
    let scans = starts.iter().zip(ends.into_values()).map(|((name, start), end)| {
        Scan::new(admin, name, (end - HISTORY_OFFSETS / stores.len() as i64).max(*start)..end)
    });
    let outcomes = scan_all(scans.collect(), |_, batch| {
        // Transactions hold only offsets.
        if !batch.is_transactional() {
            let records = batch.records(&limits::get())?;
            for (group, generation) in records.iter().filter_map(|record| rebalance_of(&record)) {
                generations.entry(group).or_default().insert(generation);
            }
        }
        Ok(true)
    });
    outcomes.await.into_iter().collect::<Result>()?;
    Ok(generations)
}

/// One group, while it is watched.
struct Watch<'a> {
    group: &'a ExaminedGroup,
    suspects: Vec<Suspect<'a>>,
    /// As of the last look.
    description: GroupDescription,
    progress: GroupProgress,
    rebalances: usize,
}

/// A member, and its partitions that have something to read and have not moved. In a share group the
/// members share those, so no one of them is to blame.
struct Suspect<'a> {
    member: Option<&'a MemberDescription>,
    unmoved: Vec<&'a (TopicPartition, Option<i64>)>,
}

impl<'a> Watch<'a> {
    fn new(group: &'a ExaminedGroup) -> Self {
        let ExaminedGroup { description, progress, waiting } = group;
        let suspect = |member: Option<&'a MemberDescription>| {
            let members = member.map_or(&description.members[..], std::slice::from_ref);
            let holds = |name| members.iter().any(|it| it.assignment.binary_search(name).is_ok());
            let mut held = members.iter().flat_map(|member| &member.assignment);
            // Some clients start at the end, and commit in a partition only once they have read there.
            let commits = held.any(|name| group.committed(name).is_some());
            let counts =
                |it: &&'a (_, _)| holds(&it.0) && (!commits || group.committed(&it.0).is_some());
            Suspect { member, unmoved: waiting.iter().filter(counts).collect() }
        };
        let mut suspects = match description.is_share_group() {
            true => vec![suspect(None)],
            false => description.members.iter().map(Some).map(suspect).collect(),
        };
        suspects.retain(|suspect| !suspect.unmoved.is_empty());
        Self {
            group,
            suspects,
            description: description.clone(),
            progress: progress.clone(),
            rebalances: 0,
        }
    }

    fn see(&mut self, description: GroupDescription, progress: GroupProgress) {
        let membership = |group: &GroupDescription| {
            (group.epoch, Vec::from_iter(group.members.iter().map(|member| member.id.clone())))
        };
        if is_settled(&description) {
            self.rebalances +=
                usize::from(membership(&description) != membership(&self.description));
            self.description = description;
        }
        let (first, before, members) =
            (&self.group.progress, &self.progress, &self.description.members);
        self.suspects.retain_mut(|suspect| {
            let mut is_busy = false;
            suspect.unmoved.retain(|(name, _)| {
                let (Some(now), Some(before)) = (progress.get(name), before.get(name)) else {
                    return false;
                };
                let has_moved = now.committed != before.committed
                    || now.lag().zip(before.lag()).is_some_and(|(now, before)| now < before);
                // A slow member works through one partition's backlog while its others wait.
                let end = first[name].watermarks.as_ref().map_or(0, |marks| marks.last_stable);
                is_busy |= has_moved && now.committed.is_some_and(|offset| offset + 1 < end);
                !has_moved && members.iter().any(|it| it.assignment.binary_search(name).is_ok())
            });
            !is_busy && !suspect.unmoved.is_empty()
        });
        self.progress = progress;
    }
}

fn storm(group: &ExaminedGroup, count: usize, within: Duration) -> Finding {
    let (id, within_text) = (group.id(), ui::duration(within));
    Finding::problem(
        "rebalance_rate",
        format!("group {id} rebalanced {count} times in the last {within_text}"),
    )
    .explain(
        "Its partitions stand still or change hands each time. Look for a member that crashes and \
             restarts, one that does not poll within max.poll.interval.ms, or short-lived \
             consumers that share this group.id.",
    )
    .fact("group", id)
    .fact("rebalances", count)
    .fact("within_ms", within.as_millis() as u64)
}

fn stall(
    group: &ExaminedGroup,
    suspect: &Suspect,
    watched: Duration,
    remedies: &Remedies,
) -> Finding {
    let (id, unmoved, member) = (group.id(), &suspect.unmoved, suspect.member);
    let (name, time) =
        unmoved.iter().min_by_key(|it| it.1.unwrap_or(i64::MAX)).expect("it has one");
    let lag: u64 = unmoved.iter().filter_map(|(name, _)| group.progress[name].lag()).sum();
    let others = match unmoved.len() as u64 - 1 {
        0 => String::new(),
        more => format!(" and {}", ui::counted(more, "more partition")),
    };
    let summary = format!(
        "group {id} has not moved in {name}{others} for {}, with lag {lag}",
        ui::duration(watched)
    );
    let who = member.map_or("It has members, but they acknowledge nothing.".to_owned(), |it| {
        let MemberDescription { client_id, host, id, .. } = it;
        format!(
            "Client {client_id} at {host} is the owner. It commits nothing. If it has exited, \
                 it stays a member until its session times out. Its member id is {id}."
        )
    });
    let (committed, age) = (group.committed(name), time.map(ui::age));
    let place = committed.map_or(format!("It has no offset in {name}"), |at| {
        format!("It is at offset {at} of {name}")
    });
    let waiting =
        age.map(|age| format!(", where the oldest unread record is {} old", ui::duration(age)));
    let finding = Finding::problem("stalled", summary)
        .explain(who)
        .explain(format!("{place}{}.", waiting.unwrap_or_default()))
        .explain(
            "It may be blocked, paused, or failing on one record again and again. If it commits \
             rarely by design, raise --patience. To see its next record, run:",
        )
        .about(name)
        .fact("group", id)
        .fact("member_id", member.map(|member| &*member.id))
        .fact("client_id", member.map(|member| &*member.client_id))
        .fact("host", member.map(|member| &*member.host))
        .fact("partition_count", unmoved.len())
        .fact("committed_offset", committed)
        .fact("lag", lag)
        .fact("behind_ms", age.map(|age| age.as_millis() as u64))
        .fact("watched_ms", watched.as_millis() as u64);
    let (partition, offset) =
        (name.partition().to_string(), committed.map_or("beginning".into(), |it| it.to_string()));
    let options = ["-p", &partition, "-o", &offset, "-c", "1", "-J"];
    remedies.attach_outside_groups(finding, &["consume"], &[name.topic()], &options)
}

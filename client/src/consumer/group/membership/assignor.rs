//! How the leader of a classic group assigns the partitions.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::messages::{PartitionCounts, PartitionSet};
use crate::config::Assignor;
use crate::record::TopicPartition;
use crate::wire::consumer_protocol::MemberSubscription;

/// A topic's partitions, and the indexes of the members that subscribe to it: at least one.
struct SubscribedTopic {
    partitions: Vec<TopicPartition>,
    subscribers: Vec<usize>,
}

/// Each member's assignment, in the order of the members.
pub(super) fn assign(
    assignor: Assignor,
    members: &[MemberSubscription],
    counts: &PartitionCounts,
) -> Vec<PartitionSet> {
    let topics = counts.iter().map(|(topic, count)| SubscribedTopic {
        partitions: (0..*count as i32)
            .map(|partition| TopicPartition::of(topic, partition))
            .collect(),
        subscribers: (0..members.len())
            .filter(|member| members[*member].topics.contains(topic))
            .collect(),
    });
    let topics: Vec<_> = topics.filter(|topic| !topic.subscribers.is_empty()).collect();
    match assignor {
        Assignor::Range => range(members.len(), topics),
        Assignor::RoundRobin => round_robin(members.len(), topics),
        Assignor::CooperativeSticky => cooperative_sticky(members, &topics),
        Assignor::Sticky => eager_sticky(members, &topics),
    }
}

fn range(member_count: usize, topics: Vec<SubscribedTopic>) -> Vec<PartitionSet> {
    let mut assignments = vec![PartitionSet::new(); member_count];
    for SubscribedTopic { partitions, subscribers } in topics {
        let (each, extra) =
            (partitions.len() / subscribers.len(), partitions.len() % subscribers.len());
        let mut partitions = partitions.into_iter();
        for (rank, member) in subscribers.into_iter().enumerate() {
            assignments[member].extend(partitions.by_ref().take(each + usize::from(rank < extra)));
        }
    }
    assignments
}

fn round_robin(member_count: usize, topics: Vec<SubscribedTopic>) -> Vec<PartitionSet> {
    let (mut assignments, mut turn) = (vec![PartitionSet::new(); member_count], 0);
    for SubscribedTopic { partitions, subscribers } in topics {
        for partition in partitions {
            let member =
                *subscribers.iter().find(|member| **member >= turn).unwrap_or(&subscribers[0]);
            assignments[member].insert(partition);
            turn = member + 1;
        }
    }
    assignments
}

/// A member's partitions by the index of their topic, with those it already owned first.
#[derive(Clone, Default)]
struct StickyAssignment<'a> {
    topics: BTreeMap<usize, Vec<&'a TopicPartition>>,
    size: usize,
}

impl<'a> StickyAssignment<'a> {
    fn add(&mut self, topic: usize, partition: &'a TopicPartition) {
        self.topics.entry(topic).or_default().push(partition);
        self.size += 1;
    }
}

/// Every member has revoked all that it had, so a partition can go to its new owner at once (KIP-54).
fn eager_sticky(members: &[MemberSubscription], topics: &[SubscribedTopic]) -> Vec<PartitionSet> {
    let claims = members.iter().enumerate().filter_map(|(member, subscription)| {
        subscription.previous.as_ref().map(|it| (member, &it.partitions, it.generation))
    });
    sticky(members.len(), &owners(claims), topics)
}

/// What changes owner goes to nobody in this rebalance, as its old owner has yet to revoke it (KIP-429).
fn cooperative_sticky(
    members: &[MemberSubscription],
    topics: &[SubscribedTopic],
) -> Vec<PartitionSet> {
    let owners =
        owners(members.iter().enumerate().map(|(member, it)| (member, &it.owned, it.generation)));
    let mut assignments = sticky(members.len(), &owners, topics);
    for (member, assignment) in assignments.iter_mut().enumerate() {
        assignment.retain(|partition| owners.get(partition).is_none_or(|it| *it == Some(member)));
    }
    assignments
}

/// An even assignment that moves as little as it can.
fn sticky(
    member_count: usize,
    owners: &Owners<'_>,
    topics: &[SubscribedTopic],
) -> Vec<PartitionSet> {
    let mut assignments = vec![StickyAssignment::default(); member_count];
    let mut free = Vec::new();
    for (index, topic) in topics.iter().enumerate() {
        for partition in &topic.partitions {
            match owners
                .get(partition)
                .copied()
                .flatten()
                .filter(|owner| topic.subscribers.contains(owner))
            {
                Some(owner) => assignments[owner].add(index, partition),
                None => free.push((index, partition)),
            }
        }
    }
    // The partitions with the least choice are placed first.
    free.sort_by_key(|(index, _)| topics[*index].subscribers.len());
    for (index, partition) in free {
        let receiver = emptiest(&assignments, &topics[index]);
        assignments[receiver].add(index, partition);
    }
    while move_one(&mut assignments, topics) {}
    let partitions =
        |it: StickyAssignment<'_>| it.topics.into_values().flatten().cloned().collect();
    assignments.into_iter().map(partitions).collect()
}

type Owners<'a> = HashMap<&'a TopicPartition, Option<usize>>;

/// Who owns each partition, from what each member claims for which generation. One that missed a
/// generation may claim what has moved on, so the latest claim counts. Equal claims count for nobody.
fn owners<'a>(members: impl Iterator<Item = (usize, &'a PartitionSet, i32)>) -> Owners<'a> {
    let mut claims = HashMap::<_, (i32, Option<usize>)>::new();
    for (member, partitions, generation) in members {
        for partition in partitions {
            let claim = claims.entry(partition).or_insert((generation, Some(member)));
            if generation > claim.0 {
                *claim = (generation, Some(member));
            } else if generation == claim.0 && claim.1 != Some(member) {
                claim.1 = None;
            }
        }
    }
    claims.into_iter().map(|(partition, (_, owner))| (partition, owner)).collect()
}

fn emptiest(assignments: &[StickyAssignment<'_>], topic: &SubscribedTopic) -> usize {
    topic
        .subscribers
        .iter()
        .copied()
        .min_by_key(|member| assignments[*member].size)
        .unwrap_or_default()
}

/// Moves a partition from the fullest member that can give one to a member with at least two fewer.
fn move_one(assignments: &mut [StickyAssignment<'_>], topics: &[SubscribedTopic]) -> bool {
    let mut givers: Vec<_> = (0..assignments.len()).collect();
    givers.sort_by_key(|member| Reverse(assignments[*member].size));
    let found = givers.into_iter().find_map(|giver| {
        let held =
            assignments[giver].topics.iter().filter(|(_, partitions)| !partitions.is_empty());
        let (index, receiver) = held
            .map(|(index, _)| (*index, emptiest(assignments, &topics[*index])))
            .min_by_key(|(_, receiver)| assignments[*receiver].size)?;
        (assignments[receiver].size + 1 < assignments[giver].size)
            .then_some((giver, index, receiver))
    });
    let Some((giver, index, receiver)) = found else { return false };
    if let Some(partition) = assignments[giver].topics.get_mut(&index).and_then(Vec::pop) {
        assignments[giver].size -= 1;
        assignments[receiver].add(index, partition);
    }
    true
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    fn subscribing(topics: &[&str]) -> MemberSubscription {
        MemberSubscription {
            topics: topics.iter().map(|topic| Arc::from(*topic)).collect(),
            ..MemberSubscription::default()
        }
    }

    fn printed(assignor: Assignor, members: &[MemberSubscription]) -> Vec<String> {
        let counts = [("a".into(), 3), ("b".into(), 3)].into();
        assign(assignor, members, &counts)
            .iter()
            .map(|assignment| format!("{assignment:?}"))
            .collect()
    }

    #[test]
    fn range_lines_up_topics_of_one_size() {
        let members = [subscribing(&["a", "b"]), subscribing(&["a", "b"])];
        assert_eq!(printed(Assignor::Range, &members), ["{a-0, a-1, b-0, b-1}", "{a-2, b-2}"]);
    }

    #[test]
    fn round_robin_deals_across_topics_and_passes_over_who_does_not_want_one() {
        let members = [subscribing(&["a", "b"]), subscribing(&["a", "b"]), subscribing(&["b"])];
        assert_eq!(
            printed(Assignor::RoundRobin, &members),
            ["{a-0, a-2, b-2}", "{a-1, b-0}", "{b-1}"]
        );
    }

    /// One rebalance, after which every member owns its assignment. Gives how many partitions were taken away.
    fn rebalance(members: &mut [MemberSubscription], counts: &PartitionCounts) -> usize {
        let assignments = assign(Assignor::CooperativeSticky, members, counts);
        for (member, assignment) in assignments.iter().enumerate() {
            let others = members.iter().enumerate().filter(|(other, _)| *other != member);
            for (_, other) in
                others.filter(|(_, other)| other.generation >= members[member].generation)
            {
                assert!(other.owned.is_disjoint(assignment), "a partition has two owners");
            }
        }
        let generation = members.iter().map(|member| member.generation).max().unwrap() + 1;
        let revoked = members
            .iter()
            .zip(&assignments)
            .map(|(member, assignment)| member.owned.difference(assignment).count())
            .sum();
        members.iter_mut().zip(assignments).for_each(|(member, assignment)| {
            (member.owned, member.generation) = (assignment, generation)
        });
        revoked
    }

    #[test]
    fn a_new_member_takes_only_its_part_and_only_in_the_second_round() {
        let counts = [("a".into(), 12)].into();
        let mut members = vec![subscribing(&["a"]); 2];
        rebalance(&mut members, &counts);
        members.push(subscribing(&["a"]));
        assert_eq!((rebalance(&mut members, &counts), members[2].owned.len()), (4, 0));
        assert_eq!((rebalance(&mut members, &counts), members[2].owned.len()), (0, 4));
    }

    #[test]
    fn any_claims_settle_into_an_even_assignment_with_one_owner_each() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let counts: PartitionCounts =
                ["a", "b", "c"].map(|topic| (topic.into(), random.usize(1..9))).into();
            let mut members = vec![subscribing(&["a", "b", "c"]); random.usize(1..6)];
            let uniform = random.bool();
            for (index, member) in members.iter_mut().enumerate() {
                member.topics.retain(|_| uniform || index == 0 || random.bool());
                member.generation = random.i32(-1..2);
                member.owned = (0..random.usize(..8))
                    .map(|_| (["a", "b", "c"][random.usize(..3)], random.i32(0..9)).into())
                    .collect();
            }
            assert!(
                (0..5).any(|_| rebalance(&mut members, &counts) == 0),
                "seed {seed} never settles"
            );

            let sizes: Vec<_> = members.iter().map(|member| member.owned.len()).collect();
            assert_eq!(sizes.iter().sum::<usize>(), counts.values().sum::<usize>(), "seed {seed}");
            assert!(
                members.iter().all(|member| member
                    .owned
                    .iter()
                    .all(|name| member.topics.contains(&name.topic)))
            );
            assert!(
                !uniform || sizes.iter().max().unwrap() - sizes.iter().min().unwrap() <= 1,
                "seed {seed}"
            );
        }
    }
}

//! The cooperative-sticky assignor: an even assignment that moves as little as it can.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::offer::{Candidate, Offer};
use crate::consumer::group::ownership::PartitionSet;
use crate::record::TopicPartition;

/// A member's partitions by the index of their offer, with those it already owned first.
#[derive(Clone, Default)]
struct Hand<'a> {
    topics: BTreeMap<usize, Vec<&'a TopicPartition>>,
    size: usize,
}

impl<'a> Hand<'a> {
    fn add(&mut self, offer: usize, partition: &'a TopicPartition) {
        self.topics.entry(offer).or_default().push(partition);
        self.size += 1;
    }
}

pub(super) fn assign(members: &[Candidate], offers: &[Offer]) -> Vec<PartitionSet> {
    let owners = owners(members);
    let mut hands = vec![Hand::default(); members.len()];
    let mut free = Vec::new();
    for (index, offer) in offers.iter().enumerate() {
        for partition in &offer.partitions {
            match owners
                .get(partition)
                .copied()
                .flatten()
                .filter(|owner| offer.takers.contains(owner))
            {
                Some(owner) => hands[owner].add(index, partition),
                None => free.push((index, partition)),
            }
        }
    }
    // The partitions with the least choice are placed first.
    free.sort_by_key(|(index, _)| offers[*index].takers.len());
    for (index, partition) in free {
        let taker = emptiest(&hands, &offers[index]);
        hands[taker].add(index, partition);
    }
    while move_one(&mut hands, offers) {}

    // What changes owner goes to nobody this round, as its old owner has yet to let go.
    let share = |(member, hand): (usize, Hand<'_>)| {
        let is_safe = |partition: &&TopicPartition| {
            owners.get(partition).is_none_or(|owner| *owner == Some(member))
        };
        hand.topics.into_values().flatten().filter(is_safe).cloned().collect()
    };
    hands.into_iter().enumerate().map(share).collect()
}

/// Who owns each claimed partition. A member that missed a generation may claim what has moved on,
/// so the latest claim counts. Equal claims count for nobody.
fn owners(members: &[Candidate]) -> HashMap<&TopicPartition, Option<usize>> {
    let mut claims = HashMap::<_, (i32, Option<usize>)>::new();
    for (member, candidate) in members.iter().enumerate() {
        for partition in &candidate.owned {
            let claim = claims.entry(partition).or_insert((candidate.generation, Some(member)));
            if candidate.generation > claim.0 {
                *claim = (candidate.generation, Some(member));
            } else if candidate.generation == claim.0 && claim.1 != Some(member) {
                claim.1 = None;
            }
        }
    }
    claims.into_iter().map(|(partition, (_, owner))| (partition, owner)).collect()
}

fn emptiest(hands: &[Hand<'_>], offer: &Offer) -> usize {
    offer.takers.iter().copied().min_by_key(|member| hands[*member].size).unwrap_or_default()
}

/// Moves a partition from the fullest member that can give one to a member with at least two fewer.
fn move_one(hands: &mut [Hand<'_>], offers: &[Offer]) -> bool {
    let mut givers: Vec<_> = (0..hands.len()).collect();
    givers.sort_by_key(|member| Reverse(hands[*member].size));
    let found = givers.into_iter().find_map(|giver| {
        let held = hands[giver].topics.iter().filter(|(_, partitions)| !partitions.is_empty());
        let (index, taker) = held
            .map(|(index, _)| (*index, emptiest(hands, &offers[*index])))
            .min_by_key(|(_, taker)| hands[*taker].size)?;
        (hands[taker].size + 1 < hands[giver].size).then_some((giver, index, taker))
    });
    let Some((giver, index, taker)) = found else { return false };
    if let Some(partition) = hands[giver].topics.get_mut(&index).and_then(Vec::pop) {
        hands[giver].size -= 1;
        hands[taker].add(index, partition);
    }
    true
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::super::assignor::{assign, tests::wanting};
    use super::*;
    use crate::config::Assignor::CooperativeSticky;

    /// One rebalance, after which every member owns its share. Gives how many partitions were taken away.
    fn rebalance(members: &mut [Candidate], counts: &BTreeMap<Arc<str>, usize>) -> usize {
        let shares = assign(CooperativeSticky, members, counts);
        for (member, share) in shares.iter().enumerate() {
            let others = members.iter().enumerate().filter(|(other, _)| *other != member);
            for (_, other) in
                others.filter(|(_, other)| other.generation >= members[member].generation)
            {
                assert!(other.owned.is_disjoint(share), "a partition has two owners");
            }
        }
        let generation = members.iter().map(|member| member.generation).max().unwrap() + 1;
        let revoked = members
            .iter()
            .zip(&shares)
            .map(|(member, share)| member.owned.difference(share).count())
            .sum();
        members
            .iter_mut()
            .zip(shares)
            .for_each(|(member, share)| (member.owned, member.generation) = (share, generation));
        revoked
    }

    #[test]
    fn a_new_member_takes_only_its_share_and_only_in_the_second_round() {
        let counts = [("a".into(), 12)].into();
        let mut members = vec![wanting(&["a"]); 2];
        rebalance(&mut members, &counts);
        members.push(wanting(&["a"]));
        assert_eq!((rebalance(&mut members, &counts), members[2].owned.len()), (4, 0));
        assert_eq!((rebalance(&mut members, &counts), members[2].owned.len()), (0, 4));
    }

    #[test]
    fn any_claims_settle_into_an_even_assignment_with_one_owner_each() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let counts: BTreeMap<Arc<str>, usize> =
                ["a", "b", "c"].map(|topic| (topic.into(), random.usize(1..9))).into();
            let mut members = vec![wanting(&["a", "b", "c"]); random.usize(1..6)];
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
            assert_eq!(sizes.iter().sum::<usize>(), counts.values().sum(), "seed {seed}");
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

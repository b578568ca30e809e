//! How a leader shares out the partitions.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::offer::{Candidate, Offer};
use super::sticky;
use crate::config::Assignor;
use crate::consumer::group::ownership::PartitionSet;
use crate::record::TopicPartition;

/// Each member's share, in the order of the members.
pub(super) fn assign(
    assignor: Assignor,
    members: &[Candidate],
    counts: &BTreeMap<Arc<str>, usize>,
) -> Vec<PartitionSet> {
    let offers = counts.iter().map(|(topic, count)| Offer {
        partitions: (0..*count as i32)
            .map(|partition| TopicPartition::of(topic, partition))
            .collect(),
        takers: (0..members.len())
            .filter(|member| members[*member].topics.contains(topic))
            .collect(),
    });
    let offers: Vec<_> = offers.filter(|offer| !offer.takers.is_empty()).collect();
    match assignor {
        Assignor::Range => range(members.len(), offers),
        Assignor::RoundRobin => round_robin(members.len(), offers),
        Assignor::CooperativeSticky => sticky::assign(members, &offers),
    }
}

fn range(member_count: usize, offers: Vec<Offer>) -> Vec<PartitionSet> {
    let mut shares = vec![PartitionSet::new(); member_count];
    for Offer { partitions, takers } in offers {
        let (each, extra) = (partitions.len() / takers.len(), partitions.len() % takers.len());
        let mut partitions = partitions.into_iter();
        for (rank, member) in takers.into_iter().enumerate() {
            shares[member].extend(partitions.by_ref().take(each + usize::from(rank < extra)));
        }
    }
    shares
}

fn round_robin(member_count: usize, offers: Vec<Offer>) -> Vec<PartitionSet> {
    let (mut shares, mut turn) = (vec![PartitionSet::new(); member_count], 0);
    for Offer { partitions, takers } in offers {
        for partition in partitions {
            let member = *takers.iter().find(|member| **member >= turn).unwrap_or(&takers[0]);
            shares[member].insert(partition);
            turn = member + 1;
        }
    }
    shares
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub(in super::super) fn wanting(topics: &[&str]) -> Candidate {
        Candidate {
            topics: topics.iter().map(|topic| Arc::from(*topic)).collect(),
            ..Candidate::default()
        }
    }

    fn printed(assignor: Assignor, members: &[Candidate]) -> Vec<String> {
        let counts = [("a".into(), 3), ("b".into(), 3)].into();
        assign(assignor, members, &counts).iter().map(|share| format!("{share:?}")).collect()
    }

    #[test]
    fn range_lines_up_topics_of_one_size() {
        let members = [wanting(&["a", "b"]), wanting(&["a", "b"])];
        assert_eq!(printed(Assignor::Range, &members), ["{a-0, a-1, b-0, b-1}", "{a-2, b-2}"]);
    }

    #[test]
    fn round_robin_deals_across_topics_and_passes_over_who_does_not_want_one() {
        let members = [wanting(&["a", "b"]), wanting(&["a", "b"]), wanting(&["b"])];
        assert_eq!(
            printed(Assignor::RoundRobin, &members),
            ["{a-0, a-2, b-2}", "{a-1, b-0}", "{b-1}"]
        );
    }
}

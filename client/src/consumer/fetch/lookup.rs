//! Finding the offset for a partition that has no position.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::time::Instant;

use super::{Event, Fetcher};
use crate::consumer::lease::Lease;
use crate::consumer::progress::{Stage, Version};
use crate::consumer::shared::Shared;
use crate::error::{Error, Result};
use crate::record::{CommittedOffset, Offset};

pub(super) struct Lookup {
    lease: Arc<Lease>,
    version: Version,
    answer: Result<Answer>,
}

enum Answer {
    Located(i64),
    Committed(Option<CommittedOffset>),
}

type Question = (Arc<Lease>, Version, Offset);

impl Fetcher {
    pub(super) fn start_lookups(&mut self, now: Instant) {
        // Each leader is asked by itself, so that one that hangs holds up only its own partitions.
        let (mut of_group, mut of_leaders) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for feed in
            self.feeds.values_mut().filter(|feed| !feed.looking_up && feed.pacer.allows(now))
        {
            let progress = feed.lease.progress();
            let Some(place) = progress.wanted.filter(|_| progress.stage < Stage::Draining) else {
                continue;
            };
            let questions = match (place, &feed.leader) {
                (Offset::Committed, _) => &mut of_group,
                (_, Some(leader)) => of_leaders.entry(leader.broker).or_default(),
                (_, None) => continue,
            };
            feed.looking_up = true;
            questions.push((feed.lease.clone(), progress.version, place));
        }
        if !of_group.is_empty() {
            self.underway.start(ask_group(self.shared.clone(), of_group));
        }
        for questions in of_leaders.into_values() {
            self.underway.start(ask_leader(self.shared.clone(), questions));
        }
    }

    pub(super) fn handle_lookups(&mut self, now: Instant, lookups: Vec<Lookup>) {
        for Lookup { lease, version, answer } in lookups {
            let Some(feed) =
                self.feeds.get_mut(&lease.name).filter(|feed| Arc::ptr_eq(&feed.lease, &lease))
            else {
                continue;
            };
            feed.looking_up = false;
            let mut progress = lease.progress();
            if progress.version != version {
                continue;
            }
            let result = answer.and_then(|answer| match answer {
                Answer::Located(offset) => {
                    progress.handle_located(offset);
                    Ok(())
                }
                Answer::Committed(committed) => progress.handle_committed(committed.as_ref()),
            });
            match result {
                Ok(()) => feed.pacer.skip_wait(),
                Err(error) => {
                    if error.is_transient() {
                        self.metadata.doubt();
                    }
                    feed.fail(now, self.shared.cluster.config(), &mut progress, error);
                }
            }
        }
        self.shared.signals.changed.notify_waiters();
    }
}

async fn ask_group(shared: Arc<Shared>, questions: Vec<Question>) -> Event {
    let names: Vec<_> = questions.iter().map(|(lease, ..)| lease.name.clone()).collect();
    let offsets = match &shared.config.group {
        Some(group) => shared.lookups.fetch_committed(group, Some(&names), true).await,
        None => Ok(Default::default()),
    };
    answer_each(questions, |lease| {
        offsets
            .as_ref()
            .map(|offsets| Answer::Committed(offsets.get(&lease.name).cloned()))
            .map_err(Error::clone)
    })
}

async fn ask_leader(shared: Arc<Shared>, questions: Vec<Question>) -> Event {
    let wanted: Vec<_> =
        questions.iter().map(|(lease, _, place)| (lease.name.clone(), *place)).collect();
    let mut located = shared.lookups.locate(&wanted, shared.config.isolation).await;
    let unanswered = || Err(Error::protocol("no offset came for the partition"));
    answer_each(questions, |lease| {
        located.remove(&lease.name).unwrap_or_else(unanswered).map(Answer::Located)
    })
}

fn answer_each(
    questions: Vec<Question>,
    mut answer: impl FnMut(&Lease) -> Result<Answer>,
) -> Event {
    let lookup = |(lease, version, _): Question| Lookup { answer: answer(&lease), lease, version };
    Event::LookedUp(questions.into_iter().map(lookup).collect())
}

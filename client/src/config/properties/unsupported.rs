//! The values that another client takes, that change what it does with records, and that klamm lacks.

use super::given::{Given, Property};
use super::value::{FromText, class_name, list};
use crate::config::Configs;
use crate::error::Error;

/// What would have to honour a setting.
#[derive(Clone, Copy)]
enum User {
    Producer,
    ClassicMember,
    PatternSubscription,
}

/// Who would use the setting, and what to do instead, if klamm lacks its value.
fn lack(entry: &Property) -> Option<(User, &'static str)> {
    let is_on = bool::read(&entry.value) != Ok(false);
    let names_a_class = list(&entry.value).any(|name| class_name(name).contains('.'));
    Some(match entry.name() {
        "partitioner" if names_a_class => {
            (User::Producer, "name one of Apache's or librdkafka's, or use Partitioner::custom")
        }
        "enable.gapless.guarantee" if is_on => {
            (User::Producer, "set it to false, and use transactions, which leave no gaps either")
        }
        "queuing.strategy" | "topic.queuing.strategy"
            if entry.value.eq_ignore_ascii_case("lifo") =>
        {
            (User::Producer, "records are sent in their order, as with fifo")
        }
        "transaction.two.phase.commit.enable" if is_on => (User::Producer, "set it to false"),
        "partition.assignment.strategy" if names_a_class => {
            (User::ClassicMember, "name only range, roundrobin, sticky or cooperative-sticky")
        }
        "topic.blacklist" => (User::PatternSubscription, "leave those topics out of the pattern"),
        _ => return None,
    })
}

fn refusal(entry: &Property, advice: &str) -> Error {
    // None of these is a secret, though some are not in the table.
    entry.error(format_args!("klamm cannot honour {}={}; {advice}", entry.key, entry.written()))
}

/// Keeps the error for whatever would use the setting. Tells whether there is one.
pub(super) fn put_aside(entry: &Property, configs: &mut Configs) -> bool {
    let Configs { producer, consumer, .. } = configs;
    let mut of_user = [
        &mut producer.unsupported,
        &mut consumer.unsupported_for_classic,
        &mut consumer.unsupported_for_pattern,
    ];
    // Properties that were applied earlier may have had another value.
    of_user.iter_mut().for_each(|unsupported| unsupported.remove(entry.name()));
    let Some((user, advice)) = lack(entry) else { return false };
    of_user[user as usize].insert(entry.name(), &refusal(entry, advice));
    true
}

pub(super) fn warnings(given: &Given) -> impl Iterator<Item = String> {
    given.with_values().filter_map(|entry| {
        let stopped = match lack(entry)?.0 {
            User::Producer => "producers",
            User::ClassicMember => "members of a classic group",
            User::PatternSubscription => "subscriptions by pattern",
        };
        Some(refusal(entry, &format!("that stops only {stopped}")).to_string())
    })
}

//! Requests and replies that are lost, slow or late, outages, and connections that die unnoticed.

use std::time::Duration;

use fastrand::Rng;
use klamm_proxy::{Outage, Proxy, Rule, RuleBuilder};

use super::round::{Round, one_of, seconds};
use crate::commands::verify::job::REQUEST_TIMEOUT;

/// The requests to strike, each set as often as its weight says.
const TARGETS: [(usize, &[&str]); 9] = [
    (5, &["Produce"]),
    (5, &["EndTxn"]),
    (2, &["TxnOffsetCommit"]),
    (1, &["AddPartitionsToTxn", "AddOffsetsToTxn", "InitProducerId"]),
    (2, &["OffsetCommit"]),
    (1, &["Fetch"]),
    (1, &["Heartbeat", "ConsumerGroupHeartbeat"]),
    (1, &["JoinGroup", "SyncGroup", "OffsetFetch", "LeaveGroup"]),
    (1, &["Metadata", "FindCoordinator", "ListOffsets", "OffsetForLeaderEpoch"]),
];

/// How long a rule waits for a request of its kind.
const AMBUSH: Duration = Duration::from_secs(3);

type Loss = fn(RuleBuilder<'_>) -> Rule;

const LOSSES: [(&str, Loss); 4] = [
    ("request_dropped", |rule| rule.drop_request()),
    ("reply_dropped", |rule| rule.drop_reply()),
    ("request_cut", |rule| rule.cut_request()),
    ("reply_cut", |rule| rule.cut_reply()),
];

pub(super) async fn strike(round: &Round<'_>, rng: &mut Rng) {
    let proxy = round.proxy;
    let targets = TARGETS.iter().flat_map(|(weight, apis)| vec![*apis; *weight]);
    let apis = one_of(rng, &Vec::from_iter(targets));
    let rule = proxy.on_any().when(move |request| apis.contains(&request.api()));
    let timeout = REQUEST_TIMEOUT.as_secs_f64();
    let (kind, rule, time) = match rng.u8(..24) {
        0 => return outage(round, proxy, rng).await,
        1 => {
            round.record("connections_cut", "all");
            return proxy.cut_connections();
        }
        // The client has given up and moved on by the time that it arrives.
        2..8 => ("request_late", rule.hold_request(), seconds(rng, timeout, timeout + 2.0)),
        8..10 => ("request_delayed", rule.hold_request(), seconds(rng, 0.1, timeout)),
        10..12 => ("reply_delayed", rule.hold_reply(), seconds(rng, 0.1, timeout + 1.0)),
        _ => {
            let (kind, action) = one_of(rng, &LOSSES);
            (kind, action(rule.times(rng.usize(1..=3))), seconds(rng, 0.0, timeout))
        }
    };
    if has_struck(round, kind, &rule).await {
        round.wait(time).await;
    }
    rule.release();
}

/// Waits for the rule to fire, and records it if it does.
pub(super) async fn has_struck(round: &Round<'_>, kind: &str, rule: &Rule) -> bool {
    let exchange = tokio::select! {
        Ok(exchange) = rule.wait() => exchange,
        () = round.wait(AMBUSH) => return false,
    };
    let (api, client) = (exchange.request().api(), exchange.request().client_id());
    round.record(kind, format_args!("{api} of {}", client.unwrap_or_default()));
    true
}

async fn outage(round: &Round<'_>, proxy: &Proxy, rng: &mut Rng) {
    let outage = one_of(rng, &[Outage::Refuse, Outage::Silent]);
    let time = seconds(rng, 0.5, 7.0);
    round.record("outage", format_args!("{outage:?} for {time:.1?}"));
    proxy.outage(outage);
    round.wait(time).await;
    proxy.heal();
}

/// Every reply of one broker comes late, though seldom too late.
pub(super) async fn slow_down_broker(round: &Round<'_>, rng: &mut Rng) {
    let (broker, delay) = (one_of(rng, round.brokers), seconds(rng, 0.1, 1.2));
    let rule = round.proxy.on_any().broker(broker).always().delay_reply(delay);
    round.wait(seconds(rng, 2.0, 6.0)).await;
    rule.remove();
    if let replies @ 1.. = rule.fired() {
        round.record("slow_broker", format_args!("{replies} replies of {broker} by {delay:.1?}"));
    }
}

/// As a NAT does, which tells neither side. They stay dead after the round.
pub(super) fn drop_idle_connections(round: &Round<'_>) {
    if let dropped @ 1.. = round.connections.drop_idle() {
        round.record("idle_connections_dropped", dropped);
    }
}
